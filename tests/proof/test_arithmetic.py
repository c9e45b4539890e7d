"""Proofs rest on the laws, which are the same at every width. So prove them at small ones."""

import pytest
from bitwuzla import Bitwuzla, Kind, Options, Result

from lanefold.ir import ops
from lanefold.ir.graph import Graph
from lanefold.ir.types import Type
from lanefold.proof.arithmetic import AbstractEncoder


def assert_true_of_exact_operations(laws, smt):
    exact = {unknown: formula for formula, unknown in smt.unknowns.items()}
    for law in laws:
        solver = Bitwuzla(smt.manager, Options())
        solver.assert_formula(smt(Kind.NOT, smt.manager.substitute_term(law, exact)))
        assert solver.check_sat() == Result.UNSAT, law


@pytest.mark.parametrize(
    "widths",
    [(1, 1), (1, 2), (2, 2), (2, 4), (3, 3), (3, 7), (4, 4), (4, 8), (5, 5), (6, 6)],
    ids=str,
)
def test_the_laws_hold_of_the_exact_operations(widths):
    graph, smt = Graph(), AbstractEncoder()
    for side, bits in enumerate(widths):
        for op in (ops.MUL, ops.UDIV, ops.SREM, ops.SHL):
            smt.encode(
                graph.apply(op, *(graph.variable(Type(bits), (side, op, i)) for i in (0, 1)))
            )
    laws = list(smt.laws())
    assert len(laws) > 50
    assert_true_of_exact_operations(laws, smt)


@pytest.mark.parametrize("bits", range(4, 9))
def test_the_laws_of_long_multiplication_hold(bits):
    graph, smt = Graph(), AbstractEncoder()
    a, *factors = (graph.variable(Type(bits), name) for name in "abcd")
    products = [graph.apply(ops.MUL, a, factor) for factor in factors]
    operands = [(smt.encode(each).bits, smt.lanes[each.args[1]].bits) for each in products]
    arguments = [formula for result, factor in operands for formula in (factor, result)]
    laws = list(smt._split_product_laws(smt.lanes[a].bits, *arguments))
    assert laws
    assert_true_of_exact_operations(laws, smt)


@pytest.mark.parametrize("op", [ops.MUL, *ops.DIVISIONS], ids=str)
def test_with_exact_unknowns_it_is_the_exact_encoding(op):
    graph, smt = Graph(), AbstractEncoder()
    args = [graph.variable(Type(5), name) for name in "ab"]
    result = smt.encode(graph.apply(op, *args)).bits
    exact = smt(getattr(Kind, f"BV_{op.name.upper()}"), *(smt.lanes[arg].bits for arg in args))
    solver = Bitwuzla(smt.manager, Options())
    solver.assert_formula(*(smt(Kind.EQUAL, *pair) for pair in smt.unknowns.items()))
    solver.assert_formula(smt(Kind.DISTINCT, result, exact))
    assert solver.check_sat() == Result.UNSAT

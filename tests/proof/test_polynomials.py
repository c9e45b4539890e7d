"""Nodes with one normal form must have one value."""

from itertools import permutations

from lanefold.ir import ops
from lanefold.ir.graph import Graph
from lanefold.ir.types import Type
from lanefold.proof.polynomials import are_equal_polynomials
from tests.analysis.random_graphs import ARITHMETIC, RandomGraph


def test_equal_polynomials_evaluate_alike():
    found = 0
    for seed in range(120):
        made = RandomGraph(seed, [*ARITHMETIC, ops.AND], size=10)
        for a, b in permutations(made.nodes, 2):
            if a.type == b.type and are_equal_polynomials(a, b):
                (first, excused), (second, poison) = made.values[a], made.values[b]
                assert (excused | (first == second) & ~poison).all(), seed
                found += 1
    assert found > 40


def test_a_mask_limits_the_bits_that_must_agree():
    graph, word = Graph(), Type(32)
    a, b = (graph.variable(word, name) for name in "ab")
    short = graph.resize(graph.resize(a, 16), 32, signed=True)

    def agree(mask):
        products = (graph.apply(ops.MUL, each, b) for each in (short, a))
        masked = (graph.apply(ops.AND, each, graph.const(word, mask)) for each in products)
        return are_equal_polynomials(*masked)

    assert [agree(mask) for mask in (0xFF, 0xFFFF, 0x1FFFF, 0x10000)] == [True, True, False, False]


def test_a_term_that_cancels_may_still_be_poison():
    graph = Graph()
    a, b = (graph.variable(Type(32), name) for name in "ab")
    detour = graph.apply(ops.SUB, graph.apply(ops.ADD, a, b), b)
    assert (are_equal_polynomials(detour, a), are_equal_polynomials(a, detour)) == (True, False)

"""Proofs rest on the laws, so they must hold of what the evaluator computes."""

from itertools import product

import numpy as np
import pytest

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate, float_bits
from lanefold.ir.graph import Graph
from lanefold.ir.types import Type
from lanefold.proof.cases import random_values
from lanefold.proof.float_laws import LAWFUL, law

ARITY = {ops.FMA: 3, **dict.fromkeys([ops.SQRT, ops.EXP2, ops.LOG2, ops.SIN, ops.COS], 1)}
SPECIAL = [0, 5e-324, 1e-45, 6e-8, 0.5, 1, 2, 3, 2.5, 65504, 3e38, 1e308, np.inf, np.nan]
each_operation = pytest.mark.parametrize("op", sorted(LAWFUL, key=str), ids=str)
each_size = pytest.mark.parametrize("bits", [16, 32, 64])


def operands(bits, count, rng):
    """Every combination of special values, then random ones."""
    with np.errstate(over="ignore"):
        special = float_bits(np.array([*SPECIAL, *np.negative(SPECIAL)]), bits)
    grid = np.array(list(product(special, repeat=count))).T
    return [np.concatenate([each, random_values(Type(bits, 1, True), 4000, rng)]) for each in grid]


def applied(graph, op, bits, name):
    variables = [graph.variable(Type(bits, 1, True), (name, n)) for n in range(ARITY.get(op, 2))]
    return graph.apply(op, *variables)


@each_operation
@each_size
def test_the_laws_of_one_result_hold(op, bits):
    node = applied(Graph(), op, bits, "x")
    values = operands(bits, len(node.args), np.random.default_rng(0))
    (holds,) = evaluate([law(node)], dict(zip(node.args, values, strict=True)))
    assert holds.bits.all()


@each_operation
@each_size
def test_the_laws_of_two_results_hold(op, bits):
    graph, rng = Graph(), np.random.default_rng(0)
    first, second = (applied(graph, op, bits, name) for name in "xy")
    values = operands(bits, len(first.args), rng)
    # The second's operands are the first's: swapped, negated or a step away.
    swap = rng.random(len(values[0])) < 0.5
    others = [*np.where(swap, values[1::-1], values[:2]), *values[2:]]
    changes = np.array([0, 0, 1, 1 << (bits - 1), 1 << (bits - 1)], np.uint64)
    others = [each ^ rng.choice(changes, len(each)) for each in others]
    inputs = dict(zip([*first.args, *second.args], [*values, *others], strict=True))
    (holds,) = evaluate([law(first, second)], inputs)
    assert holds.bits.all()

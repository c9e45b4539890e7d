"""Where nothing rounds, the encoding over the reals must agree with the evaluator."""

import math
from itertools import product

import pytest

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph
from lanefold.ir.types import Type, float_pattern, float_value
from lanefold.proof import reals
from lanefold.proof.claim import Claim, Goal
from lanefold.proof.solver import clock

FLOAT, BYTE, BIT = Type(32, 1, True), Type(8), Type(1)
SPECIAL = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan]
FLOATS = [*SPECIAL, 4.0, -2.0, 0.25]
HALVES = [*SPECIAL, 0.5, -0.5, 1.5, -2.5, 127.5, 128.0, -128.5, -129.0, 255.5, 256.0]
BYTES = [0, 1, 5, 127, 128, 255]


def named(names):
    return [getattr(ops, name.upper()) for name in names.split()]


# An operation, its result's type, its operands' type and number, and values for them.
CASES = [
    *((op, FLOAT, FLOAT, 2, FLOATS) for op in named("fadd fsub fmul fdiv frem")),
    *((op, BIT, FLOAT, 2, FLOATS) for op in ops.FLOAT_COMPARISONS),
    *((op, FLOAT, FLOAT, 1, HALVES) for op in named("fneg fabs floor ceil ftrunc rint")),
    *((op, FLOAT, FLOAT, 1, FLOATS) for op in named("sqrt log2")),
    *((op, BYTE, FLOAT, 1, HALVES) for op in named("fptosi fptoui")),
    *((op, FLOAT, BYTE, 1, BYTES) for op in named("sitofp uitofp")),
    *((op, BYTE, BYTE, 2, BYTES) for op in named("add sub smin smax umin umax")),
    *((op, BIT, BYTE, 2, BYTES) for op in ops.INTEGER_COMPARISONS),
    *((op, BIT, BIT, 2, [0, 1]) for op in named("and or xor add sub ult slt umax")),
    *((op, Type(16), BYTE, 1, BYTES) for op in named("zext sext")),
    *((op, FLOAT, FLOAT, 1, [0.0, -0.0, math.inf, math.nan]) for op in named("sin cos")),
    (ops.ABS, BYTE, BYTE, 1, BYTES),
    (ops.TRUNC, BYTE, Type(16), 1, BYTES),
    (ops.COPYSIGN, FLOAT, FLOAT, 2, SPECIAL[:-1]),
    (ops.FMA, FLOAT, FLOAT, 3, [0.0, -0.0, -1.0, math.inf]),
    (ops.EXP2, FLOAT, FLOAT, 1, [*SPECIAL, 4.0]),
    (ops.POW, FLOAT, FLOAT, 2, [*SPECIAL, 4.0, -2.0, 3.0, -0.5]),
]


def holds(goals):
    return reals.search(Claim(tuple(goals)), clock() + 60, False, set()) is None


@pytest.mark.parametrize(("op", "result", "type", "count", "values"), CASES, ids=str)
def test_it_gives_what_the_evaluator_does(op, result, type, count, values):
    graph = Graph()
    patterns = [float_pattern(each, 32) if type.is_float else each for each in values]
    nodes = [
        graph.node(op, result, [graph.const(type, each) for each in operands])
        for operands in product(patterns, repeat=count)
    ]
    for node, (bits, poison) in zip(nodes, evaluate(nodes, {}), strict=True):
        pattern = int(bits[0, 0])
        expected = graph.const(result, pattern)
        is_power_of_two = pattern & 0x3FFFFF == 0
        if op is ops.POW and (node.args[0].attr == patterns[-2] or not is_power_of_two):
            continue  # Only the logarithms of powers of two are known.
        operands = [float_value(arg.attr, 32) if type.is_float else arg.attr for arg in node.args]
        if poison.any():
            assert holds([Goal((node,), graph.node(ops.POISON, result))]), operands
        else:
            assert holds([Goal((expected,), node)]), operands
    # Its facts are consistent, or they would prove anything.
    everything = [Goal((node,), node) for node in nodes[:: len(nodes) // 16 + 1]]
    assert not holds([*everything, Goal((graph.const(BIT, 0),), graph.const(BIT, 1))])

"""A replacement keeps the fast-math flags that are justified, and no others."""

import itertools

import numpy as np
import pytest

from lanefold.ir import ops
from lanefold.ir.definitions import Operation
from lanefold.ir.evaluate import evaluate, float_bits
from lanefold.ir.graph import Graph, transform, walk
from lanefold.ir.ops import Flag
from lanefold.ir.terms import Value, Variable, build, copysign, exp2, log2, power, select
from lanefold.ir.types import f32
from lanefold.rewrite.flags import with_flags
from lanefold.rules import extended
from tests.rules.rewriting import flagged

a, b = Variable("a"), Variable("b")
VALUES = [0.0, -0.0, 1.0, -2.0, np.inf, -np.inf, np.nan]


def with_its_poison(node):
    """The evaluator reads the flags of primitives only."""
    graph, result = node.graph, node
    for value in (node, *node.args) if isinstance(node.op, Operation) else ():
        if value.type.is_float:
            promised = graph.node(ops.FABS, value.type, [value], None, node.flags)
            result = graph.apply(
                ops.SELECT, graph.apply(ops.UNO, promised, promised), *[result] * 2
            )
    return result


def kept(pattern, replacement, flags=ops.FAST):
    """The flags of each operation of the replacement."""
    graph = Graph()
    inputs = {each: Value(graph.variable(f32.type(), each), f32) for each in (a, b)}
    (old,), new = flagged([build(pattern, inputs).node], flags), build(replacement, inputs).node
    new = with_flags(old, [value.node for value in inputs.values()], new)
    return {node.op: node.flags for node in walk([new]) if node.args}


def test_sums_and_products_stay_fast():
    assert set(kept(a * b + a * a, a * (b + a)).values()) == {ops.FAST}
    assert set(kept(a - b, a + -b, Flag.contract).values()) == {Flag.contract}


def test_a_finite_power_may_pass_through_an_infinite_logarithm():
    flags = kept(power(a, b), exp2(log2(a) * b))
    assert set(flags.values()) == {ops.FAST & ~Flag.ninf}


def test_an_arm_that_is_not_chosen_promises_nothing():
    assert Flag.nnan not in kept(select(a == a, a, b * b), select(a == a, a, abs(b)))[ops.FABS]


def test_a_zero_whose_sign_is_read_keeps_it():
    assert not any(Flag.nsz in each for each in kept(a * b, copysign(a, a * b)).values())


@pytest.mark.parametrize("flags", [Flag.nnan, Flag.ninf, ops.FAST])
def test_no_built_in_rule_gains_poison_from_them(flags):
    rules = [*extended.FLOAT, *extended.EXPANSIONS, *extended.COMPARING, *extended.FUSING]
    for rule in rules:
        instance = rule.instances()[0]
        source, target, _, inputs, _ = instance.statement()
        nodes = [value.node for value in inputs.values()]
        if not all(node.type.is_float and node.type.lanes == 1 for node in nodes):
            continue
        (old,) = flagged([source.node], flags | rule.freedoms)
        cases = np.array([*itertools.product(VALUES, repeat=len(nodes))]).T
        given = {n: float_bits(x, n.type.bits) for n, x in zip(nodes, cases, strict=True)}
        sides = transform([old, target, with_flags(old, nodes, target)], with_its_poison)
        before, plain, after = evaluate(sides, given)
        # Where a freedom lets the value itself change, its flags are beside the point.
        is_same = (before.bits == plain.bits) & ~before.poison
        assert not (after.poison & is_same).any(), rule

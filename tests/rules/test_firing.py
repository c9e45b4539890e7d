"""Every built-in rule fires on some instance of its pattern: none is dead."""

import random

import pytest

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.graph import Graph
from lanefold.ir.terms import Value, build
from lanefold.rewrite.flags import takes_flags
from lanefold.rewrite.fold import fold
from lanefold.rewrite.matcher import RuleIndex
from lanefold.targets.catalog import builtin_rules

CONSTANTS = [1, 2, 3, 4, 8, 15, 16, 20, 32, 40, 64, 100, 256, 1 << 32, -20, -3, -1]


def example(variable, value, rng):
    """A constant, or a value whose range is whole, small or decided."""
    node, number = value
    graph, type = node.graph, node.type
    if variable.constant or (type.bits == 1 and rng.random() < 0.5):
        return Value(graph.const(type, rng.choice(CONSTANTS)), number)
    if type.is_float or type.bits == 1 or rng.random() < 0.3:
        return value
    small = graph.apply(ops.AND, node, graph.const(type, 3))
    return Value(graph.apply(ops.ADD, small, graph.const(type, rng.choice([1, 20]))), number)


def fires(instance, index, rng):
    facts = Facts()
    inputs = {v: example(v, value, rng) for v, value in instance.inputs(Graph()).items()}

    def finish(node):
        if takes_flags(node):
            node = node.graph.node(node.op, node.type, node.args, node.attr, instance.rule.freedoms)
        return fold(node, facts) if all(arg.op is ops.CONST for arg in node.args) else node

    subject = build(instance.rule.pattern, inputs, finish).node
    return any(match.instance.number == instance.number for match in index.matches(subject, facts))


@pytest.mark.parametrize("rule", builtin_rules(), ids=lambda rule: str(rule)[:70])
def test_rule_matches_at_each_of_its_types(rule):
    rng, index = random.Random(0), RuleIndex([rule], rule.needs)
    for instance in rule.instances():
        assert any(fires(instance, index, rng) for _ in range(1500)), instance

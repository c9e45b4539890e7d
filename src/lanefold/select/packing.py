"""Selection for a register so small that packing values into it is a choice."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.fixed_point import absolute_difference
from lanefold.ir.graph import Node
from lanefold.rewrite.driver import rewrite
from lanefold.rewrite.matcher import RuleIndex
from lanefold.rewrite.rule import Rule
from lanefold.select.costs import TargetCosts
from lanefold.select.lanes import Widths
from lanefold.select.step import ACROSS, Output, Variance
from lanefold.select.target import Target
from lanefold.select.vectorize import Selection


@functools.cache
def _index(rules: tuple[Rule, ...], features: frozenset[str]) -> RuleIndex:
    return RuleIndex(rules, features)


def _summed_differences(outputs: Sequence[Output]) -> set[Node]:
    """The absolute differences that a row's sum takes in one instruction."""
    found = set()
    for cell, value, combine in outputs:
        while value.op is ops.ZEXT:
            value = value.args[0]
        if combine is ops.ADD and not cell.stream.step and value.op is absolute_difference:
            found.add(value)
    return found


def cheapest_selection(outputs: Sequence[Output], target: Target, facts: Facts) -> Selection:
    """Tries the step in the narrowest lanes and in whole registers, and each of those with each of
    the target's trials."""
    packing = target.packing
    if packing is None:
        return Selection(outputs, target, facts)
    variance, costs, word = Variance(), TargetCosts(target), 8 * target.register

    def rewritten(values: Sequence[Node], rules: Sequence[Rule]) -> list[Node]:
        return rewrite(values, _index(tuple(rules), target.features), costs, facts)

    given = [output.value for output in outputs]
    ways = [(given, least, False) for least in (8, 16, word)]
    ways += [(given, 8, True), (rewritten(given, packing.masks), 8, False)]
    graphs: dict[tuple[Node, ...], None] = {}
    for (values, least, raises), rules in itertools.product(ways, [(), *packing.trials]):
        widths = Widths(target, facts, lambda node: bool(variance[node] & ACROSS), least, raises)
        kept = _summed_differences(outputs) if least < word else set()
        for _ in range(2 if rules else 1):  # New lanes hide some patterns, and show others.
            values = widths.legal(rewritten(values, rules), kept)
        graphs[*rewritten(values, packing.rules)] = None
    selections = (
        Selection([o._replace(value=v) for o, v in zip(outputs, graph, strict=True)], target, facts)
        for graph in graphs
    )
    return min(selections, key=lambda selection: selection.least)

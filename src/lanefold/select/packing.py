"""Selection for a register so small that packing values into it is a choice."""

from __future__ import annotations

import functools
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
    """Tries the step in the narrowest lanes and in whole registers, and each of those with the
    target's trials, of which it keeps those that pay."""
    packing = target.packing
    if packing is None:
        return Selection(outputs, target, facts)
    variance, costs, word = Variance(), TargetCosts(target), 8 * target.register
    kept = _summed_differences(outputs)
    selections: dict[tuple[Node, ...], Selection] = {}

    def rewritten(values: Sequence[Node], rules: Sequence[Rule]) -> list[Node]:
        return rewrite(values, _index(tuple(rules), target.features), costs, facts)

    def selected(values: Sequence[Node]) -> Selection:
        key = tuple(rewritten(values, packing.rules))
        if key not in selections:
            pairs = zip(outputs, key, strict=True)
            selections[key] = Selection([o._replace(value=v) for o, v in pairs], target, facts)
        return selections[key]

    given = [output.value for output in outputs]
    ways = [(given, least, False) for least in (8, 16, word)]
    ways += [(given, 8, True), (rewritten(given, packing.masks), 8, False)]
    for start, least, raises in ways:
        widths = Widths(target, facts, lambda node: bool(variance[node] & ACROSS), least, raises)
        values = widths.legal(start, kept)
        for rules in packing.trials:
            tried = widths.legal(rewritten(values, rules), kept)
            values = min(values, tried, key=lambda each: selected(each).least)
        selected(values)
    return min(selections.values(), key=lambda selection: selection.least)

"""Finds rules that never fire, because earlier ones match whatever they do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from lanefold.audit.examples import Assuming, instances_of, requirements, subject
from lanefold.ir.graph import Graph
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.matcher import RuleIndex
from lanefold.rewrite.rule import BaseInstance, BaseRule, Inputs


class Overlap(NamedTuple):
    """The rules that hide one. If all give its result, it `is_duplicate`."""

    earlier: list[BaseRule]
    is_duplicate: bool


def hiding(
    instance: BaseInstance, inputs: Inputs, index: RuleIndex, order: Mapping[BaseRule, int]
) -> dict[BaseRule, bool]:
    """The earlier rules that take this case under all options that enable it, and whether each
    gives the same result."""
    rule, facts, root = instance.rule, Assuming(), subject(instance, inputs)
    facts.assumed.update(requirements(instance, inputs))
    result = instance.replacement(root, inputs, fold_literals)
    rivals: dict[BaseRule, bool] = {}
    for other, bound in index.matches(root, facts):
        if order[other.rule] >= order[rule]:
            break
        agrees = other.replacement(root, bound, fold_literals) is result
        # One that fires only where it pays leaves the rest to later rules.
        if other.rule.always or (agrees and not rule.always):
            rivals[other.rule] = agrees or rivals.get(other.rule, False)
    found = {}
    for needs in rule.alternatives:
        enabled = (each for each in rivals if any(own <= needs for own in each.alternatives))
        if (first := next(enabled, None)) is None:
            return {}
        found[first] = rivals[first]
    return found


def overlap(rule: BaseRule, index: RuleIndex, order: Mapping[BaseRule, int]) -> Overlap | None:
    """The rule must be hidden at every type."""
    earlier: list[tuple[BaseRule, bool]] = []
    for instance in instances_of(rule):
        if not (found := hiding(instance, instance.inputs(Graph()), index, order)):
            return None
        earlier += found.items()
    return Overlap(list(dict(earlier)), all(agrees for _, agrees in earlier)) if earlier else None

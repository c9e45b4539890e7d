"""Finds rules that never fire, because earlier ones match whatever they do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from lanefold.audit.examples import Assuming, instances_of, requirements, subject
from lanefold.ir.graph import Graph
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.matcher import RuleIndex
from lanefold.rewrite.rule import BaseRule


class Overlap(NamedTuple):
    """The rules that hide one. If all give its result, it `is_duplicate`."""

    earlier: list[BaseRule]
    is_duplicate: bool


def overlap(rule: BaseRule, index: RuleIndex, order: Mapping[BaseRule, int]) -> Overlap | None:
    """The rule must be hidden at every type, and under every choice of options that enables it."""
    hiding: dict[BaseRule, None] = {}
    is_duplicate = True
    for instance in instances_of(rule):
        inputs, facts = instance.inputs(Graph()), Assuming()
        root = subject(instance, inputs)
        facts.assumed.update(requirements(instance, inputs))
        result = instance.replacement(root, inputs, fold_literals)
        rivals: dict[BaseRule, bool] = {}  # Whether each can give the same result.
        for other, bound in index.matches(root, facts):
            if order[other.rule] >= order[rule]:
                break
            agrees = other.replacement(root, bound, fold_literals) is result
            # One that fires only where it pays leaves the rest to later rules.
            if other.rule.always or (agrees and not rule.always):
                rivals[other.rule] = agrees or rivals.get(other.rule, False)
        for needs in rule.alternatives:
            enabled = (each for each in rivals if any(own <= needs for own in each.alternatives))
            if (first := next(enabled, None)) is None:
                return None
            hiding[first] = None
            is_duplicate &= rivals[first]
    return Overlap(list(hiding), is_duplicate) if hiding else None

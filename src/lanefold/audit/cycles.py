"""Finds programs that a pass rewrites for ever.

Each rule's own pattern is rewritten under the options that it needs, and then with those of each
other rule that matched on the way. A cycle that needs a larger program or more options is missed.
"""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lanefold.audit.examples import Assuming, instances_of, requirements, subject
from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node, transform, walk
from lanefold.ir.terms import Value
from lanefold.ir.types import Type, float_pattern
from lanefold.nir.sizing import ASK
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.matcher import Match, RuleIndex
from lanefold.rewrite.rule import BaseInstance, BaseRule, Needs, are_met

_MOST_STEPS, _MOST_RIVALS, _TRIES = 300, 8, 24
_CONSTANTS = (3, 5, 6, 4, 8, 24, -4, 1, 0xFF, 0x30000, 0.75, 2.5)


class Cycle(NamedTuple):
    """Under `options`, these `rules` fire again and again."""

    rules: tuple[BaseRule, ...]
    options: frozenset[str]


class _Willing(Assuming):
    """Variables are not constants, and a value has no other user."""

    def answer(self, helper: str, node: Node) -> bool:
        is_computed = helper.startswith("is_not_const") and node.op is not ops.CONST
        return is_computed or helper == "is_used_once"


def _constant(graph: Graph, type: Type, value: float) -> Node:
    is_float = type.bits >= 16 and (type.is_float or isinstance(value, float))
    return graph.const(type, float_pattern(value, type.bits) if is_float else int(value))


def _set(needs: Needs) -> frozenset[str]:
    return frozenset(need for need in needs if not need.startswith("!"))


class Cycles:
    """Searches one pass. Only rules that fire whatever they cost can cycle."""

    def __init__(self, index: RuleIndex) -> None:
        self._index, self._graph, self._facts = index, Graph(), _Willing()
        self._matches: dict[Node, list[Match]] = {}

    def starting_at(self, rule: BaseRule) -> Iterator[Cycle]:
        instances = instances_of(rule) if rule.always else ()
        start = self._example(instances[len(instances) // 2]) if instances else None
        for needs in rule.alternatives[:_MOST_RIVALS] if start else ():
            assert start
            rivals: dict[Needs, None] = {}
            tries = [_set(needs)]
            for options in tries:
                if cycle := self._run(start, options, rivals):
                    yield cycle
                    break
                if len(tries) == 1:
                    more = dict.fromkeys(options | _set(each) for each in rivals)
                    tries += [each for each in more if are_met(needs, each)][:_MOST_RIVALS]

    def _example(self, instance: BaseInstance) -> Node | None:
        """The pattern, with constants that meet the rule's condition."""
        rng, graph = random.Random(0), self._graph
        for _ in range(_TRIES):
            inputs = {
                variable: Value(_constant(graph, node.type, rng.choice(_CONSTANTS)), number)
                if variable.constant
                else Value(node, number)
                for variable, (node, number) in instance.inputs(graph).items()
            }
            needed = [*requirements(instance, inputs)]
            needed = transform(needed, lambda n: n if n.op is ASK else fold_literals(n))
            if all(each.constant != 0 for each in needed):
                self._facts.assumed.update(each for each in needed if each.args)
                return subject(instance, inputs)
        return None

    def _run(self, root: Node, options: frozenset[str], rivals: dict[Needs, None]) -> Cycle | None:
        """Notes in `rivals` what the rules need that matched but were not enabled."""
        fired: list[BaseRule] = []
        seen, finished = {root: 0}, set[Node]()
        while len(fired) < _MOST_STEPS:
            for node in walk([root], finished):
                if match := self._first(node, options, rivals):
                    break
                finished.add(node)
            else:
                return None
            new = match.instance.replacement(node, match.inputs, fold_literals)
            root = _substituted(root, node, new)
            fired.append(match.instance.rule)
            if root in seen:
                return _cycle(fired[seen[root] :], options)
            seen[root] = len(fired)
        # It grows. A large lowering may too, but would not repeat the same few rules to the end.
        late, earlier = fired[-_MOST_STEPS // 4 :], fired[_MOST_STEPS // 2 : -_MOST_STEPS // 4]
        return _cycle(late, options) if set(late) == set(earlier) else None

    def _first(
        self, node: Node, options: frozenset[str], rivals: dict[Needs, None]
    ) -> Match | None:
        if node not in self._matches:
            self._matches[node] = list(self._index.matches(node, self._facts, always=True))
        for match in self._matches[node]:
            if match.instance.rule.is_enabled(options):
                return match
            rivals |= dict.fromkeys(match.instance.rule.alternatives)
        return None


def _substituted(root: Node, old: Node, new: Node) -> Node:
    changed = {old: new}
    for node in walk([root], {old}):
        changed[node] = fold_literals(node.with_args([changed[arg] for arg in node.args]))
    return changed[root]


def _cycle(fired: Sequence[BaseRule], options: frozenset[str]) -> Cycle:
    rules = sorted(dict.fromkeys(fired), key=lambda rule: (rule.line, str(rule)))
    named = {need for rule in rules for needs in rule.alternatives for need in needs}
    return Cycle(tuple(rules), options & named)

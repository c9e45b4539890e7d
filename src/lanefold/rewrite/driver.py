"""Applies rules to a graph until none pays."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from lanefold.analysis.facts import Facts
from lanefold.ir.graph import Node, count_uses
from lanefold.ir.ops import Op
from lanefold.rewrite.flags import replacement
from lanefold.rewrite.fold import fold
from lanefold.rewrite.matcher import Match, RuleIndex
from lanefold.rewrite.rule import BaseRule

CostModel: TypeAlias = Callable[[Node], float]

logger = logging.getLogger("lanefold.rewrite")

# A costed rule lowers the graph's cost, or else its size, so such rules cannot cycle. `always`
# rules could, and these limits stop them. Every firing is sound, so stopping early is too.
_FIRINGS_PER_NODE = 64
_MOST_NESTED_FIRINGS = 12
_NODE_COST = 2.0**-12
_LEAST_SAVING = 2.0**-4  # A fold must save more than nodes that cost nothing.


class Fold(NamedTuple):
    """A rewrite that is an algorithm. Given a node with one of `ops` (or any) and the
    use counts, it proposes replacements. The cheapest is taken if it really costs less."""

    name: str
    propose: Callable[[Node, Mapping[Node, int]], Iterable[Node]]
    ops: Container[Op] | None = None
    may_tie: bool = False  # Whether fewer nodes at the same cost are enough.

    def __str__(self) -> str:
        return self.name


CONSTANT_FOLDING = Fold("constant folding", lambda *_: ())


class Firing(NamedTuple):
    rule: BaseRule | Fold
    before: Node
    after: Node


def rewrite(
    roots: Sequence[Node],
    rules: RuleIndex,
    cost: CostModel,
    facts: Facts,
    log: list[Firing] | None = None,
    folds: Sequence[Fold] = (),
) -> list[Node]:
    """The rewritten roots. Each firing goes to `log`, and to the `lanefold.rewrite` logger."""
    driver = _Driver(rules, folds, cost, facts)
    roots = driver.run(roots)
    if log is not None:
        log += driver.firings
    if logger.isEnabledFor(logging.DEBUG):
        for rule, before, after in driver.firings:
            place = f"{rule.file}:{rule.line}: " if isinstance(rule, BaseRule) else ""
            logger.debug("%s%s: %r became %r", place, rule, before, after)
    return roots


class _Driver:
    """Visits operands before users. A replaced node forwards to its replacement, which takes
    over its uses, so that the counts always describe the graph as it now is."""

    def __init__(
        self, rules: RuleIndex, folds: Sequence[Fold], cost: CostModel, facts: Facts
    ) -> None:
        self.rules, self.folds, self.cost, self.facts = rules, folds, cost, facts
        self.firings: list[Firing] = []
        self._uses: Counter[Node] = Counter()
        self._forward: dict[Node, Node] = {}
        self._done: set[Node] = set()
        self._canonical: set[Node] = set()

    def run(self, roots: Sequence[Node]) -> list[Node]:
        self._uses = count_uses(roots)
        fuel = _FIRINGS_PER_NODE * len(self._uses)
        stack, done, forward = list(roots), self._done, self._forward
        while stack:
            node = self._current(stack[-1]) if stack[-1] in forward else stack[-1]
            if node in done or not node.args:
                done.add(node)
                stack.pop()
                continue
            is_stale = not forward.keys().isdisjoint(node.args)
            args = [*map(self._current, node.args)] if is_stale else node.args
            if not done.issuperset(args):
                stack += [arg for arg in args if arg not in done]
            elif is_stale and (rebuilt := self._current(node.with_args(args))) is not node:
                self._replace(node, rebuilt)
            elif fuel > 0 and self._improve(node):
                fuel -= 1
            else:
                done.add(node)
        return [self._current(root) for root in roots]

    def _current(self, node: Node) -> Node:
        while node in self._forward:
            node = self._forward[node]
        return node

    def _count(self, root: Node, change: int) -> float:
        """Adds or removes uses. Returns the cost of the nodes that this brings to life or kills."""
        uses, total = self._uses, 0.0
        stack = [(root, change)]
        while stack:
            node, change = stack.pop()
            node = self._current(node)
            before = uses.get(node, 0)
            uses[node] = before + change
            if (before == 0) != (before + change == 0):
                total += self.cost(node) + _NODE_COST * bool(node.args)
                stack += [(arg, 1 if change > 0 else -1) for arg in node.args]
        return total

    def _saving(self, old: Node, new: Node) -> float:
        """By how much the graph's cost would fall. It cannot if `new` contains `old`."""
        count = self._uses[old]
        born, died = self._count(new, 1), -math.inf
        if self._uses[old] == count and new is not old:
            died = self._count(old, -count)
            self._count(old, count)
        self._count(new, -1)
        return died - born

    def _replace(self, old: Node, new: Node) -> None:
        self._count(new, self._uses[old])
        self._count(old, -self._uses[old])
        self._forward[old] = new

    def _improve(self, node: Node) -> bool:
        for least, firings in self._candidates(node):
            new = self._current(firings[-1].after)
            if self._saving(node, new) > least:
                self._replace(node, new)
                self.firings += firings
                return True
        return False

    def _candidates(self, node: Node) -> Iterator[tuple[float, list[Firing]]]:
        """Replacements in order of preference, each with what it must save."""
        if (constant := fold(node, self.facts)) is not node:
            yield -math.inf, [Firing(CONSTANT_FOLDING, node, constant)]
        for match in self.rules.matches(node, self.facts):
            firings: list[Firing] = []
            self._apply(match, node, firings, depth=0)
            yield -math.inf if match.instance.rule.always else _NODE_COST / 2, firings
        proposals = [
            (Firing(each, node, self._current(new)), each)
            for each in self.folds
            if each.ops is None or node.op in each.ops
            for new in each.propose(node, self._uses)
            if new is not node
        ]
        if proposals:
            best, its_fold = max(proposals, key=lambda each: self._saving(node, each[0].after))
            yield _NODE_COST / 2 if its_fold.may_tie else _LEAST_SAVING, [best]

    def _apply(self, match: Match, node: Node, firings: list[Firing], depth: int) -> Node:
        """Builds a replacement in canonical form, so that it is costed as it will end up."""

        def canonical(new: Node) -> Node:
            new = self._current(fold(new, self.facts))
            settled = new in self._done or new in self._canonical or not new.args
            if settled or new is node or depth == _MOST_NESTED_FIRINGS:
                return new
            for inner in self.rules.matches(new, self.facts, always=True):
                return self._apply(inner, new, firings, depth + 1)
            self._canonical.add(new)
            return new

        result = self._current(replacement(match, node, canonical))
        firings.append(Firing(match.instance.rule, node, result))
        return result

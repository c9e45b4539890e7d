"""Replaces each value by the cheapest proposal for it, users first.

Proposals come from the rules that LLVM misses, from sums and from gathers. Each is priced against
what LLVM would make of the nodes that it frees, so code that LLVM selects well stays as it is.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from lanefold.analysis.facts import Facts
from lanefold.analysis.ranges import Range
from lanefold.ir import ops
from lanefold.ir.graph import Node, count_uses, walk
from lanefold.rewrite.driver import Firing, Fold
from lanefold.rewrite.flags import replacement
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.matcher import RuleIndex
from lanefold.rewrite.rule import BaseRule
from lanefold.words.gather import Gatherer, has_narrow_lanes
from lanefold.words.origins import Tracer
from lanefold.words.prices import Prices, packing_cost, unpacking_cost, words_in
from lanefold.words.scalars import Scalars, joined
from lanefold.words.spelling import spelled, stable
from lanefold.words.sums import Sums, is_sum
from lanefold.words.table import DIVERGENT, STORED, UNIFORM, WORD, Words

_A_GAIN = 0.7
_MARGIN = 2  # How far below what is replaced LLVM's own patterns may reach.
_READING_BACK = 2  # From the vector unit to the scalar unit.
_SUM, _GATHER = Fold("sum of lanes", lambda *_: ()), Fold("gather of bits", lambda *_: ())


class Demand(IntEnum):
    """Where a value's users want it. The greatest of their demands counts."""

    EITHER = 0
    VECTOR = 1
    SCALAR = 2


class Context(NamedTuple):
    """What is known around a graph: of its leaves, and of the users of its roots."""

    is_divergent: Callable[[Node], bool]
    ranges: Mapping[Node, Range]
    demands: Sequence[Demand]
    modes: frozenset[str]


@functools.cache
def _index(words: Words, group: str, options: frozenset[str]) -> RuleIndex:
    return RuleIndex(getattr(words, group), words.features | options)


def _has_wide_lanes(node: Node) -> bool:
    """Or is a scalar. Only narrower lanes, and floats, have instructions for vectors."""
    vectors = [each.type for each in (node, *node.args) if each.type.lanes > 1]
    if any(each.is_float for each in vectors) or (
        node.type.bits > 1 and has_narrow_lanes(node.type)
    ):
        return False
    return max((each.bits for each in vectors), default=WORD) >= WORD


def select(roots: Sequence[Node], words: Words, context: Context, log: list[Firing]) -> list[Node]:
    scalars, selector = Scalars(_has_wide_lanes), _Selector(roots[0], words, context, log)
    apart = [joined(scalars(root)) if scalars.opened(root) else root for root in roots]
    current = selector.run(apart, is_first=True)
    if current == apart:
        return list(roots)
    current = selector.run(current, is_first=False)  # A rule may match what a sum became.
    chosen = (
        old if new is same else new for old, same, new in zip(roots, apart, current, strict=True)
    )
    return spelled(list(chosen), set(walk(roots)))


class _Selector:
    def __init__(self, like: Node, words: Words, context: Context, log: list[Firing]) -> None:
        self._words, self._context, self._log = words, context, log
        self._facts = Facts(stable=False, given=context.ranges)
        found = [self._rules("found", unit) for unit in (UNIFORM, DIVERGENT)]
        self._prices = Prices(words, found, context.is_divergent)
        trace = Tracer(self._facts)
        self._gatherer = Gatherer(like.graph, trace, words.permute)
        self._sums = Sums(words, self._rules("lifting"), self._facts, trace, self._gatherer)

    def _rules(self, group: str, *units: str) -> RuleIndex:
        return _index(self._words, group, self._context.modes.union(units))

    def run(self, roots: Sequence[Node], *, is_first: bool) -> list[Node]:
        self._uses, self._demands = count_uses(roots), self._spread(roots)
        self._roots, self._replaced = set(roots), dict[Node, Node]()
        passed: set[Node] = set()  # The inner parts of sums that were left alone.
        self._waiting = dict.fromkeys(walk(roots))  # None of these has a replacement under it.
        while self._waiting:
            node, _ = self._waiting.popitem()
            if not (self._uses[node] and node.args) or node.op is ops.LOAD:
                continue
            if not self._improve(node, node in passed or not is_first) and is_sum(node):
                passed.update(arg for arg in node.args if self._uses[arg] == 1)
        made: dict[Node, Node] = {}
        for node in walk(roots, children=self._operands):
            args = [made[arg] for arg in self._operands(node)]
            made[node] = args[0] if node in self._replaced else node.with_args(args)
        return [made[root] for root in roots]

    def _operands(self, node: Node) -> Sequence[Node]:
        return (self._replaced[node],) if node in self._replaced else node.args

    def _spread(self, roots: Sequence[Node]) -> dict[Node, Demand]:
        demands: dict[Node, Demand] = {}

        def add(node: Node, demand: Demand) -> None:
            demands[node] = max(demands.get(node, demand), demand)

        for root, demand in zip(roots, self._context.demands, strict=True):
            add(root, demand)
        for node in reversed(list(walk(roots))):
            only_moves = node.op in (ops.SHUFFLE, ops.BITCAST, ops.FREEZE, ops.TRUNC)
            own = Demand.EITHER if self._prices.in_vector_unit(node) else Demand.SCALAR
            for arg in node.args:
                add(arg, demands[node] if only_moves else own)
        return demands

    def _proposals(self, node: Node, skips_sums: bool) -> Iterator[tuple[BaseRule | Fold, Node]]:
        units = [DIVERGENT] if self._prices.in_vector_unit(node) else [UNIFORM]
        units += [STORED] * (units == [UNIFORM] and self._demands[node] is Demand.VECTOR)
        for match in self._rules("missed", *units).matches(node, self._facts):
            yield match.instance.rule, replacement(match, node, fold_literals)
        if not skips_sums:
            yield from ((_SUM, new) for new in self._sums.proposals(node, self._uses))
        yield from ((_GATHER, new) for new in self._gatherer.proposals(node))

    def _improve(self, node: Node, skips_sums: bool) -> bool:
        best, most = None, _A_GAIN
        for rule, new in self._proposals(node, skips_sums):
            if (saving := self._saving(node, new)) is not None:
                saving = math.inf if isinstance(rule, BaseRule) and rule.always else saving
                if saving > most:
                    best, most = Firing(rule, node, new), saving
        if best:
            best = best._replace(after=stable(best.after, self._waiting))
            count = self._uses[node]
            self._count(best.after, count)
            self._count(node, -count)
            self._replaced[node] = best.after
            self._log.append(best)
        return best is not None

    def _count(self, root: Node, change: int) -> set[Node]:
        """Adds or removes uses. Returns the nodes that this brings to life or kills."""
        uses, changed, stack = self._uses, set(), [(root, change)]
        while stack:
            node, change = stack.pop()
            before = uses[node]
            uses[node] += change
            if (before == 0) != (uses[node] == 0):
                changed.add(node)
                stack += [(arg, 1 if change > 0 else -1) for arg in self._operands(node)]
        return changed

    def _saving(self, old: Node, new: Node) -> float | None:
        """None if `new` contains `old`."""
        if old in walk([new], self._waiting, self._operands):
            return None
        count, born = self._uses[old], self._count(new, 1)
        freed = self._count(old, -count)
        below = self._below(born | freed | {new}) | ({new} if self._uses[new] == 1 else set())
        self._count(old, count)
        self._count(new, -1)
        before = self._prices(old, freed | below) + self._delivery(old, old)
        return before - self._prices(new, born | below) - self._delivery(new, old)

    def _below(self, nodes: Collection[Node]) -> set[Node]:
        """The nearest other nodes that only one node uses."""
        found: set[Node] = set()
        for _ in range(_MARGIN):
            nodes = {arg for node in nodes for arg in node.args if self._uses[arg] == 1}
            found |= nodes
        return found

    def _delivery(self, node: Node, old: Node) -> float:
        """The cost of taking a value to where the users of `old` want it."""
        demand, is_vector = self._demands[old], self._prices.in_vector_unit(node)
        if self._prices.in_vector_unit(old) or is_vector == (demand is not Demand.SCALAR):
            moves = 0
        else:
            moves = _READING_BACK if is_vector else demand is Demand.VECTOR
        is_stored = old in self._roots and demand is Demand.VECTOR
        return moves * words_in(node) + (packing_cost if is_stored else unpacking_cost)(node)

"""Computes just the wanted lanes of a value, by moving their shuffle up through what makes them.

This one recursion composes shuffles, finds identities through whole trees, scalarizes single
lanes, vectorizes chains of insertions, drops lanes that nothing uses, and shortens loads.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.types import Type
from lanefold.rewrite.fold import fold
from lanefold.vector import lanes as maps
from lanefold.vector.costs import InstructionCounts
from lanefold.vector.lanes import Lane, Lanes
from lanefold.vector.loads import reloaded, reloads

_DOUBT = 0.1  # Costs are estimates, so each new instruction counts this much more.
DEEPEST = 8
_MOST_FETCHES = 96
_MOST_SOURCES, _MOST_KINDS = 16, 3


class Choice(NamedTuple):
    """A node with the wanted lanes, and the lanes of old nodes that it does without."""

    node: Node
    passed: frozenset[Lane]


def is_lanewise(node: Node) -> bool:
    if node.op is ops.BITCAST:
        return node.args[0].type.lanes == node.type.lanes
    return bool(node.args) and node.op.lanewise and node.op not in (ops.FREEZE, ops.LOAD)


def scalar_operands(node: Node) -> Sequence[int]:
    """The operands of a lane-wise node that are one value for all its lanes."""
    return node.attr.scalars if node.op is ops.CALL else ()


def kind_of(node: Node) -> Hashable:
    """Nodes of one kind can be done by one operation. It is None for those that cannot move."""
    if node.op is ops.LOAD and not node.args:
        return node
    if node.op is not ops.BITCAST and not is_lanewise(node):
        return None
    shared = [node.args[number] for number in scalar_operands(node)]
    return node.op, node.attr, *shared, *(arg.type.element for arg in node.args)


class Fetcher:
    """Only nodes with one use are moved through, unless it is `hopeful` that all of a shared
    node's users will go. The driver has the last word on cost."""

    def __init__(
        self, root: Node, cost: InstructionCounts, uses: Mapping[Node, int], hopeful: bool
    ) -> None:
        self.root, self.cost, self.uses, self.hopeful = root, cost, uses, hopeful
        self.graph = root.graph
        self.met_shared = False
        self._choices: dict[Lanes, Choice] = {}
        self._budget = _MOST_FETCHES

    def _may_pass(self, node: Node) -> bool:
        if node is self.root or self.uses.get(node, 0) <= 1:
            return True
        self.met_shared = True
        return self.hopeful

    def _net_cost(self, choice: Choice) -> float:
        passed: dict[Node, int] = {}
        for source, number in choice.passed:
            passed[source] = passed.get(source, 0) | 1 << number
        total, seen, stack = 0.0, set(), [choice.node]
        while stack:
            node = stack.pop()
            if node not in seen and (node in passed or not self.uses.get(node)):
                seen.add(node)
                cost = self.cost(node)
                total += cost + _DOUBT * min(cost, 1)
                stack += node.args[::-1]
        return total - sum(map(self.cost.of_lanes, passed, passed.values()))

    def _cheapest(self, choices: Sequence[Choice]) -> Choice:
        """Among equals, going further leaves more behind, whose own operands may then die."""
        if len(choices) == 1:
            return choices[0]
        return min(choices, key=lambda each: (self._net_cost(each), -len(each.passed)))

    def fetch(self, wanted: Lanes, element: Type, depth: int = DEEPEST) -> Choice:
        if not any(wanted):
            return Choice(maps.assemble(wanted, element, self.graph), frozenset())
        if wanted not in self._choices:
            self._budget -= 1
            self._choices[wanted] = self._cheapest([*self._options(wanted, element, depth)])
        return self._choices[wanted]

    def _options(self, wanted: Lanes, element: Type, depth: int) -> Iterator[Choice]:
        def assembled(lanes: Lanes, *parts: Choice) -> Choice:
            node = maps.assemble(lanes, element, self.graph)
            return Choice(node, frozenset(passed).union(*(part.passed for part in parts)))

        passed: set[Lane] = set()
        yield assembled(wanted)
        lanes = maps.traced(wanted, self._may_pass, passed)
        sources = maps.sources(lanes)
        if len(sources) > _MOST_SOURCES:
            return
        if passed:
            yield assembled(lanes)
        is_whole = (
            len(sources) == 1 and lanes == maps.identity(sources[0]) and sources[0] is not self.root
        )
        if is_whole or depth == 0 or self._budget < 0:
            return

        kinds: dict[Hashable, list[Node]] = defaultdict(list)
        for source in sources:
            if (kind := kind_of(source)) and self._may_pass(source):
                kinds[kind].append(source)
        if len(kinds) > _MOST_KINDS:
            return
        for compact in (False, True):
            moved, parts = self._by_kind(lanes, kinds.values(), depth - 1, compact=compact)
            if parts:
                yield assembled(moved, *parts)

    def _by_kind(
        self, lanes: Lanes, groups: Iterable[Sequence[Node]], depth: int, *, compact: bool
    ) -> tuple[Lanes, list[Choice]]:
        """One operation for each group, with its lanes where they are wanted or, if `compact`,
        side by side. It gives `lanes` as they come from those operations."""
        moved, parts = list(lanes), []
        for group in groups:
            own = maps.only(lanes, group.__contains__)
            if compact:
                own = _side_by_side(own, group)
            # One value in many places is best computed once.
            is_repeated = len(_lanes_in(own)) == 1 < sum(map(bool, own))
            if own and not is_repeated and (part := self.through(own, group, depth)):
                parts.append(part)
                for place, lane in enumerate(lanes):
                    if lane and lane.source in group:
                        moved[place] = Lane(part.node, own.index(lane) if compact else place)
        return tuple(moved), parts

    def through(self, lanes: Lanes, group: Sequence[Node], depth: int) -> Choice | None:
        """The operation of `group`, on the lanes of its operands that give `lanes`."""
        first = group[0]
        if first.op is ops.LOAD:
            options = (
                maps.assemble(each, first.type.element, self.graph)
                for each in reloads(first, lanes)
            )
            choices = (Choice(node, _lanes_in(lanes)) for node in options)
            return min(choices, key=self._net_cost, default=None)
        if first.op is ops.BITCAST:
            return self._through_bitcast(lanes, group, depth)
        # A poison divisor would trap, and only fewer lanes make a division cheaper.
        is_fewer = len(lanes) < sum(source.type.lanes for source in group)
        if first.op in ops.DIVISIONS and not (all(lanes) and is_fewer):
            return None
        args, passed, operands = [], _lanes_in(lanes), _aligned_operands(lanes, group)
        for number, arg in enumerate(first.args):
            if number not in scalar_operands(first):
                own = tuple(
                    [each and Lane(operands[each.source][number], each.number) for each in lanes]
                )
                arg, more = self.fetch(own, arg.type.element, depth)
                passed |= more
            args.append(arg)
        flags = reduce(lambda a, b: a & b, (source.flags for source in group))
        type = first.type.with_lanes(len(lanes))
        return Choice(folded(self.graph.node(first.op, type, args, first.attr, flags)), passed)

    def _through_bitcast(self, lanes: Lanes, group: Sequence[Node], depth: int) -> Choice | None:
        old, new = group[0].args[0].type.element, group[0].type.element
        inner = _before_bitcast(lanes, old.bits, new.bits)
        if inner is None:
            return None
        node, passed = self.fetch(inner, old, depth)
        type, passed = new.with_lanes(len(lanes)), passed | _lanes_in(lanes)
        choices = [Choice(folded(self.graph.bitcast(node, type)), passed)]
        if (load := reloaded(node, type)) and self._may_pass(node):
            choices.append(
                Choice(load, passed | _lanes_in(maps.identity(node) if self.uses.get(node) else ()))
            )
        return min(choices, key=self._net_cost)


def _aligned_operands(lanes: Lanes, group: Sequence[Node]) -> Mapping[Node, Sequence[Node]]:
    """Each node's operands. Those that commute are put under others of the same origin."""
    operands: dict[Node, Sequence[Node]] = {node: node.args for node in group}
    if len(group) == 1 or not group[0].op.commutative:
        return operands
    columns: list[set[Hashable]] = [set(), set()]
    for node, number in {lane.source: lane.number for lane in lanes if lane}.items():
        found = maps.traced(tuple(Lane(arg, number) for arg in node.args))
        a, b = (lane and (kind_of(lane.source) or lane.source) for lane in found)
        lean = (b in columns[0]) + (a in columns[1]) - (a in columns[0]) - (b in columns[1])
        if a == b and found[0] and found[1]:  # Neighbours add best from left to right.
            lean = found[0].number - found[1].number
        if lean > 0:
            operands[node], a, b = node.args[::-1], b, a
        columns[0].add(a)
        columns[1].add(b)
    return operands


def _before_bitcast(lanes: Lanes, old_bits: int, new_bits: int) -> Lanes | None:
    """The lanes of the bitcasts' operands that hold the bits of `lanes`, if whole ones do."""
    if new_bits % old_bits == 0:
        parts = new_bits // old_bits
        return tuple(
            each and Lane(each.source.args[0], each.number * parts + part)
            for each in lanes
            for part in range(parts)
        )
    parts = old_bits // new_bits
    if old_bits % new_bits or len(lanes) % parts:
        return None
    found: list[Lane | None] = []
    for start in range(0, len(lanes), parts):
        within = enumerate(lanes[start : start + parts])
        firsts = {(each.source.args[0], each.number - i) for i, each in within if each}
        if len(firsts) > 1 or any(number % parts for _, number in firsts):
            return None
        found.append(next((Lane(source, number // parts) for source, number in firsts), None))
    return tuple(found)


def folded(node: Node) -> Node:
    return fold(node, Facts()) if all(arg.op is ops.CONST for arg in node.args) else node


def _lanes_in(lanes: Lanes) -> frozenset[Lane]:
    return frozenset(filter(None, lanes))


def _side_by_side(lanes: Lanes, group: Sequence[Node]) -> Lanes:
    """The different lanes in a power of two of places, if that is fewer than they have now."""
    distinct = sorted(
        {each for each in lanes if each}, key=lambda each: (each.source.id, each.number)
    )
    count = 1 << (len(distinct) - 1).bit_length()
    if count >= min(len(lanes), sum(source.type.lanes for source in group)):
        return ()
    return (*distinct, *[None] * (count - len(distinct)))


def fetched(
    root: Node,
    wanted: Lanes,
    cost: InstructionCounts,
    uses: Mapping[Node, int],
    depth: int = DEEPEST,
) -> Iterator[Node]:
    """Candidates for some lanes of `root`."""
    for hopeful in (False, True):
        fetcher = Fetcher(root, cost, uses, hopeful)
        yield fetcher.fetch(wanted, root.type.element, depth).node
        if not fetcher.met_shared:
            return

"""Proves goals piece by piece, so that the solver sees little more than what changed.

Equal operations refine each other if their operands do. Where the two sides part, what they still
share further down is cut away and becomes an input. That can only lose proofs, so a failure here
means nothing.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from typing import TypeAlias

from lanefold.checker import memory
from lanefold.checker.floats import APPROXIMATE
from lanefold.checker.formulas import (
    APPLY,
    READ,
    TAINT,
    UNDEF,
    USE,
    Formulas,
    Occurrence,
    is_choice,
)
from lanefold.checker.instances import Inputs, TooLargeError
from lanefold.checker.search import Goal, search
from lanefold.checker.state import Context
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.intrinsics import REDUCTIONS
from lanefold.proof.solver import OutOfTimeError, clock

Pair: TypeAlias = tuple[Node, Node]

_SOURCE, _TARGET, _BOTH = 1, 2, 3
_MOST_NODES = 4000
_MOST_PARTNERS = 4
_MOST_TERMS = 128
_MOST_MISSES = 40
# How far into what is shared each try looks.
_DEPTHS = (0, 4, 40)
# The shares of the time left that one try at a goal gets, and one at a guess on the way.
_GOAL_SHARE, _GUESS_SHARE = 0.25, 0.06


def is_inexact(node: Node) -> bool:
    """Whether it has freedoms that only an equal operation in the source can grant."""
    return bool(node.flags & APPROXIMATE or (node.op is APPLY and node.flags))


def _is_alike(source: Node, target: Node) -> bool:
    if source.op is not target.op or not source.args:
        return False
    types = ([each.type for each in node.args] for node in (source, target))
    return next(types) == next(types) and (source.attr == target.attr or is_choice(source))


class Sweep:
    """`assumptions` are conditions that are false, the likeliest to help in the first list."""

    def __init__(
        self,
        context: Context,
        goals: Sequence[Goal],
        assumptions: Sequence[Sequence[Node]],
        in_target: Iterable[Node],
        deadline: float,
    ) -> None:
        self._f, self._assumptions, self._deadline = context.f, assumptions, deadline
        self._objects = context.names
        self._in_source = set(walk([*(goal.source for goal in goals), *assumptions[-1]]))
        # The target's node whose choice each of the source's repeats. Each can choose only once.
        self._follows: dict[Node, Node | None] = {n: n for n in walk(in_target) if is_choice(n)}
        self._proved: dict[Pair, bool] = {}
        self._unequal: set[Pair] = set()  # They differ in nothing but a constant.
        self._replaced: dict[Node, Node] = {}
        self._supports: dict[Node, int] = {}
        self._leaves = self._reads = self._misses = 0
        self._shapes: dict[tuple[Node, ...], tuple[bool, float]] = {}
        self._partners: Counter[Node] = Counter()

    def proves(self, source: Node, target: Node, *, is_goal: bool = True) -> bool:
        stack, self._misses = [((source, target), False)], 0
        while stack:
            pair, is_ready = stack.pop()
            if is_ready:
                self._proved[pair] = self._follows_from_parts(*pair) or (
                    pair != (source, target) and self._guess(*pair)
                )
                if self._proved[pair] and pair[0].op not in (ops.POISON, UNDEF):
                    self._replaced.setdefault(pair[1], pair[0])
            elif pair not in self._proved:
                self._proved[pair] = self._is_plain(*pair)
                self._partners[pair[1]] += 1
                is_tried = self._partners[pair[1]] <= _MOST_PARTNERS or pair == (source, target)
                if is_tried and not self._proved[pair]:
                    stack += [(pair, True), *((part, False) for part in self._parts(*pair))]
        if not self._proved[source, target] and is_goal and clock() < self._deadline:
            self._proved[source, target] = self._solve(source, target)
        return self._proved[source, target]

    def _is_plain(self, source: Node, target: Node) -> bool:
        is_any_value = source.op is UNDEF and target in self._f.defined
        return source is target or source.op is ops.POISON or is_any_value

    def _parts(self, source: Node, target: Node) -> list[Pair]:
        """Pairs that are enough to prove this one, but for flags and choices."""
        if source.op is TAINT and target.op is TAINT and set(target.args[1:]) <= set(source.args):
            return [(source.args[0], target.args[0])]
        if _is_alike(source, target):
            if regrouped := self._regrouped(source, target):
                return regrouped
            orders = [target.args, target.args[::-1]][: 1 + source.op.commutative]
            return min((list(zip(source.args, o, strict=True)) for o in orders), key=self._distance)
        if source.op is TAINT:
            return [(source.args[0], target)]
        is_guard = source.op is ops.SELECT and source.args[2].op is ops.POISON
        return [(source.args[1], target)] if is_guard else []

    def _regrouped(self, source: Node, target: Node) -> list[Pair]:
        """The terms of two reductions, paired whatever their order."""
        if source.op not in REDUCTIONS or target.flags or set(source.args) & set(target.args):
            return []
        old, new = _terms(source, with_flags=True), _terms(target, with_flags=False)
        if not 2 < old.total() == new.total() <= _MOST_TERMS:
            return []
        pairs, spare = [(each, each) for each in old & new], list((new - old).elements())
        for term in (old - new).elements():
            (pair,) = min(([(term, each)] for each in spare), key=self._distance)
            spare.remove(pair[1])
            pairs.append(pair)
        return pairs

    def _distance(self, pairs: Sequence[Pair]) -> tuple[int, int]:
        unshared = sum((self._support(a) ^ self._support(b)).bit_count() for a, b in pairs)
        return unshared, sum((a is not b) + (a.op is not b.op) for a, b in pairs)

    def _support(self, root: Node) -> int:
        """A bit for each input under the node."""
        for node in walk([root], self._supports):
            bits = 0
            for arg in node.args:
                bits |= self._supports[arg]
            if node.op in (ops.VARIABLE, READ) or node in self._objects:
                bits |= 1 << self._leaves
                self._reads |= (node.op is READ) << self._leaves
                self._leaves += 1
            self._supports[node] = bits
        return self._supports[root]

    def _follows_from_parts(self, source: Node, target: Node) -> bool:
        parts = self._parts(source, target)
        if not parts or not all(self._proved[part] for part in parts):
            return False
        if not _is_alike(source, target):
            return True
        if target.flags & ~source.flags:
            return False
        return not is_choice(source) or self._follows.setdefault(source, target) is target

    def _guess(self, source: Node, target: Node) -> bool:
        """A quick try at a pair that only stands in the same place."""
        if self._misses > _MOST_MISSES or clock() > self._deadline:
            return False
        if self._support(target) & ~self._support(source) & ~self._reads:
            return False
        changed = [part for part in self._parts(source, target) if part[0] is not part[1]]
        if source.op is target.op is ops.CONST or (
            len(changed) == 1 and changed[0] in self._unequal
        ):
            self._unequal.add((source, target))
            return False
        known = self._with_proofs(target)
        is_proved = any(self._try(source, known, (), d, _GUESS_SHARE) for d in _DEPTHS[:2])
        self._misses = 0 if is_proved else self._misses + 1
        return is_proved

    def _solve(self, source: Node, target: Node) -> bool:
        support, known = self._support(source) | self._support(target), self._with_proofs(target)
        if known in self._assumptions[-1] and source is self._f.false:
            return True
        helpers = [
            [a for a in each if not self._support(a) & ~support] for each in self._assumptions
        ]
        tries = [
            (known, list[Node](), depth) for depth in _DEPTHS[:2] if source is not self._f.false
        ]
        tries += [(known, helpers[0], _DEPTHS[1]), (target, helpers[-1], _DEPTHS[2])]
        return any(self._try(source, *each, _GOAL_SHARE) for each in tries)

    def _with_proofs(self, root: Node) -> Node:
        """The target's node, with those below it replaced by what they are known to refine."""
        f, new = self._f, self._replaced

        def children(node: Node) -> Sequence[Node]:
            return () if node in self._in_source else node.args

        rebuilt: dict[Node, Node] = {}
        for node in walk(
            [root], children=lambda n: () if n in new and n is not root else children(n)
        ):
            if node in self._in_source:
                rebuilt[node] = node
            elif node in new and node is not root:
                rebuilt[node] = new[node]
            else:
                args = tuple([rebuilt[arg] for arg in node.args])
                attr = Occurrence(node) if is_choice(node) and args != node.args else node.attr
                rebuilt[node] = f.make(node.op, node.type, args, attr, node.flags)
        return rebuilt[root]

    def _few_places(self, source: Node, target: Node) -> list[tuple[Node, Node]]:
        """Bytes at constant distances, if two planes can differ in no others."""
        f, stores = self._f, memory.differing_stores(source, target)
        if not stores or _bottom(source) is not _bottom(target):
            return []
        widest, places = max(stores, key=lambda each: len(each.args)), []
        for each in stores:
            own = memory.places_of(f, each)
            inside = [memory.hit(f, widest, *place)[0] for place in (own[0], own[-1])]
            if all(condition.op is ops.CONST for condition in inside):
                places += own
            elif not all(self._try(f.true, c, (), _DEPTHS[1], _GUESS_SHARE) for c in inside):
                return []
        return list(dict.fromkeys(places))

    def _try(
        self, source: Node, target: Node, assumptions: Sequence[Node], depth: int, share: float
    ) -> bool:
        f = self._f
        if source is target:
            return True
        if clock() > self._deadline:
            return False
        if is_plane := not source.type.lanes:
            if places := self._few_places(source, target):
                bytes = (memory.compared(f, source, target, *place) for place in places)
                return all(self.proves(*pair) for pair in bytes)
            source, target = memory.compared(
                f, source, target, *memory.anywhere(f, source, "probe")
            )
        # A choice would have to serve for every address at once.
        sides = _kept([source, *assumptions], target, depth, None if is_plane else self._follows)
        if any(is_inexact(node) and side & _TARGET for node, side in sides.items()):
            return False
        roots = _cut(f, [source, target, *assumptions], sides)
        seconds = share * (self._deadline - clock())
        is_proved, tried_for = self._shapes.get(roots, (False, 0.0))
        if seconds > 2 * tried_for:
            with suppress(OutOfTimeError):
                with suppress(TooLargeError):
                    goals = [Goal(roots[0], roots[1])]
                    is_proved = not search(f, goals, roots[2:], Inputs.SETS, clock() + seconds)
                seconds = float("inf")
            self._shapes[roots] = is_proved, seconds
        if is_proved:
            self._follows |= {n: None for n in sides if is_choice(n) and n not in self._follows}
        return is_proved


def _terms(root: Node, *, with_flags: bool) -> Counter[Node]:
    terms, stack = list[Node](), [root]
    while stack:
        node = stack.pop()
        if (
            node.op is root.op
            and (with_flags or not node.flags)
            and len(terms) + len(stack) <= _MOST_TERMS
        ):
            stack += node.args
        else:
            terms.append(node)
    return Counter(terms)


def _bottom(plane: Node) -> Node:
    """The plane under all the stores."""
    while plane.op is memory.STORE:
        plane = plane.args[0]
    return plane


def _kept(
    sources: Sequence[Node], target: Node, depth: int, chosen: Container[Node] | None
) -> dict[Node, int]:
    """The nodes to look into, and the sides that have each. Users come before their operands."""
    sides, levels, kept = dict[Node, int](), dict[Node, int](), dict[Node, int]()
    heap: list[tuple[int, Node]] = []

    def reach(node: Node, side: int, level: int) -> None:
        if node not in sides:
            heapq.heappush(heap, (-node.id, node))
        sides[node] = sides.get(node, 0) | side
        levels[node] = min(levels.get(node, level), level)

    for root, side in (*((each, _SOURCE) for each in sources), (target, _TARGET)):
        reach(root, side, 0)
    while heap:
        _, node = heapq.heappop(heap)
        side, level = sides[node], levels[node]
        is_free = not node.args or node.op is USE or node.attr in (memory.BASE, memory.SIZE)
        if node.op is ops.VARIABLE or (len(kept) > _MOST_NODES and not is_free):
            continue
        if (
            is_choice(node)
            and side & _SOURCE
            and (side == _BOTH or chosen is None or node in chosen)
        ):
            continue
        if side == _BOTH and not is_free:
            if level >= depth or not node.type.lanes or is_inexact(node):
                continue
            if node.op in (READ, APPLY) and depth < _DEPTHS[-1]:
                continue
            level += 1
        kept[node] = side
        for arg in node.args:
            reach(arg, side, level)
    return kept


def _cut(f: Formulas, roots: Sequence[Node], kept: Container[Node]) -> tuple[Node, ...]:
    """With a numbered variable for all that is not kept, so that equal shapes are equal nodes."""
    new: dict[Node, Node] = {}
    for node in walk(roots, children=lambda each: each.args if each in kept else ()):
        if node not in kept:
            variable = f.variable(node.type, ("cut", len(new)), node not in f.defined)
            new[node] = f.use(variable) if node in f.varying else variable
        else:
            attr = Occurrence(len(new)) if is_choice(node) else node.attr
            new[node] = f.make(node.op, node.type, [new[a] for a in node.args], attr, node.flags)
    return tuple([new[root] for root in roots])

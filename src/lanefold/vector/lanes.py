"""Lane maps: where each lane of a value comes from, and the shuffles that put them there."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node
from lanefold.ir.types import Type

UNDEF = "undef"  # The attribute of the variables that stand for LLVM's `undef`.
_MOST_HOPS = 72  # Enough for an insertion into each of 64 lanes, and it keeps long chains linear.


class Lane(NamedTuple):
    source: Node
    number: int


_lane = functools.partial(tuple.__new__, Lane)  # From a pair, without a call in Python.
Lanes: TypeAlias = tuple[Lane | None, ...]  # None is poison.


def is_undef(node: Node) -> bool:
    return node.op is ops.VARIABLE and node.attr == UNDEF


def is_literal(node: Node) -> bool:
    return node.op is ops.CONST or is_undef(node)


def pattern_of(lane: Lane) -> int:
    """The bits of a constant's lane."""
    patterns = lane.source.attr
    return int(patterns if isinstance(patterns, int) else patterns[lane.number])


def identity(node: Node) -> Lanes:
    return tuple([_lane((node, number)) for number in range(node.type.lanes)])


def sources(lanes: Lanes) -> list[Node]:
    return [*{lane[0]: None for lane in lanes if lane}]


def traced(
    lanes: Lanes, through: Callable[[Node], bool] = bool, passed: set[Lane] | None = None
) -> Lanes:
    """The same lanes, followed back `through` shuffles, whose lanes are added to `passed`."""
    passed = set() if passed is None else passed
    found: list[Lane | None] = []
    for lane in lanes:
        hops = _MOST_HOPS
        while lane and (source := lane[0]).op is ops.SHUFFLE and hops and through(source):
            passed.add(lane)
            operand, number = divmod(source.attr[lane[1]], source.args[0].type.lanes)
            lane, hops = _lane((source.args[operand], number)) if operand >= 0 else None, hops - 1
        found.append(lane if lane and source.op is not ops.POISON else None)
    return tuple(found)


def only(lanes: Lanes, keep: Callable[[Node], bool]) -> Lanes:
    return tuple([lane if lane and keep(lane.source) else None for lane in lanes])


def _shuffle(lanes: Lanes, found: Sequence[Node]) -> Node:
    """For their `found` sources: one, or two of one type."""
    first, count = found[0], found[0].type.lanes
    mask = [lane[1] + count * (lane[0] is not first) if lane else -1 for lane in lanes]
    is_identity = len(lanes) == count and all(pick in (-1, i) for i, pick in enumerate(mask))
    return first if is_identity else first.graph.shuffle(found, mask)


def _shuffle_of(lanes: Lanes, group: Sequence[Node]) -> Node:
    own = only(lanes, group.__contains__)
    return _shuffle(own, sources(own))


def _in_place(lanes: Lanes, group: Sequence[Node], holder: Node) -> Lanes:
    """`lanes`, with those of the sources in `group` now taken from their place in `holder`."""
    return tuple(
        [_lane((holder, i)) if each and each[0] in group else each for i, each in enumerate(lanes)]
    )


def _literals(lanes: Lanes, type: Type, graph: Graph) -> Lanes:
    """Gathers the constant and undefined lanes into one source. Undefined ones may be anything."""
    group = [source for source in sources(lanes) if is_literal(source)]
    known = {
        i: pattern_of(each) for i, each in enumerate(lanes) if each and each.source.op is ops.CONST
    }
    if not known:
        return _in_place(lanes, group, graph.variable(type, UNDEF)) if group else lanes
    filler = next(iter(known.values()))
    return _in_place(
        lanes, group, graph.const(type, [known.get(i, filler) for i in range(type.lanes)])
    )


def assemble(lanes: Lanes, element: Type, graph: Graph) -> Node:
    """A node with these lanes. Vectors are shuffled together first, and scalars inserted last."""
    type, found = element.with_lanes(len(lanes)), sources(lanes)
    if any(map(is_literal, found)):
        lanes = _literals(lanes, type, graph)
        found = sources(lanes)
    if len(found) == 1:
        return _shuffle(lanes, found)
    found.sort(key=lambda source: source.type.lanes == 1)
    if not found:
        return graph.node(ops.POISON, type)
    while len(found) > 1:
        first, second = found[:2]
        if first.type != second.type or first.type.lanes == 1:
            for number, source in enumerate(found[:2]):
                if source.type != type:
                    found[number] = _shuffle_of(lanes, [source])
                    lanes = _in_place(lanes, [source], found[number])
        joined = _shuffle_of(lanes, found[:2])
        lanes, found = _in_place(lanes, found[:2], joined), [joined, *found[2:]]
    return found[0]


def inserted(node: Node) -> tuple[Node, Node, int] | None:
    """The vector, the scalar and the lane, if a shuffle of two sources is an insertion."""
    if node.op is not ops.SHUFFLE or len(node.args) != 2 or node.args[0].type != node.type:
        return None
    count = node.type.lanes
    for side, placed in enumerate(node.args):
        if (
            placed.op is ops.SHUFFLE
            and placed.args[0].type.lanes == 1
            and placed.attr.count(0) == 1
        ):
            lane = placed.attr.index(0)
            wanted = [i + count * (side if i == lane else 1 - side) for i in range(count)]
            picks = zip(node.attr, wanted, strict=True)
            if node.attr[lane] >= 0 and all(pick in (-1, want) for pick, want in picks):
                return node.args[1 - side], placed.args[0], lane
    return None

"""Loads that may be replaced by others, of the same memory at the same time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.types import Type
from lanefold.vector.lanes import Lane, Lanes


@dataclass(eq=False)
class Load:
    """A load that is neither volatile nor atomic, at `position` in its block.

    The bytes in `readable`, counted from its pointer, may all be loaded, and stay as they are
    until the position `changes_at`. `positions` has those of the block's other values.
    """

    name: str
    alignment: int
    readable: range
    position: int
    changes_at: int
    positions: Mapping[Node, int]
    has_address: bool  # Its pointer is neither `undef` nor poison.
    limits: Mapping[Node, int]  # What some values have been assumed to be below.


class Piece(NamedTuple):
    """The attribute of a load node, which reads from `offset` bytes past the pointer of `load`.
    If the node has an operand, it goes that many of its own elements further."""

    load: Load
    offset: int = 0

    def __str__(self) -> str:
        return f"{self.load.name}+{self.offset}" if self.offset else self.load.name


class Outside(NamedTuple):
    """The attribute of a variable that stands for a node outside the region being rewritten."""

    node: Node


def is_load(node: Node) -> bool:
    return (node.attr.node if isinstance(node.attr, Outside) else node).op is ops.LOAD


def is_addressable(type: Type) -> bool:
    """Whether each lane has whole bytes of its own, with no padding."""
    return type.bits >= 8 and type.bits.bit_count() == 1


def reloaded(node: Node, type: Type, skipped: int = 0) -> Node | None:
    """A load of `type` from `skipped` bytes further on, if that memory may be read."""
    if node.op is not ops.LOAD or node.args or not is_addressable(type) or node.type.bits % 8:
        return None
    load, start = node.attr.load, node.attr.offset + skipped
    if start not in load.readable or start + type.lanes * type.bytes - 1 not in load.readable:
        return None
    return node.graph.node(ops.LOAD, type, (), Piece(load, start))


def reloads(source: Node, lanes: Lanes) -> Iterator[Lanes]:
    """The same lanes of a load from another one: that has them in place, or that is shorter."""
    if not is_addressable(source.type):
        return
    numbers = [(lane.number, place) for place, lane in enumerate(lanes) if lane]
    (first, place), last = min(numbers), max(numbers)[0]
    count = 1 << (last - first).bit_length()
    windows = [(first - place, len(lanes))] * all(n - i == first - place for n, i in numbers)
    windows += [(min(first, source.type.lanes - count), count)] * (count < source.type.lanes)
    for start, length in windows:
        if new := reloaded(source, source.type.with_lanes(length), start * source.type.bytes):
            yield tuple([lane and Lane(new, lane.number - start) for lane in lanes])


def from_nowhere(node: Node) -> Iterator[Node]:
    """A load with no address is undefined behaviour, so its user may as well read zero."""
    lost = [arg for arg in node.args if arg.op is ops.LOAD and not arg.attr.load.has_address]
    if lost:
        yield node.with_args([node.graph.const(a.type, 0) if a in lost else a for a in node.args])


def safe_index(index: Node, count: int, limit: int | None) -> Node:
    """`index` where it is below `count`, and some lane number where it is not or is poison."""
    graph = index.graph
    # An index within its limit may still have undefined bits, which an address must not.
    frozen = graph.resize(graph.apply(ops.FREEZE, index), 64)
    if limit is not None and limit <= count:
        return frozen
    bound = ops.AND if count.bit_count() == 1 else ops.UMIN
    return graph.apply(bound, frozen, graph.const(frozen.type, count - 1))


def load_one_lane(node: Node) -> Iterator[Node]:
    """Extracting a run-time lane of a load is loading that lane."""
    vector, index = node.args
    if vector.op is ops.LOAD and node.type.lanes == 1 and is_addressable(vector.type):
        load: Load = vector.attr.load
        if load.positions.get(index, load.changes_at) < load.changes_at:
            lane = safe_index(index, vector.type.lanes, load.limits.get(index))
            yield node.graph.node(ops.LOAD, node.type, (lane,), vector.attr)

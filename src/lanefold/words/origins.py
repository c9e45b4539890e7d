"""Where each bit of a value comes from, through shifts, masks, casts and shuffles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from lanefold.analysis.facts import Facts
from lanefold.ir import intrinsics, ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.intrinsics import bswap, fshl, fshr

MOST_BITS = 512


class Bit(NamedTuple):
    """Bits are numbered across all lanes."""

    source: Node
    number: int


Origin: TypeAlias = Bit | int | None  # An int is that bit's value, and None is any.
Origins: TypeAlias = Sequence[Origin]

_BY_CONSTANT = (*ops.SHIFTS, fshl, fshr)
_MERGING = (ops.AND, ops.OR, ops.XOR, ops.ADD)
_MOVING = (ops.BITCAST, ops.SHUFFLE, ops.TRUNC, ops.ZEXT, ops.SEXT, intrinsics.bswap)


def size_of(node: Node) -> int:
    return node.type.bits * node.type.lanes


def patterns_of(constant: Node) -> Sequence[int]:
    attr = constant.attr
    return [attr] * constant.type.lanes if isinstance(attr, int) else list(attr)


def extended(bits: Origins, width: int, signed: bool) -> Origins:
    """Or truncated."""
    return [*bits[:width], *[bits[-1] if signed else 0] * (width - len(bits))]


def _followed(node: Node) -> Sequence[Node]:
    op = node.op
    moves = (
        op in _MOVING or op in _MERGING or (op in _BY_CONSTANT and node.args[-1].op is ops.CONST)
    )
    is_small = all(size_of(each) <= MOST_BITS for each in (node, *node.args))
    return node.args if moves and is_small else ()


def _moved(node: Node, lanes: Sequence[Origins], n: int) -> Origins:
    """One lane of a cast, a swap, or a shift by `n`."""
    op, x, width = node.op, lanes[0], node.type.bits
    if op is bswap:
        return [bit for at in reversed(range(0, width, 8)) for bit in x[at : at + 8]]
    if op in (fshl, fshr):
        start = n % width if op is fshr else width - n % width
        return [*lanes[1], *x][start : start + width]
    if op in _BY_CONSTANT and n >= width:
        return [None] * width
    if op is ops.SHL:
        return [*[0] * n, *x][:width]
    return extended(x[n:], width, op in (ops.SEXT, ops.ASHR))


class Tracer:
    """Calling it gives the origins of a node's bits. A node that makes new bits is their source."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._known: dict[Node, Origins] = {}

    def __call__(self, root: Node) -> Origins:
        known = self._known
        for node in walk([root], known, _followed):
            known[node] = self._derived(node) or [Bit(node, i) for i in range(size_of(node))]
        return known[root]

    def is_source(self, node: Node) -> bool:
        return self(node)[0] == Bit(node, 0)

    def _lane(self, node: Node, lane: int) -> Origins:
        return self._known[node][lane * node.type.bits : (lane + 1) * node.type.bits]

    def _derived(self, node: Node) -> Origins | None:
        op, width = node.op, node.type.bits
        if op is ops.CONST:
            return [lane >> i & 1 for lane in patterns_of(node) for i in range(width)]
        if op is ops.POISON:
            return [None] * size_of(node)
        if not _followed(node):
            return None
        if op is ops.BITCAST:
            return self._known[node.args[0]]
        if op in _MERGING:
            return self._merged(node)
        found: list[Origin] = []
        if op is ops.SHUFFLE:
            for pick in node.attr:
                source, lane = divmod(pick, node.args[0].type.lanes)
                found += self._lane(node.args[source], lane) if pick >= 0 else [None] * width
            return found
        amounts = patterns_of(node.args[-1]) if op in _BY_CONSTANT else [0] * node.type.lanes
        for lane, n in enumerate(amounts):
            found += _moved(node, [self._lane(arg, lane) for arg in node.args], n)
        return found

    def _merged(self, node: Node) -> Origins | None:
        """Where at each place one operand is neutral, or decides alone. Then nothing carries."""
        neutral, found = int(node.op is ops.AND), list[Origin]()
        zeros = [0 if neutral else self._facts.known_bits(arg).zeros for arg in node.args]
        for place, pair in enumerate(zip(*map(self._known.__getitem__, node.args), strict=True)):
            here = 1 << place % node.type.bits
            others = [bit for bit in pair if bit != neutral]
            if len(others) == 2:
                others = [bit for bit, known in zip(pair, zeros, strict=True) if not known & here]
            if len(others) < 2:
                found.append(others[0] if others else neutral)
            elif node.op in (ops.AND, ops.OR) and 1 - neutral in pair:
                found.append(1 - neutral)
            elif None in pair:
                found.append(None)
            else:
                return None
        return found

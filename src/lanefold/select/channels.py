"""Computes interleaved channels where they lie, in place of pulling them apart.

Where the outputs of a row are one expression of different operands, such as each colour times
alpha, that expression is computed once for every element. Its operands are *woven*: lane by lane
they take each channel's own in turn. A step of n channels then has n parts of that kind.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, is_linear
from lanefold.ir import ops
from lanefold.ir.graph import Node, transform, walk
from lanefold.ir.types import Type
from lanefold.rewrite.sums import resized
from lanefold.select.passes import optimize
from lanefold.select.step import ACROSS, Cell, Output, Variance, Weave
from lanefold.select.target import Target

Strands = tuple[Node, ...]  # A node for each channel.

_MOST_CHANNELS = 4
_MOST_NODES = 256  # This also bounds the recursion.


class _Unlike(Exception):
    """The channels are not one expression."""


class _Weaver(NamedTuple):
    """The `spare` channel, if any, is computed apart, and its lanes may hold anything."""

    facts: Facts
    spare: int | None
    variance: Variance
    shapes: Mapping[Node, int]
    made: dict[Strands, Node]

    def woven(self, strands: Strands) -> Node:
        if strands not in self.made:
            self.made[strands] = self._weave(strands)
        return self.made[strands]

    def _weave(self, strands: Strands) -> Node:
        first = strands[0]
        is_shared = len(set(strands)) == 1
        if not any(self.variance[each] & ACROSS for each in strands):
            return first if is_shared else self._operand(strands)
        if all(each.op is ops.LOAD for each in strands):
            return self._operand(strands)
        # Analysis must still see that `a` and `255 - a` belong together.
        if is_shared and not (is_linear(first) and len(self._varying(first)) == 1):
            return self._operand(strands)
        if len({(each.op, each.type, each.attr, each.flags) for each in strands}) > 1:
            raise _Unlike
        columns = zip(*map(self._ordered, strands), strict=True)
        return first.with_args([self.woven(column) for column in columns])

    def _varying(self, node: Node) -> list[Node]:
        return [arg for arg in node.args if self.variance[arg] & ACROSS]

    def _ordered(self, node: Node) -> Sequence[Node]:
        """Operands that commute stand in the order of their making, which differs by channel."""
        if not node.op.commutative or len(node.args) > 2:
            return node.args
        return sorted(node.args, key=lambda arg: self.shapes[arg])

    def _operand(self, strands: Strands) -> Node:
        graph, type = strands[0].graph, strands[0].type
        if any(each.type != type for each in strands):
            raise _Unlike
        if type.bits == 1:
            mask = self._operand(tuple(graph.resize(each, 8, True) for each in strands))
            return graph.apply(ops.SLT, mask, graph.const(Type(8), 0))
        spare = self.spare if all(each.op is ops.LOAD for each in strands) else None
        whole = graph.node(ops.WEAVE, type, strands, Weave(0, spare))
        if type.is_float:
            return whole
        number = self.facts.range(whole).narrowest()
        narrow = [resized(Atom(each, False), number.bits) for each in strands]
        whole = graph.node(ops.WEAVE, number.type(), narrow, whole.attr)
        return resized(Atom(whole, number.signed), type.bits)


def _shapes(values: Sequence[Node]) -> dict[Node, int]:
    """Numbers that nodes share if they differ only in their constants and channels."""
    shapes: dict[Node, int] = {}
    numbers: dict[Hashable, int] = {}
    for node in walk(values):
        cell, place = node.attr, None
        if isinstance(cell, Cell) and cell.stream.step:
            place = cell._replace(column=cell.column // cell.stream.step)
        key = node.op, node.type, place, *sorted(shapes[arg] for arg in node.args)
        shapes[node] = numbers.setdefault(key, len(numbers))
    return shapes


def _reads_in_place(node: Node) -> bool:
    """Whether it weaves channels that memory has interleaved already."""
    cells = [arg.attr for arg in node.args] if node.op is ops.WEAVE else []
    return len(set(cells)) > 1 and all(
        isinstance(cell, Cell) and cell.stream.step == len(cells) for cell in cells
    )


def _as_part(value: Node, part: int) -> Node:
    def renumbered(node: Node) -> Node:
        if node.op is not ops.WEAVE:
            return node
        return node.graph.node(node.op, node.type, node.args, node.attr._replace(part=part))

    return transform([value], renumbered)[0]


def woven(outputs: Sequence[Output], target: Target, facts: Facts) -> list[Output] | None:
    """The optimized outputs in that form, if they have it. The last channel may be different."""
    outputs, count = sorted(outputs, key=lambda output: output.cell.column), len(outputs)
    start = outputs[0].cell
    cells = [start._replace(column=start.column + channel) for channel in range(start.stream.step)]
    if not 1 < count <= _MOST_CHANNELS or cells != [o.cell for o in outputs if not o.combine]:
        return None
    values = [output.value for output in outputs]
    shapes = _shapes(values)
    if len(shapes) > _MOST_NODES or any(node.op is ops.LOOKUP for node in shapes):
        return None
    for alike in (count, count - 1)[: 1 + (count == _MOST_CHANNELS)]:
        weaver = _Weaver(facts, alike if alike < count else None, Variance(), shapes, {})
        try:
            value = weaver.woven((*values[:alike], *values[: count - alike]))
        except _Unlike:
            continue
        if not any(map(_reads_in_place, walk([value]))):
            return None
        value, *rest = optimize([value, *values[alike:]], target, facts)
        parts = [_as_part(value, part) for part in range(count)]
        channels = [value.graph.node(ops.UNWEAVE, value.type, parts, c) for c in range(alike)]
        return [o._replace(value=v) for o, v in zip(outputs, channels + rest, strict=True)]
    return None

"""Folds of casts: chains of them, bit operations on them, and masks joined as integers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.types import Type
from lanefold.vector import lanes as maps
from lanefold.vector.costs import InstructionCounts
from lanefold.vector.fetch import Fetcher, folded
from lanefold.vector.lanes import Lane

_CHAINS = {
    (ops.ZEXT, ops.ZEXT),
    (ops.SEXT, ops.ZEXT),
    (ops.SEXT, ops.SEXT),
    (ops.FPEXT, ops.FPEXT),
}
_DEEPEST = 8


def merged_extensions(node: Node) -> Iterator[Node]:
    """Two extensions are the inner one. Only its `nneg` says anything of the source."""
    (inner,) = node.args
    if (node.op, inner.op) in _CHAINS:
        yield node.graph.node(inner.op, node.type, inner.args, None, inner.flags)


def merged_across_shuffle(
    node: Node, cost: InstructionCounts, uses: Mapping[Node, int]
) -> Iterator[Node]:
    """The same with a shuffle between them, which then goes first."""
    (shuffle,) = node.args
    lanes = maps.traced(maps.identity(shuffle))
    inner, *others = maps.sources(lanes) or [shuffle]
    if shuffle.op is ops.SHUFFLE and (node.op, inner.op) in _CHAINS and not others:
        (source,) = inner.args
        wanted = tuple([lane and Lane(source, lane.number) for lane in lanes])
        narrow = Fetcher(shuffle, cost, uses, hopeful=False).fetch(wanted, source.type.element).node
        yield node.graph.node(inner.op, node.type, [narrow], None, inner.flags)


def bit_operation_first(node: Node) -> Iterator[Node]:
    """A bit operation on two like casts, or on an extension and a constant that it could have
    made, is a cast of the operation."""
    graph, (a, b) = node.graph, node.args
    if a.op not in (ops.ZEXT, ops.SEXT, ops.TRUNC, ops.BITCAST) or a.args[0].type.is_float:
        return
    (source,) = a.args
    if b.op is a.op and b.args[0].type == source.type:
        yield graph.node(a.op, node.type, [graph.apply(node.op, source, b.args[0])])
    elif b.op is ops.CONST and a.op in (ops.ZEXT, ops.SEXT):
        narrow = folded(graph.resize(b, source.type.bits))
        for extension in (ops.ZEXT, a.op) if node.op is ops.AND else (a.op,):
            if folded(graph.node(extension, node.type, [narrow])) is b:
                yield graph.node(extension, node.type, [graph.apply(node.op, source, narrow)])


def _mask_bits(node: Node, depth: int) -> dict[int, Lane] | None:
    """The lane of a vector of booleans that each bit of an integer is. Other bits are zero."""
    if node.op is ops.BITCAST and node.args[0].type.bits == 1:
        return {bit: Lane(node.args[0], bit) for bit in range(node.type.bits)}
    if node.op not in (ops.ZEXT, ops.SHL, ops.OR, ops.ADD) or not depth:
        return None
    first = _mask_bits(node.args[0], depth - 1)
    if first is None or node.op is ops.ZEXT:
        return first
    if node.op is ops.SHL:
        shift = node.args[1].constant
        if shift is None or max(first) + shift >= node.type.bits:
            return None
        return {bit + shift: lane for bit, lane in first.items()}
    second = _mask_bits(node.args[1], depth - 1)
    return first | second if second and not first.keys() & second.keys() else None


def joined_masks(node: Node) -> Iterator[Node]:
    """Masks that are shifted side by side are one longer mask."""
    bits = _mask_bits(node, _DEEPEST) if node.type.lanes == 1 else None
    if bits and max(bits) - min(bits) + 1 == len(bits) and len(bits).bit_count() == 1:
        graph = node.graph
        mask = maps.assemble(tuple(bits[bit] for bit in sorted(bits)), Type(1), graph)
        joined = graph.resize(graph.bitcast(mask, Type(len(bits))), node.type.bits)
        yield (
            graph.apply(ops.SHL, joined, graph.const(node.type, min(bits))) if min(bits) else joined
        )

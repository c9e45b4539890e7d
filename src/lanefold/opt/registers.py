"""Fits instructions that were selected at any lane count to the registers of the target."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.instruction import Instruction
from lanefold.ir.types import Type
from lanefold.select.moves import Moves, in_bytes
from lanefold.select.promises import pack_order
from lanefold.select.tables import Pack
from lanefold.select.target import Target
from lanefold.vector import lanes

_moves = functools.cache(Moves)


def register_of(vector: Node, start: int, size: int) -> Node:
    """`size` bits of a vector, from bit `start` on. Lanes past its end are poison."""
    numbers = range(start // vector.type.bits, (start + size) // vector.type.bits)
    own = tuple(lanes.Lane(vector, n) if n < vector.type.lanes else None for n in numbers)
    return lanes.assemble(own, vector.type.element, vector.graph)


def _shares_lanes(node: Node) -> bool:
    """Whether it is an instruction whose intrinsic has several of its lanes in each of LLVM's."""
    return isinstance(node.op, Instruction) and any(
        each.type.bits < (encoding.word or 0)
        for encoding in node.op.encodings.values()
        for each in (node, *node.args)
    )


def _without_poison(register: Node) -> Node:
    def moved(node: Node) -> Sequence[Node]:
        is_move = node.op is ops.BITCAST or (node.op is ops.SHUFFLE and min(node.attr) >= 0)
        return node.args if is_move else ()

    sources = (node for node in walk([register], children=moved) if not moved(node))
    if all(node.op in (ops.CONST, ops.FREEZE) or _shares_lanes(node) for node in sources):
        return register
    return register.graph.apply(ops.FREEZE, register)


def _guarded(node: Node) -> Node:
    """Where lanes share one of LLVM's, poison in one would spread to the others."""
    if not _shares_lanes(node):
        return node
    return node.with_args([_without_poison(each) for each in node.args])


def _packed(node: Node, packs: Sequence[Pack], target: Target) -> Node:
    """A narrow as a pack of each two registers, and a move if that does not keep their order."""
    wide, graph, size = node.args[0], node.graph, 8 * target.register
    registers = [
        register_of(wide, at, size) for at in range(0, wide.type.bits * wide.type.lanes, size)
    ]
    pack = min(packs, key=lambda each: abs(operator.sub(*pack_order(each, size)[:2])))
    order = pack_order(pack, size)
    is_swapped = order[0] != 0
    places = sorted(range(len(order)), key=lambda i: (order[i] - order[0]) % len(order))
    found: list[lanes.Lane | None] = []
    for first in range(0, len(registers), 2):
        pair = registers[first : first + 2][:: -1 if is_swapped else 1]
        shift = [graph.const(pair[0].type, each.attr) for each in node.args[1:]]
        operands = [pair[0], pair[-1], *shift][: len(pack.instruction.operands)]
        packed = _guarded(pack.instruction.node(*operands))
        if places != sorted(places):
            move = _moves(target).find(in_bytes(places, node.type.bytes))
            assert move
            packed = graph.bitcast(
                move.make(graph.bitcast(packed, Type(8, target.register))), packed.type
            )
        found += lanes.identity(packed)
    return lanes.assemble(tuple(found[: node.type.lanes]), node.type.element, graph)


def fitted(node: Node, target: Target) -> Node:
    """An instruction on a vector of any length, as those on the registers that the target has."""
    op = node.op
    if not target.lane_costs.finds_packs and (packs := target.packs_for(node)):
        return _packed(node, packs, target)
    if not isinstance(op, Instruction):
        return node
    first = node.args[0].type
    total = first.bits * first.lanes
    sizes = [
        size
        for size in op.encodings
        if op.is_available(size, target.features) and size <= 8 * target.register
    ]
    size = min((each for each in sizes if each >= total), default=max(sizes))
    if size == total:
        return _guarded(node)
    found: list[lanes.Lane | None] = []
    for start in range(0, total, size):
        part = op.node(*(register_of(arg, start, size) for arg in node.args))
        found += lanes.identity(_guarded(part))
    return lanes.assemble(tuple(found[: node.type.lanes]), node.type.element, node.graph)

"""Cost models: legalized registers times the cost of the operation."""

from __future__ import annotations

from lanefold.ir import ops
from lanefold.ir.definitions import Operation, expand
from lanefold.ir.fixed_point import saturate
from lanefold.ir.graph import Node, walk
from lanefold.ir.instruction import Cost, Instruction
from lanefold.select.tables import CostKey
from lanefold.select.target import Target

_FREE = (ops.ROW, ops.WEAVE, ops.FREEZE, ops.BITCAST)
_SLOW = 16  # Per byte of a lane, for what no vector unit does.
_LEAST_GATHER = 64  # Each lane may read another cache line, however small a register is.
_LARGEST_REGISTER_TABLE = 256


def lane_bits(node: Node) -> int:
    """The width of the lanes that an operation works in."""
    return max(8, node.type.bits, *(arg.type.bits for arg in node.args))


def cost_key(node: Node) -> CostKey:
    return node.op, node.attr if isinstance(node.op, Operation) else lane_bits(node)


def portable_cost(node: Node) -> float:
    """For a machine that has every operation of the fixed-point layer."""
    op, size = node.op, lane_bits(node) / 8 * node.type.lanes
    if op in _FREE or not node.args:
        return 0
    if op in (ops.ZEXT, ops.SEXT):
        return node.type.lanes / 8  # It tends to merge with its user, or to sink further.
    if op in (ops.TRUNC, saturate):
        return size / 2
    return size * (_SLOW if op in ops.DIVISIONS else 1)


def is_in_registers(lookup: Node, target: Target) -> bool:
    return bool(target.lookup or target.segments) and lookup.attr.length <= _LARGEST_REGISTER_TABLE


class TargetCosts:
    """Costs on one target. A defined operation that it lacks costs what its definition does."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._unit = target.weight(target.addition)
        self._expansions: dict[object, float] = {}

    def listed(self, node: Node) -> Cost | None:
        """The cost for each register, if the target has the operation."""
        op = node.op
        if isinstance(op, Instruction):
            return op.cost
        if packs := self.target.packs_for(node):
            return packs[0].instruction.cost
        return self.target.costs.get(cost_key(node))

    def __call__(self, node: Node) -> float:
        """In units of one addition of bytes."""
        op, lanes = node.op, node.type.lanes
        if op is ops.LOOKUP:
            return self._lookup(node) * lanes
        if op in (*_FREE, ops.ZEXT, ops.SEXT, ops.TRUNC) or not node.args:
            return portable_cost(node)
        if cost := self.listed(node):
            size = node.type.bytes if self.target.packs_for(node) else lane_bits(node) / 8
            return size * lanes * self.target.weight(cost) / self._unit
        bits = self.target.narrowest_lane(op, lane_bits(node))
        if cost := self.target.costs.get((op, bits)):
            return bits / 8 * lanes * self.target.weight(cost) / self._unit
        if not isinstance(op, Operation):
            is_scalar = op in (*ops.DIVISIONS, ops.FREM) and node.args[1].op is not ops.CONST
            return lanes * lane_bits(node) * (self.target.register / 2 if is_scalar else 1)
        key = op, node.attr, lanes
        if key not in self._expansions:
            # Widening inside a definition has nowhere to sink to.
            body = list(walk([expand(node)], node.args))
            widened = (each.type.bytes * lanes for each in body if each.op in (ops.ZEXT, ops.SEXT))
            self._expansions[key] = sum(map(self, body)) + sum(widened)
        return self._expansions[key]

    def _lookup(self, node: Node) -> float:
        target, size = self.target, node.type.bytes
        if not is_in_registers(node, target):
            return max(4 * target.register, _LEAST_GATHER)
        if segments := target.segments:
            parts = -(-node.attr.length // segments.entries)
            return float(size * parts * target.weight(segments.adding.cost) / self._unit)
        permute = target.lookup_for(node.attr.length)
        parts = -(-node.attr.length // target.entries(permute))
        permutes = parts * target.weight(permute.instruction.cost) / self._unit
        return float(size * (permutes + (1 if permute.keeping else 2) * (parts - 1) + (size - 1)))

"""About how many instructions LLVM makes of a node of any type, on one target."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from lanefold.ir import intrinsics, ops
from lanefold.ir.definitions import Operation, expand
from lanefold.ir.fixed_point import saturate
from lanefold.ir.graph import Node, walk
from lanefold.ir.instruction import Instruction
from lanefold.select.costs import TargetCosts
from lanefold.select.target import Target
from lanefold.vector.lanes import inserted, is_undef

_FOLDED = 0.5  # What tends to become an operand of its user, such as a constant in memory.
_DIVISION, _EXPANDED, _LIBRARY_CALL = 4, 8, 10
_REDUCTIONS = {reduction: op for op, reduction in intrinsics.REDUCTIONS.items()}


def _coarsened(mask: Sequence[int], bits: int, limit: int) -> tuple[Sequence[int], int]:
    """The same shuffle in the widest lanes, up to `limit` bits, that it moves whole."""
    while bits < limit and len(mask) % 2 == 0:
        pairs = list(zip(mask[::2], mask[1::2], strict=True))
        if any(
            (a >= 0 and a % 2) or (b >= 0 and b % 2 == 0) or (min(a, b) >= 0 and b != a + 1)
            for a, b in pairs
        ):
            break
        mask, bits = [max(pair) // 2 for pair in pairs], 2 * bits
    return mask, bits


class InstructionCounts:
    def __init__(self, target: Target) -> None:
        self.target, self.moves, self._listed = (
            target,
            target.lane_costs,
            TargetCosts(target).listed,
        )
        self.register, self.block = 8 * target.register, 8 * target.block
        self._known: dict[Node, float] = {}
        self._shuffle = functools.cache(self._of_shuffle)

    def __call__(self, node: Node) -> float:
        if node not in self._known:
            cost = self._cost(node)
            # Of two equally short ways, that in shorter registers is better.
            is_long = (
                node.args
                and node.op.lanewise
                and self.lane_bits(node) * node.type.lanes > self.block
            )
            self._known[node] = cost + _FOLDED / 4 * bool(cost and is_long)
        return self._known[node]

    def of_lanes(self, node: Node, numbers: Sequence[int]) -> float:
        """What a node costs if only these lanes are used. LLVM drops whole registers by itself,
        but it is still a little better not to ask for them."""
        if node.op is ops.SHUFFLE and len(numbers) < node.type.lanes:
            mask = [pick if lane in numbers else -1 for lane, pick in enumerate(node.attr)]
            needed = min(self(node.graph.shuffle(node.args, mask)), self(node))
        else:
            bits = max(map(self.lane_bits, (node, *node.args[-1:])))
            used = {number * bits // self.register for number in numbers}
            needed = self(node) * len(used) / -(-node.type.lanes * bits // self.register)
        return needed + (self(node) - needed) / 8

    def lane_bits(self, node: Node) -> int:
        """Booleans take the lanes of the comparison that made them."""
        lanes = node.type.lanes
        for _ in range(4):
            if node.type.bits == 1 and node.args:
                node = node.args[0]
        bits = node.type.bits if node.type.bits > 1 else min(self.block // lanes, 64)
        return max(8, 1 << (max(bits, 1) - 1).bit_length())

    def registers(self, node: Node) -> int:
        return -(-self.lane_bits(node) * node.type.lanes // self.register)

    def _cost(self, node: Node) -> float:
        op, type = node.op, node.type
        if op is ops.CONST:
            is_free = node.attr in (0, type.mask) or (type.lanes == 1 and not type.is_float)
            return 0 if is_free else _FOLDED
        if op is ops.LOAD:
            is_ragged = (type.lanes * type.bits).bit_count() > 1
            return (
                1 - _FOLDED / 4
                if type.lanes == 1 and not is_ragged
                else self.registers(node) + is_ragged
            )
        if not node.args or op is ops.FREEZE:
            return 0
        if op is ops.SHUFFLE:
            return self._moving(node)
        if op is ops.PERMUTE:  # Through the stack.
            return self.registers(node.args[0]) + 3 * type.lanes
        if op in _REDUCTIONS:
            (vector,) = node.args
            within = min(vector.type.lanes, self.register // self.lane_bits(vector))
            steps = 1 if type.bits == 1 else (max(within, 1) - 1).bit_length()
            each = self._lanewise(
                node.graph.apply(_REDUCTIONS[op], vector, vector)
            ) / self.registers(vector)
            return (
                (self.registers(vector) - 1) * each
                + (self.moves.reduction_step + each - 1) * steps
                + _FOLDED
            )
        if op in ops.CASTS or op is saturate:
            return self._cast(node)
        return self._lanewise(node)

    def _lanewise(self, node: Node) -> float:
        op, lanes, last = node.op, node.type.lanes, node.args[-1]
        registers = max(map(self.registers, (node, last)))
        if op is ops.CALL:
            return registers * 2 if node.attr.is_instruction else lanes * _LIBRARY_CALL
        if op is ops.FREM:
            return lanes * _LIBRARY_CALL
        if op in ops.DIVISIONS:
            by_constant = last.op is ops.CONST and (lanes == 1 or node.type.bits < 64)
            return _DIVISION * (registers * min(lanes, 2) if by_constant else lanes) + 2 * (
                lanes - 1
            ) * (not by_constant)
        listed = (
            self._listed(node)
            if isinstance(op, Instruction) or lanes > 1 or last.type.is_float
            else None
        )
        if listed:
            is_per_lane = op in (ops.SHL, ops.LSHR, ops.ASHR) and last.constant is None
            slow = is_per_lane and node.type.bits < self.moves.narrowest_variable_shift
            return registers * listed.slots * (6 if slow else 1)
        if isinstance(op, Operation) and op not in intrinsics.NATIVE:
            return sum(map(self, walk([expand(node)], node.args)))
        return registers * (1 if lanes == 1 or node.type.bits == 1 else _EXPANDED)

    def _cast(self, node: Node) -> float:
        op, (source,) = node.op, node.args
        old, new = source.type, node.type
        if op is ops.BITCAST:
            if 1 in (old.bits, new.bits):
                return 2 * self.registers(source) - 1 if old.bits == 1 else 4
            in_vector_file = [each.is_float or each.lanes > 1 for each in (old, new)]
            return self.moves.transfer * (in_vector_file[0] != in_vector_file[1])
        if new.lanes == 1:
            return _FOLDED / 2 if op is ops.TRUNC else 1
        wide = max(self.registers(node), self.registers(source))
        doublings = abs(self.lane_bits(node).bit_length() - self.lane_bits(source).bit_length())
        if old.bits == 1:
            return wide * (doublings + (op is not ops.SEXT))
        if op is saturate and not self._listed(node):
            return sum(map(self, walk([expand(node)], node.args)))
        if op in (ops.TRUNC, saturate):
            return (
                wide * self.moves.narrow
                + max(doublings - 1, 0) * _FOLDED
                + (op is ops.TRUNC) * _FOLDED
            )
        return wide + (wide - 1) * _FOLDED + max(doublings - 1, 0) * self.moves.widen_again

    def _moving(self, node: Node) -> float:
        source, moves, bits = node.args[0], self.moves, self.lane_bits(node)
        if all(arg.op is ops.CONST or is_undef(arg) for arg in node.args):
            return 0
        is_float = node.type.is_float
        if node.type.lanes == 1:
            block, within = divmod(max(node.attr[0], 0) * bits % self.register, self.block)
            return (
                (block > 0)
                + _FOLDED * (node.type.bits == 1)
                + (moves.extract if within else 0 if is_float else moves.transfer)
            )
        if source.type.lanes == 1:
            places = [place for place, pick in enumerate(node.attr) if pick >= 0]
            entry = 0 if is_float else _FOLDED / 2 if source.op is ops.LOAD else moves.transfer
            entry += _FOLDED * (node.type.bits == 1)  # From a flag to a register first.
            if len(places) > 1:
                return entry + (_FOLDED / 2 if source.op is ops.LOAD else 1)
            block, within = divmod(sum(places) * bits % self.register, self.block)
            return (block > 0) + (max(entry, moves.insert) if within else entry)
        if insertion := inserted(node):
            vector, _, lane = insertion
            if is_undef(vector) or (vector.constant == lane == 0 and not is_float and bits >= 32):
                return 0
            spans_blocks = min(node.type.lanes * bits, self.register) > self.block
            return spans_blocks + (_FOLDED * (1 + is_float) if lane * bits % self.block == 0 else 0)
        count = source.type.lanes
        mask = tuple([-1 if p < 0 or is_undef(node.args[p // count]) else p for p in node.attr])
        return self._shuffle(mask, count, bits) * (1.5 if node.type.bits == 1 else 1)

    def _of_shuffle(self, mask: tuple[int, ...], count: int, bits: int) -> float:
        """Each register of the result costs by where its lanes come from."""
        per = max(self.register // bits, 1)
        spacing = -(-count // per) * per  # Each source starts a register.
        picks = [pick if pick < count else pick - count + spacing for pick in mask]
        parts = {tuple(picks[start : start + per]) for start in range(0, len(picks), per)}
        return sum(self._of_register(part, bits, count * bits) for part in parts)

    def _of_register(self, picks: Sequence[int], bits: int, source_bits: int) -> float:
        moves = self.moves
        picks, bits = _coarsened(picks, bits, self.block)
        per, run = max(self.register // bits, 1), max(self.block // bits, 1)
        used = [(place, *divmod(pick, per)) for place, pick in enumerate(picks) if pick >= 0]
        count = len({register for _, register, _ in used})
        if all(place == lane for place, _, lane in used):
            return max(count - 1, 0) * moves.blend
        is_broadcast = count == 1 and {lane for *_, lane in used} == {0}
        if is_broadcast or bits >= self.block:
            return max(count - 1, 1)
        crosses = any(place // run != lane // run for place, _, lane in used)
        crossing = crosses * (moves.cross_block if bits >= 32 else moves.cross_block_narrow)
        if count == 1:
            return moves.permute + crossing
        # Interleaving, or a half of each block from each source.
        offsets = {lane % run - place % run // 2 for place, _, lane in used}
        alternates = len({(place % 2, register) for place, register, _ in used}) == 2
        by_halves = len({(place % run * 2 // run, register) for place, register, _ in used}) == 2
        is_simple = (alternates and offsets in ({0}, {run // 2})) or (by_halves and bits >= 32)
        merging = 1 if is_simple and count == 2 else (count - 1) * moves.permute_two
        return merging + crosses * (1 + crossing) * (moves.permute_two > 1)

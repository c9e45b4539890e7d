"""About how many instructions LLVM makes of a shuffle, an insertion or an extraction."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.select.target import Target
from lanefold.vector.lanes import inserted, is_literal, is_undef
from lanefold.vector.loads import is_load

FOLDED = 0.5  # What tends to become an operand of its user, such as a constant in memory.


def _is_pair(first: int, second: int) -> bool:
    """Whether two picks can be the halves of one wider lane."""
    starts = {pick - half for half, pick in enumerate((first, second)) if pick >= 0}
    return len(starts) < 2 and sum(starts) % 2 == 0


def _coarsened(mask: Sequence[int], bits: int, limit: int) -> tuple[Sequence[int], int]:
    """The same shuffle in the widest lanes, up to `limit` bits, that it moves whole."""
    while bits < limit and len(mask) % 2 == 0 and all(map(_is_pair, mask[::2], mask[1::2])):
        mask, bits = [pick // 2 for pick in map(max, mask[::2], mask[1::2])], 2 * bits
    return mask, bits


@functools.cache
def shuffle_costs(target: Target) -> ShuffleCosts:
    return ShuffleCosts(target)


class ShuffleCosts:
    def __init__(self, target: Target) -> None:
        self.moves, self._structures = target.lane_costs, target.structures
        self.register, self.block = 8 * target.register, 8 * target.block
        self._of_mask = functools.lru_cache(maxsize=1 << 14)(self._general)

    def __call__(self, node: Node, bits: int) -> float:
        """For a shuffle whose lanes take `bits` each in a register."""
        if all(map(is_literal, node.args)):
            return 0
        is_boolean, count = node.type.bits == 1, node.args[0].type.lanes
        if node.type.lanes == 1:
            # Where short vectors are promoted, booleans are narrowed before they move.
            narrowing = is_boolean and bool(self.moves.promotes_to)
            return self._extraction(node, bits) + FOLDED * is_boolean + 1.5 * narrowing
        if count == 1:
            return self._placement(node, bits) + FOLDED * is_boolean
        if insertion := inserted(node):
            return self._insertion(insertion[0], insertion[2], bits)
        if is_load(node.args[0]) and self._is_channel(node):
            return 0
        mask = tuple([-1 if p < 0 or is_undef(node.args[p // count]) else p for p in node.attr])
        # LLVM packs booleans that span registers into one before it moves them.
        packing = (
            2 * (count * bits // self.register) * (is_boolean and count * bits > self.register)
        )
        packing += self.is_promoted(node) != self.is_promoted(node.args[0])
        return packing + self._of_mask(mask, count, bits) * (1 + FOLDED * is_boolean)

    def is_promoted(self, node: Node) -> bool:
        bits, lanes, is_float = node.type
        return not is_float and bits > 1 < lanes and bits * lanes < self.moves.promotes_to

    def _is_channel(self, node: Node) -> bool:
        """Whether a load of structures would give these lanes a register of their own."""
        count, first = node.args[0].type.lanes, node.attr[0]
        channels = count // node.type.lanes
        return channels in self._structures and node.attr == (*range(first, count, channels),)

    def _extraction(self, node: Node, bits: int) -> float:
        block, within = divmod(max(node.attr[0], 0) * bits % self.register, self.block)
        lowest = 0 if node.type.is_float else self.moves.transfer
        return (block > 0) + (self.moves.extract if within else lowest)

    def _placement(self, node: Node, bits: int) -> float:
        """A scalar in some lanes of a vector that holds nothing else."""
        places = [place for place, pick in enumerate(node.attr) if pick >= 0]
        block, within = divmod(min(places, default=0) * bits % self.register, self.block)
        entry = 0 if node.type.is_float else self.moves.transfer
        if node.args[0].op is ops.LOAD:
            return FOLDED / 2 + (len(places) == 1 and block > 0)
        if len(places) > 1:
            return entry + 1
        return (block > 0) + (max(entry, self.moves.insert) if within else entry)

    def _insertion(self, vector: Node, lane: int, bits: int) -> float:
        """What keeping the other lanes adds to the scalar's placement."""
        is_float = vector.type.is_float
        comes_cleared = vector.constant == lane == 0 and not is_float and bits >= 32
        if is_undef(vector) or comes_cleared:
            return 0
        spans_blocks = min(vector.type.lanes * bits, self.register) > self.block
        return spans_blocks + (FOLDED * (1 + is_float) if lane * bits % self.block == 0 else 0)

    def _general(self, mask: tuple[int, ...], count: int, bits: int) -> float:
        """Each register of the result costs by where its lanes come from."""
        per = max(self.register // bits, 1)
        spacing = -(-count // per) * per  # Each source starts a register.
        picks = [pick if pick < count else pick - count + spacing for pick in mask]
        parts = {tuple(picks[start : start + per]) for start in range(0, len(picks), per)}
        return sum(self._of_register(*_coarsened(part, bits, self.block)) for part in parts)

    def _of_register(self, picks: Sequence[int], bits: int) -> float:
        moves = self.moves
        per, run = max(self.register // bits, 1), max(self.block // bits, 1)
        used = [(place, *divmod(pick, per)) for place, pick in enumerate(picks) if pick >= 0]
        if moves.shuffle:
            return moves.shuffle(used, bits)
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
        # One instruction interleaves, or takes a half of each block from each source.
        offsets = {lane % run - place % run // 2 for place, _, lane in used}
        alternates = len({(place % 2, register) for place, register, _ in used}) == 2
        by_halves = len({(place % run * 2 // run, register) for place, register, _ in used}) == 2
        is_simple = (alternates and offsets in ({0}, {run // 2})) or (by_halves and bits >= 32)
        merging = 1 if is_simple and count == 2 else (count - 1) * moves.permute_two
        return merging + crosses * (1 + crossing) * (moves.permute_two > 1)

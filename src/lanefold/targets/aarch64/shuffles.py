"""How many instructions LLVM needs for a shuffle that makes one NEON register."""

import functools
import itertools
from collections.abc import Sequence

from lanefold.select.tables import Pick
from lanefold.targets.aarch64.encoding import BITS

_COPY = 0.5  # Of a register that an insertion overwrites, or that must lie beside a table's other.
_BY_TABLE = 3  # The address of the indices, their load, and `tbl`.


@functools.cache
def _single_moves(lanes: int, bits: int) -> list[Sequence[int]]:
    """The masks of `zip`, `uzp`, `trn`, `ext`, `rev` and `dup`."""
    places, half = range(lanes), lanes // 2
    return [
        *([i // 2 + i % 2 * lanes + start for i in places] for start in (0, half)),
        *(range(first, 2 * lanes, 2) for first in (0, 1)),
        *([i - i % 2 + i % 2 * lanes + first for i in places] for first in (0, 1)),
        *(range(start, start + lanes) for start in places),
        *([i ^ group - 1 for i in places] for group in (2, 4, 8) if group * bits <= 64),
        *([lane] * lanes for lane in places),
    ]


def _is_single(picks: Sequence[Pick], bits: int) -> bool:
    furthest = max(max(place, lane) for place, _, lane in picks)
    counts = [size // bits for size in (BITS // 2, BITS) if size // bits > furthest]
    pairs = list(itertools.product({register for _, register, _ in picks}, repeat=2))
    return any(
        all((pair[mask[at] // lanes], mask[at] % lanes) == (r, lane) for at, r, lane in picks)
        for lanes in counts
        for mask in _single_moves(lanes, bits)
        for pair in pairs
    )


def shuffle_cost(picks: Sequence[Pick], bits: int) -> float:
    registers = {register for _, register, _ in picks}
    insertions = min(
        (sum((register, lane) != (kept, at) for at, register, lane in picks) for kept in registers),
        default=0,
    )
    if not insertions or (len(registers) <= 2 and _is_single(picks, bits)):
        return min(insertions, 1)
    if insertions == 1 or len(picks) <= 4:  # LLVM has a short sequence for any four lanes.
        return min(insertions + _COPY, 2 + _COPY * (len(registers) > 1) + (len(registers) > 2))
    return _BY_TABLE * max(len(registers) - 1, 1) + _COPY * (len(registers) > 1)

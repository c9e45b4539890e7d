"""Cuts work into bands of rows, which threads can share, and whose temporaries stay in the cache.

A pipeline runs band by band. Each band computes for itself the rows of each temporary that it
reads, so bands overlap a little and depend on no other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.loops.indexing import Indexing
from lanefold.loops.program import (
    Access,
    Buffer,
    Check,
    Line,
    Nest,
    Program,
    Role,
    Subscript,
    reads_of,
)

_BAND_BYTES = 1 << 18  # Of all a band's temporaries: a part of the second-level cache.
_LEAST_ROWS, _ROWS_PER_OVERLAP = 32, 8
_FAR = 1 << 62


class Interval(NamedTuple):
    """From `first` to below `stop`. It is empty unless that is greater."""

    first: Node
    stop: Node


class Part(NamedTuple):
    """Some iterations of one of a nest's loops. With no such `loop`, it runs if there are any."""

    loop: int | None
    interval: Interval

    def has_any(self, index: Indexing) -> Node:
        return index.apply(ops.SLT, *self.interval)


def _loop(row: Subscript) -> int | None:
    return row.steps[0][0] if row.steps else None


def _is_simple(row: Subscript) -> bool:
    """Whether at most one loop moves it, and that downwards."""
    return len(row.steps) <= 1 and all(step > 0 for _, step in row.steps)


class Pipeline:
    """The `nests` that run band by band, and their `temporaries`. The other steps go `before`."""

    def __init__(self, program: Program, *, in_bands: bool) -> None:
        self.index = Indexing(program.graph)
        nests = (step for step in program.steps if isinstance(step, Nest))
        stored = (store.access for nest in nests for store in nest.stores)
        by_rows = {buffer for buffer, subscripts in stored if subscripts and subscripts[0].steps}
        self.temporaries = [each for each in program.temporaries if in_bands and each in by_rows]
        reads = [(step, [*reads_of(step)]) for step in program.steps if self.temporaries]
        while unfit := {each for step, own in reads for each in self._unfit(step, own)}:
            self.temporaries = [each for each in self.temporaries if each not in unfit]
        self.before: list[Nest | Check] = []
        self.nests: list[Nest] = []
        for step in program.steps:
            if isinstance(step, Nest) and self._takes_part(step):
                for nest in _by_rows(step):
                    (self.nests if self._takes_part(nest) else self.before).append(nest)
            else:
                self.before.append(step)

    def _takes_part(self, nest: Nest) -> bool:
        return bool(self._made(nest) or self._read(nest))

    def _made(self, nest: Nest) -> list[Access]:
        return [each.access for each in nest.stores if each.access.buffer in self.temporaries]

    def _read(self, nest: Nest) -> list[Access]:
        reads = reads_of(nest) if self.temporaries else ()
        return [r for r in reads if isinstance(r, Access) and r.buffer in self.temporaries]

    def _unfit(self, step: Nest | Check, reads: Sequence[Access | Line]) -> set[Buffer]:
        """The temporaries of which this step would not let a band make just a few rows."""
        stores = [each.access for each in step.stores] if isinstance(step, Nest) else []
        made = [each for each in stores if each.buffer in self.temporaries]
        is_inside = bool(made) or any(each.buffer.role is Role.RESULT for each in stores)
        starts = [each.start if isinstance(each, Line) else each for each in reads]
        unfit = {each.start.buffer for each in reads if isinstance(each, Line)}
        unfit |= {each.buffer.base for each in starts if each.buffer.base}
        own = [each for each in (*made, *starts) if each.buffer in self.temporaries]
        unfit |= {each.buffer for each in own if not is_inside}
        rows = [(each.buffer, each.subscripts[0]) for each in own]
        loop = next((_loop(row) for _, row in rows if row.steps), None)
        unfit |= {buffer for buffer, row in rows if not _is_simple(row) or _loop(row) != loop}
        return unfit.intersection(self.temporaries)

    @property
    def is_parallel(self) -> bool:
        """Whether no two bands write one element, but for totals."""
        combining = [n for n in self.nests if not self._made(n) and n.stores[0].combine]
        combining = [nest for nest in combining if not totals_of(nest)]
        return len(combining) <= 1 and all(
            writes_apart(nest, _loop(self._read(nest)[0].subscripts[0])) for nest in combining
        )

    @property
    def height(self) -> Node:
        """The rows that the bands divide among them."""
        height = self.temporaries[0].shape[0]
        for each in self.temporaries[1:]:
            height = self.index.apply(ops.SMAX, height, each.shape[0])
        return height

    @property
    def has_tall_bands(self) -> bool:
        """Whether neighbouring rows share work. The images of a batch share none."""
        is_batch = all(sum(n.constant is None for n in each.shape) > 2 for each in self.temporaries)
        return bool(self._overlap) or not is_batch

    @cached_property
    def _overlap(self) -> int:
        """About how many rows two neighbouring bands both make."""
        offsets: dict[object, list[int]] = defaultdict(list)
        for nest in self.nests:
            for buffer, (row, *_) in self._read(nest):
                if row.steps:
                    offsets[buffer, row.base].append(row.offset)
        return sum(max(each) - min(each) for each in offsets.values())

    @property
    def band_height(self) -> Node:
        index = self.index
        least = max(_LEAST_ROWS, _ROWS_PER_OVERLAP * self._overlap) if self.has_tall_bands else 1
        row_bytes = index.sum(1, *(each.strides[0] for each in self.temporaries))
        fitting = index.apply(ops.UDIV, _BAND_BYTES, row_bytes)
        return index.apply(ops.SMAX, fitting, least)

    def cut(self, band: Interval) -> tuple[list[Part], Mapping[Buffer, Interval]]:
        """What each nest does for a band, and the rows that each temporary must then have.

        An iteration of a result's nest belongs to the band of the first row that it reads. That of
        a temporary's nest runs if a later one reads a row that it writes.
        """
        nothing = Interval(self.index.node(_FAR), self.index.node(-_FAR))
        needed = dict.fromkeys(self.temporaries, nothing)
        held, parts = dict(needed), []
        for nest in reversed(self.nests):
            made, read = self._made(nest), self._read(nest)
            rows = [each.subscripts[0] for each in made or read[:1]]
            part = self._reaching(nest, rows, needed[made[0].buffer] if made else band)
            parts.append(part)
            for buffer, row in {(b, s[0]): None for b, s in read}:
                needed[buffer] = self._joined(needed[buffer], row, part)
            for buffer, row in {(b, s[0]): None for b, s in (*made, *read)}:
                held[buffer] = self._joined(held[buffer], row, part)
        return parts[::-1], held

    def _reaching(self, nest: Nest, rows: Sequence[Subscript], wanted: Interval) -> Part:
        """The iterations at which one of `rows`, which differ only in offset, is `wanted`."""
        index, (_, steps, base), offsets = self.index, rows[0], [row.offset for row in rows]
        loop, step = steps[0] if steps else (None, 1)
        extent = index.node(1) if loop is None else nest.extents[loop]

        def first_to_reach(row: Node, offset: int) -> Node:
            distance = index.apply(ops.SUB, row, index.sum(base or 0, offset))
            return index.apply(
                ops.SMIN, index.parts(index.apply(ops.SMAX, distance, 0), step), extent
            )

        first, stop = map(first_to_reach, wanted, (max(offsets), min(offsets)))
        return Part(loop, Interval(first, stop))

    def _joined(self, interval: Interval, row: Subscript, part: Part) -> Interval:
        """The least interval that also has `row` at each iteration of the part."""
        index, (first, stop) = self.index, part.interval
        start, step = index.sum(row.base or 0, row.offset), row.steps[0][1] if row.steps else 0
        low = index.sum(start, index.product(first, step))
        high = index.sum(start, index.product(index.sum(stop, -1), step), 1)
        runs = part.has_any(index)
        return Interval(
            index.choice(runs, index.apply(ops.SMIN, interval.first, low), interval.first),
            index.choice(runs, index.apply(ops.SMAX, interval.stop, high), interval.stop),
        )


def _by_rows(nest: Nest) -> list[Nest]:
    """Opposite borders share a nest, but lie in different bands."""
    stores = defaultdict(list)
    for store in nest.stores:
        rows = store.access.subscripts[:1]
        stores[tuple([(row.steps, row.base) for row in rows])].append(store)
    return [Nest(nest.extents, each) for each in stores.values()]


def totals_of(nest: Nest) -> dict[Buffer, ops.Op]:
    """Its buffers, if each is one number that is the same in any order of combining."""
    totals = {
        buffer: combine
        for (buffer, _), _, combine in nest.stores
        if combine and combine is not ops.FADD and not (buffer.shape or buffer.base)
    }
    return totals if len(totals) == len(nest.stores) else {}


def writes_apart(nest: Nest, loop: int | None) -> bool:
    """Whether different iterations of the loop write different elements."""
    return not nest.stores[0].combine or all(
        any(len(each.steps) == 1 and _loop(each) == loop for each in store.access.subscripts)
        for store in nest.stores
    )

"""Emits a nest for any strides and any width.

There is one vector loop, and it wants contiguous rows of at least a step. Usually it takes the
whole nest as one tile. Otherwise the nest is cut into small tiles, and each stream that does not
suit it goes through a copy on the stack. A narrow row needs none if its step can run over into the
rows that follow.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import accumulate
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.loops.bands import Part
from lanefold.loops.copies import Tile, advance
from lanefold.loops.geometry import Placement
from lanefold.loops.memory import Memory
from lanefold.loops.rows import RowEmitter
from lanefold.loops.schedule import Schedule
from lanefold.loops.steps import Rows, StepEmitter
from lanefold.select.step import Stream

_TILE_ROWS, _TILE_WIDTH = 16, 256
_PAGE = 4096
_STACK_BYTES = 1 << 15  # Tiles shrink until their copies fit, and so stay in the nearest cache.


class Room(NamedTuple):
    """The bytes of a stream's copy: in a row, before position 0 in a row, and in all."""

    row: int
    lead: int
    total: int

    @staticmethod
    def of(stream: Stream, placement: Placement, height: int, width: int) -> Room:
        low, high = stream.hull(width)
        row = high - low + placement.channels * stream.size
        row += -row % 64
        return Room(row, -low, row * ((height - 1) * stream.row_step + placement.rows))


class NestEmitter:
    """Emits all of a nest, or some `parts` of its loops."""

    def __init__(self, schedule: Schedule, memory: Memory, parts: Sequence[Part] = ()) -> None:
        self.schedule, self.memory = schedule, memory
        self.function, self.index, self.geometry = memory.function, memory.index, schedule.geometry
        self.steps = StepEmitter(schedule, memory)
        self.stepping = {s: p for s, p in self.geometry.placements.items() if s.step}
        self.extents, self._firsts = list(self.geometry.extents), dict[int, Node]()
        for loop, (first, stop) in parts:
            if loop is not None:
                self.extents[loop] = self.index.apply(ops.SUB, stop, first)
                self._firsts[loop] = first

    def emit(self) -> None:
        function, index, geometry = self.function, self.index, self.geometry
        has_work = index.all(index.apply(ops.SLT, 0, extent) for extent in self.extents)
        with function.when(function.value(has_work)), ExitStack() as loops:
            self.extents = geometry.joined_planes(self.extents)
            for loop in geometry.outer:
                self._open(loops, loop, self.extents[loop], index.node(1))
            self.steps.hoist()
            if self.schedule.step:
                self._tiles(self.schedule.step.positions)
            else:
                self._scalars()

    def _open(self, loops: ExitStack, loop: int, extent: Node, stride: Node) -> Node:
        """Opens a loop, and returns how many of its iterations are done."""
        function = self.function
        counter = loops.enter_context(function.loop(function.value(extent), function.value(stride)))
        done = self.memory.known(counter)
        place = self.index.sum(done, self._firsts.get(loop, 0))
        function.values[self.index.counter(loop)] = function.value(place)
        return done

    def _scalars(self) -> None:
        """The whole of a nest that has no loop to run across."""
        self.steps.move_to(self._in_place())
        for cell, value, combine in self.schedule.outputs:
            self.steps.store_scalar(cell, value.type, self.steps.value(value), combine)

    def _in_place(self) -> dict[Stream, Rows]:
        return {
            stream: Rows(
                self.memory.address(placement.origin), self.function.value(placement.row_stride)
            )
            for stream, placement in self.geometry.placements.items()
        }

    def _tile_size(self, positions: int) -> tuple[int, int]:
        height, width = 1 if self.geometry.down is None else _TILE_ROWS, _TILE_WIDTH
        while (
            sum(self._room(stream, height, width).total for stream in self.stepping) > _STACK_BYTES
        ):
            if width > positions:
                width //= 2
            elif height > 1:
                height //= 2
            else:
                break
        return height, width

    def _room(self, stream: Stream, height: int, width: int) -> Room:
        return Room.of(stream, self.stepping[stream], height, width * self.geometry.unit)

    def _in_scratch(self, height: int, width: int) -> dict[Stream, Rows]:
        """Where each stream's copy goes."""
        rooms = {stream: self._room(stream, height, width) for stream in self.stepping}
        sizes = (
            room.total + -room.total % self.function.module.alignment for room in rooms.values()
        )
        *starts, total = accumulate(sizes, initial=0)
        scratch = self.memory.scratch(total)
        return {
            stream: Rows(self.function.offset(scratch, start + room.lead), str(room.row))
            for (stream, room), start in zip(rooms.items(), starts, strict=True)
        }

    def _tiles(self, positions: int) -> None:
        function, index, geometry = self.function, self.index, self.geometry
        contiguous = geometry.all_contiguous()
        extents = geometry.joined_rows(contiguous, self.extents)

        def is_wide(iterations: Node) -> Node:
            return index.apply(ops.SLE, positions, index.product(iterations, geometry.unit))

        is_whole = index.all([contiguous, is_wide(extents[1])])
        tile_size = self._tile_size(positions)
        tall, wide = map(index.node, tile_size)
        if longest := self.schedule.longest:
            # Of the parts of a contiguous row, only a last one narrower than a step is copied.
            part = longest // _TILE_WIDTH * _TILE_WIDTH
            wide = index.apply(ops.SELECT, contiguous, part, wide)
            is_whole = index.all([is_whole, index.apply(ops.SLE, extents[1], part)])
        spare, may_run_over = self._running_over(positions, *extents, tall)
        tall = index.choice(may_run_over, index.apply(ops.SUB, extents[0], spare), tall)
        with ExitStack() as loops:
            axes = zip((geometry.down, geometry.across), extents, (tall, wide), strict=True)
            height, iterations = (self._cut(loops, is_whole, *axis) for axis in axes)
            size = height, index.product(iterations, geometry.unit)
            runs_over = index.all([may_run_over, index.apply(ops.SLT, spare, height)])
            fills_step = is_wide(iterations)

            streams, copies, in_scratch = self._in_place(), {}, self._in_scratch(*tile_size)
            for stream, placement in self.stepping.items():
                has_room = fills_step
                if stream.row_step:  # A row that all share is copied.
                    has_room = index.apply(ops.OR, fills_step, runs_over)
                suits = index.all([geometry.is_contiguous(stream), has_room])
                copy = _Copy(self, stream, streams[stream], in_scratch[stream], suits, size)
                copies[stream] = copy
                streams[stream] = copy.rows
                if not placement.is_stored or self.schedule.last_step:
                    copy.run(inwards=True)
            rows, width = map(function.value, size)
            RowEmitter(self.steps, streams, width).emit(rows)
            for stream, copy in copies.items():
                if self.stepping[stream].is_stored:
                    copy.run(inwards=False)

    def _running_over(
        self, positions: int, height: Node, iterations: Node, tall: Node
    ) -> tuple[Node, Node]:
        """How many rows must follow a narrow one to hold the rest of its step, and whether all but
        that many may then stay in place.

        Loads reach only pages that the rows are on. Stores reach only rows that are stored later.
        """
        index, schedule = self.index, self.schedule
        if schedule.target.align or any(
            stream.step < 0
            or (placement.is_stored and (schedule.last_step or stream.row_step != 1))
            for stream, placement in self.stepping.items()
        ):
            return index.node(0), index.false
        width = index.product(iterations, self.geometry.unit)
        spare = index.apply(ops.UDIV, positions - 1, width)
        conditions = [
            self.geometry.all_contiguous(),
            index.apply(ops.ULT, index.sum(spare, -1), tall),
            index.apply(ops.SLT, index.product(spare, 2), height),
        ]
        for stream, placement in self.stepping.items():
            if not stream.row_step:
                continue
            down = index.product(placement.row_stride, stream.row_step)
            dense = index.product(width, stream.pitch)
            conditions.append(index.apply(ops.SLE, dense, down))
            conditions.append(index.apply(ops.SLE, down, dense if placement.is_stored else _PAGE))
        return spare, index.all(conditions)

    def _cut(
        self, loops: ExitStack, is_whole: Node, loop: int | None, extent: Node, small: Node
    ) -> Node:
        """Opens a loop over the tiles along one axis, and returns the current tile's extent."""
        if loop is None:
            return extent
        index = self.index
        stride = index.apply(ops.SELECT, is_whole, extent, small)
        done = self._open(loops, loop, extent, stride)
        return index.apply(ops.SMIN, stride, index.apply(ops.SUB, extent, done))


class _Copy:
    """A stream's copy on the stack. `rows` is that copy, unless the stream `suits` as it is."""

    def __init__(
        self,
        nest: NestEmitter,
        stream: Stream,
        own: Rows,
        copy: Rows,
        suits: Node,
        size: tuple[Node, Node],
    ) -> None:
        function = nest.function
        self.nest, self.stream, self.own, self.suits = nest, stream, own, suits
        self.height, self.width = size
        self.copy = copy
        self.rows = Rows(
            *(
                function.emit(f"select i1 {function.value(suits)}, {type} {a}, {type} {b}")
                for type, a, b in zip(("ptr", "i64"), own, self.copy, strict=True)
            )
        )

    def run(self, *, inwards: bool) -> None:
        stream, index, function = self.stream, self.nest.index, self.nest.function
        placement = self.nest.stepping[stream]
        channels = placement.channels
        with function.when(function.value(index.apply(ops.XOR, self.suits, index.true))):
            rows = index.sum(
                index.product(index.sum(self.height, -1), stream.row_step), placement.rows
            )
            travel = index.product(index.sum(self.width, -1), abs(stream.step))
            pixels = index.sum(index.apply(ops.UDIV, index.sum(travel, stream.last), channels), 1)
            # A stream that steps backwards has position 0 at its far end.
            first = (
                index.sum(stream.last // channels + 1, index.product(pixels, -1))
                if stream.step < 0
                else index.node(0)
            )
            strides = [
                function.value(each) for each in (placement.pixel_stride, placement.channel_stride)
            ]
            own, copy = (
                Tile(advance(function, pointer, function.value(first), pixel), row, pixel, channel)
                for (pointer, row), (pixel, channel) in (
                    (self.own, strides),
                    (self.copy, (str(channels * stream.size), str(stream.size))),
                )
            )
            to, source = (copy, own) if inwards else (own, copy)
            size = stream.size, function.value(rows), function.value(pixels), channels
            self.nest.memory.copy(to, source, *size, transposes=placement.may_be_turned)

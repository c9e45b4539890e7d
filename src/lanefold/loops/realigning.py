"""A span on a GPU that faults on a misaligned access, for rows that start at any element.

A row that is not aligned is read in aligned pieces and shifted into place. It is written so too,
with the last bytes of the work-item to the left. Only the ends of a row go element by element.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.types import Type
from lanefold.loops.byte_runs import ByteRuns
from lanefold.loops.device_kernel import DeviceKernel
from lanefold.loops.schedule import Schedule
from lanefold.loops.spans import WIDEST_ACCESS, Piece, Shape, Span
from lanefold.select.gather import Line
from lanefold.select.step import Stream, Window


class Standing(NamedTuple):
    """Where a work-item's span is in its row. Each is an i1.

    is_whole   it ends within the row, and so has not moved back
    is_needed  it starts within the row
    has_left   the work-item before it in the wave has the span before it
    is_inner   others store those of its bytes that its aligned stores leave out
    """

    is_whole: Node
    is_needed: Node
    has_left: Node
    is_inner: Node


def unit_of(stream: Stream, shape: Shape) -> int:
    """The widest access in which all the spans of a row are alike."""
    return math.gcd(stream.pitch * shape.positions, WIDEST_ACCESS)


class RealignedSpan(Span):
    """`last` is the position of a row's last span."""

    def __init__(self, schedule: Schedule, kernel: DeviceKernel, shape: Shape, last: Node) -> None:
        super().__init__(schedule, kernel, shape)
        self.runs, self._last = ByteRuns(kernel), last

    def place(self, first: Node, lane: Node) -> None:
        """Each work-item has pointers of its own: no register is shared by a wave."""
        kernel, function, index = self.kernel, self.function, self.kernel.index
        self._position = index.sum(
            first, lane.attr if lane.op is ops.CONST else index.graph.resize(lane, 64)
        )
        for stream, placement in self.schedule.geometry.placements.items():
            distance = function.value(index.product(self._position, stream.pitch))
            self._add_row(stream, function.offset(kernel.address(placement.origin), distance))
            self._offsets[stream] = "0"

    def _width(self, stream: Stream) -> int:
        """Of the loads from a misaligned row. A word needs no choice of words afterwards, but a
        wave's words must not lie too far apart."""
        apart = abs(stream.pitch) * self.shape.positions
        return 4 if apart <= 16 else 8 if apart <= 32 else 16

    def fetch(self, *rows: int) -> None:
        """All at once, so that one choice of path serves them all, and all are in flight."""
        function, runs = self.function, self.runs
        loads = {piece: nodes for piece, nodes in self.loads(*rows).items() if piece[0].stream.step}
        lines = self._lines(loads)
        pointers = {line: self._at(Window(*line, self._anchor(line.stream))) for line in lines}

        def exactly(alignment: Callable[[Stream], int]) -> list[str]:
            found = (
                runs.read(pointers[x], bytes, alignment(x.stream)) for x, bytes in lines.items()
            )
            return [word for line in found for word in line]

        def around(line: Line, bytes: range) -> list[str]:
            pointer, element = (
                function.offset(pointers[line], bytes.start),
                min(line.stream.size, 4),
            )
            return runs.read_around(pointer, len(bytes), self._width(line.stream), element)

        loaded = ["undef"] * sum(-(-len(bytes) // 4) for bytes in lines.values())
        types = ["i32"] * len(loaded)
        is_aligned, is_inside = self._is_aligned(pointers), self._is_inside(lines)
        with function.when(is_aligned, types, loaded):
            loaded[:] = exactly(lambda stream: unit_of(stream, self.shape))
        with function.when(function.emit(f"xor i1 {is_aligned}, true"), types, loaded):
            with function.when(function.emit(f"xor i1 {is_inside}, true"), types, loaded):
                loaded[:] = exactly(lambda stream: stream.size)
            with function.when(is_inside, types, loaded):
                loaded[:] = [word for each in lines.items() for word in around(*each)]

        rest = iter(loaded)
        held = {line: [next(rest) for _ in bytes[::4]] for line, bytes in lines.items()}
        for ((stream, row, start, _), size), nodes in loads.items():
            line = Line(stream, row)
            at = start - self._anchor(stream) - lines[line].start
            self.enter(nodes, runs.cut(held[line], at, size), Type(8 * size))

    def _anchor(self, stream: Stream) -> int:
        """The first byte that a span may touch."""
        return stream.hull(self.shape.positions)[0]

    def _lines(self, pieces: Iterable[Piece]) -> dict[Line, range]:
        """The bytes to read of each row, counted from its anchor."""
        ends: dict[Line, list[int]] = defaultdict(list)
        for (stream, row, start, _), size in pieces:
            at = start - self._anchor(stream)
            ends[Line(stream, row)] += [at - at % 4, at + size]
        return {line: range(min(each), max(each)) for line, each in ends.items()}

    def _is_aligned(self, pointers: Mapping[Line, str]) -> str:
        function, bits = self.function, "0"
        rows = defaultdict(list)
        for line in sorted(pointers, key=lambda line: line.row):
            rows[line.stream].append(line)
        for stream, lines in rows.items():
            # Where two neighbouring rows are aligned, so are all.
            are_neighbours = len(lines) > 1 and lines[1].row == lines[0].row + 1
            for line in lines[:2] if are_neighbours else lines:
                low = self.runs.low_bits(pointers[line], unit_of(stream, self.shape))
                bits = function.emit(f"or i32 {bits}, {low}")
        return function.emit(f"icmp eq i32 {bits}, 0")

    def _is_inside(self, lines: Iterable[Line]) -> str:
        """Whether the row goes on for as far as `read_around` reaches, on both sides."""
        index = self.kernel.index
        reaches = (-(-2 * self._width(s) // abs(s.pitch)) for s, _ in lines)
        margin = max(reaches, default=0)
        latest = index.sum(self._last, -margin)
        self.kernel.given(latest)
        bounds = (margin, self._position), (self._position, latest)
        return self.function.value(index.all(index.apply(ops.SLE, *each) for each in bounds))

    def _joined(
        self, values: Mapping[Piece, tuple[str, Type]]
    ) -> dict[Window, tuple[list[str], int]]:
        """The words and the length of each row, whose pieces leave no gaps."""
        starts: dict[Line, Window] = {}
        joined: dict[Window, tuple[list[str], int]] = {}
        for window, size in sorted(values, key=lambda piece: piece[0].start):
            first = starts.setdefault(Line(window.stream, window.row), window)
            words, length = joined.get(first, ([], 0))
            assert window.start == first.start + length
            self.runs.append(
                words, length, self.kernel.cast(*values[window, size], Type(8 * size)), size
            )
            joined[first] = words, length + size
        return joined

    def store(self, values: Mapping[Piece, tuple[str, Type]], at: Callable[[Window], str]) -> None:
        for window, (words, length) in self._joined(values).items():
            self.runs.write(at(window), words, length, window.stream.size)

    def write_rows_at(self, standing: Standing) -> None:
        """Every work-item of the wave must get here."""
        self.fetch(*range(self.shape.rows))
        conditions = [*map(self.function.value, standing)]
        for row in range(self.shape.rows):
            values = {p: (self.value(root), root.type) for p, root in self.writes(row).items()}
            for window, (words, length) in self._joined(values).items():
                self._write(window, words, length, *conditions)

    def _write(
        self,
        window: Window,
        words: list[str],
        length: int,
        is_whole: str,
        is_needed: str,
        has_left: str,
        is_inner: str,
    ) -> None:
        function, stream, emit = self.function, window.stream, self.function.emit
        unit, pointer = unit_of(stream, self.shape), self._at(window)
        # The spans that have not moved back are all as misaligned as the row's first.
        travel = self.kernel.index.product(self._position, -stream.pitch)
        lead = self.runs.low_bits(function.offset(pointer, function.value(travel)), unit)
        is_aligned = emit(f"icmp eq i32 {lead}, 0")
        with function.when(emit(f"and i1 {is_aligned}, {is_whole}")):
            self.runs.write(pointer, words, length, unit)
        is_done = is_aligned
        if unit > stream.size and unit >= 4 and stream.step > 0:
            with function.when(emit(f"xor i1 {is_aligned}, true")):
                left = [
                    emit(self.kernel.device.from_left.format(word=w)) for w in words[-unit // 4 :]
                ]
                skipped = emit(f"sub i32 {unit}, {lead}")
                moved = self.runs.dropping(left + words, skipped, len(words), unit, stream.size)
                with function.when(emit(f"and i1 {has_left}, {is_whole}")):
                    self.runs.write(self.runs.back(pointer, lead), moved, length, unit)
            is_done = emit(f"or i1 {is_aligned}, {is_inner}")
        is_done = emit(f"and i1 {is_done}, {is_whole}")
        with function.when(emit(f"select i1 {is_done}, i1 false, i1 {is_needed}")):
            self.runs.write(pointer, words, length, stream.size)

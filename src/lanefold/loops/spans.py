"""A work-item's *span*: a few selected steps side by side, over some rows.

A row's address is the same for a whole wave, so it stays in scalar registers. A work-item adds one
32-bit offset for each size of stream, and the rest are immediates.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.types import Type
from lanefold.loops.device import Device
from lanefold.loops.device_kernel import DeviceKernel
from lanefold.loops.program import Access
from lanefold.loops.schedule import Schedule, moved_down
from lanefold.loops.steps import StepEmitter
from lanefold.select.step import Cell, Stream, Window, further, window_of

_WORD = Type(32)
WIDEST_ACCESS = 16
_ACCESS_BYTES = (WIDEST_ACCESS, 12, 8, 4)  # What one instruction can load or store.
_WIDEST_SPAN = 64  # Bytes of any stream.
_WIDEST_STORE = 48  # Where a cache writes through, each part of a line is a request of its own.
_MOST_ROWS = 8


Piece: TypeAlias = tuple[Window, int]  # So many bytes from there on.


class Shape(NamedTuple):
    """A span has `steps` steps, which make `positions` positions, in each of its `rows`."""

    steps: int
    positions: int
    rows: int


def shape_of(schedule: Schedule, device: Device) -> Shape:
    """The narrowest stream fills the widest access, if the registers and the code allow."""
    step, placements = schedule.step, schedule.geometry.placements
    assert step
    sizes = {s: abs(s.pitch) * step.positions for s in placements if s.step}
    limits = [WIDEST_ACCESS // min(sizes.values(), default=step.positions)]
    for stream, size in sizes.items():
        is_strained = device.needs_alignment and placements[stream].is_stored
        limits.append((_WIDEST_STORE if is_strained else _WIDEST_SPAN) // size)
    steps = 1 << max(min(limits), 1).bit_length() - 1
    rows = min(schedule.rows, _MOST_ROWS) if not schedule.last_step else 1

    size, carried = schedule.footprint(rows)
    while steps > 1 and (steps * size > device.most_nodes or steps * carried > device.most_carried):
        steps //= 2
    return Shape(steps, steps * step.positions, rows)


def _size(type: Type) -> int:
    return type.bytes * type.lanes


def piece_of(place: Cell | Window, type: Type, positions: int = 0) -> Piece:
    return window_of(place, positions), _size(type)


def _runs(sizes: Iterable[Piece], accesses: Sequence[int]) -> Iterator[tuple[list[Window], int]]:
    """Windows of one size that follow each other, as many as one access can take."""
    pending = dict.fromkeys(sorted(sizes, key=lambda each: each[0].start))
    while pending:
        first, size = next(iter(pending))
        options = (
            [first._replace(start=first.start + at) for at in range(0, total, size)]
            for total in (*accesses, size)
            if total % size == 0
        )
        run = next(each for each in options if all((window, size) in pending for window in each))
        for window in run:
            del pending[window, size]
        yield run, size


class Span(StepEmitter):
    def __init__(self, schedule: Schedule, kernel: DeviceKernel, shape: Shape) -> None:
        super().__init__(schedule, kernel)
        self.kernel, self.shape = kernel, shape
        # LLVM would split a wide access that may be misaligned, and join its bytes again.
        self._accesses = () if schedule.target.takes_elements else _ACCESS_BYTES
        self._rows: dict[Stream, list[str]] = defaultdict(list)
        self._offsets: dict[Stream, str] = {}

    def place(self, first: Node, lane: Node) -> None:
        """The span starts the i32 `lane` positions after `first`, which the whole wave shares.
        The counters must be those of the first row's start."""
        kernel, function, index = self.kernel, self.function, self.kernel.index
        graph, reach = index.graph, kernel.device.wave * self.shape.positions
        for stream, placement in self.schedule.geometry.placements.items():
            pitch = stream.pitch
            # An offset is unsigned, so a stream that steps backwards counts from its far end.
            base, steps = first, lane
            if pitch < 0:
                base = index.sum(first, reach)
                steps = graph.apply(ops.SUB, graph.const(_WORD, reach), steps)
            distance = function.value(index.product(base, pitch))
            self._add_row(stream, function.offset(kernel.address(placement.origin), distance))
            offset = graph.resize(graph.apply(ops.MUL, steps, graph.const(_WORD, abs(pitch))), 64)
            self._offsets[stream] = function.value(offset) if pitch else "0"

    def roots(self, row: int) -> list[list[Node]]:
        """Those of each step."""
        step, unroller = self.schedule.step, self.schedule.unroller
        assert step
        roots = [unroller.at(root, row) for root in step.roots]
        return [further(roots, i * step.positions) for i in range(self.shape.steps)]

    def loads(self, *rows: int) -> dict[Piece, list[Node]]:
        """Those that some rows have yet to make."""
        found = defaultdict(list)
        for node in walk(chain(*chain(*map(self.roots, rows))), self.function.values):
            if isinstance(node.attr, Window):
                found[piece_of(node.attr, node.type)].append(node)
        return found

    def writes(self, row: int) -> dict[Piece, Node]:
        step = self.schedule.step
        assert step
        return {
            piece_of(moved_down(window, row), root.type, number * step.positions): root
            for number, roots in enumerate(self.roots(row))
            for (window, _), root in zip(step.writes, roots, strict=True)
        }

    def fetch(self, *rows: int) -> None:
        kernel, loads = self.kernel, self.loads(*rows)
        for run, size in _runs(loads, self._accesses):
            type = Type(8 * size, len(run))
            words = kernel.read(_in_memory(type), self._at(run[0]))
            pieces = kernel.lanes(type, kernel.cast(words, _in_memory(type), type))
            for window, piece in zip(run, pieces, strict=True):
                self.enter(loads[window, size], piece, type.element)

    def enter(self, loads: Iterable[Node], operand: str, type: Type) -> None:
        cast = self.kernel.cast
        self.function.values |= {node: cast(operand, type, node.type) for node in loads}

    def write_rows(self) -> None:
        """A row's loads go out while the one above it is computed."""
        self.fetch(0)
        for row in range(self.shape.rows):
            if row + 1 < self.shape.rows:
                self.fetch(row + 1)
            writes = self.writes(row).items()
            self.store({piece: (self.value(root), root.type) for piece, root in writes}, self._at)

    def store(self, values: Mapping[Piece, tuple[str, Type]], at: Callable[[Window], str]) -> None:
        kernel = self.kernel
        for run, size in _runs(values, self._accesses):
            type = Type(8 * size, len(run))
            pieces = [kernel.cast(*values[window, size], type.element) for window in run]
            words = kernel.cast(kernel.vector(type, pieces), type, _in_memory(type))
            kernel.store(_in_memory(type), words, at(run[0]))

    def _add_row(self, stream: Stream, pointer: str) -> None:
        shared = self.kernel.device.shared.format(pointer=pointer)
        self._rows[stream].append(self.function.emit(shared))

    def _at(self, window: Window) -> str:
        function, (stream, row, start, _) = self.function, window
        rows = self._rows[stream]
        while len(rows) <= row:
            stride = function.value(self.schedule.geometry.placements[stream].row_stride)
            self._add_row(stream, function.offset(rows[-1], stride))
        return function.offset(function.offset(rows[row], self._offsets[stream]), start)

    def _load(self, place: object, type: Type) -> str:
        """What is the same for every position. A word is too small to hold a table."""
        kernel = self.kernel
        if isinstance(place, Access):
            return kernel.read(type, kernel.address(place))
        assert isinstance(place, Cell | Window)
        return kernel.read(type, self._at(window_of(place)))


def _in_memory(type: Type) -> Type:
    """LLVM keeps an access of whole words in one piece."""
    return _WORD.with_lanes(_size(type) // 4) if _size(type) % 4 == 0 else type

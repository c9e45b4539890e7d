"""A work-item's *span*: a few selected steps side by side, over some rows.

A row's address is the same for a whole wave, so it stays in scalar registers. A work-item adds one
32-bit offset for each size of stream, and the rest are immediates.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Node, transform, walk
from lanefold.ir.types import Type
from lanefold.llvm.spelling import spell_type
from lanefold.loops.device import DeviceKernel
from lanefold.loops.program import Access
from lanefold.loops.schedule import Schedule, moved_down
from lanefold.loops.steps import StepEmitter
from lanefold.select.step import DOWN, Cell, Stream, Window

_WORD = Type(32)
_ACCESS_BYTES = (16, 12, 8, 4)  # What one instruction can load or store.
_WIDEST_SPAN = 64  # Bytes of any stream.
_MOST_ROWS = 8
_MOST_INSTRUCTIONS = 1600
_MOST_CARRIED = 56  # Registers that one row leaves for the next.


class Shape(NamedTuple):
    """A span has `steps` steps, which make `positions` positions, in each of its `rows`."""

    steps: int
    positions: int
    rows: int


def shape_of(schedule: Schedule) -> Shape:
    """The narrowest stream fills the widest access, if the registers and the code allow."""
    step, unroller = schedule.step, schedule.unroller
    assert step
    sizes = [abs(s.step) * s.size * step.positions for s in schedule.geometry.placements if s.step]
    steps = max(1, min(_ACCESS_BYTES[0] // min(sizes, default=1), _WIDEST_SPAN // max([1, *sizes])))
    steps = 1 << steps.bit_length() - 1
    rows = min(schedule.rows, _MOST_ROWS) if step.writes else 1

    def nodes(rows: Iterable[int]) -> set[Node]:
        roots = (unroller.at(root, row) for row in rows for root in step.roots)
        return {node for node in walk(roots) if unroller.variance[node] & DOWN}

    above = nodes(range(rows - 1))
    last = nodes([rows - 1]) - above
    carried = {arg for node in last for arg in node.args if arg in above}
    size = sum(map(schedule.size, above | last))
    while steps > 1 and (steps * size > _MOST_INSTRUCTIONS or steps * len(carried) > _MOST_CARRIED):
        steps //= 2
    return Shape(steps, steps * step.positions, rows)


def _window(place: Cell | Window, positions: int = 0) -> Window:
    """Where a load or a store starts, that many positions further along."""
    stream = place.stream
    start = place.start if isinstance(place, Window) else place.column * stream.size
    return Window(stream, place.row, start + positions * stream.step * stream.size)


def _size(type: Type) -> int:
    return type.bytes * type.lanes


def _runs(sizes: Iterable[tuple[Window, int]]) -> Iterator[tuple[list[Window], int]]:
    """Windows of one size that follow each other, as many as one access can take."""
    pending = dict.fromkeys(sorted(sizes, key=lambda each: each[0].start))
    while pending:
        first, size = next(iter(pending))
        options = (
            [first._replace(start=first.start + at) for at in range(0, total, size)]
            for total in (*_ACCESS_BYTES, size)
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
        self._rows: dict[Stream, list[str]] = defaultdict(list)
        self._offsets: dict[Stream, str] = {}

    def place(self, first: Node, lane: Node) -> None:
        """The span starts the i32 `lane` positions after `first`, which the whole wave shares.
        The counters must be those of the first row's start."""
        kernel, function, index = self.kernel, self.function, self.kernel.index
        graph, reach = index.graph, kernel.device.wave * self.shape.positions
        for stream, placement in self.schedule.geometry.placements.items():
            pitch = stream.step * stream.size
            # An offset is unsigned, so a stream that steps backwards counts from its far end.
            base, steps = first, lane
            if pitch < 0:
                base = index.sum(first, reach)
                steps = graph.apply(ops.SUB, graph.const(_WORD, reach), steps)
            distance = function.value(index.product(base, pitch))
            self._add_row(stream, function.offset(kernel.address(placement.origin), distance))
            offset = graph.resize(graph.apply(ops.MUL, steps, graph.const(_WORD, abs(pitch))), 64)
            self._offsets[stream] = function.value(offset) if pitch else "0"

    def registers(self, row: int) -> list[list[Node]]:
        """Computes the roots of each step in a row."""
        step, unroller = self.schedule.step, self.schedule.unroller
        assert step
        roots = [unroller.at(root, row) for root in step.roots]
        steps = [self._moved(roots, i * step.positions) for i in range(self.shape.steps)]
        wanted = [root for each in steps for root in each]
        self._fetch([n for n in walk(wanted, self.function.values) if isinstance(n.attr, Window)])
        for root in wanted:
            self.value(root)
        return steps

    def write_row(self, row: int) -> None:
        step, kernel = self.schedule.step, self.kernel
        assert step
        registers = {
            (_window(moved_down(window, row), number * step.positions), _size(root.type)): root
            for number, roots in enumerate(self.registers(row))
            for (window, _), root in zip(step.writes, roots, strict=True)
        }
        for run, size in _runs(registers):
            piece, type = Type(8 * size), Type(8 * size, len(run))
            parts = [registers[window, size] for window in run]
            pieces = [self._cast(self.value(part), part.type, piece) for part in parts]
            words = self._cast(kernel.vector(type, pieces), type, _in_memory(type))
            kernel.store(_in_memory(type), words, self._at(run[0]))

    def _moved(self, roots: Sequence[Node], positions: int) -> list[Node]:
        def move(node: Node) -> Node:
            if node.op is not ops.LOAD or not isinstance(node.attr, Cell | Window):
                return node
            if not self.schedule.unroller.variance[node]:
                return node
            return node.graph.node(ops.LOAD, node.type, (), _window(node.attr, positions))

        return transform(roots, move)

    def _fetch(self, loads: Sequence[Node]) -> None:
        nodes: Mapping[tuple[Window, int], list[Node]] = defaultdict(list)
        for node in loads:
            nodes[node.attr, _size(node.type)].append(node)
        for run, size in _runs(nodes):
            type = Type(8 * size, len(run))
            words = self.kernel.read(_in_memory(type), self._at(run[0]))
            pieces = self.kernel.lanes(type, self._cast(words, _in_memory(type), type))
            for window, piece in zip(run, pieces, strict=True):
                for node in nodes[window, size]:
                    self.function.values[node] = self._cast(piece, type.element, node.type)

    def _cast(self, operand: str, old: Type, new: Type) -> str:
        if old == new:
            return operand
        return self.function.emit(f"bitcast {spell_type(old)} {operand} to {spell_type(new)}")

    def _add_row(self, stream: Stream, pointer: str) -> None:
        shared = self.kernel.device.shared.format(pointer=pointer)
        self._rows[stream].append(self.function.emit(shared))

    def _at(self, window: Window) -> str:
        function, (stream, row, start) = self.function, window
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
        return kernel.read(type, self._at(_window(place)))


def _in_memory(type: Type) -> Type:
    """LLVM keeps an access of whole words in one piece."""
    return _WORD.with_lanes(_size(type) // 4) if _size(type) % 4 == 0 else type

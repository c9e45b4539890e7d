"""The GPU kernel for contiguous rows. The spans of a wave lie side by side."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import Table
from lanefold.ir.types import Type
from lanefold.loops.device import Device, DeviceKernel, Launch, X, Y, Z
from lanefold.loops.elements import Totals, Work, neutral, whole
from lanefold.loops.program import Access, Line
from lanefold.loops.realigning import RealignedSpan, Standing, unit_of
from lanefold.loops.schedule import Schedule
from lanefold.loops.spans import Span, piece_of, shape_of
from lanefold.rewrite.fold import fold
from lanefold.select.step import Cell, Window


class Waves:
    """It computes each element, or reduces along rows, or reduces down columns."""

    @staticmethod
    def of(schedule: Schedule, device: Device, is_reduction: bool) -> Waves | None:
        """None if no arrays could suit it."""
        step = schedule.step
        if not step or (schedule.last_step and not is_reduction):
            return None
        if schedule.last_step and step.writes and not _has_plain_columns(schedule):
            return None
        waves = Waves(schedule, device)
        return None if fold(waves._fits, Facts()).constant == 0 else waves

    def __init__(self, schedule: Schedule, device: Device) -> None:
        geometry = schedule.geometry
        assert schedule.step
        assert geometry.across is not None
        self.schedule, self.geometry, self.device = schedule, geometry, device
        self.index, self.across, self.shape = (
            geometry.index,
            geometry.across,
            shape_of(schedule, device),
        )
        self.is_along_rows = bool(schedule.step.partials)
        self.reach = device.wave * self.shape.positions  # Of a whole wave.
        index, contiguous = self.index, geometry.all_contiguous()
        height = index.node(1) if geometry.down is None else geometry.extents[geometry.down]
        iterations = geometry.extents[geometry.across]
        if not schedule.last_step and self.shape.rows == 1:
            height, iterations = geometry.joined_rows(contiguous, geometry.extents)
        self.height, self.width = height, index.product(iterations, geometry.unit)
        # In bytes, what strides must be. A table's would cost a 64-bit product for each lookup.
        self._strides = [
            (line.start.buffer.strides[line.axis], line.start.buffer.dtype.itemsize)
            for node in walk(schedule.roots)
            if isinstance(node.attr, Table) and isinstance(line := node.attr.source, Line)
        ]
        self._strides += [
            (placement.pixel_stride, placement.channels * stream.size)
            for stream, placement in geometry.placements.items()
            if stream.step
        ]
        self._fits = index.all(
            [
                contiguous,
                index.apply(ops.SLE, self.shape.positions, self.width),
                index.apply(ops.SLE, self.shape.rows, self.height),
                *(index.apply(ops.EQ, *each) for each in self._strides),
            ]
        )
        self._last = index.sum(self.width, -self.shape.positions)
        self._overlaps = (
            self._may_be_misaligned()
            if device.from_left and not schedule.last_step
            else index.false
        )
        self._advance = index.choice(self._overlaps, self.reach - self.shape.positions, self.reach)

    def _may_be_misaligned(self) -> Node:
        """Whether a row of results is, in an aligned array. Waves then overlap by a span, which
        hands its last bytes to the next."""
        index, bits = self.index, self.index.node(0)
        for stream, placement in self.geometry.placements.items():
            if placement.is_stored:
                buffer, subscripts = placement.origin
                start = Access(buffer, tuple(each._replace(steps=()) for each in subscripts))
                pitch = index.choice(index.apply(ops.SLT, 1, self.height), placement.row_stride, 0)
                either = index.apply(ops.OR, index.offset(start), pitch)
                low = index.apply(ops.AND, either, unit_of(stream, self.shape) - 1)
                bits = index.apply(ops.OR, bits, low)
        return index.apply(ops.NE, bits, 0)

    def _waves(self, ways: Sequence[Node]) -> tuple[Node, Node]:
        """How many there are across, and down."""
        index, geometry = self.index, self.geometry
        wide = index.parts(self.width, self._advance)
        tall = index.parts(self.height, self.shape.rows)
        if self.is_along_rows:
            wide = index.parts(ways[self.across], self.device.wave)
        if self.schedule.last_step and geometry.down is not None:
            tall = ways[geometry.down]
        return wide, tall

    def _block(self, ways: Sequence[Node]) -> tuple[Node, Node]:
        """The same in a group."""
        index, most, (wide, tall) = self.index, self.device.waves, self._waves(ways)
        if most == 1:
            return index.node(1), index.node(1)
        across = index.apply(ops.UMAX, index.apply(ops.UMIN, wide, most), 1)
        down = index.apply(ops.UMIN, tall, index.apply(ops.UDIV, most, across))
        return across, index.apply(ops.UMAX, down, 1)

    def grid(self, ways: Sequence[Node]) -> tuple[Node, Node, Node]:
        """A nest too tall for y goes on in z, if no outer loop needs that."""
        index, geometry = self.index, self.geometry
        wide, tall = map(index.parts, self._waves(ways), self._block(ways))
        if geometry.outer:
            return wide, tall, index.volume(ways[loop] for loop in geometry.outer)
        layers = index.parts(tall, self.device.most_groups[Y])
        return wide, index.parts(tall, layers), layers

    def serves(self, ways: Sequence[Node]) -> Node:
        limits = zip(self.grid(ways), self.device.most_groups, strict=True)
        return self.index.all([self._fits, *(self.index.apply(ops.SLE, *each) for each in limits)])

    def emit(self, kernel: DeviceKernel, work: Work, condition: Node) -> Launch:
        grid, index, geometry = self.grid(work.ways), self.index, self.geometry
        kernel.function.values |= {
            n: str(size) for n, size in self._strides if n.op is ops.VARIABLE
        }
        places = kernel.count(geometry.outer, work.ways, kernel.group(Z)) if geometry.outer else {}
        if geometry.down is not None:
            places[geometry.down] = kernel.group(Y)
            if not geometry.outer:
                kernel.given(grid[Y])
                layer = index.product(kernel.group(Z), grid[Y])
                places[geometry.down] = index.sum(layer, places[geometry.down])
        column, block = kernel.group(X), self._block(work.ways)
        if self.device.waves > 1:
            row = index.node(0) if geometry.down is None else places[geometry.down]
            counts = self._waves(work.ways)
            for each in (*block, *counts):
                kernel.given(each)
            column = index.sum(index.product(column, block[0]), kernel.item(Y))
            row = index.sum(index.product(row, block[1]), kernel.item(Z))
            kernel.only_if(index.all(map(partial(index.apply, ops.SLT), (column, row), counts)))
            places |= {} if geometry.down is None else {geometry.down: row}
        span = (
            RealignedSpan(self.schedule, kernel, self.shape, self._last)
            if self.device.from_left
            else Span(self.schedule, kernel, self.shape)
        )
        if self.schedule.last_step:
            if geometry.down is not None:
                kernel.given(work.ways[geometry.down])
                kernel.only_if(
                    index.apply(ops.SLT, places[geometry.down], work.ways[geometry.down])
                )
            reducing = self._reduce_rows if self.is_along_rows else self._reduce_columns
            reducing(span, work, places, column)
        else:
            self._compute(span, places, column)
        return kernel.finish(condition, grid, (self.device.wave, *block))

    def _compute(self, span: Span, places: dict[int, Node], column: Node) -> None:
        """Spans that would reach past an edge move back, and write what their neighbours do. So
        there is no branch, and no mask."""
        kernel, index, shape = span.kernel, self.index, self.shape
        if (down := self.geometry.down) is not None:
            lowest = index.sum(self.height, -shape.rows)
            kernel.given(lowest)
            least = partial(index.apply, ops.SMIN) if self.device.from_left else _least
            places[down] = least(index.product(places[down], shape.rows), lowest)
        for loop, place in {**places, self.across: index.node(0)}.items():
            kernel.set_counter(loop, place)
        span.place(*self._start(kernel, column))
        span.hoist()
        if isinstance(span, RealignedSpan):
            span.write_rows_at(self._standing(kernel, column))
        else:
            span.write_rows()

    def _own(self, kernel: DeviceKernel, column: Node) -> Node:
        """Where a work-item's span starts, unless it moves back."""
        index = self.index
        lane = index.product(kernel.item(X), self.shape.positions)
        return index.sum(index.product(column, self._advance), lane)

    def _standing(self, kernel: DeviceKernel, column: Node) -> Standing:
        index, item, positions = self.index, kernel.item(X), self.shape.positions
        own = self._own(kernel, column)
        overlaps = index.apply(ops.NE, self._advance, self.reach)
        has_left = index.apply(ops.NE, item, 0)
        is_second = index.all([overlaps, index.apply(ops.NE, column, 0)])
        neighbours = [
            index.apply(ops.OR, has_left, is_second),
            index.apply(ops.OR, index.apply(ops.NE, item, self.device.wave - 1), overlaps),
            index.apply(ops.SLE, index.sum(own, positions), self._last),
        ]
        return Standing(
            is_whole=index.apply(ops.SLE, own, self._last),
            is_needed=index.apply(ops.SLT, own, index.sum(self._last, positions)),
            has_left=has_left,
            is_inner=index.all(neighbours),
        )

    def _start(self, kernel: DeviceKernel, column: Node) -> tuple[Node, Node]:
        """Where in a row the wave's spans start, and how far after that a work-item's does."""
        index, last = self.index, self._last
        kernel.given(last)
        kernel.given(self._advance)
        if self.device.from_left:
            return index.apply(ops.SMIN, self._own(kernel, column), last), index.graph.const(
                Type(32), 0
            )
        first = _least(index.product(column, self._advance), last)
        return first, index.apply(ops.UMIN, *self._lane(kernel, first, last))

    def _lane(self, kernel: DeviceKernel, first: Node, last: Node) -> tuple[Node, Node]:
        """How far after its wave's `first` position a work-item's span starts, and how far it may
        to start no later than `last`, which is negative if `first` is past that. Both are i32."""
        index, graph = self.index, self.index.graph
        room = _least(index.apply(ops.SUB, last, first), index.node(self.reach))
        own = index.product(kernel.item(X), self.shape.positions)
        return graph.resize(own, 32), graph.resize(room, 32)

    def _reduce_columns(
        self, span: Span, work: Work, places: dict[int, Node], column: Node
    ) -> None:
        """What the step would load from the results, and store there, stays in registers."""
        kernel, index, function = span.kernel, self.index, span.function
        numbers = {each.cell.stream: number for number, each in enumerate(self.schedule.outputs)}
        writes, starts = span.writes(0), []
        for window, size in writes:
            element, at = neutral(work.nest.stores[numbers[window.stream]]), window.stream.size
            row = element.attr.to_bytes(at, "little") * size
            bits = int.from_bytes(row[window.start % at :][:size], "little")
            starts.append(index.graph.const(Type(8 * size), bits))
        totals, types = Totals(kernel, work, starts), [start.type for start in starts]
        first, lane = self._start(kernel, column)
        function.value(lane)
        with totals.over(places):
            kernel.set_counter(self.across, index.node(0))
            span.place(first, lane)
            span.hoist()
            loads = span.loads(0)
            for piece, total, type in zip(writes, totals.operands, types, strict=True):
                span.enter(loads[piece], total, type)
            span.fetch(0)
            pairs = zip(writes.values(), types, strict=True)
            totals.operands[:] = [span.cast(span.value(new), new.type, type) for new, type in pairs]

        position = index.sum(first, index.graph.resize(lane, 64))
        for loop, place in {**places, self.across: position}.items():
            kernel.set_counter(loop, place)

        def address(window: Window) -> str:
            partials = work.partials[numbers[window.stream]]
            return function.offset(kernel.address(whole(partials)), window.start)

        values = zip(totals.operands, types, strict=True)
        span.store(dict(zip(writes, values, strict=True)), address)

    def _reduce_rows(self, span: Span, work: Work, places: dict[int, Node], column: Node) -> None:
        """The positions after a row's last whole span go to the first work-items, one each."""
        kernel, index, positions = span.kernel, self.index, self.shape.positions
        totals, ways = Totals(kernel, work), work.ways[self.across]
        place = index.sum(index.product(column, self.device.wave), kernel.item(X))
        end = index.apply(ops.AND, self.width, -positions)
        last = index.sum(end, -positions)
        kernel.given(end)
        with totals.over(places):
            start = index.product(column, self.reach)
            with totals.loop(start, end, index.product(ways, positions)) as first:
                own, room = self._lane(kernel, first, last)
                with totals.only_if(index.apply(ops.SLE, own, room)):
                    kernel.set_counter(self.across, index.node(0))
                    # An offset that LLVM could hoist would become a 64-bit addition.
                    span.place(first, index.apply(ops.UMIN, own, room))
                    span.hoist()
                    self._add_span(span, totals)
            ragged = index.sum(end, place)
            with totals.only_if(index.apply(ops.SLT, ragged, self.width)):
                kernel.set_counter(self.across, ragged)
                totals.add_iteration()
        totals.deliver({**places, self.across: place})

    def _add_span(self, span: Span, totals: Totals) -> None:
        kernel, graph = span.kernel, self.index.graph
        span.fetch(0)
        for number, registers in enumerate(zip(*span.roots(0), strict=True)):
            _, value, combine = totals.stores[number]
            assert combine
            register = reduce(partial(graph.apply, combine), registers)
            element = register.type.element
            lanes = kernel.lanes(register.type, span.value(register))
            total = reduce(partial(kernel.combined, combine, element), lanes)
            if element != value.type:  # A sum that was taken in narrower lanes.
                total = kernel.function.emit(f"sext {element} {total} to {value.type}")
            totals.add(number, total)


def _has_plain_columns(schedule: Schedule) -> bool:
    """Whether each result has a row to itself, of which a step loads just what it stores."""
    assert schedule.step
    streams = {cell.stream for cell, _, _ in schedule.outputs if cell.stream.step == 1}
    if len(streams) != len(schedule.nest.stores):
        return False
    roots = [schedule.unroller.at(root, 0) for root in schedule.step.roots]
    loads = (node for node in walk(roots) if isinstance(node.attr, Cell | Window))
    stored = {piece_of(window, register.type) for window, register in schedule.step.writes}
    return {piece_of(n.attr, n.type) for n in loads if n.attr.stream in streams} <= stored


def _least(a: Node, b: Node) -> Node:
    """Of two sizes. A scalar unit may have no 64-bit comparison, but it has these operations."""
    graph = a.graph
    excess = graph.apply(ops.SUB, a, b)
    sign = graph.apply(ops.ASHR, excess, graph.const(a.type, 63))
    return graph.apply(ops.ADD, b, graph.apply(ops.AND, excess, sign))

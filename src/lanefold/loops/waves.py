"""The GPU kernel for contiguous rows. The spans of a wave lie side by side."""

from __future__ import annotations

from functools import partial, reduce

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.types import Type
from lanefold.loops.device import Launch, X, Y, Z
from lanefold.loops.device_kernel import DeviceKernel
from lanefold.loops.realigning import RealignedSpan, Standing
from lanefold.loops.spans import Span
from lanefold.loops.wave_grid import WaveGrid
from lanefold.loops.work import Totals, Work, neutral, whole
from lanefold.select.step import Window


class Waves:
    """It computes each element, or reduces along rows, or reduces down columns."""

    def __init__(self, grid: WaveGrid) -> None:
        self.grid, self.schedule, self.device = grid, grid.schedule, grid.device
        self.geometry, self.index = grid.geometry, grid.index
        self.across, self.shape = grid.across, grid.shape

    def emit(self, kernel: DeviceKernel, work: Work, condition: Node) -> Launch:
        groups, index, geometry = self.grid.groups(work.ways), self.index, self.geometry
        kernel.function.values |= {
            n: str(size) for n, size in self.grid.strides if n.op is ops.VARIABLE
        }
        places = kernel.count(geometry.outer, work.ways, kernel.group(Z)) if geometry.outer else {}
        if geometry.down is not None:
            places[geometry.down] = kernel.group(Y)
            if not geometry.outer:
                kernel.given(groups[Y])
                layer = index.product(kernel.group(Z), groups[Y])
                places[geometry.down] = index.sum(layer, places[geometry.down])
        column, block = kernel.group(X), self.grid.block(work.ways)
        if self.device.waves > 1:
            row = index.node(0) if geometry.down is None else places[geometry.down]
            counts = self.grid.waves(work.ways)
            for each in (*block, *counts):
                kernel.given(each)
            column = index.sum(index.product(column, block[0]), kernel.item(Y))
            row = index.sum(index.product(row, block[1]), kernel.item(Z))
            kernel.only_if(index.all(map(partial(index.apply, ops.SLT), (column, row), counts)))
            places |= {} if geometry.down is None else {geometry.down: row}
        span = (
            RealignedSpan(self.schedule, kernel, self.shape, self.grid.last)
            if self.device.needs_alignment
            else Span(self.schedule, kernel, self.shape)
        )
        if self.schedule.last_step:
            if geometry.down is not None:
                kernel.given(work.ways[geometry.down])
                kernel.only_if(
                    index.apply(ops.SLT, places[geometry.down], work.ways[geometry.down])
                )
            reducing = self._reduce_rows if self.grid.is_along_rows else self._reduce_columns
            reducing(span, work, places, column)
        else:
            self._compute(span, places, column)
        return kernel.finish(condition, groups, (self.device.wave, *block))

    def _compute(self, span: Span, places: dict[int, Node], column: Node) -> None:
        """Spans that would reach past an edge move back, and write what their neighbours do. So
        there is no branch, and no mask."""
        kernel, index, shape = span.kernel, self.index, self.shape
        if (down := self.geometry.down) is not None:
            lowest = index.sum(self.grid.height, -shape.rows)
            kernel.given(lowest)
            least = partial(index.apply, ops.SMIN) if self.device.needs_alignment else _least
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
        return index.sum(index.product(column, self.grid.advance), lane)

    def _standing(self, kernel: DeviceKernel, column: Node) -> Standing:
        index, item, positions = self.index, kernel.item(X), self.shape.positions
        own = self._own(kernel, column)
        overlaps = index.apply(ops.NE, self.grid.advance, self.grid.reach)
        has_left = index.apply(ops.NE, item, 0)
        is_second = index.all([overlaps, index.apply(ops.NE, column, 0)])
        neighbours = [
            index.apply(ops.OR, has_left, is_second),
            index.apply(ops.OR, index.apply(ops.NE, item, self.device.wave - 1), overlaps),
            index.apply(ops.SLE, index.sum(own, positions), self.grid.last),
        ]
        return Standing(
            is_whole=index.apply(ops.SLE, own, self.grid.last),
            is_needed=index.apply(ops.SLT, own, index.sum(self.grid.last, positions)),
            has_left=has_left,
            is_inner=index.all(neighbours),
        )

    def _start(self, kernel: DeviceKernel, column: Node) -> tuple[Node, Node]:
        """Where in a row the wave's spans start, and how far after that a work-item's does."""
        index, last = self.index, self.grid.last
        kernel.given(last)
        kernel.given(self.grid.advance)
        if self.device.needs_alignment:
            return index.apply(ops.SMIN, self._own(kernel, column), last), index.graph.const(
                Type(32), 0
            )
        first = _least(index.product(column, self.grid.advance), last)
        return first, index.apply(ops.UMIN, *self._lane(kernel, first, last))

    def _lane(self, kernel: DeviceKernel, first: Node, last: Node) -> tuple[Node, Node]:
        """How far after its wave's `first` position a work-item's span starts, and how far it may
        to start no later than `last`, which is negative if `first` is past that. Both are i32."""
        index, graph = self.index, self.index.graph
        room = _least(index.apply(ops.SUB, last, first), index.node(self.grid.reach))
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
            totals.operands[:] = [
                kernel.cast(span.value(new), new.type, type) for new, type in pairs
            ]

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
        end = index.apply(ops.AND, self.grid.width, -positions)
        last = index.sum(end, -positions)
        kernel.given(end)
        with totals.over(places):
            start = index.product(column, self.grid.reach)
            with totals.loop(start, end, index.product(ways, positions)) as first:
                own, room = self._lane(kernel, first, last)
                with totals.only_if(index.apply(ops.SLE, own, room)):
                    kernel.set_counter(self.across, index.node(0))
                    # An offset that LLVM could hoist would become a 64-bit addition.
                    span.place(first, index.apply(ops.UMIN, own, room))
                    span.hoist()
                    self._add_span(span, totals)
            ragged = index.sum(end, place)
            with totals.only_if(index.apply(ops.SLT, ragged, self.grid.width)):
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


def _least(a: Node, b: Node) -> Node:
    """Of two sizes. A scalar unit may have no 64-bit comparison, but it has these operations."""
    graph = a.graph
    excess = graph.apply(ops.SUB, a, b)
    sign = graph.apply(ops.ASHR, excess, graph.const(a.type, 63))
    return graph.apply(ops.ADD, b, graph.apply(ops.AND, excess, sign))

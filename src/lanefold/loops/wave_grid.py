"""Lays the waves of `waves.py` over a nest, and says for which arrays that serves."""

from __future__ import annotations

from collections.abc import Sequence

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import Table
from lanefold.loops.device import Device, Y
from lanefold.loops.program import Access, Line
from lanefold.loops.realigning import unit_of
from lanefold.loops.schedule import Schedule
from lanefold.loops.spans import piece_of, shape_of
from lanefold.rewrite.fold import fold
from lanefold.select.step import Cell, Window


class WaveGrid:
    """It covers `height` rows of `width` positions. A row's `last` span starts at that position,
    and each wave starts `advance` positions after the one before."""

    @staticmethod
    def of(schedule: Schedule, device: Device, is_reduction: bool) -> WaveGrid | None:
        """None if no arrays could suit it."""
        step = schedule.step
        if not step or (schedule.last_step and not is_reduction):
            return None
        if schedule.last_step and step.writes and not _has_plain_columns(schedule):
            return None
        grid = WaveGrid(schedule, device)
        return None if fold(grid._fits, Facts()).constant == 0 else grid

    def __init__(self, schedule: Schedule, device: Device) -> None:
        geometry = schedule.geometry
        assert schedule.step
        assert geometry.across is not None
        self.schedule, self.geometry, self.device = schedule, geometry, device
        self.index, self.across = geometry.index, geometry.across
        self.shape = shape_of(schedule, device)
        self.is_along_rows = bool(schedule.step.partials)
        self.reach = device.wave * self.shape.positions  # Of a whole wave.
        index, contiguous = self.index, geometry.all_contiguous()
        height = index.node(1) if geometry.down is None else geometry.extents[geometry.down]
        iterations = geometry.extents[geometry.across]
        if not schedule.last_step and self.shape.rows == 1:
            height, iterations = geometry.joined_rows(contiguous, geometry.extents)
        self.height, self.width = height, index.product(iterations, geometry.unit)
        # In bytes, what strides must be. A table's would cost a 64-bit product for each lookup.
        self.strides = [
            (line.start.buffer.strides[line.axis], line.start.buffer.dtype.itemsize)
            for node in walk(schedule.roots)
            if isinstance(node.attr, Table) and isinstance(line := node.attr.source, Line)
        ]
        self.strides += [
            (placement.pixel_stride, placement.channels * stream.size)
            for stream, placement in geometry.placements.items()
            if stream.step
        ]
        self._fits = index.all(
            [
                contiguous,
                index.apply(ops.SLE, self.shape.positions, self.width),
                index.apply(ops.SLE, self.shape.rows, self.height),
                *(index.apply(ops.EQ, *each) for each in self.strides),
            ]
        )
        self.last = index.sum(self.width, -self.shape.positions)
        realigns = device.needs_alignment and not schedule.last_step
        overlaps = self._may_be_misaligned() if realigns else index.false
        self.advance = index.choice(overlaps, self.reach - self.shape.positions, self.reach)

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

    def waves(self, ways: Sequence[Node]) -> tuple[Node, Node]:
        """How many there are across, and down."""
        index, geometry = self.index, self.geometry
        wide = index.parts(self.width, self.advance)
        tall = index.parts(self.height, self.shape.rows)
        if self.is_along_rows:
            wide = index.parts(ways[self.across], self.device.wave)
        if self.schedule.last_step and geometry.down is not None:
            tall = ways[geometry.down]
        return wide, tall

    def block(self, ways: Sequence[Node]) -> tuple[Node, Node]:
        """The same in a group."""
        index, most, (wide, tall) = self.index, self.device.waves, self.waves(ways)
        if most == 1:
            return index.node(1), index.node(1)
        across = index.apply(ops.UMAX, index.apply(ops.UMIN, wide, most), 1)
        down = index.apply(ops.UMIN, tall, index.apply(ops.UDIV, most, across))
        return across, index.apply(ops.UMAX, down, 1)

    def groups(self, ways: Sequence[Node]) -> tuple[Node, Node, Node]:
        """Along x, y and z. A nest too tall for y goes on in z, if no outer loop needs that."""
        index, geometry = self.index, self.geometry
        wide, tall = map(index.parts, self.waves(ways), self.block(ways))
        if geometry.outer:
            return wide, tall, index.volume(ways[loop] for loop in geometry.outer)
        layers = index.parts(tall, self.device.most_groups[Y])
        return wide, index.parts(tall, layers), layers

    def serves(self, ways: Sequence[Node]) -> Node:
        limits = zip(self.groups(ways), self.device.most_groups, strict=True)
        return self.index.all([self._fits, *(self.index.apply(ops.SLE, *each) for each in limits)])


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

"""Sees a nest as rows of positions: its loops across and down, and the streams that it touches."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node, transform, walk
from lanefold.loops.indexing import Indexing
from lanefold.loops.program import Access, Nest, Role, Subscript
from lanefold.select.step import Cell, Output, Stream

MOST_CHANNELS = 16
LONGEST_STEP = 8  # Past this, the elements in between are not worth loading.
_WIDEST_GAP, _TALLEST_GAP = 64, 16  # Accesses further apart are separate streams.


@dataclass(eq=False)
class Placement:
    """Where a stream lies in its buffer: `rows` rows of pixels of `channels` elements each, from
    `origin` on. The three strides are in bytes."""

    origin: Access
    rows: int
    channels: int
    row_stride: Node
    pixel_stride: Node
    channel_stride: Node
    is_stored: bool
    lead: int  # The bytes known to lie before `origin` in its row.

    @property
    def may_be_turned(self) -> bool:
        """Whether its rows are likely to run down the columns of memory."""
        buffer = self.origin.buffer
        is_reordered = bool(buffer.base and buffer.role is Role.RESULT)
        return self.channels == 1 and (is_reordered or self.pixel_stride is not buffer.strides[-1])


class _Split(NamedTuple):
    """An access, as a `row` and `pixel` and `channel` of the accesses that share its `shape`."""

    shape: _Shape
    row: int
    pixel: int
    channel: int


class _Shape(NamedTuple):
    start: Access  # With the offsets that a stream absorbs set to zero.
    row_axis: int | None
    pixel_axis: int | None
    channels: int


def _step(subscript: Subscript, loop: int | None) -> int:
    return next((step for each, step in subscript.steps if each == loop), 0)


def _axes(access: Access, loop: int | None) -> list[int]:
    return [axis for axis, subscript in enumerate(access.subscripts) if _step(subscript, loop)]


def _least(subscript: Subscript) -> int:
    """A lower bound on an index that is in range."""
    only_rises = subscript.base is None and all(step > 0 for _, step in subscript.steps)
    return max(subscript.offset, 0) if only_rises else 0


def innermost(loops: Sequence[int], accesses: Iterable[Access]) -> int | None:
    """The loop that most accesses have on their last axis that moves, and else the last loop."""
    votes: Counter[int] = Counter()
    walks = {(buffer, tuple(s.steps for s in subscripts)) for buffer, subscripts in accesses}
    for _, axes in walks:
        moving = [[loop for loop, _ in steps if loop in loops] for steps in axes]
        votes.update(next(filter(None, reversed(moving)), ()))
    return max(loops, key=lambda loop: (votes[loop], loop), default=None)


def _clusters(offsets: Iterable[int], gap: int) -> dict[int, int]:
    """The first offset of the run of close offsets that each is in."""
    first: dict[int, int] = {}
    previous = None
    for offset in sorted(set(offsets)):
        is_near = previous is not None and offset - previous <= gap
        first[offset], previous = first[previous or 0] if is_near else offset, offset
    return first


class Geometry:
    """The loop `across` gives `unit` positions at each iteration. Loads that depend on neither
    it nor the loop `down` keep their `Access`; all others, and the `outputs`, become cells."""

    def __init__(self, nest: Nest, graph: Graph) -> None:
        self.extents, self.index = nest.extents, Indexing(graph)
        stores = [store.access for store in nest.stores]
        values = [store.value for store in nest.stores]
        loads = [node.attr for node in walk(values) if node.op is ops.LOAD]
        loops = range(len(nest.extents))
        usable = [i for i in loops if all(s.combine or _axes(s.access, i) for s in nest.stores)]
        # A strided store costs more than a strided load.
        voters = [*loads, *stores] if nest.stores[0].combine else stores
        self.across = innermost(usable, voters)
        self.down = innermost([loop for loop in usable if loop != self.across], voters)
        self.outer = [loop for loop in loops if loop not in (self.across, self.down)]
        self.unit = 1
        self.placements: dict[Stream, Placement] = {}

        moving = [load for load in loads if _axes(load, self.across) or _axes(load, self.down)]
        self._fixed = set(loads).difference(moving)
        cells = self._streams({load: self._split(load) for load in moving}, is_stored=False)
        targets = self._streams(self._split_stores(stores), is_stored=True)

        def to_cell(node: Node) -> Node:
            cell = cells.get(node.attr) if node.op is ops.LOAD else None
            return graph.node(ops.LOAD, node.type, (), cell) if cell else node

        self.outputs = [
            Output(targets[store.access], value, store.combine)
            for store, value in zip(nest.stores, transform(values, to_cell), strict=True)
        ]
        self._merge_channels()

    def is_contiguous(self, stream: Stream) -> Node:
        placement, index = self.placements[stream], self.index
        pixel = index.apply(ops.EQ, placement.pixel_stride, placement.channels * stream.size)
        channel = index.apply(ops.EQ, placement.channel_stride, stream.size)
        return index.all([pixel, channel] if placement.channels > 1 else [pixel])

    def all_contiguous(self) -> Node:
        return self.index.all(self.is_contiguous(s) for s in self.placements if s.step)

    def joined_planes(self, extents: Sequence[Node]) -> list[Node]:
        """The loop down takes over each outer loop whose planes follow on like further rows."""
        index, joined = self.index, list(extents)
        if self.down is None:
            return joined
        for loop in reversed(self.outer):
            if any(_axes(load, loop) for load in self._fixed):
                continue
            follows = index.all(
                index.apply(
                    ops.EQ,
                    self._stride(placement.origin, loop),
                    index.product(joined[self.down], self._stride(placement.origin, self.down)),
                )
                for placement in self.placements.values()
            )
            rows = index.product(joined[self.down], joined[loop])
            joined[self.down] = index.choice(follows, rows, joined[self.down])
            joined[loop] = index.choice(follows, 1, joined[loop])
        return joined

    def _stride(self, access: Access, loop: int | None) -> Node:
        """The bytes from one iteration to the next."""
        steps = (_step(subscript, loop) for subscript in access.subscripts)
        return self.index.sum(*map(self.index.product, access.buffer.strides, steps))

    def joined_rows(self, contiguous: Node, extents: Sequence[Node]) -> tuple[Node, Node]:
        """The height, and the width in iterations. Rows that follow on without a gap are one."""
        index = self.index
        assert self.across is not None
        width = extents[self.across]
        if self.down is None:
            return index.node(1), width
        height = extents[self.down]
        if any(p.rows > 1 or bool(s.step) != bool(s.row_step) for s, p in self.placements.items()):
            return height, width
        follow_on = (
            index.apply(
                ops.EQ,
                index.product(placement.row_stride, stream.row_step),
                index.product(width, self.unit * stream.pitch),
            )
            for stream, placement in self.placements.items()
            if stream.step
        )
        is_one = index.all([contiguous, *follow_on])
        width = index.apply(ops.SELECT, is_one, index.product(height, width), width)
        return index.apply(ops.SELECT, is_one, 1, height), width

    def _split(self, access: Access, *, rows: bool = True, pixels: bool = True) -> _Split:
        index = list(access.subscripts)

        def take_offset(axis: int) -> int:
            offset, index[axis] = index[axis].offset, index[axis]._replace(offset=0)
            return offset

        across, down = _axes(access, self.across), _axes(access, self.down)
        row_axis = pixel_axis = None
        row = pixel = channel = 0
        channels = 1
        has_pixels = pixels and len(across) == 1
        if has_pixels and abs(_step(index[across[0]], self.across)) <= LONGEST_STEP:
            pixel_axis, pixel = across[0], take_offset(across[0])
            last, count = index[-1], access.buffer.shape[-1].constant or 0
            is_channel = pixel_axis == len(index) - 2 and last == Subscript(last.offset)
            if is_channel and 0 < count <= MOST_CHANNELS:
                channel, channels = take_offset(-1), count
        has_rows = rows and len(down) == 1 and down[0] not in across
        if has_rows and 0 < _step(index[down[0]], self.down) <= LONGEST_STEP:
            row_axis, row = down[0], take_offset(down[0])
        start = Access(access.buffer, tuple(index))
        return _Split(_Shape(start, row_axis, pixel_axis, channels), row, pixel, channel)

    def _steps(self, shape: _Shape) -> tuple[int, int]:
        """The rows and the pixels from one iteration to the next."""
        start = shape.start
        rows, pixels = (
            bool(_axes(start, loop)) if axis is None else _step(start.subscripts[axis], loop)
            for axis, loop in ((shape.row_axis, self.down), (shape.pixel_axis, self.across))
        )
        return int(rows), int(pixels)

    def _split_stores(self, stores: Sequence[Access]) -> dict[Access, _Split]:
        """Stores share a stream only if they fill it, since a vector store leaves no gaps."""
        done: dict[Access, _Split] = {}
        for rows, pixels in ((True, True), (False, True), (False, False)):
            groups: dict[_Shape, dict[Access, _Split]] = defaultdict(dict)
            for access in stores:
                if access not in done:
                    split = self._split(access, rows=rows, pixels=pixels)
                    groups[split.shape][access] = split
            for shape, group in groups.items():
                height, width = (max(abs(step), 1) for step in self._steps(shape))
                _, tall, wide, _ = (set(part) for part in zip(*group.values(), strict=True))
                is_box = max(tall) - min(tall) < height and max(wide) - min(wide) < width
                if is_box and len(group) == height * width * shape.channels:
                    done |= group
        return done

    def _streams(self, splits: dict[Access, _Split], *, is_stored: bool) -> dict[Access, Cell]:
        by_shape: dict[_Shape, list[_Split]] = defaultdict(list)
        for split in splits.values():
            by_shape[split.shape].append(split)
        tops = {s: _clusters((m.row for m in ms), _TALLEST_GAP) for s, ms in by_shape.items()}
        lefts = {s: _clusters((m.pixel for m in ms), _WIDEST_GAP) for s, ms in by_shape.items()}

        # A stream is a box, so its corners must be in bounds: they are, axis by axis.
        streams: dict[Hashable, Stream] = {}
        cells = {}
        for access, (shape, row, pixel, channel) in splits.items():
            top, left = tops[shape][row], lefts[shape][pixel]
            column = (pixel - left) * shape.channels + channel
            if (shape, top, left) not in streams:
                streams[shape, top, left] = self._new_stream(shape, top, left, is_stored)
            stream = streams[shape, top, left]
            # Whole pixels are in bounds, and loading them whole spares moves.
            stream.last = max(stream.last, column - channel + shape.channels - 1)
            placement = self.placements[stream]
            placement.rows = max(placement.rows, row - top + 1)
            cells[access] = Cell(stream, row - top, column)
        return cells

    def _new_stream(self, shape: _Shape, top: int, left: int, is_stored: bool) -> Stream:
        buffer, index = shape.start.buffer, list(shape.start.subscripts)
        strides = []
        for axis, loop, first in (
            (shape.row_axis, self.down, top),
            (shape.pixel_axis, self.across, left),
        ):
            if axis is None:
                strides.append(self._stride(shape.start, loop))
            else:
                index[axis] = index[axis]._replace(offset=first)
                strides.append(buffer.strides[axis])
        size, (rows, pixels) = buffer.dtype.itemsize, self._steps(shape)
        count = sum(each.origin.buffer is buffer for each in self.placements.values())
        stream = Stream(buffer.name + "'" * count, size, pixels * shape.channels, rows)
        channel_stride = buffer.strides[-1] if shape.channels > 1 else self.index.node(size)
        self.placements[stream] = Placement(
            Access(buffer, tuple(index)),
            1,
            shape.channels,
            strides[0],
            strides[1],
            channel_stride,
            is_stored,
            lead=_least(index[shape.pixel_axis]) * shape.channels * size
            if shape.pixel_axis is not None
            else 0,
        )
        return stream

    def _merge_channels(self) -> None:
        """Where every channel is treated alike, each element is a position, and none need move."""
        stepping = {s: placement for s, placement in self.placements.items() if s.step}
        kinds = {(stream.step, placement.channels) for stream, placement in stepping.items()}
        count = min(kinds, default=(0,))[0]
        if (
            count < 2
            or kinds != {(count, count)}
            or any(not o.cell.stream.step for o in self.outputs)
        ):
            return

        def in_first_channel(output: Output) -> Output:
            cell = output.cell

            def move(node: Node) -> Node:
                own = node.attr
                if not isinstance(own, Cell) or not own.stream.step:
                    return node
                moved = own._replace(column=own.column - cell.column)
                return node.graph.node(ops.LOAD, node.type, (), moved)

            (value,) = transform([output.value], move)
            return Output(cell._replace(column=0), value, output.combine)

        merged = list(dict.fromkeys(map(in_first_channel, self.outputs)))
        loads = [node.attr for node in walk(output.value for output in merged)]
        is_aligned = all(c.column % count == 0 for c in loads if isinstance(c, Cell))
        if is_aligned and len(merged) * count == len(self.outputs):
            self.outputs, self.unit = merged, count
            for stream in stepping:
                stream.step, stream.last = 1, stream.last - (count - 1)

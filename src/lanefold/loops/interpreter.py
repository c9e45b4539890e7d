"""Runs a schedule on the evaluator, for targets that this machine is not.

Every step of every row is one case of a single evaluation, on padded copies of the streams.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lanefold.ir import ops
from lanefold.ir.evaluate import Array, as_signed, evaluate, patterns
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import Op, Table
from lanefold.ir.types import Type, to_signed
from lanefold.loops.program import Access, Buffer, Line
from lanefold.loops.schedule import Schedule
from lanefold.select.lookups import TablePart
from lanefold.select.reductions import identity
from lanefold.select.step import Cell, Stream, VectorStep, Window, window_of

_POSITIONS_AT_ONCE = 1 << 18  # It bounds the evaluator's memory.


class Interpreter:
    def __init__(
        self, schedule: Schedule, arrays: Mapping[Buffer, Array], variables: Mapping[Node, int]
    ) -> None:
        self.schedule, self.arrays, self.geometry = schedule, arrays, schedule.geometry
        self.index = self.geometry.index
        self.known: dict[Any, Any] = {node: [value] for node, value in variables.items()}

    def integer(self, node: Node) -> int:
        return to_signed(int(evaluate([node], self.known)[0].bits[0, 0]), 64)

    def view(self, access: Access, shape: Sequence[int], strides: Sequence[Node]) -> Array:
        """Elements from `access` on, as unsigned integers."""
        buffer = access.buffer.owner
        known = buffer.contents is not None
        array = (
            np.frombuffer(buffer.contents or b"", buffer.dtype) if known else self.arrays[buffer]
        )
        first = as_strided(array, (2,), (self.integer(self.index.offset(access)),))[1:]
        unsigned = first.view(f"u{first.itemsize}")
        return as_strided(unsigned, shape, [self.integer(stride) for stride in strides])

    def run(self) -> None:
        geometry = self.geometry
        extents = [self.integer(extent) for extent in geometry.extents]
        if min(extents, default=1) <= 0:
            return
        height, width = (
            1 if loop is None else extents[loop] for loop in (geometry.down, geometry.across)
        )
        columns = min(
            width,
            (self.schedule.longest or _POSITIONS_AT_ONCE) // geometry.unit,
            _POSITIONS_AT_ONCE,
        )
        rows = _POSITIONS_AT_ONCE // columns
        strides = {geometry.down: rows, geometry.across: columns}
        counters = [range(0, extent, strides.get(loop, 1)) for loop, extent in enumerate(extents)]
        for point in itertools.product(*counters):
            self.known |= {self.index.counter(loop): [at] for loop, at in enumerate(point)}
            y, x = (0 if loop is None else point[loop] for loop in (geometry.down, geometry.across))
            _Tile(self, min(rows, height - y), min(columns, width - x) * geometry.unit).run()


class _Tile:
    def __init__(self, owner: Interpreter, height: int, width: int) -> None:
        self.owner, self.schedule, self.height, self.width = owner, owner.schedule, height, width
        self.positions = self.schedule.step.positions if self.schedule.step else 1
        padded = width + -width % self.positions
        self.copies: dict[Stream, Array] = {}
        self.leads: dict[Stream, int] = {}
        self.originals: dict[Stream, tuple[Array, slice]] = {}
        for stream, placement in owner.geometry.placements.items():
            channels, rows = placement.channels, (height - 1) * stream.row_step + placement.rows
            low, high = (bound // stream.size for bound in stream.hull(width))
            first, count = low // channels, -(-high // channels) - low // channels
            strides = placement.row_stride, placement.pixel_stride, placement.channel_stride
            origin = owner.view(placement.origin, (2,), [owner.index.product(strides[1], first)])
            shape = rows, count, channels
            original = as_strided(origin[1:], shape, [*map(owner.integer, strides)])
            start, stop = (bound // stream.size for bound in stream.hull(padded))
            copy = np.zeros((rows, stop - start + channels), original.dtype)
            inside = slice(first * channels - start, (first + count) * channels - start)
            copy[:, inside] = original.reshape(rows, -1)
            self.copies[stream], self.leads[stream] = copy.view(np.uint8), -start * stream.size
            if placement.is_stored:
                self.originals[stream] = original, inside
        if mask := self.schedule.mask:
            kept = np.repeat(np.arange(padded) < width, mask.size)
            self.copies[mask], self.leads[mask] = (kept * 255).astype(np.uint8)[None], 0

    def run(self) -> None:
        schedule = self.schedule
        whole, total = self.width // self.positions, -(-self.width // self.positions)
        if schedule.step is None:
            for cell, value, combine in schedule.outputs:
                (bits,) = self._evaluate([value], range(1))
                self._store(cell, value.type, bits.reshape(1, 1, 1), combine, range(1))
        elif schedule.last_step:
            self._steps(schedule.step, range(whole))
            self._steps(schedule.last_step, range(whole, total))
        else:
            self._steps(schedule.step, range(total))
        for stream, (original, inside) in self.originals.items():
            original[...] = (
                self.copies[stream].view(original.dtype)[:, inside].reshape(original.shape)
            )

    def _lanes(self, place: Cell | Window, type: Type, steps: range, rows: range) -> Array:
        """A writable view, by row, step and lane."""
        stream, copy = place.stream, self.copies[place.stream]
        start = window_of(place).start
        advance = self.positions * stream.pitch
        offset = (place.row + rows[0] * stream.row_step) * copy.strides[0] + self.leads[stream]
        strides = stream.row_step * copy.strides[0], advance, type.bytes
        shape = len(rows), len(steps), type.lanes
        return np.ndarray(
            shape, f"u{type.bytes}", copy, offset + start + steps[0] * advance, strides
        )

    def _table(self, table: Table) -> Array:
        assert isinstance(table.source, Line)
        start, axis = table.source
        return self.owner.view(start, (table.length,), [start.buffer.strides[axis]])

    def _evaluate(self, roots: Sequence[Node], steps: range, rows: range = range(1)) -> list[Array]:
        roots = [self.schedule.unroller.at(root, 0) for root in roots]
        inputs = dict(self.owner.known)
        for node in walk(roots):
            place = node.attr
            if node.op is ops.LOOKUP and place.entries is None:
                inputs[place] = self._table(place)
            elif isinstance(place, Access):
                inputs[node] = self.owner.view(place, (), ())[None]
            elif isinstance(place, TablePart):
                part = (self._table(place.table) >> 8 * place.plane)[place.start :].astype(np.uint8)
                inputs[node] = np.pad(part, (0, node.type.lanes))[None, : node.type.lanes]
            elif node.op is ops.LOAD:
                inputs[node] = self._lanes(place, node.type, steps, rows).reshape(
                    -1, node.type.lanes
                )
        shape = len(rows) * len(steps)
        return [np.broadcast_to(v.bits, (shape, v.bits.shape[1])) for v in evaluate(roots, inputs)]

    def _steps(self, step: VectorStep, steps: range) -> None:
        if not steps:
            return
        # Rows that combine into the same elements must take turns.
        in_turn = any(not window.stream.row_step for window, _ in step.writes)
        for rows in (
            [range(r, r + 1) for r in range(self.height)] if in_turn else [range(self.height)]
        ):
            values = iter(self._evaluate(step.roots, steps, rows))
            for window, register in step.writes:
                lanes = self._lanes(window, register.type, steps, rows)
                lanes[...] = next(values).reshape(lanes.shape)
            totals = defaultdict(list)
            for cell, register, combine, shift in step.partials:
                bits = patterns(next(values) << shift, register.type.bits)
                totals[cell, register.type.element, combine].append(bits.reshape(len(rows), 1, -1))
            for (cell, element, combine), parts in totals.items():
                self._store(cell, element, np.concatenate(parts, axis=2), combine, rows)

    def _store(self, cell: Cell, type: Type, bits: Array, combine: Op | None, rows: range) -> None:
        """Stores one element for each row, or combines all of a row's `bits` into it."""
        if type.bytes < cell.stream.size:  # These lanes hold the sum of one row, and no more.
            total = as_signed(patterns(bits.sum(axis=2, keepdims=True), type.bits), type.bits)
            type, bits = Type(8 * cell.stream.size), total.view(np.uint64)
        if not cell.stream.row_step:
            bits, rows = bits.reshape(1, 1, -1), rows[:1]
        elements = self._lanes(cell, type, range(1), rows)
        if combine:
            graph = self.owner.index.graph
            a, b = graph.variable(type, "a"), graph.variable(type, "b")
            bits = np.concatenate([elements, bits], axis=2)
            while bits.shape[2] > 1:
                filler = np.full_like(bits[..., : bits.shape[2] % 2], identity(combine, type))
                pairs = np.concatenate([bits, filler], axis=2).reshape(-1, 2)
                (lanes,) = evaluate([graph.apply(combine, a, b)], {a: pairs[:, 0], b: pairs[:, 1]})
                bits = lanes.bits.reshape(len(rows), 1, -1)
        elements[...] = bits

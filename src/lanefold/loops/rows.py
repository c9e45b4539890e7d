"""Emits the loops over the rows of a tile whose streams are all contiguous."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.instruction import Instruction
from lanefold.ir.ops import Op
from lanefold.llvm.spelling import overload, spell, spell_type
from lanefold.llvm.writer import Function
from lanefold.loops.memory import Memory, advance, load, store
from lanefold.loops.program import Access
from lanefold.loops.schedule import Schedule, moved_down
from lanefold.select.lookups import TablePart
from lanefold.select.reductions import identity
from lanefold.select.step import Cell, Stream, VectorStep, Window

_TABLE_ROOM = 256


class Rows(NamedTuple):
    """A pointer to a stream's first row, and the bytes to the next."""

    pointer: str
    stride: str


class RowEmitter:
    def __init__(self, schedule: Schedule, memory: Memory) -> None:
        self.schedule, self.memory, self.function = schedule, memory, memory.function
        self._strides: dict[Stream, str] = {}
        self._pointers: dict[Stream, dict[int, str]] = {}
        self._pinned: dict[Node, str] = {}
        self._planes: dict[tuple[ops.Table, int], str] = {}

    def hoist(self) -> None:
        """Computes what is the same for every position, and hides it from LLVM where LLVM would
        trade our instruction for slower ones on seeing its operand."""
        function, variance = self.function, self.schedule.unroller.variance
        pin = self.schedule.target.pin
        pinned: dict[Node, None] = {}
        for node in walk(self.schedule.roots):
            if not variance[node]:
                self.value(node)
            elif node.type.lanes > 1 and _is_chosen(node):
                pinned |= {arg: None for arg in node.args if arg.op is ops.CONST and arg.attr != 0}
        # A constant may have other users, such as shifts, that must see it.
        self._pinned = {
            node: function.emit(
                f'call {spell_type(node.type)} asm "", "={pin},0"({function.typed(node)})'
            )
            for node in pinned
            if pin
        }

    def value(self, root: Node) -> str:
        function, values = self.function, self.function.values
        for node in walk([root], values):
            if node.op is ops.LOAD:
                values[node] = load(function, node.type, self._address(node.attr))
            elif node.op is ops.LOOKUP:
                values[node] = self.memory.look_up(node, values[node.args[0]])
            else:
                hidden = self._pinned if _is_chosen(node) else {}
                values[node] = spell(
                    function, node, [hidden.get(a) or values[a] for a in node.args]
                )
        return values[root]

    def _address(self, place: Access | TablePart | Cell | Window) -> str:
        function = self.function
        if isinstance(place, Access):
            return self.memory.address(place)
        if isinstance(place, TablePart):
            key = place.table, place.plane
            if key not in self._planes:
                self._planes[key] = self.memory.table_plane(*key, _TABLE_ROOM)
            return function.offset(self._planes[key], place.start)
        # Each row's pointer comes from the one above, which keeps few of them alive.
        rows = self._pointers[place.stream]
        for row in range(len(rows), place.row + 1):
            rows[row] = function.offset(rows[row - 1], self._strides[place.stream])
        start = place.start if isinstance(place, Window) else place.column * place.stream.size
        return function.offset(rows[place.row], start)

    def scalars(self, streams: Mapping[Stream, Rows]) -> None:
        """The whole of a nest that has no loop to run across."""
        self._point({stream: rows.pointer for stream, rows in streams.items()}, "0")
        for cell, value, combine in self.schedule.outputs:
            self._store_scalar(cell, value, self.value(value), combine)

    def emit(self, streams: Mapping[Stream, Rows], height: str, width: str) -> None:
        """Each stream must hold at least a step's positions, even if `width` is less."""
        function, schedule = self.function, self.schedule
        self._strides = {stream: rows.stride for stream, rows in streams.items()}
        assert schedule.step
        spare = function.emit(f"sub i64 {width}, {schedule.step.positions}")
        last = function.external("llvm.smax.i64", "i64", [("i64", spare), ("i64", "0")])
        with function.loop(height, schedule.rows) as y:
            starts = {
                stream: advance(function, pointer, y, _times(function, stride, stream.row_step))
                for stream, (pointer, stride) in streams.items()
            }
            if schedule.last_step:
                self._combining_row(starts, width, last)
            else:
                self._row_block(starts, function.emit(f"sub i64 {height}, {y}"), width, last)

    def _point(self, starts: Mapping[Stream, str], x: str) -> None:
        self._pointers = {
            stream: {0: advance(self.function, start, x, stream.step * stream.size)}
            for stream, start in starts.items()
        }

    def _write(self, step: VectorStep, row: int) -> None:
        unroller = self.schedule.unroller
        values = [self.value(unroller.at(register, row)) for _, register in step.writes]
        for (window, register), value in zip(step.writes, values, strict=True):
            store(self.function, register.type, value, self._address(moved_down(window, row)))

    def _row_block(
        self, starts: Mapping[Stream, str], rows_left: str, width: str, last: str
    ) -> None:
        function, step = self.function, self.schedule.step
        assert step
        with function.loop(width, step.positions, hot=True) as x:
            self._point(
                starts, function.external("llvm.smin.i64", "i64", [("i64", x), ("i64", last)])
            )
            # Leaving between rows serves any height, and keeps LLVM from mixing the rows up.
            done = function.fresh("done")
            for row in range(self.schedule.rows):
                if row:
                    function.branch(function.emit(f"icmp sgt i64 {rows_left}, {row}"), done)
                self._write(step, row)
            function.join(done)

    def _combining_row(self, starts: Mapping[Stream, str], width: str, last: str) -> None:
        function, schedule = self.function, self.schedule
        step, last_step, mask = schedule.step, schedule.last_step, schedule.mask
        assert step and last_step and mask
        positions, partials = step.positions, step.partials
        graph = schedule.roots[0].graph
        totals = [graph.variable(p.register.type, (self, i)) for i, p in enumerate(partials)]
        types = [spell_type(total.type) for total in totals]
        current = [
            function.value(graph.const(p.register.type, identity(p.combine, p.register.type)))
            for p in partials
        ]

        def run(step: VectorStep, operands: Sequence[str]) -> list[str]:
            function.values |= zip(totals, operands, strict=True)
            self._write(step, 0)
            registers = [schedule.unroller.at(partial.register, 0) for partial in step.partials]
            combined = map(graph.apply, (p.combine for p in partials), totals, registers)
            return [self.value(node) for node in combined]

        whole = function.emit(f"and i64 {width}, {-positions}")
        with (
            function.when(function.emit(f"icmp ne i64 {whole}, 0"), types, current),
            function.loop(whole, positions, types, current, hot=True) as x,
        ):
            self._point(starts, x)
            current[:] = run(step, current)
        rest = function.emit(f"sub i64 {width}, {whole}")
        with function.when(function.emit(f"icmp ne i64 {rest}, 0"), types, current):
            # The kept positions are the last of an overlapping step, or the first of a padded one.
            blank, ones = bytes(positions * mask.size), b"\xff" * (positions * mask.size)
            is_padded = function.emit(f"icmp eq i64 {whole}, 0")
            from_end = function.emit(f"sub i64 {2 * positions}, {rest}")
            skipped = function.emit(f"select i1 {is_padded}, i64 {from_end}, i64 {rest}")
            self._point(starts, last)
            pattern = function.module.constant(blank + ones + blank)
            self._pointers[mask] = {0: advance(function, pattern, skipped, mask.size)}
            current[:] = run(last_step, current)

        self._point({stream: start for stream, start in starts.items() if not stream.step}, "0")
        for (cell, register, combine), type, total in zip(partials, types, current, strict=True):
            element = register.type.element
            name = f"llvm.vector.reduce.{combine.name}.{overload(register.type)}"
            # A float sum starts from a value, and goes in order unless it is told otherwise.
            scalar, is_float = spell_type(element), element.is_float
            operands = [(scalar, "-0.0")] * is_float + [(type, total)]
            value = function.external(name, scalar, operands, " reassoc" * is_float)
            self._store_scalar(cell, graph.variable(element, self), value, combine)

    def _store_scalar(self, cell: Cell, like: Node, value: str, combine: Op | None) -> None:
        function, address = self.function, self._address(cell)
        if combine:
            old = load(function, like.type, address)
            value = spell(function, like.graph.apply(combine, like, like), [old, value])
        store(function, like.type, value, address)


def _is_chosen(node: Node) -> bool:
    """Whether LLVM would rewrite this operation if it saw a constant operand."""
    if isinstance(node.op, Instruction):
        return any(encoding.intrinsic for encoding in node.op.encodings.values())
    return node.op is ops.MUL and 8 < node.type.bits < 64


def _times(function: Function, operand: str, factor: int) -> str | int:
    return factor and (operand if factor == 1 else function.emit(f"mul i64 {operand}, {factor}"))

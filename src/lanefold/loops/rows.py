"""Emits the loops over the rows of a tile whose streams are all contiguous."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.instruction import Instruction
from lanefold.ir.ops import Op
from lanefold.ir.types import Type
from lanefold.llvm.spelling import overload, spell, spell_type
from lanefold.llvm.writer import Function
from lanefold.loops.aligned import AlignedLoop
from lanefold.loops.memory import Memory, advance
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
        self._leads: Mapping[Stream, int] = {}
        self._pinned: dict[Node, str] = {}
        self._planes: dict[tuple[ops.Table, int], str] = {}
        self._aligned: AlignedLoop | None = None
        self._inputs = self.function.module.alias_scope()

    def hoist(self) -> None:
        """Computes what is the same for every position, and hides it from LLVM where LLVM would
        trade our instruction for slower ones on seeing its operand."""
        function, schedule = self.function, self.schedule
        pinned: dict[Node, None] = {}
        for node in walk(schedule.roots):
            if not schedule.unroller.variance[node]:
                self.value(node)
            elif node.type.lanes > 1 and _is_chosen(node) and schedule.target.pin:
                pinned |= {arg: None for arg in node.args if arg.op is ops.CONST and arg.attr != 0}
        # A constant may have other users, such as shifts, that must see it.
        for node in pinned:
            hiding = f'asm "", "={schedule.target.pin},0"({function.typed(node)})'
            self._pinned[node] = function.emit(f"call {spell_type(node.type)} {hiding}")

    def value(self, root: Node) -> str:
        function, values = self.function, self.function.values
        for node in walk([root], values):
            if node.op is ops.LOAD:
                values[node] = self._load(node.attr, node.type)
            elif node.op is ops.LOOKUP:
                values[node] = self.memory.look_up(node, values[node.args[0]])
            else:
                hidden = self._pinned if _is_chosen(node) else {}
                operands = [hidden.get(arg) or values[arg] for arg in node.args]
                values[node] = spell(function, node, operands)
        return values[root]

    def _alignment(self, place: object) -> int:
        """The bytes of a register where it is known to be aligned, and else 0."""
        if not isinstance(place, Window) or place.stream not in self._leads:
            return 0
        size = self.schedule.target.register
        return 0 if (place.start + self._leads[place.stream]) % size else size

    def _load(self, place: Access | TablePart | Cell | Window, type: Type) -> str:
        """The scheduler may move an input's load above the stores of earlier rows."""
        placement = (
            self.schedule.geometry.placements.get(place.stream)
            if isinstance(place, Cell | Window)
            else None
        )
        scope = f", !alias.scope {self._inputs}" if placement and not placement.is_stored else ""
        return self.memory.load(type, self._address(place), self._alignment(place), scope)

    def write(self, place: Cell | Window, register: Node) -> None:
        value, scope = self.value(register), f", !noalias {self._inputs}"
        self.memory.store(register.type, value, self._address(place), self._alignment(place), scope)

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

    def point(
        self, starts: Mapping[Stream, str], x: str, leads: Mapping[Stream, int] | None = None
    ) -> None:
        """Makes position `x` the current one. With `leads`, each stream is known to be that many
        bytes past an aligned address."""
        self._leads = leads or {}
        self._pointers = {
            stream: {0: advance(self.function, start, x, stream.step * stream.size)}
            for stream, start in starts.items()
        }

    def combine(
        self, step: VectorStep, totals: Sequence[str], registers: Iterable[Node]
    ) -> list[str]:
        """The totals of a step's partials, after the next of `registers` for each."""
        return [
            spell(
                self.function,
                register.graph.apply(partial.combine, register, register),
                [total, self.value(register)],
            )
            for partial, total, register in zip(step.partials, totals, registers, strict=False)
        ]

    def scalars(self, streams: Mapping[Stream, Rows]) -> None:
        """The whole of a nest that has no loop to run across."""
        self.point({stream: rows.pointer for stream, rows in streams.items()}, "0")
        for cell, value, combine in self.schedule.outputs:
            self._store_scalar(cell, value.type, self.value(value), combine)

    def emit(self, streams: Mapping[Stream, Rows], height: str, width: str) -> None:
        """Each stream must hold at least a step's positions, even if `width` is less."""
        function, schedule = self.function, self.schedule
        self._strides = {stream: rows.stride for stream, rows in streams.items()}
        assert schedule.step
        if schedule.target.align and all(stream.step >= 0 for stream in streams):
            self._aligned = AlignedLoop(self, streams, width)
        spare = function.emit(f"sub i64 {width}, {schedule.step.positions}")
        last = function.external("llvm.smax.i64", "i64", [("i64", spare), ("i64", "0")])

        def starts(y: str) -> dict[Stream, str]:
            return {
                stream: advance(function, pointer, y, _times(function, stride, stream.row_step))
                for stream, (pointer, stride) in streams.items()
            }

        if schedule.last_step:
            blocks = function.emit(f"and i64 {height}, {-schedule.rows}")
            for rows, (first, stop) in {1: (blocks, height), schedule.rows: ("0", blocks)}.items():
                with (
                    function.when(function.emit(f"icmp slt i64 {first}, {stop}")),
                    function.loop(stop, rows, start=first) as y,
                ):
                    self._combining_rows(starts(y), rows, width, last)
        elif not self._aligned or schedule.rows == 1:
            with function.loop(height, schedule.rows) as y:
                rows_left = function.emit(f"sub i64 {height}, {y}")
                self._row_block(starts(y), schedule.rows, width, last, rows_left)
        else:
            # Packets fill up only in a block without exits, so the last rows overlap the others.
            lowest = function.emit(f"sub i64 {height}, {schedule.rows}")
            with (
                function.when(function.emit(f"icmp sge i64 {lowest}, 0")),
                function.loop(height, schedule.rows) as y,
            ):
                self._row_block(starts(_least(function, y, lowest)), schedule.rows, width, last)
            with (
                function.when(function.emit(f"icmp slt i64 {lowest}, 0")),
                function.loop(height) as y,
            ):
                self._row_block(starts(y), 1, width, last)

    def _run(self, step: VectorStep, row: int, totals: Sequence[str] = ()) -> list[str]:
        registers = [self.schedule.unroller.at(root, row) for root in step.roots]
        for register in registers[: len(step.writes)]:
            self.value(register)
        for (window, _), register in zip(step.writes, registers, strict=False):
            self.write(moved_down(window, row), register)
        return self.combine(step, totals, registers[len(step.writes) :])

    def _row_block(
        self, starts: Mapping[Stream, str], rows: int, width: str, last: str, rows_left: str = ""
    ) -> None:
        function, step = self.function, self.schedule.step
        assert step
        first = (
            self._aligned.emit(starts, []) if self._aligned and rows == self.schedule.rows else "0"
        )
        with (
            function.when(function.emit(f"icmp slt i64 {first}, {width}")),
            function.loop(width, step.positions, start=first, hot=True) as x,
        ):
            self.point(starts, _least(function, x, last))
            # Leaving between rows serves any height, and keeps LLVM from mixing the rows up.
            done = function.fresh("done")
            for row in range(rows):
                if row and rows_left:
                    function.branch(function.emit(f"icmp sgt i64 {rows_left}, {row}"), done)
                self._run(step, row)
            function.join(done)

    def _combining_rows(
        self, starts: Mapping[Stream, str], rows: int, width: str, last: str
    ) -> None:
        function, schedule = self.function, self.schedule
        step, last_step, mask = schedule.step, schedule.last_step, schedule.mask
        assert step and last_step and mask
        positions, count = step.positions, len(step.partials)
        partials = [
            each._replace(cell=moved_down(each.cell, row))
            for row in range(rows)
            for each in step.partials
        ]
        types = [spell_type(each.register.type) for each in partials]
        totals = [
            function.value(register.graph.const(register.type, identity(combine, register.type)))
            for _, register, combine in partials
        ]

        def run(step: VectorStep) -> None:
            for row in range(rows):
                own = slice(row * count, (row + 1) * count)
                totals[own] = self._run(step, row, totals[own])

        first = (
            self._aligned.emit(starts, totals) if self._aligned and rows == schedule.rows else "0"
        )
        whole = function.emit(f"and i64 {width}, {-positions}")
        with (
            function.when(function.emit(f"icmp slt i64 {first}, {whole}"), types, totals),
            function.loop(whole, positions, types, totals, start=first, hot=True) as x,
        ):
            self.point(starts, x)
            run(step)
        rest = function.emit(f"sub i64 {width}, {whole}")
        with function.when(function.emit(f"icmp ne i64 {rest}, 0"), types, totals):
            # The kept positions are the last of an overlapping step, or the first of a padded one.
            blank, ones = bytes(positions * mask.size), b"\xff" * (positions * mask.size)
            is_padded = function.emit(f"icmp eq i64 {whole}, 0")
            from_end = function.emit(f"sub i64 {2 * positions}, {rest}")
            skipped = function.emit(f"select i1 {is_padded}, i64 {from_end}, i64 {rest}")
            self.point(starts, last)
            pattern = function.module.constant(blank + ones + blank)
            self._pointers[mask] = {0: advance(function, pattern, skipped, mask.size)}
            run(last_step)

        self.point({stream: start for stream, start in starts.items() if not stream.step}, "0")
        values = [
            _reduced(function, total, each.register.type, each.combine)
            for each, total in zip(partials, totals, strict=True)
        ]
        for (cell, register, combine), value in zip(partials, values, strict=True):
            self._store_scalar(cell, register.type.element, value, combine)

    def _store_scalar(self, cell: Cell, type: Type, value: str, combine: Op | None) -> None:
        function, address = self.function, self._address(cell)
        if type.bytes < cell.stream.size:  # A sum that was taken in narrower lanes.
            type, narrow = Type(8 * cell.stream.size), type
            value = function.emit(f"sext {narrow} {value} to {type}")
        if combine:
            like = self.memory.index.graph.variable(type, cell)
            value = spell(
                function,
                like.graph.apply(combine, like, like),
                [self.memory.load(type, address), value],
            )
        self.memory.store(type, value, address)


def _reduced(function: Function, register: str, type: Type, combine: Op) -> str:
    if type.lanes == 1:
        return register
    # A float sum starts from a value, and goes in order unless it is told otherwise.
    name, scalar = f"llvm.vector.reduce.{combine.name}.{overload(type)}", spell_type(type.element)
    operands = [(scalar, "-0.0")] * type.is_float + [(spell_type(type), register)]
    return function.external(name, scalar, operands, " reassoc" * type.is_float)


def _is_chosen(node: Node) -> bool:
    """Whether LLVM would rewrite this operation if it saw a constant operand."""
    if isinstance(node.op, Instruction):
        return any(encoding.intrinsic for encoding in node.op.encodings.values())
    return node.op is ops.MUL and 8 < node.type.bits < 64


def _least(function: Function, a: str, b: str) -> str:
    word = function.module.word
    operands = [(word, function.to_word(each)) for each in (a, b)]
    return function.from_word(function.external(f"llvm.smin.{word}", word, operands))


def _times(function: Function, operand: str, factor: int) -> str | int:
    return factor and (operand if factor == 1 else function.emit(f"mul i64 {operand}, {factor}"))

"""Emits the loops over the rows of a tile whose streams are all contiguous."""

from __future__ import annotations

from collections.abc import Sequence

from lanefold.ir import ops
from lanefold.ir.ops import Op
from lanefold.ir.types import Type
from lanefold.llvm.spelling import overload, spell_type
from lanefold.llvm.writer import Function
from lanefold.loops.aligned import AlignedLoop
from lanefold.loops.copies import advance
from lanefold.loops.schedule import moved_down
from lanefold.loops.steps import StepEmitter, Streams
from lanefold.select.reductions import identity
from lanefold.select.step import Cell, Partial, VectorStep


class RowEmitter:
    """Each stream must hold at least a step's positions, even if `width` is less."""

    def __init__(self, steps: StepEmitter, streams: Streams, width: str) -> None:
        function, schedule = steps.function, steps.schedule
        assert schedule.step
        self.steps, self.function, self.schedule = steps, function, schedule
        self.step, self.streams, self.width = schedule.step, streams, width
        self.aligned = AlignedLoop(steps, streams, width) if schedule.is_aligning else None
        # Where a row's last step starts.
        self.last = function.excess(width, self.step.positions)

    def emit(self, height: str) -> None:
        if self.schedule.last_step:
            self._in_disjoint_blocks(height)
        elif self.aligned and self.schedule.rows > 1:
            self._in_overlapping_blocks(height)
        else:
            self._in_blocks_with_exits(height)

    def _in_disjoint_blocks(self, height: str) -> None:
        """A reduction must count each row once, so those left over go one by one."""
        function, block = self.function, self.schedule.rows
        whole = function.emit(f"and i64 {height}, {-block}")
        for rows, (first, stop) in {1: (whole, height), block: ("0", whole)}.items():
            with (
                function.when(function.emit(f"icmp slt i64 {first}, {stop}")),
                function.loop(stop, rows, start=first) as y,
            ):
                self._reduce(self._from_row(y), rows)

    def _in_overlapping_blocks(self, height: str) -> None:
        """Packets fill up only in a block without exits, so the last rows overlap the others."""
        function, block = self.function, self.schedule.rows
        lowest = function.emit(f"sub i64 {height}, {block}")
        with (
            function.when(function.emit(f"icmp sge i64 {lowest}, 0")),
            function.loop(height, block) as y,
        ):
            self._compute(self._from_row(_least(function, y, lowest)), block)
        with function.when(function.emit(f"icmp slt i64 {lowest}, 0")), function.loop(height) as y:
            self._compute(self._from_row(y), 1)

    def _in_blocks_with_exits(self, height: str) -> None:
        """Leaving between rows serves any height, and keeps LLVM from mixing the rows up."""
        function, block = self.function, self.schedule.rows
        with function.loop(height, block) as y:
            rows_left = function.emit(f"sub i64 {height}, {y}")
            self._compute(self._from_row(y), block, rows_left)

    def _from_row(self, y: str) -> Streams:
        function, moved = self.function, {}
        for stream, rows in self.streams.items():
            stride = _times(function, rows.stride, stream.row_step)
            moved[stream] = rows._replace(pointer=advance(function, rows.pointer, y, stride))
        return moved

    def _quick_part(self, streams: Streams, rows: int, totals: list[str]) -> str:
        """Runs an aligned or an unrolled loop, if there is one. Returns where that stopped."""
        if self.aligned and rows == self.schedule.rows:
            return self.aligned.emit(streams, totals)
        if self.schedule.repeats == 1:
            return "0"
        function, step = self.function, self.step
        span = self.schedule.repeats * step.positions
        whole = function.emit(f"and i64 {self.width}, {-span}")
        types = [spell_type(each.register.type) for each in step.partials]
        with (
            function.when(function.emit(f"icmp ne i64 {whole}, 0"), types, totals),
            function.loop(whole, span, types, totals, hot=True) as x,
        ):
            self.steps.move_to(streams, x)
            for first in range(0, span, step.positions):
                with function.scope():
                    totals[:] = self.steps.run(step.further(first), 0, totals)
                if self.schedule.target.fences_steps:
                    function.do('call void asm sideeffect "", ""()')
        return whole

    def _compute(self, streams: Streams, rows: int, rows_left: str = "") -> None:
        """Some rows, or as many of them as `rows_left` says if it is given."""
        function, width = self.function, self.width
        first = self._quick_part(streams, rows, [])
        with (
            function.when(function.emit(f"icmp slt i64 {first}, {width}")),
            function.loop(width, self.step.positions, start=first, hot=True) as x,
        ):
            self.steps.move_to(streams, _least(function, x, self.last))
            done = function.fresh("done")
            for row in range(rows):
                if row and rows_left:
                    function.branch(function.emit(f"icmp sgt i64 {rows_left}, {row}"), done)
                self.steps.run(self.step, row)
            function.join(done)

    def _reduce(self, streams: Streams, rows: int) -> None:
        """Some rows side by side, each with totals of its own."""
        function, steps, step = self.function, self.steps, self.step
        partials = [
            each._replace(cell=moved_down(each.cell, row))
            for row in range(rows)
            for each in step.partials
        ]
        types = [spell_type(each.register.type) for each in partials]
        totals = [
            function.value(register.graph.const(register.type, identity(combine, register.type)))
            for _, register, combine, _ in partials
        ]

        def run(step: VectorStep) -> None:
            for row in range(rows):
                own = step.partials_of(row)
                totals[own] = steps.run(step, row, totals[own])

        first = self._quick_part(streams, rows, totals)
        whole = function.emit(f"and i64 {self.width}, {-step.positions}")
        with (
            function.when(function.emit(f"icmp slt i64 {first}, {whole}"), types, totals),
            function.loop(whole, step.positions, types, totals, start=first, hot=True) as x,
        ):
            steps.move_to(streams, x)
            run(step)
        rest = function.emit(f"sub i64 {self.width}, {whole}")
        with function.when(function.emit(f"icmp ne i64 {rest}, 0"), types, totals):
            self._move_to_masked_end(streams, whole, rest)
            assert self.schedule.last_step
            run(self.schedule.last_step)

        steps.move_to({stream: each for stream, each in streams.items() if not stream.step})
        # Narrow lanes hold the sum of one row and no more, so rows stay apart.
        found = [
            each
            for own in (step.partials_of(row) for row in range(rows))
            for each in self._merged(partials[own], totals[own]).items()
        ]
        values = [_reduced(function, total, type, op) for (_, type, op), total in found]
        for ((cell, type, combine), _), value in zip(found, values, strict=True):
            steps.store_scalar(cell, type.element, value, combine)

    def _merged(
        self, partials: Sequence[Partial], totals: Sequence[str]
    ) -> dict[tuple[Cell, Type, Op], str]:
        """One total for each cell."""
        combined, merged = self.steps.memory.combined, dict[tuple[Cell, Type, Op], str]()
        for (cell, register, combine, shift), total in zip(partials, totals, strict=True):
            if shift:
                amount = self.function.value(register.graph.const(register.type, shift))
                total = combined(ops.SHL, register.type, total, amount)
            other = merged.get(key := (cell, register.type, combine))
            merged[key] = combined(combine, register.type, other, total) if other else total
        return merged

    def _move_to_masked_end(self, streams: Streams, whole: str, rest: str) -> None:
        """Keeps the last `rest` positions of an overlapping step, or the first of a padded one."""
        function, positions, mask = self.function, self.step.positions, self.schedule.mask
        assert mask
        is_padded = function.emit(f"icmp eq i64 {whole}, 0")
        from_end = function.emit(f"sub i64 {2 * positions}, {rest}")
        skipped = function.emit(f"select i1 {is_padded}, i64 {from_end}, i64 {rest}")
        self.steps.move_to(streams, self.last)
        blank, ones = bytes(positions * mask.size), b"\xff" * (positions * mask.size)
        pattern = function.module.constant(blank + ones + blank)
        self.steps.supply(mask, advance(function, pattern, skipped, mask.size))


def _reduced(function: Function, register: str, type: Type, combine: Op) -> str:
    if type.lanes == 1:
        return register
    # A float sum starts from a value, and goes in order unless it is told otherwise.
    name, scalar = f"llvm.vector.reduce.{combine.name}.{overload(type)}", spell_type(type.element)
    operands = [(scalar, "-0.0")] * type.is_float + [(spell_type(type), register)]
    return function.external(name, scalar, operands, " reassoc" * type.is_float)


def _least(function: Function, a: str, b: str) -> str:
    word = function.module.word
    operands = [(word, function.to_word(each)) for each in (a, b)]
    return function.from_word(function.external(f"llvm.smin.{word}", word, operands))


def _times(function: Function, operand: str, factor: int) -> str | int:
    return factor and (operand if factor == 1 else function.emit(f"mul i64 {operand}, {factor}"))

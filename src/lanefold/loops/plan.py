"""A program, optimized and selected for one target."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.llvm.writer import Function
from lanefold.loops.allocation import allocated
from lanefold.loops.bands import Interval, Part, Pipeline, totals_of, writes_apart
from lanefold.loops.indexing import Indexing
from lanefold.loops.jamming import jammed
from lanefold.loops.memory import Memory
from lanefold.loops.program import Access, Buffer, Check, Nest, Program, Role, Store
from lanefold.loops.schedule import Schedule
from lanefold.loops.small_tables import with_small_tables
from lanefold.loops.tasks import shared
from lanefold.loops.tiles import NestEmitter
from lanefold.rewrite.driver import Firing
from lanefold.select.gather import BYTE
from lanefold.select.target import Target

CHECK_FAILED, NO_MEMORY = 1, 2
_ROW_GRAIN, _POSITION_GRAIN = 8, 512
_MANY_PLANES = 16


def _count(buffer: Buffer) -> int:
    return math.prod(extent.attr for extent in buffer.shape)


def _out_of_memory(failed: str) -> str:
    return f"store atomic i8 {NO_MEMORY}, ptr {failed} unordered, align 1"


def _instructions(schedule: Schedule) -> Node:
    """About how many the whole nest takes."""
    index, varies = schedule.geometry.index, schedule.unroller.variance
    if schedule.step is None:
        return index.node(0)
    nodes = [node for node in walk(schedule.step.roots) if varies[node]]
    size = sum(n.type.lanes if n.op is ops.LOOKUP else schedule.size(n) for n in nodes)
    positions = index.product(index.volume(schedule.nest.extents), schedule.geometry.unit)
    steps = index.apply(ops.UDIV, positions, schedule.step.positions)
    return index.product(steps, size + len(schedule.step.roots))


def _emit_part(schedules: Sequence[Schedule], memory: Memory, *parts: Part) -> None:
    (*fillings, schedule), index = schedules, memory.index
    function, tables = memory.function, [each.nest.stores[0].access.buffer for each in fillings]
    own = {each: function.stack(_count(each) * each.dtype.itemsize) for each in tables}
    memory = memory.inside(function, {**memory.pointers, **own})
    with function.when(function.value(index.all(each.has_any(index) for each in parts))):
        for filling in fillings:
            NestEmitter(filling, memory).emit()
        NestEmitter(schedule, memory, parts).emit()


def _emit_shared(schedules: Sequence[Schedule], memory: Memory, most_threads: int) -> None:
    """Threads divide the first outer loop that is long. Without one, they divide the rows if they
    can, or else the positions, or an outer loop."""
    geometry, nest, index = schedules[-1].geometry, schedules[-1].nest, memory.index
    totals, loops = totals_of(nest), (geometry.down, geometry.across, *geometry.outer)
    free = [each for each in loops if each is not None and (totals or writes_apart(nest, each))]
    if not free or most_threads == 1:
        _emit_part(schedules, memory)
        return
    outer, chosen = [each for each in free if each in geometry.outer], index.node(free[0])
    total = nest.extents[free[0]]
    grain = index.node(
        {geometry.down: _ROW_GRAIN, geometry.across: _POSITION_GRAIN}.get(free[0], 1)
    )
    for loop in reversed(outer):
        is_long = index.apply(ops.SLE, _MANY_PLANES, nest.extents[loop])
        chosen, grain = index.choice(is_long, loop, chosen), index.choice(is_long, 1, grain)
        total = index.choice(is_long, nest.extents[loop], total)

    def part(loop: int, interval: Interval) -> Part:
        is_cut = index.apply(ops.EQ, chosen, loop) if outer else index.true
        first = index.choice(is_cut, interval.first, 0)
        return Part(loop, Interval(first, index.choice(is_cut, interval.stop, nest.extents[loop])))

    work = _instructions(schedules[-1])
    with shared(memory, total, grain, work, most_threads, totals) as (inner, interval):
        _emit_part(schedules, inner, *(part(loop, interval) for loop in sorted({free[0], *outer})))


class Plan:
    """`schedules` run in order, until one of the `checks` among them sets the byte `failed`.
    `log` has the rules that fired. With `in_bands`, the last nests may be a `pipeline`."""

    def __init__(self, program: Program, target: Target, *, in_bands: bool = False) -> None:
        self.program, self.target = program, target
        self.log: list[Firing] = []
        self.failed = Buffer("failed", Role.TEMPORARY, np.dtype(np.uint8), (), ())
        self.own = [self.failed]  # Buffers of a fixed size, which a CPU keeps on the stack.
        self.checks: set[Schedule] = set()
        if in_bands:
            program = replace(program, steps=[n for each in program.steps for n in jammed(each)])
        self.pipeline = Pipeline(program, in_bands=in_bands)
        self._before = [*filter(None, map(self._scheduled, self.pipeline.before))]
        self._banded = [*filter(None, map(self._scheduled, self.pipeline.nests))]
        self.schedules = [each for own in (*self._before, *self._banded) for each in own]

    def _scheduled(self, step: Nest | Check) -> list[Schedule]:
        """Those that fill its small tables, and its own. A check that cannot fail has none."""
        graph, target, is_check = self.program.graph, self.target, isinstance(step, Check)
        if isinstance(step, Check):
            failure = Store(Access(self.failed, ()), graph.resize(step.failed, 8), ops.OR)
            step = Nest(step.extents, [failure])
        *fillings, step = with_small_tables(step) if target.lookup or target.segments else [step]
        schedule = Schedule(step, graph, target, self.log)
        if is_check and schedule.outputs[0].value.constant == 0:
            return []
        self.own += [filling.stores[0].access.buffer for filling in fillings]
        schedules = [*(Schedule(nest, graph, target, self.log) for nest in fillings), schedule]
        for each in schedules:
            each.select()
        if is_check:
            self.checks.add(schedule)
        return schedules

    def emit(self, function: Function, pointers: Mapping[Buffer, str], most_threads: int) -> str:
        """Appends the work to `function`, which must know the variables, and returns an i8 that is
        0, `CHECK_FAILED` or `NO_MEMORY`. `pointers` are to the arguments and results."""
        index, failed = Indexing(self.program.graph), function.stack(1)
        whole = [each for each in self.program.temporaries if each not in self.pipeline.temporaries]
        function.do(f"store i8 0, ptr {failed}")
        with ExitStack() as scopes:
            shapes = {each: each.shape for each in whole}
            made = scopes.enter_context(allocated(function, shapes, _out_of_memory(failed)))
            pointers = {**pointers, **made, self.failed: failed}
            memory = Memory(function, index, pointers, bool(self.target.align))
            # A border is too little work for threads.
            loops = min(2, max((len(each.nest.extents) for each in self.schedules), default=0))
            for schedules in self._before:
                is_large = len(schedules[-1].nest.extents) >= loops
                _emit_shared(schedules, memory, most_threads if is_large else 1)
                if schedules[-1] in self.checks:
                    passed = function.emit(f"icmp eq i8 {memory.load(BYTE, failed)}, 0")
                    scopes.enter_context(function.when(passed))
            if self._banded:
                self._emit_pipeline(memory, most_threads if self.pipeline.is_parallel else 1)
        return memory.load(BYTE, failed)

    def _emit_pipeline(self, memory: Memory, most_threads: int) -> None:
        pipeline, index = self.pipeline, memory.index
        work = index.sum(*(_instructions(schedules[-1]) for schedules in self._banded))
        grain = index.node(_ROW_GRAIN if pipeline.has_tall_bands else 1)
        totals = {b: op for nest in pipeline.nests for b, op in totals_of(nest).items()}
        with shared(memory, pipeline.height, grain, work, most_threads, totals) as (memory, rows):
            function, count = memory.function, index.apply(ops.SUB, rows.stop, rows.first)
            with (
                function.when(function.value(index.apply(ops.SLT, 0, count))),
                function.loop(function.value(count), function.value(pipeline.band_height)) as done,
            ):
                first = index.sum(rows.first, memory.known(done))
                stop = index.apply(ops.SMIN, index.sum(first, pipeline.band_height), rows.stop)
                self._emit_band(memory, Interval(first, stop))

    def _emit_band(self, memory: Memory, band: Interval) -> None:
        function, index = memory.function, memory.index
        parts, held = self.pipeline.cut(band)
        shapes = {
            buffer: (index.apply(ops.SMAX, index.apply(ops.SUB, stop, first), 0), *buffer.shape[1:])
            for buffer, (first, stop) in held.items()
        }
        with allocated(function, shapes, _out_of_memory(memory.pointers[self.failed])) as starts:
            pointers = dict(memory.pointers)
            for buffer, start in starts.items():  # Row 0 is where it would be in the whole.
                skipped = index.product(index.product(held[buffer].first, -1), buffer.strides[0])
                pointers[buffer] = function.offset(start, function.value(skipped))
            for schedules, part in zip(self._banded, parts, strict=True):
                _emit_part(schedules, memory.inside(function, pointers), part)

    def evaluate(
        self, arrays: Mapping[Buffer, NDArray[Any]], variables: Mapping[Node, int]
    ) -> bool:
        """Does what the emitted code does, on the evaluator of the selected instructions."""
        from lanefold.loops.interpreter import Interpreter

        own = {each: np.zeros(_count(each), each.dtype) for each in self.own}
        for schedule in self.schedules:
            Interpreter(schedule, {**arrays, **own}, variables).run()
            if own[self.failed].any():
                return False
        return True

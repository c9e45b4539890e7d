"""A program, optimized and selected for one target."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.llvm.writer import Function
from lanefold.loops.indexing import Indexing
from lanefold.loops.memory import Memory
from lanefold.loops.program import Access, Buffer, Check, Nest, Program, Role, Store
from lanefold.loops.schedule import Schedule
from lanefold.loops.tiles import NestEmitter
from lanefold.loops.windows import with_small_tables
from lanefold.rewrite.driver import Firing
from lanefold.select.target import Target


def _count(buffer: Buffer) -> int:
    return math.prod(extent.attr for extent in buffer.shape)


class Plan:
    """`schedules` run in order, until one of the `checks` among them sets the byte `failed`.
    `log` has the rules that fired."""

    def __init__(self, program: Program, target: Target) -> None:
        self.program, self.target = program, target
        self.log: list[Firing] = []
        self.schedules: list[Schedule] = []
        self.failed = Buffer("failed", Role.TEMPORARY, np.dtype(np.uint8), (), ())
        self.own = [self.failed]  # Buffers of a fixed size, which a CPU keeps on the stack.
        self.checks: set[Schedule] = set()
        graph = program.graph
        for step in program.steps:
            is_check = isinstance(step, Check)
            if isinstance(step, Check):
                failure = Store(Access(self.failed, ()), graph.resize(step.failed, 8), ops.OR)
                step = Nest(step.extents, [failure])
            *fillings, step = (
                with_small_tables(step) if target.lookup or target.segments else [step]
            )
            schedule = Schedule(step, graph, target, self.log)
            if is_check and schedule.outputs[0].value.constant == 0:
                continue
            self.own += [filling.stores[0].access.buffer for filling in fillings]
            for each in [*(Schedule(nest, graph, target, self.log) for nest in fillings), schedule]:
                each.select()
                self.schedules.append(each)
            if is_check:
                self.checks.add(schedule)

    def emit(self, function: Function, pointers: Mapping[Buffer, str]) -> str:
        """Appends the work to `function`, which must know the variables, and returns an i1 that is
        true if no check failed. `pointers` are to the arguments, results and temporaries."""
        own = {each: function.stack(_count(each) * each.dtype.itemsize) for each in self.own}
        failed, pointers = own[self.failed], {**pointers, **own}
        memory = Memory(function, Indexing(self.program.graph), pointers, bool(self.target.align))

        def has_passed() -> str:
            return function.emit(f"icmp eq i8 {function.emit(f'load i8, ptr {failed}')}, 0")

        function.do(f"store i8 0, ptr {failed}")
        with ExitStack() as after_checks:
            for schedule in self.schedules:
                NestEmitter(schedule, memory).emit()
                if schedule in self.checks:
                    after_checks.enter_context(function.when(has_passed()))
        return has_passed()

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

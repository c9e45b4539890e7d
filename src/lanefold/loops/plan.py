"""A program, optimized and selected for one target."""

from __future__ import annotations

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
from lanefold.rewrite.driver import Firing
from lanefold.select.target import Target


class Plan:
    """`schedules` run in order; `log` has the rules that fired."""

    def __init__(self, program: Program, target: Target) -> None:
        self.program, self.target = program, target
        self.log: list[Firing] = []
        self.schedules: list[Schedule] = []
        self._failed = Buffer("failed", Role.TEMPORARY, np.dtype(np.uint8), (), ())
        self._checks: set[Schedule] = set()
        graph = program.graph
        for step in program.steps:
            is_check = isinstance(step, Check)
            if isinstance(step, Check):
                failure = Store(Access(self._failed, ()), graph.resize(step.failed, 8), ops.OR)
                step = Nest(step.extents, [failure])
            schedule = Schedule(step, graph, target, self.log)
            if is_check and schedule.outputs[0].value.constant == 0:
                continue
            schedule.select()
            self.schedules.append(schedule)
            if is_check:
                self._checks.add(schedule)

    def emit(self, function: Function, pointers: Mapping[Buffer, str]) -> str:
        """Appends the work to `function`, which must know the variables, and returns an i1 that is
        true if no check failed. `pointers` are to the arguments, results and temporaries."""
        failed = function.stack(1)
        pointers = {**pointers, self._failed: failed}
        memory = Memory(function, Indexing(self.program.graph), pointers, bool(self.target.align))

        def has_passed() -> str:
            return function.emit(f"icmp eq i8 {function.emit(f'load i8, ptr {failed}')}, 0")

        function.do(f"store i8 0, ptr {failed}")
        with ExitStack() as after_checks:
            for schedule in self.schedules:
                NestEmitter(schedule, memory).emit()
                if schedule in self._checks:
                    after_checks.enter_context(function.when(has_passed()))
        return has_passed()

    def evaluate(
        self, arrays: Mapping[Buffer, NDArray[Any]], variables: Mapping[Node, int]
    ) -> bool:
        """Does what the emitted code does, on the evaluator of the selected instructions."""
        from lanefold.loops.interpreter import Interpreter

        failed = np.zeros((), np.uint8)
        for schedule in self.schedules:
            Interpreter(schedule, {**arrays, self._failed: failed}, variables).run()
            if failed:
                return False
        return True

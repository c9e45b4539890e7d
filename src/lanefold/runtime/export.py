"""The C function around a kernel. Objects export it, and the JIT calls the same one.

It takes the arguments and then the results: arrays as pointers to `lanefold_array`, scalars by
value. If the first result has neither data nor strides, it only fills in the results' shapes.
"""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanefold.ir.graph import Node
from lanefold.llvm.codegen import new_module
from lanefold.llvm.cpu import Cpu
from lanefold.llvm.spelling import spell_constant, spell_type
from lanefold.llvm.writer import Function, Module
from lanefold.loops.plan import CHECK_FAILED, NO_MEMORY, Plan
from lanefold.loops.program import Buffer, Program, Scalar
from lanefold.runtime import variables

DATA, SHAPE, STRIDES = range(3)  # The fields of `lanefold_array`, a word each.


class Status(IntEnum):
    OK = 0
    BAD_SHAPE = 1
    BAD_VALUE = 2
    NO_MEMORY = 3


def load(function: Function, type: str, pointer: str, offset: int | str = 0) -> str:
    return function.emit(f"load {type}, ptr {function.offset(pointer, offset)}")


def store(function: Function, typed: str, pointer: str, offset: int = 0) -> None:
    function.do(f"store {typed}, ptr {function.offset(pointer, offset)}")


def _word_at(function: Function, pointer: str, number: int) -> str:
    return function.offset(pointer, number * function.module.convention.word // 8)


def _load_word(function: Function, pointer: str, number: int) -> str:
    """As an i64."""
    word = load(function, function.module.word, _word_at(function, pointer, number))
    return function.from_word(word)


def load_words(function: Function, pointer: str, count: int) -> list[str]:
    return [_load_word(function, pointer, number) for number in range(count)]


def _field(function: Function, descriptor: str, field: int) -> str:
    return load(function, "ptr", _word_at(function, descriptor, field))


def parameter_type(parameter: Buffer | Scalar) -> str:
    """C has no portable float16, so one is passed as its bits."""
    if isinstance(parameter, Buffer):
        return "ptr"
    return "i16" if parameter.dtype == np.float16 else spell_type(variables.scalar_type(parameter))


def span(array: NDArray[Any]) -> tuple[bytes, int]:
    """A copy of the memory that an array covers, and the offset in it of the first element."""
    low, high = np.lib.array_utils.byte_bounds(array)
    return (ctypes.string_at(low, high - low), array.ctypes.data - low) if array.size else (b"", 0)


def export(
    name: str,
    program: Program,
    plan: Plan,
    cpu: Cpu,
    fixed: Mapping[Buffer | Scalar, Any],
    most_threads: int,
) -> Module:
    """A module with the function `name`. The `fixed` parameters are compiled in."""
    graph, module = program.graph, new_module(cpu)
    passed = [*(p for p in program.parameters if p not in fixed), *program.results]
    function = module.function(name, "i32", [*map(parameter_type, passed)], exported=True)
    operands = dict(zip(passed, function.parameters, strict=True))

    pointers: dict[Buffer, str] = {}
    for node, bits in variables.patterns_of(graph, fixed).items():
        function.values[node] = spell_constant(graph.const(node.type, bits))
    for parameter in program.parameters:
        if isinstance(parameter, Scalar):
            if parameter not in fixed:
                node = variables.scalar_variable(graph, parameter)
                cast = (
                    f"{parameter_type(parameter)} {operands[parameter]} to {spell_type(node.type)}"
                )
                function.values[node] = function.emit(f"bitcast {cast}")
        elif parameter in fixed:
            data, start = span(fixed[parameter])
            pointers[parameter] = function.offset(module.constant(data), start)
        else:
            pointers[parameter] = _field(function, operands[parameter], DATA)
            _enter(function, variables.extents(graph, parameter), operands[parameter], SHAPE)
            _enter(function, variables.strides(graph, parameter), operands[parameter], STRIDES)

    for guard in program.guards:
        function.branch(function.value(guard), Status.BAD_SHAPE.name)
    _settle_shapes(function, {result: operands[result] for result in program.results})
    for result in program.results:
        pointers[result] = _field(function, operands[result], DATA)
        _enter(function, variables.strides(graph, result), operands[result], STRIDES)
    outcome = plan.emit(function, pointers, most_threads)
    for code, status in ((CHECK_FAILED, Status.BAD_VALUE), (NO_MEMORY, Status.NO_MEMORY)):
        function.branch(function.emit(f"icmp ne i8 {outcome}, {code}"), status.name)
    function.do(f"br label %{Status.OK.name}")
    for status in Status:
        function.start(status.name)
        function.do(f"ret i32 {status.value}")
    return module


def _enter(function: Function, nodes: Sequence[Node], descriptor: str, field: int) -> None:
    words = load_words(function, _field(function, descriptor, field), len(nodes))
    function.values.update(zip(nodes, words, strict=True))


def _settle_shapes(function: Function, results: Mapping[Buffer, str]) -> None:
    """Answers a query for the results' shapes, or else checks them."""
    extents = []
    for result, descriptor in results.items():
        shape = _field(function, descriptor, SHAPE)
        extents += [(function.value(n), shape, i) for i, n in enumerate(result.shape)]

    first, given = next(iter(results.values())), function.fresh("given")
    for field in (DATA, STRIDES):
        pointer = _field(function, first, field)
        function.branch(function.emit(f"icmp eq ptr {pointer}, null"), given)
    for extent, shape, axis in extents:
        word = f"{function.module.word} {function.to_word(extent)}"
        store(function, word, _word_at(function, shape, axis))
    function.do(f"br label %{Status.OK.name}")

    function.start(given)
    for extent, shape, axis in extents:
        same = function.emit(f"icmp eq i64 {_load_word(function, shape, axis)}, {extent}")
        function.branch(same, Status.BAD_SHAPE.name)

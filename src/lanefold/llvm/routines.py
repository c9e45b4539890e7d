"""The library functions that LLVM calls where a CPU lacks an instruction.

A module that has a private function of the same name needs no library.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence

from lanefold.ir import soft
from lanefold.ir.graph import Graph
from lanefold.ir.terms import Term, Value, Variable, build, cast
from lanefold.ir.types import Number, f16, f32, f64, i32, i64, u32, u64
from lanefold.llvm.spelling import spell_type
from lanefold.llvm.writer import Function, Module

_LIBM: dict[str, Callable[..., Term]] = {
    "fmod": soft.modulo,
    "floor": soft.floor,
    "ceil": soft.ceil,
    "trunc": soft.truncate,
    "roundeven": soft.round_to_even,
}
_HEXAGON: dict[str, tuple[Callable[..., Term], Number]] = {
    "divsi3": (soft.quotient, i32),
    "divdi3": (soft.quotient, i64),
    "udivsi3": (soft.quotient, u32),
    "udivdi3": (soft.quotient, u64),
    "modsi3": (soft.remainder, i32),
    "moddi3": (soft.remainder, i64),
    "umodsi3": (soft.remainder, u32),
    "umoddi3": (soft.remainder, u64),
    "adddf3": (soft.add, f64),
    "subdf3": (soft.subtract, f64),
    "muldf3": (soft.multiply, f64),
    "divdf3": (soft.divide, f64),
    "sqrtf": (soft.square_root, f32),
}
# For each name, the algorithm and the number of its operands.
ROUTINES = {
    **{name: (algorithm, f64) for name, algorithm in _LIBM.items()},
    **{f"{name}f": (algorithm, f32) for name, algorithm in _LIBM.items()},
    **{f"__hexagon_{name}": routine for name, routine in _HEXAGON.items()},
    "sqrt": (soft.square_root, f64),
    "__extendhfsf2": (soft.from_half, f16),
    "__truncsfhf2": (soft.to_half, f32),
}
FASTER_IN_LIBM = ("fmod", "fmodf")


def named_in(code: bytes) -> list[str]:
    """The routines that an object may call. Its table of symbols ends each name with a zero."""
    return [name for name in ROUTINES if name.encode() + b"\0" in code]


def define(module: Module, name: str) -> None:
    algorithm, number = ROUTINES[name]
    types = [spell_type(number.type())] * (len(inspect.signature(algorithm).parameters) - 1)
    function = Function(module, f"@{name}", "", types, exported=False)
    writer = _Writer(function)
    operands = [writer.variable(number, operand) for operand in function.parameters]
    result = writer.build(algorithm(writer.repeat, *operands)).node
    function.result = spell_type(result.type)
    function.do(f"ret {function.typed(result)}")
    module.functions.append(function)


def call(function: Function, name: str, operands: Sequence[str]) -> str:
    """For a back end that would not call the routine by itself."""
    module = function.module
    if not any(each.name == f"@{name}" for each in module.functions):
        define(module, name)
    return function.call(next(f for f in module.functions if f.name == f"@{name}"), operands)


class _Writer:
    """Appends terms to a function."""

    def __init__(self, function: Function) -> None:
        self.function, self.graph = function, Graph()
        self.bindings: dict[Term, Value] = {}

    def variable(self, number: Number, operand: str) -> Term:
        variable, node = Variable(operand, number), self.graph.variable(number.type(), operand)
        self.bindings[variable], self.function.values[node] = Value(node, number), operand
        return variable

    def build(self, term: Term) -> Value:
        return build(term, self.bindings)

    def operand(self, term: Term) -> str:
        return self.function.value(self.build(term).node)

    def repeat(
        self, count: Term, step: Callable[..., Sequence[Term]], *state: Term
    ) -> Sequence[Term]:
        numbers = [self.build(each).number for each in state]
        types = [spell_type(number.type()) for number in numbers]
        carried = [*map(self.operand, state)]
        with self.function.loop(self.operand(cast(i64, count)), 1, types, carried):
            carried[:] = map(self.operand, step(*map(self.variable, numbers, carried)))
        return [*map(self.variable, numbers, carried)]

"""Prints a ``Program`` as the explicit loops that one writes for Numba."""

from collections.abc import Callable

import numba
import numpy as np

from c_peer import OPERATORS
from program import Expr, Program, Statements, as_matrix

FUNCTIONS = {"minimum": "min", "maximum": "max", "absolute": "abs", "negative": "-", "invert": "~"}
INFIX = {**OPERATORS, "floor_divide": "//", "remainder": "%"}


class Scope(Statements):
    def statement(self, name: str, expr: Expr, value: str) -> str:
        """Numba widens to 64 bits, so each value is cast back to its dtype."""
        return f"{name} = {cast(expr.dtype)}({value})"

    def _sum(self, expr: Expr) -> str:
        total, inner, typed = f"sum{len(self.names)}", Scope("term"), cast(expr.dtype)
        term = inner.emit(expr.args[0])
        body = [*inner.lines, f"{total} = {typed}({total} + {term})"]
        self.lines += [f"{total} = {typed}(0)", "for r in range(nr):", *indented(body)]
        return total

    def _value(self, expr: Expr) -> str:
        match expr.op, *map(self.emit, expr.args):
            case ["const"]:
                return repr(expr.value)
            case ["load"]:
                return element(expr.value, *expr.index)
            case "lookup", a:
                return element(expr.value, 0, a)
            case "cast", a:
                is_float = expr.args[0].dtype.kind == "f"
                return f"np.int32({a})" if is_float and expr.dtype.itemsize < 4 else a
            case "where", condition, a, b:
                return f"{a} if {condition} else {b}"
            case op, a, b if op in INFIX:
                return f"{a} {INFIX[op]} {b}"
            case op, *args:
                return f"{FUNCTIONS.get(op, f'np.{op}')}({', '.join(args)})"


def cast(dtype: np.dtype) -> str:
    return "np.bool_" if dtype.kind == "b" else f"np.{dtype.name}"


def element(number: float, row: object, column: object) -> str:
    """Unsigned indices spare Numba's test for negative ones, which stops vectorization."""
    return f"p{number}[np.uintp({row}), np.uintp({column})]"


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def source(program: Program) -> str:
    out, body = len(program.inputs), []
    for dy, row in enumerate(program.block):
        scope = Scope("v")
        values = [scope.emit(expr) for expr in row]
        at = f"{len(program.block)} * y + {dy}"
        stores = [
            f"{element(out, at, f'{len(row)} * x + {i}')} = {v}" for i, v in enumerate(values)
        ]
        body += ["for x in range(nx):", *indented([*scope.lines, *stores])]
    parameters = ", ".join(f"p{number}" for number in range(out + 1))
    loops = indented(["for y in range(ny):", *indented(body)])
    return "\n".join([f"def loops({parameters}, ny, nx, nr):", *loops])


def call(program: Program, inputs: list[np.ndarray], out: np.ndarray) -> Callable[[], object]:
    names = {"np": np}
    exec(source(program), names)
    loops = numba.njit(names["loops"], error_model="numpy")
    matrices = [array.reshape(as_matrix(array.shape)) for array in (*inputs, out)]
    arguments = *matrices, *(program.extents[name] for name in "yxr")
    return lambda: loops(*arguments)

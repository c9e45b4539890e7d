"""Prints a ``Program`` as the fused C loops that a competent programmer would write."""

import math

import numpy as np

from program import Expr, Program

FLAGS = ("-O3", "-ffp-contract=off", "-fno-math-errno")
OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "left_shift": "<<",
    "right_shift": ">>", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=",
    "equal": "==", "not_equal": "!=",
}  # fmt: skip
BUILTINS = {"absolute": "abs", "rint": "roundeven", "floor": "floor", "sqrt": "sqrt"}

TEMPLATE = """\
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
typedef struct {{ void *data; ptrdiff_t rows, stride; }} Matrix;

__attribute__((noinline))
static void loops({parameters}, ptrdiff_t ny, ptrdiff_t nx, ptrdiff_t nr) {{
for (ptrdiff_t y = 0; y < ny; y++) {{
{body}
}}
}}

int run(void **args) {{
Matrix **m = (Matrix **)args;
const ptrdiff_t *extents = args[{count}];
loops({arguments}, extents[0], extents[1], extents[2]);
return 0;
}}
"""


def c_type(dtype: np.dtype) -> str:
    special = {"float32": "float", "float64": "double", "bool": "bool"}
    return special.get(dtype.name, f"{dtype.name}_t")


def literal(expr: Expr) -> str:
    if expr.dtype.kind != "f":
        return f"{int(expr.value) % 2**64}ull" if abs(expr.value) >= 2**63 else str(int(expr.value))
    if math.isfinite(expr.value):
        return float(expr.value).hex()
    return f"{np.sign(np.nan_to_num(expr.value))} / 0.0"


class Scope:
    """Straight-line statements, one typed variable for each distinct expression."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.lines: list[str] = []
        self.names: dict[Expr, str] = {}

    def emit(self, expr: Expr) -> str:
        if expr not in self.names:
            value = self._sum(expr) if expr.op == "sum" else self._value(expr)
            self.names[expr] = f"{self.prefix}{len(self.names)}"
            self.lines.append(f"const {c_type(expr.dtype)} {self.names[expr]} = {value};")
        return self.names[expr]

    def _sum(self, expr: Expr) -> str:
        total, inner = f"sum{len(self.names)}", Scope("term")
        term = inner.emit(expr.args[0])
        self.lines += [f"{c_type(expr.dtype)} {total} = 0;", "for (ptrdiff_t r = 0; r < nr; r++) {"]
        self.lines += [*inner.lines, f"{total} += {term};", "}"]
        return total

    def _value(self, expr: Expr) -> str:
        args, kind = [self.emit(arg) for arg in expr.args], expr.dtype.kind
        match expr.op, *args:
            case ["const"]:
                return literal(expr)
            case ["load"]:
                row, column = expr.index
                return f"p{expr.value}[({row}) * stride{expr.value} + {column}]"
            case "lookup", a:
                return f"p{expr.value}[{a}]"
            case "cast", a:
                via_int32 = (
                    expr.args[0].dtype.kind == "f" and kind in "iu" and expr.dtype.itemsize < 4
                )
                return f"(int32_t){a}" if via_int32 else a
            case "where", condition, a, b:
                return f"{condition} ? {a} : {b}"
            case "negative", a:
                return f"-{a}"
            case "invert", a:
                return f"!{a}" if kind == "b" else f"~{a}"
            case "absolute", a if kind in "ub":
                return a
            case "absolute", a if expr.dtype == np.int32:
                return f"__builtin_abs({a})"
            case op, a:
                return f"__builtin_elementwise_{BUILTINS[op]}({a})"
            case "minimum" | "maximum", a, b if kind in "iu" and expr.dtype.itemsize < 4:
                # With ?: the promotion to int keeps min/max networks in 32-bit lanes.
                return f"__builtin_elementwise_{expr.op[:3]}({a}, {b})"
            case "minimum" | "maximum", a, b:
                return f"{a} {'<' if expr.op == 'minimum' else '>'} {b} ? {a} : {b}"
            case "floor_divide" | "remainder", a, b:
                quotient = expr.op == "floor_divide"
                value = f"{a} / {b}" if quotient else f"{a} % {b}"
                if expr.args[0].bounds[0] < 0:  # C rounds towards zero, NumPy down.
                    value += f" - ({a} % {b} < 0)" if quotient else f" + ({a} % {b} < 0) * {b}"
                return value if expr.args[1].bounds[0] > 0 else f"{b} ? {value} : 0"
        return f"{args[0]} {OPERATORS[expr.op]} {args[1]}"


def source(program: Program) -> str:
    """C source of ``int run(void **args)``: the inputs, the output, then the extents."""
    out = len(program.inputs)
    body = []
    # One output row for each inner loop: clang gives up vectorizing a loop that writes two.
    for dy, row in enumerate(program.block):
        scope = Scope("v")
        values = [scope.emit(expr) for expr in row]
        start = f"({len(program.block)} * y + {dy}) * stride{out} + {len(row)} * x"
        stores = [f"p{out}[{start} + {dx}] = {value};" for dx, value in enumerate(values)]
        body += ["for (ptrdiff_t x = 0; x < nx; x++) {", *scope.lines, *stores, "}"]
    types = [f"const {c_type(dtype)}" for dtype in program.inputs] + [c_type(program.output)]
    return TEMPLATE.format(
        parameters=", ".join(
            f"{t} *restrict p{i}, ptrdiff_t stride{i}" for i, t in enumerate(types)
        ),
        arguments=", ".join(f"m[{i}]->data, m[{i}]->stride" for i in range(len(types))),
        count=len(types),
        body="\n".join(body),
    )

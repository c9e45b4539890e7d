"""Writes scalar nodes as C, for a header that works out sizes and guards by itself.

Every value is its bits in a `uint64_t`.
"""

from __future__ import annotations

from collections.abc import Mapping

from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.definitions import lower
from lanefold.ir.graph import Node, transform, walk
from lanefold.rewrite.fold import fold_literals

# `a` is an operand's bits, `s` those as a signed number, and `r` as a real one. Nothing here is
# undefined in C, even where LLVM's result is poison, since a guard may have yet to refuse it.
_INTEGERS = {
    **{op: f"{{a0}} {sign} {{a1}}" for op, sign in [
        (ops.ADD, "+"), (ops.SUB, "-"), (ops.MUL, "*"), (ops.AND, "&"), (ops.OR, "|"),
        (ops.XOR, "^"), (ops.EQ, "=="), (ops.NE, "!="), (ops.ULT, "<"), (ops.ULE, "<="),
    ]},
    ops.SLT: "{s0} < {s1}",
    ops.SLE: "{s0} <= {s1}",
    ops.UMIN: "{a0} < {a1} ? {a0} : {a1}",
    ops.UMAX: "{a0} < {a1} ? {a1} : {a0}",
    ops.SMIN: "{s0} < {s1} ? {a0} : {a1}",
    ops.SMAX: "{s0} < {s1} ? {a1} : {a0}",
    ops.SHL: "{a0} << ({a1} & 63)",
    ops.LSHR: "{a0} >> ({a1} & 63)",
    ops.ASHR: "(uint64_t)({s0} >> ({a1} & 63))",
    ops.UDIV: "lanefold_quotient({a0}, {a1})",
    ops.UREM: "{a0} - {a1} * lanefold_quotient({a0}, {a1})",
    ops.SDIV: "lanefold_signed_quotient({s0}, {s1})",
    ops.SREM: "{a0} - {a1} * lanefold_signed_quotient({s0}, {s1})",
    ops.ABS: "{s0} < 0 ? 0 - {a0} : {a0}",
    ops.CTPOP: "lanefold_ones({a0})",
    ops.SELECT: "{a0} ? {a1} : {a2}",
    ops.SEXT: "(uint64_t){s0}",
    **dict.fromkeys([ops.FREEZE, ops.TRUNC, ops.ZEXT, ops.BITCAST], "{a0}"),
    ops.FNEG: "{a0} ^ {sign}",
    ops.FABS: "{a0} & ~{sign}",
    ops.COPYSIGN: "({a0} & ~{sign}) | ({a1} & {sign})",
    ops.OEQ: "{r0} == {r1}",
    ops.UNE: "{r0} != {r1}",
    ops.OLT: "{r0} < {r1}",
    ops.OLE: "{r0} <= {r1}",
    ops.UNO: "isunordered({r0}, {r1}) != 0",
    ops.FPTOSI: "fabs({r0}) < 9223372036854775808.0 ? (uint64_t)(int64_t){r0} : {sign}",
    ops.FPTOUI: "{r0} > 0 && {r0} < 18446744073709551616.0 ? (uint64_t){r0} : 0",
}  # fmt: skip
# A double is so much wider than a float that rounding twice does no harm to the exact ones.
_REALS = {
    ops.FADD: "{r0} + {r1}",
    ops.FSUB: "{r0} - {r1}",
    ops.FMUL: "{r0} * {r1}",
    ops.FDIV: "{r0} / {r1}",
    ops.FREM: "fmod({r0}, {r1})",
    ops.SQRT: "sqrt({r0})",
    ops.FLOOR: "floor({r0})",
    ops.CEIL: "ceil({r0})",
    ops.FTRUNC: "trunc({r0})",
    ops.RINT: "rint({r0})",
    ops.EXP2: "exp2({r0})",
    ops.LOG2: "log2({r0})",
    ops.POW: "pow({r0}, {r1})",
    ops.FMA: "fma({r0}, {r1}, {r2})",
    ops.FPEXT: "{r0}",
    ops.FPTRUNC: "{r0}",
    ops.SITOFP: "({real}){s0}",
    ops.UITOFP: "({real}){a0}",
}

INTEGER_HELPERS = """\
#ifndef LANEFOLD_INTEGERS
#define LANEFOLD_INTEGERS
static inline int64_t lanefold_signed(uint64_t a, int bits)
{
    return (int64_t)(a << (64 - bits)) >> (64 - bits);
}

static inline uint64_t lanefold_quotient(uint64_t a, uint64_t b) { return b ? a / b : 0; }

static inline uint64_t lanefold_signed_quotient(int64_t a, int64_t b)
{
    return b == -1 ? 0 - (uint64_t)a : b ? (uint64_t)(a / b) : 0;
}

static inline uint64_t lanefold_ones(uint64_t a) { return a ? 1 + lanefold_ones(a & (a - 1)) : 0; }
#endif
"""
FLOAT_HELPERS = """\
#ifndef LANEFOLD_FLOATS
#define LANEFOLD_FLOATS
#include <math.h>
#include <string.h>

static inline double lanefold_real16(uint64_t a)
{
    const int exponent = (int)(a >> 10 & 31), fraction = (int)(a & 1023);
    const double x = exponent == 31 ? (double)(fraction ? NAN : INFINITY)
                     : exponent     ? ldexp(1024.0 + fraction, exponent - 25)
                                    : ldexp(1.0 * fraction, -24);
    return a >> 15 ? -x : x;
}

static inline uint64_t lanefold_bits16(double x)
{
    const uint64_t sign = signbit(x) ? 0x8000 : 0;
    int exponent;
    if (!(fabs(x) < 65520)) return sign | (isnan(x) ? 0x7e00 : 0x7c00);
    frexp(fmax(fabs(x), 1.0 / 16384), &exponent);
    return sign | (uint64_t)(1024 * (exponent + 13) + rint(ldexp(fabs(x), 11 - exponent)));
}

/* `volatile` keeps a product and a sum from being fused. */
#define LANEFOLD_CONVERSIONS(real, n) \\
    static inline double lanefold_real##n(uint64_t a) \\
    { \\
        const volatile uint##n##_t kept = (uint##n##_t)a; \\
        const uint##n##_t bits = kept; \\
        real x; \\
        memcpy(&x, &bits, sizeof x); \\
        return x; \\
    } \\
    static inline uint64_t lanefold_bits##n(double wide) \\
    { \\
        const real x = (real)wide; \\
        uint##n##_t bits; \\
        memcpy(&bits, &x, sizeof bits); \\
        return bits; \\
    }
LANEFOLD_CONVERSIONS(float, 32)
LANEFOLD_CONVERSIONS(double, 64)
#endif
"""


def literal(bits: int) -> str:
    return f"{bits}u" if bits < 1 << 16 else f"UINT64_C({bits:#x})"


def _folded(node: Node) -> Node:
    """C compilers warn of a comparison with itself."""
    if node.op in ops.INTEGER_COMPARISONS and node.args[0] is node.args[1]:
        return node.graph.const(node.type, int(node.op in (ops.EQ, ops.ULE, ops.SLE)))
    return fold_literals(node)


class Arithmetic:
    """The body of one C function. `variables` has an expression for the bits of each."""

    def __init__(self, variables: Mapping[Node, str]) -> None:
        self.lines: list[str] = []
        self._variables = variables
        self._names: dict[Node, str] = {}

    def value(self, root: Node) -> str:
        """An expression for a node's bits, after the definitions that it still lacks."""
        (root,) = transform(lower([root], keep=lambda _: False), _folded)
        for node in walk([root], self._names):
            if node.constant is not None:
                self._names[node] = literal(node.constant)
            else:
                self._names[node] = name = f"lanefold_{len(self._names)}"
                self.lines.append(f"const uint64_t {name} = {self._expression(node)};")
        return self._names[root]

    def _expression(self, node: Node) -> str:
        type = node.type
        if node.op is ops.VARIABLE:
            return self._variables[node]
        if node.op not in _INTEGERS and node.op not in _REALS:
            raise UnsupportedError(
                f"the function branches on, or takes a size from, the {node.op} of a scalar "
                "argument, which a launch cannot work out\nPass the result as an argument instead."
            )
        fields = {
            "sign": f"(UINT64_C(1) << {type.bits - 1})",
            "real": "float" if type.bits == 32 else "double",
        }
        for i, arg in enumerate(node.args):
            name, bits = self._names[arg], arg.type.bits
            fields[f"a{i}"] = f"(uint64_t){name}" if name[0].isdigit() and not i else name
            fields[f"s{i}"] = (
                f"(int64_t){name}" if bits == 64 else f"lanefold_signed({name}, {bits})"
            )
            fields[f"r{i}"] = f"lanefold_real{bits}({name})"
        if node.op in _REALS:
            return f"lanefold_bits{type.bits}({_REALS[node.op].format(**fields)})"
        text = _INTEGERS[node.op].format(**fields)
        is_whole = type.bits == 64 or node.op in (*ops.COMPARISONS, ops.AND, ops.SELECT)
        return text if is_whole else f"({text}) & {literal(type.mask)}"

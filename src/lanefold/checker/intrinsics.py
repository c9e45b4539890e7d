"""Generic intrinsics that the optimizer never makes, and so has no operation for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from lanefold.checker.floats import is_class
from lanefold.checker.formulas import Formulas
from lanefold.checker.values import Value
from lanefold.ir import ops
from lanefold.ir.evaluate import nearest_double
from lanefold.ir.graph import Node
from lanefold.ir.ops import Op
from lanefold.ir.types import Number, Type, float_pattern, to_signed


def _with_overflow(op: Op, signed: bool, f: Formulas, type: Type, a: Node, b: Node) -> list[Node]:
    wide = 2 * type.bits if op is ops.MUL else type.bits + 1
    exact = f.apply(op, f.resize(a, wide, signed), f.resize(b, wide, signed))
    wrapped = f.apply(op, a, b)
    return [wrapped, f.apply(ops.NE, exact, f.resize(f.resize(exact, type.bits), wide, signed))]


def _clamped(f: Formulas, wide: Node, number: Number) -> Node:
    if number.signed:
        wide = f.apply(ops.SMAX, wide, number.lowest)
    return f.resize(
        f.apply(ops.SMIN if number.signed else ops.UMIN, wide, number.highest), number.bits
    )


def _shift_saturating(signed: bool, f: Formulas, type: Type, a: Node, n: Node) -> list[Node]:
    exact = f.apply(ops.SHL, f.resize(a, 2 * type.bits, signed), f.resize(n, 2 * type.bits))
    return [
        f.taint(_clamped(f, exact, Number.integer(type.bits, signed)), [f.apply(ops.SHL, a, n)])
    ]


def _fixed_product(
    signed: bool, f: Formulas, type: Type, a: Node, b: Node, point: Node, rounds_up: Node
) -> list[Node]:
    exact = f.apply(ops.MUL, *(f.resize(each, 2 * type.bits, signed) for each in (a, b)))
    raised = f.select(rounds_up, f.apply(ops.ADD, exact, (1 << point.attr) - 1), exact)
    scaled = f.apply(ops.ASHR if signed else ops.LSHR, raised, point.attr)
    return [_clamped(f, scaled, Number.integer(type.bits, signed))]


def _three_way(less: Op, f: Formulas, type: Type, a: Node, b: Node) -> list[Node]:
    above, below = (f.resize(f.apply(less, x, y), type.bits) for x, y in ((b, a), (a, b)))
    return [f.apply(ops.SUB, above, below)]


def _to_integer_saturating(signed: bool, f: Formulas, type: Type, x: Node) -> list[Node]:
    number, double = Number.integer(type.bits, signed), Type(64, 1, True)
    x = x if x.type == double else f.make(ops.FPEXT, double, [x])
    bounds = (nearest_double(bound) for bound in (number.lowest, number.highest + 1))
    low, beyond = (f.const(double, float_pattern(bound, 64)) for bound in bounds)
    result = f.make(ops.FPTOSI if signed else ops.FPTOUI, type, [x])
    result = f.select(f.apply(ops.OLE, x, low), f.const(type, number.lowest), result)
    result = f.select(f.apply(ops.OLE, beyond, x), f.const(type, number.highest), result)
    return [f.select(f.apply(ops.UNO, x, x), f.const(type, 0), result)]


# One lane of each member of the result, from the type of the first and a lane of each operand.
LANEWISE: dict[str, Callable[..., Sequence[Node]]] = {
    "is.fpclass": lambda f, type, x, classes: [is_class(f, x, classes.attr)],
    "scmp": partial(_three_way, ops.SLT),
    "ucmp": partial(_three_way, ops.ULT),
}
for _sign, _signed in (("u", False), ("s", True)):
    LANEWISE[f"{_sign}shl.sat"] = partial(_shift_saturating, _signed)
    LANEWISE[f"fpto{_sign}i.sat"] = partial(_to_integer_saturating, _signed)
    LANEWISE[f"{_sign}mul.fix.sat"] = partial(_fixed_product, _signed)
    for _op in (ops.ADD, ops.SUB, ops.MUL):
        LANEWISE[f"{_sign}{_op}.with.overflow"] = partial(_with_overflow, _op, _signed)
# Each lane of these takes one more operand, which is the direction that it chose.
ROUNDED_EITHER_WAY = ("smul.fix.sat", "umul.fix.sat")


def _number(index: Value) -> int:
    return to_signed(index[0].bits.attr, index[0].bits.type.bits)


MOVES: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(["expect", "expect.with.probability", "ssa.copy"], lambda x, *_: x),
    "vector.reverse": lambda x: x[::-1],
    "vector.insert": lambda x, part, i: x[: _number(i)] + part + x[_number(i) + len(part) :],
    "vector.interleave2": lambda a, b: [lane for pair in zip(a, b, strict=True) for lane in pair],
    "vector.deinterleave2": lambda x: x[::2] + x[1::2],
}

# All that is known of these is that each lane of the result depends on that lane alone.
UNKNOWN_LANEWISE = frozenset(
    [
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "atan2",
        "sinh",
        "cosh",
        "tanh",
        "exp",
        "exp2",
        "exp10",
        "log",
        "log2",
        "log10",
        "pow",
        "powi",
        "ldexp",
        "round",
        "lround",
        "llround",
        "lrint",
        "llrint",
        "smul.fix",
        "umul.fix",
    ]
)

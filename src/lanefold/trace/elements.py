"""What NumPy's casts and ufuncs do to one element, as total operations."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from lanefold.ir import terms
from lanefold.ir.fixed_point import floor_divide, floor_modulo
from lanefold.ir.graph import Node
from lanefold.ir.terms import (
    Term,
    Value,
    Variable,
    build,
    cast,
    copysign,
    like,
    reinterpret,
    select,
    signed,
    unordered,
    unsigned,
    width,
)
from lanefold.ir.types import Number, Type, f16, f32, f64, i32, i64, u8, u32, u64

Formula: TypeAlias = Callable[..., Term]


def instantiate(formula: Formula, *numbers: Number) -> Callable[..., Node]:
    """The formula as a function of nodes."""
    variables = [Variable(f"x{i}") for i in range(len(numbers))]
    term = formula(*variables)
    return lambda *nodes: (
        build(term, dict(zip(variables, map(Value, nodes, numbers), strict=True))).node
    )


def _round_to_odd(x: Term) -> Term:
    """An f32 that rounds to the same f16 as the f64 `x`. x86 has no such direct conversion."""
    nearest = cast(f32, x)
    back, bits = cast(f64, nearest), reinterpret(u32, nearest)
    towards_zero = bits - cast(u32, abs(x) < abs(back))
    return reinterpret(f32, towards_zero | cast(u32, back != x))


def _converted(x: Term, old: Number, new: Number) -> Term:
    if new.bits == 1:
        return x != 0
    if old == f16:
        x = cast(f32, x)
    if new == f16:
        x = _round_to_odd(x) if old == f64 else cast(f32, x)
    if old.kind == "f" and new.kind != "f":
        # As C compilers do on x86, so that a value a little out of range wraps as in NumPy.
        x = terms.freeze(cast(i32 if new.bits < 32 else i64 if new == u32 else new, x))
    return cast(new, x)


@cache
def _conversion(old: Number, new: Number) -> Callable[..., Node]:
    return instantiate(lambda x: _converted(x, old, new), old)


def convert(node: Node, old: np.dtype[Any], new: np.dtype[Any]) -> Node:
    return node if old == new else _conversion(Number.of(old), Number.of(new))(node)


def memory_type(dtype: np.dtype[Any]) -> Type:
    """A bool takes a byte there."""
    return Type(8 * dtype.itemsize, 1, dtype.kind == "f")


def from_memory(node: Node, dtype: np.dtype[Any]) -> Node:
    return convert(node, np.dtype(np.uint8), dtype) if dtype.kind == "b" else node


def to_memory(node: Node, dtype: np.dtype[Any]) -> Node:
    return node.graph.resize(node, 8) if dtype.kind == "b" else node


def _same(x: Term) -> Term:
    return x


def _never(x: Term) -> Term:
    return x != x


def _is_nan(x: Term) -> Term:
    return unordered(x, x)


def _left_shift(x: Term, n: Term) -> Term:
    return select(cast(unsigned, n) < cast(unsigned, width(x)), x << n, 0)


def _signed_right_shift(x: Term, n: Term) -> Term:
    return x >> terms.minimum(cast(unsigned, n), cast(unsigned, width(x) - 1))


def _unsigned_right_shift(x: Term, n: Term) -> Term:
    return select(n < width(x), x >> n, 0)


def _truncated_modulo(a: Term, b: Term) -> Term:
    magnitude = floor_modulo(cast(unsigned, abs(a)), cast(unsigned, abs(b)))
    return cast(signed, select(a < 0, -magnitude, magnitude))


def _wrong_side(rest: Term, b: Term) -> Term:
    return (rest != 0) & ((b < 0) ^ (rest < 0))


def _float_modulo(a: Term, b: Term) -> Term:
    rest = a % b
    return select(rest == 0, copysign(like(b, 0), b), select(_wrong_side(rest, b), rest + b, rest))


def _float_floor_divide(a: Term, b: Term) -> Term:
    rest = a % b
    exact = (a - rest) / b
    exact = select(_wrong_side(rest, b), exact - 1, exact)
    whole = terms.floor(exact)
    whole = select(exact - whole > 0.5, whole + 1, whole)
    return select(b == 0, a / b, select(exact == 0, copysign(like(a, 0), a / b), whole))


def _float_sign(x: Term) -> Term:
    return select(x > 0, 1, select(x < 0, -1, select(x == 0, 0, x)))


def power(x: Term, exponent: int) -> Term:
    """By repeated squaring, for an exponent from 0 up."""
    if exponent < 2:
        return x if exponent else like(x, 1)
    root = power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def variable_power(x: Term, exponent: Term, bits: int) -> Term:
    result = like(x, 1)
    for bit in range(bits):
        result, x = select((exponent >> bit) & 1 != 0, result * x, result), x * x
    return result


def _elementary(name: str, x: Term) -> Term:
    from lanefold.ir import elementary  # Few kernels need it.

    function: Formula = getattr(elementary, name)
    return function(x)


COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}

# NumPy's bits for these depend on its library and on the CPU.
APPROXIMATE: dict[str, Formula] = {
    **{n: partial(_elementary, n) for n in ("exp", "expm1", "log", "log10", "log1p", "tanh")},
    "exp2": terms.exp2,
    "log2": terms.log2,
    "power": terms.power,
    "float_power": terms.power,
}

# For each ufunc, its formula for the kinds of dtype that NumPy's loop may have.
FORMULAS: dict[str, dict[str, Formula]] = {
    "add": {"b": operator.or_, "uif": operator.add},
    "subtract": {"uif": operator.sub},
    "multiply": {"b": operator.and_, "uif": operator.mul},
    "divide": {"f": operator.truediv},
    "floor_divide": {"ui": floor_divide, "f": _float_floor_divide},
    "remainder": {"ui": floor_modulo, "f": _float_modulo},
    "fmod": {"u": floor_modulo, "i": _truncated_modulo, "f": operator.mod},
    "negative": {"uif": operator.neg},
    "positive": {"uif": _same},
    "absolute": {"buif": abs},
    "fabs": {"f": abs},
    "square": {"uif": lambda x: x * x},
    "reciprocal": {"f": lambda x: 1 / x},
    "sqrt": {"f": terms.sqrt},
    "sign": {
        "u": lambda x: terms.minimum(x, 1),
        "i": lambda x: terms.maximum(terms.minimum(x, 1), -1),
        "f": _float_sign,
    },
    "heaviside": {"f": lambda x, middle: select(x == 0, middle, select(x < 0, 0, _float_sign(x)))},
    **{name: {"f": lambda x: x * (like(x, np.pi) / 180)} for name in ("deg2rad", "radians")},
    **{name: {"f": lambda x: x * (180 / like(x, np.pi))} for name in ("rad2deg", "degrees")},
    "copysign": {"f": copysign},
    "signbit": {"f": lambda x: reinterpret(signed, x) < 0},
    "rint": {"f": terms.rint},
    "floor": {"bui": _same, "f": terms.floor},
    "ceil": {"bui": _same, "f": terms.ceil},
    "trunc": {"bui": _same, "f": terms.truncate},
    "isnan": {"bui": _never, "f": _is_nan},
    "isinf": {"bui": _never, "f": lambda x: abs(x) == np.inf},
    "isfinite": {"bui": lambda x: x == x, "f": lambda x: abs(x) < np.inf},
    "bitwise_and": {"bui": operator.and_},
    "bitwise_or": {"bui": operator.or_},
    "bitwise_xor": {"bui": operator.xor},
    "invert": {"bui": operator.invert},
    "bitwise_count": {"ui": lambda x: cast(u8, terms.count_ones(abs(x)))},
    "left_shift": {"ui": _left_shift},
    "right_shift": {"u": _unsigned_right_shift, "i": _signed_right_shift},
    "logical_and": {"b": operator.and_, "uif": lambda a, b: (a != 0) & (b != 0)},
    "logical_or": {"b": operator.or_, "uif": lambda a, b: (a != 0) | (b != 0)},
    "logical_xor": {"b": operator.xor, "uif": lambda a, b: (a != 0) ^ (b != 0)},
    "logical_not": {"b": operator.invert, "uif": lambda x: x == 0},
    "minimum": {"b": operator.and_, "ui": terms.minimum},
    "maximum": {"b": operator.or_, "ui": terms.maximum},
    "fmin": {
        "b": operator.and_,
        "ui": terms.minimum,
        "f": lambda a, b: select((b < a) | _is_nan(a), b, a),
    },
    "fmax": {
        "b": operator.or_,
        "ui": terms.maximum,
        "f": lambda a, b: select((b > a) | _is_nan(a), b, a),
    },
    **{name: {"buif": compare} for name, compare in COMPARISONS.items()},
    **{name: {"f": formula} for name, formula in APPROXIMATE.items()},
}


def through_single(formula: Formula, returns_half: bool) -> Formula:
    """NumPy computes with float16 in float32."""

    def widened(*operands: Term) -> Term:
        result = formula(*[cast(f32, x) for x in operands])
        return cast(f16, result) if returns_half else result

    return widened


def _mixed_comparison(compare: Formula, first_is_signed: bool) -> Formula:
    """Of an int64 with a uint64, which is exact."""

    def formula(a: Term, b: Term) -> Term:
        negative = (a if first_is_signed else b) < 0
        outcome = compare(-1, 0) if first_is_signed else compare(0, -1)
        return select(negative, int(bool(outcome)), compare(cast(u64, a), cast(u64, b)))

    return formula


@cache
def ufunc_element(name: str, *numbers: Number) -> Callable[..., Node] | None:
    """For the loop of this ufunc whose operands and result are of these numbers."""
    *operands, result = numbers
    kind = "b" if operands[0].bits == 1 else operands[0].kind
    formula = next((f for kinds, f in FORMULAS.get(name, {}).items() if kind in kinds), None)
    if formula is None:
        return None
    if len(set(operands)) > 1:
        formula = _mixed_comparison(formula, operands[0].signed)
    elif operands[0] == f16:
        formula = through_single(formula, result == f16)
    return instantiate(formula, *operands)


# Whether NumPy's `minimum` and `maximum` take -0.0 to be less than 0.0, as they do on Arm.
ORDERS_ZEROS = bool(np.signbit(np.minimum([0.0, -0.0], [-0.0, 0.0])).all())


def with_ordered_zeros(extremum: Formula, number: Number, largest: bool) -> Formula:
    """Equal floats differ at most in their sign bits."""
    merge = operator.and_ if largest else operator.or_

    def formula(a: Term, b: Term) -> Term:
        merged = merge(reinterpret(unsigned, a), reinterpret(unsigned, b))
        return select(a == b, reinterpret(number, merged), extremum(a, b))

    return formula


def float_extremum(largest: bool, first_wins_ties: bool, may_be_nan: Sequence[bool]) -> Formula:
    """A NaN in either operand is the result. Ties matter for 0.0 and -0.0."""
    beats = operator.gt if largest else operator.lt

    def formula(a: Term, b: Term) -> Term:
        tie, other = (a, b) if first_wins_ties else (b, a)
        tie_nan, other_nan = may_be_nan if first_wins_ties else may_be_nan[::-1]
        if not other_nan:
            return select(beats(other, tie), other, tie)
        if not tie_nan:
            return select((operator.ge if largest else operator.le)(tie, other), tie, other)
        return select(beats(other, tie) | _is_nan(other), other, tie)

    return formula

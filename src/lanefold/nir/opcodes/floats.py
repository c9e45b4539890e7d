"""Float arithmetic, rounded to nearest at each step and with subnormals kept."""

from math import inf
from operator import add, mul, neg, sub, truediv

from lanefold.ir import floating
from lanefold.ir.bitfields import only_if
from lanefold.ir.definitions import number_of
from lanefold.ir.floating import EXPONENT_BIAS, FRACTION_BITS, maximum_number, minimum_number
from lanefold.ir.terms import (
    Term,
    cast,
    ceil,
    cos,
    exp2,
    floor,
    fma,
    log2,
    power,
    reinterpret,
    rint,
    select,
    sin,
    sqrt,
    truncate,
    unsigned,
)
from lanefold.ir.types import i32
from lanefold.nir.opcodes.integers import of_three
from lanefold.nir.opcodes.table import commutative, opaque, table, unchanged


def least_normal(bits: int) -> float:
    return 2.0 ** (1 - EXPONENT_BIAS[bits])


def _legacy_product(a: Term, b: Term) -> Term:
    """Zero times anything is +0."""
    return select((a == 0) | (b == 0), 0, a * b)


def bounded_ldexp(x: Term, n: Term) -> Term:
    """GLSL asks for no more than the exponents of normal floats, and lets a subnormal flush."""
    bits, scaled = number_of(x).bits, floating.ldexp(x, n)
    bias = EXPONENT_BIAS[bits]
    is_subnormal = (scaled != 0) & (abs(scaled) < least_normal(bits))
    return only_if((n > -bias) & (n <= bias + 1) & ~is_subnormal, scaled)


def _frexp(x: Term) -> tuple[Term, Term]:
    """A significand from a half up to 1, and its exponent."""
    number = number_of(x)
    point, bias = FRACTION_BITS[number.bits], EXPONENT_BIAS[number.bits]
    is_tiny = abs(x) < least_normal(number.bits)
    pattern = reinterpret(unsigned, select(is_tiny, x * 2.0**point, x))
    field = (2 * bias + 1) << point
    significand = reinterpret(number, pattern & ~field | (bias - 1) << point)
    exponent = cast(i32, (pattern & field) >> point) - (bias - 1)
    splits = (x != 0) & (abs(x) < inf)
    exponent = select(is_tiny, exponent - point, exponent)
    return select(splits, significand, x), select(splits, exponent, 0)


OPCODES = [
    *table(
        "f <- f",
        {
            "fmov fcanonicalize": unchanged,
            "fneg": neg,
            "fabs": abs,
            "fsign": floating.sign,
            "fsat": floating.clamp_unit,
            "fsat_signed fsat_signed_mali": floating.clamp_signed_unit,
            "fclamp_pos fclamp_pos_mali": lambda x: maximum_number(x, 0),
            "frcp": floating.reciprocal,
            "frsq": floating.rsqrt,
            "fsqrt": sqrt,
            "fexp2": exp2,
            "flog2": log2,
            "fsin": sin,
            "fcos": cos,
            "ftrunc": truncate,
            "fceil": ceil,
            "ffloor": floor,
            "fround_even": rint,
            "ffract": floating.fract,
            "frexp_sig": lambda x: _frexp(x)[0],
            **opaque("ftanh fddx fddy fddx_fine fddy_fine fddx_coarse fddy_coarse"),
        },
    ),
    *table("i32 <- f", {"frexp_exp": lambda x: _frexp(x)[1]}),
    *commutative(
        "f <- f f",
        {"fadd fadd_rtne": add, "fmul": mul, "fmin": minimum_number, "fmax": maximum_number},
    ),
    *table(
        "f <- f f",
        {
            "fsub": sub,
            "fdiv": truediv,
            "fmod": floating.floored_remainder,
            "frem": floating.truncated_remainder,
            "fpow": power,
        },
    ),
    *table("f <- f i32", {"ldexp": bounded_ldexp}),
    *commutative("f <- f f f", {"ffma ffma_weak": fma, "fmad": lambda a, b, c: a * b + c}),
    *table("f <- f f f", {"flrp": floating.lerp, **of_three("f", minimum_number, maximum_number)}),
    *commutative("f32 <- f32 f32", {"fmulz": _legacy_product, **opaque("fmul_rtz")}),
    *commutative(
        "f32 <- f32 f32 f32",
        {
            "ffmaz": lambda a, b, c: select((a == 0) | (b == 0), c + 0, fma(a, b, c)),
            "fmadz": lambda a, b, c: _legacy_product(a, b) + c,
        },
    ),
]

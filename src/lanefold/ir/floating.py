"""The float operations of shading languages and GPUs. Each step of a definition rounds."""

import math

from lanefold.ir.definitions import number_of, operation
from lanefold.ir.terms import (
    Term,
    cast,
    floor,
    like,
    maximum,
    minimum,
    narrow,
    reinterpret,
    select,
    signed,
    sqrt,
    truncate,
    unordered,
    widen,
)
from lanefold.ir.types import Number, f64, i32

FRACTION_BITS = {16: 10, 32: 23, 64: 52}
EXPONENT_BIAS = {16: 15, 32: 127, 64: 1023}


def has_sign(x: Term) -> Term:
    """Whether the sign bit is set, as it is in -0."""
    return reinterpret(signed, x) < 0


def is_finite(x: Term) -> Term:
    return abs(x) < math.inf


@operation(commutative=True)
def minimum_number(a: Term, b: Term) -> Term:
    """LLVM's `minimumnum`: a NaN gives the other operand, and -0 is less than +0."""
    return select((a < b) | unordered(b, b) | (a == b) & has_sign(a), a, b)


@operation(commutative=True)
def maximum_number(a: Term, b: Term) -> Term:
    return select((a > b) | unordered(b, b) | (a == b) & has_sign(b), a, b)


@operation()
def clamp_unit(x: Term) -> Term:
    """The nearest value from +0 to 1, and 0 for a NaN."""
    return select(x > 0, select(x < 1, x, 1), 0)


@operation()
def clamp_signed_unit(x: Term) -> Term:
    """The nearest value from -1 to 1, and -1 for a NaN."""
    return select(x > -1, select(x < 1, x, 1), -1)


@operation()
def lerp(a: Term, b: Term, t: Term) -> Term:
    return a * (1 - t) + b * t


@operation()
def fract(x: Term) -> Term:
    """It rounds to 1 for a tiny negative `x`."""
    return x - floor(x)


@operation()
def reciprocal(x: Term) -> Term:
    return 1 / x


@operation()
def rsqrt(x: Term) -> Term:
    return 1 / sqrt(x)


@operation()
def sign(x: Term) -> Term:
    """-1, 1, or a zero with the sign that it had. A NaN gives +0."""
    return select(x == 0, x, select(x > 0, 1, select(x < 0, like(x, -1), 0)))


@operation()
def floored_remainder(a: Term, b: Term) -> Term:
    return a - b * floor(a / b)


@operation()
def truncated_remainder(a: Term, b: Term) -> Term:
    """Its quotient and product round, unlike those of `a % b`."""
    return a - b * truncate(a / b)


def power_of_two(number: Number, n: Term) -> Term:
    """The float `2**n`, where `n` is the exponent of a normal one."""
    biased = cast(signed(number), n) + EXPONENT_BIAS[number.bits]
    return reinterpret(number, biased << FRACTION_BITS[number.bits])


@operation()
def ldexp(x: Term, n: Term) -> Term:
    """`x * 2**n`, rounded once, for an `n` of up to 32 bits that is read as signed."""
    bits, n = number_of(x).bits, cast(i32, cast(signed, n))
    bias = EXPONENT_BIAS[bits]
    if bits < 64:
        reach = 3 * bias  # From the greatest value to zero. The wider product is exact.
        n = minimum(maximum(n, -reach), reach)
        return narrow(widen(x) * power_of_two(Number("f", 2 * bits), n))
    for _ in range(2):
        # A step down leaves more than a significand to go, so its own rounding is never seen.
        step = select(n > bias, bias, select(n < 1 - bias, like(n, 54 - bias), 0))
        x, n = x * power_of_two(f64, step), n - step
    return x * power_of_two(f64, minimum(maximum(n, 1 - bias), bias))


def one_if(condition: Term, model: Term) -> Term:
    """1 or 0, in the type of `model`."""
    return select(condition, like(model, 1), 0)


# Hardware without integers keeps its booleans as 1.0 and 0.0.


@operation()
def set_less(a: Term, b: Term) -> Term:
    return one_if(a < b, a)


@operation()
def set_at_least(a: Term, b: Term) -> Term:
    return one_if(a >= b, a)


@operation(commutative=True)
def set_equal(a: Term, b: Term) -> Term:
    return one_if(a == b, a)


@operation(commutative=True)
def set_unequal(a: Term, b: Term) -> Term:
    return one_if(a != b, a)


@operation(commutative=True)
def logical_and(a: Term, b: Term) -> Term:
    return one_if((a != 0) & (b != 0), a)


@operation(commutative=True)
def logical_or(a: Term, b: Term) -> Term:
    return one_if((a != 0) | (b != 0), a)


@operation(commutative=True)
def logical_xor(a: Term, b: Term) -> Term:
    return one_if((a != 0) ^ (b != 0), a)


@operation()
def select_nonzero(condition: Term, yes: Term, no: Term) -> Term:
    return select(condition != 0, yes, no)

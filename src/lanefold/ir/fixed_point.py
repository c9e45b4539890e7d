"""The portable fixed-point layer: what SIMD instruction sets have in common."""

from functools import reduce
from operator import add

from lanefold.ir.definitions import number_of, operation
from lanefold.ir.terms import (
    Term,
    cast,
    half,
    leading_zeros,
    maximum,
    minimum,
    narrow,
    phase,
    select,
    signed,
    unsigned,
    widen,
    width,
)
from lanefold.ir.types import Number


@operation(static=1)
def saturate(number: Number, x: Term) -> Term:
    """The value of `number` that is nearest to `x`."""
    own = number_of(x)
    if own.lowest < number.lowest:
        x = maximum(x, number.lowest)
    if own.highest > number.highest:
        x = minimum(x, number.highest)
    return cast(number, x)


@operation(commutative=True)
def widening_add(a: Term, b: Term) -> Term:
    return widen(a) + widen(b)


@operation()
def widening_sub(a: Term, b: Term) -> Term:
    return cast(signed, widen(a) - widen(b))


@operation()
def widening_mul(a: Term, b: Term) -> Term:
    """The operands may differ in sign; the result has the sign of the first."""
    return widen(a) * widen(b)


@operation()
def widening_shl(a: Term, n: Term) -> Term:
    return widen(a) << widen(cast(unsigned, n))


@operation(commutative=True)
def saturating_add(a: Term, b: Term) -> Term:
    return saturate(half, widen(a) + widen(b))


@operation()
def saturating_sub(a: Term, b: Term) -> Term:
    return saturate(number_of(a), widening_sub(a, b))


@operation(commutative=True)
def mean(a: Term, b: Term) -> Term:
    """Rounded down."""
    return narrow((widen(a) + widen(b)) >> 1)


@operation(commutative=True)
def rounding_mean(a: Term, b: Term) -> Term:
    """Halves round up."""
    return narrow((widen(a) + widen(b) + 1) >> 1)


@operation()
def rounding_shift(a: Term, n: Term) -> Term:
    """`a / 2**n`, with halves rounded up and no overflow on the way."""
    return (a >> n) + select(n == 0, 0, (a >> (n - 1)) & 1)


@operation(static=1)
def saturate_shifted(number: Number, x: Term, n: Term) -> Term:
    return saturate(number, x >> n)


@operation(static=1)
def saturate_rounded(number: Number, x: Term, n: Term) -> Term:
    return saturate(number, rounding_shift(x, n))


@operation(static=1)
def truncate_shifted(number: Number, x: Term, n: Term) -> Term:
    return cast(number, x >> n)


@operation(static=1)
def truncate_rounded(number: Number, x: Term, n: Term) -> Term:
    return cast(number, rounding_shift(x, n))


def redundant_signs(a: Term) -> Term:
    """How many bits below the top one are equal to it."""
    return maximum(leading_zeros(a), leading_zeros(~a)) - 1


@operation(commutative=True)
def absolute_difference(a: Term, b: Term) -> Term:
    return cast(unsigned, maximum(a, b) - minimum(a, b))


@operation(commutative=True)
def mul_high(a: Term, b: Term) -> Term:
    """The upper half of the product."""
    return narrow((widen(a) * widen(b)) >> number_of(a).bits)


@operation(commutative=True)
def doubling_mul_high(a: Term, b: Term) -> Term:
    """The product of signed fractions, rounded down. It wraps for -1 times -1."""
    return narrow((widen(a) * widen(b)) >> number_of(a).bits - 1)


@operation(commutative=True)
def rounding_mul_high(a: Term, b: Term) -> Term:
    """The rounded product of signed fractions (Q7, Q15, Q31). It wraps for -1 times -1."""
    point = widen(width(a)) - 1
    return narrow((widen(a) * widen(b) + (1 << (point - 1))) >> point)


@operation(commutative=True)
def saturating_rounding_mul_high(a: Term, b: Term) -> Term:
    point = widen(width(a)) - 1
    return saturate(half, (widen(a) * widen(b) + (1 << (point - 1))) >> point)


def sum_of_groups(x: Term, size: int) -> Term:
    """The sum of each `size` neighbouring lanes."""
    return reduce(add, (phase(x, first, size) for first in range(size)))


@operation(lanewise=False)
def dot2(a: Term, b: Term) -> Term:
    """Each pair of neighbouring products, summed at twice the width."""
    return sum_of_groups(widen(a) * widen(b), 2)


@operation(lanewise=False)
def dot4(a: Term, b: Term) -> Term:
    """Each four neighbouring products, summed at four times the width."""
    return sum_of_groups(widen(widen(a)) * widen(widen(b)), 4)


def _safe_divisor(a: Term, b: Term) -> Term:
    """`b`, or 1 where the division would trap."""
    if not number_of(a).signed:
        return maximum(b, 1)
    return select((b == 0) | ((a == number_of(a).lowest) & (b == -1)), 1, b)


@operation()
def floor_divide(a: Term, b: Term) -> Term:
    """NumPy's integer `//`: it rounds down, wraps, and gives 0 for a divisor of 0."""
    divisor = _safe_divisor(a, b)
    if not number_of(a).signed:
        return select(b == 0, 0, a / divisor)
    rounded_up = (a % divisor != 0) & ((a ^ divisor) < 0)
    return select(b == 0, 0, select(rounded_up, a / divisor - 1, a / divisor))


@operation()
def long_division(a: Term, b: Term) -> Term:
    """The unsigned `a / b`, a bit at a time, for a vector unit with no divider."""
    quotient = a ^ a
    for bit in reversed(range(number_of(a).bits)):
        goes = a >> bit >= b
        a, quotient = select(goes, a - (b << bit), a), select(goes, quotient | 1 << bit, quotient)
    return quotient


@operation()
def floor_modulo(a: Term, b: Term) -> Term:
    """NumPy's integer `%`: it has the sign of the divisor, and is 0 for a divisor of 0."""
    return select(b == 0, 0, a - floor_divide(a, b) * b)

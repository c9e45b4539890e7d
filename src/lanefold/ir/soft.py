"""Arithmetic that some CPUs lack, in operations that they all have. Floats round to nearest even.

Each algorithm takes `repeat`, the one way to loop, and then its operands. None uses another's
operation: there is no division, and no arithmetic on float16 or float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Protocol

from lanefold.ir.definitions import number_of
from lanefold.ir.floating import EXPONENT_BIAS, FRACTION_BITS, has_sign, is_finite
from lanefold.ir.terms import (
    Term,
    cast,
    cast_like,
    copysign,
    leading_zeros,
    like,
    maximum,
    minimum,
    reinterpret,
    select,
    signed,
    unordered,
    unsigned,
    widen,
)
from lanefold.ir.types import Number, f16, f32, i64, u16, u32, u64


class Repeat(Protocol):
    def __call__(
        self, count: Term, step: Callable[..., Sequence[Term]], *state: Term
    ) -> Sequence[Term]:
        """The state after a positive number of steps."""


def _divide_magnitudes(repeat: Repeat, a: Term, b: Term) -> Sequence[Term]:
    """The quotient and the remainder."""

    def step(quotient: Term, rest: Term, divisor: Term) -> Sequence[Term]:
        fits = rest >= divisor
        return _with_bit(quotient, fits), select(fits, rest - divisor, rest), divisor >> 1

    a, b = (cast(unsigned, abs(each)) for each in (a, b))
    shift = leading_zeros(b) - leading_zeros(maximum(a, b))
    return repeat(shift + 1, step, like(a, 0), a, b << shift)[:2]


def quotient(repeat: Repeat, a: Term, b: Term) -> Term:
    magnitude = _divide_magnitudes(repeat, a, b)[0]
    return select((a < 0) ^ (b < 0), -magnitude, magnitude)


def remainder(repeat: Repeat, a: Term, b: Term) -> Term:
    magnitude = _divide_magnitudes(repeat, a, b)[1]
    return select(a < 0, -magnitude, magnitude)


def _with_bit(digits: Term, bit: Term) -> Term:
    return digits << 1 | cast_like(digits, bit)


def _sticky_shift(x: Term, distance: Term) -> Term:
    """Its lowest bit is set if any that was shifted out was, which is all that rounding needs."""
    kept = x >> distance
    return kept | cast_like(x, kept << distance != x)


def _split(number: Number, x: Term) -> tuple[Term, Term]:
    """A finite magnitude as `digits * 2**exponent`: a u64 of 53 bits or zero, and an i64."""
    fraction, bias = FRACTION_BITS[number.bits], EXPONENT_BIAS[number.bits]
    bits = cast(u64, reinterpret(unsigned, abs(x)))
    field = maximum(bits >> fraction, 1)
    digits = bits - (field - 1 << fraction)
    shift = leading_zeros(digits | 1) - 11
    return digits << shift, cast(i64, field - shift) - (bias + fraction)


def _nearest(number: Number, digits: Term, exponent: Term) -> Term:
    """The float nearest to `digits * 2**exponent`."""
    fraction, bias = FRACTION_BITS[number.bits], EXPONENT_BIAS[number.bits]
    zeros = leading_zeros(digits | 1)
    field = minimum(exponent - zeros + (63 + bias), 2 * bias + 1)
    # Two bits more than fit are kept, and a subnormal fits fewer.
    kept = _sticky_shift(digits << zeros, minimum(maximum(1 - field, 0) + (61 - fraction), 63))
    rounded = kept + 1 + (kept >> 2 & 1) >> 2
    # The leading digit carries into the exponent's field.
    bits = minimum(rounded + (maximum(field - 1, 0) << fraction), 2 * bias + 1 << fraction)
    return reinterpret(number, cast(unsigned(number), select(digits == 0, 0, bits)))


def _long_division(repeat: Repeat, count: Term, a: Term, b: Term) -> Sequence[Term]:
    """The last digits of `a * 2**(count - 1) / b`, and twice the remainder, where `a < 2 * b`."""

    def step(digits: Term, rest: Term) -> Sequence[Term]:
        return _with_bit(digits, rest >= b), select(rest >= b, rest - b, rest) << 1

    return repeat(count, step, like(a, 0), a)


def _signed_as_product(magnitude: Term, a: Term, b: Term) -> Term:
    return select(has_sign(a) ^ has_sign(b), -magnitude, magnitude)


def _sum(number: Number, a: Term, b: Term) -> Term:
    in_order = abs(a) >= abs(b)
    large, small = select(in_order, a, b), select(in_order, b, a)
    (x, high), (y, low) = _split(number, large), _split(number, small)
    x, y = x << 9, _sticky_shift(y << 9, minimum(high - low, 63))
    opposed = has_sign(a) ^ has_sign(b)
    finite = copysign(_nearest(number, select(opposed, x - y, x + y), high - 9), large)
    cancelled = select(is_finite(a), like(a, 0), math.nan)
    total = select(opposed & (a == -b), cancelled, select(is_finite(large), finite, large))
    return select(unordered(a, b), math.nan, total)


def add(repeat: Repeat, a: Term, b: Term) -> Term:
    return _sum(number_of(a), a, b)


def subtract(repeat: Repeat, a: Term, b: Term) -> Term:
    return _sum(number_of(a), a, -b)


def multiply(repeat: Repeat, a: Term, b: Term) -> Term:
    number = number_of(a)
    (x, first), (y, second) = _split(number, a), _split(number, b)
    product = widen(x) * widen(y)
    digits = cast(u64, _sticky_shift(product, like(product, 44)))
    finite = _nearest(number, digits, first + second + 44)
    infinite = select(unordered(a, b) | (a == 0) | (b == 0), like(a, math.nan), math.inf)
    return _signed_as_product(select(is_finite(a) & is_finite(b), finite, infinite), a, b)


def divide(repeat: Repeat, a: Term, b: Term) -> Term:
    number = number_of(a)
    (x, first), (y, second) = _split(number, a), _split(number, b)
    digits, rest = _long_division(repeat, like(x, 56), x, y)
    finite = _nearest(number, _with_bit(digits, rest != 0), first - second - 56)
    is_large, is_small = ~is_finite(a) | (b == 0), ~is_finite(b) | (a == 0)
    magnitude = select(is_large, math.inf, select(is_small, 0, finite))
    is_invalid = unordered(a, b) | (is_large & is_small)
    return select(is_invalid, math.nan, _signed_as_product(magnitude, a, b))


def modulo(repeat: Repeat, a: Term, b: Term) -> Term:
    """C's `fmod`."""
    number = number_of(a)
    (x, first), (y, second) = _split(number, a), _split(number, b)
    _, rest = _long_division(repeat, maximum(first - second, 0) + 1, x, y)
    exact = select(abs(a) < abs(b), a, copysign(_nearest(number, rest, second - 1), a))
    return select(is_finite(a) & (abs(b) > 0), exact, math.nan)


def square_root(repeat: Repeat, a: Term) -> Term:
    def step(root: Term, rest: Term, pending: Term) -> Sequence[Term]:
        rest, trial = rest << 2 | pending >> 62, root << 2 | 1
        fits = rest >= trial
        return _with_bit(root, fits), select(fits, rest - trial, rest), pending << 2

    number = number_of(a)
    x, exponent = _split(number, a)
    # Each step takes two bits: 27 pairs from `x`, whose exponent is made even, and 29 of zeros.
    root, rest, _ = repeat(like(x, 56), step, like(x, 0), like(x, 0), x << (exponent & 1) + 10)
    finite = _nearest(number, _with_bit(root, rest != 0), (exponent >> 1) - 30)
    return select(a < 0, math.nan, select(is_finite(a) & (a != 0), finite, a))


def _to_whole(x: Term, adjust: Callable[[Term], Term]) -> Term:
    """`adjust` corrects the integer towards zero. A large float is whole already."""
    fraction = FRACTION_BITS[number_of(x).bits]
    whole = adjust(cast(signed, x))
    return select(abs(x) < 2.0**fraction, copysign(cast_like(x, whole), x), x)


def truncate(repeat: Repeat, x: Term) -> Term:
    return _to_whole(x, lambda n: n)


def floor(repeat: Repeat, x: Term) -> Term:
    return _to_whole(x, lambda n: n - cast_like(n, x < cast_like(x, n)))


def ceil(repeat: Repeat, x: Term) -> Term:
    return _to_whole(x, lambda n: n + cast_like(n, x > cast_like(x, n)))


def round_to_even(repeat: Repeat, x: Term) -> Term:
    number = number_of(x)
    fraction = FRACTION_BITS[number.bits]
    doubled = reinterpret(number, reinterpret(unsigned, abs(x)) + (1 << fraction))

    def adjust(n: Term) -> Term:
        tie = cast_like(x, 2 * abs(n) + 1)
        return abs(n) + cast_like(n, (doubled > tie) | ((doubled == tie) & (n & 1 != 0)))

    return _to_whole(x, adjust)


def from_half(repeat: Repeat, x: Term) -> Term:
    bits = cast(u32, reinterpret(u16, x))
    moved = (bits & 0x7FFF) << 13
    # Multiplying rebiases the exponent, and normalizes a subnormal.
    finite = reinterpret(u32, reinterpret(f32, moved) * 2.0**112)
    magnitude = select(moved < 0x7C00 << 13, finite, moved | 0x7F800000)
    return reinterpret(f32, magnitude | (bits & 0x8000) << 16)


def to_half(repeat: Repeat, x: Term) -> Term:
    bits = reinterpret(u32, abs(x))
    # Floats near 0.5 lie 2^-24 apart, as subnormal results do, so this sum rounds them.
    subnormal = reinterpret(u32, abs(x) + 0.5)
    # Rebias, and round the 13 bits that go.
    normal = bits - (112 << 23) + 0xFFF + (bits >> 13 & 1) >> 13
    finite = select(abs(x) < 2.0**-14, subnormal, normal)
    magnitude = select(unordered(x, x), 0x7E00, select(abs(x) < 2.0**16, finite, 0x7C00))
    return reinterpret(f16, cast(u16, magnitude | reinterpret(u32, x) >> 16 & 0x8000))

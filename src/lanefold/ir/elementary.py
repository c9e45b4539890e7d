"""Exponentials, logarithms and powers, in float arithmetic and bit operations alone.

They need no table, no branch and no rounding instruction, so every target can vectorize them.
docs/numpy.md states their errors.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from lanefold.ir import ops
from lanefold.ir.definitions import Operation, number_of
from lanefold.ir.ops import Op
from lanefold.ir.terms import Operand, Term, copysign, fma, like, reinterpret, select, unsigned
from lanefold.ir.types import Number, float_pattern, float_value

_LN2, _LN10 = Decimal(2).ln(), Decimal(10).ln()
_HALF_LN2 = math.log(2) / 2
_LARGEST_SQUARE = (2 * (math.sqrt(2) - 1) / (math.sqrt(2) + 1)) ** 2  # Of `w` in a logarithm.
_SERIES = range(20)


def _economized(series: Sequence[float], low: float, high: float, count: int) -> list[float]:
    """The `count` coefficients that meet a power series at the Chebyshev nodes of an interval."""
    angles = (np.arange(count) + 0.5) * math.pi / count
    divisor = np.poly((low + high + (high - low) * np.cos(angles)) / 2)[::-1]
    rest = np.array(series)
    for top in range(len(rest) - 1, count - 1, -1):
        rest[top - count : top + 1] -= rest[top] * divisor
    return [*map(float, rest[:count])]


def _bits(x: Term) -> Term:
    return reinterpret(unsigned, x)


class Approximations:
    """The functions for float32 or float64, with or without `fused` multiply-adds."""

    def __init__(self, number: Number, *, fused: bool) -> None:
        info = np.finfo(f"f{number.bits // 8}")
        self._number, self._fused, self._is_double = number, fused, number.bits == 64
        self._fraction, self._bias = int(info.nmant), int(info.maxexp) - 1
        self._integral = 2.0**self._fraction  # From here on, the last bit counts ones.
        # Beyond these powers of two, every result is zero or infinite.
        self._least, self._most = -(self._bias + self._fraction + 1), self._bias + 2
        # Times any exponent, the first part is exact.
        self._ln2 = self._parts(_LN2, spare=info.nexp)

    def _parts(self, constant: Decimal, spare: int = 0) -> tuple[float, float]:
        """A float whose last `spare` bits are zero, and what it leaves of `constant`."""
        bits = self._number.bits
        high = float_value(float_pattern(float(constant), bits) >> spare << spare, bits)
        return high, float(constant - Decimal(high))

    def _float(self, bits: Term) -> Term:
        return reinterpret(self._number, bits)

    def _mad(self, a: Term, b: Operand, c: Operand) -> Term:
        return fma(a, b, c) if self._fused else a * b + c

    def _residue(self, a: Term, b: Term, c: Term) -> Term:
        """`a * b - c` where the two nearly cancel, as if the product were not rounded."""
        if self._fused:
            return fma(a, b, -c)
        upper = -1 << (self._fraction + 2) // 2
        a1, b1 = (self._float(_bits(each) & upper) for each in (a, b))
        a0, b0 = a - a1, b - b1
        return (a1 * b1 - c) + a1 * b0 + a0 * b1 + a0 * b0

    def _polynomial(self, x: Term, coefficients: Sequence[float]) -> Term:
        *lower, top = coefficients
        return functools.reduce(lambda sum, c: self._mad(sum, x, c), lower[::-1], like(x, top))

    def _clamped(self, x: Term, low: float, high: float) -> Term:
        """A NaN stays."""
        x = select(x < low, low, x)
        return select(x > high, high, x)

    def _rounded(self, x: Term, scale: float, offset: int) -> tuple[Term, Term]:
        """The integer nearest to `x * scale`, and bits that end in it plus `offset`."""
        shifter = 1.5 * self._integral + offset
        shifted = x + shifter if scale == 1 else self._mad(x, scale, shifter)
        return shifted - shifter, _bits(shifted)

    def _scaled(self, x: Term, twice_biased: Term) -> Term:
        """By a power of two, in two steps, so that it may overflow or become denormal."""
        first = twice_biased >> 1
        for exponent in (first, twice_biased - first):
            x = x * self._float(exponent << self._fraction)
        return x

    def _reduced(self, x: Term, offset: int, tail: Term | None = None) -> tuple[Term, Term, Term]:
        """`r`, `q` and the bits of `n + offset`, where exp(x + tail) is 2^n (1 + r + q r^2)."""
        n, bits = self._rounded(x, 1 / math.log(2), offset)
        high, low = self._ln2
        r = self._mad(n, -high, x)
        r = self._mad(n, -low, r) if tail is None else r + self._mad(n, -low, tail)
        series = [1 / math.factorial(i + 2) for i in _SERIES]
        terms = _economized(series, -_HALF_LN2, _HALF_LN2, 10 if self._is_double else 5)
        return r, self._polynomial(r, terms), bits

    def exp(self, x: Term, tail: Term | None = None) -> Term:
        x = self._clamped(x, self._least * math.log(2), self._most * math.log(2))
        r, q, bits = self._reduced(x, 2 * self._bias, tail)
        return self._scaled(self._mad(self._mad(q, r, 1), r, 1), bits)

    def exp2(self, x: Term) -> Term:
        x = self._clamped(x, self._least, self._most)
        n, bits = self._rounded(x, 1, 2 * self._bias)
        series = [float(_LN2 ** (i + 1) / math.factorial(i + 1)) for i in _SERIES]
        terms = _economized(series, -0.5, 0.5, 11 if self._is_double else 6)
        return self._scaled(self._polynomial(x - n, [1, *terms]), bits)

    def expm1(self, x: Term) -> Term:
        bounded = self._clamped(x, -self._fraction, self._most * math.log(2))
        r, q, bits = self._reduced(bounded, self._bias - 2)
        quarter = self._float(bits << self._fraction)  # 2^n itself may overflow.
        result = self._mad(quarter, self._mad(q, r * r, r), quarter - 0.25) * 4
        return select(abs(x) < 0.25 / self._integral, x, result)

    def tanh(self, x: Term) -> Term:
        grown = self.expm1(2 * select(abs(x) > self._fraction, self._fraction, abs(x)))
        return copysign(grown / (grown + 2), x)

    def _split(self, x: Term) -> tuple[Term, Term]:
        """`e` and `f`, where a positive `x` is 2^e (1 + f), with 1 + f within √2 of one."""
        size, fraction = self._number.bits, self._fraction
        one, root, integral = (float_pattern(c, size) for c in (1, 0.5**0.5, self._integral))
        is_denormal = x < 2.0 ** (1 - self._bias)
        bits = _bits(x * select(is_denormal, self._integral, like(x, 1))) + (one - root)
        zero = like(x, self._integral + self._bias)
        e = self._float(bits >> fraction | integral) - select(is_denormal, zero + fraction, zero)
        return e, self._float((bits & (1 << fraction) - 1) + root) - 1

    def _atanh_series(self, square: Term, first: int, count: int) -> Term:
        """log(1 + f) is the sum of w^(2i + 1) / (4^i (2i + 1)), for w = f / (1 + f / 2).
        These are the terms from `first` on, over the first's power of w."""
        series = [1 / (4**i * (2 * i + 1)) for i in _SERIES[first:]]
        return self._polynomial(square, _economized(series, 0, _LARGEST_SQUARE, count))

    def _logarithm(self, x: Term, ln_base: Decimal, tail: Term | None = None) -> Term:
        e, f = self._split(x)
        w = f / self._mad(f, 0.5, 1)
        square = w * w
        series = self._atanh_series(square, 1, 7 if self._is_double else 3)
        rest = w * self._mad(series, square, f * -0.5)  # It is log(1 + f) - f.
        rest = rest if tail is None else rest + tail
        high, low = self._parts(1 / ln_base)
        per_doubling, its_low = self._parts(_LN2 / ln_base, self._number.bits - self._fraction)
        rest = rest if high == 1 else self._mad(rest, high, f * low)
        rest = self._mad(e, its_low, rest) if its_low else rest
        rest = f + rest if high == 1 else self._mad(f, high, rest)
        result = select(x < math.inf, self._mad(e, per_doubling, rest), x)
        return select(x > 0, result, select(x == 0, like(x, -math.inf), math.nan))

    def log(self, x: Term) -> Term:
        return self._logarithm(x, Decimal(1))

    def log2(self, x: Term) -> Term:
        return self._logarithm(x, _LN2)

    def log10(self, x: Term) -> Term:
        return self._logarithm(x, _LN10)

    def log1p(self, x: Term) -> Term:
        total = x + 1
        return select(x == 0, x, self._logarithm(total, Decimal(1), (x - (total - 1)) / total))

    def _long_logarithm(self, x: Term) -> tuple[Term, Term]:
        """log(x) as a sum of two floats, since a power multiplies its error by hundreds."""
        e, f = self._split(x)
        half = f * 0.5
        inverse = 1 / (half + 1)
        w = f * inverse
        square = w * w
        cube = square * w
        second = cube * (1 / 12)
        # What rounding took from the first two terms of the series, and the other terms.
        lost = self._mad(self._residue(w, w, square), w, self._residue(square, w, cube))
        lost = lost - self._residue(second, like(x, 12), cube)
        others = self._atanh_series(square, 2, 7 if self._is_double else 3)
        low = self._mad(cube * square, others, lost * (1 / 12))
        slope = self._polynomial(square, [-1, -1 / 4, -1 / 16])
        low = self._mad(self._residue(w, half, f - w) * inverse, slope, low)

        high, lost = _sum_and_error(w, second)
        high, more = _sum_and_error(e * self._ln2[0], high)
        return _sum_and_error(high, self._mad(e, self._ln2[1], low + lost) + more)

    def pow(self, x: Term, y: Term) -> Term:
        size = abs(x)
        high, low = self._long_logarithm(size)
        high = select(size == 0, -math.inf, select(size < math.inf, high, size))
        product = select((y == 0) | (size == 1), 0, y * high)
        tail = self._mad(y, low, self._residue(y, high, product))
        # Where the product is special the tail is not small, and may be NaN.
        result = self.exp(product, select(abs(tail) < 2.0**-10, tail, 0))

        shifter = select(abs(y) < self._integral, like(y, self._integral), 0)
        shifted = abs(y) + shifter
        is_whole = shifted - shifter == abs(y)
        may_be_odd = is_whole & (abs(y) < 2 * self._integral)
        odd = select(may_be_odd, _bits(shifted) << self._number.bits - 1, 0)
        result = self._float(_bits(result) | _bits(x) & odd)
        return select((x < 0) & (size < math.inf) & ~is_whole, math.nan, result)


def _sum_and_error(large: Term, small: Term) -> tuple[Term, Term]:
    total = large + small
    return total, (large - total) + small


def _defined(method: Callable[[Approximations, Term], Term]) -> Operation:
    def definition(x: Term) -> Term:
        return method(Approximations(number_of(x), fused=False), x)

    definition.__name__ = method.__name__
    return Operation(definition)


exp, expm1, tanh = map(_defined, (Approximations.exp, Approximations.expm1, Approximations.tanh))
log, log10, log1p = map(_defined, (Approximations.log, Approximations.log10, Approximations.log1p))

# Each has the name of its method.
APPROXIMATED: frozenset[Op] = frozenset(
    [ops.EXP2, ops.LOG2, ops.POW, exp, expm1, tanh, log, log10, log1p]
)

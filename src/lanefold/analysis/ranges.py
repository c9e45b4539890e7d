"""Value ranges, and how each operation transfers them.

A range is an interval of integers taken modulo 2**bits. It therefore serves as both the signed
and the unsigned range, and survives arithmetic that wraps on the way to a result that does not.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from lanefold.ir import fixed_point, ops
from lanefold.ir.graph import Node
from lanefold.ir.ops import Op
from lanefold.ir.types import Number, to_signed

Bounds: TypeAlias = tuple[int, int]  # The least and the greatest value.


class Range(NamedTuple):
    """Every lane is poison, or congruent to an integer from `low` to `high`."""

    low: int
    high: int
    bits: int

    @staticmethod
    def of(low: int, high: int, bits: int) -> Range:
        mask = (1 << bits) - 1
        if high - low >= mask:
            return Range(0, mask, bits)
        start = to_signed(low, bits)
        return Range(start, start + high - low, bits)

    @staticmethod
    def full(bits: int) -> Range:
        return Range(0, (1 << bits) - 1, bits)

    @property
    def span(self) -> int:
        return self.high - self.low

    @property
    def constant(self) -> int | None:
        return self.low & ((1 << self.bits) - 1) if self.low == self.high else None

    @property
    def unsigned(self) -> Bounds:
        low, high, bits = self
        if low >= 0:
            return (low, high) if high >> bits == 0 else (0, (1 << bits) - 1)
        return (low + (1 << bits), high + (1 << bits)) if high < 0 else (0, (1 << bits) - 1)

    @property
    def signed(self) -> Bounds:
        limit = 1 << (self.bits - 1)
        return (self.low, self.high) if self.high < limit else (-limit, limit - 1)

    @property
    def is_nonnegative(self) -> bool:
        return self.low >= 0 and self.high >> (self.bits - 1) == 0

    def bounds(self, signed: bool) -> Bounds:
        return self.signed if signed else self.unsigned

    def fits(self, number: Number) -> bool:
        """Whether truncating to `number` and extending again gives the same bits."""
        if number.bits >= self.bits:
            return True
        low, high = self.bounds(number.signed)
        return number.lowest <= low and high <= number.highest

    def narrowest(self) -> Number:
        """The smallest whole-byte number that it fits, and else one of its own width."""
        for bits in (8, 16, 32):
            for number in (Number("u", bits), Number("i", bits)):
                if bits < self.bits and self.fits(number):
                    return number
        return Number.integer(self.bits, self.low < 0)


def tighter(first: Range, second: Range) -> Range:
    return second if second.span < first.span else first


def hull(values: Iterable[int]) -> Bounds:
    ordered = sorted(values)
    return ordered[0], ordered[-1]


def union(ranges: Iterable[Range]) -> Range:
    parts = list(ranges)
    unsigned = hull(bound for part in parts for bound in part.unsigned)
    signed = hull(bound for part in parts for bound in part.signed)
    return tighter(Range.of(*unsigned, parts[0].bits), Range.of(*signed, parts[0].bits))


def corners(function: Callable[[int, int], int], a: Bounds, b: Bounds) -> Bounds:
    """The bounds of a function that is monotonic in each argument."""
    return hull([function(x, y) for x in a for y in b])


def _product(a: Range, b: Range) -> Bounds:
    return corners(int.__mul__, (a.low, a.high), (b.low, b.high))


def _amounts(n: Range) -> Bounds:
    """A larger shift gives poison."""
    low, high = n.unsigned
    return min(low, n.bits - 1), min(high, n.bits - 1)


def _divisors(b: Range) -> Bounds:
    low, high = b.unsigned
    return max(low, 1), max(high, 1)


def _towards_zero(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _signed_quotient(divide: Callable[[int, int], int], a: Range, b: Range) -> Bounds:
    low, high = b.signed
    if low > 0 or high < 0:
        return corners(divide, a.signed, b.signed)
    largest = magnitude(a.signed)[1]
    return -largest, largest


def _unsigned_remainder(a: Range, b: Range) -> Bounds:
    (low, high), (least, greatest) = a.unsigned, _divisors(b)
    if least == greatest and low // least == high // least:
        return low % least, high % least
    return 0, min(high, greatest - 1)


def _signed_remainder(a: Range, b: Range) -> Bounds:
    (low, high), divisor = a.signed, b.signed[0]
    if low == high and b.span == 0 and divisor:
        return (low - _towards_zero(low, divisor) * divisor,) * 2
    limit = max(magnitude(b.signed)[1] - 1, 0)
    return max(min(low, 0), -limit), min(max(high, 0), limit)


def magnitude(bounds: Bounds) -> Bounds:
    low, high = bounds
    return max(low, -high, 0), max(-low, high)


def _bitwise(op: Op, a: Range, b: Range) -> Bounds:
    (a_low, a_high), (b_low, b_high) = a.unsigned, b.unsigned
    if a.span == b.span == 0:
        value = {ops.AND: a_low & b_low, ops.OR: a_low | b_low, ops.XOR: a_low ^ b_low}[op]
        return value, value
    if op is ops.XOR and b.low == b.high == -1:
        return ~a.high, ~a.low
    ones = (1 << (a_high | b_high).bit_length()) - 1
    if op is ops.AND:
        unsigned = 0, min(a_high, b_high)
    else:
        unsigned = max(a_low, b_low) if op is ops.OR else 0, min(ones, a_high + b_high)
    # Bits that copy the sign in both operands do so in the result.
    limit = 1 << max(max(bound, ~bound).bit_length() for bound in (*a.signed, *b.signed))
    return unsigned if unsigned[1] - unsigned[0] < 2 * limit else (-limit, limit - 1)


def _below(a: Bounds, b: Bounds, or_equal: bool) -> Bounds:
    return int(a[1] < b[0] + or_equal), int(a[0] < b[1] + or_equal)


def _equal(a: Range, b: Range) -> Bounds:
    low, high, _ = Range.of(a.low - b.high, a.high - b.low, a.bits)
    return int(low == high == 0), int(low <= 0 <= high or high >> a.bits > 0)


def _unequal(a: Range, b: Range) -> Bounds:
    low, high = _equal(a, b)
    return 1 - high, 1 - low


def _count_ones(a: Range) -> Bounds:
    low, high = a.unsigned
    return (low.bit_count(),) * 2 if low == high else (int(low > 0), high.bit_length())


def _trailing_zeros(a: Range) -> Bounds:
    low, high = a.unsigned
    if low == high and low:
        return ((low & -low).bit_length() - 1,) * 2
    return (0 if high else a.bits), (high.bit_length() - 1 if low else a.bits)


# From the operands' ranges to bounds, which may lie outside the result's type.
_BOUNDS: dict[Op, Callable[..., Bounds]] = {
    ops.ADD: lambda a, b: (a.low + b.low, a.high + b.high),
    ops.SUB: lambda a, b: (a.low - b.high, a.high - b.low),
    ops.MUL: _product,
    ops.SHL: lambda a, n: corners(int.__lshift__, (a.low, a.high), _amounts(n)),
    ops.LSHR: lambda a, n: corners(int.__rshift__, a.unsigned, _amounts(n)),
    ops.ASHR: lambda a, n: corners(int.__rshift__, a.signed, _amounts(n)),
    ops.UDIV: lambda a, b: corners(int.__floordiv__, a.unsigned, _divisors(b)),
    ops.SDIV: lambda a, b: _signed_quotient(_towards_zero, a, b),
    ops.UREM: _unsigned_remainder,
    ops.SREM: _signed_remainder,
    ops.AND: lambda a, b: _bitwise(ops.AND, a, b),
    ops.OR: lambda a, b: _bitwise(ops.OR, a, b),
    ops.XOR: lambda a, b: _bitwise(ops.XOR, a, b),
    ops.UMIN: lambda a, b: corners(min, a.unsigned, b.unsigned),
    ops.UMAX: lambda a, b: corners(max, a.unsigned, b.unsigned),
    ops.SMIN: lambda a, b: corners(min, a.signed, b.signed),
    ops.SMAX: lambda a, b: corners(max, a.signed, b.signed),
    ops.ABS: lambda a: magnitude(a.signed),
    ops.CTPOP: _count_ones,
    ops.CTLZ: lambda a: hull(a.bits - bound.bit_length() for bound in a.unsigned),
    ops.CTTZ: _trailing_zeros,
    ops.EQ: _equal,
    ops.NE: _unequal,
    ops.ULT: lambda a, b: _below(a.unsigned, b.unsigned, or_equal=False),
    ops.ULE: lambda a, b: _below(a.unsigned, b.unsigned, or_equal=True),
    ops.SLT: lambda a, b: _below(a.signed, b.signed, or_equal=False),
    ops.SLE: lambda a, b: _below(a.signed, b.signed, or_equal=True),
    ops.TRUNC: lambda a: (a.low, a.high),
    ops.ZEXT: lambda a: a.unsigned,
    ops.SEXT: lambda a: a.signed,
}


def _difference(signed: bool, a: Range, b: Range) -> Bounds:
    return magnitude(corners(int.__sub__, a.bounds(signed), b.bounds(signed)))


def _floor_quotient(signed: bool, a: Range, b: Range) -> Bounds:
    if signed:
        return _signed_quotient(int.__floordiv__, a, b)
    low, high = corners(int.__floordiv__, a.unsigned, _divisors(b))
    return low if b.unsigned[0] else 0, high


def _floor_remainder(signed: bool, a: Range, b: Range) -> Bounds:
    low, high = b.bounds(signed)
    return min(low + 1, 0), max(high - 1, 0)


def _rounding_shift(signed: bool, a: Range, n: Range) -> Bounds:
    return corners(lambda x, k: (x + (1 << k >> 1)) >> k, a.bounds(signed), _amounts(n))


# Defined operations whose definition uses an operand twice, which intervals cannot follow.
DEFINED_BOUNDS: dict[Op, Callable[[bool, Range, Range], Bounds]] = {
    fixed_point.absolute_difference: _difference,
    fixed_point.floor_divide: _floor_quotient,
    fixed_point.floor_modulo: _floor_remainder,
    fixed_point.rounding_shift: _rounding_shift,
}


def of_patterns(patterns: Iterable[int], bits: int) -> Range:
    values = set(patterns)
    signed = hull(to_signed(value, bits) for value in values)
    return tighter(Range.of(*hull(values), bits), Range.of(*signed, bits))


def _of_table(node: Node) -> Range:
    views = (np.frombuffer(node.attr.entries, f"<{kind}{node.type.bytes}") for kind in "ui")
    return tighter(*(Range.of(int(v.min()), int(v.max()), node.type.bits) for v in views))


def transfer(node: Node, args: list[Range]) -> Range:
    """The range of a primitive. That of a float is the range of its bit patterns."""
    op, bits = node.op, node.type.bits
    if op in _BOUNDS:
        return Range.of(*_BOUNDS[op](*args), bits)
    if op is ops.CONST:
        if isinstance(node.attr, int):
            return Range.of(node.attr, node.attr, bits)
        return of_patterns(node.attr, bits)
    if op is ops.SELECT:
        decided = args[0].constant
        return union(args[1:]) if decided is None else args[2 - decided]
    if op in (ops.SHUFFLE, ops.WEAVE):
        return union(args)
    if op in (ops.PERMUTE, ops.ROW):
        return args[0]
    if op is ops.LOOKUP and node.attr.entries:
        return _of_table(node)
    return Range.full(bits)

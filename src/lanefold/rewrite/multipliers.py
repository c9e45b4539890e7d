"""Finds the constants with which a multiply and a shift divide exactly.

Each is checked on every value that the operand can take, or by the closed form of that check.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lanefold.analysis.ranges import Bounds
from lanefold.ir.definitions import Operation
from lanefold.ir.evaluate import Array
from lanefold.ir.fixed_point import mul_high, rounding_mul_high
from lanefold.ir.types import Number, i16, u16


class Way(NamedTuple):
    """A high multiply in 16-bit lanes, and the shift after it."""

    multiply: Operation
    shift: int = 0
    rounds: bool = False  # Whether the shift does.

    @property
    def number(self) -> Number:
        return u16 if self.multiply is mul_high else i16

    @property
    def point(self) -> int:
        return self.number.highest.bit_length() + self.shift

    @property
    def rounding(self) -> int:
        """What it adds to the product."""
        return ((self.multiply is rounding_mul_high) << 14) + (self.rounds << self.point - 1)


class Scaling(NamedTuple):
    """`((x << boost) + bias) * multiplier`, scaled down in some `way`, plus `offset`."""

    way: Way
    boost: int
    bias: int
    multiplier: int
    offset: int

    @property
    def extra_operations(self) -> int:
        return sum(map(bool, (self.boost, self.bias, self.way.shift, self.offset)))


def fine_shifts(bounds: Bounds, scale: int, divisor: int) -> list[int]:
    shifts = [max(((divisor - 1) // scale).bit_length() - 1, 0)]  # The multiplier still fits.
    if divisor.bit_count() > 1:  # An operand scaled up as far as it goes takes the finest bias.
        fullest = (divisor << 16 - (bounds[1] - bounds[0]).bit_length()) // scale
        shifts.append(max(fullest.bit_length() - 1, 0))
    return shifts


def scalings(
    ways: Iterable[Way], bounds: Bounds, scale: int, constant: int, divisor: int
) -> Iterator[Scaling]:
    """Those that equal `(scale * x + constant) // divisor` for every x within `bounds`."""
    low, high = bounds
    x = np.arange(low, high + 1, dtype=np.int64)
    wanted = (scale * x + constant) // divisor
    for way in dict.fromkeys(ways):
        number, point = way.number, way.point
        boost = ((scale << point) // divisor // number.highest).bit_length()
        offset = 0 if number.signed else min(int(wanted[0]), 0)
        floor = (scale << point) // (divisor << boost)
        for multiplier in (floor + 1, floor):
            is_too_wide = (high - low) << boost >> 16
            if not 0 < multiplier <= number.highest or way.shift > 15 or is_too_wide:
                continue
            # What is added to the product must lift it into the wanted step, and no further.
            gap = ((wanted - offset) << point) - (multiplier << boost) * x - way.rounding
            least = max(-(-int(gap.max()) // multiplier), number.lowest - (low << boost))
            most = (int(gap.min()) + (1 << point) - 1) // multiplier
            most = min(most, number.highest - (high << boost))
            if least <= most:
                yield Scaling(way, boost, min(max(0, least), most), multiplier, offset)


def reciprocal(divisor: int, largest: int) -> tuple[int, int]:
    """The least (m, s) with `x * m >> s == x // divisor` for each x from 0 to `largest`."""
    shift = 0
    while (-(1 << shift) % divisor) * largest >= 1 << shift:
        shift += 1
    return -(-(1 << shift) // divisor), shift


def float_reciprocal(divisor: int, largest: int) -> float | None:
    """A float32 r with `trunc(x * r) == x // divisor` for each x from 0 to `largest`.

    Both sides only rise, so it is enough to look at each side of each step.
    """
    if largest >> 24 or largest // divisor >> 16:
        return None
    multiples = np.arange(divisor, largest + 1, divisor)
    x = np.concatenate([multiples - 1, multiples, [largest]])
    nearest = np.float32(1 / divisor)
    for fraction in (nearest, np.nextafter(nearest, np.float32(1))):
        if np.array_equal(np.trunc(x.astype(np.float32) * fraction), x // divisor):
            return float(fraction)
    return None


def biases(gap: Array, shift: int) -> range:
    """What may be added to a product that is `gap` below each wanted step of 2**shift."""
    return range(int(gap.max()), int(gap.min()) + (1 << shift))

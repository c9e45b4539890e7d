"""Iteration spaces, and how they split until every element in one is computed the same way."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

from lanefold.trace.context import sizes
from lanefold.trace.sizes import ONE, ZERO, Index, Shape, Size

CHANNELS = 4  # A constant extent up to this is always unrolled,
SHORT = 16  # and one up to this where that helps,
_POINTS = 64  # as long as an iteration computes no more elements than this.


class Split(Exception):
    """The box must be replaced by `boxes`. `cut` is the loop that was cut in two, if one was."""

    def __init__(self, boxes: list[Box], cut: int | None = None) -> None:
        self.boxes, self.cut = boxes, cut


class Irregular(Exception):
    """No split helps: the field has to be read from memory."""


class Span(NamedTuple):
    """`length` positions along an axis, from `start` on, a positive `step` apart."""

    start: Size
    step: int
    length: Size


def counter(loop: int) -> Size:
    return Size.atom(~loop)


class Box(NamedTuple):
    """Loops from 0 to each of `extents`. An iteration computes the elements at `points`."""

    extents: Shape
    points: list[Index]

    @staticmethod
    def over(shape: Shape) -> Box:
        return Box(shape, [tuple(map(counter, range(len(shape))))])

    def _replace_loop(self, loop: int, extents: Shape, values: Sequence[Size]) -> Box:
        """Puts loops of `extents` in its place; its counter takes each of `values`."""
        after = range(loop + 1, len(self.extents))
        moved = {~later: counter(later + len(extents) - 1) for later in after}
        changes = [{**moved, ~loop: value} for value in values]
        return Box(
            self.extents[:loop] + extents + self.extents[loop + 1 :],
            [tuple([at.substitute(c) for at in point]) for point in self.points for c in changes],
        )

    def unrolled(self, loop: int, limit: int = SHORT) -> Box | None:
        count = sizes().resolve(self.extents[loop]).constant
        if count is None or count > limit or (count > 1 and count * len(self.points) > _POINTS):
            return None
        return self._replace_loop(loop, (), [Size(value) for value in range(count)])

    def tidied(self) -> Box | None:
        """With its short loops unrolled, or None if it is empty."""
        for extent in self.extents:
            if sizes().example(extent) <= 0:
                sizes().at_least(ZERO, extent)
                return None
        box, last = self, len(self.extents) - 1
        for loop in reversed(range(len(self.extents))):
            is_channels = loop == last and any(sizes().resolve(e).terms for e in self.extents)
            box = box.unrolled(loop, SHORT if is_channels else CHANNELS) or box
        return box

    def unroll_for(self, index: Index, *, keeping_rows: bool = False) -> None:
        """Splits off a short loop that `index` depends on, if there is one.

        `keeping_rows` spares the last loop around unrolled channels: with it, an 8x8 block is one
        row of 64 elements, and without it 64 separate streams.
        """
        has_blocks = keeping_rows and len(self.points) > 1 and len(self.extents) > 1
        for at in index:
            for loop in at.by_loop()[1]:
                is_kept = has_blocks and loop == len(self.extents) - 1
                if not is_kept and (box := self.unrolled(loop)):
                    raise Split([box])

    def _cut(self, loop: int, at: Size) -> Split:
        if box := self.unrolled(loop):
            return Split([box])
        rest = self.extents[loop] - at
        sizes().at_least(at, 0)
        sizes().at_least(rest, 0)
        parts = (at, counter(loop)), (rest, counter(loop) + at)
        return Split([self._replace_loop(loop, (n,), [value]) for n, value in parts], loop)

    def _phases(self, loop: int, period: int) -> Split:
        """One iteration for each `period` of the old ones, and a box for each that is left."""
        extent = self.extents[loop]
        whole = sizes().floor_divide(extent, period)
        values = [counter(loop) * period + phase for phase in range(period)]
        boxes = [self._replace_loop(loop, (whole,), values)]
        for phase in range(period - 1):
            left = sizes().floor_divide(extent + (period - 1 - phase), period) - whole
            boxes.append(self._replace_loop(loop, (left,), [values[phase] + whole * period]))
        return Split(boxes)

    def _reaches(self, value: Size, bound: Size) -> bool:
        """Whether `value >= bound`. The box splits unless all its iterations agree."""
        first, steps = (value - bound).by_loop()
        if not steps:
            return sizes().at_least(first, 0)
        ((loop, (step, _)),) = steps.items()
        rising, extent = step > 0, self.extents[loop]
        turn = sizes().floor_divide(Size(step - 1) - first if rising else first - step, abs(step))
        if sizes().evident(turn - extent):
            return not rising
        if sizes().example(turn) <= 0:
            return sizes().at_least(ZERO, turn) and rising
        if sizes().example(turn - extent) >= 0:
            return sizes().at_least(turn, extent) and not rising
        raise self._cut(loop, turn)

    def locate(self, at: Size, span: Span) -> Size | None:
        """Which position of `span` the index `at` is, if any."""
        first, steps = sizes().resolve(at - span.start).by_loop()
        if len(steps) > 1 or any(step.terms for step in steps.values()):
            raise Irregular
        position = sizes().floor_divide(first, span.step)
        missed = first - position * span.step
        for loop, (step, _) in steps.items():
            if step % span.step:
                raise self._phases(loop, span.step // gcd(step, span.step))
            position += counter(loop) * (step // span.step)
        if sizes().force(missed) or not self._reaches(position, ZERO):
            return None
        return None if self._reaches(position, sizes().resolve(span.length)) else position

    def divide(self, flat: Size, extent: Size) -> tuple[Size, Size]:
        """The row and the column of the index `flat`, in rows of `extent`."""
        extent = sizes().resolve(extent)
        row, column = sizes().resolve(flat).divide(extent)
        first, steps = column.by_loop()
        low = high = first
        for loop, step in steps.items():
            travel = step * (self.extents[loop] - 1)
            low, high = (low, high + travel) if sizes().at_least(step, 0) else (low + travel, high)
        if extent.terms:
            carry = Size(sizes().example(low) // sizes().example(extent))
        else:
            carry = sizes().floor_divide(low, extent.offset)
        start = carry * extent
        if sizes().example(high - start - extent) < 0:
            sizes().at_least(low, start)
            sizes().at_least(start + extent - 1, high)
            return row + carry, column - start
        loop, step = min(steps.items())
        if box := self.unrolled(loop):
            raise Split([box])
        if not step.terms and not extent.terms and extent.offset <= SHORT:
            raise self._phases(loop, extent.offset // gcd(step.offset, extent.offset))
        rows, rest = sizes().resolve(self.extents[loop]).divide(extent)
        if step not in (ONE, Size(-1)) or rest != ZERO or sizes().example(rows) == 1:
            raise Irregular
        value = counter(loop) * extent + counter(loop + 1)
        raise Split([self._replace_loop(loop, (rows, extent), [value])])

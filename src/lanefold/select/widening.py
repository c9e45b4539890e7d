"""Covers a sum with instructions that widen into two registers: the even results and the odd.

Such an instruction reads its data as it lies in narrow registers, so nothing need be interleaved.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import add

from lanefold.ir.terms import Term, cast, phase, repeat_lane, shuffle, twice
from lanefold.select.target import Weights, Widening


def _joined(lanes: int) -> range:
    return range(2 * lanes)


def definition_of(row: Widening, *, adds: bool) -> Callable[..., Term]:
    """The meaning of a row's instruction, whose operands are the two registers that it `adds` to,
    the data, and the weights."""
    result = twice(row.data)

    def definition(*operands: Term) -> Term:
        totals, data = operands[: 2 * adds], operands[2 * adds :]
        halves = []
        for odd in (0, 1):
            terms = [*totals[odd : odd + 1]]
            for number, tap in enumerate(row.taps):
                register, lane = tap[odd]
                value = cast(result, phase(data[register], lane, 2))
                if tap.weight is not None:
                    terms.append(value * tap.weight)
                elif row.weights is Weights.SCALAR:
                    terms.append(value * cast(result, repeat_lane(data[-1], number, value)))
                else:
                    terms.append(value * cast(result, phase(data[-1], odd, 2)))
            halves.append(reduce(add, terms))
        return shuffle(_joined, *halves)

    return definition

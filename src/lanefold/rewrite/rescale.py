"""Division by a constant, and scaling by a fraction, as the cheapest multiply for the range.

The constants come from a search, and each is checked on every value that the operand can take,
or by the closed form of that check.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form, LinearForms
from lanefold.analysis.ranges import Bounds
from lanefold.ir import ops
from lanefold.ir.fixed_point import floor_divide, floor_modulo, mul_high, rounding_mul_high
from lanefold.ir.graph import Node, transform
from lanefold.ir.terms import Value
from lanefold.ir.types import Number, i16, to_signed, u16
from lanefold.rewrite.sums import WIDTHS, SumBuilder, resized, sum_of_terms

_QUOTIENTS = (ops.UDIV, floor_divide)
_REMAINDERS = (ops.UREM, floor_modulo)


class Scaling(NamedTuple):
    """`(high((x << boost) + bias, multiplier) >> shift) + offset` in 16-bit lanes, where `high` is
    `rounding_mul_high` if `rounds`, and else the unsigned `mul_high`."""

    rounds: bool
    boost: int
    bias: int
    multiplier: int
    shift: int
    offset: int

    @property
    def extra_operations(self) -> int:
        return sum(map(bool, (self.boost, self.bias, self.shift, self.offset)))


def _scalings(bounds: Bounds, scale: int, constant: int, divisor: int) -> Iterator[Scaling]:
    """Those that equal `(scale * x + constant) // divisor` for every x within `bounds`."""
    low, high = bounds
    x = np.arange(low, high + 1, dtype=np.int64)
    wanted = (scale * x + constant) // divisor
    finest = max(((divisor - 1) // scale).bit_length() - 1, 0)  # The multiplier still fits.
    for rounds, shift in dict.fromkeys([(True, 0), (False, 0), (False, finest)]):
        number, point = (i16, 15) if rounds else (u16, 16 + shift)
        boost = ((scale << point) // divisor // number.highest).bit_length()
        offset = 0 if rounds else min(int(wanted[0]), 0)
        floor = (scale << point) // (divisor << boost)
        for multiplier in (floor + 1, floor):
            if not 0 < multiplier <= number.highest or shift > 15:
                continue
            # What is added to the product must lift it into the wanted step, and no further.
            gap = ((wanted - offset) << point) - (multiplier << boost) * x - (rounds << 14)
            least = max(-(-int(gap.max()) // multiplier), number.lowest - (low << boost))
            most = (int(gap.min()) + (1 << point) - 1) // multiplier
            most = min(most, number.highest - (high << boost))
            if least <= most:
                yield Scaling(rounds, boost, min(max(0, least), most), multiplier, shift, offset)


def reciprocal(divisor: int, largest: int) -> tuple[int, int]:
    """The least (m, s) with `x * m >> s == x // divisor` for each x from 0 to `largest`."""
    shift = 0
    while (-(1 << shift) % divisor) * largest >= 1 << shift:
        shift += 1
    return -(-(1 << shift) // divisor), shift


def rescale(roots: Sequence[Node], facts: Facts) -> list[Node]:
    return transform(roots, _Rescaler(facts).rewrite)


class _Rescaler:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.forms = LinearForms(facts.range, shared=lambda node: True)
        self.sums = SumBuilder(self.forms)

    def rewrite(self, node: Node) -> Node:
        op, bits = node.op, node.type.bits
        is_shift = op in (ops.LSHR, ops.ASHR)
        if not (is_shift or op in _QUOTIENTS or op in _REMAINDERS) or bits not in WIDTHS:
            return node
        dividend, constant = node.args[0], node.args[1].constant
        signed = node.attr[0].signed if node.attr else op is ops.ASHR
        if constant is None or (is_shift and constant >= bits):
            return node
        divisor = 1 << constant if is_shift else to_signed(constant, bits + (not signed))
        if divisor < 2:
            return node

        whole = self.forms.atom(dividend, signed)
        form = self.forms.exact(self.forms[dividend], Number.integer(bits, signed))
        if form is None or len(form.terms) != 1:
            form = Form({whole: 1})
        if is_shift:
            # A shift is as cheap as a multiply, unless it needs wide lanes.
            is_wide = self.facts.range(dividend).narrowest().bits > 16
            quotient = self._in_16_bits(form, divisor) if is_wide else None
        else:
            quotient = self._in_16_bits(form, divisor) or self._quotient(whole, divisor)
        if quotient is None:
            return node
        if op in _REMAINDERS:
            quotient = Form.sum([(1, Form({whole: 1})), (-divisor, quotient)])
        return resized(self.sums.build(quotient, node, bits, self.facts.range(node)), bits)

    def _in_16_bits(self, form: Form, divisor: int) -> Form | None:
        ((atom, scale),) = form.terms.items()
        low, high = self.facts.range(atom.node).bounds(atom.signed)
        if max(high - low, abs(scale) * (high - low) // divisor) >> 16:
            return None
        if max(abs(scale) * max(-low, high), abs(form.constant), divisor) >> 46:
            return None  # The search works in int64.
        sign = 1 if scale > 0 else -1
        bounds = (low, high) if scale > 0 else (-high, -low)
        found = _scalings(bounds, abs(scale), form.constant, divisor)
        best = min(found, key=lambda scaling: scaling.extra_operations, default=None)
        if best is None:
            return None
        number, op = (i16, rounding_mul_high) if best.rounds else (u16, mul_high)
        node = atom.node
        operand = Form({atom: sign << best.boost}, best.bias)
        x = sum_of_terms(operand, node, number.type(node.type.lanes))
        product = op.make(Value(x, number), best.multiplier).node
        return Form({Atom(_shifted(product, best.shift), number.signed): 1}, best.offset)

    def _quotient(self, dividend: Atom, divisor: int) -> Form | None:
        """For a dividend too wide for one 16-bit multiply."""
        node = dividend.node
        low, high = self.facts.range(node).bounds(dividend.signed)
        twos = (divisor & -divisor).bit_length() - 1
        if twos and divisor >> twos > 1:
            halved = Atom(_shifted(node, twos, dividend.signed), dividend.signed)
            if narrow := self._in_16_bits(Form({halved: 1}), divisor >> twos):
                return narrow
        offset = min(low // divisor, 0)
        largest = high - offset * divisor
        multiplier, shift = reciprocal(divisor, largest)
        if (largest * multiplier) >> 32 or shift >= 32:
            return None
        scaled = Form({dividend: multiplier}, -offset * divisor * multiplier)
        product = resized(self.sums.build(scaled, node, 64), 32)
        return Form({Atom(_shifted(product, shift), False): 1}, offset)


def _shifted(node: Node, amount: int, signed: bool = False) -> Node:
    graph, op = node.graph, ops.ASHR if signed else ops.LSHR
    return graph.apply(op, node, graph.const(node.type, amount)) if amount else node

"""Division by a constant, and scaling by a fraction, as the cheapest multiply for the range."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum

import numpy as np

from lanefold.analysis.bits import up_to
from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form, LinearForms
from lanefold.analysis.ranges import Bounds, Range
from lanefold.ir import ops
from lanefold.ir.fixed_point import (
    doubling_mul_high,
    floor_divide,
    floor_modulo,
    mul_high,
    rounding_mul_high,
    rounding_shift,
)
from lanefold.ir.graph import Node, transform
from lanefold.ir.terms import Value, Variable, build, cast
from lanefold.ir.types import Number, f32, i16, i32, to_signed, u16, u32
from lanefold.rewrite.multipliers import (
    Scaling,
    Way,
    biases,
    fine_shifts,
    float_reciprocal,
    reciprocal,
    scalings,
)
from lanefold.rewrite.sums import WIDTHS, SumBuilder, resized, sum_of_terms

_FEW = 5
_QUOTIENTS = (ops.UDIV, floor_divide)
_REMAINDERS = (ops.UREM, floor_modulo)


def _moved_out(bounds: Bounds, constant: int, step: int) -> int:
    """How many steps to take from a sum, to keep it narrow. That costs an addition, unless there
    are none, or they are all of its `constant`."""
    low, high = bounds

    def bits(steps: int) -> int:
        return Range.of(low - steps * step, high - steps * step, 64).narrowest().bits

    centred = (low + high + step) // (2 * step)
    free = [0, constant // step] if constant % step == 0 else [0]
    return min([*free, centred], key=bits)


class Multiplies(Enum):
    """What a target scales with."""

    HIGH = "the high half of 16-bit products, and of 32-bit ones"
    FLOATS = "the same for 16 bits, and floats"
    FRACTIONS = "products of signed fractions, of 16 and 32 bits"
    WORDS = "the low half of 32-bit products"


def rescale(
    roots: Sequence[Node], facts: Facts, multiplies: Multiplies = Multiplies.FLOATS
) -> list[Node]:
    kinds = {Multiplies.FRACTIONS: _FractionRescaler, Multiplies.WORDS: _WordRescaler}
    rescaler = kinds.get(multiplies, _Rescaler)(facts, multiplies is Multiplies.FLOATS)
    return transform(roots, rescaler.rewrite)


class _Rescaler:
    unrounded = mul_high

    def __init__(self, facts: Facts, use_floats: bool) -> None:
        self.facts, self.use_floats = facts, use_floats
        self.of_one_atom = LinearForms(facts.range, limit=2)
        self.of_few_atoms = LinearForms(facts.range, limit=_FEW)
        self.sums = SumBuilder(self.of_one_atom)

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
        # A shift is as cheap as a multiply, unless it needs wide lanes.
        needed = self.facts.range(dividend).narrowest().bits
        if divisor < 2 or (is_shift and needed <= 16):
            return node

        number, whole = Number.integer(bits, signed), self.of_one_atom.atom(dividend, signed)
        form = self.of_one_atom.exact(self.of_one_atom[dividend], number)
        if form is None or len(form.terms) != 1:
            form = Form({whole: 1})
        quotient = self._of_few_values(form, divisor)
        if is_shift:
            quotient = quotient or self._of_product(form, divisor)
            for each in (form, self.of_few_atoms.exact(self.of_few_atoms[dividend], number)):
                quotient = quotient or (each and self._split(each, divisor, needed, node))
        else:
            if not quotient and form != (plain := Form({whole: 1})):
                quotient = self._of_few_values(plain, divisor)
            quotient = quotient or self._in_32_bits(whole, divisor)
        if quotient is None:
            return node
        if op in _REMAINDERS:
            quotient = Form.sum([(1, Form({whole: 1})), (-divisor, quotient)])
        return resized(self.sums.build(quotient, node, bits, self.facts.range(node)), bits)

    def _split(self, form: Form, divisor: int, needed: int, like: Node) -> Form | None:
        """`(256*a + b) >> 8` is `a + (b >> 8)`, which may need fewer than `needed` bits."""
        # Low bits that only the constant has cannot carry.
        common = math.gcd(divisor, *form.terms.values())
        step, constant = divisor // common, form.constant // common
        form = Form({atom: c // common for atom, c in form.terms.items()}, constant)
        whole = Form({})
        if self.sums.number(form, 64).bits >= needed:
            multiples = {a: w for a, c in form.terms.items() if (w := (c + step // 2) // step)}
            low, high = self.sums.forms.bounds(Form.sum([(1, form), (-step, Form(multiples))]))
            whole = Form(multiples, _moved_out((low, high), constant, step))
        rest = Form.sum([(1, form), (-step, whole)])
        number, (low, high) = self.sums.number(rest, 64), self.sums.forms.bounds(rest)
        is_exact = number.lowest <= low and high <= number.highest
        if number.bits >= needed or step >> number.bits or not is_exact:
            return None
        narrow = sum_of_terms(rest, like, number.type(like.type.lanes))
        shifted = Atom(_shifted(narrow, step.bit_length() - 1, number.signed), number.signed)
        total = Form.sum([(1, whole), (1, Form({shifted: 1}))])
        return total if self.sums.number(total, 64).bits < needed else None

    def _of_few_values(self, form: Form, divisor: int) -> Form | None:
        ((atom, scale),) = form.terms.items()
        low, high = self.facts.range(atom.node).bounds(atom.signed)
        if max(high - low, abs(scale) * (high - low) // divisor) >> 16:
            return None
        if max(abs(scale) * max(-low, high), abs(form.constant), divisor) >> 46:
            return None  # The search works in int64.
        sign = 1 if scale > 0 else -1
        bounds = (low, high) if scale > 0 else (-high, -low)
        ways = self._ways(fine_shifts(bounds, abs(scale), divisor))
        found = scalings(ways, bounds, abs(scale), form.constant, divisor)
        best = min(found, key=self._operations, default=None)
        if best is None:
            return None
        way, node = best.way, atom.node
        number, operand = way.number, Form({atom: sign << best.boost}, best.bias)
        x = sum_of_terms(operand, node, number.type(node.type.lanes))
        product = way.multiply.make(Value(x, number), best.multiplier)
        if way.rounds:
            scaled = rounding_shift.make(product, way.shift).node
        else:
            scaled = _shifted(product.node, way.shift, number.signed)
        return Form({Atom(scaled, number.signed): 1}, best.offset)

    def _ways(self, shifts: Sequence[int]) -> list[Way]:
        return [Way(rounding_mul_high), *(Way(mul_high, shift) for shift in (0, *shifts))]

    def _operations(self, scaling: Scaling) -> float:
        return scaling.extra_operations

    def _of_product(self, form: Form, divisor: int) -> Form | None:
        """A shifted product is a high multiply, if its factors have room to be scaled up."""
        ((atom, scale),) = form.terms.items()
        factors = self.of_one_atom.factors(atom, 64)
        if scale != 1 or form.constant not in (0, divisor // 2) or not factors:
            return None
        bounds = [self.facts.range(each.node).bounds(each.signed) for each in factors]
        op = rounding_mul_high if form.constant else self.unrounded
        is_fraction = op is not mul_high
        number = i16 if is_fraction or min(min(bounds)) < 0 else u16
        rooms = [number.highest.bit_length() - max(~low, high).bit_length() for low, high in bounds]
        boost = 17 - is_fraction - divisor.bit_length()
        may_wrap = is_fraction and max(low for low, _ in bounds) < 0 and boost == sum(rooms)
        if min(*rooms, boost) < 0 or boost > sum(rooms) or may_wrap:
            # One more bit of the product rounds it too.
            finer = form.constant and self._of_product(Form(form.terms), divisor // 2)
            if not finer:
                return None
            ((node, signed),) = finer.terms
            rounded = rounding_shift.make(Value(node, Number.integer(16, signed)), 1)
            return Form({Atom(rounded.node, signed): 1})
        first = boost if boost <= rooms[0] else 0 if boost <= rooms[1] else rooms[0]
        type = number.type(atom.node.type.lanes)
        a, b = (
            Value(sum_of_terms(Form({factor: 1 << shift}), atom.node, type), number)
            for factor, shift in zip(factors, (first, boost - first), strict=True)
        )
        return Form({Atom(op.make(a, b).node, number.signed): 1})

    def _in_32_bits(self, dividend: Atom, divisor: int) -> Form | None:
        """For a dividend too wide for one 16-bit multiply. LLVM does well with what remains."""
        node, graph = dividend.node, dividend.node.graph
        low, high = self.facts.range(node).bounds(dividend.signed)
        twos = (divisor & -divisor).bit_length() - 1
        if twos and divisor >> twos > 1:
            halved = Atom(_shifted(node, twos, dividend.signed), dividend.signed)
            if narrow := self._of_few_values(Form({halved: 1}), divisor >> twos):
                return narrow
        offset = min(low // divisor, 0)
        largest, type = high - offset * divisor, u32.type(node.type.lanes)
        x = sum_of_terms(Form({dividend: 1}, -offset * divisor), node, type)
        multiplier, shift = reciprocal(divisor, largest)
        if not (largest * multiplier) >> 32 and shift < 32:
            quotient = _shifted(graph.apply(ops.MUL, x, graph.const(type, multiplier)), shift)
        elif self.use_floats and (fraction := float_reciprocal(divisor, largest)):
            real = Variable("x")
            term = cast(i32, cast(f32, real) * fraction)
            quotient = build(term, {real: Value(x, i32)}).node
            # Analysis cannot see through floats, so this tells it the range.
            quotient = graph.apply(ops.AND, quotient, graph.const(type, up_to(largest // divisor)))
        elif (
            not self.use_floats
            and max(largest, boosted := multiplier << max(32 - shift, 0)) >> 31 == 0
        ):
            quotient = _shifted(mul_high.make(Value(x, i32), boosted).node, max(shift - 32, 0))
        else:
            return None
        return Form({Atom(quotient, False): 1}, offset)


class _FractionRescaler(_Rescaler):
    """A product of fractions is one instruction, and an unsigned high multiply is three."""

    unrounded = doubling_mul_high

    def _ways(self, shifts: Sequence[int]) -> list[Way]:
        ways = [Way(rounding_mul_high), Way(doubling_mul_high)]
        for shift in filter(None, shifts):
            ways += [Way(doubling_mul_high, shift, rounds) for rounds in (False, True)]
        return [*ways, *super()._ways(shifts)]

    def _operations(self, scaling: Scaling) -> float:
        return scaling.extra_operations + 2 * (scaling.way.multiply is mul_high)

    def _in_32_bits(self, dividend: Atom, divisor: int) -> Form | None:
        low, high = self.facts.range(dividend.node).bounds(dividend.signed)
        node, multiplier = resized(dividend, 32), -(-(1 << 31) // divisor)
        if node.op is ops.ADD and node.args[1].constant == (half := divisor // 2):
            # A quotient by an odd number is never a tie, so the error may have either sign.
            size = max(high - half, half - low)
            error = (multiplier * divisor - (1 << 31)) * size
            if error < 1 << 30 and size < 1 << 31 and (divisor % 2 or low >= half):
                rounded = rounding_mul_high.make(Value(node.args[0], i32), multiplier)
                return Form({Atom(rounded.node, True): 1})
        offset = min(low // divisor, 0)
        largest = high - offset * divisor
        multiplier, shift = reciprocal(divisor, largest)
        boosted = multiplier << max(31 - shift, 0)
        if max(largest, boosted) >> 31 or shift >= 63:
            return super()._in_32_bits(dividend, divisor)
        x = sum_of_terms(Form({dividend: 1}, -offset * divisor), node, node.type)
        product = doubling_mul_high.make(Value(x, i32), boosted).node
        return Form({Atom(_shifted(product, max(shift - 31, 0)), False): 1}, offset)


class _WordRescaler(_Rescaler):
    """Its quotients are whole bytes of a sum where they can be, so that no shift is computed."""

    def _split(self, form: Form, divisor: int, needed: int, like: Node) -> Form | None:
        return super()._split(form, divisor, needed, like) if needed > 32 else None

    def _of_product(self, form: Form, divisor: int) -> Form | None:
        return None

    def _of_few_values(self, form: Form, divisor: int) -> Form | None:
        ((atom, scale),) = form.terms.items()
        low, high = self.facts.range(atom.node).bounds(atom.signed)
        largest = max(abs(scale) * max(-low, high), abs(form.constant), divisor)
        if divisor.bit_count() == 1 or (high - low) >> 17 or largest >> 30:
            return None
        x = np.arange(low, high + 1, dtype=np.int64)
        wanted = (scale * x + form.constant) // divisor
        node, lanes = atom.node, atom.node.type.lanes
        # 1/255 is a little more than 1/256 + 1/256**2, and that needs no wider lanes.
        t, shift = scale * x + form.constant + 1, divisor.bit_length()
        total = t + (t >> shift)
        if t.min() >= 0 and not total.max() >> 16 and np.array_equal(total >> shift, wanted):
            start = sum_of_terms(Form(form.terms, form.constant + 1), node, u16.type(lanes))
            both = node.graph.apply(ops.ADD, start, _shifted(start, shift))
            return Form({Atom(_shifted(both, shift), False): 1})
        least, most = int(wanted.min()), int(wanted.max())
        number = Number.integer(32, least < 0)
        for shift in (16, 24, *range(17, 32)):
            if least < number.lowest >> shift or most > number.highest >> shift:
                continue
            floor = (scale << shift) // divisor
            for multiplier in (floor + 1, floor):
                if fitting := biases((wanted << shift) - multiplier * x, shift):
                    product = Form({atom: multiplier}, 0 if 0 in fitting else fitting[0])
                    word = sum_of_terms(product, node, number.type(lanes))
                    return Form({Atom(_shifted(word, shift, number.signed), number.signed): 1})
        return None


def _shifted(node: Node, amount: int, signed: bool = False) -> Node:
    graph, op = node.graph, ops.ASHR if signed else ops.LSHR
    return graph.apply(op, node, graph.const(node.type, amount)) if amount else node

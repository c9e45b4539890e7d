"""Covers a sum with instructions that widen into two registers, such as the even and odd results.

Such an instruction reads its data as it lies in narrow registers, so nothing need be interleaved.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, sub
from typing import NamedTuple

from lanefold.analysis.linear import Atom, Form
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.terms import Term, cast, joined, repeat_lane, shuffle, twice
from lanefold.ir.types import Number, Type
from lanefold.rewrite.sums import resized, sum_of_terms
from lanefold.select.dots import Coverer, Product, memory_order
from lanefold.select.gather import ANY_BYTE, Byte
from lanefold.select.machine import Machine
from lanefold.select.tables import Layout, Positions, Tap, Weights, Widening
from lanefold.select.values import Lanes, Values


def definition_of(row: Widening, *, adds: bool) -> Callable[..., Term]:
    """The meaning of a row's instruction, whose operands are the two registers that it `adds` to,
    the data, and the weights."""
    result = twice(row.data)

    def part(register: Term, number: int) -> Term:
        def lanes(count: int) -> Positions:
            return row.layout.split(tuple(range(count)), 1)[number]

        return cast(result, shuffle(lanes, register))

    def definition(*operands: Term) -> Term:
        totals, data = operands[: 2 * adds], operands[2 * adds :]
        halves = []
        for second in (0, 1):
            terms = [*totals[second : second + 1]]
            for number, tap in enumerate(row.taps):
                register, lanes = tap.second if second else tap.first
                value = part(data[register], lanes)
                if tap.weight is not None:
                    terms.append(value * tap.weight)
                elif row.weights is Weights.SCALAR:
                    terms.append(value * cast(result, repeat_lane(data[-1], number, value)))
                else:
                    terms.append(value * part(data[-1], second))
            halves.append(reduce(sub if row.subtracts else add, terms))
        return shuffle(joined, *halves)

    return definition


class _Use(NamedTuple):
    """A row of the table, the product that each of its taps does, and those terms of the sum."""

    row: Widening
    products: Sequence[Product]
    terms: Sequence[Product]


class Widener:
    def __init__(self, values: Values, coverer: Coverer) -> None:
        self.values, self.coverer, self.machine = values, coverer, values.machine

    def cover(
        self,
        start: Sequence[Node] | None,
        products: Sequence[Product],
        bits: int,
        lanes: Lanes,
        *,
        into: bool = False,
    ) -> tuple[list[Node], list[Product]] | None:
        """`start` plus the products that some instruction can do, and the other products."""
        rows = [row for row in self.machine.target.widening if 2 * row.data.bits == bits]
        pending = sorted(products, key=lambda product: memory_order(product.data.node))
        uses: list[_Use] = []
        while rows and len(lanes) > 1:
            found = [use for row in rows if (use := self._find(row, pending, bits, lanes))]
            if not found:
                break
            uses.append(min(found, key=lambda use: self._price(use, is_first=not (uses or into))))
            for term in uses[-1].terms:
                pending.remove(term)
        if not uses:
            return None
        # One that cannot accumulate goes first, and a constant last, which spares copying it.
        uses.sort(key=lambda use: (use.row.adding is not None, use.row.instruction is None))
        if uses[0].row.instruction is None:
            start, into = start or [self.machine.const(Type(bits), 0)] * len(lanes), True
        totals: list[Node] = []
        for first in range(0, len(lanes), 2):
            pair = start[first : first + 2] if start and into else ()
            for use in uses:
                pair = self._execute(use, pair, lanes[first : first + 2])
            totals += pair
        if start and not into:
            totals = [
                self.machine.apply(ops.ADD, *each) for each in zip(totals, start, strict=True)
            ]
        return totals, pending

    def _price(self, use: _Use, *, is_first: bool) -> float:
        row, target = use.row, self.machine.target
        fitting = row.instruction if is_first else row.adding
        chosen = fitting or row.instruction or row.adding
        assert chosen
        joining = 0 if fitting else 2 * target.weight(target.addition)
        return (target.weight(chosen.cost) + joining) / len(use.products)

    def _suited(self, row: Widening, tap: Tap, product: Product, bits: int) -> Product | None:
        """The product, with its factors in the order in which a tap can do it."""
        data, weight = product
        fits = self.coverer.fits
        if weight in (1, -1) and data.node.type.bits >= bits:
            return None  # It is wide already, and only needs adding.
        if row.subtracts:
            if not isinstance(weight, int) or weight > 0:
                return None
            weight = -weight
        if tap.weight is not None:
            return Product(data, weight) if weight == tap.weight and fits(data, row.data) else None
        assert row.weight
        for a, b in ((data, weight), (weight, data)):
            is_varying = isinstance(b, Atom) and self.values.varies(b.node)
            can_hold = row.weights is Weights.VECTOR or not is_varying
            if isinstance(a, Atom) and can_hold and fits(a, row.data) and fits(b, row.weight):
                return Product(a, b)
        return None

    def _find(
        self, row: Widening, pending: Sequence[Product], bits: int, lanes: Lanes
    ) -> _Use | None:
        """The first products that suit a row. Taps that share lanes need neighbours in memory."""
        places = [place for tap in row.taps for place in (tap.first, tap.second)]
        slides = len(set(places)) < len(places)
        for first in range(len(pending) if slides else 1):
            left = list(pending[first : first + len(row.taps)] if slides else pending)
            chosen, terms = [], []
            for tap in row.taps:
                for product in left[:1] if slides else left:
                    if suited := self._suited(row, tap, product, bits):
                        left.remove(product)
                        chosen.append(suited)
                        terms.append(product)
                        break
            use = _Use(row, chosen, terms)
            if len(chosen) == len(row.taps) and (
                not slides
                or all(self._data(use, lanes[i : i + 2]) for i in range(0, len(lanes), 2))
            ):
                return use
        return None

    def _bytes(self, factor: Atom, bits: int, positions: Positions) -> list[list[Byte]]:
        planes = self.values.planes(resized(factor, bits), bits // 8)
        return [[plane[position] for plane in planes] for position in positions]

    def _data(self, use: _Use, lanes: Lanes) -> list[list[Byte]] | None:
        """The bytes of each data register, unless two taps want different ones in one place."""
        bits, wanted = use.row.data.bits, dict[tuple[int, int], list[list[Byte]]]()
        for tap, (data, _) in zip(use.row.taps, use.products, strict=True):
            for place, positions in zip((tap.first, tap.second), lanes, strict=True):
                own = self._bytes(data, bits, positions)
                if wanted.setdefault(place, own) != own:
                    return None
        unused = [[ANY_BYTE] * (bits // 8)] * len(lanes[0])
        halves = (
            [wanted.get((n, lane), unused) for lane in (0, 1)] for n in range(use.row.registers)
        )
        return [_joined(use.row.layout, *pair) for pair in halves]

    def _execute(self, use: _Use, totals: Sequence[Node], lanes: Lanes) -> Sequence[Node]:
        machine, row, gather = self.machine, use.row, self.values.gatherer.gather
        data = self._data(use, lanes)
        assert data
        operands = [gather(each, row.data.type()) for each in data]
        weights = [
            p.weight for tap, p in zip(row.taps, use.products, strict=True) if tap.weight is None
        ]
        if row.weight and row.weights is Weights.SCALAR:
            operands.append(scalar_weights(weights, row.weight, machine))
        elif row.weight and isinstance(weight := weights[0], int):
            operands.append(machine.const(row.weight.type(), weight))
        elif row.weight and isinstance(weight, Atom) and not self.values.varies(weight.node):
            narrow = resized(weight, row.weight.bits)
            operands.append(machine.splat(narrow, machine.vector(narrow.type).lanes))
        elif row.weight and isinstance(weight, Atom):
            halves = (self._bytes(weight, row.weight.bits, positions) for positions in lanes)
            operands.append(gather(_joined(row.layout, *halves), row.weight.type()))
        instruction = row.adding if totals and row.adding else row.instruction
        assert instruction
        accumulates = instruction is row.adding
        pair = machine.execute(instruction, *(totals if accumulates else ()), *operands)
        count = len(lanes[0])
        results = [machine.part(pair, first, count) for first in (0, count)]
        if accumulates or not totals:
            return results
        return [machine.apply(ops.ADD, *each) for each in zip(totals, results, strict=True)]


def _joined(
    layout: Layout, first: Sequence[Sequence[Byte]], second: Sequence[Sequence[Byte]]
) -> list[Byte]:
    """The bytes of the register that a layout divides into these lanes."""
    pairs = zip(first, second, strict=True) if layout is Layout.PHASES else [first, second]
    return [byte for pair in pairs for lane in pair for byte in lane]


def scalar_weights(weights: Sequence[Atom | int | None], number: Number, machine: Machine) -> Node:
    """A register whose first lanes are uniform weights."""
    parts = [
        (
            1 << number.bits * lane,
            Form({}, weight % 2**number.bits)
            if isinstance(weight, int)
            else Form({Atom(resized(weight, number.bits), False): 1}),
        )
        for lane, weight in enumerate(weights)
        if weight
    ]
    word = Type(32)
    scalar = sum_of_terms(Form.sum(parts), machine.graph.const(word, 0), word)
    return machine.splat(scalar, machine.vector(word).lanes)

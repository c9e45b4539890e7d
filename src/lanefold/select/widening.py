"""Covers a sum with instructions that widen into two registers: the even results and the odd.

Such an instruction reads its data as it lies in narrow registers, so nothing need be interleaved.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

from lanefold.analysis.linear import Atom, Form
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.terms import Term, cast, joined, phase, repeat_lane, shuffle, twice
from lanefold.ir.types import Number, Type
from lanefold.rewrite.sums import resized, sum_of_terms
from lanefold.select.dots import Coverer, Product, memory_order
from lanefold.select.gather import ANY_BYTE, Byte
from lanefold.select.machine import Machine
from lanefold.select.target import Positions, Tap, Weights, Widening
from lanefold.select.values import Lanes, Values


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
                register, lane = tap.odd if odd else tap.even
                value = cast(result, phase(data[register], lane, 2))
                if tap.weight is not None:
                    terms.append(value * tap.weight)
                elif row.weights is Weights.SCALAR:
                    terms.append(value * cast(result, repeat_lane(data[-1], number, value)))
                else:
                    terms.append(value * cast(result, phase(data[-1], odd, 2)))
            halves.append(reduce(add, terms))
        return shuffle(joined, *halves)

    return definition


class _Use(NamedTuple):
    """A row of the table, and the product that each of its taps does."""

    row: Widening
    products: Sequence[Product]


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
            done = [set(product) for product in uses[-1].products]
            pending = [product for product in pending if set(product) not in done]
        if not uses:
            return None
        # One that cannot accumulate goes first, and a constant last, which spares copying it.
        uses.sort(key=lambda use: use.row.adding is not None)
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
        chosen = row.instruction if is_first else row.adding or row.instruction
        assert chosen
        joining = 0 if is_first or row.adding else 2 * target.weight(target.costs[ops.ADD, 8])
        return (target.weight(chosen.cost) + joining) / len(use.products)

    def _suited(self, row: Widening, tap: Tap, product: Product, bits: int) -> Product | None:
        """The product, with its factors in the order in which a tap can do it."""
        data, weight = product
        fits = self.coverer.fits
        if weight in (1, -1) and data.node.type.bits >= bits:
            return None  # It is wide already, and only needs adding.
        if tap.weight is not None:
            return product if weight == tap.weight and fits(data, row.data) else None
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
        places = [place for tap in row.taps for place in (tap.even, tap.odd)]
        slides = len(set(places)) < len(places)
        for first in range(len(pending) if slides else 1):
            left, chosen = list(pending[first : first + len(row.taps)] if slides else pending), []
            for tap in row.taps:
                for product in left[:1] if slides else left:
                    if suited := self._suited(row, tap, product, bits):
                        left.remove(product)
                        chosen.append(suited)
                        break
            use = _Use(row, chosen)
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
            for place, positions in zip((tap.even, tap.odd), lanes, strict=True):
                own = self._bytes(data, bits, positions)
                if wanted.setdefault(place, own) != own:
                    return None
        unused = [[ANY_BYTE] * (bits // 8)] * len(lanes[0])
        halves = (
            [wanted.get((n, lane), unused) for lane in (0, 1)] for n in range(use.row.registers)
        )
        return [_interleaved(*pair) for pair in halves]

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
        elif row.weight and isinstance(weight, Atom):
            halves = (self._bytes(weight, row.weight.bits, positions) for positions in lanes)
            operands.append(gather(_interleaved(*halves), row.weight.type()))
        instruction = row.adding if totals and row.adding else row.instruction
        assert instruction
        accumulates = instruction is row.adding
        pair = machine.execute(instruction, *(totals if accumulates else ()), *operands)
        count = len(lanes[0])
        results = [machine.part(pair, first, count) for first in (0, count)]
        if accumulates or not totals:
            return results
        return [machine.apply(ops.ADD, *each) for each in zip(totals, results, strict=True)]


def _interleaved(even: Sequence[Sequence[Byte]], odd: Sequence[Sequence[Byte]]) -> list[Byte]:
    return [byte for pair in zip(even, odd, strict=True) for lane in pair for byte in lane]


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

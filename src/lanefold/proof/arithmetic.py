"""Products and quotients as unknowns, of which the solver is told only some laws.

A SAT solver cannot relate two wide multiplier circuits, but most rules need no more than that equal
operands give equal results. What follows from the laws is true of the real operations too. A
counterexample to this encoding means nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import NamedTuple

from bitwuzla import Kind

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.proof.encoding import Encoder, Formula, width_of

MOST_UNKNOWNS = 16  # The laws relate every pair, so more would swamp the solver.


class _Product(NamedTuple):
    a: Formula
    b: Formula
    result: Formula


class _Division(NamedTuple):
    a: Formula
    b: Formula
    quotient: Formula
    remainder: Formula


def is_hard(node: Node) -> bool:
    return node.op in (ops.MUL, *ops.DIVISIONS) and node.args[1].constant is None


class AbstractEncoder(Encoder):
    """`unknowns` maps each exact formula to the unknown that stands for it."""

    def __init__(self) -> None:
        super().__init__()
        self.unknowns: dict[Formula, Formula] = {}
        self._products: dict[_Product, None] = {}
        self._unsigned: dict[_Division, None] = {}
        self._signed: dict[_Division, None] = {}
        self._amounts: dict[Formula, None] = {}

    def _unknown(self, kind: Kind, a: Formula, b: Formula) -> Formula:
        return self.unknowns.setdefault(self(kind, a, b), self._fresh(width_of(a)))

    def _bits(self, node: Node, args: Sequence[Formula]) -> Formula:
        if node.op is ops.SHL:
            self._amounts[args[1]] = None
        if not is_hard(node):
            return super()._bits(node, args)
        a, b = args
        if node.op is ops.MUL:
            result = self._unknown(Kind.BV_MUL, a, b)
            self._products[_Product(a, b, result)] = None
            return result
        division = (self._sdiv if node.op in (ops.SDIV, ops.SREM) else self._udiv)(a, b)
        return division.quotient if node.op in (ops.UDIV, ops.SDIV) else division.remainder

    def _udiv(self, a: Formula, b: Formula) -> _Division:
        results = (self._unknown(kind, a, b) for kind in (Kind.BV_UDIV, Kind.BV_UREM))
        division = _Division(a, b, *results)
        self._unsigned[division] = None
        return division

    def _sdiv(self, a: Formula, b: Formula) -> _Division:
        def signed_as(sign: Formula, value: Formula) -> Formula:
            negative = self._is_set(sign, width_of(sign) - 1)
            return self(Kind.ITE, negative, self(Kind.BV_NEG, value), value)

        _, _, quotient, remainder = self._udiv(signed_as(a, a), signed_as(b, b))
        quotient = signed_as(self(Kind.BV_XOR, a, b), quotient)
        division = _Division(a, b, quotient, signed_as(a, remainder))
        self._signed[division] = None
        return division

    def laws(self) -> Iterator[Formula]:
        yield from super().laws()
        products = [turned for a, b, c in self._products for turned in ((a, b, c), (b, a, c))]
        for each in products:
            yield from self._product_laws(*each)
        for short, long in product(self._products, products):
            if short.result is not long[2] and width_of(short.a) <= width_of(long[0]):
                yield from self._widened_product_laws(*short, *long)
        for first, second in permutations(products, 2):
            if first[2] is not second[2] and width_of(first[0]) == width_of(second[0]):
                yield from self._shifted_product_laws(*first, *second)
        by_factor: dict[Formula, list[tuple[Formula, Formula]]] = defaultdict(list)
        for a, b, result in products:
            by_factor[a].append((b, result))
        for a, others in by_factor.items():
            if len(others) == 3:  # With more, the orders of any three would swamp the solver.
                for whole, upper, lower in permutations(others):
                    yield from self._split_product_laws(a, *whole, *upper, *lower)
        for division in self._unsigned:
            yield from self._division_laws(*division)
        for division, other in permutations(self._unsigned, 2):
            if width_of(division.a) <= width_of(other.a):
                yield from self._division_pair_laws(division, other)
        for division, each in product([*self._unsigned, *self._signed], products):
            if width_of(division.a) == width_of(each[0]):
                yield from self._undone_division_laws(division, *each)

    def _same(self, a: Formula, b: Formula) -> Formula:
        return self(Kind.EQUAL, a, b)

    def _law(self, *, given: Sequence[Formula], then: Sequence[Formula]) -> Formula:
        return self(Kind.IMPLIES, self.all(*given), self.all(*then))

    def _fit_half(self, signed: bool, *values: Formula) -> list[Formula]:
        """Then a product of two of them cannot wrap."""
        width = width_of(values[0])
        if width == 1:
            return [self.any()]
        halves = (self.resize(self.resize(each, width // 2), width, signed) for each in values)
        return list(map(self._same, values, halves))

    def _product_laws(self, a: Formula, b: Formula, result: Formula) -> Iterator[Formula]:
        width = width_of(a)
        for factor, known in ((0, b), (1, a), (-1, self(Kind.BV_NEG, a))):
            yield self._law(given=[self.equals(b, factor)], then=[self._same(result, known)])
        # Of signed halves, only the least times itself goes beyond the least times the greatest.
        size = (1 << width // 2) // 2
        least, limit = [self.equals(each, -size) for each in (a, b)], size * (size - 1)
        yield self._law(given=least, then=[self.equals(result, size * size)])
        yield self._law(
            given=[*self._fit_half(True, a, b), self(Kind.NOT, self.all(*least))],
            then=[
                self(Kind.BV_SLE, self.number(-limit, width), result),
                self(Kind.BV_SLE, result, self.number(limit, width)),
            ],
        )

    def _widened_product_laws(
        self, a: Formula, b: Formula, short: Formula, x: Formula, y: Formula, long: Formula
    ) -> Iterator[Formula]:
        pairs = (a, x), (b, y), (short, long)
        low = [self._same(s, self.resize(w, width_of(a))) for s, w in pairs]
        yield self._law(given=low[:2], then=low[2:])
        for signed in (False, True):
            whole = [self._same(self.resize(s, width_of(x), signed), w) for s, w in pairs]
            yield self._law(given=whole[:2] + self._fit_half(signed, a, b), then=whole[2:])

    def _shifted_product_laws(
        self, a: Formula, b: Formula, plain: Formula, x: Formula, y: Formula, scaled: Formula
    ) -> Iterator[Formula]:
        for amount in (self.resize(each, width_of(a)) for each in self._amounts):
            shifted = [self._same(b, y), self._same(self(Kind.BV_SHL, a, amount), x)]
            yield self._law(
                given=shifted, then=[self._same(self(Kind.BV_SHL, plain, amount), scaled)]
            )
            # The other factor may be a signed half that a bias has made unsigned.
            sign = self.number(max(width_of(a) // 2 - 1, 0), width_of(a))
            bias = self(Kind.BV_SHL, self.number(1, width_of(a)), sign)
            total = self(Kind.BV_ADD, self(Kind.BV_SHL, plain, amount), self(Kind.BV_SHL, x, sign))
            biased = self._same(self(Kind.BV_ADD, b, bias), y)
            yield self._law(given=[biased, shifted[1]], then=[self._same(total, scaled)])
            for signed, back in ((False, Kind.BV_SHR), (True, Kind.BV_ASHR)):
                nothing_lost = [self._same(self(back, x, amount), a), *self._fit_half(signed, x, y)]
                then = [self._same(self(back, scaled, amount), plain)]
                yield self._law(given=shifted + nothing_lost, then=then)

    def _split_product_laws(
        self,
        a: Formula,
        b: Formula,
        whole: Formula,
        high: Formula,
        upper: Formula,
        low: Formula,
        lower: Formula,
    ) -> Iterator[Formula]:
        """Long multiplication by two digits, each a quarter as wide as the product."""
        width = width_of(a)
        if not (digit := width // 4):
            return

        def joined(first: Formula, second: Formula) -> Formula:
            return self(Kind.BV_ADD, self(Kind.BV_SHL, first, self.number(digit, width)), second)

        def fits(value: Formula, bits: int, signed: bool) -> Formula:
            return self._same(value, self.resize(self.resize(value, bits), width, signed))

        given = [self._same(b, joined(high, low))]
        yield self._law(given=given, then=[self._same(whole, joined(upper, lower))])
        yield self._law(
            given=[fits(a, 2 * digit, True), fits(high, digit, True), fits(low, digit, False)],
            then=[fits(upper, 3 * digit, True), fits(lower, 3 * digit, True)],
        )

    def _division_laws(self, a: Formula, b: Formula, q: Formula, r: Formula) -> Iterator[Formula]:
        bounds = [self(Kind.BV_ULT, r, b), self(Kind.BV_ULE, r, a), self(Kind.BV_ULE, q, a)]
        yield self._law(given=[self(Kind.NOT, self.equals(b, 0))], then=bounds)
        yield self._law(given=[self.equals(b, 1)], then=[self._same(q, a)])
        one = self.number(1, width_of(a))
        halved = self(Kind.BV_ULE, q, self(Kind.BV_SHR, a, one))
        yield self._law(given=[self(Kind.BV_UGT, b, one)], then=[halved])
        yield self._law(given=[self(Kind.BV_ULT, a, b)], then=[self.equals(q, 0), self._same(r, a)])

    def _division_pair_laws(self, short: _Division, long: _Division) -> Iterator[Formula]:
        a, b, q, r = (self.resize(each, width_of(long.a)) for each in short)
        same_divisor = [self._same(b, long.b), self(Kind.NOT, self.equals(b, 0))]
        yield self._law(
            given=[*same_divisor, self._same(a, long.a)],
            then=[self._same(q, long.quotient), self._same(r, long.remainder)],
        )
        # The quotient steps up just where the dividend reaches a multiple.
        stepped = self(Kind.ITE, self.equals(long.remainder, 0), self(Kind.BV_INC, q), q)
        follows = [self._same(self(Kind.BV_INC, a), long.a), self(Kind.BV_ULT, a, long.a)]
        yield self._law(given=same_divisor + follows, then=[self._same(long.quotient, stepped)])

    def _undone_division_laws(
        self, division: _Division, x: Formula, y: Formula, result: Formula
    ) -> Iterator[Formula]:
        """The divisor times the quotient, which may have been rounded down."""
        a, b, q, r = division
        multiple = self(Kind.BV_SUB, a, r)
        for factor, known in (
            (q, multiple),
            (self(Kind.BV_DEC, q), self(Kind.BV_SUB, multiple, b)),
        ):
            given = [self._same(x, factor), self._same(y, b)]
            yield self._law(given=given, then=[self._same(result, known)])

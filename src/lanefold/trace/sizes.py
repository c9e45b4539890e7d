"""Integers that are known only at run time, and the guards under which we reason about them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import mul
from typing import NamedTuple, TypeAlias

from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node
from lanefold.ir.types import Type

I64 = Type(64)

# A sorted product of atoms. An atom from 0 up is an i64 node of `Sizes`; `~k` is loop k's counter.
Monomial: TypeAlias = tuple[int, ...]
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]


class Size(NamedTuple):
    """A polynomial in atoms: an extent, an index or a Python integer."""

    offset: int
    terms: Terms = ()

    @staticmethod
    def atom(number: int) -> Size:
        return Size(0, (((number,), 1),))

    @staticmethod
    def total(terms: Iterable[tuple[Monomial, int]]) -> Size:
        sums: dict[Monomial, int] = {}
        for monomial, factor in terms:
            sums[monomial] = sums.get(monomial, 0) + factor
        offset = sums.pop((), 0)
        return Size(offset, tuple(sorted(term for term in sums.items() if term[1])))

    @property
    def constant(self) -> int | None:
        return None if self.terms else self.offset

    @property
    def all_terms(self) -> Terms:
        return (((), self.offset), *self.terms)

    def __add__(self, other: Size | int) -> Size:  # type: ignore[override]
        if isinstance(other, int):
            return Size(self.offset + other, self.terms)
        if self.terms and other.terms:
            return Size.total(self.all_terms + other.all_terms)
        return Size(self.offset + other.offset, self.terms or other.terms)

    def __sub__(self, other: Size | int) -> Size:
        return self + other * -1

    def __mul__(self, other: Size | int) -> Size:  # type: ignore[override]
        if isinstance(other, Size):
            pairs = ((a, b) for a in self.all_terms for b in other.all_terms)
            return Size.total((tuple(sorted(a[0] + b[0])), a[1] * b[1]) for a, b in pairs)
        if other in (0, 1):
            return self if other else ZERO
        return Size(self.offset * other, tuple([(m, factor * other) for m, factor in self.terms]))

    def substitute(self, values: Mapping[int, Size]) -> Size:
        if not any(atom in values for monomial, _ in self.terms for atom in monomial):
            return self
        total = Size(self.offset)
        for monomial, factor in self.terms:
            total += product(values.get(atom, Size.atom(atom)) for atom in monomial) * factor
        return total

    def by_loop(self) -> tuple[Size, dict[int, Size]]:
        """The value at the first iteration, and the step of each loop."""
        steps: dict[int, Size] = {}
        for (first, *rest), factor in self.terms:
            if first < 0:
                step = Size(0, ((tuple(rest), factor),)) if rest else Size(factor)
                steps[~first] = steps.get(~first, ZERO) + step
        return Size(self.offset, tuple([t for t in self.terms if t[0][0] >= 0])), steps

    def divide(self, divisor: Size) -> tuple[Size, Size]:
        """Long division: the remainder has the terms that the divisor's highest does not divide."""

        def degree(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
            return len(term[0]), term[0]

        lead, scale = max(divisor.all_terms, key=degree)
        quotient, remainder, rest = ZERO, ZERO, self
        while rest != ZERO:
            monomial, factor = max(rest.all_terms, key=degree)
            if factor % scale or Counter(lead) - Counter(monomial):
                part = Size.total([(monomial, factor)])
                remainder, rest = remainder + part, rest - part
            else:
                others = (Counter(monomial) - Counter(lead)).elements()
                part = Size.total([(tuple(sorted(others)), factor // scale)])
                quotient, rest = quotient + part, rest - part * divisor
        return quotient, remainder


ZERO, ONE = Size(0), Size(1)
Shape: TypeAlias = tuple[Size, ...]
Index: TypeAlias = tuple[Size, ...]


def product(sizes: Iterable[Size]) -> Size:
    factors = list(sizes)
    return reduce(mul, factors) if factors else ONE


class Sizes:
    """The atoms of one trace. Each question is answered from the example, and leaves a guard."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._atoms: dict[Node, int] = {}
        self._nodes: list[Node] = []
        self._examples: list[int] = []
        self._natural: set[int] = set()
        self._solved: dict[int, Size] = {}
        self._nonnegative: dict[Size, None] = {}
        self._guards: dict[Node, None] = {}

    def symbol(self, node: Node, example: int, *, natural: bool) -> Size:
        """The value of an i64 node. A `natural` one is never negative."""
        if node not in self._atoms:
            self._atoms[node] = len(self._nodes)
            self._nodes.append(node)
            self._examples.append(example)
        if natural:
            self._natural.add(self._atoms[node])
        return self.resolve(Size.atom(self._atoms[node]))

    def resolve(self, size: Size) -> Size:
        """`size` without the atoms that guards have tied to others or to constants."""
        return size.substitute(self._solved) if size.terms else size

    def example(self, size: Size) -> int:
        examples = self._examples
        return size.offset + sum(reduce(mul, [examples[a] for a in m], k) for m, k in size.terms)

    def node(self, size: Size) -> Node:
        graph, (offset, terms) = self.graph, self.resolve(size)
        addends = []
        for monomial, factor in terms:
            factors = [self._nodes[atom] for atom in monomial]
            factors += [graph.const(I64, factor)] * (factor != 1)
            addends.append(reduce(lambda a, b: graph.apply(ops.MUL, a, b), factors))
        addends += [graph.const(I64, offset)] * (offset != 0 or not terms)
        return reduce(lambda a, b: graph.apply(ops.ADD, a, b), addends)

    def floor_divide(self, size: Size, divisor: int) -> Size:
        """For a positive divisor."""
        terms = self.resolve(size).all_terms
        whole = Size.total((monomial, factor // divisor) for monomial, factor in terms)
        rest = Size.total((monomial, factor % divisor) for monomial, factor in terms)
        if not rest.terms:
            return whole
        graph, node, natural = self.graph, self.node(rest), self.evident(rest)
        if divisor.bit_count() == 1:
            node = graph.apply(ops.ASHR, node, graph.const(I64, divisor.bit_length() - 1))
        elif natural:
            node = graph.apply(ops.UDIV, node, graph.const(I64, divisor))
        else:  # The quotient of a negative x is ~(~x // divisor).
            sign = graph.apply(ops.ASHR, node, graph.const(I64, 63))
            node = graph.apply(ops.XOR, node, sign)
            node = graph.apply(ops.UDIV, node, graph.const(I64, divisor))
            node = graph.apply(ops.XOR, node, sign)
        return whole + self.symbol(node, self.example(rest) // divisor, natural=natural)

    def evident(self, size: Size) -> bool:
        """Whether `size >= 0` needs no guard."""
        offset, terms = self.resolve(size)
        return offset >= 0 and all(k > 0 and self._natural.issuperset(m) for m, k in terms)

    def guard(self, condition: Node) -> None:
        self._guards[condition] = None

    def at_least(self, size: Size, bound: Size | int) -> bool:
        excess = size - bound
        holds = self.example(excess) >= 0
        self._nonnegative[excess if holds else Size(-1) - excess] = None
        return holds

    def within(self, size: Size, low: int, high: int) -> bool:
        """Guards only a yes."""
        inside = low <= self.example(size) <= high
        return inside and self.at_least(size, low) and self.at_least(Size(high), size)

    def equal(self, left: Size, right: Size) -> bool:
        if left == right:
            return True
        difference = self.resolve(left - right)
        holds = self.example(difference) == 0
        if difference.terms:
            sides = self.node(left), self.node(right)
            self.guard(self.graph.apply(ops.EQ if holds else ops.NE, *sides))
            if holds:
                self._solve(difference)
        return holds

    def force(self, size: Size) -> int:
        """Compiles the value in."""
        value = self.example(size)
        self.equal(size, Size(value))
        return value

    def _solve(self, zero: Size) -> None:
        uses = Counter(atom for monomial, _ in zero.terms for atom in monomial)
        for (atom, *others), factor in reversed(zero.terms):
            if not others and uses[atom] == 1 and not any(k % factor for _, k in zero.all_terms):
                value = Size.atom(atom) - zero.divide(Size(factor))[0]
                solved = self._solved.items()
                self._solved = {known: size.substitute({atom: value}) for known, size in solved}
                self._solved[atom] = value
                return

    def guards(self) -> list[Node]:
        """The i1 nodes under which every answer given still holds."""
        tightest: dict[Terms, int] = {}
        for offset, terms in map(self.resolve, self._nonnegative):
            tightest[terms] = min(offset, tightest.get(terms, offset))
        guards = list(self._guards)
        for terms, offset in tightest.items():
            if not self.evident(Size(offset, terms)):
                rising = terms[0][1] > 0  # Negating a lone argument could overflow.
                variable = Size(0, terms) * (1 if rising else -1)
                sides = (Size(-offset), variable) if rising else (variable, Size(offset))
                guards.append(self.graph.apply(ops.SLE, *map(self.node, sides)))
        return guards

"""Covers a sum with the instructions that add up the lanes of words: dots and differences.

The sum is a linear form, so it does not matter how it was grouped, whether it was a vector, or how
its factors were taken out of their words.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form, LinearForms
from lanefold.ir import ops
from lanefold.ir.fixed_point import absolute_difference
from lanefold.ir.graph import Node, transform, walk
from lanefold.ir.instruction import Instruction
from lanefold.ir.intrinsics import REDUCTIONS
from lanefold.ir.types import Number
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.matcher import RuleIndex
from lanefold.rewrite.sums import sum_of_terms
from lanefold.words.gather import I32, Gatherer, Place
from lanefold.words.origins import Bit, Origin, Origins, Tracer, extended
from lanefold.words.scalars import Scalars
from lanefold.words.table import WORD, Words

_ARITHMETIC = (ops.ADD, ops.SUB, ops.MUL, ops.SHL, ops.TRUNC, ops.ZEXT, ops.SEXT)
_IN_DIFFERENCES = (ops.ABS, ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX, ops.SELECT)
_OPENED = {
    *_ARITHMETIC,
    *_IN_DIFFERENCES,
    *ops.INTEGER_COMPARISONS,
    ops.SHUFFLE,
    REDUCTIONS[ops.ADD],
}


class _Term(NamedTuple):
    """One lane of each operand of an instruction. They make `scale` times an atom, and the sum has
    `weight` times that."""

    atom: Atom
    scale: int
    weight: int
    lanes: tuple[Origins, Origins]

    @property
    def places(self) -> tuple[Place | None, ...]:
        return tuple(
            Place.of(bit) if isinstance(bit := each[0], Bit) else None for each in self.lanes
        )


def is_sum(node: Node) -> bool:
    adds = node.op in (ops.ADD, ops.SUB, REDUCTIONS[ops.ADD])
    return adds and node.type.lanes == 1 and 1 < node.type.bits <= WORD


def _order(bits: Origins) -> tuple[int, int]:
    """Constants come last."""
    return (bits[0].source.id, bits[0].number) if isinstance(bits[0], Bit) else (1 << 62, 0)


class Sums:
    def __init__(
        self, words: Words, lifting: RuleIndex, facts: Facts, trace: Tracer, gatherer: Gatherer
    ) -> None:
        self._words, self._lifting = words, lifting
        self._facts, self._trace, self._gatherer = facts, trace, gatherer
        self._scalars = Scalars(lambda node: node.op in _OPENED, self._lifted)
        self._plain: dict[Node, Node] = {}  # What each lifted difference was.
        self._forms = LinearForms(facts.range)

    def proposals(self, node: Node, uses: Mapping[Node, int]) -> Iterator[Node]:
        """A sum that others use too must be computed anyway, so it is also tried as one term."""
        if not is_sum(node):
            return

        def inside(each: Node) -> Sequence[Node]:
            return self._scalars.opened(each) if each is node or uses[each] == 1 else ()

        (root,), reached = self._scalars(node), walk([node], children=inside)
        shared = {self._scalars(each)[0] for each in reached if uses[each] > 1 and is_sum(each)}
        forms = [self._forms[root]]
        if shared - {root}:
            forms.append(LinearForms(self._facts.range, shared.__contains__)[root])
        for form, instruction in itertools.product(
            forms, (*self._words.dots, *self._words.differences)
        ):
            found = (self._term(instruction, *each, node.type.bits) for each in form.terms.items())
            terms = [term for term in found if term]
            for groups in _groupings(terms, WORD // instruction.operands[1].bits):
                yield from self._covered(node, form, instruction, groups)

    def _lifted(self, node: Node) -> Node:
        for instance, inputs in self._lifting.matches(node, self._facts):
            lifted = instance.replacement(node, inputs)
            self._plain[lifted] = node
            return lifted
        return node

    def _lane(self, atom: Atom, number: Number, bits: int) -> Origins | None:
        """The bits of a `number` that equals the atom modulo 2**bits."""
        origins, width = extended(self._trace(atom.node), bits, atom.signed), number.bits
        low, high = self._facts.range(atom.node).bounds(atom.signed)
        fits = number.lowest <= low and high <= number.highest
        if fits or origins == extended(origins[:width], bits, number.signed):
            return [*origins[:width], *[None] * (width - bits)]
        return None

    def _term(self, instruction: Instruction, atom: Atom, weight: int, bits: int) -> _Term | None:
        number, node = instruction.operands[1], atom.node
        if instruction in self._words.dots:
            pair = self._forms.factors(atom, bits)
        elif node.op is absolute_difference and not (atom.signed and node.type.bits < bits):
            pair, bits = (
                [Atom(arg, node.attr[0].signed) for arg in node.args],
                2 * max(WORD, node.type.bits),
            )
        else:
            pair = ()
        lanes = [lane for each in pair if (lane := self._lane(each, number, bits))]
        if len(lanes) == 2:
            first, second = sorted(lanes, key=_order)
            return _Term(atom, 1, weight, (first, second))
        if pair:
            return None
        # Anything else is its product with its weight, or its difference from zero.
        other, scale = (weight, weight) if instruction in self._words.dots else (0, 1)
        factor = Atom(node.graph.const(I32, other), True)
        lanes = [lane for each in (atom, factor) if (lane := self._lane(each, number, bits))]
        return (
            _Term(atom, scale, weight // scale, (lanes[0], lanes[1])) if len(lanes) == 2 else None
        )

    def _operands(self, instruction: Instruction, group: Sequence[_Term]) -> list[Node]:
        """A term keeps the lane that its first factor has, if it can. Spare lanes add nothing."""
        width = instruction.operands[1].bits
        homes = [_order(term.lanes[0])[1] % WORD // width for term in group]
        placed = dict(zip(homes, group, strict=True))
        if len(placed) < len(group):
            placed = dict(enumerate(group))
        spare = (None if instruction in self._words.dots else 0, 0)
        operands = []
        for side in (0, 1):
            bits: list[Origin] = []
            for lane in range(WORD // width):
                bits += placed[lane].lanes[side] if lane in placed else [spare[side]] * width
            word = self._gatherer.word(bits)
            operands.append(word.graph.bitcast(word, instruction.operands[1].type(WORD // width)))
        return operands

    def _covered(
        self, node: Node, form: Form, instruction: Instruction, groups: Sequence[Sequence[_Term]]
    ) -> Iterator[Node]:
        """The rest of the sum is tried as the first accumulator, and as a last addend."""
        graph, type = node.graph, node.type
        rest = dict(form.terms)
        by_weight: dict[int, list[list[Node]]] = defaultdict(list)
        for group in groups:
            ((weight, _),) = Counter(sorted((t.weight for t in group), key=abs)).most_common(1)
            by_weight[weight].append(self._operands(instruction, group))
            for term in group:
                rest[term.atom] -= weight * term.scale
        left = Form({self._as_given(a): c for a, c in rest.items() if c}, form.constant)

        def chain(total: Node, operands: Sequence[Sequence[Node]]) -> Node:
            for pair in operands:
                total = instruction.node(total, *pair)
            return graph.resize(total, type.bits)

        def plus(form: Form, *weights: int) -> Node:
            dots = {Atom(chain(graph.const(I32, 0), by_weight[w]), False): w for w in weights}
            return sum_of_terms(Form.sum([(1, form), (1, Form(dots))]), node, type)

        if 1 in by_weight:
            first = plus(left, *(weight for weight in by_weight if weight != 1))
            yield chain(fold_literals(graph.resize(first, WORD)), by_weight[1])
        yield plus(left, *by_weight)

    def _as_given(self, atom: Atom) -> Atom:
        """Without the lifting, which no instruction came of."""
        plain = self._plain
        (node,) = (
            transform([atom.node], lambda each: plain.get(each, each)) if plain else [atom.node]
        )
        return Atom(node, atom.signed)


def _groupings(terms: Sequence[_Term], size: int) -> Iterator[list[Sequence[_Term]]]:
    """Terms whose factors share words: all that pair up, or only whole words; then any terms."""
    ordered = sorted(terms, key=lambda term: (_order(term.lanes[1])[0], *map(_order, term.lanes)))
    by_places: dict[object, list[_Term]] = defaultdict(list)
    for term in ordered:
        by_places[term.places].append(term)

    def cut(run: Sequence[_Term]) -> list[Sequence[_Term]]:
        return [run[at : at + size] for at in range(0, len(run), size)]

    alike = [group for run in by_places.values() for group in cut(run)]
    tried: list[list[Sequence[_Term]]] = []
    for groups, least in ((alike, 2), (alike, size), (cut(ordered), 2)):
        if (kept := [group for group in groups if len(group) >= least]) and kept not in tried:
            tried.append(kept)
            yield kept

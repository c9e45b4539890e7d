"""Linear forms: a value as a weighted sum of atoms, seen through casts that lose nothing."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from lanefold.analysis.ranges import Bounds, Range, corners, hull
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.types import Number, to_signed

_LINEAR = (ops.ADD, ops.SUB, ops.TRUNC, ops.ZEXT, ops.SEXT)
_MOST_CORNER_ATOMS = 6


class Atom(NamedTuple):
    """The integer that a node holds."""

    node: Node
    signed: bool


class Form(NamedTuple):
    """`constant + sum(coefficient * atom)`. No coefficient is zero."""

    terms: dict[Atom, int]
    constant: int = 0

    @staticmethod
    def sum(parts: Iterable[tuple[int, Form]]) -> Form:
        """The sum of (scale, form) pairs."""
        terms: dict[Atom, int] = {}
        constant = 0
        for scale, form in parts:
            constant += scale * form.constant
            for atom, coefficient in form.terms.items():
                terms[atom] = terms.get(atom, 0) + scale * coefficient
        return Form({atom: c for atom, c in terms.items() if c}, constant)

    def modulo(self, bits: int) -> Form:
        """The congruent form with the smallest coefficients."""
        half, size = 1 << (bits - 1), 1 << bits
        terms = {atom: r for atom, c in self.terms.items() if (r := (c + half) % size - half)}
        return Form(terms, to_signed(self.constant, bits))


def is_linear(node: Node) -> bool:
    """Whether an integer node is a linear function of its operands, if nothing wraps."""
    op = node.op
    if op in _LINEAR:
        return node.args[0].type.bits > 1
    if op not in (ops.MUL, ops.SHL, ops.XOR) or (constant := node.args[1].constant) is None:
        return False
    if op is ops.SHL:
        return constant < node.type.bits
    return op is ops.MUL or constant == node.type.mask


class LinearForms:
    """Each node's form, which is congruent to it modulo 2**bits.

    A sum that is `shared`, or that has `limit` terms, is an atom in the forms of its users.
    """

    def __init__(
        self,
        range: Callable[[Node], Range],
        shared: Callable[[Node], bool] = lambda node: False,
        limit: int = 256,
    ) -> None:
        self.range, self.shared, self.limit = range, shared, limit
        self._forms: dict[Node, Form] = {}

    def atom(self, node: Node, signed: bool | None = None) -> Atom:
        """By default it has the sign that gives it the tighter bounds."""
        range = self.range(node)
        return Atom(node, range.low < 0 if signed is None else signed and not range.is_nonnegative)

    def __getitem__(self, root: Node) -> Form:
        forms = self._forms
        if root not in forms:
            for node in walk([root], forms, lambda each: each.args if is_linear(each) else ()):
                forms[node] = self._derive(node)
        return forms[root]

    def bounds(self, form: Form) -> Bounds:
        low = high = form.constant
        for (node, signed), coefficient in form.terms.items():
            least, most = self.range(node).bounds(signed)
            if coefficient < 0:
                least, most = most, least
            low, high = low + coefficient * least, high + coefficient * most
        return low, high

    def exact(self, form: Form, number: Number) -> Form | None:
        """The congruent form that stays within `number`, and so equals its value."""
        low, high = self.bounds(form)
        excess = (low - number.lowest) >> number.bits << number.bits
        if high - excess > number.highest:
            return None
        return Form(form.terms, form.constant - excess)

    def _operand(self, node: Node) -> Form:
        form = self._forms[node]
        if len(form.terms) > 1 and (len(form.terms) >= self.limit or self.shared(node)):
            return Form({self.atom(node): 1})
        return form

    def _derive(self, node: Node) -> Form:
        op, bits = node.op, node.type.bits
        if node.constant is not None:
            return Form({}, to_signed(node.constant, bits))
        if not is_linear(node):
            return Form({self.atom(node): 1})
        first = self._operand(node.args[0])
        if op in (ops.ZEXT, ops.SEXT):
            source, signed = node.args[0], op is ops.SEXT
            exact = self.exact(first, Number.integer(source.type.bits, signed))
            return exact or Form({self.atom(source, signed): 1})
        if op is ops.TRUNC:
            return first.modulo(bits)
        if op in (ops.ADD, ops.SUB):
            parts = [(1, first), (1 if op is ops.ADD else -1, self._operand(node.args[1]))]
        elif op is ops.XOR:
            parts = [(-1, first), (1, Form({}, -1))]
        else:
            constant = node.args[1].attr
            parts = [(constant if op is ops.MUL else 1 << constant, first)]
        return Form.sum(parts).modulo(bits)

    def factors(self, atom: Atom, bits: int) -> Sequence[Atom]:
        """Two atoms whose product is `atom` modulo 2**bits, or none."""
        node = atom.node
        if node.op is not ops.MUL:
            return ()
        factors = [self.atom(arg) for arg in node.args]
        if node.type.bits >= bits:
            return factors
        a, b = (self.range(each.node).bounds(each.signed) for each in factors)
        number = Number.integer(node.type.bits, atom.signed)
        products = [x * x for x in a] if factors[0] == factors[1] else corners(int.__mul__, a, b)
        inside = number.lowest <= min(products) and max(products) <= number.highest
        return factors if inside else ()

    def correlated_bounds(self, root: Node) -> Bounds | None:
        """Bounds of a short sum of products that share atoms, such as `a*t + b*(255 - t)`.

        Such a sum is linear in each atom, so it is extreme where each atom is.
        """
        form, bits = self[root], root.type.bits
        products: list[tuple[int, Form, Form]] = []
        for atom, coefficient in form.terms.items():
            pair = [self._of_factor(factor, bits) for factor in self.factors(atom, bits)]
            if not pair or pair[0].terms.keys() & pair[1].terms.keys():
                pair = [Form({atom: 1}), Form({}, 1)]
            products.append((coefficient, pair[0], pair[1]))
        mentions = [atom for _, a, b in products for atom in (*a.terms, *b.terms)]
        atoms = list(dict.fromkeys(mentions))
        if len(atoms) == len(mentions) or len(atoms) > _MOST_CORNER_ATOMS:
            return None

        def at(corner: dict[Atom, int]) -> int:
            def value(form: Form) -> int:
                return form.constant + sum(c * corner[atom] for atom, c in form.terms.items())

            return form.constant + sum(c * value(a) * value(b) for c, a, b in products)

        extremes = itertools.product(*(self.range(a.node).bounds(a.signed) for a in atoms))
        return hull(at(dict(zip(atoms, corner, strict=True))) for corner in extremes)

    def _of_factor(self, factor: Atom, bits: int) -> Form:
        form, own = self[factor.node], factor.node.type.bits
        if own >= bits:
            return form
        return self.exact(form, Number.integer(own, factor.signed)) or Form({factor: 1})

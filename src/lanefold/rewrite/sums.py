"""Builds a linear form as nodes, in the narrowest lanes that hold it."""

from __future__ import annotations

import math

from lanefold.analysis.linear import Atom, Form, LinearForms
from lanefold.analysis.ranges import Range, tighter
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.types import Number, Type

WIDTHS = (8, 16, 32, 64)


def resized(atom: Atom, bits: int) -> Node:
    """An atom at another width, by the single doublings and halvings that rules expect."""
    node = atom.node
    while node.type.bits > bits:
        is_doubling = node.op in (ops.ZEXT, ops.SEXT) and node.args[0].type.bits >= bits
        node = (
            node.args[0] if is_doubling else node.graph.resize(node, max(node.type.bits // 2, bits))
        )
    while node.type.bits < bits:
        node = node.graph.resize(node, min(max(2 * node.type.bits, 8), bits), atom.signed)
    return node


def sum_of_terms(form: Form, like: Node, type: Type) -> Node:
    """The canonical shape: added terms, subtracted terms, and the constant last."""
    graph, total = like.graph, None
    form = form.modulo(type.bits)
    constant = form.constant
    for atom, coefficient in sorted(form.terms.items(), key=lambda term: term[1] < 0):
        term = resized(atom, type.bits)
        if total is None and coefficient == -1:
            total, constant = graph.const(type, constant), 0
        scale = coefficient if total is None else abs(coefficient)
        if scale != 1:
            term = graph.apply(ops.MUL, term, graph.const(type, scale))
        op = ops.ADD if coefficient > 0 else ops.SUB
        total = term if total is None else graph.apply(op, total, term)
    if total is None:
        return graph.const(type, constant)
    return graph.apply(ops.ADD, total, graph.const(type, constant)) if constant else total


class SumBuilder:
    def __init__(self, forms: LinearForms) -> None:
        self.forms = forms

    def number(self, form: Form, bits: int, known: Range | None = None) -> Number:
        """The narrowest number that holds a form modulo 2**bits."""
        range = Range.of(*self.forms.bounds(form), bits)
        if known:
            range = tighter(range, Range.of(known.low, known.high, bits))
        return range.narrowest()

    def build(self, form: Form, like: Node, bits: int, known: Range | None = None) -> Atom:
        """An atom that is congruent to `form` modulo 2**bits, with the lanes of `like`."""
        form = form.modulo(bits)
        number = self.number(form, bits, known)
        form = self.arrange(form.modulo(number.bits), like, number.bits)
        return Atom(sum_of_terms(form, like, number.type(like.type.lanes)), number.signed)

    def arrange(self, form: Form, like: Node, bits: int) -> Form:
        """A congruent form that is cheaper: a common factor multiplies once, and last."""
        factor = math.gcd(*form.terms.values())
        if factor == 1 or len(form.terms) < 2:
            return form
        inner = Form({atom: c // factor for atom, c in form.terms.items()})
        if self.number(inner, bits).bits == bits and {*map(abs, inner.terms.values())} != {1}:
            return form
        return Form({self.build(inner, like, bits): factor}, form.constant)

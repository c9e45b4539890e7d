"""Pairs the products of a vector sum into dot products, wherever their lanes come from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form, LinearForms
from lanefold.analysis.ranges import corners
from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node, count_uses, transform
from lanefold.rewrite.driver import CostModel
from lanefold.rewrite.sums import resized, sum_of_terms
from lanefold.select.target import Dot
from lanefold.vector import lanes as maps
from lanefold.vector.lanes import Lane, Lanes

_MOST_TERMS = 16


class _Product(NamedTuple):
    """The lanes of the two operands of a dot product that make a term, and its bounds."""

    factors: tuple[Lanes, Lanes]
    low: int
    high: int


def pair_products(
    roots: Sequence[Node], dots: Sequence[Dot], facts: Facts, cost: CostModel
) -> list[Node]:
    uses = count_uses(roots)
    forms = LinearForms(facts.range, lambda node: uses[node] > 1, limit=_MOST_TERMS)
    plain = [
        dot for dot in dots if dot.group == 2 and not (dot.accumulates or dot.has_scalar_weights)
    ]

    def paired(node: Node) -> Node:
        dot = next((d for d in plain if d.instruction.returns.bits == node.type.bits), None)
        if node.op not in (ops.ADD, ops.SUB) or node.type.lanes == 1 or not dot:
            return node
        form = forms[node]
        found = ((a, _product(a, weight, dot, forms, facts)) for a, weight in form.terms.items())
        products = [(atom, product) for atom, product in found if product]
        if len(products) < 2:
            return node
        (a, first), (b, second), *_ = products
        rest = {atom: weight for atom, weight in form.terms.items() if atom not in (a, b)}
        terms = {Atom(_sum(first, second, dot, cost, node.graph), True): 1, **rest}
        return sum_of_terms(Form(terms, form.constant), node, node.type)

    return transform(roots, paired) if plain else list(roots)


def _product(
    atom: Atom, weight: int, dot: Dot, forms: LinearForms, facts: Facts
) -> _Product | None:
    lanes, bits = maps.traced(maps.identity(atom.node)), dot.instruction.returns.bits
    if not all(lanes) or len(found := maps.sources(lanes)) != 1:
        return None
    (source,), graph = found, atom.node.graph
    pair = list(forms.factors(Atom(source, atom.signed), bits)) if weight == 1 else []
    if not pair:
        if weight == 1 and source.type.bits >= bits:
            return None
        scale = graph.const(source.type._replace(bits=64), weight)
        pair = [Atom(source, atom.signed or source.type.bits >= bits), Atom(scale, True)]
    bounds = {factor: facts.range(factor.node).bounds(factor.signed) for factor in pair}
    if dot.factors[0] != dot.factors[1]:  # The signed operand comes second.
        pair.sort(key=lambda factor: factor.node.op is ops.CONST or bounds[factor][0] < 0)
    operands = []
    for factor, number in zip(pair, dot.factors, strict=True):
        (low, high), node = bounds[factor], factor.node
        if low < number.lowest or high > number.highest:
            return None
        narrow = (
            graph.const(number.type(node.type.lanes), low)
            if node.op is ops.CONST and low == high
            else resized(factor, number.bits)
        )
        operands.append(maps.traced(tuple([lane and Lane(narrow, lane.number) for lane in lanes])))
    return _Product((operands[0], operands[1]), *corners(int.__mul__, *(bounds[f] for f in pair)))


def _sum(first: _Product, second: _Product, dot: Dot, cost: CostModel, graph: Graph) -> Node:
    def interleaved(a: Lanes, b: Lanes) -> Node:
        lanes = tuple(lane for pair in zip(a, b, strict=True) for lane in pair)
        return maps.assemble(lanes, dot.factors[0].type(), graph)

    turns = (1, -1) if dot.factors[0] == dot.factors[1] else (1,)
    options = [
        list(map(interleaved, a.factors, b.factors[::turn]))
        for a, b in ((first, second), (second, first))
        for turn in turns
    ]
    x, y = min(options, key=lambda option: sum(cost(n) for n in option if n.op is ops.SHUFFLE))
    result = dot.instruction.returns
    fits = result.lowest <= first.low + second.low and first.high + second.high <= result.highest
    if fits or not dot.saturates:
        return dot.instruction.node(x, y)
    # One product cannot saturate, so each is done by itself.
    masks = (
        graph.const(x.type, [-(lane % 2 == kept) for lane in range(x.type.lanes)])
        for kept in (0, 1)
    )
    halves = (dot.instruction.node(graph.apply(ops.AND, x, mask), y) for mask in masks)
    return graph.apply(ops.ADD, *halves)

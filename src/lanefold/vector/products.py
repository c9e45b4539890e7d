"""Pairs the products of a vector sum into dot products, wherever their lanes come from."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form, LinearForms
from lanefold.analysis.ranges import corners
from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node, count_uses, transform
from lanefold.ir.intrinsics import REDUCTIONS
from lanefold.ir.terms import Value
from lanefold.ir.types import Number, Type
from lanefold.rewrite.driver import CostModel
from lanefold.rewrite.sums import resized, sum_of_terms
from lanefold.select.tables import Dot
from lanefold.vector import lanes as maps
from lanefold.vector.lanes import Lane, Lanes

_MOST_TERMS = 16
_SUM = REDUCTIONS[ops.ADD]


class _Product(NamedTuple):
    """The lanes of the two operands of a dot product that make a term, and its bounds."""

    factors: tuple[Lanes, Lanes]
    low: int
    high: int


def _is_plain(dot: Dot) -> bool:
    return dot.group == 2 and dot.is_weighted and not dot.has_scalar_weights


def group_neighbours(roots: Sequence[Node], dots: Sequence[Dot], facts: Facts) -> list[Node]:
    """The other dot products pay only for lanes that are side by side already."""
    usable = [
        d for d in dots if d.group > 1 and not (_is_plain(d) or d.has_scalar_weights or d.flips)
    ]
    uses = count_uses(roots)
    forms = LinearForms(facts.range, lambda node: uses[node] > 1, limit=_MOST_TERMS)

    def grouped(node: Node) -> Node:
        if node.op is _SUM:
            return _summed(node, [dot for dot in usable if dot.accumulates], forms, facts)
        if node.op not in (ops.ADD, ops.SUB) or node.type.lanes == 1:
            return node
        for dot in (each for each in usable if each.instruction.returns.bits == node.type.bits):
            form, graph = forms[node], node.graph
            terms = (
                (a, weight) for a, weight in form.terms.items() if dot.is_weighted or weight == 1
            )
            found = {a: p for a, weight in terms if (p := _product(a, weight, dot, forms, facts))}
            if group := _neighbours(found, dot):
                rest = Form({a: w for a, w in form.terms.items() if a not in group}, form.constant)
                columns = zip(*group.values(), strict=True)
                operands = [_interleaved(each, dot, graph) for each in columns][
                    : 1 + dot.is_weighted
                ]
                if dot.accumulates:
                    return dot.instruction.node(sum_of_terms(rest, node, node.type), *operands)
                total = {Atom(dot.instruction.node(*operands), True): 1, **rest.terms}
                return sum_of_terms(Form(total, rest.constant), node, node.type)
        return node

    return transform(roots, grouped) if usable else list(roots)


def _sums_at_once(vector: Node, extension: ops.Op) -> bool:
    """Whether it extends a few bytes, whose sum then fits its own lanes."""
    return (
        vector.op is extension
        and vector.args[0].type.bits == 8
        and vector.type in (Type(16, 8), Type(16, 16))
    )


def _summed(total: Node, dots: Sequence[Dot], forms: LinearForms, facts: Facts) -> Node:
    """A sum of all lanes may group them in any way, so each register of factors is one step."""
    (vector,), graph = total.args, total.graph
    form, sums = forms[vector], None
    if vector.op in (ops.ZEXT, ops.SEXT) and _sums_at_once(vector.args[0], vector.op):
        narrow = _SUM.make(Value(vector.args[0], Number("u", vector.args[0].type.bits))).node
        return graph.node(vector.op, total.type, [narrow])
    rest = dict(form.terms)
    for dot in (each for each in dots if each.instruction.returns.bits == total.type.bits):
        count = min(vector.type.lanes, min(dot.instruction.encodings) // dot.factors[0].bits)
        if vector.type.lanes % count or count % (2 * dot.group):
            continue
        zero = graph.const(total.type.with_lanes(count // dot.group), 0)
        for atom, weight in list(rest.items()):
            if (sums or zero).type == zero.type and (
                p := _product(atom, weight, dot, forms, facts)
            ):
                del rest[atom]
                for start in range(0, vector.type.lanes, count):
                    parts = (
                        _interleaved([f[start : start + count]], dot, graph) for f in p.factors
                    )
                    sums = dot.instruction.node(sums or zero, *parts)
    if sums is None:
        return total
    others = [sum_of_terms(Form(rest, form.constant), vector, vector.type)] * bool(
        rest or form.constant
    )
    reduced = (_SUM.make(Value(each, total.attr[0])).node for each in (sums, *others))
    return reduce(lambda a, b: graph.apply(ops.ADD, a, b), reduced)


def _neighbours(products: dict[Atom, _Product], dot: Dot) -> dict[Atom, tuple[Lanes, Lanes]]:
    """The factors of a whole group, in order, of which the first are a run of one vector."""
    phases: dict[Lane, tuple[Atom, tuple[Lanes, Lanes]]] = {}
    for atom, (factors, _, _) in products.items():
        is_symmetric = dot.is_weighted and dot.factors[0] == dot.factors[1]
        for first, second in (factors, factors[::-1])[: 1 + is_symmetric]:
            start = first[0]
            if not start or (not dot.is_weighted and second[0] and second[0].source.constant != 1):
                continue
            numbers = range(start.number, start.source.type.lanes, dot.group)[: len(first)]
            if first == tuple(Lane(start.source, number) for number in numbers):
                phases[start] = atom, (first, second)
    for source, number in phases:
        run = [phases.get(Lane(source, number + i)) for i in range(dot.group)]
        if source.op is not ops.CONST and len(group := dict(filter(None, run))) == dot.group:
            return group
    return {}


def _interleaved(parts: Iterable[Lanes], dot: Dot, graph: Graph) -> Node:
    lanes = tuple(lane for group in zip(*parts, strict=True) for lane in group)
    return maps.assemble(lanes, dot.factors[0].type(), graph)


def pair_products(
    roots: Sequence[Node], dots: Sequence[Dot], facts: Facts, cost: CostModel
) -> list[Node]:
    uses = count_uses(roots)
    forms = LinearForms(facts.range, lambda node: uses[node] > 1, limit=_MOST_TERMS)
    plain = [dot for dot in dots if _is_plain(dot) and not dot.accumulates]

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
    turns = (1, -1) if dot.factors[0] == dot.factors[1] else (1,)
    options = [
        [_interleaved(each, dot, graph) for each in zip(a.factors, b.factors[::turn], strict=True)]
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

"""Pairs the products of a vector sum into dot products, wherever their lanes come from."""

from __future__ import annotations

from collections.abc import Sequence

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form, LinearForms
from lanefold.analysis.ranges import corners
from lanefold.ir import ops
from lanefold.ir.graph import Node, count_uses, transform
from lanefold.rewrite.driver import CostModel
from lanefold.rewrite.sums import resized, sum_of_terms
from lanefold.select.target import Dot
from lanefold.vector import lanes as maps
from lanefold.vector.lanes import Lane, Lanes

Factors = tuple[Lanes, Lanes]


def pair_products(
    roots: Sequence[Node], dots: Sequence[Dot], facts: Facts, cost: CostModel
) -> list[Node]:
    uses = count_uses(roots)
    forms = LinearForms(facts.range, lambda node: uses[node] > 1, limit=16)
    plain = [dot for dot in dots if dot.group == 2 and not (dot.accumulates or dot.has_scalar_weights)]

    def factors(atom: Atom, weight: int, bits: int, dot: Dot) -> Factors | None:
        """The lanes of the two operands of `dot` whose products are a term's lanes."""
        lanes = maps.traced(maps.identity(atom.node))
        if not all(lanes) or len(found := maps.sources(lanes)) != 1:
            return None
        (source,), graph = found, atom.node.graph
        pair = list(forms.factors(Atom(source, atom.signed), bits)) if weight == 1 else []
        if not pair:
            if weight == 1 and source.type.bits >= bits:
                return None
            scale = graph.const(source.type._replace(bits=64), weight)
            pair = [Atom(source, atom.signed or source.type.bits >= bits), Atom(scale, True)]
        if dot.factors[0] != dot.factors[1]:
            pair.sort(
                key=lambda factor: (
                    factor.node.op is ops.CONST
                    or facts.range(factor.node).bounds(factor.signed)[0] < 0
                )
            )
        operands = []
        for factor, number in zip(pair, dot.factors, strict=True):
            low, high = facts.range(factor.node).bounds(factor.signed)
            if low < number.lowest or high > number.highest:
                return None
            node = factor.node
            narrow = (
                graph.const(number.type(node.type.lanes), node.attr)
                if node.op is ops.CONST and low == high
                else resized(factor, number.bits)
            )
            own = tuple([lane and Lane(narrow, lane.number) for lane in lanes])
            operands.append(maps.traced(own))
        return operands[0], operands[1]

    def interleaved(first: Factors, second: Factors, dot: Dot) -> Node:
        graph, element = roots[0].graph, dot.factors[0].type()

        def operand(a: Lanes, b: Lanes) -> Node:
            return maps.assemble(
                tuple(lane for pair in zip(a, b, strict=True) for lane in pair), element, graph
            )

        turns = (1, -1) if dot.factors[0] == dot.factors[1] else (1,)
        orders = [(a, b[::turn]) for a, b in ((first, second), (second, first)) for turn in turns]
        options = [list(map(operand, a, b)) for a, b in orders]
        x, y = min(options, key=lambda option: sum(cost(n) for n in option if n.op is ops.SHUFFLE))
        result = dot.instruction.returns
        low, high = corners(
            int.__mul__,
            *(facts.range(n).bounds(f.signed) for n, f in zip((x, y), dot.factors, strict=True)),
        )
        if not dot.saturates or (result.lowest <= 2 * low and 2 * high <= result.highest):
            return dot.instruction.node(x, y)
        # One product cannot saturate, so each is done by itself.
        masks = (
            graph.const(x.type, [-(lane % 2 == kept) for lane in range(x.type.lanes)])
            for kept in (0, 1)
        )
        return graph.apply(
            ops.ADD, *(dot.instruction.node(graph.apply(ops.AND, x, mask), y) for mask in masks)
        )

    def rewrite(node: Node) -> Node:
        bits = node.type.bits
        dot = next((each for each in plain if each.instruction.returns.bits == bits), None)
        if node.op not in (ops.ADD, ops.SUB) or node.type.lanes == 1 or not dot:
            return node
        form = forms[node]
        products = {a: f for a, c in form.terms.items() if (f := factors(a, c, bits, dot))}
        if len(products) < 2:
            return node
        (a, first), (b, second), *_ = products.items()
        rest = {atom: c for atom, c in form.terms.items() if atom not in (a, b)}
        terms = {Atom(interleaved(first, second, dot), True): 1, **rest}
        return sum_of_terms(Form(terms, form.constant), node, node.type)

    return transform(roots, rewrite) if plain else list(roots)

"""Replaces a dear function of one byte by a table of its values."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form
from lanefold.analysis.ranges import of_patterns
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import Table
from lanefold.ir.types import Number, u8
from lanefold.rewrite.driver import CostModel
from lanefold.rewrite.enumeration import on_every_input, replace, small_functions
from lanefold.rewrite.sums import WIDTHS, resized, sum_of_terms

_CASES = 256


def _is_known(node: Node) -> bool:
    return node.op is not ops.ROW and (node.op is not ops.LOOKUP or node.attr.entries is not None)


def tabulate(
    roots: Sequence[Node], facts: Facts, cost: CostModel, is_hoisted: Callable[[Node], bool]
) -> list[Node]:
    functions = small_functions(roots, facts, _CASES, _is_known)

    def replacement(node: Node, new: dict[Node, Node]) -> Node | None:
        sources = functions.get(node, ())
        if len(sources) != 1 or node.type.bits not in WIDTHS or is_hoisted(node):
            return None
        (source,), graph, lanes = sources, node.graph, node.type.lanes
        low, high, _ = facts.range(source)
        first = 0 if 0 <= low and high.bit_length() == (high - low).bit_length() else low
        index = sum_of_terms(Form({Atom(new[source], False): 1}, -first), node, u8.type(lanes))

        def lookup(number: Number, entries: bytes | None) -> Node:
            table = Table(high - first + 1, entries)
            return graph.node(ops.LOOKUP, number.type(lanes), (index,), table)

        direct = sum(cost(each) for each in walk([node], sources))
        indexing = sum(cost(each) for each in walk([index], (new[source],)))
        if direct <= indexing + cost(lookup(u8, None)):
            return None
        cases = on_every_input(node, {source: (low, high)})
        if cases is None:
            return None
        values = cases[1]
        number = Number("f", node.type.bits)
        if not node.type.is_float:
            number = of_patterns(values.tolist(), node.type.bits).narrowest()
        entries = values[[0] * (low - first) + list(range(len(values)))]
        found = lookup(number, entries.astype(f"<u{number.bits // 8}").tobytes())
        if direct <= indexing + cost(found):
            return None
        return resized(Atom(found, number.signed), node.type.bits)

    return replace(roots, replacement)

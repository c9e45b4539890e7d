"""Replaces a dear function of one byte by a table of its values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form
from lanefold.analysis.ranges import of_patterns
from lanefold.ir import ops
from lanefold.ir.evaluate import Array
from lanefold.ir.graph import Node, rebuild, walk
from lanefold.ir.ops import Table
from lanefold.ir.types import Number, u8
from lanefold.rewrite.driver import CostModel
from lanefold.rewrite.enumeration import on_every_input, small_functions
from lanefold.rewrite.sums import WIDTHS, resized, sum_of_terms

_CASES = 256


def _is_known(node: Node) -> bool:
    if node.op is ops.LOOKUP:
        return node.attr.entries is not None
    return node.op not in (ops.ROW, ops.WEAVE)


def _looked_up(index: Node, entries: Array, number: Number) -> Node:
    table = Table(len(entries), entries.astype(f"<u{number.bits // 8}").tobytes())
    return index.graph.node(ops.LOOKUP, number.type(index.type.lanes), (index,), table)


def _by_nibbles(index: Node, entries: Array, number: Number) -> Iterator[Node]:
    """Many functions of a byte, such as a count of bits or a CRC, combine one of each half."""
    if len(entries) != _CASES or number.kind == "f":
        return
    graph, grid = index.graph, entries.astype(f"u{number.bits // 8}").reshape(16, 16)
    low = graph.apply(ops.AND, index, graph.const(index.type, 15))
    high = graph.apply(ops.LSHR, index, graph.const(index.type, 4))
    if (grid == grid[:1]).all():
        yield _looked_up(low, grid[0], number)
    if (grid == grid[:, :1]).all():
        yield _looked_up(high, grid[:, 0], number)
    for op, inverse in ((ops.ADD, np.subtract), (ops.XOR, np.bitwise_xor)):
        rest = inverse(grid, grid[:1])
        if (rest == rest[:, :1]).all():
            halves = _looked_up(low, grid[0], number), _looked_up(high, rest[:, 0], number)
            yield graph.apply(op, *halves)


def _by_counting(index: Node, entries: Array, number: Number) -> Iterator[Node]:
    """The table may be that of a count, for which there is an instruction."""
    values = np.arange(len(entries))
    counts = {ops.CTPOP: np.bitwise_count(values), ops.CTLZ: 8 - np.frexp(values)[1]}
    if number.bits == 8:
        yield from (index.graph.apply(op, index) for op in counts if (counts[op] == entries).all())


def tabulate(
    roots: Sequence[Node], facts: Facts, cost: CostModel, is_hoisted: Callable[[Node], bool]
) -> list[Node]:
    functions = small_functions(roots, facts, 1, _CASES, _is_known)

    def replacement(node: Node, new: dict[Node, Node]) -> Node | None:
        sources = functions.get(node, ())
        if not sources or node.type.bits not in WIDTHS or is_hoisted(node):
            return None
        (source,), lanes = sources, node.type.lanes
        low, high, _ = facts.range(source)
        first = 0 if 0 <= low and high.bit_length() == (high - low).bit_length() else low
        index = sum_of_terms(Form({Atom(new[source], False): 1}, -first), node, u8.type(lanes))

        def price(root: Node, inputs: Sequence[Node]) -> float:
            return sum(map(cost, walk([root], inputs)))

        direct, entries = price(node, sources), high - first + 1
        smallest = _looked_up(index, np.zeros(min(entries, 16)), u8)
        if direct <= price(smallest, [new[source]]) + (entries > 16):
            return None
        cases = on_every_input(node, {source: (low, high)})
        if cases is None:
            return None
        values = cases[1]
        number = Number("f", node.type.bits)
        if not node.type.is_float:
            number = of_patterns(values.tolist(), node.type.bits).narrowest()
        table = values[[0] * (low - first) + list(range(len(values)))]
        options = [_looked_up(index, table, number), *_by_nibbles(index, table, number)]
        options += _by_counting(index, table, number)
        found = min(options, key=lambda option: price(option, [new[source]]))
        if direct <= price(found, [new[source]]):
            return None
        return resized(Atom(found, number.signed), node.type.bits)

    return rebuild(roots, replacement)

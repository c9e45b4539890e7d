"""Brings the reachable part of a large table into a small one, which registers can hold.

An index such as `base + pixel` varies only through one value with at most 256 cases. An earlier
nest looks up each case as the kernel would, so any base serves and no read leaves the table.
"""

from __future__ import annotations

import numpy as np

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form
from lanefold.ir import ops
from lanefold.ir.graph import Node, transform, walk
from lanefold.ir.ops import Table
from lanefold.loops.indexing import INDEX
from lanefold.loops.program import Access, Buffer, Line, Nest, Role, Store, Subscript
from lanefold.rewrite.sums import sum_of_terms

_CASES = 256


def with_small_tables(nest: Nest) -> list[Nest]:
    """A nest of one store for each small table, and then the nest that uses them."""
    roots = [store.value for store in nest.stores]
    if not any(node.op is ops.LOOKUP and node.attr.length > _CASES for node in walk(roots)):
        return [nest]
    facts, nests = Facts(), []
    # For each node that varies, the small values that all of its variation passes through.
    sources: dict[Node, set[Node] | None] = {}

    def cases(node: Node) -> int:
        low, high, _ = facts.range(node)
        return high - low + 1

    def narrowed(root: Node) -> Node:
        for node in walk([root], sources):
            varying = [found for arg in node.args if (found := sources[arg]) is not None]
            sources[node] = None
            if varying or _varies(node):
                own = {node} if not node.type.is_float and cases(node) <= _CASES else set()
                sources[node] = own | (set.intersection(*varying) if varying else set())
        if root.op is not ops.LOOKUP or root.attr.length <= _CASES:
            return root
        if not (found := sources[root.args[0]]):
            return root
        source = min(found, key=lambda node: (cases(node), node.id))
        if all(map(_is_known, walk([root], [source]))):
            return root  # `tabulate` makes this table at compile time.
        filling, lookup = _tabulated(root, source, facts.range(source).low, cases(source))
        nests.append(filling)
        return lookup

    values = transform(roots, narrowed)
    stores = [each._replace(value=value) for each, value in zip(nest.stores, values, strict=True)]
    return [*nests, Nest(nest.extents, stores)]


def _varies(leaf: Node) -> bool:
    return leaf.op is ops.LOAD and any(subscript.steps for subscript in leaf.attr.subscripts)


def _is_known(node: Node) -> bool:
    if node.op is ops.LOOKUP:
        return node.attr.entries is not None
    return bool(node.args) or node.op is ops.CONST


def _tabulated(lookup: Node, source: Node, low: int, count: int) -> tuple[Nest, Node]:
    graph, size = lookup.graph, lookup.type.bytes
    shape, each = (graph.const(INDEX, count),), (Subscript(steps=((0, 1),)),)
    ramp = Buffer(
        "ramp", Role.CONSTANT, np.dtype("u1"), shape, (graph.const(INDEX, 1),), bytes(range(count))
    )
    dtype = np.dtype(f"{'f' if lookup.type.is_float else 'u'}{size}")
    table = Buffer("window", Role.TEMPORARY, dtype, shape, (graph.const(INDEX, size),))

    number = Atom(graph.node(ops.LOAD, ramp.element, (), Access(ramp, each)), False)
    changed = {source: sum_of_terms(Form({number: 1}, low), source, source.type)}
    for node in walk(lookup.args, changed):
        changed[node] = node.with_args([changed[arg] for arg in node.args])
    # A range may hold cases that never occur, and nothing keeps those inside the table.
    place = changed[lookup.args[0]]
    place = graph.apply(
        ops.UMIN, place, graph.const(place.type, min(lookup.attr.length - 1, place.type.mask))
    )
    filling = Nest(shape, [Store(Access(table, each), lookup.with_args([place]))])

    index = sum_of_terms(Form({Atom(source, False): 1}, -low), source, ramp.element)
    small = Table(count, source=Line(Access(table, (Subscript(),)), 0))
    return filling, graph.node(ops.LOOKUP, lookup.type, (index,), small)

"""Arithmetic on sizes, strides and loop counters, which are all i64 nodes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node
from lanefold.ir.types import Type, to_signed
from lanefold.loops.program import Access

INDEX = Type(64)


class Counter(NamedTuple):
    """The attribute of a variable: the counter of one of a nest's loops."""

    loop: int

    def __str__(self) -> str:
        return f"i{self.loop}"


class Indexing:
    """Builds such nodes from nodes and Python integers."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def node(self, value: Node | int) -> Node:
        return self.graph.const(INDEX, value) if isinstance(value, int) else value

    def counter(self, loop: int) -> Node:
        return self.graph.variable(INDEX, Counter(loop))

    def apply(self, op: ops.Op, *operands: Node | int) -> Node:
        return self.graph.apply(op, *map(self.node, operands))

    def sum(self, *terms: Node | int) -> Node:
        nodes = [self.node(term) for term in terms]
        constant = sum(node.constant or 0 for node in nodes)
        rest = [node for node in nodes if node.constant is None]
        rest += [self.node(constant)] if constant or not rest else []
        return reduce(lambda a, b: self.apply(ops.ADD, a, b), rest)

    def product(self, a: Node | int, b: Node | int) -> Node:
        a, b = sorted((self.node(a), self.node(b)), key=lambda node: node.constant is not None)
        if b.constant is not None and (a.constant is not None or b.constant == 0):
            return self.node(to_signed((a.constant or 0) * b.constant, 64))
        return a if b.constant == 1 else self.apply(ops.MUL, a, b)

    def volume(self, extents: Iterable[Node]) -> Node:
        return reduce(self.product, extents, self.node(1))

    def parts(self, total: Node, size: Node | int) -> Node:
        """How many of `size` hold `total`."""
        if self.node(size).constant == 1:
            return total
        return self.apply(ops.UDIV, self.sum(total, size, -1), size)

    def choice(self, condition: Node, yes: Node | int, no: Node | int) -> Node:
        yes, no = self.node(yes), self.node(no)
        if condition.constant is not None or yes is no:
            return yes if condition.constant else no
        return self.apply(ops.SELECT, condition, yes, no)

    @property
    def false(self) -> Node:
        return self.graph.const(Type(1), 0)

    @property
    def true(self) -> Node:
        return self.graph.const(Type(1), 1)

    def all(self, conditions: Iterable[Node]) -> Node:
        true = self.true
        return reduce(lambda a, b: b if a is true else self.apply(ops.AND, a, b), conditions, true)

    def offset(self, access: Access) -> Node:
        """The distance in bytes from a buffer's first element, at the current counters."""
        terms = []
        buffer, subscripts = access
        for (offset, steps, base), stride in zip(subscripts, buffer.strides, strict=True):
            moved = (self.product(self.counter(loop), step) for loop, step in steps)
            terms.append(self.product(self.sum(offset, base or 0, *moved), stride))
        return self.sum(*terms)

"""Immutable, hash-consed nodes, and the walks over them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from typing import Any

from lanefold.ir import ops
from lanefold.ir.journal import open_journal
from lanefold.ir.ops import NO_FLAGS, Flag, Op
from lanefold.ir.types import Type


class Node:
    """A pure value. Equal nodes of one graph are the same object; only `Graph` makes them."""

    __slots__ = ("args", "attr", "flags", "graph", "id", "op", "type")

    graph: Graph
    id: int
    op: Op
    type: Type
    args: tuple[Node, ...]
    attr: Any
    flags: Flag

    @property
    def constant(self) -> int | None:
        """The bit pattern in every lane, if this is such a constant."""
        return self.attr if self.op is ops.CONST and isinstance(self.attr, int) else None

    def with_args(self, args: Sequence[Node]) -> Node:
        if tuple(args) == self.args:
            return self
        new = self.graph.node(self.op, self.type, args, self.attr, self.flags)
        if journal := open_journal():
            journal.rebuilt.append((self, args, new))
        return new

    def __repr__(self) -> str:
        return f"<%{self.id} {self.op} {self.type}>"


class Graph:
    """The table of nodes of one compilation."""

    def __init__(self) -> None:
        self._nodes: dict[Hashable, Node] = {}

    def node(
        self,
        op: Op,
        type: Type,
        args: Sequence[Node] = (),
        attr: Hashable = None,
        flags: Flag = NO_FLAGS,
    ) -> Node:
        if op.commutative:
            left, right = args[0], args[1]
            if (left.op is ops.CONST, left.id) > (right.op is ops.CONST, right.id):
                args = swapped(args)
        key = op, type, tuple(args), attr, flags
        node = self._nodes.get(key)
        if node is None:
            node = Node()
            node.graph, node.id = self, len(self._nodes)
            node.op, node.type, node.args, node.attr, node.flags = key
            self._nodes[key] = node
        return node

    def const(self, type: Type, pattern: int | Sequence[int]) -> Node:
        """A constant from one bit pattern for all lanes, or one for each."""
        mask = type.mask
        if isinstance(pattern, int):
            return self.node(ops.CONST, type, (), pattern & mask)
        lanes = tuple([lane & mask for lane in pattern])
        return self.node(ops.CONST, type, (), lanes[0] if len(set(lanes)) == 1 else lanes)

    def variable(self, type: Type, name: Hashable) -> Node:
        return self.node(ops.VARIABLE, type, (), name)

    def apply(self, op: Op, *args: Node) -> Node:
        """A primitive whose type follows from its operands."""
        type = args[-1].type
        return self.node(op, Type(1, type.lanes) if op in ops.COMPARISONS else type, args)

    def resize(self, node: Node, bits: int, signed: bool = False) -> Node:
        """An integer truncated or extended to `bits`."""
        if bits == node.type.bits:
            return node
        op = ops.TRUNC if bits < node.type.bits else ops.SEXT if signed else ops.ZEXT
        return self.node(op, Type(bits, node.type.lanes), (node,))

    def bitcast(self, node: Node, type: Type) -> Node:
        if node.op is ops.BITCAST and node.args[0].type.lanes <= node.type.lanes <= type.lanes:
            node = node.args[0]  # Poison spreads only when lanes merge, and here none do.
        return node if node.type == type else self.node(ops.BITCAST, type, (node,))

    def shuffle(self, sources: Sequence[Node], mask: Iterable[int]) -> Node:
        lanes = tuple(mask)
        return self.node(ops.SHUFFLE, sources[0].type.with_lanes(len(lanes)), sources, lanes)


def swapped(args: Sequence[Node]) -> tuple[Node, ...]:
    """The operands of a commutative operation, in their other order."""
    return args[1], args[0], *args[2:]


def operands(node: Node) -> Sequence[Node]:
    return node.args


def walk(
    roots: Iterable[Node],
    known: Container[Node] = (),
    children: Callable[[Node], Sequence[Node]] = operands,
) -> Iterator[Node]:
    """Each node under `roots` once, operands first. It does not enter `known` nodes."""
    seen: set[Node] = set()
    stack: list[Any] = [*roots]  # A None lies on each node whose operands are above it.
    stack.reverse()
    while stack:
        node = stack.pop()
        if node is None:
            yield stack.pop()
        elif node not in seen and node not in known:
            seen.add(node)
            if below := node.args if children is operands else children(node):
                stack += node, None
                stack += below[::-1]
            else:
                yield node


def transform(roots: Sequence[Node], change: Callable[[Node], Node]) -> list[Node]:
    """Rebuilds `roots` bottom-up. `change` sees each node with its operands already changed."""
    changed: dict[Node, Node] = {}
    for node in walk(roots):
        changed[node] = change(node.with_args([changed[arg] for arg in node.args]))
    return [changed[root] for root in roots]


def rebuild(
    roots: Sequence[Node], replacement: Callable[[Node, dict[Node, Node]], Node | None]
) -> list[Node]:
    """Like `transform`, but `replacement` sees each old node, and what earlier ones have become.

    A node for which it gives None only gets its new operands.
    """
    new: dict[Node, Node] = {}
    for node in walk(roots):
        new[node] = replacement(node, new) or node.with_args([new[arg] for arg in node.args])
    return [new[root] for root in roots]


def count_uses(roots: Sequence[Node]) -> Counter[Node]:
    """How often each node is an operand or a root."""
    return Counter([*roots, *(arg for node in walk(roots) for arg in node.args)])

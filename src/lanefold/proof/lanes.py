"""Restates a graph of primitives in scalars, so that nothing after it needs to know of vectors."""

from collections.abc import Callable, Container, Iterable, Sequence
from functools import reduce

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import Op
from lanefold.ir.types import Type


def _constant(node: Node) -> list[Node]:
    lanes = node.attr if isinstance(node.attr, tuple) else [node.attr] * node.type.lanes
    return [node.graph.const(node.type.element, lane) for lane in lanes]


def _poison(node: Node) -> Node:
    return node.graph.node(ops.POISON, node.type.element)


def _shuffle(node: Node, *sources: Sequence[Node]) -> list[Node]:
    lanes = [lane for source in sources for lane in source]
    return [lanes[number] if number >= 0 else _poison(node) for number in node.attr]


def _permute(node: Node, table: Sequence[Node], indices: Sequence[Node]) -> list[Node]:
    graph = node.graph

    def pick(index: Node) -> Node:
        found = _poison(node)
        for number, lane in enumerate(table[: index.type.mask + 1]):
            hit = graph.apply(ops.EQ, index, graph.const(index.type, number))
            found = graph.apply(ops.SELECT, hit, lane, found)
        return found

    return [pick(index) for index in indices]


def _bitcast(node: Node, source: Sequence[Node]) -> list[Node]:
    graph, old, new = node.graph, node.args[0].type.bits, node.type.bits

    def shift(op: Op, value: Node, amount: int) -> Node:
        return graph.apply(op, value, graph.const(value.type, amount)) if amount > 0 else value

    def part(number: int, start: int) -> Node:
        value = shift(ops.LSHR, graph.bitcast(source[number], Type(old)), start - number * old)
        return shift(ops.SHL, graph.resize(value, new), number * old - start)

    def lane(start: int) -> Node:
        parts = [part(n, start) for n in range(start // old, (start + new - 1) // old + 1)]
        merged = reduce(lambda low, high: graph.apply(ops.OR, low, high), parts)
        return graph.bitcast(merged, node.type.element)

    return [lane(start) for start in range(0, new * node.type.lanes, new)]


_SPLITS: dict[Op, Callable[..., list[Node]]] = {
    ops.CONST: _constant,
    ops.POISON: lambda node: [_poison(node)] * node.type.lanes,
    ops.SHUFFLE: _shuffle,
    ops.PERMUTE: _permute,
    ops.BITCAST: _bitcast,
}


def scalarize(roots: Iterable[Node], splats: Container[Node] = ()) -> dict[Node, list[Node]]:
    """A scalar node for each lane of each node under `roots`.

    Each lane of an input or a freeze is a value of its own, but for the inputs in `splats`.
    """
    lanes: dict[Node, list[Node]] = {}
    for node in walk(roots):
        graph, element, count = node.graph, node.type.element, node.type.lanes
        args = [lanes[arg] for arg in node.args]
        if node.op in _SPLITS:
            lanes[node] = _SPLITS[node.op](node, *args)
        elif node.op in ops.INPUTS:
            numbers = [0] * count if node in splats else range(count)
            lanes[node] = [graph.variable(element, (node, number)) for number in numbers]
        else:
            lanes[node] = [
                graph.node(
                    node.op,
                    element,
                    [arg[number % len(arg)] for arg in args],  # A condition may be a scalar.
                    (node, number) if node.op is ops.FREEZE else node.attr,
                    node.flags,
                )
                for number in range(count)
            ]
    return lanes

"""Packs the used lanes of operations side by side, for all the shuffles that share them at once.

The sums and differences of a butterfly are such: half of each is used, by two shuffles. No fold of
one shuffle gains from dropping the rest, since the other still needs the old operation.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.vector import lanes as maps
from lanefold.vector.costs import InstructionCounts
from lanefold.vector.fetch import is_lanewise
from lanefold.vector.lanes import Lane, Lanes


def _half_used(roots: Sequence[Node], cost: InstructionCounts) -> dict[Node, list[int]]:
    """The used lanes of each operation that would then take fewer registers."""
    whole, picked, users = {*roots}, defaultdict[Node, set[int]](set), defaultdict[Node, int](int)
    for node in walk(roots):
        if node.op is not ops.SHUFFLE:
            whole.update(node.args)
            continue
        for number, arg in enumerate(node.args):
            count = arg.type.lanes
            picked[arg].update(pick % count for pick in node.attr if pick // count == number)
            users[arg] += 1
    return {
        node: sorted(used)
        for node, used in picked.items()
        if node not in whole and users[node] > 1 and 1 < len(used) <= node.type.lanes // 2
        if is_lanewise(node) and node.op not in (ops.CALL, *ops.DIVISIONS)
        if cost.registers(node) > 1
    }


def _origins(node: Node, numbers: Sequence[int]) -> Lanes:
    return maps.traced(tuple(Lane(node, number) for number in numbers))


def _packed(roots: Sequence[Node], used: Mapping[Node, list[int]], by_origin: bool) -> list[Node]:
    new: dict[Node, Node] = {}
    for old in walk(roots):
        node, graph = old.with_args([new[arg] for arg in old.args]), old.graph
        if numbers := used.get(old):
            if by_origin:
                found = dict(zip(numbers, _origins(node.args[0], numbers), strict=True))
                keys = {n: (at.source.id, at.number) if at else (0, 0) for n, at in found.items()}
                numbers = sorted(numbers, key=keys.__getitem__)
            padding = (None,) * ((1 << (len(numbers) - 1).bit_length()) - len(numbers))
            args = [
                maps.assemble(_origins(arg, numbers) + padding, arg.type.element, graph)
                for arg in node.args
            ]
            type = node.type.with_lanes(args[0].type.lanes)
            places = [numbers.index(n) if n in numbers else -1 for n in range(old.type.lanes)]
            node = graph.shuffle([graph.node(node.op, type, args, node.attr, node.flags)], places)
        elif old.op is ops.SHUFFLE and not used.keys().isdisjoint(old.args):
            node = maps.assemble(maps.traced(maps.identity(node)), node.type.element, graph)
        new[old] = node
    return [new[root] for root in roots]


def compacted(roots: Sequence[Node], cost: InstructionCounts) -> Iterator[list[Node]]:
    """Other forms of a block: with the lanes in their order, and in that of their origins."""
    if used := _half_used(roots, cost):
        yield from (_packed(roots, used, by_origin) for by_origin in (False, True))

"""Vector arithmetic as that of its lanes, which is how a GPU does it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.intrinsics import COMBINES
from lanefold.vector import lanes
from lanefold.words.origins import patterns_of
from lanefold.words.table import takes_one_lane

_MOST_LANES = 64
_CLOSED = (ops.LOAD, ops.BITCAST, ops.FREEZE, *ops.DIVISIONS)


def joined(scalars: Sequence[Node]) -> Node:
    first = scalars[0]
    return lanes.assemble(tuple(lanes.Lane(each, 0) for each in scalars), first.type, first.graph)


class Scalars:
    """Calling it gives a scalar for each lane of a node. The operations that it `opens` are done
    on scalars, which `finish` may replace; the lanes of any other are extracted."""

    def __init__(
        self, opens: Callable[[Node], bool], finish: Callable[[Node], Node] = lambda node: node
    ) -> None:
        self._opens, self._finish = opens, finish
        self._known: dict[Node, list[Node]] = {}

    def opened(self, node: Node) -> Sequence[Node]:
        op = node.op
        can_open = (takes_one_lane(op) and op not in _CLOSED) or op is ops.SHUFFLE or op in COMBINES
        is_short = all(each.type.lanes <= _MOST_LANES for each in (node, *node.args))
        return node.args if can_open and is_short and self._opens(node) else ()

    def __call__(self, root: Node) -> list[Node]:
        known = self._known
        for node in walk([root], known, self.opened):
            known[node] = self._lanes(node, [known[arg] for arg in self.opened(node)])
        return known[root]

    def _lanes(self, node: Node, args: Sequence[Sequence[Node]]) -> list[Node]:
        graph, element, count = node.graph, node.type.element, node.type.lanes
        if node.op is ops.CONST:
            return [graph.const(element, each) for each in patterns_of(node)]
        if not args:
            return [graph.shuffle([node], [i]) for i in range(count)] if count > 1 else [node]
        if node.op is ops.SHUFFLE:
            picks = [*itertools.chain(*args), graph.node(ops.POISON, element)]
            return [picks[pick] for pick in node.attr]
        if node.op in COMBINES:
            return [functools.reduce(functools.partial(graph.apply, COMBINES[node.op]), args[0])]
        operands = zip(*args, strict=True)
        made = (graph.node(node.op, element, each, node.attr, node.flags) for each in operands)
        return list(map(self._finish, made))

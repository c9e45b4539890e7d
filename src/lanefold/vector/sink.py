"""Does a lane-wise operation before the shuffles of its operands, so that they become one.

With insertions for operands this scalarizes, and with extractions it vectorizes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Node
from lanefold.vector import lanes as maps
from lanefold.vector.fetch import is_lanewise, scalar_operands
from lanefold.vector.lanes import UNDEF, Lane, is_literal, is_undef

_MOST_GROUPS = 2
# Operations that can give any value if one operand can be any, and if all can.
_ANY_FROM_ONE = (ops.ADD, ops.SUB, ops.XOR, ops.TRUNC, ops.BITCAST, ops.FNEG)
_ANY_FROM_ALL = (
    *(ops.MUL, ops.AND, ops.OR, ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX, ops.SELECT),
    *(ops.FADD, ops.FSUB, ops.FMUL, ops.FDIV, *ops.COMPARISONS),
)


def _literal_lane(node: Node, origins: Sequence[Lane]) -> Lane | None:
    """The result of a lane whose operands are all constant or undefined."""
    graph, element = node.graph, node.type.element
    undefined = [is_undef(origin.source) for origin in origins]
    if any(undefined) if node.op in _ANY_FROM_ONE else all(undefined) and node.op in _ANY_FROM_ALL:
        return Lane(graph.variable(element, UNDEF), 0)
    args = [
        graph.const(origin.source.type.element, 0 if free else maps.pattern_of(origin))
        for origin, free in zip(origins, undefined, strict=True)
    ]
    (value,) = evaluate([graph.node(node.op, element, args, node.attr)], {})
    return None if value.poison.any() else Lane(graph.const(element, int(value.bits[0, 0])), 0)


def sunk(node: Node) -> Iterator[Node]:
    if not is_lanewise(node) or not any(arg.op is ops.SHUFFLE for arg in node.args):
        return
    graph, scalars = node.graph, scalar_operands(node)
    moving = [arg for number, arg in enumerate(node.args) if number not in scalars]
    if node.type.lanes > 1 and not all(a.op is ops.SHUFFLE or is_literal(a) for a in moving):
        return
    columns = [maps.traced(maps.identity(arg)) for arg in moving]

    result: list[Lane | None] = [None] * node.type.lanes
    groups: dict[tuple[Node | None, ...], dict[int, list[Lane]]] = defaultdict(dict)
    for place, column in enumerate(zip(*columns, strict=True)):
        origins = [origin for origin in column if origin]
        if len(origins) < len(column):
            if node.op is ops.SELECT and column[0] and len(origins) > 1:
                return  # It may choose the arm that is not poison.
        elif not all(is_literal(origin.source) for origin in origins):
            groups[tuple(None if is_literal(o.source) else o.source for o in origins)][place] = (
                origins
            )
        elif node.op is ops.CALL:
            return
        else:
            result[place] = _literal_lane(node, origins)
    # LLVM merges casts with the shuffles around them, so two are never better than one.
    if len(groups) > (1 if node.op in ops.CASTS else _MOST_GROUPS):
        return

    for sources, places in groups.items():
        counts = {source.type.lanes for source in sources if source}
        # The operation keeps the lanes of the operand whose lanes are lowest.
        leader = min(
            (i for i, s in enumerate(sources) if s),
            key=lambda i: sum(o[i].number for o in places.values()),
        )
        by_lane = {origins[leader].number: _values(origins) for origins in places.values()}
        is_consistent = all(by_lane[o[leader].number] == _values(o) for o in places.values())
        count = counts.pop()
        is_aligned = all(
            len({o.number for o in each if not is_literal(o.source)}) == 1
            for each in places.values()
        )
        if counts or not is_consistent or not (is_aligned or len(places) == 1):
            return
        # Lanes that were not divided before might trap, and LLVM divides lane by lane anyway.
        if node.op in ops.DIVISIONS and (count > 1 or node.args[1].op is not ops.CONST):
            return
        operands = iter(
            maps.assemble(
                tuple([by_lane[lane][i] if lane in by_lane else None for lane in range(count)]),
                arg.type.element,
                graph,
            )
            for i, arg in enumerate(moving)
        )
        args = [arg if i in scalars else next(operands) for i, arg in enumerate(node.args)]
        done = graph.node(node.op, node.type.with_lanes(count), args, node.attr, node.flags)
        for place, origins in places.items():
            result[place] = Lane(done, origins[leader].number)
    yield maps.assemble(tuple(result), node.type.element, graph)


def trapping(node: Node) -> Iterator[Node]:
    """A division with a poison or undefined lane in its divisor is never reached."""
    divisors = maps.traced(maps.identity(node.args[1]))
    if any(lane is None or is_undef(lane.source) for lane in divisors):
        yield node.graph.node(ops.POISON, node.type)


def _values(origins: Sequence[Lane]) -> list[Lane]:
    """The same lanes, with equal constants made equal."""
    return [
        Lane(o.source.graph.const(o.source.type.element, maps.pattern_of(o)), 0)
        if o.source.op is ops.CONST
        else o
        for o in origins
    ]

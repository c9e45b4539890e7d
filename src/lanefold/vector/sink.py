"""Does a lane-wise operation before the shuffles of its operands, so that they become one.

With insertions for operands this scalarizes, and with extractions it vectorizes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Node
from lanefold.ir.ops import Flag
from lanefold.vector import lanes as maps
from lanefold.vector.costs import InstructionCounts
from lanefold.vector.fetch import Fetcher, is_lanewise, kind_of, scalar_operands
from lanefold.vector.lanes import UNDEF, Lane, is_literal, is_undef

_MOST_GROUPS = 2
# Operations that can give any value if one operand can be any, and if all can.
_ANY_FROM_ONE = (ops.ADD, ops.SUB, ops.XOR, ops.EQ, ops.NE, ops.TRUNC, ops.BITCAST, ops.FNEG)
_ANY_FROM_ALL = (
    *(ops.MUL, ops.AND, ops.OR, ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX, ops.SELECT),
    *(ops.FADD, ops.FSUB, ops.FMUL, ops.FDIV, *ops.COMPARISONS),
)

Origins = dict[int, list[Lane]]  # For each place in a result, where its operands' lanes come from.


def _literal_lane(node: Node, origins: Sequence[Lane]) -> Lane | None:
    """The result of a lane whose operands are all constant or undefined."""
    graph, element = node.graph, node.type.element
    undefined = [is_undef(origin.source) for origin in origins]
    is_too_far = node.op in ops.SHIFTS and undefined[1]
    is_not_finite = node.flags & (Flag.nnan | Flag.ninf) and node.op is not ops.SELECT
    if is_too_far or (is_not_finite and any(undefined)):
        return None  # The undefined operand may be one that gives poison.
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
    moving = [arg for number, arg in enumerate(node.args) if number not in scalar_operands(node)]
    if node.type.lanes > 1 and not all(a.op is ops.SHUFFLE or is_literal(a) for a in moving):
        return
    columns = [maps.traced(maps.identity(arg)) for arg in moving]

    result: dict[int, Lane | None] = {}
    groups: dict[tuple[Node | None, ...], Origins] = defaultdict(dict)
    for place, column in enumerate(zip(*columns, strict=True)):
        origins = [origin for origin in column if origin]
        sources = tuple(None if is_literal(each.source) else each.source for each in origins)
        if len(origins) < len(column):
            if node.op is ops.SELECT and column[0] and len(origins) > 1:
                return  # It may choose the arm that is not poison.
        elif any(sources):
            groups[sources][place] = origins
        elif node.op is ops.CALL:
            return
        else:
            result[place] = _literal_lane(node, origins)
    # LLVM merges casts with the shuffles around them, so two are never better than one.
    if len(groups) > (1 if node.op in ops.CASTS else _MOST_GROUPS):
        return
    for sources, places in groups.items():
        if not (done := _on_sources(node, sources, places)):
            return
        result |= done
    lanes = tuple(map(result.get, range(node.type.lanes)))
    yield maps.assemble(lanes, node.type.element, node.graph)


def _on_sources(node: Node, sources: Sequence[Node | None], places: Origins) -> dict[int, Lane]:
    """The lanes for `places` from one operation on `sources`, if there is one. Where an operand's
    lanes are literals, its source is None."""
    computed = [i for i, source in enumerate(sources) if source]
    count, *others = {source.type.lanes for source in sources if source}
    # The operation keeps the lanes of the operand whose lanes are lowest.
    leader = min(computed, key=lambda i: sum(each[i].number for each in places.values()))
    by_lane = {each[leader].number: _values(each) for each in places.values()}
    is_consistent = all(by_lane[each[leader].number] == _values(each) for each in places.values())
    is_aligned = all(len({each[i].number for i in computed}) == 1 for each in places.values())
    if others or not is_consistent or not (is_aligned or len(places) == 1):
        return {}
    # Lanes that were not divided before might trap, and LLVM divides lane by lane anyway.
    if node.op in ops.DIVISIONS and (count > 1 or node.args[1].op is not ops.CONST):
        return {}
    graph, args = node.graph, list(node.args)
    moving = (number for number in range(len(args)) if number not in scalar_operands(node))
    for i, number in enumerate(moving):
        lanes = tuple([by_lane[lane][i] if lane in by_lane else None for lane in range(count)])
        args[number] = maps.assemble(lanes, args[number].type.element, graph)
    done = graph.node(node.op, node.type.with_lanes(count), args, node.attr, node.flags)
    return {place: Lane(done, each[leader].number) for place, each in places.items()}


def paired(node: Node, cost: InstructionCounts, uses: Mapping[Node, int]) -> Iterator[Node]:
    """Two scalar operands that do the same to lanes of vectors are lanes of one operation."""
    pair = node.args
    if node.type.lanes > 1 or len(pair) != 2 or not all(map(is_lanewise, (node, *pair))):
        return
    extracted = [next((e for e in each.args if e.op is ops.SHUFFLE), None) for each in pair]
    places = {each.attr[0]: scalar for each, scalar in zip(extracted, pair, strict=True) if each}
    count = min((each.args[0].type.lanes for each in extracted if each), default=0)
    if len(places) < 2 or kind_of(pair[0]) != kind_of(pair[1]):
        return
    if all(0 <= place < count for place in places):
        wanted = tuple([Lane(places[i], 0) if i in places else None for i in range(count)])
        if both := Fetcher(node, cost, uses, hopeful=False).through(wanted, pair, depth=2):
            yield from sunk(node.with_args([node.graph.shuffle([both.node], [i]) for i in places]))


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

"""Finds which lanes a tree of one associative operation combines, and combines them afresh.

That turns shuffle trees and sums of extractions into reductions, merges pairs of reductions, and
drops shuffles that only change the order of lanes.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.intrinsics import COMBINES, REDUCTIONS
from lanefold.ir.ops import Op
from lanefold.ir.terms import Value
from lanefold.ir.types import Number, Type
from lanefold.vector import lanes as maps
from lanefold.vector.costs import InstructionCounts
from lanefold.vector.fetch import fetched, is_lanewise
from lanefold.vector.lanes import Lane

_MOST_NODES = 48
_IDEMPOTENT = (ops.AND, ops.OR, ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX)
_BITWISE = (ops.AND, ops.OR, ops.XOR)
# The operations that each cast may come after just as well as before.
_COMMUTING = {
    ops.TRUNC: (ops.ADD, ops.MUL, *_BITWISE),
    ops.ZEXT: (ops.UMIN, ops.UMAX, *_BITWISE),
    ops.SEXT: (ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX, *_BITWISE),
}

Terms = list[tuple[int, Node]]  # Each is added (1) or subtracted (-1), all its lanes.


def _operation(root: Node) -> Op | None:
    node = root.args[0] if root.op is ops.SHUFFLE else root
    op = ops.ADD if node.op is ops.SUB else COMBINES.get(node.op, node.op)
    looks_at_lanes = any(
        each.op is ops.SHUFFLE or each.op in COMBINES for each in (root, *root.args)
    )
    return op if op in REDUCTIONS and looks_at_lanes else None


def _terms(root: Node, op: Op, uses: Mapping[Node, int]) -> Terms | None:
    # Users have higher numbers than their operands, so a node's counts are whole when it is taken.
    pending: dict[Node, Counter[int]] = defaultdict(Counter, {root: Counter([0])})
    terms: Terms = []
    for _ in range(_MOST_NODES):
        if not pending:
            return terms
        node = max(pending, key=lambda each: each.id)
        counts = {n: 1 if op in _IDEMPOTENT else c for n, c in pending.pop(node).items() if c}
        lanes = node.type.lanes
        is_whole = lanes > 1 and len(counts) == lanes and len(set(counts.values())) == 1
        is_open = lanes > 1 or node is root or uses.get(node, 0) <= 1
        if node.op is ops.SHUFFLE and (not is_whole or _keeps_every_lane(node)):
            for number, count in counts.items():
                operand, lane = divmod(node.attr[number], node.args[0].type.lanes)
                if operand < 0:
                    return None
                pending[node.args[operand]][lane] += count
        elif is_open and COMBINES.get(node.op) is op:
            pending[node.args[0]].update(
                dict.fromkeys(range(node.args[0].type.lanes), counts.get(0, 0))
            )
        elif is_open and not is_whole and (node.op is op or (node.op, op) == (ops.SUB, ops.ADD)):
            for arg, sign in zip(node.args, (1, 1 if node.op is op else -1), strict=True):
                pending[arg].update({number: sign * count for number, count in counts.items()})
        elif not set(counts.values()) <= {1, -1}:
            return None
        else:
            for sign in (1, -1):
                if chosen := tuple(Lane(node, n) for n in sorted(counts) if counts[n] == sign):
                    terms.append((sign, maps.assemble(chosen, node.type.element, node.graph)))
    return None


def _keeps_every_lane(shuffle: Node) -> bool:
    return sorted(shuffle.attr) == [*range(sum(arg.type.lanes for arg in shuffle.args))]


def _combined(terms: Terms, op: Op) -> tuple[int, Node]:
    def add(total: tuple[int, Node], term: tuple[int, Node]) -> tuple[int, Node]:
        return total[0], term[1].graph.apply(
            op if total[0] == term[0] else ops.SUB, total[1], term[1]
        )

    return reduce(add, sorted(terms, key=lambda term: -term[0]))


def _reduced(vector: Node, op: Op) -> Node:
    if vector.type.lanes == 1:
        return vector
    return REDUCTIONS[op].make(Value(vector, Number("u", vector.type.bits))).node


def _reduced_before_cast(vector: Node, op: Op) -> Node:
    if op not in _COMMUTING.get(vector.op, ()) or vector.type.lanes == 1:
        return _reduced(vector, op)
    return vector.graph.node(vector.op, vector.type.element, [_reduced(vector.args[0], op)])


def _total(terms: Terms, op: Op, reduced: Callable[[Node, Op], Node]) -> Node:
    by_type: dict[Type, Terms] = defaultdict(list)
    for sign, node in terms:
        by_type[node.type].append((sign, node))
    vectors = (_combined(alike, op) for alike in by_type.values())
    sign, total = _combined([(sign, reduced(vector, op)) for sign, vector in vectors], op)
    return (
        total if sign > 0 else total.graph.apply(ops.SUB, total.graph.const(total.type, 0), total)
    )


def _unshuffled(vector: Node, cost: InstructionCounts, uses: Mapping[Node, int]) -> Sequence[Node]:
    """The vector's lanes in the order that sorts the first shuffle that they come from."""
    seen = walk(
        [vector],
        children=lambda node: node.args if is_lanewise(node) and uses.get(node, 0) <= 1 else (),
    )
    for node, _ in zip(seen, range(_MOST_NODES), strict=False):
        if (
            node.op is ops.SHUFFLE
            and node.type.lanes == vector.type.lanes
            and node.args[0].type.lanes > 1
        ):
            order = sorted(range(node.type.lanes), key=node.attr.__getitem__)
            return list(fetched(vector, tuple(Lane(vector, n) for n in order), cost, uses))
    return []


def recombined(root: Node, cost: InstructionCounts, uses: Mapping[Node, int]) -> Iterator[Node]:
    op = _operation(root) if root.type.lanes == 1 and not root.type.is_float else None
    terms = op and _terms(root, op, uses)
    if not op or not terms or all(node.type.lanes == 1 for _, node in terms):
        return
    if root.op not in COMBINES and sum(node.type.lanes for _, node in terms) == 2:
        return  # One shuffle and one operation, which other folds can still see into.
    yield _total(terms, op, _reduced)
    yield _total(terms, op, _reduced_before_cast)
    for number, (sign, vector) in enumerate(terms):
        for sorted_vector in _unshuffled(vector, cost, uses):
            yield _total(
                [*terms[:number], (sign, sorted_vector), *terms[number + 1 :]], op, _reduced
            )

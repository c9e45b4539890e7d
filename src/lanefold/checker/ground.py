"""The last step before the solver: unknown functions become variables, and all else primitives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from itertools import combinations
from typing import TypeAlias

from lanefold.checker import memory
from lanefold.checker.formulas import APPLY, BOOLEAN, CONCAT, SLICE, TAINT, Formulas, Unknown
from lanefold.checker.instances import TooLargeError
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.types import Type
from lanefold.proof.claim import Case
from lanefold.proof.satisfy import lanes_in, satisfy

_MOST_COMPARISONS = 300_000
# For each function, the result for each list of operands.
_Calls: TypeAlias = dict[tuple[Unknown, Type], dict[tuple[Node, ...], Node]]


def laws(f: Formulas, root: Node) -> Node:
    """The objects under `root` do not wrap around or overlap, and only null's is at 0."""
    placed = (n for n in walk([root]) if n.op is APPLY and n.attr in (memory.BASE, memory.SIZE))
    found, spans = [], []
    for object, type in dict.fromkeys((node.args[0], node.type) for node in placed):
        base, size = memory.base_of(f, object, type), memory.size_of(f, object, type)
        end, is_null = f.apply(ops.ADD, base, size), f.holds(f.apply(ops.EQ, object, 0))
        found += [f.apply(ops.EQ, is_null, f.apply(ops.EQ, base, 0)), f.apply(ops.ULE, base, end)]
        found.append(f.apply(ops.ULE, size, type.mask >> 1))
        spans.append((object, base, end))
    for (a, start, end), (b, other_start, other_end) in combinations(spans, 2):
        if start.type == other_start.type:
            apart = [f.apply(ops.ULE, end, other_start), f.apply(ops.ULE, other_end, start)]
            found.append(f.any([f.negate(f.holds(f.apply(ops.NE, a, b))), *apart]))
    return f.all(found)


class Model:
    """Values for the variables and unknown functions that a condition mentions."""

    def __init__(self, formulas: Formulas) -> None:
        self._f = formulas
        self._calls: _Calls = defaultdict(dict)
        self._primitive: dict[Node, Node] = {}
        self._comparisons = 0
        self._case: Case = {}

    def find(self, condition: Node, deadline: float, premise: Node | None = None) -> bool:
        """`premise` is a part of the condition, as `satisfy` takes."""
        roots = self._in_primitives([condition, premise or condition])
        variables = [n for n in walk(roots) if n.op is ops.VARIABLE and n in self._f.defined]
        case = satisfy(roots[0], variables, deadline, premise and roots[1])
        self._case = case or {}
        return case is not None

    def values(self, nodes: Sequence[Node]) -> list[int | None]:
        """None is poison. What the condition did not mention is zero."""
        return lanes_in(self._case, self._in_primitives(nodes))

    def constants(self, nodes: Sequence[Node]) -> list[Node]:
        f, pairs = self._f, zip(nodes, self.values(nodes), strict=True)
        return [f.poison(n.type) if bits is None else f.const(n.type, bits) for n, bits in pairs]

    def fix(self, root: Node, free: Sequence[Node]) -> Node:
        """`root` with nothing unknown left in it but the `free` variables."""
        f, new = self._f, {node: node for node in free}
        nodes = list(walk([root], new))
        variables = [node for node in nodes if node.op is ops.VARIABLE]
        known = [
            n for calls in self._calls.values() for args, r in calls.items() for n in (*args, r)
        ]
        new |= zip(variables, self.constants(variables), strict=True)
        value = dict(zip(known, self.constants(known), strict=True))
        for node in nodes:
            args = [new[arg] for arg in node.args]
            if node.op is APPLY:
                calls = self._calls[node.attr, node.type].items()
                table = {tuple(map(value.__getitem__, a)): value[result] for a, result in calls}
                new[node] = self._look_up(table, args, f.const(node.type, 0))
            elif node not in new:
                new[node] = f.remake(node, args)
        return new[root]

    def _look_up(
        self, table: dict[tuple[Node, ...], Node], args: Sequence[Node], rest: Node
    ) -> Node:
        f = self._f
        self._comparisons += len(table)
        if self._comparisons > _MOST_COMPARISONS:
            raise TooLargeError
        for others, result in table.items():
            equal = [self._equal(a, b) for a, b in zip(args, others, strict=True)]
            if f.false not in equal:
                rest = f.select(f.all(equal), result, rest)
        return rest

    def _equal(self, a: Node, b: Node) -> Node:
        f, (first, low), (second, high) = self._f, memory.split(a), memory.split(b)
        if first is second:
            return f.const(BOOLEAN, low == high)
        if first and second and not a.type.is_float and ops.ADD in (a.op, b.op):
            return f.holds(f.apply(ops.EQ, memory.distance(f, first, second), low - high))
        return f.holds(f.apply(ops.EQ, f.bits(a), f.bits(b)))

    def _in_primitives(self, roots: Sequence[Node]) -> list[Node]:
        f, new = self._f, self._primitive
        for node in walk(roots, new):
            args, type = tuple([new[arg] for arg in node.args]), node.type
            if node.op is APPLY:
                calls = self._calls[node.attr, type]
                if args not in calls:
                    fresh = f.variable(type, (node.attr, len(calls)), node.attr.may_be_poison)
                    calls[args] = self._look_up(calls, args, fresh)
                result = calls[args]
            elif node.op is SLICE:
                result = f.resize(f.apply(ops.LSHR, args[0], node.attr), type.bits)
            elif node.op is CONCAT:
                result = reduce(self._join, args)
            elif node.op is TAINT:
                is_poison = reduce(partial(f.apply, ops.OR), map(f.is_undefined, args[1:]))
                result = f.select(is_poison, args[0], args[0])
            else:
                result = f.remake(node, args)
            new[node] = new[result] = result
        return [new[root] for root in roots]

    def _join(self, low: Node, high: Node) -> Node:
        f, bits = self._f, low.type.bits + high.type.bits
        raised = f.apply(ops.SHL, f.resize(high, bits), low.type.bits)
        return f.apply(ops.OR, f.resize(low, bits), raised)

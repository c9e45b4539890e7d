"""Turns the selects that bound a float into minima and maxima, where nothing can tell them apart.

The two differ on a NaN and in the sign of a zero. Sums and products pass both on, and a conversion
to an integer ignores the sign and makes poison of the NaN.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Node, count_uses, transform, walk
from lanefold.ir.instruction import Instruction
from lanefold.ir.intrinsics import maxnum, minnum
from lanefold.ir.terms import Value
from lanefold.ir.types import Number, float_value
from lanefold.rewrite.fold import fold_literals

_CONVERSIONS = (ops.FPTOSI, ops.FPTOUI)
_PASSING = (ops.FADD, ops.FSUB, ops.FMUL, ops.FNEG, ops.FABS)


def _is_bound(node: Node) -> bool:
    """Whether it is its last operand, unless that lies beyond a constant."""
    if node.op is not ops.SELECT or node.args[0].op not in (ops.OLT, ops.OLE):
        return False
    condition, bound, value = node.args
    if {*condition.args} != {bound, value} or bound.constant is None:
        return False
    return not math.isnan(float_value(bound.constant, bound.type.bits))


def as_extremes(roots: Sequence[Node]) -> list[Node]:
    order, uses = list(walk(roots)), count_uses(roots)
    watchers = uses.copy()  # The users that might tell.
    for node in reversed(order):
        if node.op in _CONVERSIONS or (node.op in _PASSING and not watchers[node]):
            watchers.subtract(node.args)
        elif _is_bound(node) and not watchers[node] and uses[node.args[0]] == 1:
            watchers[node.args[2]] -= 2

    new: dict[Node, Node] = {}
    for node in order:
        new[node] = node.with_args([new[arg] for arg in node.args])
        if _is_bound(node) and not watchers[node]:
            condition, *operands = new[node].args
            extreme = minnum if condition.args[0] is operands[0] else maxnum
            new[node] = extreme.make(*(Value(x, Number("f", x.type.bits)) for x in operands)).node
    return [new[root] for root in roots]


def _keeps_order(node: Node) -> bool:
    """Whether it never falls as its first operand rises, and makes no NaN of an infinity."""
    if node.op not in (ops.FADD, ops.FSUB, ops.FMUL, ops.FDIV) or node.args[1].constant is None:
        return node.op in ops.TO_WHOLE
    constant = float_value(node.args[1].constant, node.type.bits)
    return math.isfinite(constant) and (constant > 0 or node.op in (ops.FADD, ops.FSUB))


def bound_after_converting(roots: Sequence[Node], conversion: Instruction | None) -> list[Node]:
    """A `conversion` that saturates keeps order, so bounds can be applied after it. There they
    tend to become part of a narrow. This is for a kernel, whose floats are never poison."""
    if conversion is None:
        return list(roots)
    uses = count_uses(roots)

    def converted(value: Node, steps: Sequence[Node]) -> Node:
        for step in reversed(steps):  # Without their flags, since they now see larger values.
            value = fold_literals(value.graph.apply(step.op, value, *step.args[1:]))
        return fold_literals(conversion.node(value))

    def reordered(node: Node) -> Node:
        if node.op is not ops.FREEZE or node.args[0].op is not ops.FPTOSI:
            return node
        (value,) = node.args[0].args
        if (value.type, node.type) != (conversion.operands[0].type(), conversion.returns.type()):
            return node
        steps: list[Node] = []
        bounds: list[tuple[ops.Op, Node]] = []
        while True:
            if _is_bound(value):
                condition, bound, value = value.args
                extreme = ops.SMIN if condition.args[0] is bound else ops.SMAX
                bounds.append((extreme, converted(bound, steps)))
            elif _keeps_order(value) and uses[value] <= 1:
                steps.append(value)
                value = value.args[0]
            else:
                break
        result = converted(value, steps) if bounds else node
        for extreme, limit in reversed(bounds):
            result = node.graph.apply(extreme, result, limit)
        return result

    return transform(roots, reordered)

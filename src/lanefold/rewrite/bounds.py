"""Turns the selects that bound a float into minima and maxima, where nothing can tell them apart.

The two differ on a NaN and in the sign of a zero. Sums and products pass both on, and a conversion
to an integer ignores the sign and makes poison of the NaN.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Node, count_uses, walk
from lanefold.ir.intrinsics import maxnum, minnum
from lanefold.ir.terms import Value
from lanefold.ir.types import Number, float_value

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

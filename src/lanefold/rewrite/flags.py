"""The fast-math flags that a replacement may keep of those that its pattern matched."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Sequence
from functools import reduce

from lanefold.ir import floating, intrinsics, ops
from lanefold.ir.definitions import Operation
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import NO_FLAGS, Flag
from lanefold.ir.types import float_value
from lanefold.rewrite.matcher import Match
from lanefold.rewrite.rule import Finish

_REWRITING = Flag.arcp | Flag.contract | Flag.afn | Flag.reassoc
_SIGNS = {ops.FNEG, ops.FABS}
_EXTREMES = {floating.minimum_number, floating.maximum_number, intrinsics.minnum, intrinsics.maxnum}
# They make no NaN and no infinity of their own.
_CHOOSING = {*_SIGNS, *_EXTREMES, ops.SELECT, floating.clamp_unit}
# Their result is not finite unless their operands are.
_KEEPING_INFINITY = {*_SIGNS, *ops.TO_WHOLE, ops.FADD, ops.FSUB, ops.FMUL, ops.FMA, ops.SQRT}
_KEEPING_INFINITY |= {ops.LOG2, intrinsics.fmuladd, floating.lerp, floating.fract}
_KEEPING_NAN = {*_KEEPING_INFINITY, ops.FDIV, ops.FREM, ops.EXP2}
_KEEPING_NAN |= {floating.reciprocal, floating.rsqrt}
_COMPARISONS = {*ops.FLOAT_COMPARISONS, *intrinsics.PREDICATES.values()}
# The sign of a zero operand changes at most that of a zero result.
_BLIND_TO_ZEROS = {*_KEEPING_INFINITY, *_CHOOSING, *_COMPARISONS, ops.EXP2}
_WITHOUT_FLAGS = {ops.BITCAST, ops.FREEZE, ops.SHUFFLE, ops.PERMUTE, ops.FPTOSI, ops.FPTOUI}


def _floats(node: Node) -> list[Node]:
    return [arg for arg in node.args if arg.type.is_float]


def takes_flags(node: Node) -> bool:
    """Whether it is an operation that LLVM allows fast-math flags on."""
    return node.op not in _WITHOUT_FLAGS and bool(_floats(node))


def _poisoning_operands(node: Node) -> Sequence[Node]:
    if node.op is ops.SELECT:
        return node.args[:1]
    is_known = node.op in _KEEPING_NAN or node.op in _BLIND_TO_ZEROS
    may_hide = isinstance(node.op, Operation) or node.op is ops.FREEZE or not node.op.lanewise
    return () if may_hide and not is_known else node.args


def _promised(flag: Flag, root: Node, inputs: Collection[Node]) -> set[Node]:
    """The values that keep the promise of `nnan` or `ninf`, wherever `root` is not poison."""
    flagged = (node for node in walk([root], inputs, _poisoning_operands) if flag in node.flags)
    return {each for node in flagged for each in (node, *_poisoning_operands(node))}


def _keeping(
    promised: set[Node], new: Sequence[Node], is_allowed: Callable[[float], bool]
) -> set[Node]:
    """The new nodes whose result and operands all keep a promise."""

    def keeps(node: Node) -> bool:
        if not node.type.is_float or node in promised:
            return True
        return node.constant is not None and is_allowed(float_value(node.constant, node.type.bits))

    for node in new:
        if (node.op in _CHOOSING or node.op in ops.TO_WHOLE) and all(map(keeps, node.args)):
            promised.add(node)
    return {node for node in new if keeps(node) and all(map(keeps, node.args))}


def _with_any_zero(old: Node, new: Sequence[Node]) -> set[Node]:
    """The new nodes whose zeros may have either sign. `new` ends with the root."""
    if Flag.nsz not in old.flags and (old.type.is_float or not takes_flags(new[-1])):
        return set()
    # Where the old root could read the sign of a zero, it had leave to read either.
    may_read = Flag.nsz in old.flags and old.op not in _BLIND_TO_ZEROS
    signed: set[Node] = set()
    for node in reversed(new):
        if node in signed or not (may_read or node.op in _BLIND_TO_ZEROS):
            signed |= {node, *node.args}
    return set(new) - signed


def with_flags(old: Node, inputs: Collection[Node], root: Node) -> Node:
    """`root`, which computes `old` anew from `inputs`, with the flags that remain justified.

    A freedom to rewrite stays if all the old arithmetic had it. The other flags are claims about
    values, so each stays only on the operations of which it still follows.
    """
    matched = [node for node in walk([old], inputs) if takes_flags(node)]
    is_flagged = any(node.flags for node in matched)
    new = [node for node in walk([root], inputs) if node.args] if is_flagged else []
    if not new:
        return root
    rounding = [n for n in matched if n.type.is_float and n.op not in _CHOOSING] or matched
    common = reduce(operator.and_, (node.flags for node in rounding), _REWRITING)

    numbers, finite = (_promised(flag, old, inputs) for flag in (Flag.nnan, Flag.ninf))
    for promised in (numbers, finite):
        promised |= {root} if old in promised else set()
    for node in reversed(new):
        if node in numbers and node.op in _KEEPING_NAN:
            numbers.update(node.args)
            finite.update(node.args if node in finite and node.op in _KEEPING_INFINITY else ())
    holders = {
        Flag.nnan: _keeping(numbers, new, lambda value: not math.isnan(value)),
        Flag.ninf: _keeping(finite, new, lambda value: not math.isinf(value)),
        Flag.nsz: _with_any_zero(old, new),
    }

    made: dict[Node, Node] = {}
    for node in new:
        own = reduce(operator.or_, (f for f, nodes in holders.items() if node in nodes), common)
        flags = node.flags | (own if takes_flags(node) else NO_FLAGS)
        args = [made.get(arg, arg) for arg in node.args]
        made[node] = node.graph.node(node.op, node.type, args, node.attr, flags)
    return made.get(root, root)


def replacement(match: Match, old: Node, finish: Finish) -> Node:
    """What a match makes of `old`, with its flags. `finish` may replace each new node."""
    inputs = {value.node for value in match.inputs.values()}
    if not any(node.type.is_float for node in (old, *old.args, *inputs)):
        return match.instance.replacement(old, match.inputs, finish)
    root = with_flags(old, inputs, match.instance.replacement(old, match.inputs))
    made: dict[Node, Node] = {}
    for node in walk([root], inputs):
        made[node] = finish(node.with_args([made.get(arg, arg) for arg in node.args]))
    return made.get(root, root)

"""What each fast-math freedom allows, as changes to a claim whose pattern is marked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

from lanefold.ir import ops
from lanefold.ir.graph import Node, operands, transform, walk
from lanefold.ir.ops import Flag
from lanefold.ir.types import float_pattern
from lanefold.proof.claim import Claim, Goal, refines
from lanefold.proof.rounding import FUNCTIONS, ROUNDED
from lanefold.proof.statements import fold, is_mark

OF_VALUES = Flag.nsz | Flag.nnan | Flag.ninf
# The operand whose sign, when it is zero, changes more than the sign of a zero result.
_SIGN_READERS = {ops.FDIV: 1, ops.COPYSIGN: 1, ops.POW: 0, ops.BITCAST: 0}
_MOST_READERS = 4


def _flip_zero(node: Node) -> Node:
    graph = node.graph
    is_zero = graph.apply(ops.OEQ, node, graph.const(node.type, 0))
    return graph.apply(ops.SELECT, is_zero, graph.apply(ops.FNEG, node), node)


def _as_exponential(power: Node) -> Node:
    """A power that is poison where `exp2(y * log2(x))` would be a NaN."""
    graph, (x, y) = power.graph, power.args
    zero = graph.const(x.type, 0)
    positive = [graph.apply(ops.OLT, zero, each) for each in (x, y)]
    vanishes = graph.apply(ops.AND, graph.apply(ops.OEQ, x, zero), positive[1])
    defined = graph.apply(ops.OR, positive[0], vanishes)
    return graph.apply(ops.SELECT, defined, power, graph.node(ops.POISON, x.type))


def _granted(source: Node, freedoms: Flag, flipped: Sequence[Node] = ()) -> Node:
    """The pattern without its marks: poison where `freedoms` say, and with some zeros negated."""
    promises = freedoms & (Flag.nnan | Flag.ninf)
    new: dict[Node, Node] = {}
    for node in walk([source]):
        args = [new[arg] for arg in node.args]
        if not is_mark(node):
            value = node.with_args(args)
        else:
            value = (
                node.graph.node(node.op, node.type, args, None, promises) if promises else args[1]
            )
        if node.op is ops.POW and Flag.afn | Flag.nnan in freedoms and args[1].op is not ops.CONST:
            value = _as_exponential(value)
        new[node] = _flip_zero(value) if node in flipped else value
    return new[source]


def _sign_choices(source: Node) -> list[tuple[Node, ...]]:
    """Sets of marks at which the sign of a zero may matter."""
    if source.type.lanes > 1:  # Lanes choose among readings one by one, so none may share a choice.
        return []
    reads = (n.args[_SIGN_READERS[n.op]] for n in walk([source]) if n.op in _SIGN_READERS)
    marks = list(dict.fromkeys(filter(is_mark, reads)))[:_MOST_READERS]
    return [chosen for count in (1, 2) for chosen in combinations(marks, count)]


def _split(node: Node) -> Node:
    """Under `contract`, a fused multiply-add is the same as a product and then a sum."""
    if node.op is not ops.FMA:
        return node
    return node.graph.apply(ops.FADD, node.graph.apply(ops.FMUL, *node.args[:2]), node.args[2])


def _by_reciprocal(node: Node) -> Node:
    """Under `arcp`, `a / b` is the same as `a * (1 / b)`, and `a / (b / c)` as `a * (c / b)`."""
    if node.op is not ops.FDIV:
        return node
    graph, (dividend, divisor) = node.graph, node.args
    one = graph.const(node.type, float_pattern(1, node.type.bits))

    def times(a: Node, b: Node) -> Node:
        return b if a is one else graph.apply(ops.FMUL, a, b)

    def bare(value: Node) -> Node:
        while value.op is ops.SELECT and value.args[1] is value.args[2]:
            value = value.args[1]
        return value

    inner = bare(divisor)
    factors = (*inner.args, inner) if inner.op is ops.FMUL else (one, inner, inner)
    for other, factor in (factors[:2], factors[1::-1]):
        if factor.op is ops.FDIV and factor.args[0] is one and other is one:
            return times(dividend, factor.args[1])
        if factor.op is ops.FDIV and factor.args[0] is one:
            return times(dividend, times(factor.args[1], graph.apply(ops.FDIV, one, other)))
    return times(dividend, graph.apply(ops.FDIV, one, divisor))


_RESPELLINGS = {Flag.contract: _split, Flag.arcp: _by_reciprocal}


def _changed(claim: Claim, change: Callable[[Sequence[Node]], Sequence[Node]]) -> Claim:
    """With a change to both sides, but not to the conditions."""
    (sources, target), *others = claim.goals
    *new, target = change([*sources, target])
    return replace(claim, goals=(Goal(tuple(new), target), *others))


def claims(marked: Claim, freedoms: Flag) -> list[Claim]:
    """Claims of which any one shows that a rule holds under `freedoms`; the easiest first."""
    (((source,), target),) = marked.goals

    def claim(choices: Sequence[Sequence[Node]]) -> Claim:
        readings = [_granted(source, freedoms, flipped) for flipped in ((), *choices)]
        if Flag.nsz in freedoms and is_mark(source):
            readings += [_flip_zero(each) for each in readings]
        assumed, constants, poison = marked.assumed, marked.constants, marked.poison
        return refines(readings[0], target, assumed, constants, poison=poison, readings=readings)

    found = [claim([])]
    if Flag.nsz in freedoms and (choices := _sign_choices(source)):
        found.append(claim(choices))
    for freedom, respell in _RESPELLINGS.items():
        if freedom in freedoms:
            found += [
                _changed(each, lambda roots, f=respell: fold(transform(roots, f)))  # type: ignore[misc]
                for each in found
            ]
    return list(dict.fromkeys(found))


def over_the_reals(claim: Claim, freedoms: Flag) -> Claim | None:
    """What must hold with no rounding at all, if `freedoms` let that stand for the claim.

    A rounding that they do not excuse leaves a value of which nothing is known. So does any in a
    condition, which the matcher computes as it stands.
    """

    def unknown(node: Node) -> Node:
        return node.graph.variable(node.type, (node, "rounded"))

    def hiding(hidden: set[Node]) -> Callable[[Sequence[Node]], list[Node]]:
        def change(roots: Sequence[Node]) -> list[Node]:
            new = {node: unknown(node) for node in hidden}
            for node in walk(roots, new):
                new[node] = node.with_args([new[arg] for arg in node.args])
            return [new[root] for root in roots]

        return change

    if Flag.reassoc not in freedoms:
        arithmetic, source = ROUNDED - FUNCTIONS, claim.goals[0].sources[0]
        outer = list(walk([source], children=lambda n: () if n.op in arithmetic else operands(n)))
        if Flag.afn not in freedoms or not any(node.op in FUNCTIONS for node in outer):
            return None
        claim = _changed(claim, hiding({node for node in outer if node.op in arithmetic}))
    rounded = hiding({node for node in walk(claim.assumed) if node.op in ROUNDED})
    return replace(claim, assumed=tuple(rounded(claim.assumed)), excluded=())

"""What each fast-math freedom allows, as changes to a claim whose pattern is marked."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from lanefold.ir import ops
from lanefold.ir.graph import Node, transform, walk
from lanefold.ir.ops import Flag
from lanefold.ir.types import float_pattern
from lanefold.proof.claim import Claim, Goal, refines
from lanefold.proof.rounding import FUNCTIONS, ROUNDED
from lanefold.proof.statements import fold_constants, is_mark

OF_VALUES = Flag.nsz | Flag.nnan | Flag.ninf
# The operand whose sign, when it is zero, changes more than the sign of a zero result.
_SIGN_READERS = {ops.FDIV: 1, ops.COPYSIGN: 1, ops.POW: 0, ops.BITCAST: 0}
_MOST_READERS = 4


def _flip_zero(node: Node) -> Node:
    graph = node.graph
    is_zero = graph.apply(ops.OEQ, node, graph.const(node.type, 0))
    return graph.apply(ops.SELECT, is_zero, graph.apply(ops.FNEG, node), node)


def _as_exponential(node: Node) -> Node:
    if node.op is not ops.POW or node.args[1].op is ops.CONST:
        return node
    graph, (x, y) = node.graph, node.args
    zero = graph.const(x.type, 0)
    positive = [graph.apply(ops.OLT, zero, each) for each in (x, y)]
    vanishes = graph.apply(ops.AND, graph.apply(ops.OEQ, x, zero), positive[1])
    defined = graph.apply(ops.OR, positive[0], vanishes)
    return graph.apply(ops.SELECT, defined, node, graph.node(ops.POISON, x.type))


def with_shader_powers(marked: Claim) -> Claim:
    """In the pattern, a variable power is poison where `exp2(y * log2(x))` is a NaN."""
    (((source,), target),) = marked.goals
    return replace(marked, goals=(Goal(tuple(transform([source], _as_exponential)), target),))


def _granted(source: Node, freedoms: Flag, flipped: Sequence[Node] = ()) -> Node:
    """The pattern without its marks: poison where `freedoms` say, and with some zeros negated."""
    promises = freedoms & (Flag.nnan | Flag.ninf)
    new: dict[Node, Node] = {}
    for node in walk([source]):
        args = [new[arg] for arg in node.args]
        if not is_mark(node):
            value = node.with_args(args)
        elif promises:
            value = node.graph.node(node.op, node.type, args, node.attr, promises)
        else:
            value = args[1]
        new[node] = _flip_zero(value) if node in flipped else value
    return new[source]


def _bare(node: Node) -> Node:
    return node.args[1] if is_mark(node) else node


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

    inner = _bare(divisor)
    factors = (*inner.args, inner) if inner.op is ops.FMUL else (one, inner, inner)
    for other, factor in (factors[:2], factors[1::-1]):
        if factor.op is ops.FDIV and factor.args[0] is one and other is one:
            return times(dividend, factor.args[1])
        if factor.op is ops.FDIV and factor.args[0] is one:
            return times(dividend, times(factor.args[1], graph.apply(ops.FDIV, one, other)))
    return times(dividend, graph.apply(ops.FDIV, one, divisor))


_RESPELLINGS = {Flag.contract: _split, Flag.arcp: _by_reciprocal}


def _changed(claim: Claim, change: Callable[[Node], Node]) -> Claim:
    """With a change to both sides, but not to the conditions."""
    (sources, target), *others = claim.goals
    *new, target = fold_constants(transform([*sources, target], change))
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
            found += [_changed(each, respell) for each in found]
    return list(dict.fromkeys(found))


def _hidden(roots: Sequence[Node], rounded: Iterable[Node]) -> list[Node]:
    """With an unknown for each of some results, whether it has marks or not."""
    new: dict[Node, Node] = {}
    for node in rounded:
        (bare,) = transform([node], _bare)
        new[node] = new[bare] = node.graph.variable(node.type, (bare, "rounded"))
    for node in walk(roots, new):
        new[node] = node.with_args([new[arg] for arg in node.args])
    return [new[root] for root in roots]


def over_the_reals(claim: Claim, freedoms: Flag) -> Claim | None:
    """What must hold with no rounding at all, if `freedoms` let that stand for the claim.

    A rounding that they do not excuse leaves a value of which nothing is known. So does any in a
    condition, which the matcher computes as it stands.
    """
    if Flag.reassoc not in freedoms:
        arithmetic, ((sources, target), *others) = ROUNDED - FUNCTIONS, claim.goals
        outer = list(walk(sources, children=lambda n: () if n.op in arithmetic else n.args))
        if Flag.afn not in freedoms or not any(node.op in FUNCTIONS for node in outer):
            return None
        if rounded := [node for node in outer if node.op in arithmetic]:
            *new, target = _hidden([*sources, target], rounded)
            claim = replace(claim, goals=(Goal(tuple(new), target), *others), poison=True)
    assumed = _hidden(claim.assumed, (node for node in walk(claim.assumed) if node.op in ROUNDED))
    return replace(claim, assumed=tuple(assumed), excluded=())

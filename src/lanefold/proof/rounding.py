"""Tells a real difference between two results from one that rounding explains.

A case is evaluated several times, with each rounded result nudged up or down. A difference that
comes out much the same every time does not rest on rounding.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from lanefold.ir import ops
from lanefold.ir.evaluate import Array, Lanes, as_float, evaluate, float_bits
from lanefold.ir.graph import Node, walk
from lanefold.ir.terms import Term, Value, Variable, build, cast
from lanefold.ir.types import Number, f32, f64, float_pattern, float_value
from lanefold.proof.claim import Claim

FUNCTIONS = frozenset([*ops.TRANSCENDENTALS, ops.SQRT])
ARITHMETIC = frozenset([ops.FADD, ops.FSUB, ops.FMUL, ops.FDIV, ops.FMA])
ROUNDED = FUNCTIONS | ARITHMETIC | {ops.FPTRUNC, ops.SITOFP, ops.UITOFP}
# How far, relatively, a constant may be from the number that its author meant.
CONSTANT_ERROR = 4e-6

_PAIRS_OF_RUNS = 6
_DOUBLE_ERROR = 2.0**-44
# Within these sizes no arithmetic on doubles overflows, and a sine still means something.
_LARGEST, _LARGEST_ANGLE = 1e100, 1024
# An approximation of a transcendental is not called wrong if it is this near.
_NEAR = 2.0**-6

_R, _X, _Y = Variable("r"), Variable("x"), Variable("y")


def _is_short(x: Term) -> Term:
    return cast(f64, cast(f32, x)) == x


_SHORT = _is_short(_R) & _is_short(_X) & _is_short(_Y)
# When a result is surely not rounded. Nudging changes no zero, infinity or NaN.
_EXACT = {
    **dict.fromkeys(ops.TRANSCENDENTALS, (abs(_R) == 1) & (_Y == 0)),
    **dict.fromkeys([ops.FMUL, ops.FDIV, ops.SQRT], _SHORT),
    **dict.fromkeys([ops.SITOFP, ops.UITOFP], abs(_R) < 2.0**53),
    ops.POW: (abs(_R) == 1) & ((_Y == 0) | (abs(_X) == 1)),
    ops.FADD: (_R - _X == _Y) & (_R - _Y == _X),
    ops.FSUB: (_X - _R == _Y) & (_R + _Y == _X),
}


def epsilon(bits: int) -> float:
    return float(np.finfo(f"f{bits // 8}").eps)


def is_round(value: float) -> bool:
    """Whether a constant has so few digits that it was surely meant as it stands."""
    return not np.isfinite(value) or value.is_integer() or abs(value.as_integer_ratio()[0]) < 128


class _Nudged:
    """A claim's results with a factor on each rounding. Over the `reals`, floats are doubles."""

    def __init__(self, claim: Claim, reals: bool) -> None:
        self.errors: dict[Node, float] = {}
        self.new: dict[Node, Node] = {}
        for node in claim.nodes:
            args = [self.new[arg] for arg in node.args]
            if reals:
                self.new[node] = self._widened(node, args)
            elif node.op in ops.TRANSCENDENTALS:
                self.new[node] = self._rounded(node.with_args(args), 4 * epsilon(node.type.bits))
            else:
                self.new[node] = node.with_args(args)

    def _nudge(self, node: Node, error: float) -> Node:
        factor = node.graph.variable(node.type, (node, "factor"))
        self.errors[factor] = error
        return node.graph.apply(ops.FMUL, node, factor)

    def _rounded(self, node: Node, error: float = _DOUBLE_ERROR) -> Node:
        number = Number("f", node.type.bits)
        parts = {_R: node, _X: node.args[0], _Y: node.args[-1]}
        exact = build(_EXACT[node.op], {name: Value(n, number) for name, n in parts.items()}).node
        return node.graph.apply(ops.SELECT, exact, node, self._nudge(node, error))

    def _widened(self, node: Node, args: list[Node]) -> Node:
        graph, op, double = node.graph, node.op, f64.type(node.type.lanes)
        if op is ops.BITCAST and node.args[0].type.is_float:
            args = [graph.node(ops.FPTRUNC, node.args[0].type, args)]
        if not node.type.is_float:
            return node.with_args(args)
        if op is ops.CONST and node.constant is not None:
            return graph.const(double, float_pattern(float_value(node.attr, node.type.bits), 64))
        if op in (*ops.INPUTS, ops.CONST, ops.BITCAST, ops.LOOKUP):
            return graph.node(ops.FPEXT, double, [node.with_args(args)])
        if op in (ops.FPEXT, ops.FPTRUNC):
            return args[0]
        if op in ARITHMETIC | FUNCTIONS:
            error = max(CONSTANT_ERROR, epsilon(node.type.bits))
            args = [
                arg
                if arg.constant is None or is_round(float_value(arg.constant, 64))
                else self._nudge(arg, error)
                for arg in args
            ]
        if op is ops.FMA:
            op, args = ops.FADD, [self._rounded(graph.apply(ops.FMUL, *args[:2])), args[2]]
        wide = graph.node(op, double, args, node.attr, node.flags)
        return self._rounded(wide) if op in _EXACT else wide


def _out_of_range(node: Node, values: Mapping[Node, Lanes]) -> Array:
    """Where doubles are no guide to the real numbers."""
    seen = (node, *node.args) if node.op in ops.TRANSCENDENTALS else (node,)
    size, *operands = (abs(as_float(values[each].bits, 64)) for each in seen)
    wild = np.isfinite(size) & (size != 0) & ((size > _LARGEST) | (size < 1 / _LARGEST))
    if node.op in (ops.EXP2, ops.POW):
        regular = np.all([np.isfinite(each) & (each != 0) for each in operands], axis=0)
        wild |= regular & ((size == 0) | np.isinf(size))
    if node.op in (ops.SIN, ops.COS):
        wild |= np.isfinite(operands[0]) & (operands[0] > _LARGEST_ANGLE)
    return np.asarray(wild.any(axis=1))


def persists(claim: Claim, batch: Mapping[Any, Any], reals: bool) -> Array:
    """Which cases break a goal however transcendentals round; over the `reals`, however all do."""
    nudged, runs = _Nudged(claim, reals), 2 * _PAIRS_OF_RUNS + 1
    count = max((len(batch[node].bits) for node in claim.inputs), default=1)
    inputs: dict[Any, Any] = {table: batch[table] for table in claim.tables}
    for node in claim.inputs:
        inputs[node] = Lanes(*(np.tile(part, (runs, 1)) for part in batch[node]))
    rng = np.random.default_rng(0)
    for factor, error in nudged.errors.items():
        steps = rng.choice([-1, 1], _PAIRS_OF_RUNS) * rng.uniform(0.5, 1, _PAIRS_OF_RUNS) * error
        factors = np.repeat(1 + np.concatenate([[0], steps, -steps]), count)
        inputs[factor] = float_bits(factors, factor.type.bits)
    results = [nudged.new[node] for goal in claim.goals for node in (*goal.sources, goal.target)]
    watched = [nudged.new[node] for node in claim.nodes if reals and node.type.is_float]
    functions = [node for node in walk(results) if reals and node.op in ops.TRANSCENDENTALS]
    roots = [*results, *watched, *functions, *(arg for node in functions for arg in node.args)]
    values = dict(zip(roots, evaluate(roots, inputs), strict=True))

    def by_run(array: Array) -> Array:
        return np.broadcast_to(array, (runs * count, array.shape[1])).reshape(runs, count, -1)

    def differs(source: Node, target: Node) -> Array:
        (a, undefined), (b, poison) = (map(by_run, values[each]) for each in (source, target))
        steady = np.all(a != b, axis=0)
        if source.type.is_float:
            x, y = (as_float(each, source.type.bits).astype(np.float64) for each in (a, b))
            gap, finite = x - y, np.isfinite(x) & np.isfinite(y)
            gross = abs(gap - gap[0]) <= abs(gap[0]) / 2
            if functions:
                gross &= (gap == 0) | (abs(gap) > _NEAR * np.maximum(abs(x), 1))
            steady &= np.all(np.where(finite, gross, ~(np.isnan(x) & np.isnan(y))), axis=0)
        else:
            steady &= np.all((a == a[0]) & (b == b[0]), axis=0)
        return np.asarray(~undefined.any(axis=0) & (steady | poison.all(axis=0)))

    with np.errstate(all="ignore"):
        wrong = [
            np.all([differs(nudged.new[s], nudged.new[target]) for s in sources], axis=0).any(1)
            for sources, target in claim.goals
        ]
        doubts = [
            by_run(_out_of_range(node, values)[:, None])[0, :, 0] for node in (*watched, *functions)
        ]
    return np.asarray(np.any(wrong, axis=0) & ~np.any(doubts, axis=0))

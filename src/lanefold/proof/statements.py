"""Restates a rule in primitives, with a mark on each float of its pattern that freedoms apply to.

Those are the operands and results of the operations that its author wrote. A freedom on a step
inside a definition could make the pattern poison where the operation is not.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lanefold.errors import Error
from lanefold.ir import ops
from lanefold.ir.definitions import Operation, lower
from lanefold.ir.evaluate import as_float, evaluate
from lanefold.ir.graph import Graph, Node, walk
from lanefold.ir.ops import Flag, Op
from lanefold.ir.types import Type
from lanefold.proof.claim import Claim, Goal
from lanefold.rewrite.rule import Statement, conjuncts

_MARK = "mark"
# These pass a float on, and ask nothing of it.
_CARRIERS = {ops.SELECT, ops.SHUFFLE, ops.PERMUTE, ops.FREEZE}
_TAKE_NO_FREEDOMS = {*ops.INPUTS, *_CARRIERS, ops.BITCAST, ops.LOOKUP, ops.SITOFP, ops.UITOFP}
_TAKE_NO_FREEDOMS -= {ops.SELECT}
_FOLDABLE = set(ops.PRIMITIVES) - {*ops.INPUTS, *ops.DIVISIONS, *ops.TRANSCENDENTALS}
_FOLDABLE -= {ops.FREEZE, ops.LOOKUP, ops.POISON}


def is_mark(node: Node) -> bool:
    """A mark selects between a value and itself, so its flags speak of that value alone."""
    return node.op is ops.SELECT and node.attr == _MARK


def _marked(node: Node) -> Node:
    if not node.type.is_float or is_mark(node):
        return node
    args = node.graph.const(Type(1, node.type.lanes), 1), node, node
    return node.graph.node(ops.SELECT, node.type, args, _MARK)


class _Definition(NamedTuple):
    """An operation in primitives, on variables that are numbered as its operands are."""

    steps: list[Node]
    computes_with: frozenset[int]


@functools.lru_cache(maxsize=4096)
def _definition(op: Op, type: Type, attr: Any, flags: Flag, *types: Type) -> _Definition:
    graph = Graph()
    operands = [graph.variable(each, number) for number, each in enumerate(types)]
    steps = list(walk(lower([graph.node(op, type, operands, attr, flags)])))
    read = (arg for step in steps if step.op not in _CARRIERS for arg in step.args)
    return _Definition(steps, frozenset(arg.attr for arg in read if arg.op is ops.VARIABLE))


def _in_primitives(roots: Sequence[Node], mark: bool) -> list[Node]:
    new: dict[Node, Node] = {}
    for node in walk(roots):
        args, graph = [new[arg] for arg in node.args], node.graph
        marks = mark and node.op not in _TAKE_NO_FREEDOMS
        if isinstance(node.op, Operation):
            types = (arg.type for arg in args)
            steps, read = _definition(node.op, node.type, node.attr, node.flags, *types)
            args = [_marked(arg) if marks and n in read else arg for n, arg in enumerate(args)]
            copies: dict[Node, Node] = {}
            for step in steps:
                parts = [copies[arg] for arg in step.args]
                copies[step] = (
                    args[step.attr]
                    if step.op is ops.VARIABLE
                    else graph.node(step.op, step.type, parts, step.attr, step.flags)
                )
            result = copies[steps[-1]]
        else:
            result = node.with_args(
                [*map(_marked, args)] if marks and node.op is not ops.SELECT else args
            )
        new[node] = _marked(result) if marks else result
    return [new[root] for root in roots]


def fold_constants(roots: Sequence[Node]) -> list[Node]:
    """Computes what is constant, unless it is poison or a NaN, and drops idle steps."""
    closed: dict[Node, None] = {}
    for node in walk(roots):
        if node.op in _FOLDABLE and all(arg in closed for arg in node.args):
            closed[node] = None
    wanted = [node for node in closed if node.args]
    known = {node: node for node in closed if not node.args}
    for node, (bits, poison) in zip(wanted, evaluate(wanted, {}) if wanted else (), strict=True):
        exact = node.op is ops.BITCAST or is_mark(node) or not node.type.is_float
        is_open = not exact and np.isnan(as_float(bits, node.type.bits)).any()
        if not (poison.any() or is_open) and all(arg in known for arg in node.args):
            known[node] = node.graph.const(node.type, bits[0].tolist())
    for node in walk(roots, known):
        args = [known[arg] for arg in node.args]
        if node.op is ops.BITCAST:
            known[node] = node.graph.bitcast(args[0], node.type)
        elif (
            node.op is ops.SELECT
            and args[0].constant == 1
            and args[2].op is ops.POISON
            and not node.flags
        ):
            known[node] = args[1]
        else:
            known[node] = node.with_args(args)
    return [known[root] for root in roots]


def restate(statement: Statement) -> Claim:
    """Its one goal has the marked pattern and the replacement. It says nothing yet of traps."""
    (source, _), target, condition, inputs, poison = statement
    if source.type != target.type:
        raise Error(f"the pattern has type {source.type}, but the replacement {target.type}")
    if condition is not None and condition.type.bits != 1:
        raise Error(f"the condition has type {condition.type}; it must be a comparison")
    others = _in_primitives([target, *(conjuncts(condition) if condition else ())], mark=False)
    source, target, *assumed = fold_constants([*_in_primitives([source], mark=True), *others])
    # The lanes of a constant may differ if the rule numbers them itself.
    constants = (
        node
        for variable, (node, _) in inputs.items()
        if variable.constant and (node.type.lanes == 1 or (poison and not variable.lanes))
    )
    return Claim((Goal((source,), target),), tuple(assumed), (), frozenset(constants), poison)

"""Uses the freedoms of a fast-math kernel, and leaves plain operations that every target has."""

from __future__ import annotations

from collections.abc import Sequence

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.elementary import APPROXIMATED, Approximations
from lanefold.ir.graph import Node, transform
from lanefold.ir.terms import Value, Variable, build
from lanefold.ir.types import Number
from lanefold.rewrite.driver import Firing
from lanefold.select.algebra import Algebra, operation_cost
from lanefold.select.target import Target


def _cost(node: Node) -> float:
    """Written out, a power takes more than a logarithm and an exponential together."""
    return operation_cost(node) * (3 if node.op is ops.POW else 1)


def _plain(node: Node, target: Target) -> Node:
    """Without flags, no value is poison and LLVM takes no freedom of its own."""
    if node.op not in APPROXIMATED:
        return node.graph.node(node.op, node.type, node.args, node.attr, node.flags & ~ops.FAST)
    number = Number("f", node.type.bits)
    inputs = {Variable(f"x{i}"): Value(arg, number) for i, arg in enumerate(node.args)}
    functions = Approximations(number, fused="lower_ffma" not in target.options)
    return build(getattr(functions, node.op.name)(*inputs), inputs).node


def relaxed(roots: Sequence[Node], target: Target, facts: Facts, log: list[Firing]) -> list[Node]:
    algebra = Algebra(target, facts, log, _cost)
    graph = algebra.lowered("expansions", algebra.where_it_pays("simplifying", roots))
    graph = algebra.where_it_pays("comparing", algebra.written_out(graph))
    return transform(algebra.where_it_pays("fusing", graph), lambda node: _plain(node, target))

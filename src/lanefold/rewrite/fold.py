"""Constant folding."""

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Node
from lanefold.ir.ops import Flag
from lanefold.ir.types import Type


def fold(node: Node, facts: Facts) -> Node:
    """The constant that `node` always is, or else `node`."""
    if not node.args:
        return node
    if not node.type.is_float and (value := facts.range(node).constant) is not None:
        return node.graph.const(node.type, value)
    if any(arg.op is not ops.CONST for arg in node.args):
        return node
    if node.op is ops.ROW:
        return node.args[0]
    if node.op in (ops.CALL, ops.LOAD, ops.WEAVE):
        return node
    if node.op is ops.LOOKUP and node.attr.entries is None:
        return node
    if node.op in ops.TRANSCENDENTALS and Flag.afn not in node.flags:
        return node  # The program's library may round it differently.
    # Any value refines poison, so the evaluator's bits serve in every lane.
    return node.graph.const(node.type, evaluate([node], {})[0].bits[0].tolist())


def fold_literals(node: Node) -> Node:
    """The value of an operation on constants, or else `node`."""
    return fold(node, Facts()) if all(arg.op is ops.CONST for arg in node.args) else node


def recast(node: Node, type: Type) -> Node:
    """The same bits as another type. Leaving out a bitcast on the way only spreads less poison."""
    while node.op is ops.BITCAST:
        (node,) = node.args
    return fold_literals(node.graph.bitcast(node, type))

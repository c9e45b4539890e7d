"""Selected instructions as their intrinsics take them: one at a time, and on whole words."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Container, Sequence

from lanefold.ir import ops
from lanefold.ir.definitions import expand
from lanefold.ir.graph import Node, transform, walk
from lanefold.ir.instruction import Instruction, declare
from lanefold.ir.terms import Term, reinterpret
from lanefold.ir.types import Type, u32
from lanefold.rewrite.fold import recast
from lanefold.words.scalars import Scalars, joined
from lanefold.words.table import WORD, takes_one_lane


@functools.cache
def _on_words(instruction: Instruction) -> Instruction:
    def definition(*words: Term) -> Term:
        return reinterpret(u32, instruction(*map(reinterpret, instruction.operands, words)))

    operands, encoding = [u32] * len(instruction.operands), instruction.encodings[WORD]
    return declare(instruction.name, definition, operands, u32, encoding, instruction.cost)


def _paths(root: Node, old: Container[Node]) -> Counter[Node]:
    """How many times LLVM's instructions for the new nodes read each node."""
    paths = Counter([root])
    for node in reversed(list(walk([root], old))):
        op, operands = node.op, Counter(node.args)
        if isinstance(op, Instruction) and not any(e.intrinsic for e in op.encodings.values()):
            operands = _paths(expand(node), node.args)
        for arg in () if op is ops.FREEZE else set(node.args):
            paths[arg] += paths[node] * operands[arg]
    return paths


def stable(root: Node, old: Container[Node]) -> Node:
    """Each use of `undef` may see another value, so an `old` one that is read twice is frozen."""
    made = {
        node: node.graph.apply(ops.FREEZE, node)
        for node, count in _paths(root, old).items()
        if count > 1 and node in old and node.op not in (ops.CONST, ops.FREEZE)
    }
    for node in walk([root], old):
        made[node] = node.with_args(
            [made.get(a, a) if node.op is not ops.FREEZE else a for a in node.args]
        )
    return made.get(root, root)


def _spelled(node: Node, old: set[Node]) -> Node:
    op = node.op
    if op is ops.BITCAST and node not in old:
        return recast(node, node.type)
    if not isinstance(op, Instruction):
        return node
    if takes_one_lane(op) and node.type.lanes > 1:
        return joined(Scalars(lambda each: each is node or each.op is ops.SHUFFLE)(node))
    if not takes_one_lane(op) and op.encodings[WORD].word:
        words = (recast(arg, Type(WORD)) for arg in node.args)
        return recast(_on_words(op).node(*words), node.type)
    return node


def spelled(roots: Sequence[Node], old: set[Node]) -> list[Node]:
    """The `old` nodes stay as they are."""
    return transform(roots, lambda node: _spelled(node, old))

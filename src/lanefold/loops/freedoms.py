"""Gives the float operations of a fast-math program their flags."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.journal import open_journal
from lanefold.ir.ops import Flag
from lanefold.loops.program import Check, Nest, Program, Role
from lanefold.rewrite.flags import takes_flags

# What a value must keep if one of these operations looks at it, or at what is made of it.
_LOOKING = {
    Flag.nnan | Flag.ninf: {*ops.FLOAT_COMPARISONS, ops.BITCAST},
    Flag.nsz: {ops.COPYSIGN, ops.BITCAST},
}


def _granted(roots: Sequence[Node], stored: Sequence[Node] = ()) -> list[Node]:
    """A later nest may look at what is `stored`."""
    order = list(walk(roots))
    watched = {
        flags: set(walk([*stored, *(node for node in order if node.op in looking)]))
        for flags, looking in _LOOKING.items()
    }
    made: dict[Node, Node] = {}
    for node in order:
        flags = ops.FAST if takes_flags(node) and node.type.is_float else node.flags
        for kept, nodes in watched.items():
            flags &= ~kept if node in nodes else flags
        args = [made[arg] for arg in node.args]
        made[node] = node.graph.node(node.op, node.type, args, node.attr, flags)
        if journal := open_journal():
            journal.rebuilt.append((node, args, made[node]))
    return [made[root] for root in roots]


def _with_freedoms(step: Nest | Check) -> Nest | Check:
    if isinstance(step, Check):
        return replace(step, failed=_granted([step.failed])[0])
    stored = [each.value for each in step.stores if each.access.buffer.role is Role.TEMPORARY]
    values = _granted([each.value for each in step.stores], stored)
    stores = [each._replace(value=value) for each, value in zip(step.stores, values, strict=True)]
    return replace(step, stores=stores)


def with_freedoms(program: Program) -> Program:
    """Every freedom, but for those that would change the outcome of a test for a special value."""
    return replace(program, steps=[*map(_with_freedoms, program.steps)])

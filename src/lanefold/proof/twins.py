"""Finds parts of a replacement that equal parts of its pattern, so that the two can share them.

Whatever both sides then do to such a part is one circuit, of which nothing needs to be proved.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import walk
from lanefold.proof.cases import sample
from lanefold.proof.claim import Claim, Goal


def share_twins(claim: Claim, is_proved: Callable[[Claim], bool]) -> Claim:
    """A claim that implies this one, which is on scalars and has one goal."""
    ((sources, target),) = claim.goals
    if claim.has([ops.FREEZE]):
        return claim
    values = evaluate(claim.nodes, sample(claim))
    looks = {
        node: (node.type, hash(tuple(value.bits.ravel().tolist())))
        for node, value in zip(claim.nodes, values, strict=True)
    }
    old = list(walk(sources[:1]))
    twins = {looks[node]: node for node in reversed(old)}
    # Two floats are equal if both are NaNs, which is not enough where their bits are read.
    read = (n.args[-1] for n in walk([target]) if n.op in (ops.BITCAST, ops.COPYSIGN))
    exposed = set(walk(read, children=lambda n: n.args if n.type.is_float else ()))
    new = {node: node for node in old}
    for node in walk([target], new):
        new[node] = rebuilt = node.with_args([new[arg] for arg in node.args])
        twin = twins.get(looks[node], rebuilt)
        if twin is rebuilt or node is target or not node.args:
            continue
        pair = twin, rebuilt
        if node.type.is_float and node in exposed:
            word = node.type._replace(is_float=False)
            pair = node.graph.bitcast(twin, word), node.graph.bitcast(rebuilt, word)
        if is_proved(replace(claim, goals=(Goal(pair[:1], pair[1]),))):
            new[node] = twin
    return replace(claim, goals=(Goal(sources, new[target]),))

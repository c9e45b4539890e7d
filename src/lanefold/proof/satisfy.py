"""Finds inputs that make a condition true. Here a freeze gives zero, so it can test for poison."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Node, walk
from lanefold.proof.arithmetic import AbstractEncoder, is_hard
from lanefold.proof.cases import Batch, as_batch, count_inputs, every_case, row, sample, simplest
from lanefold.proof.claim import Case, Claim, Goal
from lanefold.proof.encoding import Encoder, Formula
from lanefold.proof.solver import OutOfTimeError, Query, clock

_FEW_CASES = 1 << 17
_MOST_UNKNOWNS = 16
_ABSTRACT_TRY = 0.3  # The share of the time that goes to products and quotients as unknowns.


class _Exact(Encoder):
    def thawed(self, width: int) -> Formula:
        return self.number(0, width)


class _Abstract(_Exact, AbstractEncoder):
    pass


def satisfy(condition: Node, never_poison: Iterable[Node], deadline: float) -> Case | None:
    """Values for the variables of a scalar condition that is never poison, or None if there are
    none. The condition must not read the bits of a computed NaN. Raises `OutOfTimeError`."""
    if condition.op is ops.CONST:
        return {} if condition.attr else None
    goal = Goal((condition.graph.const(condition.type, 0),), condition)
    claim = Claim((goal,), constants=frozenset(never_poison))

    def among(batch: Batch) -> Case | None:
        if clock() > deadline:
            raise OutOfTimeError
        found = np.flatnonzero(evaluate([condition], batch)[0].bits)
        return simplest(batch, found) if len(found) else None

    if (case := among(sample(claim))) is not None:
        return case
    hard = sum(map(is_hard, claim.nodes))
    if hard and count_inputs(claim) <= _FEW_CASES:
        return next(filter(None, map(among, every_case(claim))), None)
    if 0 < hard <= _MOST_UNKNOWNS:
        with suppress(OutOfTimeError):
            soon = clock() + _ABSTRACT_TRY * (deadline - clock())
            if Query(claim, soon, _Abstract).counterexample() is None:
                return None
    case = Query(claim, deadline, _Exact).counterexample()
    return None if case is None else {node: case[node] for node in claim.inputs}


def lanes_in(case: Case, nodes: Sequence[Node]) -> list[int | None]:
    """What scalar nodes come to, with zero for a variable that the case leaves out."""
    variables = (node for node in walk(nodes) if node.op is ops.VARIABLE)
    batch = as_batch({**{node: [0] for node in variables}, **case})
    return [row(value)[0] for value in evaluate(nodes, batch)]

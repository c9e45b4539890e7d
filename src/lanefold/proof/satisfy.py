"""Finds inputs that make a condition true. Here a freeze gives zero, so it can test for poison."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np

from lanefold.ir import ops
from lanefold.ir.evaluate import Lanes, evaluate
from lanefold.ir.graph import Node, walk
from lanefold.proof.arithmetic import MOST_UNKNOWNS, AbstractEncoder, is_hard
from lanefold.proof.cases import (
    FEW_CASES,
    Batch,
    as_batch,
    count_inputs,
    every_case,
    random_cases,
    row,
    simplest,
)
from lanefold.proof.claim import Case, Claim, never
from lanefold.proof.encoding import Encoder, Formula
from lanefold.proof.solver import OutOfTimeError, Query, clock, share

# The shares of the time that go to a premise, and to products and quotients as unknowns.
_PREMISE_TRY, _ABSTRACT_TRY = 0.5, 0.3


class _Exact(Encoder):
    def thawed(self, width: int) -> Formula:
        return self.number(0, width)


class _Abstract(_Exact, AbstractEncoder):
    pass


def satisfy(
    condition: Node, never_poison: Collection[Node], deadline: float, premise: Node | None = None
) -> Case | None:
    """Values for the variables of a scalar condition that is never poison, or None if there are
    none. The condition must not read the bits of a computed NaN. Raises `OutOfTimeError`.

    `premise` is a part of the condition that samples seldom meet, such as that pointers are valid.
    """
    if condition.op is ops.CONST:
        return {} if condition.attr else None
    claim = Claim((never(condition),), constants=frozenset(never_poison))

    def among(batch: Batch) -> Case | None:
        if clock() > deadline:
            raise OutOfTimeError
        found = np.flatnonzero(evaluate([condition], batch)[0].bits)
        return simplest(batch, found) if len(found) else None

    if (case := among(random_cases(claim))) is not None:
        return case
    if premise and any(node.type.is_float for node in claim.nodes):  # These slow the solver down.
        with suppress(OutOfTimeError):
            start = satisfy(premise, never_poison, share(_PREMISE_TRY, deadline)) or {}
            batch = random_cases(claim)
            for node, value in as_batch(start).items():
                if node in batch:
                    batch[node] = Lanes(
                        *(np.broadcast_to(p, batch[node].bits.shape) for p in value)
                    )
            if (case := among(batch)) is not None:
                return case
    hard = sum(map(is_hard, claim.nodes))
    if hard and count_inputs(claim) <= FEW_CASES and not claim.has(ops.TRANSCENDENTALS):
        return next(filter(None, map(among, every_case(claim))), None)
    if 0 < hard <= MOST_UNKNOWNS:
        with suppress(OutOfTimeError):
            if Query(claim, share(_ABSTRACT_TRY, deadline), _Abstract).counterexample() is None:
                return None
    case = Query(claim, deadline, _Exact).counterexample()
    return None if case is None else {node: case[node] for node in claim.inputs}


def lanes_in(case: Case, nodes: Sequence[Node]) -> list[int | None]:
    """What scalar nodes come to, with zero for a variable that the case leaves out."""
    variables = (node for node in walk(nodes) if node.op is ops.VARIABLE)
    batch = as_batch({**{node: [0] for node in variables}, **case})
    return [row(value)[0] for value in evaluate(nodes, batch)]

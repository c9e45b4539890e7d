"""Decides a claim, by the cheapest means that can."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias

from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Node, transform, walk
from lanefold.proof.arithmetic import MOST_UNKNOWNS, AbstractEncoder, is_hard
from lanefold.proof.cases import (
    FEW_CASES,
    as_batch,
    count_cases,
    every_case,
    row,
    sample,
    try_cases,
)
from lanefold.proof.claim import Case, Claim, Goal, Packed
from lanefold.proof.encoding import Encoder
from lanefold.proof.float_laws import LAWFUL
from lanefold.proof.lanes import scalarize
from lanefold.proof.polynomials import are_equal_polynomials
from lanefold.proof.solver import OutOfTimeError, Query, clock, share
from lanefold.proof.twins import share_twins

# Seconds of processor time for one claim.
TIME_LIMIT = 10.0
UNSPECIFIED = "it depends on how a function rounds, or on the bits of a computed NaN"
# The shares of the time left that go to solving with products and quotients as unknowns, to a
# first try at the claim as it stands, and to listing the values of a constant.
_ABSTRACT_TRY, _FIRST_TRY, _LISTING = 0.3, 0.02, 0.2
# And those for each part that the two sides seem to share, and for the claim once they do.
_TWIN_TRY, _SHARED_TRY = 0.02, 0.3
# So many cases are worth evaluating if solving fails.
_MANY_CASES = 1 << 25
_MOST_VALUES = 256
# Bitwuzla builds the circuit for a wider remainder without a look at the clock.
_WIDEST_REMAINDER = 32

# Gives a counterexample to a claim on scalars, or None for a proof, by a deadline.
Search: TypeAlias = Callable[[Claim, float], Case | None]


class _FloatsByLaws(AbstractEncoder):
    unknown_floats = LAWFUL


class Verdict(StrEnum):
    """From best to worst."""

    PROVED = "proved"
    INEXACT = "inexact"  # Proved under fast-math freedoms.
    TESTED = "tested"  # No counterexample, and no proof.
    UNSUPPORTED = "unsupported"
    REFUTED = "refuted"


class Outcome(NamedTuple):
    """`case` breaks a refuted claim, and `reason` says why one is undecided.

    A claim is `vacuous` if its conditions are never true, or its source is then always poison.
    """

    verdict: Verdict
    case: Case | None = None
    reason: str = ""
    vacuous: bool = False
    timed_out: bool = False

    @staticmethod
    def out_of_time(time_limit: float) -> Outcome:
        return Outcome(Verdict.TESTED, reason=f"no proof within {time_limit:g} s", timed_out=True)

    def renamed(self, names: dict[Any, Any]) -> Outcome:
        """With the nodes in its case replaced."""
        if self.case is None:
            return self
        return self._replace(case={names.get(key, key): lanes for key, lanes in self.case.items()})


def decide(claim: Claim, time_limit: float = TIME_LIMIT) -> Outcome:
    """The evaluator has confirmed any counterexample that this returns."""
    if unknown := [node.op for node in claim.nodes if node.op not in ops.PRIMITIVES]:
        return Outcome(Verdict.UNSUPPORTED, reason=f"{unknown[0]} has no meaning of its own")
    deadline = clock() + time_limit
    found, applied = try_cases(claim, sample(claim))
    if found is not None:
        return Outcome(Verdict.REFUTED, found)

    try:
        found = solve(claim, deadline, _search)
    except OutOfTimeError:
        return Outcome.out_of_time(time_limit)
    except UnsupportedError as error:
        return Outcome(Verdict.UNSUPPORTED, reason=str(error))
    if found is None:
        return Outcome(Verdict.PROVED, vacuous=not applied and never_applies(claim, deadline))

    confirmed, _ = try_cases(claim, as_batch(found))
    if confirmed is None:
        return Outcome(Verdict.TESTED, reason=UNSPECIFIED)
    return Outcome(Verdict.REFUTED, confirmed)


def solve(claim: Claim, deadline: float, search: Search) -> Case | None:
    """What `search` finds in some lane, as a case of the whole claim, or None for a proof."""
    lanes = scalarize(claim.roots, claim.constants)
    found = _search_lanes(_in_scalars(claim, lanes), deadline, search)
    return None if found is None else _in_vectors(claim, lanes, found)


def never_applies(claim: Claim, deadline: float) -> bool:
    scalar = _in_scalars(claim, scalarize(claim.roots, claim.constants))
    with suppress(OutOfTimeError, UnsupportedError):
        return not Query(
            scalar, deadline, _FloatsByLaws if scalar.has([ops.FREM]) else Encoder
        ).can_apply()
    return False


def _in_scalars(claim: Claim, lanes: dict[Node, list[Node]]) -> Claim:
    def spread(nodes: Sequence[Node]) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(lane for node in nodes for lane in lanes[node]))

    goals = (
        Goal(tuple(lanes[source][number] for source in sources), lane)
        for sources, target in claim.goals
        for number, lane in enumerate(lanes[target])
    )
    constants = spread([node for node in claim.inputs if node in claim.constants])
    assumed, excluded = spread(claim.assumed), spread(claim.excluded)
    return Claim(tuple(goals), assumed, excluded, frozenset(constants), claim.poison)


def _in_vectors(claim: Claim, lanes: dict[Node, list[Node]], found: Case) -> Case:
    """A whole case from the scalars that matter. The other inputs are zero."""
    case: Case = {table: found.get(table, [0] * table.length) for table in claim.tables}
    zeros: Case = {lane: [0] for node in claim.inputs for lane in lanes[node]}
    batch = as_batch({**zeros, **found, **case})
    for node in claim.nodes:
        if node.op in (*ops.INPUTS, ops.FREEZE):
            case[node] = [row(lane)[0] for lane in evaluate(lanes[node], batch)]
    return case


def _pieces(claim: Claim) -> Iterator[Claim]:
    """Each goal alone, with just the conditions on its own inputs."""

    def inputs(roots: Sequence[Node]) -> set[Node]:
        return {node for node in walk(roots) if node.op is ops.VARIABLE}

    needs = {condition: inputs([condition]) for condition in claim.assumed + claim.excluded}
    for goal in claim.goals:
        if not any(are_equal_polynomials(source, goal.target) for source in goal.sources):
            own = inputs([*goal.sources, goal.target]) | claim.constants
            assumed, excluded = (
                tuple(condition for condition in part if needs[condition] <= own)
                for part in (claim.assumed, claim.excluded)
            )
            yield replace(claim, goals=(goal,), assumed=assumed, excluded=excluded)


def _search_lanes(claim: Claim, deadline: float, search: Search) -> Case | None:
    """A counterexample, or None for a proof. Lanes of the same shape share one proof."""
    proved: set[Packed] = set()
    for piece in _pieces(claim):
        if (shape := piece.pack()) in proved:
            continue
        found = search(piece, deadline)
        whole = replace(claim, goals=piece.goals)
        if found is None:
            proved.add(shape)
        elif whole == piece or (found := search(whole, deadline)) is not None:
            return found
    return None


def _search(claim: Claim, deadline: float) -> Case | None:
    """A counterexample to a claim on scalars, or None for a proof."""
    cases = count_cases(claim)
    switches = [
        node for node in claim.inputs if node.type.bits == 1 and not claim.may_be_poison(node)
    ]
    if cases > FEW_CASES and len(switches) == 1 and claim.has(LAWFUL):
        return _search_at(claim, switches[0], [0, 1], deadline)
    unknowns = sum(is_hard(node) or node.op in LAWFUL for node in claim.nodes)
    if cases > FEW_CASES and 0 < unknowns <= MOST_UNKNOWNS:
        with suppress(OutOfTimeError):
            found = Query(claim, share(_ABSTRACT_TRY, deadline), _FloatsByLaws).counterexample()
            if found is None or try_cases(claim, as_batch(found)).counterexample:
                return found
    if any(node.op is ops.FREM and node.type.bits > _WIDEST_REMAINDER for node in claim.nodes):
        raise OutOfTimeError
    if cases > FEW_CASES:
        with suppress(OutOfTimeError):
            return Query(claim, share(_FIRST_TRY, deadline)).counterexample()
    if cases <= _MANY_CASES:
        return _evaluate_all(claim, deadline)
    shared = share_twins(claim, lambda part: _is_proved(part, share(_TWIN_TRY, deadline)))
    if shared != claim and _is_proved(shared, share(_SHARED_TRY, deadline)):
        return None
    for constant in claim.inputs:
        if constant in claim.constants and (values := _values_of(claim, constant, deadline)):
            return _search_at(claim, constant, values, deadline)
    return Query(claim, deadline).counterexample()


def _is_proved(claim: Claim, deadline: float) -> bool:
    with suppress(OutOfTimeError):
        return all(Query(piece, deadline).counterexample() is None for piece in _pieces(claim))
    return False


def _evaluate_all(claim: Claim, deadline: float) -> Case | None:
    for batch in every_case(claim):
        if clock() > deadline:
            raise OutOfTimeError
        if (found := try_cases(claim, batch).counterexample) is not None:
            return found
    return None


def _values_of(claim: Claim, constant: Node, deadline: float) -> list[int] | None:
    """The values of a constant that the conditions allow, if they are few and quickly found."""
    conditions = replace(claim, goals=(Goal((constant,), constant),))
    with suppress(OutOfTimeError):
        return Query(conditions, share(_LISTING, deadline)).values_of(constant, _MOST_VALUES)
    return None


def _given(claim: Claim, input: Node, value: int) -> dict[Node, Node]:
    """What each node becomes when an input has a value."""

    def change(node: Node) -> Node:
        if node.op is ops.SELECT and node.args[0].op is ops.CONST and not node.flags:
            return node.args[1 if node.args[0].attr else 2]
        return node.graph.const(node.type, value) if node is input else node

    return dict(zip(claim.nodes, transform(claim.nodes, change), strict=True))


def _search_at(claim: Claim, input: Node, values: Sequence[int], deadline: float) -> Case | None:
    """Shifts, products and quotients are far easier to reason about with one operand known."""
    for value in values:
        new = _given(claim, input, value)
        found = _search(claim.map(new.__getitem__, claim.constants), deadline)
        if found is not None:
            old: dict[Any, Any] = {new[node]: node for node in claim.nodes if node.op is ops.FREEZE}
            return {**{old.get(key, key): lanes for key, lanes in found.items()}, input: [value]}
    return None

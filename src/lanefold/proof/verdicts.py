"""Finds the verdict on a rule from its instances: which freedoms it needs, if any will do."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.evaluate import Array, as_float, evaluate
from lanefold.ir.graph import Node
from lanefold.ir.ops import FAST, NO_FLAGS, Flag
from lanefold.proof.cases import Batch, as_batch, beyond_rounding, failures, sample, simplest, take
from lanefold.proof.claim import Case, Claim, Packed
from lanefold.proof.freedoms import OF_VALUES, claims, over_the_reals, with_shader_powers
from lanefold.proof.refinement import UNSPECIFIED, Outcome, Verdict, decide, never_applies, solve
from lanefold.proof.rounding import FUNCTIONS, ROUNDED
from lanefold.proof.solver import OutOfTimeError, clock
from lanefold.proof.statements import is_mark

# The shares of the time limit for showing that a rule needs none of its freedoms, for each try at
# freedoms that it does not declare, and for an instance after one that ran out of time.
_EXACT_TRY, _CANDIDATE_TRY, _AFTER_TIMEOUT = 0.3, 0.3, 0.03
# Freedoms to round otherwise, from the least, and the operations that each is about.
_OF_ROUNDING = {
    NO_FLAGS: ops.PRIMITIVES,
    Flag.contract: [ops.FMA],
    Flag.arcp: [ops.FDIV],
    Flag.afn: FUNCTIONS,
    Flag.reassoc: ROUNDED,
    Flag.reassoc | Flag.afn: ROUNDED,
}


class Task(NamedTuple):
    """A rule, as a marked claim for each instance.

    `freedoms` are those that it declares. If it is `strict`, it is judged under just those.
    """

    instances: tuple[Packed, ...]
    freedoms: Flag
    strict: bool
    time_limit: float


class Judgement(NamedTuple):
    """`instances` have this outcome. Its case is one of `shown`, with places for nodes."""

    outcome: Outcome
    instances: tuple[int, ...] = ()
    shown: int = 0
    missing: Flag = NO_FLAGS


def _finite(claim: Claim, batch: Batch, failed: Array) -> Array:
    """The failures in which a finite result becomes another number: they convince most."""
    (sources, target), *_ = claim.goals
    if not target.type.is_float or not len(failed):
        return failed[:0]
    results = evaluate([sources[0], target], take(batch, failed))
    a, b = (as_float(each.bits, target.type.bits) for each in results)
    finite = (np.isfinite(a) & ~np.isnan(b) & (a != b)).any(axis=1)
    return np.asarray(failed[finite])


class _Instance:
    """`batches` has every case worth trying: a sample, and what the solvers have come up with."""

    def __init__(self, packed: Packed, strict: bool, real_proofs: set[Hashable]) -> None:
        self.marked, _ = packed.unpack()
        self.has_floats = any(map(is_mark, self.marked.nodes))
        self._real_proofs = real_proofs
        self._loose = self.marked if strict else with_shader_powers(self.marked)
        self.claims = functools.cache(self._claims)
        self._failures = functools.cache(lambda claim, n: failures(claim, self.batches[n]))
        self.batches: list[Batch] = []

    def _claims(self, freedoms: Flag) -> list[Claim]:
        return claims(self._loose if Flag.afn | Flag.nnan in freedoms else self.marked, freedoms)

    def _fails(self, claim: Claim) -> bool:
        return any(len(self._failures(claim, number)[0]) for number in range(len(self.batches)))

    def counterexample(self, freedoms: Flag) -> Case | None:
        """A case that is wrong as evaluated, and that nothing in `freedoms` excuses."""
        self.batches = self.batches or [sample(self.marked)]
        every = self.claims(freedoms)
        fullest = self.claims(freedoms & ~(Flag.contract | Flag.arcp))[-1]
        reals = over_the_reals(fullest, freedoms) is not None
        for number, batch in enumerate(self.batches):
            failed = self._failures(every[0], number)[0]
            for claim in every[1:]:
                if len(failed):
                    failed = np.intersect1d(failed, self._failures(claim, number)[0])
            for some in (_finite(fullest, batch, failed), failed):
                if len(some := beyond_rounding(fullest, batch, some, reals)):
                    return simplest(batch, some)
        return None

    def _over_the_reals(self, claim: Claim, freedoms: Flag, time_limit: float) -> Outcome:
        from lanefold.proof import reals

        search = functools.partial(
            reals.search, approximate=Flag.afn in freedoms, proved=self._real_proofs
        )
        try:
            case = solve(claim, clock() + time_limit, search)
        except OutOfTimeError:
            return Outcome.out_of_time(time_limit)
        except UnsupportedError as error:
            return Outcome(Verdict.UNSUPPORTED, reason=str(error))
        if case is None:
            return Outcome(Verdict.PROVED)
        return Outcome(Verdict.TESTED, case, "no proof over the real numbers")

    def _attempts(self, freedoms: Flag, time_limit: float) -> Iterator[Outcome]:
        plain = self.claims(freedoms & ~(Flag.contract | Flag.arcp))
        ideal = list(filter(None, (over_the_reals(claim, freedoms) for claim in plain)))
        for claim in ideal:
            outcome = self._over_the_reals(claim, freedoms, time_limit)
            if outcome.verdict is Verdict.PROVED and not self._failures(plain[0], 0)[1]:
                outcome = outcome._replace(vacuous=never_applies(plain[0], clock() + time_limit))
            yield outcome
            if outcome.timed_out:
                break
        for claim in self.claims(freedoms):
            if not self._fails(claim):
                yield decide(claim, time_limit)

    def settle(self, freedoms: Flag, time_limit: float) -> Outcome:
        """A proof or a counterexample under just these freedoms."""
        if not self.has_floats:
            return decide(self.claims(NO_FLAGS)[0], time_limit)
        if (case := self.counterexample(freedoms)) is not None:
            return Outcome(Verdict.REFUTED, case)
        last = Outcome(Verdict.TESTED, reason=UNSPECIFIED)
        for outcome in self._attempts(freedoms, time_limit):
            if outcome.verdict is Verdict.PROVED:
                return outcome
            if outcome.case is not None:
                self.batches.append(as_batch(self._whole(outcome.case)))
                if (case := self.counterexample(freedoms)) is not None:
                    return Outcome(Verdict.REFUTED, case)
            if outcome.verdict is not Verdict.REFUTED and not last.timed_out:
                last = outcome._replace(case=None)
        return last

    def _whole(self, case: Case) -> Case:
        """A case for every claim, from one for a claim that had other inputs."""
        picks = {k: v for k, v in case.items() if not isinstance(k, Node) or k.op is ops.FREEZE}
        return picks | {n: case.get(n, [0] * n.type.lanes) for n in self.marked.inputs}

    def _candidates(self, freedoms: Flag) -> Iterator[list[Flag]]:
        """For each freedom to round otherwise, the sets that add it to `freedoms`; least first."""
        values = list(OF_VALUES & ~freedoms)[::-1]
        sets = [Flag(sum(each)) for n in range(len(values) + 1) for each in combinations(values, n)]
        for rounding, concerned in _OF_ROUNDING.items():
            if self.marked.has(concerned) and not rounding & freedoms:
                yield [freedoms | rounding | each for each in sets if rounding | each]
        if bool(freedoms & Flag.reassoc) != bool(freedoms & Flag.afn):
            yield [freedoms | Flag.reassoc | Flag.afn | each for each in sets]

    def least(self, freedoms: Flag, time_limit: float) -> Flag | None:
        """The least freedoms, beyond these, under which there is a proof."""
        deadline = clock() + time_limit
        for candidates in filter(None, self._candidates(freedoms)):
            for candidate in candidates:
                if self.counterexample(candidates[-1]) is not None or clock() > deadline:
                    break
                outcome = self.settle(candidate, _CANDIDATE_TRY * time_limit)
                if outcome.verdict is Verdict.PROVED:
                    return candidate
                if outcome.timed_out:
                    break
        return None


def _placed(outcome: Outcome) -> Outcome:
    """An unpacked input or freeze has its place for an attribute."""
    return outcome.renamed({n: n.attr for n in outcome.case or () if isinstance(n, Node)})


def _excuse(
    instance: _Instance, task: Task, outcome: Outcome, missing: Flag
) -> tuple[Outcome, Flag]:
    """What becomes of an instance that is not proved under its freedoms, and those `missing`."""
    freedoms = task.freedoms | missing
    if (case := instance.counterexample(FAST)) is None:
        if (enough := instance.least(freedoms, task.time_limit)) is not None:
            return outcome._replace(verdict=Verdict.INEXACT), enough & ~task.freedoms
        case = instance.counterexample(FAST)
    if case is not None:
        return Outcome(Verdict.REFUTED, case), NO_FLAGS
    if outcome.case is None:
        return outcome, missing
    reason = "it is not exact, and no freedom is shown to excuse that"
    return Outcome(Verdict.TESTED, outcome.case, reason), missing


def judge(task: Task) -> Judgement:
    """Goes from small instances to large ones, and stops at the first that is refuted."""
    real_proofs: set[Hashable] = set()
    outcomes: dict[int, Outcome] = {}
    missing, exact, time_limit = NO_FLAGS, not (task.strict and task.freedoms), task.time_limit
    for number, packed in enumerate(task.instances):
        if (twin := task.instances.index(packed)) < number:  # Signs often make no difference.
            outcomes[number] = outcomes[twin]
            continue
        instance = _Instance(packed, task.strict, real_proofs)
        if exact and task.freedoms:
            outcome = instance.settle(NO_FLAGS, _EXACT_TRY * time_limit)
            exact = outcome.verdict is Verdict.PROVED
        if not (exact and task.freedoms):
            outcome = instance.settle(task.freedoms | missing, time_limit)
        # Running out of time is no reason to ask for a freedom, unless one is needed anyway.
        needs_excuse = outcome.verdict is not Verdict.PROVED and (missing or not outcome.timed_out)
        if needs_excuse and instance.has_floats:
            own = outcome
            outcome, missing = _excuse(instance, task._replace(time_limit=time_limit), own, missing)
            if task.strict and outcome.verdict is not Verdict.REFUTED:
                outcome = own
        outcomes[number] = outcome = _placed(outcome)
        if outcome.verdict is Verdict.REFUTED:
            return Judgement(outcome, (number,), number, missing)
        if outcome.timed_out or outcome.verdict is Verdict.TESTED:
            time_limit = _AFTER_TIMEOUT * task.time_limit
    return _worst(outcomes, missing, exact)


def _worst(outcomes: dict[int, Outcome], missing: Flag, exact: bool) -> Judgement:
    verdict = max((each.verdict for each in outcomes.values()), key=list(Verdict).index)
    if verdict is Verdict.PROVED:
        vacuous = all(each.vacuous for each in outcomes.values())
        return Judgement(Outcome(Verdict.PROVED if exact else Verdict.INEXACT, vacuous=vacuous))
    worst = [number for number, each in outcomes.items() if each.verdict is verdict]
    shown = next((number for number, each in outcomes.items() if each.case is not None), worst[0])
    outcome = outcomes[worst[0]]._replace(case=outcomes[shown].case)
    return Judgement(outcome, tuple(worst), shown, missing)

"""Asks Bitwuzla about a claim on scalars."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import repeat

from bitwuzla import Bitwuzla, Kind, Option, Options, Result

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.proof.claim import Case, Claim
from lanefold.proof.encoding import Encoder, Formula


class OutOfTimeError(Exception):
    """The solver reached its deadline with no answer."""


def clock() -> float:
    """Deadlines are in processor time, so that a busy machine reaches the same verdicts."""
    return time.thread_time()


def share(fraction: float, deadline: float) -> float:
    """The deadline for a part of the time that is left."""
    return clock() + fraction * (deadline - clock())


def _watch(deadline: float, interrupts: list[KeyboardInterrupt]) -> Iterator[bool]:
    """Tells the solver, whenever it asks, whether to stop.

    Bitwuzla drops what a callback raises. Only a generator can catch every Ctrl-C itself, because
    it resumes inside its `try`.
    """
    try:
        while True:
            yield clock() > deadline
    except KeyboardInterrupt as interrupt:
        interrupts.append(interrupt)
        yield from repeat(True)


class Query:
    """The inputs that a claim allows. Each question may raise `OutOfTimeError`."""

    def __init__(self, claim: Claim, deadline: float, encoder: type[Encoder] = Encoder) -> None:
        self._claim = claim
        self._smt = smt = encoder()
        for root in claim.roots:
            smt.encode(root)
        options = Options()
        options.set(Option.PRODUCE_MODELS, True)
        self._solver = Bitwuzla(smt.manager, options)
        self._interrupts: list[KeyboardInterrupt] = []
        watch = _watch(deadline, self._interrupts)
        next(watch)
        self._solver.configure_terminator(watch.__next__)
        self._solver.assert_formula(
            smt.all(*smt.laws()),
            *(smt(Kind.NOT, self._is(node, 0)) for node in claim.assumed),
            *(self._is(node, 0) for node in claim.excluded),
            *(self._is_defined(node) for node in claim.inputs if not claim.may_be_poison(node)),
        )

    def counterexample(self) -> Case | None:
        smt = self._smt
        wrong = (
            smt(Kind.NOT, smt.any(*(self._refines(source, target) for source in sources)))
            for sources, target in self._claim.goals
        )
        self._solver.assert_formula(smt.any(*wrong))
        return self._model() if self._satisfiable() else None

    def can_apply(self) -> bool:
        """Whether on some input the conditions are true and a source is not poison."""
        values = (self._is_defined(goal.sources[0]) for goal in self._claim.goals)
        conditions = map(self._is_defined, self._claim.assumed)
        self._solver.assert_formula(self._smt.any(*values), *conditions)
        return self._satisfiable()

    def values_of(self, constant: Node, most: int) -> list[int] | None:
        """Every value that a constant input can have, unless there are more than `most`."""
        values: list[int] = []
        while self._satisfiable():
            if len(values) == most:
                return None
            values.append(self._bits(constant))
            self._solver.assert_formula(self._smt(Kind.NOT, self._is(constant, values[-1])))
        return values

    def _satisfiable(self) -> bool:
        result = self._solver.check_sat()
        if self._interrupts:
            raise self._interrupts[0]
        if result == Result.UNKNOWN:
            raise OutOfTimeError
        return bool(result == Result.SAT)

    def _is_defined(self, node: Node) -> Formula:
        return self._smt(Kind.NOT, self._smt.lanes[node].poison)

    def _is(self, node: Node, value: int) -> Formula:
        smt = self._smt
        return smt(Kind.AND, self._is_defined(node), smt.equals(smt.lanes[node].bits, value))

    def _refines(self, source: Node, target: Node) -> Formula:
        smt = self._smt
        results = [smt.lanes[node].bits for node in (source, target)]
        equal = smt.same_float(*results) if source.type.is_float else smt(Kind.EQUAL, *results)
        return smt.any(smt.lanes[source].poison, smt(Kind.AND, self._is_defined(target), equal))

    def _bits(self, node: Node) -> int:
        return int(self._solver.get_value(self._smt.lanes[node].bits).value(2), 2)

    def _model(self) -> Case:
        case: Case = {}
        tables: dict[ops.Table, list[int | None]] = {t: [0] * t.length for t in self._claim.tables}
        for node in self._claim.nodes:
            if node.op in (ops.VARIABLE, ops.FREEZE):
                poison = self._solver.get_value(self._smt.lanes[node].poison).value()
                case[node] = [None if poison else self._bits(node)]
            elif node.op is ops.LOOKUP and node.attr in tables:
                index = self._bits(node.args[0])
                if index < node.attr.length:
                    tables[node.attr][index] = self._bits(node)
        case.update(tables.items())
        return case

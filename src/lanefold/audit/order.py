"""Proves a rule of Mesa's on just the cases that the rules before it leave.

A maintainer may rely on order: a rule for 64 bits or for a count of 0, and then a general one.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from lanefold import proof
from lanefold.audit.examples import index_of
from lanefold.audit.overlaps import hiding
from lanefold.ir import ops
from lanefold.ir.graph import Graph, walk
from lanefold.ir.terms import Value, Variable
from lanefold.nir.rules import Transform
from lanefold.nir.sizing import Sizing, retyped
from lanefold.proof import Result, Verdict
from lanefold.proof.refinement import TIME_LIMIT
from lanefold.proof.rules import Rules
from lanefold.rewrite.rule import BaseRule, Statement
from lanefold.rules.files import load_passes, rules_of


@dataclasses.dataclass(frozen=True, eq=False)
class _Excepting(Sizing):
    """Its constants never have the values that are `taken`."""

    taken: Sequence[tuple[str, int]]

    def statement(self) -> Statement:
        statement = super().statement()
        named = {variable.name: value.node for variable, value in statement.inputs.items()}
        condition = statement.condition
        for name, value in self.taken:
            bits = retyped(named[name], named[name].type._replace(is_float=False))
            graph = bits.graph
            differs = graph.apply(ops.NE, bits, graph.const(bits.type, value))
            condition = graph.apply(ops.AND, condition, differs) if condition else differs
        return statement._replace(condition=condition)


@dataclasses.dataclass(frozen=True, eq=False)
class _Remainder(Transform):
    left: Sequence[Sizing] = ()

    def instances(self) -> list[Sizing]:
        return list(self.left)


class _Pass:
    def __init__(self, rules: Sequence[BaseRule]) -> None:
        self._index = index_of(rules)
        self._order = {rule: place for place, rule in enumerate(rules)}

    def remainder(self, rule: Transform) -> tuple[_Remainder, list[BaseRule]] | None:
        """With the rules that take the other cases. None if they take none, or all."""
        left: list[Sizing] = []
        takers: dict[BaseRule, bool] = {}
        for sizing in rule.instances():
            inputs = sizing.inputs(Graph())
            if whole := hiding(sizing, inputs, self._index, self._order):
                takers |= whole
                continue
            taken = []
            for variable, value in self._special_values(sizing, inputs):
                if some := hiding(sizing, {**inputs, variable: value}, self._index, self._order):
                    takers |= some
                    taken.append((variable.name, value.node.attr))
            left.append(_Excepting(rule, sizing.reading, sizing.bits, taken))
        fields = {each.name: getattr(rule, each.name) for each in dataclasses.fields(rule)}
        return (_Remainder(**fields, left=left), list(takers)) if left and takers else None

    def _special_values(
        self, sizing: Sizing, inputs: Mapping[Variable, Value]
    ) -> Iterator[tuple[Variable, Value]]:
        """For each constant of a rule, the literals of the patterns that have its root."""
        constants = [variable for variable in inputs if variable.constant]
        if not constants or sizing.has_fixed_lanes:
            return
        patterns = self._index.patterns_for(sizing.pattern(inputs).node)
        literals = [node for node in walk(patterns) if node.constant is not None]
        for variable in constants:
            node, number = inputs[variable]
            alike = (each.attr for each in literals if each.type == node.type)
            yield from ((variable, Value(node.graph.const(node.type, k), number)) for k in alike)


def prove_in_order(
    passes: Mapping[str, Sequence[BaseRule]],
    chosen: Sequence[BaseRule],
    time_limit: float,
    jobs: int | None,
    progress: Callable[[int, int], object],
) -> list[Result]:
    """A refuted rule of Mesa's is tried again, without the cases that are taken."""
    alone = proof.prove(chosen, time_limit=time_limit, jobs=jobs, progress=progress)
    results = {each.rule: each for each in alone}
    refuted = {each.rule for each in alone if each.verdict is Verdict.REFUTED}
    again: dict[BaseRule, tuple[_Remainder, list[BaseRule]]] = {}
    for rules in passes.values():
        if doubted := [each for each in rules if each in refuted and isinstance(each, Transform)]:
            own = _Pass(rules)
            again |= {rule: found for rule in doubted if (found := own.remainder(rule))}
    rest = proof.prove([each for each, _ in again.values()], time_limit=time_limit, jobs=jobs)
    for (rule, (_, takers)), result in zip(again.items(), rest, strict=True):
        if result.holds or result.counterexample:
            lines = ", ".join(map(str, sorted({each.line for each in takers})))
            reason = f"but for the cases that line {lines} takes first" * result.holds
            results[rule] = dataclasses.replace(result, rule=rule, reason=reason or result.reason)
    return list(results.values())


def prove(
    rules: Rules = None,
    *,
    time_limit: float = TIME_LIMIT,
    jobs: int | None = None,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> list[Result]:
    """A result for each rule: of a set, of a rule file (which is run), or else the built-in ones.

    time_limit  seconds of processor time for a rule at one type
    jobs        how many processes to use; by default, as many as there are cores and work for
    progress    is told how many rules have been judged, and how many there are
    """
    if not isinstance(rules, str | os.PathLike):
        return proof.prove(rules, time_limit=time_limit, jobs=jobs, progress=progress)
    passes = load_passes(Path(rules))
    return prove_in_order(passes, rules_of(passes), time_limit, jobs, progress)

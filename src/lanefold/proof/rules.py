"""Proves rewrite rules, at every type and vector size at which they can fire."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from lanefold.errors import Error, UnsupportedError
from lanefold.ir import ops
from lanefold.ir.graph import Graph, walk
from lanefold.ir.ops import NO_FLAGS, Flag
from lanefold.ir.terms import Term, Value, build
from lanefold.proof.claim import Claim
from lanefold.proof.counterexample import Counterexample, describe
from lanefold.proof.refinement import TIME_LIMIT, Verdict
from lanefold.proof.statements import restate
from lanefold.proof.verdicts import Judgement, Task
from lanefold.proof.workers import judge_all
from lanefold.rewrite.rule import BaseRule, Instance, Rule, RuleSet, Statement
from lanefold.rules.files import describe_failure, load_rules

Rules: TypeAlias = RuleSet | Iterable[BaseRule] | str | os.PathLike[str] | None

_SOME_LANES = 16


def _names(flags: Flag) -> str:
    return ", ".join(flag.name or "" for flag in flags)


@dataclass(frozen=True)
class Result:
    """A rule's worst verdict over its instances.

    reason   why it is undecided
    vacuous  it holds only because it never applies
    missing  the least freedoms that it needs and does not declare
    """

    rule: BaseRule
    verdict: Verdict
    counterexample: Counterexample | None = None
    reason: str = ""
    vacuous: bool = False
    missing: Flag = NO_FLAGS

    @property
    def holds(self) -> bool:
        """Whether the rule is proved as it is written."""
        return self.verdict in (Verdict.PROVED, Verdict.INEXACT) and not self.missing

    @property
    def is_undeclared(self) -> bool:
        """Whether all that is wrong with it is a freedom that its syntax may leave unsaid."""
        return self.verdict is Verdict.INEXACT and bool(self.missing)

    def __str__(self) -> str:
        rule, details = self.rule, [self.reason, str(self.counterexample or "")]
        if self.missing:
            details.insert(0, f"needs {_names(self.missing)}, which it does not declare")
        elif self.vacuous:
            details = ["it holds only because it never applies"]
        elif self.verdict is Verdict.INEXACT:
            details = [f"needs {_names(rule.freedoms)}"]
        heading = f"{rule.file}:{rule.line}: {self.verdict}: {rule}"
        return "\n  ".join([heading, *(line for text in details for line in text.splitlines())])


class _Obligation(NamedTuple):
    name: str
    statement: Statement
    claim: Claim


def _check_lanewise(instance: Instance) -> None:
    """A proof for one lane holds for any number of them only if no lane sees another."""
    graph, rule = Graph(), instance.rule
    inputs = {
        variable: Value(
            graph.variable(value.node.type.with_lanes(_SOME_LANES), variable), value.number
        )
        for variable, value in instance.inputs(graph).items()
    }
    terms = (term for term in (rule.pattern, rule.replacement, rule.when) if isinstance(term, Term))
    for node in walk(build(term, inputs).node for term in terms):
        varies = node.op is ops.CONST and node.constant is None
        if varies or not node.op.lanewise or node.type.lanes != _SOME_LANES:
            raise Error("the rule looks across lanes, so it must give its vector sizes in `bits=`")


def _obligations(rule: BaseRule) -> list[_Obligation]:
    """From the smallest to the largest."""
    place = f"{rule.file}:{rule.line}"
    obligations, where = [], ""
    try:
        for instance in rule.instances():
            where = f"at {instance}: "
            if isinstance(instance, Instance) and not instance.has_fixed_lanes:
                _check_lanewise(instance)
            statement = instance.statement()
            obligations.append(_Obligation(str(instance), statement, restate(statement)))
    except UnsupportedError:
        raise
    except Exception as error:  # Building a rule runs its author's code.
        raise Error(f"{place}: {where}{describe_failure(error)}") from error
    if not obligations:
        raise Error(f"{place}: the rule has no types")
    return sorted(obligations, key=_size)


def _size(obligation: _Obligation) -> int:
    values = obligation.statement.source, *obligation.statement.inputs.values()
    return sum(node.type.bits * node.type.lanes for node, _ in values)


def _result(rule: BaseRule, obligations: Sequence[_Obligation], judgement: Judgement) -> Result:
    name, statement, claim = obligations[judgement.shown]
    outcome, shown, reason = judgement.outcome.renamed(dict(enumerate(claim.nodes))), None, ""
    if outcome.case is not None:
        (((source,), target),) = claim.goals
        restated = statement._replace(source=Value(source, statement.source.number), target=target)
        shown = describe(name, restated, outcome.case)
    if outcome.reason:
        names = (obligations[number].name for number in judgement.instances)
        reason = f"at {', '.join(names)}: {outcome.reason}"
    return Result(rule, outcome.verdict, shown, reason, outcome.vacuous, judgement.missing)


def _collect(rules: Rules) -> Sequence[BaseRule]:
    if rules is None:
        from lanefold.targets.catalog import builtin_rules

        return builtin_rules()
    if isinstance(rules, str | os.PathLike):
        return load_rules(Path(rules))
    found = list(rules.rules if isinstance(rules, RuleSet) else rules)
    if strangers := [each for each in found if not isinstance(each, BaseRule)]:
        raise Error(f"prove takes rules, not {type(strangers[0]).__name__}")
    return found


def prove(
    rules: Rules = None,
    *,
    time_limit: float = TIME_LIMIT,
    jobs: int | None = None,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> list[Result]:
    """A result for each rule, judged alone. `lanefold.prove` describes the options."""
    todo = _collect(rules)
    results: dict[int, Result] = {}

    def report(number: int, result: Result) -> None:
        results[number] = result
        progress(len(results), len(todo))

    def tasks() -> Iterator[tuple[tuple[int, list[_Obligation]], Task]]:
        for number, rule in enumerate(todo):
            try:
                obligations = _obligations(rule)
            except UnsupportedError as error:
                report(number, Result(rule, Verdict.UNSUPPORTED, reason=str(error)))
                continue
            packed = tuple([each.claim.pack() for each in obligations])
            # On LLVM's values, which may be poison, a rule has just the freedoms that it names.
            strict = isinstance(rule, Rule) or any(each.claim.poison for each in obligations)
            yield (number, obligations), Task(packed, rule.freedoms, strict, time_limit)

    with closing(judge_all(tasks(), len(todo), jobs)) as judged:
        for (number, obligations), judgement in judged:
            report(number, _result(todo[number], obligations, judgement))
    return [results[number] for number in range(len(todo))]

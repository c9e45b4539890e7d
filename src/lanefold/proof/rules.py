"""Proves rewrite rules, at every type and vector size at which they can fire."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lanefold.errors import Error
from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node, transform, walk
from lanefold.ir.ops import Flag
from lanefold.ir.terms import Term, Value, build
from lanefold.proof.claim import Claim, Packed, refines
from lanefold.proof.counterexample import Counterexample, describe
from lanefold.proof.refinement import TIME_LIMIT, Outcome, Verdict
from lanefold.proof.rule_files import describe_failure, load_rules
from lanefold.proof.workers import decide_all
from lanefold.rewrite.rule import Instance, Rule, RuleSet

# The other freedoms are about real numbers, which the encoding does not have.
_MODELLED_FREEDOMS = Flag.nsz | Flag.nnan | Flag.ninf
_SOME_LANES = 16
_FLOAT_OPERATIONS = {
    *(ops.FADD, ops.FSUB, ops.FMUL, ops.FDIV, ops.FREM, ops.FMA, ops.COPYSIGN, ops.FNEG, ops.FABS),
    *(ops.SQRT, ops.FLOOR, ops.CEIL, ops.FTRUNC, ops.RINT, ops.FPEXT, ops.FPTRUNC),
    *ops.FLOAT_COMPARISONS,
}


@dataclass(frozen=True)
class Result:
    """A rule's worst verdict over its instances.

    `reason` says why it is undecided. A `vacuous` rule holds only because it never applies.
    """

    rule: Rule
    verdict: Verdict
    counterexample: Counterexample | None = None
    reason: str = ""
    vacuous: bool = False

    def __str__(self) -> str:
        rule, details = self.rule, self.counterexample or self.reason
        if self.verdict is Verdict.INEXACT:
            details = f"needs {', '.join(flag.name or '' for flag in rule.freedoms)}"
        if self.vacuous:
            details = "it holds only because it never applies"
        heading = f"{rule.file}:{rule.line}: {self.verdict}: {rule}"
        return "\n  ".join([heading, *str(details).splitlines()])


class _Obligation(NamedTuple):
    instance: Instance
    inputs: dict[str, Value]
    source: Value
    target: Node
    claim: Claim
    packed: Packed


def _conjuncts(condition: Node) -> list[Node]:
    """The matcher shows each of these apart, so poison in one does not excuse another."""
    if condition.op is ops.AND:
        return [part for arg in condition.args for part in _conjuncts(arg)]
    return [condition]


def _grant(freedoms: Flag, node: Node) -> Node:
    if node.op in _FLOAT_OPERATIONS or (node.op is ops.SELECT and node.type.is_float):
        return node.graph.node(node.op, node.type, node.args, node.attr, freedoms)
    return node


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


def _obligation(instance: Instance) -> _Obligation:
    rule = instance.rule
    if not instance.has_fixed_lanes:
        _check_lanewise(instance)
    (source, _), target, condition, inputs, _ = instance.statement()
    if source.type != target.type:
        raise Error(f"the pattern has type {source.type}, but the replacement {target.type}")
    if condition is not None and condition.type.bits != 1:
        raise Error(f"the condition has type {condition.type}; it must be a comparison")
    freedoms = rule.freedoms & _MODELLED_FREEDOMS
    (source,) = transform([source], lambda node: _grant(freedoms, node))
    constants = [value.node for variable, value in inputs.items() if variable.constant]
    claim = refines(source, target, _conjuncts(condition) if condition else (), constants)
    named = {variable.name: value for variable, value in inputs.items()}
    pattern = Value(source, build(rule.pattern, inputs).number)
    return _Obligation(instance, named, pattern, target, claim, claim.pack())


def _obligations(rule: Rule) -> list[_Obligation]:
    place = f"{rule.file}:{rule.line}"
    if not isinstance(rule.pattern, Term) or not isinstance(rule.when, Term | None):
        raise Error(f"{place}: a pattern or a condition must be an expression in variables")
    obligations, where = [], ""
    try:
        for instance in rule.instances():
            where = f"at {instance}: "
            obligations.append(_obligation(instance))
    except Exception as error:  # Building a rule runs its author's code.
        raise Error(f"{place}: {where}{describe_failure(error)}") from error
    if not obligations:
        raise Error(f"{place}: the rule has no types")
    return obligations


def _judge(rule: Rule, decided: Sequence[tuple[_Obligation, Outcome]]) -> Result:
    if beyond := rule.freedoms & ~_MODELLED_FREEDOMS:
        return Result(rule, Verdict.UNSUPPORTED, reason=f"the prover cannot use {beyond.name}")
    worst, outcome = max(decided, key=lambda pair: list(Verdict).index(pair[1].verdict))
    case = outcome.renamed(dict(enumerate(worst.claim.nodes))).case
    if case is not None:
        shown = describe(str(worst.instance), worst.inputs, worst.source, worst.target, case)
        return Result(rule, Verdict.REFUTED, shown)
    if outcome.verdict is not Verdict.PROVED:
        types = (str(each.instance) for each, own in decided if own.verdict is outcome.verdict)
        return Result(rule, outcome.verdict, reason=f"at {', '.join(types)}: {outcome.reason}")
    verdict = Verdict.INEXACT if rule.freedoms else Verdict.PROVED
    return Result(rule, verdict, vacuous=all(outcome.vacuous for _, outcome in decided))


def _collect(rules: RuleSet | Iterable[Rule] | str | os.PathLike[str] | None) -> list[Rule]:
    if rules is None:
        from lanefold.targets.catalog import builtin_rules

        return builtin_rules()
    if isinstance(rules, str | os.PathLike):
        return load_rules(Path(rules))
    found = list(rules.rules if isinstance(rules, RuleSet) else rules)
    if strangers := [each for each in found if not isinstance(each, Rule)]:
        raise Error(f"prove takes rules, not {type(strangers[0]).__name__}")
    return found


def prove(
    rules: RuleSet | Iterable[Rule] | str | os.PathLike[str] | None = None,
    *,
    time_limit: float = TIME_LIMIT,
    jobs: int | None = None,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> list[Result]:
    """A result for each rule: of a set, of a rule file (which is run), or else the built-in ones.

    time_limit  seconds of processor time for a rule at one type
    jobs        how many processes to use; by default, as many as there are cores and work for
    progress    is told how many claims have been decided, and how many there are
    """
    work = [(rule, _obligations(rule)) for rule in _collect(rules)]
    # Signed and unsigned instances often state the same claim.
    claims = list(dict.fromkeys(each.packed for _, obligations in work for each in obligations))
    outcomes: dict[Packed, Outcome] = {}
    with closing(decide_all(claims, time_limit, jobs)) as decided:
        for claim, outcome in decided:
            outcomes[claim] = outcome
            progress(len(outcomes), len(claims))
    return [_judge(rule, [(each, outcomes[each.packed]) for each in own]) for rule, own in work]

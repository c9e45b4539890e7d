"""Looks for inputs and a run of the target that no run of the source matches.

The source's choices are quantified the other way from all else. So this guesses how the source
would choose, looks for a case that beats every guess so far, and asks whether any choice meets that
case. If one does, it is the next guess.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lanefold.checker.formulas import PIN, Formulas
from lanefold.checker.ground import Model, laws
from lanefold.checker.instances import Inputs, Run, World
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.proof.solver import OutOfTimeError

_MOST_GUESSES = 200


class Goal(NamedTuple):
    """`target` must refine `source`."""

    source: Node
    target: Node
    label: str = ""


class Failure(NamedTuple):
    """`spelled` gives the goal's two values in the `model`, at the source's first guess."""

    goal: Goal
    spelled: Goal
    model: Model
    source: Run
    target: Run
    condition: Node


def _differs(f: Formulas, source: Node, target: Node) -> Node:
    if source is target:
        return f.false
    is_equal = f.holds(f.apply(ops.EQ, f.bits(source), f.bits(target)))
    return f.all([f.is_value(source), f.negate(is_equal)])


def search(
    f: Formulas, goals: Sequence[Goal], excluded: Sequence[Node], inputs: Inputs, deadline: float
) -> Failure | None:
    """None is a proof of the goals, wherever the source cannot make an excluded condition true or
    poison. Raises `OutOfTimeError` and `TooLargeError`."""
    # What is frozen gives the same value twice, and what is undef need not.
    frozen = (g for g in goals if g.target in f.varying and any(n.op is PIN for n in walk(g[:1])))
    goals, world = [*goals, *frozen], World(f, inputs)
    target = Run(world)
    starts, targets = [], []
    for goal in goals:
        starts.append(target.uses.copy())
        targets.append(target.of(goal.target))
    source, spelled = Run(world, target), []
    for goal, source.uses, result in zip(goals, starts, targets, strict=True):
        spelled.append(Goal(source.of(goal.source), result))
    source.uses = Counter()
    allowed = [f.holds(f.negate(source.of(condition))) for condition in excluded]
    differences = [_differs(f, each.source, each.target) for each in spelled]
    wrong = f.all([f.any(differences), *allowed]) if set(differences) != {f.false} else f.false

    free = [node for node in walk([wrong]) if node in source.choices]
    tries = dict.fromkeys(f.substitute([wrong], source.choices))
    (valid,) = f.substitute([f.all(allowed)], source.choices)
    while len(tries) < _MOST_GUESSES:
        model, answer, beaten = Model(f), Model(f), f.all(tries)
        lawful = laws(f, beaten)
        premise = f.all([lawful, valid]) if excluded else None
        if not model.find(f.all([lawful, beaten]), deadline, premise):
            return None
        if not free or not answer.find(f.negate(model.fix(wrong, free)), deadline):
            number = model.values(f.substitute(differences, source.choices)).index(1)
            old, new = f.substitute(spelled[number][:2], source.choices)
            return Failure(goals[number], Goal(old, new), model, source, target, beaten)
        choice, count = dict(zip(free, answer.constants(free), strict=True)), len(tries)
        for guess in _guesses(f, choice, source.values, targets, model):
            tries[f.substitute([wrong], guess)[0]] = None
        if len(tries) == count:
            break
    raise OutOfTimeError


def _guesses(
    f: Formulas,
    choice: dict[Node, Node],
    values: Sequence[Node],
    results: Sequence[Node],
    model: Model,
) -> Iterator[dict[Node, Node]]:
    """A choice that meets one case, and forms of it that may meet many: where it is some value
    that the target has, or is a constant away from the target's result."""
    yield choice
    values = [each for each in values if each in choice]
    if not values:
        return
    nodes = [*(node for node in walk(results) if node.op is not ops.CONST), *results]
    constants = dict(zip(nodes, model.constants(nodes), strict=True))
    for order in (nodes, nodes[::-1]):
        having = {constants[node]: f.make(ops.FREEZE, node.type, [node]) for node in order}
        yield choice | {each: having.get(choice[each], choice[each]) for each in values}
    for each, result in zip(
        values[:2] * len(results), [r for r in results for _ in values[:2]], strict=True
    ):
        if (
            each.type == result.type
            and not each.type.is_float
            and constants[result].op is ops.CONST
        ):
            offset = choice[each].attr - constants[result].attr
            yield choice | {each: f.apply(ops.ADD, f.make(ops.FREEZE, each.type, [result]), offset)}

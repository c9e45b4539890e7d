"""From two finished runs to a verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lanefold.checker import memory
from lanefold.checker.describe import Observation, describe
from lanefold.checker.formulas import READ, USE, is_choice
from lanefold.checker.instances import Inputs, TooLargeError
from lanefold.checker.memory import OBJECT, Memory
from lanefold.checker.result import Result
from lanefold.checker.search import Failure, Goal, search
from lanefold.checker.state import UNMODELLED, State
from lanefold.checker.sweep import Sweep, is_inexact
from lanefold.checker.values import Value
from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.types import Type
from lanefold.llvm.tokens import Ty
from lanefold.proof.refinement import Verdict
from lanefold.proof.solver import OutOfTimeError, clock

# Seconds of processor time for one function or block, and the share of it for a first look at
# each goal that is left, which is when most counterexamples turn up.
TIME_LIMIT = 20.0
_SWEEP_SHARE, _FIRST_LOOK = 0.5, 0.02


class _PartlyUndefError(Exception):
    """It holds for inputs that are wholly undef, but has no proof for those that partly are."""


class Comparison:
    """Collects what can be seen of the two runs, and then decides."""

    def __init__(self, source: State, target: State) -> None:
        self._source, self._target = source, target
        self._context, self._f = source.context, source.f
        self.inputs: dict[str, tuple[Ty, Value]] = {}
        self._goals: list[Goal] = []
        self._observed: dict[str, Observation] = {}

    def values(self, label: str, type: Ty, source: Value, target: Value, path: Node) -> None:
        """The target's value must refine the source's, if the path is taken."""
        f = self._f
        self._observed[label] = Observation(type, source, target)
        for old, new in zip(source, target, strict=True):
            self._goals.append(Goal(f.guard(path, old.bits), f.guard(path, new.bits), label))
            if old.object and new.object and old.object is not new.object:
                # Null may stand for any pointer that equals it.
                matters = f.all(
                    [path, f.apply(ops.NE, old.bits, 0), f.negate(f.is_undefined(old.bits))]
                )
                self._goals.append(Goal(f.guard(matters, old.object), new.object, label))

    def memories(self, when: str, source: Memory, target: Memory, path: Node) -> None:
        for old, new in zip(source, target, strict=True):
            self._goals.append(
                Goal(self._f.guard(path, old), self._f.guard(path, new), f"the memory {when}")
            )

    def decide(self, name: str, time_limit: float) -> Result:
        f, start = self._f, clock()
        source, target = self._source.undefined, self._target.undefined
        # A condition that both sides have is no goal, but the choices in it are spent.
        new = (Goal(f.false, each, why) for each, why in target.items() if each not in source)
        goals = [*new, *self._goals]
        if all(goal.source is goal.target for goal in goals):
            return Result(name, Verdict.PROVED)
        both = [Goal(f.false, each, why) for each, why in target.items() if each in source]
        removed = [Goal(each, f.false, why) for each, why in source.items() if each not in target]
        goals, both, removed = map(self._steadied, (goals, both, removed))
        near = [*self._context.facts, *(goal.source for goal in removed)]
        excluded = [*near, *(goal.target for goal in both)]
        deadline = start + _SWEEP_SHARE * time_limit
        sweep = Sweep(
            self._context, goals, [near, excluded], (g.target for g in goals + both), deadline
        )

        # The values come first, since what may be undefined is mostly made of them.
        proved, left, twins = list(both), list[Goal](), {g.label: g.source for g in removed}
        for goal in sorted(goals, key=lambda each: each.source is f.false):
            is_plane, twin = not goal.source.type.lanes, twins.get(goal.label)
            if (twin and sweep.proves(twin, goal.target, is_goal=False)) or sweep.proves(*goal[:2]):
                proved.append(goal)
            else:
                for each in self._bytes(goal) if is_plane else [goal]:
                    is_proved = is_plane and not self._is_probe(each) and sweep.proves(*each[:2])
                    (proved if is_proved else left).append(each)
        left.sort(key=lambda each: each.source is not f.false)
        return self._settle(name, list(self._groups(left, proved)), excluded, start, time_limit)

    def _steadied(self, goals: Sequence[Goal]) -> list[Goal]:
        """Inputs that the source cannot bear to be undef are taken not to be."""
        f = self._f
        inputs = (n for n in self._source.steady if n.op is USE or memory.reads_input(f, n))
        roots = f.substitute(
            [n for goal in goals for n in goal[:2]], {n: f.steady(n) for n in inputs}
        )
        return [Goal(roots[2 * i], roots[2 * i + 1], goal.label) for i, goal in enumerate(goals)]

    def _probes(self) -> list[tuple[Node, Node]]:
        return [
            (self._f.variable(OBJECT, ("probe", i)), self._f.variable(Type(64), ("probe", i)))
            for i in range(2)
        ]

    def _is_probe(self, goal: Goal) -> bool:
        (place,) = self._observed[goal.label].source
        return (place.object, place.bits) in self._probes()

    def _bytes(self, goal: Goal) -> Iterator[Goal]:
        """A goal for each byte that either side wrote, outside its private objects."""
        f, stores = self._f, memory.differing_stores(goal.source, goal.target)
        written = (place for each in stores for place in memory.places_of(f, each))
        places = [p for p in dict.fromkeys(written) if memory.is_private(f, p[0]) is not f.true]
        if any(map(is_choice, walk(node for place in places for node in place))):
            places = self._probes()  # Each side would have its own idea of such an address.
        for object, address in places:
            old, new = memory.compared(f, goal.source, goal.target, object, address)
            old = f.taint(f.guard(f.negate(memory.is_private(f, object)), old), [address])
            label = f"{goal.label} ({len(self._observed)})"
            self._observed[label] = Observation(None, [memory.Scalar(address, object)], [])
            yield Goal(old, new, label)

    def _groups(self, left: Sequence[Goal], proved: Sequence[Goal]) -> Iterator[list[Goal]]:
        """The goals that are left, each with all that a choice of the source's ties to it."""
        under: dict[Node, frozenset[Node]] = {}

        def choices_of(goal: Goal) -> frozenset[Node]:
            for node in walk([goal.source], under):
                own = frozenset([node] * is_choice(node))
                under[node] = own.union(*(under[arg] for arg in node.args))
            return under[goal.source]

        choices = {goal: choices_of(goal) for goal in left}
        if any(choices.values()):
            bytewise = (b for g in proved for b in ([g] if g.source.type.lanes else self._bytes(g)))
            choices |= {goal: choices_of(goal) for goal in bytewise}
        for first in left:
            if first in choices:
                group, tied = [first], choices.pop(first)
                while more := [goal for goal, own in choices.items() if own & tied]:
                    group += more
                    tied = tied.union(*map(choices.pop, more))
                yield group

    def _settle(
        self, name: str, groups: list[list[Goal]], excluded: list[Node], start: float, limit: float
    ) -> Result:
        undecided: dict[int, Result] = {}
        for share in (_FIRST_LOOK, 1):
            slow = []
            for group in groups:
                try:
                    deadline = min(clock() + share * limit, start + limit)
                    if failure := self._failure(group, excluded, deadline):
                        return self._refuted(name, failure)
                except OutOfTimeError:
                    slow.append(group)
                except TooLargeError:
                    undecided[0] = Result(name, Verdict.TESTED, "it is too large for the solver")
                except _PartlyUndefError:
                    reason = (
                        "there is no proof for inputs that are undef in only some of their bits"
                    )
                    undecided[0] = Result(name, Verdict.TESTED, reason)
                except UnsupportedError as error:
                    undecided[1] = Result(name, Verdict.UNSUPPORTED, str(error))
            groups = slow
        if groups:
            undecided[0] = Result(name, Verdict.TESTED, f"no proof within {limit:g} s")
        return undecided[max(undecided)] if undecided else Result(name, Verdict.PROVED)

    def _failure(self, goals: list[Goal], excluded: list[Node], deadline: float) -> Failure | None:
        f, targets = self._f, list(walk(goal.target for goal in goals))
        if clock() > deadline:
            raise OutOfTimeError
        if any(map(is_inexact, targets)):
            raise UnsupportedError("it depends on what fast-math may approximate")
        failure = search(f, goals, excluded, Inputs.VALUES, deadline)
        if not failure and any(node.op in (USE, READ) for node in targets):
            if not search(f, goals, excluded, Inputs.SETS, deadline):
                return None
            if not (failure := search(f, goals, excluded, Inputs.WHOLE, deadline)):
                raise _PartlyUndefError
        if not failure:
            return None
        doubts = list(self._context.doubts)
        if failure.goal.label.startswith(UNMODELLED):
            doubts.append(failure.goal.label)
        if any(map(is_inexact, walk([*(goal.source for goal in goals), *excluded]))):
            doubts.append("it depends on what fast-math may approximate")
        if doubts:
            raise UnsupportedError(doubts[0])
        if typical := self._context.typical:
            excluded = [*(e for e in excluded if e not in typical), *map(f.negate, typical)]
            if not search(f, goals, excluded, failure.target.world.inputs, deadline):
                raise UnsupportedError(" or ".join(dict.fromkeys(typical.values())))
        return failure

    def _refuted(self, name: str, failure: Failure) -> Result:
        label = failure.goal.label
        reason, example = describe(self._source, failure, self.inputs, self._observed.get(label))
        return Result(name, Verdict.REFUTED, reason, example)

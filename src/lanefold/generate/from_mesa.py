"""Makes one recipe of a rule in Mesa's syntax, for all the bit sizes at which it can match."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from lanefold.generate.recipe import (
    CONST,
    SHUFFLES,
    Check,
    HostOp,
    Kind,
    Recipe,
    Shape,
    Step,
    Test,
    are_constants,
    as_tests,
)
from lanefold.ir.graph import Graph
from lanefold.ir.ops import FAST, NO_FLAGS
from lanefold.ir.terms import Value, Variable, build
from lanefold.ir.types import Number, float_pattern
from lanefold.nir import reading
from lanefold.nir.opcode import Opcode
from lanefold.nir.sizes import Part, Size
from lanefold.nir.sizing import Sizing, lane_mask
from lanefold.nir.syntax import Expression, Literal, Name


@functools.cache
def _host_op(opcode: Opcode) -> HostOp:
    return HostOp(opcode.name, len(opcode.operands), opcode.commutative)


@functools.cache
def _float_patterns(text: str) -> tuple[int, ...]:
    """By its text, since 0.0 equals -0.0."""
    return tuple([float_pattern(float(text), bits) for bits in (16, 32, 64)])


def _literal(value: bool | int | float, shape: Shape) -> Step:
    if isinstance(value, float):
        return Step(Kind.FLOAT_LITERAL, shape, CONST, data=_float_patterns(repr(value)))
    return Step(Kind.LITERAL, shape, CONST, data=((-1 if value is True else value) % 2**64,))


def _kind(kind: str) -> str:
    return "u" if kind == "b" else kind


class _Steps:
    def __init__(self, sizing: Sizing) -> None:
        self._rule, self._reading = sizing.rule, sizing.reading
        self._sizes: dict[Size, Shape] = {}
        self._variables: dict[str, int] = {}
        self._built: dict[Step, int] = {}
        self.steps: list[Step] = []
        self.places: dict[Part, int] = {}
        self.lenders = [0]

    def _size(self, size: Size) -> Shape:
        """The first step of a size chooses it, and the others follow that one."""
        if size in self._sizes:
            return self._sizes[size]
        if len(choices := size.choices) == 1:
            return self._sizes.setdefault(size, Shape(choices[0]))
        self._sizes[size] = Shape(like=len(self.steps))
        return Shape(choices=sum(choices))

    def _shape(self, part: Part, lanes: int) -> Shape:
        shape = self._size(part.size)
        return shape._replace(lanes=lanes) if lanes else shape

    def _lanes(self, part: Part) -> tuple[int, tuple[int, ...]]:
        """Those of a part, and the shuffle through which its user reads them."""
        tree, lanes = part.tree, part.lanes
        if not self._reading.has_fixed_lanes:
            return 0, ()
        if isinstance(tree, Literal):
            return lanes, ()
        if isinstance(tree, Name):
            lanes = self._rule.sized.lanes[tree.name]
        elif part.opcode:
            lanes = part.opcode.lanes(lanes)
        return lanes, lane_mask(lanes, tree.swizzle, part.lanes)

    def match(self, part: Part) -> int:
        tree, steps, (lanes, mask) = part.tree, self.steps, self._lanes(part)
        self.places[part] = len(steps)
        if mask:
            shape = self._shape(part, len(mask))
            steps.append(Step(Kind.OPERATION, shape, SHUFFLES[1], (len(steps) + 1,), mask))
        place, shape = len(steps), self._shape(part, lanes)
        if isinstance(tree, Literal):
            steps.append(_literal(tree.value, shape))
        elif isinstance(tree, Expression):
            assert part.opcode
            steps.append(Step(Kind.OPERATION, shape))
            if place and any(source.kind == "f" for source in part.sources):
                self.lenders.append(place)
            sources, flags = tuple(map(self.match, part.sources)), self._rule.flags_of(part)
            steps[place] = Step(Kind.OPERATION, shape, _host_op(part.opcode), sources, (), flags)
        elif (first := self._variables.setdefault(tree.name, place)) != place:
            steps.append(Step(Kind.REPEAT, shape, sources=(first,)))
        else:
            is_constant = tree.name in self._reading.constants
            steps.append(Step(Kind.CONSTANT if is_constant else Kind.VARIABLE, shape))
        return self.places[part]

    def build(self, part: Part) -> int:
        tree, (lanes, mask) = part.tree, self._lanes(part)
        if isinstance(tree, Name):
            place = self._variables[tree.name]
        elif isinstance(tree, Literal):
            place = self._add(_literal(tree.value, self._shape(part, lanes)))
        else:
            assert part.opcode
            op, sources = _host_op(part.opcode), tuple(map(self.build, part.sources))
            flags = NO_FLAGS if tree.exact else FAST
            place = self._add(
                Step(Kind.OPERATION, self._shape(part, lanes), op, sources, (), flags)
            )
        if not mask:
            return place
        shape = self._shape(part, len(mask))
        return self._add(Step(Kind.OPERATION, shape, SHUFFLES[1], (place,), mask))

    def _add(self, step: Step) -> int:
        if step not in self._built:
            self._built[step] = len(self.steps)
            self.steps.append(step)
        return self._built[step]

    def constant(self, part: Part) -> int:
        """Where the value of a part is if it is a constant, which no swizzle changes."""
        tree = part.tree
        return self._variables[tree.name] if isinstance(tree, Name) else self.places[part]


class MesaRecipes:
    """Translates each helper once for each type at which it is used."""

    def __init__(self) -> None:
        self._tests: dict[tuple[object, ...], tuple[Test, ...]] = {}

    def recipe(self, sizings: Sequence[Sizing]) -> Recipe:
        first = sizings[0]
        found = _Steps(first)
        found.match(first.rule.sized.search)
        matched, checks = len(found.steps), []
        for test in first.reading.tests:
            typings = dict.fromkeys(tuple([s.number(*r) for r in test.read]) for s in sizings)
            tests = [each for numbers in typings for each in self._test(test, numbers)]
            inputs = tuple([found.constant(part) for part, _ in test.read])
            subjects, kind = (found.places[test.subject],), _kind(test.read[0][1])
            is_decided = len(tests) == len(typings) and are_constants(found.steps, inputs)
            question = "" if is_decided else test.helper
            checks.append(Check(question, kind, subjects, tuple(tests), inputs))
        for helper, part in first.reading.questions:
            checks.append(Check(helper, _kind(part.kind), (found.places[part],)))
        result = found.build(first.rule.sized.replace)
        steps = found.steps
        return Recipe(steps[:matched], checks, steps[matched:], result, tuple(found.lenders))

    def _test(self, test: reading.Test, numbers: tuple[Number, ...]) -> tuple[Test, ...]:
        key = test.helper, test.subject.opcode, numbers
        if key not in self._tests:
            graph = Graph()
            nodes = [graph.variable(each.type(), place) for place, each in enumerate(numbers)]
            values = {Variable("x"): value for value in map(Value, nodes, numbers)}
            self._tests[key] = as_tests(build(test.holds(*values), values).node, nodes)
        return self._tests[key]

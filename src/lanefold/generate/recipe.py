"""A rule as the C matcher wants it, whatever its syntax. `c/tables.h` explains the fields."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from lanefold.ir import ops
from lanefold.ir.definitions import lower
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import NO_FLAGS, Flag, Op

MOST = 16  # LANEFOLD_MOST: the sources of an instruction, and the lanes of a shuffle.

# `c/evaluate.c` has the other primitives, and so needs no mathematical library.
_LEFT_TO_THE_HOST = {
    *(ops.CONST, ops.POISON, *ops.INPUTS, ops.LOOKUP, ops.SHUFFLE, ops.PERMUTE),
    *(ops.FREEZE, ops.FREM, ops.FMA, ops.SQRT, *ops.TRANSCENDENTALS),
}
EVALUATED = {op.name: op for op in ops.PRIMITIVES if op not in _LEFT_TO_THE_HOST}

Kind = IntEnum(
    "Kind",
    "VARIABLE CONSTANT REPEAT LITERAL FLOAT_LITERAL OPERATION ZERO_EXTENSION SIGN_EXTENSION",
    start=0,
)
CONSTANTS = Kind.CONSTANT, Kind.LITERAL, Kind.FLOAT_LITERAL
Typing = IntEnum("Typing", "UNTYPED INTEGER FLOAT", start=0)


class HostOp(NamedTuple):
    name: str
    source_count: int = 0
    commutative: bool = False
    meaning: Op | None = None


OPAQUE, CONST = HostOp(""), HostOp("const")
SHUFFLES = {1: HostOp("shuffle", 1), 2: HostOp("shuffle2", 2)}


class Shape(NamedTuple):
    bits: int = 0
    choices: int = 0
    like: int = 0
    lanes: int = 0
    typing: Typing = Typing.UNTYPED


class Step(NamedTuple):
    """An `lf_part`. `data` has a literal's patterns, a shuffle's lanes, or an input's number."""

    kind: Kind
    shape: Shape
    op: HostOp = OPAQUE
    sources: tuple[int, ...] = ()
    data: tuple[int, ...] = ()
    flags: Flag = NO_FLAGS


Test: TypeAlias = tuple[Step, ...]


class Check(NamedTuple):
    """It has no `question` if its tests always decide."""

    question: str
    kind: str
    subjects: tuple[int, ...]
    tests: tuple[Test, ...] = ()
    inputs: tuple[int, ...] = ()


class Recipe(NamedTuple):
    """The pattern has users before sources, and the replacement sources before users.

    Their steps are numbered together.
    """

    pattern: Sequence[Step]
    checks: Sequence[Check]
    replacement: Sequence[Step]
    result: int
    lenders: tuple[int, ...] = ()


def are_constants(steps: Sequence[Step], places: Iterable[int]) -> bool:
    return all(steps[place].kind in CONSTANTS for place in places)


def as_tests(condition: Node, inputs: Sequence[Node]) -> tuple[Test, ...]:
    """The steps that decide a condition on constants; or no test, if C cannot."""
    places: dict[Node, int] = {}
    steps = []
    for node in walk(lower([condition])):
        shape, sources = Shape(node.type.bits), tuple([places[arg] for arg in node.args])
        is_lanewise = all(arg.type.lanes == node.type.lanes for arg in node.args)
        if node.type.bits > 64 or not is_lanewise:
            return ()
        if node in inputs:
            steps.append(Step(Kind.VARIABLE, shape, data=(inputs.index(node),)))
        elif node.constant is not None:
            steps.append(Step(Kind.LITERAL, shape, CONST, data=(node.constant,)))
        elif EVALUATED.get(node.op.name) is node.op:
            steps.append(Step(Kind.OPERATION, shape, HostOp(node.op.name), sources))
        else:
            return ()
        places[node] = len(places)
    return (tuple(steps),)

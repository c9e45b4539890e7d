"""A kernel as loop nests over scalar graphs: what tracing makes and code generation takes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node, walk
from lanefold.ir.ops import Op
from lanefold.ir.types import Type


class Role(Enum):
    ARGUMENT = auto()  # The caller's array, with any strides. It is only read.
    RESULT = auto()  # The caller's array, with any strides. It overlaps no argument.
    TEMPORARY = auto()  # Uninitialized C-contiguous memory, for the length of a call.
    CONSTANT = auto()  # C-contiguous `contents` that are compiled in.
    VIEW = auto()  # The memory of `base`, from its first element on, in another shape.


@dataclass(eq=False)
class Buffer:
    """An array in memory. `shape` and `strides` (in bytes) are i64 nodes of the variables.

    A bool is loaded and stored as an i8. An extent that is compiled in is a constant node.
    """

    name: str
    role: Role
    dtype: np.dtype[Any]
    shape: tuple[Node, ...]
    strides: tuple[Node, ...]
    contents: bytes | None = None
    base: Buffer | None = None

    @property
    def element(self) -> Type:
        return Type(8 * self.dtype.itemsize, 1, self.dtype.kind == "f")

    @property
    def owner(self) -> Buffer:
        """The buffer whose memory this is."""
        return self.base.owner if self.base else self

    def __str__(self) -> str:
        return self.name


class Extent(NamedTuple):
    """The attribute of an i64 variable: an extent of the argument of this name."""

    array: str
    axis: int
    kind: str = "shape"

    def __str__(self) -> str:
        return f"{self.array}.{self.kind}[{self.axis}]"


class Stride(NamedTuple):
    """The attribute of an i64 variable: a stride of the argument or result of this name."""

    array: str
    axis: int
    kind: str = "strides"

    def __str__(self) -> str:
        return f"{self.array}.{self.kind}[{self.axis}]"


@dataclass(eq=False)
class Scalar:
    """The attribute of a variable: an argument passed by value. A bool is an i8 of 0 or 1."""

    name: str
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return self.name


class Subscript(NamedTuple):
    """An index along one axis: `offset + base + sum(step * loop)` over (loop, step) `steps`.

    `base` is an i64 node of the variables, with no constant term, so that neighbouring elements
    differ only in `offset`. Loops are numbered by their place in `Nest.extents`.
    """

    offset: int = 0
    steps: tuple[tuple[int, int], ...] = ()
    base: Node | None = None

    def __str__(self) -> str:
        terms = [f"{'' if step == 1 else step}i{loop}" for loop, step in self.steps]
        terms += [f"%{self.base.id}"] if self.base else []
        return "+".join([*terms, str(self.offset)] if self.offset or not terms else terms)


class Access(NamedTuple):
    """An element of a buffer; the attribute of a load. It is in bounds at every iteration."""

    buffer: Buffer
    subscripts: tuple[Subscript, ...]

    @property
    def loops(self) -> set[int]:
        """Those that move it."""
        return {loop for each in self.subscripts for loop, _ in each.steps}

    def __str__(self) -> str:
        return f"{self.buffer}[{', '.join(map(str, self.subscripts))}]"


class Line(NamedTuple):
    """The source of a run-time `Table`: the elements from `start` on along `axis`.

    `start` depends on no loop.
    """

    start: Access
    axis: int

    def __str__(self) -> str:
        return str(self.start.buffer)


class Store(NamedTuple):
    """`access = value`, or `access = combine(access, value)`.

    `combine` is one of ADD, UMIN, UMAX, SMIN, SMAX, AND, OR, XOR and FADD. An earlier nest has
    then given the element its first value, and the access need not depend on every loop.
    """

    access: Access
    value: Node
    combine: Op | None = None


@dataclass
class Nest:
    """Loops from 0 to each of `extents`, which may be 0, around `stores`.

    Iterations may run in any order, so a nest loads nothing from a buffer that it stores to, and
    two stores that do not combine never write one element. Either all its stores combine or none
    does; if they do, all depend on the same loops. Short axes, such as channels and taps, are
    unrolled and have no loop. Values are never poison.
    """

    extents: tuple[Node, ...]
    stores: list[Store]


@dataclass
class Check:
    """Stops the kernel if `failed`, an i1, is true at any iteration: NumPy would raise there."""

    extents: tuple[Node, ...]
    failed: Node
    reason: str


@dataclass
class Program:
    """`steps` run in order, and only if every i1 of `guards` is true. Some guards keep the result
    right, and others (`layouts.py`) only ask for another compilation where that would be faster.

    `parameters` are in the order of the function's own. No check follows a write to a result.
    """

    name: str
    graph: Graph
    parameters: list[Buffer | Scalar]
    results: list[Buffer]
    temporaries: list[Buffer]
    guards: list[Node]
    steps: list[Nest | Check]


def reads_of(step: Nest | Check) -> Iterator[Access | Line]:
    """Its loads, and the sources of its run-time tables."""
    values = [step.failed] if isinstance(step, Check) else [each.value for each in step.stores]
    for node in walk(values):
        if node.op is ops.LOAD:
            yield node.attr
        elif node.op is ops.LOOKUP and node.attr.source:
            yield node.attr.source

"""What the selector is asked for, and what it answers: one step of a loop along a row.

A step computes a run of neighbouring *positions*. Its input graph is scalar, for one position.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Node, transform, walk
from lanefold.ir.ops import Op


@dataclass(eq=False)
class Stream:
    """Rows of contiguous elements of `size` bytes.

    The next position is `step` elements on, and the next row of positions `row_step` rows down.
    Position 0 may touch the elements from 0 to `last`.
    """

    name: str
    size: int
    step: int
    row_step: int
    last: int = 0

    @property
    def pitch(self) -> int:
        """The bytes from one position to the next."""
        return self.step * self.size

    def hull(self, positions: int) -> tuple[int, int]:
        """The bytes of a row that a step may touch, as a half-open interval."""
        travel = self.step * (positions - 1)
        return min(travel, 0) * self.size, (self.last + 1 + max(travel, 0)) * self.size


class Cell(NamedTuple):
    """An element, relative to the current position; the attribute of a scalar load."""

    stream: Stream
    row: int
    column: int

    def __str__(self) -> str:
        return f"{self.stream.name}[{self.row}, {self.column}]"


class Window(NamedTuple):
    """Bytes from `start` on, relative to the step's position 0; the attribute of a vector load."""

    stream: Stream
    row: int
    start: int
    unit: str = "bytes"  # Or else it would equal the cell with the same numbers.

    def __str__(self) -> str:
        return f"{self.stream.name}[{self.row}]+{self.start}"


def window_of(place: Cell | Window, positions: int = 0) -> Window:
    """Where a load or a store starts, that many positions further along."""
    stream = place.stream
    start = place.start if isinstance(place, Window) else place.column * stream.size
    return Window(stream, place.row, start + positions * stream.pitch)


def further(roots: Sequence[Node], positions: int) -> list[Node]:
    """The same registers, that many positions further along."""

    def moved(node: Node) -> Node:
        if node.op is not ops.LOAD or not isinstance(place := node.attr, Cell | Window):
            return node
        if not (place.stream.step or place.stream.row_step):
            return node
        return node.graph.node(ops.LOAD, node.type, (), window_of(place, positions))

    return transform(roots, moved)


class Weave(NamedTuple):
    """The attribute of `ops.WEAVE`: which `part` of the step's elements it is, and any `spare`
    channel, whose lanes may hold anything."""

    part: int
    spare: int | None


class Output(NamedTuple):
    """A value and where it goes. With `combine` it is combined with what is there; if its stream
    does not step, that goes for all positions."""

    cell: Cell
    value: Node
    combine: Op | None = None


class Write(NamedTuple):
    window: Window
    register: Node


class Partial(NamedTuple):
    """A register whose lanes are all to be combined into `cell`, shifted up by `shift`."""

    cell: Cell
    register: Node
    combine: Op
    shift: int = 0


class VectorStep(NamedTuple):
    """The selected code for `positions` positions of one row."""

    positions: int
    writes: list[Write]
    partials: list[Partial]

    @property
    def roots(self) -> list[Node]:
        return [each.register for each in self.writes] + [each.register for each in self.partials]

    def partials_of(self, row: int) -> slice:
        """Where a row's are among those of a block of rows."""
        return slice(row * len(self.partials), (row + 1) * len(self.partials))

    def further(self, positions: int) -> VectorStep:
        """The same step, that many positions further along."""
        step = self.replacing(dict(zip(self.roots, further(self.roots, positions), strict=True)))
        writes = [each._replace(window=window_of(each.window, positions)) for each in step.writes]
        return step._replace(writes=writes)

    def replacing(self, roots: Mapping[Node, Node]) -> VectorStep:
        return VectorStep(
            self.positions,
            [each._replace(register=roots[each.register]) for each in self.writes],
            [each._replace(register=roots[each.register]) for each in self.partials],
        )


ACROSS, DOWN = 1, 2


class Variance:
    """In which directions each node varies. One that does in neither is hoisted."""

    def __init__(self) -> None:
        self._known: dict[Node, int] = {}

    def __getitem__(self, root: Node) -> int:
        known = self._known
        if root not in known:
            for node in walk([root], known):
                directions = ACROSS if node.op is ops.WEAVE else 0
                for arg in node.args:
                    directions |= known[arg]
                if node.op is ops.LOAD and isinstance(node.attr, Cell | Window):
                    stream = node.attr.stream
                    directions = bool(stream.step) * ACROSS | bool(stream.row_step) * DOWN
                known[node] = directions
        return known[root]

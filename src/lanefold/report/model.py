"""What a report is about, be it a kernel or a module of LLVM IR."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lanefold.ir.graph import Node
from lanefold.ir.journal import Trial
from lanefold.rewrite.driver import CostModel, Firing

MOST_UNITS = 16  # On a page.


class Place(NamedTuple):
    """`expression` is the text of the operation on that line, if it is known and short."""

    file: str
    line: int
    expression: str = ""

    @property
    def whole_line(self) -> Place:
        return Place(self.file, self.line)


class Finding(NamedTuple):
    """`what` is a sentence whose subject may be the place's line. Backticks mark code."""

    place: Place | None
    what: str
    way_out: str
    is_wrap: bool = False

    def __str__(self) -> str:
        start = f"{self.place.file}:{self.place.line}: " if self.place else ""
        return f"{start}{self.what}\n    {self.way_out}"


class Stage(NamedTuple):
    """The graph after a pass. For each of its `nodes`, operands first, it has those of the stage
    before that it came from, and perhaps a place in the source."""

    name: str
    roots: Sequence[Node]
    nodes: Mapping[Node, Sequence[Node]]
    places: Mapping[Node, Place]
    firings: Sequence[Firing] = ()


class Code(NamedTuple):
    """A line of assembly, and the values that it computes."""

    text: str
    nodes: Sequence[Node]


@dataclass
class Unit:
    """A loop nest, or a block. `stages` has the first graph, and that of each pass that changed
    it. A nest ends in `registers`, which the cheapest of its `trials` gave. A block's
    function has a `symbol` in the assembly."""

    title: str
    source: Mapping[Place, str]
    stages: list[Stage]
    idle: list[str]
    cost: CostModel
    symbol: str = ""
    registers: Stage | None = None
    trials: Sequence[Trial] = ()
    chosen: Trial | None = None
    assembly: Sequence[Code] = ()

    @property
    def last(self) -> Stage:
        return self.registers or self.stages[-1]


@dataclass
class Report:
    """`outputs` are texts by their titles. Costs are in `cost_unit`."""

    title: str
    target: str
    summary: list[str]
    findings: list[Finding]
    units: list[Unit]
    cost_unit: str
    outputs: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n\n".join(["\n".join(self.summary), *map(str, self.findings)])

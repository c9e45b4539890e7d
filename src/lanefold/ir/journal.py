"""What a compilation did, for a report. While no journal is open, nothing is noted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from lanefold.ir.graph import Node
    from lanefold.llvm.syntax import Function
    from lanefold.loops.schedule import Schedule
    from lanefold.opt.view import View
    from lanefold.rewrite.driver import Firing
    from lanefold.select.target import Target
    from lanefold.select.values import Strategy, Vector
    from lanefold.select.vectorize import Selection
    from lanefold.trace.context import Context
    from lanefold.trace.fields import Field


class Site(NamedTuple):
    """An instruction of the user's bytecode."""

    code: CodeType
    offset: int


class Element(NamedTuple):
    """An element of a traced array. It `is_loaded` if an earlier nest has stored the array."""

    field: Field
    node: Node
    operands: Sequence[Node]
    is_loaded: bool


class Snapshot(NamedTuple):
    """A graph after a pass, when `log` had so many firings. A run starts with one of no name."""

    name: str
    roots: Sequence[Node]
    log: list[Firing]
    fired: int


class Trial(NamedTuple):
    """A step in one lane layout. It has no `cycles` if it was dropped half way, as too dear."""

    selection: Selection
    strategy: Strategy
    cycles: float | None
    vectors: Mapping[Node, Vector]


class Visit(NamedTuple):
    """A block of LLVM IR, whose passes write to `log`."""

    function: Function
    label: str
    view: View
    target: Target
    log: list[Firing]


@dataclass
class Journal:
    """`rebuilt` has each node that got other operands, those operands, and the new node.
    `pieces` has the elements that make up each part of an array, operands first.
    `spelled` has the node of each line of LLVM IR, by the name of its function and its text."""

    rebuilt: list[tuple[Node, Sequence[Node], Node]] = field(default_factory=list)
    context: Context | None = None
    sites: dict[Field, Site | None] = field(default_factory=dict)
    pieces: list[list[Element]] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    selections: dict[Schedule, Selection] = field(default_factory=dict)
    spelled: dict[tuple[str, str], Node] = field(default_factory=dict)
    visits: list[Visit] = field(default_factory=list)


_OPEN: ContextVar[Journal | None] = ContextVar("journal", default=None)
open_journal: Callable[[], Journal | None] = _OPEN.get


@contextmanager
def recording() -> Iterator[Journal]:
    token = _OPEN.set(journal := Journal())
    try:
        yield journal
    finally:
        _OPEN.reset(token)


def noted(name: str, roots: list[Node], log: list[Firing]) -> list[Node]:
    """`roots`, which are what the pass of this name made."""
    if journal := open_journal():
        journal.snapshots.append(Snapshot(name, roots, log, len(log)))
    return roots

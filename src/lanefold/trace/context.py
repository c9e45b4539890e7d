"""The state of the trace in progress, and how it refuses."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from lanefold.errors import UnsupportedError
from lanefold.ir.graph import Graph, Node
from lanefold.ir.journal import Site
from lanefold.trace.sizes import Sizes

if TYPE_CHECKING:
    from lanefold.trace.fields import Field

ELSEWHERE = "Do it outside the jitted function; docs/numpy.md lists what is supported."
# The globals of the user's functions have this key while they are traced.
TRACED = "__lanefold_traced__"


class ArgumentWrittenError(UnsupportedError):
    """A program only reads its arguments, so the caller must trace it on a copy of this one."""

    argument: str


class Place(NamedTuple):
    file: str
    line: int

    def error(self, cause: str, way_out: str = ELSEWHERE) -> UnsupportedError:
        source = linecache.getline(self.file, self.line).strip()
        quoted = f"    {source}\n" if source else ""
        return UnsupportedError(f"{self.file}:{self.line}: {cause}\n{quoted}{way_out}")


@dataclass
class Context:
    """`examples` has the bits of each scalar argument's variable. `checks` are the bool fields in
    which a true element makes NumPy raise, with the reason."""

    definition: Place
    fastmath: bool
    sizes: Sizes = field(default_factory=lambda: Sizes(Graph()))
    examples: dict[Node, int] = field(default_factory=dict)
    checks: list[tuple[Field, str]] = field(default_factory=list)
    views: dict[Any, Any] = field(default_factory=dict)
    masks: dict[Any, Field] = field(default_factory=dict)
    fields: int = 0
    refusal: UnsupportedError | None = None

    def place(self, frames: Iterable[tuple[FrameType, int]]) -> Place:
        """The first of these frames that is the user's."""
        ours = (Place(f.f_code.co_filename, line) for f, line in frames if TRACED in f.f_globals)
        return next(ours, self.definition)


CURRENT: ContextVar[Context] = ContextVar("trace")
current = CURRENT.get


def sizes() -> Sizes:
    return current().sizes


def graph() -> Graph:
    return current().sizes.graph


def _users_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame and TRACED not in frame.f_globals:
        frame = frame.f_back
    return frame


def here() -> Place:
    """The line of the user's code that is running."""
    frame = _users_frame()
    return current().place([(frame, frame.f_lineno)] if frame else [])


def site() -> Site | None:
    """The instruction of the user's code that is running."""
    frame = _users_frame()
    return Site(frame.f_code, frame.f_lasti) if frame else None


def refuse(cause: str, way_out: str = ELSEWHERE) -> NoReturn:
    """The refusal is kept, so that an `except` in the user's code cannot hide it."""
    error = here().error(cause, way_out)
    current().refusal = current().refusal or error
    raise error


def refuse_to_write(owner: str, argument: str | None) -> NoReturn:
    error = here().error(
        f"writing into {owner} cannot be compiled",
        "Write into a .copy() and return it; the call's own out= puts a result in place.",
    )
    if argument:
        error = ArgumentWrittenError(*error.args)
        error.argument = argument
    current().refusal = current().refusal or error
    raise error


def need_approximation(what: str) -> None:
    if not current().fastmath:
        refuse(
            f"{what} cannot match NumPy's bits, which depend on the math library",
            "Pass fastmath=True to accept an error in the last bits, which docs/numpy.md bounds. "
            "For 8- or 16-bit input, a table of it is exact.",
        )


def need_fastmath(what: str) -> None:
    if not current().fastmath:
        refuse(
            f"{what} cannot match NumPy's bits, which depend on the order of its operations",
            "Pass fastmath=True to accept another order, or write out the terms.",
        )

"""What tracing hands to the runtime."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from lanefold.loops.program import Program
from lanefold.trace.captures import Captures


@dataclass
class Trace:
    """A function as a program.

    `hidden` has the captured arrays that follow the arguments in `program.parameters`, by name.
    `returns_tuple` tells `(a,)` from `a`. `scalar_results` says, for each of `program.results`,
    whether NumPy returns it as a scalar rather than as a 0-d array.
    """

    program: Program
    hidden: dict[str, NDArray[Any]]
    captures: Captures
    returns_tuple: bool
    scalar_results: tuple[bool, ...]

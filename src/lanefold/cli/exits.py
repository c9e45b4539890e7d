"""Exit statuses, and how a command reports bad input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import typer

from lanefold.errors import Error

REFUTED, BAD_INPUT, UNDECIDED = 1, 2, 3


def status_of(verdicts: Iterable[str]) -> int:
    """0 if all are proved, be it under the freedoms that they name."""
    doubts = set(verdicts) - {"proved", "inexact"}
    return REFUTED if "refuted" in doubts else UNDECIDED if doubts else 0


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        typer.echo(error, err=True)
        raise typer.Exit(BAD_INPUT) from None

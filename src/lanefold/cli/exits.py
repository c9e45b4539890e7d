"""Exit statuses, and how a command reports bad input."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from lanefold.errors import Error

REFUTED, BAD_INPUT, UNDECIDED = 1, 2, 3


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        typer.echo(error, err=True)
        raise typer.Exit(BAD_INPUT) from None

"""Exit statuses, and how a command reports bad input."""

import errno
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import typer

from lanefold.errors import Error

REFUTED, BAD_INPUT, UNDECIDED = 1, 2, 3
PIPE_CLOSED = 128 + signal.SIGPIPE  # As a shell reports it for any other program.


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
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC):
            raise
        # What could not be written would be tried again as Python ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:
            raise typer.Exit(PIPE_CLOSED) from None
        typer.echo(f"cannot write: {error.strerror}", err=True)
        raise typer.Exit(BAD_INPUT) from None

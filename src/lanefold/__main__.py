"""Runs the `lanefold` command in a child process, so that Ctrl-C always ends it.

Python hears a signal only between bytecodes, and Bitwuzla may go for minutes without one, holding
the GIL. A finalizer or a user's file may also swallow the exception. So the child has a moment to
unwind, which removes unfinished files and restores the terminal, and is then killed.
"""

import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from lanefold.processes import end_with

_INTERRUPTED = 128 + signal.SIGINT
_SECONDS_TO_UNWIND = 1


def _unwind(*_: object) -> NoReturn:
    signal.signal(signal.SIGINT, _ignore)  # It comes from the terminal, and from the parent.
    sys.unraisablehook = _ignore
    raise KeyboardInterrupt


def _ignore(*_: object) -> None:
    pass


def _command() -> NoReturn:
    from lanefold.cli.main import app

    sys.exit(app(prog_name="lanefold"))


def _run() -> NoReturn:
    try:
        signal.signal(signal.SIGINT, _unwind)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        _command()
    finally:
        # Whatever the exception has become: ctypes and extension modules turn it into others.
        if signal.signal(signal.SIGINT, _ignore) is _ignore:
            os._exit(_INTERRUPTED)


def _watch(child: int) -> NoReturn:
    """Ends as the child does."""

    def send(number: int, _: object = None) -> None:
        with suppress(ProcessLookupError):
            os.kill(child, number)

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, _ignore)
        signal.signal(signal.SIGALRM, lambda *_: send(signal.SIGKILL))
        signal.alarm(_SECONDS_TO_UNWIND)
        send(signal.SIGINT)

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, send)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if signal.getsignal(signal.SIGINT) is _ignore:
        status = _INTERRUPTED
    elif status < 0:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status if status >= 0 else 128 - status)


def main() -> NoReturn:
    parent = os.getpid()
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # A script's job in the background.
        _command()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it is ignored, no child can be waited for.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # Until each has its handler.
    if child := os.fork():
        _watch(child)
    end_with(parent)
    _run()


if __name__ == "__main__":
    main()

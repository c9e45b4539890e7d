"""Work in a child process: for another core, or since LLVM ends the process on some bad input."""

import faulthandler
import gc
import os
import pickle
import re
import resource
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, NoReturn, TypeVar, cast

from llvmlite.binding import ffi

from lanefold.errors import Error
from lanefold.processes import end_with, uninterrupted

T = TypeVar("T")


class CrashError(Error):
    """LLVM ended the child. The message is what it said, or else the signal."""


def in_child(work: Callable[[], T]) -> T:
    """What `work` returns or raises. LLVM's warnings go on to standard error."""
    with started(work) as result:
        return result()


@contextmanager
def started(work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Gives a function that waits for the child, as `in_child` does. Leaving sooner ends it."""
    with ExitStack() as stack:
        answer, log = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        parent = os.getpid()
        with uninterrupted():
            # With the lock held, no other thread is inside LLVM, and the child needs nothing else.
            # So the warnings of Python and of JAX about forking with threads do not apply.
            with ffi.lib._lock, warnings.catch_warnings(action="ignore"):
                child = os.fork()
            if not child:
                _serve(work, answer, log, parent)
            stack.callback(_end, child)

        def result() -> T:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            return cast(T, _outcome(status, answer, log))

        yield result


def _end(child: int) -> None:
    with suppress(ChildProcessError):  # It has been waited for.
        if not os.waitpid(child, os.WNOHANG)[0]:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _outcome(status: int, answer: IO[bytes], log: IO[bytes]) -> object:
    log.seek(0)
    said = log.read().decode(errors="replace")
    if status:
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        cause = re.sub(r"(?m)^(LLVM ERROR|error): ", "", said).strip()
        cause = "\n".join(dict.fromkeys(cause.split("\n")))  # It repeats its warnings.
        raise CrashError(cause or f"it crashed ({ending})")
    answer.seek(0)
    result = pickle.load(answer)
    if isinstance(result, Exception):
        raise result
    sys.stderr.write(said)
    return result


def _serve(work: Callable[[], object], answer: IO[bytes], log: IO[bytes], parent: int) -> NoReturn:
    try:
        end_with(parent)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C ends.
        faulthandler.disable()
        gc.freeze()  # The parent's garbage may own memory on a GPU, which a child cannot free.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.dup2(log.fileno(), 2)
        try:
            result = work()
        except Exception as error:
            result = error
        pickle.dump(result, answer)
        answer.flush()
        os._exit(0)
    finally:
        os._exit(1)

"""Judges rules on all cores.

Rules hold closures, which do not pickle, so a worker gets packed claims. It is a new interpreter
that runs this module: unlike `multiprocessing`, that needs no fork and never imports `__main__`.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import TypeVar

from lanefold.errors import Error
from lanefold.processes import cores, uninterrupted
from lanefold.proof.verdicts import Judgement, Task, judge

Key = TypeVar("Key")

# A worker takes about as long to start as this many easy rules take to judge.
_RULES_PER_WORKER = 8
_BACKLOG = 8
_PROGRAM = f"""
import sys
_, parent, *sys.path[:] = sys.argv
from lanefold.processes import end_with
end_with(int(parent))
from {__name__} import serve
serve()
"""


def serve() -> None:
    """Answers requests until the parent is gone."""
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(judge(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


def judge_all(
    tasks: Iterable[tuple[Key, Task]], count: int, jobs: int | None = None
) -> Generator[tuple[Key, Judgement], None, None]:
    """Each of about `count` tasks as it is judged; workers start on the first while later ones are
    made. Close it when done.
    """
    jobs = jobs or min(cores(), count // _RULES_PER_WORKER)
    if jobs <= 1:
        yield from ((key, judge(task)) for key, task in tasks)
        return
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def ask(key: Key, task: Task) -> tuple[Key, Judgement]:
        worker = idle.get()
        assert worker.stdin
        assert worker.stdout
        try:
            pickle.dump(task, worker.stdin)
            worker.stdin.flush()
            return key, pickle.load(worker.stdout)
        except (EOFError, BrokenPipeError):
            raise Error(f"a prover process ended with status {worker.wait()}") from None
        finally:
            idle.put(worker)

    # In a session of their own they do not see Ctrl-C; we end them.
    command, pipe = [sys.executable, "-c", _PROGRAM, str(os.getpid()), *sys.path], subprocess.PIPE
    workers = []
    threads = ThreadPoolExecutor(jobs)
    try:
        for _ in range(jobs):
            with uninterrupted():
                worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
                workers.append(worker)
            idle.put(worker)
        waiting: set[Future[tuple[Key, Judgement]]] = set()
        for key, task in tasks:
            waiting.add(threads.submit(ask, key, task))
            if len(waiting) > _BACKLOG * jobs:
                done, waiting = wait(waiting, return_when=FIRST_COMPLETED)
                yield from (answer.result() for answer in done)
        yield from (answer.result() for answer in as_completed(waiting))
    finally:
        for worker in workers:
            worker.kill()
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.communicate()

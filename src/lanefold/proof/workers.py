"""Decides claims on all cores.

Rules hold closures, which do not pickle, so a worker gets packed claims. It is a new interpreter
that runs this module: unlike `multiprocessing`, that needs no fork and never imports `__main__`.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from queue import SimpleQueue

from lanefold.errors import Error
from lanefold.proof.claim import Packed
from lanefold.proof.refinement import Outcome, decide

# A worker takes about as long to start as this many easy claims take to decide.
_CLAIMS_PER_WORKER = 16
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def _decide_packed(packed: Packed, time_limit: float) -> Outcome:
    claim, nodes = packed.unpack()
    return decide(claim, time_limit).renamed({node: place for place, node in enumerate(nodes)})


def serve() -> None:
    """Answers requests until the parent is gone."""
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(_decide_packed(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def decide_all(
    claims: Sequence[Packed], time_limit: float, jobs: int | None = None
) -> Generator[tuple[Packed, Outcome], None, None]:
    """Each claim as it is decided, with places for the nodes of its case. Close it when done."""
    jobs = jobs or min(_cores(), len(claims) // _CLAIMS_PER_WORKER)
    if jobs <= 1:
        yield from ((claim, _decide_packed(claim, time_limit)) for claim in claims)
        return
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def ask(claim: Packed) -> tuple[Packed, Outcome]:
        worker = idle.get()
        assert worker.stdin
        assert worker.stdout
        try:
            pickle.dump((claim, time_limit), worker.stdin)
            worker.stdin.flush()
            return claim, pickle.load(worker.stdout)
        except (EOFError, BrokenPipeError):
            raise Error(f"a prover process ended with status {worker.wait()}") from None
        finally:
            idle.put(worker)

    # In a session of their own they do not see Ctrl-C; we end them.
    command, pipe = [sys.executable, "-c", _PROGRAM, *sys.path], subprocess.PIPE
    workers = []
    threads = ThreadPoolExecutor(jobs)
    try:
        for _ in range(jobs):
            worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
            workers.append(worker)
            idle.put(worker)
        for answer in as_completed([threads.submit(ask, claim) for claim in claims]):
            yield answer.result()
    finally:
        for worker in workers:
            worker.kill()
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.communicate()

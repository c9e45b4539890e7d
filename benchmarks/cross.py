"""Builds and counts the contenders for an emulated target, caching the peers' results."""

import functools
import hashlib
import json
import math
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import c_peer
import calls
import children
import guest
import halide_cross
import lanefold
from cache import HERE, cached
from children import Job, Outcome
from command import Case
from halide_peer import Schedule
from machines import Machine
from memory import Memory
from narrowing import narrowed
from program import Program

NARROWED = "+narrowed"  # Ends the name of a Halide contender whose types were narrowed.


@functools.cache
def sources(*names: str) -> str:
    return "".join((HERE / name).read_text() for name in names)


def remembered(key: str, machine: Machine, job: Job) -> Outcome:
    """The job's outcome, be it a count, an error or a crash. An interruption is not kept."""

    def build(folder: Path) -> None:
        (folder / "outcome.json").write_text(json.dumps(children.run_all([job])[0]))

    return json.loads((cached(key, machine.name, build) / "outcome.json").read_text())


def peer_job(
    key: str, build: Callable[[], Path], call: str, machine: Machine, memory: Memory
) -> Job:
    """Counts the object that ``build`` makes and ``key`` identifies, unless that is cached."""

    def count() -> int:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Where LLVM's failed assertions go.
        runtime = guest.c_object(machine, sources("peer_runtime.c"))
        return guest.count(machine, [build(), runtime], call, memory)

    key += repr(
        (machine, guest.qemu_version(machine), call, hashlib.sha256(memory.after).hexdigest())
    )
    key += sources("guest.py", "harness.c", "peer_runtime.c", "counter.c")
    return functools.partial(remembered, key, machine, count)


def clang_job(program: Program, machine: Machine, memory: Memory) -> Job:
    text, call = c_peer.source(program, memory.alignment), calls.clang_call(program, memory)
    key = repr(c_peer.FLAGS) + text
    return peer_job(key, lambda: guest.c_object(machine, text), call, machine, memory)


def halide_job(program: Program, schedule: Schedule, machine: Machine, memory: Memory) -> Job:
    # Of the sizes, Halide's code depends only on which splits divide them.
    multiples = [math.gcd(program.extents[loop], 1024) for loop in "yx"]
    key = repr((machine, program.fingerprint, schedule, memory.alignment, multiples))
    key += sources("halide_peer.py", "halide_cross.py")

    def fill(folder: Path) -> None:
        halide_cross.compile_object(program, schedule, machine, memory.alignment, folder / "h.o")

    call = calls.halide_call(program, memory)
    return peer_job(key, lambda: cached(key, machine.name, fill) / "h.o", call, machine, memory)


def peer_jobs(program: Program, machine: Machine, memory: Memory) -> dict[str, Job]:
    jobs = {"clang": clang_job(program, machine, memory)}
    variants = {"": program}
    if (narrow := narrowed(program)).fingerprint != program.fingerprint:
        variants[NARROWED] = narrow
    for suffix, variant in variants.items():
        for schedule in halide_cross.schedules(variant, machine):
            jobs[f"halide/{schedule.name}{suffix}"] = halide_job(variant, schedule, machine, memory)
    return jobs


def count_lanefold(case: Case, machine: Machine, memory: Memory) -> int:
    """lanefold's objects need no runtime library, so none is linked."""
    views = (placed.view(memory.before.copy()) for placed in memory.inputs)
    args = [next(views) if isinstance(a, np.ndarray) else a for a in case.args]
    kernel = lanefold.compile(case.function, *args, target=machine.name)
    call = calls.lanefold_call(case.function.__name__, args, memory)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "lanefold.o"
        path.write_bytes(kernel.object)
        return guest.count(machine, [path], call, memory)

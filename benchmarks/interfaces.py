"""Times what surrounds a kernel: calls, first calls, imports, threads, and `lanefold opt`."""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import lanefold
from cache import HERE
from kernels import CASES
from opt_speed import opt
from results import cell, print_table

FIRST_CALL = """
import sys, time, numpy as np
from kernels import CASES
function, make_inputs = CASES[sys.argv[1]]
args = make_inputs(np.random.default_rng(1), 128, 1280)
{before}
start = time.perf_counter()
import lanefold
lanefold.jit(function)(*args)
print(time.perf_counter() - start)
"""
ANOTHER_KERNEL = "import lanefold; lanefold.jit(lambda x: x // 3 + 1)(np.zeros(99, np.uint8))"


def least(calls: list[Callable[[], object]], number: int, rounds: int = 40) -> list[float]:
    """The seconds that each takes, as the minimum over interleaved rounds."""
    times = [[timeit.timeit(call, number=number) / number for call in calls] for _ in range(rounds)]
    return [*map(min, zip(*times, strict=True))]


def python(*arguments: str) -> str:
    run = subprocess.run([sys.executable, *arguments], cwd=HERE, capture_output=True, check=True)
    return run.stdout.decode()


def calls() -> None:
    add = lanefold.jit(lambda a, b: a + b)
    a, b, out = np.zeros((3, 64), np.uint8)
    ours, theirs, ours_out, theirs_out = least(
        [
            lambda: add(a, b),
            lambda: np.add(a, b),
            lambda: add(a, b, out=out),
            lambda: np.add(a, b, out=out),
        ],
        2000,
    )
    print(f"a call on 64 elements: {1e9 * ours:.0f} ns; np.add: {1e9 * theirs:.0f} ns")
    print(f"with out=: {1e9 * ours_out:.0f} ns; np.add: {1e9 * theirs_out:.0f} ns")


def first_calls() -> None:
    for label, before in (("with the imports", ""), ("after another kernel's", ANOTHER_KERNEL)):
        times = [float(python("-c", FIRST_CALL.format(before=before), name)) for name in CASES]
        median, most = statistics.median(times), max(times)
        print(f"a first call, {label}: median {median:.3f} s, most {most:.3f} s")


def imports() -> None:
    commands = {
        "python": ["-c", ""],
        "import lanefold": ["-c", "import lanefold"],
        "lanefold --help": ["-m", "lanefold", "--help"],
    }
    times = least([lambda each=each: python(*each) for each in commands.values()], 1, rounds=5)
    print("; ".join(f"{name}: {each:.3f} s" for name, each in zip(commands, times, strict=True)))


def after_a_pause(call: Callable[[], object]) -> float:
    """The threads are asleep by then."""
    time.sleep(0.002)
    return timeit.timeit(call, number=1)


def threads() -> None:
    sizes = (16, 64), (128, 1280), (1080, 1920), (2160, 3840)
    table = [["kernel", *(f"{h}x{w}" for h, w in sizes), ""]]
    for name in ("gaussian7x7", "fir16", "yuv_to_rgb", "sobel3x3", "alpha_blend", "row_sad"):
        (function, make_inputs), gains = CASES[name], []
        for size in sizes:
            args = make_inputs(np.random.default_rng(1), *size)
            versions = lanefold.jit(function, threads=1), lanefold.jit(function)
            out, number = versions[0](*args), 10 + (1 << 23) // (size[0] * size[1] + 4096)
            both = [lambda f=f, a=args, o=out: f(*a, out=o) for f in versions]
            one, every = least(both, number, rounds=25)
            lone = np.median([[*map(after_a_pause, both)] for _ in range(41)], axis=0)
            gains.append(f"{cell(one / every, 'x')} ({cell(lone[0] / lone[1], 'x')})")
        table.append([name, *gains, ""])
    cores = len(os.sched_getaffinity(0))
    print(f"the gain of threads on {cores} cores, in a loop of calls (and for a lone call)")
    print_table(table)


def main() -> None:
    parts = {each.__name__: each for each in (calls, first_calls, imports, threads, opt)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    compileall.compile_dir(Path(lanefold.__file__).parent, quiet=1)  # As an installer does.
    for name in parser.parse_args().only or parts:
        parts[name]()


if __name__ == "__main__":
    main()

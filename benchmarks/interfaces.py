"""Times what surrounds a kernel: calls, first calls, imports, threads, and `lanefold opt`."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import lanefold
from cache import HERE
from kernels import CASES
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
# One function, of vector arithmetic and lane moves, that `opt` can improve.
FUNCTION = """
define void @f{number}(ptr %p, ptr %q, i32 %n) {{
  %a = load <16 x i8>, ptr %p
  %b = load <16 x i8>, ptr %q
  %wa = zext <16 x i8> %a to <16 x i32>
  %wb = zext <16 x i8> %b to <16 x i32>
  %m = mul <16 x i32> %wa, splat (i32 {weight})
  %s = add <16 x i32> %m, %wb
  %h = lshr <16 x i32> %s, splat (i32 8)
  %t = trunc <16 x i32> %h to <16 x i8>
  %r = shufflevector <16 x i8> %t, <16 x i8> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>
  %i = mul i32 %n, {weight}
  %j = add i32 %i, 1
  %to = getelementptr i8, ptr %p, i32 %j
  store <16 x i8> %t, ptr %q
  store <4 x i8> %r, ptr %to
  ret void
}}
"""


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


def threads() -> None:
    sizes = (16, 64), (128, 1280), (1080, 1920), (4320, 7680)
    table = [["kernel", *(f"{h}x{w}" for h, w in sizes), ""]]
    for name in ("gaussian7x7", "conv3x3", "fir16", "sobel3x3", "alpha_blend", "row_sad"):
        (function, make_inputs), gains = CASES[name], []
        for size in sizes:
            args = make_inputs(np.random.default_rng(1), *size)
            versions = lanefold.jit(function, threads=1), lanefold.jit(function)
            out, number = versions[0](*args), 1 + (1 << 21) // (size[0] * size[1] + 4096)
            one, every = least([lambda f=f, a=args, o=out: f(*a, out=o) for f in versions], number)
            gains.append(cell(one / every, "x"))
        table.append([name, *gains, ""])
    print(f"the gain of threads, on {len(os.sched_getaffinity(0))} cores")
    print_table(table)


def opt() -> None:
    for count in (500, 5000, 50_000):
        text = "".join(FUNCTION.format(number=n, weight=3 + n % 200) for n in range(count // 15))
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "in.ll")).write_text(text)
            start = time.perf_counter()
            python("-m", "lanefold", "opt", str(path), "--target", "x86-64-v3")
            seconds = time.perf_counter() - start
        print(f"opt on {count:,} instructions: {seconds:.2f} s, {count / seconds:,.0f} a second")


def main() -> None:
    parts = {each.__name__: each for each in (calls, first_calls, imports, threads, opt)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    for name in parser.parse_args().only or parts:
        parts[name]()


if __name__ == "__main__":
    main()

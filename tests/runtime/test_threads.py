"""The pool of threads behind large calls."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanefold
from benchmarks.kernels import gaussian5x5

needs_two_cores = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs /proc and two cores"
)
PRELUDE = """
import os, numpy as np, lanefold
from benchmarks.kernels import gaussian5x5
large = np.random.default_rng(0).integers(0, 256, (1000, 2000), np.uint8)

def new_threads(fast, image):
    before = len(os.listdir("/proc/self/task"))
    assert np.array_equal(fast(image), gaussian5x5(image))
    return len(os.listdir("/proc/self/task")) - before
"""


def run(program, **variables):
    environment = {**os.environ, "LANEFOLD_THREADS": "", **variables}
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + program]
    return subprocess.check_output(command, env=environment, text=True, timeout=60).split()


@needs_two_cores
def test_threads_start_only_for_large_calls_and_within_each_limit():
    program = """
fast, cores = lanefold.jit(gaussian5x5, threads=2), os.sched_getaffinity(0)
print(new_threads(fast, large[:64, :640]), new_threads(lanefold.jit(fast, threads=1), large))
os.sched_setaffinity(0, [min(cores)])
print(new_threads(fast, large))
os.sched_setaffinity(0, cores)
os.environ["LANEFOLD_THREADS"] = "1"
print(new_threads(lanefold.jit(gaussian5x5), large))
print(new_threads(fast, large), new_threads(fast, large))
"""
    assert run(program) == ["0", "0", "0", "0", "1", "0"]


@needs_two_cores
def test_a_child_that_is_forked_during_calls_gets_threads_of_its_own():
    program = """
import threading
fast, expected = lanefold.jit(gaussian5x5), gaussian5x5(large)
fast(large)
threading.Thread(target=lambda: all(fast(large).size for _ in iter(int, 1)), daemon=True).start()
for _ in range(8):
    if not (child := os.fork()):
        os._exit(10 + new_threads(fast, large))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert run(program, LANEFOLD_THREADS="2") == ["11"] * 8


def test_calls_from_many_threads():
    images = np.random.default_rng(0).integers(0, 256, (6, 700, 1500), np.uint8)
    fast, expected = lanefold.jit(gaussian5x5), [*map(gaussian5x5, images)]

    def is_right(number):
        return np.array_equal(fast(images[number % 6]), expected[number % 6])

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(is_right, range(600)))


@pytest.mark.parametrize("value", ["0", "-1", "two", "1.5"])
def test_a_bad_limit_is_named(monkeypatch, value):
    monkeypatch.setenv("LANEFOLD_THREADS", value)
    with pytest.raises(lanefold.Error, match=f"LANEFOLD_THREADS must be .*, not '{value}'"):
        lanefold.jit(lambda x: x + 1)(np.zeros(3))

"""The pool of threads behind large calls."""

import os
import pickle
import platform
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
    return subprocess.check_output(command, env=environment, text=True, timeout=600).split()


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


@needs_two_cores
def test_a_worker_rounds_as_its_caller_does():
    upward = {"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]
    program = f"""
import ctypes
x, y = np.random.default_rng(0).random((2, 1000, 2000), np.float32) + 1
fast = lanefold.jit(lambda x, y: np.sqrt(x / y) / y)
nearest = fast(x, y)
ctypes.CDLL(None).fesetround({upward})
upwards = np.sqrt(x / y) / y
print(np.array_equal(nearest, upwards), all((fast(x, y) == upwards).all() for _ in range(100)))
"""
    assert run(program) == ["False", "True"]


@needs_two_cores
def test_a_worker_takes_its_callers_other_cores_and_leaves_it_the_signals():
    program = """
import signal
fast, before = lanefold.jit(gaussian5x5, threads=2), os.listdir("/proc/self/task")
fast(large)
(worker,) = (int(each) for each in os.listdir("/proc/self/task") if each not in before)
status = {"State": ""}
while "sleeping" not in status["State"]:  # Until a thread has run, libc blocks all its signals.
    status = dict(line.split(":", 1) for line in open(f"/proc/self/task/{worker}/status"))
print(*(int(status["SigBlk"], 16) >> each - 1 & 1 for each in (signal.SIGTERM, signal.SIGSEGV)))
print(len(signal.pthread_sigmask(signal.SIG_BLOCK, [])))
cores = sorted(os.sched_getaffinity(0))[-2:]
os.sched_setaffinity(0, cores)
fast(large)
print(os.sched_getaffinity(worker) in ({core} for core in cores))
"""
    assert run(program) == ["1", "0", "0", "True"]


def test_a_child_that_is_forked_during_a_compilation_can_compile():
    program = """
import signal, threading, time
started = threading.Event()

def slow_to_trace(x):
    started.set()
    time.sleep(0.1)
    return x + 1

threading.Thread(target=lanefold.jit(slow_to_trace), args=[large[:9]]).start()
started.wait()
if not (child := os.fork()):
    signal.alarm(20)
    os._exit(int(lanefold.jit(lambda x: x + 7)(np.zeros(9, int))[0]))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert run(program) == ["7"]


@lanefold.jit
def decorated(x):
    return x + 1


def test_a_function_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    sent = pickle.dumps(lanefold.jit(gaussian5x5, threads=1, fastmath=True))
    fast, image = pickle.loads(sent), np.arange(900, dtype=np.uint16).reshape(30, 30).view(np.uint8)
    np.testing.assert_equal(fast(image), gaussian5x5(image))
    assert (fast.compiler.threads, fast.compiler.settings.fastmath) == (1, True)
    assert pickle.loads(sent) is fast


@needs_two_cores
def test_a_total_is_shared_too():
    program = """
before = len(os.listdir("/proc/self/task"))
image = np.tile(large, (8, 1))
print(lanefold.jit(lambda x: x.sum(), threads=2)(image) == image.sum())
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert run(program) == ["True", "1"]


def test_a_long_pipeline_fits_a_small_stack():
    program = """
import threading

@lanefold.jit
def blurs(x):
    for _ in range(6):
        x = gaussian5x5(np.pad(x, [(2, 2), (2, 2), (0, 0)], mode="edge"))
    return x

image = large[:100, :300].reshape(100, 100, 3)
expected = blurs(image)
threading.stack_size(192 << 10)
threading.Thread(target=lambda: print(np.array_equal(blurs(image), expected))).start()
"""
    assert run(program) == ["True"]

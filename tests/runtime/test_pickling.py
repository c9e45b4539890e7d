"""Jitted functions in other processes."""

import ctypes
import pickle
import platform
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

import lanefold
from lanefold.runtime import jit, pickling
from lanefold.runtime.threads import most_threads

X = np.arange(200, dtype=np.uint8)
DEFINITIONS = """
import functools
import numpy as np
import lanefold

GAIN = 3

@lanefold.jit
def decorated(x, offset=1):
    return x * GAIN + offset

def plain(x):
    return decorated(x) ^ 5

@lanefold.jit
def even(x, depth=3):
    return odd(x + 1, depth - 1) if depth else x

@lanefold.jit
def odd(x, depth):
    return even(x * 3, depth - 1) if depth else x

def adder(n):
    return lanefold.jit(lambda x: x + n)

class Filter:
    def __init__(self, shift):
        self.shift = shift

    @lanefold.jit
    def method(self, x):
        return x >> self.shift

    def undecorated(self, x):
        return x << self.shift

BY_NAME = [
    decorated, lanefold.jit(plain), even, lanefold.jit(Filter(2).method),
    lanefold.jit(Filter(1).undecorated), lanefold.jit(functools.partial(plain)),
]
BY_VALUE = [lanefold.jit(lambda x: x - GAIN), adder(7), Filter(3).method]
"""
EXPECTED = [X * 3 + 1, (X * 3 + 1) ^ 5, (X + 1) * 3 + 1, X >> 2, X << 1, (X * 3 + 1) ^ 5]
EXPECTED += [X - 3, X + 7, X >> 3]
# It has a CPU with nothing after SSE2, and gets each function three times, as with three tasks.
WORKER = """
import pickle, sys
import numpy as np
from llvmlite import binding

features = binding.get_host_cpu_features()
features.update({name: name in ("sse", "sse2", "64bit", "cmov") for name in features})
binding.get_host_cpu_features, binding.get_host_cpu_name = lambda: features, lambda: "x86-64"

from lanefold.runtime import jit

make, cpus = jit.Specialization, []
jit.Specialization = lambda call, cpu, *a, **k: cpus.append(cpu) or make(call, cpu, *a, **k)
x, report = np.arange(200, dtype=np.uint8), []
for sent in pickle.load(sys.stdin.buffer):
    results = [pickle.loads(sent)(x) for _ in range(3)]
    report.append((results, [(cpu.name, "avx" in cpu.features) for cpu in cpus]))
    cpus.clear()
pickle.dump(report, sys.stdout.buffer)
"""


def python(*arguments, **options):
    return subprocess.check_output([sys.executable, *arguments], timeout=600, **options)


def notebook():
    exec(DEFINITIONS, cells := {"__name__": "__main__"})
    return cells


@pytest.fixture
def compilations(monkeypatch):
    make, made = jit.Specialization, []
    monkeypatch.setattr(jit, "Specialization", lambda *a, **k: made.append(a) or make(*a, **k))
    return made


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the worker's CPU is an x86")
@pytest.mark.parametrize(
    ("start", "sending"),
    [
        ("from defined import *", "map(pickle.dumps, BY_NAME)"),
        (DEFINITIONS, "map(cloudpickle.dumps, BY_NAME + BY_VALUE)"),
    ],
    ids=["module", "main"],
)
def test_a_worker_compiles_for_its_own_cpu_and_only_once(start, sending, tmp_path):
    (tmp_path / "defined.py").write_text(DEFINITIONS)
    sender = f"""{start}
import cloudpickle, pickle, sys
decorated(np.arange(200, dtype=np.uint8))
pickle.dump([*{sending}], sys.stdout.buffer)"""
    sent = python("-c", sender, cwd=tmp_path)
    report = pickle.loads(python("-c", WORKER, input=sent, cwd=tmp_path))
    assert len(report) >= 6
    for (results, cpus), expected in zip(report, EXPECTED, strict=False):
        np.testing.assert_equal(results, [expected] * 3)
        assert cpus == [("x86-64", False)]


def test_plain_pickle_names_a_function_of_main_so_that_it_sees_the_workers_globals():
    program = f"""{DEFINITIONS}
import pickle
sent, GAIN = pickle.dumps(decorated), 4
print(pickle.loads(sent) is decorated, pickle.loads(sent)(np.uint8([2])))"""
    assert python("-c", program, text=True) == "True [9]\n"


def test_a_notebooks_functions_keep_their_names_and_results():
    cells = notebook()
    for fast, expected in zip(cells["BY_NAME"] + cells["BY_VALUE"], EXPECTED, strict=True):
        received = pickle.loads(cloudpickle.dumps(fast))
        np.testing.assert_equal(received(X), expected)
        assert getattr(received, "__qualname__", None) == getattr(fast, "__qualname__", None)


def test_copies_share_code_but_not_what_they_capture():
    sent = cloudpickle.dumps(notebook()["decorated"])
    first, second, out = pickle.loads(sent), pickle.loads(sent), np.empty_like(X)
    assert first(X, out=out) is out
    first.__wrapped__.__globals__["GAIN"] = 9
    np.testing.assert_equal([out, first(X), second(X)], [X * 3 + 1, X * 9 + 1, X * 3 + 1])


def test_a_copy_knows_its_own_sentinel():
    mark = object()
    fast = lanefold.jit(lambda x, mode: x + 1 if mode is mark else x)
    fast, received_mark = pickle.loads(cloudpickle.dumps((fast, mark)))
    np.testing.assert_equal(fast(X, received_mark), X + 1)


def test_a_copy_takes_an_argument_that_does_not_pickle():
    fast = pickle.loads(cloudpickle.dumps(lanefold.jit(lambda x, unused: x + 1)))
    np.testing.assert_equal(fast(X, ctypes.pointer(ctypes.c_int())), X + 1)


def test_a_copy_that_is_called_often_gets_code_of_its_own(monkeypatch, compilations):
    sent = cloudpickle.dumps(notebook()["adder"](11))
    monkeypatch.setattr(pickling, "_COMPILATION", 0.0)
    fast = pickle.loads(sent)
    for _ in range(5):
        np.testing.assert_equal(fast(X), X + 11)
    assert (len(compilations), len(fast.compiler.entries)) == (2, 1)


@pytest.mark.parametrize(
    ("ours", "openmp", "asked", "most"),
    [
        ("", "1", None, 1),
        ("", "3,2", None, 3),
        ("", "many", None, 8),
        ("", "0", None, 8),
        ("", "1", 4, 4),
        ("5", "1", None, 5),
    ],
)
def test_a_workers_share_of_the_cores_is_only_a_default(ours, openmp, asked, most, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    monkeypatch.setenv("LANEFOLD_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert most_threads(asked) == most

import warnings

import numpy as np
import pytest

import lanefold
from lanefold.loops.plan import Plan
from lanefold.runtime import specialization
from lanefold.runtime.specialization import Specialization


def brighten(x):
    return x + 1


def to_bytes(x):
    return (x * 300).astype(np.uint8)


def miscompile(monkeypatch, old, new):
    """Changes the IR on its way to LLVM."""
    compile_object = specialization.codegen.object_code

    def faulty(module, cpu, *, quick=False):
        assert quick or old in module
        return compile_object(module if quick else module.replace(old, new), cpu, quick=quick)

    monkeypatch.setattr(specialization.codegen, "object_code", faulty)


def test_a_wrong_vector_instruction_is_caught(monkeypatch):
    miscompile(monkeypatch, "= xor <", "= or <")
    fast, x = lanefold.jit(lambda a, b: a ^ b), np.zeros(100, np.uint8)  # These would not show it.
    for _ in range(2):
        with pytest.raises(lanefold.Error, match=r"(?s)failed its self-check.*but NumPy gives"):
            fast(x, x)
    with pytest.raises(lanefold.Error, match="failed its self-check"):
        lanefold.compile(fast, x, x)


def test_it_is_caught_where_numpy_is_unspecified_too(monkeypatch):
    miscompile(monkeypatch, "= fmul <", "= fadd <")
    with pytest.raises(lanefold.Error, match="failed its self-check"):
        lanefold.jit(to_bytes)(np.zeros(100, np.float32))


def test_a_kernel_that_writes_nothing_is_caught(monkeypatch):
    monkeypatch.setattr(Plan, "emit", lambda *_: "0")
    with pytest.raises(lanefold.Error, match="failed its self-check"):
        lanefold.jit(brighten)(np.zeros(100, np.uint8))


@pytest.fixture
def probed(monkeypatch):
    """The arguments of each run of machine code."""
    runs, execute = [], Specialization.execute

    def recorded(self, arguments, results):
        runs.append([*arguments.values()])
        return execute(self, arguments, results)

    monkeypatch.setattr(Specialization, "execute", recorded)
    return runs


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda a, b: a[7:, 15:] + b, [(1007, 2015), (1000, 2000)]),
        (lambda a, b: a[::2, ::2] + b, [(2000, 2000), (1000, 1000)]),
        (lambda a, b: a[..., 0] + b, [(1000, 1000, 3), (1000,)]),
        (lambda a, b: a[b], [(1000,), (1000, 1000)]),
    ],
)
def test_probes_are_small_but_reach_main_loops_and_tails(probed, image, function, shapes):
    lanefold.compile(function, *(image(*shape) for shape in shapes))
    wide, narrow, strided = (max(run, key=np.ndim) for run in probed)
    assert 32 < wide.shape[0] < 100
    assert 256 < wide.shape[1] < 400
    assert narrow.size < wide.size / 10
    assert not strided.flags.c_contiguous


def test_the_callers_values_serve_where_no_others_do(probed, image):
    lanefold.compile(lambda x, table: table[x - 5000], np.arange(5000, 5030), image(30))
    assert len(probed) == 3


def test_sizes_that_are_compiled_in_are_kept(probed, image):
    lanefold.compile(lambda x: sum(x[i] for i in range(x.shape[0])), image(20, 1000))
    assert {run[0].shape[0] for run in probed} == {20}


@pytest.mark.parametrize(
    ("function", "dtypes", "fastmath"),
    [
        (to_bytes, ["f4"], False),
        (lambda x: (1 / x - 1e9).astype(np.uint32), ["f8"], False),
        (lambda x: (x * 1e3 - 500).astype(np.uint64), ["f4"], False),
        (lambda x: (1e9 / x).astype(np.uint64), ["f8"], False),
        (lambda a, b: (b * a - a + b).view(np.int32), ["f4", "f4"], False),
        (lambda a, b: a + b, ["f2", "f2"], False),
        (lambda a, b: np.sqrt(a / b - a), ["f4", "f4"], False),
        (lambda a, b: np.minimum(a, b), ["f4", "f4"], False),
        (lambda a, b: a // b, ["i1", "i1"], False),
        (lambda x, table: table[x], ["i4", "u1"], False),
        (lambda x: x.sum(), ["f4"], True),
        (lambda a, b: (a * b + a > 0.5) * b, ["f4", "f4"], True),
    ],
)
def test_no_false_alarms_and_no_warnings(probed, function, dtypes, fastmath):
    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        lanefold.compile(function, *(np.ones(1000, dtype) for dtype in dtypes), fastmath=fastmath)
    assert probed

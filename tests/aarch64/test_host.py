"""What `jit` does on an Arm machine, as far as any machine can tell. `make test-arm` runs it."""

import ctypes
import re
from types import SimpleNamespace

import numpy as np
import pytest
from llvmlite import binding

import lanefold
from lanefold import targets
from lanefold.llvm import codegen, cpu
from lanefold.runtime import dispatch, entry, threads
from lanefold.runtime.call import Call
from lanefold.trace import elements
from tests.trace.interpreter import assert_same

LINUX, MAC = "aarch64-unknown-linux-gnu", "arm64-apple-darwin24.1.0"


@pytest.fixture
def pretend(monkeypatch):
    """Makes this an Arm machine whose C library has these functions."""

    def forget():
        cpu.host.cache_clear()
        cpu.host_switches.cache_clear()

    def to_be(triple, name, **functions):
        monkeypatch.setattr(binding, "get_process_triple", lambda: triple)
        monkeypatch.setattr(binding, "get_host_cpu_name", lambda: name)
        reported = {"neon": True, "sve": True} if triple == LINUX else {}
        monkeypatch.setattr(binding, "get_host_cpu_features", lambda: reported)
        monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(**functions))
        forget()

    yield to_be
    forget()


def sysctl(values):
    def read(name, answer, *_):
        if name not in values:
            return -1
        answer.contents.value = values[name]
        return 0

    return read


@pytest.mark.parametrize(
    ("first", "second", "like"),
    [
        (0x8FF, 0, "cortex-a53"),
        (0x10119FFF, 0, "neoverse-n1"),
        (0xDFFFFFFF, 0x1F201, "neoverse-v1"),
    ],
)
def test_linux_says_what_every_core_has(pretend, first, second, like):
    pretend(LINUX, "cortex-x4", getauxval=lambda word: {16: first, 26: second}[word])
    assert cpu.host().features == targets.cpu(like).features
    assert targets.cpu(like).runs_here
    assert "sve" not in str(codegen.new_module(cpu.host()))
    assert ("-dotprod" in cpu.host_switches()) == (like == "cortex-a53")


@pytest.mark.parametrize(("i8mm", "like"), [(None, "apple-m1"), (0, "apple-m1"), (1, "apple-m2")])
def test_macos_says_so_too_whatever_llvm_calls_the_cpu(pretend, i8mm, like):
    values = {} if i8mm is None else {b"hw.optional.arm.FEAT_I8MM": i8mm}
    pretend(MAC, "apple-m4", sysctlbyname=sysctl(values))
    assert cpu.host().features == targets.cpu(like).features
    assert targets.cpu(like).runs_here


def test_jit_takes_this_system_and_compile_the_usual_one(pretend):
    pretend(MAC, "apple-m1", sysctlbyname=sysctl({}))
    phone = targets.cpu("cortex-a53")
    assert (phone.triple, phone.runs_here) == (LINUX, False)
    assert (targets.hosted(phone).triple, targets.hosted(phone).runs_here) == (MAC, True)
    for target, cause in [("apple-m1:ios", "it runs macos"), ("apple-m2", "it lacks i8mm")]:
        with pytest.raises(lanefold.Error, match=f"cannot run code for {target}: {cause}"):
            lanefold.jit(np.negative, target=target)


def test_the_runtime_compiles_for_a_mac():
    def scale(x, gain):
        return x * gain, x.sum()

    fast, args = lanefold.jit(scale), (np.zeros((50, 300), np.uint8), 3)
    fast(*args)
    [code], mac = fast.compiler.entries, targets.cpu("apple-m1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(entry, "host", lambda: mac)
        way_in = entry._Writer(code, Call(scale, args, {})).function.module
    pool = threads._SOURCE.replace(threads._AFFINITY, threads._NO_AFFINITY)
    for module in way_in, dispatch._SOURCE, pool:
        assert "..." not in str(module)  # Apple passes variable arguments on the stack.
        calls = re.findall(r"\bbl?\s+_(\w+)", codegen.assembly(module, mac))
        assert {*calls} <= {*re.findall(r"@\"?(\w+)", str(module))}
        assert codegen.object_code(module, mac, quick=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ufunc", [np.minimum, np.maximum])
def test_zeros_are_ordered_where_numpy_orders_them(monkeypatch, dtype, ufunc):
    monkeypatch.setattr(elements, "ORDERS_ZEROS", True)
    values = np.array([-np.inf, -1, -0.0, 0.0, 1, np.inf, np.nan], dtype)

    def extremes(a, b):
        constants = -0.0, 0.0, 1.0
        return ufunc(a, b), *(ufunc(*pair) for c in constants for pair in [(a, c), (c, a)])

    # The places in `values` are integers, which every machine orders alike. A NaN wins.
    i, j = np.indices((7, 7))
    pairs = [(i, j), *((i, place) for place in (2, 2, 3, 3, 4, 4))]
    expected = (values[np.where(np.maximum(a, b) == 6, 6, ufunc(a, b))] for a, b in pairs)
    assert_same(lanefold.jit(extremes)(values[i], values[j]), tuple(expected))

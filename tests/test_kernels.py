"""The benchmark's kernels give NumPy's bits on each kind of x86 CPU."""

import numpy as np
import pytest

import lanefold
from benchmarks import kernels, more_kernels, untidy_kernels
from lanefold import targets
from lanefold.llvm.cpu import Cpu

CASES = kernels.CASES | more_kernels.CASES | untidy_kernels.CASES
SIZES = [(38, 202), (64, 256), (18, 66), (50, 30), (2, 130), (20, 2)]


def check(run, name, sizes):
    function, make_inputs = CASES[name]
    for size in sizes:
        args = make_inputs(np.random.default_rng(size), *size)
        expected = np.ascontiguousarray(function(*args))
        np.testing.assert_array_equal(run(*args), expected, strict=True, err_msg=str(size))
        out = (~expected.view(np.uint8)).view(expected.dtype)
        run(*args, out=out)
        np.testing.assert_array_equal(out, expected, err_msg=str(size))


@pytest.mark.parametrize("target", ["native", "x86-64-v3", "x86-64"])
@pytest.mark.parametrize("name", CASES)
def test_jit(name, target):
    if not targets.cpu(target).runs_here:
        pytest.skip(f"this machine cannot run {target}")
    check(lanefold.jit(CASES[name][0], target=target), name, SIZES)


@pytest.mark.parametrize("name", CASES)
def test_compile(name):
    function, make_inputs = CASES[name]
    kernel = lanefold.compile(function, *make_inputs(np.random.default_rng(0), 64, 128))
    assert kernel.native
    check(kernel.run, name, SIZES[:2])


@pytest.mark.parametrize("target", ["znver5", "x86-64-v3"])
@pytest.mark.parametrize("name", CASES)
def test_evaluator(monkeypatch, name, target):
    monkeypatch.setattr(Cpu, "runs_here", False)
    function, make_inputs = CASES[name]
    args = make_inputs(np.random.default_rng(0), 64, 128)
    check(lanefold.compile(function, *args, target=target).run, name, SIZES[:1])

"""Whole kernels give NumPy's bits under QEMU, and touch nothing outside their arrays."""

import itertools

import numpy as np
import pytest

import lanefold
from benchmarks import kernels, more_kernels
from tests.qemu import guest
from tests.qemu.calling import Caller, Layout

CASES = kernels.CASES | more_kernels.CASES
PLACEMENTS = [
    ((20, 512), Layout(pad=True)),
    ((38, 330), Layout(pad=True)),
    ((18, 256), Layout(at_end=True)),
    ((21, 301), Layout()),
    ((19, 515), Layout(at_end=True)),
    ((18, 384), Layout(pad=True, skew=1)),
    ((17, 35), Layout(at_end=True)),
    ((18, 34), Layout(pad=True)),
    ((20, 278), Layout(step=2, at_end=True)),
    ((18, 150), Layout(step=-1)),
    ((17, 23), Layout()),
    ((16, 13), Layout(at_end=True)),
]


def compiled(name, target):
    function, make_inputs = CASES[name]
    args = make_inputs(np.random.default_rng(0), 64, 128)
    return lanefold.compile(function, *args, target=target)


def example(name, size):
    """Arguments and the result. A kernel that halves its image wants even sizes."""
    function, make_inputs = CASES[name]
    args = make_inputs(np.random.default_rng(size), *size)
    try:
        return args, function(*args)
    except ValueError:
        args = make_inputs(np.random.default_rng(size), *(n + n % 2 for n in size))
        return args, function(*args)


@guest.needs_tools
@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((name, "hexagon-v66") for name in [*kernels.CASES, *[*more_kernels.CASES][::2]]),
        *((name, "hexagon-v60") for name in [*kernels.CASES][::3]),
        *itertools.product(kernels.CASES, guest.ARM_TARGETS),
        *zip([*more_kernels.CASES][1::2], itertools.cycle(guest.ARM_TARGETS)),
    ],
)
def test_kernel(name, target):
    kernel = compiled(name, target)
    caller, examples = Caller(kernel), [example(name, size) for size, _ in PLACEMENTS]
    for (args, expected), (_, layout) in zip(examples, PLACEMENTS, strict=True):
        caller.add(args, [expected], layout)
    for (status, [found]), (_, expected), where in zip(
        caller.run(), examples, PLACEMENTS, strict=True
    ):
        assert status == 0, where
        np.testing.assert_array_equal(found, expected, strict=True, err_msg=str(where))
    args, expected = examples[3]
    np.testing.assert_array_equal(kernel.run(*args), expected, strict=True)


@guest.needs_tools
@pytest.mark.parametrize("dtype", [np.int8, np.uint32])
def test_v60_reduces_what_it_has_no_maximum_for(dtype):
    a = np.random.default_rng(0).integers(-(1 << 31), 1 << 31, (9, 300)).astype(dtype)
    caller = Caller(lanefold.compile(lambda a: a.max(axis=1), a, target="hexagon-v60"))
    caller.add([a], [a.max(axis=1)], Layout())
    [(status, [found])] = caller.run()
    assert status == 0
    np.testing.assert_array_equal(found, a.max(axis=1), strict=True)


@guest.needs_tools
@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.int32, np.uint32])
@pytest.mark.parametrize("target", ["hexagon-v66", "neoverse-n1"])
def test_a_product_wraps_before_it_is_shifted(dtype, target):
    def function(a, b):
        return (a * b >> 15) ^ ((a * a + 64) >> 7)

    a, b = np.random.default_rng(0).integers(0, 1 << 32, (2, 9, 300)).astype(dtype)
    caller = Caller(lanefold.compile(function, a, b, target=target))
    caller.add([a, b], [function(a, b)], Layout())
    [(status, [found])] = caller.run()
    assert status == 0
    np.testing.assert_array_equal(found, function(a, b), strict=True)

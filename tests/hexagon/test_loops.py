"""The aligned loop, row blocks and sums in parts, at the sizes where they change their ways."""

import re

import numpy as np
import pytest

import lanefold
from tests.qemu import guest
from tests.qemu.calling import Caller, Layout

RNG = np.random.default_rng(0)


def compiled(function, *args):
    return lanefold.compile(function, *args, target="hexagon-v66")


def assert_exact(kernel, function, calls):
    caller, expected = Caller(kernel), [np.asarray(function(*args)) for args, _ in calls]
    for (args, layout), result in zip(calls, expected, strict=True):
        caller.add(args, [result], layout)
    for (status, [found]), result, (_, layout) in zip(caller.run(), expected, calls, strict=True):
        assert status == 0
        np.testing.assert_array_equal(found, result, strict=True, err_msg=str(layout))


def test_jit_refuses_it():
    with pytest.raises(lanefold.Error, match=r"cannot run code for hexagon-v66: it is \w+\n"):
        lanefold.jit(np.negative, target="hexagon-v66")


def test_loops_are_hardware_loops():
    kernel = compiled(lambda a, b: a ^ b, *np.zeros((2, 40, 300), np.uint8))
    assert "endloop0" in kernel.asm
    assert not kernel.native


@guest.needs_tools
def test_a_scalar_step_assumes_no_alignment():
    def function(a):
        return (a >> 40).astype(np.uint8)

    a = RNG.integers(0, 1 << 62, (5, 41))
    kernel = compiled(function, a)
    assert not re.search(r"store i8 .* align 128", kernel.llvm)
    assert_exact(kernel, function, [([a], Layout(skew=skew)) for skew in range(4)])


def test_only_bytes_that_are_always_in_the_row_lead_a_stream():
    """An aligned load may start as far before a stream as its lead."""

    def leads(function):
        [*_, schedule] = compiled(function, np.zeros(500, np.uint8))._code.plan.schedules
        return {each.lead for each in schedule.geometry.placements.values() if not each.is_stored}

    def windows(a):
        return np.lib.stride_tricks.sliding_window_view(a, 40)

    assert leads(lambda a: a[5:] + 1) == {5}
    assert leads(lambda a: windows(a)[:, ::-1].T + 1) == {0}


@guest.needs_tools
@pytest.mark.parametrize("axis", [None, 1])
@pytest.mark.parametrize("value", [-32768, 32767])
def test_a_sum_too_long_for_its_lanes(value, axis):
    def function(a):
        return (a.astype(np.int64) * 8).sum(axis=axis)

    shapes = [(5, 7936), (5, 7937), (17, 7936 + 63), (3, 2 * 7936 + 64), (2, 40000), (300, 100)]
    arrays = [np.full(shape, value, np.int16) for shape in shapes]
    kernel = compiled(function, arrays[0])
    assert "in vectors" in kernel.explain()
    layouts = [Layout(pad=True), Layout(at_end=True), Layout(step=-1)]
    assert_exact(kernel, function, [([a], layout) for a in arrays for layout in layouts])
    np.testing.assert_array_equal(kernel.run(arrays[3]), function(arrays[3]), strict=True)


@guest.needs_tools
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.uint32])
@pytest.mark.parametrize("ufunc", [np.floor_divide, np.remainder])
@np.errstate(all="ignore")
def test_division_stays_in_vectors(ufunc, dtype):
    def function(a, b):
        return ufunc(a, b)

    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = np.array([low, low + 1, -7, -2, -1, 0, 1, 2, 7, high - 1, high]).astype(dtype)
    spread = RNG.integers(low, high, 120, dtype) >> RNG.integers(0, 8 * edges.itemsize, 120, dtype)
    a, b = np.meshgrid(*[np.concatenate([edges, spread])] * 2)
    kernel = compiled(function, a, b)
    assert not re.search(r"= [su](div|rem) <", kernel.llvm)
    assert_exact(kernel, function, [([a, b], Layout(pad=True))])


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda a: a * np.float32(0.3), "one element at a time, .* no lanes for f32"),
        (lambda a: a.astype(np.int64) << 40, "one element at a time, .* no lanes for .*i64"),
        (lambda a: (a.astype(np.int64) * 3 >> 2).astype(np.uint8), "in vectors, 1 x 128 "),
    ],
)
def test_explain_says_what_keeps_a_kernel_out_of_vectors(function, wanted):
    assert re.search(wanted, compiled(function, np.zeros((20, 300), np.uint8)).explain())


def test_a_huge_step_is_emitted_once(monkeypatch):
    def function(a):
        return a[:, 1:] ^ a[:, :-1]

    a = np.zeros((20, 300), np.uint8)
    assert "ptrtoint" in compiled(function, a).llvm
    monkeypatch.setattr("lanefold.loops.schedule._LARGEST_ALIGNED", 2)
    assert compiled(function, a).llvm.count("xor <") == 1


def test_a_long_division_counts_in_full_towards_the_size_of_a_step():
    def function(a, b):
        rest = np.fmod(a, b)
        return rest[:-1] + rest[1:]

    a = np.ones((20, 300), np.int32)
    assert compiled(function, a, a).llvm.count("\n") < 4000

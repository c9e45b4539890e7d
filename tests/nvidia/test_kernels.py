"""Whole kernels give NumPy's bits and touch only their arrays, interpreted and on a real GPU.

`LANEFOLD_EXAMPLES=400` tries more kernels, and each at every alignment.
"""

import random

import numpy as np
import pytest

from benchmarks import kernels, more_kernels, untidy_kernels
from tests.gpu.test_loops import VOLUMES
from tests.loops.test_plan import KERNELS as PLANES
from tests.nvidia.running import each_jit, on_the_gpu, placed, span
from tests.test_random_kernels import (
    EXAMPLES,
    random_array,
    random_calls,
    random_layout,
    seeded,
)
from tests.trace.interpreter import assert_same

IS_THOROUGH = EXAMPLES >= 400
TARGETS = ["sm_75", "sm_90"] if IS_THOROUGH else ["sm_90"]
CASES = kernels.CASES | (more_kernels.CASES | untidy_kernels.CASES if IS_THOROUGH else {})


def as_arrays(result):
    """CuPy has no scalars."""
    return tuple(map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result)


def check(jitted, function, args, place_out=None):
    """With `place_out`, the bytes between the elements of `out` must stay as they are."""
    expected = as_arrays(function(*args))
    if place_out is None or isinstance(expected, tuple):
        assert_same(as_arrays(jitted(*args)), expected)
        return
    out = place_out(np.full_like(expected, 90))
    before, elements = span(out).copy(), out.copy()
    jitted(*args, out=out)
    assert_same(out, expected)
    out[...] = elements
    np.testing.assert_array_equal(span(out), before)


def each_array(change, args):
    return [change(each) if isinstance(each, np.ndarray) else each for each in args]


def check_placed(jitted, function, args, rng, offset):
    """The first array and `out` each meet every alignment as `offset` goes from 0 to 15."""

    def place(array, offset=None):
        return placed(array, rng.randrange(16) if offset is None else offset, rng.choice([0, 0, 5]))

    args = [place(args[0], offset), *each_array(place, args[1:])]
    check(jitted, function, args, lambda out: place(out, (7 * offset + 3) % 16))


@each_jit("sm_75", "sm_90")
@pytest.mark.parametrize("name", CASES)
def test_benchmark_kernels(name, jit):
    (function, make_inputs), rng = CASES[name], random.Random(name)
    jitted, values = jit(function), np.random.default_rng(0)

    def inputs(*size):
        return make_inputs(values, *size)

    aligned = each_array(lambda array: placed(array, 0), inputs(18, 1056))
    check(jitted, function, aligned, lambda out: placed(out, 0))
    for offset in rng.sample(range(16), 16 if IS_THOROUGH else 1):
        size = rng.choice([10, 18, 22]), 2 * rng.randrange(250, 600)
        check_placed(jitted, function, inputs(*size), rng, offset)
    changes = [
        lambda array: array[::-1],
        lambda array: np.broadcast_to(array[:1], array.shape),
        np.flip,
        np.asfortranarray,
    ]
    for change in rng.sample(changes, 4 if IS_THOROUGH else 1):
        check(jitted, function, each_array(change, inputs(18, 134)))
    check(jitted, function, inputs(2, 2))


def stencil(a):
    return a[:-2, :-2] + a[1:-1, 1:-1] * a[2:, 2:]


@each_jit("sm_90")
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
@np.errstate(all="ignore")
def test_every_alignment_at_odd_widths(dtype, jit):
    jitted, rng, size = jit(stencil), random.Random(0), np.dtype(dtype).itemsize
    for offset in range(16 // size):
        a = random_array(rng, (19, 1100 // size + 2 * offset | 1), dtype)
        check_placed(jitted, stencil, [a], rng, offset)


@each_jit("sm_90")
def test_widths_near_the_reach_of_a_warp_and_tiny_and_empty_arrays(jit):
    jitted, rng = jit(stencil), random.Random(0)
    widths = [warps * 496 + rest for warps in (1, 2) for rest in range(-18, 36)]
    shapes = [(11, width) for width in rng.sample(widths, len(widths) if IS_THOROUGH else 12)]
    for shape in [*shapes, (3, 3), (3, 600), (40, 3), (40, 18), (2, 600), (19, 2), (0, 0)]:
        check_placed(jitted, stencil, [random_array(rng, shape, "uint8")], rng, rng.randrange(16))


@each_jit("sm_80")
@pytest.mark.parametrize("name", PLANES)
def test_each_kind_of_loop(name, jit):
    function, rng = PLANES[name], random.Random(name)
    jitted = jit(function)
    for offset in rng.sample(range(16), 16 if IS_THOROUGH else 1):
        a = random_array(rng, (rng.randrange(17, 23), rng.randrange(500, 1200)), "uint8")
        check_placed(jitted, function, [a], rng, offset)
    check(jitted, function, [random_array(rng, (18, 67), "uint8")[::-1, ::-1]])


@each_jit("sm_86")
@pytest.mark.parametrize("name", VOLUMES)
def test_outer_axes(name, jit):
    function, rng = VOLUMES[name], random.Random(name)
    jitted = jit(function)
    for shape in [(5, 5, 10, 67), (2, 2, 3, 3)]:
        check_placed(jitted, function, [random_array(rng, shape, "uint8")], rng, rng.randrange(16))


@each_jit("sm_89")
def test_many_totals_are_reduced_in_two_rounds(jit):
    def total(a):
        return a.sum()

    check(jit(total), total, [placed(random_array(random.Random(0), (60, 5003), "uint8"), 3)])


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(2_200_000, 19), (4099, 16385), (3, 70_000_001)], ids=str)
def test_arrays_that_fill_a_gpu_or_outgrow_one_axis_of_a_grid(shape):
    def function(a):
        return stencil(a), a.sum(axis=0, dtype=np.uint32), a.max(axis=1), a.sum()

    a = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    check(on_the_gpu(function), function, [a])


@each_jit(*TARGETS)
@seeded(EXAMPLES // 8)
def test_random_kernels(jit, rng):
    jitted = None
    for function, args in random_calls(rng):
        jitted = jitted or jit(function)
        check(jitted, function, args)
        check(jitted, function, args, lambda out: random_layout(rng, out.shape, out.dtype))
    wide = [random_array(rng, (19, 601), each.dtype.name) for each in args[:2]]
    check_placed(jitted, function, [*wide, args[2]], rng, rng.randrange(16))

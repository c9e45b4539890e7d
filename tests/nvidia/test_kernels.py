"""Whole kernels give NumPy's bits and touch only their arrays, interpreted and on a real GPU.

`LANEFOLD_EXAMPLES=400` tries more kernels, and each at every alignment.
"""

import random

import numpy as np
import pytest

from benchmarks import kernels, more_kernels, untidy_kernels
from tests.gpu.test_loops import VOLUMES
from tests.loops.test_plan import KERNELS as PLANES
from tests.nvidia.comparing import check, check_calls, check_placed, each_array
from tests.nvidia.running import each_jit, on_the_gpu, placed
from tests.test_random_kernels import (
    EXAMPLES,
    random_array,
    random_calls,
    seeded,
)

IS_THOROUGH = EXAMPLES >= 400
TARGETS = ["sm_75", "sm_90"] if IS_THOROUGH else ["sm_90"]
CASES = kernels.CASES | (more_kernels.CASES | untidy_kernels.CASES if IS_THOROUGH else {})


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
    check_calls(random_calls(rng), rng, jit)

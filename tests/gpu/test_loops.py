"""The work-items' loops and the header's launches, run on this CPU against guard pages."""

import random

import numpy as np
import pytest

import lanefold
from tests.gpu.launching import ON_THE_CPU, StatusError, needs_cc, on_the_cpu
from tests.loops.test_plan import KERNELS as PLANES
from tests.test_random_kernels import (
    EXAMPLES,
    fenced,
    random_array,
    random_calls,
    random_layout,
    seeded,
)
from tests.trace.interpreter import assert_same

pytestmark = needs_cc

TARGETS = ["gfx600", "gfx803", "gfx906", "gfx1100"]
SHAPES = [(3, 17), (17, 63), (18, 64), (19, 66), (35, 131), (20, 300), (70, 777), (21, 1500)]
VOLUMES = {
    "stencil of planes": lambda a: a[:, :, 1:, 1:] - a[:, :, :-1, :-1],
    "transposed": lambda a: a.transpose(3, 1, 0, 2) + 1,
    "over the first axis": lambda a: a.sum(axis=0, dtype=np.uint16),
    "over alternate axes": lambda a: a.max(axis=(1, 3)),
    "over all": lambda a: (a.astype(np.int16) - 200).sum(),
}


def compiled(function, *args, **options):
    return on_the_cpu(lanefold.compile(function, *args, target="gfx906", **options))


def contiguous(rng, shape, dtype="uint8"):
    """It starts or ends at a guard page."""
    array = fenced(int(np.prod(shape)), np.dtype(dtype), rng.random() < 0.5).reshape(shape)
    array[...] = random_array(rng, shape, dtype)
    return array


@pytest.mark.parametrize("name", PLANES)
def test_one_compilation_serves_every_shape_and_stride(name):
    function, rng = PLANES[name], random.Random(0)
    launched = compiled(function, np.zeros((100, 400), np.uint8))
    for shape in SHAPES:
        for a in (contiguous(rng, shape), *(random_array(rng, shape, "uint8") for _ in range(3))):
            assert_same(launched(a), function(a))


@pytest.mark.parametrize("name", VOLUMES)
def test_outer_axes(name):
    function, rng = VOLUMES[name], random.Random(0)
    launched = compiled(function, np.zeros((40, 41, 42, 43), np.uint8))
    for shape in [(2, 3, 19, 37), (3, 2, 2, 300), (21, 19, 20, 22), (2, 2, 3, 3)]:
        for a in (contiguous(rng, shape), random_array(rng, shape, "uint8")):
            assert_same(launched(a), function(a))


def test_contiguous_rows_take_the_fast_kernel_and_others_do_not():
    a = contiguous(random.Random(0), (100, 101))
    launched = compiled(PLANES["stencil"], a)
    for view, kernel in [(a, "_0"), (a[::-2, 3:], "_0"), (a.T, "_0_any"), (a[:, :9], "_0_any")]:
        assert_same(launched(view), PLANES["stencil"](view))
        assert launched.launches == [f"stencil{kernel}"]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64"])
@pytest.mark.parametrize("name", ["sum", "max"])
def test_contiguous_rows_are_reduced_in_spans(name, dtype, axis):
    def reduced(a):
        return getattr(a, name)(axis=axis)

    a = contiguous(random.Random(0), (23, 77), dtype)
    launched = compiled(reduced, a)
    assert_same(launched(a), reduced(a))
    assert launched.launches[-2:] == ["reduced_1", "reduced_1_end"]


@pytest.mark.parametrize("name", ["stencil", "row sums", "column minima", "total", "row products"])
def test_every_width_near_the_reach_of_whole_waves(name):
    function, rng = PLANES[name], random.Random(0)
    launched = compiled(function, np.zeros((100, 400), np.uint8))
    for width in (waves * 256 + rest for waves in (1, 2, 4) for rest in range(-17, 18)):
        a = contiguous(rng, (10, width))
        assert_same(launched(a), function(a))


def test_a_column_sum_of_truncated_words():
    def function(a):
        return a.astype(np.int16).sum(axis=0, dtype=np.int32)

    a = contiguous(random.Random(0), (21, 139), "uint64")
    assert_same(compiled(function, a)(a), function(a))


def test_many_totals_are_reduced_in_two_rounds():
    def total(a):
        return a.sum()

    a = contiguous(random.Random(0), (300, 5003))
    kernel = lanefold.compile(total, a, target="gfx906")
    launched = on_the_cpu(kernel, ON_THE_CPU._replace(wave=64, most_groups=(999, 999, 999)))
    for view, first in [(a, "total_1"), (a[:, ::2], "total_1_any")]:
        assert_same(launched(view), view.sum())
        assert launched.launches[-3:] == [first, "total_1_fold", "total_1_end"]


def test_a_misaligned_array_of_wide_elements():
    def function(a):
        return a[:, 1:] * a[:, :-1], a.min(axis=1)

    a = contiguous(random.Random(0), (1 + 8 * 20 * 45,))[1:].view(np.int64).reshape(20, 45)
    assert_same(compiled(function, a)(a), function(a))


def test_a_failed_check_leaves_the_results_untouched():
    def function(a, table, base):
        return table[a.astype(np.int32) + base]

    rng = random.Random(0)
    a, table = contiguous(rng, (20, 300)), contiguous(rng, (1024,), "int16")
    launched = compiled(function, a, table, 5)
    for entries in (table, table[::-1]):
        assert_same(launched(a, entries, -7), function(a, entries, -7))
    a[:], a[13, 299], out = 0, 100, np.full(a.shape, 77, np.int16)
    with pytest.raises(StatusError, match="2"):
        launched(a, table, 924, out=[out])
    assert (out == 77).all()


def test_shapes_that_do_not_fit_are_refused_before_any_launch():
    a = np.ones((30, 40), np.uint8)
    launched = compiled(lambda a, b: a + b, a, a)
    with pytest.raises(StatusError, match="1"):
        launched(a, a[1:])
    with pytest.raises(StatusError, match="1"):
        launched(a, a, out=[a.T.copy()])
    assert not launched.launches


def test_a_workspace_beyond_any_memory_is_refused():
    def function(a):
        return a - a.sum(axis=1, keepdims=True)

    launched = compiled(function, np.ones((30, 40), np.uint8))
    with pytest.raises(StatusError, match="3"):
        launched(
            np.broadcast_to(np.uint8(1), (1 << 53, 40)), out=[np.broadcast_to(0, (1 << 53, 40))]
        )


@pytest.mark.parametrize("kind", [float, np.float16, np.float32, np.int8, np.uint64])
def test_the_header_decides_as_numpy_does_on_scalars(kind):
    def function(a, gain):
        return a[: int(gain)] * np.float32(gain) if gain * gain / 3 > 8 else a

    a = contiguous(random.Random(0), (30, 40))
    kernel = lanefold.compile(function, a, kind(7), target="gfx906")
    launched = on_the_cpu(kernel)
    for gain in map(kind, [7, 7.25, 4, 4.898, 4.9, 0, 9, 11]):
        if kernel._code.allocate({"a": a, "gain": gain}) is None:
            with pytest.raises(StatusError, match="1"):
                launched(a, gain)
        else:
            assert_same(launched(a, gain), function(a, gain))


def test_fast_math_sums_and_elementary_functions():
    def softmax(a):
        powers = np.exp(a)
        return powers / powers.sum(axis=1, keepdims=True)

    a = np.random.default_rng(0).normal(size=(19, 1001)).astype(np.float32)
    np.testing.assert_allclose(compiled(softmax, a, fastmath=True)(a), softmax(a), rtol=1e-5)


def check_calls(calls, rng, target):
    kernel = None
    for function, args in calls:
        if not kernel or kernel._code.allocate(dict(zip("xyn", args, strict=True))) is None:
            kernel = lanefold.compile(function, *args, target=target)
            launched = on_the_cpu(kernel)
        expected = function(*args)
        assert_same(launched(*args), expected)
        if isinstance(expected, np.ndarray):
            out = random_layout(rng, expected.shape, expected.dtype)
            launched(*args, out=[out])
            assert_same(out, expected)


@seeded(EXAMPLES // 3)
def test_random_kernels(rng):
    check_calls(random_calls(rng), rng, rng.choice(TARGETS))

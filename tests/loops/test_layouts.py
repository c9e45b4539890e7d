"""Arrays that are turned, mirrored or strided, and reductions over several rows at once."""

import numpy as np
import pytest

import lanefold
from benchmarks.kernels import gaussian3x3, median3x3
from tests.loops.large import treat_all_as_large

RNG = np.random.default_rng(0)


def random(*shape, dtype=np.uint8):
    return RNG.integers(0, 256, shape).astype(dtype)


@pytest.fixture(autouse=True)
def little_is_small(monkeypatch):
    treat_all_as_large(monkeypatch)


PLANES = {
    "transposed": lambda h, w: random(w, h).T,
    "mirrored": lambda h, w: random(h, w)[:, ::-1],
    "rotated": lambda h, w: np.rot90(random(w, h)),
    "rotated back": lambda h, w: np.rot90(random(w, h, dtype=np.int16), -1),
    "one channel": lambda h, w: random(h, w, 3)[..., 1],
    "far apart": lambda h, w: random(h, w, 11)[..., 5],
    "every second row, transposed": lambda h, w: random(w, 2 * h, dtype=np.int32).T[::2],
    "one column for all": lambda h, w: np.broadcast_to(random(h, 1), (h, w)),
    "one number for all": lambda h, w: np.broadcast_to(random(1, 1), (h, w)),
}
COLOURS = {
    "BGR": lambda h, w: random(h, w, 3)[..., ::-1],
    "RGB of RGBA": lambda h, w: random(h, w, 4)[..., :3],
    "planar": lambda h, w: random(3, h, w).transpose(1, 2, 0),
    "channels first": lambda h, w: random(h, w, 5).transpose(2, 0, 1),
    "Fortran": lambda h, w: np.asfortranarray(random(h, w, 3)),
    "grey for all": lambda h, w: np.broadcast_to(random(h, w, 1), (h, w, 3)),
    "one colour for all": lambda h, w: np.broadcast_to(random(3), (h, w, 3)),
}
PROGRAMS = {
    "stencil": gaussian3x3,
    "pipeline": lambda x: median3x3(np.pad(median3x3(x), [(1, 1)] * 2 + [(0, 0)] * (x.ndim - 2))),
    "turned": lambda x: np.swapaxes(x, 0, 1)[1:, ::-1] + 1,
    "sums": lambda x: (x.sum(axis=0), x.max(axis=1)),
}


@pytest.mark.parametrize(
    ("program", "view"),
    [(p, v) for i, p in enumerate(PROGRAMS) for j, v in enumerate(PLANES | COLOURS) if (i + j) % 2]
    + [("stencil", "transposed"), ("turned", "rotated")],
)
def test_a_view_gives_numpys_bits_in_rows(program, view):
    function, make = PROGRAMS[program], (PLANES | COLOURS)[view]
    fast = lanefold.jit(function)
    for x in (make(37, 300), make(290, 70), make(20, 19), make(7, 7)):
        result = fast(x)
        np.testing.assert_equal(result, function(x))
        assert isinstance(result, tuple) or result.flags.c_contiguous


def test_each_layout_of_a_large_array_has_code_of_its_own_and_a_small_one_takes_any():
    fast, counts = lanefold.jit(lambda x, y: x // 2 + y), []
    plain, mirrored = random(30, 40), PLANES["mirrored"](30, 40)
    turned = PLANES["transposed"](30, 40)
    for x, y in [(plain, plain), (turned[:7, :8],) * 2, (mirrored, turned), (turned, mirrored)] * 2:
        out = np.empty_like(x)
        np.testing.assert_equal(fast(x, y, out=out), x // 2 + y)
        counts.append(len(fast.compiler.entries))
    assert counts == [1, 1, 2, 3, 3, 3, 3, 3]


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (random(40, 30, 31)[..., 0].T, random(30, 40)),
        (random(30, 40, 31)[..., 0], random(40, 30).T),
        (random(30, 40, 50), random(30, 40, 3)),
    ],
)
def test_code_for_one_layout_takes_no_other_that_it_would_be_slow_for(first, then):
    fast = lanefold.jit(gaussian3x3)
    for x in (first, then, first[1:], then[1:]):
        np.testing.assert_equal(fast(x), gaussian3x3(x))
    assert len(fast.compiler.entries) == 2


@pytest.mark.parametrize("apart", [11, 31])
def test_code_for_elements_far_apart_is_checked_on_wide_rows(apart):
    widths = []
    lanefold.jit(lambda x: widths.append(x.shape[1]) or x + 1)(random(30, 40, apart)[..., 0])
    assert max(width for width in widths if type(width) is int) > 300


def test_an_axis_of_one_element_may_have_any_stride():
    fast = lanefold.jit(lambda x: x + 1)
    for x in (random(300, 7)[:, ::9], random(9, 300, 2)[::20, ::-1], random(300, 9, 2)[:, ::10]):
        np.testing.assert_equal(fast(x), x + 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.int64])
def test_a_transpose_of_each_size(dtype):
    fast = lanefold.jit(lambda x: x.T.copy())
    for x in (random(70, 300, dtype=dtype), random(17, 33, dtype=dtype)[::-1]):
        np.testing.assert_equal(fast(x), x.T)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_a_matrix_product_of_any_depth(dtype):
    fast = lanefold.jit(lambda a, b: a.astype(np.int32) @ b.astype(np.int32))
    for depth in (40, 23, 17, 64):
        a, b = random(19, depth), random(depth, 75, dtype=dtype)
        np.testing.assert_equal(fast(a, b), a.astype(np.int32) @ b.astype(np.int32))


def test_a_large_frame_after_early_exits_keeps_its_registers():
    """LLVM 22's loop that probes the stack overwrote this kernel's pointer to `y`."""

    def kernel(x, y, n):
        clipped = np.where(np.isnan(y), 0, y.clip(0, 127))
        return clipped.astype(np.int32).astype(np.uint8).sum(dtype=np.uint8)

    args = np.ones((150, 130), bool), (np.arange(39000.0) % 131).reshape(150, 260)[:, ::2], 0
    assert lanefold.jit(kernel)(*args) == kernel(*args)


BATCHED = {
    "elementwise": lambda x: x // 3 + 1,
    "a number for each plane": lambda x: x + x[:, :, :1, :1],
    "a number for each row": lambda x: x + x[..., :1],
    "one plane for all": lambda x: x + x[0, 0],
    "stencil": lambda x: x[..., 1:, 1:] - x[..., :-1, :-1],
    "every second row": lambda x: x[:, :, ::2] + 1,
    "row sums": lambda x: x.sum(axis=-1),
    "plane sums": lambda x: x.sum(axis=(2, 3)),
    "batch sums": lambda x: x.sum(axis=0),
    "total": lambda x: x.sum(),
}


@pytest.mark.parametrize("program", BATCHED)
def test_planes_join_only_where_they_follow_on(monkeypatch, program):
    treat_all_as_large(monkeypatch)
    function = BATCHED[program]
    fast = lanefold.jit(function, threads=3)
    for shape in [(17, 3, 18, 19), (2, 20, 18, 19), (3, 2, 22, 70)]:
        whole = random(*shape)
        for x in (whole, whole[1:], whole[:, 1:], whole[:, :, 1:], whole[..., 1:], whole[:, ::-1]):
            np.testing.assert_array_equal(fast(x), function(x), strict=True)

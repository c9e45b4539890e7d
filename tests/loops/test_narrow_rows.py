"""Rows narrower than a step, whose loads and stores run over into the rows that follow."""

import ctypes
import mmap

import numpy as np
import pytest

import lanefold
from tests.test_random_kernels import fenced


def blur(x):
    p = x.astype(np.int32)
    return ((p[:-1, :-1] + p[1:, :-1] + p[:-1, 1:] + p[1:, 1:] + 2) >> 2).astype(np.uint8)


def row_sums(x):
    return x[:, 1:].sum(axis=1, dtype=np.uint32)


def every_second(x):
    return x[::2, ::2].astype(np.uint16) * 3


def doubled(x):
    return np.stack([x[:, 1:], x[:, :-1]], axis=-1)


def less_the_last_row(x):
    return x - x[-1]


@pytest.mark.parametrize("function", [blur, row_sums, every_second, doubled, less_the_last_row])
def test_nothing_past_the_last_row_is_touched(function):
    fast, rng = lanefold.jit(function), np.random.default_rng(0)
    for width in (5, 6, 9, 17, 32, 33, 63, 64, 65):
        for height in (*range(2, 12), 26, 33, 34, 35, 70):
            x = fenced(height * width, np.dtype(np.uint8), at_end=True).reshape(height, width)
            x[...] = rng.integers(0, 256, x.shape)
            expected = function(x)
            out = fenced(expected.size, expected.dtype, at_end=True).reshape(expected.shape)
            assert np.array_equal(fast(x, out=out), expected), (height, width)


def test_the_gaps_between_a_results_rows_keep_their_values():
    x = np.random.default_rng(0).integers(0, 256, (51, 21), np.uint8)
    canvas = np.full((50, 100), 7, np.uint8)
    lanefold.jit(blur)(x, out=canvas[:, 10:30])
    assert np.array_equal(canvas, np.pad(blur(x), ((0, 0), (10, 70)), constant_values=7))


def test_a_page_between_rows_is_not_read():
    page = mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, 80 * page), np.uint8).reshape(40, 2, page)
    x = pages[:, 0, -20:]
    x[...] = np.random.default_rng(0).integers(0, 256, x.shape)
    for fence in pages[:, 1]:
        address = ctypes.c_void_p(fence.ctypes.data)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    assert np.array_equal(lanefold.jit(blur)(x), blur(x))


@pytest.mark.parametrize("shape", [(8, 8), (5, 3), (16, 2)])
def test_a_constant_for_each_element_of_a_block_is_one_stream(shape):
    rng = np.random.default_rng(0)
    table, blocks = rng.integers(1, 99, shape), rng.integers(-999, 999, (70, *shape), np.int16)

    def quantize(x):
        return ((x * table + 128) >> 8).astype(np.int16)

    assert np.array_equal(lanefold.jit(quantize)(blocks), quantize(blocks))
    assert lanefold.compile(quantize, blocks).explain().startswith("out.0: in vectors")

"""Pipelines in bands and work in threads, with both made so small that little images have many."""

import subprocess
import sys

import numpy as np
import pytest

import lanefold
from benchmarks.kernels import gaussian3x3, median3x3, upsample2x
from tests.loops.large import treat_all_as_large

TABLE = np.random.default_rng(0).integers(0, 256, 70_000, np.uint8)


@pytest.fixture(autouse=True)
def tiny_bands(monkeypatch):
    treat_all_as_large(monkeypatch)


def twice(x):
    return gaussian3x3(median3x3(x))


def padded(mode, width=1):
    return lambda x: median3x3(np.pad(gaussian3x3(x), width, mode=mode))


def framed(x):
    out = np.zeros_like(x)
    out[2:-2, 2:-2] = twice(x)
    return out


def centred_rows(x):
    return (x - x.max(axis=1, keepdims=True)).sum(axis=1)


def with_a_small_table(x):
    return gaussian3x3(median3x3(TABLE[x.astype(np.int32) + x[0, 0].astype(np.int32) * 200]))


# Each with whether any temporary is made in bands.
PROGRAMS = {
    "three stages": (lambda x: gaussian3x3(twice(x)), True),
    "edge": (padded("edge"), True),
    "reflect": (padded("reflect", 2), True),
    "wrap": (lambda x: median3x3(np.pad(twice(x), 1, mode="wrap")), True),
    "constant": (padded("constant"), True),
    "framed": (framed, True),
    "halved": (lambda x: twice(x)[::2], True),
    "doubled": (lambda x: gaussian3x3(median3x3(upsample2x(x))), True),
    "two results": (lambda x: (twice(x), twice(x)[3:] + 1), True),
    "row sums": (lambda x: twice(x).sum(axis=1), True),
    "column sums": (lambda x: twice(x).sum(axis=0), True),
    "total": (lambda x: twice(x).sum(), True),
    "centred rows": (centred_rows, True),
    "small table": (with_a_small_table, True),
    "flat": (lambda x: np.convolve(np.pad(x[0], 2, mode="edge"), [1, 2, 1]), True),
    "upside down": (lambda x: twice(x)[::-1], False),
    "centred columns": (lambda x: x - x.max(axis=0), True),
    "centred": (lambda x: twice(x) - x.max(), True),
    "one nest": (lambda x: x[1:] // 3 + x[:-1], False),
    "one sum of rows": (lambda x: x.sum(axis=1), False),
    "one sum of columns": (lambda x: x.sum(axis=0), False),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_bands_and_threads_change_no_bit(name):
    (function, is_banded), rng = PROGRAMS[name], np.random.default_rng(0)
    fast = lanefold.jit(function)
    for shape in [(61, 1100), (19, 70), (40, 21), (100, 130)]:
        image = rng.integers(0, 256, shape, np.uint8)
        for x in (image, np.asfortranarray(image)):
            np.testing.assert_equal(fast(x), function(x))
    assert bool(next(iter(fast.compiler.entries)).plan.pipeline.temporaries) == is_banded


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64])
def test_totals_from_several_threads(dtype):
    def totals(x):
        return (
            x.sum(),
            x.min(),
            x.max(),
            (x == 7).any(),
            (x != 7).all(),
            np.bitwise_xor.reduce(x, None),
        )

    fast, rng = lanefold.jit(totals), np.random.default_rng(0)
    for shape in [(700, 1100), (19, 70), (2000, 21)]:
        x = rng.integers(-100, 100, shape).astype(dtype)
        for each in (x, x | 8, x | -128 & np.iinfo(dtype).max, x[:, 3:]):
            out = tuple(
                np.ones(9, np.uint8)[1 : 1 + r.itemsize].view(r.dtype)[0, ...] for r in totals(x)
            )
            np.testing.assert_equal(fast(each, out=out), totals(each))


def test_bands_have_rows_of_a_few_planes_or_some_of_many():
    def rows_and_columns(x):
        x = np.pad(x, [(0, 0), (1, 1), (1, 1)], mode="edge")
        return x[:, 2:, 1:-1] - x[:, :-2, 2:] + x[:, 1:-1, :-2]

    fast, rng = lanefold.jit(rows_and_columns), np.random.default_rng(0)
    for planes in (1, 40, 9, 17):
        x = rng.integers(0, 256, (planes, 50, 70), np.uint8)
        np.testing.assert_equal(fast(x), rows_and_columns(x))
    assert [code.plan.pipeline.has_tall_bands for code in fast.compiler.entries] == [True, False]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's peak memory")
def test_a_pipeline_makes_no_temporary_of_full_size():
    program = """
import resource, numpy as np, lanefold
from benchmarks.kernels import median3x3
fast = lanefold.jit(lambda x: median3x3(np.pad(median3x3(median3x3(x)), 1, mode="edge")))
fast(np.ones((99, 99), np.uint8))
image, out = np.ones((8004, 8004), np.uint8), np.ones((8000, 8000), np.uint8)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
fast(image, out=out)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    kilobytes = int(subprocess.check_output([sys.executable, "-c", program]))
    assert kilobytes < 8000 * 8000 / 1024 / 4

"""Scalars, captured values, errors and refusals."""

import functools
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from numpy import clip

from lanefold.errors import UnsupportedError
from tests.trace.interpreter import CheckError, GuardError, Interpreted, assert_same

X = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
GAIN = 3
FILE = Path(__file__)


def serves(function, example, *others):
    interpreted = Interpreted(function, X, example)
    for value in (example, *others):
        assert_same(interpreted(X, value), function(X, value))
    return interpreted


def test_scalars_stay_run_time_values():
    serves(lambda x, n: x * np.int32(n * n - 1) + x[n:, :1].sum() // n, 3, 1, 11)
    serves(lambda x, a: np.float32(x) * (1 - a) + int(a * 256) + float(len(x)) / a, 0.3, -2.5)
    serves(lambda x, n: max(x.min(), n) + (x >> n), np.uint8(3), np.uint8(200))


@pytest.mark.parametrize(
    ("function", "example", "other"),
    [
        (lambda x, n: x + n, 3, 256),
        (lambda x, n: x + n * n * n // 2**70 % 7, 3, 2**30),
        (lambda x, n: sum([x] * n), 2, 3),
        (lambda x, n: x if n > 5 else ~x, 9, 5),
        (lambda x, n: x if n else ~x, np.float32(1), np.float32(0)),
        (lambda x, flag: x if flag is True else ~x, True, False),
        (lambda x, g: (np.arange(256) ** g)[x], 2.2, 1.8),
        (lambda x, d: x * (1 / d), 2.0, 0.0),
    ],
)
def test_what_depends_on_a_value_is_guarded(function, example, other):
    with pytest.raises(GuardError):
        serves(function, example)(X, other)


@dataclass
class Settings:
    shift: int

    def apply(self, x):
        return x >> self.shift


def test_captures_go_stale(monkeypatch):
    table, taps, settings = np.arange(256), [1, 2], Settings(1)

    @functools.cache
    def weight(number):
        return taps[number]

    def kernel(x):
        import numpy

        assert isinstance(x, np.ndarray) and x.dtype == np.uint8 and np.iinfo(np.int8).max == 127
        return clip(table[settings.apply(x)] * GAIN + weight(1), 0, numpy.int64(300))

    for change in (
        lambda: table.fill(1),
        lambda: taps.append(3),
        lambda: setattr(settings, "shift", 2),
        lambda: monkeypatch.setitem(globals(), "GAIN", 4),
    ):
        interpreted = Interpreted(kernel, X)
        assert_same(interpreted(X), kernel(X))
        assert interpreted.trace.captures.current()
        change()
        assert not interpreted.trace.captures.current()


def test_an_index_out_of_range_fails_a_check():
    table = np.arange(10)
    interpreted = Interpreted(lambda t, i: t[i], table, np.array([-10, 9]))
    assert_same(interpreted(table, np.array([-10, 9])), np.array([0, 9]))
    for index in (-11, 10):
        with pytest.raises(CheckError):
            interpreted(table, np.array([index]))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x + x[1:], ValueError, r"shapes \(20,30\) \(19,30\)"),
        (lambda x: x + 256, OverflowError, "256 out of bounds for uint8"),
        (lambda x: np.stack([x, x / 2], dtype=int), TypeError, "Cannot cast"),
        (lambda x: np.convolve(x[0, :0], [1, 2]), ValueError, "empty"),
        (lambda x: x[20], IndexError, "size 20"),
        (lambda x: x[:0].max(), ValueError, "zero-size"),
        (lambda x: np.add(x, 0.5, out=x.copy()), TypeError, "Cannot cast"),
    ],
)
def test_errors_are_numpys_own(function, error, message):
    with pytest.raises(error, match=message):
        Interpreted(function, X)


def unwritten(x):
    out = np.empty_like(x)
    out[1:] = x[1:]
    return out


def swallowed(x):
    try:
        return np.unique(x)
    except Exception:
        return x


def maybe_shared(x):
    y = x + 1
    y.ravel()[0] = 0
    return y


def counted(x):
    global GAIN
    GAIN += 1
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.unique(x), "np.unique cannot be compiled\n    .lambda x: np.unique"),
        (lambda x: np.sin(x), "math library"),
        (lambda x: np.float32(x).sum(), "fastmath=True"),
        (lambda x: x if x.max() else ~x, "depends on the elements"),
        (lambda x: np.add(x, 1, out=x), "the argument `x`"),
        (lambda x: x[x > 3], "mask"),
        (lambda x: x + np.random.rand(), "at each call"),
        (lambda x: x + random.random(), "at each call"),
        (lambda x: x + FILE.exists(), "at each call"),
        (lambda x: x + len(str(FILE)), "at each call"),
        (lambda x: x * 1j, "complex"),
        (lambda x: x if x.dtype.type is np.uint8 else ~x, "Use =="),
        (lambda x: x.mean(where=True), "where"),
        (lambda x: len(x), "returns a"),
        (unwritten, "never written\n    out = np.empty_like"),
        (swallowed, "np.unique"),
        (maybe_shared, "share memory"),
        (counted, "global"),
    ],
)
def test_refusals_name_the_place(function, message):
    with pytest.raises(UnsupportedError, match=message) as e:
        Interpreted(function, X)
    assert str(e.value).startswith(f"{__file__}:")


def test_fastmath_allows_float_sums():
    def total(x):
        return np.float32(x).sum(axis=1)

    assert_same(Interpreted(total, X, fastmath=True)(X), total(X))

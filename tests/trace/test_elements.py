"""Each ufunc and cast, on the edge values of each dtype."""

import numpy as np
import pytest

from lanefold.trace.elements import APPROXIMATE, FORMULAS
from tests.trace.interpreter import Interpreted, assert_same

DTYPES = [np.dtype(code) for code in "?bBhHiIlLefd"]


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        values = [0, 0.3, 0.5, 1, 1.5, 2.5, 7, 255.5, info.max, info.smallest_subnormal, np.inf]
        return np.array([*values, *(-float(value) for value in values), np.nan], dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 100, -1, -2, -7, info.min, info.min + 1, info.max]
    return np.array([value for value in values if info.min <= value <= info.max], dtype)


def agrees(function, *args):
    try:
        with np.errstate(all="ignore"):
            expected = function(*args)
    except (TypeError, OverflowError) as error:
        with pytest.raises(type(error)):
            Interpreted(function, *args)
    else:
        assert_same(Interpreted(function, *args)(*args), expected)


def grid(*dtypes):
    return [axis.flatten() for axis in np.meshgrid(*map(edges, dtypes))]


@pytest.mark.parametrize("name", [name for name in FORMULAS if name not in APPROXIMATE])
def test_ufunc(name):
    ufunc = getattr(np, name)
    dtypes = [d for d in DTYPES if d.kind != "f" or name not in ("fmin", "fmax")]
    for dtype in dtypes:
        if ufunc.nin == 1:
            if name != "reciprocal" or dtype.kind == "f":
                agrees(lambda x: ufunc(x), edges(dtype))
            continue
        agrees(lambda a, b: ufunc(a, b), *grid(dtype, dtype))
        agrees(lambda a, b: ufunc(a, b), *grid(dtype, np.dtype("H" if name[:2] == "fm" else "b")))
        for number in (0, 3, -1, 300):
            agrees(lambda x, n: (ufunc(x, n), ufunc(n, x)), edges(dtype), number)
            agrees(lambda x, n=(number,): (ufunc(x, *n), ufunc(*n, x)), edges(dtype))


@pytest.mark.parametrize("new", DTYPES, ids=str)
def test_cast(new):
    for old in DTYPES:
        values = edges(old)
        if old.kind == "f" and new.kind in "iu":
            values = values[(values > (-1 if new.kind == "u" else -128)) & (values < 128)]
        agrees(lambda x: x.astype(new), values)


def test_float64_rounds_once_to_float16():
    tie = 1 + 2.0**-11
    agrees(lambda x: np.float16(x), np.array([tie, tie + 2.0**-40, tie - 2.0**-40, 65519.999999]))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_clip_where_round_and_power(dtype):
    agrees(lambda x, low, high: np.clip(x, low, high), *grid(dtype, dtype, dtype))
    agrees(lambda x: (x.clip(0, 1), x.clip(-300, 0), x.clip(max=0.5)), edges(dtype))
    agrees(lambda x: (np.where(x, x, 300), np.where(x > 1, -1.5, x)), edges(dtype))
    agrees(lambda x: (x**2, x**1, x**0, x.round()), edges(dtype))
    if dtype.kind == "f":
        agrees(
            lambda x: (
                x**0.5,
                np.power(x * np.float32(1), 0.5),
                x**-1,
                x.round(2),
                np.round(x, -1),
            ),
            edges(dtype),
        )
    elif dtype.kind != "b":
        agrees(lambda x, n: (x**5, x ** (n & 127), 2 ** (n & 127)), *grid(dtype, dtype))

"""The helpers against Python's own integers, plain and compiled."""

import itertools
import math
import operator
import subprocess
import sys

import numpy as np
import pytest

import lanefold
from lanefold import (
    absolute_difference,
    rounding_mean,
    rounding_shift,
    saturate,
    saturating_add,
    saturating_mul,
    saturating_sub,
)

pytestmark = pytest.mark.filterwarnings("error")

INTEGERS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"]
SATURATING = {
    saturating_add: operator.add,
    saturating_sub: operator.sub,
    saturating_mul: operator.mul,
}
EXACT = {absolute_difference: lambda a, b: abs(a - b), rounding_mean: lambda a, b: (a + b + 1) >> 1}
NUMBERS = sorted(
    {
        s * (2**n + d)
        for s in (1, -1)
        for n in (0, 7, 8, 9, 16, 31, 32, 63, 64, 65)
        for d in (-1, 0, 1)
    }
)


def clamp(value, dtype):
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return min(max(value, low), high)


def edges(dtype):
    if dtype[0] != "f":
        return np.array(sorted({clamp(each, dtype) for each in NUMBERS}), dtype)
    with np.errstate(over="ignore"):
        values = np.array(
            [*NUMBERS, 0.5, 1.5, 2.5, -0.5, 254.5, -0.0, np.inf, -np.inf, np.nan], dtype
        )
        return np.concatenate([values, np.nextafter(values, 0), np.nextafter(values, np.inf)])


@pytest.mark.parametrize("function", [*SATURATING, *EXACT])
def test_every_pair_of_dtypes(function):
    for left, right in itertools.product([*INTEGERS, "?"], INTEGERS):
        a, b, dtype = edges(left), edges(right), np.result_type(left, right)
        if dtype.kind == "f":
            with pytest.raises(TypeError, match="promote to float64"):
                function(a, b)
            continue
        if function is absolute_difference:
            dtype = np.dtype(f"u{dtype.itemsize}")
        exact = (SATURATING | EXACT)[function]
        result = function(a[:, None], b)
        assert result.dtype == dtype
        assert result.tolist() == [
            [clamp(exact(x, y), dtype) for y in b.tolist()] for x in a.tolist()
        ]
        assert type(function(a[-1], b[0])) is dtype.type


@pytest.mark.parametrize(("function", "exact"), SATURATING.items())
def test_python_ints_of_any_size(function, exact):
    for dtype, k in itertools.product(INTEGERS, NUMBERS):
        a = edges(dtype)
        assert function(a, k).dtype == function(k, a).dtype == dtype
        assert function(a, k).tolist() == [clamp(exact(x, k), dtype) for x in a.tolist()]
        assert function(k, a).tolist() == [clamp(exact(k, x), dtype) for x in a.tolist()]
        assert function(k, 3) == clamp(exact(k, 3), "i8")


def test_saturate_gives_the_nearest_value():
    for old, new in itertools.product([*INTEGERS, "?", "f2", "f4", "f8"], [*INTEGERS, "?"]):
        x = edges(old)
        whole = [0 if v != v else v if math.isinf(v) else round(v) for v in x.tolist()]
        assert saturate(x, new).dtype == new
        assert saturate(x, new).tolist() == [clamp(v, new) for v in whole]
    np.testing.assert_array_equal(
        saturate([1e9, -np.inf, np.nan, 0.1], "f2"), np.float16([65504, -65504, np.nan, 0.1])
    )
    assert saturate(np.int32([70000, -3]), "f2").tolist() == [65504, -3]
    assert saturate(10**30, "u1") == saturate(1e30, "u1") == 255
    with pytest.raises(TypeError, match="complex"):
        saturate(1j, "u1")


def test_rounding_shift():
    for dtype, n in itertools.product(INTEGERS, [-1, 0, 1, 2, 7, 8, 9, 31, 32, 63, 64, 65, 300]):
        x, by = edges(dtype), max(n, 0)
        for amount in (n, np.array([n])):
            assert rounding_shift(x, amount).dtype == dtype
            assert rounding_shift(x, amount).tolist() == [
                (v + (1 << by >> 1)) >> by for v in x.tolist()
            ]


@pytest.mark.parametrize("dtype", ["u1", "i2", "u8", "i8"])
def test_compiled_with_the_same_bits(dtype):
    def everything(a, b, x, k):
        pairs = [function(a, b) for function in (*SATURATING, *EXACT)]
        return *pairs, rounding_shift(a, 3), lanefold.saturate(x, dtype), saturating_add(a, k)

    a, b = (each.ravel() for each in np.meshgrid(edges(dtype), edges(dtype)))
    arguments = a, b, np.resize(edges("f4"), a.size), -300
    for got, wanted in zip(
        lanefold.jit(everything)(*arguments), everything(*arguments), strict=True
    ):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(
    ("function", "dtype", "target", "instruction"),
    [
        (saturating_add, "u1", "x86-64-v3", "vpaddusb"),
        (saturating_sub, "i2", "x86-64-v3", "vpsubsw"),
        (lambda a, b: saturating_add(a, -20), "u1", "x86-64-v3", "vpsubusb"),
        (lambda a, b: saturate(a, np.uint8), "i2", "x86-64-v3", "vpackuswb"),
        (rounding_mean, "u1", "x86-64-v3", "vpavgb"),
        (saturating_add, "i4", "neoverse-n1", "sqadd"),
        (absolute_difference, "u1", "neoverse-n1", "uabd"),
        (lambda a, b: rounding_shift(a, 3), "i2", "neoverse-n1", "srshr"),
    ],
)
def test_single_instructions(function, dtype, target, instruction):
    x = np.zeros(999, dtype)
    assert instruction in lanefold.compile(function, x, x, target=target).asm


def test_they_need_only_numpy():
    code = "import sys, lanefold; lanefold.saturate(1, 'u1'); sys.exit('llvmlite' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

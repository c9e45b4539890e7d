"""Each of NumPy's operations and casts on edge values, as LLVM and our tables write it in PTX."""

import numpy as np
import pytest

from tests.nvidia.comparing import check
from tests.nvidia.running import each_jit
from tests.nvidia.test_kernels import IS_THOROUGH, TARGETS
from tests.trace.test_elements import DTYPES, grid

UNARY = """negative absolute sign square sqrt invert bitwise_count logical_not rint floor ceil trunc
signbit isnan isinf isfinite"""
BINARY = """add subtract multiply divide floor_divide remainder fmod bitwise_and bitwise_or
bitwise_xor left_shift right_shift equal not_equal less greater_equal minimum maximum copysign"""
TRIED = DTYPES if IS_THOROUGH else [np.dtype(code) for code in "Ble"]


def rows(array):
    """Long enough for the kernel that takes contiguous rows."""
    return np.resize(array, (9, 600))


def accepts(ufunc, dtype):
    try:
        ufunc.resolve_dtypes((dtype,) * ufunc.nin + (None,))
    except TypeError:
        return False
    return True


@each_jit(*TARGETS)
@pytest.mark.parametrize("dtype", TRIED, ids=str)
@np.errstate(all="ignore")
def test_operations(dtype, jit):
    ufuncs = [getattr(np, name) for name in f"{UNARY} {BINARY}".split()]
    ufuncs = [each for each in ufuncs if accepts(each, dtype)]
    for start in range(0, len(ufuncs), 6):
        some = ufuncs[start : start + 6]

        def function(a, b, some=some):
            return tuple(each(*(a, b)[: each.nin]) for each in some)

        jitted = jit(function)
        check(jitted, function, [*map(rows, grid(dtype, dtype))])
        check(jitted, function, [rows(each)[:, ::-1] for each in grid(dtype, dtype)])


@each_jit("sm_90")
@pytest.mark.parametrize("dtype", TRIED, ids=str)
@np.errstate(all="ignore")
def test_casts(dtype, jit):
    def function(a):
        # What is outside the range of an integer converts to anything.
        inside = np.where(np.isnan(a), 0, a.clip(0, 127)) if dtype.kind == "f" else a
        return tuple((inside if new.kind in "iu" else a).astype(new) for new in DTYPES)

    check(jit(function), function, [*map(rows, grid(dtype))])


@each_jit("sm_90")
def test_fast_math_sums_and_elementary_functions(jit):
    def softmax(a):
        powers = np.exp(a)
        return powers / powers.sum(axis=1, keepdims=True)

    a = np.random.default_rng(0).normal(size=(19, 1001)).astype(np.float32)
    np.testing.assert_allclose(jit(softmax, fastmath=True)(a), softmax(a), rtol=1e-5)

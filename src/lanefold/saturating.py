"""Integer arithmetic that does not wrap.

These are plain NumPy. A jitted function traces them as it does any helper, and they are written
in the forms that the rules lift to single instructions. Ufuncs stand in for operators where a
step may wrap on purpose, since NumPy's scalars warn of that.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


def saturate(x: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """The value of `dtype` that is nearest to `x`.

    A float rounds to an integer with halves to even, and NaN gives 0. To a float dtype, what is
    too large gives the largest finite value, and NaN stays.
    """
    dtype = np.dtype(dtype)
    low, high = _limits(dtype)
    if isinstance(x, int):
        return _as(min(max(x, int(low)), int(high)), dtype)
    x = np.asarray(x)
    own_low, own_high = _limits(x.dtype)
    if x.dtype.kind == "f" and dtype.kind != "f":
        return _rounded(x, dtype)
    if dtype.kind == "f" and x.dtype.kind != "f":
        low, high = int(low), int(high)
    if x.dtype.kind != "b":
        x = np.clip(x, max(low, own_low), min(high, own_high))
    return _as(x, dtype)


def saturating_add(a: ArrayLike, b: ArrayLike) -> NDArray[Any]:
    """The exact sum, saturated to the dtype of `a + b`. A Python int may have any value."""
    dtype = _integer_dtype(a, b)
    low, high = _limits(dtype)
    if isinstance(a, int) and isinstance(b, int):
        return saturate(a + b, dtype)
    if isinstance(a, int):
        a, b = b, a
    if isinstance(b, int) and not low <= b <= high:
        step = min(max(b, low - high), high - low)
        if dtype.kind == "u":
            return saturating_add(a, step) if step > 0 else saturating_sub(a, -step)
        return saturating_add(saturating_add(a, step // 2), step - step // 2)
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    if dtype.itemsize < 8:
        return saturate(_widened(a) + _widened(b), dtype)
    return _as(a + np.clip(b, low - np.minimum(a, 0), high - np.maximum(a, 0)), dtype)


def saturating_sub(a: ArrayLike, b: ArrayLike) -> NDArray[Any]:
    """The exact difference, saturated to the dtype of `a - b`. A Python int may have any value."""
    dtype = _integer_dtype(a, b)
    low, high = _limits(dtype)
    if isinstance(b, int) and (isinstance(a, int) or not low <= b <= high):
        return saturating_add(a, -b)
    if isinstance(a, int) and not low <= a <= high:
        return saturating_add(~np.asarray(b, dtype), a - low - high)
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    if dtype.kind == "u":
        return _as(a - np.minimum(a, b), dtype)
    if dtype.itemsize < 8:
        return saturate(_widened(a) - _widened(b), dtype)
    return _as(a - np.clip(b, np.maximum(a, -1) - high, np.minimum(a, -1) - low), dtype)


def saturating_mul(a: ArrayLike, b: ArrayLike) -> NDArray[Any]:
    """The exact product, saturated to the dtype of `a * b`. A Python int may have any value."""
    dtype = _integer_dtype(a, b)
    low, high = _limits(dtype)
    if isinstance(a, int) and isinstance(b, int):
        return saturate(a * b, dtype)
    if isinstance(a, int):
        a, b = b, a
    a = np.asarray(a, dtype)
    if isinstance(b, int) and not low <= b <= high:
        end = np.where((a < 0) == (b < 0), _as(high, dtype), _as(low, dtype))
        return _as(np.where(a == 0, a, end), dtype)
    b = np.asarray(b, dtype)
    if dtype.itemsize < 8:
        return saturate(_widened(a) * _widened(b), dtype)
    end = np.where((a < 0) == (b < 0), _as(high, dtype), _as(low, dtype))
    fits = _magnitude(a) <= _magnitude(end) // np.maximum(_magnitude(b), 1)
    return _as(np.where(fits, np.multiply(a, b), end), dtype)


def absolute_difference(a: ArrayLike, b: ArrayLike) -> NDArray[Any]:
    """The exact `abs(a - b)`, in the unsigned dtype that is as wide as that of `a - b`."""
    dtype = _integer_dtype(a, b)
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    return _as(np.subtract(np.maximum(a, b), np.minimum(a, b)), f"u{dtype.itemsize}")


def rounding_mean(a: ArrayLike, b: ArrayLike) -> NDArray[Any]:
    """The exact `(a + b + 1) >> 1`, in the dtype of `a + b`."""
    dtype = _integer_dtype(a, b)
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    return _as((a | b) - ((a ^ b) >> 1), dtype)


def rounding_shift(x: ArrayLike, n: ArrayLike) -> NDArray[Any]:
    """The exact `x / 2**n` with halves rounded up, in the dtype of `x`. Below 0, `n` is 0."""
    dtype = _integer_dtype(x)
    _integer_dtype(n)
    x, n = np.asarray(x, dtype), _as(np.minimum(saturate(n, "u1"), 8 * dtype.itemsize + 1), dtype)
    if dtype.itemsize < 8:
        return _as((_widened(x) + (1 << _widened(n) >> 1)) >> n, dtype)
    halves = x >> np.subtract(n, 1)
    return _as(np.where(n == 0, x, halves - (halves >> 1)), dtype)


def _limits(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    if dtype.kind == "b":
        return 0, 1
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.kind != "f" or dtype.itemsize > 8:
        raise TypeError(f"only bools, integers and floats of up to 64 bits saturate, not {dtype}")
    return float(np.finfo(dtype).min), float(np.finfo(dtype).max)


def _integer_dtype(*operands: Any) -> np.dtype[Any]:
    dtypes = [0 if isinstance(each, int) else np.asarray(each).dtype for each in operands]
    dtype = np.result_type(*dtypes)
    if dtype.kind not in "iu":
        raise TypeError(
            f"this arithmetic is on integers, but its operands promote to {dtype}: "
            "convert them first, or use saturate(result, dtype)"
        )
    return dtype


def _as(x: Any, dtype: DTypeLike) -> NDArray[Any]:
    """A scalar if it has no axes, as a ufunc's result is."""
    result: NDArray[Any] = np.array(x, dtype)
    return result if result.ndim else result[()]


def _widened(x: NDArray[Any]) -> NDArray[Any]:
    return _as(x, f"{x.dtype.kind}{2 * x.itemsize}")


def _magnitude(x: NDArray[Any]) -> NDArray[Any]:
    return _as(np.abs(x), np.uint64)


def _rounded(x: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    low, high = _limits(dtype)
    x = np.asarray(x, np.promote_types(x.dtype, np.float32))
    # The largest whole float that fits. It is less than `high` where floats are far apart.
    spare_bits = max(high.bit_length() - np.finfo(x.dtype).nmant - 1, 0)
    top = high >> spare_bits << spare_bits
    above = np.where(x > 0, x, 0) if low == 0 else np.maximum(np.where(x == x, x, 0), low)
    whole = _as(np.rint(np.where(above < top, above, top)), dtype)
    return whole if top == high else _as(np.where(x > top, _as(high, dtype), whole), dtype)

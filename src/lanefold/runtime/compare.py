"""Whether a kernel's results are NumPy's."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Under fastmath one rounding may decide a comparison, after which an element may be anything.
_STRAY_FRACTION = 0.01


def describe(array: NDArray[Any]) -> str:
    return f"{array.dtype}{[*array.shape]}"


def arrays_of(returned: Any) -> list[NDArray[Any]]:
    return [*map(np.asarray, returned if isinstance(returned, tuple | list) else [returned])]


def difference(
    returned: Any, expected: Any, *, fastmath: bool = False, signed_zeros: bool = True
) -> str | None:
    """The first way in which results differ, if any. All NaNs are alike."""
    for result, right in zip(arrays_of(returned), arrays_of(expected), strict=True):
        if (result.dtype, result.shape) != (right.dtype, right.shape):
            return f"a result is {describe(result)}, but NumPy gives {describe(right)}"
        wrong = result != right
        if right.dtype.kind == "f":
            if signed_zeros:
                wrong |= np.signbit(result) != np.signbit(right)
            wrong &= ~(np.isnan(result) & np.isnan(right))
        if fastmath and wrong.any():
            wrong &= ~_close(result, right)
            wrong &= wrong.mean() > _STRAY_FRACTION
        if wrong.any():
            index = tuple(map(int, np.argwhere(wrong)[0]))
            return f"element {[*index]} is {result[index]}, but NumPy gives {right[index]}"
    return None


def _close(result: NDArray[Any], right: NDArray[Any]) -> Any:
    if right.dtype.kind != "f":
        return np.isclose(result, right, rtol=1e-3, atol=right.dtype.kind != "b")
    tolerance = float(np.finfo(right.dtype).eps) ** 0.5
    scale = np.abs(right).max(where=np.isfinite(right), initial=0)
    return np.isclose(result, right, rtol=tolerance, atol=tolerance * scale)

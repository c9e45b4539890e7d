"""How the values that NumPy's functions accept become fields, shapes and axes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lanefold.trace.arrays import Array, Operand, Traced, leaves, map_items
from lanefold.trace.boxes import Span
from lanefold.trace.context import current, sizes
from lanefold.trace.fields import DType, Field, Overwrite, Uniform, Unwritten, cast, literal, view
from lanefold.trace.numbers import Integer, Real, Symbol, as_real, size_of
from lanefold.trace.sizes import ZERO, Shape
from lanefold.trace.storage import Storage
from lanefold.trace.windows import permuting

INT64, FLOAT64, BOOL = np.dtype(np.int64), np.dtype(np.float64), np.dtype(bool)


def reveal(value: Any) -> Any:
    def real(item: Any) -> Any:
        if isinstance(item, Operand):
            return item.forced()
        return item.reveal() if isinstance(item, Traced) else item

    return map_items(value, real)


def dtype_of(spec: Any, default: Any = None) -> DType:
    dtype: DType = np.dtype(default if spec is None else reveal(spec))
    return dtype


def check(failed: Any, reason: str) -> None:
    """NumPy raises if any of these bools is true."""
    current().checks.append((as_array(failed).read(), reason))


def is_weak(value: Any) -> bool:
    """Whether it is a Python number, which takes the dtype of the array that it meets."""
    return type(value) in (int, float, Integer, Real)


def weak_type(value: Any) -> type:
    return value.real_type() if isinstance(value, Symbol) else type(value)


def promoted(*values: Any) -> DType:
    """Of arrays and Python numbers."""
    return np.result_type(*[weak_type(v)() if is_weak(v) else v.dtype for v in values])


def fits(value: int | Integer, dtype: DType) -> bool:
    """Only a yes is guarded."""
    info = np.iinfo(dtype)
    if isinstance(value, int):
        return info.min <= value <= info.max
    return sizes().within(value.value, info.min, min(info.max, np.iinfo(INT64).max))


def number(value: Any, dtype: DType, convert: Callable[[Any, DType], Any] = np.asarray) -> Field:
    """A Python number as `dtype`. `convert` is NumPy's way with one that may not fit."""
    if isinstance(value, Real) and dtype.kind in "iu":
        value = value.__trunc__() if convert is np.asarray else value.reveal()
    if isinstance(value, Symbol):
        if dtype.kind in "iu":
            if isinstance(value, Integer) and fits(value, dtype):
                return cast(Uniform(sizes().node(value.value), INT64), dtype)
        elif (real := as_real(value)) is not None:
            return cast(Uniform(real.node, FLOAT64), dtype)
        value = value.reveal()
    return Uniform(literal(convert(value, dtype)), dtype)


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """As `np.asarray`."""
    if isinstance(value, Array):
        same = dtype is None or dtype == value.dtype
        return value if same else Array.of(cast(value.read(), dtype or value.dtype))
    if isinstance(value, Symbol):
        return Array.of(number(value, dtype or np.dtype(value.real_type())))
    if all(each.is_known for each in leaves(value)):
        return Array(Storage(np.asarray(reveal(value), dtype)))
    if not isinstance(value, list | tuple):
        value.forced()  # It says why it is no array.
    parts = [as_array(item).read() if dtype is None else assigned(item, dtype) for item in value]
    return stacked(parts, 0)


def assigned(value: Any, dtype: DType) -> Field:
    """As `array[...] = value` converts it: a scalar must fit a signed integer."""
    if isinstance(value, np.generic):
        return as_array([value], dtype).through(permuting((ZERO,), [])).read()
    field = as_array(value, dtype).read()
    is_scalar = isinstance(value, Array) and value.scalar
    if is_scalar and dtype.kind == "i" and not np.can_cast(value.dtype, dtype):
        info, exact = np.iinfo(dtype), value
        if value.dtype.kind == "f":
            exact = np.trunc(as_array(value, FLOAT64))
        inside = (exact >= info.min) & (exact < info.max + 1)
        check(~inside, f"a scalar is out of bounds for {dtype}")
    return field


def copied_to(out: Array | None, array: Array) -> Array:
    """For the `out=` of functions that do not broadcast their result."""
    if out is None:
        return array
    is_like = (out.dtype, out.ndim) == (array.dtype, array.ndim)
    if not is_like or not all(map(sizes().equal, out.extents, array.extents)):
        raise TypeError("out= must have the shape and the dtype of the result")
    out.write(array.read())
    return out


def joined(parts: Sequence[Field], axis: int) -> Field:
    """As `np.concatenate`."""
    first, dtype = parts[0].shape, np.result_type(*[part.dtype for part in parts])
    axis = normalize_axis_index(axis, len(first))
    for part in parts:
        pairs = enumerate(zip(part.shape, first, strict=True))
        if not all(sizes().equal(*pair) for own, pair in pairs if own != axis):
            raise ValueError("the arrays differ in shape")
    total = sum((part.shape[axis] for part in parts), ZERO)
    whole: Field = Unwritten((*first[:axis], total, *first[axis + 1 :]), dtype)
    start = ZERO
    for part in parts:
        whole = Overwrite(whole, {axis: Span(start, 1, part.shape[axis])}, cast(part, dtype))
        start += part.shape[axis]
    return whole


def stacked(parts: Sequence[Field], axis: int) -> Array:
    axis = normalize_axis_index(axis, len(parts[0].shape) + 1)
    orders = [[*range(axis), None, *range(axis, len(part.shape))] for part in parts]
    if any(order != orders[0] for order in orders):
        raise ValueError("the arrays differ in shape")
    array = Array.of(joined([view(part, permuting(part.shape, orders[0])) for part in parts], axis))
    array.storage.stacked = axis == 0
    return array


def items(value: Any) -> list[Any]:
    """Of an argument that is either one number or a sequence of them."""
    is_sequence = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
    return list(value) if is_sequence else [value]


def shape_of(value: Any) -> Shape:
    shape = tuple(map(size_of, items(value)))
    if not all(sizes().at_least(extent, 0) for extent in shape):
        raise ValueError("negative dimensions are not allowed")
    return shape


def axis_of(axis: Any, ndim: int) -> int:
    return normalize_axis_index(operator.index(axis), ndim)


def with_axis(a: Any, axis: Any) -> tuple[Array, int]:
    """An array and one of its axes. None is the only axis of the flattened array."""
    array = as_array(a).ravel() if axis is None else as_array(a)
    return array, axis_of(axis or 0, array.ndim)


def axes_of(axes: Any, ndim: int) -> tuple[int, ...]:
    """All of them for None."""
    return normalize_axis_tuple(range(ndim) if axes is None else reveal(axes), ndim)

"""Functions that make, copy and convert arrays."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import numpy as np

from lanefold.trace.arrays import Array, implements
from lanefold.trace.fields import DType, Unwritten, broadcast, cast
from lanefold.trace.numbers import Symbol
from lanefold.trace.operands import as_array, dtype_of, is_weak, number, reveal, shape_of
from lanefold.trace.sizes import Shape
from lanefold.trace.ufuncs import deliver
from lanefold.trace.windows import resolved

_LARGEST_TABLE = 1 << 16


def _table_shape(shape: Shape) -> list[int] | None:
    """The extents of an array that may well be filled with constants."""
    extents = [extent.offset for extent in shape]
    return None if any(e.terms for e in shape) or prod(extents) > _LARGEST_TABLE else extents


@implements("empty", always=True)
def _empty(shape: Any, dtype: Any = None, order: str = "C") -> Array:
    shape, dtype = resolved(shape_of(shape)), dtype_of(dtype)
    array = Array.of(Unwritten(shape, dtype), contiguous=order == "C")
    if (extents := _table_shape(shape)) is not None and order == "C":
        array.storage.draft = np.zeros(extents, dtype), np.zeros(extents, bool)
    return array


def _as_full_does(value: Any, dtype: DType) -> Any:
    return np.full((), value, dtype)


@implements("full", always=True)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Array:
    dtype = as_array(fill_value).dtype if dtype is None else dtype_of(dtype)
    array = _empty(shape, dtype, order)
    is_known = not isinstance(fill_value, Symbol) and as_array(fill_value).is_known
    if array.storage.draft and is_known:
        array.storage.replace(np.full(array.shape, reveal(fill_value), dtype))
    elif is_weak(fill_value):
        array.write(number(fill_value, dtype, _as_full_does))
    else:
        array.write(as_array(fill_value).read())
    return array


def _filled(value: int, shape: Any, dtype: Any = None, order: str = "C") -> Array:
    return _full(shape, value, dtype_of(dtype), order)


def _like(
    make: Any, a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Array:
    a = as_array(a)
    array: Array = make(a.shape if shape is None else shape, dtype=dtype_of(dtype, a.dtype))
    array.storage.contiguous = _in_c_order(a, order) or array.ndim < 2
    return array


@implements("full_like", always=True)
def _full_like(a: Any, fill_value: Any, *args: Any, **kwargs: Any) -> Array:
    return _like(partial(_full, fill_value=fill_value), a, *args, **kwargs)


implements("empty_like", always=True)(partial(_like, _empty))
for _name, _value in (("zeros", 0), ("ones", 1)):
    implements(_name, always=True)(partial(_filled, _value))
    implements(f"{_name}_like", always=True)(partial(_like, partial(_filled, _value)))


def _in_c_order(a: Array, order: str | None) -> bool:
    """Whether a copy surely is."""
    return order == "C" or (order != "F" and a.storage.contiguous and a.is_whole)


@implements(".astype astype")
def _astype(
    a: Array,
    dtype: Any,
    order: str | None = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool | None = True,
) -> Array:
    dtype = dtype_of(dtype)
    if not np.can_cast(a.dtype, dtype, casting):
        raise TypeError(f"cannot cast from {a.dtype} to {dtype}")
    if not copy and dtype == a.dtype:
        in_order = order in ("K", None) or (order == "C" and _in_c_order(a, "K"))
        return a if in_order else a.alias(a.read())
    array = Array.of(cast(a.read(), dtype), contiguous=_in_c_order(a, order))
    array.scalar = a.scalar
    array.storage.stacked = a.storage.stacked and a.is_whole and order in ("K", "C")
    return array


@implements("array")
def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
) -> Array:
    a = as_array(object, None if dtype is None else dtype_of(dtype))
    return Array.of(a.read()) if a.scalar else _astype(a, a.dtype, order, copy=copy)


@implements("asarray asanyarray")
def _asarray(a: Any, dtype: Any = None, order: str | None = None, *, copy: Any = None) -> Array:
    return _array(a, dtype, copy=copy, order=order)


@implements("ascontiguousarray")
def _ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    a = as_array(a)
    return _asarray(a if a.ndim else a[None], dtype, "C")


@implements("copy")
def _copy(a: Any, order: str = "K") -> Array:
    return _array(a, order=order)


@implements(".copy")
def _copy_method(a: Array, order: str = "C") -> Array:
    return _astype(a, a.dtype, order)


def _construct(dtype: DType, value: Any) -> Array:
    """`np.int32(value)` and the like."""
    array = as_array(value, dtype)
    return array if array.ndim else Array.result(array.read())


for _code in "?bhilqBHILQefd":
    implements(np.dtype(_code).type.__name__)(partial(_construct, np.dtype(_code)))


@implements(".fill")
def _fill(a: Array, value: Any) -> None:
    a[...] = value


@implements("copyto")
def _copyto(dst: Array, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    source = np.result_type(dst.dtype, type(reveal(src))()) if is_weak(src) else as_array(src).dtype
    if not np.can_cast(source, dst.dtype, casting):
        raise TypeError(f"cannot cast from {source} to {dst.dtype}")
    deliver(broadcast(as_array(src, dst.dtype).read(), dst.extents), dst, where)


@implements("putmask")
def _putmask(a: Array, mask: Any, values: Any) -> Any:
    if np.ndim(values) or np.shape(mask) != a.shape:  # NumPy repeats them, and does not broadcast.
        return NotImplemented
    return _copyto(a, values, "safe", mask)


def _of_dtypes(function: Any, *args: Any, **kwargs: Any) -> Any:
    """A function that looks only at the dtypes of arrays."""

    def sample(value: Any) -> Any:
        if isinstance(value, Symbol):
            return value.real_type()()
        if isinstance(value, Array):
            return value.dtype.type() if value.scalar else np.zeros(1, value.dtype)
        return reveal(value)

    return function(*map(sample, args), **kwargs)


for _name in ("result_type", "isscalar", "iscomplexobj", "isrealobj", "can_cast", "iinfo", "finfo"):
    implements(_name)(partial(_of_dtypes, getattr(np, _name)))

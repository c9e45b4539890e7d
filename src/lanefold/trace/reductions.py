"""Reductions. A short axis is written out; a long one becomes a loop."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from lanefold.ir import ops
from lanefold.ir.ops import Op
from lanefold.trace.arrays import Array, implements
from lanefold.trace.boxes import CHANNELS, SHORT
from lanefold.trace.context import need_fastmath, refuse, sizes
from lanefold.trace.fields import DType, Field, Reduction, broadcast, cast, planes_of, view
from lanefold.trace.operands import BOOL, INT64, as_array, axes_of, dtype_of, number, reveal
from lanefold.trace.shapes import count_along
from lanefold.trace.sizes import ONE, product
from lanefold.trace.ufuncs import binary, choose, deliver
from lanefold.trace.windows import permuting, picking

MOST_TERMS = 128
# NumPy combines floats from left to right along one axis up to this long, in any memory order.
_IN_ORDER = {"add": 7, "multiply": 7, "minimum": 4, "maximum": 4}

_COMBINE: dict[str, dict[str, Op]] = {
    "add": {"b": ops.OR, "u": ops.ADD, "i": ops.ADD, "f": ops.FADD},
    "multiply": {"b": ops.AND},
    "minimum": {"b": ops.AND, "u": ops.UMIN, "i": ops.SMIN},
    "maximum": {"b": ops.OR, "u": ops.UMAX, "i": ops.SMAX},
    "bitwise_and": dict.fromkeys("bui", ops.AND),
    "bitwise_or": dict.fromkeys("bui", ops.OR),
    "bitwise_xor": dict.fromkeys("bui", ops.XOR),
    "logical_and": {"b": ops.AND},
    "logical_or": {"b": ops.OR},
    "logical_xor": {"b": ops.XOR},
}


def _short_axes(field: Field, axes: Sequence[int]) -> dict[int, int]:
    """The axes to write out, and their extents, which are compiled in."""
    examples = list(map(sizes().example, field.shape))
    kept = prod(extent for axis, extent in enumerate(examples) if axis not in axes)
    short: dict[int, int] = {}
    for axis in sorted(axes, reverse=True):
        is_constant = not sizes().resolve(field.shape[axis]).terms
        longest = SHORT if is_constant or kept > SHORT else CHANNELS
        if examples[axis] <= longest and prod(short.values()) * examples[axis] <= MOST_TERMS:
            short[axis] = sizes().force(field.shape[axis])
    return dict(reversed(short.items()))


def _identity(ufunc: np.ufunc, dtype: DType) -> Field:
    if ufunc.identity is not None:
        return number(np.array(ufunc.identity).astype(dtype), dtype)
    ends = (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return number(ends[ufunc is np.minimum], dtype)


def _is_in_order(name: str, field: Field, axes: Sequence[int]) -> bool:
    extents = sorted(sizes().example(field.shape[axis]) for axis in axes)
    longest = 2 if field.dtype.itemsize == 2 else _IN_ORDER[name]
    return max(extents, default=0) <= longest and prod(extents[:-1]) <= 1


def _are_planes(array: Array, axes: Sequence[int]) -> bool:
    """Whether this reduces a stack of arrays, which NumPy does one whole array at a time."""
    if not (array.storage.stacked and array.is_whole and tuple(axes) == (0,)):
        return False
    count, *rest = array.extents
    is_few = sizes().example(count) <= MOST_TERMS
    return is_few and (array.dtype.kind != "f" or not sizes().equal(product(rest), ONE))


def combine(ufunc: np.ufunc, field: Field, axes: Sequence[int], planes: bool = False) -> Field:
    name, dtype = ufunc.__name__, field.dtype
    in_order = dtype.kind == "f" and _is_in_order(name, field, axes)
    if planes or in_order:
        short = {axis: sizes().force(field.shape[axis]) for axis in sorted(axes)}
    else:
        if dtype.kind == "f":
            need_fastmath(f"np.{name}.reduce of floats (a sum, mean, product or extreme)")
        short = _short_axes(field, axes)
    terms = planes_of(field, short)
    if not terms or (dtype.kind == "f" and name == "add"):  # The sum of -0.0 alone is 0.0.
        shape = picking(field.shape, short).shape
        terms.insert(0, broadcast(_identity(ufunc, dtype), shape))
    total = reduce(partial(binary, name), terms)
    remaining = [axis for axis in range(len(field.shape)) if axis not in short]
    kept = [place for place, axis in enumerate(remaining) if axis not in axes]
    if len(kept) < len(remaining):
        if dtype.kind not in _COMBINE[name]:
            refuse(f"np.{name}.reduce of {dtype} along a long axis cannot be compiled")
        return Reduction(total, kept, _COMBINE[name][dtype.kind], _identity(ufunc, dtype))
    return total


def _sums_exactly(array: Array, axes: Sequence[int], dtype: DType) -> bool:
    """Whether every partial sum of these integers is a float of `dtype`, in any order."""
    if array.dtype.kind == "f" or dtype.kind != "f":
        return False
    most = 1 << np.finfo(dtype).nmant + 1 >> 8 * array.itemsize
    return sizes().within(product(array.extents[axis] for axis in axes), 0, most)


def _reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    a = as_array(a)
    if not a.ndim and axis in (0, -1):  # NumPy lets these stand for no axis.
        axis = None
    axes, sample = axes_of(axis, a.ndim), np.zeros((1, 1), a.dtype)
    result = ufunc.reduce(sample, dtype=reveal(dtype)).dtype
    if out is not None and out.dtype != result:
        raise TypeError(f"out= of a reduction must have the dtype of its result, {result}")
    if initial is not None and result.kind == "f":
        raise TypeError("initial= changes the order in which floats are combined")
    exact = ufunc is np.add and _sums_exactly(a, axes, result)
    needs_element = ufunc.identity is None and initial is None
    if needs_element and not all(sizes().at_least(a.extents[own], 1) for own in axes):
        raise ValueError("zero-size array to a reduction that has no identity")
    field = cast(a.read(), INT64 if exact else result)
    if where is not True:
        if needs_element or field.dtype.kind == "f":
            raise TypeError("where= needs integers, and an identity or initial=")
        mask = broadcast(as_array(where, BOOL).read(), field.shape)
        field = choose(mask, field, _identity(ufunc, field.dtype))
    planes = _are_planes(a, axes) and (field.dtype.kind != "f" or field.dtype == a.dtype)
    field = cast(combine(ufunc, field, axes, planes), result)
    if initial is not None:
        field = binary(ufunc.__name__, as_array(initial, result).read(), field)
    if keepdims:
        kept = itertools.count()
        order = [None if own in axes else next(kept) for own in range(a.ndim)]
        field = view(field, permuting(field.shape, order))
    return deliver(field, out)


def _ufunc_reduce(ufunc: np.ufunc, array: Any, axis: Any = 0, *args: Any, **kwargs: Any) -> Array:
    return _reduce(ufunc, array, axis, *args, **kwargs)


def _without_dtype(ufunc: np.ufunc, a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Array:
    return _reduce(ufunc, a, axis, None, *args, **kwargs)


for _name in _COMBINE:
    implements(f"{_name}.reduce")(partial(_ufunc_reduce, getattr(np, _name)))
implements("sum .sum")(partial(_reduce, np.add))
implements("prod .prod")(partial(_reduce, np.multiply))
implements("min amin .min")(partial(_without_dtype, np.minimum))
implements("max amax .max")(partial(_without_dtype, np.maximum))
implements("any .any")(partial(_without_dtype, np.logical_or))
implements("all .all")(partial(_without_dtype, np.logical_and))


@implements("count_nonzero")
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Array:
    return _reduce(np.add, as_array(a, BOOL), axis, np.intp, keepdims=keepdims)


@implements("ptp")
def _ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    high, low = (_reduce(ufunc, a, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum))
    return high - low


@implements("mean .mean")
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Array:
    a = as_array(a)
    result = dtype_of(dtype, a.dtype if a.dtype.kind == "f" else np.float64)
    wide = np.dtype(np.float32) if dtype is None and a.dtype == np.float16 else result
    total = _reduce(np.add, a, axis, wide, keepdims=keepdims)
    quotient = (total / as_array(count_along(a, axis))).read()
    return Array.result(cast(cast(quotient, wide) if total.ndim else quotient, result))


@implements("var .var")
def _var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = as_array(a)
    if a.dtype == np.float16:  # Its mean is not summed as that of `np.mean` is.
        return NotImplemented
    total = _reduce(np.add, np.square(a - _mean(a, axis, keepdims=True)), axis, keepdims=keepdims)
    return (total / as_array(max(count_along(a, axis) - ddof, 0))).astype(total.dtype)


@implements("std .std")
def _std(*args: Any, **kwargs: Any) -> Any:
    variance = _var(*args, **kwargs)
    return variance if variance is NotImplemented else np.sqrt(variance)

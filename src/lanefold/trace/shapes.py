"""Functions that rearrange elements: views, reshapes and joins."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from lanefold.trace.arrays import Array, implements
from lanefold.trace.context import refuse, sizes
from lanefold.trace.fields import Field, Known, Reshape, Unwritten, cast, view
from lanefold.trace.numbers import integer, size_of
from lanefold.trace.operands import (
    as_array,
    axes_of,
    axis_of,
    copied_to,
    dtype_of,
    is_weak,
    items,
    joined,
    reveal,
    shape_of,
    stacked,
)
from lanefold.trace.sizes import ONE, ZERO, Shape, Size, product
from lanefold.trace.storage import Derived
from lanefold.trace.windows import Ray, Window, broadcasting, permuting, resolved, same_shape


@implements("shape .shape")
def _shape(a: Any) -> tuple[Any, ...]:
    return tuple(map(integer, as_array(a).extents))


@implements("real .real")
def _real(val: Any) -> Any:
    return val


@implements("ndim")
def _ndim(a: Any) -> int:
    return as_array(a).ndim


@implements("size .size")
def count_along(a: Any, axis: Any = None) -> Any:
    a = as_array(a)
    return integer(product(a.extents[own] for own in axes_of(axis, a.ndim)))


@implements(".nbytes")
def _nbytes(a: Array) -> Any:
    return a.size * a.itemsize


def _permuted(a: Array, order: Any) -> Array:
    return a if a.scalar and not order else a.through(permuting(a.extents, order))


@implements("transpose .T", always=True)
def _transpose(a: Any, axes: Any = None) -> Array:
    a = as_array(a)
    order = range(a.ndim)[::-1] if axes is None else axes_of(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    return _permuted(a, order)


@implements(".transpose", always=True)
def _transpose_method(a: Array, *axes: Any) -> Array:
    return _transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements("swapaxes .swapaxes .mT", always=True)
def _swapaxes(a: Any, axis1: Any = -1, axis2: Any = -2) -> Array:
    a = as_array(a)
    first, second = axis_of(axis1, a.ndim), axis_of(axis2, a.ndim)
    return _permuted(a, [{first: second, second: first}.get(x, x) for x in range(a.ndim)])


@implements("moveaxis", always=True)
def _moveaxis(a: Any, source: Any, destination: Any) -> Array:
    a = as_array(a)
    moved = dict(zip(axes_of(destination, a.ndim), axes_of(source, a.ndim), strict=True))
    rest = (axis for axis in range(a.ndim) if axis not in moved.values())
    return _permuted(a, [moved[axis] if axis in moved else next(rest) for axis in range(a.ndim)])


@implements("expand_dims", always=True)
def _expand_dims(a: Any, axis: Any) -> Array:
    a = as_array(a)
    ndim, old = a.ndim + len(items(axis)), iter(range(a.ndim))
    return _permuted(a, [None if own in axes_of(axis, ndim) else next(old) for own in range(ndim)])


@implements("squeeze .squeeze", always=True)
def _squeeze(a: Any, axis: Any = None) -> Array:
    a = as_array(a)
    axes = axes_of(axis, a.ndim)
    ones = [own for own in axes if sizes().equal(a.extents[own], ONE)]
    if axis is not None and len(ones) < len(axes):
        raise ValueError("cannot squeeze out an axis whose size is not one")
    return _permuted(a, [own for own in range(a.ndim) if own not in ones])


def _at_least(ndim: int, a: Any, *others: Any) -> Any:
    if others:
        return tuple([_at_least(ndim, each) for each in (a, *others)])
    a = as_array(a)
    padding = {(1, 3): [None, 0, None], (2, 3): [0, 1, None]}
    order = padding.get((a.ndim, ndim), [None] * (ndim - a.ndim) + list(range(a.ndim)))
    return _permuted(a, order)


for _ndim_wanted in (1, 2, 3):
    implements(f"atleast_{_ndim_wanted}d")(partial(_at_least, _ndim_wanted))


def along(a: Array, axis: int, *bounds: Any) -> Any:
    """A slice of one axis."""
    return a[(slice(None),) * axis + (slice(*bounds),)]


@implements("flip")
def _flip(m: Any, axis: Any = None) -> Any:
    m = as_array(m)
    axes = axes_of(axis, m.ndim)
    return m[tuple([slice(None, None, -1 if own in axes else 1) for own in range(m.ndim)])]


implements("flipud")(partial(_flip, axis=0))
implements("fliplr")(partial(_flip, axis=1))


@implements("diagonal .diagonal")
def _diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    a, offset = _moveaxis(a, (axis1, axis2), (-2, -1)), operator.index(offset)
    a = a[..., max(-offset, 0) :, max(offset, 0) :]
    *rays, _ = Window.whole(a.extents).rays
    shape = (*a.extents[:-2], size_of(min(a.shape[-2:])))
    return as_array(a).through(Window(shape, (*rays, rays[-1])), writeable=False)


@implements("broadcast_to")
def _broadcast_to(array: Any, shape: Any) -> Any:
    array, shape = as_array(array), shape_of(shape)
    if array.ndim > len(shape):
        raise ValueError("the array has more axes than the shape")
    return array.through(broadcasting(array.extents, shape), writeable=False)


@implements("sliding_window_view")
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, lengths = as_array(x), [Size(operator.index(n)) for n in items(window_shape)]
    axes = range(x.ndim) if axis is None else [axis_of(own, x.ndim) for own in items(axis)]
    shape, rays = list(x.extents), list(Window.whole(x.extents).rays)
    for own, length in zip(axes, lengths, strict=True):
        if not sizes().at_least(shape[own], length):
            raise ValueError("window shape cannot be larger than input array shape")
        rays[own] = Ray(ZERO, (*rays[own].steps, (len(shape), 1)))
        shape[own] -= length - 1
        shape.append(length)
    return x.through(Window(tuple(shape), tuple(rays)), writeable=False)


def reshaped(field: Field, shape: Shape) -> Field:
    old, shape, example = resolved(field.shape), resolved(shape), sizes().example
    if example(product(old)) != example(product(shape)):
        raise ValueError("cannot reshape an array into another size")
    if same_shape(old, shape):
        return field
    if isinstance(field, Known):
        return Known(field.values.reshape([sizes().force(extent) for extent in shape]))
    if not example(product(old)):
        for extent in old + shape:
            if not example(extent):
                sizes().force(extent)
        return Unwritten(shape, field.dtype)
    groups, first, source_first = [], 0, 0
    while first < len(shape) or source_first < len(old):
        end, source_end = min(first + 1, len(shape)), min(source_first + 1, len(old))
        if shape[first:end] == (ONE,) != old[source_first:source_end]:
            source_end = source_first
        elif old[source_first:source_end] == (ONE,) != shape[first:end]:
            end = first
        while gap := example(product(shape[first:end]) - product(old[source_first:source_end])):
            end, source_end = (end + 1, source_end) if gap < 0 else (end, source_end + 1)
        sizes().equal(product(shape[first:end]), product(old[source_first:source_end]))
        groups.append((range(first, end), range(source_first, source_end)))
        first, source_first = end, source_end
    return Reshape(field, shape, groups)


@implements("reshape")
def _reshape(a: Any, shape: Any, order: str = "C") -> Any:
    if order == "F":
        return _reshape(_transpose(a), items(shape)[::-1]).T
    if order != "C":
        return NotImplemented
    a, wanted = as_array(a), list(map(size_of, items(shape)))
    unknown = [axis for axis, extent in enumerate(wanted) if not sizes().at_least(extent, 0)]
    for axis in unknown:
        others = sizes().resolve(product(wanted[:axis] + wanted[axis + 1 :]))
        if len(unknown) > 1 or not sizes().at_least(others, 1):
            raise ValueError("cannot tell the unknown extent")
        wanted[axis], rest = product(a.extents).divide(others)
        if rest != ZERO:
            wanted[axis] = sizes().floor_divide(product(a.extents), sizes().force(others))
    if a.storage.contiguous and a.is_whole and a.writeable and not a.scalar:
        there, back = (partial(reshaped, shape=each) for each in (tuple(wanted), a.extents))
        return Array(Derived(a.storage, a.window, there, back))
    field = reshaped(a.read(), tuple(wanted))
    return Array.result(field) if a.scalar else a.alias(field)


@implements(".reshape")
def _reshape_method(a: Array, *shape: Any, order: str = "C") -> Any:
    return _reshape(a, shape[0] if len(shape) == 1 else shape, order)


@implements("ravel .ravel")
def _ravel(a: Any, order: str = "C") -> Any:
    return _reshape(a, -1, order)


@implements(".flatten")
def _flatten(a: Array) -> Array:
    return Array.of(reshaped(a.read(), (product(a.extents),)))


def _repeated(field: Field, counts: dict[int, Size], *, whole: bool) -> Field:
    """Along each axis, each element or the `whole` of it `counts` times."""
    shape: list[Size] = []
    rays = []
    for axis, extent in enumerate(field.shape):
        count = [counts[axis]] if counts.get(axis, ONE) != ONE else []
        rays.append(Ray.along(len(shape) + whole * len(count)))
        shape += [*count, extent] if whole else [extent, *count]
    merged = [extent * counts.get(axis, ONE) for axis, extent in enumerate(field.shape)]
    return reshaped(view(field, Window(tuple(shape), tuple(rays))), tuple(merged))


@implements("repeat .repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a, axis = (_flatten(as_array(a)), 0) if axis is None else (as_array(a), axis)
    if len(items(repeats)) != 1:
        positions = np.repeat(np.arange(operator.index(a.shape[axis])), reveal(repeats))
        return np.take(a, positions, axis)
    counts = {axis_of(axis, a.ndim): shape_of(reveal(repeats))[0]}
    return Array.of(_repeated(a.read(), counts, whole=False))


@implements("tile")
def _tile(a: Any, reps: Any) -> Array:
    a, counts = as_array(a), shape_of(reps)
    a = _expand_dims(a, range(len(counts) - a.ndim))
    return Array.of(_repeated(a.read(), dict(enumerate(counts, a.ndim - len(counts))), whole=True))


def _parts(arrays: Any, out: Any, dtype: Any, casting: Any) -> list[Field]:
    """What is joined, each converted straight to the result's dtype."""
    parts = list(map(as_array, arrays))
    if out is not None and dtype is not None:
        raise TypeError("out= and dtype= exclude each other")
    common = np.result_type(*[part.dtype for part in parts]) if out is None else out.dtype
    dtype = dtype_of(dtype, common)
    if not all(np.can_cast(part.dtype, dtype, casting) for part in parts):
        raise TypeError(f"cannot cast the arrays to {dtype}")
    return [cast(part.read(), dtype) for part in parts]


@implements("stack")
def _stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    return copied_to(out, stacked(_parts(arrays, out, dtype, casting), operator.index(axis)))


@implements("concatenate")
def _concatenate(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    if axis is None:
        if any(map(is_weak, arrays)):
            refuse("a Python number among flattened arrays cannot be compiled", "Give it a dtype.")
        arrays, axis = map(_ravel, arrays), 0
    whole = joined(_parts(arrays, out, dtype, casting), operator.index(axis))
    return copied_to(out, Array.of(whole))


@implements("append")
def _append(arr: Any, values: Any, axis: Any = None) -> Array:
    return _concatenate([as_array(arr), as_array(values)], axis)


@implements("dstack")
def _dstack(tup: Any) -> Array:
    return _concatenate([_at_least(3, each) for each in tup], 2)


@implements("column_stack")
def _column_stack(tup: Any) -> Array:
    return _concatenate([x if x.ndim > 1 else _at_least(2, x).T for x in map(as_array, tup)], 1)


@implements("array_split")
def _array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    ary, cuts = as_array(ary), indices_or_sections
    axis = axis_of(axis, ary.ndim)
    if not np.ndim(cuts):
        length, rest = divmod(ary.shape[axis], operator.index(cuts))
        cuts = [length * part + min(part, rest) for part in range(1, cuts)]
    return [along(ary, axis, *ends) for ends in zip([0, *cuts], [*cuts, None], strict=True)]


@implements("split")
def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    cuts = indices_or_sections
    if not np.ndim(cuts) and np.shape(ary)[axis] % operator.index(cuts):
        raise ValueError("array split does not result in an equal division")
    return _array_split(ary, cuts, axis)


@implements("roll")
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = as_array(a)
    if axis is None:
        return _reshape(_roll(_flatten(a), shift, 0), a.shape)
    shifts, axes = items(shift), items(axis)
    count = max(len(shifts), len(axes))
    pairs = zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True)
    for amount, own in ((integer(size_of(n)), axis_of(x, a.ndim)) for n, x in pairs):
        extent = a.shape[own]
        cut = -amount if -extent <= amount <= extent else -amount % (extent or 1)
        a = _concatenate([along(a, own, cut, None), along(a, own, cut)], own)
    return a

"""Subscripts: slices, tables, masks, and assignment through them."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lanefold.trace.arrays import Array, Operand, call, implements, leaves, map_items
from lanefold.trace.boxes import CHANNELS, SHORT
from lanefold.trace.context import refuse, sizes
from lanefold.trace.fields import Field, Lookup, broadcast, cast, view
from lanefold.trace.numbers import size_of
from lanefold.trace.operands import (
    INT64,
    as_array,
    assigned,
    axis_of,
    check,
    copied_to,
    is_weak,
    reveal,
    stacked,
)
from lanefold.trace.shapes import reshaped
from lanefold.trace.sizes import ONE, ZERO, Size, product
from lanefold.trace.ufuncs import choose
from lanefold.trace.windows import Ray, Window, permuting, picking

_USE_WHERE = "Compute on the whole array, and choose with np.where."


def _bound(value: Any, extent: Size, low: Size, high: Size) -> Size:
    bound = size_of(value)
    if sizes().at_least(bound, 0):
        return bound if sizes().at_least(high, bound) else high
    return bound + extent if sizes().at_least(bound + extent, low) else low


def _slice(key: slice, extent: Size) -> tuple[Size, int, Size]:
    """Its start, step and length."""
    step = 1 if key.step is None else operator.index(key.step)
    if not step:
        raise ValueError("slice step cannot be zero")
    low, high = (ZERO, extent) if step > 0 else (Size(-1), extent - 1)
    start, stop = (low, high) if step > 0 else (high, low)
    start = start if key.start is None else _bound(key.start, extent, low, high)
    stop = stop if key.stop is None else _bound(key.stop, extent, low, high)
    distance = stop - start if step > 0 else start - stop
    if not sizes().at_least(distance, 1 - abs(step)):
        return ZERO, 1, ZERO
    return start, step, sizes().floor_divide(distance + (abs(step) - 1), abs(step))


def _position(key: Any, extent: Size) -> Size:
    position = size_of(key)
    if not sizes().at_least(position, 0):
        position += extent
    if not (sizes().at_least(position, 0) and sizes().at_least(extent - 1, position)):
        raise IndexError("index is out of bounds")
    return position


def _item(key: Any) -> Any:
    """An `Array` for what NumPy treats as an array of indices, or as a mask."""
    if isinstance(key, Array) and not key.ndim and key.dtype.kind != "b":
        value = key.reveal()
        return key if value is None else operator.index(value)
    return (
        as_array(key)
        if isinstance(key, list | tuple | range | np.ndarray | bool | np.bool)
        else key
    )


def _width(item: Any) -> int:
    """How many axes it indexes."""
    if isinstance(item, Array) and item.dtype.kind == "b":
        return item.ndim
    return int(item is not None and item is not Ellipsis)


def _parse(array: Array, key: Any) -> tuple[Array, dict[int, Array], bool]:
    """The view that is left without the arrays in `key`; those arrays, by their first axis in the
    view; and whether they stand next to each other and to the integers."""
    key = list(map(_item, key if isinstance(key, tuple) else [key]))
    dots = sum(item is Ellipsis for item in key)
    spare = array.ndim - sum(map(_width, key))
    if spare < 0 or dots > 1:
        raise IndexError("too many indices for array")
    extents, arrays = array.extents, {}
    shape: list[Size] = []
    rays: list[Ray] = []
    for item in key if dots else [*key, ...]:
        if item is None:
            shape.append(ONE)
        elif item is Ellipsis or isinstance(item, Array):
            if item is not Ellipsis:
                arrays[len(shape)] = item
            for _ in range(spare if item is Ellipsis else _width(item)):
                rays.append(Ray.along(len(shape)))
                shape.append(extents[len(rays) - 1])
        elif isinstance(item, slice):
            start, step, length = _slice(item, extents[len(rays)])
            rays.append(Ray(start, ((len(shape), step),)))
            shape.append(length)
        else:
            if len(rays) == array.ndim - 1 > 1 and sizes().example(extents[-1]) <= 2 * CHANNELS:
                sizes().force(extents[-1])
            rays.append(Ray(_position(item, extents[len(rays)])))
    places = [i for i, x in enumerate(key) if _width(x) and not isinstance(x, slice)]
    adjacent = not places or places[-1] - places[0] < len(places)
    return array.through(Window(tuple(shape), tuple(rays))), arrays, adjacent


def _in_range(indices: Array, length: int) -> Any:
    """Each index as one from 0 to `length - 1`, with a check where NumPy would raise."""
    if indices.dtype.kind not in "iu" or not length:
        raise IndexError("these indices cannot index this array")
    if indices.dtype.kind == "u" and np.iinfo(indices.dtype).max < length:
        return indices
    if indices.dtype.kind == "i" or indices.itemsize == 8:
        indices = as_array(indices, INT64)
        wrapped = choose(
            as_array(indices < 0).read(), as_array(indices + length).read(), indices.read()
        )
        indices = Array.of(cast(wrapped, np.dtype(np.uint64)))
    reason = f"an index is out of bounds for an axis with size {length}"
    check(indices >= length, reason)
    return np.minimum(indices, length - 1)


def _gather(table: Array, arrays: dict[int, Array], adjacent: bool) -> Field:
    axis = min(arrays) if adjacent else 0
    others = [own for own in range(table.ndim) if own not in arrays]
    table = table.through(permuting(table.extents, [*others[:axis], *arrays, *others[axis:]]))
    field, (first, *rest) = table.read(), arrays.values()
    if not rest and first.is_known and first.ndim == 1 and 0 < len(first) <= SHORT:
        picks = [table[(slice(None),) * axis + (position,)] for position in first]
        return stacked([as_array(pick).read() for pick in picks], axis).read()
    lengths = [sizes().force(extent) for extent in table.extents[axis : axis + len(arrays)]]
    positions = _in_range(first, lengths[0])
    for indices, length in zip(rest, lengths[1:], strict=True):
        inner = as_array(_in_range(indices, length), INT64)
        positions = as_array(positions, INT64) * length + inner
    for extent in field.shape[:axis] + field.shape[axis + len(arrays) :]:
        if sizes().example(extent) <= SHORT:
            sizes().force(extent)
    total = product(map(Size, lengths))
    field = reshaped(field, (*field.shape[:axis], total, *field.shape[axis + len(arrays) :]))
    positions = as_array(positions)
    reachable = min(total.offset, np.iinfo(positions.dtype).max + 1)
    return Lookup(field, axis, reachable, positions.read())


def _mask(array: Array, arrays: dict[int, Array]) -> Field | None:
    """The mask among the indices, with the shape of the array."""
    if not any(each.dtype.kind == "b" for each in arrays.values()):
        return None
    (axis, mask), *others = arrays.items()
    if others or not mask.ndim:
        refuse("a mask cannot be compiled beside other array indices, or with no axes", _USE_WHERE)
    if not all(map(sizes().equal, mask.extents, array.extents[axis:])):
        raise IndexError("boolean index did not match indexed array")
    rays = tuple(map(Ray.along, range(axis, axis + mask.ndim)))
    return view(mask.read(), Window(array.extents, rays))


class Selection(Operand, NDArrayOperatorsMixin):
    """`array[mask]`, whose length only the data decide. It is kept as the whole array.

    `origin` is the mask as the user gave it, and its first axis.
    """

    def __init__(self, whole: Array, mask: Field, origin: tuple[Field, int]) -> None:
        self.whole, self.mask, self.origin = whole, mask, origin
        self.dtype = whole.dtype

    def reveal(self) -> None:
        refuse("the elements that a mask selects cannot be used in this way", _USE_WHERE)

    def real_type(self) -> type:
        return np.ndarray

    def align(self, value: Any) -> Any:
        """An operand, as one of the whole array."""
        if isinstance(value, Selection):
            if (value.origin, value.whole.ndim) != (self.origin, self.whole.ndim):
                refuse("elements that different masks select cannot be combined", _USE_WHERE)
            return value.whole
        if isinstance(value, Array | list | tuple | np.ndarray):
            mask, axis = self.origin
            if as_array(value).ndim > self.whole.ndim - axis - len(mask.shape):
                self.reveal()
        return value

    def apply(self, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Selection:
        """An elementwise function, which must not fail on the elements that are left out."""
        if isinstance(function, np.ufunc):
            may_fail = function is np.power and not is_weak(args[1])
            is_elementwise = not (function.signature or function.nout > 1 or may_fail)
        else:
            is_elementwise = name in ("clip", "where", "round", "around")
        out = kwargs.get("out")
        if not is_elementwise or not all(isinstance(each, Selection) for each in leaves(out)):
            self.reveal()
        options = {key: self.align(value) for key, value in kwargs.items() if key != "out"}
        if out is not None:
            options["out"] = map_items(out, self.align)
        whole = call(name, function, list(map(self.align, args)), options)
        return Selection(whole, self.mask, self.origin)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            self.reveal()
        return self.apply(ufunc.__name__, ufunc, args, kwargs)

    def __pow__(self, exponent: Any) -> Any:
        if not is_weak(exponent):
            self.reveal()
        return Selection(self.whole**exponent, self.mask, self.origin)

    def clip(self, *args: Any, **kwargs: Any) -> Selection:
        return self.apply("clip", np.clip, (self, *args), kwargs)

    def astype(self, dtype: Any) -> Selection:
        return Selection(self.whole.astype(dtype), self.mask, self.origin)

    def sum(self, *, dtype: Any = None) -> Any:
        if self.dtype.kind == "f":
            self.reveal()
        zero = as_array(0, self.dtype).read()
        return Array.of(choose(self.mask, self.whole.read(), zero)).sum(dtype=dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self.reveal()


def _selection(array: Array, arrays: dict[int, Array], adjacent: bool) -> Selection | None:
    mask = _mask(array, arrays)
    if mask is None:
        return None
    ((axis, given),) = arrays.items()
    if axis and not adjacent:
        refuse("a mask cannot be compiled apart from an integer index", _USE_WHERE)
    return Selection(Array.of(array.read()), mask, (given.read(), axis))


@implements("indexing", always=True)
def _get(array: Array, key: Any) -> Any:
    parts = key if isinstance(key, tuple) else (key,)
    basic = all(type(part) is slice or part is None or part is Ellipsis for part in parts)
    if not basic and array.is_known and all(each.is_known for each in leaves(key)):
        found = array.reveal()[reveal(key)]
        if not isinstance(found, np.ndarray) or not np.may_share_memory(found, array.reveal()):
            return as_array(found) if isinstance(found, np.ndarray) else found
    sliced, arrays, adjacent = _parse(array, key)
    if arrays:
        selection = _selection(sliced, arrays, adjacent)
        return Array.result(_gather(sliced, arrays, adjacent)) if selection is None else selection
    if sliced.ndim or any(part is Ellipsis for part in parts):
        return sliced
    draft = array.storage.draft
    if draft and array.is_whole and not any(leaves(key)) and draft[1][key]:
        return draft[0][key]
    return Array.result(sliced.read())


@implements("assignment")
def _set(array: Array, key: Any, value: Any) -> None:
    draft = array.storage.draft
    sliced, arrays, adjacent = _parse(array, key)
    if array.scalar:
        raise TypeError("a NumPy scalar does not support item assignment")
    if not arrays:
        sliced.write(assigned(value, array.dtype))
    elif (selection := _selection(sliced, arrays, adjacent)) is not None:
        field = as_array(selection.align(value), array.dtype).read()
        sliced.write(choose(selection.mask, broadcast(field, sliced.extents), sliced.read()))
    else:
        _scatter(sliced, arrays, adjacent, as_array(value, array.dtype).read())
    if draft and array.is_whole and all(each.is_known for each in leaves((key, value))):
        values, written = array.storage.draft = draft
        values[reveal(key)], written[reveal(key)] = reveal(value), True
        if written.all():
            array.storage.replace(values)


def _scatter(array: Array, arrays: dict[int, Array], adjacent: bool, value: Field) -> None:
    (axis, indices), *others = arrays.items()
    if others or not (adjacent and indices.is_known and indices.ndim == 1) or len(indices) > SHORT:
        refuse(
            "assignment through an array of indices cannot be compiled",
            "Assign to slices, to a short list of constant indices, or through a mask.",
        )
    extents = array.extents
    value = broadcast(value, (*extents[:axis], Size(len(indices)), *extents[axis + 1 :]))
    for place, position in enumerate(indices):
        part = view(value, picking(value.shape, {axis: place}))
        array[(slice(None),) * axis + (position, ...)].write(part)


@implements("take .take")
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    a, indices = as_array(a), as_array(indices)
    if axis is None:
        a, axis = a if a.ndim == 1 else a.flatten(), 0
    axis = axis_of(axis, a.ndim)
    if indices.dtype.kind == "b":
        indices = indices.astype(np.uint8)
    if mode != "raise":
        length, wide = operator.index(a.shape[axis]), indices.astype(INT64, casting="same_kind")
        indices = {"clip": wide.clip(0, length - 1), "wrap": wide % length}[mode]
    return copied_to(out, as_array(a[(slice(None),) * axis + (indices,)]).copy())


def _tabulated(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    """A function of each element of `x`, for which NumPy fills a table."""
    x = as_array(x)
    is_small = x.dtype.kind in "iu" and x.itemsize <= 2
    if not is_small or not all(each.is_known for each in leaves((args, *kwargs.values()))):
        return NotImplemented
    unsigned = np.dtype(f"u{x.itemsize}")
    values = np.arange(1 << 8 * x.itemsize, dtype=unsigned).view(x.dtype)
    table = function(values, *reveal(args), **{key: reveal(v) for key, v in kwargs.items()})
    found = as_array(table)[x.astype(unsigned)]
    return found[...] if function is np.isin else found  # That one never gives a scalar.


for _name in ("digitize", "interp", "isin"):
    implements(_name)(partial(_tabulated, getattr(np, _name)))

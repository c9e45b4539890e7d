"""Functions that compare or accumulate the elements of a short axis, which is written out."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from lanefold.trace.arrays import Array, implements
from lanefold.trace.context import refuse, sizes
from lanefold.trace.fields import planes_of
from lanefold.trace.operands import as_array, axes_of, check, reveal, with_axis

_MOST_PLANES = 32


def _planes(name: str, a: Array, axes: tuple[int, ...]) -> list[Any]:
    """The array at each position of these axes, whose extents are compiled in."""
    if prod(sizes().example(a.extents[axis]) for axis in axes) > _MOST_PLANES:
        refuse(f"np.{name} of more than {_MOST_PLANES} elements at a time cannot be compiled")
    field, extents = a.read(), {axis: sizes().force(a.extents[axis]) for axis in axes}
    return list(map(Array.result, planes_of(field, extents)))


def _along(name: str, a: Any, axis: Any) -> tuple[list[Any], int]:
    """The planes of one axis, or of the flattened array for None, and that axis."""
    a, axis = with_axis(a, axis)
    return _planes(name, a, (axis,)), axis


def _kept(result: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    return np.expand_dims(result, axes_of(axis, as_array(a).ndim)) if keepdims else result


def _position(name: str, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    """The first of the best, and a NaN is better than any number."""
    (best, *others), _ = _along(name, a, axis)
    position = np.zeros_like(best, np.uint8)
    for place, plane in enumerate(others, 1):
        wins = ~(plane <= best if name == "argmax" else plane >= best) & (best == best)
        position, best = np.where(wins, place, position), np.where(wins, plane, best)
    return _kept(position.astype(np.intp)[()], a, axis, keepdims)


def _accumulate(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    planes, axis = _along(f"{ufunc.__name__}.accumulate", a, axis)
    dtype = ufunc.accumulate(np.zeros(1, as_array(a).dtype), dtype=reveal(dtype)).dtype
    return np.stack([*itertools.accumulate([p.astype(dtype) for p in planes], ufunc)], axis)


for _name in ("argmin", "argmax"):
    implements(f"{_name} .{_name}")(partial(_position, _name))
implements("cumsum .cumsum")(partial(_accumulate, np.add))
implements("cumprod .cumprod")(partial(_accumulate, np.multiply))


def _exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort: runs are merged in pairs, at ever shorter distances."""
    for level in range((count - 1).bit_length()):
        run = 1 << level
        for distance in (run >> shift for shift in range(level + 1)):
            for low in range(count - distance):
                in_one_pair = low // (2 * run) == (low + distance) // (2 * run)
                if in_one_pair and low // distance % 2 == (distance < run):
                    yield low, low + distance


def in_order(planes: list[Any]) -> list[Any]:
    """A NaN spreads to all of them."""
    for low, high in _exchanges(len(planes)):
        pair = planes[low], planes[high]
        planes[low], planes[high] = np.minimum(*pair), np.maximum(*pair)
    return planes


@implements("sort")
def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if as_array(a).dtype.kind == "f":
        refuse("np.sort of floats cannot be compiled: NumPy's order of 0.0 and -0.0 varies")
    planes, axis = _along("sort", a, axis)
    return np.stack(in_order(planes), axis)


@implements(".sort")
def _sort_in_place(a: Array, *args: Any, **kwargs: Any) -> None:
    a[...] = _sort(a, *args, **kwargs)


@implements("median")
def _median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = as_array(a)
    planes = in_order(_planes("median", a, axes_of(axis, a.ndim)))
    middle = planes[(len(planes) - 1) // 2 : len(planes) // 2 + 1]
    return _kept(np.stack(middle).mean(axis=0), a, axis, keepdims)


def _picked(positions: Any, planes: list[Any], lowest: int) -> Any:
    """`planes[position]` at each element, where NumPy takes positions from `lowest` up."""
    positions = as_array(positions).astype(np.intp, casting="same_kind")
    check((positions < lowest) | (positions >= len(planes)), "an index is out of bounds")
    positions = np.where(positions < 0, positions + len(planes), positions)
    return np.select([positions == place for place in range(len(planes))], planes, planes[0])


@implements("choose .choose")
def _choose(a: Any, choices: Any) -> Any:
    planes = choices if isinstance(choices, list | tuple) else _along("choose", choices, 0)[0]
    return _picked(a, list(planes), 0)[()]


@implements("take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    planes, axis = _along("take_along_axis", arr, axis)
    return _picked(indices, [np.expand_dims(plane, axis) for plane in planes], -len(planes))

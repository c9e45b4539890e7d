"""Functions that see the bits of elements: views as another dtype, and packing."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from lanefold.ir.graph import Node
from lanefold.ir.types import Number
from lanefold.trace.arrays import Array, implements, pin
from lanefold.trace.context import graph, sizes
from lanefold.trace.elements import from_memory
from lanefold.trace.fields import DType, Field, Load, Map, Reshape, View, cast, is_supported, view
from lanefold.trace.operands import BOOL, as_array, dtype_of, with_axis
from lanefold.trace.sizes import ONE, ZERO, product
from lanefold.trace.storage import Derived

_BYTE = np.dtype(np.uint8)


class _Truths(Map):
    """Bytes seen as bools."""

    def __init__(self, source: Field) -> None:
        super().__init__(partial(from_memory, dtype=BOOL), source.shape, BOOL, source)


class _Bytes(Load):
    """The caller's bools seen as bytes."""

    def decode(self, node: Node) -> Node:
        return node


def _bytes_of(bools: Field) -> Field:
    """True is not always 1 in memory: Pillow's is 255."""
    if isinstance(bools, _Truths):
        return bools.sources[0]
    if isinstance(bools, Load):
        return _Bytes(bools.buffer, bools.shape, _BYTE)
    if isinstance(bools, View):
        return view(_bytes_of(bools.sources[0]), bools.window)
    if isinstance(bools, Reshape):
        return Reshape(_bytes_of(bools.sources[0]), bools.shape, bools.groups)
    return cast(bools, _BYTE)


def _retyped(field: Field, dtype: DType) -> Field:
    """As a dtype of the same size."""
    if field.dtype == dtype:
        return field
    if field.dtype == BOOL:
        return _retyped(_bytes_of(field), dtype)
    if dtype == BOOL:
        return _Truths(_retyped(field, _BYTE))
    own = Number.of(dtype).type()
    return Map(lambda node: graph().bitcast(node, own), field.shape, dtype, field)


def _merged(parts: Any, shifts: range, dtype: DType) -> Any:
    """Each run of elements along the last axis as one, with these shifts."""
    runs = parts.reshape(*parts.shape[:-1], parts.shape[-1] // len(shifts), len(shifts))
    return reduce(np.bitwise_or, [runs[..., i].astype(dtype) << n for i, n in enumerate(shifts)])


def _parted(words: Any, shifts: range, dtype: DType) -> Any:
    runs = np.stack([(words >> n & np.iinfo(dtype).max).astype(dtype) for n in shifts], -1)
    return runs.reshape(*words.shape[:-1], words.shape[-1] * len(shifts))


def _reinterpreted(dtype: DType, field: Field) -> Field:
    """Every target is little-endian."""
    old, new = field.dtype.itemsize, dtype.itemsize
    words = Array.of(_retyped(field, np.dtype(f"u{old}")))
    if old != new:
        shifts = range(0, 8 * max(old, new), 8 * min(old, new))
        words = (_merged if old < new else _parted)(words, shifts, np.dtype(f"u{new}"))
    return _retyped(words.read(), dtype)


def _has_dense_rows(a: Array) -> bool:
    """An array that the function computed is taken to be in C order."""
    if sizes().equal(a.extents[-1], ONE) or sizes().equal(product(a.extents), ZERO):
        return True
    rays, contents = a.window.rays, a.storage.read()
    moves = [(own, n) for own, ray in enumerate(rays) for x, n in ray.steps if x == a.ndim - 1]
    is_callers = a.storage.owner and a.storage.family[0] is a.storage
    if is_callers and isinstance(contents, Load):
        return sum(n * pin(contents.buffer.strides[own]) for own, n in moves) % 2**64 == a.itemsize
    return moves == [(len(rays) - 1, 1)]


@implements(".view")
def _view(a: Array, dtype: Any = None) -> Any:
    dtype = dtype_of(dtype, a.dtype)
    if dtype == a.dtype:
        return a
    if not is_supported(dtype):
        return NotImplemented
    if dtype.itemsize != a.itemsize and not (a.ndim and _has_dense_rows(a)):
        raise ValueError("a view as a dtype of another size needs a contiguous last axis")
    if a.scalar:
        return Array.result(_reinterpreted(dtype, a.read()))
    there, back = (partial(_reinterpreted, each) for each in (dtype, a.dtype))
    return Array(Derived(a.storage, a.window, there, back), writeable=a.writeable)


@implements(".byteswap")
def _byteswap(a: Array) -> Array:
    swapped: Any = Array.of(_reinterpreted(_BYTE, a[..., None].read()))[..., ::-1]
    result = Array.of(_reinterpreted(a.dtype, swapped.read()))[..., 0]
    return as_array(result[()] if a.scalar else result)


def _last(a: Any, axis: Any, bitorder: str) -> tuple[Any, int, range]:
    """The array with the axis moved last, where that was, and the shift of each bit."""
    a, axis = with_axis(a, axis)
    return np.moveaxis(a, axis, -1), axis, range(8)[:: {"big": -1, "little": 1}[bitorder]]


@implements("packbits")
def _packbits(a: Any, axis: Any = None, bitorder: str = "big") -> Any:
    a, axis, shifts = _last(a, axis, bitorder)
    bits = a.astype(BOOL)
    if spare := -a.shape[-1] % 8:
        bits = np.concatenate([bits, np.zeros_like(bits, shape=(*a.shape[:-1], spare))], -1)
    return np.moveaxis(_merged(bits, shifts, _BYTE), -1, axis)


@implements("unpackbits")
def _unpackbits(a: Any, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    a, axis, shifts = _last(a, axis, bitorder)
    bits = _parted(a, shifts, _BYTE) & 1
    if count is not None and abs(count) > bits.shape[-1]:
        return NotImplemented
    return np.moveaxis(bits[..., :count], -1, axis)

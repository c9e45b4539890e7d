"""Arrays in a GPU's memory, whichever library owns them."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Layout(NamedTuple):
    """Strides are in bytes."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class View(NamedTuple):
    """`owner` keeps the memory alive."""

    address: int
    layout: Layout
    owner: object = None
    is_read_only: bool = False

    @property
    def alignment(self) -> int:
        """The most bytes, up to a whole element, that all elements are aligned to."""
        return math.gcd(self.layout.dtype.itemsize, self.address, *self.layout.strides)

    @property
    def is_aligned(self) -> bool:
        """As kernels need it to be."""
        dtype, _, strides = self.layout
        return not math.gcd(self.address, *strides) % dtype.itemsize

    def overlaps(self, other: View) -> bool:
        (low, high), (other_low, other_high) = reach(self.layout), reach(other.layout)
        distance = other.address - self.address
        return max(low, other_low + distance) < min(high, other_high + distance)

    def in_pieces(self, size: int) -> View:
        """As unsigned integers of `size` bytes, along a new axis if an element has several."""
        dtype, shape, strides = self.layout
        if size < dtype.itemsize:
            shape, strides = (*shape, dtype.itemsize // size), (*strides, size)
        return self._replace(layout=Layout(np.dtype(f"u{size}"), shape, strides))


@functools.lru_cache(1024)
def dense(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Layout:
    strides = (dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Layout(dtype, shape, tuple(strides))


def counted(dtype: np.dtype[Any], shape: tuple[int, ...], steps: tuple[int, ...] | None) -> Layout:
    """With strides that count elements, or none for C's order."""
    if steps is None:
        return dense(dtype, shape)
    return Layout(dtype, tuple(shape), tuple(step * dtype.itemsize for step in steps))


@functools.lru_cache(1024)
def reach(layout: Layout) -> tuple[int, int]:
    """Where an array's bytes start and end, from its first element."""
    if not layout.size:
        return 0, 0
    spans = [(n - 1) * stride for n, stride in zip(layout.shape, layout.strides, strict=True)]
    return sum(min(n, 0) for n in spans), sum(max(n, 0) for n in spans) + layout.dtype.itemsize


@functools.lru_cache
def stand_in(layout: Layout) -> NDArray[Any]:
    """Zeros that take no memory. Tracing reads only the dtype and the shape."""
    return np.broadcast_to(np.zeros((), layout.dtype), layout.shape)

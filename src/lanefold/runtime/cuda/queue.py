"""The device, stream and allocator of one call."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lanefold.runtime.cuda import driver
from lanefold.runtime.cuda.libraries import Library, UnfitError, library_of
from lanefold.runtime.cuda.views import Layout, View, dense, reach
from lanefold.runtime.export import span

BYTE = np.dtype(np.uint8)


class Queue:
    """Inside `with`, the GPU is current. All memory is held until the end, which waits for the
    kernels unless every owner frees in the order of `stream`."""

    __slots__ = ("_held", "_must_leave", "_must_wait", "gpu", "library", "stream")

    def __init__(self, library: Library, ordinal: int) -> None:
        self.library, self.gpu = library, driver.gpu_at(ordinal)
        self.stream = library.stream(ordinal)
        self._must_wait = not library.is_ordered
        self._held: list[object] = []

    def __enter__(self) -> Self:
        self._must_leave = self.gpu.enter()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._must_wait:
                driver.wait_for(self.stream)
            self._held.clear()
        finally:
            if self._must_leave:
                self.gpu.leave()

    def view(self, array: Any) -> View:
        """Of a caller's array, from any library."""
        kind: type = type(array)
        library, ordinal = library_of(kind), self.gpu.ordinal
        if (other := library.ordinal(array)) != ordinal and all(getattr(array, "shape", [1])):
            raise UnfitError(
                f"is on GPU {other}, but an earlier array is on GPU {ordinal}\n"
                "Move them to one device."
            )
        view = library.view(array)
        self._held.append(view.owner)
        if library is not self.library:
            theirs = library.stream(ordinal)
            self._must_wait |= theirs != self.stream or not library.is_ordered
            if theirs != self.stream:
                driver.wait_for(theirs)
        return view

    def empty(self, layout: Layout) -> View:
        """Its owner is an array of the library's."""
        array, address = self.library.empty(layout, self.gpu.ordinal)
        self._held.append(array)
        return View(address, layout, array)

    def upload(self, array: NDArray[Any]) -> View:
        """With the same strides, and the same address but for a multiple of 16 bytes."""
        data, start = span(array)
        skipped = (array.ctypes.data - start) % 16
        address = self.empty(dense(BYTE, (skipped + len(data),))).address + skipped
        driver.upload(address, data, self.stream)
        return View(address + start, Layout(array.dtype, array.shape, array.strides))

    def download(self, view: View) -> NDArray[Any]:
        (dtype, shape, strides), (low, high) = view.layout, reach(view.layout)
        data = driver.download(view.address + low, high - low, self.stream)
        return np.ndarray(shape, dtype, data, -low, strides) if high else np.empty(shape, dtype)

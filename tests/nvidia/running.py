"""Two ways to run a function for an NVIDIA GPU on NumPy arrays: interpreted, and on a real one."""

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds

import lanefold
from tests.gpu.launching import Launched, StatusError, needs_cc
from tests.nvidia.ptx import Module

_ALIGNMENT = 256  # Of what CUDA allocates.


class Interpreted(Launched):
    """A kernel's PTX, launched by its C header. `counts` has those of the last call's launches."""

    def __init__(self, kernel, inexact=False):
        super().__init__(kernel, kernel.header, self._interpret)
        self._module, self._inexact = Module(kernel.object.decode().removesuffix("\0")), inexact
        self.counts, self._error = [], None

    def _interpret(self, launch):
        regions = [(*byte_bounds(each), False) for each in self.inputs if each.size]
        regions += [(*byte_bounds(each), True) for each in self.outputs if each.size]
        name, arguments = launch.kernel.decode(), launch.arguments[: launch.count]
        try:
            self.counts.append(
                self._module.launch(
                    name, launch.grid, launch.block, arguments, regions, self._inexact
                )
            )
        except BaseException as error:  # It cannot pass through C.
            self._error = error
            return -1
        return 0

    def __call__(self, *args, out=None):
        self.counts, self._error = [], None
        try:
            return super().__call__(*args, out=None if out is None else [out])
        except StatusError as error:
            raise self._error or error from None


def interpreted(target):
    """Like `lanefold.jit`, it compiles again only for arguments that no kernel so far takes."""

    def jit(function, fastmath=False):
        known = []

        def call(*args, out=None):
            names = function.__code__.co_varnames[: len(args)]
            for each in known:
                if each.kernel._code.allocate(dict(zip(names, args, strict=True))) is not None:
                    return each(*args, out=out)
            kernel = lanefold.compile(function, *args, target=target, fastmath=fastmath)
            known.append(Interpreted(kernel, fastmath))
            return known[-1](*args, out=out)

        return call

    return jit


def placed(array, offset, padding=0):
    """A copy that starts `offset` elements past an aligned address, with rows `padding` longer."""
    height = len(array) if array.ndim > 1 and array.size else 1
    shape = (height, array.size // height + padding)
    room = np.full(shape[0] * shape[1] * array.itemsize + 2 * _ALIGNMENT, 0xA5, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT + offset * array.itemsize
    rows = np.ndarray(shape, array.dtype, room, start)
    copy = rows[:, : shape[1] - padding].reshape(array.shape, copy=False)
    copy[...] = array
    return copy


def span(array):
    """All bytes from an array's lowest to its highest, with whatever lies between its elements."""
    start, stop = byte_bounds(array) if array.size else (0, 0)
    lowest = array[*(slice(None, None, -1 if each < 0 else 1) for each in array.strides), ...]
    first = np.lib.stride_tricks.as_strided(lowest, [min(array.size, 1)], [array.itemsize])
    return np.lib.stride_tricks.as_strided(first.view(np.uint8), [stop - start], [1])


def to_device(array):
    """Its `span` on the GPU, and the array there, with the same strides and alignment.

    The allocation ends with the array, so that compute-sanitizer sees an access past it.
    """
    import cupy

    if not array.size:
        return cupy.empty(0, np.uint8), cupy.empty(array.shape, array.dtype)
    data = span(array)
    start = data.ctypes.data % _ALIGNMENT
    memory = cupy.cuda.MemoryPointer(cupy.cuda.Memory(start + data.size), start)
    copy = cupy.ndarray(data.shape, np.uint8, memory)
    copy.set(data)
    first = memory + (array.ctypes.data - data.ctypes.data)
    return copy, cupy.ndarray(array.shape, array.dtype, first, array.strides)


def on_the_gpu(function, **options):
    jitted = lanefold.jit(function, **options)

    def to_host(result):
        return tuple(map(to_host, result)) if isinstance(result, tuple) else result.get()

    def call(*args, out=None):
        moved = [to_device(each)[1] if isinstance(each, np.ndarray) else each for each in args]
        if out is None:
            return to_host(jitted(*moved))
        data, there = to_device(out)
        jitted(*moved, out=there)
        span(out)[:] = data.get()
        return out

    return call


def each_jit(*targets):
    """Runs a test with the interpreter for each of `targets`, and with the GPU that is there."""
    jits = [pytest.param(interpreted(each), id=each, marks=needs_cc) for each in targets]
    jits.append(pytest.param(on_the_gpu, id="gpu", marks=pytest.mark.gpu))
    return pytest.mark.parametrize("jit", jits)

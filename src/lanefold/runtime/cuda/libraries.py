"""How each array library shows an array's memory, names its stream, and allocates."""

from __future__ import annotations

import ctypes
import functools
import importlib
import sys
from typing import Any

import numpy as np
from cuda.core.utils import StridedMemoryView

from lanefold.runtime import cpython
from lanefold.runtime.cuda import driver
from lanefold.runtime.cuda.driver import LEGACY_STREAM
from lanefold.runtime.cuda.views import Layout, View, counted, dense
from lanefold.runtime.residence import packages_of


class UnfitError(Exception):
    """Its text continues "argument 'x' ..."."""


def _dtype(name: str) -> np.dtype[Any]:
    """Other packages teach NumPy more names, such as bfloat16."""
    if name not in {np.dtype(code).name for code in "?bhiqBHIQefd"}:
        raise UnfitError(
            f"has dtype {name}, which cannot be compiled\n"
            "Use bool, an integer or float16 to float64."
        )
    return np.dtype(name)


class DeviceArray:
    """A finished result for a library that we do not know, which takes it by either protocol."""

    def __init__(self, layout: Layout, ordinal: int) -> None:
        self.dtype, self.shape = layout.dtype, layout.shape
        self._memory = driver.gpu_at(ordinal).allocate(layout.size * layout.dtype.itemsize)
        self._address = int(self._memory.handle)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = self._address if all(self.shape) else 0, False
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data}

    def __dlpack_device__(self) -> tuple[int, int]:
        return tuple(self._memory.__dlpack_device__())

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        view = StridedMemoryView.from_buffer(self._memory, self.shape, dtype=self.dtype)
        return view.__dlpack__(**options)

    def __repr__(self) -> str:
        return f"<lanefold {self.dtype}{[*self.shape]} on GPU {self._memory.device_id}>"


class Library:
    """Any that has the CUDA Array Interface.

    One that `is_ordered` uses and frees its arrays in the order of `stream`, so a call need not
    wait for its kernels. The arrays' device is current for all methods but `ordinal`.
    """

    is_ordered = False

    def ordinal(self, array: Any) -> int:
        return driver.ordinal_of(array.__cuda_array_interface__["data"][0] or 0)

    def stream(self, ordinal: int) -> int:
        return LEGACY_STREAM

    def view(self, array: Any) -> View:
        """Work on `stream` may use it at once."""
        fields = array.__cuda_array_interface__
        if fields.get("mask") is not None:
            raise UnfitError("is a masked array, whose mask would be lost")
        if fields.get("stream") not in (None, LEGACY_STREAM):
            driver.wait_for(fields["stream"])
        layout = dense(np.dtype(fields["typestr"]), tuple(fields["shape"]))
        if fields.get("strides") is not None:
            layout = layout._replace(strides=tuple(fields["strides"]))
        address, is_read_only = fields["data"]
        return View(address or 0, layout, array, is_read_only)

    def empty(self, layout: Layout, ordinal: int) -> tuple[Any, int]:
        """A new dense array, and its address."""
        array = DeviceArray(layout, ordinal)
        return array, array._address

    def written(self, array: Any) -> None:
        """Hears that an array was given as `out=`."""


class _Numba(Library):
    def empty(self, layout: Layout, ordinal: int) -> tuple[Any, int]:
        array = importlib.import_module("numba.cuda").device_array(layout.shape, layout.dtype)
        return array, self.view(array).address


class _Tensor(ctypes.Structure):
    """DLPack's DLTensor."""

    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("owner", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_READ_ONLY_OR_COPIED = 0b11
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_capsule_name = cpython.api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
_capsule_pointer = cpython.api(
    "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)


@functools.cache
def _dlpack_dtype(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    name = f"{_KINDS.get(code, f'kind{code}_')}{bits}" + f"x{lanes}" * (lanes != 1)
    return _dtype("bool" if name == "bool8" else name)


def _signed(step: int, dtype: np.dtype[Any]) -> int:
    """CuPy divides a negative stride by the size of an element as if it had no sign."""
    return ctypes.c_int64(step * dtype.itemsize).value // dtype.itemsize


class _DlPack(Library):
    def ordinal(self, array: Any) -> int:
        return int(array.__dlpack_device__()[1])

    def view(self, array: Any) -> View:
        """The capsule stays unconsumed, so it frees the tensor when it goes."""
        try:
            capsule = array.__dlpack__(stream=LEGACY_STREAM, max_version=(1, 0))
        except TypeError:  # The protocol's way to find a producer from before version 1.
            capsule = array.__dlpack__(stream=LEGACY_STREAM)
        name = _capsule_name(capsule)
        pointer = _capsule_pointer(capsule, name)
        if name == b"dltensor_versioned":
            versioned = _VersionedTensor.from_address(pointer)
            if versioned.version[0] != 1:  # Its other fields may lie elsewhere.
                raise UnfitError(f"comes in version {versioned.version[0]} of DLPack, and not 1")
            tensor, is_read_only = versioned.tensor, bool(versioned.flags & _READ_ONLY_OR_COPIED)
        else:
            tensor, is_read_only = _Tensor.from_address(pointer), False
        dtype, rank = _dlpack_dtype(tensor.code, tensor.bits, tensor.lanes), tensor.ndim
        steps = tuple(_signed(s, dtype) for s in tensor.strides[:rank]) if tensor.strides else None
        layout = counted(dtype, tuple(tensor.shape[:rank]), steps)
        return View(tensor.data + tensor.byte_offset, layout, capsule, is_read_only)


class _Jax(_DlPack):
    """It names no stream, and frees memory in the order of its own. So results are its own arrays,
    which we fill before anything else can see them: it may drop a borrowed one while it reads."""

    def ordinal(self, array: Any) -> int:
        try:
            return super().ordinal(array)
        except BufferError:
            raise UnfitError("is on several devices\nPass its shards one by one.") from None

    def view(self, array: Any) -> View:
        return super().view(array)._replace(is_read_only=True)

    def empty(self, layout: Layout, ordinal: int) -> tuple[Any, int]:
        array = _jax_allocator(layout, ordinal)()
        return array, self.view(array).address


@functools.lru_cache(256)
def _jax_allocator(layout: Layout, ordinal: int) -> Any:
    """Compiled ahead, it gives a real array under any trace, and of 64 bits in any mode."""
    jax = sys.modules["jax"]
    (device,) = (d for d in jax.local_devices(backend="gpu") if d.local_hardware_id == ordinal)
    empty = functools.partial(jax.lax.empty, layout.shape, layout.dtype)
    with jax.enable_x64(True):
        sharding = jax.sharding.SingleDeviceSharding(device)
        return jax.jit(empty, out_shardings=sharding).lower().compile()


class _CuPy(Library):
    is_ordered = True

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def ordinal(self, array: Any) -> int:
        return int(array.data.device_id)

    def stream(self, ordinal: int) -> int:
        return self._cupy.cuda.get_current_stream(ordinal).ptr or LEGACY_STREAM

    def view(self, array: Any) -> View:
        return View(array.data.ptr, Layout(array.dtype, array.shape, array.strides), array)

    def empty(self, layout: Layout, ordinal: int) -> tuple[Any, int]:
        array = self._cupy.empty(layout.shape, layout.dtype)
        return array, array.data.ptr


class _Torch(Library):
    is_ordered = True

    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self._plain = torch.Tensor, torch.nn.Parameter
        self._layout = functools.lru_cache(1024)(
            lambda dtype, *rest: counted(_dtype(str(dtype).removeprefix("torch.")), *rest)
        )
        self._options = functools.cache(
            lambda dtype, ordinal: {
                "dtype": getattr(torch, dtype.name),
                "device": torch.device("cuda", ordinal),
            }
        )

    def ordinal(self, array: Any) -> int:
        return int(array.get_device())

    def stream(self, ordinal: int) -> int:
        # What PyTorch's own compiler calls. `current_stream` builds an object for microseconds.
        return self._torch._C._cuda_getCurrentRawStream(ordinal) or LEGACY_STREAM

    def view(self, array: Any) -> View:
        torch = self._torch
        if type(array) not in self._plain:
            raise UnfitError(
                f"is a {type(array).__name__}, which may not compute as a Tensor does\n"
                "Pass a plain Tensor."
            )
        if array.layout is not torch.strided or array.is_nested:
            raise UnfitError("is a sparse or nested tensor\nPass a dense one.")
        if array.requires_grad and torch.is_grad_enabled():
            raise UnfitError("requires a gradient, which would be lost\nUse detach() or no_grad().")
        layout = self._layout(array.dtype, array.shape, array.stride())
        if array.is_neg():  # Its memory holds the negated values.
            return self.view(array.resolve_neg())._replace(is_read_only=True)
        return View(array.data_ptr(), layout, array)

    def empty(self, layout: Layout, ordinal: int) -> tuple[Any, int]:
        array = self._torch.empty(layout.shape, **self._options(layout.dtype, ordinal))
        return array, array.data_ptr()

    def written(self, array: Any) -> None:
        self._torch.autograd.graph.increment_version(array)


ANY = Library()
_KNOWN = {"torch": _Torch, "cupy": _CuPy, "jaxlib": _Jax, "numba": _Numba}


@functools.cache
def _instance(library: type[Library]) -> Library:
    return library()


@functools.lru_cache
def library_of(kind: type) -> Library:
    """For the class of an array that is on a device."""
    for package in packages_of(kind) & _KNOWN.keys():
        return _instance(_KNOWN[package])
    return _instance(_DlPack) if hasattr(kind, "__dlpack_device__") else ANY

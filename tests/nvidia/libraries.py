"""Ways to put arrays on a GPU and read them back: in real libraries, and in stand-ins for them.

A stand-in works on the fake driver. It writes, reads and frees in the order of its current stream.
"""

import contextlib
import functools
import sys
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from tests.nvidia.fake_driver import LEGACY, installed

_current = threading.local()


def _stream(device):
    return vars(_current).get(device, 0)


class _Array:
    """`host` is the device's memory, in which the stream's work may be yet to come."""

    def __init__(self, host, device, owner=None):
        self.host, self.ordinal, self.owner = host, device, owner
        self.shape, self.address = host.shape, host.ctypes.data

    @classmethod
    def empty(cls, shape, dtype, device):
        block = installed().allocate(int(np.prod(shape)) * np.dtype(dtype).itemsize, device)
        self = cls(np.ndarray(shape, dtype, block), device)
        weakref.finalize(self, installed().free, block.ctypes.data, _stream(device), device)
        return self

    def viewed(self, change):
        return type(self)(change(self.host), self.ordinal, self)

    def __getitem__(self, key):
        return self.viewed(lambda host: host[key])

    def _refuse(self, *_, **__):
        raise AssertionError("a real array would copy, wait, launch a kernel or raise here")

    __array__ = __bool__ = __eq__ = __iter__ = _refuse


class _Interfaced(_Array):
    @property
    def __cuda_array_interface__(self):
        fields = {**self.host.__array_interface__, "stream": _stream(self.ordinal) or LEGACY}
        return fields | {"data": (self.address * bool(self.host.size), fields["data"][1])}


class _Packed(_Array):
    def __dlpack_device__(self):
        return 2, self.ordinal

    def __dlpack__(self, *, stream, max_version):
        assert stream > 0, "0 is ambiguous, and -1 asks for no order"
        if stream != (own := _stream(self.ordinal) or LEGACY):
            installed().queue(stream, self.ordinal, lambda: installed().finish(own, self.ordinal))
        return _with_unsigned_strides(self.host.__dlpack__(max_version=max_version))


def _with_unsigned_strides(capsule):
    """As CuPy exports them."""
    from lanefold.runtime.cuda.libraries import _capsule_pointer, _VersionedTensor

    tensor = _VersionedTensor.from_address(_capsule_pointer(capsule, b"dltensor_versioned")).tensor
    size = tensor.bits // 8
    for axis in range(tensor.ndim if tensor.strides else 0):
        tensor.strides[axis] = tensor.strides[axis] * size % 2**64 // size
    return capsule


class _CuPyArray(_Interfaced, _Packed):
    __module__ = "cupy"
    dtype = property(lambda self: self.host.dtype)
    strides = property(lambda self: self.host.strides)
    data = property(lambda self: SimpleNamespace(ptr=self.address, device_id=self.ordinal))


class _Tensor(_Interfaced, _Packed):
    __module__ = "torch"
    is_cuda, is_nested, requires_grad, layout, _version = True, False, False, "strided", 0
    dtype = property(lambda self: f"torch.{self.host.dtype}")

    def get_device(self):
        return self.ordinal

    def data_ptr(self):
        return self.address

    def stride(self):
        return tuple(stride // self.host.itemsize for stride in self.host.strides)

    def is_neg(self):
        return False


_MODULES = {
    "cupy": SimpleNamespace(
        empty=lambda shape, dtype: _CuPyArray.empty(shape, dtype, installed().device),
        cuda=SimpleNamespace(get_current_stream=lambda i: SimpleNamespace(ptr=_stream(i))),
    ),
    "torch": SimpleNamespace(
        **{np.dtype(code).name: np.dtype(code) for code in "?bhiqBHIQefd"},
        Tensor=_Tensor,
        strided="strided",
        nn=SimpleNamespace(Parameter=None),
        empty=_Tensor.empty,
        device=lambda kind, ordinal: ordinal,
        is_grad_enabled=lambda: True,
        _C=SimpleNamespace(_cuda_getCurrentRawStream=_stream),
        autograd=SimpleNamespace(
            graph=SimpleNamespace(
                increment_version=lambda t: setattr(t, "_version", t._version + 1)
            )
        ),
    ),
}


class StandIn:
    """`kind` is the class of results, if the library is known."""

    def __init__(self, array, monkeypatch):
        self.array, self.driver = array, installed()
        self.kind = array if array.__module__ in _MODULES else None
        if self.kind:
            monkeypatch.setitem(sys.modules, array.__module__, _MODULES[array.__module__])

    def put(self, values, device=0):
        array, values = self.array.empty(values.shape, values.dtype, device), values.copy()
        self.driver.queue(_stream(device), device, functools.partial(np.copyto, array.host, values))
        return array

    def get(self, array):
        if not isinstance(array, _Array):
            return np.array(_Exported(array))
        self.driver.finish(_stream(array.ordinal), array.ordinal)
        return array.host.copy()

    @contextlib.contextmanager
    def stream(self, handle=None, device=0):
        before = _stream(device)
        vars(_current)[device] = handle or self.driver.new_stream(device)
        try:
            yield _stream(device)
        finally:
            vars(_current)[device] = before


class _Exported:
    def __init__(self, array):
        self.array, fields = array, array.__cuda_array_interface__
        self.__array_interface__ = fields | {"data": (fields["data"][0] or 1, True)}


class JaxOnTheCpu:
    """The real JAX, told that its CPU is the fake driver's first GPU."""

    stream = contextlib.nullcontext

    def __init__(self, monkeypatch):
        self.jax = jax = pytest.importorskip("jax")
        self.kind = kind = type(jax.numpy.zeros(()))
        export, devices, memory = kind.__dlpack__, jax.local_devices(), installed().memory

        def on_the_gpu(array, *, stream, max_version):
            start = array.block_until_ready().unsafe_buffer_pointer()
            memory[start] = start + array.nbytes, 0, None
            weakref.finalize(array, memory.pop, start, None)
            return export(array, max_version=max_version)

        monkeypatch.setattr(kind, "platform", lambda _: "gpu")
        monkeypatch.setattr(kind, "__dlpack_device__", lambda _: (2, 0))
        monkeypatch.setattr(kind, "__dlpack__", on_the_gpu)
        monkeypatch.setattr(jax, "local_devices", lambda backend: devices)

    def put(self, values):
        with self.jax.enable_x64(True):
            return self.jax.numpy.array(values)

    get = staticmethod(np.array)


class Jax(JaxOnTheCpu):
    def __init__(self, _):
        import jax

        self.jax, self.kind = jax, type(jax.numpy.zeros(()))
        assert jax.default_backend() == "gpu"


class CuPy:
    def __init__(self, _):
        import cupy

        self.kind, self.put, self.get = cupy.ndarray, cupy.array, cupy.asnumpy
        self.stream = functools.partial(cupy.cuda.Stream, non_blocking=True)


class Torch:
    def __init__(self, _):
        import torch

        self.kind, self.get = torch.Tensor, lambda tensor: tensor.cpu().numpy()
        self.put = lambda values: torch.from_numpy(values.copy()).cuda()
        self.stream = lambda: torch.cuda.stream(torch.cuda.Stream())


class _Only:
    """A CuPy array that shows nothing but some `names`, which a subclass has."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape

    def __getitem__(self, key):
        return type(self)(self.array[key])


class _OnlyInterface(_Only):
    __cuda_array_interface__ = property(lambda self: self.array.__cuda_array_interface__)


class _OnlyDlPack(_Only):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Unknown(CuPy):
    def __init__(self, wrapper, monkeypatch):
        import cupy

        super().__init__(monkeypatch)
        take = cupy.from_dlpack if wrapper is _OnlyDlPack else cupy.asarray
        self.kind, self.put = None, lambda values: wrapper(cupy.array(values))
        self.get = lambda array: take(array).get()


STAND_INS = {
    "fake-cupy": functools.partial(StandIn, _CuPyArray),
    "fake-torch": functools.partial(StandIn, _Tensor),
    "fake-dlpack": functools.partial(StandIn, _Packed),
    "fake-interface": functools.partial(StandIn, _Interfaced),
    "fake-jax": JaxOnTheCpu,
}
REAL = {
    "cupy": CuPy,
    "torch": Torch,
    "dlpack": functools.partial(Unknown, _OnlyDlPack),
    "interface": functools.partial(Unknown, _OnlyInterface),
    "jax": Jax,
}

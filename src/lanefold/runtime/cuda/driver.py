"""A GPU, and all that we ask of the driver but loading and launching.

A stream is its handle. The legacy default one is always written 1, since 0 may mean the thread's.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from cuda.bindings import driver
from cuda.core import Buffer, Device, Stream
from numpy.typing import NDArray

from lanefold import targets
from lanefold.errors import Error
from lanefold.llvm.cpu import Cpu
from lanefold.targets.nvidia.cpus import FAMILY

LEGACY_STREAM = 1
_ADVICE = {
    "CUDA_ERROR_NO_DEVICE": "\nNo GPU is visible; see nvidia-smi and CUDA_VISIBLE_DEVICES.",
    "CUDA_ERROR_NOT_INITIALIZED": "\nA forked child cannot use CUDA once its parent has. Spawn it.",
}


def _checked(status: Any, value: Any = None) -> Any:
    """The bindings return a status, and then any result."""
    if status:
        raise Error(f"the CUDA driver reports {status.name}{_ADVICE.get(status.name, '')}")
    return value


def _start() -> None:
    try:
        version = _checked(*driver.cuDriverGetVersion())
    except RuntimeError as error:
        raise Error(
            f"NVIDIA's driver cannot be loaded: {error}\nInstall one for CUDA 12 or later."
        ) from error
    if version // 1000 < driver.CUDA_VERSION // 1000:
        raise Error(
            f"NVIDIA's driver is for CUDA {version // 1000}, but cuda-bindings is for CUDA "
            f"{driver.CUDA_VERSION // 1000}\n"
            "Update the driver, or for CUDA 12: pip install 'cuda-bindings<13'"
        )
    _checked(*driver.cuInit(0))


def _capability(target: str) -> int:
    return int(target.removeprefix("sm_"))


class Gpu:
    """`cpu` is the newest target whose PTX it can take."""

    def __init__(self, ordinal: int) -> None:
        _start()
        self.ordinal, self._device = ordinal, Device(ordinal)
        major, minor = self._device.compute_capability
        self.capability = 10 * major + minor
        self.require(targets.cpu(min(FAMILY.features, key=_capability)))
        older = (name for name in FAMILY.features if _capability(name) <= self.capability)
        self.cpu = targets.cpu(max(older, key=_capability))
        self._handle = _checked(*driver.cuDeviceGet(ordinal))
        self._number = int(self._handle)

    def require(self, cpu: Cpu) -> None:
        """Raises unless it can run code for `cpu`."""
        if cpu.architecture != FAMILY.architecture:
            reason = f"Compile for {self.cpu.name}, or pass NumPy arrays."
        elif _capability(cpu.name) > self.capability:
            reason = f"It is an sm_{self.capability}, and runs code for no later GPU."
        else:
            return
        name = f"GPU {self.ordinal} ({self._device.name})"
        raise Error(f"{name} cannot run code for {cpu.name}\n{reason}")

    @functools.cached_property
    def _primary_context(self) -> Any:
        return _checked(*driver.cuDevicePrimaryCtxRetain(self._handle))

    def enter(self) -> bool:
        """Makes it this thread's device, and says whether `leave` must undo that."""
        status, current = driver.cuCtxGetDevice()
        if not status and int(current) == self._number:
            return False
        _checked(*driver.cuCtxPushCurrent(self._primary_context))
        return True

    def leave(self) -> None:
        _checked(*driver.cuCtxPopCurrent())

    def allocate(self, size: int) -> Buffer:
        """From the driver's pool, in the order of the legacy stream."""
        stream = stream_at(self.ordinal, LEGACY_STREAM)
        return self._device.memory_resource.allocate(max(size, 1), stream=stream)


gpu_at = functools.cache(Gpu)


@functools.lru_cache
def stream_at(ordinal: int, handle: int) -> Stream:
    """Each device has its own, since cuda-core may remember a stream's context."""
    return Stream.from_handle(handle)


def ordinal_of(address: int) -> int:
    """The device that memory is on. An empty array, which has none, is on the current one."""
    _start()
    if not address:
        status, current = driver.cuCtxGetDevice()
        return 0 if status else int(current)
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(_checked(*driver.cuPointerGetAttribute(attribute, address)))


def wait_for(stream: int) -> None:
    _checked(*driver.cuStreamSynchronize(stream))


def copy(target: int, source: int, size: int, stream: int) -> None:
    _checked(*driver.cuMemcpyDtoDAsync(target, source, size, stream))


def upload(target: int, data: bytes, stream: int) -> None:
    """The driver has read pageable memory, such as `data`, by the time it returns."""
    if _checked(*driver.cuStreamIsCapturing(stream)):
        raise Error(
            "a CUDA graph cannot capture a copy from the host\n"
            "Call the function once beforehand, and pass its large tables as device arrays."
        )
    if data:
        _checked(*driver.cuMemcpyHtoDAsync(target, data, len(data), stream))


def download(source: int, size: int, stream: int) -> NDArray[np.uint8]:
    data = np.empty(size, np.uint8)
    if size:
        _checked(*driver.cuMemcpyDtoHAsync(data.ctypes.data, source, size, stream))
        wait_for(stream)
    return data

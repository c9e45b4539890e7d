"""Tells which arrays are on a CUDA device, without loading anything that they need."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_CUDA_DEVICES = 2, 13  # DLPack's kDLCUDA and kDLCUDAManaged.


def packages_of(kind: type) -> set[str]:
    """Where a class and its bases come from."""
    return {str(base.__module__).partition(".")[0] for base in kind.__mro__}


def is_on_device(value: Any) -> bool:
    kind: type = type(value)
    return _test_for(kind)(value)


def any_on_device(args: Sequence[Any], kwargs: Mapping[str, Any], out: Any = None) -> bool:
    outs = out if isinstance(out, tuple) else (out,)
    return any(map(is_on_device, (*args, *kwargs.values(), *outs)))


@functools.lru_cache
def _test_for(kind: type) -> Callable[[Any], bool]:
    packages = packages_of(kind)
    if packages & {"numpy"} or packages == {"builtins"}:
        return lambda _: False
    if "torch" in packages and hasattr(kind, "is_cuda"):
        return operator.attrgetter("is_cuda")
    if "cupy" in packages and hasattr(kind, "__dlpack__"):
        return lambda _: True
    if "jaxlib" in packages and hasattr(kind, "__dlpack__"):
        return lambda array: array.platform() == "gpu"
    return _says_so


def _says_so(value: Any) -> bool:
    if hasattr(type(value), "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _CUDA_DEVICES
    return not isinstance(value, type) and hasattr(value, "__cuda_array_interface__")

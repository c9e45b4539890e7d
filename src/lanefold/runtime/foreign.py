"""Other libraries' arrays in the host's memory. A function sees `np.asarray` of each."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from lanefold.runtime.residence import is_on_device, packages_of

# What NumPy or the array's own library raises if it cannot hand the array over.
_NOT_CONVERTIBLE = BufferError, RuntimeError, TypeError, ValueError


def plain(value: Any) -> Any:
    """The ndarray for an array that has no more to it than its elements, or else `value`."""
    if isinstance(value, np.ndarray):  # Of its subclasses, only this computes as it does.
        return np.asarray(value) if type(value) is np.memmap else value
    if isinstance(value, np.generic | int | float | str | bytes | tuple) or is_on_device(value):
        return value
    with suppress(*_NOT_CONVERTIBLE):
        return _converted(value)
    return value


def obstacle(value: Any) -> str | None:
    """Why `plain` left an array of a kind that it takes."""
    try:
        _converted(value)
    except _NOT_CONVERTIBLE as error:
        return str(error)
    return None


def _is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _converted(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, np.ndarray):
        return value
    if _is_tensor(value):
        return value.numpy()
    if hasattr(kind, "__array_interface__") and "PIL" in packages_of(kind):
        if value.mode in ("P", "PA"):
            raise ValueError("Its elements index a palette. Use its convert('RGB'), or np.asarray.")
        return np.asarray(value)
    if hasattr(kind, "__dlpack__"):
        return np.from_dlpack(value)
    try:
        memory = memoryview(value)
    except TypeError:
        return value
    return np.asarray(memory) if memory.ndim else value  # A C struct is no array.


def like_the_first(arguments: Iterable[Any], result: Any) -> Any:
    """As tensors if the first array among the arguments is one."""
    first = next((x for x in arguments if _is_tensor(x) or isinstance(x, np.ndarray)), None)
    if result is None or not _is_tensor(first):
        return result
    if isinstance(result, tuple):
        return tuple([like_the_first([first], each) for each in result])
    return sys.modules["torch"].from_numpy(np.asarray(result))


def note_written(outs: Iterable[Any]) -> None:
    """PyTorch then refuses a gradient that needs what they held before."""
    for tensor in filter(_is_tensor, outs):
        sys.modules["torch"].autograd.graph.increment_version(tensor)

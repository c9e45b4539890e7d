"""When two arguments that are compiled in count as the same."""

from __future__ import annotations

from types import MethodType
from typing import Any

import numpy as np


class _Identity:
    """Equal for the same object only, which it keeps alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


def fingerprint(value: Any) -> object:
    """Equal for compiled-in arguments that no function tells apart: 1 is not 1.0, nor 0.0 -0.0."""
    kind = type(value)
    if kind in (str, bytes, int, bool) or isinstance(value, np.dtype):
        return kind, value
    if kind in (float, complex, range) or isinstance(value, np.number | np.bool_):
        return kind, repr(value) if kind is range else np.asarray(value).tobytes()
    is_only_items = isinstance(value, tuple) and not getattr(value, "__dict__", None)
    if kind in (list, set, frozenset) or is_only_items:
        return kind, *map(fingerprint, value)
    if kind is dict:
        return kind, *map(fingerprint, value.items())
    if kind is slice:
        return kind, fingerprint((value.start, value.stop, value.step))
    if kind is MethodType:
        return kind, _Identity(value.__func__), _Identity(value.__self__)
    return _Identity(value)


def can_change(value: Any) -> bool:
    """Whether this very object may have another fingerprint later."""
    if isinstance(value, tuple):
        return any(map(can_change, value))
    return type(value) in (list, set, dict)

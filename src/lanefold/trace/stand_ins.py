"""What the user's code holds in place of a captured object, of NumPy, and of some builtins."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from types import (
    FunctionType,
    ModuleType,
)
from typing import TYPE_CHECKING, Any

import numpy as np

from lanefold.trace.arrays import Array, Traced, call, leaves
from lanefold.trace.context import refuse
from lanefold.trace.indexing import Selection
from lanefold.trace.items import Item
from lanefold.trace.numbers import Symbol, as_real
from lanefold.trace.operands import reveal

if TYPE_CHECKING:
    from lanefold.trace.rebind import Binder

PASS_IT = "Pass what it gives as an argument."


class StandIn(Traced):
    """A module, class or instance, or a callable of NumPy's. Reading an attribute captures it."""

    def __init__(self, target: Any, binder: Binder, name: str = "") -> None:
        vars(self).update(_target=target, _binder=binder, _name=name)

    @property
    def is_known(self) -> bool:
        return True

    def reveal(self) -> Any:
        """What NumPy would read inside an instance, such as a bytearray, could change unseen."""
        if not isinstance(self._target, type | ModuleType):
            refuse(
                f"NumPy cannot be given a captured {self.real_type().__name__}",
                "Convert it to an ndarray outside the jitted function.",
            )
        return self._target

    def real_type(self) -> type:
        return type(self._target)

    def __getattr__(self, name: str) -> Any:
        return self._binder.attribute(self, self._target, name)

    def __setattr__(self, name: str, value: Any) -> None:
        refuse(f"assigning to .{name} cannot be compiled", "Return the value instead.")

    def _special(self, name: str, *args: Any, **kwargs: Any) -> Any:
        method = getattr(type(self._target), name)
        if not isinstance(method, FunctionType):
            refuse(f"this use of {self._target!r} cannot be compiled", PASS_IT)
        self._binder.note_method(self._target, name)
        return self._binder.wrap(method)(self, *args, **kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._special("__call__", *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(self._target, type):
            return self._binder.wrap(self._target[reveal(key)])  # type: ignore[index]
        return self._special("__getitem__", key)

    def __iter__(self) -> Any:
        if hasattr(type(self._target), "__iter__"):
            return self._special("__iter__")
        return self._items()

    def _items(self) -> Iterator[Any]:
        """Python iterates what has only `__getitem__` until that raises `IndexError`."""
        self._binder.note_method(self._target, "__iter__")
        with suppress(IndexError, StopIteration):
            for index in count():
                yield self[index]

    def __contains__(self, value: Any) -> bool:
        if hasattr(type(self._target), "__contains__"):
            return bool(self._special("__contains__", value))
        return value in iter(self)

    def __bool__(self) -> bool:
        if hasattr(type(self._target), "__bool__"):
            return bool(self._special("__bool__"))
        return not hasattr(type(self._target), "__len__") or bool(self._special("__len__"))

    def __eq__(self, other: object) -> bool:
        other = other._target if isinstance(other, StandIn) else reveal(other)
        return bool(self._target == other)

    def __hash__(self) -> int:
        return hash(self._target)

    def __or__(self, other: Any) -> Any:
        return self._target | reveal(other)

    __ror__ = __or__

    def __str__(self) -> str:
        is_traced = isinstance(type(self._target).__str__, FunctionType)
        return str(self._special("__str__") if is_traced else self._target)

    def __repr__(self) -> str:
        return repr(self._target)


class OfNumPy(StandIn):
    def reveal(self) -> Any:
        return self._target

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for each in args:
            if isinstance(each, Selection):
                return each.apply(self._name, self._target, args, kwargs)
        return call(self._name, self._target, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return call(self._name, lambda key: self._target[key], (key,), {})

    def __getattr__(self, name: str) -> Any:
        target = self._target
        if name == "dtype" and isinstance(target, type):  # So that NumPy accepts it as one.
            return np.dtype(target)
        value = getattr(target, name)
        return OfNumPy(value, self._binder, f"{self._name}.{name}") if callable(value) else value


class Builtin(OfNumPy):
    """`int`, `float` or `type`, which must see through stand-ins and stay usable as classes."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:
            (value,) = args
            if self._target is type:
                return self._binder.wrap(_type(value))
            if isinstance(value, Symbol):
                converted = math.trunc(value) if self._target is int else as_real(value)
                return float(value) if converted is None else converted
            if isinstance(value, Item) and value.real_type() is self._target:
                return value
            if isinstance(value, Array) and not value.ndim and not value.can_be_revealed:
                item = Item.of(value[()], self._target)
                return value.forced() if item is None else item
        return self._target(*args, **kwargs)


def _type(value: Any) -> type:
    return value.real_type() if isinstance(value, Traced) else type(value)


def _length(value: Any) -> Any:
    if isinstance(value, StandIn):
        return value._special("__len__")
    return value.shape[0] if isinstance(value, Array) and value.ndim else len(value)


def _extreme(builtin: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`min` or `max`. Among traced scalars of one dtype, it needs no branch."""
    values = list(args[0] if len(args) == 1 else args)
    dtypes = {x.dtype if isinstance(x, Array | np.generic) and not x.ndim else None for x in values}
    if kwargs or None in dtypes or len(dtypes) != 1 or not any(True for _ in leaves(values)):
        return builtin(values, **kwargs)
    best = values[0]
    for value in values[1:]:
        best = np.where(value > best if builtin is max else value < best, value, best)[()]
    return best


BUILTINS: dict[Any, Callable[..., Any]] = {
    len: _length,
    min: partial(_extreme, min),
    max: partial(_extreme, max),
    isinstance: lambda value, kinds: issubclass(_type(value), reveal(kinds)),
    issubclass: lambda kind, kinds: issubclass(reveal(kind), reveal(kinds)),
}

"""Calls of a function that writes into its arguments.

What is compiled works on copies and returns them, and they are then put in the arguments' place.
That is right as long as nothing else that the function reads shares their memory.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lanefold.errors import UnsupportedError
from lanefold.runtime.call import Call, place_of, signature_of
from lanefold.trace.context import ArgumentWrittenError

if TYPE_CHECKING:
    from lanefold.runtime.jit import Compiler

_NONE, _ONE, _TUPLE = range(3)
_NEW = -1
_READ_ONLY = "is read-only"
_SHARED = "shares memory with another array that the function reads"


def _on_copies(function: Callable[..., Any], places: tuple[int | str, ...]) -> Callable[..., Any]:
    """It returns the form of the function's result, the copies, and the result's other arrays."""

    @functools.wraps(function)
    def updating(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        copies = [given[place].copy(order="K") for place in places]
        given.update(zip(places, copies, strict=True))
        result = function(*[given[i] for i in range(len(args))], **{k: given[k] for k in kwargs})
        kind = _NONE if result is None else _TUPLE if type(result) is tuple else _ONE
        values = [[], [result], result][kind]
        sources = [next((i for i, c in enumerate(copies) if c is v), _NEW) for v in values]
        new = [value for value, source in zip(values, sources, strict=True) if source == _NEW]
        return np.array([kind, *sources], np.int16), *copies, *new

    return updating


def _acts_like_its_copy(array: Any) -> bool:
    """Its elements must be apart. And NumPy flattens a strided row by copying it."""
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return not array.size
        reach += stride * (extent - 1)
    return bool(array.ndim > 1 or array.flags.c_contiguous)


def _obstacle(name: str, call: Call) -> str | None:
    array, others = call.arguments.get(name), (v for k, v in call.arguments.items() if k != name)
    if not isinstance(array, np.ndarray) or not array.flags.writeable:
        return _READ_ONLY
    if any(isinstance(each, np.ndarray) and np.may_share_memory(array, each) for each in others):
        return _SHARED
    return None if _acts_like_its_copy(array) else "is a strided row, or overlaps itself"


class Updater:
    """It remembers which arguments the function has been seen to write."""

    def __init__(
        self, function: Callable[..., Any], compile: Callable[[Callable[..., Any]], Compiler]
    ) -> None:
        self._function, self.written = function, frozenset[str]()
        self._compiled = functools.cache(lambda places: compile(_on_copies(function, places)))

    def names(self, call: Call) -> list[str]:
        """Those of them that this call can have written."""
        return [n for n in call.arguments if n in self.written and not _obstacle(n, call)]

    def learn(self, error: ArgumentWrittenError, call: Call) -> None:
        """Raises unless the call can go on with one more argument written."""
        if obstacle := _obstacle(error.argument, call):
            if obstacle == _READ_ONLY:
                call.in_numpy(call.arguments)  # NumPy says so in its own words.
            raise self._refusal(error.argument, obstacle) from None
        self.written |= {error.argument}

    def _refusal(self, name: str, obstacle: str) -> UnsupportedError:
        return UnsupportedError(
            f"{place_of(self._function)} writes into the argument {name!r}, which {obstacle}\n"
            "Pass a .copy() of it."
        )

    def __call__(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        bound = signature_of(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        count, order = len(bound.args), [*call.arguments]
        while True:
            names = self.names(call)
            places = tuple(order.index(n) if n in order[:count] else n for n in names)
            compiled = self._compiled(places)
            try:
                form, *arrays = compiled.dispatcher.function(*bound.args, **bound.kwargs)
                break
            except ArgumentWrittenError as error:
                self.learn(error, call)
        targets = [call.arguments[name] for name in names]
        for name, target in zip(names, targets, strict=True):
            if any(np.may_share_memory(target, each) for each in compiled.captured_arrays()):
                raise self._refusal(name, _SHARED)
        rest: Iterator[Any] = iter(arrays)
        for target in targets:
            target[...] = next(rest)
        kind, *sources = form.tolist()
        values = tuple(next(rest) if source == _NEW else targets[source] for source in sources)
        return values if kind == _TUPLE else values[0] if kind == _ONE else None

"""How a jitted function reaches another process. Its machine code never does.

Only the undecorated function is sent, so the pickler decides as it would for that: by name, or, as
cloudpickle does for `__main__`, lambdas and closures, by value. A cluster sends the function again
with each task, and by value each is a new object. `Loans` keeps those from compiling each time.
"""

from __future__ import annotations

import copy
import functools
import operator
import pickle
import sys
import time
from collections.abc import Callable
from types import FunctionType
from typing import Any

from lanefold.runtime.call import name_of
from lanefold.runtime.specialization import compiling

Function = Callable[..., Any]

TWIN = "_twin"  # The attribute of a jitted function that holds it.
_STATE = "__module__", "__name__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__"
_ARRAYS = "__array__", "__array_interface__", "__cuda_array_interface__", "__dlpack__"
_COMPILATION = 0.1  # About its seconds.


def found(function: Function, name: str | None = None) -> object:
    """What a pickler finds in the function's module, under its name or another."""
    try:
        getter = operator.attrgetter(name or function.__qualname__)
        return getter(sys.modules.get(function.__module__))
    except AttributeError:
        return None


def twin_of(function: FunctionType, old: FunctionType | None) -> FunctionType:
    """A copy that a pickler can find by name, although a decorator has taken the function's.
    It stays one object, since the pickler checks that."""
    twin = old or FunctionType(
        function.__code__, function.__globals__, closure=function.__closure__
    )
    for name in _STATE:
        setattr(twin, name, copy.copy(getattr(function, name)))
    twin.__qualname__ = f"{function.__qualname__}.{TWIN}"
    return twin


def _is_data(argument: object) -> bool:
    """Whether it is a run-time value, and not an object that is compiled in."""
    return isinstance(argument, int | float) or any(hasattr(argument, name) for name in _ARRAYS)


class Loans:
    """Runs a function that came by value on the machine code of an equal one.

    The lender is a private copy, found by the function's pickle at each call, so a change to what
    the function captures is seen. Once that has cost as much as compiling would, the loans end.
    """

    def __init__(self, function: Function, jit: Callable[..., Function], *settings: Any) -> None:
        self.function, self.how, self.seconds = function, (jit, *settings), 0.0

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Function | None:
        """The same call of the lender, ready to be made."""
        if self.seconds > _COMPILATION:
            return None
        import cloudpickle

        # Objects such as `self` are copied with the function, which may also have captured them.
        arguments: dict[Any, Any] = dict(enumerate(args)) | kwargs
        objects = {key: value for key, value in arguments.items() if not _is_data(value)}
        start = time.thread_time()
        try:
            pickled = cloudpickle.dumps((self.function, objects))
            with compiling:
                lender, copies = _lender(pickled, *self.how)
        except Exception:  # Nothing promises that an argument pickles, nor how it refuses to.
            return None
        finally:
            self.seconds += time.thread_time() - start
        arguments |= copies
        positional = [arguments.pop(index) for index in range(len(args))]
        return functools.partial(lender, *positional, **arguments)


@functools.lru_cache(maxsize=64)
def _lender(
    pickled: bytes, jit: Callable[..., Function], *settings: Any
) -> tuple[Function, dict[Any, Any]]:
    function, objects = pickle.loads(pickled)
    return jit(function, *settings), objects


class Callee:
    """A jitted function, for libraries that look inside a `partial` to name or hash it."""

    def __init__(self, jitted: Function) -> None:
        self.__wrapped__, self.__name__ = jitted, name_of(jitted)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

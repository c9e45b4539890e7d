"""Whose a captured object is: Python's, NumPy's or the user's."""

from __future__ import annotations

import gc
import inspect
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# What these return may differ from call to call.
_IMPURE = {
    *("random", "_random", "secrets", "time", "datetime", "os", "posix", "io", "_io", "pathlib"),
    *("numpy.random", "numpy.lib._npyio_impl", "numpy.fromfile", "numpy.memmap", "numpy.load"),
    *("numpy.loadtxt", "numpy.genfromtxt", "numpy.ndarray.__new__"),
    *("builtins.input", "builtins.globals", "builtins.eval", "builtins.exec"),
}
_MADE_AT_RUN_TIME = 1 << 9  # Py_TPFLAGS_HEAPTYPE


def _home(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    return getattr(value, "__module__", None) or getattr(type(value), "__module__", "")


def is_numpys(scope: dict[str, Any]) -> bool:
    return str(scope.get("__name__")).startswith("numpy.")


def is_on_a_gpu(array: Any) -> bool:
    """Of a class with the CUDA Array Interface. To DLPack, the host is 1, or 3 if pinned."""
    return not hasattr(array, "__dlpack_device__") or array.__dlpack_device__()[0] not in (1, 3)


def is_pythons(value: Any) -> bool:
    """A module's name does not tell: a user's may have the same, and `exec` may give none."""
    package = package_of(value)
    if package not in sys.stdlib_module_names:
        return False
    library = f"{Path(inspect.__file__).parent}{os.sep}", "<frozen "
    if isinstance(value, FunctionType):
        return value.__code__.co_filename.startswith(library)
    if package == "builtins":
        kind = value if isinstance(value, type) else type(value)
        return not kind.__flags__ & _MADE_AT_RUN_TIME
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return file.startswith(library) or not file.endswith(".py")


def package_of(value: Any) -> str:
    return _home(value).partition(".")[0]


def is_impure(value: Any, name: str) -> bool:
    home = _home(value)
    return bool(
        _IMPURE & {package_of(value), ".".join(home.split(".")[:2]), home, f"{home}.{name}"}
    )


def class_dicts(kind: type) -> Iterator[dict[str, Any]]:
    """The dicts behind `vars` of a class and of those of its bases that can change."""
    for base in kind.__mro__:
        if base.__flags__ & _MADE_AT_RUN_TIME:
            yield from gc.get_referents(vars(base))


def _names(code: CodeType) -> set[str]:
    inner = [_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)


def has_open_methods(kind: type) -> bool:
    """Whether a method of the user's reads a variable that may change, and so must be traced."""
    for member in [each for mapping in class_dicts(kind) for each in mapping.values()]:
        method = member.fget if isinstance(member, property) else member
        method = method.__func__ if isinstance(method, classmethod | staticmethod) else method
        if (
            isinstance(method, FunctionType)
            and not is_pythons(method)
            and method.__name__ != "__new__"
        ):
            scope, code = method.__globals__, method.__code__
            read = [scope[name] for name in _names(code) & scope.keys()]
            is_fixed = all(any(each is fixed for fixed in (np, math, kind)) for each in read)
            if not is_fixed or set(code.co_freevars) - {"__class__"}:
                return True
    return False

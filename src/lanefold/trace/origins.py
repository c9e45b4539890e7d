"""Whose a captured object is: Python's, NumPy's or the user's."""

from __future__ import annotations

import gc
import inspect
import os
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import DynamicClassAttribute, FunctionType, ModuleType
from typing import Any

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


def getter_of(member: Any) -> Any:
    """The function behind a property of any kind, or None for anything else."""
    if isinstance(member, property | DynamicClassAttribute):
        return member.fget
    return member.func if isinstance(member, cached_property) else None


def is_users_method(member: Any) -> bool:
    """Of an entry in a class's dict, which may be a property, or a class or cached method."""
    member = getter_of(member) or member
    if hasattr(type(member), "__get__") and not isinstance(member, FunctionType):
        member = getattr(member, "__wrapped__", member)
    return (
        isinstance(member, FunctionType)
        and not is_pythons(member)
        and not _home(member).startswith("namedtuple_")  # Its `__new__` is made by `eval`.
    )

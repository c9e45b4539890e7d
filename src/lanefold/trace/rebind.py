"""Copies of the user's functions in which all that they capture is wrapped, and remembered.

NumPy's protocols do not reach `np.empty(shape)`, `TABLE[x]` or `np.float32(x)`, and we never patch
NumPy itself. So a copy looks up its globals in a namespace that hands out stand-ins.
"""

from __future__ import annotations

import builtins
import dis
import inspect
from collections.abc import Callable
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    EllipsisType,
    FunctionType,
    MethodType,
    ModuleType,
    NoneType,
    UnionType,
)
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanefold import saturating
from lanefold.trace.arrays import Array, Traced
from lanefold.trace.captures import ABSENT, Captures, is_filled, items_of
from lanefold.trace.context import TRACED, Place, refuse
from lanefold.trace.origins import (
    class_dicts,
    is_impure,
    is_numpys,
    is_on_a_gpu,
    is_pythons,
    package_of,
)
from lanefold.trace.replicas import Replicas
from lanefold.trace.stand_ins import BUILTINS, PASS_IT, Builtin, OfNumPy, StandIn

_IMMUTABLE = (
    *(Number, str, bytes, NoneType, EllipsisType, slice, range, UnionType, CodeType),
    *(np.generic, np.dtype, np.iinfo, np.finfo),
)


def _check_identity_tests(code: CodeType) -> None:
    """`x.dtype.type is np.uint8` would compare the real class with its stand-in."""
    if {"dtype", "type"} <= set(code.co_names):
        steps = list(dis.get_instructions(code))
        for number, step in enumerate(steps):
            operands = [each.argval for each in steps[max(number - 3, 0) : number]]
            if step.opname == "IS_OP" and "type" in operands:
                line = step.positions.lineno if step.positions else None
                place = Place(code.co_filename, line or code.co_firstlineno)
                raise place.error("`is` between scalar types cannot be compiled", "Use ==.")


class _Namespace(dict[str, Any]):
    """The globals of copies. It stays all but empty, so that each read reaches `__missing__`."""

    def __init__(self, real: dict[str, Any], binder: Binder) -> None:
        imports = {"__import__": lambda *args: binder.wrap(__import__(*args))}
        super().__init__({key: real[key] for key in ("__name__", "__package__") if key in real})
        self["__builtins__"] = vars(builtins) | imports
        if real is not vars(saturating) and not is_numpys(real):  # Messages name the user's line.
            self[TRACED] = True
        self.real, self.binder, self.initial = real, binder, set(self)

    def __missing__(self, name: str) -> Any:
        value = self.binder.entry(self.real, name)
        return self.binder.wrap(vars(builtins)[name]) if value is ABSENT else value


class Binder:
    """`capture` wraps an array, given the name by which the function reached it."""

    def __init__(self, capture: Callable[[NDArray[Any], str], Array]) -> None:
        self.captures, self._capture = Captures(), capture
        self._wrapped: dict[int, tuple[Any, Any]] = {}
        self._read: set[tuple[int, str]] = set()
        self._namespaces: dict[int, _Namespace] = {}
        self._cells: dict[int, tuple[CellType, Any]] = {}
        self._replicas = Replicas(self)

    def _first_read(self, owner: Any, name: str) -> bool:
        first = (id(owner), name) not in self._read
        self._read.add((id(owner), name))
        return first

    def entry(self, mapping: dict[str, Any], name: str) -> Any:
        """It is `ABSENT` if there is none, which is captured as well."""
        return self.wrap(self._note_entry(mapping, name), name)

    def _note_entry(self, mapping: dict[str, Any], name: str) -> Any:
        value = mapping.get(name, ABSENT)
        if self._first_read(mapping, name):
            self.captures.entries.append((mapping, name, value))
        return value

    def note_method(self, owner: Any, name: str) -> None:
        """Captures where a class or an instance finds a method or a property."""
        if not isinstance(owner, type) and self._first_read(owner, "__class__"):
            self.captures.attributes.append((owner, "__class__", owner.__class__))
        for mapping in class_dicts(owner if isinstance(owner, type) else type(owner)):
            if self._note_entry(mapping, name) is not ABSENT:
                break

    def _own_attribute(self, owner: Any, name: str) -> Any:
        value = getattr(owner, name, ABSENT)
        if self._first_read(owner, name):
            self.captures.attributes.append((owner, name, value))
        return self.wrap(value, name)

    def attribute(self, stand_in: Any, owner: Any, name: str) -> Any:
        if isinstance(owner, ModuleType) and owner.__name__.partition(".")[0] in ("numpy", "math"):
            return self.wrap(getattr(owner, name), name)
        found = inspect.getattr_static(owner, name, None)
        if isinstance(found, property) and not isinstance(owner, type):
            self.note_method(owner, name)
            return self.wrap(found.fget)(stand_in)
        value = getattr(owner, name, ABSENT)
        if isinstance(value, MethodType) and value is not found:  # Made anew at each read.
            self.note_method(owner, name)
            if not isinstance(owner, type):
                self.entry(getattr(owner, "__dict__", {}), name)
            return self.wrap(value, name)
        is_global = isinstance(owner, ModuleType) and name in vars(owner)
        wrapped = self.entry(vars(owner), name) if is_global else self._own_attribute(owner, name)
        if wrapped is ABSENT:
            raise AttributeError(name)
        return wrapped

    def wrap(self, value: Any, name: str = "captured") -> Any:
        if value is ABSENT or isinstance(value, Traced):
            return value
        if self._replicas.are_needed_for(value if isinstance(value, type) else type(value)):
            return self._replicas.of(value, name)
        if isinstance(value, (*_IMMUTABLE, Enum)):
            return value
        if id(value) not in self._wrapped:
            self._wrapped[id(value)] = value, self._stand_in(value, name)
        return self._wrapped[id(value)][1]

    def _stand_in(self, value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            return self._capture(value, name)
        if isinstance(value, tuple | list | set | frozenset | dict):
            return self._container(value, name)
        if getattr(type(value), "__cuda_array_interface__", None) and is_on_a_gpu(value):
            refuse(f"the captured array `{name}` is on a GPU", "Pass it as an argument.")
        package, own = package_of(value), getattr(value, "__name__", name)
        if is_impure(value, own):
            if isinstance(value, ModuleType | PurePath):  # Only their use is refused.
                return StandIn(value, self)
            refuse(f"{own} may give something else at each call", PASS_IT)
        if isinstance(value, MethodType):
            return partial(self.wrap(value.__func__), self.wrap(value.__self__))
        if isinstance(value, partial) and not hasattr(value, "__wrapped__"):
            arguments = self.wrap(value.args), self.wrap(value.keywords)
            return partial(self.wrap(value.func), *arguments[0], **arguments[1])
        if isinstance(value, BuiltinFunctionType) and isinstance(value.__self__, np.ufunc):
            return getattr(self.wrap(value.__self__), own)
        if isinstance(value, BuiltinFunctionType) and not isinstance(
            value.__self__, ModuleType | type | NoneType
        ):
            return getattr(self.wrap(value.__self__, name), own)
        if isinstance(value, ModuleType):
            return StandIn(value, self)
        if package == "numpy":
            return OfNumPy(value, self, own)
        if isinstance(value, type) and value in (int, float, type):
            return Builtin(value, self, own)
        is_standard = is_pythons(value)
        if isinstance(value, FunctionType) and (not is_standard or value.__closure__):
            return self.function(value)
        if hasattr(value, "__wrapped__") and not isinstance(value, FunctionType):
            return self.wrap(value.__wrapped__)  # A cached or jitted function.
        if is_standard and (callable(value) or package == "typing"):
            return BUILTINS.get(value, value) if package == "builtins" else value
        if isinstance(value, type) and issubclass(value, tuple | BaseException | Enum):
            return value
        return StandIn(value, self)

    def _container(self, value: Any, name: str) -> Any:
        if not isinstance(value, tuple | frozenset):
            self.captures.containers.append((value, items_of(value)))
        if isinstance(value, dict):
            copy = value.copy()
            copy.clear()
            copy.update({self.wrap(key, name): self.wrap(x, name) for key, x in value.items()})
            return copy
        return getattr(value, "_make", type(value))([self.wrap(item, name) for item in value])

    def function(self, function: FunctionType) -> FunctionType:
        scope, cells = function.__globals__, function.__closure__ or ()
        if not is_numpys(scope):
            _check_identity_tests(function.__code__)
        if id(scope) not in self._namespaces:
            self._namespaces[id(scope)] = _Namespace(scope, self)
        fresh = {id(cell) for cell in cells} - self._cells.keys()
        self._cells.update({key: (CellType(), None) for key in fresh})
        closure = tuple([self._cells[id(cell)][0] for cell in cells])
        copy = FunctionType(function.__code__, self._namespaces[id(scope)], closure=closure)
        self._wrapped[id(function)] = function, copy  # It may be in its own closure.
        for cell, own, name in zip(cells, closure, function.__code__.co_freevars, strict=True):
            if id(cell) in fresh and is_filled(cell):
                self.captures.cells.append((cell, cell.cell_contents))
                own.cell_contents = self.wrap(cell.cell_contents, name)
                self._cells[id(cell)] = own, own.cell_contents
        for name in ("__code__", "__defaults__", "__kwdefaults__"):  # Reloaders replace these.
            if getattr(function, name):
                setattr(copy, name, self._own_attribute(function, name))
        vars(copy).update({name: self.entry(vars(function), name) for name in vars(function)})
        return copy

    def check_no_state(self) -> None:
        """A compiled call could not repeat an assignment to a global or nonlocal variable."""
        assigned = any(set(scope) - scope.initial for scope in self._namespaces.values())
        if assigned or any(
            is_filled(cell) and cell.cell_contents is not value
            for cell, value in self._cells.values()
        ):
            refuse(
                "assigning to a global or nonlocal variable cannot be compiled",
                "Pass the value as an argument, and return the new one.",
            )

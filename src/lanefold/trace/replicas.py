"""Copies of the user's enums, and of their subclasses of Python's containers and numbers.

A stand-in would not do: Python and NumPy know a tuple or an int by its class. So the class is
copied too, with the same built-in base, and with methods that are traced.
"""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from enum import Enum, EnumType
from functools import cache, partial
from types import GetSetDescriptorType, MemberDescriptorType
from typing import TYPE_CHECKING, Any

from lanefold.trace.captures import items_of
from lanefold.trace.origins import class_dicts, getter_of, is_pythons, is_users_method

if TYPE_CHECKING:
    from lanefold.trace.rebind import Binder

_BUILT_IN = (tuple, list, OrderedDict, dict, set, frozenset, int, float, str)
_VALUES = (*_BUILT_IN, Enum)
_MARK = "__lanefold_replica__"


def _needs_replica(kind: type) -> bool:
    """Whether such a value can give what may change, other than by its items."""
    if not issubclass(kind, _VALUES) or any(_MARK in members for members in class_dicts(kind)):
        return False
    if issubclass(kind, list | set | dict):
        return not is_pythons(kind)
    if issubclass(kind, Enum) and not all(type(each.value).__hash__ for each in kind):
        return True
    return any(is_users_method(each) for members in class_dicts(kind) for each in members.values())


def _is_reserved(name: str) -> bool:
    return name.startswith("_") and name.endswith("_")


class _Member:
    """An attribute of a class, which is captured when it is read."""

    def __init__(self, kind: type, name: str, binder: Binder) -> None:
        self._kind, self._name, self._binder = kind, name, binder

    def _read(self) -> Any:
        self._binder.note_method(self._kind, self._name)
        return vars(self._kind)[self._name]

    def __get__(self, instance: Any, owner: type) -> Any:
        member, wrap = self._read(), self._binder.wrap
        if getter := getter_of(member):
            return self if instance is None else wrap(getter)(instance)
        if isinstance(member, classmethod | staticmethod):
            return type(member)(wrap(member.__func__)).__get__(instance, owner)
        if is_users_method(member):
            return wrap(member).__get__(instance, owner)
        return wrap(getattr(self._kind, self._name), self._name)


class _Property(_Member):
    def __set__(self, instance: Any, value: Any) -> None:
        self._binder.wrap(self._read().fset)(instance, value)


class Replicas:
    """One copy of each class and of each instance, so that `is` and `isinstance` still hold."""

    def __init__(self, binder: Binder) -> None:
        self.are_needed_for: Callable[[type], bool] = cache(_needs_replica)
        self._binder = binder
        self._copies: dict[int, tuple[Any, Any]] = {}  # With the original, which keeps its id.

    def of(self, value: Any, name: str) -> Any:
        kind = self._class(value if isinstance(value, type) else type(value))
        if id(value) not in self._copies:
            self._copy_instance(value, kind, name)
        return self._copies[id(value)][1]

    def _class(self, kind: type) -> Any:
        if id(kind) in self._copies:
            return self._copies[id(kind)][1]
        if issubclass(kind, _VALUES):
            bases, homes = tuple(map(self._base, kind.__bases__)), [kind]
        else:  # A mixin has a stand-in of its own, so `isinstance` is given the real one.
            bases, homes = (kind,), kind.mro()[-2::-1]
        members = {
            name: self._member(home, name)
            for home in homes
            for name, member in vars(home).items()
            if name != "__slots__"
            and not isinstance(member, GetSetDescriptorType | MemberDescriptorType)
        }
        copy: Any = type.__new__(type(kind), kind.__name__, bases, members | {_MARK: True})
        self._copies[id(kind)] = kind, copy
        if isinstance(kind, EnumType):
            for table in ("_member_map_", "_value2member_map_"):
                old = vars(kind)[table]
                setattr(copy, table, {key: self.of(each, "member") for key, each in old.items()})
        return copy

    def _base(self, base: type) -> type:
        is_users = self.are_needed_for(base) if issubclass(base, _VALUES) else not is_pythons(base)
        return self._class(base) if is_users else base

    def _member(self, kind: type, name: str) -> Any:
        member = vars(kind)[name]
        is_member_of_enum = isinstance(kind, EnumType) and name in kind.__members__
        is_data = not (_is_reserved(name) or hasattr(type(member), "__get__"))
        if not (is_users_method(member) or is_member_of_enum or is_data):
            return member
        return (_Property if isinstance(member, property) else _Member)(kind, name, self._binder)

    def _copy_instance(self, value: Any, kind: type, name: str) -> None:
        """It runs no code of the user's, whose constructor may take anything."""
        wrap = partial(self._binder.wrap, name=name)
        base: Any = next((each for each in _BUILT_IN if issubclass(kind, each)), object)
        if base in (tuple, frozenset):
            copy = base.__new__(kind, map(wrap, base.__iter__(value)))
        elif base in (int, float, str):
            copy = base.__new__(kind, *base.__getnewargs__(value))
        else:
            copy = base.__new__(kind)
        self._copies[id(value)] = value, copy  # Its items or attributes may lead back to it.
        if isinstance(value, list | set | dict):
            self._binder.captures.containers.append((value, items_of(value)))
        if isinstance(value, list | set):
            base.__init__(copy, map(wrap, base.__iter__(value)))
        elif isinstance(value, dict):
            for key, item in base.items(value):
                base.__setitem__(copy, wrap(key), wrap(item))
        if isinstance(value, defaultdict):
            copy.default_factory = wrap(value.default_factory)
        if type(value).__dictoffset__:
            attributes = copy if vars(value) is value else self._attributes(value, name)
            object.__setattr__(copy, "__dict__", attributes)

    def _attributes(self, value: Any, name: str) -> Any:
        binder, own = self._binder, vars(value)
        if not isinstance(value, Enum):
            return binder.wrap(own, name)
        # A call checks single entries much faster than a whole dict, and an enum's own are fixed.
        return {
            key: binder.wrap(own[key], name) if _is_reserved(key) else binder.entry(own, key)
            for key in own
        }

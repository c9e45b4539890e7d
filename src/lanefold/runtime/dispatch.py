"""The built-in function behind every jitted one: it tries each entry, and then Python.

An entry is `ptr entry(values, positional, names, keywords, out_index, out)`. `values` are a
vectorcall's, and `names` its keywords. `out=` is not counted in `keywords`, but lies among them at
`out_index`; `out` is None if not given. An entry returns a result, null on an error, or MISS.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Sequence
from types import CellType
from typing import Any

from lanefold.llvm import codegen
from lanefold.llvm.cpu import host
from lanefold.runtime import cpython

ENTRY_PARAMETERS = "ptr", "i64", "ptr", "i64", "i64", "ptr"
MISS = "inttoptr (i64 1 to ptr)"
_METH_FASTCALL, _METH_KEYWORDS = 0x80, 0x2

# %cell holds (entries' addresses, name of out=, fallback, owners of the entries). Our reference to
# that tuple keeps an entry's code loaded while it runs, whatever other threads evict.
_SOURCE = f"""
declare ptr @PyCell_Get(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)

define ptr @dispatch(ptr %cell, ptr %values, i64 %positional, ptr %kwnames) nounwind {{
start:
  %state = call ptr @PyCell_Get(ptr %cell)
  %fields = getelementptr i8, ptr %state, i64 {cpython.TUPLE_ITEMS}
  %table = load ptr, ptr %fields
  %first = getelementptr i8, ptr %table, i64 {cpython.BYTES}
  %has_keywords = icmp ne ptr %kwnames, null
  %tuple = select i1 %has_keywords, ptr %kwnames, ptr inttoptr (i64 {id(())} to ptr)
  %count.at = getelementptr i8, ptr %tuple, i64 {cpython.LENGTH}
  %count = load i64, ptr %count.at
  %names = getelementptr i8, ptr %tuple, i64 {cpython.TUPLE_ITEMS}
  %out_name.at = getelementptr ptr, ptr %fields, i64 1
  %out_name = load ptr, ptr %out_name.at
  br label %search

search:
  %index = phi i64 [0, %start], [%next_index, %compare]
  %exhausted = icmp eq i64 %index, %count
  br i1 %exhausted, label %searched, label %compare
compare:
  %name.at = getelementptr ptr, ptr %names, i64 %index
  %name = load ptr, ptr %name.at
  %next_index = add i64 %index, 1
  %is_out = icmp eq ptr %name, %out_name
  br i1 %is_out, label %found, label %search
found:
  %slot = add i64 %positional, %index
  %given.at = getelementptr ptr, ptr %values, i64 %slot
  %given = load ptr, ptr %given.at
  %others = sub i64 %count, 1
  br label %searched
searched:
  %out = phi ptr [inttoptr (i64 {id(None)} to ptr), %search], [%given, %found]
  %keywords = phi i64 [%count, %search], [%others, %found]
  br label %next

next:
  %entry.at = phi ptr [%first, %searched], [%following, %try]
  %entry = load ptr, ptr %entry.at
  %none_left = icmp eq ptr %entry, null
  br i1 %none_left, label %python, label %try
try:
  %attempt = call ptr %entry(
      ptr %values, i64 %positional, ptr %names, i64 %keywords, i64 %index, ptr %out)
  %following = getelementptr ptr, ptr %entry.at, i64 1
  %missed = icmp eq ptr %attempt, {MISS}
  br i1 %missed, label %next, label %done
python:
  %fallback.at = getelementptr ptr, ptr %fields, i64 2
  %fallback = load ptr, ptr %fallback.at
  %slow = call ptr @PyObject_Vectorcall(ptr %fallback, ptr %values, i64 %positional, ptr %kwnames)
  br label %done
done:
  %result = phi ptr [%attempt, %try], [%slow, %python]
  call void @Py_DecRef(ptr %state)
  ret ptr %result
}}
"""


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@functools.cache
def _definition() -> _MethodDefinition:
    source = f'target triple = "{host().triple}"\n{_SOURCE}'
    loaded = codegen.Loaded(codegen.object_code(source, host(), quick=True), "dispatch")
    definition = _MethodDefinition(b"dispatch", loaded.address, _METH_FASTCALL | _METH_KEYWORDS)
    cpython.keep_for_ever((loaded, definition))  # Built-in functions point to these.
    return definition


class Dispatcher:
    """`function` takes the keyword `out_name`, if there is one, for the results."""

    def __init__(self, fallback: Callable[..., Any], out_name: str | None) -> None:
        self._constants = out_name and sys.intern(out_name), fallback
        self._cell = CellType()
        self.install([], None)
        pointer, python = ctypes.c_void_p, ctypes.py_object
        create = cpython.api("PyCFunction_NewEx", python, pointer, python, pointer)
        self.function: Callable[..., Any] = create(ctypes.byref(_definition()), self._cell, None)

    def install(self, addresses: Sequence[int], owner: object) -> None:
        """Replaces the entries, whose code lives as long as `owner`."""
        table = bytes((ctypes.c_void_p * (len(addresses) + 1))(*addresses))
        self._cell.cell_contents = table, *self._constants, owner

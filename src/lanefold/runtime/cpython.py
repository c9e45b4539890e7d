"""What generated code knows of CPython's and NumPy's objects. It is checked at import."""

from __future__ import annotations

import ctypes
import importlib
import sys
from types import CellType
from typing import Any

import numpy as np

from lanefold.errors import UnsupportedError

WORD = 8
_HEAD = object.__basicsize__
TYPE = _HEAD - WORD
LENGTH = _HEAD  # Of a tuple or a list.
TUPLE_ITEMS = tuple.__basicsize__
LIST_ITEMS = _HEAD + WORD  # A pointer to them.
BYTES = bytes.__basicsize__ - 1
CONTENTS = _HEAD  # Of a cell, a float or a NumPy scalar.

ARRAY_DATA, ARRAY_RANK, ARRAY_SHAPE, ARRAY_STRIDES, _, ARRAY_DTYPE, ARRAY_FLAGS = (
    _HEAD + WORD * i for i in range(7)
)
DTYPE_BYTE_ORDER, DTYPE_NUMBER = _HEAD + WORD + 2, _HEAD + WORD + 4
C_CONTIGUOUS, WRITEABLE = 0x1, 0x400
SWAPPED = ord(">" if sys.byteorder == "little" else "<")

_NUMPY_SLOTS = {"PyArray_Type": 2, "PyArray_Return": 76, "PyArray_New": 93}


def _peek(address: int, kind: Any = ctypes.c_ssize_t) -> Any:
    return kind.from_address(address).value


def api(name: str, result: Any, *parameters: Any) -> Any:
    """A function of CPython's, with a prototype that is not shared with other libraries."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def keep_for_ever(value: object) -> None:
    """Past the interpreter's very end, when modules let go of their globals."""
    api("Py_IncRef", None, ctypes.py_object)(value)


def _numpy_api() -> dict[str, int]:
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    unwrap = api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    table = unwrap(capsule, None)
    return {name: _peek(table + WORD * slot) for name, slot in _NUMPY_SLOTS.items()}


def _layouts_hold() -> bool:
    array = np.zeros((3, 5), np.dtype(np.int16).newbyteorder())
    pair, items, text, cell = (None, array), [None, array], b"bytes", CellType(array)
    number, scalar = 0.75, np.int16(-7)
    return bool(
        _peek(id(array) + TYPE) == id(np.ndarray) == NUMPY_API["PyArray_Type"]
        and list.__basicsize__ == LIST_ITEMS + 2 * WORD  # Before any pointer in one is followed.
        and _peek(id(pair) + LENGTH) == _peek(id(items) + LENGTH) == 2
        and _peek(id(pair) + TUPLE_ITEMS + WORD) == id(array)
        and _peek(_peek(id(items) + LIST_ITEMS) + WORD) == id(array)
        and ctypes.string_at(id(text) + BYTES, len(text)) == text
        and _peek(id(cell) + CONTENTS) == id(array)
        and _peek(id(number) + CONTENTS, ctypes.c_double) == number
        and _peek(id(scalar) + CONTENTS, ctypes.c_int16) == scalar
        and _peek(id(array) + ARRAY_DATA) == array.ctypes.data
        and _peek(id(array) + ARRAY_RANK, ctypes.c_int) == array.ndim
        and _peek(id(array) + ARRAY_DTYPE) == id(array.dtype)
        and _peek(id(array) + ARRAY_FLAGS, ctypes.c_int) == array.flags.num
        and _peek(_peek(id(array) + ARRAY_SHAPE) + WORD) == array.shape[1]
        and _peek(_peek(id(array) + ARRAY_STRIDES)) == array.strides[0]
        and _peek(id(array.dtype) + DTYPE_BYTE_ORDER, ctypes.c_uint8) == SWAPPED
        and _peek(id(array.dtype) + DTYPE_NUMBER, ctypes.c_int) == array.dtype.num
    )


if sys.implementation.name != "cpython" or ctypes.sizeof(ctypes.c_void_p) != WORD:
    raise UnsupportedError("lanefold.jit needs a 64-bit CPython")
if not getattr(sys, "_is_gil_enabled", lambda: True)():  # Entries hold borrowed references.
    raise UnsupportedError("lanefold.jit needs the GIL: start this Python with -X gil=1")
NUMPY_API = _numpy_api()
if not _layouts_hold():
    raise UnsupportedError(
        f"lanefold.jit does not know the objects of Python {sys.version} and NumPy {np.__version__}"
    )

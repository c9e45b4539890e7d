"""Loads the function that a command line names, with the arguments that it describes."""

from __future__ import annotations

import ast
import re
import sys
import traceback
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanefold.errors import Error
from lanefold.ir.types import FLOATS, INTEGERS
from lanefold.runtime.call import signature_of
from lanefold.runtime.jit import settings_of
from lanefold.runtime.kernel import Kernel
from lanefold.runtime.kernel import compile as compile_kernel
from lanefold.runtime.specialization import Settings
from lanefold.scripts import read_script

_DTYPES: dict[str, np.dtype[Any]] = {
    str(number): np.dtype(f"{number.kind}{number.bits // 8}") for number in INTEGERS + FLOATS
} | {"bool": np.dtype(bool)}
_LONG_NAMES = {dtype.name: dtype for dtype in _DTYPES.values()}
_ARRAY = re.compile(r"(\w+)\[([^\]]*)\]")
_NAMED = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_MODULE_NAME = "__lanefold_kernel__"

Fill = Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]]


@dataclass
class Example:
    """An undecorated function, the options to compile it with, and arguments."""

    path: Path
    function: Callable[..., Any]
    settings: Settings
    args: list[Any]
    kwargs: dict[str, Any]

    @property
    def keywords(self) -> dict[str, Any]:
        """The settings, as `jit` and `compile` take them."""
        return self.settings._asdict() | {"options": dict(self.settings.options)}

    def compiled(self) -> Kernel:
        """Once NumPy has taken the arguments. What the function prints goes to standard error."""
        self.in_numpy()
        with redirect_stdout(sys.stderr):
            return compile_kernel(self.function, *self.args, **self.keywords, **self.kwargs)

    def in_numpy(self, advice: str = "") -> Any:
        with _blaming(self.path, advice), np.errstate(all="ignore"):
            return self.function(*self.args, **self.kwargs)


def load(
    reference: str,
    specs: Sequence[str],
    fill: Fill,
    target: str | None,
    fastmath: bool,
    options: Sequence[str] | None,
) -> Example:
    """`fill` makes each array of which only the shape and dtype are given."""
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        raise Error(f"expected FILE.py:FUNC, not {reference!r}")
    path, args, kwargs = Path(file), list[Any](), dict[str, Any]()
    function = _function(path, _as_in_python(name))
    for spec in specs:
        if not (named := _NAMED.fullmatch(spec)) or not named[1].isidentifier():
            args.append(_argument(spec, fill))
        elif (keyword := _as_in_python(named[1])) in kwargs:
            raise Error(f"--arg {named[1]}= is given twice")
        else:
            kwargs[keyword] = _argument(named[2], fill)
    signature = signature_of(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        advice = "Give one --arg for each argument, such as --arg 'u8[720,1280]' or --arg 3."
        raise Error(f"{path}: {name}(): {error}\n{advice}") from None
    return Example(path, *settings_of(function, target, fastmath or None, options), args, kwargs)


def _as_in_python(name: str) -> str:
    """Python's parser normalizes names, so that the micro sign is a mu."""
    return unicodedata.normalize("NFKC", name)


@contextmanager
def _blaming(path: Path, advice: str = "") -> Iterator[None]:
    """Runs the user's code. What it prints must not mix with our output."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}:{lines[-1]}" if lines else path
        raise Error(f"{place}: {type(error).__name__}: {error}\n{advice}".strip()) from None


def _function(path: Path, name: str) -> Callable[..., Any]:
    source = read_script(path)
    module = sys.modules[_MODULE_NAME] = ModuleType(_MODULE_NAME)
    module.__file__ = str(path)
    sys.path.insert(0, str(path.resolve().parent))  # As for a script, its neighbours import.
    with _blaming(path):
        exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    functions: dict[str, Callable[..., Any]] = {
        key: value for key, value in vars(module).items() if callable(value)
    }
    if name not in functions:
        own = [key for key, f in functions.items() if getattr(f, "__module__", "") == _MODULE_NAME]
        raise Error(f"{path}: no function {name!r}; it defines {', '.join(own) or 'none'}")
    return functions[name]


def _argument(spec: str, fill: Fill) -> Any:
    try:
        if spec.endswith(".npy"):
            with Path(spec).open("rb") as file:
                return np.lib.format.read_array(file, allow_pickle=False)
        if not (array := _ARRAY.fullmatch(spec.strip())):
            return _literal(spec)
        if (dtype := (_DTYPES | _LONG_NAMES).get(array[1])) is None:
            raise ValueError(f"the dtype must be one of {' '.join(_DTYPES)}")
        extents = [extent.strip() for extent in array[2].split(",")] if array[2].strip() else []
        if not all(map(str.isdecimal, extents)):
            raise ValueError("extents must be whole numbers with commas between them")
        return fill(tuple(map(int, extents)), dtype)
    except (OSError, ValueError, MemoryError) as error:
        raise Error(f"--arg {spec!r}: {getattr(error, 'strerror', None) or error}") from None


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, TypeError, ValueError):
        raise ValueError("expected an array such as u8[1080,1920], FILE.npy or a literal") from None

"""The Python side of a call: which argument is which, which are refused, and `out=`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from lanefold.errors import Error, UnsupportedError
from lanefold.runtime.foreign import like_the_first, note_written, obstacle, plain
from lanefold.runtime.residence import is_on_device, packages_of

OUT = "out"
jit_is_suspended = ContextVar("jit_is_suspended", default=False)


@contextmanager
def suspending_jit() -> Iterator[None]:
    """Jitted helpers run as plain Python, to be traced or to serve as the specification."""
    token = jit_is_suspended.set(True)
    try:
        yield
    finally:
        jit_is_suspended.reset(token)


class OutError(Error, ValueError):
    """An `out=` that cannot hold the result."""


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def place_of(function: Callable[..., Any]) -> str:
    """How a message about the whole function starts."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return (f"{code.co_filename}:{code.co_firstlineno}: " if code else "") + name_of(function)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    if not isinstance(function, np.ufunc):
        with suppress(TypeError, ValueError):
            return inspect.signature(function)
    raise Error(f"expected a Python function, not {function!r}")


class Call:
    """A function and one set of arguments.

    `arguments` has every argument by name, in the signature's order, with the defaults. `slots`
    numbers those that the caller gave: the positional ones, and then the `keywords`.
    """

    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> None:
        self.function, self.positional, self.keywords = function, len(args), tuple(kwargs)
        given, signature = [*args, *kwargs.values()], signature_of(function)
        try:
            bound = signature.bind(
                *range(len(args)), **{key: slot for slot, key in enumerate(kwargs, len(args))}
            ).arguments
        except TypeError as error:
            raise TypeError(f"{name_of(function)}(): {error}") from None

        self.slots: dict[str, int] = {}
        self.arguments: dict[str, Any] = {}
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                slots = {f"{name}{i}": slot for i, slot in enumerate(bound.get(name, ()))}
            elif parameter.kind is parameter.VAR_KEYWORD:
                slots = bound.get(name, {})
            elif name in bound:
                slots = {name: bound[name]}
            else:
                self.arguments[name] = self._default(name, parameter.default)
                continue
            self.slots |= slots
            self.arguments |= {key: self._admit(key, given[slot]) for key, slot in slots.items()}
        if len(self.slots) != len(given):
            raise UnsupportedError(f"{place_of(function)}: two arguments have the same name")

    def _default(self, name: str, value: Any) -> Any:
        admitted = self._admit(name, value)
        if admitted is not value and not isinstance(value, np.ndarray):
            raise UnsupportedError(
                f"{place_of(self.function)}: the default of {name!r} is a {type(value).__name__}\n"
                "Make it an ndarray, or a required argument."
            )
        return admitted

    def _admit(self, name: str, value: Any) -> Any:
        value = plain(value)
        if reason := _refusal(name, value):
            raise UnsupportedError(f"{place_of(self.function)}: argument {name!r} {reason}")
        return value

    def in_numpy(self, arguments: Mapping[str, Any]) -> Any:
        """Calls the undecorated function in the same way, with these values."""
        values = [arguments[name] for name in sorted(self.slots, key=self.slots.__getitem__)]
        keywords = dict(zip(self.keywords, values[self.positional :], strict=True))
        with suspending_jit():
            return self.function(*values[: self.positional], **keywords)

    def fail(self, status: str) -> NoReturn:
        self.in_numpy(self.arguments)  # NumPy says best what is wrong.
        raise Error(f"{place_of(self.function)}: the kernel stopped with {status}")


def _refusal(name: str, value: Any) -> str | None:
    if type(value) is np.ndarray:
        way_out = f"Pass {name}.astype({name}.dtype.newbyteorder('='))."
        return None if value.dtype.isnative else f"is not in native byte order\n{way_out}"
    if is_on_device(value):
        return "has a device array as its default\nMake it a required argument."
    if not is_array_like(value):
        return None
    if "jax" in packages_of(type(value)) and not hasattr(type(value), "__dlpack_device__"):
        return "is a JAX tracer, which has no values yet\nCall this outside jax.jit, vmap and grad."
    if isinstance(value, np.ma.MaskedArray):
        return f"is a masked array, whose mask would be lost\nPass {name}.filled(...)."
    kind = type(value).__name__
    if reason := obstacle(value):
        return f"is a {kind} that cannot be read as an ndarray\n{reason}"
    return f"is a {kind}, which may not compute as an ndarray does\nPass np.asarray({name})."


def is_array_like(value: Any) -> bool:
    kind = type(value)
    has_protocol = any(
        hasattr(kind, f"__{name}__") for name in ("array", "array_interface", "dlpack")
    )
    return has_protocol and not isinstance(value, np.generic)


def outs_of(out: Any) -> tuple[Any, ...]:
    return out if isinstance(out, tuple) else (out,)


def returned(result: Any, arguments: Iterable[Any], out: Any) -> Any:
    """What a call gives back, once its results are in place."""
    if out is None:
        return like_the_first(arguments, result)
    note_written(outs := outs_of(out))
    return outs if isinstance(result, tuple) else outs[0]


def deliver(function: Callable[..., Any], result: Any, arguments: Iterable[Any], out: Any) -> Any:
    """Copies what a kernel returned into `out`, and returns what the call should."""
    if out is not None:
        check_outs(function, outs_of(result), outs_of(out), _misfit)
        for source, target in zip(outs_of(result), outs_of(out), strict=True):
            plain(target)[...] = source
    return returned(result, arguments, out)


def check_outs(
    function: Callable[..., Any],
    results: Sequence[Any],
    outs: Sequence[Any],
    misfit: Callable[[Any, Any], str | None],
) -> None:
    """`misfit` says why an array cannot hold a result."""
    if len(outs) != len(results):
        raise OutError(f"{place_of(function)} returns {len(results)} arrays; out has {len(outs)}")
    for number, (source, target) in enumerate(zip(results, outs, strict=True)):
        if reason := misfit(source, target):
            label = f"out[{number}]" if len(outs) > 1 else OUT
            raise OutError(f"{place_of(function)}: {label} {reason}")


def _misfit(result: Any, out: Any) -> str | None:
    if type(out := plain(out)) is not np.ndarray:
        return f"must be a plain ndarray, not a {type(out).__name__}\n{obstacle(out) or ''}".strip()
    if out.dtype != result.dtype:
        return f"has dtype {out.dtype}, but the result has {result.dtype}"
    if out.shape != result.shape:
        return f"has shape {out.shape}, but the result has {result.shape}"
    return None if out.flags.writeable else "is read-only"

"""Runs a function on stand-ins for its arguments, and turns what it returns into a program."""

from __future__ import annotations

import inspect
import re
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanefold.errors import UnsupportedError
from lanefold.loops.program import Buffer, Extent, Program, Role, Scalar

# These register their functions, as do the modules that they import.
from lanefold.trace import bits, creation, library, padding, products, short_axes  # noqa: F401
from lanefold.trace.addresses import strided
from lanefold.trace.arrays import Array, Operand, pin
from lanefold.trace.boxes import CHANNELS, SHORT
from lanefold.trace.captures import state_of
from lanefold.trace.context import CURRENT, Context, Place, current, graph, refuse, sizes
from lanefold.trace.elements import from_memory, memory_type
from lanefold.trace.emit import Emitter
from lanefold.trace.fields import Load, Uniform, check_dtype
from lanefold.trace.indexing import Selection
from lanefold.trace.numbers import Integer, Real
from lanefold.trace.operands import as_array
from lanefold.trace.rebind import Binder
from lanefold.trace.result import Trace
from lanefold.trace.sizes import I64, Shape
from lanefold.trace.storage import Owner, Storage

_LARGEST_CONSTANT = 4096  # In bytes. A larger captured array is a hidden argument.


def _check_array(array: NDArray[Any], name: str) -> None:
    if type(array) not in (np.ndarray, np.memmap):
        refuse(
            f"`{name}` is a {type(array).__name__}, whose operations differ from an ndarray's",
            "Pass a plain ndarray.",
        )


def _has_channels(shape: tuple[int, ...]) -> bool:
    """Whether the last axis is so short, next to the others, that it will always be as long."""
    is_tall = len(shape) > 2 or (len(shape) == 2 and shape[0] > SHORT)
    return is_tall and 0 < shape[-1] <= CHANNELS


class _Tracer:
    def __init__(self, names: Mapping[str, Any]) -> None:
        self.binder = Binder(self._captured)
        self.parameters: list[Buffer | Scalar] = []
        self.hidden: dict[str, NDArray[Any]] = {}
        self._hidden_buffers: list[Buffer] = []
        self._shapes: dict[Buffer, Shape] = {}
        self._names = set(names)

    def _buffer(self, array: NDArray[Any], name: str, owner: Owner) -> tuple[Buffer, Array]:
        check_dtype(array.dtype)
        extents = []
        for axis, extent in enumerate(array.shape):
            variable = graph().variable(I64, Extent(name, axis))
            current().examples[variable] = extent
            extents.append(sizes().symbol(variable, extent, natural=True))
        shape = tuple(extents)
        if _has_channels(array.shape):
            sizes().force(shape[-1])
        buffer = strided(name, Role.ARGUMENT, array.dtype, shape)
        for variable, stride in zip(buffer.strides, array.strides, strict=True):
            current().examples[variable] = stride % 2**64
        self._shapes[buffer] = shape
        return buffer, Array(Storage(Load(buffer, shape, array.dtype), owner))

    def _captured(self, array: NDArray[Any], name: str) -> Array:
        _check_array(array, name)
        owner = Owner(name, is_argument=False)
        if array.nbytes <= _LARGEST_CONSTANT:
            self.binder.captures.arrays.append((array, state_of(array)))
            snapshot = np.array(array)
            snapshot.flags.writeable = False
            return Array(Storage(snapshot, owner))
        name = re.sub(r"\W", "_", name)
        while name in self._names:
            name += "_"
        self._names.add(name)
        buffer, traced = self._buffer(array, name, owner)
        self.hidden[name] = array
        self._hidden_buffers.append(buffer)
        return traced

    def _scalar(self, value: Any, name: str) -> Any:
        example = np.asarray(value)
        dtype = example.dtype
        check_dtype(dtype)
        self.parameters.append(scalar := Scalar(name, dtype))
        variable = graph().variable(memory_type(dtype), scalar)
        current().examples[variable] = int(example.view(f"u{dtype.itemsize}"))
        if type(value) is bool:
            return bool(pin(variable))
        if type(value) is int:
            return Integer(sizes().symbol(variable, value, natural=False), 1 << 63)
        if type(value) is float:
            return Real(variable, value)
        return Array.result(Uniform(from_memory(variable, dtype), dtype))

    def argument(self, value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            _check_array(value, name)
            buffer, array = self._buffer(value, name, Owner(name, is_argument=True))
            self.parameters.append(buffer)
            return array
        if type(value) is int and not -(1 << 63) <= value < 1 << 63:
            return value  # It is compiled in.
        if type(value) in (bool, int, float) or isinstance(value, np.number | np.bool):
            return self._scalar(value, name)
        return self.binder.wrap(value, name)

    def finish(self, name: str, returned: Any) -> Trace:
        values = returned if type(returned) is tuple else (returned,)
        for value in values or [returned]:
            if isinstance(value, Selection):
                value.reveal()
            if not isinstance(value, Array | np.ndarray | np.generic):
                kind = value.real_type() if isinstance(value, Operand) else type(value)
                refuse(
                    f"{name} returns a {kind.__name__}, which cannot be compiled",
                    "Return an array, a NumPy scalar, or a tuple of them.",
                )
        fields = [as_array(value).read() for value in values]
        emitter = Emitter()
        for failed, reason in current().checks:
            emitter.check(failed, reason)
        results = emitter.results(fields)
        for buffer, shape in self._shapes.items():
            for axis, extent in enumerate(map(sizes().resolve, shape)):
                if not extent.terms:
                    compiled_in = sizes().node(extent)
                    buffer.shape = (*buffer.shape[:axis], compiled_in, *buffer.shape[axis + 1 :])
        parameters = [*self.parameters, *self._hidden_buffers]
        program = Program(
            name, graph(), parameters, results, emitter.temporaries, sizes().guards(), emitter.steps
        )
        scalars = [isinstance(v, np.generic) or getattr(v, "scalar", False) for v in values]
        is_tuple = type(returned) is tuple
        return Trace(program, self.hidden, self.binder.captures, is_tuple, tuple(scalars))


def _call(function: Callable[..., Any], like: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    """Passes the values by position or by name, as the signature of `like` wants them."""
    args, kwargs = [], {}
    parameters = inspect.signature(like).parameters
    rest = next((p.name for p in parameters.values() if p.kind is p.VAR_POSITIONAL), None)
    for name, value in values.items():
        if parameter := parameters.get(name):
            is_positional = parameter.kind < parameter.VAR_POSITIONAL
        else:
            is_positional = bool(rest and re.fullmatch(rf"{rest}\d+", name))
        if is_positional:
            args.append(value)
        else:
            kwargs[name] = value
    return function(*args, **kwargs)


def _definition(function: Callable[..., Any]) -> Place:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return Place(code.co_filename, code.co_firstlineno) if code else Place(repr(function), 0)


def trace(function: Callable[..., Any], arguments: Mapping[str, Any], *, fastmath: bool) -> Trace:
    """`arguments` has an example value for each parameter, in the order of the signature."""
    context = Context(_definition(function), fastmath)
    token = CURRENT.set(context)
    try:
        tracer = _Tracer(arguments)
        traced = {name: tracer.argument(value, name) for name, value in arguments.items()}
        with np.errstate(all="ignore"):
            returned = _call(tracer.binder.wrap(function), function, traced)
            tracer.binder.check_no_state()
            if context.refusal:
                raise context.refusal
            return tracer.finish(getattr(function, "__name__", "kernel"), returned)
    except UnsupportedError:
        raise
    except Exception as error:
        if context.refusal:
            raise context.refusal from None
        failure = error
    finally:
        CURRENT.reset(token)
    # If the fault is in the arguments or in the function, NumPy says so in its own words.
    _call(function, function, arguments)
    place = context.place(reversed(list(traceback.walk_tb(failure.__traceback__))))
    raise place.error(f"this cannot be compiled: {failure}") from failure

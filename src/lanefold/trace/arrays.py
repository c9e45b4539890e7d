"""What stands in for an ndarray, and how NumPy's functions find their implementations."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Node
from lanefold.ir.types import Type
from lanefold.trace.context import current, graph, refuse, sizes
from lanefold.trace.emit import Emitter
from lanefold.trace.fields import DType, Field, Known, Map, Uniform, broadcast, cast, view
from lanefold.trace.sizes import Shape
from lanefold.trace.storage import Storage
from lanefold.trace.windows import Window, resolved

Function = TypeVar("Function", bound=Callable[..., Any])

# By NumPy's name: `clip` is the function, `.clip` the method and `add.reduce` a ufunc's.
IMPLEMENTATIONS: dict[str, Callable[..., Any]] = {}
# These also apply where NumPy could compute the result, since they keep track of views.
_ALWAYS: set[str] = set()
_PROPERTIES = ("shape", "size", "nbytes", "T", "mT")
_APPROXIMATE = ("logaddexp", "sin", "cos", "tan", "arc", "cbrt", "hypot")


def implements(names: str, *, always: bool = False) -> Callable[[Function], Function]:
    """An implementation returns NotImplemented to leave the call to NumPy."""

    def register(function: Function) -> Function:
        IMPLEMENTATIONS.update(dict.fromkeys(names.split(), function))
        _ALWAYS.update(names.split() if always else ())
        return function

    return register


class Traced:
    """Something that the user's code holds in place of a real object."""

    @property
    def is_known(self) -> bool:
        return False

    def reveal(self) -> Any:
        """The real object, compiled in under a guard; None if it depends on array elements."""
        raise NotImplementedError

    def real_type(self) -> type:
        return type(self.reveal())


class Operand(Traced):
    """NumPy's own ufuncs and scalars hand their calls over when they meet one."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return call(name, getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(function.__name__, function, args, kwargs)

    def forced(self) -> Any:
        value = self.reveal()
        if value is None:
            refuse(
                "Python needs a value here that depends on the elements of an array",
                "Use np.where in place of `if`, and np.int64(x) in place of int(x).",
            )
        return value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.forced(), dtype)

    def __bool__(self) -> bool:
        return bool(self.forced())

    def __index__(self) -> int:
        return operator.index(self.forced())

    def __int__(self) -> int:
        return int(self.forced())

    def __float__(self) -> float:
        return float(self.forced())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.forced(), digits)

    def __hash__(self) -> int:
        return hash(self.forced())

    def __format__(self, spec: str) -> str:
        return format(self.forced(), spec)

    def __str__(self) -> str:
        return str(self.forced())


def pin(node: Node) -> int:
    """The bits of a function of the scalar arguments, which are then compiled in."""
    examples = {variable: [bits] for variable, bits in current().examples.items()}
    pattern = int(evaluate([node], examples)[0].bits[0, 0])
    bits = graph().bitcast(node, Type(node.type.bits))
    sizes().guard(graph().apply(ops.EQ, bits, graph().const(bits.type, pattern)))
    return pattern


def _reads_no_array(field: Field) -> bool:
    seen, stack = {field}, [field]
    while stack:
        each = stack.pop()
        if each.shape or not isinstance(each, Map | Uniform | Known):
            return False
        stack += set(each.sources) - seen
        seen.update(each.sources)
    return True


class Array(Operand, NDArrayOperatorsMixin):
    """A window onto a storage. A `scalar` stands for a NumPy scalar, which never changes."""

    __hash__ = Operand.__hash__

    def __init__(
        self,
        storage: Storage,
        window: Window | None = None,
        *,
        scalar: bool = False,
        writeable: bool = True,
    ) -> None:
        self.storage, self.window = storage, window or Window.whole(storage.shape)
        self.scalar, self.writeable = scalar, writeable

    @staticmethod
    def of(field: Field, *, contiguous: bool = False) -> Array:
        return Array(Storage(field, contiguous=contiguous))

    @staticmethod
    def result(field: Field) -> Array:
        """As a ufunc returns it: a scalar if it has no axes."""
        return Array(Storage(field), scalar=not field.shape)

    @property
    def extents(self) -> Shape:
        return resolved(self.window.shape)

    @property
    def dtype(self) -> DType:
        return self.storage.dtype

    @property
    def ndim(self) -> int:
        return len(self.window.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def is_whole(self) -> bool:
        return self.window.is_whole(self.storage.shape)

    @property
    def is_known(self) -> bool:
        if self.storage.known is None:
            return False
        starts = resolved(tuple([ray.start for ray in self.window.rays]))
        return not any(size.terms for size in self.extents + starts)

    @property
    def can_be_revealed(self) -> bool:
        return self.storage.known is not None or _reads_no_array(self.read())

    def reveal(self) -> Any:
        known, force = self.storage.known, sizes().force
        if known is None:
            if not _reads_no_array(field := self.read()):
                return None
            ((_, (node,)),) = Emitter().pieces(field)
            value = np.array(pin(node), f"u{self.itemsize}").view(self.dtype)
            value.flags.writeable = False
            return value[()] if self.scalar else value
        if self.is_whole:
            return known
        strides = [0] * self.ndim
        for ray, stride in zip(self.window.rays, known.strides, strict=True):
            for axis, step in ray.steps:
                strides[axis] += step * stride
        starts: Any = [slice(max(force(ray.start), 0), None) for ray in self.window.rays]
        first = known[*starts, ...]
        shape = [force(extent) for extent in self.extents]
        return as_strided(first, shape, strides, writeable=self.writeable)

    def real_type(self) -> type:
        return self.dtype.type if self.scalar else np.ndarray

    def read(self) -> Field:
        return Known(self.reveal()) if self.is_known else view(self.storage.read(), self.window)

    def write(self, value: Field) -> None:
        if self.scalar or not self.writeable:
            raise ValueError("assignment destination is read-only")
        self.storage.write(self.window, broadcast(cast(value, self.dtype), self.extents))

    def through(self, window: Window, *, writeable: bool = True) -> Array:
        if self.scalar:
            return Array.of(view(self.read(), window))
        return Array(self.storage, self.window.then(window), writeable=self.writeable and writeable)

    def alias(self, field: Field) -> Array:
        """An array that NumPy may have made as a view of this one."""
        array = Array(Storage(field), writeable=self.writeable)
        if not self.scalar:
            array.storage.join(self.storage)
        return array

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute '{name}'")
        if name in _PROPERTIES:
            return IMPLEMENTATIONS[f".{name}"](self)
        if not callable(getattr(np.ndarray, name)):
            return call(f".{name}", operator.attrgetter(name), (self,), {})

        def method(array: Any, *args: Any, **kwargs: Any) -> Any:
            return getattr(array, name)(*args, **kwargs)

        return lambda *args, **kwargs: call(f".{name}", method, (self, *args), kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("shape", "strides", "dtype", "flat", "real", "imag"):
            refuse(f"assigning to .{name} cannot be compiled", "Make a new array instead.")
        object.__setattr__(self, name, value)

    def __getitem__(self, key: Any) -> Any:
        return call("indexing", operator.getitem, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        self.storage.check_writable()
        call("assignment", operator.setitem, (self, key, value), {})

    def __pow__(self, exponent: Any) -> Any:
        return call("**", operator.pow, (self, exponent), {})

    def __ipow__(self, exponent: Any) -> Any:
        return call("positive", np.positive, (self**exponent,), {"out": self})

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return sizes().force(self.extents[0])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return value in self.forced()

    def __copy__(self, memo: Any = None) -> Any:
        return self.copy("K")

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array with {self.ndim} axes>"


def leaves(value: Any) -> Iterator[Traced]:
    if isinstance(value, Traced):
        yield value
    elif isinstance(value, slice):
        yield from leaves((value.start, value.stop, value.step))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)


def map_items(value: Any, change: Callable[[Any], Any]) -> Any:
    """With each item of nested lists, tuples and slices changed."""
    if isinstance(value, slice):
        return slice(*map(change, (value.start, value.stop, value.step)))
    if type(value) not in (list, tuple) and not hasattr(type(value), "_make"):
        return change(value)
    return getattr(value, "_make", type(value))([map_items(item, change) for item in value])


def _in_numpy(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Lets NumPy compute what depends on no argument's elements, such as a table."""
    given: list[tuple[NDArray[Any], Array]] = []

    def unwrap(value: Any) -> Any:
        if not isinstance(value, Traced):
            return value
        real = value.reveal()
        if real is None:
            shown = f"ndarray{name}" if name[0] == "." else f"np.{name}"
            if name.startswith(_APPROXIMATE):
                refuse(
                    f"{shown} of floats cannot be compiled: its bits depend on the math library",
                    "For 8- or 16-bit input, index a table of it; or call it outside.",
                )
            refuse(f"{shown} cannot be compiled")
        if isinstance(value, Array) and isinstance(real, np.ndarray):
            given.append((real, value))
        return real

    def wrap(value: Any) -> Any:
        if not isinstance(value, np.ndarray | np.flatiter):
            return value
        if type(value) is not np.ndarray:
            refuse(f"a {type(value).__name__} cannot be compiled", "Use a plain ndarray.")
        if same := [array for real, array in given if real is value]:
            return same[0]
        storage = Storage(value, contiguous=value.flags.c_contiguous)
        if shared := [array for real, array in given if np.may_share_memory(real, value)]:
            storage.join(shared[0].storage)
        return Array(storage, writeable=value.flags.writeable)

    real_kwargs = {key: map_items(value, unwrap) for key, value in kwargs.items()}
    return map_items(function(*map_items(args, unwrap), **real_kwargs), wrap)


def call(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """The result of NumPy's `function`, whose arguments may be traced."""
    for target in leaves(kwargs.get("out")):
        if isinstance(target, Array):
            target.storage.check_writable()
    implementation = IMPLEMENTATIONS.get(name)
    if implementation and (
        name in _ALWAYS or not all(each.is_known for each in leaves((*args, *kwargs.values())))
    ):
        try:
            result = implementation(*args, **kwargs)
        except TypeError:
            _check_signature(name, implementation, args, kwargs)
            raise
        if result is not NotImplemented:
            return result
    return _in_numpy(name, function, args, kwargs)


def _check_signature(
    name: str, implementation: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    try:
        inspect.signature(implementation).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{name.lstrip('.')}: {error}") from None

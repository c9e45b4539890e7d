"""`lanefold.jit`: compiles a function for each kind of arguments that it is called with."""

from __future__ import annotations

import functools
import numbers
import operator
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Self,
    TypeVar,
    cast,
    overload,
)

from lanefold import targets
from lanefold.errors import Error
from lanefold.garbage import collected_seldom
from lanefold.llvm.cpu import Cpu, host
from lanefold.rules.options import Given, parse
from lanefold.runtime import pickling
from lanefold.runtime.call import (
    OUT,
    Call,
    deliver,
    jit_is_suspended,
    name_of,
    outs_of,
    place_of,
    returned,
    signature_of,
)
from lanefold.runtime.dispatch import Dispatcher
from lanefold.runtime.entry import Entry
from lanefold.runtime.foreign import note_written, plain
from lanefold.runtime.residence import any_on_device
from lanefold.runtime.selfcheck import self_check
from lanefold.runtime.specialization import (
    MOST_SPECIALIZATIONS,
    Array,
    Settings,
    Specialization,
    compiling,
)
from lanefold.runtime.threads import most_threads
from lanefold.targets.nvidia.cpus import FAMILY as NVIDIA
from lanefold.trace.context import ArgumentWrittenError

if TYPE_CHECKING:
    from lanefold.runtime.updates import Updater

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R")


def _obstacle(cpu: Cpu) -> str:
    if cpu.architecture != host().architecture:
        return f"it is {host().architecture}"
    if cpu.system != host().system:
        return f"it runs {host().system}"
    return f"it lacks {' '.join(sorted(cpu.features - host().features))}"


class Compiler:
    """The specializations of one function, and all that happens when no entry accepts a call."""

    def __init__(
        self,
        function: Callable[..., Any],
        settings: Settings,
        threads: int | None,
        *,
        updates: bool = True,
    ) -> None:
        """Unless it `updates`, a function that writes into an argument is refused."""
        self._updates, self._updater = updates, cast("Updater | None", None)
        self.threads = threads
        self.function, self.settings, target = function, settings, settings.target
        self.cpu = targets.hosted(targets.cpu(target))
        if not (self.cpu.runs_here or self.cpu.architecture == NVIDIA.architecture):
            raise Error(
                f"this machine ({host().name}) cannot run code for {target}: "
                f"{_obstacle(self.cpu)}\n"
                "lanefold.compile builds for any target, and its run() works anywhere."
            )
        self.takes_out = OUT not in signature_of(function).parameters
        # Oldest first. Each has an entry for each (positional count, keywords) that has reached it.
        self.entries: dict[Specialization, dict[tuple[int, tuple[str, ...]], Entry]] = {}
        self.dispatcher = Dispatcher(self.call, OUT if self.takes_out else None)
        self.twin: FunctionType | None = None
        self.loans: pickling.Loans | None = None

    @functools.cached_property
    def _on_device(self) -> Callable[..., Any]:
        from lanefold.runtime.cuda.calls import jitted

        return jitted(self.function, self.settings)

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        out = kwargs.pop(OUT, None) if self.takes_out else None
        if jit_is_suspended.get():
            result = self.function(*args, **kwargs)
            if out is None:
                return result
            out[...] = result
            return out
        if self.loans and (lent := self.loans.call(args, kwargs)):
            return lent() if out is None else lent(out=out)
        if any_on_device(args, kwargs, out):
            return self._on_device(args, kwargs, out)

        # With plainer objects, or without `out`, which may overlap an input, an entry may accept.
        function, given = self.dispatcher.function, (*args, *kwargs.values())
        plain_args, plain_outs = [*map(plain, args)], (*map(plain, outs_of(out)),)
        plain_kwargs = {sys.intern(key): plain(value) for key, value in kwargs.items()}
        before = *args, *kwargs, *kwargs.values(), *outs_of(out)
        after = *plain_args, *plain_kwargs, *plain_kwargs.values(), *plain_outs
        if any(map(operator.is_not, before, after)):
            if out is not None:
                plain_kwargs[OUT] = plain_outs if isinstance(out, tuple) else plain_outs[0]
            result = function(*plain_args, **plain_kwargs)
            if self._updater:
                slots = Call(self.function, args, kwargs).slots
                note_written(given[slots[name]] for name in self._updater.written & slots.keys())
            return returned(result, given, out)
        if out is not None:
            return deliver(self.function, function(*args, **kwargs), given, out)

        call = Call(self.function, args, kwargs)
        if not (self._updater and self._updater.names(call)):
            try:
                return self._run(call)
            except ArgumentWrittenError as error:
                if not self._updates:
                    raise
                self._updater = self._updater or self._new_updater()
                self._updater.learn(error, call)
        return self._updater(call, args, kwargs)

    def _new_updater(self) -> Updater:
        from lanefold.runtime.updates import Updater

        compiler = functools.partial(
            Compiler, settings=self.settings, threads=self.threads, updates=False
        )
        return Updater(self.function, compiler)

    def captured_arrays(self) -> Iterator[Array]:
        for code in [*self.entries]:
            yield from code.trace.hidden.values()
            yield from (array for array, _ in code.trace.captures.arrays)

    def _run(self, call: Call) -> Any:
        with compiling, collected_seldom():
            code, results = self._find(call) or self._compile(call)
            if (form := (call.positional, call.keywords)) not in self.entries[code]:
                self.entries[code][form] = Entry(code, call)
                entries = [e for forms in reversed(self.entries.values()) for e in forms.values()]
                self.dispatcher.install([entry.address for entry in entries], entries)
        return code.run(call, results)

    def _find(self, call: Call) -> tuple[Specialization, list[Array]] | None:
        for code in reversed(self.entries):
            fits = code.has_types(call.arguments) and code.trace.captures.current()
            if fits and (results := code.allocate(call.arguments)) is not None:
                return code, results
        return None

    def _compile(self, call: Call) -> tuple[Specialization, list[Array]]:
        if not self.cpu.runs_here:
            raise Error(
                f"{place_of(self.function)}: code for {self.cpu.name} needs arrays on a GPU\n"
                "Pass CuPy, PyTorch or JAX arrays there, or leave target= out."
            )
        most = most_threads(self.threads)
        code = Specialization(
            call, self.cpu, "kernel", self.settings, frozen=False, most_threads=most
        )
        self_check(code, call)
        results = code.allocate(call.arguments)
        assert results is not None, "a trace's guards hold for its own arguments"
        self.entries[code] = {}
        if len(self.entries) > MOST_SPECIALIZATIONS:
            del self.entries[next(iter(self.entries))]
        return code, results


if TYPE_CHECKING:

    class Member(Generic[P, Rest, R]):
        """A class's jitted attribute. A type checker cannot tell if its first argument is bound."""

        __wrapped__: Callable[P, R]

        @overload
        def __call__(self, /, *args: Rest.args, **kwargs: Rest.kwargs) -> R: ...
        @overload
        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R: ...
        @overload
        def __call__(self, /, *args: Any, out: object, **kwargs: Any) -> R: ...
        def __call__(self, /, *args: Any, **kwargs: Any) -> R: ...


class Jitted(functools.partial[R], Generic[P, R]):
    """A compiled function. As a `partial`, it reaches machine code with no Python frame between."""

    __slots__ = ("compiler",)
    compiler: Compiler
    __name__: str
    __wrapped__: Callable[P, R]

    @classmethod
    def of(cls, compiler: Compiler) -> Self:
        self = cls(compiler.dispatcher.function)
        self.compiler = compiler
        functools.update_wrapper(self, compiler.function)
        return self

    if TYPE_CHECKING:
        # No type adds a keyword to `P`, so the other arguments of a call with `out=` go unchecked.
        @overload
        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R: ...
        @overload
        def __call__(self, /, *args: Any, out: object, **kwargs: Any) -> R: ...
        def __call__(self, /, *args: Any, **kwargs: Any) -> R: ...

    def __get__(
        self: Jitted[Concatenate[Any, Rest], R], instance: object, owner: type | None = None
    ) -> Member[P, Rest, R]:
        return cast("Member[P, Rest, R]", self if instance is None else MethodType(self, instance))

    def __repr__(self) -> str:
        return f"<lanefold.jit {name_of(self.__wrapped__)} for {self.compiler.settings.target}>"

    @property
    def func(self) -> Callable[..., R]:
        return pickling.Callee(self)

    @property
    def _twin(self) -> FunctionType:
        with compiling:
            function = cast(FunctionType, self.__wrapped__)
            self.compiler.twin = pickling.twin_of(function, self.compiler.twin)
            return self.compiler.twin

    def __reduce__(self) -> Any:
        function = self.__wrapped__
        if pickling.found(self) is self:  # It has taken the function's name, as a decorator does.
            if not isinstance(function, FunctionType):
                return function.__qualname__
            function = self._twin
        return _unpickled, (function, self.compiler.settings, self.compiler.threads)


def _jitted(function: Callable[P, R], settings: Settings, threads: int | None) -> Jitted[P, R]:
    with compiling, collected_seldom():
        return Jitted.of(Compiler(function, settings, threads))


_jitted_once = functools.lru_cache(_jitted)  # A pool sends the function again with each task.


def _unpickled(function: Callable[..., R], settings: Settings, threads: int | None) -> object:
    name = getattr(function, "__qualname__", "")
    own_name = name.removesuffix(f".{pickling.TWIN}")
    if pickling.found(function) is function:
        with compiling:
            if own_name != name:
                return pickling.found(function, own_name)
            return _jitted_once(function, settings, threads)
    if own_name != name:
        function.__qualname__ = own_name
    jitted = _jitted(function, settings, threads)
    jitted.compiler.loans = pickling.Loans(function, _jitted, settings, threads)
    return jitted


def settings_of(
    function: Callable[..., Any], target: str | None, fastmath: bool | None, options: Given
) -> tuple[Callable[..., Any], Settings]:
    """The undecorated function, and each setting as given, or else as it was decorated."""
    old = Settings(targets.NATIVE, False, parse(None))
    if isinstance(function, Jitted):
        old, function = function.compiler.settings, function.__wrapped__
    return function, Settings(
        old.target if target is None else target,
        old.fastmath if fastmath is None else bool(fastmath),
        frozenset((dict(old.options) | dict(parse(options))).items()),
    )


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    target: str = ...,
    threads: int | None = ...,
    fastmath: bool = ...,
    options: Given = ...,
) -> Jitted[P, R]: ...
@overload
def jit(
    *, target: str = ..., threads: int | None = ..., fastmath: bool = ..., options: Given = ...
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(
    function: Callable[P, R] | None = None,
    /,
    *,
    target: str = targets.NATIVE,
    threads: int | None = None,
    fastmath: bool = False,
    options: Given = None,
) -> Jitted[P, R] | Callable[[Callable[P, R]], Jitted[P, R]]:
    """Compiles a NumPy function, when it is called, to machine code that gives the same bits.

    The result also takes `out=`: an array, or a tuple of them, of the results' shapes and dtypes.

    Given arrays on a CUDA device, it runs there, and returns arrays of the same library.

    `target` is a CPU or an NVIDIA GPU whose code this machine can run. `threads` is the most
    threads that a call may use: by default, one for each core. `fastmath` allows float results to
    differ from NumPy's.
    `options` override the target's lowerings: `["lower_sub", "no-lower_ffma"]`, or a dict of bools.
    """
    is_count = isinstance(threads, numbers.Integral) and not isinstance(threads, bool)
    if threads is not None and not (is_count and threads >= 1):
        raise Error(f"threads must be a positive integer or None, not {threads!r}")
    overrides = parse(options)
    decorator: Callable[..., Any] = functools.partial(
        jit, target=target, threads=threads, fastmath=fastmath, options=dict(overrides)
    )
    if function is None:
        return decorator
    if isinstance(function, classmethod | staticmethod):
        return cast("Jitted[P, R]", type(function)(decorator(function.__func__)))
    if isinstance(function, Jitted):
        function = function.__wrapped__
    settings = Settings(target, bool(fastmath), overrides)
    return _jitted(function, settings, threads and int(threads))

"""A function compiled for one kind of arguments, and the general, slow way to call it."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lanefold.llvm import codegen
from lanefold.llvm.cpu import Cpu
from lanefold.loops.freedoms import with_freedoms
from lanefold.loops.layouts import laid_out
from lanefold.loops.plan import Plan
from lanefold.loops.program import Buffer, Scalar
from lanefold.loops.tasks import SHARE
from lanefold.rules.options import Overrides
from lanefold.runtime import threads, variables
from lanefold.runtime.call import Call, place_of, suspending_jit
from lanefold.runtime.export import Status, export, span
from lanefold.runtime.fingerprints import fingerprint
from lanefold.targets.catalog import device_for, kernel_target_for
from lanefold.trace import trace
from lanefold.trace.captures import state_of

if TYPE_CHECKING:
    from lanefold.loops.launches import Launches

Array: TypeAlias = NDArray[Any]
Arguments: TypeAlias = Mapping[str, Any]

MOST_SPECIALIZATIONS = 64  # Of one function; the oldest goes first.

# One compilation at a time: they share tables that are filled on demand, and the GIL anyway.
compiling = threading.RLock()
# A child would have the lock held, and the tables half filled, by a thread that it lacks.
os.register_at_fork(
    before=compiling.acquire, after_in_parent=compiling.release, after_in_child=compiling.release
)


class Settings(NamedTuple):
    """How a user asked for a function to be compiled."""

    target: str
    fastmath: bool
    options: Overrides


class Specialization:
    """The C function `symbol`, or on a GPU its `launches`, for arguments like those of `call`.

    A `frozen` one has captured arrays and unmentioned defaults compiled in, as they are now.
    """

    def __init__(
        self,
        call: Call,
        cpu: Cpu,
        symbol: str,
        settings: Settings,
        *,
        frozen: bool,
        most_threads: int = 1,
    ) -> None:
        self.cpu, self.fastmath, self.frozen = cpu, settings.fastmath, frozen
        with suspending_jit():
            self.trace = trace(call.function, call.arguments, fastmath=self.fastmath)
        program = self.trace.program
        self.program = program = with_freedoms(program) if self.fastmath else program
        self.parameters = {parameter.name: parameter for parameter in program.parameters}
        self.types = {name: type(value) for name, value in call.arguments.items()}
        self.statics = {
            name: fingerprint(value)
            for name, value in call.arguments.items()
            if name not in self.parameters
        }
        examples = {**call.arguments, **self.trace.hidden}
        self.fixed = {
            parameter: _snapshot(examples[name])
            for name, parameter in self.parameters.items()
            if frozen and name not in call.slots
        }
        device, target = device_for(cpu), kernel_target_for(cpu, settings.options)
        if not (frozen or device):
            given = {p: call.arguments[n] for n, p in self.parameters.items() if n in call.slots}
            self.program = program = laid_out(program, given)
        self.plan = Plan(program, target, in_bands=not device)
        self.launches: Launches | None = None
        if device:
            from lanefold.runtime.launcher import device_code  # A CPU need not load it.

            self.launches = device_code(symbol, self.plan, cpu, device, self.fixed)
            module = self.launches.module
        else:
            module = export(symbol, program, self.plan, cpu, self.fixed, most_threads)
        self.object = codegen.standalone(module, cpu, has_libm=not (frozen or device))
        self.llvm = str(module)
        imports = {SHARE: threads.share()} if most_threads > 1 else {}
        self.loaded = codegen.Loaded(self.object, symbol, imports) if cpu.runs_here else None

    def values(self, arguments: Arguments) -> dict[Buffer | Scalar, Any]:
        """The array or number for each of the program's parameters."""
        named = {**self.trace.hidden, **arguments}
        return {parameter: named[name] for name, parameter in self.parameters.items()} | self.fixed

    def is_as_captured(self, arguments: Arguments) -> bool:
        """Whether the undecorated function still reads all that was compiled in."""
        now = {**arguments, **self.trace.hidden}
        return self.trace.captures.current() and all(
            state_of(np.asarray(now[each.name])) == state_of(np.asarray(value))
            for each, value in self.fixed.items()
        )

    def has_types(self, arguments: Arguments) -> bool:
        """Whether all but the sizes and the values of arrays and numbers is as it was compiled."""
        if [*arguments] != [*self.types]:
            return False
        named = {**arguments, **self.trace.hidden}
        return (
            all(type(arguments[name]) is kind for name, kind in self.types.items())
            and all(fingerprint(arguments[name]) == known for name, known in self.statics.items())
            and all(_is_like(parameter, named[name]) for name, parameter in self.parameters.items())
        )

    def allocate(self, arguments: Arguments) -> list[Array] | None:
        """Empty results for arguments of the right types, or None if they fail a guard."""
        program = self.program
        patterns = variables.patterns_of(program.graph, self.values(arguments))
        if not all(variables.values_of(program.guards, patterns)):
            return None
        return _empty(program.results, patterns)

    def execute(self, arguments: Arguments, results: Sequence[Array]) -> Status:
        """Runs the machine code, which the CPU must be able to do."""
        assert self.loaded
        values = self.values(arguments) | dict(zip(self.program.results, results, strict=True))
        operands = [_to_c(key, value) for key, value in values.items() if key not in self.fixed]
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *map(type, operands))
        return Status(prototype(self.loaded.address)(*operands))

    def interpret(
        self, arguments: Arguments, results: Sequence[Array], plan: Plan | None = None
    ) -> Status:
        """Evaluates the selected instructions, or another plan for the same buffers."""
        program = self.program
        values = self.values(arguments) | dict(zip(program.results, results, strict=True))
        patterns = variables.patterns_of(program.graph, values)
        arrays = {key: value for key, value in values.items() if isinstance(key, Buffer)}
        arrays |= zip(program.temporaries, _empty(program.temporaries, patterns), strict=True)
        return Status.OK if (plan or self.plan).evaluate(arrays, patterns) else Status.BAD_VALUE

    def run(self, call: Call, results: Sequence[Array]) -> Any:
        """Fills the results from `allocate`, and returns them as the function does."""
        status = (self.execute if self.loaded else self.interpret)(call.arguments, results)
        if status is Status.NO_MEMORY:
            raise MemoryError(f"{place_of(call.function)}: no memory for intermediate arrays")
        if status is not Status.OK:
            call.fail(status.name)
        scalars = self.trace.scalar_results
        returned = [r[()] if scalar else r for r, scalar in zip(results, scalars, strict=True)]
        return tuple(returned) if self.trace.returns_tuple else returned[0]


def _snapshot(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    value = np.require(value, requirements="A")  # Some targets need whole elements aligned.
    data, start = span(value)
    return np.ndarray(value.shape, value.dtype, data, start, value.strides)


def _is_like(parameter: Buffer | Scalar, value: Any) -> bool:
    if isinstance(parameter, Buffer):
        return bool(value.dtype == parameter.dtype and value.ndim == len(parameter.shape))
    return not isinstance(value, int) or -(2**63) <= value < 2**63


def _empty(buffers: Sequence[Buffer], patterns: Mapping[Any, int]) -> list[Array]:
    extents = iter(variables.values_of([n for buffer in buffers for n in buffer.shape], patterns))
    return [np.empty([next(extents) for _ in buffer.shape], buffer.dtype) for buffer in buffers]


def _to_c(parameter: Buffer | Scalar, value: Any) -> Any:
    if isinstance(parameter, Buffer):
        return ctypes.pointer(
            _Descriptor(value.ctypes.data, value.ctypes.shape, value.ctypes.strides)
        )
    number = np.asarray(value, parameter.dtype)
    number = number.view(np.uint16) if number.dtype == np.float16 else number
    return np.ctypeslib.as_ctypes_type(number.dtype)(number.item())


class _Descriptor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.POINTER(ctypes.c_ssize_t)),
        ("strides", ctypes.POINTER(ctypes.c_ssize_t)),
    )

"""Runs fresh machine code beside NumPy. Our rules are proved, but LLVM's back end is not."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from lanefold.errors import Error
from lanefold.loops.plan import Plan
from lanefold.loops.program import Buffer
from lanefold.runtime import probes, unspecified, variables
from lanefold.runtime.call import Call, place_of
from lanefold.runtime.compare import arrays_of, describe, difference
from lanefold.runtime.export import Status
from lanefold.runtime.specialization import Arguments, Array, Specialization

# Room for several steps of up to 64 elements by 16 rows, and a tail; then less and less. These are
# multiples of 6, since guards often ask for halves and thirds.
_WIDE = (330, 42, 2), (150, 18, 2), (78, 6, 2), (18, 6, 2)
_NARROW = ((6, 3, 2),)
# For a GPU: rows of a few waves, then less. Lengths that differ by _PERIOD are aligned alike.
_WAVES = (1152, 42, 2), (576, 18, 2), (96, 6, 2)
_PERIOD = 96
_FOLDED = ((15000, 2, 2),)  # A GPU reduces so long a row in two rounds.
_MOST_ITERATIONS = 1 << 17

Execute: TypeAlias = Callable[[Arguments, Sequence[Array]], Status]


class _UnusableError(Exception):
    """These values have no right result: an index, or a float that is cast, is out of range."""


def self_check(code: Specialization, call: Call, execute: Execute | None = None) -> None:
    """Raises if the machine code and the undecorated function differ. A GPU's needs `execute`."""
    tame_floats = code.fastmath or unspecified.shows_nan_bits(code.program)
    compared = False
    for arrays in _empty_probes(code, call):
        arguments = {**call.arguments, **arrays}
        results = code.allocate(arguments)
        if results is None:  # A guard wants other strides.
            continue
        for _ in _fillings(arrays, call.arguments, tame_floats):
            try:
                with np.errstate(all="ignore"):
                    fault = _fault(code, call, arguments, results, execute or code.execute)
            except _UnusableError:
                continue
            if fault:
                shapes = ", ".join(f"{name}: {describe(array)}" for name, array in arrays.items())
                raise Error(
                    f"{place_of(call.function)}: code for {code.cpu.name} failed its self-check\n"
                    f"    on {shapes}, {fault}\n"
                    "Unless the function's results vary from call to call, this is a bug in "
                    "lanefold or LLVM. Another target= may avoid it."
                )
            compared = True
            break
    # NumPy raised on every probe. If the kernel does not, the function itself may be at fault.
    results = None if compared or execute else code.allocate(call.arguments)
    if results is not None and code.execute(call.arguments, results) is Status.OK:
        call.in_numpy(call.arguments)


def _empty_probes(code: Specialization, call: Call) -> Iterator[dict[str, Array]]:
    """Arrays for the main loops, for rows shorter than a vector, and for strided rows."""
    program = code.program
    buffers = [p for p in program.parameters if isinstance(p, Buffer) and p.name in call.slots]
    example = variables.patterns_of(program.graph, code.values(call.arguments))

    def search(rooms: Sequence[Sequence[int]]) -> Mapping[Buffer, list[int]] | None:
        for room in rooms:
            found = probes.find_shapes(program, example, buffers, room)
            if found and probes.iterations(program, found) <= _MOST_ITERATIONS:
                return {b: [found[n] for n in variables.extents(program.graph, b)] for b in buffers}
        return None

    def like_the_call(shapes: Mapping[Buffer, Sequence[int]]) -> dict[str, Array]:
        if code.launches:  # The call's arrays only stand in, and the code takes any layout.
            return {b.name: np.empty(shape, b.dtype) for b, shape in shapes.items()}
        return {
            b.name: probes.empty_as(call.arguments[b.name], b, shape) for b, shape in shapes.items()
        }

    wide = like_the_call(search(_WIDE) or {})
    if not wide or code.allocate({**call.arguments, **wide}) is None:
        yield like_the_call({b: call.arguments[b.name].shape for b in buffers})
        return
    yield wide
    if code.launches and (long := search(_WAVES)):
        # Which kernel a GPU runs depends on how rows are aligned: wholly, as in the call, or not.
        first = max(buffers, key=lambda buffer: len(buffer.shape))
        free = [axis for axis, extent in enumerate(first.shape) if extent.constant is None]
        for axis in free[-1:]:
            width = call.arguments[first.name].shape[axis]
            for more in sorted({(n - long[first][axis]) % _PERIOD for n in (0, 1, width)}):
                if shapes := search([(row + more, *rest) for row, *rest in _WAVES]):
                    yield like_the_call(shapes)
        if shapes := search(_FOLDED):
            yield like_the_call(shapes)
    if narrow := search(_NARROW):
        yield like_the_call(narrow)
        yield {b.name: np.empty([*shape, 2], b.dtype)[..., 0] for b, shape in narrow.items()}


def _fillings(arrays: Mapping[str, Array], given: Arguments, tame_floats: bool) -> Iterator[None]:
    """Fills the arrays with edge values, then with small ones, and last with the caller's."""
    source = random.Random(0)
    for limit in (None, 64):
        for array in arrays.values():
            probes.fill(array, source, 1 if tame_floats and array.dtype.kind == "f" else limit)
        yield
    for name, array in arrays.items():
        array[...] = np.resize(given[name].flat[: array.size], array.shape)
    yield


def _fault(
    code: Specialization,
    call: Call,
    arguments: Arguments,
    results: Sequence[Array],
    execute: Execute,
) -> str | None:
    try:
        expected = arrays_of(call.in_numpy(arguments))
    except (IndexError, ValueError, ArithmeticError):
        raise _UnusableError from None
    for result, right in zip(results, expected, strict=True):
        if result.shape == right.shape:
            result[...] = right == 0  # An element that is not written must not be right by luck.
    status = execute(arguments, results)

    def differ(right: Sequence[Array]) -> str | None:
        if status is not Status.OK:
            return f"it stopped with {status.name}, where NumPy raises nothing"
        # Which zero NumPy's minimum picks depends on the CPU.
        return difference(results, right, fastmath=code.fastmath, signed_zeros=False)

    fault = differ(expected)
    if not fault or not (code.fastmath or unspecified.casts_floats(code.program)):
        return fault
    # NumPy may have no one answer here. The selected instructions do, unless a cast overflows.
    plan = Plan(unspecified.with_casts_checked(code.program), code.plan.target)
    meant = [np.empty_like(result) for result in results]
    if code.interpret(arguments, meant, plan) is not Status.OK:
        raise _UnusableError
    return fault if differ(meant) else None

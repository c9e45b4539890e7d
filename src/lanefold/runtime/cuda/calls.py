"""A function's calls with device arrays. One like an earlier call only fills in addresses."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from lanefold import targets
from lanefold.errors import UnsupportedError
from lanefold.garbage import collected_seldom
from lanefold.rules.options import NO_OVERRIDES
from lanefold.runtime.call import (
    OUT,
    Call,
    OutError,
    check_outs,
    is_array_like,
    name_of,
    outs_of,
    place_of,
)
from lanefold.runtime.cuda import driver
from lanefold.runtime.cuda.libraries import UnfitError, library_of
from lanefold.runtime.cuda.loaded import Batch, Loaded
from lanefold.runtime.cuda.queue import Queue
from lanefold.runtime.cuda.views import Layout, View, dense, reach, stand_in
from lanefold.runtime.fingerprints import fingerprint
from lanefold.runtime.header import identifier
from lanefold.runtime.residence import is_on_device
from lanefold.runtime.selfcheck import self_check
from lanefold.runtime.specialization import (
    MOST_SPECIALIZATIONS,
    Settings,
    Specialization,
    compiling,
)

Specializer: TypeAlias = Callable[[Call, driver.Gpu], Specialization]
Keywords: TypeAlias = tuple[str, ...]

_MOST_PREPARED = 512  # Of one function; the oldest goes first.
_MIXED = "is on the host, but another array is on a GPU\nMove them to one place."


class _Prepared(NamedTuple):
    """`sources` has, for each of the batch's arrays, its slot in the call or else the table of the
    host's that it is. `tables` are all those, with the layouts that their copies would have."""

    code: Specialization
    batch: Batch
    results: Sequence[Layout]
    sources: Sequence[Any]
    tables: Sequence[tuple[Any, Layout]]

    def is_current(self) -> bool:
        for table, layout in self.tables:
            if (table.dtype, table.shape) != layout[:2]:
                return False
        return self.code.frozen or self.code.trace.captures.current()


def _call(function: Callable[..., Any], values: Sequence[Any], keywords: Keywords) -> Call:
    count = len(values) - len(keywords)
    return Call(function, tuple(values[:count]), dict(zip(keywords, values[count:], strict=True)))


def _stand_ins(operands: Sequence[Any]) -> list[Any]:
    return [stand_in(each.layout) if type(each) is View else each for each in operands]


class _Given:
    """What a caller passed: `count` arguments, and then the arrays of `out`. The first on a device
    decides the `queue`, and so the kind of the results."""

    __slots__ = ("_function", "_slots", "count", "keywords", "queue", "values")

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        outs: Sequence[Any] = (),
    ) -> None:
        self._function, self.keywords = function, tuple(kwargs)
        self.values = values = [*args, *kwargs.values(), *outs]
        self.count = len(values) - len(outs)
        self._slots = [slot for slot, value in enumerate(values) if is_on_device(value)]
        first = values[self._slots[0]]
        library = library_of(first.__class__)
        try:
            self.queue = Queue(library, library.ordinal(first))
        except UnfitError as reason:
            self._refuse(self._slots[0], reason)

    def read(self) -> None:
        """Puts views in the place of the device arrays. The queue must be open."""
        values, view = self.values, self.queue.view
        for slot in self._slots:
            try:
                values[slot] = view(values[slot])
            except UnfitError as reason:
                self._refuse(slot, reason)
        if len(self._slots) < len(values):
            for slot, each in enumerate(values):
                if is_array_like(each):
                    self._refuse(slot, _MIXED)

    def _refuse(self, slot: int, reason: object) -> NoReturn:
        place = place_of(self._function)
        if slot >= self.count:
            raise OutError(f"{place}: {OUT} {reason}") from None
        slots = _call(self._function, [None] * self.count, self.keywords).slots
        name = next(name for name, each in slots.items() if each == slot)
        raise UnsupportedError(f"{place}: argument {name!r} {reason}") from None


def _misfit(result: Layout, out: Any) -> str | None:
    if type(out) is not View:
        return f"must be a device array, not a {type(out).__name__}"
    dtype, shape, strides = out.layout
    if dtype != result.dtype:
        return f"has dtype {dtype}, but the result has {result.dtype}"
    if shape != result.shape:
        return f"has shape {shape}, but the result has {result.shape}"
    repeats = any(n > 1 and not stride for n, stride in zip(shape, strides, strict=True))
    return "is read-only" if out.is_read_only or (repeats and out.layout.size) else None


def _are_apart(outs: Sequence[Any], operands: Sequence[Any]) -> bool:
    """Whether kernels may write straight into `outs`."""
    taken = [each for each in operands if type(each) is View]
    for out in outs:
        if type(out) is not View or out.is_read_only or not out.is_aligned:
            return False
        if any(map(out.overlaps, taken)):
            return False
        taken.append(out)
    return True


class Caller:
    """`specialize` gives code for a call that has stand-ins for its device arrays."""

    def __init__(self, function: Callable[..., Any], specialize: Specializer) -> None:
        self._function, self._specialize = function, specialize
        self._loaded: list[tuple[set[str], Loaded]] = []  # With the arguments that were given.
        self._prepared: dict[tuple[Any, ...], _Prepared] = {}

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any], out: Any) -> Any:
        outs = () if out is None else outs_of(out)
        given = _Given(self._function, args, kwargs, outs)
        with given.queue as queue:
            given.read()
            values, count = given.values, given.count
            views = None if out is None else tuple(values[count:])
            code, results = self.run(queue, values[:count], given.keywords, views)
        for array in outs:
            library_of(array.__class__).written(array)
        returned = outs or [result.owner for result in results]
        return tuple(returned) if code.trace.returns_tuple else returned[0]

    def run(
        self, queue: Queue, operands: list[Any], keywords: Keywords, outs: tuple[Any, ...] | None
    ) -> tuple[Specialization, Sequence[View]]:
        """Queues a call, in which views stand for the device arrays, and gives its results."""
        key: list[Any] = [queue.gpu, keywords]
        for slot, each in enumerate(operands):
            if type(each) is not View:
                key.append(fingerprint(each))
                continue
            if not each.is_aligned:
                operands[slot] = queue.empty(dense(*each.layout[:2]))
                _copy(queue, each, operands[slot])
            key.append(operands[slot].layout)
        direct = outs if outs and _are_apart(outs, operands) else ()
        known = tuple(key), *[out.layout for out in direct]
        prepared = self._prepared.get(known)
        if not (prepared and prepared.is_current()):
            with compiling:
                prepared = self._prepare(queue, operands, keywords, direct)
                self._prepared[known] = prepared
                if len(self._prepared) > _MOST_PREPARED:
                    del self._prepared[next(iter(self._prepared))]
        if outs is not None and not direct:
            check_outs(self._function, prepared.results, outs, _misfit)

        results = direct or [*map(queue.empty, prepared.results)]
        addresses = [
            operands[each].address
            if type(each) is int
            else queue.upload(np.require(each, requirements=["C", "A"])).address
            for each in prepared.sources
        ]
        if status := prepared.batch.run(queue, addresses + [each.address for each in results]):
            values = [queue.download(each) if type(each) is View else each for each in operands]
            _call(self._function, values, keywords).fail(status.name)
        if outs and not direct:
            for pair in zip(results, outs, strict=True):
                _copy(queue, *pair)
        return prepared.code, results

    def _prepare(
        self, queue: Queue, operands: Sequence[Any], keywords: Keywords, outs: tuple[View, ...]
    ) -> _Prepared:
        call = _call(self._function, _stand_ins(operands), keywords)
        loaded, results = self.load(call, queue.gpu)
        code = loaded.code
        if outs:
            check_outs(self._function, results, outs, _misfit)
        named = {**call.arguments, **code.trace.hidden}
        tables = {
            name: (each, dense(each.dtype, each.shape))
            for name, each in named.items()
            if isinstance(each, np.ndarray) and name not in call.slots and not code.frozen
        }
        named |= {name: layout for name, (_, layout) in tables.items()}
        named |= {n: operands[i].layout for n, i in call.slots.items() if type(operands[i]) is View}
        batch = loaded.batch(named, [out.layout for out in outs] or results)
        sources = [tables[name][0] if name in tables else call.slots[name] for name in batch.arrays]
        return _Prepared(code, batch, results, sources, [*tables.values()])

    def load(self, call: Call, gpu: driver.Gpu) -> tuple[Loaded, list[Layout]]:
        """Checked code for the call, and the layouts of its results."""
        for given, loaded in reversed(self._loaded):
            code = loaded.code
            fits = loaded.gpu is gpu and given == set(call.slots) and code.has_types(call.arguments)
            fits = fits and (code.frozen or code.trace.captures.current())
            if fits and (results := loaded.results(call.arguments)) is not None:
                return loaded, results
        with collected_seldom():
            loaded = Loaded(self._specialize(call, gpu), gpu)
            if loaded.code.is_as_captured(call.arguments):
                self_check(loaded.code, call, loaded.execute)
        self._loaded.append((set(call.slots), loaded))
        del self._loaded[:-MOST_SPECIALIZATIONS]
        results = loaded.results(call.arguments)
        assert results is not None, "code fits the call that it is for"
        return loaded, results


def jitted(function: Callable[..., Any], settings: Settings) -> Caller:
    """Code is for the arrays' GPU, unless the target is one."""
    cpu = targets.cpu(settings.target)

    def specialize(call: Call, gpu: driver.Gpu) -> Specialization:
        chosen = cpu if cpu.architecture == gpu.cpu.architecture else gpu.cpu
        gpu.require(chosen)
        return Specialization(call, chosen, identifier(name_of(function)), settings, frozen=False)

    return Caller(function, specialize)


def example_call(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Call, driver.Gpu]:
    """With stand-ins for the device arrays, and their GPU."""
    given = _Given(function, args, kwargs)
    with given.queue as queue:
        given.read()
    return _call(function, _stand_ins(given.values), given.keywords), queue.gpu


def copy(array: Any) -> Any:
    return array.copy()


_COPIER = jitted(copy, Settings(targets.NATIVE, False, NO_OVERRIDES))


def _copy(queue: Queue, source: View, target: View) -> None:
    """Between arrays of any strides and alignment, which do not overlap."""
    layout = source.layout
    if not layout.size:
        return
    if layout == target.layout == dense(*layout[:2]):
        driver.copy(target.address, source.address, reach(layout)[1], queue.stream)
    else:
        size = min(source.alignment, target.alignment)
        _COPIER.run(queue, [source.in_pieces(size)], (), (target.in_pieces(size),))

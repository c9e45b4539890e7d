"""Immutable lazy arrays: each gives the scalar node of its element at an index."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.journal import open_journal
from lanefold.ir.ops import Op, Table
from lanefold.ir.types import Number
from lanefold.loops.program import Buffer, Line, Role
from lanefold.trace.addresses import access, contiguous
from lanefold.trace.boxes import Box, Irregular, Span, Split
from lanefold.trace.context import current, graph, here, refuse, site, sizes
from lanefold.trace.elements import convert, from_memory, memory_type
from lanefold.trace.sizes import ZERO, Index, Shape, Size
from lanefold.trace.windows import Window, broadcasting, picking, resolved

DType: TypeAlias = np.dtype[Any]
Reads: TypeAlias = Sequence[tuple["Field", Index]]

WHOLE_ARRAYS = "Work on whole arrays and slices, not in a Python loop over rows or elements."
_MOST_FIELDS = 50_000


def is_supported(dtype: DType) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative


def check_dtype(dtype: DType) -> None:
    if not is_supported(dtype):
        refuse(
            f"arrays of dtype {dtype} cannot be compiled",
            "Use bool, an integer or float16 to float64, in this machine's byte order.",
        )


class Field:
    """`serial` is above that of each of `sources`. Once stored, a field is read from `memory`."""

    def __init__(self, shape: Shape, dtype: DType, *sources: Field) -> None:
        check_dtype(dtype)
        self.shape, self.dtype, self.sources = shape, dtype, sources
        self.memory: Load | None = None
        self.serial = current().fields = current().fields + 1
        if self.serial > _MOST_FIELDS:
            refuse("the function performs too many operations to compile", WHOLE_ARRAYS)
        if journal := open_journal():
            journal.context, journal.sites[self] = current(), site()

    def reads(self, index: Index, box: Box) -> Reads:
        """The elements that this one is made from. May raise `Split` or `Irregular`."""
        return ()

    def value(self, index: Index, box: Box, operands: list[Node]) -> Node:
        """The element, given those that it reads."""
        return operands[0]


class Uniform(Field):
    def __init__(self, node: Node, dtype: DType) -> None:
        super().__init__((), dtype)
        self.node = node

    def value(self, index: Index, box: Box, operands: list[Node]) -> Node:
        return self.node


class UnwrittenError(UnsupportedError):
    """The result depends on uninitialized memory."""


class Unwritten(Field):
    def __init__(self, shape: Shape, dtype: DType) -> None:
        super().__init__(shape, dtype)
        self.place = here()

    def reads(self, index: Index, box: Box) -> Reads:
        cause = "an element of this empty array is used, but never written"
        raise UnwrittenError(*self.place.error(cause, "Assign all of it, or use np.zeros.").args)


class Load(Field):
    """The buffer may hold the values in a narrower dtype."""

    def __init__(self, buffer: Buffer, shape: Shape, dtype: DType) -> None:
        super().__init__(shape, dtype)
        self.buffer = buffer

    def value(self, index: Index, box: Box, operands: list[Node]) -> Node:
        buffer = self.buffer
        return self.decode(graph().node(ops.LOAD, buffer.element, (), access(buffer, index, box)))

    def decode(self, node: Node) -> Node:
        return convert(from_memory(node, self.buffer.dtype), self.buffer.dtype, self.dtype)


def literal(value: NDArray[Any] | np.generic) -> Node:
    pattern = bool(value) if value.dtype == bool else value.view(f"u{value.itemsize}")
    return graph().const(Number.of(value.dtype).type(), int(pattern))


class Known(Field):
    """Values that are compiled in."""

    def __init__(self, values: NDArray[Any]) -> None:
        super().__init__(tuple(map(Size, values.shape)), values.dtype)
        self.values = values.copy()

    @cached_property
    def _is_uniform(self) -> bool:
        patterns = self.values.view(f"u{self.dtype.itemsize}")
        return bool((patterns == patterns.flat[0]).all())

    @cached_property
    def _load(self) -> Load:
        name, contents = f"constant{self.serial}", self.values.tobytes()
        buffer = contiguous(name, Role.CONSTANT, self.dtype, self.shape, contents=contents)
        return Load(buffer, self.shape, self.dtype)

    def reads(self, index: Index, box: Box) -> Reads:
        if not self._is_uniform:
            box.unroll_for(index, keeping_rows=True)
        return ()

    def value(self, index: Index, box: Box, operands: list[Node]) -> Node:
        index = (ZERO,) * len(index) if self._is_uniform else resolved(index)
        if any(at.terms for at in index):
            return self._load.value(index, box, operands)
        return literal(self.values[tuple([at.offset for at in index])])


class Map(Field):
    """A function of the same element of each operand."""

    def __init__(
        self, function: Callable[..., Node], shape: Shape, dtype: DType, *operands: Field
    ) -> None:
        operands = tuple([broadcast(each, shape) if each.shape else each for each in operands])
        super().__init__(shape, dtype, *operands)
        self.function = function

    def reads(self, index: Index, box: Box) -> Reads:
        return [(source, index if source.shape else ()) for source in self.sources]

    def value(self, index: Index, box: Box, operands: list[Node]) -> Node:
        return self.function(*operands)


class View(Field):
    def __init__(self, source: Field, window: Window) -> None:
        super().__init__(window.shape, source.dtype, source)
        self.window = window

    def reads(self, index: Index, box: Box) -> Reads:
        return [(self.sources[0], self.window.at(index))]


def view(field: Field, window: Window) -> Field:
    if isinstance(field, View):
        window = field.window.then(window)
        field = field.sources[0]
    return field if window.is_whole(field.shape) else View(field, window)


def planes_of(field: Field, extents: dict[int, int]) -> list[Field]:
    """The field at each position of the axes that have these extents."""
    return [
        view(field, picking(field.shape, dict(zip(extents, positions, strict=True))))
        for positions in itertools.product(*map(range, extents.values()))
    ]


def broadcast(field: Field, shape: Shape) -> Field:
    return field if field.shape == shape else view(field, broadcasting(field.shape, shape))


def cast(field: Field, dtype: DType) -> Field:
    old = field.dtype
    if old == dtype:
        return field
    return Map(partial(convert, old=old, new=dtype), field.shape, dtype, field)


class Overwrite(Field):
    """`old`, but `new` at the positions that `spans` gives for some of the axes."""

    def __init__(self, old: Field, spans: dict[int, Span], new: Field) -> None:
        super().__init__(old.shape, old.dtype, old, new)
        self.spans = spans

    def reads(self, index: Index, box: Box) -> Reads:
        old, new = self.sources
        inner = list(index)
        undecided: list[Split | Irregular] = []
        for axis, span in self.spans.items():
            try:
                position = box.locate(index[axis], span)
            except (Split, Irregular) as request:
                undecided.append(request)  # Another axis may still rule the element out.
                continue
            if position is None:
                return [(old, index)]
            inner[axis] = position
        if undecided:
            raise undecided[0]
        return [(new, tuple(inner))]


class Reshape(Field):
    """`groups` pairs runs of this field's axes with runs of the source's of the same size."""

    def __init__(self, source: Field, shape: Shape, groups: list[tuple[range, range]]) -> None:
        super().__init__(shape, source.dtype, source)
        self.groups = groups

    def reads(self, index: Index, box: Box) -> Reads:
        (source,) = self.sources
        inner = [ZERO] * len(source.shape)
        for axes, source_axes in self.groups:
            flat = ZERO
            for axis in axes:
                flat = flat * self.shape[axis] + index[axis]
            for axis in source_axes[:0:-1]:
                flat, inner[axis] = box.divide(flat, source.shape[axis])
            for axis in source_axes[:1]:
                inner[axis] = flat
        return [(source, tuple(inner))]


class Reduction(Field):
    """`source` combined along all but its `kept` axes, starting from `initial`."""

    def __init__(self, source: Field, kept: list[int], combine: Op, initial: Field) -> None:
        super().__init__(tuple([source.shape[axis] for axis in kept]), source.dtype, source)
        self.kept, self.combine, self.initial = kept, combine, initial

    def reads(self, index: Index, box: Box) -> Reads:
        raise Irregular


class Lookup(Field):
    """`table[..., positions, ...]` along `axis`, whose extent is `length`.

    The positions are in range. The table is `Known`, or is put into memory before it is read.
    """

    def __init__(self, table: Field, axis: int, length: int, positions: Field) -> None:
        shape = table.shape[:axis] + positions.shape + table.shape[axis + 1 :]
        super().__init__(shape, table.dtype, positions)
        self.table, self.axis, self.length, self.place = table, axis, length, here()

    def _start(self, index: Index) -> Index:
        after = self.axis + len(self.sources[0].shape)
        return resolved((*index[: self.axis], ZERO, *index[after:]))

    def reads(self, index: Index, box: Box) -> Reads:
        start = self._start(index)
        box.unroll_for(start)
        if any(at.by_loop()[1] for at in start):
            raise self.place.error(
                "an array can index only a table whose other axes are short",
                "Use slices, or index outside the jitted function.",
            )
        (positions,) = self.sources
        return [(positions, index[self.axis : self.axis + len(positions.shape)])]

    def value(self, index: Index, box: Box, operands: list[Node]) -> Node:
        start, source = self._start(index), self.table.memory or self.table
        if isinstance(source, Load):
            table = Table(self.length, source=Line(access(source.buffer, start, box), self.axis))
            return source.decode(graph().node(ops.LOOKUP, source.buffer.element, operands, table))
        assert isinstance(source, Known)
        key: list[int | slice] = [sizes().force(at) for at in start]
        key[self.axis] = slice(self.length)
        table = Table(self.length, entries=source.values[tuple(key)].tobytes())
        element = memory_type(self.dtype)
        return from_memory(graph().node(ops.LOOKUP, element, operands, table), self.dtype)

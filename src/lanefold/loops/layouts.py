"""Restates a program for arrays that lie in memory in another way than row by row.

Loops run along a buffer's last axes, and are fastest where those are dense. So a transposed array
is seen through a view with its axes in the order of memory. One that is mirrored, broadcast or
skips a few elements is seen as dense rows that the program indexes with a step.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from lanefold.ir import ops
from lanefold.ir.graph import Node, transform
from lanefold.loops.geometry import LONGEST_STEP, MOST_CHANNELS, innermost
from lanefold.loops.indexing import Indexing
from lanefold.loops.program import (
    Access,
    Buffer,
    Check,
    Nest,
    Program,
    Role,
    Scalar,
    Subscript,
    reads_of,
)

SMALL = 1 << 14  # Elements. Copying so few costs less than a call would gain by compiling anew.
_FEW_PLANES = 16  # Of a batch. Each band has rows of all of so few, and else some planes whole.
_FEW = 4  # Channels. So few are unrolled in code that is compiled for them.


class Layout(NamedTuple):
    """The axes from the outermost on, and the strides of the last one or two, in elements."""

    order: tuple[int, ...]
    pitches: tuple[int, ...] = ()

    @property
    def is_turned(self) -> bool:
        return list(self.order) != sorted(self.order)


def _memory_order(array: NDArray[Any]) -> tuple[int, ...]:
    """Axes that do not move keep their places."""
    moving = [a for a in range(array.ndim) if array.shape[a] > 1 and array.strides[a]]
    inwards = iter(sorted(moving, key=lambda axis: -abs(array.strides[axis])))
    return tuple([next(inwards) if axis in moving else axis for axis in range(array.ndim)])


def _inner(buffer: Buffer, order: Sequence[int]) -> Sequence[int]:
    """The axis of pixels, and that of channels if there is one."""
    channels = buffer.shape[order[-1]].constant or 0
    return order[-2:] if 0 < channels <= MOST_CHANNELS else order[-1:]


def _dense(buffer: Buffer, inner: Sequence[int]) -> tuple[int, ...]:
    return (buffer.shape[inner[-1]].attr, 1) if len(inner) == 2 else (1,)


def _is_near(pitch: float) -> bool:
    return pitch == int(pitch) and abs(pitch) <= MOST_CHANNELS


def layout_of(array: NDArray[Any], buffer: Buffer) -> Layout:
    """It has no pitches if the array is small, or if they would not help."""
    if array.size < SMALL:
        return Layout(tuple(range(array.ndim)))
    *outer, last = _memory_order(array)
    is_short = buffer.shape[last].constant is None and array.shape[last] <= LONGEST_STEP
    order = (last, *outer) if is_short and last != array.ndim - 1 else (*outer, last)
    inner = _inner(buffer, order)
    if buffer.shape[inner[0]].constant is not None:  # No loop runs along it.
        return Layout(order)
    pitches = [
        array.strides[axis] / array.itemsize if array.shape[axis] > 1 else dense
        for axis, dense in zip(inner, _dense(buffer, inner), strict=True)
    ]
    return Layout(order, tuple(map(int, pitches)) if all(map(_is_near, pitches)) else ())


def has_odd_pitches(buffer: Buffer, layout: Layout) -> bool:
    return layout.pitches not in ((), _dense(buffer, _inner(buffer, layout.order)))


def _steps_through(buffer: Buffer, layout: Layout) -> bool:
    """Whether the program then needs exactly these pitches."""
    return has_odd_pitches(buffer, layout) and abs(layout.pitches[0]) <= LONGEST_STEP


class _Views:
    def __init__(self, program: Program) -> None:
        self.index = Indexing(program.graph)
        self.views: dict[Buffer, tuple[Buffer, Layout]] = {}
        self.guards = list(program.guards)
        self.examples: dict[Node, int] = {}  # Of the arguments' extents.

    def add(self, buffer: Buffer, layout: Layout) -> None:
        order, pitches = layout if _steps_through(buffer, layout) else (layout.order, ())
        if not (pitches or layout.is_turned):
            return
        index, outer = self.index, order[: len(order) - len(pitches)]
        shape, strides = ([each[axis] for axis in outer] for each in (buffer.shape, buffer.strides))
        if pitches:
            shape.append(index.product(buffer.shape[order[len(outer)]], abs(pitches[0])))
            strides.append(index.node(buffer.dtype.itemsize))
        if buffer.role is Role.TEMPORARY:
            size = buffer.dtype.itemsize
            strides = [index.product(index.volume(shape[a + 1 :]), size) for a in range(len(shape))]
        base = None if buffer.role is Role.TEMPORARY else buffer
        view = replace(buffer, shape=tuple(shape), strides=tuple(strides), base=base)
        self.views[buffer] = view, Layout(order, pitches)

    def guard(self, buffer: Buffer, layout: Layout, example: NDArray[Any]) -> Node:
        """For other pitches the code would be wrong, or on a large array slow. So it would be for
        channels where the example has a long row."""
        index, size, inner = self.index, buffer.dtype.itemsize, _inner(buffer, layout.order)
        if layout.pitches or example.size < SMALL:
            pitches = zip(inner, layout.pitches or _dense(buffer, inner), strict=True)
            fits = {a: index.apply(ops.EQ, buffer.strides[a], pitch * size) for a, pitch in pitches}
        else:
            far = [a for a, stride in enumerate(example.strides) if not _is_near(stride / size)]
            fits = {axis: self._is_far(buffer.strides[axis], size) for axis in far}
        is_right = index.all(
            index.apply(ops.OR, each, index.apply(ops.ULE, buffer.shape[axis], 1))
            for axis, each in fits.items()
        )
        has_rows = index.apply(ops.ULT, _FEW, buffer.shape[-1])
        suits = index.all([is_right, has_rows] if example.shape[-1] > _FEW else [is_right])
        needed = [is_right] if _steps_through(buffer, layout) else []
        return index.all([*needed, self._if_large(buffer, suits)])

    def _is_far(self, stride: Node, size: int) -> Node:
        index, reach = self.index, MOST_CHANNELS * size
        is_beyond = index.apply(ops.ULT, 2 * reach, index.sum(stride, reach))
        is_between = index.apply(ops.ULT, 0, index.apply(ops.AND, stride, size - 1))
        return index.apply(ops.OR, is_beyond, is_between)

    def rows_first(self, buffer: Buffer, order: Sequence[int]) -> Layout:
        """Bands cut a temporary's first axis, so a few planes lie row by row, not one by one."""
        index, long = self.index, [axis for axis in order if buffer.shape[axis].constant is None]
        if buffer.role is not Role.TEMPORARY or len(long) < 2:
            return Layout(tuple(order))
        while len(long) > 2 and (planes := buffer.shape[long[0]]) in self.examples:
            are_few = self.examples[planes] <= _FEW_PLANES
            bounds = (planes, _FEW_PLANES + 1) if are_few else (_FEW_PLANES, planes)
            self.guards.append(self._if_large(buffer, index.apply(ops.ULT, *bounds)))
            if not are_few:
                break
            del long[0]
        return Layout((long[0], *(axis for axis in order if axis != long[0])))

    def _if_large(self, buffer: Buffer, condition: Node) -> Node:
        is_small = self.index.apply(ops.ULT, self.index.volume(buffer.shape), SMALL)
        return self.index.apply(ops.OR, is_small, condition)

    def access(self, access: Access) -> Access:
        if access.buffer not in self.views:
            return access
        index, (view, (order, pitches)) = self.index, self.views[access.buffer]
        subscripts = [access.subscripts[axis] for axis in order]
        if pitches:
            inner = list(zip(subscripts[-len(pitches) :], pitches, strict=True))
            steps = Counter[int]()
            for each, pitch in inner:
                steps.update({loop: step * pitch for loop, step in each.steps})
            bases = [index.product(each.base, pitch) for each, pitch in inner if each.base]
            subscripts[-len(pitches) :] = [
                Subscript(
                    sum(each.offset * pitch for each, pitch in inner),
                    tuple(sorted(item for item in steps.items() if item[1])),
                    index.sum(*bases) if bases else None,
                )
            ]
        return Access(view, tuple(subscripts))

    def step(self, step: Nest | Check) -> Nest | Check:
        def moved(node: Node) -> Node:
            is_load = node.op is ops.LOAD
            return (
                node.graph.node(ops.LOAD, node.type, (), self.access(node.attr))
                if is_load
                else node
            )

        if isinstance(step, Check):
            return replace(step, failed=transform([step.failed], moved)[0])
        values = transform([each.value for each in step.stores], moved)
        stores = [
            each._replace(access=self.access(each.access), value=value)
            for each, value in zip(step.stores, values, strict=True)
        ]
        return replace(step, stores=stores)


def _following(nest: Nest, stored: Access, views: _Views) -> Sequence[int]:
    """The order in which a buffer is best stored: along the loop that most loads run along."""
    loads = [views.access(each) for each in reads_of(nest) if isinstance(each, Access)]
    loop = innermost(range(len(nest.extents)), loads)
    moving = [axis for axis, each in enumerate(stored.subscripts) if each.steps]
    inwards = iter(sorted(moving, key=lambda axis: loop in dict(stored.subscripts[axis].steps)))
    return [next(inwards) if a in moving else a for a in range(len(stored.subscripts))]


def _order_stores(program: Program, views: _Views) -> None:
    is_turned = any(layout.is_turned for _, layout in views.views.values())
    if not (is_turned or program.temporaries):
        return
    stores = [(n, s.access) for n in program.steps if isinstance(n, Nest) for s in n.stores]
    reads = [each for step in program.steps for each in reads_of(step)]
    # A table, or a view in another shape, needs a temporary as it is.
    settled = {each.buffer.base for each in reads if isinstance(each, Access)}
    settled |= {access.buffer.base for _, access in stores}
    for table in (each.start.buffer for each in reads if not isinstance(each, Access)):
        settled |= {table, table.base}
    for nest, access in stores:
        buffer, subscripts = access
        if buffer not in settled and sum(bool(each.steps) for each in subscripts) > 1:
            settled.add(buffer)
            order = _following(nest, access, views) if is_turned else range(len(subscripts))
            views.add(buffer, views.rows_first(buffer, order))


def laid_out(program: Program, examples: Mapping[Buffer | Scalar, Any]) -> Program:
    """For arguments that lie in memory as the `examples` do."""
    views = _Views(program)
    for buffer, array in examples.items():
        if isinstance(buffer, Buffer) and array.ndim:
            layout = layout_of(array, buffer)
            views.add(buffer, layout)
            views.guards.append(views.guard(buffer, layout, array))
            views.examples |= zip(buffer.shape, array.shape, strict=True)
    _order_stores(program, views)
    if not views.views:
        return replace(program, guards=views.guards)
    temporaries = [views.views.get(each, (each,))[0] for each in program.temporaries]
    steps = [*map(views.step, program.steps)]
    return replace(program, temporaries=temporaries, guards=views.guards, steps=steps)

"""Restates a program for arrays that lie in memory in another way than row by row.

Loops run along a buffer's last axes, and are fastest where those are dense. So a transposed array
is seen through a view with its axes in the order of memory. One that is mirrored, or skips a few
elements, is seen as dense rows that the program indexes with a step.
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
    is_near = all(each == int(each) and 0 < abs(each) <= MOST_CHANNELS for each in pitches)
    return Layout(order, tuple(map(int, pitches)) if is_near else ())


def steps_through(buffer: Buffer, layout: Layout) -> bool:
    """Whether the program then needs exactly these pitches."""
    pitches = layout.pitches
    is_short = bool(pitches) and abs(pitches[0]) <= LONGEST_STEP
    return is_short and pitches != _dense(buffer, _inner(buffer, layout.order))


class _Views:
    def __init__(self, program: Program) -> None:
        self.index = Indexing(program.graph)
        self.views: dict[Buffer, tuple[Buffer, Layout]] = {}

    def add(self, buffer: Buffer, layout: Layout) -> None:
        order, pitches = layout if steps_through(buffer, layout) else (layout.order, ())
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

    def guard(self, buffer: Buffer, layout: Layout) -> Node:
        """For other pitches the code would be wrong, or on a large array slow."""
        index, inner = self.index, _inner(buffer, layout.order)
        is_right = index.all(
            index.apply(
                ops.OR,
                index.apply(ops.EQ, buffer.strides[axis], pitch * buffer.dtype.itemsize),
                index.apply(ops.ULE, buffer.shape[axis], 1),
            )
            for axis, pitch in zip(inner, layout.pitches or _dense(buffer, inner), strict=True)
        )
        if steps_through(buffer, layout):
            return is_right
        is_small = index.apply(ops.ULT, index.volume(buffer.shape), SMALL)
        return index.apply(ops.OR, is_small, is_right)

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


def _following(nest: Nest, stored: Access, views: _Views) -> Layout:
    """The order in which a buffer is best stored: along the loop that most loads run along."""
    loads = [views.access(each) for each in reads_of(nest) if isinstance(each, Access)]
    loop = innermost(range(len(nest.extents)), loads)
    moving = [axis for axis, each in enumerate(stored.subscripts) if each.steps]
    inwards = iter(sorted(moving, key=lambda axis: loop in dict(stored.subscripts[axis].steps)))
    return Layout(
        tuple([next(inwards) if a in moving else a for a in range(len(stored.subscripts))])
    )


def laid_out(program: Program, examples: Mapping[Buffer | Scalar, Any]) -> Program:
    """For arguments that lie in memory as the `examples` do."""
    views, guards = _Views(program), list(program.guards)
    for buffer, array in examples.items():
        if isinstance(buffer, Buffer) and array.ndim:
            layout = layout_of(array, buffer)
            views.add(buffer, layout)
            guards += [views.guard(buffer, layout)] * bool(layout.pitches or array.size < SMALL)
    if not views.views:
        return replace(program, guards=guards)
    if any(layout.is_turned for _, layout in views.views.values()):
        # A table, or a view in another shape, needs a temporary as it is.
        reads = [each for step in program.steps for each in reads_of(step)]
        starts = [each if isinstance(each, Access) else each.start for each in reads]
        settled = {each.buffer.base for each in starts}
        settled |= {each.start.buffer for each in reads if not isinstance(each, Access)}
        nests = [step for step in program.steps if isinstance(step, Nest)]
        for nest in nests:
            for access, _, _ in nest.stores:
                if (
                    access.buffer not in settled
                    and sum(bool(s.steps) for s in access.subscripts) > 1
                ):
                    settled.add(access.buffer)
                    views.add(access.buffer, _following(nest, access, views))
    temporaries = [views.views.get(each, (each,))[0] for each in program.temporaries]
    steps = [*map(views.step, program.steps)]
    return replace(program, temporaries=temporaries, guards=guards, steps=steps)

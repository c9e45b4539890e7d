"""Buffers and their elements, in the terms of a program."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanefold.ir import ops
from lanefold.loops.program import Access, Buffer, Role, Stride, Subscript
from lanefold.trace.boxes import Box
from lanefold.trace.context import current, graph, sizes
from lanefold.trace.sizes import I64, Index, Shape, Size, product


def strided(name: str, role: Role, dtype: np.dtype[Any], shape: Shape) -> Buffer:
    """An array of the caller's."""
    strides = [graph().variable(I64, Stride(name, axis)) for axis in range(len(shape))]
    return Buffer(name, role, dtype, tuple(map(sizes().node, shape)), tuple(strides))


def contiguous(name: str, role: Role, dtype: np.dtype[Any], shape: Shape, **rest: Any) -> Buffer:
    strides = [product(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
    node = sizes().node
    return Buffer(name, role, dtype, tuple(map(node, shape)), tuple(map(node, strides)), **rest)


def access(buffer: Buffer, index: Index, box: Box) -> Access:
    """A loop whose step is a run-time value gets an axis of its own, in a view."""
    subscripts, loops, shape, strides = [], [], [], []
    for at, stride in zip(index, buffer.strides, strict=True):
        (offset, terms), steps = sizes().resolve(at).by_loop()
        fixed = sorted((loop, step.offset) for loop, step in steps.items() if not step.terms)
        base = sizes().node(Size(0, terms)) if terms else None
        subscripts.append(Subscript(offset, tuple(fixed), base))
        for loop, step in sorted(steps.items()):
            if step.terms:
                loops.append(Subscript(0, ((loop, 1),)))
                shape.append(sizes().node(box.extents[loop]))
                strides.append(graph().apply(ops.MUL, sizes().node(step), stride))
    if loops:
        layout = (*shape, *buffer.shape), (*strides, *buffer.strides)
        name = f"{buffer}_view{len(current().views)}"
        view = Buffer(name, Role.VIEW, buffer.dtype, *layout, base=buffer.base or buffer)
        buffer = current().views.setdefault((buffer, layout), view)
    return Access(buffer, (*loops, *subscripts))

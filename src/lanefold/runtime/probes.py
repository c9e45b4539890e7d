"""Small arguments, full of edge values, that satisfy a program's guards."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Node, walk
from lanefold.loops import layouts
from lanefold.loops.geometry import MOST_CHANNELS
from lanefold.loops.program import Buffer, Program
from lanefold.runtime import variables

_LONGEST = 1 << 14  # Extents are sought below this.


def find_shapes(
    program: Program, example: Mapping[Node, int], buffers: Sequence[Buffer], room: Sequence[int]
) -> dict[Node, int] | None:
    """The variables of `example`, with new extents for `buffers`, or None if we find none.

    Each extent in turn exceeds the least that the guards allow by about `room`: its first item for
    an array's last free axis, the next for the axis before, and the last for all others.
    """
    graph = program.graph
    strides = {node for buffer in buffers for node in variables.strides(graph, buffer)}
    unknown = {node for buffer in buffers for node in variables.extents(graph, buffer)}
    waiting = {
        guard: leaves & unknown
        for guard in program.guards
        if not (leaves := {n for n in walk([guard]) if n.op is ops.VARIABLE}) & strides
    }
    chosen = dict(example)
    for buffer in sorted(buffers, key=lambda buffer: -len(buffer.shape)):
        free_axes = 0
        for extent in reversed(variables.extents(graph, buffer)):
            unknown.remove(extent)
            guards = [g for g, needs in waiting.items() if extent in needs and not needs & unknown]
            allowed = _allowed(guards, extent, chosen)
            if not allowed.size:
                return None
            wanted = allowed[0] + room[min(free_axes, len(room) - 1)]
            allowed = allowed[allowed > 0] if allowed.any() else allowed
            chosen[extent] = int(allowed[np.abs(allowed - wanted).argmin()])
            free_axes += buffer.shape[extent.attr.axis].constant is None
    return chosen


def _allowed(guards: Sequence[Node], extent: Node, chosen: Mapping[Node, int]) -> NDArray[np.int64]:
    candidates = np.append(np.arange(_LONGEST), chosen[extent])
    inputs = {node: np.array([bits], np.uint64) for node, bits in chosen.items()}
    holds = np.ones(len(candidates), bool)
    for value in evaluate(guards, {**inputs, extent: candidates}):
        holds &= value.bits[:, 0] != 0
    return candidates[holds]


def iterations(program: Program, patterns: Mapping[Node, int]) -> int:
    """How often the busiest loop body runs."""
    nests = [step.extents for step in program.steps]
    extents = iter(variables.values_of([node for nest in nests for node in nest], patterns))
    return max((math.prod([next(extents) for _ in nest]) for nest in nests), default=0)


def empty_as(example: NDArray[Any], buffer: Buffer, shape: Sequence[int]) -> NDArray[Any]:
    """An array of another shape that code for the example takes, and takes in the same way."""
    order, pitches = layout = layouts.layout_of(example, buffer)
    if not buffer.shape or not layouts.has_odd_pitches(buffer, layout):
        is_dense = pitches or example.size < layouts.SMALL or example.transpose(order).flags["C"]
        spread = [*(shape[axis] for axis in order), 1 if is_dense else MOST_CHANNELS + 1]
        return np.empty(spread, buffer.dtype)[..., 0].transpose(np.argsort(order))
    inner, outer = order[-len(pitches) :], order[: -len(pitches)]
    reach = sum(abs(pitch) * shape[axis] for axis, pitch in zip(inner, pitches, strict=True))
    rows = np.empty([*(shape[axis] for axis in outer), 2 * reach + 1], buffer.dtype)[..., reach:]
    strides = [*rows.strides[:-1], *(pitch * rows.itemsize for pitch in pitches)]
    return as_strided(rows, shape, [strides[order.index(axis)] for axis in range(len(shape))])


def fill(array: NDArray[Any], source: random.Random, limit: int | None) -> None:
    """Mixes random and edge values. With a `limit`, integers lie below it and floats in [0, 1]."""
    dtype, count = array.dtype, min(array.size, 1 << 16)

    def noise(kind: Any) -> NDArray[Any]:
        return np.frombuffer(source.randbytes(count * np.dtype(kind).itemsize), kind)

    edges: list[Any]
    if dtype.kind == "b":
        values, edges = noise(np.uint8) < 128, [False, True]
    elif dtype.kind == "f" and limit:
        values, edges = noise(np.uint32) / 2**32, [0, 0.25, 0.5, 1]
    elif dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, 0.5, 1, 1.5, 2.5, 255, 256, info.max, np.inf]
        values = noise(np.int32) * 0.5 ** (17 + noise(np.uint8) % 20)
        edges = [*sizes, *(-float(size) for size in sizes), np.nan]
    elif limit:
        values, edges = noise(np.uint8) % limit, [0, limit - 1]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = noise(dtype)
        edges = [low, high, low, high, low + 1, high - 1, high // 2, high // 2 + 1, 0, 1]
        edges += [-1] * (low < 0)

    picks = noise(np.uint8)
    # A stencil reaches the top of its range only where its whole window does, so the first
    # elements all take the second edge, which for integers is the highest.
    picks = np.where(np.arange(count) < count // 5, 1, picks)
    with np.errstate(under="ignore"):
        values = values.astype(dtype)
    mixed = np.where(picks < 96, np.array(edges, dtype)[picks % len(edges)], values)
    array[...] = np.resize(mixed, array.shape)

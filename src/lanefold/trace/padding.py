"""`np.pad`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lanefold.trace.arrays import Array, implements
from lanefold.trace.context import refuse
from lanefold.trace.operands import as_array, assigned, axis_of, reveal
from lanefold.trace.shapes import along


def _margin(a: Any, axis: int, width: int, mode: str, fill: Any) -> Any:
    """What goes before the start of an axis."""
    shape, extent = (*a.shape[:axis], width, *a.shape[axis + 1 :]), a.shape[axis]
    if mode == "constant":
        return np.broadcast_to(Array.of(assigned(fill, a.dtype)), shape)
    if not extent:
        raise ValueError("an empty axis can be padded only with a constant")
    if mode == "edge" or extent == 1:
        return np.broadcast_to(along(a, axis, 1), shape)
    # The margin goes over the array as often as it needs to, and turns at each end unless it wraps.
    parts: list[Any] = []
    skipped = int(mode == "reflect")
    while width:
        a = a if mode == "wrap" else np.flip(a, axis)
        taken = min(width, extent - skipped)
        parts.insert(0, along(a, axis, extent - skipped - taken, extent - skipped))
        width -= taken
    return np.concatenate(parts, axis)


@implements("pad")
def _pad(
    array: Any,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    reflect_type: str = "even",
) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap") or reflect_type != "even":
        refuse(
            f"np.pad in mode {mode!r} cannot be compiled",
            "Use constant, edge or wrap, or reflect or symmetric with the even reflect_type.",
        )
    a: Any = as_array(array)
    if isinstance(pad_width, dict):
        by_axis = {axis_of(axis, a.ndim): reveal(width) for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(a.ndim)]
    widths = np.broadcast_to(np.asarray(reveal(pad_width)), (a.ndim, 2))
    if (widths < 0).any():
        raise ValueError("a width is negative")
    fills = np.broadcast_to(as_array(constant_values), (a.ndim, 2))
    for axis in range(a.ndim):
        before, after = (
            [_margin(source, axis, operator.index(width), mode, fill)] if width else []
            for source, width, fill in zip(
                (a, np.flip(a, axis)), widths[axis], fills[axis], strict=True
            )
        )
        a = np.concatenate([*before, a, *[np.flip(margin, axis) for margin in after]], axis)
    return a if a.ndim else a[...].copy()

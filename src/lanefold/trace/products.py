"""Sums of products: of matrices and tensors, and convolutions."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from lanefold.trace.arrays import Array, implements
from lanefold.trace.context import need_fastmath, sizes
from lanefold.trace.fields import cast, view
from lanefold.trace.operands import as_array, axes_of, items, reveal
from lanefold.trace.reductions import MOST_TERMS, combine
from lanefold.trace.sizes import Size
from lanefold.trace.ufuncs import binary, deliver
from lanefold.trace.windows import permuting


def _contract(
    arrays: Sequence[Array], labels: Sequence[Sequence[Hashable]], output: Sequence[Hashable]
) -> Array:
    """The product of the arrays, whose axes have labels, summed over those not in `output`."""
    dtype = np.result_type(*[array.dtype for array in arrays])
    order = list(dict.fromkeys(itertools.chain(*labels)))
    summed = [label for label in order if label not in output]
    if dtype.kind == "f" and summed:
        need_fastmath("a product of float matrices or vectors")
    factors = []
    extents: dict[Hashable, Size] = {}
    for array, own in zip(arrays, labels, strict=True):
        for label, extent in zip(own, array.extents, strict=True):
            if label in summed and not sizes().equal(extents.setdefault(label, extent), extent):
                raise ValueError("the axes that are summed over differ in length")
        axes = [own.index(label) if label in own else None for label in order]
        factors.append(view(cast(array.read(), dtype), permuting(array.extents, axes)))
    total = reduce(partial(binary, "multiply"), factors)
    if summed:
        total = combine(np.add, total, [order.index(label) for label in summed])
    left = [label for label in order if label in output]
    return Array.result(view(total, permuting(total.shape, map(left.index, output))))


@implements("matmul")
def _matmul(a: Any, b: Any, out: Any = None) -> Array:
    a, b = as_array(a), as_array(b)
    rows, columns = ["row"] * (a.ndim > 1), ["column"] * (b.ndim > 1)
    batches = [range(2 - ndim, 0) for ndim in (a.ndim, b.ndim, max(a.ndim, b.ndim))]
    labels = [[*batches[0], *rows, "sum"], [*batches[1], "sum", *columns]]
    result = _contract([a, b], labels, [*batches[2], *rows, *columns])
    return deliver(result.read(), out[0] if isinstance(out, tuple) else out)


@implements("tensordot")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b, axes = as_array(a), as_array(b), reveal(axes)
    ours, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(items, axes)
    pairs = dict(zip(axes_of(theirs, b.ndim), axes_of(ours, a.ndim), strict=True))
    labels = [list(range(a.ndim)), [pairs.get(axis, a.ndim + axis) for axis in range(b.ndim)]]
    output = [label for label in labels[0] + labels[1] if label not in pairs.values()]
    return Array.of(_contract([a, b], labels, output).read())


@implements("dot .dot")
def _dot(a: Any, b: Any) -> Array:
    a, b = as_array(a), as_array(b)
    if not (a.ndim and b.ndim) and "f" in (a.dtype.kind, b.dtype.kind):
        need_fastmath("np.dot of floats")
    axes = (-1, max(b.ndim - 2, 0)) if a.ndim and b.ndim else 0
    return Array.result(_tensordot(a, b, axes).read())


@implements("outer")
def _outer(a: Any, b: Any) -> Any:
    return as_array(a).ravel()[:, None] * as_array(b).ravel()


@implements("kron")
def _kron(a: Any, b: Any) -> Any:
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = (np.expand_dims(as_array(x), tuple(range(ndim - np.ndim(x)))) for x in (a, b))
    odd, even = (tuple(range(first, 2 * ndim, 2)) for first in (1, 0))
    blocks = np.expand_dims(a, odd) * np.expand_dims(b, even)
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


@implements("einsum")
def _einsum(subscripts: str, *operands: Any) -> Any:
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    arrays, terms = list(map(as_array, operands)), inputs.split(",")

    def parse(term: str, unnamed: int) -> list[Hashable]:
        before, dots, after = term.partition("...")
        return [*before, *range(-unnamed if dots else 0, 0), *after]

    spare = [a.ndim - len(term.replace(".", "")) for a, term in zip(arrays, terms, strict=True)]
    labels = list(map(parse, terms, spare))
    if len(arrays) < 2 or any(len(set(own)) < len(own) for own in labels):
        return NotImplemented
    if any(array.dtype.kind == "f" for array in arrays):
        need_fastmath("np.einsum of floats")
    if not arrow:
        result = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    return _contract(arrays, labels, parse(result, max(spare)))


@implements("correlate")
def _correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = as_array(a), as_array(v)
    if a.ndim != 1 or v.ndim != 1:
        return NotImplemented
    if a.shape[0] < v.shape[0]:  # As in NumPy, the shorter one gives the taps.
        swapped = _correlate(v, a, mode)
        return swapped if swapped is NotImplemented else swapped[::-1]
    if not len(v):
        raise ValueError("cannot correlate an empty array")
    if len(v) > MOST_TERMS:
        return NotImplemented
    spare = len(v) - 1
    margins: dict[str, Any] = {"valid": 0, "same": (spare - spare // 2, spare // 2), "full": spare}
    padded = np.pad(a, margins[mode])
    windows = [padded[tap : tap - spare or None] for tap in range(len(v))]
    dtype = np.result_type(a.dtype, v.dtype)
    if dtype.kind == "f":
        need_fastmath("a convolution of floats")
    return reduce(
        np.add, [window.astype(dtype) * tap for window, tap in zip(windows, v, strict=True)]
    )


@implements("convolve")
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = as_array(a), as_array(v)
    signal, taps = (v, a) if a.size < v.size else (a, v)
    return _correlate(signal, taps[::-1], mode)

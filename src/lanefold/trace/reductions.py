"""Reductions and products. A short axis is written out; a long one becomes a loop."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from lanefold.ir import ops
from lanefold.ir.ops import Op
from lanefold.trace.arrays import Array, implements
from lanefold.trace.boxes import CHANNELS, SHORT
from lanefold.trace.context import need_fastmath, refuse, sizes
from lanefold.trace.fields import DType, Field, Reduction, broadcast, cast, view
from lanefold.trace.numbers import integer
from lanefold.trace.operands import BOOL, INT64, as_array, axes_of, dtype_of, items, number, reveal
from lanefold.trace.sizes import ONE, Size, product
from lanefold.trace.ufuncs import binary, choose, deliver
from lanefold.trace.windows import permuting, picking

_MOST_TERMS = 128
# NumPy combines floats from left to right along one axis up to this long, in any memory order.
_IN_ORDER = {"add": 7, "multiply": 7, "minimum": 4, "maximum": 4}

_COMBINE: dict[str, dict[str, Op]] = {
    "add": {"b": ops.OR, "u": ops.ADD, "i": ops.ADD, "f": ops.FADD},
    "multiply": {"b": ops.AND},
    "minimum": {"b": ops.AND, "u": ops.UMIN, "i": ops.SMIN},
    "maximum": {"b": ops.OR, "u": ops.UMAX, "i": ops.SMAX},
    "bitwise_and": dict.fromkeys("bui", ops.AND),
    "bitwise_or": dict.fromkeys("bui", ops.OR),
    "bitwise_xor": dict.fromkeys("bui", ops.XOR),
    "logical_and": {"b": ops.AND},
    "logical_or": {"b": ops.OR},
    "logical_xor": {"b": ops.XOR},
}


def _short_axes(field: Field, axes: Sequence[int]) -> dict[int, int]:
    """The axes to write out, and their extents, which are compiled in."""
    examples = list(map(sizes().example, field.shape))
    kept = prod(extent for axis, extent in enumerate(examples) if axis not in axes)
    short: dict[int, int] = {}
    for axis in sorted(axes, reverse=True):
        is_constant = not sizes().resolve(field.shape[axis]).terms
        longest = SHORT if is_constant or kept > SHORT else CHANNELS
        if examples[axis] <= longest and prod(short.values()) * examples[axis] <= _MOST_TERMS:
            short[axis] = sizes().force(field.shape[axis])
    return dict(reversed(short.items()))


def _identity(ufunc: np.ufunc, dtype: DType) -> Field:
    if ufunc.identity is not None:
        return number(np.array(ufunc.identity).astype(dtype), dtype)
    ends = (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return number(ends[ufunc is np.minimum], dtype)


def _is_in_order(name: str, field: Field, axes: Sequence[int]) -> bool:
    extents = sorted(sizes().example(field.shape[axis]) for axis in axes)
    longest = 2 if field.dtype.itemsize == 2 else _IN_ORDER[name]
    return max(extents, default=0) <= longest and prod(extents[:-1]) <= 1


def _are_planes(array: Array, axes: Sequence[int]) -> bool:
    """Whether this reduces a stack of arrays, which NumPy does one whole array at a time."""
    if not (array.storage.stacked and array.is_whole and tuple(axes) == (0,)):
        return False
    count, *rest = array.extents
    is_few = sizes().example(count) <= _MOST_TERMS
    return is_few and (array.dtype.kind != "f" or not sizes().equal(product(rest), ONE))


def _combine(ufunc: np.ufunc, field: Field, axes: Sequence[int], planes: bool = False) -> Field:
    name, dtype = ufunc.__name__, field.dtype
    in_order = dtype.kind == "f" and _is_in_order(name, field, axes)
    if planes or in_order:
        short = {axis: sizes().force(field.shape[axis]) for axis in sorted(axes)}
    else:
        if dtype.kind == "f":
            need_fastmath(f"np.{name}.reduce of floats (a sum, mean, product or extreme)")
        short = _short_axes(field, axes)
    terms = [
        view(field, picking(field.shape, dict(zip(short, positions, strict=True))))
        for positions in itertools.product(*map(range, short.values()))
    ]
    if not terms or (dtype.kind == "f" and name == "add"):  # The sum of -0.0 alone is 0.0.
        shape = picking(field.shape, short).shape
        terms.insert(0, broadcast(_identity(ufunc, dtype), shape))
    total = reduce(partial(binary, name), terms)
    remaining = [axis for axis in range(len(field.shape)) if axis not in short]
    kept = [place for place, axis in enumerate(remaining) if axis not in axes]
    if len(kept) < len(remaining):
        if dtype.kind not in _COMBINE[name]:
            refuse(f"np.{name}.reduce of {dtype} along a long axis cannot be compiled")
        return Reduction(total, kept, _COMBINE[name][dtype.kind], _identity(ufunc, dtype))
    return total


def _sums_exactly(array: Array, axes: Sequence[int], dtype: DType) -> bool:
    """Whether every partial sum of these integers is a float of `dtype`, in any order."""
    if array.dtype.kind == "f" or dtype.kind != "f":
        return False
    most = 1 << np.finfo(dtype).nmant + 1 >> 8 * array.itemsize
    return sizes().within(product(array.extents[axis] for axis in axes), 0, most)


def _reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    a = as_array(a)
    if not a.ndim and axis in (0, -1):  # NumPy lets these stand for no axis.
        axis = None
    axes, sample = axes_of(axis, a.ndim), np.zeros((1, 1), a.dtype)
    result = ufunc.reduce(sample, dtype=reveal(dtype)).dtype
    if out is not None and out.dtype != result:
        raise TypeError(f"out= of a reduction must have the dtype of its result, {result}")
    if initial is not None and result.kind == "f":
        raise TypeError("initial= changes the order in which floats are combined")
    exact = ufunc is np.add and _sums_exactly(a, axes, result)
    needs_element = ufunc.identity is None and initial is None
    if needs_element and not all(sizes().at_least(a.extents[own], 1) for own in axes):
        raise ValueError("zero-size array to a reduction that has no identity")
    field = cast(a.read(), INT64 if exact else result)
    if where is not True:
        if needs_element or field.dtype.kind == "f":
            raise TypeError("where= needs integers, and an identity or initial=")
        mask = broadcast(as_array(where, BOOL).read(), field.shape)
        field = choose(mask, field, _identity(ufunc, field.dtype))
    planes = _are_planes(a, axes) and (field.dtype.kind != "f" or field.dtype == a.dtype)
    field = cast(_combine(ufunc, field, axes, planes), result)
    if initial is not None:
        field = binary(ufunc.__name__, as_array(initial, result).read(), field)
    if keepdims:
        kept = itertools.count()
        order = [None if own in axes else next(kept) for own in range(a.ndim)]
        field = view(field, permuting(field.shape, order))
    return deliver(field, out)


def _ufunc_reduce(ufunc: np.ufunc, array: Any, axis: Any = 0, *args: Any, **kwargs: Any) -> Array:
    return _reduce(ufunc, array, axis, *args, **kwargs)


def _without_dtype(ufunc: np.ufunc, a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Array:
    return _reduce(ufunc, a, axis, None, *args, **kwargs)


for _name in _COMBINE:
    implements(f"{_name}.reduce")(partial(_ufunc_reduce, getattr(np, _name)))
implements("sum .sum")(partial(_reduce, np.add))
implements("prod .prod")(partial(_reduce, np.multiply))
implements("min amin .min")(partial(_without_dtype, np.minimum))
implements("max amax .max")(partial(_without_dtype, np.maximum))
implements("any .any")(partial(_without_dtype, np.logical_or))
implements("all .all")(partial(_without_dtype, np.logical_and))


@implements("count_nonzero")
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Array:
    return _reduce(np.add, as_array(a, BOOL), axis, np.intp, keepdims=keepdims)


@implements("ptp")
def _ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    high, low = (_reduce(ufunc, a, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum))
    return high - low


@implements("mean .mean")
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Array:
    a = as_array(a)
    result = dtype_of(dtype, a.dtype if a.dtype.kind == "f" else np.float64)
    wide = np.dtype(np.float32) if dtype is None and a.dtype == np.float16 else result
    total = _reduce(np.add, a, axis, wide, keepdims=keepdims)
    count = as_array(integer(product(a.extents[own] for own in axes_of(axis, a.ndim))))
    quotient = (total / count).read()
    return Array.result(cast(cast(quotient, wide) if total.ndim else quotient, result))


@implements("var .var")
def _var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = as_array(a)
    if a.dtype == np.float16:  # Its mean is not summed as that of `np.mean` is.
        return NotImplemented
    total = _reduce(np.add, np.square(a - _mean(a, axis, keepdims=True)), axis, keepdims=keepdims)
    count = integer(product(a.extents[own] for own in axes_of(axis, a.ndim)))
    return (total / as_array(max(count - ddof, 0))).astype(total.dtype)


@implements("std .std")
def _std(*args: Any, **kwargs: Any) -> Any:
    variance = _var(*args, **kwargs)
    return variance if variance is NotImplemented else np.sqrt(variance)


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
        total = _combine(np.add, total, [order.index(label) for label in summed])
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
    if len(v) > _MOST_TERMS:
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

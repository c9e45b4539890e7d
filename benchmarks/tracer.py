"""Runs a NumPy function on stand-in arrays and records it as a ``Program``.

A stand-in is a shape, a dtype and a function from a symbolic index to an ``Expr``. A
write through a view does not reach the view's base; the bit check catches kernels that
depend on that.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from program import COMPARISONS, SMALL, Affine, Expr, Program, Stage, Unsupported, as_matrix, walk

Index = tuple[Affine, ...]
Shape = tuple[int, ...]
Element = Callable[["Context", Index], Expr]

UFUNCS = COMPARISONS | {
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "negative",
    "absolute", "minimum", "maximum", "left_shift", "right_shift", "bitwise_and",
    "bitwise_or", "bitwise_xor", "invert", "rint", "floor", "sqrt",
}  # fmt: skip


class NeedsUnrolling(Exception):
    """An index resolves only once a loop is unrolled: args are (variable, factor)."""


class Context:
    """The state of one evaluation of the result at symbolic indices."""

    def __init__(self, extents: dict[str, int], stages: Sequence[Element] = ()) -> None:
        self.extents = extents
        self.stages = list(stages)
        self.sliced: dict[Element, dict[Index, Expr]] = {}  # Reads made through slices.
        self._known: dict[tuple[Element, Index], Expr] = {}

    def read(self, element: Element, index: Index) -> Expr:
        if (element, index) not in self._known:
            self._known[element, index] = element(self, index)
        return self._known[element, index]

    def read_sliced(self, element: Element, index: Index) -> Expr:
        expr = self.read(element, index)
        self.sliced.setdefault(element, {})[index] = expr
        if element in self.stages:
            return Expr("stage", expr.dtype, value=self.stages.index(element), index=index)
        return expr

    def span(self, index: Affine) -> tuple[int, int]:
        reach = [factor * (self.extents[name] - 1) for name, factor in index.terms]
        low = sum(r for r in reach if r < 0)
        return index.offset + low, index.offset + sum(reach) - low

    def divmod(self, index: Affine, divisor: int) -> tuple[Affine, Affine]:
        whole = tuple((v, k // divisor) for v, k in index.terms if k % divisor == 0)
        rest = tuple((v, k) for v, k in index.terms if k % divisor)
        remainder = Affine(index.offset % divisor, rest)
        low, high = self.span(remainder)
        if low < 0 or high >= divisor:
            name, factor = rest[0]
            raise NeedsUnrolling(name, divisor // math.gcd(divisor, factor))
        return Affine(index.offset // divisor, whole), remainder


def cast(expr: Expr, dtype: np.dtype) -> Expr:
    if expr.dtype == dtype:
        return expr
    if expr.op == "const":
        return Expr("const", dtype, value=np.array(expr.value).astype(dtype).item())
    return Expr("cast", dtype, (expr,))


def constant_of(index: Affine) -> int:
    if index.terms:
        raise Unsupported("a stacked or constant array is indexed by a loop variable")
    return index.offset


def linear(index: Sequence[Affine], shape: Shape) -> Affine:
    position = Affine()
    for i, length in zip(index, shape, strict=False):
        position = position * length + i
    return position


def broadcast_index(index: Index, shape: Shape) -> Index:
    own = index[len(index) - len(shape) :]
    return tuple(Affine() if length == 1 else i for i, length in zip(own, shape, strict=False))


class Traced(NDArrayOperatorsMixin):
    """A stand-in for an ndarray."""

    def __init__(self, shape: Shape, dtype: Any, element: Element) -> None:
        self.shape, self.dtype, self.element = tuple(shape), np.dtype(dtype), element
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.argument: int | None = None  # Its number, if this is a kernel argument.

    def __len__(self) -> int:
        return self.shape[0]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Unsupported(f"ndarray.{name}")

    def __bool__(self) -> bool:
        raise Unsupported("control flow that depends on array values")

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise Unsupported("conversion to a real array, as in indexing a global table")

    def __array_ufunc__(
        self,
        ufunc: np.ufunc,
        method: str,
        *operands: Any,
        out: tuple[Traced] | None = None,
        **options: Any,
    ) -> Traced:
        if method != "__call__" or options:
            raise Unsupported(f"np.{ufunc.__name__}.{method} with {options}")
        result = apply_ufunc(ufunc, *operands)
        if out is None:
            return result
        out[0].element, out[0].argument = result.astype(out[0].dtype).element, None
        return out[0]

    def __array_function__(self, func: Any, _: Any, args: Any, kwargs: Any) -> Traced:
        if func not in FUNCTIONS:
            raise Unsupported(f"np.{func.__name__}")
        return FUNCTIONS[func](*args, **kwargs)

    def astype(self, dtype: Any, copy: bool = True) -> Traced:
        element, to = self.element, np.dtype(dtype)
        return Traced(self.shape, to, lambda ctx, i: cast(ctx.read(element, i), to))

    def copy(self) -> Traced:
        return self.astype(self.dtype)

    def clip(self, min: Any = None, max: Any = None) -> Traced:
        result = self if min is None else apply_ufunc(np.maximum, self, min)
        return result if max is None else apply_ufunc(np.minimum, result, max)

    def reshape(self, *shape: Any) -> Traced:
        wanted = shape[0] if isinstance(shape[0], tuple) else shape
        new = np.broadcast_to(0, self.size).reshape(wanted).shape
        old, source = self.shape, self.element

        def element(ctx: Context, index: Index) -> Expr:
            position, inner = linear(index, new), []
            for length in reversed(old[1:]):
                position, remainder = ctx.divmod(position, length)
                inner.insert(0, remainder)
            return ctx.read(source, (position, *inner))

        return Traced(new, self.dtype, element)

    def sum(self, axis: int | None = None, dtype: Any = None) -> Traced:
        if axis is None:
            raise Unsupported("a sum without an axis")
        axis %= self.ndim
        to = sample(self).sum(dtype=dtype).dtype
        source, length = self.astype(to).element, self.shape[axis]

        def element(ctx: Context, index: Index) -> Expr:
            def term(k: Affine) -> Expr:
                return ctx.read(source, (*index[:axis], k, *index[axis:]))

            if length <= SMALL:
                terms = (term(Affine(k)) for k in range(length))
                return functools.reduce(lambda a, b: Expr("add", to, (a, b)), terms)
            if to.kind == "f" or ctx.extents["r"] not in (1, length):
                raise Unsupported("a long float sum, or long sums of different lengths")
            ctx.extents["r"] = length
            body = term(Affine.variable("r"))
            if any(e.op == "sum" for e in walk([body])):
                raise Unsupported("nested long sums")
            return Expr("sum", to, (body,))

        return Traced(self.shape[:axis] + self.shape[axis + 1 :], to, element)

    def _select(self, key: Any) -> list[range | int | None]:
        """A basic index as a range or a position for each axis; None adds an axis."""
        keys = list(key) if isinstance(key, tuple) else [key]
        if not all(k is None or k is ... or isinstance(k, slice | int | np.integer) for k in keys):
            raise Unsupported("advanced indexing other than table[array]")
        if ... not in keys:
            keys.append(...)
        at, given = keys.index(...), sum(k is not None for k in keys) - 1
        keys[at : at + 1] = [slice(None)] * (self.ndim - given)
        lengths = iter(self.shape)
        return [None if k is None else range(next(lengths))[k] for k in keys]

    def __getitem__(self, key: Any) -> Traced:
        if isinstance(key, Traced):
            return self.take(key)
        picks, source = self._select(key), self.element

        def element(ctx: Context, index: Index) -> Expr:
            outer, inner = iter(index), []
            for pick in picks:
                if isinstance(pick, int):
                    inner.append(Affine(pick))
                elif pick is None:
                    next(outer)
                else:
                    inner.append(next(outer) * pick.step + pick.start)
            return ctx.read_sliced(source, tuple(inner))

        shape = [1 if p is None else len(p) for p in picks if not isinstance(p, int)]
        return Traced(tuple(shape), self.dtype, element)

    def __setitem__(self, key: Any, value: Any) -> None:
        picks, before, new = self._select(key), self.element, lift(value).astype(self.dtype)

        def element(ctx: Context, index: Index) -> Expr:
            inner = []
            for i, pick in zip(index, picks, strict=True):
                region = pick if isinstance(pick, range) else range(pick, pick + 1)
                position, phase = ctx.divmod(i + -region.start, region.step)
                low, high = ctx.span(position)
                if phase.offset or high < 0 or low >= len(region):
                    return ctx.read(before, index)
                if low < 0 or high >= len(region):
                    raise Unsupported("assignment to part of a row or column (a border)")
                if isinstance(pick, range):
                    inner.append(position)
            return ctx.read(new.element, broadcast_index(tuple(inner), new.shape))

        self.element, self.argument = element, None

    def take(self, positions: Traced) -> Traced:
        number, length, dtype = self.argument, self.size, self.dtype
        if number is None or self.ndim != 1 or positions.dtype.kind not in "iu":
            raise Unsupported("a lookup in anything but a 1-D argument")
        source = positions.element

        def element(ctx: Context, index: Index) -> Expr:
            position = ctx.read(source, index)
            if position.bounds[0] < 0 or position.bounds[1] >= length:
                # Clamp as a careful programmer would; Halide insists on it.
                for op, limit in ("maximum", 0), ("minimum", length - 1):
                    wide = cast(position, np.dtype(np.int32))
                    position = Expr(op, wide.dtype, (wide, Expr("const", wide.dtype, value=limit)))
            return Expr("lookup", dtype, (position,), number)

        return Traced(positions.shape, dtype, element)


def lift(value: Any) -> Traced:
    """A stand-in for a constant scalar or a small constant array."""
    if isinstance(value, Traced):
        return value
    array = np.array(value)

    def element(_: Context, index: Index) -> Expr:
        return Expr("const", array.dtype, value=array[tuple(map(constant_of, index))].item())

    return Traced(array.shape, array.dtype, element)


def sample(value: Any) -> Any:
    """A real operand that promotes like ``value``, so NumPy decides every dtype."""
    return np.ones(1, value.dtype) if isinstance(value, Traced | np.ndarray) else value


def elementwise(op: str, dtype: np.dtype, operands: Sequence[Traced]) -> Traced:
    sources = [(operand.element, operand.shape) for operand in operands]

    def element(ctx: Context, index: Index) -> Expr:
        args = tuple(ctx.read(e, broadcast_index(index, shape)) for e, shape in sources)
        if op in ("floor_divide", "remainder") and (dtype.kind == "f" or args[1].bounds[0] < 0):
            raise Unsupported("// or % by a float or by a possibly negative divisor")
        return Expr(op, dtype, args)

    # Not np.broadcast_shapes: it calls np.empty, which is replaced during tracing.
    joint = np.broadcast(*(np.broadcast_to(0, shape) for _, shape in sources))
    return Traced(joint.shape, dtype, element)


def apply_ufunc(ufunc: np.ufunc, *operands: Any) -> Traced:
    if ufunc is np.matmul:
        return matmul(*operands)
    if ufunc is np.square or (ufunc is np.power and type(operands[1]) is int and operands[1] == 2):
        return apply_ufunc(np.multiply, operands[0], operands[0])
    if ufunc.__name__ not in UFUNCS:
        raise Unsupported(f"np.{ufunc.__name__}")
    samples = [sample(operand) for operand in operands]
    with np.errstate(all="ignore"):
        dtype = ufunc(*samples).dtype
    common = np.result_type(*samples) if ufunc.__name__ in COMPARISONS else dtype
    return elementwise(ufunc.__name__, dtype, [lift(o).astype(common) for o in operands])


def matmul(matrix: Any, vector: Any) -> Traced:
    if vector.ndim != 1:
        raise Unsupported("@ whose right operand is not a vector")
    products = apply_ufunc(np.multiply, matrix, vector)
    return products.sum(-1, products.dtype)


def where(condition: Any, a: Any, b: Any) -> Traced:
    dtype = np.result_type(sample(a), sample(b))
    operands = lift(condition).astype(bool), lift(a).astype(dtype), lift(b).astype(dtype)
    return elementwise("where", dtype, operands)


def stack(arrays: Sequence[Traced], axis: int = 0) -> Traced:
    dtype, shape = np.result_type(*map(sample, arrays)), arrays[0].shape
    sources = [array.astype(dtype).element for array in arrays]
    axis %= len(shape) + 1

    def element(ctx: Context, index: Index) -> Expr:
        return ctx.read(sources[constant_of(index[axis])], index[:axis] + index[axis + 1 :])

    return Traced((*shape[:axis], len(arrays), *shape[axis:]), dtype, element)


def zeros(shape: int | Shape, dtype: Any = float) -> Traced:
    zero = Expr("const", np.dtype(dtype))
    return Traced((shape,) if isinstance(shape, int) else shape, dtype, lambda *_: zero)


def zeros_like(array: Traced, dtype: Any = None) -> Traced:
    return zeros(array.shape, array.dtype if dtype is None else dtype)


FUNCTIONS: dict[Any, Callable[..., Traced]] = {
    np.clip: Traced.clip, np.sum: Traced.sum, np.take: Traced.take, np.dot: matmul,
    np.reshape: Traced.reshape, np.where: where, np.stack: stack,
    np.empty_like: zeros_like, np.zeros_like: zeros_like,
}  # fmt: skip


def argument(number: int, array: np.ndarray) -> Traced:
    def element(_: Context, index: Index) -> Expr:
        if as_matrix(array.shape)[0] == 1:
            place = Affine(), linear(index, array.shape)
        else:
            place = index[0], linear(index[1:], array.shape[1:])
        return Expr("load", array.dtype, value=number, index=place)

    traced = Traced(array.shape, array.dtype, element)
    traced.argument = number
    return traced


def evaluate_block(
    result: Traced, unroll: dict[str, int], stages: Sequence[Element] = ()
) -> tuple[Context, list[list[Expr]]]:
    """The output elements that one step of the (y, x) loops writes."""
    has_rows = as_matrix(result.shape)[0] > 1
    height, width, *channels = result.shape if has_rows else (1, *result.shape)
    if math.prod(channels) > SMALL or height % unroll["y"] or width % unroll["x"]:
        raise Unsupported(f"a result of shape {result.shape}")
    ctx = Context({"y": height // unroll["y"], "x": width // unroll["x"], "r": 1}, stages)
    y, x = (Affine.variable(name) * unroll[name] for name in "yx")
    block = []
    for dy in range(unroll["y"]):
        row = (y + dy,) if has_rows else ()
        places = itertools.product(range(unroll["x"]), *map(range, channels))
        block.append(
            [ctx.read(result.element, (*row, x + dx, *map(Affine, c))) for dx, *c in places]
        )
    return ctx, block


def is_stage(reads: dict[Index, Expr]) -> bool:
    """Is this a 2-D array, itself a stencil, that is read at several offsets?"""
    here = (("y", 1),), (("x", 1),)
    if len(reads) < 2 or any(tuple(i.terms for i in index) != here for index in reads):
        return False
    return sum(e.op == "load" for e in walk([next(iter(reads.values()))])) > 1


def trace(function: Callable[..., np.ndarray], args: Sequence[Any]) -> Program:
    """Arrays in ``args`` become run-time inputs; scalars become constants."""
    numbers = itertools.count()
    stand_ins = [argument(next(numbers), a) if isinstance(a, np.ndarray) else a for a in args]
    with mock.patch.multiple(np, empty=zeros, zeros=zeros):
        result = function(*stand_ins)
    if not isinstance(result, Traced) or result.ndim == 0:
        raise Unsupported("a result that is not a single array")

    unroll = {"y": 1, "x": 1}
    while True:
        try:
            ctx, block = evaluate_block(result, unroll)
            break
        except NeedsUnrolling as need:
            name, factor = need.args
            if name not in unroll or not 1 < factor <= SMALL // unroll[name]:
                raise Unsupported("an index that is not affine in the loops") from None
            unroll[name] *= factor

    inputs = [a.dtype for a in args if isinstance(a, np.ndarray)]
    program = Program(inputs, result.dtype, ctx.extents, block)
    if staged := [element for element, reads in ctx.sliced.items() if is_stage(reads)]:
        staged_ctx, program.staged_block = evaluate_block(result, unroll, staged)
        for element in staged:
            value = staged_ctx.read(element, (Affine.variable("y"), Affine.variable("x")))
            rows = {index[0] for index in ctx.sliced[element]}
            program.stages.append(Stage(value, spans_rows=len(rows) > 1))
    return program

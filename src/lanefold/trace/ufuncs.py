"""Elementwise functions: NumPy picks the dtypes, and `elements` has the arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any

import numpy as np

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.terms import sqrt
from lanefold.ir.types import Number, f16, float_value
from lanefold.trace import elements
from lanefold.trace.arrays import Array, implements, leaves
from lanefold.trace.context import current, graph, need_approximation, sizes
from lanefold.trace.elements import COMPARISONS, instantiate, ufunc_element
from lanefold.trace.fields import DType, Field, Map, Uniform, broadcast, cast
from lanefold.trace.items import without_items
from lanefold.trace.numbers import Integer, Real, Symbol
from lanefold.trace.operands import (
    BOOL,
    as_array,
    check,
    dtype_of,
    fits,
    is_weak,
    number,
    promoted,
    reveal,
    weak_type,
)
from lanefold.trace.sizes import product
from lanefold.trace.windows import common_shape


def elementwise(function: Callable[..., Node], dtype: DType, *operands: Field) -> Field:
    return Map(function, common_shape([each.shape for each in operands]), dtype, *operands)


def choose(condition: Field, yes: Field, no: Field) -> Field:
    return elementwise(partial(graph().apply, ops.SELECT), yes.dtype, condition, yes, no)


@cache
def _extremum(
    number: Number, largest: bool, first_wins_ties: bool | None, *may_be_nan: bool
) -> Callable[..., Node]:
    formula = elements.float_extremum(largest, bool(first_wins_ties), may_be_nan)
    if first_wins_ties is None:
        formula = elements.with_ordered_zeros(formula, number, largest)
    if number == f16:
        formula = elements.through_single(formula, returns_half=True)
    return instantiate(formula, number, number)


def _may_be_nan(node: Node) -> bool:
    return node.constant is None or math.isnan(float_value(node.constant, node.type.bits))


def _first_wins_ties(largest: bool, a: Node, b: Node) -> bool | None:
    """In NumPy's `minimum` or `maximum` on this machine. None if that depends on their signs."""
    if a.type.bits == 16 or not elements.ORDERS_ZEROS:
        return a.type.bits == 16
    for node in (a, b):
        if node.constant is not None:  # All that it can tie with is its equal or the other zero.
            wins = node.constant != (1 << node.type.bits - 1 if largest else 0)
            return wins == (node is a)
    return None


def binary(name: str, a: Field, b: Field, *, first_wins_ties: bool | None = None) -> Field:
    """A ufunc whose operands and result have one dtype."""
    own = Number.of(a.dtype)
    if function := ufunc_element(name, own, own, own):
        return elementwise(function, a.dtype, a, b)
    largest = name == "maximum"

    def choose_one(*nodes: Node) -> Node:
        ties = _first_wins_ties(largest, *nodes) if first_wins_ties is None else first_wins_ties
        return _extremum(own, largest, ties, *map(_may_be_nan, nodes))(*nodes)

    return elementwise(choose_one, a.dtype, a, b)


def _operands(*values: Any) -> list[Any]:
    """Arrays, and the Python numbers that will take an array's dtype."""
    keep_weak = not all(map(is_weak, values))
    return [value if keep_weak and is_weak(value) else as_array(value) for value in values]


def _field(value: Any, dtype: DType, convert: Callable[[Any, DType], Any] = np.asarray) -> Field:
    return number(value, dtype, convert) if is_weak(value) else cast(value.read(), dtype)


def _builds_a_table(*values: Any) -> bool:
    """Whether Python numbers are all that keeps NumPy from computing an array for us."""
    traced = list(leaves(values))
    known = [each for each in traced if not isinstance(each, Symbol)]
    return all(each.is_known for each in known) and any(getattr(x, "ndim", 0) for x in known)


def deliver(field: Field, out: Any, where: Any = True) -> Array:
    if out is None:
        return Array.result(field)
    if where is not True:
        field = choose(as_array(where, BOOL).read(), cast(field, out.dtype), out.read())
    if len(field.shape) > out.ndim:
        raise ValueError("non-broadcastable output operand")
    out.write(field)
    return as_array(out)


def _target(out: Any) -> Array | None:
    (out,) = out if isinstance(out, tuple) else (out,)
    if out is None or getattr(out, "scalar", False):  # `total += x` rebinds a scalar.
        return None
    if not isinstance(out, Array):
        raise TypeError("out= must be an array that the function made")
    return out


def _may_stay_unknown(exponent: Any) -> bool:
    """Whether a float exponent need not be compiled in, since no value of it has to be exact."""
    return current().fastmath and isinstance(exponent, Real)


def _power(base: Field, exponent: Any) -> Field | None:
    """It is None for a power that cannot be exact."""
    dtype, own = base.dtype, Number.of(base.dtype)
    if _may_stay_unknown(exponent):
        return None
    if isinstance(exponent, Array) and (exponent.ndim or exponent.reveal() is None):
        if dtype.kind == "f":
            return None
        exponents = cast(exponent.read(), dtype)
        if exponent.dtype.kind == "i":
            check(exponent < 0, "an integer has a negative exponent")
        if isinstance(base, Uniform) and base.node.constant == 2:
            return binary("left_shift", number(1, dtype), exponents)
        formula = partial(elements.variable_power, bits=8 * exponent.itemsize)
        return elementwise(instantiate(formula, own, own), dtype, base, exponents)
    value = np.asarray(reveal(exponent), dtype).item()
    if value == 0.5 and base.shape and own != f16:  # NumPy's loop takes this shortcut.
        return elementwise(instantiate(sqrt, own), dtype, base)
    if dtype.kind == "f" and value not in (0, 1, 2):
        return None
    if value < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    formula = partial(elements.power, exponent=int(value))
    exact = elements.through_single(formula, returns_half=True) if own == f16 else formula
    return elementwise(instantiate(exact, own), dtype, base)


def _settled_comparison(name: str, operands: list[Any]) -> Field | None:
    """Of an integer array with a Python int beyond its dtype."""
    for side, value in enumerate(operands):
        other = operands[1 - side]
        if type(value) in (int, Integer) and other.dtype.kind in "iu":
            if fits(value, other.dtype):
                return None
            pair = [0, 0]
            pair[side] = reveal(value)
            return broadcast(number(COMPARISONS[name](*pair), BOOL), other.extents)
    return None


def _identity(operand: Any) -> Hashable:
    """Equal only for operands with the same elements."""
    if isinstance(operand, Array):
        return operand.storage.read(), operand.window
    if isinstance(operand, Symbol):
        return operand.value if isinstance(operand, Integer) else operand.node
    return repr(operand)


def apply(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    if _builds_a_table(*inputs, out, where):
        return NotImplemented
    if dtype is None:
        inputs = (*without_items(ufunc, inputs[: ufunc.nin]), *inputs[ufunc.nin :])
    name, operands = ufunc.__name__, _operands(*inputs[: ufunc.nin])
    out = _target(inputs[ufunc.nin :] or out)
    if out is None and where is not True:
        raise TypeError("where= without out= leaves elements uninitialized")
    given = [weak_type(each) if is_weak(each) else each.dtype for each in operands]
    fixed: Any = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype_of(dtype),)}
    *loop, result = ufunc.resolve_dtypes(
        (*given, None if out is None else out.dtype), casting=casting, **fixed
    )
    field = _settled_comparison(name, operands) if name in COMPARISONS else None
    if name == "power":
        field = _power(_field(operands[0], result), operands[1])
    if field is None:
        if name in elements.APPROXIMATE:
            if all(each.can_be_revealed for each in operands if isinstance(each, Array)):
                return NotImplemented  # NumPy's own result is compiled in.
            need_approximation(f"np.{name} of floats")
        fields = list(map(_field, operands, loop))
        if name in ("minimum", "maximum"):
            field = binary(name, *fields)
        elif function := ufunc_element(name, *map(Number.of, (*loop, result))):
            field = elementwise(function, result, *fields)
    if field is None:
        return NotImplemented
    if result == BOOL:  # So that `x[x > 0] = -x[x > 0]` has one mask.
        key = ufunc, *loop, *map(_identity, operands)
        field = current().masks.setdefault(key, field)
    return deliver(field, out, where)


for _name in elements.FORMULAS:
    implements(_name)(partial(apply, getattr(np, _name)))


@implements("**")
def _power_operator(base: Array, exponent: Any) -> Any:
    """An ndarray's `**` has shortcuts with bits and dtypes of their own."""
    has_shortcuts = is_weak(exponent) and not base.scalar and not base.is_known
    if has_shortcuts and not _may_stay_unknown(exponent):
        exponent = reveal(exponent)
        shortcuts: dict[tuple[type, float], np.ufunc] = {(int, 2): np.square}
        if base.dtype.kind == "f":
            shortcuts |= {(int, -1): np.reciprocal, (float, 0.5): np.sqrt}
        if shortcut := shortcuts.get((type(exponent), exponent)):
            return apply(shortcut, base)
    return NotImplemented if _builds_a_table(base, exponent) else np.power(base, exponent)


@implements("divmod")
def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    return np.floor_divide(a, b), np.remainder(a, b)


@implements("fix")
def _fix(x: Any, out: Any = None) -> Any:
    return np.trunc(x, out=out)


@implements("modf")
def _modf(x: Any) -> tuple[Any, Any]:
    x = as_array(x, np.modf.resolve_dtypes((as_array(x).dtype, None, None))[0])
    return np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)


@implements("nan_to_num")
def _nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    x = as_array(x)[...]
    x = x.copy("K") if copy else x
    if x.dtype.kind == "f":
        info = np.finfo(x.dtype)
        high, low = info.max if posinf is None else posinf, info.min if neginf is None else neginf
        for mask, value in ((np.isnan(x), nan), (x == np.inf, high), (x == -np.inf, low)):
            np.copyto(x, value, where=mask)
    return x if x.ndim else x[()]


@implements("clip .clip")
def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    casting: Any = "same_kind",
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if _builds_a_table(a, low, high, out):
        return NotImplemented
    a, out = as_array(a), _target(out)
    if a.dtype.kind in "iu":
        info = np.iinfo(a.dtype)
        low = None if type(low) in (int, Integer) and low < info.min else low
        high = None if type(high) in (int, Integer) and high > info.max else high
    options: Any = {"out": out, "casting": casting}
    if low is None:
        return np.positive(a, **options) if high is None else np.minimum(a, high, **options)
    if high is None:
        return np.maximum(a, low, **options)
    operands = _operands(a, low, high)
    dtype = promoted(*operands)
    casts = [(each.dtype, dtype) for each in operands if not is_weak(each)]
    casts += [] if out is None else [(dtype, out.dtype)]
    if not all(np.can_cast(old, new, casting) for old, new in casts):
        raise TypeError(f"clip cannot cast to or from {dtype} by the rule {casting!r}")
    x, *bounds = (_field(each, dtype) for each in operands)
    # Between 0.0 and -0.0, NumPy keeps the element if the bounds are the same for all.
    uniform = not any(bound.shape for bound in bounds) or (
        all(sizes().example(product(bound.shape)) == 1 for bound in bounds)
        and sizes().example(product(x.shape)) > 1
    )
    for name, bound in zip(("maximum", "minimum"), bounds, strict=True):
        x = binary(name, x, bound, first_wins_ties=uniform or dtype == np.float16)
    return deliver(x, out)


def _as_where_does(value: Any, dtype: DType) -> Any:
    return np.where(True, value, np.zeros((), dtype))


@implements("where")
def where(condition: Any, x: Any, y: Any) -> Array:
    arms = _operands(x, y)
    yes, no = (_field(arm, promoted(*arms), _as_where_does) for arm in arms)
    return Array.of(choose(as_array(condition, BOOL).read(), yes, no))


def _as_select_does(value: Any, dtype: DType) -> Any:
    return np.select([False], [np.zeros((), dtype)], value)


@implements("select")
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    choices = _operands(*choicelist, default)
    *fields, chosen = (_field(each, promoted(*choices), _as_select_does) for each in choices)
    for condition, field in reversed(list(zip(condlist, fields, strict=True))):
        chosen = choose(as_array(condition, BOOL).read(), field, chosen)
    return Array.of(chosen)


@implements("round around .round")
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a, decimals = as_array(a), reveal(decimals)
    if a.dtype.kind in "iu" and decimals >= 0:
        sample = np.zeros(1, a.dtype)  # Before NumPy 2.4, the result is the array itself.
        return a if out is None and sample.round() is sample else np.positive(a, out=out)
    if not decimals:
        return np.rint(a, out=out)
    if a.dtype.kind != "f" or abs(decimals) > 22:  # Larger powers of ten are not exact.
        return NotImplemented
    scale = 10.0 ** abs(decimals)
    if decimals > 0:
        return np.divide(np.rint(a * scale), scale, out=out)
    return np.multiply(np.rint(a / scale), scale, out=out)

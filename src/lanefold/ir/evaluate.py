"""The meaning of each primitive, in NumPy, on many cases at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanefold.ir import ops
from lanefold.ir.definitions import lower
from lanefold.ir.graph import Node, count_uses, walk
from lanefold.ir.ops import Flag, Op, Table
from lanefold.ir.types import Type

Array: TypeAlias = NDArray[Any]


class Lanes(NamedTuple):
    """Bit patterns and where they are poison. Both broadcast to (cases, lanes).

    Patterns are uint64, or Python integers beyond 64 bits. A division that traps is poison here.
    """

    bits: Array
    poison: Array


def patterns(values: ArrayLike, bits: int) -> Array:
    """Integers as `bits`-wide patterns."""
    # NumPy would make floats of a list with both -1 and 2**63.
    array = np.asarray(values, None if isinstance(values, np.ndarray) else object)
    if bits > 64 or array.dtype == object:
        array = np.asarray(array.astype(object) & ((1 << bits) - 1), object)
        return array if bits > 64 else array.astype(np.uint64)
    array = array.view(np.uint64) if array.dtype == np.int64 else np.asarray(array, np.uint64)
    return array if bits == 64 else np.asarray(array & np.uint64((1 << bits) - 1))


def as_signed(bits: Array, width: int) -> Array:
    sign = 1 << (width - 1)
    extended = (bits ^ sign) - sign
    return extended if width > 64 else extended.view(np.int64)


def as_float(bits: Array, width: int) -> Array:
    return bits.astype(f"u{width // 8}").view(f"f{width // 8}")


def float_bits(values: Array, width: int) -> Array:
    return values.astype(f"f{width // 8}").view(f"u{width // 8}").astype(np.uint64)


def _each(function: Callable[..., Any], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*[a.astype(object) for a in arrays]))


def _count_ones(bits: Array) -> Array:
    return _each(int.bit_count, bits) if bits.dtype == object else np.bitwise_count(bits)


def _leading_zeros(bits: Array, width: int) -> Array:
    for step in range(width.bit_length()):
        bits = bits | bits >> (1 << step)
    return width - _count_ones(bits).astype(np.int64)


def _quotient(a: Array, b: Array) -> Array:
    b = np.where(b == 0, 1, b)
    return np.asarray(a // b + ((a % b != 0) & ((a < 0) != (b < 0))))


def _to_odd(rounded: Array, error: Array) -> Array:
    """Turns float64 rounding to nearest into rounding to odd, which is safe to round again."""
    inexact = np.isfinite(rounded) & (error != 0) & (rounded.view(np.int64) & 1 == 0)
    return np.where(inexact, np.nextafter(rounded, np.where(error > 0, np.inf, -np.inf)), rounded)


def nearest_double(exact: Fraction | int) -> float:
    if max(exact, -exact) >= 2**1024 - 2**970:
        return np.inf if exact > 0 else -np.inf
    return float(exact)


def _exact_fma(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c
    if not math.isfinite(c):
        return c
    return nearest_double(Fraction(a) * Fraction(b) + Fraction(c))


def _fma(a: Array, b: Array, c: Array) -> Array:
    if a.dtype == np.float64:
        return _each(_exact_fma, a, b, c).astype(np.float64)
    product = a.astype(np.float64) * b  # Exact.
    total = product + c
    part = total - product
    return _to_odd(total, (product - (total - part)) + (c - part))


def _in_doubles(function: np.ufunc) -> Callable[..., Array]:
    return lambda *args: function(*[arg.astype(np.float64) for arg in args])


def _int_to_float(values: Array, width: int) -> Array:
    if values.dtype != object:
        return values.astype(f"f{max(width, 32) // 8}")  # What float32 rounds overflows float16.
    rounded = _each(nearest_double, values).astype(np.float64)
    error = _each(lambda exact, near: (exact > near) - (exact < near), values, rounded)
    return rounded if width == 64 else _to_odd(rounded, error)


# Each takes the width, then the operands as patterns (`_UNSIGNED`) or as signed integers.
_UNSIGNED: dict[Op, Callable[..., Array]] = {
    ops.ADD: lambda w, a, b: a + b,
    ops.SUB: lambda w, a, b: a - b,
    ops.MUL: lambda w, a, b: a * b,
    ops.AND: lambda w, a, b: a & b,
    ops.OR: lambda w, a, b: a | b,
    ops.XOR: lambda w, a, b: a ^ b,
    ops.SHL: lambda w, a, n: a << np.minimum(n, w - 1),
    ops.LSHR: lambda w, a, n: a >> np.minimum(n, w - 1),
    ops.UDIV: lambda w, a, b: a // np.maximum(b, 1),
    ops.UREM: lambda w, a, b: a % np.maximum(b, 1),
    ops.UMIN: lambda w, a, b: np.minimum(a, b),
    ops.UMAX: lambda w, a, b: np.maximum(a, b),
    ops.EQ: lambda w, a, b: a == b,
    ops.NE: lambda w, a, b: a != b,
    ops.ULT: lambda w, a, b: a < b,
    ops.ULE: lambda w, a, b: a <= b,
    ops.CTPOP: lambda w, a: _count_ones(a),
    ops.CTLZ: lambda w, a: _leading_zeros(a, w),
    ops.CTTZ: lambda w, a: _count_ones(patterns(~a & (a - 1), w)),
    ops.TRUNC: lambda w, a: a,
    ops.ZEXT: lambda w, a: a,
    ops.FNEG: lambda w, a: a ^ (1 << (w - 1)),
    ops.FABS: lambda w, a: a & ((1 << (w - 1)) - 1),
    ops.COPYSIGN: lambda w, a, b: a & ((1 << (w - 1)) - 1) | b & (1 << (w - 1)),
}
_SIGNED: dict[Op, Callable[..., Array]] = {
    ops.ASHR: lambda w, a, n: a >> np.clip(n, 0, w - 1),
    ops.SDIV: lambda w, a, b: _quotient(a, b),
    ops.SREM: lambda w, a, b: a - _quotient(a, b) * b,
    ops.SMIN: lambda w, a, b: np.minimum(a, b),
    ops.SMAX: lambda w, a, b: np.maximum(a, b),
    ops.SLT: lambda w, a, b: a < b,
    ops.SLE: lambda w, a, b: a <= b,
    ops.ABS: lambda w, a: abs(a),
    ops.SEXT: lambda w, a: a,
}
_FLOAT: dict[Op, Callable[..., Array]] = {
    ops.FADD: np.add,
    ops.FSUB: np.subtract,
    ops.FMUL: np.multiply,
    ops.FDIV: np.divide,
    ops.FREM: np.fmod,
    ops.FMA: _fma,
    ops.SQRT: np.sqrt,
    ops.FLOOR: np.floor,
    ops.CEIL: np.ceil,
    ops.FTRUNC: np.trunc,
    ops.RINT: np.rint,
    ops.EXP2: _in_doubles(np.exp2),
    ops.LOG2: _in_doubles(np.log2),
    ops.POW: _in_doubles(np.power),
    ops.SIN: _in_doubles(np.sin),
    ops.COS: _in_doubles(np.cos),
    ops.OEQ: np.equal,
    ops.UNE: np.not_equal,
    ops.OLT: np.less,
    ops.OLE: np.less_equal,
    ops.UNO: lambda a, b: np.isnan(a) | np.isnan(b),
    ops.FPEXT: np.asarray,
    ops.FPTRUNC: np.asarray,
}
_NEVER = np.zeros((1, 1), bool)


def _shaped(array: Array, *shape: int) -> Array:
    return array if array.shape == shape else np.broadcast_to(array, shape)


def _spread(array: Array, lanes: int) -> Array:
    return _shaped(array, len(array), lanes)


def _join(arrays: Sequence[Array], lanes: int) -> Array:
    cases = max(map(len, arrays))
    return np.concatenate([_shaped(array, cases, lanes) for array in arrays], axis=1)


def _select(node: Node, condition: Lanes, yes: Lanes, no: Lanes) -> Lanes:
    chosen = condition.bits != 0
    poison = condition.poison | np.where(chosen, yes.poison, no.poison)
    return Lanes(np.where(chosen, yes.bits, no.bits), poison)


def _shuffle(node: Node, *sources: Lanes) -> Lanes:
    mask, lanes = np.array(node.attr), node.args[0].type.lanes
    bits, poison = (_join(part, lanes)[:, mask] for part in zip(*sources, strict=True))
    return Lanes(bits, poison | (mask < 0))


def _permute(node: Node, table: Lanes, indices: Lanes) -> Lanes:
    lanes = node.args[0].type.lanes
    outside = indices.bits >= lanes
    safe = np.where(outside, 0, indices.bits).astype(np.intp)
    bits, poison = (np.take_along_axis(_spread(part, lanes), safe, axis=1) for part in table)
    return Lanes(bits, poison | outside | indices.poison)


def _bitcast(node: Node, value: Lanes) -> Lanes:
    old, new = node.args[0].type, node.type
    if old.bits == new.bits:
        return value
    if value.poison is _NEVER and {old.bits, new.bits} <= {8, 16, 32, 64}:
        whole = _spread(value.bits, old.lanes).astype(f"<u{old.bytes}", order="C")
        return Lanes(whole.view(f"<u{new.bytes}").astype(np.uint64), _NEVER)
    piece = math.gcd(old.bits, new.bits)
    split, merge = old.bits // piece, new.bits // piece
    bits = _spread(value.bits, old.lanes)[..., None]
    pieces = patterns(bits >> patterns(np.arange(split) * piece, max(old.bits, 64)), piece)
    pieces = patterns(pieces.reshape(len(bits), new.lanes, merge), new.bits)
    merged = (pieces << patterns(np.arange(merge) * piece, max(new.bits, 64))).sum(axis=2)
    poison = np.repeat(_spread(value.poison, old.lanes), split, axis=1)
    return Lanes(merged, np.logical_or.reduce(poison.reshape(-1, new.lanes, merge), axis=2))


def _float_to_int(node: Node, value: Lanes) -> Lanes:
    width = node.type.bits
    whole = np.trunc(as_float(value.bits, node.args[0].type.bits).astype(np.float64))
    low = -(1 << (width - 1)) if node.op is ops.FPTOSI else 0
    inside = (whole >= nearest_double(low)) & (whole < nearest_double(low + (1 << width)))
    inside &= np.isfinite(whole)
    whole = np.where(inside, whole, 0)
    exact = _each(int, whole) if width > 64 else whole.astype(np.int64 if low else np.uint64)
    return Lanes(patterns(exact, width), value.poison | ~inside)


def _to_float(node: Node, value: Lanes) -> Lanes:
    bits, width = value.bits, node.type.bits
    number = as_signed(bits, node.args[0].type.bits) if node.op is ops.SITOFP else bits
    return Lanes(float_bits(_int_to_float(number, width), width), value.poison)


def _constant(node: Node) -> Lanes:
    return Lanes(patterns(node.attr, node.type.bits).reshape(1, -1), _NEVER)


_STRUCTURAL: dict[Op, Callable[..., Lanes]] = {
    ops.CONST: _constant,
    ops.POISON: lambda node: Lanes(patterns([[0]], node.type.bits), ~_NEVER),
    ops.FREEZE: lambda node, value: Lanes(np.where(value.poison, 0, value.bits), _NEVER),
    ops.SELECT: _select,
    ops.SHUFFLE: _shuffle,
    ops.PERMUTE: _permute,
    ops.BITCAST: _bitcast,
    ops.FPTOSI: _float_to_int,
    ops.FPTOUI: _float_to_int,
    ops.SITOFP: _to_float,
    ops.UITOFP: _to_float,
}


def _arithmetic(node: Node, *args: Lanes) -> Lanes:
    op, width = node.op, node.args[0].type.bits
    bits = [arg.bits for arg in args]
    poison = args[0].poison
    for arg in args[1:]:
        poison = poison | arg.poison
    if op in _FLOAT:
        result = _FLOAT[op](*[as_float(each, width) for each in bits])
        finish = float_bits if node.type.is_float else patterns
        return Lanes(finish(result, node.type.bits), poison)
    if op in ops.SHIFTS:
        poison = poison | (bits[1] >= width)
    elif op in ops.DIVISIONS:
        poison = poison | (bits[1] == 0)
        if op in (ops.SDIV, ops.SREM):
            poison = poison | (bits[0] == 1 << (width - 1)) & (bits[1] == node.type.mask)
    if op in _SIGNED:
        result = _SIGNED[op](width, *[as_signed(each, width) for each in bits])
    else:
        result = _UNSIGNED[op](width, *bits)
    return Lanes(patterns(result, node.type.bits), poison)


def _broken_promises(node: Node, args: Sequence[Lanes], result: Array) -> Array:
    """Where a flag makes the result poison."""
    flags, broken = node.flags, _NEVER
    types, bits = [arg.type for arg in node.args], [arg.bits for arg in args]
    for flag, read in ((Flag.nuw, lambda value, width: value), (Flag.nsw, as_signed)):
        if flag in flags:
            exact = [read(b, t.bits).astype(object) for b, t in zip(bits, types, strict=True)]
            if node.op is ops.SHL:
                exact[1] = bits[1].astype(object)
            whole = _UNSIGNED[node.op](types[0].bits, *exact)
            broken = broken | (whole != read(result, node.type.bits).astype(object))
    if Flag.exact in flags:
        undo = _UNSIGNED[ops.MUL if node.op in ops.DIVISIONS else ops.SHL]
        broken = broken | (patterns(undo(types[0].bits, result, bits[1]), types[0].bits) != bits[0])
    if Flag.disjoint in flags:
        broken = broken | (bits[0] & bits[1] != 0)
    if Flag.nneg in flags:
        broken = broken | (as_signed(bits[0], types[0].bits) < 0)
    seen = [(node.type, result)]
    if node.op is not ops.SELECT:
        seen += zip(types, bits, strict=True)
    for flag, test in ((Flag.nnan, np.isnan), (Flag.ninf, np.isinf)):
        for type, value in seen:
            if flag in flags and type.is_float:
                broken = broken | test(as_float(value, type.bits))
    return broken


def table_entries(table: Table, type: Type) -> Array:
    assert table.entries is not None
    return np.frombuffer(table.entries, f"<u{type.bytes}")


def _lookup(node: Node, entries: Array, index: Lanes) -> Lanes:
    outside = index.bits >= len(entries)
    found = entries[np.where(outside, 0, index.bits).astype(np.intp)]
    return Lanes(patterns(found, node.type.bits), index.poison | outside)


def evaluate(roots: Sequence[Node], inputs: Mapping[Any, ArrayLike | Lanes]) -> list[Lanes]:
    """The value of each root, as arrays of shape (cases, lanes).

    `inputs` has the patterns of each variable and load (any other node may be given too), and
    the entries of each run-time `Table`. A flat array holds one value for each case.
    """
    values: dict[Node, Lanes] = {}
    given = [key for key in inputs if isinstance(key, Node)]
    lowered = lower([*roots, *given])
    roots = lowered[: len(roots)]
    for key, node in zip(given, lowered[len(roots) :], strict=True):
        value = inputs[key]
        if not isinstance(value, Lanes):
            bits = patterns(value, node.type.bits)
            value = Lanes(bits if bits.ndim == 2 else bits.reshape(-1, 1), _NEVER)
        values[node] = value
    tables = {key: np.asarray(value) for key, value in inputs.items() if isinstance(key, Table)}
    cases = max((len(part) for value in values.values() for part in value), default=1)

    uses = count_uses(roots)
    with np.errstate(all="ignore"):
        for node in list(walk(roots, values)):
            args = [values[arg] for arg in node.args]
            if node.op is ops.LOOKUP:
                known = node.attr.entries is not None
                entries = table_entries(node.attr, node.type) if known else tables[node.attr]
                value = _lookup(node, entries, *args)
            elif node.op in ops.INPUTS:
                raise KeyError(f"no value is given for {node.attr}")
            else:
                value = _STRUCTURAL.get(node.op, _arithmetic)(node, *args)
            if node.flags:
                value = Lanes(value.bits, value.poison | _broken_promises(node, args, value.bits))
            values[node] = value
            for arg in node.args:
                uses[arg] -= 1
                if not uses[arg]:
                    del values[arg]
    return [
        Lanes(*(np.broadcast_to(part, (cases, root.type.lanes)) for part in values[root]))
        for root in roots
    ]

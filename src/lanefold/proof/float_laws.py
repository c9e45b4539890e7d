"""What is known of a float operation whose result is left unknown, as conditions in the IR.

The transcendentals have no other meaning: libraries agree on the special values of C's Annex F,
and on signs and bounds, but not on rounding. For the other operations the laws stand in for
circuits that are too large to reason about.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator

from lanefold.ir import ops
from lanefold.ir.floating import has_sign
from lanefold.ir.graph import Node
from lanefold.ir.ops import Op
from lanefold.ir.terms import (
    Term,
    Value,
    Variable,
    build,
    floor,
    reinterpret,
    signed,
    unordered,
)
from lanefold.ir.types import Number

# A result and its operands, and those of a second operation of the same kind.
_FIRST, _SECOND = ([Variable(name) for name in names] for names in ("rxyz", "suvw"))


def _implies(given: Term, then: Term) -> Term:
    return ~given | then


def _nan(x: Term) -> Term:
    return unordered(x, x)


def _infinite(x: Term) -> Term:
    return abs(x) == math.inf


def _same(x: Term, y: Term) -> Term:
    return (reinterpret(signed, x) == reinterpret(signed, y)) | (_nan(x) & _nan(y))


def _equal(x: Term, y: Term) -> Term:
    """The same, but for the sign of a zero."""
    return (x == y) | (_nan(x) & _nan(y))


def _unless_nan(r: Term, is_nan: Term, *laws: Term) -> Iterator[Term]:
    yield _nan(r) == is_nan
    yield from (is_nan | law for law in laws)


def _sum(r: Term, x: Term, y: Term) -> Iterator[Term]:
    for p, q in ((x, y), (y, x)):
        yield from _unless_nan(
            r,
            unordered(x, y) | (_infinite(x) & (x == -y)),
            (r == 0) == (x == -y),
            _implies(r == 0, has_sign(r) == (has_sign(x) & has_sign(y))),
            _implies(abs(p) > abs(q), has_sign(r) == has_sign(p)),
            _implies(_infinite(p), r == p),
            _implies(q >= 0, r >= p),
            _implies(q <= 0, r <= p),
        )


def _product(r: Term, x: Term, y: Term) -> Iterator[Term]:
    for p, q in ((x, y), (y, x)):
        yield from _unless_nan(
            r,
            unordered(x, y) | (_infinite(x) & (y == 0)) | (_infinite(y) & (x == 0)),
            has_sign(r) == (has_sign(x) ^ has_sign(y)),
            _implies((p == 0) | _infinite(p), abs(r) == abs(p)),
            _implies(abs(q) >= 1, abs(r) >= abs(p)),
            _implies(abs(q) <= 1, abs(r) <= abs(p)),
        )


def _quotient(r: Term, x: Term, y: Term) -> Iterator[Term]:
    return _unless_nan(
        r,
        unordered(x, y) | (_infinite(x) & _infinite(y)) | ((x == 0) & (y == 0)),
        has_sign(r) == (has_sign(x) ^ has_sign(y)),
        _implies((x == 0) | _infinite(y), r == 0),
        _implies((y == 0) | _infinite(x), _infinite(r)),
        _implies(abs(y) >= 1, abs(r) <= abs(x)),
        _implies(abs(y) <= 1, abs(r) >= abs(x)),
        _implies(abs(x) >= abs(y), abs(r) >= 1),
        _implies(abs(x) <= abs(y), abs(r) <= 1),
    )


def _fused(r: Term, x: Term, y: Term, z: Term) -> Iterator[Term]:
    for p in (x, y):  # These make the product exact.
        yield _implies((p == 0) | (abs(p) == 1) | _infinite(p) | _nan(p), _same(r, x * y + z))
    yield _implies((z == 0) & (x != 0) & (y != 0), _same(r, x * y))
    yield _implies(_nan(z), _nan(r))


def _root(r: Term, x: Term) -> Iterator[Term]:
    return _unless_nan(
        r,
        ~(x >= 0),
        has_sign(r) == has_sign(x),
        (r == 0) == (x == 0),
        _infinite(r) == _infinite(x),
        _implies(x <= 1, r <= 1),
        _implies(x >= 1, r >= 1),
    )


def _exp2(r: Term, x: Term) -> Iterator[Term]:
    return _unless_nan(
        r,
        _nan(x),
        ~has_sign(r),
        _implies(x <= 0, r <= 1),
        _implies(x >= 0, r >= 1),
        _implies(x == math.inf, r == x),
        _implies(x == -math.inf, r == 0),
    )


def _log2(r: Term, x: Term) -> Iterator[Term]:
    return _unless_nan(
        r,
        ~(x >= 0),
        has_sign(r) == (x < 1),
        _implies(x == 1, r == 0),
        _infinite(r) == ((x == 0) | _infinite(x)),
    )


def _power(r: Term, x: Term, y: Term) -> Iterator[Term]:
    one = (y == 0) | (x == 1) | ((x == -1) & _infinite(y))
    whole = floor(y) == y
    odd = whole & (floor(y * 0.5) != y * 0.5)
    extreme = ~one & ((x == 0) | _infinite(x) | _infinite(y))
    grows = (abs(x) > 1) == (y > 0)
    return _unless_nan(
        r,
        ~one & (unordered(x, y) | ((x < 0) & ~_infinite(x) & ~whole)),
        has_sign(r) == (has_sign(x) & odd),
        _implies(one, r == 1),
        _implies(extreme & grows, _infinite(r)),
        _implies(extreme & ~grows, r == 0),
    )


def _wave(r: Term, x: Term, at_zero: Term) -> Iterator[Term]:
    return _unless_nan(r, _nan(x) | _infinite(x), abs(r) <= 1, _implies(x == 0, at_zero))


_LAWS: dict[Op, Callable[..., Iterator[Term]]] = {
    ops.FADD: _sum,
    ops.FSUB: lambda r, x, y: iter([_same(r, x + -y)]),
    ops.FMUL: _product,
    ops.FDIV: _quotient,
    ops.FREM: lambda r, x, y: _unless_nan(r, unordered(x, y) | _infinite(x) | (y == 0)),
    ops.FMA: _fused,
    ops.SQRT: _root,
    ops.EXP2: _exp2,
    ops.LOG2: _log2,
    ops.POW: _power,
    ops.SIN: lambda r, x: _wave(r, x, _same(r, x)),
    ops.COS: lambda r, x: _wave(r, x, r == 1),
}
LAWFUL = frozenset(_LAWS)


def _pair(op: Op, count: int) -> Iterator[Term]:
    """Equal operands give equal results, and rounding keeps order and ignores sign."""
    (r, x, y, z), (s, u, v, w) = _FIRST, _SECOND
    turns = [(u, v), (v, u)] if op in (ops.FADD, ops.FMUL, ops.FMA) else [(u, v)]
    for p, q in turns:
        sizes = (abs(x) == abs(p)) & (abs(y) == abs(q))
        if op is ops.FADD:
            yield _implies((x <= p) & (y <= q), ~(r > s))
            yield _implies((x >= p) & (y >= q), ~(r < s))
            yield _implies((x == -p) & (y == -q), _equal(r, -s))
        elif op in (ops.FMUL, ops.FDIV):
            yield _implies(sizes, _equal(abs(r), abs(s)))
        elif op is ops.FMA:
            turned = has_sign(x) ^ has_sign(y) ^ has_sign(p) ^ has_sign(q)
            yield _implies(sizes & ~turned & _same(z, w), _same(r, s))
            yield _implies(sizes & ~turned & (z == w), _equal(r, s))
            yield _implies(sizes & turned & (z == -w), _equal(r, -s))
        else:
            yield _implies(_same(x, p) & _same(y, q) if count == 2 else _same(x, p), _same(r, s))


@functools.cache
def _law(op: Op, count: int, of_pair: bool) -> Term:
    laws = _pair(op, count) if of_pair else _LAWS[op](*_FIRST[: count + 1])
    return functools.reduce(Term.__and__, laws)


def law(node: Node, other: Node | None = None) -> Node:
    """What is true of a node and its operands, or of two nodes of one operation and type."""
    number = Number("f", node.type.bits)
    values = {
        variable: Value(each, number)
        for variables, result in ((_FIRST, node), (_SECOND, other or node))
        for variable, each in zip(variables, (result, *result.args), strict=False)
    }
    return build(_law(node.op, len(node.args), other is not None), values).node

"""Floats that never round, in Z3: real numbers, with infinities, a NaN and two zeros.

Each also has the logarithm of its size, which turns identities of `exp2`, `log2` and `pow` into
polynomial ones. Of two numbers, the solver knows only that the larger has the larger logarithm.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations, count
from typing import Any, NamedTuple, TypeAlias

import z3

Formula: TypeAlias = Any  # A Z3 term.

TRUE, FALSE = z3.BoolVal(True), z3.BoolVal(False)
ZERO, ONE, HALF = z3.RealVal(0), z3.RealVal(1), z3.RealVal("1/2")
# Of each of these the solver knows only what `Arithmetic` says.
_UNKNOWN = {
    name: z3.Function(name, z3.RealSort(), z3.RealSort())
    for name in ("log", "inverse", "root", "exp2", "sine", "cosine")
}
_FLOOR = z3.Function("floor", z3.RealSort(), z3.IntSort())


def every(*formulas: Formula) -> Formula:
    """Most of the cases of a NaN or an infinity fall away here, and the solver never sees them."""
    parts = [each for each in formulas if each is not TRUE]
    if any(each is FALSE for each in parts):
        return FALSE
    return z3.And(parts) if len(parts) > 1 else parts[0] if parts else TRUE


def some(*formulas: Formula) -> Formula:
    parts = [each for each in formulas if each is not FALSE]
    if any(each is TRUE for each in parts):
        return TRUE
    return z3.Or(parts) if len(parts) > 1 else parts[0] if parts else FALSE


def negation(formula: Formula) -> Formula:
    return FALSE if formula is TRUE else TRUE if formula is FALSE else z3.Not(formula)


def choice(condition: Formula, yes: Formula, no: Formula) -> Formula:
    if condition is TRUE or yes is no:
        return yes
    return no if condition is FALSE else z3.If(condition, yes, no)


class Real(NamedTuple):
    """Of a NaN nothing else is said. `value` is for a finite number, `log` for a regular one."""

    nan: Formula
    infinite: Formula
    minus: Formula
    value: Formula
    log: Formula

    @property
    def finite(self) -> Formula:
        return negation(some(self.nan, self.infinite))

    @property
    def zero(self) -> Formula:
        return every(self.finite, self.value == ZERO)

    @property
    def regular(self) -> Formula:
        return every(self.finite, self.value != ZERO)

    @property
    def size(self) -> Formula:
        return choice(self.minus, -self.value, self.value)


def with_sign(x: Real, minus: Formula) -> Real:
    return x._replace(minus=minus, value=choice(minus, -x.size, x.size))


def negate(x: Real) -> Real:
    return x._replace(minus=negation(x.minus), value=-x.value)


def less(x: Real, y: Real) -> Formula:
    below, above = (every(x.infinite, x.minus), every(y.infinite, negation(y.minus)))
    apart = some(
        every(below, negation(every(y.infinite, y.minus))),
        every(above, negation(x.infinite)),
        every(negation(some(x.infinite, y.infinite)), x.value < y.value),
    )
    return every(negation(some(x.nan, y.nan)), apart)


def equal(x: Real, y: Real) -> Formula:
    infinite = every(x.infinite, y.infinite, x.minus == y.minus)
    finite = every(negation(some(x.infinite, y.infinite)), x.value == y.value)
    return every(negation(some(x.nan, y.nan)), some(infinite, finite))


def same(x: Real, y: Real) -> Formula:
    return some(every(x.nan, y.nan), every(equal(x, y), some(x.value != ZERO, x.minus == y.minus)))


def multiply(x: Real, y: Real) -> Real:
    nan = some(x.nan, y.nan, every(x.infinite, y.zero), every(y.infinite, x.zero))
    infinite = some(x.infinite, y.infinite)
    return Real(nan, infinite, x.minus != y.minus, x.value * y.value, x.log + y.log)


class Arithmetic:
    """The operations that need unknowns. `facts` are what is known of those."""

    def __init__(self) -> None:
        self.facts: list[Formula] = []
        self._names = count()

    def fresh(self, sort: z3.SortRef) -> Formula:
        return z3.Const(f"x{next(self._names)}", sort)

    def _signed(self, x: Real) -> Real:
        self.facts.append(z3.If(x.minus, x.value <= ZERO, x.value >= ZERO))
        return x

    def variable(self) -> Real:
        sorts = z3.BoolSort(), z3.BoolSort(), z3.BoolSort(), z3.RealSort(), z3.RealSort()
        return self._signed(Real(*map(self.fresh, sorts)))

    def number(self, value: Formula) -> Real:
        return Real(FALSE, FALSE, value < ZERO, value, _UNKNOWN["log"](value))

    def constant(self, value: float, meant: Fraction | None = None) -> Real:
        minus = TRUE if math.copysign(1, value) < 0 else FALSE
        if not math.isfinite(value):
            return Real(TRUE if math.isnan(value) else FALSE, TRUE, minus, ZERO, ZERO)
        x = self.number(z3.RealVal(meant or Fraction(value)))._replace(minus=minus)
        fraction, exponent = math.frexp(abs(value))
        return x._replace(log=z3.RealVal(exponent - 1)) if fraction == 0.5 else x

    def add(self, x: Real, y: Real) -> Real:
        nan = some(x.nan, y.nan, every(x.infinite, y.infinite, x.minus != y.minus))
        total = self.number(x.value + y.value)
        minus = some(total.minus, every(x.minus, y.minus))
        minus = choice(x.infinite, x.minus, choice(y.infinite, y.minus, minus))
        return total._replace(nan=nan, infinite=some(x.infinite, y.infinite), minus=minus)

    def invert(self, x: Real) -> Real:
        value = _UNKNOWN["inverse"](x.value)
        self.facts.append(z3.Implies(x.value != ZERO, value * x.value == ONE))
        return Real(x.nan, x.zero, x.minus, choice(x.infinite, ZERO, value), -x.log)

    def root(self, x: Real) -> Real:
        value = _UNKNOWN["root"](x.value)
        self.facts += [value >= ZERO, z3.Implies(x.value >= ZERO, value * value == x.value)]
        nan = some(x.nan, every(x.minus, negation(x.zero)))
        return Real(nan, x.infinite, x.minus, value, x.log * HALF)

    def floor(self, value: Formula) -> Formula:
        """As an integer."""
        whole = _FLOOR(value)
        self.facts += [z3.ToReal(whole) <= value, value < z3.ToReal(whole) + ONE]
        return whole

    def ceil(self, value: Formula) -> Formula:
        return -self.floor(-value)

    def truncate(self, value: Formula) -> Formula:
        return z3.If(value < ZERO, self.ceil(value), self.floor(value))

    def nearest(self, value: Formula) -> Formula:
        up = self.floor(value + HALF)
        return z3.If(z3.And(z3.ToReal(up) == value + HALF, up % 2 == 1), up - 1, up)

    def remainder(self, x: Real, y: Real) -> Real:
        quotient = z3.ToReal(self.truncate(multiply(x, self.invert(y)).value))
        rest = self.number(choice(y.infinite, x.value, x.value - y.value * quotient))
        return rest._replace(nan=some(negation(x.finite), y.nan, y.zero), minus=x.minus)

    def whole(self, x: Real, value: Formula) -> Real:
        """`x` rounded to the integer `value`, which keeps the sign of a zero."""
        value = z3.ToReal(value)
        return x._replace(value=value, log=_UNKNOWN["log"](value))

    def _exponential(self, log: Formula) -> Formula:
        value = _UNKNOWN["exp2"](log)
        self.facts.append(value > ZERO)
        return value

    def exp2(self, x: Real) -> Real:
        value = choice(x.infinite, ZERO, self._exponential(x.value))
        return Real(x.nan, every(x.infinite, negation(x.minus)), FALSE, value, x.value)

    def log2(self, x: Real) -> Real:
        nan = some(x.nan, every(x.minus, negation(x.zero)))
        minus = some(x.zero, every(negation(x.infinite), x.log < ZERO))
        return Real(nan, some(x.zero, x.infinite), minus, x.log, _UNKNOWN["log"](x.log))

    def power(self, x: Real, y: Real) -> Real:
        unit = every(x.finite, some(x.value == ONE, every(x.value == -ONE, y.infinite)))
        one = some(y.zero, every(unit, some(negation(x.minus), negation(y.nan))))
        odd, even = (y.value == z3.ToReal(2 * self.floor(y.value * HALF) + rest) for rest in (1, 0))
        whole = some(y.infinite, odd, even)
        nan = some(x.nan, y.nan, every(x.minus, x.regular, negation(whole)))
        minus = every(x.minus, y.finite, odd)
        extreme = some(x.zero, x.infinite, y.infinite)
        grows = some(x.infinite, x.size > ONE) != y.minus
        log = y.value * x.log
        size = choice(extreme, ZERO, self._exponential(log))
        general = Real(nan, every(extreme, grows), minus, choice(minus, -size, size), log)
        return Real(*(choice(one, *pair) for pair in zip(self.constant(1), general, strict=True)))

    def wave(self, name: str, x: Real) -> Real:
        height = _UNKNOWN[name](z3.Abs(x.value))
        y = self.number(z3.If(x.value < ZERO, -height, height) if name == "sine" else height)
        at_zero = y.value == (ZERO if name == "sine" else ONE)
        self.facts += [y.value <= ONE, y.value >= -ONE, z3.Implies(x.value == ZERO, at_zero)]
        minus = choice(x.zero, x.minus, y.minus) if name == "sine" else y.minus
        return y._replace(nan=negation(x.finite), minus=minus)

    def orders(self, numbers: list[Real]) -> Iterator[Formula]:
        """Sizes are in the order of their logarithms."""
        distinct = {(x.value.get_id(), x.log.get_id(), x.finite.sexpr()): x for x in numbers}
        sized = [
            (x.regular, z3.Abs(x.value), x.log) for x in (self.constant(1), *distinct.values())
        ]
        for (first, a, log_a), (second, b, log_b) in combinations(sized, 2):
            agree = z3.And((a < b) == (log_a < log_b), (b < a) == (log_b < log_a))
            yield z3.Implies(every(first, second), agree)

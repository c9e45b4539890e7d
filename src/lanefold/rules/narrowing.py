"""Moves operations into the narrowest lanes that hold their values.

Sums are narrowed whole, by `rewrite.regroup`. For the rest, `widen` sinks towards the users
whatever it costs, and `narrow` rises towards the operands where that pays.
"""

import operator
from collections.abc import Callable

from lanefold.ir.fixed_point import floor_divide, floor_modulo
from lanefold.ir.terms import (
    Term,
    cast,
    fits,
    half,
    maximum,
    minimum,
    narrow,
    select,
    signed,
    unsigned,
    widen,
    width,
)
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import NARROW, NARROW_SIGNED, NARROW_UNSIGNED, K, N, a, b, k, p, x, y

Binary = Callable[[Term, Term], Term]

BITWISE: list[Binary] = [operator.and_, operator.or_, operator.xor]
MODULAR: list[Binary] = [operator.add, operator.sub, operator.mul, *BITWISE]
COMPARISONS: list[Binary] = [operator.lt, operator.le, operator.eq, operator.ne]

sink = RuleSet(types=NARROW, always=True)

for op in (minimum, maximum, *BITWISE):
    sink(op(widen(a), widen(b)), widen(op(a, b)))
for op in COMPARISONS:
    sink(op(widen(a), widen(b)), op(a, b))
for op in (floor_divide, floor_modulo):
    sink(op(widen(a), widen(b)), widen(op(a, b)), types=NARROW_UNSIGNED)
    sink(op(widen(a), widen(b)), widen(op(a, b)), when=b >= 0, types=NARROW_SIGNED)
sink(select(p, widen(a), widen(b)), widen(select(p, a, b)))
sink(abs(widen(a)), widen(cast(unsigned, abs(a))), types=NARROW_SIGNED)
sink(widen(a) >> y, widen(a >> narrow(y)), when=cast(unsigned, y) < cast(unsigned, width(y)) / 2)
# A mask hides how its other operand was extended.
sink(
    widen(a) & K,
    widen(cast(unsigned, a & narrow(K))),
    when=fits(half, cast(unsigned, K)),
    types=NARROW_SIGNED,
)

# A product that fits needs no wider lanes, whatever its operands' sign.
for sign in (unsigned, signed):
    product = widen(a) * widen(b)
    sink(product, widen(cast(sign, a * b)), when=fits(half, cast(sign, product)))

rise = RuleSet(types=NARROW)

# The low half of these depends only on the low halves.
for op in MODULAR:
    rise(narrow(op(x, y)), op(narrow(x), narrow(y)), types=NARROW_UNSIGNED)
rise(narrow(select(p, x, y)), select(p, narrow(x), narrow(y)), types=NARROW_UNSIGNED)
rise(narrow(x << y), narrow(x) << narrow(y), when=y < width(y) / 2, types=NARROW_UNSIGNED)

# These need the whole of each operand.
for op in (minimum, maximum):
    rise(narrow(op(x, y)), op(narrow(x), narrow(y)), when=fits(half, x) & fits(half, y))
rise(narrow(abs(x)), abs(narrow(x)), when=fits(half, x), types=NARROW_SIGNED)
rise(narrow(x >> N), narrow(x) >> narrow(N), when=fits(half, x) & (N >= 0) & (N < width(N) / 2))

rise(
    narrow(cast(unsigned, widen(a)) >> N),
    a >> narrow(N),
    when=(N >= 0) & (N < width(N) / 2),
    types=NARROW_SIGNED,
)

# Narrowing does not pay between values that are wide anyway.
for op in (operator.add, operator.sub):
    rise(widen(op(narrow(x), narrow(y))), op(x, y), when=fits(half, op(x, y)))
for op in (operator.add, operator.mul):
    rise(widen(op(narrow(x), k)), op(x, widen(k)), when=fits(half, op(x, widen(k))))

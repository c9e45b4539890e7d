"""Comparisons that are decided, negated, merged, or made of a choice between constants."""

import operator

from lanefold.ir.floating import maximum_number, minimum_number
from lanefold.ir.intrinsics import PREDICATES
from lanefold.ir.terms import select
from lanefold.ir.types import FLOATS, INTEGERS, UNSIGNED
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.spellings import NNAN
from lanefold.rules.variables import a, b, c, j, k, n, p

integer, real = RuleSet(), RuleSet(types=FLOATS)

# An integer equals itself. A float need not.
integer(a < a, 0)
integer(a <= a, 1)
integer(a == a, 1, types=UNSIGNED)
integer(a != a, 0, types=UNSIGNED)

# A NaN is unequal to all, but neither below nor above anything.
real(~(a == b), a != b)
real(~(a != b), a == b)
real(~(a < b), b <= a, freedoms=NNAN)
real(~(a <= b), b < a, freedoms=NNAN)
for name, opposite in {"ult": a >= b, "ule": a > b, "ugt": a <= b, "uge": a < b}.items():
    real(~PREDICATES[name](a, b), opposite)

# Only a zero equals its negative, or has no positive magnitude.
real(-a == a, a == 0)
real(-a != a, a != 0)
real(-abs(a) >= 0, a == 0)
real(abs(a) <= 0, a == 0)

# To pass either of two bounds is to pass the looser. A bound that is NaN is passed by nothing.
for below in (operator.lt, operator.le):
    real(below(a, b) | below(a, c), below(a, maximum_number(b, c)))
    real(below(a, c) | below(b, c), below(minimum_number(a, b), c))

# Each of two constants is compared now, which leaves a choice between truths.
choice = select(p, j, k)
for rule, orders, equalities in ((integer, INTEGERS, UNSIGNED), (real, FLOATS, FLOATS)):
    for compare in (operator.lt, operator.le, operator.gt, operator.ge):
        rule(compare(choice, n), select(p, compare(j, n), compare(k, n)), types=orders)
    for compare in (operator.eq, operator.ne):
        rule(compare(choice, n), select(p, compare(j, n), compare(k, n)), types=equalities)
for compare in map(PREDICATES.__getitem__, ["one", "ueq", "ult", "ule", "ugt", "uge"]):
    real(compare(choice, n), select(p, compare(j, n), compare(k, n)))

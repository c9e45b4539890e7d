"""Selections beyond those of `selects`, and the minima, maxima and clamps of floats."""

from lanefold.ir.floating import clamp_unit, select_nonzero
from lanefold.ir.intrinsics import PREDICATES, maxnum, minnum
from lanefold.ir.terms import select
from lanefold.ir.types import FLOATS, UNSIGNED, boolean
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.spellings import EXTREMES, NNAN, NSZ, clamps
from lanefold.rules.variables import a, b, c, p

integer, real = RuleSet(types=(boolean, *UNSIGNED)), RuleSet(types=FLOATS)

# Within an arm, the condition is known.
for rule in (integer, real):
    rule(select(p, select(p, a, b), c), select(p, a, c))
    rule(select(p, a, select(p, b, c)), select(p, a, c))

# Between equal arms there is nothing to choose.
real(select_nonzero(a, b, b), b)
for least, greatest in EXTREMES:
    real(least(a, a), a)
    real(greatest(a, a), a)

# A comparison cannot order NaNs or the two zeros. Otherwise it picks the minimum or the maximum.
unordered_below = [PREDICATES[name](a, b) for name in ("ult", "ule")]
unordered_below += [PREDICATES[name](b, a) for name in ("ugt", "uge")]
for below in (a < b, a <= b, *unordered_below):
    real(select(below, a, b), minnum(a, b), freedoms=NNAN | NSZ)
    real(select(below, b, a), maxnum(a, b), freedoms=NNAN | NSZ)

# A clamp to [0, 1]. If its upper bound comes first, a NaN becomes 1 and not 0.
for least, greatest in EXTREMES:
    real(least(greatest(a, 0), 1), clamp_unit(a), needs="!lower_fsat")
    real(greatest(least(a, 1), 0), clamp_unit(a), needs="!lower_fsat", freedoms=NNAN)

# What is clamped is within the bounds.
for number, clamped in enumerate(clamps(a)):
    real(clamps(clamped)[number], clamped)
for least, greatest in EXTREMES:
    clamped = greatest(least(a, 1), 0)
    real(greatest(least(clamped, 1), 0), clamped)

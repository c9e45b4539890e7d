"""Comparisons, booleans, and selections that are really arithmetic."""

from lanefold.ir.terms import maximum, minimum, select
from lanefold.ir.types import FLOATS, SIGNED, UNSIGNED, boolean
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b, j, k, p

rule = RuleSet()
EVERY = (boolean, *UNSIGNED, *FLOATS)

# A decided or pointless choice.
rule(select(p, a, b), a, when=p, always=True, types=EVERY)
rule(select(p, a, b), b, when=~p, always=True, types=EVERY)
rule(select(p, a, a), a, types=EVERY)
rule(select(~p, a, b), select(p, b, a), types=EVERY)

# Between equal values there is nothing to choose.
rule(select((a == b) & p, a, b), b, types=UNSIGNED)
rule(select((a == b) | p, a, b), select(p, a, b), types=UNSIGNED)

# A negated comparison is another comparison.
rule(~(a < b), b <= a)
rule(~(a <= b), b < a)
rule(~(a == b), a != b, types=UNSIGNED)
rule(~(a != b), a == b, types=UNSIGNED)

# A boolean that went through a number.
rule(select(p, k, 0) != 0, p, when=k != 0, types=UNSIGNED)
rule(select(p, k, 0) == 0, ~p, when=k != 0, types=UNSIGNED)
rule(select(p, k, 0) * a, select(p, k * a, 0), types=UNSIGNED)


for below in (a < b, a <= b):
    rule(select(below, a, b), minimum(a, b))
    rule(select(below, b, a), maximum(a, b))

# The same, where the comparison's constant is the bound's neighbour.
rule(select(a < j, a, k), minimum(a, k), when=(k < j) & (k + 1 == j))
rule(select(j < a, a, k), maximum(a, k), when=(j < k) & (j + 1 == k))
rule(select(j <= a, k, a), minimum(a, k), when=(k < j) & (k + 1 == j))
rule(select(a <= j, k, a), maximum(a, k), when=(j < k) & (j + 1 == k))

# A clamp written as two choices on the unclamped value.
for under, over in ((a < j, k < a), (a <= j, k <= a)):
    rule(select(under, j, minimum(a, k)), minimum(maximum(a, j), k), when=j <= k)
    rule(select(over, k, maximum(a, j)), minimum(maximum(a, j), k), when=j <= k)

for negative in (a < 0, a <= 0):
    rule(select(negative, -a, a), abs(a), types=SIGNED)
for positive in (a > 0, a >= 0):
    rule(select(positive, a, -a), abs(a), types=SIGNED)

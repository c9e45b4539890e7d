"""Booleans, and the numbers that stand for them."""

from lanefold.ir.floating import logical_and, logical_xor, set_unequal
from lanefold.ir.terms import cast, like, select, signed
from lanefold.ir.types import FLOATS, UNSIGNED, boolean
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.spellings import clamps, indicators
from lanefold.rules.variables import a, k, p, q

integer, real = RuleSet(types=[boolean]), RuleSet(types=FLOATS)
true = like(p, 1)

# Comparing with a truth, or choosing between the two, is the boolean or its negation.
integer(p == 1, p)
integer(p != 0, p)
integer(p == 0, ~p, always=True)
integer(p != 1, ~p, always=True)
integer(select(p, true, 0), p, always=True)
integer(select(p, 0, true), ~p, always=True)

for number in UNSIGNED:
    # The product of ones and zeros is their conjunction.
    integer(cast(number, p) * cast(number, q), cast(number, p & q), types=[number])
    # A boolean in every bit keeps all of a constant or none, such as the bits of 1.0.
    integer(cast(number, cast(signed, p)) & k, select(p, k, 0), types=[number])

for number in FLOATS:
    for x, y in zip(indicators(number, p), indicators(number, q), strict=True):
        # So it is with floats, where a clamped sum is the disjunction.
        real(x * y, cast(number, p & q), types=[number])
        for either in clamps(x + y):
            real(either, cast(number, p | q), types=[number])
        # Of a one and a zero, only the one has a negative below zero.
        real(-x < 0, p, types=[number])
        real(0 - x < 0, p, types=[number])

# These read a float as true unless it is zero, and give 1.0 for true, whatever it was.
real(logical_and(a, 0), 0)
real(logical_xor(a, a), 0)
real(logical_xor(a, 0), set_unequal(a, 0))

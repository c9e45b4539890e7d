"""Quotients, reciprocals and roots."""

from lanefold.ir.floating import reciprocal, rsqrt
from lanefold.ir.terms import sqrt
from lanefold.ir.types import FLOATS
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.spellings import ARCP
from lanefold.rules.variables import a

real = RuleSet(types=FLOATS)

# These have names, which other rules match.
real(1 / a, reciprocal(a))
real(reciprocal(sqrt(a)), rsqrt(a))

# One divides nothing.
real(a / 1, a)
real(a / -1, -a, needs="!lower_negate")

# Two reciprocals cancel, but for their roundings.
real(reciprocal(reciprocal(a)), a, freedoms=ARCP)
real(reciprocal(rsqrt(a)), sqrt(a), needs="!lower_fsqrt", freedoms=ARCP)

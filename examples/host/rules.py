"""A few rules in lanefold's own syntax."""

from lanefold.ir.fixed_point import rounding_mean
from lanefold.ir.ops import Flag
from lanefold.ir.terms import Variable, count_ones, narrow, trailing_zeros, widen
from lanefold.ir.types import FLOATS, UNSIGNED, i8, i16, u8, u16
from lanefold.rewrite.rule import RuleSet

a, b, k = Variable("a"), Variable("b"), Variable("k", constant=True)
simplify = RuleSet(types=UNSIGNED, always=True)

simplify(a + 0, a)
simplify((a + b) - b, a)
simplify(a * k, a << trailing_zeros(k), when=count_ones(k) == 1)
simplify(narrow((widen(a) + widen(b) + 1) >> 1), rounding_mean(a, b), types=[u8, i8, u16, i16])

# -0.0 + 0.0 is 0.0.
simplify(a + 0.0, a, types=FLOATS, freedoms=Flag.nsz)
simplify(a - b, a + -b, types=FLOATS, needs="lower_fsub")

"""A rule file: `lanefold prove examples/rules.py` proves each rule at each of its types."""

from lanefold.ir.fixed_point import saturating_sub
from lanefold.ir.ops import Flag
from lanefold.ir.terms import Variable, count_ones, maximum
from lanefold.ir.types import FLOATS, UNSIGNED
from lanefold.rewrite.rule import RuleSet

a, b, k = Variable("a"), Variable("b"), Variable("k", constant=True)
rule = RuleSet(types=UNSIGNED)

# The bits that are in either, less those that are in both.
rule((a | b) - (a & b), a ^ b)

# A difference that stops at zero.
rule(maximum(a, b) - b, saturating_sub(a, b))

# The remainder by a power of two is the bits below it.
rule(a % k, a & (k - 1), when=count_ones(k) == 1)

# -0.0 + 0.0 is 0.0, so this needs leave to ignore the sign of a zero.
rule(a + 0.0, a, types=FLOATS, freedoms=Flag.nsz)

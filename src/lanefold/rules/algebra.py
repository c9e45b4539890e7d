"""Identities of integer arithmetic and bit operations."""

from lanefold.ir.terms import maximum, minimum, width
from lanefold.ir.types import INTEGERS, SIGNED, UNSIGNED, boolean
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b, j, k, n

# Most of these hold whatever the sign, so the unsigned types stand for both.
rule = RuleSet(types=UNSIGNED)
BITS = (boolean, *UNSIGNED)

# Neutral and cancelling operands.
rule(a + 0, a, always=True)
rule(a - 0, a, always=True)
rule(a * 1, a, always=True)
rule(a << 0, a, always=True)
rule(a >> 0, a, always=True, types=INTEGERS)
rule(a - a, 0)
rule((a + b) - b, a)
rule((a - b) + b, a)
rule(a + -b, a - b, needs="!lower_sub")
rule(a - k, a + -k, always=True)
rule((a + j) + k, a + (j + k))
# A constant factor goes last, where linear forms see it.
rule((a * j) * k, a * (j * k), always=True)
rule((a * k) * b, (a * b) * k, always=True)

rule(a | 0, a, always=True, types=BITS)
rule(a ^ 0, a, always=True, types=BITS)
rule(a ^ a, 0, types=BITS)
rule(a & a, a, types=BITS)
rule(a | a, a, types=BITS)
rule((a ^ j) ^ k, a ^ (j ^ k), types=BITS)
rule((a & j) & k, a & (j & k))
rule((a | j) | k, a | (j | k))
rule((a & k) | (b & k), (a | b) & k)
# A mask that clears no bit which could be set.
rule(a & k, a, when=(a & ~k) == 0, always=True, types=BITS)

# Two shifts the same way are one.
in_range = (j >= 0) & (n >= 0) & (j < width(a)) & (n < width(a)) & (j + n < width(a))
rule((a >> j) >> n, a >> (j + n), when=in_range, types=INTEGERS)
rule((a << j) << n, a << (j + n), when=in_range)
rule((a >> n) << n, a & (-1 << n), types=INTEGERS)

# A bound that cannot bind.
rule(minimum(a, b), a, when=a <= b, always=True, types=INTEGERS)
rule(maximum(a, b), a, when=a >= b, always=True, types=INTEGERS)
rule(minimum(a, a), a, types=INTEGERS)
rule(maximum(a, a), a, types=INTEGERS)
rule(minimum(minimum(a, j), k), minimum(a, minimum(j, k)), types=INTEGERS)
rule(maximum(maximum(a, j), k), maximum(a, maximum(j, k)), types=INTEGERS)
# A clamp applies its lower bound first.
rule(maximum(minimum(a, k), j), minimum(maximum(a, j), k), when=j <= k, always=True, types=INTEGERS)

rule(abs(-a), abs(a), types=SIGNED)
rule(maximum(a, -a), abs(a), types=SIGNED)

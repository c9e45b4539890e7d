"""Conversions between booleans, integers and floats."""

from lanefold.ir.floating import EXPONENT_BIAS, ldexp, power_of_two
from lanefold.ir.terms import Variable, cast, signed, truncate
from lanefold.ir.types import FLOATS, INTEGERS, UNSIGNED, boolean, i32
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, p

e = Variable("e", i32)
integer, real = RuleSet(types=[boolean]), RuleSet(types=FLOATS)

# A boolean that went through a number.
for number in UNSIGNED:
    for spread in (cast(number, p), cast(number, cast(signed, p))):
        integer(spread != 0, p)
        integer(spread == 0, ~p)
for number in FLOATS:
    real(cast(number, p) != 0, p, types=[number])
    real(cast(number, p) == 0, ~p, types=[number])
    real(cast(number, cast(i32, p)), cast(number, p), types=[number])

# A conversion to an integer rounds towards zero by itself.
for number in INTEGERS:
    real(cast(number, truncate(a)), cast(number, a))

# An exponent becomes a float's bits only if that float is normal: 2^128 is not, but 2^128 / 4 is.
for number in FLOATS:
    bias = EXPONENT_BIAS[number.bits]
    real(ldexp(a, e), a * power_of_two(number, e), when=(-bias < e) & (e <= bias), types=[number])

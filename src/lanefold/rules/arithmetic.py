"""Identities of sums and products, beyond those of `algebra`."""

from lanefold.ir.floating import lerp
from lanefold.ir.intrinsics import fmuladd
from lanefold.ir.terms import Variable, fma
from lanefold.ir.types import FLOATS, SIGNED, UNSIGNED
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.spellings import NINF, NNAN, NSZ, REASSOC, differences
from lanefold.rules.variables import a, b, c, k

t = Variable("t")
integer, real = RuleSet(types=UNSIGNED), RuleSet(types=FLOATS)

# A second change of sign undoes the first, and a magnitude forgets it.
integer(-(-a), a)  # noqa: B002
integer(abs(abs(a)), abs(a), types=SIGNED)
real(-(-a), a)  # noqa: B002
real(abs(abs(a)), abs(a))
real(abs(-a), abs(a))
real(abs(0 - a), abs(a))

# Only the negative zero is neutral in a sum, since -0 + 0 is 0.
real(a + -0.0, a)
real(a - 0, a)
real(a + 0, a, freedoms=NSZ)

# A product with one or minus one does not round. One with zero may be NaN or -0.
real(a * 1, a)
real(a * -1, -a, needs="!lower_negate")
real(a * 0, 0, freedoms=NNAN | NSZ)
integer(a * -1, -a)
# A constant factor takes in a negation.
real(-(a * k), a * -k)

# A term meets its negative. Infinities leave a NaN.
integer(-a + a, 0)
integer(-a + (a + b), b)
integer(a + (-a + b), b)
for nothing in differences(a, a):
    real(nothing, 0, freedoms=NNAN)
for undone in differences(a + b, a):
    real(undone, b, freedoms=REASSOC | NSZ | NNAN)
for gap in differences(b, a):
    real(a + gap, b, freedoms=REASSOC | NSZ | NNAN)

# A sum or a difference takes in the negation of its operand.
integer(a - -b, a + b)
real(a - -b, a + b)
real(a - (0 - b), a + b, freedoms=NSZ)
real(a + -b, a - b, needs="!lower_sub")
real(a + (0 - b), a - b, needs="!lower_sub", freedoms=NSZ)
real(-0.0 - a, -a, needs="!lower_negate")
real(0 - a, -a, needs="!lower_negate", freedoms=NSZ)

# A common factor is multiplied once.
integer(a * b + a * c, a * (b + c))
real(a * b + a * c, a * (b + c), freedoms=REASSOC | NSZ | NNAN)
real(a * b - a * c, a * (b - c), freedoms=REASSOC | NSZ | NNAN)

# A multiply-add with a trivial part is just its other part.
for multiply_add in (fma, fmuladd):
    real(multiply_add(a, b, -0.0), a * b)
    real(multiply_add(a, b, 0), a * b, freedoms=NSZ)
    for by_one, by_zero in (((a, 1), (a, 0)), ((1, a), (0, a))):
        real(multiply_add(*by_one, b), a + b)
        real(multiply_add(*by_zero, b), b, freedoms=NNAN | NSZ)

# An interpolation at an end, between equal ends, or from zero.
real(lerp(a, b, 0), a, freedoms=NNAN | NSZ)
real(lerp(a, b, 1), b, freedoms=NNAN | NSZ)
real(lerp(a, a, t), a, freedoms=REASSOC | NSZ | NNAN)
real(lerp(0, b, t), b * t, freedoms=NNAN | NSZ)

# An interpolation, as weights or as a step. Without an instruction, the step saves a product.
for rest in differences(1, t):
    real(a * rest + b * t, lerp(a, b, t), needs="!lower_flrp")
    real(a * rest + b * t, a + t * (b - a), needs="lower_flrp", freedoms=REASSOC | NSZ | NINF)
for step in differences(b, a):
    real(a + t * step, lerp(a, b, t), needs="!lower_flrp", freedoms=REASSOC | NSZ | NINF)

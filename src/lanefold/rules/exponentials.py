"""Exponentials, logarithms and powers."""

from lanefold.ir.floating import reciprocal, rsqrt
from lanefold.ir.terms import Variable, exp2, log2, power, select, sqrt
from lanefold.ir.types import FLOATS
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.spellings import AFN, NINF, NNAN, NSZ, REASSOC, differences
from lanefold.rules.variables import a, b, c

d = Variable("d")
real = RuleSet(types=FLOATS)

# Each undoes the other, where the logarithm exists.
real(exp2(log2(a)), a, freedoms=AFN | NNAN | NSZ)
real(log2(exp2(a)), a, freedoms=AFN | NSZ)

# A small whole power is a product, and a power of two an exponential.
real(power(a, 1), a, freedoms=AFN)
real(power(a, 2), a * a, freedoms=AFN)
real(power(a, 3), a * a * a, freedoms=AFN)
real(power(a, 4), (a * a) * (a * a), freedoms=AFN)
real(power(a, -1), reciprocal(a), freedoms=AFN)
real(power(2, a), exp2(a), freedoms=AFN)

# A scaled logarithm in an exponent makes a power.
real(exp2(log2(a) * b), power(a, b), needs="!lower_fpow", freedoms=REASSOC | NNAN | NINF)
real(
    exp2(log2(a) * b + log2(c) * d),
    power(a, b) * power(c, d),
    needs="!lower_fpow",
    freedoms=REASSOC | NNAN | NINF,
)

# A display's gamma and its inverse, which programs compute or give to six digits.
for inverse in (0.454545, 1 / 2.2):
    real(power(power(a, 2.2), inverse), a, freedoms=AFN | NNAN | NINF | NSZ)
    real(power(abs(power(a, 2.2)), inverse), abs(a), freedoms=AFN | NNAN)

# A root or a reciprocal scales an exponent or a logarithm.
real(sqrt(exp2(a)), exp2(a * 0.5), freedoms=AFN)
real(rsqrt(exp2(a)), exp2(a * -0.5), freedoms=REASSOC)
real(reciprocal(exp2(a)), exp2(-a), freedoms=REASSOC)
real(log2(sqrt(a)), log2(a) * 0.5, freedoms=AFN)
real(log2(rsqrt(a)), log2(a) * -0.5, freedoms=REASSOC | NSZ | NNAN)
real(log2(reciprocal(a)), -log2(a), freedoms=REASSOC | NSZ | NINF)

# A negative base may have a positive power, so its sign must go; and 0 to the 0 is 1.
real(log2(power(a, b)), select(b == 0, 0, b * log2(abs(a))), freedoms=AFN | NSZ | NNAN | NINF)

# Logarithms turn products into sums, and exponentials turn them back.
real(log2(a) + log2(b), log2(a * b), freedoms=REASSOC | NNAN)
for difference in differences(log2(a), log2(b)):
    real(difference, log2(a / b), freedoms=REASSOC | NNAN | NINF)
real(exp2(a) * exp2(b), exp2(a + b), freedoms=REASSOC)

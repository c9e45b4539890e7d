"""Rules that select x86 instructions, or that steer towards what x86 does well."""

from lanefold.ir.fixed_point import mul_high, rounding_mean, rounding_mul_high
from lanefold.ir.types import i8, i16, u8, u16
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b
from lanefold.targets.x86.instructions import vpavgb, vpavgw, vpmulhrsw, vpmulhuw, vpmulhw

rule = RuleSet(always=True)

rule(rounding_mean(a, b), vpavgb(a, b), types=[u8])
rule(rounding_mean(a, b), vpavgw(a, b), types=[u16])
rule(mul_high(a, b), vpmulhw(a, b), types=[i16])
rule(mul_high(a, b), vpmulhuw(a, b), types=[u16])
rule(rounding_mul_high(a, b), vpmulhrsw(a, b), types=[i16])

# Flipping the sign bit keeps the order, and makes a signed mean an unsigned one.
for number, average in ((i8, vpavgb), (i16, vpavgw)):
    flip = number.lowest
    rule(rounding_mean(a, b), average(a ^ flip, b ^ flip) ^ flip, types=[number])

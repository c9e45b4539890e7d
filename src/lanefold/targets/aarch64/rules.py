"""Rules that select lane-wise NEON instructions, or that steer towards what NEON does well."""

from lanefold.ir.fixed_point import (
    mean,
    mul_high,
    rounding_mean,
    rounding_mul_high,
    rounding_shift,
    saturate,
    saturating_rounding_mul_high,
)
from lanefold.ir.terms import lowest, same, width
from lanefold.ir.types import u16
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import NARROW, a, b, n
from lanefold.targets.aarch64 import instructions as neon
from lanefold.targets.rules import divide_by_255, fold_shifts, split_long_shifts

rule, for_ir = RuleSet(always=True), RuleSet(always=True)

for op, family in ((mean, neon.hadd), (rounding_mean, neon.rhadd)):
    for number, each in family.items():
        rule(op(a, b), each(a, b), types=[number])

for number, each in neon.rshr.items():
    rule(rounding_shift(a, n), each(a, n), when=(n > 0) & (n < width(n)), types=[number])

# Dividing by 255 and rounding, as a lerp does, is two rounding shifts.
rule(
    mul_high(a + 128, 257),
    rounding_shift(a + rounding_shift(a, 8), 8),
    when=a <= 0xFE80,
    types=[u16],
)
divide_by_255(rule)

for number in neon.FRACTIONS:
    doubled, rounded = neon.sqdmulh[number], neon.sqrdmulh[number]
    rule(saturating_rounding_mul_high(a, b), rounded(a, b), types=[number])
    rule(rounding_mul_high(a, b), rounded(a, b), when=b != lowest(same, b), types=[number])
for number, each in neon.MUL_HIGH.items():
    rule(mul_high(a, b), each(a, b), types=[number])

fold_shifts(rule, neon.NARROWS, neon.rshr.__getitem__)
split_long_shifts(rule, NARROW, neon.rshr.__getitem__)

# A kernel narrows two registers at a time, and LLVM IR one.
for pack in neon.NARROWS:
    result, source = pack.signature
    if pack.op is saturate:
        for_ir(saturate(result, a), pack.instruction(a), types=[source])
    else:
        encodable = (n >= pack.shifts[0]) & (n <= pack.shifts[-1])
        for_ir(pack.op(result, a, n), pack.instruction(a, n), when=encodable, types=[source])

SELECTION, FOR_IR = rule.rules, for_ir.rules

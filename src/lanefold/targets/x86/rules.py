"""Rules that select x86 instructions, or that steer towards what x86 does well."""

from functools import partial

from lanefold.ir.fixed_point import mean, mul_high, rounding_mean, rounding_mul_high
from lanefold.ir.terms import (
    cast,
    cast_like,
    fits,
    highest,
    narrow,
    select,
    signed,
    unsigned,
    widen,
)
from lanefold.ir.types import f32, i8, i16, i32, u8, u16, u32
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import K, N, a, b, j, k, p, x
from lanefold.targets.x86.instructions import vpavgb, vpavgw, vpmulhrsw, vpmulhuw, vpmulhw

rule = RuleSet(always=True)

rule(rounding_mean(a, b), vpavgb(a, b), types=[u8])
rule(rounding_mean(a, b), vpavgw(a, b), types=[u16])
rule(mul_high(a, b), vpmulhw(a, b), types=[i16])
rule(mul_high(a, b), vpmulhuw(a, b), types=[u16])
rule(rounding_mul_high(a, b), vpmulhrsw(a, b), types=[i16])

# The halves of a product are one instruction each, and need no moves.
for number, high in ((i16, vpmulhw), (u16, vpmulhuw)):
    joined = high(a, b) << narrow(16 - N) | cast(unsigned, a * b) >> narrow(N)
    for product in (widen(a) * widen(b), cast(unsigned, widen(a) * widen(b)))[: 1 + number.signed]:
        rule(narrow(product >> N), joined, when=(N > 0) & (N < 16), types=[number], always=False)

# A byte reaches a word in one move, so a stop on the way to a float only adds another.
rule(
    cast(f32, widen(cast(signed, widen(a) + K))),
    cast(f32, cast(i32, a) + cast(i32, cast(signed, K))),
    when=fits(i16, cast(i32, a) + cast(i32, cast(signed, K))),
    types=[u8, i8],
)

# The upper halves of 64-bit lanes are only picked, and the rest of the work has half the lanes.
upper = narrow(cast(unsigned, x) >> 32)
rule(
    narrow(x >> N),
    cast_like(narrow(x), upper) >> narrow(N - 32),
    when=(N > 32) & (N < 64),
    types=[i32, u32],
)
rule(narrow(cast(unsigned, x + K) >> 32), upper + narrow(K >> 32), when=narrow(K) == 0, types=[u32])

# Without mask registers a blend is dearer than a bitwise and, and only a signed `<` is one
# instruction. Two bounds are one, on the distance from the lower.
avx2 = partial(rule, types=[u8, u16], needs="!avx512bw")
avx2(select(p, a + k, a), a + select(p, k, 0))
avx2(select(p, a, a + k), a + select(p, 0, k))
top = highest(signed, k) + 1
for above, least in ((j <= a, j), (j < a, j + 1)):
    for below, beyond in ((a <= k, k + 1), (a < k, k)):
        inside = cast(signed, a + (top - least)) < cast(signed, beyond - least + top)
        avx2(above & below, inside, when=(j < k) & (least < beyond))

# Bytes have no shift.
rule(mean(a, k), vpavgb(a, k - 1), when=k > 0, types=[u8])
rule(mean(a, b), vpavgb(a, b) - ((a ^ b) & 1), types=[u8])

# Flipping the sign bit keeps the order, and makes a signed mean an unsigned one.
for number, average in ((i8, vpavgb), (i16, vpavgw)):
    flip = number.lowest
    rule(rounding_mean(a, b), average(a ^ flip, b ^ flip) ^ flip, types=[number])

"""Rules that select lane-wise HVX instructions, or that steer towards what HVX does well."""

from lanefold.ir.fixed_point import (
    absolute_difference,
    floor_divide,
    long_division,
    mean,
    mul_high,
    rounding_mean,
    rounding_mul_high,
    rounding_shift,
    saturate,
    saturate_rounded,
    saturating_add,
    saturating_rounding_mul_high,
    saturating_sub,
)
from lanefold.ir.instruction import Instruction
from lanefold.ir.terms import (
    Term,
    cast,
    fits,
    half,
    maximum,
    minimum,
    narrow,
    select,
    signed,
    trailing_zeros,
    unsigned,
    widen,
    width,
)
from lanefold.ir.types import i8, i16, i32, u8, u16, u32
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import K, a, b, is_power_of_two, k, n, unsigned_half, x
from lanefold.targets.hexagon import instructions as hvx
from lanefold.targets.hexagon.encoding import BITS
from lanefold.targets.hexagon.moves import PACKS
from lanefold.targets.rules import (
    count_signs,
    divide_by_255,
    fold_shifts,
    halve_differences,
    is_not_lowest,
    requantize,
    saturate_magnitudes,
    split_long_shifts,
)

rule, where_it_pays = RuleSet(always=True), RuleSet()


def version(instruction: Instruction) -> str:
    return instruction.encodings[BITS].feature


def flipped(instruction: Instruction) -> Term:
    """Flipping the sign bit keeps the order, and lets an instruction serve the other sign."""
    flip = signed(instruction.returns).lowest
    return instruction(a ^ flip, b ^ flip) ^ flip


for op, family in (
    (mean, hvx.vavg),
    (rounding_mean, hvx.vavg_rnd),
    (saturating_add, hvx.vadd_sat),
    (saturating_sub, hvx.vsub_sat),
    (absolute_difference, hvx.vabsdiff),
):
    for number, each in family.items():
        rule(op(a, b), each(a, b), types=[number], needs=version(each))

rule(rounding_mean(a, b), flipped(hvx.vavg_rnd[u8]), types=[i8])
rule(mean(a, b), flipped(hvx.vavg[u8]), types=[i8])

halve_differences(rule, hvx.vnavg)
saturate_magnitudes(rule, hvx.vabs_sat)
count_signs(rule, hvx.vnormamt)
rule(saturate(half, widen(a)), a, types=[i8, i16, i32])

# An unsigned narrow clamps at zero by itself.
rule(maximum(saturate(half, x), 0), saturate(unsigned_half, x), when=fits(half, x), types=[i8, i16])

# LLVM 22 makes these of instructions that the early versions lack, so it must not see them.
excess = hvx.vsub_sat[u32](a, b)
for bound, family, by_excess in ((minimum, hvx.vmin, a - excess), (maximum, hvx.vmax, b + excess)):
    rule(bound(a, b), family[i8](a, b), types=[i8], needs=version(family[i8]))
    rule(bound(a, b), flipped(family[u8]), types=[i8])
    rule(bound(a, b), family[i32](a, b), when=fits(signed, a) & fits(signed, b), types=[u32])
    rule(bound(a, b), by_excess, types=[u32], needs=version(hvx.vsub_sat[u32]))
    rule(bound(a, b), flipped(family[i32]), types=[u32])
rule(abs(a), hvx.vabs[i8](a), types=[i8], needs=version(hvx.vabs[i8]))
rule(abs(a), hvx.vabsdiff[u8](a ^ -128, -128), types=[i8])

# Bytes have few shifts.
rule(a >> 1, hvx.vavg[u8](a, 0), types=[u8])
rule(a >> n, hvx.vlsrb(a, n), when=n < 8, types=[u8], needs=version(hvx.vlsrb))
rule(a << 1, a + a, types=[u8])

# Dividing by 255, as a lerp does, is multiplying by 257 / 65536: a sum with the upper byte.
roughly = widen(saturate_rounded(u8, a, 8))
rule(
    mul_high(a + 128, 257),
    rounding_shift(a + roughly, 8),
    when=a <= 0xFE80,
    types=[u16],
    needs="hvxv62",
)
divide_by_255(rule)

where_it_pays(a / b, long_division(a, b), types=[u8, u16, u32])
# A negative quotient, rounded down, is the complement of one between magnitudes.
below = select(a == 0, 0, (a ^ b) >> (width(a) - 1))
magnitude = cast(unsigned, abs(a) + below) / maximum(cast(unsigned, abs(b)), 1)
where_it_pays(
    floor_divide(a, b), select(b == 0, 0, cast(signed, magnitude) ^ below), types=[i8, i16, i32]
)

# Products of Q15 fractions. A constant goes in a scalar register.
rule(saturating_rounding_mul_high(a, k), hvx.vmpyhsrs(a, k), types=[i16])
rule(saturating_rounding_mul_high(a, b), hvx.vmpyhvsrs(a, b), types=[i16])
rule(rounding_mul_high(a, k), hvx.vmpyhsrs(a, k), when=is_not_lowest(k), types=[i16])
rule(rounding_mul_high(a, b), hvx.vmpyhvsrs(a, b), when=is_not_lowest(b), types=[i16])
scaled = (widen(a) * widen(k)) >> 15
rule(saturate(half, scaled), hvx.vmpyhss(a, k), types=[i16])
rule(scaled, widen(hvx.vmpyhss(a, k)), when=is_not_lowest(k), types=[i16])
halves_exactly = ((k >> 1) << 1 == k) & fits(signed, a)
rule(mul_high(a, k), hvx.vmpyhss(a, k >> 1), when=halves_exactly, types=[i16, u16])

unbiased = hvx.vmpyhss(a, k >> 1) + (k >> 1)
rule(mul_high(a + 0x8000, k), unbiased, when=(k >> 1) << 1 == k, types=[u16])

# Products of Q31 fractions.
product = widen(a) * widen(b)
truncated = hvx.vmpyowh_sacc(hvx.vmpyewuh(a, b), a, b)
rounded = hvx.vmpyowh_rnd_sacc(hvx.vmpyewuh(a, b), a, b)
rule(saturating_rounding_mul_high(a, b), rounded, types=[i32])
rule(rounding_mul_high(a, b), rounded, when=is_not_lowest(b), types=[i32])
rule(saturate(half, product >> 31), truncated, types=[i32])
rule(product >> 31, widen(truncated), when=is_not_lowest(b), types=[i32])
requantize(rule)
for each in hvx.MUL_HIGH:
    rule(mul_high(a, b), each(a, b), types=[each.returns], needs=version(each))
rule(mul_high(a, b), truncated >> 1, when=is_not_lowest(b), types=[i32])
# The one product that saturates is that of the two lowest numbers, and it falls short by one.
rule(mul_high(a, b), hvx.vavg[i32](truncated, cast(i32, maximum(a, b) == i32.lowest)), types=[i32])

fold_shifts(rule, PACKS)

# A rounding shift of halfwords may have become a multiply by a power of two.
for result in (u8, i8):
    amount = 15 - trailing_zeros(K)
    packed, is_shift = saturate_rounded(result, x, amount), is_power_of_two(K) & (K >= 1 << 7)
    scaled = hvx.vmpyhsrs(x, K)
    rule(saturate(result, scaled), packed, when=is_shift, types=[i8])
    rule(narrow(scaled), packed, when=is_shift & fits(result, scaled), types=[i8])

split_long_shifts(rule, [i16, u16])

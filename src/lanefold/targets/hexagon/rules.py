"""Rules that select lane-wise HVX instructions, or that steer towards what HVX does well."""

from lanefold.ir.fixed_point import (
    absolute_difference,
    mean,
    mul_high,
    rounding_mean,
    rounding_mul_high,
    rounding_shift,
    saturate,
    saturate_rounded,
    saturate_shifted,
    saturating_add,
    saturating_rounding_mul_high,
    saturating_sub,
    truncate_shifted,
)
from lanefold.ir.instruction import Instruction
from lanefold.ir.terms import (
    Term,
    cast,
    fits,
    half,
    leading_zeros,
    lowest,
    maximum,
    minimum,
    narrow,
    same,
    signed,
    unsigned,
    widen,
)
from lanefold.ir.types import i8, i16, i32, u8, u16
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import N, a, b, k, n, x
from lanefold.targets.hexagon import instructions as hvx
from lanefold.targets.hexagon.encoding import BITS
from lanefold.targets.hexagon.moves import PACKS

rule = RuleSet(always=True)


def version(instruction: Instruction) -> str:
    return instruction.encodings[BITS].feature


def is_not_lowest(factor: Term) -> Term:
    """Then the product of two fractions cannot overflow."""
    return factor != lowest(same, factor)


for op, family in (
    (mean, hvx.vavg),
    (rounding_mean, hvx.vavg_rnd),
    (saturating_add, hvx.vadd_sat),
    (saturating_sub, hvx.vsub_sat),
    (absolute_difference, hvx.vabsdiff),
):
    for number, each in family.items():
        rule(op(a, b), each(a, b), types=[number], needs=version(each))

# Flipping the sign bit keeps the order, and makes a signed mean an unsigned one.
rule(rounding_mean(a, b), hvx.vavg_rnd[u8](a ^ -128, b ^ -128) ^ -128, types=[i8])
rule(mean(a, b), hvx.vavg[u8](a ^ -128, b ^ -128) ^ -128, types=[i8])

# Half a difference cannot overflow. Its low half does not show which kind of shift made it.
difference = widen(a) - widen(b)
for number, each in hvx.vnavg.items():
    rule(cast(signed, difference) >> 1, widen(each(a, b)), types=[number], needs=version(each))
    rule(narrow(cast(unsigned, difference) >> 1), each(a, b), types=[number], needs=version(each))
rule(saturate(half, widen(a)), a, types=[i8, i16, i32])

for number, each in hvx.vabs_sat.items():
    magnitude = minimum(cast(unsigned, abs(a)), number.highest)
    rule(magnitude, each(a), types=[number], needs=version(each))

for number, each in hvx.vnormamt.items():
    rule(maximum(leading_zeros(a), leading_zeros(~a)), each(a) + 1, types=[number])

# Bytes have few shifts.
rule(a >> 1, hvx.vavg[u8](a, 0), types=[u8])
rule(a >> n, hvx.vlsrb(a, n), when=n < 8, types=[u8], needs=version(hvx.vlsrb))
rule(a << 1, a + a, types=[u8])

# Dividing by 255, as a lerp does, is multiplying by 257 / 65536: two moves of bytes and a sum.
rule(mul_high(a, 257), (a + (a >> 8)) >> 8, when=a <= 0xFF00, types=[u16])
rule(mul_high(a, 0x8081) >> 7, mul_high(a + 1, 257), when=a < 0xFF00, types=[u16])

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

# Products of Q31 fractions.
product = widen(a) * widen(b)
truncated = hvx.vmpyowh_sacc(hvx.vmpyewuh(a, b), a, b)
rounded = hvx.vmpyowh_rnd_sacc(hvx.vmpyewuh(a, b), a, b)
rule(saturating_rounding_mul_high(a, b), rounded, types=[i32])
rule(rounding_mul_high(a, b), rounded, when=is_not_lowest(b), types=[i32])
rule(saturate(half, product >> 31), truncated, types=[i32])
rule(product >> 31, widen(truncated), when=is_not_lowest(b), types=[i32])
rule(mul_high(a, b), truncated >> 1, when=is_not_lowest(b), types=[i32])
# The one product that saturates is that of the two lowest numbers, and it falls short by one.
rule(mul_high(a, b), hvx.vavg[i32](truncated, cast(i32, maximum(a, b) == i32.lowest)), types=[i32])

# A narrow takes in the shift before it, but only for the amounts that its instruction can encode.
SHIFTS = {saturate_shifted: x >> N, saturate_rounded: rounding_shift(x, N)}
for pack in PACKS:
    source, result = pack.instruction.operands[0], pack.instruction.returns
    encodable, needs = (pack.shifts[0] <= N) & (pack.shifts[-1] >= N), version(pack.instruction)
    if pack.op is truncate_shifted:
        packed = truncate_shifted(result, cast(source, x), cast(source, N))
        rule(narrow(x >> N), packed, when=encodable, types=[i16, u16], needs=needs)
    elif (shifted := SHIFTS.get(pack.op)) is not None:
        packed = pack.op(result, cast(source, x), cast(source, N))
        # A value that is not negative may use the instruction of either sign.
        for number in (signed(result), unsigned(result)):
            usable = encodable if number.kind == source.kind else encodable & fits(source, x)
            rule(saturate(result, shifted), packed, when=usable, types=[number], needs=needs)
            fitting = usable & fits(result, shifted)
            rule(narrow(shifted), packed, when=fitting, types=[number], needs=needs)

# A longer shift starts by taking the upper half, which is only a move.
upper = narrow(x >> 16)
for shift in (Term.__rshift__, rounding_shift):
    rule(
        narrow(shift(x, N)),
        shift(upper, narrow(N - 16)),
        when=(N > 16) & (N < 32),
        types=[i16, u16],
    )

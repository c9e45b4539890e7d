"""Rules that select lane-wise NEON instructions, or that steer towards what NEON does well."""

from lanefold.ir.fixed_point import (
    absolute_difference,
    doubling_mul_high,
    mean,
    mul_high,
    rounding_mean,
    rounding_mul_high,
    rounding_shift,
    saturate,
    saturating_add,
    saturating_rounding_mul_high,
    saturating_sub,
    truncate_rounded,
)
from lanefold.ir.terms import (
    Term,
    Variable,
    cast,
    fits,
    half,
    highest,
    minimum,
    narrow,
    same,
    select,
    signed,
    trailing_zeros,
    twice,
    unsigned,
    widen,
    width,
)
from lanefold.ir.types import UNSIGNED, f32, i8, i16, i32, u8, u16
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import (
    NARROW,
    NARROW_UNSIGNED,
    K,
    N,
    a,
    b,
    c,
    is_half_of_step,
    is_power_of_two,
    j,
    k,
    n,
    unsigned_half,
    x,
    y,
)
from lanefold.targets import rules as common
from lanefold.targets.aarch64 import instructions as neon
from lanefold.targets.rules import is_not_lowest

rule, for_ir = RuleSet(always=True), RuleSet(always=True)

for op, family in ((mean, neon.hadd), (rounding_mean, neon.rhadd)):
    for number, each in family.items():
        rule(op(a, b), each(a, b), types=[number])
common.halve_differences(rule, neon.hsub)
common.saturate_magnitudes(rule, neon.sqabs)
common.count_signs(rule, neon.cls)

# Saturating sums of numbers that differ in sign.
other_signed, other_unsigned = Variable("s", signed), Variable("u", unsigned)
for number, each in neon.usqadd.items():
    total = cast(signed, widen(a)) + widen(other_signed)
    rule(saturate(unsigned_half, total), each(a, other_signed), types=[number])
for number, each in neon.suqadd.items():
    total = widen(a) + cast(signed, widen(other_unsigned))
    rule(saturate(half, total), each(a, other_unsigned), types=[number])
rule(saturating_add(a ^ -128, b) ^ -128, neon.usqadd[u8](a, b), types=[i8])
for number, each in neon.sqneg.items():
    rule(saturate(half, -widen(a)), each(a), types=[number])
    rule(saturating_sub(0, a), each(a), types=[number])

# A difference loses its sign in the same instruction, and needs no wider lanes to be squared.
rule(abs(a - b), absolute_difference(a, b), when=(a >= 0) & (b >= 0), types=[i8, i16, i32])
for wide, other, is_narrow in (
    (widen(a) - widen(b), b, None),
    (widen(a) + K, narrow(-K), fits(half, -K)),
):
    distance = widen(absolute_difference(a, other))
    rule(wide * wide, distance * distance, when=is_narrow, types=[u8, i8])

# Two bounds are one, on the distance from the lower.
for above, least in ((j <= a, j), (j < a, j + 1)):
    for below, beyond in ((a <= k, k + 1), (a < k, k)):
        inside = cast(unsigned, a - least) < cast(unsigned, beyond - least)
        rule(above & below, inside, when=(j < k) & (least < beyond), types=[u8, i8, u16, i16])


def is_shift(amount: Term) -> Term:
    return (amount > 0) & (amount < width(amount))


for number, rshr in neon.rshr.items():
    rule(rounding_shift(a, n), rshr(a, n), when=is_shift(n), types=[number])
for number in neon.FRACTIONS:  # Their high multiplies end in a shift.
    rshr, both = neon.rshr[number], is_shift(k) & is_shift(n) & is_shift(k + n)
    rule(rshr(a >> k, n), rshr(a, k + n), when=both, types=[number])

# NumPy's shifts give zero for a long way, as the instruction does if the amount fits a byte.
for number in UNSIGNED:
    shl, bits = neon.shl[number], number.bits
    for amount, is_usable in ((b, b < 128), (minimum(b, bits), None)):
        rule(select(b < bits, a << b, 0), shl(a, amount), when=is_usable, types=[number])
        rule(select(b < bits, a >> b, 0), shl(a, -amount), when=is_usable, types=[number])

# A rounding shift by a variable is one to the left, by its negation.
for half_step, shortest in ((1 << y + -1, 1), (cast(unsigned, 1 << y) >> 1, 0)):
    for number in NARROW:
        shifted, amounts = neon.rshl[number](a, -narrow(y)), (y >= shortest) & (y <= number.bits)
        rule((widen(a) + half_step) >> y, widen(shifted), when=amounts, types=[number])
        has_room = (x <= highest(same, x) - half_step) & (y >= shortest) & (y < width(y) - 1)
        rule((x + half_step) >> y, neon.rshl[twice(number)](x, -y), when=has_room, types=[number])

# An amount that was masked in narrower lanes need not have left its own.
rule(widen(narrow(x) & k), x & widen(k), types=NARROW_UNSIGNED)

# A shift to the left that saturates. One by a constant has become a product.
for shifted, amount, is_usable in (
    (widen(a) * K, narrow(trailing_zeros(K)), is_power_of_two(K) & fits(unsigned_half, K)),
    (widen(a) << y, narrow(y), (y >= 0) & (y <= widen(width(a)))),
):
    for number in NARROW:
        qshl = neon.qshl[number](a, amount)
        rule(saturate(half, shifted), qshl, when=is_usable, types=[number])
        if not number.signed:
            as_signed = saturate(unsigned_half, cast(signed, shifted))
            rule(as_signed, qshl, when=is_usable & fits(signed, shifted), types=[number])
for number, each in neon.sqshlu.items():
    is_usable = is_power_of_two(K) & fits(unsigned_half, K)
    amount = narrow(trailing_zeros(K))
    rule(saturate(unsigned_half, widen(a) * K), each(a, amount), when=is_usable, types=[number])

# Dividing by 255 and rounding, as a lerp does, is two rounding shifts.
twice_rounded = rounding_shift(a + rounding_shift(a, 8), 8)
rule(mul_high(a + 128, 257), twice_rounded, when=a <= 0xFE80, types=[u16])
common.divide_by_255(rule)

# Products of fractions. Only that of the two lowest numbers saturates.
product = widen(a) * widen(b)
for number in neon.FRACTIONS:
    doubled, rounded, point = neon.sqdmulh[number], neon.sqrdmulh[number], number.bits - 1
    types, both_signs, rshr = [number], [number, unsigned(number)], neon.rshr[twice(number)]
    by_shift = rounding_shift(a, point - trailing_zeros(k))
    rule(rounding_mul_high(a, k), by_shift, when=is_power_of_two(k) & (k > 1), types=types)
    rule(saturating_rounding_mul_high(a, b), rounded(a, b), types=types)
    rule(rounding_mul_high(a, b), rounded(a, b), when=is_not_lowest(b), types=types)
    rule(doubling_mul_high(a, b), doubled(a, b), when=is_not_lowest(b), types=types)
    for shift, each in ((Term.__rshift__, doubled), (rshr, rounded)):
        rule(saturate(half, shift(product, point)), each(a, b), types=types)
        rule(shift(product, point), widen(each(a, b)), when=is_not_lowest(b), types=types)
        # A constant with room to spare is scaled up, to make a smaller shift fit.
        scaled = K << point - N
        has_room = (N > 0) & (N < point) & fits(half, K) & fits(half, abs(scaled))
        rule(shift(widen(a) * K, N), widen(each(a, narrow(scaled))), when=has_room, types=types)
    rest = rounding_shift(doubled(a, b), narrow(N - point))
    is_longer = (N > point) & (N < 2 * point) & is_not_lowest(b)
    rule(rshr(product, N), widen(rest), when=is_longer, types=types)

    halves_exactly = ((k >> 1) << 1 == k) & fits(signed, a)
    rule(mul_high(a, k), doubled(a, k >> 1), when=halves_exactly, types=both_signs)
    are_fractions = fits(signed, a) & fits(signed, b) & is_not_lowest(cast(signed, b))
    rule(mul_high(a, b), doubled(a, b) >> 1, when=are_fractions, types=both_signs)

    total = neon.sqrdmlah[number](c, a, b)
    rule(saturating_add(c, rounded(a, b)), total, when=is_not_lowest(b), types=types, needs="rdm")
common.requantize(rule)
for number, each in neon.MUL_HIGH.items():
    rule(mul_high(a, b), each(a, b), types=[number])

# Where only the low half is kept, an overflow does not show in it.
keeps_low = is_half_of_step(K, N) & (N <= width(N) / 2)
rounded_low = truncate_rounded(unsigned_half, cast(unsigned, x), cast(unsigned, N))
rule(narrow((x + K) >> N), rounded_low, when=keeps_low, types=NARROW)
common.split_long_shifts(rule, NARROW, neon.rshr.__getitem__)
common.fold_shifts(rule, neon.NARROWS, neon.rshr.__getitem__)

for rounding, each in neon.ROUNDING_CONVERSIONS.items():
    rule(cast(i32, rounding(a)), each(a), types=[f32])
    rule(neon.fcvtzs(rounding(a)), each(a), types=[f32])

# A square that fits its lanes is still best accumulated by a long multiply.
square = widen(a) * widen(a)
for_ir(x + widen(cast(unsigned, a * a)), x + square, when=fits(unsigned_half, square), types=[i16])

# A kernel narrows two registers at a time, and LLVM IR one.
for number in NARROW_UNSIGNED:
    for total, family in ((x + y, neon.raddhn), (x - y, neon.rsubhn)):
        for_ir(truncate_rounded(half, total, number.bits), family[number](x, y), types=[number])
for pack in neon.NARROWS:
    result, source = pack.signature
    if pack.op is saturate:
        for_ir(saturate(result, a), pack.instruction(a), types=[source])
    else:
        encodable = (n >= pack.shifts[0]) & (n <= pack.shifts[-1])
        for_ir(pack.op(result, a, n), pack.instruction(a, n), when=encodable, types=[source])

SELECTION, FOR_IR = rule.rules, for_ir.rules

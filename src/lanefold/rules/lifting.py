"""Recognizes the fixed-point operations in arithmetic that has been narrowed."""

import operator

from lanefold.ir.fixed_point import (
    absolute_difference,
    dot2,
    dot4,
    mean,
    mul_high,
    rounding_mean,
    rounding_mul_high,
    rounding_shift,
    saturate,
    saturating_add,
    saturating_rounding_mul_high,
    saturating_sub,
    sum_of_groups,
    widening_add,
    widening_mul,
    widening_shl,
    widening_sub,
)
from lanefold.ir.terms import (
    cast,
    fits,
    half,
    highest,
    lowest,
    maximum,
    minimum,
    narrow,
    same,
    select,
    signed,
    unsigned,
    widen,
    width,
)
from lanefold.ir.types import INTEGERS, UNSIGNED, i8, i16, i32, u8, u16, u32
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import (
    NARROW,
    NARROW_SIGNED,
    NARROW_UNSIGNED,
    K,
    N,
    a,
    b,
    c,
    is_half_of_step,
    k,
    n,
    p,
    unsigned_half,
    x,
)

rule = RuleSet(types=NARROW)


# An unsigned narrow clamps at zero by itself.
clipped = maximum(x, 0)
rule(
    narrow(clipped), saturate(unsigned_half, x), when=fits(unsigned_half, clipped), types=[i8, i16]
)

# Saturation keeps order, so bounds can be applied after it, in the narrower lanes. There the
# bounds of a plain saturating cast cannot bind, and vanish.
for target, types in ((half, [i8, i16]), (unsigned_half, [i8, i16]), (half, [u8, u16])):
    for bound in (minimum, maximum):
        bounded = bound(saturate(target, x), saturate(target, K))
        rule(narrow(bound(x, K)), bounded, when=fits(target, bound(x, K)), types=types)
        rule(saturate(target, bound(x, K)), bounded, types=types)

# Few targets narrow 64-bit lanes with saturation, so only a plain saturating cast is lifted.
for target, number in ((half, i32), (unsigned_half, i32), (half, u32)):
    for bound, limit in ((minimum, highest), (maximum, lowest)):
        clamped, plain = bound(x, limit(target, x)), saturate(target, x)
        rule(narrow(clamped), plain, when=fits(target, clamped), types=[number])
        rule(saturate(target, clamped), plain, types=[number])

# Even that is dearer than a bound in 32 bits.
rule(
    saturate(unsigned_half, x), maximum(narrow(x), 0), when=fits(half, x), types=[i32], always=True
)

# Saturating arithmetic. The wide result may be read as signed, since it has a bit to spare.
rule(saturate(half, widen(a) + widen(b)), saturating_add(a, b))
rule(saturate(half, widen(a) - widen(b)), saturating_sub(a, b), types=NARROW_SIGNED)
for op, saturating in ((operator.add, saturating_add), (operator.sub, saturating_sub)):
    exact = cast(signed, op(widen(a), widen(b)))
    rule(saturate(unsigned_half, exact), saturating(a, b), types=NARROW_UNSIGNED)
rule(
    saturate(unsigned_half, cast(signed, widen(a) + K)),
    saturating_sub(a, narrow(-K)),
    when=fits(half, -K),
    types=NARROW_UNSIGNED,
    always=True,
)
rule(
    saturate(unsigned_half, cast(signed, widen(a) + K)),
    saturating_add(a, narrow(K)),
    when=fits(half, K),
    types=[u8],
    always=True,
)
# The same, where the result stays wide.
rule(minimum(widen(a) + widen(b), 255), widen(saturating_add(a, b)), types=[u8])
rule(maximum(cast(signed, widen(a) - widen(b)), 0), widen(saturating_sub(a, b)), types=[u8])
rule(
    maximum(cast(signed, widen(a) + K), 0),
    widen(saturating_sub(a, narrow(-K))),
    when=fits(half, -K),
    types=[u8],
)
# A wide term that fits is narrowed first. A signed one wants the other centred on zero.
total = cast(signed, widen(a) + x)
rule(saturate(unsigned_half, total), saturating_add(a, narrow(x)), when=fits(half, x), types=[u8])
rule(
    saturate(unsigned_half, total),
    saturating_add(cast(signed, a ^ 128), narrow(cast(signed, x))) ^ -128,
    when=fits(half, cast(signed, x)),
    types=[u8],
)
rule(maximum(a, b) - b, saturating_sub(a, b), types=UNSIGNED)
rule(a - minimum(a, b), saturating_sub(a, b), types=UNSIGNED)
for above in (b < a, b <= a):
    rule(select(above, a - b, 0), saturating_sub(a, b), types=UNSIGNED)
    rule(select(above, a - b, b - a), absolute_difference(a, b), types=INTEGERS)

# A comparison with a narrow value cannot see one end of the other's range.
small, large = cast(signed, widen(a)), cast(signed, x)
bounded = saturate(unsigned_half, large)
for wide, narrowed, condition in (
    (small <= large, a <= bounded, large >= 0),
    (large < small, bounded < a, large >= 0),
    (small < large, a < bounded, large <= highest(unsigned_half, large)),
    (large <= small, bounded <= a, large <= highest(unsigned_half, large)),
):
    rule(wide, narrowed, when=condition, types=[u8], always=True)
# Nor can one with a positive constant see how negative a difference is.
difference, threshold = cast(signed, widen(a) - widen(b)), cast(signed, K)
for compare in (operator.lt, operator.le, operator.gt, operator.ge):
    rule(
        compare(difference, threshold),
        compare(saturating_sub(a, b), narrow(K)),
        when=fits(half, K) & (K > 0),
        types=[u8, u16],
    )
# Or how far a sum is above it.
three, saturated_three = widen(a) + widen(b) + widen(c), saturating_add(saturating_add(a, b), c)
for exact, saturated in ((widen(a) + widen(b), saturating_add(a, b)), (three, saturated_three)):
    for compare in (operator.lt, operator.le, operator.gt, operator.ge):
        when = K < highest(half, K)
        rule(compare(exact, K), compare(saturated, narrow(K)), when=when, types=[u8, u16])

# No term is negative, so a sum may saturate at each step.
rule(saturate(unsigned_half, cast(signed, three)), saturated_three, types=[u8])
# Two signs differ where that of the differing bits is set.
for differ in (operator.ne, operator.xor):
    rule(differ(a < 0, b < 0), (a ^ b) < 0, types=NARROW_SIGNED)
# A value is within all of its bounds if it is within the tightest.
for compare, tightest in (
    (operator.le, minimum),
    (operator.lt, minimum),
    (operator.ge, maximum),
    (operator.gt, maximum),
):
    both = compare(c, tightest(a, b))
    rule(compare(c, a) & compare(c, b), both, types=[u8, u16, i16])
    rule(p & compare(c, a) & compare(c, b), p & both, types=[u8, u16, i16])

rule(abs(cast(signed, widen(a) - widen(b))), widen(absolute_difference(a, b)))
rule(
    abs(cast(signed, widen(a) + K)), widen(absolute_difference(a, narrow(-K))), when=fits(half, -K)
)
rule(maximum(a, b) - minimum(a, b), absolute_difference(a, b), types=INTEGERS)

# A mean cannot overflow, so it needs no wider lanes.
rule((widen(a) + widen(b) + 1) >> 1, widen(rounding_mean(a, b)))
rule((widen(a) + widen(b)) >> 1, widen(mean(a, b)))
# Nor does its low half show which kind of shift made it.
for total, average in ((widen(a) + widen(b) + 1, rounding_mean), (widen(a) + widen(b), mean)):
    rule(narrow(cast(unsigned, total) >> 1), average(a, b), types=NARROW_SIGNED)
rule(rounding_shift(a + b, 1), rounding_mean(a, b), when=a <= ~b, types=[u8, u16])
rule(
    narrow(rounding_mean(widen(a), x)), rounding_mean(a, narrow(x)), when=fits(half, x), types=[u8]
)
for carry, average in (((a | b) & 1, rounding_mean), (a & b & 1, mean)):
    rule((a >> 1) + (b >> 1) + carry, average(a, b), types=INTEGERS)
    rule((a >> 1) + carry + (b >> 1), average(a, b), types=INTEGERS)
rule((a | b) - ((a ^ b) >> 1), rounding_mean(a, b), types=INTEGERS)
rule((a & b) + ((a ^ b) >> 1), mean(a, b), types=INTEGERS)

# Nor can a rounding shift.
rule(
    (widen(a) + K) >> N,
    widen(rounding_shift(a, narrow(N))),
    when=is_half_of_step(K, N) & (N < widen(width(a))),
)
rule(
    (widen(a) + K) >> N,
    widen(rounding_mean(a, narrow(K - 1)) >> narrow(N - 1)),
    when=fits(half, K - 1) & (N > 0) & (N <= widen(width(a))),
    types=[u8, u16],
)
rule(
    (a + k) >> n,
    rounding_shift(a, n),
    when=is_half_of_step(k, n) & (a <= highest(same, a) - k),
    types=INTEGERS,
)

rule(
    rounding_shift(widen(a) + widen(b), N),
    widen(rounding_shift(mean(a, b), narrow(N - 1))),
    when=(N > 1) & (N <= 16),
    types=[u16, i16],
)
# A sum that saturates is still too large for a byte.
rule(
    saturate(u8, rounding_shift(mean(a, b), n)),
    saturate(u8, rounding_shift(saturating_add(a, b), n + 1)),
    when=(n > 0) & (n < 7),
    types=[i16],
    always=True,
)
rule(
    rounding_shift(a >> k, n),
    rounding_shift(a, k + n),
    when=(k >= 0) & (k < width(a)) & (n > 0) & (n < width(a) - k),
    types=INTEGERS,
)
# Where only the low half is kept, neither the kind of shift nor an overflow shows in it.
keeps_low = is_half_of_step(K, N) & (N <= width(N) / 2)
for shifted in ((x + K) >> N, cast(unsigned, x + K) >> N):
    rule(narrow(shifted), narrow(rounding_shift(x, N)), when=keeps_low, types=NARROW_SIGNED)
rule(
    narrow(rounding_shift(x * 2, N)),
    narrow(rounding_shift(x, N - 1)),
    when=(N > 1) & (N <= width(N) / 2),
    types=NARROW_SIGNED,
)

# High multiplies. An operand with room to spare is scaled up to make a smaller shift fit.
product, size = widen(a) * widen(b), widen(width(a))
rule(product >> N, widen(mul_high(a, b) >> narrow(N - size)), when=(N >= size) & (N < 2 * size))
rule(
    product >> N,
    widen(mul_high(a << narrow(size - N), b)),
    when=(N > 0) & (N < size) & fits(half, widen(a) << (size - N)),
    types=[u16, i16],
)
fraction = rounding_shift(product, size - 1)
rule(narrow(fraction), rounding_mul_high(a, b), types=NARROW_SIGNED)
rule(saturate(half, fraction), saturating_rounding_mul_high(a, b), types=NARROW_SIGNED)
rule(
    rounding_shift(product, N),
    widen(rounding_mul_high(a << narrow(size - 1 - N), b)),
    when=(N > 0)
    & (N < size)
    & fits(half, widen(a) << (size - 1 - N))
    & (b > -highest(same, b) - 1),
    types=[i16],
)
rule(
    rounding_shift(product, N),
    widen(rounding_shift(mul_high(a, b), narrow(N - size))),
    when=(N > size) & (N < 2 * size),
    types=[u16, i16],
)

# Dot products of neighbouring lanes.
VECTORS = (128, 256, 512)
rule(sum_of_groups(product, 2), dot2(a, b), types=[u8, i8, u16, i16], bits=VECTORS)
rule(sum_of_groups(widen(product), 4), dot4(a, b), types=[u8, i8], bits=VECTORS)

# These hide a sum from the selector, so they wait for a target that has them.
widening = RuleSet(types=NARROW)
widening(widen(a) + widen(b), widening_add(a, b), needs="widening")
widening(widen(a) - widen(b), widening_sub(a, b), needs="widening")
widening(product, widening_mul(a, b), needs="widening")
widening(widen(a) << N, widening_shl(a, narrow(N)), when=fits(unsigned_half, N), needs="widening")

"""Cheaper spellings of operations that a target lacks. Its costs decide which of them fire."""

from lanefold.ir.fixed_point import (
    absolute_difference,
    floor_divide,
    floor_modulo,
    mean,
    rounding_mean,
    rounding_mul_high,
    rounding_shift,
    saturate,
    saturating_add,
    saturating_rounding_mul_high,
    saturating_sub,
)
from lanefold.ir.terms import (
    Term,
    cast,
    cast_like,
    fits,
    floor,
    half,
    highest,
    lowest,
    maximum,
    minimum,
    same,
    select,
    signed,
    trailing_zeros,
    unsigned,
    width,
)
from lanefold.ir.types import SIGNED, UNSIGNED, Number, f32, f64, i16, i32, u16, u32
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import (
    NARROW,
    NARROW_SIGNED,
    NARROW_UNSIGNED,
    a,
    b,
    is_power_of_two,
    k,
    n,
    unsigned_half,
    x,
)

rule = RuleSet()

rule(mean(a, k), rounding_mean(a, k - 1), when=k != lowest(same, k))
rule(rounding_mean(a, b), (a + b + 1) >> 1, when=a < ~b, types=UNSIGNED)
# Means in their own lanes: the common bits, and half of the others.
rule(mean(a, b), (a & b) + ((a ^ b) >> 1))
rule(rounding_mean(a, b), (a | b) - ((a ^ b) >> 1))
rule(mean(a, b), rounding_mean(a, b) - ((a ^ b) & 1))

for difference, subtracted in ((a - b, b), (a + k, -k)):
    rule(
        maximum(difference, 0),
        saturating_sub(cast(unsigned, a), cast(unsigned, subtracted)),
        when=(a >= 0) & (subtracted >= 0),
        types=[i16],
    )

# Unsigned saturation by a bound that leaves just enough room.
rule(saturating_sub(a, b), maximum(a, b) - b, types=UNSIGNED)
rule(saturating_add(a, b), minimum(a, ~b) + b, types=UNSIGNED)

shifts = (n > 0) & (n < width(n))
step = 1 << (n - 1)
# Multiplying by a power of two rounds in the same way, in one operation.
rule(
    rounding_shift(a, n),
    rounding_mul_high(cast(i16, a), cast(i16, 1 << (15 - n))),
    when=shifts & fits(i16, a),
    types=[i16, u16],
)
rule(rounding_shift(a, n), (a + step) >> n, when=shifts & (a <= highest(same, a) - step))
rule(rounding_shift(a, n), rounding_mean(a, step - 1) >> (n - 1), when=shifts)

# Only -1 times -1 overflows, and only then is the wrapped result -1.
wrapped = rounding_mul_high(a, b)
rule(
    saturating_rounding_mul_high(a, b),
    rounding_mul_high(a, b),
    when=b != lowest(same, b),
    types=NARROW_SIGNED,
)
rule(
    saturating_rounding_mul_high(a, b),
    select(wrapped == lowest(same, a), highest(same, a), wrapped),
    types=NARROW_SIGNED,
)

rule(
    absolute_difference(a, b),
    abs(cast(signed, a - b)),
    when=fits(signed, a) & fits(signed, b) & (a >= 0) & (b >= 0),
)
rule(
    saturate(half, x),
    saturate(unsigned_half, cast(signed, x)),
    when=fits(signed, x),
    types=NARROW_UNSIGNED,
)
rule(a * k, a << trailing_zeros(k), when=is_power_of_two(k), types=UNSIGNED)

# Division by a positive number: reflecting a negative dividend about -1/2 makes it unsigned.
sign = a >> (width(a) - 1)
rule(floor_divide(a, k), a / k, when=k > 0, types=UNSIGNED)
rule(
    floor_divide(a, k),
    cast(unsigned, a ^ sign) / cast(unsigned, k) ^ sign,
    when=k > 0,
    types=SIGNED,
)
rule(floor_modulo(a, b), select(b == 0, 0, a - floor_divide(a, b) * b), always=True)


def through(real: Number) -> Term:
    """`a // b` by float division. The float has so many more bits than the operands that it
    cannot round up to the next integer."""
    dividend, divisor = (cast(real, cast(i32, each)) for each in (a, select(b == 0, 1, b)))
    return select(b == 0, 0, cast_like(a, cast(i32, floor(dividend / divisor))))


# Vector units divide floats, but not integers.
small = Number("i", 22)
rule(floor_divide(a, b), through(f32), when=fits(small, a) & fits(small, b), types=NARROW)
rule(
    floor_divide(a, b),
    through(f64),
    when=fits(i32, a) & fits(u32, b) & fits(i32, b),
    types=[u32, i32],
)

"""One spelling for each meaning, so that other rules need match only that one."""

from lanefold.ir.fixed_point import floor_divide, floor_modulo
from lanefold.ir.terms import (
    Term,
    cast,
    fits,
    half,
    like,
    maximum,
    minimum,
    narrow,
    select,
    trailing_zeros,
    unsigned,
    widen,
)
from lanefold.ir.types import INTEGERS, SIGNED, UNSIGNED, Number, boolean
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import (
    NARROW,
    NARROW_SIGNED,
    a,
    b,
    is_power_of_two,
    k,
    p,
    x,
)

rule = RuleSet(always=True)


def plain(value: Term) -> Term:
    return cast(unsigned, value)


# A cast goes one doubling at a time, so `widen` and `narrow` are the only ones.
for bits in (32, 64):
    far = [number for number in INTEGERS if 4 * number.bits <= bits]
    rule(cast(Number("u", bits), a), cast(Number("u", bits), widen(a)), types=far)
for bits in (8, 16):
    far = [number for number in UNSIGNED if number.bits >= 4 * bits]
    rule(cast(Number("u", bits), a), cast(Number("u", bits), narrow(a)), types=far)

# Casts that undo each other.
rule(narrow(widen(a)), a, types=NARROW)
rule(widen(narrow(x)), x, when=fits(half, x), types=NARROW)

# A boolean becomes a number by selection.
for number in UNSIGNED:
    rule(cast(number, p), select(p, cast(number, like(p, 1)), 0), types=[boolean])

# Where nothing is negative, the unsigned operation is the same and never dearer.
both_positive = (a >= 0) & (b >= 0)
rule(widen(a), widen(plain(a)), when=a >= 0, types=NARROW_SIGNED)
rule(a >> b, plain(a) >> b, when=a >= 0, types=SIGNED)
rule(minimum(a, b), minimum(plain(a), plain(b)), when=both_positive, types=SIGNED)
rule(maximum(a, b), maximum(plain(a), plain(b)), when=both_positive, types=SIGNED)
rule(a < b, plain(a) < plain(b), when=both_positive, types=SIGNED)
rule(a <= b, plain(a) <= plain(b), when=both_positive, types=SIGNED)
rule(abs(a), a, when=a >= 0, types=SIGNED)
for divide in (floor_divide, floor_modulo):
    rule(divide(a, b), divide(plain(a), plain(b)), when=both_positive, types=SIGNED)

# Division by a power of two is a shift, since both round down.
rule(floor_divide(a, k), a >> trailing_zeros(k), when=is_power_of_two(k) & (k > 0))
rule(floor_modulo(a, k), a & (k - 1), when=is_power_of_two(k) & (k > 0))
rule(a / k, a >> trailing_zeros(k), when=is_power_of_two(k), types=UNSIGNED)
rule(a % k, a & (k - 1), when=is_power_of_two(k), types=UNSIGNED)

"""Forms that may suit a target that packs a word. The selector tries a step with each set."""

import itertools

from lanefold.ir.definitions import operation
from lanefold.ir.fixed_point import saturate
from lanefold.ir.terms import (
    Term,
    Variable,
    cast,
    fits,
    freeze,
    half,
    highest,
    lowest,
    maximum,
    minimum,
    narrow,
    same,
    select,
    widen,
    width,
)
from lanefold.ir.types import Number, i8, i16, i32, u8, u16, u32
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import N, a, b, j, k, n, x

# A shift by whole bytes only says where a value is, and a sum's weights may absorb the scale.
picks = RuleSet(always=True)
more = -n & 7
is_odd = (n > 0) & (n < width(n) - 8) & (more != 0)
for number in (u16, i16, u32, i32):
    shifted = [a >> n, (a << more) >> (n + more)]
    for bits in (16, 8)[number.bits == 16 :]:
        shifted = [cast(Number("u", bits), each) for each in shifted]
        picks(*shifted, when=is_odd & (n + more + bits <= width(n)), types=[number])


def has_room(value: Term, amount: Term) -> Term:
    return (lowest(same, value) >> amount <= value) & (value <= highest(same, value) >> amount)


# Bounds can apply before a narrowing, and before a shift.
bounds = RuleSet(always=True)
bounds(
    minimum(maximum(saturate(half, x), j), k),
    narrow(minimum(maximum(x, widen(j)), widen(k))),
    types=[i16],
)
whole = n + more
picks(
    minimum(maximum(a >> n, j), k),
    minimum(maximum(a << more, j << whole), k << whole) >> whole,
    when=(n > 0) & (n < width(n) - 8) & has_room(a, more) & has_room(j, whole) & has_room(k, whole),
    types=[i16, i32],
)

# What saturates before a shift still does after it, and then two values share the shift.
packs = RuleSet(always=True)
packs(
    minimum(maximum(saturate(half, x >> N), j), k),
    minimum(maximum(saturate(half, x) >> narrow(N), j), k),
    when=(N > 0) & (N < width(N) / 2) & has_room(j, narrow(N)) & has_room(k, narrow(N)),
    types=[i16],
)


@operation()
def blend(mask: Term, ones: Term, zeros: Term) -> Term:
    return zeros ^ (ones ^ zeros) & mask


# Two halves are compared at once by the sign of their difference, if that cannot overflow.
masks = RuleSet(always=True)
for number, arms in itertools.product((u8, i8, u16, i16), (u8, u16)):
    yes, no = Variable("yes", arms), Variable("no", arms)
    difference = cast(i32, a) - cast(i32, b)
    sign = cast(u16, (cast(i16, a) - cast(i16, b)) >> 15)
    chosen = cast(arms, blend(sign, freeze(cast(u16, yes)), freeze(cast(u16, no))))
    for pattern in (select(a < b, yes, no), select(b <= a, no, yes)):
        masks(pattern, chosen, when=fits(i16, difference), types=[number])

MASKS = masks.rules
TRIALS = [bounds.rules, bounds.rules + picks.rules, packs.rules]
RULES = [rule for each in (picks, bounds, packs, masks) for rule in each.rules]

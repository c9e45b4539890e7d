"""The rules that choose PTX's instructions for kernels."""

from lanefold.ir.fixed_point import absolute_difference, saturate, saturating_sub
from lanefold.ir.terms import cast, maximum, minimum, narrow, widen
from lanefold.ir.types import i8, i16, i32, u8, u16, u32
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b, k
from lanefold.targets.nvidia import instructions as ptx
from lanefold.targets.nvidia.instructions import (
    AMPERE,
    HOPPER,
    is_below_nans,
    is_even_spaced,
    is_ordered,
)

rule = RuleSet()

for number, first in ((u8, i16), (i8, i16), (u8, u16)):
    rule(saturate(number, saturate(first, a)), saturate(number, a), types=[i32], always=True)

are_small = is_even_spaced(a) & is_even_spaced(b)
rule(saturating_sub(a, b), ptx.sub_sat_f16x2(a, b), when=are_small, types=[u16])
rule(saturating_sub(a, b), narrow(ptx.sub_sat_f16x2(widen(a), widen(b))), types=[u8], always=True)
difference = ptx.sub_f16x2(cast(u16, a), cast(u16, b))
rule(absolute_difference(a, b), difference & 0x7FFF, when=are_small, types=[u16, i16])

# These wait until values have their lanes.
in_words = RuleSet()

in_words(a >> 15, ptx.prmt_signs(a), types=[i16])
in_words(a >> 8, ptx.prmt_high_bytes(a), types=[i16])
in_words(widen(a), ptx.prmt_low_bytes(cast(i16, cast(u8, a))), types=[i8], always=True)

for number, clamp in ((i16, ptx.min_relu_s16x2), (i32, ptx.min_relu_s32)):
    in_words(maximum(minimum(a, b), 0), clamp(a, b), types=[number], needs=HOPPER)
    in_words(minimum(maximum(a, 0), b), clamp(a, b), when=b >= 0, types=[number], needs=HOPPER)
    positive = cast(u16 if number == i16 else u32, maximum(a, 0))
    in_words(
        minimum(positive, cast(u16 if number == i16 else u32, k)),
        clamp(a, k),
        when=k >= 0,
        types=[number],
        needs=HOPPER,
    )

only_floats, only_turing = [AMPERE, f"!{HOPPER}"], f"!{AMPERE}"
signed, unsigned = (cast(i16, a), cast(i16, b)), (cast(u16, a), cast(u16, b))
are_ordered = is_ordered(a) & is_ordered(b)
in_words(
    minimum(a, b), ptx.min_f16x2(*unsigned), when=are_ordered, types=[u16, i16], needs=only_floats
)
in_words(maximum(a, b), ptx.max_f16x2(*signed), when=are_ordered, types=[u16], needs=only_floats)
in_words(
    maximum(a, b),
    ptx.max_f16x2(a, b),
    when=is_below_nans(a) & is_ordered(b),
    types=[i16],
    needs=only_floats,
)

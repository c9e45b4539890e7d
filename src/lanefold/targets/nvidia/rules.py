"""The rules that choose PTX's instructions for kernels."""

from lanefold.ir.fixed_point import absolute_difference, saturate, saturating_sub
from lanefold.ir.terms import (
    Variable,
    cast,
    fits,
    maximum,
    minimum,
    narrow,
    signed,
    unsigned,
    widen,
)
from lanefold.ir.types import Number, i8, i16, i32, u8, u16
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b, k
from lanefold.targets.nvidia import instructions as ptx
from lanefold.targets.nvidia.instructions import AMPERE, HOPPER, is_ordered, is_small
from lanefold.targets.nvidia.sequences import median_of_bytes
from lanefold.targets.rules import medians

c = Variable("c")
rule = RuleSet()

# A pack takes words to bytes at once.
for number, first in ((u8, i16), (i8, i16), (u8, u16)):
    rule(saturate(number, saturate(first, a)), saturate(number, a), types=[i32], always=True)

# Small integers subtract as floats, which have a sign and a magnitude, and can stop at zero.
are_small = is_small(a) & is_small(b)
halves = cast(u16, a), cast(u16, b)
rule(saturating_sub(a, b), ptx.sub_sat_f16x2(a, b), when=are_small, types=[u16])
rule(saturating_sub(a, b), narrow(ptx.sub_sat_f16x2(widen(a), widen(b))), types=[u8], always=True)
rule(absolute_difference(a, b), ptx.sub_f16x2(*halves) & 0x7FFF, when=are_small, types=[u16, i16])

# This pays if the bias joins a sum, and that sum is best made in halves.
magnitudes = RuleSet(always=True)
biased = ptx.sub_f16x2(cast(u16, a + 1024), 1024)
magnitudes(abs(a), biased & 0x7FFF, when=fits(Number("i", 11), a), types=[i16])

# The rest wait until values have their lanes.
in_words = RuleSet()

in_words(a >> 15, ptx.prmt_signs(a), types=[i16])
in_words(a >> 8, ptx.prmt_high_bytes(a), types=[i16])

on_hopper = {i16: ptx.min_relu_s16x2, i32: ptx.min_relu_s32}
for number, clamp in on_hopper.items():
    in_words(maximum(minimum(a, b), 0), clamp(a, b), types=[number], needs=HOPPER)
    for kind in (signed, unsigned):
        clamped = minimum(cast(kind, maximum(a, 0)), cast(kind, k))
        in_words(clamped, clamp(a, k), when=k >= 0, types=[number], needs=HOPPER)

are_bytes = fits(u8, a) & fits(u8, b) & fits(u8, c)
for median in medians(a, b, c):
    in_words(
        median, median_of_bytes(a, b, c), when=are_bytes, types=[u16], needs=HOPPER, always=True
    )

# Before Hopper, only floats have extremes in halves.
on_ampere = [AMPERE, f"!{HOPPER}"]
are_ordered = is_ordered(a) & is_ordered(b)
lesser, greater = ptx.min_f16x2(*halves), ptx.max_f16x2(cast(i16, a), cast(i16, b))
in_words(minimum(a, b), lesser, when=are_ordered, types=[u16, i16], needs=on_ampere)
for number in (u16, i16):
    is_known = ptx.is_below_nans(a) & is_ordered(b)
    in_words(maximum(a, b), greater, when=is_known, types=[number], needs=on_ampere)

"""Bit operations beyond those of `algebra`, and arithmetic on the bytes of a word."""

from lanefold.ir.packing import normalized_mul_bytes, saturating_add_bytes, saturating_sub_bytes
from lanefold.ir.types import UNSIGNED, boolean, u32
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b

integer = RuleSet(types=(boolean, *UNSIGNED))

# De Morgan's laws save a complement.
integer(~a & ~b, ~(a | b))
integer(~a | ~b, ~(a & b))

# Bytes of 0 and of 255 are neutral, or else decide the result.
integer(saturating_add_bytes(a, 0), a, types=[u32])
integer(saturating_add_bytes(a, -1), -1, types=[u32])
integer(saturating_sub_bytes(a, 0), a, types=[u32])
integer(saturating_sub_bytes(a, -1), 0, types=[u32])
integer(normalized_mul_bytes(a, -1), a, types=[u32])
integer(normalized_mul_bytes(a, 0), 0, types=[u32])

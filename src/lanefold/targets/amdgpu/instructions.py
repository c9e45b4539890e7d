"""GCN's integer instructions on one 32-bit register, each with its meaning.

One with no intrinsic is defined in the shape that LLVM selects it from. An accumulator comes first
and a low register before a high one, as on the other targets; `order` gives AMD's order.
"""

from collections.abc import Callable
from typing import Annotated

from lanefold.ir.bitfields import extract_wrapped_field
from lanefold.ir.fixed_point import (
    absolute_difference,
    dot2,
    dot4,
    saturate,
    saturating_add,
    saturating_sub,
    sum_of_groups,
)
from lanefold.ir.instruction import (
    I8,
    I16,
    I32,
    U8,
    U16,
    U32,
    U64,
    Cost,
    Encoding,
    Instruction,
    declare,
    instruction,
)
from lanefold.ir.intrinsics import fshr
from lanefold.ir.terms import (
    Term,
    cast,
    count_ones,
    joined,
    maximum,
    minimum,
    narrow,
    permute,
    select,
    shuffle,
    widen,
)
from lanefold.ir.types import Number, boolean, i8, i16, i32, i64, u8, u16, u32, u64

FULL_RATE, HALF_RATE, QUARTER_RATE = (Cost("any", slots) for slots in (1, 2, 4))
# LLVM's names for the generations. Every GPU has the first.
GFX6, GFX7, GFX8, GFX9 = "", "ci-insts", "gfx8-insts", "gfx9-insts"
GFX10 = "gfx10-insts"
u24, i24 = Number("u", 24), Number("i", 24)

SATURATING = (saturating_add, saturating_sub)


def plain(feature: str = GFX6, bits: int = 32) -> Encoding:
    return Encoding(bits, feature)


def intrinsic(name: str, feature: str = GFX6, *order: int) -> Encoding:
    """It takes each operand as an i32."""
    return Encoding(32, feature, f"llvm.amdgcn.{name}", word=32, order=order)


def _low_24(x: Term) -> Term:
    return x << 8 >> 8


# LLVM adds to either of the first two with `v_mad_u32_u24` or `v_mad_i32_i24`.


@instruction(intrinsic("mul.u24.i32"), cost=FULL_RATE)
def v_mul_u32_u24(a: U32, b: U32) -> U32:
    return (a & 0xFFFFFF) * (b & 0xFFFFFF)


@instruction(intrinsic("mul.i24.i32"), cost=FULL_RATE)
def v_mul_i32_i24(a: I32, b: I32) -> I32:
    return _low_24(a) * _low_24(b)


@instruction(plain(), cost=FULL_RATE)
def v_mad_u32_u24(a: U32, b: U32, c: U32) -> U32:
    return v_mul_u32_u24(a, b) + c


@instruction(plain(), cost=FULL_RATE)
def v_mad_i32_i24(a: I32, b: I32, c: I32) -> I32:
    return v_mul_i32_i24(a, b) + c


@instruction(intrinsic("mulhi.u24"), cost=FULL_RATE)
def v_mul_hi_u32_u24(a: U32, b: U32) -> U32:
    return narrow(widen(a & 0xFFFFFF) * widen(b & 0xFFFFFF) >> 32)


@instruction(intrinsic("mulhi.i24"), cost=FULL_RATE)
def v_mul_hi_i32_i24(a: I32, b: I32) -> I32:
    return narrow(widen(_low_24(a)) * widen(_low_24(b)) >> 32)


@instruction(plain(GFX7), cost=QUARTER_RATE)
def v_mad_u64_u32(a: U32, b: U32, c: U64) -> U64:
    return widen(a) * widen(b) + c


@instruction(intrinsic("ubfe.i32"), cost=FULL_RATE)
def v_bfe_u32(x: U32, offset: U32, count: U32) -> U32:
    return extract_wrapped_field(x, offset, count)


@instruction(intrinsic("sbfe.i32"), cost=FULL_RATE)
def v_bfe_i32(x: I32, offset: I32, count: I32) -> I32:
    return extract_wrapped_field(x, offset, count)


@instruction(Encoding(32, GFX6, 'asm "", "=v,0"'), cost=FULL_RATE)
def v_mov_b32(x: U32) -> U32:
    """LLVM takes its result for divergent, and so computes its users on the vector unit."""
    return x | 0


@instruction(plain(), cost=FULL_RATE)
def v_cndmask_b32(no: U32, yes: U32, condition: Annotated[Term, boolean]) -> U32:
    return select(condition, yes, no)


@instruction(plain(), cost=FULL_RATE)
def v_bfi_b32(mask: U32, ones: U32, zeros: U32) -> U32:
    return mask & ones | ~mask & zeros


@instruction(plain(), cost=FULL_RATE)
def v_bcnt_u32_b32(x: U32, addend: U32) -> U32:
    return count_ones(x) + addend


@instruction(plain(), cost=FULL_RATE)
def v_alignbit_b32(high: U32, low: U32, n: U32) -> U32:
    return fshr(high, low, n)


@instruction(intrinsic("alignbyte"), cost=FULL_RATE)
def v_alignbyte_b32(high: U32, low: U32, n: U32) -> U32:
    return narrow((widen(high) << 32 | widen(low)) >> widen((n & 3) << 3))


@instruction(intrinsic("perm", GFX8, 1, 0, 2), cost=FULL_RATE, lanewise=False)
def v_perm_b32(low: U8, high: U8, index: U8) -> U8:
    """0 to 7 pick a byte, and 8 to 11 the sign of a half. 12 gives 0, and the rest 255."""
    both = shuffle(joined, low, high)
    sign = cast(u8, cast(i8, permute(both, (index << 1 | 1) & 7)) >> 7)
    beyond = select(index < 12, sign, cast(u8, cast(i8, index != 12) * -1))
    return select(index < 8, permute(both, index & 7), beyond)


PERM_SIGN, PERM_ZERO, PERM_ONES = 8, 12, 13


@instruction(intrinsic("lerp", "lerp-inst"), cost=FULL_RATE)
def v_lerp_u8(a: U8, b: U8, rounding: U8) -> U8:
    return narrow((widen(a) + widen(b) + widen(rounding & 1)) >> 1)


@instruction(intrinsic("sad.u8", "sad-insts", 1, 2, 0), cost=FULL_RATE, lanewise=False)
def v_sad_u8(total: U32, a: U8, b: U8) -> U32:
    return total + sum_of_groups(cast(u32, absolute_difference(a, b)), 4)


@instruction(intrinsic("sad.hi.u8", "sad-insts", 1, 2, 0), cost=FULL_RATE, lanewise=False)
def v_sad_hi_u8(total: U32, a: U8, b: U8) -> U32:
    return total + (sum_of_groups(cast(u32, absolute_difference(a, b)), 4) << 16)


@instruction(intrinsic("sad.u16", "sad-insts", 1, 2, 0), cost=FULL_RATE, lanewise=False)
def v_sad_u16(total: U32, a: U16, b: U16) -> U32:
    return total + sum_of_groups(widen(absolute_difference(a, b)), 2)


@instruction(plain("sad-insts"), cost=FULL_RATE)
def v_sad_u32(total: U32, a: U32, b: U32) -> U32:
    return maximum(a, b) - minimum(a, b) + total


def _dot(name: str, feature: str, *, clamp: bool = False, word: int | None = 32) -> Encoding:
    return Encoding(
        32, feature, f"llvm.amdgcn.{name}", word=word, order=(1, 2, 0), switches=(clamp,)
    )


@instruction(_dot("udot4", "dot7-insts"), cost=FULL_RATE, lanewise=False)
def v_dot4_u32_u8(total: U32, a: U8, b: U8) -> U32:
    return total + dot4(a, b)


@instruction(_dot("sdot4", "dot1-insts"), cost=FULL_RATE, lanewise=False)
def v_dot4_i32_i8(total: I32, a: I8, b: I8) -> I32:
    return total + dot4(a, b)


# RDNA 3 has this in place of the last, and LLVM spells it with both operands signed.
@instruction(_dot("sdot4", "dot8-insts"), cost=FULL_RATE, lanewise=False)
def v_dot4_i32_iu8(total: I32, a: I8, b: I8) -> I32:
    return total + dot4(a, b)


@instruction(_dot("udot2", "dot2-insts", word=None), cost=FULL_RATE, lanewise=False)
def v_dot2_u32_u16(total: U32, a: U16, b: U16) -> U32:
    return total + dot2(a, b)


@instruction(_dot("sdot2", "dot2-insts", word=None), cost=FULL_RATE, lanewise=False)
def v_dot2_i32_i16(total: I32, a: I16, b: I16) -> I32:
    return total + dot2(a, b)


@instruction(_dot("udot4", "dot7-insts", clamp=True), cost=FULL_RATE, lanewise=False)
def v_dot4_u32_u8_clamp(total: U32, a: U8, b: U8) -> U32:
    return saturate(u32, widen(total) + widen(dot4(a, b)))


@instruction(_dot("sdot4", "dot1-insts", clamp=True), cost=FULL_RATE, lanewise=False)
def v_dot4_i32_i8_clamp(total: I32, a: I8, b: I8) -> I32:
    return saturate(i32, widen(total) + widen(dot4(a, b)))


@instruction(_dot("sdot4", "dot8-insts", clamp=True), cost=FULL_RATE, lanewise=False)
def v_dot4_i32_iu8_clamp(total: I32, a: I8, b: I8) -> I32:
    return saturate(i32, widen(total) + widen(dot4(a, b)))


@instruction(_dot("udot2", "dot2-insts", clamp=True, word=None), cost=FULL_RATE, lanewise=False)
def v_dot2_u32_u16_clamp(total: U32, a: U16, b: U16) -> U32:
    return saturate(u32, widen(total) + sum_of_groups(cast(u64, widen(a) * widen(b)), 2))


@instruction(_dot("sdot2", "dot2-insts", clamp=True, word=None), cost=FULL_RATE, lanewise=False)
def v_dot2_i32_i16_clamp(total: I32, a: I16, b: I16) -> I32:
    return saturate(i32, widen(total) + sum_of_groups(cast(i64, widen(a) * widen(b)), 2))


def _nibbles(name: str, total: Number, encoding: Encoding) -> Instruction:
    def definition(first: Term, a: Term, b: Term) -> Term:
        products = sum_of_groups(cast(total, a) * cast(total, b), 8)
        return saturating_add(first, products) if any(encoding.switches) else first + products

    nibble = Number(total.kind, 4)
    return declare(name, definition, [total, nibble, nibble], total, encoding, FULL_RATE)


v_dot8_u32_u4, v_dot8_i32_i4, v_dot8_i32_iu4, *_clamped_nibbles = (
    _nibbles(name + "_clamp" * clamp, total, _dot(intrinsic, feature, clamp=clamp))
    for clamp in (False, True)
    for name, total, intrinsic, feature in (
        ("v_dot8_u32_u4", u32, "udot8", "dot7-insts"),
        ("v_dot8_i32_i4", i32, "sdot8", "dot1-insts"),
        ("v_dot8_i32_iu4", i32, "sdot8", "dot8-insts"),
    )
)

# Each dot product, with its twin that saturates.
CLAMPED = {
    v_dot4_u32_u8: v_dot4_u32_u8_clamp,
    v_dot4_i32_i8: v_dot4_i32_i8_clamp,
    v_dot4_i32_iu8: v_dot4_i32_iu8_clamp,
    v_dot2_u32_u16: v_dot2_u32_u16_clamp,
    v_dot2_i32_i16: v_dot2_i32_i16_clamp,
    **dict(zip((v_dot8_u32_u4, v_dot8_i32_i4, v_dot8_i32_iu4), _clamped_nibbles, strict=True)),
}


@instruction(Encoding(32, GFX6, "llvm.amdgcn.cvt.pk.u16"), cost=FULL_RATE, lanewise=False)
def v_cvt_pk_u16_u32(low: U32, high: U32) -> U16:
    return saturate(u16, shuffle(joined, low, high))


@instruction(Encoding(32, GFX6, "llvm.amdgcn.cvt.pk.i16"), cost=FULL_RATE, lanewise=False)
def v_cvt_pk_i16_i32(low: I32, high: I32) -> I16:
    return saturate(i16, shuffle(joined, low, high))


def _of_three(name: str, definition: Callable[..., Term]) -> dict[Number, Instruction]:
    return {
        n: declare(
            f"v_{name}_{n}",
            definition,
            [n] * 3,
            n,
            plain(GFX6 if n.bits == 32 else GFX9, n.bits),
            FULL_RATE,
            lanewise=True,
        )
        for n in (u32, i32, u16, i16)
    }


# By the number that they work on.
v_min3 = _of_three("min3", lambda a, b, c: minimum(minimum(a, b), c))
v_max3 = _of_three("max3", lambda a, b, c: maximum(maximum(a, b), c))
v_med3 = _of_three("med3", lambda a, b, c: maximum(minimum(a, b), minimum(maximum(a, b), c)))


def _fused(name: str, definition: Callable[..., Term], feature: str = GFX9) -> Instruction:
    return declare(name, definition, [u32] * 3, u32, plain(feature), FULL_RATE, lanewise=True)


v_add3_u32 = _fused("v_add3_u32", lambda a, b, c: a + b + c)
v_lshl_add_u32 = _fused("v_lshl_add_u32", lambda a, n, c: (a << (n & 31)) + c)
v_add_lshl_u32 = _fused("v_add_lshl_u32", lambda a, b, n: (a + b) << (n & 31))
v_lshl_or_b32 = _fused("v_lshl_or_b32", lambda a, n, c: a << (n & 31) | c)
v_and_or_b32 = _fused("v_and_or_b32", lambda a, b, c: a & b | c)
v_or3_b32 = _fused("v_or3_b32", lambda a, b, c: a | b | c)
v_xad_u32 = _fused("v_xad_u32", lambda a, b, c: (a ^ b) + c)
v_xor3_b32 = _fused("v_xor3_b32", lambda a, b, c: a ^ b ^ c, GFX10)

"""The scalar unit's instructions that do the work of several operations. LLVM selects them all."""

from lanefold.ir.bitfields import extract_wrapped_field
from lanefold.ir.instruction import I32, U32, Cost, instruction
from lanefold.targets.amdgpu.instructions import GFX9, plain
from lanefold.words.table import SCALAR

ONE = Cost(SCALAR)


@instruction(plain(), cost=ONE)
def s_bfe_u32(x: U32, offset: U32, count: U32) -> U32:
    return extract_wrapped_field(x, offset, count)


@instruction(plain(), cost=ONE)
def s_bfe_i32(x: I32, offset: I32, count: I32) -> I32:
    return extract_wrapped_field(x, offset, count)


@instruction(plain(), cost=ONE)
def s_bfm_b32(count: U32, offset: U32) -> U32:
    """LLVM finds it only without the masks, so here 32 or more gives poison."""
    return ((1 << count) + -1) << offset


@instruction(plain(), cost=ONE)
def s_andn2_b32(a: U32, b: U32) -> U32:
    return a & ~b


@instruction(plain(), cost=ONE)
def s_orn2_b32(a: U32, b: U32) -> U32:
    return a | ~b


@instruction(plain(GFX9), cost=ONE)
def s_pack_ll_b32_b16(low: U32, high: U32) -> U32:
    return low & 0xFFFF | high << 16


@instruction(plain(GFX9), cost=ONE)
def s_pack_lh_b32_b16(low: U32, high: U32) -> U32:
    return low & 0xFFFF | high & 0xFFFF0000


@instruction(plain(GFX9), cost=ONE)
def s_pack_hh_b32_b16(low: U32, high: U32) -> U32:
    return low >> 16 | high & 0xFFFF0000

"""The moves of bytes in a GCN register."""

from lanefold.ir.instruction import U8, instruction
from lanefold.ir.intrinsics import fshr
from lanefold.ir.terms import Term, reinterpret
from lanefold.ir.types import u32
from lanefold.select.tables import Fixed, Permute
from lanefold.targets import moves
from lanefold.targets.amdgpu.instructions import FULL_RATE, GFX8, PERM_ZERO, plain, v_perm_b32


@instruction(plain(GFX8), cost=FULL_RATE, lanewise=False)
def v_perm_b32_of_one(a: U8, index: U8) -> U8:
    return v_perm_b32(a, a, index)


def _byte(number: int) -> moves.Move:
    """It is `v_bfe_u32`, or nothing where LLVM can make it an SDWA operand of its user."""
    return lambda a: reinterpret(u32, a) >> 8 * number & 0xFF


def _align(count: int) -> moves.Move:
    """The window of two registers that `v_alignbyte_b32` cuts, in the form that LLVM can fold."""

    def move(low: Term, high: Term) -> Term:
        return fshr(reinterpret(u32, high), reinterpret(u32, low), 8 * count)

    return move


MOVES = [
    *(
        Fixed(moves.shift(u32, sign * bits), 1, FULL_RATE)
        for bits in (8, 16, 24)
        for sign in (-1, 1)
    ),
    *(Fixed(_byte(number), 1, FULL_RATE) for number in (1, 2)),
    *(Fixed(_align(count), 2, FULL_RATE) for count in (1, 2, 3)),
]
PERMUTES = [
    Permute(v_perm_b32_of_one, zero=PERM_ZERO),
    Permute(v_perm_b32, sources=2, zero=PERM_ZERO, index_operand=2),
]

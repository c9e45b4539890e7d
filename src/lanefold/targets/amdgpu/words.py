"""The tables for the selector of words, which takes LLVM IR. Kernels use those of `packed.py`."""

from collections.abc import Iterable

from lanefold.ir import ops
from lanefold.ir.fixed_point import absolute_difference
from lanefold.ir.graph import Node
from lanefold.ir.instruction import Instruction
from lanefold.ir.intrinsics import fshl, fshr
from lanefold.ir.ops import Op
from lanefold.ir.types import float_pattern, to_signed
from lanefold.select.tables import CostKey
from lanefold.targets.amdgpu import floats, rules
from lanefold.targets.amdgpu import instructions as gcn
from lanefold.targets.amdgpu.instructions import SATURATING
from lanefold.targets.portable import BITWISE, EXTREMES
from lanefold.words.origins import patterns_of
from lanefold.words.table import BytePermute, Sources, Words

FOUND = [*rules.found.rules, *floats.found.rules]
MISSED = [*rules.missed.rules, *floats.missed.rules]
RULES = [*FOUND, *MISSED, *rules.lifting.rules]

_TWO_OPERANDS = (ops.ADD, ops.SUB, ops.MUL, *BITWISE, *ops.SHIFTS, *EXTREMES)
_INLINE_FLOATS = {
    bits: {float_pattern(sign * value, bits) for value in (0.5, 1, 2, 4) for sign in (1, -1)}
    for bits in (16, 32, 64)
}

_SOURCES = Sources(
    kernels=("amdgpu_kernel", "spir_kernel"),
    uniform=r"@llvm\.amdgcn\.(workgroup\.id|read(first)?lane|ballot|[if]cmp|s\.|[\w.]*\.ptr)",
    plain=r"@llvm\.(?!amdgcn)|@llvm\.amdgcn\.([us]bfe|mul)",
    private=(0, 5),
)


def _rows(operations: Iterable[Op], bits: int, slots: float) -> dict[CostKey, float]:
    return {(op, bits): slots for op in operations}


_EITHER = {
    **_rows(ops.DIVISIONS, 32, 20),
    **_rows(ops.DIVISIONS, 64, 100),
    **_rows((*ops.SHIFTS, *ops.INTEGER_COMPARISONS), 64, 1),
    **_rows(EXTREMES, 64, 3),
    **_rows((absolute_difference,), 16, 3),
    **_rows((absolute_difference,), 32, 3),
}
_VECTOR = {
    **_EITHER,
    **_rows((ops.MUL,), 32, 4),
    **_rows((ops.MUL,), 64, 13),
    **_rows((ops.ABS,), 16, 2),
    **_rows((ops.ABS,), 32, 2),
    **_rows((fshl,), 32, 4),
    **_rows((fshl, fshr), 16, 5),
    **_rows((ops.FDIV, ops.SQRT), 32, 12),
}
_SCALAR = {
    **_EITHER,
    **_rows((*BITWISE, ops.SELECT), 64, 1),
    **_rows((ops.MUL,), 64, 6),
    **_rows((fshr,), 32, 4),
    **_rows((fshl,), 32, 8),
    **_rows(SATURATING, 32, 3),
}


def is_inline(constant: Node) -> bool:
    """The integers from -16 to 64, and a few floats. Narrow lanes count as their word."""
    bits, lanes = constant.type.bits, patterns_of(constant)
    if bits < 32 and len(lanes) > 1:
        bits, lanes = 32, [sum(lane << i * bits for i, lane in enumerate(lanes[: 32 // bits]))]
    named = _INLINE_FLOATS.get(bits, ())
    return all(-16 <= to_signed(lane, bits) <= 64 or lane in named for lane in lanes)


def words(features: frozenset[str]) -> Words:
    def available(*instructions: Instruction) -> list[Instruction]:
        return [each for each in instructions if each.is_available(32, features)]

    permute = BytePermute(gcn.v_perm_b32, gcn.PERM_SIGN, gcn.PERM_ZERO, gcn.PERM_ONES)
    halves = (*_TWO_OPERANDS, *SATURATING, ops.ABS, ops.FADD, ops.FMUL, ops.FMA)
    pieces = (*_TWO_OPERANDS, gcn.v_mul_u32_u24, gcn.v_mul_i32_i24, ops.SITOFP, ops.UITOFP)
    return Words(
        features=features,
        found=FOUND,
        missed=MISSED,
        lifting=rules.lifting.rules,
        dots=available(*gcn.CLAMPED),
        differences=available(gcn.v_sad_u8, gcn.v_sad_u16),
        permute=permute if available(gcn.v_perm_b32) else None,
        vector=_VECTOR,
        scalar=_SCALAR,
        paired=halves if "vop3p" in features else BITWISE,
        piecewise=pieces if "sdwa" in features else (),
        operands=2 if gcn.GFX10 in features else 1,
        is_inline=(lambda _: True) if "vop3-literal" in features else is_inline,
        sources=_SOURCES,
    )

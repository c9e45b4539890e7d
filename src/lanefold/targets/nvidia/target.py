"""The tables for a CUDA thread, which packs bytes and halves into its 32-bit registers.

The costs are of the machine instructions that ptxas makes. It finds by itself the three-input
additions and bit operations, the multiply-adds, and Hopper's three-input extremes.
"""

import dataclasses

from lanefold.ir import ops
from lanefold.ir.fixed_point import absolute_difference, mul_high
from lanefold.ir.instruction import Cost, Instruction
from lanefold.ir.intrinsics import maxnum, minnum
from lanefold.ir.ops import Op
from lanefold.ir.types import f32, f64, i16, i32, u16, u32
from lanefold.rules import packing
from lanefold.rules.options import FOR_CPUS
from lanefold.select.promises import promises, spelled_as
from lanefold.select.tables import CostKey, Dot, Layout, Pack, Packing, Permute, costs, fusions
from lanefold.select.target import Target
from lanefold.targets.nvidia import instructions as ptx
from lanefold.targets.nvidia import sequences
from lanefold.targets.nvidia.instructions import ALU, CONVERSION, EITHER, FMA, HOPPER
from lanefold.targets.nvidia.rules import in_words, magnitudes, rule
from lanefold.targets.portable import BITWISE, EXTREMES, FLOAT_OPS, INTEGER_OPS, PORTABLE

_CONVERTING = (ops.FPTOSI, ops.FPTOUI, ops.SITOFP, ops.UITOFP, ops.FPEXT, ops.FPTRUNC)

# A later row replaces an earlier one.
_COSTS = [
    *costs([*INTEGER_OPS, *ops.SHIFTS, *FLOAT_OPS, ops.SEXT], [32], ALU),
    *costs([ops.ADD, ops.SUB, ops.SHL, ops.FADD, ops.FSUB, ops.FMUL, ops.FMA], [32], EITHER),
    *costs([ops.MUL], [32], FMA),
    *costs([mul_high], [(u32, u32), (i32, i32)], Cost("fma", 2)),
    *costs([*INTEGER_OPS, *ops.SHIFTS, *FLOAT_OPS, ops.SEXT], [64], Cost("alu", 2)),
    *costs([*EXTREMES, ops.ABS], [64], Cost("alu", 4)),
    *costs([ops.MUL], [64], Cost("fma", 4)),
    *costs([*ops.TO_WHOLE, *_CONVERTING], (32, 64), CONVERSION),
    *costs([ops.FDIV, ops.SQRT], (32, 64), Cost("any", 10)),
    *costs([minnum, maxnum], [(f32, f32), (f64, f64)], ALU),
    *costs(BITWISE, (8, 16), ALU),
    *costs([packing.blend], [(u16, u16, u16)], ALU),
    *costs([ops.SEXT], [16], Cost("alu", 3)),
]

_SPELLED: dict[CostKey, Instruction] = {
    **{(op, 16): each for op, each in sequences.ON_HALVES.items()},
    **{(absolute_difference, (n, n)): each for n, each in ptx.DISTANCES.items()},
}
_SPELLED_ON_HOPPER: dict[CostKey, Instruction] = {
    (ops.ADD, 16): ptx.add_u16x2,
    (ops.UMIN, 16): ptx.min_16x2[u16],
    (ops.UMAX, 16): ptx.max_16x2[u16],
    (ops.SMIN, 16): ptx.min_16x2[i16],
    (ops.SMAX, 16): ptx.max_16x2[i16],
    (sequences.median_of_bytes, (u16, u16, u16)): sequences.median_by_sums,
}

_FUSED = [
    *fusions([ops.ADD], [ops.ADD, ops.SUB, ops.MUL, *ops.SHIFTS], [32]),
    *fusions([ops.SUB], [ops.ADD, ops.SUB], [32]),
    *fusions(BITWISE, BITWISE, (8, 16, 32)),
]
_FUSED_ON_HOPPER = [each for op in EXTREMES for each in fusions([op], [op, ops.ADD], (16, 32))]

DOTS = [
    *(Dot(each, 4, factors) for factors, each in ptx.dp4a.items()),
    *(Dot(each, 2, factors, has_scalar_weights=True) for factors, each in ptx.dp2a.items()),
]
PACKS = [*map(Pack, [*ptx.cvt_pack_halves.values(), *sequences.pack_four.values()])]
PERMUTES = [
    Permute(sequences.permute_one, zero=sequences.ZERO_INDEX),
    Permute(sequences.permute_two, sources=2, index_operand=2),
]

RULES = [
    *rule.rules,
    *magnitudes.rules,
    *in_words.rules,
    *promises(DOTS, PACKS, ptx.vabsdiff4_add),
    *spelled_as([*_SPELLED.items(), *_SPELLED_ON_HOPPER.items()]),
]


def _for_kernels(base: Target) -> Target:
    is_hopper = HOPPER in base.features
    spelled = _SPELLED | (_SPELLED_ON_HOPPER if is_hopper else {})
    return Target(
        name=base.name,
        register=4,
        block=4,
        # In warps for each cycle of one scheduler.
        throughput={"any": 1, "alu": 0.5, "fma": 0.5, "conversion": 0.125, "load": 1, "store": 1},
        costs=dict(_COSTS) | {key: each.cost for key, each in spelled.items()},
        layouts=[Layout.PHASES, Layout.NATURAL],
        blends={},
        features=base.features,
        options=base.options,
        rules=rule.rules,
        permutes=PERMUTES,
        dots=DOTS,
        packs=PACKS,
        sign_extensions=[sequences.extend_bytes],
        differences=ptx.vabsdiff4_add,
        conversion=ptx.cvt_rzi_s32_f32,
        packing=Packing(
            unaligned=True,
            fused=frozenset(_FUSED + _FUSED_ON_HOPPER * is_hopper),
            readers=frozenset[Op](),
            multiplies=(),
            rules=in_words.rules,
            masks=packing.MASKS,
            trials=[*packing.TRIALS, magnitudes.rules],
            spelled=spelled,
        ),
    )


def target(features: frozenset[str]) -> Target:
    """LLVM IR gets the portable passes, and LLVM selects from what they leave."""
    return dataclasses.replace(
        PORTABLE, features=features, options=FOR_CPUS, for_kernels=_for_kernels
    )

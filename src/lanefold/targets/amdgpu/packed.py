"""The tables for kernels, which pack bytes and halves into a work-item's 32-bit registers.

The `v_pk_*` instructions are LLVM's operations on two halves, so each is a row of costs. LLVM also
folds swapped halves into their `op_sel`, and makes the instructions of `_FUSED`.
"""

from lanefold.ir import ops
from lanefold.ir.fixed_point import (
    absolute_difference,
    mean,
    mul_high,
    rounding_mean,
    saturating_add,
)
from lanefold.ir.instruction import Cost, Instruction, declare
from lanefold.ir.intrinsics import maxnum, minnum
from lanefold.ir.terms import Term, Variable, cast, fits, maximum, minimum, narrow, widen
from lanefold.ir.types import Number, f32, f64, i8, i16, i32, u8, u16, u32
from lanefold.rewrite.rule import RuleSet
from lanefold.rules import packing
from lanefold.rules.variables import a, b, j, k
from lanefold.select.promises import promises
from lanefold.select.tables import CostKey, Dot, Fusion, Layout, Pack, Packing, costs, fusions
from lanefold.select.target import Target
from lanefold.targets.amdgpu import instructions as gcn
from lanefold.targets.amdgpu.instructions import (
    FULL_RATE,
    GFX6,
    GFX9,
    HALF_RATE,
    QUARTER_RATE,
    SATURATING,
    i24,
    u24,
)
from lanefold.targets.amdgpu.moves import MOVES, PERMUTES
from lanefold.targets.portable import BITWISE, EXTREMES, FLOAT_OPS, INTEGER_OPS
from lanefold.targets.rules import medians

_TWO = Cost("any", 2)

# Each is by the feature that brings it.
_COSTS: dict[str, list[tuple[CostKey, Cost]]] = {
    GFX6: [
        *costs(BITWISE, (8, 16), FULL_RATE),
        *costs([*INTEGER_OPS, *ops.SHIFTS, *FLOAT_OPS, ops.SEXT], [32], FULL_RATE),
        *costs([ops.ABS], [32], _TWO),
        *costs([ops.MUL], [32], QUARTER_RATE),
        *costs([*INTEGER_OPS, *ops.SHIFTS, *FLOAT_OPS, ops.SEXT], [64], HALF_RATE),
        *costs([*EXTREMES, ops.ABS], [64], Cost("any", 4)),
        *costs([ops.MUL], [64], Cost("any", 14)),
        *costs([ops.FDIV, ops.SQRT], (32, 64), Cost("any", 14)),
        *costs([mul_high], [(u32, u32), (i32, i32)], QUARTER_RATE),
        *costs([minnum, maxnum], [(f32, f32), (f64, f64)], FULL_RATE),
        # Only a sum of these is one instruction.
        *costs([absolute_difference], [(u8, u8)], Cost("any", 6)),
    ],
    "vop3p": [
        *costs([ops.ADD, ops.SUB, ops.MUL, *ops.SHIFTS, *EXTREMES], [16], FULL_RATE),
        *costs(SATURATING, [(n, n) for n in (u16, i16, u32, i32)], FULL_RATE),  # With `clamp`.
        *costs([packing.blend], [(u16, u16, u16)], FULL_RATE),  # It is `v_bfi_b32`.
        *costs([ops.ABS], [16], _TWO),
        *costs([ops.SEXT], [16], Cost("any", 3)),
    ],
}


_FUSED: dict[str, list[Fusion]] = {
    GFX6: [
        *fusions([ops.ADD], [gcn.v_mul_u32_u24, gcn.v_mul_i32_i24], [32]),
        *(Fusion(op, op, 32) for op in EXTREMES),
    ],
    GFX9: [
        *fusions([ops.ADD], [ops.ADD, ops.SHL, ops.XOR], [32]),
        *fusions([ops.OR], [ops.OR, ops.SHL, ops.AND], [32]),
        Fusion(ops.SHL, ops.ADD, 32),
    ],
    "vop3p": [Fusion(ops.ADD, ops.MUL, 16)],
}

# These have an encoding with two operands, of which either may be a byte or a half.
_SDWA = frozenset({*INTEGER_OPS, *ops.SHIFTS, ops.UITOFP, gcn.v_mul_u32_u24, gcn.v_mul_i32_i24})

MULTIPLIES = [Dot(gcn.v_mul_u32_u24, 1, (u24, u24)), Dot(gcn.v_mul_i32_i24, 1, (i24, i24))]
DOTS = [
    Dot(gcn.v_dot4_u32_u8, 4, (u8, u8)),
    Dot(gcn.v_dot4_i32_i8, 4, (i8, i8)),
    Dot(gcn.v_dot4_i32_iu8, 4, (i8, i8)),
    Dot(gcn.v_dot4_i32_i8, 4, (u8, i8), flips=True),
    Dot(gcn.v_dot4_i32_iu8, 4, (u8, i8), flips=True),
    Dot(gcn.v_dot2_u32_u16, 2, (u16, u16)),
    Dot(gcn.v_dot2_i32_i16, 2, (i16, i16)),
]
PACKS = [Pack(gcn.v_cvt_pk_i16_i32), Pack(gcn.v_cvt_pk_u16_u32)]

rule = RuleSet()

# The one arithmetic instruction with lanes of bytes.
rule(saturating_add(a, b), narrow(minimum(widen(a) + widen(b), 255)), types=[u8], always=True)
rule(mean(a, b), gcn.v_lerp_u8(a, b, 0), types=[u8])
rule(rounding_mean(a, b), gcn.v_lerp_u8(a, b, 1), types=[u8])
for number in (u32, i32):
    narrow_product = gcn.v_mul_hi_u32_u24(cast(u32, a), cast(u32, b))
    rule(mul_high(a, b), narrow_product, when=fits(u24, a) & fits(u24, b), types=[number])


def _bounded(number: Number) -> Instruction:
    """A median with two constants, which LLVM selects only from this shape."""

    def clamp(x: Term, low: Term, high: Term) -> Term:
        return minimum(maximum(x, low), high)

    name = f"{gcn.v_med3[number].name}_of_bounds"
    return declare(name, clamp, [number] * 3, number, gcn.plain(), FULL_RATE, lanewise=True)


# These wait until values have their lanes.
in_words = RuleSet()
c = Variable("c")
in_words(maximum(a, b) - minimum(a, b), gcn.v_sad_u32(0, a, b), types=[u32])
for number in (u32, i32):
    median = gcn.v_med3[number]
    in_words(minimum(maximum(a, j), k), _bounded(number)(a, j, k), when=j < k, types=[number])
    for pattern in medians(a, b, c):
        in_words(pattern, median(a, b, c), types=[number])

RULES = [
    *rule.rules,
    *in_words.rules,
    *packing.RULES,
    *promises([*DOTS, *MULTIPLIES], PACKS, gcn.v_sad_u8),
]


def for_kernels(base: Target) -> Target:
    features = base.features

    def has(instruction: Instruction) -> bool:
        return instruction.is_available(32, features)

    present = [feature for feature in (GFX6, GFX9, "vop3p") if feature in {GFX6, *features}]
    return Target(
        name=base.name,
        register=4,
        block=4,
        # A compute unit loads a register for a wavefront while its SIMDs do one or two operations.
        throughput={"any": 1, "load": 1, "store": 1},
        costs=dict(row for feature in present for row in _COSTS.get(feature, ())),
        layouts=[Layout.PHASES, Layout.NATURAL],
        blends={},
        features=features,
        options=base.options,
        rules=rule.rules,
        moves=MOVES,
        permutes=[permute for permute in PERMUTES if has(permute.instruction)],
        dots=[dot for dot in DOTS if has(dot.instruction)],
        packs=PACKS,
        differences=gcn.v_sad_u8,
        pin="s",
        packing=Packing(
            unaligned=gcn.GFX7 in features,
            fused=frozenset(each for feature in present for each in _FUSED[feature]),
            readers=_SDWA if "sdwa" in features else frozenset(),
            multiplies=MULTIPLIES,
            rules=in_words.rules,
            masks=packing.MASKS,
            trials=packing.TRIALS,
        ),
    )

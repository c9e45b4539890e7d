"""The tables for AVX2, and for AVX-512 with BW, DQ and VL."""

import itertools

from lanefold.ir import ops
from lanefold.ir.fixed_point import absolute_difference, saturating_add, saturating_sub
from lanefold.ir.instruction import Cost, Instruction
from lanefold.ir.types import UNSIGNED, i8, i16, i32, u8, u16, u32, u64
from lanefold.rules.options import FOR_CPUS
from lanefold.select.promises import promises
from lanefold.select.tables import CostKey, Dot, Fixed, LaneCosts, Layout, Pack, Permute, costs
from lanefold.select.target import Target
from lanefold.targets import moves
from lanefold.targets.portable import EXTREMES, FLOAT_OPS, INTEGER_OPS
from lanefold.targets.x86 import instructions as x86
from lanefold.targets.x86.instructions import BLOCK_BITS, MULTIPLY, SHIFT, SHUFFLE, SIMPLE
from lanefold.targets.x86.rules import rule

AVX512 = frozenset({"avx512f", "avx512bw", "avx512dq", "avx512vl"})

# Between the rates of recent Intel and AMD cores. A load of a window usually spans two cache lines.
THROUGHPUT = {"any": 3.5, "multiply": 2, "shift": 2, "shuffle": 1.75, "load": 1.5, "store": 1}
THROUGHPUT |= {"interleave": 2.5}

_SATURATING = [(number, number) for number in (u8, i8, u16, i16)]
AVX512_COSTS: dict[CostKey, Cost] = dict(
    [
        *costs(INTEGER_OPS, (8, 16, 32, 64), SIMPLE),
        *costs(FLOAT_OPS, (32, 64), MULTIPLY),
        *costs([ops.FDIV, ops.SQRT], (32, 64), Cost("multiply", 8)),
        *costs(ops.SHIFTS, (16, 32, 64), SHIFT),
        *costs([ops.SHL, ops.LSHR], [8], Cost("any", 2)),
        *costs([ops.ASHR], [8], Cost("any", 4)),
        *costs([ops.MUL], [16], MULTIPLY),
        *costs([ops.MUL], [32], Cost("multiply", 2)),
        *costs([ops.MUL], (8, 64), Cost("multiply", 3)),
        *costs([ops.SEXT], (16, 32, 64), SHUFFLE),
        *costs([saturating_add, saturating_sub], _SATURATING, SIMPLE),
        *costs([absolute_difference], [(u8, u8)], Cost("any", 3)),
    ]
)
AVX2_COSTS: dict[CostKey, Cost] = AVX512_COSTS | dict(
    [
        *costs([ops.NE, ops.SLE, ops.ULE, ops.SELECT], (8, 16, 32, 64), Cost("any", 2)),
        *costs([ops.ULT], (8, 16, 32, 64), Cost("any", 3)),
        *costs([*EXTREMES, ops.ABS, ops.ASHR], [64], Cost("any", 4)),
        *costs([ops.MUL], [64], Cost("any", 8)),
    ]
)

AVX2_LANES = LaneCosts(
    cross_block=0.5, cross_block_narrow=2, widening_load=0.75, narrowest_variable_shift=32
)
AVX512_LANES = LaneCosts(
    permute_two=1,
    cross_block=0.5,
    cross_block_narrow=1,
    widening_load=0.75,
    narrowest_variable_shift=16,
)

MOVES = [
    *(
        Fixed(moves.shift(number, sign * bits), 1, SHIFT)
        for number in UNSIGNED[1:]
        for bits in range(8, number.bits, 8)
        for sign in (-1, 1)
    ),
    *(
        Fixed(moves.interleave(number, BLOCK_BITS, upper), 2, Cost("interleave"))
        for number in UNSIGNED
        for upper in (False, True)
    ),
    *(Fixed(moves.extend(*pair), 1, SHUFFLE) for pair in itertools.combinations(UNSIGNED, 2)),
    *(
        Fixed(moves.halves(u64, first, second), 2, SHUFFLE)
        for first, second in ((0, 0), (1, 1), (1, 0))
    ),
]
PERMUTES = [
    Permute(x86.vpshufb, block=BLOCK_BITS // 8, zero=0x80),
    *(Permute(each) for each in (x86.vpermd, x86.vpermb, x86.vpermw)),
    *(Permute(each, sources=2) for each in (x86.vpermt2d, x86.vpermt2b, x86.vpermt2w)),
]
DOTS = [
    Dot(x86.vpmaddubsw, 2, (u8, i8), saturates=True),
    Dot(x86.vpdpbusd, 4, (u8, i8)),
    Dot(x86.vpdpbusd, 4, (i8, i8), flips=True),
    Dot(x86.vpmaddwd, 2, (i16, i16)),
    Dot(x86.vpdpwssd, 2, (i16, i16)),
    Dot(x86.vpmuldq, 1, (i32, i32)),
    Dot(x86.vpmuludq, 1, (u32, u32)),
]
PACKS = [Pack(each) for each in (x86.vpackuswb, x86.vpacksswb, x86.vpackssdw, x86.vpackusdw)]
RULES = [*rule.rules, *promises(DOTS, PACKS, x86.vpsadbw)]


def target(features: frozenset[str]) -> Target | None:
    """The tables for a CPU with these features, if it has at least AVX2."""
    if "avx2" not in features:
        return None
    bits = 512 if features >= AVX512 else 256

    def has(instruction: Instruction) -> bool:
        return instruction.is_available(bits, features)

    return Target(
        name="avx512" if bits == 512 else "avx2",
        register=bits // 8,
        block=BLOCK_BITS // 8,
        throughput=THROUGHPUT,
        costs=AVX512_COSTS if bits == 512 else AVX2_COSTS,
        layouts=list(Layout),
        blends={4: SIMPLE, 1: SIMPLE if bits == 512 else Cost("any", 2)},
        features=features,
        options=FOR_CPUS if "fma" in features else FOR_CPUS | {"lower_ffma"},
        rules=rule.rules,
        moves=MOVES,
        permutes=[permute for permute in PERMUTES if has(permute.instruction)],
        dots=[dot for dot in DOTS if has(dot.instruction)],
        means_by_dots=True,
        packs=PACKS,
        differences=x86.vpsadbw,
        pin="v",
        mask_pin="k" if bits == 512 else None,
        lane_costs=AVX512_LANES if bits == 512 else AVX2_LANES,
    )

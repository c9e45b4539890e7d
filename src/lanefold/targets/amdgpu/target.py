"""Costs for a GCN work-item, whose registers have 32 bits. LLVM selects from portable IR."""

import dataclasses

from lanefold.ir import ops
from lanefold.ir.instruction import Cost
from lanefold.rewrite.rule import Rule
from lanefold.rules.options import named
from lanefold.select.tables import LaneCosts, costs
from lanefold.select.target import Target
from lanefold.targets.amdgpu import packed
from lanefold.targets.portable import BITWISE, INTEGER_OPS, PORTABLE

RULES: list[Rule] = [*packed.RULES]

_ARITHMETIC = [op for op in (*INTEGER_OPS, *ops.SHIFTS, ops.MUL) if op not in BITWISE]


def target(features: frozenset[str]) -> Target | None:
    # Bytes are worked on one at a time, and so are halves without packed instructions.
    halves = 1 if "vop3p" in features else 3
    return dataclasses.replace(
        PORTABLE,
        name="gcn",
        features=features,
        for_kernels=packed.for_kernels,
        register=4,
        block=4,
        widest_lane=32,
        options=named("lower_flrp lower_scmp lower_bitfield lower_pack lower_unpack"),
        costs={
            **PORTABLE.costs,
            **dict(costs(_ARITHMETIC, [8], Cost("any", 6))),
            **dict(costs(_ARITHMETIC, [16], Cost("any", halves))),
            **dict(costs([ops.FNEG, ops.FABS], [16, 32, 64], Cost("any", 0))),  # Modifiers.
        },
        lane_costs=LaneCosts(permute_two=1, transfer=0, narrow=0.5, short_load=4, reduction_step=2),
    )

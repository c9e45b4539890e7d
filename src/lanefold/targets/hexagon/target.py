"""Costs for HVX with 128-byte vectors. LLVM selects from portable IR."""

import dataclasses

from lanefold.ir import ops
from lanefold.ir.instruction import Cost
from lanefold.rewrite.rule import Rule
from lanefold.select.target import LaneCosts, Target, costs
from lanefold.targets.portable import FLOAT_OPS, INTEGER_OPS, PORTABLE, SHIFTS

RULES: list[Rule] = []

HVX = dataclasses.replace(
    PORTABLE,
    name="hvx",
    register=128,
    block=128,
    costs={
        **PORTABLE.costs,
        **dict(costs([ops.MUL], [16], Cost("any"))),
        **dict(costs([ops.MUL], (8, 32), Cost("any", 3))),
        # There are no 64-bit or float lanes, so these go through the scalar unit.
        **dict(costs([*INTEGER_OPS, *SHIFTS, ops.MUL], [64], Cost("any", 48))),
        **dict(costs([*FLOAT_OPS, ops.FDIV, ops.SQRT], (32, 64), Cost("any", 96))),
    },
    lane_costs=LaneCosts(
        permute=3,
        permute_two=6,
        blend=3,
        insert=4,
        extract=4,
        transfer=2,
        narrow=0.5,
        widen_again=1,
        reduction_step=3,
        narrowest_variable_shift=16,
    ),
)


def target(features: frozenset[str]) -> Target | None:
    return HVX if "hvx-length128b" in features else None

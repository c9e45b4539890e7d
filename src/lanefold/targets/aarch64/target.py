"""Costs for NEON. It has no table of instructions, so LLVM selects from portable IR."""

import dataclasses

from lanefold.ir import ops
from lanefold.ir.fixed_point import saturating_add, saturating_sub
from lanefold.ir.instruction import Cost
from lanefold.ir.types import INTEGERS
from lanefold.rewrite.rule import Rule
from lanefold.rules.options import FOR_CPUS
from lanefold.select.target import LaneCosts, Target, costs
from lanefold.targets.portable import PORTABLE

RULES: list[Rule] = []

NEON = dataclasses.replace(
    PORTABLE,
    name="neon",
    options=FOR_CPUS,
    costs={
        **PORTABLE.costs,
        **dict(costs([ops.MUL], (8, 16, 32), Cost("any"))),
        **dict(costs([ops.MUL], [64], Cost("any", 8))),
        **dict(costs([ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX], [64], Cost("any", 2))),
        **dict(costs([saturating_add, saturating_sub], [(n, n) for n in INTEGERS], Cost("any"))),
    },
    # A general shuffle loads a table of indices, and a reduction is one instruction.
    lane_costs=LaneCosts(
        permute=1.5, permute_two=2.5, blend=1.5, narrow=0.5, widen_again=1, reduction_step=0.5
    ),
)


def target(features: frozenset[str]) -> Target | None:
    return NEON if "neon" in features else None

"""What LLVM makes of portable IR for NEON, in instructions for each register."""

from lanefold.ir import ops
from lanefold.ir.fixed_point import absolute_difference, saturating_add, saturating_sub
from lanefold.ir.instruction import Cost
from lanefold.ir.types import INTEGERS
from lanefold.rules.variables import NARROW
from lanefold.select.target import CostKey, LaneCosts, costs
from lanefold.targets.aarch64.encoding import MULTIPLY, SHIFT, SHUFFLE, SIMPLE
from lanefold.targets.portable import FLOAT_OPS, INTEGER_OPS, SHIFTS

COSTS: dict[CostKey, Cost] = dict(
    [
        *costs(INTEGER_OPS, (8, 16, 32, 64), SIMPLE),
        *costs([ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX], [64], Cost("any", 2)),
        *costs(SHIFTS, (8, 16, 32, 64), SHIFT),
        *costs([ops.MUL], (8, 16, 32), MULTIPLY),
        *costs([ops.MUL], [64], Cost("any", 8)),  # Through the scalar unit.
        *costs([ops.SEXT], (16, 32, 64), SHUFFLE),
        *costs([ops.CTLZ], (8, 16, 32), SIMPLE),
        *(((ops.CTPOP, 8 << n), Cost("any", 1 + n)) for n in range(4)),  # Bytes, and their sums.
        *costs(FLOAT_OPS, (32, 64), SIMPLE),
        *costs([ops.FDIV, ops.SQRT], (32, 64), Cost("multiply", 4)),
        *costs([saturating_add, saturating_sub], [(n, n) for n in INTEGERS], SIMPLE),
        *costs([absolute_difference], [(n, n) for n in NARROW], SIMPLE),
    ]
)

# A general shuffle loads a table of indices, and a reduction is one instruction.
LANES = LaneCosts(
    permute=1.5, permute_two=2.5, blend=1.5, narrow=0.5, widen_again=1, reduction_step=0.5
)

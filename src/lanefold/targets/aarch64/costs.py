"""What LLVM makes of portable IR for NEON, in instructions for each register."""

from lanefold.ir import ops
from lanefold.ir.fixed_point import absolute_difference, saturating_add, saturating_sub
from lanefold.ir.instruction import Cost
from lanefold.ir.types import INTEGERS
from lanefold.rules.variables import NARROW
from lanefold.select.tables import CostKey, LaneCosts, costs
from lanefold.targets.aarch64.encoding import BITS, MULTIPLY, SHIFT, SHUFFLE, SIMPLE
from lanefold.targets.aarch64.shuffles import shuffle_cost
from lanefold.targets.portable import EXTREMES, FLOAT_OPS, INTEGER_OPS

COSTS: dict[CostKey, Cost] = dict(
    [
        *costs(INTEGER_OPS, (8, 16, 32, 64), SIMPLE),
        *costs(EXTREMES, [64], Cost("any", 2)),
        *costs([ops.NE], (8, 16, 32, 64), Cost("any", 2)),
        *costs(ops.SHIFTS, (8, 16, 32, 64), SHIFT),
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

LANES = LaneCosts(
    extract=1.25,  # It is one instruction, but slower than those that stay in the vector unit.
    transfer=1.125,
    reduction_step=1.5,
    constant=1,
    table=2,
    across_lanes=frozenset([ops.ADD, *EXTREMES]),
    has_long_forms=True,
    promotes_to=BITS // 2,
    shuffle=shuffle_cost,
)

"""The target for a CPU that has no table: portable vector IR, which LLVM selects from."""

from lanefold.ir import ops
from lanefold.ir.fixed_point import saturating_add, saturating_sub
from lanefold.ir.instruction import Cost
from lanefold.ir.types import i8, i16, u8, u16
from lanefold.rules.options import FOR_CPUS
from lanefold.select.tables import Layout, costs
from lanefold.select.target import Target

BITWISE = (ops.AND, ops.OR, ops.XOR)
EXTREMES = (ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX)

# What vector units commonly do in one instruction.
INTEGER_OPS = (ops.ADD, ops.SUB, *BITWISE, ops.ABS, ops.SELECT, *EXTREMES, *ops.INTEGER_COMPARISONS)
FLOAT_OPS = (
    *(ops.FADD, ops.FSUB, ops.FMUL, ops.FMA, ops.FNEG, ops.FABS, ops.COPYSIGN),
    *(*ops.TO_WHOLE, *ops.FLOAT_COMPARISONS),
    *(ops.FPTOSI, ops.FPTOUI, ops.SITOFP, ops.UITOFP, ops.FPEXT, ops.FPTRUNC),
)

_ONE = Cost("any")
PORTABLE = Target(
    name="portable",
    register=16,
    block=16,
    throughput={"any": 2, "load": 2, "store": 1},
    costs=dict(
        [
            *costs([*INTEGER_OPS, *ops.SHIFTS], (8, 16, 32, 64), _ONE),
            *costs([ops.MUL], (8, 16, 32, 64), Cost("any", 2)),
            *costs(FLOAT_OPS, (32, 64), _ONE),
            *costs([ops.FDIV, ops.SQRT], (32, 64), Cost("any", 4)),
            *costs([saturating_add, saturating_sub], [(n, n) for n in (u8, i8, u16, i16)], _ONE),
        ]
    ),
    layouts=[Layout.NATURAL],
    blends={},
    options=FOR_CPUS | {"lower_ffma"},
    any_shuffle=_ONE,
)

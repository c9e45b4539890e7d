"""The tables for HVX with 128-byte vectors."""

from typing import TypeVar

from lanefold.ir import ops
from lanefold.ir.instruction import Cost, Instruction
from lanefold.rules.options import FOR_CPUS
from lanefold.select.promises import promises
from lanefold.select.tables import CostKey, Dot, LaneCosts, Layout, Widening, costs
from lanefold.select.target import Target
from lanefold.targets.hexagon.encoding import BITS, SHIFT, SIMPLE, TWO_MULTIPLY
from lanefold.targets.hexagon.moves import LOOKUP, MOVES, NETWORKS, PACKS, SIGN_EXTENSIONS, valign
from lanefold.targets.hexagon.products import DOTS, WIDENING
from lanefold.targets.hexagon.rules import rule, where_it_pays
from lanefold.targets.portable import FLOAT_OPS, INTEGER_OPS

SELECTION = [*rule.rules, *where_it_pays.rules]
RULES = [*SELECTION, *promises(DOTS, PACKS)]

# A packet holds four instructions, of which loads and stores take about one.
THROUGHPUT = {"any": 3, "multiply": 2, "shift": 1, "shuffle": 1, "load": 1, "store": 1}

COSTS: dict[CostKey, Cost] = dict(
    [
        *costs(INTEGER_OPS, (8, 16, 32), SIMPLE),
        *costs([ops.UMIN, ops.UMAX], [32], Cost("any", 2)),
        *costs([*ops.SHIFTS, ops.CTLZ], (16, 32), SHIFT),
        *costs(ops.SHIFTS, [8], Cost("shift", 2)),
        *costs([ops.MUL], [16], TWO_MULTIPLY),
        *costs([ops.MUL], (8, 32), Cost("multiply", 4)),
        *costs([ops.SEXT], (16, 32), Cost("shuffle", 2)),
        # There are no 64-bit or float lanes, so these go through the scalar unit.
        *costs([*INTEGER_OPS, *ops.SHIFTS, ops.MUL], [64], Cost("any", 48)),
        *costs([*FLOAT_OPS, ops.FDIV, ops.SQRT], (32, 64), Cost("any", 96)),
    ]
)
LANES = LaneCosts(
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
    shortest_vector=BITS // 2,
    finds_packs=False,
)

# LLVM makes these of v62's instructions on any version.
SINCE_V62 = [(ops.SMIN, 8), (ops.SMAX, 8), (ops.UMIN, 32), (ops.UMAX, 32)]

Row = TypeVar("Row", Dot, Widening)


def target(features: frozenset[str]) -> Target | None:
    if "hvx-length128b" not in features:
        return None

    def has(instruction: Instruction | None) -> bool:
        return instruction is not None and instruction.is_available(BITS, features)

    def available(rows: list[Row]) -> list[Row]:
        found = [row for row in rows if has(row.instruction)]
        return [row if has(row.adding) else row._replace(adding=None) for row in found]

    return Target(
        name="hvx",
        register=BITS // 8,
        block=BITS // 8,
        throughput=THROUGHPUT,
        costs=COSTS,
        layouts=[Layout.PHASES, Layout.NATURAL],
        blends={1: SIMPLE},
        features=features,
        options=FOR_CPUS | {"lower_ffma"},  # Only single floats have a fused instruction.
        rules=SELECTION,
        moves=MOVES,
        networks=NETWORKS,
        dots=available(DOTS),
        widening=available(WIDENING),
        packs=[pack for pack in PACKS if has(pack.instruction)],
        sign_extensions=SIGN_EXTENSIONS,
        segments=LOOKUP,
        align=valign,
        unreduced=() if "hvxv62" in features else SINCE_V62,
        widest_lane=32,
        has_float_lanes=False,
        lane_costs=LANES,
    )

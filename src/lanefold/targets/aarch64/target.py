"""The tables for NEON."""

import dataclasses

from lanefold.select.promises import promises
from lanefold.select.tables import Layout
from lanefold.select.target import Target
from lanefold.targets.aarch64.costs import COSTS, LANES
from lanefold.targets.aarch64.encoding import BITS
from lanefold.targets.aarch64.instructions import fcvtzs
from lanefold.targets.aarch64.moves import MOVES, PACKS, PERMUTES
from lanefold.targets.aarch64.products import DOTS, WIDENING, usdot
from lanefold.targets.aarch64.rules import FOR_IR, SELECTION

RULES = [*SELECTION, *FOR_IR, *promises(DOTS, PACKS)]

# Between cores with two vector units, of which one multiplies and one shifts, and those with four.
THROUGHPUT = {"any": 2.5, "multiply": 2, "shift": 2, "shuffle": 2.5, "load": 2, "store": 1.5}


def _for_kernels(target: Target) -> Target:
    """LLVM IR keeps its lanes in order, and LLVM finds its long forms and its moves."""
    return dataclasses.replace(
        target,
        rules=SELECTION,
        moves=MOVES,
        permutes=PERMUTES,
        widening=WIDENING,
        packs=PACKS,
        pin="w",
        spare_registers=22,
        sums_in_halves=True,
        fences_steps=True,
    )


def target(features: frozenset[str]) -> Target | None:
    if "neon" not in features:
        return None
    dots = [dot for dot in DOTS if dot.instruction.is_available(BITS, features)]
    return Target(
        name="neon",
        register=BITS // 8,
        block=BITS // 8,
        throughput=THROUGHPUT,
        costs=COSTS,
        layouts=[Layout.NATURAL, Layout.PHASES],
        blends={},
        features=features,
        rules=[*SELECTION, *FOR_IR],
        dots=[dot for dot in dots if not (dot.flips and usdot in dots)],
        structures=(2, 3, 4),
        has_fractions=True,
        conversion=fcvtzs,
        lane_costs=LANES,
        for_kernels=_for_kernels,
    )

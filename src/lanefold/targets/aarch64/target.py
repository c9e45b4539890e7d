"""The tables for NEON."""

import dataclasses

from lanefold.rules.options import FOR_CPUS
from lanefold.select.target import Target
from lanefold.targets.aarch64.costs import COSTS, LANES
from lanefold.targets.aarch64.rules import FOR_IR, SELECTION
from lanefold.targets.portable import PORTABLE

RULES = [*SELECTION, *FOR_IR]

THROUGHPUT = {"any": 2, "multiply": 1, "shift": 1, "shuffle": 2, "load": 2, "store": 1}


def target(features: frozenset[str]) -> Target | None:
    if "neon" not in features:
        return None
    return dataclasses.replace(
        PORTABLE,
        name="neon",
        features=features,
        options=FOR_CPUS,
        throughput=THROUGHPUT,
        costs=COSTS,
        rules=RULES,
        lane_costs=LANES,
        for_kernels=lambda tables: dataclasses.replace(tables, rules=SELECTION),
    )

"""The folds of the `vector` pass. Each proposes replacements, and the driver takes the cheapest."""

from lanefold.ir import ops
from lanefold.rewrite.driver import Fold
from lanefold.vector import casts, loads, reductions, sink
from lanefold.vector.costs import InstructionCounts
from lanefold.vector.fetch import fetched
from lanefold.vector.lanes import identity

MOST_LANES = 256  # Longer vectors are left as they are.
_EXTENSIONS = (ops.ZEXT, ops.SEXT, ops.FPEXT)


def folds(cost: InstructionCounts) -> list[Fold]:
    return [
        Fold(
            "compute only the wanted lanes",
            lambda node, uses: fetched(node, identity(node), cost, uses),
            (ops.SHUFFLE, ops.BITCAST),
        ),
        Fold("shuffle after the operation", lambda node, _: sink.sunk(node)),
        Fold("drop a division that traps", lambda node, _: sink.trapping(node), ops.DIVISIONS),
        Fold("recombine a reduction", lambda node, uses: reductions.recombined(node, cost, uses)),
        Fold("load one lane", lambda node, _: loads.load_one_lane(node), (ops.PERMUTE,)),
        Fold(
            "merge extensions",
            lambda node, _: casts.merged_extensions(node),
            _EXTENSIONS,
            may_tie=True,
        ),
        Fold(
            "merge extensions across a shuffle",
            lambda node, uses: casts.merged_across_shuffle(node, cost, uses),
            _EXTENSIONS,
        ),
        Fold(
            "cast after a bit operation",
            lambda node, _: casts.bit_operation_first(node),
            (ops.AND, ops.OR, ops.XOR),
        ),
        Fold("join masks", lambda node, _: casts.joined_masks(node), (ops.OR, ops.ADD)),
    ]

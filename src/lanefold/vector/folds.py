"""The folds of the `vector` pass. Each proposes replacements, and the driver takes the cheapest."""

from collections.abc import Iterator, Mapping

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.rewrite.driver import CostModel, Fold
from lanefold.vector import casts, loads, reductions, sink
from lanefold.vector.fetch import fetched
from lanefold.vector.lanes import identity

MOST_LANES = 256  # Longer vectors are left as they are.


def _hoisted(node: Node, cost: CostModel, uses: Mapping[Node, int]) -> Iterator[Node]:
    return fetched(node, identity(node), cost, uses)


FOLDS = [
    Fold("compute only the wanted lanes", _hoisted, (ops.SHUFFLE, ops.BITCAST)),
    Fold("shuffle after the operation", lambda node, *_: sink.sunk(node)),
    Fold("recombine a reduction", reductions.recombined),
    Fold("load one lane", lambda node, *_: loads.load_one_lane(node), (ops.PERMUTE,)),
    Fold("merge extensions", lambda node, *_: casts.merged_extensions(node), ops.CASTS),
    Fold(
        "cast after a bit operation",
        lambda node, *_: casts.bit_operation_first(node),
        (ops.AND, ops.OR, ops.XOR),
    ),
    Fold("join masks", lambda node, *_: casts.joined_masks(node), (ops.OR, ops.ADD)),
]

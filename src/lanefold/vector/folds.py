"""The folds of the `vector` pass. Each proposes replacements, and the driver takes the cheapest."""

from collections.abc import Iterator, Mapping, Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Node, count_uses
from lanefold.rewrite.driver import Fold
from lanefold.vector import casts, loads, reductions, sink
from lanefold.vector import lanes as maps
from lanefold.vector.costs import InstructionCounts
from lanefold.vector.fetch import DEEPEST, fetched, is_lanewise

MOST_LANES = 256  # Longer vectors are left as they are.
_EXTENSIONS = (ops.ZEXT, ops.SEXT, ops.FPEXT)
_EFFORT = 16_000  # A block's nodes times the depth of its searches, which its time goes by.


def rounds(roots: Sequence[Node], cost: InstructionCounts) -> Iterator[list[Fold]]:
    """The folds for each walk over a block. Scalar operations that are alike become vectors
    first, since improving each by itself would hide the likeness."""
    uses = count_uses(roots)
    depth = max(2, min(DEEPEST, _EFFORT // len(uses)))
    shuffles = [node for node in uses if node.op is ops.SHUFFLE and node.type.lanes > 1]
    unfinished = {arg for node in shuffles for arg in node.args if uses[arg] == 1}

    # These are half of an insertion, and what becomes of them changes its cost.
    placements = {node for node in unfinished if node.args and node.args[0].type.lanes == 1}

    def fetch(node: Node, uses: Mapping[Node, int]) -> Iterator[Node]:
        if node not in placements:
            yield from fetched(node, maps.identity(node), cost, uses, depth)

    def is_built(node: Node) -> bool:
        if node in unfinished:
            return False
        found = maps.sources(maps.traced(maps.identity(node), lambda n: n is node or uses[n] <= 1))
        return sum(each.type.lanes == 1 and is_lanewise(each) for each in found) > 1

    if any(node.type.lanes == 1 and is_lanewise(node) for node in uses):
        yield [
            Fold(
                "vectorize insertions",
                lambda node, uses: fetch(node, uses) if is_built(node) else (),
                (ops.SHUFFLE,),
            ),
            Fold("compute two scalars at once", lambda node, uses: sink.paired(node, cost, uses)),
        ]
    yield [
        Fold("compute only the wanted lanes", fetch, (ops.SHUFFLE, ops.BITCAST)),
        Fold("shuffle after the operation", lambda node, _: sink.sunk(node)),
        Fold("drop a division that traps", lambda node, _: sink.trapping(node), ops.DIVISIONS),
        Fold("drop a load from nowhere", lambda node, _: loads.from_nowhere(node)),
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

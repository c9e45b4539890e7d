"""Lane layouts and shuffles, as rows of numbered cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lanefold.ir import ops
from lanefold.ir.definitions import Operation
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph, Node, walk
from lanefold.ir.journal import Trial
from lanefold.ir.printer import format_heading
from lanefold.report.lineage import is_literal

_MOST_LANES, _MOST_REGISTERS = 256, 8
_CASES, _SMALL = 12, 127  # Small numbers pass through a saturating pack as they are.


class Cell(NamedTuple):
    """`shade` runs from 0 to 1, and is None for a lane that holds nothing of the sources.
    `origin` is the row and the lane that it was moved from."""

    label: str
    shade: float | None
    origin: tuple[int, int] | None = None


class Row(NamedTuple):
    label: str
    cells: Sequence[Cell]


class Drawing(NamedTuple):
    node: Node
    title: str
    rows: Sequence[Row]


def layouts(trial: Trial) -> Iterator[Drawing]:
    """For each width and order of lanes, which position each lane of each register holds."""
    count = trial.selection.positions
    kinds = {
        (node.type.bits, vector.lanes): node
        for node, vector in reversed(list(trial.vectors.items()))
        if node.type.bits > 1 and count > 1
    }
    for (bits, lanes), node in reversed(kinds.items()):
        rows = [
            Row(f"register {number}", [Cell(str(p), p / count) for p in positions])
            for number, positions in enumerate(lanes[:_MOST_REGISTERS])
        ]
        yield Drawing(node, f"{count} positions in {bits}-bit lanes", rows)


def _literal(operand: Node) -> Node | None:
    below = operand.args[0] if operand.op is ops.BITCAST else operand
    return below if is_literal(below) else None


def _moves(node: Node) -> tuple[list[int], list[tuple[int, int] | None]] | None:
    """The lanes of each source, and where each lane of the result is from, if the node only moves
    and clears lanes. An instruction's own definition shows that, on random lanes."""
    graph, rng, sources = Graph(), np.random.default_rng(0), dict[Node, np.ndarray]()
    args = []
    for number, arg in enumerate(node.args):
        if below := _literal(arg):
            args.append(graph.bitcast(graph.node(below.op, below.type, (), below.attr), arg.type))
        else:
            args.append(graph.variable(arg.type, number))
            sources[args[-1]] = rng.integers(1, _SMALL, (_CASES, arg.type.lanes), np.uint64)
    (result,) = evaluate([graph.node(node.op, node.type, args, node.attr)], sources)
    origins = {
        tuple(lane): (source, number)
        for source, lanes in enumerate(sources.values())
        for number, lane in enumerate(lanes.T.tolist())
    }
    found = [tuple(lane) for lane in np.where(result.poison, 0, result.bits).T.tolist()]
    if any(any(lane) and lane not in origins for lane in found):
        return None
    return [source.type.lanes for source in sources], [origins.get(lane) for lane in found]


def _may_move(node: Node) -> bool:
    is_known = node.op in (ops.SHUFFLE, ops.PERMUTE) or isinstance(node.op, Operation)
    is_small = all(n.type.lanes <= _MOST_LANES and n.type.bits >= 8 for n in (node, *node.args))
    return is_known and is_small and not node.op.lanewise and node.args[0].type.lanes > 1


def shuffles(roots: Sequence[Node]) -> Iterator[Drawing]:
    """Each different one, but for those that leave lanes in order."""
    kinds: dict[object, Node] = {}
    for node in filter(_may_move, walk(roots)):
        operands = (_literal(arg) or arg.type for arg in node.args)
        kinds.setdefault((node.op, node.attr, node.type, *operands), node)
    for node in kinds.values():
        if not (moves := _moves(node)):
            continue
        counts, origins = moves
        starts = np.cumsum([0, *counts]).tolist()
        numbers = [origin and starts[origin[0]] + origin[1] for origin in origins]
        moved = [number for number in numbers if number is not None]
        is_in_order = all(second == first + 1 for first, second in pairwise(moved))
        if not moved or (node.op is ops.SHUFFLE and is_in_order):
            continue
        rows = [
            Row(f"operand {source}", [Cell(str(n), n / starts[-1]) for n in range(first, stop)])
            for source, (first, stop) in enumerate(pairwise(starts))
        ]
        # The result stands after the first operand, so that lines from two do not cross a row.
        cells = [
            Cell(str(n), n / starts[-1], (origin[0] + bool(origin[0]), origin[1]))
            if origin and n is not None
            else Cell("·", None)
            for n, origin in zip(numbers, origins, strict=True)
        ]
        rows.insert(1, Row("result", cells))
        name = "shuffle" if node.op is ops.SHUFFLE else format_heading(node)
        yield Drawing(node, f"{name}, giving {node.type}", rows)

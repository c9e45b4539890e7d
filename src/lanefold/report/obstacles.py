"""Says what in a unit's last graph keeps it from going faster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.fixed_point import floor_divide, floor_modulo
from lanefold.ir.graph import Node
from lanefold.report.model import Finding, Place, Stage, Unit
from lanefold.select.costs import is_in_registers, lane_bits
from lanefold.select.target import Target

_DIVISIONS = (*ops.DIVISIONS, ops.FREM, floor_divide, floor_modulo)
_MOVES = (ops.ZEXT, ops.SEXT, ops.TRUNC, ops.BITCAST, ops.ROW, ops.FREEZE, ops.SHUFFLE, ops.LOOKUP)


def line_of(stage: Stage, node: Node) -> Place | None:
    return stage.places[node].whole_line if node in stage.places else None


def subject(place: Place | None) -> str:
    return f"line {place.line}" if place else "the code"


class Obstacles:
    """Only values that are `in_lanes` count. The narrowest in memory have `narrowest` bits."""

    def __init__(
        self, unit: Unit, target: Target, in_lanes: Callable[[Node], bool], narrowest: int
    ) -> None:
        self._first, self._last, self._facts = unit.stages[0], unit.stages[-1], Facts()
        self._target, self._in_lanes, self._narrowest = target, in_lanes, narrowest
        self._work = [n for n in self._last.nodes if n.args and n.op not in _MOVES and in_lanes(n)]

    def __iter__(self) -> Iterator[Finding]:
        yield from self._gathers()
        yield from self._divisions()
        yield from self._doubles()
        # A register of one word is as quick with 32-bit values as with any.
        widths = (64,) if self._target.packing else (64, 32)
        yield from islice(chain.from_iterable(map(self._wide_lanes, widths)), 1)

    def _gathers(self) -> Iterator[Finding]:
        for node in self._last.nodes:
            is_lookup = node.op is ops.LOOKUP and self._in_lanes(node)
            if is_lookup and not is_in_registers(node, self._target):
                place, target = line_of(self._last, node), self._target
                yield Finding(
                    place,
                    f"{subject(place)} gathers through memory, one lane at a time, from a table "
                    f"of {node.attr.length:,} entries",
                    "A table of up to 256 entries stays in registers."
                    if target.lookup or target.segments
                    else "This target holds no table in registers. Arithmetic may be quicker.",
                )

    def _divisions(self) -> Iterator[Finding]:
        lines = {line_of(self._last, node) for node in self._work}  # A table may have replaced it.
        for node in self._first.nodes:
            if node.op in _DIVISIONS and self._in_lanes(node) and node.args[1].op is not ops.CONST:
                place = line_of(self._first, node)
                if place in lines and self._facts.range(node.args[1]).span:
                    yield Finding(
                        place,
                        f"{subject(place)} divides by a variable",
                        "A constant divisor becomes a multiply. For one that seldom changes, "
                        "multiply by a scaled reciprocal and shift.",
                    )

    def _doubles(self) -> Iterator[Finding]:
        doubles = [node for node in self._work if node.type.is_float and node.type.bits == 64]
        if doubles and self._narrowest < 64:
            place = line_of(self._last, doubles[0])
            yield Finding(
                place,
                f"{subject(place)} computes in float64, which takes 64-bit lanes",
                "float32 has twice as many lanes. In NumPy, an integer array with a Python float, "
                "or under `/`, gives float64: convert it with `.astype(np.float32)` first.",
            )

    def _wide_lanes(self, bits: int) -> Iterator[Finding]:
        """Of the first line whose own values are too large for lanes of half the width."""
        wide = [
            node
            for node in self._work
            if lane_bits(node) == bits and not any(n.type.is_float for n in (node, *node.args))
        ]
        if not wide or self._narrowest >= bits:
            return
        lines = {line_of(self._last, node) for node in wide}
        written = [n for n in self._first.nodes if n.args and self._in_lanes(n)]
        large = [n for n in self._too_large(written, bits) if line_of(self._first, n) in lines]
        if large:
            place, whose = line_of(self._first, large[0]), "values"
            large = [node for node in large if line_of(self._first, node) == place]
        elif large := self._too_large(wide, bits):
            place, whose = line_of(self._last, large[0]), "the values that compute it exactly"
        else:
            return
        ranges = [self._facts.range(node) for node in large]
        reach = max((end for each in ranges for end in (each.low, each.high)), key=abs)
        is_unbounded = any(each.span == 2**each.bits - 1 for each in ranges)
        if is_unbounded and any(root.type.bits >= bits for root in self._first.roots):
            return  # That is what was asked for.
        yield Finding(
            place,
            f"{subject(place)} needs {bits}-bit lanes: "
            + ("values may fill them" if is_unbounded else f"{whose} reach {reach:,}"),
            f"Twice as many fit a register if they stay within {bits // 2} bits. Use smaller "
            "weights, shift or clip earlier, or give a run-time number a narrow type.",
        )

    def _too_large(self, nodes: Sequence[Node], bits: int) -> list[Node]:
        integers = (node for node in nodes if not node.type.is_float and node.op not in _MOVES)
        return [node for node in integers if self._facts.range(node).narrowest().bits >= bits]

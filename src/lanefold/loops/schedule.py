"""Decides how a nest runs: its selected step, and how many rows each step computes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TypeVar

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom
from lanefold.ir import ops
from lanefold.ir.definitions import Operation, expand
from lanefold.ir.graph import Graph, Node, walk
from lanefold.ir.journal import open_journal
from lanefold.loops.geometry import Geometry
from lanefold.loops.program import Nest
from lanefold.rewrite.driver import Firing
from lanefold.rewrite.sums import resized
from lanefold.rules.options import SIGNS
from lanefold.select.abreast import hoisted_registers, separated, side_by_side
from lanefold.select.channels import woven
from lanefold.select.costs import TargetCosts
from lanefold.select.packing import cheapest_selection
from lanefold.select.passes import optimize
from lanefold.select.step import ACROSS, DOWN, Cell, Output, Stream, Variance, VectorStep, Window
from lanefold.select.target import Target
from lanefold.select.vectorize import one_position

Place = TypeVar("Place", Cell, Window)

_WARM_UP = 0.2  # The share of a step's work that may go into stages before its first row.
_SHORTEST_PART = 4096  # At least what a small tile holds.
_SMALL_STEP, _REPEATS = 16, 4
_ENOUGH_ABREAST, _LARGEST_TURN = 64, 192  # Instructions in a row of a step, and of its repeats.
_SMALL_SUMS = 64  # Nodes in a step of several rows' sums.
_MOST_INSTRUCTIONS = 1000  # In a step, which bounds both LLVM's time and the decoder's work.
_LARGEST_ALIGNED = 1200  # Instructions in one row of a step.


class Unroller:
    """Makes a step's nodes for any row. Rows share a node where they read the same memory."""

    def __init__(self) -> None:
        self.variance = Variance()
        self._made: dict[int, dict[Node, Node]] = defaultdict(dict)

    def at(self, root: Node, row: int) -> Node:
        stack = [(root, row)]
        while stack:
            node, at = stack[-1]
            made, below = self._made[at], at + node.attr if node.op is ops.ROW else at
            args = self._made[below]
            if node in made:
                stack.pop()
            elif not self.variance[node] & DOWN:
                made[node] = node
            elif missing := [(arg, below) for arg in node.args if arg not in args]:
                stack += missing
            elif node.op is ops.ROW:
                made[node] = args[node.args[0]]
            elif node.op is ops.LOAD:
                made[node] = node.graph.node(ops.LOAD, node.type, (), moved_down(node.attr, at))
            else:
                made[node] = node.with_args([args[arg] for arg in node.args])
        return self._made[row][root]


def moved_down(place: Place, rows: int) -> Place:
    return place._replace(row=place.row + rows * place.stream.row_step)


class Schedule:
    """`step` is None for a nest with no loop to run across, whose `outputs` are scalar.

    A row's last step overlaps the one before. Where stores combine that would count positions
    twice, so `last_step` leaves out those at which `mask` is zero.
    """

    def __init__(self, nest: Nest, graph: Graph, target: Target, log: list[Firing]) -> None:
        self.nest = nest
        self.geometry = geometry = Geometry(nest, graph)
        self.target, self.unroller, facts = target, Unroller(), Facts()
        values = optimize([output.value for output in geometry.outputs], target, facts, log)
        pairs = zip(geometry.outputs, values, strict=True)
        self.outputs = [output._replace(value=value) for output, value in pairs]
        self.step: VectorStep | None = None
        self.last_step: VectorStep | None = None
        self.mask: Stream | None = None
        self.rows = 1
        self.longest: int | None = None  # The most positions of a row in one sum.
        self.obstacle = ""  # What keeps the nest out of vectors, if anything does.
        self._facts, self._costs, self._log = facts, TargetCosts(target), log

    def select(self) -> None:
        if self.geometry.across is not None:
            self._select_step()
            if self.step and self.target.goes_abreast and not self.obstacle:
                self._put_abreast(self.step)
        if self.target.options & SIGNS:
            self._lower_signs()

    def _lower_signs(self) -> None:
        """Only now, since the selector makes subtractions of its own."""
        from lanefold.select.algebra import Algebra

        lowered = Algebra(self.target, self._facts, self._log).without_signs(self.roots)
        new = dict(zip(self.roots, lowered, strict=True))
        if self.step is None:
            self.outputs = [each._replace(value=new[each.value]) for each in self.outputs]
        self.step, self.last_step = (s and s.replacing(new) for s in (self.step, self.last_step))

    def _select_step(self) -> None:
        self._narrow_sums()
        self.obstacle = self._obstacle()
        combines = self.outputs[0].combine is not None
        if not self.obstacle:
            target, facts = self.target, self._facts
            selection = cheapest_selection(self.outputs, target, facts)
            if target.lookup and (outputs := woven(self.geometry.outputs, target, facts)):
                other = cheapest_selection(outputs, target, facts)
                selection = min(selection, other, key=lambda each: each.least / each.positions)
            self.step = selection.step
            if journal := open_journal():
                journal.selections[self] = selection
            if combines:
                self.mask = Stream("mask", selection.narrowest, step=1, row_step=0)
                self.last_step = selection.masked(self.mask)
        else:
            self.step = one_position(self.outputs)
            if combines:
                self.mask, self.last_step = Stream("mask", 1, step=1, row_step=0), self.step
        if self.geometry.down is None:
            return
        if not combines:
            self.rows = self._rows_per_step(self.step.roots)
        elif (self.target.align or self._shares_columns(self.step)) and not self.step.writes:
            # Rows fill each other's packets. A CPU that reorders only prefetches worse.
            work = sum(bool(self.unroller.variance[node]) for node in walk(self.step.roots))
            self.rows = next((rows for rows in (4, 2) if rows * work <= _SMALL_SUMS), 1)

    def _shares_columns(self, step: VectorStep) -> bool:
        """Whether rows have work in common, and there are registers to do several at once."""
        directions = map(self.unroller.variance.__getitem__, walk(step.roots))
        return self.target.goes_abreast and ACROSS in directions

    def _put_abreast(self, step: VectorStep) -> None:
        """Short registers make a step too small to pay for its counting and its addresses."""
        variance, last = self.unroller.variance, self.last_step
        if last:
            step, last = separated(step, last, self.target)
        held = self.footprint(self.rows)[1] + self.rows * len(step.partials)
        spare = self.target.spare_registers - len(hoisted_registers(step, variance))
        # Repeats do as well for a single row, once its loads and stores are in pairs.
        size, most = self._slots(step), 2 if self.rows == 1 and not last else _REPEATS
        count = 1
        while count < most and count * size < _ENOUGH_ABREAST and 2 * count * held <= max(spare, 0):
            count *= 2
        self.step = side_by_side(step, count)
        self.last_step = last and side_by_side(last, count)

    def _slots(self, step: VectorStep) -> float:
        """What a row's arithmetic takes, without the moves that are mostly part of it."""
        costs = (self._costs.listed(n) for n in walk(step.roots) if self.unroller.variance[n])
        return sum(cost.slots for cost in costs if cost)

    def _obstacle(self) -> str:
        values = [output.value for output in self.outputs]
        varying = (node for node in walk(values) if self.unroller.variance[node] & ACROSS)
        types = {node.type for node in (*varying, *values)}
        if lacking := sorted(str(type) for type in types if not self.target.has_lanes(type)):
            return f"the target has no lanes for {' or '.join(lacking)}"
        for _, value, combine in self.outputs:
            if combine and (combine, value.type.bits) in self.target.unreduced:
                return f"the target cannot reduce lanes of {value.type} by {combine.name}"
        return ""

    def _narrow_sums(self) -> None:
        """Where lanes cannot hold a row's sum, it is taken in parts short enough for those that
        there are. Words are also quicker than longer lanes, but for a sum of bytes."""
        target = self.target
        bits = target.widest_lane if target.packing else min(target.widest_lane, 32)
        for number, (cell, value, combine) in enumerate(self.outputs):
            if combine is ops.ADD and not cell.stream.step and value.type.bits > bits:
                low, high = self._facts.range(value).signed
                longest = (1 << bits - 1) // (max(-low, high) + 1)
                is_of_bytes = target.differences and 0 <= low <= high < 256
                if longest >= _SHORTEST_PART and not (is_of_bytes and target.widest_lane > bits):
                    self.outputs[number] = Output(cell, resized(Atom(value, True), bits), combine)
                    self.longest = min(longest, self.longest or longest)

    def size(self, node: Node) -> int:
        """Instructions. An operation that the target lacks is written out as its definition."""
        if isinstance(node.op, Operation) and not self._costs.listed(node):
            return sum(1 for _ in walk([expand(node)], node.args))
        return int(node.op is not ops.BITCAST)

    def _rows_per_step(self, roots: Sequence[Node]) -> int:
        """Several, if a second row costs less than the first."""

        def size(rows: int) -> int:
            unrolled = [self.unroller.at(root, row) for row in range(rows) for root in roots]
            return sum(self.size(n) for n in walk(unrolled) if self.unroller.variance[n] & DOWN)

        first = size(1)
        further = max(size(2) - first, 1)
        if further >= first and not (self.target.align or self.target.packing):
            # Rows may have nothing in common with the next, and much with the one after.
            has_rows = any(node.op is ops.ROW for node in walk(roots))
            further = max(size(3) - 2 * first, 1) if has_rows else first
        if further >= first:
            return 1
        wanted = 8 if first - further <= _WARM_UP * 8 * further else 16
        return max(2, min(wanted, 1 + (_MOST_INSTRUCTIONS - first) // further))

    def footprint(self, rows: int) -> tuple[int, int]:
        """The instructions of so many rows, and the registers that they hand down half way."""
        assert self.step
        unroller, roots = self.unroller, self.step.roots

        def nodes(rows: Iterable[int]) -> set[Node]:
            unrolled = (unroller.at(root, row) for row in rows for root in roots)
            return {node for node in walk(unrolled) if unroller.variance[node] & DOWN}

        above = nodes(range(rows // 2))
        below = nodes(range(rows // 2, rows)) - above
        carried = {arg for node in below for arg in node.args if arg in above}
        return sum(map(self.size, above | below)), len(carried)

    @cached_property
    def repeats(self) -> int:
        """The steps in one turn of the loop. Counting would be much of a small step's work."""
        assert self.step
        nodes = [node for node in walk(self.step.roots) if self.unroller.variance[node]]
        has_loop = any(node.op is ops.LOOKUP for node in walk(self.step.roots))
        if self.rows > 1 or self.target.align or self.obstacle or has_loop:
            return 1
        if self.target.goes_abreast:
            size = max(self._slots(self.step), self.step.positions // 2)
            return next((each for each in (8, 4, 2) if each * size <= _LARGEST_TURN), 1)
        return _REPEATS if sum(map(self.size, nodes)) <= _SMALL_STEP else 1

    @property
    def is_aligning(self) -> bool:
        """Whether there is a loop for aligned rows, whose copies of the step take LLVM's time."""
        return bool(
            self.target.align
            and all(stream.step >= 0 for stream in self.geometry.placements)
            and sum(map(self.size, walk(self.roots))) <= _LARGEST_ALIGNED
        )

    def __str__(self) -> str:
        names = ", ".join(dict.fromkeys(each.access.buffer.name for each in self.nest.stores))
        if self.step is None or self.obstacle:
            return f"{names}: one element at a time, since {self.obstacle or 'nothing repeats'}"
        return f"{names}: in vectors, {self.rows} x {self.step.positions} positions a step"

    @property
    def roots(self) -> list[Node]:
        if self.step is None:
            return [output.value for output in self.outputs]
        return self.step.roots + (self.last_step.roots if self.last_step else [])

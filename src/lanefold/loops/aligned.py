"""The fast path of a target that loads only whole aligned registers well.

Where every row of a tile is aligned, each window is cut from the two aligned loads around it, and
a load that the next step needs too is carried to it. The loop is one block with a 32-bit count,
which is what becomes a hardware loop. It stops before an aligned load would leave a row, and the
general loop does the rest.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from lanefold.ir import ops
from lanefold.ir.graph import Node, transform, walk
from lanefold.llvm.spelling import spell_type
from lanefold.loops.schedule import moved_down
from lanefold.select.step import Cell, Stream, Window

if TYPE_CHECKING:
    from lanefold.loops.rows import RowEmitter, Rows

_ENOUGH_WORK = 48  # Instructions in an iteration, among which the scheduler finds full packets.
_MOST_REPEATS = 4
_MOST_CARRIED = 10


def _is_work(node: Node) -> bool:
    """Naming a half of a pair of registers is free."""
    return node.op is not ops.BITCAST and (
        node.op is not ops.SHUFFLE or node.type == node.args[0].type
    )


class AlignedLoop:
    def __init__(self, rows: RowEmitter, streams: Mapping[Stream, Rows], width: str) -> None:
        self.rows, self.function, self.schedule = rows, rows.function, rows.schedule
        function, schedule = self.function, self.schedule
        assert schedule.step
        self.step, self.size = schedule.step, schedule.target.register
        self.is_scalar = self.step.positions == 1
        self.leads = {
            s: p.lead % self.size for s, p in schedule.geometry.placements.items() if s.step
        }
        body = list(walk(self._roots(1)))
        work = sum(bool(schedule.unroller.variance[node]) and _is_work(node) for node in body)
        self.repeats = max(
            1, min(_MOST_REPEATS, 1 << (_ENOUGH_WORK // max(work, 1)).bit_length() >> 1)
        )

        misfit, spare = "0", 0
        for stream, lead in {} if self.is_scalar else self.leads.items():
            address = function.emit(
                f"ptrtoint ptr {function.offset(streams[stream].pointer, -lead)} to i64"
            )
            for each in (address, streams[stream].stride):
                misfit = function.emit(f"or i64 {misfit}, {each}")
        for node in body:
            if isinstance(window := node.attr, Window) and not self.is_scalar:
                stream = window.stream
                beyond = window.start + self.size - stream.hull(self.step.positions)[1]
                spare = max(spare, -(-beyond // (stream.step * stream.size)))
        room = function.external(
            "llvm.smax.i64",
            "i64",
            [("i64", function.emit(f"sub i64 {width}, {spare}")), ("i64", "0")],
        )
        steps = function.emit(f"lshr i64 {room}, {self.step.positions.bit_length() - 1}")
        is_aligned = function.emit(
            f"icmp eq i64 {function.emit(f'and i64 {misfit}, {self.size - 1}')}, 0"
        )
        self.steps = function.emit(f"select i1 {is_aligned}, i64 {steps}, i64 0")

    def _moved(self, place: Cell | Window, steps: int) -> Cell | Window:
        elements = steps * self.step.positions * place.stream.step
        if isinstance(place, Cell):
            return place._replace(column=place.column + elements)
        return place._replace(start=place.start + elements * place.stream.size)

    def _roots(self, repeats: int) -> list[Node]:
        """The step's registers for each of its rows, and then for each further step across."""
        at = self.schedule.unroller.at
        block = [at(root, row) for row in range(self.schedule.rows) for root in self.step.roots]

        def aligned(node: Node, steps: int) -> Node:
            if not isinstance(node.attr, Cell | Window):
                return node
            place, graph = self._moved(node.attr, steps), node.graph
            past = (
                (place.start + self.leads[place.stream]) % self.size
                if isinstance(place, Window)
                else 0
            )
            if not past or isinstance(place, Cell):
                return graph.node(ops.LOAD, node.type, (), place)
            lower, upper = (
                graph.node(ops.LOAD, node.type, (), place._replace(start=place.start - past + skip))
                for skip in (0, self.size)
            )
            lanes = past // node.type.bytes
            return graph.shuffle([lower, upper], range(lanes, lanes + node.type.lanes))

        return [
            root
            for steps in range(repeats)
            for root in transform(block, lambda node, steps=steps: aligned(node, steps))  # type: ignore[misc]
        ]

    def emit(self, starts: Mapping[Stream, str], totals: list[str]) -> str:
        """Runs the steps that it can, adding to `totals`, and returns their positions."""
        function, steps = self.function, self.steps
        count, word = function.to_word(steps), function.module.word
        pointers = [starts[stream] for stream in self.leads]
        for repeats in dict.fromkeys([self.repeats, 1]):
            iterations = function.emit(f"lshr {word} {count}, {repeats.bit_length() - 1}")
            count = function.emit(f"and {word} {count}, {repeats - 1}")
            state = [*pointers, *totals]
            types = ["ptr"] * len(pointers) + [
                spell_type(p.register.type) for p in self.step.partials
            ] * self.schedule.rows
            with function.when(function.emit(f"icmp ne {word} {iterations}, 0"), types, state):
                self._loop(starts, iterations, repeats, types, state)
            pointers, totals[:] = state[: len(pointers)], state[len(pointers) :]
        return function.emit(f"mul i64 {steps}, {self.step.positions}")

    def _carried(self, roots: Sequence[Node], repeats: int) -> dict[Node, Node]:
        """The loads that the iteration before has made already, each with that load."""
        placements = self.schedule.geometry.placements
        loads: dict[Cell | Window, Node] = {
            n.attr: n
            for n in walk(roots)
            if isinstance(n.attr, Window) and not placements[n.attr.stream].is_stored
        }
        later = {node: loads.get(self._moved(window, repeats)) for window, node in loads.items()}
        carried = {node: ahead for node, ahead in later.items() if ahead}
        return carried if len(carried) <= _MOST_CARRIED else {}

    def _loop(
        self,
        starts: Mapping[Stream, str],
        iterations: str,
        repeats: int,
        types: list[str],
        state: list[str],
    ) -> None:
        function, rows, step = self.function, self.rows, self.step
        roots, count, kept = self._roots(repeats), len(self.leads), len(state)
        carried = self._carried(roots, repeats)
        with function.scope():
            rows.point({**starts, **dict(zip(self.leads, state, strict=False))}, "0", self.leads)
            inner = [*state, *map(rows.value, carried)]
        types = [*types, *(spell_type(node.type) for node in carried)]
        with function.loop(function.from_word(iterations), 1, types, inner):
            rows.point({**starts, **dict(zip(self.leads, inner, strict=False))}, "0", self.leads)
            function.values |= zip(carried, inner[kept:], strict=True)
            registers = iter(roots)
            for steps in range(repeats):
                for row in range(self.schedule.rows):
                    for window, _ in step.writes:
                        rows.write(self._moved(moved_down(window, row), steps), next(registers))
                    own = slice(
                        count + row * len(step.partials), count + (row + 1) * len(step.partials)
                    )
                    inner[own] = rows.combine(step, inner[own], registers)
            for number, stream in enumerate(self.leads):
                distance = repeats * step.positions * stream.step * stream.size
                inner[number] = function.offset(inner[number], distance)
            inner[kept:] = map(rows.value, carried.values())
        state[:] = inner[:kept]

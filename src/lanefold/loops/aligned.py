"""The fast path of a target that loads only whole aligned registers well.

Where every row of a tile is aligned, each window is cut from the two aligned loads around it, and
a load that the next step needs too is carried to it. The loop is one block with a 32-bit count,
which is what becomes a hardware loop. It stops before an aligned load would leave a row, and the
general loop does the rest.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import islice, product

from lanefold.ir import ops
from lanefold.ir.graph import Node, transform, walk
from lanefold.llvm.spelling import spell_type
from lanefold.loops.schedule import Place, moved_down
from lanefold.loops.steps import StepEmitter, Streams
from lanefold.select.step import Cell, Window

_ENOUGH_WORK = 48  # Instructions in an iteration, among which the scheduler finds full packets.
_MOST_CARRIED = 10


class AlignedLoop:
    """An iteration is `repeats` steps across, for all the rows of a block. A row has `count`
    steps that this loop can do, and none if it is not aligned."""

    def __init__(self, steps: StepEmitter, streams: Streams, width: str) -> None:
        function, schedule = steps.function, steps.schedule
        assert schedule.step
        self.steps, self.function, self.schedule = steps, function, schedule
        self.step, self.size = schedule.step, schedule.target.register
        placements = schedule.geometry.placements
        self.moving = [stream for stream in placements if stream.step]
        # How far past an aligned address each stream must start. Scalar steps may start anywhere.
        is_vector = self.step.positions > 1
        self.leads = {s: placements[s].lead % self.size for s in self.moving if is_vector}

        body = list(walk(self._roots(1)))
        work = sum(bool(schedule.unroller.variance[node]) and _is_work(node) for node in body)
        self.repeats = next((repeats for repeats in (4, 2) if repeats * work <= _ENOUGH_WORK), 1)

        is_aligned = self._is_aligned(streams)
        room = function.excess(width, self._overreach(body))
        count = function.emit(f"lshr i64 {room}, {self.step.positions.bit_length() - 1}")
        self.count = function.emit(f"select i1 {is_aligned}, i64 {count}, i64 0")

    def _is_aligned(self, streams: Streams) -> str:
        function, bits = self.function, "0"
        for stream, lead in self.leads.items():
            pointer, stride = streams[stream]
            address = function.emit(f"ptrtoint ptr {function.offset(pointer, -lead)} to i64")
            for each in (address, stride):
                bits = function.emit(f"or i64 {bits}, {each}")
        misfit = function.emit(f"and i64 {bits}, {self.size - 1}")
        return function.emit(f"icmp eq i64 {misfit}, 0")

    def _overreach(self, body: Sequence[Node]) -> int:
        """How many positions past a step's own its aligned loads reach."""
        most = 0
        for stream, _, start, _ in (node.attr for node in body if isinstance(node.attr, Window)):
            beyond = start + self.size - stream.hull(self.step.positions)[1]
            most = max(most, -(-beyond // stream.pitch))
        return most

    def _moved(self, place: Place, steps: int) -> Place:
        elements = steps * self.step.positions * place.stream.step
        if isinstance(place, Cell):
            return place._replace(column=place.column + elements)
        return place._replace(start=place.start + elements * place.stream.size)

    def _aligned(self, steps: int, node: Node) -> Node:
        """A load as it is some steps further on, made of aligned loads."""
        if not isinstance(node.attr, Cell | Window):
            return node
        load = partial(node.graph.node, ops.LOAD, node.type, ())
        if isinstance(node.attr, Cell):
            return load(self._moved(node.attr, steps))
        window = self._moved(node.attr, steps)
        past = (window.start + self.leads[window.stream]) % self.size
        if not past:
            return load(window)
        around = [load(window._replace(start=window.start - past + n)) for n in (0, self.size)]
        first = past // node.type.bytes
        return node.graph.shuffle(around, range(first, first + node.type.lanes))

    def _roots(self, repeats: int) -> list[Node]:
        """The step's registers for each row of a block, and then for each further step across."""
        at = self.schedule.unroller.at
        block = [at(root, row) for row in range(self.schedule.rows) for root in self.step.roots]
        return [
            root
            for steps in range(repeats)
            for root in transform(block, partial(self._aligned, steps))
        ]

    def _carried(self, roots: Sequence[Node], repeats: int) -> dict[Node, Node]:
        """The loads that the iteration before has made already, each with that load."""
        placements = self.schedule.geometry.placements
        loads = {
            node.attr: node
            for node in walk(roots)
            if isinstance(node.attr, Window) and not placements[node.attr.stream].is_stored
        }
        later = {node: loads.get(self._moved(window, repeats)) for window, node in loads.items()}
        carried = {node: ahead for node, ahead in later.items() if ahead}
        return carried if len(carried) <= _MOST_CARRIED else {}

    def emit(self, streams: Streams, totals: list[str]) -> str:
        """Runs the steps that it can, adding to `totals`, and returns their positions."""
        function, word = self.function, self.function.module.word
        left = function.to_word(self.count)
        state = [*(streams[stream].pointer for stream in self.moving), *totals]
        types = ["ptr"] * len(self.moving)
        types += [spell_type(p.register.type) for p in self.step.partials] * self.schedule.rows
        for repeats in dict.fromkeys([self.repeats, 1]):
            iterations = function.emit(f"lshr {word} {left}, {repeats.bit_length() - 1}")
            left = function.emit(f"and {word} {left}, {repeats - 1}")
            with function.when(function.emit(f"icmp ne {word} {iterations}, 0"), types, state):
                state[:] = self._loop(streams, iterations, repeats, types, state)
        totals[:] = state[len(self.moving) :]
        return function.emit(f"mul i64 {self.count}, {self.step.positions}")

    def _loop(
        self, streams: Streams, iterations: str, repeats: int, types: list[str], state: list[str]
    ) -> list[str]:
        """Returns the `state` after it: a pointer for each moving stream, and then the totals."""
        function, steps, roots = self.function, self.steps, self._roots(repeats)
        carried, count, kept = self._carried(roots, repeats), len(self.moving), len(state)
        with function.scope():
            self._move_to(streams, state[:count])
            state = [*state, *map(steps.value, carried)]
        types = [*types, *(spell_type(node.type) for node in carried)]
        with function.loop(function.from_word(iterations), 1, types, state):
            pointers, totals, loaded = state[:count], state[count:kept], state[kept:]
            self._move_to(streams, pointers)
            function.values |= zip(carried, loaded, strict=True)
            self._iteration(roots, repeats, totals)
            pointers = [
                function.offset(pointer, repeats * self.step.positions * stream.pitch)
                for stream, pointer in zip(self.moving, pointers, strict=True)
            ]
            state[:] = [*pointers, *totals, *map(steps.value, carried.values())]
        return state[:kept]

    def _move_to(self, streams: Streams, pointers: Sequence[str]) -> None:
        pairs = zip(self.moving, pointers, strict=True)
        moved = {stream: streams[stream]._replace(pointer=pointer) for stream, pointer in pairs}
        self.steps.move_to({**streams, **moved}, leads=self.leads)

    def _iteration(self, roots: Sequence[Node], repeats: int, totals: list[str]) -> None:
        step, registers = self.step, iter(roots)
        for steps, row in product(range(repeats), range(self.schedule.rows)):
            for window, _ in step.writes:
                self.steps.write(self._moved(moved_down(window, row), steps), next(registers))
            own, partials = step.partials_of(row), islice(registers, len(step.partials))
            totals[own] = self.steps.combine(step, totals[own], partials)


def _is_work(node: Node) -> bool:
    """Naming a half of a pair of registers is free."""
    is_half = node.op is ops.SHUFFLE and node.type != node.args[0].type
    return node.op is not ops.BITCAST and not is_half

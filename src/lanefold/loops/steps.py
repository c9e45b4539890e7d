"""Emits the instructions of a step, at the position that a loop has reached."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.instruction import Instruction
from lanefold.ir.ops import Op
from lanefold.ir.types import Type
from lanefold.llvm.spelling import spell_type
from lanefold.loops.copies import advance
from lanefold.loops.memory import Memory
from lanefold.loops.program import Access
from lanefold.loops.schedule import Schedule, moved_down
from lanefold.select.lookups import TablePart
from lanefold.select.step import Cell, Stream, VectorStep, Window, window_of
from lanefold.select.target import Target

_TABLE_ROOM = 256


class Rows(NamedTuple):
    """A pointer to a stream's first row, and the bytes to the next."""

    pointer: str
    stride: str


Streams = Mapping[Stream, Rows]


class StepEmitter:
    def __init__(self, schedule: Schedule, memory: Memory) -> None:
        self.schedule, self.memory, self.function = schedule, memory, memory.function
        self._streams: Streams = {}
        self._pointers: dict[Stream, list[str]] = {}  # To the current position, in each row.
        self._leads: Mapping[Stream, int] = {}
        self._cursors: dict[Window, str] = {}  # The addresses of structures.
        self._pinned: dict[Node, str] = {}
        self._planes: dict[tuple[ops.Table, int], str] = {}
        self._inputs = self.function.module.alias_scope()

    def hoist(self) -> None:
        """Computes what is the same for every position, and hides it from LLVM where LLVM would
        trade our instruction for slower ones on seeing its operand."""
        function, schedule = self.function, self.schedule
        pinned: dict[Node, None] = {}
        for node in walk(schedule.roots):
            if not schedule.unroller.variance[node]:
                self.value(node)
            elif schedule.target.pin:
                pinned |= dict.fromkeys(_hidden_operands(node, schedule.target).values())
        # A constant may have other users, such as shifts, that must see it.
        for node in pinned:
            pin = schedule.target.mask_pin if node.type.bits == 1 else schedule.target.pin
            hiding = f'asm "", "={pin},0"({function.typed(node)})'
            self._pinned[node] = function.emit(f"call {spell_type(node.type)} {hiding}")

    def move_to(
        self, streams: Streams, x: str = "0", leads: Mapping[Stream, int] | None = None
    ) -> None:
        """Makes position `x` the current one. The streams in `leads` are known to be that many
        bytes past an aligned address there, in every row."""
        self._streams, self._leads, self._cursors = streams, leads or {}, {}
        self._pointers = {
            stream: [advance(self.function, rows.pointer, x, stream.pitch)]
            for stream, rows in streams.items()
        }

    def supply(self, stream: Stream, pointer: str) -> None:
        """Adds a stream of one row, whose current position is at `pointer`."""
        self._pointers[stream] = [pointer]

    def value(self, root: Node) -> str:
        values = self.function.values
        for node in self.function.lacking(root):
            if node.op is ops.LOAD:
                values[node] = self._load(node.attr, node.type)
            elif node.op is ops.LOOKUP:
                values[node] = self.memory.look_up(node, values[node.args[0]])
            else:
                operands = [values[arg] for arg in node.args]
                for place, arg in _hidden_operands(node, self.schedule.target).items():
                    operands[place] = self._pinned.get(arg, operands[place])
                values[node] = self.memory.spell(node, operands)
        return values[root]

    def run(self, step: VectorStep, row: int, totals: Sequence[str] = ()) -> list[str]:
        """One row of a step. Returns the `totals` of its partials after it."""
        registers = [self.schedule.unroller.at(root, row) for root in step.roots]
        written, partials = registers[: len(step.writes)], registers[len(step.writes) :]
        for register in written:
            self.value(register)
        for (window, _), register in zip(step.writes, written, strict=True):
            self.write(moved_down(window, row), register)
        return self.combine(step, totals, partials)

    def write(self, window: Window, register: Node) -> None:
        value, address = self.value(register), self._address(window, register.type)
        scope = "" if self.schedule.target.fences_steps else f", !noalias {self._inputs}"
        self.memory.store(register.type, value, address, self._alignment(window), scope)

    def combine(
        self, step: VectorStep, totals: Sequence[str], registers: Iterable[Node]
    ) -> list[str]:
        """The totals of a step's partials, after one more register for each."""
        return [
            self.memory.combined(partial.combine, register.type, total, self.value(register))
            for partial, total, register in zip(step.partials, totals, registers, strict=True)
        ]

    def store_scalar(self, cell: Cell, type: Type, value: str, combine: Op | None) -> None:
        address = self._address(cell, type)
        if type.bytes < cell.stream.size:  # A sum that was taken in narrower lanes.
            type, narrow = Type(8 * cell.stream.size), type
            value = self.function.emit(f"sext {narrow} {value} to {type}")
        if combine:
            value = self.memory.combined(combine, type, self.memory.load(type, address), value)
        self.memory.store(type, value, address)

    def _load(self, place: Access | TablePart | Cell | Window, type: Type) -> str:
        """LLVM's scheduler may move the load of an input above the stores of earlier rows."""
        placements = self.schedule.geometry.placements
        placement = placements.get(place.stream) if isinstance(place, Cell | Window) else None
        scope = f", !alias.scope {self._inputs}" if placement and not placement.is_stored else ""
        return self.memory.load(type, self._address(place, type), self._alignment(place), scope)

    def _alignment(self, place: object) -> int:
        """The bytes of a register where it is known to be aligned, and else 0."""
        if not isinstance(place, Window) or place.stream not in self._leads:
            return 0
        size = self.schedule.target.register
        return 0 if (place.start + self._leads[place.stream]) % size else size

    def _address(self, place: Access | TablePart | Cell | Window, type: Type) -> str:
        function = self.function
        if isinstance(place, Access):
            return self.memory.address(place)
        if isinstance(place, TablePart):
            key = place.table, place.plane
            if key not in self._planes:
                self._planes[key] = self.memory.table_plane(*key, _TABLE_ROOM)
            return function.offset(self._planes[key], place.start)
        # Each row's pointer comes from the one above, which keeps few of them alive.
        rows = self._pointers[place.stream]
        while len(rows) <= place.row:
            rows.append(function.offset(rows[-1], self._streams[place.stream].stride))
        start = window_of(place).start
        target, size = self.schedule.target, type.bytes * type.lanes
        if not (target.structures and isinstance(place, Window) and size > target.register):
            return function.offset(rows[place.row], start)
        # A structure's address has no offset, but it can step on. LLVM must not see how far.
        if before := self._cursors.get(place._replace(start=start - size)):
            pointer = function.emit(f'call ptr asm "", "=r,0"(ptr {function.offset(before, size)})')
        else:
            pointer = function.offset(rows[place.row], start)
        self._cursors[place] = pointer
        return pointer


def _hidden_operands(node: Node, target: Target) -> dict[int, Node]:
    """The constants that LLVM should not see, by their place."""
    op = node.op
    return {
        place: arg
        for place, arg in enumerate(node.args)
        if arg.op is ops.CONST and arg.attr != 0 and _is_chosen(node, target)
        if not (isinstance(op, Instruction) and op.must_see(place))
    }


def _is_chosen(node: Node, target: Target) -> bool:
    """Whether LLVM would rewrite this operation if it saw a constant operand."""
    if target.packing:  # It would add a constant last, and not in the multiply-add that has it.
        products = node.args if node.op is ops.ADD else [node]
        return node.type.bits == 16 and any(each.op is ops.MUL for each in products)
    if node.type.lanes == 1:
        return False
    if node.op is ops.SELECT:
        return bool(target.mask_pin) and node.args[0].op is ops.CONST
    if isinstance(node.op, Instruction):
        return node.op.is_named or node.op.cost.resource == "multiply"
    return node.op is ops.MUL and 8 < node.type.bits < 64

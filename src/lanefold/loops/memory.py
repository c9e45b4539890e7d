"""Emits what touches memory: addresses, loads and stores, tile copies and table reads."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from lanefold.ir.graph import Node
from lanefold.ir.ops import Op, Table
from lanefold.ir.types import Type
from lanefold.llvm.spelling import spell, spell_type
from lanefold.llvm.writer import Function
from lanefold.loops.copies import Tile, advance, copier
from lanefold.loops.indexing import INDEX, Indexing
from lanefold.loops.program import Access, Buffer, Line

_LOOKUPS_PER_ITERATION = 8


class Memory:
    """The buffers of one kernel, as one function sees them."""

    def __init__(
        self, function: Function, index: Indexing, pointers: Mapping[Buffer, str], is_strict: bool
    ) -> None:
        self.function, self.index, self.pointers = function, index, pointers
        self.is_strict = is_strict
        self._copiers: dict[tuple[int, bool], Function] = {}
        self._scratch: dict[Function, tuple[str, int]] = {}

    def inside(self, function: Function, pointers: Mapping[Buffer, str]) -> Memory:
        """The same kernel's, in another function or with other pointers."""
        memory = Memory(function, self.index, pointers, self.is_strict)
        memory._copiers, memory._scratch = self._copiers, self._scratch
        return memory

    def scratch(self, size: int) -> str:
        """Room on the stack, until the next is asked for. So a frame does not grow with each nest,
        beyond what a thread has."""
        pointer, held = self._scratch.get(self.function, ("null", 0))
        if held < size:
            held = max(size, 2 * held)
            pointer, _ = self._scratch[self.function] = self.function.stack(held), held
        return pointer

    def known(self, operand: str) -> Node:
        """A node for an i64 that the function has."""
        node = self.index.graph.variable(INDEX, (self.function.name, operand))
        self.function.values[node] = operand
        return node

    def load(self, type: Type, pointer: str, alignment: int = 0, metadata: str = "") -> str:
        alignment = alignment or self._alignment(type)
        place = f"{self.function.module.pointer} {pointer}, align {alignment}{metadata}"
        return self.function.emit(f"load {spell_type(type)}, {place}")

    def store(
        self, type: Type, value: str, pointer: str, alignment: int = 0, metadata: str = ""
    ) -> None:
        alignment = alignment or self._alignment(type)
        place = f"{self.function.module.pointer} {pointer}, align {alignment}{metadata}"
        self.function.do(f"store {spell_type(type)} {value}, {place}")

    def spell(self, node: Node, operands: Sequence[str]) -> str:
        """An operation on the arrays' values."""
        return spell(self.function, node, operands)

    def combined(self, op: Op, type: Type, a: str, b: str) -> str:
        like = self.index.graph.variable(type, "operand")
        return spell(self.function, like.graph.apply(op, like, like), [a, b])

    def _alignment(self, type: Type) -> int:
        """A CPU that faults on a misaligned scalar is given none, as C promises."""
        return type.bytes if self.is_strict and type.lanes == 1 else 1

    def address(self, access: Access) -> str:
        buffer, function = access.buffer.owner, self.function
        is_known = buffer.contents is not None
        start = (
            function.module.constant(buffer.contents or b"") if is_known else self.pointers[buffer]
        )
        return function.offset(start, function.value(self.index.offset(access)))

    def copy(
        self,
        to: Tile,
        source: Tile,
        size: int,
        rows: str,
        pixels: str,
        channels: int,
        *,
        transposes: bool = False,
    ) -> None:
        """Copies elements of `size` bytes."""
        if (size, transposes) not in self._copiers:
            self._copiers[size, transposes] = copier(
                self.function.module, size, is_strict=self.is_strict, transposes=transposes
            )
        operands = [*to, *source, rows, pixels, str(channels)]
        self.function.call(self._copiers[size, transposes], operands)

    def table(self, table: Table, size: int) -> tuple[str, str | int]:
        """A pointer to its first entry, and the stride."""
        if table.entries is not None:
            return self.function.module.constant(table.entries), size
        assert isinstance(table.source, Line)
        start, axis = table.source
        return self.address(start), self.function.value(start.buffer.strides[axis])

    def table_plane(self, table: Table, plane: int, room: int) -> str:
        """A pointer to one byte of each entry of a run-time table, with `room` bytes readable."""
        function = self.function
        pointer, stride = self.table(table, 1)
        copy, is_whole = function.stack(room), "false"
        if not plane and table.length == room:
            is_whole = function.emit(f"icmp eq i64 {stride}, 1")
        with function.when(function.emit(f"xor i1 {is_whole}, true")):
            source = Tile(function.offset(pointer, plane), "0", str(stride), "1")
            self.copy(Tile(copy, "0", "1", "1"), source, 1, "1", str(table.length), 1)
        return function.emit(f"select i1 {is_whole}, ptr {pointer}, ptr {copy}")

    def _entries(self, node: Node, load: Callable[[Type, str], str]) -> Callable[[str], str]:
        """What reads a lookup's table at one index."""
        function, element, index_type = self.function, node.type.element, node.args[0].type
        table, stride = self.table(node.attr, element.bytes)

        def entry(index: str) -> str:
            if index_type.bits < 64:
                index = function.emit(f"zext i{index_type.bits} {index} to i64")
            return load(element, advance(function, table, index, stride))

        return entry

    def look_up(self, node: Node, indices: str) -> str:
        """Reads a table lane by lane, which is as fast as a gather instruction and more general."""
        function, element, index_type = self.function, node.type.element, node.args[0].type
        entry, lanes = self._entries(node, self.load), node.type.lanes
        if lanes == 1:
            return entry(indices)
        wanted, found = (function.stack(lanes * type.bytes) for type in (index_type, element))
        self.store(index_type, indices, wanted)
        batch = min(lanes, _LOOKUPS_PER_ITERATION)
        with function.loop(str(lanes), batch, hot=True) as first:
            source = advance(function, wanted, first, index_type.bytes)
            to = advance(function, found, first, element.bytes)
            for lane in range(batch):
                index = self.load(
                    index_type.element, function.offset(source, lane * index_type.bytes)
                )
                self.store(element, entry(index), function.offset(to, lane * element.bytes))
        return self.load(node.type, found)

"""One kernel of a GPU, as it is written."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.types import Type
from lanefold.llvm.spelling import spell, spell_type
from lanefold.llvm.writer import Module
from lanefold.loops.device import Device, Launch
from lanefold.loops.indexing import Indexing
from lanefold.loops.memory import Memory
from lanefold.loops.program import Access, Buffer


class DeviceKernel(Memory):
    """A kernel's parameters are whatever it uses of what the host offers.

    `fixed` has the operands of the buffers and variables that are compiled in.
    """

    def __init__(
        self,
        module: Module,
        device: Device,
        index: Indexing,
        name: str,
        buffers: Iterable[Buffer],
        fixed: Mapping[Any, str],
    ) -> None:
        function = module.function(name, "void", [], exported=True)
        function.definition = device.definition
        pointers = {buffer: f"%array{number}" for number, buffer in enumerate(buffers)}
        self._offered: dict[str, Buffer | Node] = {p: buffer for buffer, p in pointers.items()}
        pointers |= {key: value for key, value in fixed.items() if isinstance(key, Buffer)}
        function.values |= {key: value for key, value in fixed.items() if isinstance(key, Node)}
        super().__init__(function, index, pointers, is_strict=device.needs_alignment)
        self.device, self.name = device, name
        self.scopes = ExitStack()  # The loops and conditions that are open until the kernel ends.

    def given(self, node: Node) -> str:
        """The operand for a value that the host works out."""
        function, type = self.function, node.type
        if node.op is not ops.CONST and node not in function.values:
            operand = f"%given{node.id}"
            self._offered[operand] = node
            if type.bits < 64:
                operand = function.emit(f"trunc i64 {operand} to i{type.bits}")
            function.values[node] = self.cast(operand, Type(type.bits), type)
        return function.value(node)

    def item(self, dimension: int) -> Node:
        return self._number(self.device.item[dimension])

    def group(self, dimension: int) -> Node:
        return self._number(self.device.group[dimension])

    def _number(self, instruction: str) -> Node:
        """It is read once, in the scope of its first use."""
        number = self.index.graph.variable(Type(32), (self.name, instruction))
        if number not in self.function.values:
            self.function.values[number] = self.function.emit(instruction)
        return self.index.graph.resize(number, 64)

    def named(self, operand: str, type: Type = Type(64)) -> Node:  # noqa: B008
        """An operand as a node, to compute with."""
        node = self.index.graph.variable(type, operand)
        self.function.values[node] = operand
        return node

    def only_if(self, condition: Node) -> None:
        """The rest of the kernel is conditional."""
        self.scopes.enter_context(self.function.when(self.function.value(condition)))

    def count(self, loops: Sequence[int], extents: Sequence[Node], flat: Node) -> dict[int, Node]:
        """The place along each loop that is number `flat` in C order."""
        index, places = self.index, {}
        for loop in reversed(loops[1:]):
            self.given(extents[loop])
            above = index.apply(ops.UDIV, flat, extents[loop])
            places[loop] = index.apply(ops.SUB, flat, index.product(above, extents[loop]))
            flat = above
        return places | dict.fromkeys(loops[:1], flat)

    def set_counter(self, loop: int, place: Node) -> None:
        self.function.values[self.index.counter(loop)] = self.function.value(place)

    def address(self, access: Access) -> str:
        """Neighbouring elements share all but a last addition, of what all work-items share."""
        buffer, subscripts = access
        moving = Access(buffer, tuple(each._replace(offset=0) for each in subscripts))
        offsets = map(self.index.product, buffer.strides, (each.offset for each in subscripts))
        # Unless it is frozen, LLVM gives each of them a pointer of its own to step along.
        start = super().address(moving)
        start = self.function.emit(f"freeze {self.function.module.pointer} {start}")
        return self.function.offset(start, self.function.value(self.index.sum(*offsets)))

    def spell(self, node: Node, operands: Sequence[str]) -> str:
        speller = self.device.remedies.get((node.op, node.type.bits), spell)
        return speller(self.function, node, operands)

    def read(self, type: Type, pointer: str, alignment: int = 0) -> str:
        """Loads what this kernel does not write."""
        return self.load(type, pointer, alignment, ", !invariant.load !{}")

    def look_up(self, node: Node, indices: str) -> str:
        entry = self._entries(node, self.read)
        return self.vector(node.type, map(entry, self.lanes(node.args[0].type, indices)))

    def cast(self, operand: str, old: Type, new: Type) -> str:
        """The same bits as another type."""
        if old == new:
            return operand
        return self.function.emit(f"bitcast {spell_type(old)} {operand} to {spell_type(new)}")

    def lanes(self, type: Type, vector: str) -> list[str]:
        if type.lanes == 1:
            return [vector]
        typed = f"{spell_type(type)} {vector}"
        return [self.function.emit(f"extractelement {typed}, i32 {i}") for i in range(type.lanes)]

    def vector(self, type: Type, lanes: Iterable[str]) -> str:
        if type.lanes == 1:
            return next(iter(lanes))
        vector, whole, element = "poison", spell_type(type), spell_type(type.element)
        for i, lane in enumerate(lanes):
            vector = self.function.emit(
                f"insertelement {whole} {vector}, {element} {lane}, i32 {i}"
            )
        return vector

    def compute(self, root: Node) -> str:
        """The operand for a value of a nest, at the current counters."""
        values = self.function.values
        for node in self.function.lacking(root):
            if node.op is ops.LOAD:
                values[node] = self.read(node.type, self.address(node.attr))
            elif node.op is ops.LOOKUP:
                values[node] = self.look_up(node, values[node.args[0]])
            else:
                values[node] = self.spell(node, [values[arg] for arg in node.args])
        return values[root]

    def finish(
        self, condition: Node, grid: Sequence[Node | int], block: Sequence[Node | int]
    ) -> Launch:
        function = self.function
        self.scopes.close()
        function.do("ret void")
        mentioned = set(re.findall(r"%\w+", str(function)))
        used = {name: each for name, each in self._offered.items() if name in mentioned}
        function.parameters = [*used]
        function.types = [
            function.module.pointer if isinstance(each, Buffer) else "i64" for each in used.values()
        ]
        sizes = ([*map(self.index.node, each)] for each in (grid, block))
        return Launch(self.name, condition, next(sizes), next(sizes), [*used.values()])

"""Where each scalar node's values are, for all the positions of a step.

A value k times as wide as the narrowest is k registers and the position of each lane. Loads and
casts are not computed: they are *views*, which say where their bytes already are, so that any
chain of them, and the user's lane order too, becomes one gather.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.fixed_point import saturate
from lanefold.ir.graph import Node
from lanefold.ir.types import Number, Type
from lanefold.rewrite.fold import fold_literals
from lanefold.select.gather import ANY_BYTE, ZERO_BYTE, Byte, Gatherer, Line
from lanefold.select.lanes import Widths, raised
from lanefold.select.machine import Machine
from lanefold.select.promises import pack_order
from lanefold.select.step import ACROSS
from lanefold.select.tables import Layout, Pack, Positions

Lanes = tuple[Positions, ...]  # The positions in each of a value's registers.
Plane = list[Byte]  # One byte of a value, for each position.


class Vector(NamedTuple):
    registers: Sequence[Node]
    lanes: Lanes


class Strategy(NamedTuple):
    """One way to vectorize a step: lanes of up to `natural` bytes are in order, and wider ones in
    `layout`. With `packs`, values that fit are narrowed by saturating.

    With a `spread`, the narrowest lanes are as packing so many registers block by block leaves
    them. Memory that is so many times as wide then needs no move between blocks.
    """

    layout: Layout
    natural: int
    packs: bool
    spread: int = 1


def byte_shift(node: Node) -> int:
    """By how many whole bytes a right shift moves, or 0 for any other node."""
    amount = node.args[1].constant if node.op in (ops.LSHR, ops.ASHR) else None
    return amount // 8 if amount and amount % 8 == 0 and amount < node.type.bits else 0


def is_view(node: Node) -> bool:
    if node.op in (ops.TRUNC, ops.ZEXT, ops.ROW, ops.FREEZE, ops.BITCAST, raised):
        return node.type.bits > 1 and node.args[0].type.bits > 1
    return node.op in (ops.LOAD, ops.WEAVE, ops.UNWEAVE)


class Values:
    """`compute` is called for a node that is no view, the first time that it is needed."""

    def __init__(
        self,
        machine: Machine,
        facts: Facts,
        positions: int,
        strategy: Strategy,
        compute: Callable[[Node], Vector],
    ) -> None:
        self.machine, self.facts, self.positions = machine, facts, positions
        self.strategy, self._compute = strategy, compute
        self.gatherer = Gatherer(machine, positions)
        self.computed: dict[Node, Vector] = {}
        self._planes: dict[tuple[Node, int], list[Plane]] = {}
        self._registers: dict[tuple[Node, Lanes], list[Node]] = {}
        self._default: dict[int, Lanes] = {}
        blocks, size = machine.size // machine.target.block, machine.size // positions
        run = max(positions // (strategy.spread * blocks), 1)
        lanes: Lanes = (tuple(sorted(range(positions), key=lambda p: p // run % blocks)),)
        while size <= 8:
            self._default[size] = lanes
            layout = Layout.NATURAL if size < strategy.natural else strategy.layout
            if size < machine.size:
                lanes = tuple(half for each in lanes for half in layout.split(each, blocks))
            size *= 2

    def varies(self, node: Node) -> bool:
        return bool(self.machine.variance[node] & ACROSS)

    def legal(self, node: Node) -> Node:
        """A value that the selector made itself, in lanes that the target has for it."""
        target = self.machine.target
        return Widths(target, self.facts, self.varies).legal([node])[0] if target.packing else node

    def lanes_for(self, size: int, operands: Sequence[Node] = ()) -> Lanes:
        """The lanes of an operand that is already in registers of this kind, or the default."""
        default = self._default[size]
        for operand in operands:
            while operand.op in (ops.ROW, ops.FREEZE):
                operand = operand.args[0]
            if self.packs_for(operand):
                self.vector(operand)
            if operand in self.computed and len(self.computed[operand].lanes) == len(default):
                return self.computed[operand].lanes
        return default

    def vector(self, node: Node) -> Vector:
        """The node in whichever lanes it is computed in."""
        if node not in self.computed:
            if (is_view(node) and not self.packs_for(node)) or not self.varies(node):
                lanes = self.lanes_for(node.type.bytes, [node])
                return Vector(self.registers(node, lanes), lanes)
            self.computed[node] = self._compute(node)
        return self.computed[node]

    def packs_for(self, node: Node) -> list[Pack]:
        """The saturating packs that do a truncation, since the value fits.

        A dot product may want factors narrower than any of the step's values. They would not fill
        a pack's result.
        """
        fills = node.type.bytes in self._default
        if not (node.op is ops.TRUNC and self.strategy.packs and fills and self.varies(node)):
            return []
        range = self.facts.range(node.args[0])

        def does_it(result: Number, source: Number) -> bool:
            widths = source.bits == range.bits and result.bits == node.type.bits
            return widths and range.fits(result) and (source.signed or not result.signed)

        return [p for p in self.machine.target.packs if p.op is saturate and does_it(*p.signature)]

    def packed(self, packs: Sequence[Pack], wide: Vector, shifts: Sequence[Node] = ()) -> Vector:
        """By a pack, and an order of its operands, that leaves the lanes as others want them."""
        machine, usual = self.machine, self.lanes_for(packs[0].signature[0].bits // 8)
        shift = [machine.splat(each, len(wide.lanes[0])) for each in shifts]

        def by(pack: Pack, turn: int) -> Vector:
            registers, lanes, order = [], [], pack_order(pack, 8 * machine.size)
            for first in range(0, len(wide.lanes), pack.ways):
                taken = sorted(
                    range(first, first + pack.ways), key=lambda n: turn * wide.lanes[n][0]
                )
                operands = [*(wide.registers[n] for n in taken), *shift]
                registers.append(
                    machine.execute(pack.instruction, *operands[: len(pack.instruction.operands)])
                )
                positions = [position for n in taken for position in wide.lanes[n]]
                lanes.append(tuple([positions[lane] for lane in order]))
            return Vector(registers, tuple(lanes))

        options = [by(pack, turn) for pack in packs for turn in (1, -1)]
        return min(options, key=lambda vector: (vector.lanes != usual, vector.lanes[0][0]))

    def registers(self, node: Node, lanes: Lanes) -> list[Node]:
        if (node, lanes) not in self._registers:
            self._registers[node, lanes] = self._arrange(node, lanes)
        return self._registers[node, lanes]

    def _arrange(self, node: Node, lanes: Lanes) -> list[Node]:
        machine = self.machine
        if not self.varies(node):
            return [machine.splat(node, len(lanes[0]))] * len(lanes)
        if node.op is ops.ROW:
            return [machine.row(each, node.attr) for each in self.registers(node.args[0], lanes)]
        if node.op is ops.FREEZE:
            return [machine.apply(ops.FREEZE, each) for each in self.registers(node.args[0], lanes)]
        if not is_view(node) or self.packs_for(node):
            vector = self.vector(node)
            if vector.lanes == lanes:
                return list(vector.registers)
            if node.type.bits == 1:
                return self._moved_mask(vector, lanes)
        return self.gathered(self.planes(node, node.type.bytes), lanes, node.type)

    def gathered(self, planes: Sequence[Plane], lanes: Lanes, element: Type) -> list[Node]:
        gather = self.gatherer.gather
        return [gather([plane[p] for p in each for plane in planes], element) for each in lanes]

    def planes(self, node: Node, count: int) -> list[Plane]:
        """Where the low `count` bytes of a node are."""
        if (node, count) not in self._planes:
            self._planes[node, count] = self._locate(node, count)
        return self._planes[node, count]

    def _locate(self, node: Node, count: int) -> list[Plane]:
        op, size, positions = node.op, node.type.bytes, range(self.positions)
        if not self.varies(node):
            if node.constant == 0:
                return [[ZERO_BYTE] * self.positions] * count
            if self.machine.target.packing and size < self.machine.size:
                splat = fold_literals(self.machine.extended(node))  # One copy will do.
            else:
                splat = self.machine.splat(node, self.machine.vector(node.type).lanes)
            return [[self._byte(splat, byte)] * self.positions for byte in range(count)]
        if op is ops.LOAD:
            stream, row, column = node.attr
            line, starts = Line(stream, row), [(column + p * stream.step) * size for p in positions]
            return [[(line, start + byte) for start in starts] for byte in range(count)]
        if op is ops.ROW:
            return self._moved_down(self.planes(node.args[0], count), node.attr)
        if op in (ops.WEAVE, ops.UNWEAVE):
            strands = zip(*(self.planes(arg, count) for arg in node.args), strict=True)
            return [self._rewoven(node, each) for each in strands]
        source = node.args[0]
        if op is raised:
            return ([[ANY_BYTE] * self.positions] * (size // 2) + self.planes(source, size // 2))[
                :count
            ]
        if source.type.bits > 1 and not self.packs_for(node):
            skipped, own = byte_shift(node), source.type.bytes
            if op is ops.ZEXT and count > own:
                return self.planes(source, own) + [[ZERO_BYTE] * self.positions] * (count - own)
            passes = op in (ops.TRUNC, ops.ZEXT, ops.SEXT, ops.BITCAST) or skipped
            if passes and skipped + count <= own:
                return self.planes(source, skipped + count)[skipped:]
        return self.planes_of(self.vector(node), size)[:count]

    def _rewoven(self, node: Node, strands: Sequence[Plane]) -> Plane:
        if node.op is ops.UNWEAVE:
            return [byte for strand in strands for byte in strand][node.attr :: len(strands)]
        (part, spare), count = node.attr, self.positions
        strands = [[ANY_BYTE] * count if i == spare else each for i, each in enumerate(strands)]
        woven = [byte for pixel in zip(*strands, strict=True) for byte in pixel]
        return woven[part * count : (part + 1) * count]

    def _moved_down(self, planes: list[Plane], rows: int) -> list[Plane]:
        moved: dict[Node | Line | None, Node | Line | None] = {None: None}
        for holder in dict(byte for plane in planes for byte in plane):
            if isinstance(holder, Line):
                moved[holder] = Line(holder.stream, holder.row + rows * holder.stream.row_step)
            elif holder:
                moved[holder] = self.machine.row(holder, rows)
        return [[(moved[holder], byte) for holder, byte in plane] for plane in planes]

    def planes_of(self, vector: Vector, size: int) -> list[Plane]:
        places = sorted(
            (position, lane * size, number)
            for number, positions in enumerate(vector.lanes)
            for lane, position in enumerate(positions)
        )
        registers = vector.registers
        if size > self.machine.size:
            return [[self._byte(registers[n], byte) for *_, n in places] for byte in range(size)]
        return [[(registers[n], start + byte) for _, start, n in places] for byte in range(size)]

    def _byte(self, value: Node, number: int) -> Byte:
        word, byte = divmod(number, self.machine.size)
        return self.machine.words(value)[word], byte

    def _moved_mask(self, mask: Vector, lanes: Lanes) -> list[Node]:
        """Booleans move as lanes of all ones or all zeros, of which any byte will do."""
        machine = self.machine
        old, new = (machine.size // len(each[0]) for each in (mask.lanes, lanes))
        type = machine.vector(Type(8 * old))
        spread = Vector([machine.node(ops.SEXT, type, [r]) for r in mask.registers], mask.lanes)

        def moved(vector: Vector, size: int) -> list[Node]:
            planes = self.planes_of(vector, size)
            return self.gathered([planes[byte % size] for byte in range(new)], lanes, Type(8 * new))

        # LLVM sees that a signed pack leaves a mask, and need not compare again.
        options, size = [moved(spread, old)], old
        while size > new and (packs := machine.target.signed_packs(8 * size)):
            spread, size = self.packed(packs, spread), size // 2
        if size < old:
            options.insert(0, moved(spread, size))
        zero = machine.const(Type(8 * new), 0)
        return [machine.apply(ops.SLT, each, zero) for each in self.gatherer.cheapest(options)]

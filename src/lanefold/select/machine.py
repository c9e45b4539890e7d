"""Builds the graph of registers, and says what it costs for each row."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node, walk
from lanefold.ir.instruction import Cost, Instruction
from lanefold.ir.ops import Op
from lanefold.ir.types import Type
from lanefold.select.costs import TargetCosts, lane_bits
from lanefold.select.stages import at_row
from lanefold.select.step import DOWN, Stream, Variance, Window
from lanefold.select.tables import Fusion, Packing
from lanefold.select.target import Target

_LOAD, _FREE = Cost("load"), Cost("any", 0)
_SAME = (ops.ROW, ops.BITCAST)


def unwrapped(register: Node) -> tuple[Node, int]:
    """A register without its changes of type and row, and that row."""
    row = 0
    while register.op in _SAME:
        register, row = register.args[0], row + (register.attr or 0)
    return register, row


class Machine:
    """Every register is made at row 0 and read through `ROW`, so the same work on different rows
    is one node. The graph is then just what one more row of output costs."""

    def __init__(self, graph: Graph, target: Target, variance: Variance) -> None:
        self.graph, self.target, self.variance = graph, target, variance
        self.costs = TargetCosts(target)
        self.size, self.word = target.register, Type(8 * target.register)
        self.fields: set[Node] = set()  # Words that hold one byte or half of another register.
        self._charged: dict[Node, Cost] = {}

    def vector(self, element: Type) -> Type:
        return element.with_lanes(max(self.size // element.bytes, 1))

    def const(self, element: Type, pattern: int | Sequence[int]) -> Node:
        return self.graph.const(self.vector(element), pattern)

    def splat(self, scalar: Node, lanes: int) -> Node:
        if scalar.constant is not None:
            return self.graph.const(scalar.type.with_lanes(lanes), scalar.constant)
        return scalar if lanes == 1 else self.graph.shuffle([scalar], [0] * lanes)

    def cast(self, register: Node, element: Type) -> Node:
        """The same bits as other lanes."""
        type = self.vector(element)
        if register.type == type:
            return register
        plain, row = unwrapped(register)
        if plain.constant == 0:
            return self.graph.const(type, 0)
        return at_row(self.graph.bitcast(plain, type), row)

    def row(self, register: Node, row: int) -> Node:
        return at_row(register, row) if self.variance[register] & DOWN else register

    def load(self, stream: Stream, row: int, start: int, size: int) -> Node:
        down, row = divmod(row, stream.row_step) if stream.row_step else (0, row)
        window = Window(stream, row, start)
        type = Type(8 * size) if self.target.packing else Type(8, size)
        return at_row(self.graph.node(ops.LOAD, type, (), window), down)

    def channels(self, stream: Stream, row: int, start: int, ways: int, unit: int) -> list[Node]:
        """One load of interleaved lanes of `unit` bytes, as a register for each channel."""
        down, row = divmod(row, stream.row_step) if stream.row_step else (0, row)
        type = Type(8 * unit, ways * self.size // unit)
        whole = self.graph.node(ops.LOAD, type, (), Window(stream, row, start))
        parts = [self.graph.shuffle([whole], range(way, type.lanes, ways)) for way in range(ways)]
        self._charged |= dict.fromkeys(parts, _FREE)
        return [at_row(part, down) for part in parts]

    def interleaved(self, channels: Sequence[Node]) -> Node:
        """Lanes of each register in turn, which one store then takes."""
        type, ways = channels[0].type, len(channels)
        halves = [
            self.concatenate([*channels, channels[-1]][at : at + 2]) for at in (0, 2) * (ways > 2)
        ]
        mask = tuple(way * type.lanes + lane for lane in range(type.lanes) for way in range(ways))
        whole = self.node(ops.SHUFFLE, type.with_lanes(len(mask)), halves or channels, mask)
        self._charged |= {unwrapped(each)[0]: _FREE for each in (*halves, whole)}
        return whole

    def lifted(self, args: Sequence[Node]) -> tuple[list[Node], int]:
        """The operands, moved up until the first is at row 0, and how far that is."""
        rows = [arg.attr if arg.op is ops.ROW else 0 for arg in args if self.variance[arg] & DOWN]
        top = min(rows, default=0)
        return [self.row(arg, -top) if top else arg for arg in args], top

    def node(self, op: Op, type: Type, args: Sequence[Node], attr: Hashable = None) -> Node:
        args, top = self.lifted(args)
        return at_row(self.graph.node(op, type, args, attr), top)

    def apply(self, op: Op, *args: Node) -> Node:
        args_at_top, top = self.lifted(args)
        return at_row(self.graph.apply(op, *args_at_top), top)

    def concatenate(self, parts: Sequence[Node]) -> Node:
        """A power of two of vectors, end to end."""
        while len(parts) > 1:
            type = parts[0].type.with_lanes(2 * parts[0].type.lanes)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [self.node(ops.SHUFFLE, type, pair, tuple(range(type.lanes))) for pair in pairs]
        return parts[0]

    def paired(self, words: Sequence[Node], element: Type) -> Node:
        """A value wider than a register, which is just the registers that hold it."""
        joined, row = unwrapped(self.concatenate([self.cast(each, self.word) for each in words]))
        self._charged[joined] = _FREE
        return at_row(self.graph.bitcast(joined, element), row)

    def words(self, value: Node) -> list[Node]:
        """The registers that hold a value."""
        count = value.type.bytes // self.size
        if count < 2:
            return [value]
        plain, row = unwrapped(value)
        joined = self.graph.bitcast(plain, self.word.with_lanes(count))
        is_paired = joined.op is ops.SHUFFLE and len(joined.args) == count
        words = joined.args if is_paired else [self.part(joined, n, 1) for n in range(count)]
        return [self.row(each, row) for each in words]

    def part(self, register: Node, first: int, lanes: int) -> Node:
        """Some lanes of a register, which cost nothing to a conversion or a store."""
        if lanes == register.type.lanes:
            return register
        mask = tuple(range(first, first + lanes))
        part = self.node(ops.SHUFFLE, register.type.with_lanes(lanes), [register], mask)
        self._charged[unwrapped(part)[0]] = _FREE
        return part

    def low(self, register: Node, size: int) -> Node:
        """So many bytes of a register, which cost nothing to a store. A word's are one integer."""
        if not self.target.packing:
            return register
        plain, row = unwrapped(self.cast(register, self.word))
        low = self.graph.resize(self.graph.bitcast(plain, self.word), 8 * size)
        if size < self.size:
            self._charged[low] = _FREE
        return at_row(low, row)

    def padded(self, part: Node) -> Node:
        """A short load in a whole register, whose upper bytes the load clears for nothing."""
        while part.type.lanes < self.size:
            part = self.concatenate([part, self.graph.const(part.type, 0)])
            self._charged[unwrapped(part)[0]] = _FREE
        return part

    def extended(self, loaded: Node) -> Node:
        """A scalar in a whole register. A load clears the upper bytes for nothing."""
        plain, row = unwrapped(loaded)
        integer = self.graph.bitcast(plain, Type(plain.type.bits * plain.type.lanes))
        whole = self.graph.resize(integer, self.word.bits)
        self._charged[whole] = _FREE
        return at_row(whole, row)

    def flipped(self, register: Node) -> Node:
        """Unsigned bytes, less 128, as signed ones."""
        return self.apply(ops.XOR, self.cast(register, Type(8)), self.const(Type(8), 0x80))

    def execute(self, instruction: Instruction, *registers: Node) -> Node:
        typed = [
            self.cast(r, n.type()) for r, n in zip(registers, instruction.operands, strict=True)
        ]
        args, top = self.lifted(typed)
        return at_row(instruction.node(*args), top)

    def charge(self, result: Node, operands: Container[Node], cost: Cost) -> None:
        """Says that the nodes from `operands` to `result` are one instruction."""
        nodes = list(walk([result], operands))
        if not any(isinstance(node.op, Instruction) for node in nodes):
            self._charged[unwrapped(result)[0]] = cost
        for node in nodes:
            if not isinstance(node.op, Instruction):
                self._charged.setdefault(node, _FREE)

    def _cost(self, node: Node) -> Cost | None:
        if node.op in (ops.ROW, ops.BITCAST, ops.FREEZE) or not self.variance[node]:
            return None
        if node.op is ops.LOAD:
            is_cut = (
                self.target.align and isinstance(node.attr, Window) and node.attr.start % self.size
            )
            return self.target.align.cost if self.target.align and is_cut else _LOAD
        add = self.target.addition
        if cost := self._charged.get(node) or self.costs.listed(node):
            return cost
        if node.op is ops.LOOKUP and self.target.packing:
            return _LOAD
        if node.op in (ops.SHUFFLE, *ops.CASTS) or node.type.lanes == 1:
            return add
        return add._replace(slots=8 * self.size // lane_bits(node))  # LLVM goes lane by lane.

    def usage(self, roots: Iterable[Node], paid: Container[Node] = ()) -> Counter[str]:
        """The issue slots that each resource spends on nodes that are not yet `paid` for."""
        slots: Counter[str] = Counter()
        nodes, packing = walk(roots, paid), self.target.packing
        for node in self._unfused(list(nodes), packing) if packing else nodes:
            if cost := self._cost(node):
                slots[cost.resource] += round(cost.slots)
                if cost.also:
                    slots[cost.also] += round(cost.slots)
        return slots

    def fuses(self, outer: Op, inner: Op, bits: int) -> bool:
        return bool(self.target.packing and Fusion(outer, inner, bits) in self.target.packing.fused)

    def _unfused(self, nodes: Sequence[Node], packing: Packing) -> list[Node]:
        """Without those that become part of their users."""
        users: dict[Node, list[Node]] = defaultdict(list)
        for node in nodes:
            for arg in node.args if node.op not in _SAME else ():
                users[unwrapped(arg)[0]].append(node)
        alone, fused = set(nodes), set[Node]()
        for node in nodes:
            for arg in node.args:
                is_free = arg in alone and len(users[arg]) == 1 and self.variance[arg]
                if is_free and self.fuses(node.op, arg.op, node.type.bits):
                    alone -= {node, arg}
                    fused.add(arg)
                    break

        def reads_fields(user: Node) -> bool:
            return user in alone and user.op in packing.readers and user.type.lanes == 1

        fused |= {
            n for n in self.fields & users.keys() if users[n] and all(map(reads_fields, users[n]))
        }
        return [node for node in nodes if node not in fused]

    def cycles(self, slots: Counter[str]) -> float:
        """Mostly the time of the busiest resource; all the rest breaks near ties."""
        throughput = self.target.throughput
        issued = sum(n for resource, n in slots.items() if resource not in ("load", "store"))
        times = [n / throughput[resource] for resource, n in slots.items()]
        return max([issued / throughput["any"], *times]) + sum(times) / 2

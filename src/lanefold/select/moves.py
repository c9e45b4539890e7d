"""Plans the cheapest moves that bring the bytes of some registers into a wanted order.

A *map* says for each byte of a register where it comes from: `source * size + byte`, `ZERO`, or,
in a wanted map, `ANY`. Each plan carries the map that it really makes, which is checked.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph, Node
from lanefold.ir.instruction import Cost
from lanefold.ir.terms import Value, Variable, build
from lanefold.ir.types import Type, u8
from lanefold.select.target import Fixed, Permute, Target

ANY, ZERO = -1, -2
Map: TypeAlias = tuple[int, ...]


class Plan(NamedTuple):
    """`make` builds the move from the registers that `inputs` give. With no `make` it is a source
    as it is, or zeros."""

    map: Map
    weight: float = 0.0
    inputs: tuple[Plan, ...] = ()
    make: Callable[..., Node] | None = None
    cost: Cost | None = None


def _satisfies(made: Iterable[int], wanted: Map) -> bool:
    return all(want in (ANY, byte) for byte, want in zip(made, wanted, strict=True))


def _cheapest(plans: Iterable[Plan | None]) -> Plan | None:
    return min(filter(None, plans), key=lambda plan: plan.weight, default=None)


def _make_fixed(move: Fixed, *registers: Node) -> Node:
    names = [Variable(str(number)) for number in range(move.sources)]
    values = {name: Value(node, u8) for name, node in zip(names, registers, strict=True)}
    return build(move.term(*names), values).node


def apply_permute(permute: Permute, indices: Node, *tables: Node) -> Node:
    instruction, graph = permute.instruction, indices.graph
    operands = list(tables)
    operands.insert(permute.index_operand, indices)
    lanes = indices.type.lanes * indices.type.bytes // permute.unit
    return instruction.node(
        *(graph.bitcast(each, Type(8 * permute.unit, lanes)) for each in operands)
    )


def _make_permute(permute: Permute, indices: Sequence[int], *tables: Node) -> Node:
    control = tables[0].graph.const(Type(8 * permute.unit, len(indices)), indices)
    return apply_permute(permute, control, *tables)


def _make_shuffle(unit: int, mask: Sequence[int], *registers: Node) -> Node:
    graph, type = registers[0].graph, Type(8 * unit, len(mask))
    return graph.shuffle([graph.bitcast(register, type) for register in registers], mask)


def _make_bitwise(op: ops.Op, constant: Sequence[int], first: Node, *rest: Node) -> Node:
    return first.graph.apply(op, first, *(rest or [first.graph.const(first.type, constant)]))


@functools.cache
def planner(target: Target) -> Planner:
    return Planner(target)


class Planner:
    def __init__(self, target: Target) -> None:
        self.target, self.size = target, target.register
        self.zeros = Plan((ZERO,) * self.size)
        self._fixed = [(move, self._map_of(move)) for move in target.moves]
        self._logic = target.costs[ops.AND, 8]
        self.plan = functools.lru_cache(maxsize=4096)(self._plan)

    def _map_of(self, move: Fixed) -> Map:
        """Read from the move's definition, by moving numbered bytes."""
        graph, type = Graph(), Type(8, self.size)
        sources = [graph.variable(type, number) for number in range(move.sources)]
        numbered = np.arange(1, move.sources * self.size + 1).reshape(-1, 1, self.size)
        result = graph.bitcast(_make_fixed(move, *sources), type)
        (lanes,) = evaluate([result], dict(zip(sources, numbered, strict=True)))
        return tuple(byte - 1 if byte else ZERO for byte in lanes.bits[0].tolist())

    def _source(self, number: int) -> Plan:
        return Plan(tuple(range(number * self.size, (number + 1) * self.size)))

    def _sources(self, wanted: Map) -> list[int]:
        return sorted({byte // self.size for byte in wanted if byte >= 0})

    def _step(
        self, moved: Sequence[int], inputs: Sequence[Plan], make: Callable[..., Node], cost: Cost
    ) -> Plan:
        """The plan that moves the bytes of `inputs` as the map `moved` says."""
        joined = [byte for each in inputs for byte in each.map]
        made = tuple([ZERO if byte == ZERO else joined[byte] for byte in moved])
        weight = self.target.weight(cost) + sum(each.weight for each in inputs)
        return Plan(made, weight, tuple(inputs), make, cost)

    def _after(self, inputs: Sequence[Plan], wanted: Map) -> Plan | None:
        """One move that makes `wanted` from the results of `inputs`, wherever its bytes are."""
        places: dict[int, int] = {ANY: ANY}
        for place, byte in enumerate(itertools.chain(*(each.map for each in inputs))):
            places.setdefault(byte, place)
        places[ZERO] = ZERO
        if not places.keys() >= set(wanted):
            return None
        return self._one_move(tuple([places[byte] for byte in wanted]), inputs)

    def _plan(self, wanted: Map) -> Plan:
        sources = self._sources(wanted)
        if not sources:
            return self.zeros
        inputs = [self._source(number) for number in sources]
        if _satisfies(inputs[0].map, wanted):
            return inputs[0]
        plan = self._after(inputs, wanted) if len(inputs) <= 2 else None
        if plan is None:
            options = self._across_blocks if len(inputs) == 1 else self._merges
            plan = _cheapest(options(inputs, wanted))
        assert plan is not None and _satisfies(plan.map, wanted)
        return plan

    def _one_move(self, wanted: Map, inputs: Sequence[Plan]) -> Plan | None:
        """Here `wanted` numbers the bytes of `inputs`."""
        size = self.size
        if len(inputs) == 1 and _satisfies(range(size), wanted):
            return inputs[0]
        found = list(self._moves(wanted, inputs))
        if len(inputs) == 2:
            swapped = tuple([byte if byte < 0 else byte ^ size for byte in wanted])
            found += self._fixed_moves(swapped, inputs[::-1])
        elif ZERO in wanted:
            # Zeros may come from a register. For a fixed move, they come from wherever it looks.
            padded = [*inputs, self.zeros]
            found += self._fixed_moves(wanted, padded)
            from_zeros = [size + i if byte == ZERO else byte for i, byte in enumerate(wanted)]
            found += self._moves(tuple(from_zeros), padded)
        return _cheapest(found)

    def _fixed_moves(self, wanted: Map, inputs: Sequence[Plan]) -> Iterator[Plan]:
        zero_from = self.size if inputs[-1] is self.zeros else 2 * self.size
        for move, moved in self._fixed:
            made = (ZERO if byte >= zero_from else byte for byte in moved)
            if move.sources == len(inputs) and _satisfies(made, wanted):
                yield self._step(moved, inputs, functools.partial(_make_fixed, move), move.cost)

    def _moves(self, wanted: Map, inputs: Sequence[Plan]) -> Iterator[Plan]:
        size, target = self.size, self.target
        in_place = all(byte < 0 or byte % size == i for i, byte in enumerate(wanted))
        if in_place and len(inputs) == 1:
            kept = [ZERO if byte == ZERO else i for i, byte in enumerate(wanted)]
            mask = [0 if byte == ZERO else 255 for byte in kept]
            yield self._step(
                kept, inputs, functools.partial(_make_bitwise, ops.AND, mask), self._logic
            )
            return
        yield from self._fixed_moves(wanted, inputs)
        shuffles = dict(target.blends) if in_place else {}
        if target.any_shuffle:
            shuffles.setdefault(1, target.any_shuffle)
        for unit, cost in shuffles.items():
            lanes = self._in_units(wanted, unit)
            if lanes is not None and ZERO not in lanes:
                lanes = [i if lane == ANY else lane for i, lane in enumerate(lanes)]
                make = functools.partial(_make_shuffle, unit, lanes)
                yield self._step(_in_bytes(lanes, unit), inputs, make, cost)
        for permute in target.permutes:
            if permute.sources == len(inputs) and (plan := self._permute(permute, wanted, inputs)):
                yield plan

    def _in_units(self, wanted: Map, unit: int) -> list[int] | None:
        """The same map for lanes of `unit` bytes, if it moves them whole."""
        if unit == 1:
            return list(wanted)
        lanes = []
        for start in range(0, self.size, unit):
            group = enumerate(wanted[start : start + unit])
            starts = {ZERO * unit if byte == ZERO else byte - i for i, byte in group if byte != ANY}
            first = starts.pop() if starts else ANY * unit
            if starts or first % unit:
                return None
            lanes.append(first // unit)
        return lanes

    def _permute(self, permute: Permute, wanted: Map, inputs: Sequence[Plan]) -> Plan | None:
        lanes = self._in_units(wanted, permute.unit)
        if lanes is None or (permute.zero is None and ZERO in lanes):
            return None
        spare = permute.zero is not None
        lanes = [(ZERO if spare else i) if lane == ANY else lane for i, lane in enumerate(lanes)]
        reach = (permute.block or self.size * permute.sources) // permute.unit
        if any(lane != ZERO and lane // reach != i // reach for i, lane in enumerate(lanes)):
            return None
        indices = [permute.zero or 0 if lane == ZERO else lane % reach for lane in lanes]
        make = functools.partial(_make_permute, permute, indices)
        return self._step(_in_bytes(lanes, permute.unit), inputs, make, permute.instruction.cost)

    def _only(self, wanted: Map, keep: Callable[[int, int], bool], rest: int) -> Map:
        """`wanted` with `rest` in place of each moved byte that fails `keep(place, byte)`."""
        return tuple([b if b < 0 or keep(i, b) else rest for i, b in enumerate(wanted)])

    def _joined(self, wanted: Map, is_first: Callable[[int, int], bool]) -> Iterator[Plan | None]:
        """Ways to put two sets of bytes in place apart, and then to join them."""

        def halves(rest: int) -> list[Plan]:
            sets = (is_first, lambda place, byte: not is_first(place, byte))
            return [self.plan(self._only(wanted, keep, rest)) for keep in sets]

        first, second = halves(ANY)
        choice = [
            ANY if byte == ANY else i + self.size * (first.map[i] != byte)
            for i, byte in enumerate(wanted)
        ]
        yield self._one_move(tuple(choice), [first, second])
        first, second = halves(ZERO)
        pairs = zip(first.map, second.map, strict=True)
        made = tuple([a if b == ZERO else b if a == ZERO else ANY for a, b in pairs])
        weight = first.weight + second.weight + self.target.weight(self._logic)
        make = functools.partial(_make_bitwise, ops.OR, ())
        yield Plan(made, weight, (first, second), make, self._logic)

    def _merges(self, inputs: Sequence[Plan], wanted: Map) -> Iterator[Plan | None]:
        """Ways to take bytes from several sources."""
        size = self.size
        boundary = inputs[(len(inputs) + 1) // 2].map[0]
        yield from self._joined(wanted, lambda place, byte: byte < boundary)
        if len(inputs) > 2:
            last = inputs[-1]
            rest = self.plan(self._only(wanted, lambda place, byte: byte < last.map[0], ANY))
            yield self._after([rest, last], wanted)
        # First bring all the bytes into one register, in any order.
        gathered = [
            self._step(moved, inputs, functools.partial(_make_fixed, move), move.cost)
            for move, moved in self._fixed
            if move.sources == len(inputs)
        ]
        moved = {byte for byte in wanted if byte >= 0}
        unmoved = {byte % size: byte for byte in moved}
        if len(unmoved) == len(moved):
            in_place = tuple([unmoved.get(place, ANY) for place in range(size)])
            gathered += [] if _satisfies(wanted, in_place) else [self.plan(in_place)]
        for plan in gathered:
            if moved.issubset(plan.map):
                yield self._after([plan], wanted)
                yield from self._across_blocks([plan], wanted, last_resort=False)

    def _across_blocks(
        self, inputs: Sequence[Plan], wanted: Map, last_resort: bool = True
    ) -> Iterator[Plan | None]:
        """Ways to move one source's bytes where only wider lanes can leave their block."""
        size, block, (source,) = self.size, self.target.block, inputs
        unit = min((p.unit for p in self.target.permutes if not p.block), default=block)
        places = {byte: place for place, byte in enumerate(source.map)}
        local = [byte if byte < 0 else places[byte] for byte in wanted]

        # Fetch the lanes that each block needs, and then arrange its bytes.
        needs = [
            sorted({byte // unit for byte in local[start : start + block] if byte >= 0})
            for start in range(0, size, block)
        ]
        room = block // unit
        if max(map(len, needs)) <= room:
            lanes = [lane for need in needs for lane in (need + [ANY] * room)[:room]]
            if fetched := self._one_move(tuple(_in_bytes(lanes, unit)), inputs):
                arranged = [
                    byte
                    if byte < 0
                    else i - i % block + needs[i // block].index(byte // unit) * unit + byte % unit
                    for i, byte in enumerate(local)
                ]
                yield self._one_move(tuple(arranged), [fetched])

        # Arrange each finished lane in the block that has its bytes, and then send it home.
        made: list[list[int]] = [[] for _ in needs]
        homes = []
        for start in range(0, size, unit):
            lane = local[start : start + unit]
            origins = {byte // block for byte in lane if byte >= 0} or {start // block}
            origin = origins.pop()
            if origins or len(made[origin]) == block:
                break
            homes.append((origin * block + len(made[origin])) // unit)
            made[origin] += lane
        else:
            arranged = [byte for each in made for byte in each]
            if staged := self._one_move(tuple(arranged), inputs):
                yield self._one_move(tuple(_in_bytes(homes, unit)), [staged])

        if last_resort:
            # Bytes that travel equally far fit in one fetch.
            def distance(place: int, byte: int) -> int:
                return (places[byte] // block - place // block) % (size // block)

            distances = {distance(i, byte) for i, byte in enumerate(wanted) if byte >= 0}
            if len(distances) > 1:
                yield from self._joined(wanted, lambda i, b: distance(i, b) == min(distances))


def _in_bytes(lanes: Iterable[int], unit: int) -> list[int]:
    return [lane if lane < 0 else lane * unit + i for lane in lanes for i in range(unit)]

"""Finds the cheapest single instruction that moves the bytes of a few registers as wanted.

A *map* says for each byte of a register where it comes from: `source * size + byte`, `ZERO`, or,
in a wanted map, `ANY`.
"""

from __future__ import annotations

import array
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph, Node
from lanefold.ir.instruction import Cost
from lanefold.ir.terms import Value, Variable, build
from lanefold.ir.types import Type, u8
from lanefold.select import networks
from lanefold.select.tables import Fixed, Networks, Permute
from lanefold.select.target import Target

ANY, ZERO = -1, -2
Map: TypeAlias = tuple[int, ...]

_A_PASS = 1.25  # Its controls hold a register, which those of a fixed move do not.


class Move(NamedTuple):
    """`make` builds it from the `operands`, which number the sources or are `ZERO`. Its `map`
    numbers the bytes of those operands."""

    map: Map
    operands: tuple[int, ...]
    make: Callable[..., Node]
    cost: Cost


def satisfies(made: Iterable[int], wanted: Map) -> bool:
    return all(want in (ANY, byte) for byte, want in zip(made, wanted, strict=True))


def in_bytes(lanes: Iterable[int], unit: int) -> Map:
    return tuple([lane if lane < 0 else lane * unit + i for lane in lanes for i in range(unit)])


def _in_lanes(wanted: Map, unit: int) -> Sequence[int] | None:
    """The same map for lanes of `unit` bytes, if it moves them whole."""
    if unit == 1:
        return wanted
    lanes = []
    for start in range(0, len(wanted), unit):
        group = enumerate(wanted[start : start + unit])
        starts = {ZERO * unit if byte == ZERO else byte - i for i, byte in group if byte != ANY}
        first = starts.pop() if starts else ANY * unit
        if starts or first % unit:
            return None
        lanes.append(first // unit)
    return lanes


def _packed(bytes_: Iterable[int]) -> int:
    return int.from_bytes(array.array("h", bytes_).tobytes())


def apply_permute(permute: Permute, indices: Node, *tables: Node) -> Node:
    operands = list(tables)
    operands.insert(permute.index_operand, indices)
    type = Type(8 * permute.unit, indices.type.lanes * indices.type.bytes // permute.unit)
    return permute.instruction.node(*(indices.graph.bitcast(each, type) for each in operands))


def _make_fixed(move: Fixed, *registers: Node) -> Node:
    names = [Variable(str(number)) for number in range(move.sources)]
    values = {name: Value(node, u8) for name, node in zip(names, registers, strict=True)}
    return build(move.term(*names), values).node


def _make_permute(permute: Permute, indices: Sequence[int], *tables: Node) -> Node:
    control = tables[0].graph.const(Type(8 * permute.unit, len(indices)), indices)
    return apply_permute(permute, control, *tables)


def _make_cleared(unit: int, kept: Sequence[int], move: Move, *registers: Node) -> Node:
    graph, type = registers[0].graph, Type(8 * unit, len(kept))
    moved = graph.bitcast(move.make(*registers), type)
    return graph.apply(
        ops.SELECT, graph.const(Type(1, len(kept)), kept), moved, graph.const(type, 0)
    )


def _make_shuffle(unit: int, mask: Sequence[int], *registers: Node) -> Node:
    graph, type = registers[0].graph, Type(8 * unit, len(mask))
    return graph.shuffle([graph.bitcast(register, type) for register in registers], mask)


def _make_choice(unit: int, mask: Sequence[int], *registers: Node) -> Node:
    """A blend whose mask LLVM keeps in a register, as it does not that of a shuffle."""
    graph, lanes = registers[0].graph, len(mask)
    is_first = graph.const(Type(1, lanes), [int(lane < lanes) for lane in mask])
    return graph.apply(
        ops.SELECT, is_first, *(graph.bitcast(r, Type(8 * unit, lanes)) for r in registers)
    )


def _make_mask(mask: Sequence[int], register: Node) -> Node:
    return register.graph.apply(ops.AND, register, register.graph.const(register.type, mask))


def _make_routed(
    instructions: Networks, passes: Sequence[networks.Pass], wanted: Map, register: Node
) -> Node:
    for is_falling, controls in passes:
        instruction = instructions.falling if is_falling else instructions.rising
        register = instruction.node(register, register.graph.const(register.type, controls))
    return (
        _make_mask([0 if byte == ZERO else 255 for byte in wanted], register)
        if ZERO in wanted
        else register
    )


class Moves:
    def __init__(self, target: Target) -> None:
        self.target, self.size = target, target.register
        self.logic = target.costs[ops.AND, 8]
        self.fixed = [self._read(move) for move in target.moves]
        # Each fixed move with each choice of operands, and the map that it then makes.
        self._patterns = [
            (_packed(self._seen_from_sources(move.map, operands)), move._replace(operands=operands))
            for move in self.fixed
            for operands in (
                [(0,)] if move.operands == (0,) else [(0, 1), (1, 0), (0, ZERO), (ZERO, 0)]
            )
        ]
        self._permutes = sorted(target.permutes, key=lambda p: target.weight(p.instruction.cost))
        self.find = functools.lru_cache(maxsize=8192)(self._find)

    def _read(self, move: Fixed) -> Move:
        """Its map comes from its definition, by moving numbered bytes."""
        graph, type = Graph(), Type(8, self.size)
        sources = [graph.variable(type, number) for number in range(move.sources)]
        # The first case numbers each byte's source, and the second its place there, both from 1.
        numbered = {
            s: [[n + 1] * self.size, range(1, self.size + 1)] for n, s in enumerate(sources)
        }
        (lanes,) = evaluate([graph.bitcast(_make_fixed(move, *sources), type)], numbered)
        pairs = zip(*lanes.bits.tolist(), strict=True)
        moved = tuple((n - 1) * self.size + place - 1 if n else ZERO for n, place in pairs)
        return Move(moved, (0, 1)[: move.sources], functools.partial(_make_fixed, move), move.cost)

    def _seen_from_sources(self, moved: Map, operands: Sequence[int]) -> Iterator[int]:
        for byte in moved:
            source = ZERO if byte == ZERO else operands[byte // self.size]
            yield ZERO if source == ZERO else source * self.size + byte % self.size

    def _find(self, wanted: Map) -> Move | None:
        """Among equals a fixed move is best, since it needs no register of indices."""
        operands = tuple(range(1 + max(*wanted, 0) // self.size))
        if len(operands) > 2:
            return next(self._permuted(wanted, operands), None)
        found = [*self._fixed(wanted), *self._general(wanted, operands)]
        if not found and ZERO in wanted and self.target.mask_pin:
            found += self._cleared(wanted)
        if not found and ZERO in wanted and max(wanted) < self.size:
            from_zeros = [self.size + i if byte == ZERO else byte for i, byte in enumerate(wanted)]
            found += self._general(tuple(from_zeros), (0, ZERO))
        return min(found, key=lambda move: self.target.weight(move.cost), default=None)

    def _cleared(self, wanted: Map) -> Iterator[Move]:
        """A permute under a mask."""
        operands = (0, 1)[: 1 + (max(wanted) >= self.size)]
        moved = tuple([ANY if byte == ZERO else byte for byte in wanted])
        for permute in self._permutes:
            lanes = permute.sources == len(operands) and _in_lanes(wanted, permute.unit)
            if lanes and (move := self._permute(permute, moved, operands)):
                kept = [int(lane != ZERO) for lane in lanes]
                made = [b if kept[i // permute.unit] else ZERO for i, b in enumerate(move.map)]
                make = functools.partial(_make_cleared, permute.unit, kept, move)
                yield move._replace(map=tuple(made), make=make)
                return

    def _fixed(self, wanted: Map) -> Iterator[Move]:
        target, matters = _packed(wanted), _packed([-(byte != ANY) for byte in wanted])
        count = 1 + (max(wanted) >= self.size)
        for made, move in self._patterns:
            if not (made ^ target) & matters and max(move.operands) < count:
                yield move

    def _general(self, wanted: Map, operands: tuple[int, ...]) -> Iterator[Move]:
        size, target = self.size, self.target
        in_place = all(byte < 0 or byte % size == i for i, byte in enumerate(wanted))
        if in_place and len(operands) == 1:
            kept = tuple([ZERO if byte == ZERO else i for i, byte in enumerate(wanted)])
            mask = [0 if byte == ZERO else 255 for byte in kept]
            yield Move(kept, operands, functools.partial(_make_mask, mask), self.logic)
            return
        shuffles = dict(target.blends) if in_place else {}
        if target.any_shuffle:
            shuffles.setdefault(1, target.any_shuffle)
        if target.networks and len(operands) == 1:
            passes, cost = networks.route(wanted), target.networks.falling.cost
            make = functools.partial(_make_routed, target.networks, passes, wanted)
            yield Move(
                wanted,
                operands,
                make,
                cost._replace(slots=_A_PASS * len(passes) + (ZERO in wanted)),
            )
        for unit, cost in shuffles.items() if ZERO not in wanted else ():
            if lanes := _in_lanes(wanted, unit):
                lanes = [i if lane == ANY else lane for i, lane in enumerate(lanes)]
                make = functools.partial(
                    _make_choice if target.networks else _make_shuffle, unit, lanes
                )
                yield Move(in_bytes(lanes, unit), operands, make, cost)
        yield from self._permuted(wanted, operands)

    def _permuted(self, wanted: Map, operands: tuple[int, ...]) -> Iterator[Move]:
        for permute in self._permutes:
            is_able = permute.sources == len(operands) and (permute.zero or ZERO not in wanted)
            if is_able and (move := self._permute(permute, wanted, operands)):
                yield move
                return

    def _permute(self, permute: Permute, wanted: Map, operands: tuple[int, ...]) -> Move | None:
        lanes = _in_lanes(wanted, permute.unit)
        reach = (permute.block or self.size * permute.sources) // permute.unit
        if not lanes or any(at >= 0 and at // reach != i // reach for i, at in enumerate(lanes)):
            return None
        zero = permute.zero
        lanes = [(ZERO if zero else i) if lane == ANY else lane for i, lane in enumerate(lanes)]
        indices = [zero if zero and lane == ZERO else lane % reach for lane in lanes]
        make = functools.partial(_make_permute, permute, indices)
        return Move(in_bytes(lanes, permute.unit), operands, make, permute.instruction.cost)

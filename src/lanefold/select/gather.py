"""Fills a register with any bytes of other registers and of memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeAlias

from lanefold.ir.graph import Node, walk
from lanefold.ir.types import Type
from lanefold.select.machine import Machine, unwrapped
from lanefold.select.moves import ANY, ZERO, Map
from lanefold.select.routes import Route, router
from lanefold.select.stages import at_row
from lanefold.select.step import Stream

BYTE = Type(8)
_UNITS = (1, 2, 4, 8)


class Line(NamedTuple):
    """A row of a stream."""

    stream: Stream
    row: int


# A register or a line of memory, and the number of a byte in it. The two bytes that no holder
# has are zero, and one that may be anything.
Byte: TypeAlias = tuple[Node | Line | None, int]
ZERO_BYTE: Byte = (None, ZERO)
ANY_BYTE: Byte = (None, ANY)


class Gatherer:
    """`paid` holds the registers that the step computes anyway, and that cost nothing to reuse."""

    def __init__(self, machine: Machine, positions: int) -> None:
        self.machine, self.positions, self.size = machine, positions, machine.size
        self.router = router(machine.target)
        self.paid: set[Node] = set()
        self.spent: Counter[str] = Counter()
        self.made: dict[tuple[Byte, ...], Node] = {}
        self._loaded: dict[Stream, list[int]] = {}

    def keep(self, registers: Sequence[Node]) -> None:
        """Records that the step computes these."""
        self.spent += self.machine.usage(registers, self.paid)
        self.paid.update(list(walk(registers, self.paid)))

    def cheapest(self, options: Sequence[Sequence[Node]]) -> Sequence[Node]:
        """The list of registers that adds least to the step; the first, among equals."""
        if len(options) == 1:
            return options[0]
        machine = self.machine
        return min(options, key=lambda option: machine.cycles(machine.usage(option, self.paid)))

    def gather(self, wanted: Sequence[Byte], element: Type) -> Node:
        key, size = tuple(wanted), self.size
        if len(key) > size:
            words = [self.gather(key[at : at + size], BYTE) for at in range(0, len(key), size)]
            return self.machine.paired(words, element)
        register = self.made.get(key) or self.made.setdefault(key, self._gather(wanted))
        return self.machine.cast(register, element)

    def _gather(self, wanted: Sequence[Byte]) -> Node:
        lines = [holder for holder in dict(wanted) if isinstance(holder, Line)]
        if not lines:
            return self._from_registers(wanted)
        if self.machine.target.takes_elements:
            return self._from_registers([self._in_element(byte) for byte in wanted])
        options = []
        parted = [partial(self._parted, *each) for each in self.structures(lines[0].stream)]
        strategies: list[Callable[[Sequence[Byte], Line], list[Byte] | None]] = [*parted]
        for strategy in (*strategies, self._whole_windows, self._short_window, self._block_windows):
            placed: Sequence[Byte] | None = wanted
            for line in lines:
                placed = placed and strategy(placed, line)
            if placed:
                options.append([self._from_registers(placed)])
                slots = self.machine.usage(options[-1], self.paid)
                if slots.total() - slots["load"] <= (strategy not in parted):
                    break
        return self.cheapest(options)[0]

    def structures(self, stream: Stream) -> list[tuple[int, int]]:
        """The ways to see a stream as pixels of so many channels, each of so many bytes."""
        pitch, found = abs(stream.pitch), []
        for ways in self.machine.target.structures[::-1]:
            units = dict.fromkeys([stream.size, pitch // ways])
            fitting = (
                u for u in units if u in _UNITS and u >= stream.size and pitch % (ways * u) == 0
            )
            found += [(ways, unit) for unit in fitting if pitch]
        return found

    def _parted(
        self, ways: int, unit: int, wanted: Sequence[Byte], line: Line
    ) -> list[Byte] | None:
        """From loads that part the channels. A register that takes some of a load's pixels finds
        the same load as those that take the others."""
        (low, high), pitch, size = line.stream.hull(self.positions), ways * unit, ways * self.size
        if high - low < size or (ways, unit) not in self.structures(line.stream):
            return None
        bytes = sorted({byte for holder, byte in wanted if holder == line})
        first, last = ((byte - low) // pitch for byte in (bytes[0], bytes[-1]))
        span = 1 << (last - first).bit_length()
        origin = low + (first - first // span * span % (self.size // unit)) * pitch
        found: dict[int, Byte] = {}
        for start, covered in groupby(bytes, lambda byte: byte - (byte - origin) % size):
            start = min(start, high - size)
            channels = self.machine.channels(*line, start, ways, unit)
            for byte in covered:
                pixel, rest = divmod(byte - start, pitch)
                found[byte] = channels[rest // unit], pixel * unit + rest % unit
        return [found[byte[1]] if byte[0] == line else byte for byte in wanted]

    def _in_element(self, byte: Byte) -> Byte:
        """The same byte, in a load of its element alone."""
        line, number = byte
        if not isinstance(line, Line):
            return byte
        machine, size = self.machine, min(line.stream.size, self.size)
        loaded = machine.load(*line, number - number % size, size)
        return (machine.extended(loaded) if size < self.size else loaded), number % size

    def _from_registers(self, wanted: Sequence[Byte]) -> Node:
        holders = [holder for holder in dict(wanted) if isinstance(holder, Node)]
        starts: dict[object, int] = {h: number * self.size for number, h in enumerate(holders)}
        starts[None] = 0
        route = self.router.route(tuple([starts[holder] + byte for holder, byte in wanted]))
        return self._follow(route, holders)

    def _follow(self, route: Route, holders: Sequence[Node]) -> Node:
        machine = self.machine
        if route.move is None:
            first = route.map[0]
            return machine.const(BYTE, 0) if first == ZERO else holders[first // self.size]
        inputs = [machine.cast(self._follow(each, holders), BYTE) for each in route.inputs]
        args, top = machine.lifted(inputs)
        result = route.move.make(*args)
        machine.charge(result, {*args, *(unwrapped(arg)[0] for arg in args)}, route.move.cost)
        if machine.target.packing and _is_field(route.map):
            machine.fields.add(unwrapped(result)[0])
        return at_row(result, top)

    def _starts(self, wanted: Sequence[Byte], line: Line, size: int) -> list[int] | None:
        """Where windows of `size` bytes that cover the wanted bytes of a line start."""
        low, high = line.stream.hull(self.positions)
        places = [(byte, place) for place, (holder, byte) in enumerate(wanted) if holder == line]
        if not places:
            return []
        (first, place), last = min(places), max(places)[0]
        if high - low < size:
            return None
        # One window that needs no move is best, and then one that others will want too.
        exact = first - place
        in_place = all(byte - place == exact for byte, place in places)
        grid = first - (first - low) % size
        nearly = first - (first - low) % line.stream.size - place % line.stream.size
        singles = [exact] * in_place + self._loaded.get(line.stream, []) + [grid, nearly, first]
        if self.machine.target.packing:
            # A load is dearer than a move, unless those of neighbouring steps merge into one.
            merges = abs(line.stream.pitch) * self.positions == size
            is_free = in_place and merges and len(places) > 1 and ZERO_BYTE not in wanted
            singles = [exact] * is_free + [grid, grid + size]
        for start in singles:
            start = max(low, min(start, high - size))
            if start <= first and last < start + size:
                return [start]
        covering = {byte - (byte - low) % size for byte, _ in places}
        return [min(start, high - size) for start in sorted(covering)]

    def _whole_windows(self, wanted: Sequence[Byte], line: Line) -> list[Byte] | None:
        starts = self._starts(wanted, line, self.size)
        if starts is None:
            return None
        loaded = self._loaded.setdefault(line.stream, [])
        loaded += [start for start in starts if start not in loaded]
        windows = [self.machine.load(*line, start, self.size) for start in starts]
        return list(_relocated(wanted, line, starts, windows, self.size))

    def _short_window(self, wanted: Sequence[Byte], line: Line) -> list[Byte] | None:
        """A load of part of a register, which brings the bytes to its low end."""
        bytes = [byte for holder, byte in wanted if holder == line]
        start, size = min(bytes), 1 << (max(bytes) - min(bytes)).bit_length()
        if (
            self.machine.target.align
            or self.machine.target.packing
            or not 2 <= size < self.size
            or start + size > line.stream.hull(self.positions)[1]
        ):
            return None
        window = self.machine.padded(self.machine.load(*line, start, size))
        return list(_relocated(wanted, line, [start], [window], size))

    def _block_windows(self, wanted: Sequence[Byte], line: Line) -> list[Byte] | None:
        """Registers that are loaded block by block, so that no byte need leave its block."""
        block, machine = self.machine.target.block, self.machine
        if block == self.size:
            return None
        parts = [wanted[start : start + block] for start in range(0, self.size, block)]
        starts = [self._starts(part, line, block) for part in parts]
        spare = next(filter(None, starts), [0])[0]
        count = max(len(each or ()) for each in starts)
        padded = [[*(each or ()), *[spare] * count][:count] for each in starts]
        windows = [
            machine.concatenate([machine.load(*line, start, block) for start in column])
            for column in zip(*padded, strict=True)
        ]
        placed: list[Byte] = []
        for number, (part, own) in enumerate(zip(parts, padded, strict=True)):
            placed += _relocated(part, line, own, windows, block, number * block)
        return placed


def _is_field(moved: Map) -> bool:
    size = len(moved) - moved.count(ZERO)
    is_aligned = size in (1, 2) and moved[0] % size == 0
    return is_aligned and moved[:size] == tuple(range(moved[0], moved[0] + size))


def _relocated(
    wanted: Sequence[Byte],
    line: Line,
    starts: Sequence[int],
    windows: Sequence[Node],
    size: int,
    offset: int = 0,
) -> Iterator[Byte]:
    """`wanted`, with the bytes of `line` taken from windows that hold `size` bytes at `offset`."""
    found: dict[int, Byte] = {}
    for start, window in zip(starts[::-1], windows[::-1], strict=True):
        found.update({start + i: (window, offset + i) for i in range(size)})
    return (found[byte[1]] if byte[0] == line else byte for byte in wanted)

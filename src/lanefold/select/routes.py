"""Plans the cheapest moves that bring bytes of any number of registers into a wanted order.

Each route carries the map that it really makes, and that is checked against the wanted one.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.select.moves import ANY, ZERO, Map, Move, Moves, in_bytes, satisfies
from lanefold.select.target import Target

_MOST_SOURCES_TO_SEARCH = 4  # The search is exponential, so more take the first route found.

Subset = Callable[[int, int], bool]  # Of a map, by each byte's place and origin.


class Route(NamedTuple):
    """A move of the results of `inputs`; with no move, a source as it is, or zeros."""

    map: Map
    move: Move | None = None
    inputs: tuple[Route, ...] = ()
    weight: float = 0.0
    length: int = 0


def _only(wanted: Map, keep: Subset, rest: int) -> Map:
    """`wanted`, with `rest` in place of each moved byte that is not kept."""
    return tuple([byte if byte < 0 or keep(i, byte) else rest for i, byte in enumerate(wanted)])


def _make_or(first: Node, second: Node) -> Node:
    return first.graph.apply(ops.OR, first, second)


@functools.cache
def router(target: Target) -> Router:
    return Router(target)


class Router:
    def __init__(self, target: Target) -> None:
        self.target, self.size, self.moves = target, target.register, Moves(target)
        self.zeros = Route((ZERO,) * self.size)
        # The narrowest lanes that can leave their block.
        self.unit = min((p.unit for p in target.permutes if not p.block), default=target.block)
        self._most_sources = max([2, *(each.sources for each in target.permutes)])
        self._of_one = self._shifts if target.packing else self._across_blocks
        self.route = functools.lru_cache(maxsize=1 << 14)(self._route)

    def _route(self, wanted: Map) -> Route:
        size = self.size
        numbers = sorted({byte // size for byte in wanted if byte >= 0})
        if numbers != [*range(len(numbers))]:  # Other sources may have had the same route.
            places = {number: place * size for place, number in enumerate(numbers)}
            dense = [b if b < 0 else places[b // size] + b % size for b in wanted]
            return self._renumbered(self.route(tuple(dense)), numbers)
        sources = [Route(tuple(range(n * size, (n + 1) * size))) for n in numbers]
        if not sources:
            return self.zeros
        best = self._after(sources, wanted) if len(sources) <= self._most_sources else None
        if best is None:
            # No route is shorter than this, so the search may stop at the first that is as short.
            shortest = max(len(sources) - 1, 2) + (len(sources) > 2 and ZERO in wanted)
            search = self._merges if len(sources) > 1 else self._of_one
            for route in filter(None, search(sources, wanted)):
                best = route if best is None or route.weight < best.weight else best
                if best.length <= shortest or len(sources) > _MOST_SOURCES_TO_SEARCH:
                    break
            if best and self.target.moves_bytes_in_blocks and len(sources) in (2, 4):
                shared = self._in_pairs(sources, wanted) if len(sources) == 4 else None
                shared = shared or self._transposed(sources, wanted)
                best = shared if shared and shared.length <= best.length else best
        assert best is not None
        assert satisfies(best.map, wanted)
        return best

    def _renumbered(self, route: Route, numbers: Sequence[int]) -> Route:
        size = self.size
        made = tuple([b if b < 0 else numbers[b // size] * size + b % size for b in route.map])
        inputs = tuple(self._renumbered(each, numbers) for each in route.inputs)
        return route._replace(map=made, inputs=inputs)

    def _apply(self, move: Move, sources: Sequence[Route]) -> Route:
        inputs = tuple(self.zeros if each == ZERO else sources[each] for each in move.operands)
        joined = [byte for each in inputs for byte in each.map]
        made = tuple([ZERO if byte == ZERO else joined[byte] for byte in move.map])
        return self._then(made, move, inputs)

    def _then(self, made: Map, move: Move, inputs: tuple[Route, ...]) -> Route:
        weight = self.target.weight(move.cost) + sum(each.weight for each in inputs)
        return Route(made, move, inputs, weight, 1 + sum(each.length for each in inputs))

    def _moved(self, sources: Sequence[Route], local: Sequence[int]) -> Route | None:
        """At most one move, for a map that numbers the bytes of `sources`."""
        if satisfies(range(self.size), tuple(local)):
            return sources[0]
        move = self.moves.find(tuple(local))
        return move and self._apply(move, sources)

    def _after(self, sources: Sequence[Route], wanted: Map) -> Route | None:
        """At most one move that makes `wanted` from `sources`, wherever its bytes are in them."""
        places = {byte: i for i, byte in enumerate(itertools.chain(*(s.map for s in sources)))}
        places |= {ANY: ANY, ZERO: ZERO}
        return self._moved(sources, [places[byte] for byte in wanted])

    def _joined(self, wanted: Map, is_first: Subset) -> Iterator[Route | None]:
        """Ways to put two sets of bytes in place apart, and then to join them."""

        def halves(rest: int) -> tuple[Route, ...]:
            sets = (is_first, lambda place, byte: not is_first(place, byte))
            return tuple(self.route(_only(wanted, keep, rest)) for keep in sets)

        first, second = halves(ANY)
        sides = [
            ANY if byte == ANY else i + self.size * (first.map[i] != byte)
            for i, byte in enumerate(wanted)
        ]
        yield self._moved([first, second], sides)
        first, second = halves(ZERO)
        pairs = zip(first.map, second.map, strict=True)
        made = tuple([a if b == ZERO else b if a == ZERO else ANY for a, b in pairs])
        yield self._then(made, Move(made, (0, 1), _make_or, self.moves.logic), (first, second))

    def _transposed(self, sources: Sequence[Route], wanted: Map) -> Route | None:
        """One of as many interleaved channels as there are sources. Each block is sorted by
        channel and the sources are then interleaved, so other channels share most of the moves."""
        ways, block = len(sources), self.target.block
        needed = {byte for byte in wanted if byte != ANY}
        unit = next((u for u in (1, 2, 4) if len({b // u % ways for b in needed}) == 1), None)
        is_local = all(b < 0 or b % self.size // block == i // block for i, b in enumerate(wanted))
        if not unit or not is_local or ZERO in needed:
            return None
        order = sorted(range(self.size), key=lambda byte: (byte // block, byte // unit % ways))
        parts = [route for each in sources if (route := self._moved([each], order))]
        return self._after(parts, wanted) if ways == 2 else self._in_pairs(parts, wanted)

    def _in_pairs(self, parts: Sequence[Route], wanted: Map) -> Route | None:
        """Four registers, joined two by two by the same fixed move."""
        needed = {byte for byte in wanted if byte >= 0}
        for move in (each for each in self.moves.fixed if len(each.operands) == 2):
            pairs = [self._apply(move, parts[:2]), self._apply(move, parts[2:])]
            if needed <= {*pairs[0].map, *pairs[1].map} and (route := self._after(pairs, wanted)):
                return route
        return None

    def _merges(self, sources: Sequence[Route], wanted: Map) -> Iterator[Route | None]:
        """Ways to take bytes from several sources."""
        if ZERO in wanted and self.target.has_universal_permute:
            yield self._masked(wanted)
        if len(sources) == 3 and self.target.has_universal_permute:
            last = sources[-1]
            two = self.route(_only(wanted, lambda place, byte: byte < last.map[0], ANY))
            yield self._after([two, last], wanted)
        yield self._arrange_and_send(wanted, self.route)
        boundary = sources[(len(sources) + 1) // 2].map[0]
        yield from self._joined(wanted, lambda place, byte: byte < boundary)

        # Or first bring all the bytes into one register, in any order.
        needed = {byte for byte in wanted if byte >= 0}
        firsts = [
            self._apply(m, sources) for m in self.moves.fixed if len(m.operands) == len(sources)
        ]
        unmoved = {byte % self.size: byte for byte in needed}
        in_place = tuple([unmoved.get(place, ANY) for place in range(self.size)])
        if len(unmoved) == len(needed) and not satisfies(wanted, in_place):
            firsts.append(self.route(in_place))
        for first in firsts:
            if needed.issubset(first.map):
                yield self._after([first], wanted)
                yield from self._two_steps(first, wanted)

    def _shifts(self, sources: Sequence[Route], wanted: Map) -> Iterator[Route | None]:
        """Ways to move a word's bytes with no permute: a shift and a mask for each distance."""
        distances = {place - byte for place, byte in enumerate(wanted) if byte >= 0}
        if len(distances) > 1:
            yield from self._joined(wanted, lambda place, byte: place - byte == min(distances))
        else:
            yield self._masked(wanted)

    def _masked(self, wanted: Map) -> Route | None:
        moved = self.route(tuple([ANY if byte == ZERO else byte for byte in wanted]))
        return self._moved([moved], [byte if byte < 0 else i for i, byte in enumerate(wanted)])

    def _across_blocks(self, sources: Sequence[Route], wanted: Map) -> Iterator[Route | None]:
        """Ways to move one source's bytes where only wider lanes can leave their block."""
        yield from self._two_steps(sources[0], wanted)
        block, blocks = self.target.block, self.size // self.target.block

        def distance(place: int, byte: int) -> int:
            return (byte // block - place // block) % blocks

        # Bytes that travel equally far always fit in one fetch.
        distances = {distance(i, byte) for i, byte in enumerate(wanted) if byte >= 0}
        if len(distances) > 1:
            yield from self._joined(wanted, lambda i, byte: distance(i, byte) == min(distances))

    def _two_steps(self, source: Route, wanted: Map) -> Iterator[Route | None]:
        """A move of wide lanes between blocks and a move of bytes within them, in either order."""
        places = {byte: place for place, byte in enumerate(source.map)}
        local = tuple([byte if byte < 0 else places[byte] for byte in wanted])
        yield self._fetch_and_arrange(source, local)
        yield self._arrange_and_send(local, lambda arranged: self._moved([source], arranged))

    def _fetch_and_arrange(self, source: Route, local: Map) -> Route | None:
        block, unit, lanes, arranged = self.target.block, self.unit, list[int](), list[int]()
        for start in range(0, self.size, block):
            bytes = local[start : start + block]
            needs = sorted({byte // unit for byte in bytes if byte >= 0})
            if len(needs) * unit > block:
                return None
            lanes += needs + [ANY] * (block // unit - len(needs))
            arranged += [
                b if b < 0 else start + needs.index(b // unit) * unit + b % unit for b in bytes
            ]
        fetched = self._moved([source], in_bytes(lanes, unit))
        return fetched and self._moved([fetched], arranged)

    def _arrange_and_send(
        self, wanted: Map, arrange: Callable[[Map], Route | None]
    ) -> Route | None:
        size, block, unit, homes = self.size, self.target.block, self.unit, list[int]()
        made: list[list[int]] = [[] for _ in range(size // block)]
        for start in range(0, size, unit):
            lane = wanted[start : start + unit]
            origin, *others = {b % size // block for b in lane if b >= 0} or {start // block}
            if others or len(made[origin]) == block:
                return None
            homes.append((origin * block + len(made[origin])) // unit)
            made[origin] += lane
        arranged = homes != sorted(homes) and arrange(tuple(itertools.chain(*made)))
        return self._moved([arranged], in_bytes(homes, unit)) if arranged else None

"""Builds a word from bits that are anywhere, by shifts and masks or by permuting bytes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node
from lanefold.ir.instruction import Instruction
from lanefold.ir.types import Type
from lanefold.words.origins import Bit, Origins, Tracer, extended, size_of
from lanefold.words.scalars import joined
from lanefold.words.table import WORD, BytePermute

I32, BYTES = Type(WORD), Type(8, 4)
_MOST_WORDS, _MOST_DEPTH = 8, 4
_PERMUTED_AND_SHIFTED = 4  # A permute and its indices, a shift and a mask.
_BITWISE = (ops.AND, ops.OR, ops.XOR)


class Place(NamedTuple):
    """One word of a node."""

    source: Node
    number: int

    @staticmethod
    def of(bit: Bit) -> Place:
        return Place(bit.source, bit.number // WORD)


def has_narrow_lanes(type: Type) -> bool:
    return type.lanes > 1 and type.bits < WORD


def _frozen(node: Node) -> Node:
    return node if node.op in (ops.FREEZE, ops.CONST) else node.graph.apply(ops.FREEZE, node)


class Gatherer:
    """One poison lane poisons a whole word. So lanes that share a word are frozen before they are
    read as one, and so is every source of a word that will be `shared` by lanes."""

    def __init__(self, graph: Graph, trace: Tracer, permute: BytePermute | None) -> None:
        self._graph, self._trace, self._permute = graph, trace, permute

    def proposals(self, node: Node) -> Iterator[Node]:
        """The node, made afresh from the sources of its bits."""
        size, graph, type = size_of(node), self._graph, node.type
        if size > _MOST_WORDS * WORD or (size > WORD and size % WORD) or type.bits == 1:
            return
        if self._trace.is_source(node) and not self._is_bitwise(node):
            return
        bits = self._trace(node)
        # LLVM does well with fields, shifts and masks, and knows more of their bits than of ours.
        if not has_narrow_lanes(type) and (type.lanes > 1 or _is_field(bits)):
            return
        words = [
            self.word(bits[at : at + WORD], shared=type.lanes > 1) for at in range(0, size, WORD)
        ]
        if (type.lanes > 1 and type.bits < 16) or any(
            word.op is ops.BITCAST and isinstance(word.args[0].op, Instruction) for word in words
        ):
            yield graph.bitcast(graph.resize(joined(words), min(size, WORD)), type)

    def word(self, bits: Origins, *, shared: bool = False, depth: int = 0) -> Node:
        """An i32 that starts with these bits."""
        bits = [*bits, *[None] * (WORD - len(bits))]

        def read(place: Place) -> Node:
            return self._read(place, shared, depth)

        parts: dict[tuple[Place, int], int] = defaultdict(int)  # The mask for a source and shift.
        for at, bit in enumerate(bits):
            if isinstance(bit, Bit):
                parts[Place.of(bit), at - bit.number % WORD] |= 1 << at
        free, ones = _where(bits, None), _where(bits, 1)
        # What a shift does not clear by itself.
        spills = {
            (place, up): _shifted(_filled(place), up) & ~(mask | free | ones)
            for (place, up), mask in parts.items()
        }
        steps = len(parts) - 1 + bool(ones) + sum(bool(up) + bool(spills[p, up]) for p, up in parts)
        is_funnel = len(parts) == 2 and not ones and not any(spills.values())
        is_field = len(parts) == 1 and not ones and bits[0] != 0
        if steps > 1 and not (is_funnel or is_field) and (permuted := self._permuted(bits, read)):
            return permuted
        if steps > _PERMUTED_AND_SHIFTED and (permuted := self._permuted_and_shifted(bits, read)):
            return permuted
        graph, terms = self._graph, []
        for (place, up), mask in parts.items():
            term = _moved(read(place), up)
            if spills[place, up]:
                term = graph.apply(ops.AND, term, graph.const(I32, mask))
            terms.append(term)
        terms += [graph.const(I32, ones)] if ones or not terms else []
        return reduce(lambda a, b: graph.apply(ops.OR, a, b), terms)

    def _permuted(self, bits: Origins, read: Callable[[Place], Node]) -> Node | None:
        """Each permute after the first brings in one more word."""
        if not (permute := self._permute):
            return None
        picks: list[tuple[Place | None, int]] = []
        for start in range(0, WORD, 8):
            if (pick := _byte(bits[start : start + 8], permute)) is None:
                return None
            picks.append(pick)
        first, *others = dict.fromkeys(place for place, _ in picks if place)
        graph, indices = self._graph, [index for _, index in picks]
        word, ready = graph.bitcast(read(first), BYTES), {None, first}
        for place in others or [first]:
            # The high word's bytes are 4 further on, and its signs 2.
            mask = [
                index if its in ready else index + (4 if index < 4 else 2) if its == place else 0
                for (its, _), index in zip(picks, indices, strict=True)
            ]
            high = graph.bitcast(read(place), BYTES)
            word = permute.instruction.node(word, high, graph.const(BYTES, mask))
            ready.add(place)
            indices = [at if picks[at][0] in ready else index for at, index in enumerate(indices)]
        return graph.bitcast(word, I32)

    def _permuted_and_shifted(self, bits: Origins, read: Callable[[Place], Node]) -> Node | None:
        """Pieces of bytes that all move by as much within them, with constants in between."""
        pieces = {at: bit for at, bit in enumerate(bits) if isinstance(bit, Bit)}
        up, *others = {(at - bit.number) % 8 for at, bit in pieces.items()}
        up -= 8 * (min(pieces) < up)
        if others or max(pieces) - up >= WORD:
            return None
        if not (word := self._permuted([pieces.get(at + up) for at in range(WORD)], read)):
            return None
        graph, word, zeros, ones = self._graph, _moved(word, up), _where(bits, 0), _where(bits, 1)
        word = graph.apply(ops.AND, word, graph.const(I32, I32.mask ^ zeros)) if zeros else word
        return graph.apply(ops.OR, word, graph.const(I32, ones)) if ones else word

    def _is_bitwise(self, node: Node) -> bool:
        """LLVM takes a vector of bytes apart even for these."""
        return node.op in _BITWISE and node.type.lanes > 1 and 1 < node.type.bits <= 8

    def _read(self, place: Place, shared: bool, depth: int) -> Node:
        (node, number), graph = place, self._graph
        if self._is_bitwise(node) and depth < _MOST_DEPTH:
            pieces = (self._trace(arg)[number * WORD :][:WORD] for arg in node.args)
            word = graph.apply(
                node.op, *(self.word(p, shared=True, depth=depth + 1) for p in pieces)
            )
            spare = (number + 1) * WORD > size_of(node)
            return graph.apply(ops.AND, word, graph.const(I32, _filled(place))) if spare else word
        size = size_of(node)
        node = _frozen(node) if shared or has_narrow_lanes(node.type) or _straddles(node) else node
        if size % WORD:
            size += -size % WORD
            node = graph.resize(graph.bitcast(node, Type(size_of(node))), size)
        words = graph.bitcast(node, Type(WORD, size // WORD))
        return words if size == WORD else graph.shuffle([words], [number])


def _is_field(bits: Origins) -> bool:
    """Whether they are one run of a source's bits, with zeros or its sign around it."""
    run = list(dict.fromkeys(bit for bit in bits if isinstance(bit, Bit)))
    return all(bit == (run[0].source, run[0].number + i) for i, bit in enumerate(run)) and any(
        list(bits[start:]) == extended(run, len(bits) - start, signed)
        for start in [bits.index(each) for each in run[:1]]
        for signed in (False, True)
    )


def _straddles(node: Node) -> bool:
    return node.type.lanes > 1 and node.type.bits % WORD != 0


def _filled(place: Place) -> int:
    """The bits of its word that a source has. The rest are zeros."""
    return (1 << min(size_of(place.source) - place.number * WORD, WORD)) - 1


def _where(bits: Origins, kind: int | None) -> int:
    return sum(1 << at for at, bit in enumerate(bits) if bit == kind)


def _moved(word: Node, up: int) -> Node:
    amount = word.graph.const(I32, abs(up))
    return word.graph.apply(ops.SHL if up > 0 else ops.LSHR, word, amount) if up else word


def _shifted(mask: int, up: int) -> int:
    return (mask << up if up >= 0 else mask >> -up) & I32.mask


def _byte(bits: Origins, permute: BytePermute) -> tuple[Place | None, int] | None:
    """The word that a byte is from, and its index if that is the low word."""
    known = {at: bit for at, bit in enumerate(bits) if bit is not None}
    kinds = set(known.values())
    if kinds <= {0} or kinds == {1}:
        return None, permute.ones if kinds == {1} else permute.zeros
    at, first = next(iter(known.items()))
    if not isinstance(first, Bit):
        return None
    start = first.number - at
    if start % 8 == 0 and all(bit == (first.source, start + i) for i, bit in known.items()):
        return Place.of(first), start % WORD // 8
    if len(kinds) == 1 and first.number % 16 == 15:
        return Place.of(first), permute.signs + first.number % WORD // 16
    return None

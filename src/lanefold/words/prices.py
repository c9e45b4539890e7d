"""What LLVM will make of a piece of a graph: its cheapest cover by the rules that LLVM knows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.instruction import Instruction
from lanefold.ir.intrinsics import COMBINES
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.matcher import RuleIndex
from lanefold.words.origins import Bit, Tracer, extended, size_of
from lanefold.words.table import SCALAR, WORD, Words, takes_one_lane

# The scalar unit issues beside the vector unit, but a wavefront still takes its turn for each.
SCALAR_SLOT = 0.875
_PACKING = 0.75  # For each byte or nibble that goes into a word.
_EXTENSIONS = (ops.ZEXT, ops.SEXT)
_TRANSPARENT = (ops.BITCAST, ops.FREEZE)


class Tile(NamedTuple):
    """Instructions that compute a node and those it `covers` from `inputs`."""

    cost: float
    inputs: Sequence[Node]
    covers: Sequence[Node] = ()


def words_in(node: Node) -> int:
    return math.ceil(size_of(node) / WORD)


def _is_packed(node: Node) -> bool:
    """LLVM computes each byte of a vector in a register of its own, and packs them for memory."""
    while node.op is ops.FREEZE:
        (node,) = node.args
    is_stored = node.op in (ops.BITCAST, ops.LOAD, ops.CONST) or isinstance(node.op, Instruction)
    return is_stored or node.type.bits >= 16 or node.type.lanes == 1


def packing_cost(node: Node) -> float:
    if _is_packed(node):
        return 0
    is_permute = node.op is ops.SHUFFLE and all(map(_is_packed, node.args))
    return words_in(node) if is_permute else _PACKING * node.type.lanes


def unpacking_cost(node: Node) -> float:
    """For a user that wants each byte in a register of its own."""
    has_bytes = node.type.lanes > 1 and node.type.bits < 16 and node.op is not ops.CONST
    return _PACKING * node.type.lanes if has_bytes and _is_packed(node) else 0


class Prices:
    """`is_divergent` says so of the leaves. `rules` has an index for each unit: scalar, vector."""

    def __init__(
        self, words: Words, rules: Sequence[RuleIndex], is_divergent: Callable[[Node], bool]
    ) -> None:
        self._words, self._rules, self._is_divergent = words, rules, is_divergent
        self._facts = Facts(stable=False)  # LLVM selects a block at a time, and knows no more.
        self._trace = Tracer(self._facts)
        self._in_vector_unit: dict[Node, bool] = {}
        self._tiles: dict[Node, list[Tile]] = {}

    def in_vector_unit(self, root: Node) -> bool:
        known = self._in_vector_unit
        for node in walk([root], known):
            op = node.op
            if not node.args or op is ops.LOAD:
                known[node] = op is not ops.CONST and self._is_divergent(node)
            elif isinstance(op, Instruction):
                known[node] = op.cost.resource != SCALAR or any(map(known.get, node.args))
            else:  # The scalar unit has no float arithmetic.
                moves = op in (*_TRANSPARENT, ops.SHUFFLE, ops.SELECT, ops.FNEG, ops.FABS)
                has_floats = node.type.is_float or node.args[0].type.is_float
                known[node] = (has_floats and not moves) or any(map(known.get, node.args))
        return known[root]

    def __call__(self, root: Node, inner: Collection[Node]) -> float:
        """The cost of the `inner` nodes under `root`. Any other is there already."""
        order = [
            n for n in walk([root], children=lambda n: n.args if n in inner else ()) if n in inner
        ]
        uses = Counter(arg for node in order for arg in set(node.args))
        best: dict[Node, tuple[float, Tile]] = {}
        for node in order:
            tiles = (t for t in self._tiles_of(node) if all(n in inner for n in t.covers))
            best[node] = min(
                (
                    (
                        tile.cost + sum(best[n][0] / uses[n] for n in {*tile.inputs} if n in best),
                        tile,
                    )
                    for tile in tiles
                ),
                key=lambda each: each[0],
            )
        needed = walk([root], children=lambda n: best[n][1].inputs if n in best else ())
        return sum(best[node][1].cost for node in needed if node in best)

    def _tiles_of(self, node: Node) -> list[Tile]:
        if node not in self._tiles:
            self._tiles[node] = [Tile(self._cost(node), node.args), *self._fused(node)]
        return self._tiles[node]

    def _fused(self, node: Node) -> Iterator[Tile]:
        if not node.args:
            return
        yield from self._in_place(node, ())
        for instance, bound in self._rules[self.in_vector_unit(node)].matches(node, self._facts):
            inputs = [value.node for value in bound.values()]
            made = instance.replacement(node, bound, fold_literals)
            covers = [each for each in walk([node], inputs) if each.args]
            yield Tile(sum(map(self._cost, walk([made], inputs))), inputs, covers)
            yield from self._in_place(made, covers) if set(made.args) <= set(inputs) else ()

    def _in_place(self, node: Node, covers: Sequence[Node]) -> Iterator[Tile]:
        """An instruction that reads pieces of words has no room for a literal."""
        is_single = node.op in self._words.piecewise and size_of(node) <= WORD
        is_single = is_single and self.in_vector_unit(node) and self._slots(node) == 1
        if is_single and not any(arg.op is ops.CONST for arg in node.args):
            yield Tile(1, [self._whole(arg) for arg in node.args], covers)

    def _whole(self, node: Node) -> Node:
        """The word of which a node is a byte or a half, or else the node."""
        bits = list(self._trace(node))
        first = bits[0]
        for width in (8, 16):
            if isinstance(first, Bit) and first.number % width == 0:
                piece = [Bit(first.source, first.number + i) for i in range(width)]
                if any(bits == extended(piece, len(bits), signed) for signed in (False, True)):
                    return first.source
        return node

    def _cost(self, node: Node) -> float:
        if not node.args or node.op is ops.LOAD:
            return 0
        if not self.in_vector_unit(node):
            return SCALAR_SLOT * self._slots(node)
        slots = self._slots(node)
        if not slots or not (node.op.lanewise or isinstance(node.op, Instruction)):
            return slots
        # Only instructions with two operands have room for a literal, and few operands are uniform.
        operands = {arg for arg in node.args if arg.type.bits > 1}
        constants = {arg for arg in operands if _bare(arg).op is ops.CONST}
        literals = sum(not self._words.is_inline(_bare(arg)) for arg in constants)
        uniform = sum(not self.in_vector_unit(arg) for arg in operands - constants)
        moved = max(uniform + literals - self._words.operands, 0)
        loaded = max(literals - moved, 0) if len(node.args) > 2 else 0
        return slots + moved * self._count(node) + SCALAR_SLOT * loaded

    def _count(self, node: Node) -> int:
        """How many times its operation is issued."""
        if not takes_one_lane(node.op):
            return 1
        is_paired = node.op in self._words.paired and node.type.bits == 16
        return words_in(node) if is_paired else node.type.lanes

    def _slots(self, node: Node) -> float:
        op, type, first = node.op, node.type, node.args[0]
        if isinstance(op, Instruction):
            return op.cost.slots * self._count(node)
        if op in _TRANSPARENT:
            return packing_cost(first) if op is ops.BITCAST else 0
        if op is ops.SHUFFLE:
            return _shuffle_cost(node)
        # Bytes must first leave their word, and halves that were apart go into one.
        apart = sum(map(unpacking_cost, node.args))
        if op in self._words.piecewise and first.type.bits == 8:
            apart = 0
        if op in COMBINES:
            return apart + first.type.lanes - 1
        if op in (ops.TRUNC, *_EXTENSIONS):
            pairs = words_in(node) if type.bits == 16 and type.lanes > 1 else 0
            return pairs + (0 if op is ops.TRUNC else max(apart, _extension_cost(node)))
        bits = max(type.bits, first.type.bits)
        table = self._words.vector if self.in_vector_unit(node) else self._words.scalar
        words = math.ceil(bits / WORD)
        return apart + table.get((op, max(16, 1 << (bits - 1).bit_length())), words) * self._count(
            node
        )


def _bare(node: Node) -> Node:
    return node.args[0] if node.op is ops.BITCAST else node


def _extension_cost(node: Node) -> float:
    """A load extends by itself, and so does what takes a lane out of its word."""
    (source,) = node.args
    is_extracted = source.op is ops.SHUFFLE and source.type.lanes == 1 and _shuffle_cost(source)
    is_free = source.type.bits >= WORD or source.op in _EXTENSIONS or is_extracted
    is_free = is_free or (
        source.op is ops.LOAD and source.type.lanes == 1 and source.type.bits >= 8
    )
    has_high_word = node.type.bits > WORD >= source.type.bits
    return node.type.lanes * ((not is_free) + has_high_word)


def _shuffle_cost(node: Node) -> float:
    """One instruction for each word whose lanes are not already together and in place."""
    first, per_word = node.args[0], WORD // node.type.bits
    if per_word < 2:  # What is computed can go straight to its place among neighbouring registers.
        return sum(
            each.type.lanes == 1 and (not each.args or each.op is ops.SHUFFLE) for each in node.args
        )
    if not all(map(_is_packed, node.args)) or (first.type.lanes == 1 and per_word > 2):
        return 0
    cost = 0
    for start in range(0, node.type.lanes, per_word):
        picks = enumerate(node.attr[start : start + per_word])
        moves = {(*divmod(pick, first.type.lanes), at) for at, pick in picks if pick >= 0}
        shifts = {(source, lane - at) for source, lane, at in moves}
        cost += len(shifts) > 1 or any(shift % per_word for _, shift in shifts)
    return cost

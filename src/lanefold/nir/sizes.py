"""Gives each part of a rule its opcode and lanes, and finds the bit sizes at which it can match."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from lanefold.errors import Error, UnsupportedError
from lanefold.ir.types import float_pattern, float_value
from lanefold.nir.opcode import Opcode, Slot
from lanefold.nir.opcodes import OPCODES
from lanefold.nir.syntax import Expression, Literal, Name, Tree

SIZES = frozenset([1, 8, 16, 32, 64])
_FLOAT_SIZES = frozenset([16, 32, 64])
# NIR's types allow any integer opcode at one bit, but only these are used on booleans.
_LOGICAL = re.compile(r"i(and|or|xor|not|eq|ne)|b(all_iequal|any_inequal)\d+|bcsel|mov|vec\d+")
# These had only 32 bits until Mesa 25, so a rule that means another size has to name it.
_ONCE_32_BITS = re.compile(r"[iu]bitfield_extract|bitfield_(insert|reverse)")
_MOST_SIZINGS = 4096


class Dialect(NamedTuple):
    """The bits of a boolean, and the sizes that a value may have."""

    boolean: int = 1
    sizes: frozenset[int] = SIZES


class Size:
    """The values that must have one bit size. It is one of `likely`, unless none is `allowed`."""

    def __init__(self, allowed: frozenset[int]) -> None:
        self.allowed, self.likely, self.is_float = allowed, SIZES, False
        self._merged = self

    @property
    def leader(self) -> Size:
        size = self
        while size._merged is not size:
            size._merged = size = size._merged._merged
        return size

    @property
    def choices(self) -> list[int]:
        possible = self.allowed & _FLOAT_SIZES if self.is_float else self.allowed
        return sorted(possible & self.likely or possible)


@dataclass(eq=False)
class Part:
    """A part of a rule, of which its user reads `lanes` as a `kind` of number."""

    tree: Tree
    size: Size
    kind: str
    lanes: int
    opcode: Opcode | None = None
    sources: tuple[Part, ...] = ()

    @property
    def opcode_is_float(self) -> bool:
        return self.opcode is not None and self.opcode.output.kind == "f"

    @property
    def is_float_literal(self) -> bool:
        return isinstance(self.tree, Literal) and isinstance(self.tree.value, float)

    def walk(self) -> Iterator[Part]:
        stack = [self]
        while stack:
            yield (part := stack.pop())
            stack += part.sources[::-1]


def _opcode(tree: Expression) -> tuple[Opcode, int]:
    """With the size in its name, if it is a conversion such as `i2f32`."""
    if tree.opcode in OPCODES:
        return OPCODES[tree.opcode], 0
    stem = tree.opcode.rstrip("0123456789")
    if stem not in OPCODES or not OPCODES[stem].output.free:
        raise UnsupportedError(f"the opcode {tree.opcode} is unknown")
    return OPCODES[stem], int(tree.opcode.removeprefix(stem))


def _natural_lanes(tree: Tree) -> int:
    if not isinstance(tree, Expression) or tree.swizzle:
        return 1
    opcode, _ = _opcode(tree)
    inner = [s for s, slot in zip(tree.sources, opcode.operands, strict=False) if not slot.lanes]
    if any(isinstance(each, Expression) and each.swizzle for each in inner):
        inner = []  # Mesa matches a swizzled expression only where one lane is read.
    return opcode.output.lanes or max(map(_natural_lanes, inner), default=1)


class Sized:
    """The two sides of a rule. Each part's `size` is one of `sizes`, which `search` decides.

    `lanes` has those of each variable, in order of first use.
    """

    def __init__(self, search: Expression, replace: Tree, dialect: Dialect) -> None:
        self._dialect, self._is_search = dialect, True
        self._variables: dict[str, Size] = {}
        self.lanes: dict[str, int] = {}
        size, lanes = Size(dialect.sizes), _natural_lanes(search)
        self.search = self._part(search, size, "u", lanes)
        self._is_search = False
        self.replace = self._part(replace, size, "u", lanes)
        for part in (*self.search.walk(), *self.replace.walk()):
            part.size = part.size.leader
        self.sizes = list(dict.fromkeys(part.size for part in self.search.walk()))
        for part in self.replace.walk():
            if part.size not in self.sizes:
                if len(part.size.allowed) > 1:
                    raise Error(f"nothing says how many bits {part.tree} has")
                self.sizes.append(part.size)

    def sizings(self) -> Iterator[dict[Size, int]]:
        if not all(size.choices for size in self.sizes):
            raise UnsupportedError("it never matches, since a float has at least 16 bits")
        if math.prod(len(size.choices) for size in self.sizes) > _MOST_SIZINGS:
            raise UnsupportedError(f"it has more than {_MOST_SIZINGS:,} combinations of bit sizes")
        for bits in product(*(size.choices for size in self.sizes)):
            yield dict(zip(self.sizes, bits, strict=True))

    def _restrict(self, size: Size, allowed: frozenset[int], tree: Tree) -> None:
        size = size.leader
        if not size.allowed & allowed:
            one, other = (" or ".join(map(str, sorted(each))) for each in (size.allowed, allowed))
            raise Error(f"{tree} must have {one} bits, but also {other}")
        size.allowed &= allowed

    def _merge(self, size: Size, other: Size, tree: Tree) -> None:
        size, other = size.leader, other.leader
        self._restrict(size, other.allowed, tree)
        size.likely &= other.likely
        size.is_float |= other.is_float
        other._merged = size

    def _allowed(self, slot: Slot) -> frozenset[int]:
        if slot.kind == "b" and slot.bits <= 1 < self._dialect.boolean:
            return frozenset([self._dialect.boolean])
        return frozenset([slot.bits]) if slot.bits else self._dialect.sizes

    def _part(self, tree: Tree, size: Size, kind: str, lanes: int) -> Part:
        part = Part(tree, size, kind, lanes)
        if isinstance(tree, Literal):
            self._literal(tree, size)
            return part
        if tree.bits:
            self._restrict(size, frozenset([tree.bits]), tree)
        if isinstance(tree, Name):
            self._name(tree, size, lanes)
        else:
            self._expression(tree, part)
        return part

    def _literal(self, tree: Literal, size: Size) -> None:
        value = tree.value
        if isinstance(value, bool):
            self._restrict(size, frozenset([self._dialect.boolean]), tree)
        elif isinstance(value, float):
            size.leader.is_float = True
            if self._is_search:  # Mesa compares a constant with the literal as doubles.
                exact = (
                    n for n in _FLOAT_SIZES if float_value(float_pattern(value, n), n) == value
                )
                size.leader.likely &= frozenset(exact)
        elif abs(value) > 1:
            size.leader.likely -= {1}

    def _name(self, tree: Name, size: Size, lanes: int) -> None:
        if self._is_search:
            self.lanes[tree.name] = max(lanes, self.lanes.get(tree.name, 1))
        elif tree.name not in self.lanes:
            raise Error(f"the replacement uses {tree.name}, which the search does not bind")
        elif tree.constant or tree.helpers:
            raise Error(f"{tree} is in the replacement, where a variable takes no condition")
        if "is_bool" in tree.helpers and not tree.bits:
            self._restrict(size, frozenset([self._dialect.boolean]), tree)
        self._merge(self._variables.setdefault(tree.name, size), size, tree)

    def _expression(self, tree: Expression, part: Part) -> None:
        opcode, named_bits = _opcode(tree)
        part.opcode, output = opcode, opcode.output
        if len(tree.sources) != len(opcode.operands):
            count = len(opcode.operands)
            raise Error(f"{tree.opcode} takes {count} sources, but {tree} has {len(tree.sources)}")
        self._restrict(
            part.size, self._allowed(output._replace(bits=output.bits or named_bits)), tree
        )
        shared = Size(SIZES) if output.bits or output.free else part.size
        sizes = [Size(SIZES) if slot.bits or slot.free else shared for slot in opcode.operands]
        for slot, size in zip((output, *opcode.operands), (part.size, *sizes), strict=True):
            size.leader.is_float |= slot.kind == "f"
            if slot.kind == "b":
                size.leader.likely -= {64}
            elif not _LOGICAL.fullmatch(opcode.name):
                size.leader.likely -= {1}
        if _ONCE_32_BITS.fullmatch(opcode.name):
            shared.leader.likely &= {32}
        sources = []
        for source, slot, size in zip(tree.sources, opcode.operands, sizes, strict=True):
            self._restrict(size, self._allowed(slot), source)
            sources.append(self._part(source, size, slot.kind, slot.lanes or part.lanes))
        part.sources = tuple(sources)

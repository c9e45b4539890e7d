"""Sizes, alignments and offsets, from a module's data layout."""

from __future__ import annotations

from typing import NamedTuple

from lanefold.ir.types import to_signed
from lanefold.llvm.meaning import constant_lanes, node_type
from lanefold.llvm.syntax import Module, Parts
from lanefold.llvm.tokens import Cursor, Operand, Ty

# What LLVM assumes where a data layout is silent.
_DEFAULTS = "i8:8-i16:16-i32:32-i64:32-f16:16-f32:32-f64:64-f128:128-v64:64-v128:128-a:0-p:64:64"
_OTHER_FLOATS = {"bfloat": 16, "x86_fp80": 80, "fp128": 128, "ppc_fp128": 128}


class Offset(NamedTuple):
    """`constant + sum(index * bytes)`. Indices are signed, and take the pointer's index width."""

    constant: int
    terms: list[tuple[Operand, int]]


class _Shape(NamedTuple):
    bits: int
    alignment: int
    offsets: tuple[int, ...] = ()


def _rounded_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class Layout:
    """Sizes are in bytes, and None for a scalable or opaque type."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._shapes: dict[str, _Shape | None] = {}
        self._alignments: dict[str, dict[int, int]] = {kind: {} for kind in "ifva"}
        self._pointers: dict[int, list[int]] = {}
        specifications = f"{_DEFAULTS}-{module.datalayout}".split("-")
        self.is_big_endian = "E" in specifications
        self.non_integral: set[int] = set()  # Address spaces.
        for head, *fields in (each.split(":") for each in specifications if ":" in each):
            number = int("0" + "".join(filter(str.isdigit, head)))
            if head == "ni":
                self.non_integral.update(map(int, fields))
            elif head[0] == "p":
                self._pointers[number] = list(map(int, fields))
                self.non_integral.update([number] * ("u" in head))
            elif head[0] in self._alignments:
                self._alignments[head[0]][number] = max(1, int(fields[0]) // 8)

    def _pointer(self, address_space: int) -> list[int]:
        return self._pointers.get(address_space, self._pointers[0])

    def pointer_bits(self, address_space: int = 0) -> int:
        return self._pointer(address_space)[0]

    def index_bits(self, address_space: int = 0) -> int:
        fields = self._pointer(address_space)
        return fields[3] if len(fields) > 3 else fields[0]

    def resolve(self, type: Ty) -> Ty:
        """The structure that a name stands for. An opaque one stays a name."""
        body = self._module.definitions[type.text] if type.kind == "named" else "type opaque"
        return type if body == "type opaque" else Cursor(body.removeprefix("type ")).type()

    def store_size(self, type: Ty) -> int | None:
        """What a load or a store touches."""
        shape = self._shape(type)
        return shape and _rounded_up(shape.bits, 8) // 8

    def alloc_size(self, type: Ty) -> int | None:
        """The distance between neighbours in an array."""
        shape = self._shape(type)
        return shape and _rounded_up(shape.bits, 8 * shape.alignment) // 8

    def alignment(self, type: Ty) -> int | None:
        """The alignment that the ABI asks for."""
        shape = self._shape(type)
        return shape and shape.alignment

    def field_offsets(self, structure: Ty) -> tuple[int, ...] | None:
        shape = self._shape(structure)
        return shape and shape.offsets

    def steps(self, parts: Parts) -> list[tuple[Operand | None, int]] | None:
        """What each index of a getelementptr adds: bytes, times the index if one is given."""
        assert parts.type
        type, steps = Ty("", "array", 0, (parts.type,)), list[tuple[Operand | None, int]]()
        for index in parts.operands[1:]:
            type = self.resolve(type)
            if type.kind == "struct":
                field, offsets = _literal(index) or 0, self.field_offsets(type)
                if offsets is None:
                    return None
                steps.append((None, offsets[field]))
                type = type.parts[field]
                continue
            size_of = self.alloc_size if type.kind == "array" else self.store_size
            type = type.parts[0]
            if (size := size_of(type)) is None:
                return None
            steps.append((index, size))
        return steps

    def gep(self, parts: Parts) -> Offset | None:
        """What a getelementptr adds to its pointer; None for a vector of pointers too."""
        steps = self.steps(parts)
        if steps is None or any(each.type.kind not in ("ptr", "int") for each in parts.operands):
            return None
        constant, terms = 0, []
        for index, size in steps:
            count = 1 if index is None else _literal(index)
            if count is not None:
                constant += count * size
            elif index:
                terms.append((index, size))
        return Offset(to_signed(constant, self.index_bits(parts.operands[0].type.size)), terms)

    def _shape(self, type: Ty) -> _Shape | None:
        if type.text not in self._shapes:
            self._shapes[type.text] = self._measure(self.resolve(type))
        return self._shapes[type.text]

    def _measure(self, type: Ty) -> _Shape | None:
        if type.kind == "int":
            known = self._alignments["i"]
            next_wider = min((bits for bits in known if bits >= type.size), default=max(known))
            return _Shape(type.size, known[next_wider])
        if type.kind == "ptr":
            return _Shape(self.pointer_bits(type.size), self._pointer(type.size)[1] // 8)
        if type.kind == "float" or type.text in _OTHER_FLOATS:
            return self._natural("f", _OTHER_FLOATS.get(type.text, type.size))
        if type.kind not in ("vector", "array", "struct"):
            return None
        shapes = [shape for part in type.parts if (shape := self._shape(part))]
        if len(shapes) < len(type.parts):
            return None
        if type.kind == "vector":
            return self._natural("v", type.size * shapes[0].bits)
        sizes = [self.alloc_size(part) or 0 for part in type.parts]
        if type.kind == "array":
            return _Shape(8 * type.size * sizes[0], shapes[0].alignment)
        alignments = [1 if type.is_packed else shape.alignment for shape in shapes]
        end, offsets = 0, []
        for size, alignment in zip(sizes, alignments, strict=True):
            offsets.append(_rounded_up(end, alignment))
            end = offsets[-1] + size
        strictest, least = max([1, *alignments]), 1 if type.is_packed else self._alignments["a"][0]
        return _Shape(8 * _rounded_up(end, strictest), max(strictest, least), tuple(offsets))

    def _natural(self, kind: str, bits: int) -> _Shape:
        power_of_two = 1 << ((bits - 1) // 8).bit_length()
        return _Shape(bits, self._alignments[kind].get(bits, power_of_two))


def _literal(index: Operand) -> int | None:
    """The signed value of an integer literal, or of the first lane of one."""
    type = node_type(index.type)
    lanes = type and constant_lanes(index.text, type)
    return to_signed(lanes[0], type.bits) if type and lanes and isinstance(lanes[0], int) else None

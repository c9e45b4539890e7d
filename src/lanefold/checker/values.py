"""LLVM values as flat lists of scalars, and as the bytes that hold them."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeAlias

from lanefold.checker import memory
from lanefold.checker.formulas import Formulas
from lanefold.checker.memory import BYTE, NO_OBJECT, OBJECT, Scalar
from lanefold.errors import UnsupportedError
from lanefold.ir.graph import Node
from lanefold.ir.types import Type
from lanefold.llvm.layout import Layout
from lanefold.llvm.meaning import POISON, UNDEF, constant_lanes
from lanefold.llvm.tokens import Cursor, Operand, Ty

Value: TypeAlias = list[Scalar]

VIA = Type(16)
MOST_SCALARS = 4096
# Floats that are only moved, as integers; and how LLVM prints them.
_STORED_FLOATS = {"bfloat": 16, "fp128": 128, "x86_fp80": 80}
_HEX_FLOAT = re.compile(r"0x([RKL])(\w+)")


class Values:
    def __init__(self, formulas: Formulas, layout: Layout) -> None:
        self.f, self.layout = formulas, layout
        self._elements: dict[str, list[Ty]] = {}

    def members(self, type: Ty) -> Sequence[Ty] | None:
        """Those of a vector or an aggregate."""
        type = self.layout.resolve(type)
        if type.kind in ("vector", "array"):
            if type.size > MOST_SCALARS:
                raise UnsupportedError(f"{type} is too large")
            return type.parts * type.size
        return type.parts if type.kind == "struct" else () if type.text == "void" else None

    def elements(self, type: Ty) -> list[Ty]:
        """The type of each scalar."""
        if type.text not in self._elements:
            members = self.members(type)
            if members is None:
                self.scalar_type(type)
            found = [type] if members is None else [e for m in members for e in self.elements(m)]
            if len(found) > MOST_SCALARS:
                raise UnsupportedError(f"{type} is too large")
            self._elements[type.text] = found
        return self._elements[type.text]

    def scalar_type(self, type: Ty) -> Type:
        if type.kind in ("int", "float"):
            return Type(type.size, 1, type.kind == "float")
        if type.kind == "ptr":
            bits = self.layout.pointer_bits(type.size)
            if bits == self.layout.index_bits(type.size) <= 64:
                return Type(bits)
        elif type.text in _STORED_FLOATS:
            return Type(_STORED_FLOATS[type.text])
        raise UnsupportedError(
            "scalable vectors are not modelled"
            if type.kind == "scalable"
            else f"the type {type} is not modelled"
        )

    def pointer(self, address: Node, object: Node) -> Scalar:
        return Scalar(address, object, self.f.const(VIA, 0))

    def filled(self, type: Ty, make: Callable[[Type], Node]) -> Value:
        """With every scalar poison, undef or zero."""
        return [
            self.pointer(make(self.scalar_type(each)), self.f.const(OBJECT, 0))
            if each.kind == "ptr"
            else Scalar(make(self.scalar_type(each)))
            for each in self.elements(type)
        ]

    def unknown(self, type: Ty, name: Hashable, *, is_defined: bool) -> Value:
        f, value = self.f, []
        for lane, each in enumerate(self.elements(type)):
            bits = f.variable(self.scalar_type(each), (name, lane), not is_defined)
            bits = bits if is_defined else f.use(bits)
            if each.kind == "ptr":
                object = memory.public_object(f, f.variable(OBJECT, (name, lane, "object")))
                value.append(self.pointer(memory.address_in(f, object, bits), object))
            else:
                value.append(Scalar(bits))
        return value

    def literal(self, operand: Operand, value_of: Callable[[Operand], Value]) -> Value | None:
        """None for a name or a constant expression."""
        f, (type, text, _) = self.f, operand
        if text in (POISON, UNDEF):
            return self.filled(type, f.poison if text == POISON else f.undef)
        if text in ("zeroinitializer", "null"):
            return self.filled(type, lambda each: f.const(each, 0))
        if text.startswith("splat ("):
            return value_of(Cursor(text[7:]).operand()) * len(self.elements(type))
        if text.startswith('c"'):
            pieces = re.findall(r"\\(\w\w)|\\?(.)", text[2:-1])
            return [Scalar(f.const(BYTE, int(a, 16) if a else ord(b))) for a, b in pieces]
        if text[0] in "<[{":
            opener = 2 if text.startswith("<{") else 1
            members = Cursor(text[opener:]).operands(text[-opener])
            return [scalar for member in members for scalar in value_of(member)]
        if self.members(type) is not None:
            return None
        element = self.scalar_type(type)
        if stored := _HEX_FLOAT.fullmatch(text):
            digits = stored[2][16:] + stored[2][:16] if stored[1] == "L" else stored[2]
            return [Scalar(f.const(element, int(digits, 16)))]
        lanes = constant_lanes(text, element)
        return [Scalar(f.const(element, int(lanes[0])))] if lanes else None

    def regroup(self, lanes: Sequence[Node], types: Sequence[Type]) -> list[Node]:
        """The same bits as other lanes, which is a bitcast."""
        f, order = self.f, -1 if self.layout.is_big_endian else 1
        rest, used, result = list(lanes[::-order]), 0, []
        for type in types[::order]:
            parts, wanted = [], type.bits
            while wanted:
                taken = min(wanted, rest[-1].type.bits - used)
                parts.append(f.slice(rest[-1], used, taken))
                wanted, used = wanted - taken, used + taken
                if used == rest[-1].type.bits:
                    used, _ = 0, rest.pop()
            result.append(f.bitcast(f.concat(parts), type))
        return result[::order]

    def size(self, type: Ty) -> int:
        self.elements(type)
        return self.layout.store_size(type) or 0

    def _fields(self, type: Ty, offset: int = 0) -> Iterator[tuple[Ty, slice]]:
        """The scalars and vectors in a type, and their bytes."""
        type, layout = self.layout.resolve(type), self.layout
        if type.kind == "struct":
            for part, start in zip(type.parts, layout.field_offsets(type) or (), strict=True):
                yield from self._fields(part, offset + start)
        elif type.kind == "array":
            stride = layout.alloc_size(type.parts[0]) or 0
            for number in range(type.size):
                yield from self._fields(type.parts[0], offset + number * stride)
        else:
            yield type, slice(offset, offset + self.size(type))

    def _with_spare_bits(self, types: list[Type], size: int) -> tuple[list[Type], slice]:
        """What fills `size` bytes, and which of it is the value: spare bits are the highest."""
        spare = [Type(bits)] if (bits := 8 * size - sum(each.bits for each in types)) else []
        if self.layout.is_big_endian:
            return spare + types, slice(len(spare), None)
        return types + spare, slice(len(types))

    def to_bytes(self, type: Ty, value: Value, padding: Node) -> tuple[list[Node], list[Node]]:
        """For each plane of memory."""
        f, size, scalars = self.f, self.size(type), iter(value)
        bytes, objects = [padding] * size, [f.const(OBJECT, NO_OBJECT)] * size
        for field, place in self._fields(type):
            lanes, count = [next(scalars) for _ in self.elements(field)], place.stop - place.start
            types, own = self._with_spare_bits([lane.bits.type for lane in lanes], count)
            parts = list(map(f.undef, types))
            parts[own] = [lane.bits for lane in lanes]
            bytes[place] = self.regroup(parts, [BYTE] * count)
            if len(types) > len(lanes):
                objects[place] = [memory.odd_width(f, sum(t.bits for t in types[own]))] * count
            if pointed := [self._mark(lane.bits, lane.object) for lane in lanes if lane.object]:
                objects[place] = [each for each in pointed for _ in range(count // len(lanes))]
        return bytes, objects

    def _mark(self, address: Node, object: Node) -> Node:
        """Null, undef and poison are based on no object."""
        is_plain = not address.args and not address.constant and object.constant == 0
        return (
            self.f.const(OBJECT, NO_OBJECT)
            if is_plain
            else self.f.taint(object, [self.f.steady(address)])
        )

    def from_bytes(
        self, type: Ty, bytes: Sequence[Node], lane_at: Callable[[Node, int, Node | None], Scalar]
    ) -> Value:
        """`lane_at` completes a lane whose marks matter, given its offset and the mark it needs."""
        value = []
        for field, place in self._fields(type):
            elements, count = self.elements(field), place.stop - place.start
            types, own = self._with_spare_bits(list(map(self.scalar_type, elements)), count)
            for lane, bits in enumerate(self.regroup(bytes[place], types)[own]):
                if elements[lane].kind == "ptr":
                    value.append(lane_at(bits, place.start + lane * bits.type.bytes, None))
                elif len(types) > len(elements):
                    mark = memory.odd_width(self.f, sum(each.bits for each in types[own]))
                    value.append(lane_at(bits, place.start, mark))
                else:
                    value.append(Scalar(bits))
        return value


def choose(f: Formulas, condition: Node, yes: Scalar, no: Scalar) -> Scalar:
    bits = f.select(condition, yes.bits, no.bits)
    if not (yes.object and no.object and yes.via and no.via):
        return Scalar(bits)
    condition = f.steady(condition)
    rest = (
        a if a is b else f.select(condition, a, b)
        for a, b in ((yes.object, no.object), (yes.via, no.via))
    )
    return Scalar(bits, *rest)

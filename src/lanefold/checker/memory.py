"""Memory as nodes: a chain of stores over unknown contents.

A pointer is an address and the number of the object that it is based on. Objects have unknown
places and sizes. A memory has two planes of the same shape: bytes, and for the bytes of pointers
their objects.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from lanefold.checker.formulas import APPLY, BOOLEAN, READ, Formulas, Unknown
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import Op
from lanefold.ir.types import Type

BYTE, OBJECT = Type(8), Type(16)
# A plane has the type of its bytes, but no lanes.
BYTES, OBJECTS = BYTE.with_lanes(0), OBJECT.with_lanes(0)
# Null has object 0. Those from `PRIVATE` up cannot be reached from outside the function, and
# `NO_OBJECT` marks the bytes of anything but a pointer. The numbers just below it mark values
# that do not fill their bytes, since only a load of the same width can read those.
PRIVATE, NO_OBJECT = 0x8000, 0xFFFF
BASE, SIZE, WRITABLE = Unknown("base"), Unknown("size"), Unknown("writable")

_MOST_TERMS = 8

# The operands are a plane, an object, an address and the bytes.
STORE = Op("store")
# A plane as the caller left it, in which private objects are undef. A variable is any plane.
ENTRY = Op("entry")


class Scalar(NamedTuple):
    """A lane of a value. A pointer has an `object`, and `via` numbers its parameter."""

    bits: Node
    object: Node | None = None
    via: Node | None = None


class Memory(NamedTuple):
    bytes: Node
    objects: Node


def entry_memory(f: Formulas) -> Memory:
    return Memory(f.make(ENTRY, BYTES), f.make(ENTRY, OBJECTS))


def unknown_memory(f: Formulas, name: Hashable) -> Memory:
    return Memory(f.variable(BYTES, name, True), f.variable(OBJECTS, name, True))


def odd_width(f: Formulas, bits: int) -> Node:
    return f.const(OBJECT, NO_OBJECT - bits % 0x4000)


def public_object(f: Formulas, number: Node) -> Node:
    """Any object but a private one, from any number."""
    return f.apply(ops.AND, number, PRIVATE - 1)


def is_private(f: Formulas, object: Node) -> Node:
    def arms(node: Node) -> Sequence[Node]:
        return node.args[1:] if node.op is ops.SELECT else ()

    is_public = all(
        node.args[1].constant == PRIVATE - 1
        if node.op is ops.AND
        else node.op is ops.CONST and node.attr < PRIVATE
        for node in walk([object], children=arms)
        if node.op is not ops.SELECT
    )
    return f.false if is_public else f.apply(ops.SLT, object, 0)


def base_of(f: Formulas, object: Node, type: Type) -> Node:
    return f.const(type, 0) if object.constant == 0 else f.make(APPLY, type, [object], BASE)


def address_in(f: Formulas, object: Node, offset: Node) -> Node:
    return f.apply(ops.ADD, base_of(f, object, offset.type), offset)


def size_of(f: Formulas, object: Node, type: Type) -> Node:
    return f.make(APPLY, type, [object], SIZE)


def is_writable(f: Formulas, object: Node) -> Node:
    return f.make(APPLY, BOOLEAN, [object], WRITABLE)


def split(address: Node) -> tuple[Node | None, int]:
    """What varies, and what is added to it."""
    if address.op is ops.CONST:
        return None, address.attr
    if address.op is ops.ADD and address.args[1].op is ops.CONST:
        return address.args[0], address.args[1].attr
    return address, 0


def _terms(address: Node) -> tuple[list[Node], int]:
    """A sum as getelementptr builds it."""
    terms, constant, stack = list[Node](), 0, [address]
    while stack:
        node = stack.pop()
        if node.op is ops.CONST:
            constant += node.attr
        elif node.op is ops.ADD and not node.flags and len(terms) + len(stack) < _MOST_TERMS:
            stack += node.args
        else:
            terms.append(node)
    return terms, constant


def distance(f: Formulas, start: Node, address: Node) -> Node:
    """`address - start`, without the terms that they share."""
    (first, low), (second, high) = split(start), split(address)
    if first is second:
        return f.const(start.type, high - low)
    (lows, low), (highs, high) = _terms(start), _terms(address)
    total = None
    for op, terms, others in ((ops.ADD, highs, lows), (ops.SUB, lows, highs)):
        for term in sorted((Counter(terms) - Counter(others)).elements(), key=_age):
            total = (
                term
                if total is None and op is ops.ADD
                else f.apply(op, total or f.const(start.type, 0), term)
            )
    return f.apply(ops.ADD, total or f.const(start.type, 0), high - low)


def same_object(f: Formulas, a: Node, b: Node) -> Node:
    if {is_private(f, a), is_private(f, b)} == {f.false, f.true}:
        return f.false
    return f.true if a is b else f.apply(ops.EQ, a, b)


def overlap(f: Formulas, a: Scalar, size: int, b: Scalar, other_size: int) -> Node:
    assert a.object and b.object
    starts_in = (
        f.apply(ops.ULT, distance(f, first.bits, second.bits), length)
        for first, length, second in ((a, size, b), (b, other_size, a))
    )
    return f.all([same_object(f, a.object, b.object), f.any(starts_in)])


def store(f: Formulas, plane: Node, object: Node, address: Node, bytes: Sequence[Node]) -> Node:
    return f.make(STORE, plane.type, [plane, object, address, *bytes]) if bytes else plane


def hit(f: Formulas, stored: Node, object: Node, address: Node) -> tuple[Node, Node]:
    """Whether a store wrote to an address, and how far from its start."""
    same = same_object(f, stored.args[1], object)
    if same is f.false:
        return same, same
    offset = distance(f, stored.args[2], f.resize(address, stored.args[2].type.bits))
    inside = f.apply(ops.ULT, offset, len(stored.args) - 3)
    return inside if inside is f.false else f.all([same, inside]), offset


def read(f: Formulas, plane: Node, object: Node, address: Node) -> Node:
    """A byte. Stores that may or may not have written it wait until it is `unfold`ed."""
    while plane.op is STORE:
        is_hit, offset = hit(f, plane, object, address)
        if is_hit is f.true:
            return pick(f, plane.args[3:], offset)
        if is_hit is not f.false:
            break
        plane = plane.args[0]
    if plane.op is ENTRY and is_private(f, object) is f.true:
        return f.undef(BYTE) if plane.type == BYTES else f.const(OBJECT, NO_OBJECT)
    if plane.op is ENTRY and plane.type == OBJECTS and is_private(f, object) is f.false:
        return _contents(f, plane, object, address)
    return f.make(READ, plane.type.element, [plane, object, address], plane.type == BYTES)


def reads_input(f: Formulas, node: Node) -> bool:
    """Whether it is a byte of memory that the code was given."""
    if node.op is not READ:
        return False
    plane, object, _ = node.args
    return not plane.args and is_private(f, object) is f.false


def pick(f: Formulas, choices: Sequence[Node], index: Node) -> Node:
    """`choices[index]`, for an index that is in range."""
    if index.op is ops.CONST:
        return choices[int(index.attr)]
    level = list(choices)
    for place in range(min((len(level) - 1).bit_length(), index.type.bits)):
        odd = f.slice(index, place, 1)
        pairs = zip(level[::2], [*level[1::2], level[-1]], strict=False)
        level = [low if low is high else f.select(odd, high, low) for low, high in pairs]
    return level[0]


def earlier_planes(plane: Node) -> Sequence[Node]:
    return plane.args[1:] if plane.op is ops.SELECT else plane.args[: plane.op is STORE]


def unfold(f: Formulas, node: Node) -> Node:
    """A `READ` as a choice among what was stored and an unknown function of the address."""
    top, object, address = node.args
    found: dict[Node, Node] = {}
    for plane in walk([top], children=earlier_planes):
        if plane.op is STORE:
            is_hit, offset = hit(f, plane, object, address)
            value = found[plane.args[0]]
            if is_hit is not f.false:
                value = f.select(is_hit, pick(f, plane.args[3:], offset), value)
        elif plane.op is ops.SELECT:
            value = f.select(plane.args[0], *(found[arg] for arg in plane.args[1:]))
        elif plane.op is ops.POISON:
            value = f.poison(node.type)
        else:
            value = _contents(f, plane, object, address)
        found[plane] = value
    return found[top] if node.attr else f.steady(found[top])


def _contents(f: Formulas, plane: Node, object: Node, address: Node) -> Node:
    is_bytes = plane.type == BYTES
    value = f.make(
        APPLY, plane.type.element, [object, f.resize(address, 64)], Unknown(plane, is_bytes)
    )
    if plane.op is not ENTRY:
        return f.use(value) if is_bytes else value
    fresh = f.undef(BYTE) if is_bytes else f.const(OBJECT, NO_OBJECT)
    given = f.use(value) if is_bytes else public_object(f, value)
    return f.select(is_private(f, object), fresh, given)


def differing_stores(a: Node, b: Node) -> list[Node]:
    """Those that can make two planes differ."""
    first, second = (set(walk([plane], children=earlier_planes)) for plane in (a, b))
    # Under a select even a store that both have may be made by only one.
    branches = any(plane.op is ops.SELECT for plane in first ^ second)
    return sorted(
        (p for p in (first | second if branches else first ^ second) if p.op is STORE), key=_age
    )


def places_of(f: Formulas, stored: Node) -> list[tuple[Node, Node]]:
    """The object and address of each byte."""
    _, object, address, *bytes = stored.args
    return [(object, f.apply(ops.ADD, address, offset)) for offset in range(len(bytes))]


def compared(f: Formulas, source: Node, target: Node, object: Node, address: Node) -> list[Node]:
    """A byte of each plane. Any mark can stand for `NO_OBJECT`."""
    old, new = (read(f, plane, object, address) for plane in (source, target))
    return [f.guard(f.apply(ops.NE, old, NO_OBJECT), old) if old.type == OBJECT else old, new]


def anywhere(f: Formulas, plane: Node, name: Hashable) -> tuple[Node, Node]:
    """Any object and address. The solver does better if that counts from the latest store."""
    object, address = f.variable(OBJECT, name), f.variable(Type(64), name)
    while plane.op is ops.SELECT and plane.args[2].op is ops.POISON:
        plane = plane.args[1]
    if plane.op is STORE and plane.args[2].type == address.type:
        start, _ = split(plane.args[2])
        address = f.apply(ops.ADD, start, address) if start else address
    return object, address


def _age(node: Node) -> int:
    return node.id

"""One side of a comparison as it runs: its path, its memory, and what would be undefined."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from lanefold.checker import memory
from lanefold.checker.formulas import (
    APPLY,
    BOOLEAN,
    CONCAT,
    PIN,
    TAINT,
    Formulas,
    Occurrence,
    Unknown,
)
from lanefold.checker.memory import OBJECT, PRIVATE, Scalar
from lanefold.checker.values import Values
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.ops import NO_FLAGS, Flag, Op
from lanefold.ir.types import Type
from lanefold.llvm.layout import Layout
from lanefold.llvm.syntax import Function, Module

# How the reason starts for undefined behaviour that may be none.
UNMODELLED = "a promise that is not modelled"
# If their result has one value, so has each operand.
_INJECTIVE = (ops.ADD, ops.SUB, ops.XOR, ops.ZEXT, ops.SEXT, ops.BITCAST, CONCAT)


@lru_cache(maxsize=2)
def _attributes_of_functions(module: Module) -> Mapping[str, Mapping[str, str]]:
    return {function.name: function.attributes for function in module.functions}


class Context:
    """What the two sides share.

    facts    conditions that are false
    typical  conditions under which there must be a counterexample too, and the doubt if not
    doubts   reasons why a counterexample may be none
    """

    def __init__(self) -> None:
        self.f = Formulas()
        self.facts: dict[Node, None] = {}
        self.typical: dict[Node, str] = {}
        self.doubts: list[str] = []
        self.sizes: dict[Node, int] = {}
        self.names: dict[Node, str] = {}
        self._objects: dict[Hashable, Node] = {}

    def assume(self, condition: Node) -> None:
        self.facts[self.f.negate(condition)] = None

    def object(self, key: Hashable, name: str, *, is_private: bool) -> Node:
        if key not in self._objects:
            number = len(self._objects) + 1 + PRIVATE * is_private
            self._objects[key] = self.f.const(OBJECT, number)
            self.names[self._objects[key]] = name
        return self._objects[key]


class Access(NamedTuple):
    path: Node
    pointer: Scalar
    size: int
    writes: bool
    promises: frozenset[tuple[str, str]] = frozenset()  # Metadata that is not modelled.


class State:
    """`undefined` has conditions that mean undefined behaviour if they can be true or poison.

    `steady` has inputs that are not undef unless there is such behaviour.
    """

    def __init__(self, context: Context, function: Function, layout: Layout) -> None:
        self.context, self.f, self.function = context, context.f, function
        self.layout, self.values = layout, Values(context.f, layout)
        self.path, self.memory = self.f.true, memory.entry_memory(self.f)
        self.undefined: dict[Node, str] = {}
        self.steady: set[Node] = set()
        self.accesses: list[Access] = []
        self.place = "a parameter"
        # After a call that may free memory, an object that is not `lasting` must be `alive`.
        self.alive: Unknown | None = None
        self.lasting: set[Node] = set()
        self._occurrences: Counter[Node] = Counter()
        self._in_place: dict[Node, Node] = {}

    @property
    def declarations(self) -> Mapping[str, Mapping[str, str]]:
        return _attributes_of_functions(self.function.module)

    def begin(self, place: str) -> None:
        self.place = place
        self._in_place.clear()

    def doubt(self, reason: str) -> None:
        self.context.doubts.append(reason)

    def forbid(self, condition: Node, why: str) -> None:
        if condition is not self.f.false and self.path is not self.f.false:
            self.undefined.setdefault(self.f.all([self.path, condition]), f"{why} in {self.place}")

    def unguarded(self, node: Node) -> tuple[Node, list[Node]]:
        """The value under conditions that only make it poison, and those conditions."""
        conditions = []
        while True:
            if node.op is ops.SELECT and node.args[2].op is ops.POISON and not node.flags:
                conditions.append(node.args[0])
                node = node.args[1]
            elif node.op is TAINT:
                conditions.append(self.f.taint(self.f.true, node.args[1:]))
                node = node.args[0]
            else:
                return node, conditions

    def defined(self, node: Node, what: str = "value") -> Node:
        """Forbids poison and undef, and gives the one value that is left."""
        f, (node, conditions) = self.f, self.unguarded(node)
        for condition in conditions:
            self.forbid(f.negate(condition), f"a poison {what}")
        self.forbid(f.is_undefined(memory.split(node)[0] or node), f"a poison or undef {what}")
        stack = [node] if self.path is f.true else []
        while stack:
            each = stack.pop()
            is_scaled = each.op in (ops.MUL, ops.SHL) and each.flags and each.args[1].constant
            if each in f.varying and each not in self.steady:
                self.steady.add(each)
                stack += each.args if each.op in _INJECTIVE or is_scaled else ()
        return f.steady(node)

    def choosing(self, op: Op, type: Type, args: Sequence[Node], flags: Flag = NO_FLAGS) -> Node:
        """An operation that is free in its result. Float lanes of one instruction choose alike."""
        f = self.f
        first = f.make(op, type, args, Occurrence(0), flags)
        if first.op is not op or first in args:  # It was simplified away.
            return first
        if first not in self._in_place or op is PIN:
            self._in_place[first] = f.make(
                op, type, args, Occurrence(self._occurrences[first]), flags
            )
            self._occurrences[first] += 1
        return self._in_place[first]

    def null_is_valid(self, address_space: int) -> bool:
        return bool(address_space) or "null_pointer_is_valid" in self.function.attributes

    def extent(self, object: Node, type: Type, address_space: int) -> Node:
        f = self.f
        if object in self.context.sizes:
            return f.const(type, self.context.sizes[object])
        size = memory.size_of(f, object, type)
        if self.null_is_valid(address_space):
            return size
        return f.select(f.apply(ops.EQ, object, 0), f.const(type, 0), size)

    def is_inside(self, address: Node, object: Node, size: int, address_space: int) -> Node:
        """Whether `size` bytes from the address are in the object. It uses the address once."""
        f, type = self.f, address.type
        extent = self.extent(object, type, address_space)
        offset = memory.distance(f, memory.base_of(f, object, type), address)
        if size > type.mask:
            return f.false
        fits = f.apply(ops.ULE, f.const(type, size), extent) if size else f.true
        return f.all([fits, f.apply(ops.ULE, offset, f.apply(ops.SUB, extent, size))])

    def is_aligned(self, address: Node, alignment: int) -> Node:
        f = self.f
        return (
            f.apply(ops.EQ, f.apply(ops.AND, address, alignment - 1), 0)
            if alignment > 1
            else f.true
        )

    def access(
        self, pointer: Scalar, size: int, alignment: int, address_space: int, *, writes: bool
    ) -> tuple[Node, Node]:
        """Forbids what a load or a store must not do, and gives its object and address."""
        assert pointer.object
        f, address, object = self.f, self.defined(pointer.bits, "pointer"), pointer.object
        if not size:
            return object, address
        inside = self.is_inside(address, object, size, address_space)
        self.forbid(f.negate(inside), "an access outside its object")
        self.forbid(f.negate(self.is_aligned(address, alignment)), "a misaligned access")
        if writes:
            self.forbid(f.negate(memory.is_writable(f, object)), "a store to constant memory")
        if self.alive and object.op is not ops.CONST and object not in self.lasting:
            alive = f.make(APPLY, BOOLEAN, [object], self.alive)
            self.forbid(f.negate(alive), "an access to memory that a call has freed")
        self.accesses.append(Access(self.path, Scalar(address, object, pointer.via), size, writes))
        return object, address

    def read(self, plane: Node, object: Node, address: Node, offset: int) -> Node:
        return memory.read(self.f, plane, object, self.f.apply(ops.ADD, address, offset))

    def write(self, object: Node, address: Node, planes: Sequence[Sequence[Node]]) -> None:
        pairs = zip(self.memory, planes, strict=True)
        self.memory = memory.Memory(
            *(memory.store(self.f, p, object, address, b) for p, b in pairs)
        )

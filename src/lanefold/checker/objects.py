"""The objects that have names: global variables and allocas."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lanefold.checker import memory
from lanefold.checker.memory import BYTE, NO_OBJECT, OBJECT, Scalar
from lanefold.checker.state import State
from lanefold.checker.values import MOST_SCALARS, Value
from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.types import Type
from lanefold.llvm.meaning import intrinsic_name
from lanefold.llvm.syntax import Function, Instruction, Module
from lanefold.llvm.tokens import NAME, Cursor, Operand, Ty

# Another module's definition may take the place of such a one.
_REPLACEABLE = {"weak", "linkonce", "common", "extern_weak", "external", "appending"}
# Such a one may be at another's address.
_ANYWHERE = {"weak", "linkonce", "common", "unnamed_addr"}


class Global(NamedTuple):
    """`initializer` is None unless it is sure to be the one that the program has."""

    words: frozenset[str]
    type: Ty
    initializer: Operand | None
    alignment: int | None

    @property
    def pointer_type(self) -> Ty:
        space = next((word for word in self.words if word.startswith("addrspace")), "")
        return Cursor(f"ptr {space}").type()

    @property
    def is_constant(self) -> bool:
        return "constant" in self.words


def read_global(module: Module, name: str) -> Global | None:
    """None for a function or an alias."""
    cursor = Cursor(module.definitions.get(name, "alias void"))
    words = frozenset(cursor.words())
    if not words & {"global", "constant"}:
        return None
    type = cursor.type()
    is_final = not words & _REPLACEABLE and "externally_initialized" not in words
    initializer = cursor.operand(type) if is_final else None
    alignment = re.search(r', align (\d+)[^"]*$', cursor.text)
    return Global(words, type, initializer, int(alignment[1]) if alignment else None)


def spelled_out(module: Module, text: str) -> str:
    """The metadata nodes that `text` reaches, numbered in the order that it reaches them."""
    numbers: dict[str, int] = {}

    def renumber(found: re.Match[str]) -> str:
        if found[0][0] != '"' and found[0] not in numbers:
            numbers[found[0]] = len(numbers)
            texts.append(module.definitions[found[0]])
        return found[0] if found[0][0] == '"' else f"!{numbers[found[0]]}"

    texts = [text]
    return "\n".join(re.sub(r'"[^"]*"|!\d+', renumber, each) for each in texts)


def _lifetime_marks(function: Function, alloca: str | None) -> list[str]:
    calls = (each for each in function.instructions if "@llvm.lifetime." in each.text)
    return [intrinsic_name(each.parts.callee) for each in calls if alloca in each.uses]


class Objects:
    """The globals that are `private` are those that the other side's callers cannot know."""

    def __init__(self, state: State, private: Sequence[str] = (), *, in_region: bool) -> None:
        self._state, self._private, self._in_region = state, private, in_region
        self._module = state.function.module
        self._allocas: Counter[object] = Counter()
        self._alignments: dict[Node, int] = {}
        self.address_spaces: set[int] = set()  # Of the accesses.
        self.mergeable: set[Node] = set()  # Constants that may share an address.
        self._unplaced: set[Node] = set()  # Objects that may be at null, or where another is.
        self._marked: dict[Node, Node] = {}  # Allocas with lifetimes, and their addresses.
        self._metadata: dict[str, str] = {}

    def metadata(self, node: str) -> str:
        if node not in self._metadata:
            self._metadata[node] = node if self._in_region else spelled_out(self._module, node)
        return self._metadata[node]

    def has_own_address(self, pointer: Scalar) -> bool:
        """Whether its object is sure to be apart from null and the others, as the model has it."""
        assert pointer.object
        take_turns = self._marked if len(self._marked) > 1 else ()
        return {*self._unplaced, *take_turns}.isdisjoint(walk([pointer.object]))

    def _pointer(
        self, object: Node, type: Type, space: int, alignment: int, *, is_writable: bool
    ) -> Scalar:
        f, state = self._state.f, self._state
        if alignment + sum(state.context.sizes.values()) > type.mask >> 1:
            raise UnsupportedError("its objects may not fit in memory")
        if state.null_is_valid(space):
            self._unplaced.add(object)
        base, writable = memory.base_of(f, object, type), memory.is_writable(f, object)
        state.context.assume(state.is_aligned(base, alignment))
        state.context.assume(writable if is_writable else f.negate(writable))
        return state.values.pointer(base, object)

    def of_global(self, operand: Operand) -> Scalar:
        f, state, context, name = self._state.f, self._state, self._state.context, operand.text
        found, type = read_global(self._module, name), state.values.scalar_type(operand.type)
        if found is None or "extern_weak" in found.words:
            raise UnsupportedError(f"the address of {name} is not modelled")
        object = context.object(name, name, is_private=name in self._private)
        extent, size = memory.size_of(f, object, type), state.layout.alloc_size(found.type) or 0
        # The definition of what is only declared here may be larger.
        context.assume(
            f.apply(ops.EQ if found.initializer else ops.ULE, f.const(type, size), extent)
        )
        if found.initializer:
            context.sizes[object] = size
        elif size:
            context.typical[f.apply(ops.EQ, extent, size)] = f"{name} may be larger than declared"
        if not found.words.isdisjoint({"unnamed_addr", "local_unnamed_addr"}) and found.is_constant:
            self.mergeable.add(object)
        if found.words & _ANYWHERE or "!absolute_symbol" in self._module.definitions[name]:
            self._unplaced.add(object)
        space = operand.type.size
        alignment = found.alignment or state.layout.alignment(found.type) or 1
        return self._pointer(object, type, space, alignment, is_writable=not found.is_constant)

    def of_alloca(self, instruction: Instruction, args: Sequence[Value]) -> Scalar:
        """The two sides' allocas of one size are the same objects, in order."""
        f, state, parts = self._state.f, self._state, instruction.parts
        context = state.context
        assert parts.type
        space = next((int(w[10:-1]) for w in parts.after if w.startswith("addrspace")), 0)
        type = state.values.scalar_type(Ty("ptr", "ptr", space))
        if (each := state.layout.alloc_size(parts.type)) is None or "inalloca" in parts.words:
            raise UnsupportedError(f"an alloca of {parts.type} is not modelled")
        count = state.defined(args[0][0].bits, "size") if args else f.const(type, 1)
        size = f.apply(ops.MUL, f.resize(count, type.bits), each)
        if size.op is not ops.CONST:
            if self._in_region:
                raise UnsupportedError("an alloca of a variable size is not modelled")
            state.doubt("an alloca of a variable size may fail")
        kind = size, parts.alignment
        self._allocas[kind] += 1
        key = instruction.name if self._in_region else (kind, self._allocas[kind])
        object = context.object(key, instruction.name or "", is_private=not self._in_region)
        if size.op is ops.CONST:
            context.sizes[object] = size.attr
        differs = f.holds(f.apply(ops.NE, memory.size_of(f, object, type), size))
        fits = f.apply(ops.ULE, size, type.mask >> 1)
        state.forbid(f.negate(fits), "an alloca of half of all memory")
        context.assume(f.negate(f.all([f.holds(state.path), f.holds(fits), differs])))
        self._alignments[object] = parts.alignment
        pointer = self._pointer(object, type, space, parts.alignment, is_writable=True)
        marks = [] if self._in_region else _lifetime_marks(state.function, instruction.name)
        if marks:
            self._marked[object] = pointer.bits
            self.mark_lifetime(pointer, starts="lifetime.start" not in marks)
        return pointer

    def is_alloca(self, pointer: Scalar) -> Node:
        assert pointer.object
        f = self._state.f
        return f.any(memory.same_object(f, each, pointer.object) for each in self._alignments)

    def mark_lifetime(self, pointer: Scalar, *, starts: bool) -> None:
        """Either mark loses the contents. The byte before an alloca says whether it is alive."""
        f, state, object = self._state.f, self._state, pointer.object
        if pointer.bits.op is ops.POISON:
            return
        if (
            self._in_region
            or object is None
            or state.context.sizes.get(object, MOST_SCALARS) >= MOST_SCALARS
        ):
            raise UnsupportedError("lifetimes are modelled for small allocas of a constant size")
        size, fresh = state.context.sizes[object], f.undef if starts else f.poison
        state.doubt("what a load from a dead alloca gives is not settled")
        bytes = [f.const(BYTE, starts), *[fresh(BYTE)] * size]
        state.write(
            object,
            f.apply(ops.ADD, pointer.bits, -1),
            [bytes, [f.const(OBJECT, NO_OBJECT)] * len(bytes)],
        )

    def note_access(
        self, pointer: Scalar, address_space: int, alignment: int, *, writes: bool
    ) -> None:
        assert pointer.object
        f, state = self._state.f, self._state
        if self._alignments.get(pointer.object, alignment) < alignment:
            state.doubt("an alloca may happen to be aligned more than it must be")
        self.address_spaces.add(address_space)
        for object, base in self._marked.items() if writes else ():
            is_dead = f.apply(ops.EQ, state.read(state.memory.bytes, object, base, -1), 0)
            state.forbid(
                f.all([memory.same_object(f, object, pointer.object), is_dead]),
                "a store to a dead alloca",
            )


def globals_in(module: Module, text: str) -> list[str]:
    """The globals and named types that `text` reaches, through their definitions too."""
    found: dict[str, None] = {}
    texts = [text]
    for each in texts:
        for name in re.findall(rf'[@%]{NAME}|"[^"]*"', each):
            if name not in found and (name[0] == "@" or name in module.definitions):
                found[name] = None
                texts.append(module.definitions.get(name, ""))
    return list(found)

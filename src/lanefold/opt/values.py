"""What a whole function says of its values: who uses them, and what memory they point to."""

from __future__ import annotations

import functools
import re
from collections import Counter

from lanefold.llvm.layout import Layout
from lanefold.llvm.meaning import intrinsic_name
from lanefold.llvm.syntax import Function, Instruction
from lanefold.llvm.tokens import Cursor, Operand, Ty

_WRITING = ("store", "atomicrmw", "cmpxchg", "fence", "va_arg", "invoke", "callbr")
_DEFINED = ("alloca", "freeze")
_PARTIAL = "@llvm.vector.partial.reduce."
_MOST_STEPS = 8


def is_debug(instruction: Instruction) -> bool:
    return instruction.opcode[0] == "#"


def is_simple(access: Instruction) -> bool:
    """Whether a load or a store is neither volatile nor atomic."""
    return not access.parts.words


@functools.lru_cache(maxsize=256)  # The text holds the initializer, which may be long.
def _type_of_global(text: str) -> Ty | None:
    """It is None where another module may define the variable, with another size."""
    variable = re.match(r"((?:[a-z_]+(?:\(\w+\))? )*?)(?:global|constant) (.*)", text)
    if variable is None or re.search(r"extern|weak|linkonce|common|thread_local", variable[1]):
        return None
    return Cursor(variable[2]).type()


class FunctionValues:
    def __init__(self, function: Function, layout: Layout) -> None:
        self.function, self.layout = function, layout
        self.definitions = {each.name: each for each in function.instructions if each.name}
        self.uses = Counter(
            n for each in function.instructions if not is_debug(each) for n in each.uses
        )
        self.parameters = {each.text: each for each in function.signature.parameters}
        self._taken = {*self.definitions, *self.parameters, *(b.label for b in function.blocks)}
        self._suffixes: Counter[str] = Counter()

    def fresh(self, like: str | None) -> str:
        """A new name, which resembles `like` if that is more than a number."""
        stem = like if like and re.fullmatch(r"%[-a-zA-Z$._][-\w$.]*", like) else "%v"
        while True:
            self._suffixes[stem] += 1
            if (name := f"{stem}.{self._suffixes[stem]}") not in self._taken:
                self._taken.add(name)
                return name

    @functools.cached_property
    def flushes_denormals(self) -> bool:
        modes = (mode for name, mode in self.function.attributes.items() if "denormal" in name)
        return any(mode not in ("ieee", "ieee,ieee") for mode in modes)

    @functools.cached_property
    def _is_sanitized(self) -> bool:
        return any(name.startswith("sanitize_") for name in self.function.attributes)

    @functools.cached_property
    def partly_summed(self) -> set[str]:
        """The operands of partial reductions. LLVM makes a dot product only of their very form."""
        return {
            each.parts.operands[-1].text
            for each in self.function.instructions
            if each.opcode == "call" and _PARTIAL in each.text  # Spares parsing most calls.
            if each.parts.callee.startswith(_PARTIAL)
        }

    def is_defined(self, name: str) -> bool:
        """Whether a value cannot be `undef`."""
        if name in self.parameters:
            return "noundef" in self.parameters[name].attributes
        found = self.definitions.get(name)
        return found is not None and (found.opcode in _DEFINED or "!noundef" in found.metadata)

    def may_write(self, instruction: Instruction) -> bool:
        """Whether memory may differ after it, or be freed."""
        if instruction.opcode == "load":
            return not is_simple(instruction)
        if instruction.opcode != "call":
            return instruction.opcode in _WRITING
        callee = self.function.module.by_name.get(instruction.parts.callee)
        is_pure = callee is not None and callee.attributes.get("memory") in ("none", "read")
        return not is_pure and intrinsic_name(instruction.parts.callee) != "assume"

    def assumed_limit(self, instruction: Instruction) -> dict[Operand, int]:
        """For an `llvm.assume` that a value is below some constant, that constant."""
        if instruction.opcode != "call" or "@llvm.assume(" not in instruction.text:
            return {}
        test = self.definitions.get(instruction.parts.operands[0].text)
        if test is None or test.opcode != "icmp" or test.parts.words[-1] != "ult":
            return {}
        value, limit = test.parts.operands
        return {value: int(limit.text)} if limit.text.isdigit() else {}

    def readable(self, pointer: str) -> range:
        """The bytes, counted from a pointer, that may be loaded whatever the program does."""
        if self._is_sanitized:
            return range(0)  # A sanitizer would report what the program never read.
        offset = 0
        for _ in range(_MOST_STEPS):
            found = self.definitions.get(pointer)
            if found is None or found.opcode != "getelementptr":
                break
            step = self.layout.gep(found.parts)
            if step is None or step.terms:
                return range(0)
            pointer, offset = found.parts.operands[0].text, offset + step.constant
        return range(-offset, self._size(pointer) - offset)

    def _size(self, pointer: str) -> int:
        if parameter := self.parameters.get(pointer):
            sizes = (re.fullmatch(r"dereferenceable\((\d+)\)", a) for a in parameter.attributes)
            return next((int(size[1]) for size in sizes if size), 0)
        found = self.definitions.get(pointer)
        if found and found.opcode == "alloca" and found.parts.type and not found.parts.operands:
            return self.layout.alloc_size(found.parts.type) or 0
        text = self.function.module.definitions.get(pointer, "") if pointer[0] == "@" else ""
        type = _type_of_global(text)
        return (type and self.layout.store_size(type)) or 0

"""A module as LLVM printed it: its text, divided into functions, blocks and instructions.

Nothing is lost, and an instruction is taken apart only when someone asks for its `parts`.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from lanefold.llvm.tokens import CLAUSES, NAME, ORDERINGS, Cursor, Operand, Ty

_HEAD = re.compile(rf"\s*(?:(%{NAME}) = )?(?:(?:tail|musttail|notail) )?([#\w]+)")
# A `%` inside a string is no name, and one in a `blockaddress` may be another function's.
LOCAL_OR_STRING = re.compile(rf'%{NAME}|"[^"]*"|blockaddress\(@{NAME}, %{NAME}\)')
_METADATA = re.compile(r"(?:, ![-\w.\\]+ !\d+)*$")
_LABEL = re.compile(rf"({NAME}):")
_ONE_TYPE = {
    *("add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or"),
    *("xor", "fadd", "fsub", "fmul", "fdiv", "frem", "icmp", "fcmp"),
}
_TYPE_FIRST = frozenset(["load", "alloca", "getelementptr", "phi", "landingpad"])
_PADS = frozenset(["catchswitch", "catchpad", "cleanuppad", "catchret", "cleanupret"])
_KEYWORDS = frozenset(["align", "addrspace", *ORDERINGS, *CLAUSES])
_LABEL_TYPE, _TOKEN_TYPE = Ty("label", "other"), Ty("token", "other")


class Parts(NamedTuple):
    """What follows an instruction's opcode.

    words     keywords before its first type: flags, a predicate, `volatile`, return attributes
    type      what a cast, load, phi or call gives; what an alloca or getelementptr steps over
    operands  in order, labels too; a phi and a switch alternate values and labels
    after     the rest: `align 4`, orderings, an aggregate's indices, a call's attributes and
              the labels of an invoke
    """

    words: tuple[str, ...]
    type: Ty | None
    operands: list[Operand]
    after: tuple[str, ...] = ()
    callee: str = ""

    @property
    def alignment(self) -> int:
        return next((int(word[6:]) for word in self.after if word.startswith("align ")), 1)


class Instruction:
    """`text` has no final newline. A debug record, such as `#dbg_value`, counts as one."""

    __slots__ = ("_parts", "_start", "_uses", "name", "opcode", "text")

    def __init__(self, text: str) -> None:
        head = _HEAD.match(text)
        assert head, text
        self.text, self._start = text, head.end()
        self.name: str | None = head[1]
        self.opcode = sys.intern(head[2])
        self._uses: list[str] | None = None
        self._parts: Parts | None = None

    @property
    def uses(self) -> list[str]:
        """The local names that it mentions, labels and named types included."""
        if self._uses is None:
            found = LOCAL_OR_STRING.findall(self.text, self._start)
            self._uses = [each for each in found if each[0] == "%"]
        return self._uses

    @property
    def metadata(self) -> str:
        """Its attachments, each with the comma before it."""
        start = self.text.find(", !")
        found = _METADATA.search(self.text, start) if start > 0 else None
        return found[0] if found else ""

    @property
    def debug_location(self) -> str:
        """Its `!dbg` attachment, with the comma before it."""
        found = re.search(r", !dbg !\d+", self.metadata)
        return found[0] if found else ""

    @property
    def parts(self) -> Parts:
        """Debug records have none."""
        if self._parts is None:
            self._parts = self._taken_apart()
        return self._parts

    def renamed(self, names: Mapping[str, str]) -> Instruction:
        """With these operands in place of the names that it uses."""
        if names.keys().isdisjoint(self.uses):
            return self
        start = self.text.index("%") + len(self.name) if self.name else 0
        rest = LOCAL_OR_STRING.sub(lambda found: names.get(found[0], found[0]), self.text[start:])
        return Instruction(self.text[:start] + rest)

    def _taken_apart(self) -> Parts:
        if self.opcode[0] == "#":
            return Parts((), None, [])
        cursor = Cursor(self.text[self._start : len(self.text) - len(self.metadata)])
        opcode = self.opcode
        words = (cursor.take(),) if opcode in _PADS else cursor.words()
        if opcode in ("call", "invoke", "callbr"):
            return _call(cursor, words)
        type, operands, after = None, list[Operand](), []
        if opcode in _TYPE_FIRST:
            type = cursor.type()
        elif opcode in _PADS:
            operands.append(Operand(_TOKEN_TYPE, cursor.take()))
        has_list = opcode in _PADS or opcode in ("phi", "switch", "indirectbr")
        while cursor.next:
            if cursor.next in (",", "]") or (has_list and cursor.next in ("[", "to")):
                cursor.take()
            elif cursor.skip("to") or (opcode == "va_arg" and operands):
                type = cursor.type()
            elif opcode == "phi":
                operands.append(cursor.operand(_LABEL_TYPE if len(operands) % 2 else type))
            elif opcode == "switch" and operands:  # No comma follows a label.
                operands.append(Operand(cursor.type(), cursor.take()))
            elif opcode in _ONE_TYPE and operands:
                operands.append(cursor.operand(operands[0].type))
            elif cursor.next.isdigit() or cursor.next in _KEYWORDS:
                after.append(cursor.word())
            else:
                operands.append(cursor.operand())
        return Parts(words, type, operands, tuple(after))

    def __reduce__(self) -> tuple[object, ...]:
        return Instruction, (self.text,)

    def __repr__(self) -> str:
        return self.text.strip()


def _call(cursor: Cursor, words: tuple[str, ...]) -> Parts:
    type = cursor.type()
    if cursor.next == "(":  # The parameters of a variadic function.
        cursor.group()
    start = cursor.at
    if cursor.next[0] in "@%":
        cursor.take()
    elif cursor.skip("asm"):
        while cursor.next != "(":
            cursor.take()
    else:  # A constant, such as `null` or `inttoptr (i64 8 to ptr)`.
        while cursor.next != "(":
            cursor.take()
        if cursor.since(start) not in ("null", "undef", "poison"):
            cursor.group()
    callee, _ = cursor.since(start), cursor.take()
    operands, after = cursor.operands(")"), []
    while cursor.next:
        start = cursor.at
        cursor.group() if cursor.next == "[" else cursor.word()
        after.append(cursor.since(start))
    return Parts(words, type, operands, tuple(after), callee)


@dataclass(eq=False)
class Block:
    """`label` is as a branch names it, and `heading` is its lines before the first instruction."""

    label: str
    heading: str
    instructions: list[Instruction] = field(default_factory=list)


class Signature(NamedTuple):
    """`words` stand before the return type, and `after` follows the parameters."""

    name: str
    words: tuple[str, ...]
    returns: Ty
    parameters: list[Operand]
    after: str


@dataclass(eq=False)
class Function:
    """A definition, or a declaration, which has no blocks."""

    module: Module = field(repr=False)
    heading: str
    blocks: list[Block] = field(default_factory=list)

    @cached_property
    def signature(self) -> Signature:
        cursor = Cursor(self.heading)
        cursor.take()
        words, returns, name = cursor.words(), cursor.type(), cursor.take()
        cursor.take()
        parameters = cursor.operands(")")
        if not self.blocks:  # Its parameters have no names, so the last word is an attribute too.
            parameters = [
                Operand(t, "", (*more, last) if last else ()) for t, last, more in parameters
            ]
        after = self.heading[len(cursor.since(0)) :].removesuffix("{").strip()
        return Signature(name, words, returns, parameters, after)

    @property
    def name(self) -> str:
        """With its `@`, and its quotes if it has any."""
        return self.signature.name

    @cached_property
    def attributes(self) -> dict[str, str]:
        """The function's own, such as `optnone`: "" and `target-cpu`: `znver5`."""
        return self.module.attributes(self.signature.after)

    @property
    def instructions(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks for instruction in block.instructions)

    def __str__(self) -> str:
        lines = [self.heading]
        for block in self.blocks:
            lines += [block.heading] * bool(block.heading)
            lines += [instruction.text for instruction in block.instructions]
        return "\n".join([*lines, "}"] if self.blocks else lines)


class Module:
    """`items` are its functions and its other lines, in order; printing them gives `text` again."""

    def __init__(self, text: str) -> None:
        self.items: list[Function | str] = []
        self.functions: list[Function] = []
        self._groups: dict[str, str] = {}
        lines = iter(text.split("\n"))
        for line in lines:
            if line.startswith(("define ", "declare ")):
                self.functions.append(Function(self, line))
                self.items.append(self.functions[-1])
                if line[2] == "f":
                    _read_body(self.functions[-1], lines)
                continue
            self.items.append(line)
            if line.startswith("attributes #"):
                _, number, _, self._groups[number] = line.split(" ", 3)

    def _setting(self, name: str) -> str:
        lines = (item for item in self.items if isinstance(item, str))
        return next((line.split('"')[1] for line in lines if line.startswith(f"target {name}")), "")

    @cached_property
    def triple(self) -> str:
        return self._setting("triple")

    @cached_property
    def datalayout(self) -> str:
        return self._setting("datalayout")

    @cached_property
    def by_name(self) -> dict[str, Function]:
        return {function.name: function for function in self.functions}

    @cached_property
    def definitions(self) -> dict[str, str]:
        """What follows the `=` of each global variable (`@g`), named type (`%t`) and `!node`."""
        found = (re.match(rf"([@%!]{NAME}) = (.*)", i) for i in self.items if isinstance(i, str))
        return {each[1]: each[2] for each in found if each}

    def attributes(self, text: str) -> dict[str, str]:
        """The attributes of the groups, such as `#0`, that `text` names."""
        groups = " ".join(self._groups[number] for number in re.findall(r"(?<!\S)#\d+", text))
        pairs = re.findall(r'"([^"]*)"(?:="([^"]*)")?|(\w+)(?:\(([^)]*)\))?', groups)
        return {key or word: value or argument for key, value, word, argument in pairs}

    def __str__(self) -> str:
        return "\n".join(map(str, self.items))


def _read_body(function: Function, lines: Iterator[str]) -> None:
    block, gap = Block("", ""), ""
    for line in lines:
        if line == "}":
            break
        if not line:
            gap += "\n"
        elif line[0] != " ":
            label = _LABEL.match(line)
            assert label, line
            block, gap = Block(f"%{label[1]}", gap + line), ""
        elif line[2] == "]" or (line[2] == " " and not line.startswith("    #dbg_")):
            block.instructions[-1].text += f"\n{line}"
        else:
            if not block.instructions:
                function.blocks.append(block)
            block.instructions.append(Instruction(line))
    if not function.blocks[0].label:  # It takes the number after the unnamed parameters.
        unnamed = sum(each.text[1:].isdigit() for each in function.signature.parameters)
        function.blocks[0].label = f"%{unnamed}"

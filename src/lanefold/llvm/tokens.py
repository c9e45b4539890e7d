"""Reads types and operands from text that LLVM printed, and which is therefore well formed."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

NAME = r'(?:[-\w$.]+|"[^"]*")'
_PLAIN_VECTOR = r"<\d+ x (?:i\d+|half|float|double)>"  # So common that it is one token.
_TOKEN = re.compile(rf'([%@!#$]?{NAME}(?:(?<=\de)\+\d+|(?<=c)"[^"]*")?|{_PLAIN_VECTOR}|\S)')
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}
_OTHER_TYPES = frozenset(
    {"void", "label", "metadata", "token", "bfloat", "fp128", "x86_fp80", "ppc_fp128", "x86_amx"}
)
# Attributes whose argument has no parentheses.
_WITH_NUMBER = ("align", "cc")
ORDERINGS = frozenset(
    ["syncscope", "unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst"]
)
CLAUSES = frozenset(["cleanup", "catch", "filter", "unwind", "caller", "within", "from"])
_AFTER_OPERAND = frozenset(["", ",", "to", ")", "]", "}", ">", *ORDERINGS, *CLAUSES])


class Ty(NamedTuple):
    """An LLVM type. `kind` is int, float, ptr, vector, scalable, array, struct, named or other.

    `size` is an int's or a float's bits, a pointer's address space, or a count of `parts[0]`.
    """

    text: str
    kind: str
    size: int = 0
    parts: tuple[Ty, ...] = ()

    @property
    def is_packed(self) -> bool:
        return self.kind == "struct" and self.text.startswith("<")

    def __str__(self) -> str:
        return self.text


_POINTER = Ty("ptr", "ptr")


class Operand(NamedTuple):
    """`text` is a name such as `%x` or `@g`, or a constant as LLVM prints it."""

    type: Ty
    text: str
    attributes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


@functools.lru_cache(maxsize=1024)
def _simple_type(token: str) -> Ty | None:
    if token in _FLOAT_BITS:
        return Ty(token, "float", _FLOAT_BITS[token])
    if token[:1] == "<" and token != "<":
        lanes, _, element = token[1:-1].split()
        return Ty(token, "vector", int(lanes), (Cursor(element).type(),))
    if token[:1] == "i" and token[1:].isdigit():
        return Ty(token, "int", int(token[1:]))
    return Ty(token, "other") if token in _OTHER_TYPES else None


class Cursor:
    def __init__(self, text: str) -> None:
        self.text = text
        self._pieces = _TOKEN.split(text)  # Gaps and tokens in turn.
        self._tokens = [*self._pieces[1::2], "", ""]
        self.at = 0
        self.next = self._tokens[0]  # It is "" at the end.

    def take(self) -> str:
        token = self.next
        self.at += 1
        self.next = self._tokens[self.at]
        return token

    def skip(self, token: str) -> bool:
        """Takes the next token if it is this one."""
        return self.next == token and bool(self.take())

    def since(self, start: int) -> str:
        """The text of the tokens from number `start` to here."""
        return "".join(self._pieces[2 * start + 1 : 2 * self.at])

    def group(self) -> None:
        """Takes one token, or a whole bracketed group."""
        depth = 0
        while True:
            token = self.take()
            depth += (token in _CLOSERS) - (token in _CLOSERS.values())
            if depth <= 0:
                return

    def word(self) -> str:
        """A keyword or an attribute, with its argument: `nsw`, `align 4`, `range(i8 0, 9)`."""
        start = self.at
        if self.take() in _WITH_NUMBER or self.next == "(":
            self.group()
        return self.since(start)

    def _is_type(self) -> bool:
        token = self.next
        return token[:1] in "%<[{" or token in ("ptr", "target") or bool(_simple_type(token))

    def words(self) -> tuple[str, ...]:
        """The keywords and attributes before a type."""
        found = []
        while not self._is_type():
            found.append(self.word())
        return tuple(found)

    def type(self) -> Ty:
        start, token = self.at, self.take()
        if simple := _simple_type(token):
            return simple
        kind, size, parts = "named", 0, list[Ty]()
        if token == "ptr":
            if self.next != "addrspace":
                return _POINTER
            kind, size = "ptr", int(self.word()[10:-1])
        elif token == "target":
            kind = "other"
            self.group()
        elif token == "{" or (token == "<" and self.skip("{")):
            kind = "struct"
            while not self.skip("}"):
                parts.append(self.type())
                self.skip(",")
            if token == "<":
                self.take()
        elif token in "<[":
            is_scalable = self.skip("vscale") and self.skip("x")
            kind = "array" if token == "[" else "scalable" if is_scalable else "vector"
            size, _ = int(self.take()), self.take()
            parts.append(self.type())
            self.take()
        return Ty(self.since(start), kind, size, tuple(parts))

    def operand(self, type: Ty | None = None) -> Operand:
        """A type, unless it is given, then any attributes and a value."""
        type, words = type or self.type(), []
        if self.next not in _AFTER_OPERAND and self._tokens[self.at + 1] in (",", ""):
            return Operand(type, self.take())
        while self.next not in _AFTER_OPERAND:
            start = self.at
            self.word() if self.next[0].isalpha() else self.group()
            words.append((start, self.since(start)))
        # The keywords of a constant expression belong to it: `getelementptr inbounds (...)`.
        first = next((i for i, (_, w) in enumerate(words) if _starts_value(w)), len(words) - 1)
        text = self.since(words[first][0]) if words else ""
        return Operand(type, text, tuple(word for _, word in words[: max(first, 0)]))

    def operands(self, closer: str) -> list[Operand]:
        """A list with commas, up to and including `closer`."""
        found = []
        while not self.skip(closer):
            if not self.skip("..."):
                found.append(self.operand())
            self.skip(",")
        return found


_EXPRESSIONS = ("getelementptr", "add ", "sub ", "xor ", "trunc ", "dso_local_equivalent", "no_cfi")


def _starts_value(word: str) -> bool:
    return not word[0].isalpha() or f"{word} ".startswith(_EXPRESSIONS)

"""The tuples and strings of a rule, as trees."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from lanefold.errors import Error
from lanefold.ir.ops import FAST, NO_FLAGS, Flag

# The largest rule of Mesa 25 has under 400 parts, and is under 20 deep.
MOST_PARTS, DEEPEST = 20_000, 100

_CONDITIONS = r"(?:\((?P<conditions>[^()]+)\))?"
_SWIZZLE = r"(?:\.(?P<swizzle>[a-pw-z]+))?"
_OPCODE = re.compile(
    rf"(?P<mark>[~!]?)(?P<name>\w+)(?:@(?P<bits>\d+))?{_CONDITIONS}{_SWIZZLE}", re.ASCII
)
_NAME = re.compile(
    r"(?P<mark>#?)(?P<name>[A-Za-z]\w*)(?:@(?P<type>int|uint|bool|float)?(?P<bits>\d+)?)?"
    + _CONDITIONS
    + _SWIZZLE,
    re.ASCII,
)
_FREEDOMS = {name: Flag[name] for name in ("nsz", "nnan", "ninf", "contract")}
# These steer Mesa's generator, or say which flags a new instruction gets.
_DIRECTIVES = re.compile(r"many-comm-expr|preserve_\w+|vec\d|u?int|float|bool")
_LANES = {**dict(zip("abcdefghijklmnop", range(16), strict=True)), "x": 0, "y": 1, "z": 2, "w": 3}


@dataclass(frozen=True, eq=False)
class Literal:
    value: bool | int | float

    def __str__(self) -> str:
        is_pattern = isinstance(self.value, int) and abs(self.value) > 0xFF
        return hex(int(self.value)) if is_pattern else repr(self.value)


@dataclass(frozen=True, eq=False)
class Name:
    """A use of a variable. `a@float` has the helper `is_float`; `bits` may be 0."""

    text: str
    name: str
    constant: bool
    bits: int
    helpers: tuple[str, ...]
    swizzle: tuple[int, ...]

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, eq=False)
class Expression:
    """`freedoms` are those written on it: all of them for `~`. One that is `exact` gets none."""

    text: str
    opcode: str
    bits: int
    freedoms: Flag
    exact: bool
    helpers: tuple[str, ...]
    swizzle: tuple[int, ...]
    sources: tuple[Tree, ...]

    def __str__(self) -> str:
        return f"{self.text}({', '.join(map(str, self.sources))})"


Tree: TypeAlias = Literal | Name | Expression


def parts(tree: Tree) -> Iterator[Tree]:
    """The tree, and all under it, from left to right."""
    stack = [tree]
    while stack:
        yield (part := stack.pop())
        if isinstance(part, Expression):
            stack += part.sources[::-1]


def parse(value: object) -> Tree:
    count = 0

    def visit(value: object, depth: int) -> Tree:
        nonlocal count
        count += 1
        if count > MOST_PARTS or depth > DEEPEST:
            raise Error(f"a rule may have {MOST_PARTS:,} parts, and be {DEEPEST} deep")
        match value:
            case bool() | int() | float():
                return Literal(value)
            case str():
                return _name(value)
            case tuple((str(opcode), *sources)):
                return _expression(opcode, tuple([visit(each, depth + 1) for each in sources]))
        raise Error(f"{value!r:.60} is not a number, a variable, or an opcode with its sources")

    return visit(value, 0)


def _words(found: re.Match[str]) -> list[str]:
    words = (found["conditions"] or "").replace(",", " ").split()
    if stranger := next((each for each in words if not re.fullmatch(r"[\w-]+", each)), None):
        raise Error(f"{stranger!r} in {found.string!r} is not the name of a condition")
    return [word for word in words if not _DIRECTIVES.fullmatch(word)]


def _swizzle(found: re.Match[str]) -> tuple[int, ...]:
    return tuple([_LANES[letter] for letter in found["swizzle"] or ""])


def _name(text: str) -> Name:
    found = _NAME.fullmatch(text)
    if not found or found["name"] in ("True", "False"):
        raise Error(f"{text!r} is not a variable: write [#]name[@bits][(condition)][.swizzle]")
    typed = [f"is_{found['type'].removeprefix('u')}"] if found["type"] else []
    helpers, bits = (*typed, *_words(found)), int(found["bits"] or 0)
    return Name(text, found["name"], bool(found["mark"]), bits, helpers, _swizzle(found))


def _expression(text: str, sources: tuple[Tree, ...]) -> Expression:
    found = _OPCODE.fullmatch(text)
    if not found:
        raise Error(f"{text!r} is not an opcode: write [~ or !]name[@bits][(conditions)]")
    words, freedoms = _words(found), FAST if found["mark"] == "~" else NO_FLAGS
    for word in words:
        freedoms |= _FREEDOMS.get(word, NO_FLAGS)
    helpers = tuple([word for word in words if word not in _FREEDOMS])
    exact, bits = found["mark"] == "!", int(found["bits"] or 0)
    return Expression(text, found["name"], bits, freedoms, exact, helpers, _swizzle(found), sources)

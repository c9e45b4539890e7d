"""What all sizings of a rule share: its variables, which parts are floats, and its helpers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from lanefold.ir.terms import Term, Variable
from lanefold.nir import helpers
from lanefold.nir.sizes import Part, Sized
from lanefold.nir.syntax import Expression, Literal, Name

_MOVERS = re.compile(r"b(8|16|32)?csel|mov|vec\d+")
_KEEP_BOOLEANS = re.compile(rf"i(and|or|xor|not)|{_MOVERS.pattern}")


def moved(part: Part) -> list[Part]:
    """The sources that an instruction only passes on."""
    is_mover = part.opcode and _MOVERS.fullmatch(part.opcode.name)
    return [each for each in part.sources if each.kind != "b"] if is_mover else []


class Test(NamedTuple):
    """What a `helper` on a `subject` says of the parts that it reads, each as a kind of number."""

    helper: str
    subject: Part
    holds: Callable[..., Term]
    read: list[tuple[Part, str]]


class Reading:
    """
    granting   the instructions whose flags cover every float of the search
    tests      what helpers say of values
    questions  the other helpers, and their subjects
    """

    def __init__(self, sized: Sized) -> None:
        search, replace = sized.search, sized.replace
        everything = [*search.walk(), *replace.walk()]
        self.uses = {
            name: [p for p in everything if isinstance(p.tree, Name) and p.tree.name == name]
            for name in sized.lanes
        }
        assert isinstance(search.tree, Expression)
        as_float = [*filter(None, map(helpers.ONLY_AS_FLOAT.fullmatch, search.tree.helpers))]
        self.only_as_float = bool(as_float)
        self.any_zero = any(each["nsz"] for each in as_float)
        demands = filter(None, map(helpers.ONLY_LOW_BITS.fullmatch, search.tree.helpers))
        self.demanded_bits = min((int(each[1]) for each in demands), default=None)
        self.floats = self._floats(sized, everything)
        self.granting = set(self._granting(search, is_covered=False))
        self.has_fixed_lanes = any(p.opcode and not p.opcode.lanewise for p in everything)
        self.tests: list[Test] = []
        self.questions: list[tuple[str, Part]] = []
        self.constants = {
            p.tree.name for p in search.walk() if isinstance(p.tree, Name) and p.tree.constant
        }
        for part in search.walk():
            for name in () if isinstance(part.tree, Literal) else part.tree.helpers:
                self._read_helper(name, part)
        self.booleans = list(self._booleans(search, is_boolean=False))
        self.variables = {
            name: Variable(name, constant=name in self.constants) for name in sized.lanes
        }

    def _floats(self, sized: Sized, everything: Sequence[Part]) -> set[Part]:
        """Floats spread through what only moves values, and between the uses of a variable."""
        search = sized.search
        groups = [[part, *moved(part)] for part in everything] + list(self.uses.values())
        groups += [[search, sized.replace]] * bool(moved(search) or search.opcode_is_float)
        computed = {p for p in everything if p.opcode and not moved(p)}
        found = {p for p in everything if p.kind == "f" or p.opcode_is_float or p.is_float_literal}
        found |= {search, sized.replace} if self.only_as_float else set()
        while more := {p for each in groups if not found.isdisjoint(each) for p in each} - found:
            found |= more
        return {p for p in found if p not in computed or p.opcode_is_float}

    def _granting(self, part: Part, is_covered: bool) -> Iterator[Part]:
        """Flags speak of operands too, so a select or a conversion may rely on its user's."""
        if not part.opcode:
            return
        is_float = part in self.floats
        if any(each.kind == "f" for each in part.sources) or (is_float and not is_covered):
            yield part
        for source in part.sources:
            is_passed_on = is_float and source in moved(part)
            yield from self._granting(source, source.kind == "f" or is_passed_on)

    def _read_helper(self, name: str, part: Part) -> None:
        tree = part.tree
        if isinstance(tree, Expression):
            if promise := helpers.promise(name, tree.opcode):
                self.tests.append(Test(name, part, promise, [(each, "u") for each in part.sources]))
                return
        elif isinstance(tree, Name) and (
            restriction := helpers.restriction(name, is_constant=tree.name in self.constants)
        ):
            kind = "f" if part in self.floats and part.kind == "u" else part.kind
            self.tests.append(
                Test(name, part, restriction.test, [(part, restriction.kind or kind)])
            )
            self.constants |= {tree.name} if restriction.constants else set()
            return
        self.questions.append((name, part))

    def _booleans(self, part: Part, is_boolean: bool) -> Iterator[Part]:
        """The variables that hold booleans, which are 0 or ~0 however wide they are."""
        is_boolean |= part.kind == "b"
        if is_boolean and isinstance(part.tree, Name):
            yield part
        keeps = bool(part.opcode and _KEEP_BOOLEANS.fullmatch(part.opcode.name))
        for source in part.sources:
            yield from self._booleans(source, is_boolean and keeps)

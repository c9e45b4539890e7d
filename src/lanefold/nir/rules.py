"""A rule of Mesa's, as a rule for the matcher and the prover."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from lanefold.errors import UnsupportedError
from lanefold.ir.ops import NO_FLAGS, Flag
from lanefold.nir import options
from lanefold.nir.reading import Reading
from lanefold.nir.sizes import Dialect, Part, Sized
from lanefold.nir.sizing import Sizing
from lanefold.nir.syntax import Expression, Tree, parts
from lanefold.rewrite.rule import BaseRule, Needs


@dataclass(frozen=True, eq=False)
class Transform(BaseRule):
    """`search` becomes `replace` where the C `condition` holds.

    `on_values` is a condition in C on the matched values, and `status` what Mesa's tests expect.
    NIR has no `poison` inputs, but LLVM has: there, a rule that they would break `freezes` them.
    """

    search: Expression
    replace: Tree
    condition: str = "true"
    on_values: str = ""
    status: str = ""
    dialect: Dialect = Dialect()  # noqa: RUF009
    always: bool = True
    poison: bool = False
    freezes: bool = False
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        conditions = [each for each in (self.condition, self.on_values) if each not in ("", "true")]
        return " if ".join([f"{self.search} -> {self.replace}", *conditions])

    @functools.cached_property
    def freedoms(self) -> Flag:  # type: ignore[override]
        written = (each.freedoms for each in parts(self.search) if isinstance(each, Expression))
        return functools.reduce(operator.or_, written)

    @property
    def alternatives(self) -> Sequence[Needs]:
        return options.alternatives(self.condition)

    @functools.cached_property
    def sized(self) -> Sized:
        return Sized(self.search, self.replace, self.dialect)

    @functools.cached_property
    def reading(self) -> Reading:
        return Reading(self.sized)

    def flags_of(self, part: Part) -> Flag:
        """Those that an instruction must have to match a part of the search."""
        assert isinstance(part.tree, Expression)
        return self.freedoms if part in self.reading.granting or part.tree.freedoms else NO_FLAGS

    def instances(self) -> list[Sizing]:
        if self.on_values:
            raise UnsupportedError("its condition is C that reads the matched values")
        return [Sizing(self, self.reading, bits) for bits in self.sized.sizings()]

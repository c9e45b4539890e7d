"""Rules as data: an identity, when it holds, and the types at which it may fire."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from lanefold.ir.graph import Graph, Node
from lanefold.ir.ops import NO_FLAGS, Flag
from lanefold.ir.terms import Operand, Term, Value, Variable, build, resolve, variables_of
from lanefold.ir.types import INTEGERS, Number


@dataclass(frozen=True, eq=False)
class Rule:
    """`pattern` may become `replacement`, for each of `types` as its variables' type.

    when      a condition that the matcher must show "true or poison", and the prover assumes
    needs     target features without which it does not fire
    freedoms  fast-math flags that the matched float operations must carry
    always    it fires whatever it costs: a canonical form, or a lowering
    bits      for a rule that looks across lanes, the vector sizes at which it may fire
    """

    pattern: Term
    replacement: Operand
    when: Term | None = None
    types: Sequence[Number] = INTEGERS
    needs: frozenset[str] = frozenset()
    freedoms: Flag = NO_FLAGS
    always: bool = False
    bits: Sequence[int] = ()
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        condition = "" if self.when is None else f" when {self.when}"
        return f"{self.pattern} -> {self.replacement}{condition}"

    @cached_property
    def variables(self) -> list[Variable]:
        return variables_of(self.pattern)

    def instances(self) -> list[Instance]:
        return [Instance(self, number, bits) for number in self.types for bits in self.bits or [0]]


class Statement(NamedTuple):
    """What there is to prove: given `condition`, `target` refines `source`."""

    source: Node
    target: Node
    condition: Node | None
    inputs: Mapping[Variable, Value]


@dataclass(frozen=True, eq=False)
class Instance:
    """A rule at one type, and at one vector size unless `bits` is 0."""

    rule: Rule
    number: Number
    bits: int = 0

    def __str__(self) -> str:
        return f"{self.number} in {self.bits} bits" if self.bits else str(self.number)

    def inputs(self, graph: Graph) -> dict[Variable, Value]:
        """A variable node for each of the rule's variables, which is its attribute."""
        numbers = {each: resolve(each.spec, self.number) for each in self.rule.variables}
        return {
            variable: Value(graph.variable(n.type(self.bits // n.bits or 1), variable), n)
            for variable, n in numbers.items()
        }

    def replacement(
        self,
        matched: Node,
        inputs: Mapping[Variable, Value],
        finish: Callable[[Node], Node] | None = None,
    ) -> Node:
        term = self.rule.replacement
        if isinstance(term, Term):
            return build(term, inputs, finish).node
        return Value(matched, self.number).literal(term).node

    def statement(self) -> Statement:
        inputs, when = self.inputs(Graph()), self.rule.when
        source = build(self.rule.pattern, inputs).node
        condition = None if when is None else build(when, inputs).node
        return Statement(source, self.replacement(source, inputs), condition, inputs)


@dataclass
class RuleSet:
    """The rules of one topic, in order. Calling it adds one:

    rule = RuleSet()
    rule(a + 0, a)
    """

    types: Sequence[Number] = INTEGERS
    always: bool = False
    rules: list[Rule] = field(default_factory=list)

    def __call__(
        self,
        pattern: Term,
        replacement: Operand,
        *,
        when: Term | None = None,
        types: Sequence[Number] = (),
        needs: Iterable[str] = (),
        freedoms: Flag = NO_FLAGS,
        always: bool = False,
        bits: Sequence[int] = (),
    ) -> None:
        caller = sys._getframe(1)
        self.rules.append(
            Rule(
                pattern,
                replacement,
                when,
                types or self.types,
                frozenset([needs] if isinstance(needs, str) else needs),
                freedoms,
                always or self.always,
                bits,
                caller.f_code.co_filename,
                caller.f_lineno,
            )
        )

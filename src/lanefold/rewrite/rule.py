"""Rules as data: an identity, when it holds, and the types at which it may fire."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from lanefold.errors import Error
from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node
from lanefold.ir.ops import NO_FLAGS, Flag
from lanefold.ir.terms import Operand, Term, Value, Variable, build, resolve, variables_of
from lanefold.ir.types import INTEGERS, Number

Inputs: TypeAlias = Mapping[Variable, Value]
Finish: TypeAlias = Callable[[Node], Node]
# Features and options that must all be set, but for those after a "!", which must not be.
Needs: TypeAlias = frozenset[str]


def are_met(needs: Needs, options: Container[str]) -> bool:
    return all((need.removeprefix("!") in options) != need.startswith("!") for need in needs)


def conjuncts(condition: Node) -> list[Node]:
    """The matcher shows each of these apart, so poison in one does not excuse another."""
    if condition.op is ops.AND:
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [condition]


def _parts(condition: Term) -> list[Term]:
    if ops.AND in condition.roots and all(isinstance(arg, Term) for arg in condition.args):
        return [part for arg in condition.args for part in _parts(arg)]
    return [condition]


def _is_list_of(values: object, kind: type) -> bool:
    return isinstance(values, Collection) and all(isinstance(each, kind) for each in values)


class BaseRule(ABC):
    """What the matcher and the prover ask of a rule, in whatever syntax it was written."""

    freedoms: Flag
    always: bool
    file: str
    line: int

    @property
    @abstractmethod
    def alternatives(self) -> Sequence[Needs]:
        """It fires only where one of these is met."""

    @abstractmethod
    def instances(self) -> Sequence[BaseInstance]:
        """May raise `UnsupportedError`."""

    def is_enabled(self, options: Container[str]) -> bool:
        return any(are_met(needs, options) for needs in self.alternatives)


class Statement(NamedTuple):
    """What there is to prove: given `condition`, `target` refines `source`.

    Without `poison`, no input is ever poison.
    """

    source: Value
    target: Node
    condition: Node | None
    inputs: Inputs
    poison: bool = True


class BaseInstance(ABC):
    """A rule at one choice of types. Its parts are built from a value for each variable."""

    rule: BaseRule

    @property
    @abstractmethod
    def has_fixed_lanes(self) -> bool:
        """Otherwise it is stated for one lane, and fires on any number."""

    @abstractmethod
    def inputs(self, graph: Graph) -> dict[Variable, Value]:
        """A variable node for each of the rule's variables, which is its attribute."""

    @abstractmethod
    def pattern(self, inputs: Inputs, finish: Finish | None = None) -> Value:
        """`finish` may replace each node as it is made."""

    @abstractmethod
    def condition(self, inputs: Inputs) -> Node | None: ...

    @abstractmethod
    def replacement(self, matched: Node, inputs: Inputs, finish: Finish | None = None) -> Node: ...

    def conditions(self, inputs: Inputs) -> Iterator[Node]:
        """The condition in parts that must all hold, each built only when it is asked for."""
        if (whole := self.condition(inputs)) is not None:
            yield whole

    def statement(self) -> Statement:
        inputs = self.inputs(Graph())
        source = self.pattern(inputs)
        target = self.replacement(source.node, inputs)
        return Statement(source, target, self.condition(inputs), inputs)


@dataclass(frozen=True, eq=False)
class Rule(BaseRule):
    """`pattern` may become `replacement`, for each of `types` as its variables' type.

    when      a condition that the matcher must show "true or poison", and the prover assumes
    needs     target features and options without which it does not fire; "!name" is one's absence
    freedoms  fast-math flags that the matched float operations must carry
    always    it fires whatever it costs: a canonical form, or a lowering
    bits      for a rule that looks across lanes, the vector sizes at which it may fire
    """

    pattern: Term
    replacement: Operand
    when: Term | None = None
    types: Sequence[Number] = INTEGERS
    needs: Needs = frozenset()
    freedoms: Flag = NO_FLAGS
    always: bool = False
    bits: Sequence[int] = ()
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        condition = "" if self.when is None else f" when {self.when}"
        return f"{self.pattern} -> {self.replacement}{condition}"

    @cached_property
    def variables(self) -> list[Variable]:
        return variables_of(self.pattern)

    @cached_property
    def conjuncts(self) -> list[Term]:
        return [] if self.when is None else _parts(self.when)

    @property
    def alternatives(self) -> Sequence[Needs]:
        return [self.needs]

    def _check_arguments(self) -> None:
        if not (isinstance(self.pattern, Term) and isinstance(self.when, Term | None)):
            raise Error("a pattern or a condition must be an expression in variables")
        if not isinstance(self.freedoms, Flag):
            raise Error("`freedoms=` takes flags, such as `Flag.nnan | Flag.nsz`")
        if not _is_list_of(self.types, Number):
            raise Error("`types=` takes a list of types, such as `[u8, i16]`")
        if not _is_list_of(self.bits, int) or min(self.bits, default=1) < 1:
            raise Error("`bits=` takes a list of vector sizes, such as `[128, 256]`")
        if not _is_list_of(self.needs, str):
            raise Error("`needs=` takes names of features and options")

    def instances(self) -> list[Instance]:
        self._check_arguments()
        return [Instance(self, number, bits) for number in self.types for bits in self.bits or [0]]


@dataclass(frozen=True, eq=False)
class Instance(BaseInstance):
    """A rule at one type, and at one vector size unless `bits` is 0."""

    rule: Rule
    number: Number
    bits: int = 0

    def __str__(self) -> str:
        return f"{self.number} in {self.bits} bits" if self.bits else str(self.number)

    @cached_property
    def has_fixed_lanes(self) -> bool:
        return bool(self.bits) or any(each.lanes for each in self.rule.variables)

    def inputs(self, graph: Graph) -> dict[Variable, Value]:
        numbers = {each: resolve(each.spec, self.number) for each in self.rule.variables}
        return {
            each: Value(graph.variable(n.type(each.lanes or self.bits // n.bits or 1), each), n)
            for each, n in numbers.items()
        }

    def pattern(self, inputs: Inputs, finish: Finish | None = None) -> Value:
        return build(self.rule.pattern, inputs, finish)

    def condition(self, inputs: Inputs) -> Node | None:
        return None if self.rule.when is None else build(self.rule.when, inputs).node

    def conditions(self, inputs: Inputs) -> Iterator[Node]:
        return (build(part, inputs).node for part in self.rule.conjuncts)

    def replacement(self, matched: Node, inputs: Inputs, finish: Finish | None = None) -> Node:
        term = self.rule.replacement
        if isinstance(term, Term):
            return build(term, inputs, finish).node
        return Value(matched, self.number).literal(term).node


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
        depth: int = 1,  # How many calls up the line is that states the rule.
    ) -> None:
        caller = sys._getframe(depth)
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

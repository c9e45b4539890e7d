"""A rule of Mesa's, as a rule for the matcher and the prover.

The matcher sees it as NIR does, on values without a type. For the prover, what is a float has a
float's type, so that any NaN equals any other and freedoms have something to apply to.
"""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from lanefold.analysis.facts import Facts
from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node
from lanefold.ir.ops import NO_FLAGS, Flag, Op
from lanefold.ir.terms import Term, Value, Variable, build
from lanefold.ir.types import Number, Type, float_pattern
from lanefold.nir import helpers, options
from lanefold.nir.sizes import Dialect, Part, Size, Sized
from lanefold.nir.syntax import Expression, Literal, Name, Tree, parts
from lanefold.rewrite.fold import fold
from lanefold.rewrite.rule import BaseInstance, BaseRule, Finish, Inputs, Needs, Statement

# In a matcher's condition: the helper in the attribute accepts the operand. Values cannot tell.
ASK = Op("ask")

_MOVERS = re.compile(r"b(8|16|32)?csel|mov|vec\d+")
_KEEP_BOOLEANS = re.compile(rf"i(and|or|xor|not)|{_MOVERS.pattern}")


@dataclass(frozen=True, eq=False)
class Transform(BaseRule):
    """`search` becomes `replace` where the C `condition` holds.

    `on_values` is a condition in C on the matched values, and `status` what Mesa's own tests expect.
    """

    search: Expression
    replace: Tree
    condition: str = "true"
    on_values: str = ""
    status: str = ""
    dialect: Dialect = Dialect()  # noqa: RUF009
    always: bool = True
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

    def flags_of(self, part: Part) -> Flag:
        """Those that an instruction must have to match a part of the search."""
        assert part.opcode
        assert isinstance(part.tree, Expression)
        reads_floats = any(slot.kind == "f" for slot in part.opcode.operands)
        return self.freedoms if reads_floats or part.tree.freedoms else NO_FLAGS

    def instances(self) -> list[Sizing]:
        if self.on_values:
            raise UnsupportedError("its condition is C that reads the matched values")
        reading = _Reading(self.sized)
        return [Sizing(self, reading, bits) for bits in self.sized.sizings()]


def _moved(part: Part) -> list[Part]:
    """The sources that an instruction only passes on."""
    is_mover = part.opcode and _MOVERS.fullmatch(part.opcode.name)
    return [each for each in part.sources if each.kind != "b"] if is_mover else []


class _Reading:
    """What all sizings of a rule share: its variables, which parts are floats, and its helpers."""

    def __init__(self, sized: Sized) -> None:
        search, replace = sized.search, sized.replace
        everything = [*search.walk(), *replace.walk()]
        self.uses = {
            name: [p for p in everything if isinstance(p.tree, Name) and p.tree.name == name]
            for name in sized.lanes
        }
        assert isinstance(search.tree, Expression)
        self.only_as_float = any(map(helpers.ONLY_AS_FLOAT.fullmatch, search.tree.helpers))
        demands = filter(None, map(helpers.ONLY_LOW_BITS.fullmatch, search.tree.helpers))
        self.demanded_bits = min((int(each[1]) for each in demands), default=None)
        self.floats = self._floats(sized, everything)
        self.has_fixed_lanes = any(p.opcode and not p.opcode.lanewise for p in everything)
        self.tests: list[tuple[Callable[..., Term], list[tuple[Part, str]]]] = []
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
        groups = [[part, *_moved(part)] for part in everything] + list(self.uses.values())
        groups += [[search, sized.replace]] * bool(_moved(search) or search.opcode_is_float)
        computed = {p for p in everything if p.opcode and not _moved(p)}
        found = {p for p in everything if p.kind == "f" or p.opcode_is_float or p.is_float_literal}
        found |= {search, sized.replace} if self.only_as_float else set()
        while more := {p for each in groups if not found.isdisjoint(each) for p in each} - found:
            found |= more
        return {p for p in found if p not in computed or p.opcode_is_float}

    def _read_helper(self, name: str, part: Part) -> None:
        tree = part.tree
        if isinstance(tree, Expression):
            if promise := helpers.promise(name, tree.opcode):
                self.tests.append((promise, [(each, "u") for each in part.sources]))
                return
        elif isinstance(tree, Name) and (restriction := helpers.restriction(name)):
            if name != helpers.NOT_CONSTANT_ZERO or tree.name in self.constants:
                kind = "f" if part in self.floats and part.kind == "u" else part.kind
                self.tests.append((restriction.test, [(part, restriction.kind or kind)]))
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


def _as(number: Number, node: Node) -> Node:
    type = number.type(node.type.lanes)
    is_constant = node.op is ops.CONST
    return node.graph.const(type, node.attr) if is_constant else node.graph.bitcast(node, type)


def _lanes(node: Node, swizzle: Sequence[int], count: int) -> Node:
    """As in Mesa, a lane that the swizzle or the value lacks is lane 0."""
    wanted = [*swizzle, *[0] * count][:count] if swizzle else range(count)
    mask = [lane if lane < node.type.lanes else 0 for lane in wanted]
    return node if mask == list(range(node.type.lanes)) else node.graph.shuffle([node], mask)


@dataclass(frozen=True, eq=False)
class Sizing(BaseInstance):
    """A rule with a number of `bits` for each of its sizes."""

    rule: Transform
    reading: _Reading
    bits: Mapping[Size, int]

    def __str__(self) -> str:
        result = self.bits[self.rule.sized.search.size]
        sizes = {name: self.bits[uses[0].size] for name, uses in self.reading.uses.items()}
        others = [f"{name}@{bits}" for name, bits in sizes.items() if bits != result]
        return f"{result} bit{'s' * (result > 1)}" + (f" ({', '.join(others)})" if others else "")

    @property
    def has_fixed_lanes(self) -> bool:
        return self.reading.has_fixed_lanes

    def inputs(self, graph: Graph, *, typed: bool = False) -> dict[Variable, Value]:
        found = {}
        for name, variable in self.reading.variables.items():
            uses = self.reading.uses[name]
            is_float = typed and uses[0] in self.reading.floats
            is_signed = any(use.kind == "i" for use in uses) and self.bits[uses[0].size] > 1
            number = self._number(uses[0], "f" if is_float else "i" if is_signed else "u")
            type = number.type(self.rule.sized.lanes[name])
            found[variable] = Value(graph.variable(type, variable), number)
        return found

    def pattern(self, inputs: Inputs, finish: Finish | None = None) -> Value:
        search = self.rule.sized.search
        node = _Builder(self, inputs, flagged=True).node(search)  # Mesa folds no literals here.
        return Value(node, self._number(search, "u"))

    def replacement(self, matched: Node, inputs: Inputs, finish: Finish | None = None) -> Node:
        builder = _Builder(self, inputs, graph=matched.graph, finish=finish)
        if not self.has_fixed_lanes:
            builder.lanes = matched.type.lanes
        return builder.node(self.rule.sized.replace)

    def condition(self, inputs: Inputs) -> Node | None:
        if not (self.reading.tests or self.reading.questions):
            return None
        builder, facts = _Builder(self, inputs), Facts()

        def folded(node: Node) -> Node:
            return fold(node, facts) if all(a.op is ops.CONST for a in node.args) else node

        found = list(self._tests(builder, folded))
        for name, part in self.reading.questions:
            subject = builder.node(part)
            found.append(builder.graph.node(ASK, Type(1), [subject], name))
        return _all(found)

    def statement(self) -> Statement:
        graph, sized, reading = Graph(), self.rule.sized, self.reading
        inputs = self.inputs(graph, typed=True)
        builder = _Builder(self, inputs, graph=graph, typed=True)
        search = sized.search
        assert search.opcode
        is_float = reading.only_as_float or search in reading.floats
        number = self._number(search, "f" if is_float else search.opcode.output.kind)
        source, target = (_as(number, builder.node(each)) for each in (search, sized.replace))
        if reading.demanded_bits and number.kind != "f":
            mask = graph.const(source.type, (1 << reading.demanded_bits) - 1)
            source, target = (graph.apply(ops.AND, each, mask) for each in (source, target))
        wide = (part for part in reading.booleans if self.bits[part.size] > 1)
        canonical = [builder.test(helpers.IS_BOOLEAN.test, [(part, "u")]) for part in wide]
        condition = _all([*self._tests(builder), *canonical])
        return Statement(Value(source, number), target, condition, inputs, poison=False)

    def _tests(self, builder: _Builder, finish: Finish | None = None) -> Iterator[Node]:
        return (builder.test(test, read, finish) for test, read in self.reading.tests)

    def _number(self, part: Part, kind: str) -> Number:
        bits = self.bits[part.size]
        is_unsigned = kind == "b" or bits == 1 or (kind == "f" and bits < 16)
        return Number("u" if is_unsigned else kind, bits)


def _all(conditions: Sequence[Node]) -> Node | None:
    """True if each is, in every lane."""
    if not conditions:
        return None
    lanes = max(each.type.lanes for each in conditions)
    alike = dict.fromkeys(_lanes(each, (), lanes) for each in conditions)
    return functools.reduce(functools.partial(conditions[0].graph.apply, ops.AND), alike)


class _Builder:
    """Makes the nodes of a rule's parts. A lane-wise rule gets as many `lanes` as its inputs."""

    def __init__(
        self,
        sizing: Sizing,
        inputs: Inputs,
        *,
        graph: Graph | None = None,
        typed: bool = False,
        flagged: bool = False,
        finish: Finish | None = None,
    ) -> None:
        self._sizing, self._flagged, self._finish = sizing, flagged, finish
        self._floats = sizing.reading.floats if typed else set()
        self._typed = typed
        self._inputs = {variable.name: value.node for variable, value in inputs.items()}
        first = next(iter(self._inputs.values()), None)
        self.graph = graph or (first.graph if first else Graph())
        self.lanes = first.type.lanes if first and not sizing.has_fixed_lanes else 1

    def node(self, part: Part) -> Node:
        tree, lanes = part.tree, part.lanes * self.lanes
        if isinstance(tree, Literal):
            bits, value = self._sizing.bits[part.size], tree.value
            pattern = float_pattern(value, bits) if isinstance(value, float) else int(value)
            return self.graph.const(Type(bits, lanes), -pattern if value is True else pattern)
        if isinstance(tree, Name):
            return _lanes(
                self._inputs[tree.name], tree.swizzle * self._sizing.has_fixed_lanes, lanes
            )
        node = self._instruction(part, lanes)
        return _lanes(self._finish(node) if self._finish else node, tree.swizzle, lanes)

    def _instruction(self, part: Part, lanes: int) -> Node:
        opcode, sizing = part.opcode, self._sizing
        assert opcode
        if opcode.output.lanes or all(slot.lanes for slot in opcode.operands):
            lanes = opcode.output.lanes or 1
        args = [self.node(source) for source in part.sources]
        node = opcode.node(Type(sizing.bits[part.size], lanes), args)
        flags = sizing.rule.flags_of(part) if self._flagged else NO_FLAGS
        if not self._typed:
            return self.graph.node(opcode, node.type, node.args, node.attr, flags)
        signature = list(node.attr)
        if part in self._floats and signature[0].bits >= 16:
            for place, each in enumerate([part, *part.sources]):
                if each in (part, *_moved(part)):
                    signature[place] = Number("f", signature[0].bits)
        typed = list(map(_as, signature[1:], args))
        return self.graph.node(opcode, signature[0].type(lanes), typed, tuple(signature))

    def test(
        self,
        test: Callable[..., Term],
        read: Sequence[tuple[Part, str]],
        finish: Finish | None = None,
    ) -> Node:
        values = {}
        for part, kind in read:
            number = self._sizing._number(part, kind)
            values[Variable("x")] = Value(_as(number, self.node(part)), number)
        return build(test(*values), values, finish).node

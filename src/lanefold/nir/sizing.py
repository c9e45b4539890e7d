"""A rule at one choice of bit sizes, as nodes.

The matcher sees it as NIR does, on values without a type. For the prover, what is a float has a
float's type, so that any NaN equals any other and freedoms have something to apply to.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node
from lanefold.ir.intrinsics import REDUCTIONS
from lanefold.ir.ops import NO_FLAGS, Op
from lanefold.ir.terms import Term, Value, Variable, build
from lanefold.ir.types import Number, Type, boolean, float_pattern
from lanefold.nir import helpers
from lanefold.nir.reading import Reading, moved
from lanefold.nir.sizes import Part, Size
from lanefold.nir.syntax import Literal, Name
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.rule import BaseInstance, Finish, Inputs, Statement

if TYPE_CHECKING:
    from lanefold.nir.rules import Transform

# In a matcher's condition: the helper in the attribute accepts the operand. Values cannot tell.
ASK = Op("ask")


def _as(number: Number, node: Node) -> Node:
    return retyped(node, number.type(node.type.lanes))


def retyped(node: Node, type: Type) -> Node:
    is_constant = node.op is ops.CONST
    return node.graph.const(type, node.attr) if is_constant else node.graph.bitcast(node, type)


def lane_mask(lanes: int, swizzle: Sequence[int], count: int) -> tuple[int, ...]:
    """The shuffle, if any, that reads `count` lanes. As in Mesa, a missing lane is lane 0."""
    wanted = [*swizzle, *[0] * count][:count] if swizzle else range(count)
    mask = tuple([lane if lane < lanes else 0 for lane in wanted])
    return () if mask == tuple(range(lanes)) else mask


def _lanes(node: Node, swizzle: Sequence[int], count: int) -> Node:
    mask = lane_mask(node.type.lanes, swizzle, count)
    return node.graph.shuffle([node], mask) if mask else node


@dataclass(frozen=True, eq=False)
class Sizing(BaseInstance):
    """A rule with a number of `bits` for each of its sizes."""

    rule: Transform
    reading: Reading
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
            number = self.number(uses[0], "f" if is_float else "i" if is_signed else "u")
            type = number.type(self.rule.sized.lanes[name])
            found[variable] = Value(graph.variable(type, variable), number)
        return found

    def pattern(self, inputs: Inputs, finish: Finish | None = None) -> Value:
        search = self.rule.sized.search
        node = _Builder(self, inputs, flagged=True).node(search)  # Mesa folds no literals here.
        return Value(node, self.number(search, "u"))

    def replacement(self, matched: Node, inputs: Inputs, finish: Finish | None = None) -> Node:
        return _Builder(self, inputs, matched, finish=finish).node(self.rule.sized.replace)

    def typed_replacement(self, matched: Node, inputs: Inputs) -> Node:
        return _Builder(self, inputs, matched, typed=True).node(self.rule.sized.replace)

    def condition(self, inputs: Inputs) -> Node | None:
        if not (self.reading.tests or self.reading.questions):
            return None
        builder = _Builder(self, inputs)
        found = list(self._tests(builder, fold_literals))
        for name, part in self.reading.questions:
            subject = builder.node(part)
            found.append(builder.graph.node(ASK, Type(1), [subject], name))
        return _all(found)

    def statement(self) -> Statement:
        sized, reading, inputs = self.rule.sized, self.reading, self.inputs(Graph(), typed=True)
        builder = _Builder(self, inputs, typed=True)
        graph, search = builder.graph, sized.search
        assert search.opcode
        is_float = reading.only_as_float or search in reading.floats
        number = self.number(search, "f" if is_float else search.opcode.output.kind)
        source, target = (_as(number, builder.node(each)) for each in (search, sized.replace))
        if reading.demanded_bits and number.kind != "f":
            mask = graph.const(source.type, (1 << reading.demanded_bits) - 1)
            source, target = (graph.apply(ops.AND, each, mask) for each in (source, target))
        if reading.any_zero and number.kind == "f":  # Adding 0.0 makes both zeros that one.
            zero = graph.const(source.type, 0)
            source, target = (graph.apply(ops.FADD, each, zero) for each in (source, target))
        wide = (part for part in reading.booleans if self.bits[part.size] > 1)
        canonical = [builder.test(helpers.IS_BOOLEAN.test, [(part, "u")]) for part in wide]
        condition = _all([*self._tests(builder), *canonical])
        return Statement(Value(source, number), target, condition, inputs, self.rule.poison)

    def _tests(self, builder: _Builder, finish: Finish | None = None) -> Iterator[Node]:
        for each in self.reading.tests:
            holds = builder.test(each.holds, each.read, finish)
            if each.helper.startswith("is_any_comp_") and holds.type.lanes > 1:
                holds = REDUCTIONS[ops.OR].make(Value(holds, boolean)).node
            yield finish(holds) if finish else holds

    def number(self, part: Part, kind: str) -> Number:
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
        model: Node | None = None,
        *,
        typed: bool = False,
        flagged: bool = False,
        finish: Finish | None = None,
    ) -> None:
        self._sizing, self._flagged, self._finish = sizing, flagged, finish
        self._floats = sizing.reading.floats if typed else set()
        self._typed = typed
        self._inputs = {variable.name: value.node for variable, value in inputs.items()}
        model = model or next(iter(self._inputs.values()), None)
        self.graph = model.graph if model else Graph()
        self.lanes = model.type.lanes if model and not sizing.has_fixed_lanes else 1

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
        lanes = opcode.lanes(lanes)
        args = [self.node(source) for source in part.sources]
        node = opcode.node(Type(sizing.bits[part.size], lanes), args)
        flags = sizing.rule.flags_of(part) if self._flagged else NO_FLAGS
        if not self._typed:
            return self.graph.node(opcode, node.type, node.args, node.attr, flags)
        signature = list(node.attr)
        if part in self._floats and signature[0].bits >= 16:
            for place, each in enumerate([part, *part.sources]):
                if each in (part, *moved(part)):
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
            number = self._sizing.number(part, kind)
            values[Variable("x")] = Value(_as(number, self.node(part)), number)
        return build(test(*values), values, finish).node

"""Finds the rules that apply at a node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node, swapped
from lanefold.ir.ops import Op
from lanefold.ir.terms import Value, Variable
from lanefold.ir.types import Number, Type
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.rule import BaseInstance, BaseRule

Bindings: TypeAlias = dict[Node, Node]  # From a pattern's nodes to those that they matched.

# Where no operand is negative the unsigned operation is the canonical one (`rules.canonical` has
# the proofs), so it stands in for the signed one in a pattern.
UNSIGNED_TWINS = {
    ops.SMIN: ops.UMIN,
    ops.SMAX: ops.UMAX,
    ops.ASHR: ops.LSHR,
    ops.SLT: ops.ULT,
    ops.SLE: ops.ULE,
}
_EXTENSIONS = (ops.ZEXT, ops.SEXT)


class Match(NamedTuple):
    instance: BaseInstance
    inputs: dict[Variable, Value]


class _Entry(NamedTuple):
    instance: BaseInstance
    pattern: Node
    inputs: dict[Variable, Value]
    operand_ops: list[frozenset[Op]]  # Some operand must have an op from each set.


def is_constant(node: Node) -> bool:
    """Where one rule is matched against another, a constant variable counts."""
    return node.constant is not None or (isinstance(node.attr, Variable) and node.attr.constant)


def _ops_matched_by(pattern: Node) -> frozenset[Op]:
    """Empty if it matches any."""
    if pattern.op is ops.VARIABLE:
        return frozenset([ops.CONST, ops.VARIABLE] if pattern.attr.constant else [])
    if pattern.op in _EXTENSIONS:
        return frozenset([*_EXTENSIONS, ops.CONST])
    return frozenset([pattern.op, UNSIGNED_TWINS.get(pattern.op, pattern.op)])


class RuleIndex:
    """Rules by their root's operation and type, in their given order.

    It has those that `features` enable, or all if that is None.
    """

    def __init__(
        self, rules: Iterable[BaseRule], features: frozenset[str] | None = frozenset()
    ) -> None:
        self._graph, self._features = Graph(), features
        self._entries: dict[tuple[Op, Type], list[_Entry]] = defaultdict(list)
        self._candidates: dict[tuple[object, ...], list[_Entry]] = {}
        for rule in rules:
            if features is None or rule.is_enabled(features):
                for instance in rule.instances():
                    self._add(instance)

    def extended(self, rules: Iterable[BaseRule]) -> RuleIndex:
        """An index of these rules, followed by `rules`."""
        index = RuleIndex(rules, self._features)
        for key, entries in self._entries.items():
            index._entries[key][:0] = entries
        return index

    def _add(self, instance: BaseInstance) -> None:
        inputs = instance.inputs(self._graph)
        pattern = instance.pattern(inputs, fold_literals).node
        required = [each for arg in pattern.args if (each := _ops_matched_by(arg))]
        entry = _Entry(instance, pattern, inputs, required)
        for op in {pattern.op, UNSIGNED_TWINS.get(pattern.op, pattern.op)}:
            self._entries[op, pattern.type.element].append(entry)

    def patterns_for(self, node: Node) -> list[Node]:
        """Those whose root is like the node."""
        return [entry.pattern for entry in self._entries.get((node.op, node.type.element), ())]

    def matches(self, node: Node, facts: Facts, *, always: bool = False) -> Iterator[Match]:
        """Each way in which a rule (or just an `always` rule) matches with its condition met."""
        operand_ops = [arg.op for arg in node.args]
        key = node.op, node.type, always, *operand_ops
        if key not in self._candidates:
            self._candidates[key] = [
                entry
                for entry in self._entries.get((node.op, node.type.element), ())
                if entry.instance.rule.always >= always
                and not any(each.isdisjoint(operand_ops) for each in entry.operand_ops)
            ]
        for instance, pattern, variables, _ in self._candidates[key]:
            for bound in _Search(instance, facts).match(pattern, node, {}):
                inputs = {name: Value(bound[v.node], v.number) for name, v in variables.items()}
                condition = instance.condition(inputs)
                if condition is None or facts.holds(condition):
                    yield Match(instance, inputs)


class _Search(NamedTuple):
    """Backtracks over the orders of commutative operands."""

    instance: BaseInstance
    facts: Facts

    def match(self, pattern: Node, node: Node, bound: Bindings) -> Iterator[Bindings]:
        wanted, type = pattern.type, node.type
        if wanted != (type if self.instance.has_fixed_lanes else type.element):
            return
        op = pattern.op
        if pattern in bound:
            if bound[pattern] is node:
                yield bound
        elif op is ops.VARIABLE:
            if not pattern.attr.constant or is_constant(node):
                yield {**bound, pattern: node}
        elif op in _EXTENSIONS:
            if source := self._unextended(pattern, node):
                yield from self.match(pattern.args[0], source, bound)
        elif self._same_operation(pattern, node):
            orders = (node.args, swapped(node.args)) if op.commutative else (node.args,)
            for args in orders:
                yield from self._match_all(pattern.args, args, bound)

    def _match_all(
        self, patterns: Sequence[Node], nodes: Sequence[Node], bound: Bindings
    ) -> Iterator[Bindings]:
        if not patterns:
            yield bound
            return
        for more in self.match(patterns[0], nodes[0], bound):
            yield from self._match_all(patterns[1:], nodes[1:], more)

    def _same_operation(self, pattern: Node, node: Node) -> bool:
        if node.op is not pattern.op:
            return UNSIGNED_TWINS.get(pattern.op) is node.op and all(
                self.facts.range(arg).is_nonnegative for arg in node.args
            )
        freedoms = self.instance.rule.freedoms
        if freedoms and node.args and node.args[-1].type.is_float and freedoms not in node.flags:
            return False
        if pattern.flags and pattern.flags not in node.flags:
            return False
        return pattern.attr == node.attr and len(pattern.args) == len(node.args)

    def _unextended(self, pattern: Node, node: Node) -> Node | None:
        """What `node` is the extension of. A constant is one if it fits, as is the other kind."""
        if node.op is pattern.op:
            return node.args[0]
        narrow = Number.integer(pattern.args[0].type.bits, pattern.op is ops.SEXT)
        if node.op not in (*_EXTENSIONS, ops.CONST) or not self.facts.range(node).fits(narrow):
            return None
        if node.op is ops.CONST:
            return node.graph.const(narrow.type(node.type.lanes), node.attr)
        return node.args[0]

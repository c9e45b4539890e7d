"""Finds the rules that apply at a node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from operator import methodcaller
from typing import NamedTuple, TypeAlias

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node, swapped
from lanefold.ir.ops import Op
from lanefold.ir.terms import Term, Value, Variable
from lanefold.ir.types import Number, Type
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.rule import BaseInstance, BaseRule, Rule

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
    operand_ops: list[set[Op]]  # Some operand must have an op from each set.


def is_constant(node: Node) -> bool:
    """Where one rule is matched against another, a constant variable counts."""
    return node.constant is not None or (isinstance(node.attr, Variable) and node.attr.constant)


def _standing_for(op: Op) -> set[Op]:
    """What a pattern's operation matches."""
    return {*_EXTENSIONS, ops.CONST} if op in _EXTENSIONS else {op, UNSIGNED_TWINS.get(op, op)}


def _ops_matched_by(pattern: Node) -> set[Op]:
    """Empty if it matches any."""
    if pattern.op is ops.VARIABLE:
        return {ops.CONST, ops.VARIABLE} if pattern.attr.constant else set()
    return _standing_for(pattern.op)


def _ops_outlined_by(term: object) -> set[Op]:
    """Those that a term may match, at whatever type it is built. Empty if that is any."""
    if isinstance(term, Variable):
        return {ops.CONST, ops.VARIABLE} if term.constant else set()
    if not isinstance(term, Term) or not term.roots:
        return set()
    return {ops.CONST}.union(*(_standing_for(op) for op in term.roots if op))  # It may fold.


def _are_among(required: Iterable[set[Op]], operand_ops: Sequence[Op]) -> bool:
    return not any(map(methodcaller("isdisjoint", operand_ops), required))


class _Patterns:
    """A rule's patterns. They are built only once a node fits the outline of its term."""

    def __init__(self, rule: BaseRule) -> None:
        self.rule = rule
        term = rule.pattern if isinstance(rule, Rule) else None
        self.root_ops = _ops_outlined_by(term)
        operands = term.args if term is not None and term.roots else ()
        self.operand_ops = [each for arg in operands if (each := _ops_outlined_by(arg))]

    @cached_property
    def _by_root(self) -> dict[tuple[Op, Type], list[_Entry]]:
        entries = defaultdict(list)
        for instance in self.rule.instances():
            inputs = instance.inputs(Graph())
            pattern = instance.pattern(inputs, fold_literals).node
            required = [each for arg in pattern.args if (each := _ops_matched_by(arg))]
            for op in {pattern.op, UNSIGNED_TWINS.get(pattern.op, pattern.op)}:
                entries[op, pattern.type.element].append(
                    _Entry(instance, pattern, inputs, required)
                )
        return entries

    def like(self, node: Node) -> Sequence[_Entry]:
        return self._by_root.get((node.op, node.type.element), ())


class RuleIndex:
    """Rules by their root's operation and type, in their given order.

    It has those that `features` enable, or all if that is None.
    """

    def __init__(
        self, rules: Iterable[BaseRule], features: frozenset[str] | None = frozenset()
    ) -> None:
        self._features = features
        self._rules = [_Patterns(r) for r in rules if features is None or r.is_enabled(features)]
        self._by_root: dict[Op, list[_Patterns]] = {}
        self._candidates: dict[tuple[object, ...], list[_Entry]] = {}

    def extended(self, rules: Iterable[BaseRule]) -> RuleIndex:
        """An index of these rules, followed by `rules`."""
        index = RuleIndex(rules, self._features)
        index._rules[:0] = self._rules
        return index

    def _rooted_at(self, op: Op) -> list[_Patterns]:
        if op not in self._by_root:
            self._by_root[op] = [r for r in self._rules if op in r.root_ops or not r.root_ops]
        return self._by_root[op]

    def patterns_for(self, node: Node) -> list[Node]:
        """Those whose root is like the node."""
        return [entry.pattern for each in self._rooted_at(node.op) for entry in each.like(node)]

    def matches(self, node: Node, facts: Facts, *, always: bool = False) -> Iterator[Match]:
        """Each way in which a rule (or just an `always` rule) matches with its condition met."""
        operand_ops = [arg.op for arg in node.args]
        key = node.op, node.type, always, *operand_ops
        if (candidates := self._candidates.get(key)) is None:
            candidates = self._candidates[key] = [
                entry
                for each in self._rooted_at(node.op)
                if each.rule.always >= always and _are_among(each.operand_ops, operand_ops)
                for entry in each.like(node)
                if _are_among(entry.operand_ops, operand_ops)
            ]
        for instance, pattern, variables, _ in candidates:
            for bound in _Search(instance, facts).match(pattern, node, {}):
                inputs = {name: Value(bound[v.node], v.number) for name, v in variables.items()}
                if all(map(facts.holds, instance.conditions(inputs))):
                    yield Match(instance, inputs)


class _Search:
    """Tries the orders of commutative operands."""

    def __init__(self, instance: BaseInstance, facts: Facts) -> None:
        self.instance, self.facts = instance, facts

    def match(self, pattern: Node, node: Node, bound: Bindings) -> Sequence[Bindings]:
        wanted, type, op = pattern.type, node.type, pattern.op
        if wanted != (type if self.instance.has_fixed_lanes else type.element):
            return ()
        if pattern in bound:
            return [bound] if bound[pattern] is node else ()
        if op is ops.VARIABLE:
            is_allowed = not pattern.attr.constant or is_constant(node)
            return [{**bound, pattern: node}] if is_allowed else ()
        if op in _EXTENSIONS:
            source = self._unextended(pattern, node)
            return self.match(pattern.args[0], source, bound) if source else ()
        if not self._same_operation(pattern, node):
            return ()
        found = self._match_all(pattern.args, node.args, bound)
        if op.commutative:
            found += self._match_all(pattern.args, swapped(node.args), bound)
        return found

    def _match_all(
        self, patterns: Sequence[Node], nodes: Sequence[Node], bound: Bindings
    ) -> list[Bindings]:
        found = [bound]
        for number, pattern in enumerate(patterns):
            found, before = [], found
            for each in before:
                found += self.match(pattern, nodes[number], each)
        return found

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

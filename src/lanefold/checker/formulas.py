"""Scalar nodes that describe a run of a function, simplified as they are made.

Where a node depends on undef it stands for a set of values, and each reference to it picks anew,
as each use of an LLVM value does. Every operation here is monotone, so a node may be replaced by
one that it refines. `instances` turns these nodes into primitives.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import reduce
from math import isnan
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph, Node, walk
from lanefold.ir.ops import NO_FLAGS, Flag, Op
from lanefold.ir.types import Type, float_value

BOOLEAN = Type(1)

UNDEF = Op("undef")
# An input that may be undef. Its operand is one of the values that it can have.
USE = Op("use")
# LLVM's freeze. Here `ops.FREEZE` gives zero for poison, and picks nothing.
PIN = Op("pin")
# A bit that an instruction with these operands is free to choose.
EITHER = Op("either")
# The first operand, but poison if any other is.
TAINT = Op("taint")
# Bits laid end to end, lowest first; and the bits from the one in the attribute up.
CONCAT, SLICE = Op("concat"), Op("slice")
# The `Body` in the attribute, which sees one value of each operand however often it looks.
LET = Op("let")
# The `Unknown` function in the attribute.
APPLY = Op("apply")
# A byte of a memory; `memory` gives it its meaning.
READ = Op("read")

_PRIMITIVES = frozenset(ops.PRIMITIVES)
_IDENTITIES = {ops.ADD: 0, ops.SUB: 0, ops.OR: 0, ops.XOR: 0, ops.SHL: 0, ops.LSHR: 0}
_IDENTITIES |= {ops.ASHR: 0, ops.MUL: 1, ops.AND: -1}
_TOTAL = {ops.ADD, ops.SUB, ops.MUL, ops.AND, ops.OR, ops.XOR, ops.SELECT, *ops.COMPARISONS}
_TOTAL |= {ops.TRUNC, ops.ZEXT, ops.SEXT, ops.BITCAST, ops.CONST, UNDEF, USE, CONCAT, SLICE}


class Unknown(NamedTuple):
    """An input, or a function of which nothing is known but that it is one."""

    name: Hashable
    may_be_poison: bool = False


class Body(NamedTuple):
    result: Node
    parameters: tuple[Node, ...]


class Occurrence(NamedTuple):
    """The attribute of a node that makes a choice: it tells equal instructions apart."""

    number: Hashable


def is_choice(node: Node) -> bool:
    return isinstance(node.attr, Occurrence)


class Formulas:
    """`varying` nodes depend on undef, and `defined` ones are never poison."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.varying: set[Node] = set()
        self.defined: set[Node] = set()
        self._simplest: dict[Node, Node] = {}
        self._steady: dict[Node, Node] = {}
        self._bodies: dict[Hashable, tuple[Body, list[int], bool]] = {}
        self.false, self.true = self.const(BOOLEAN, 0), self.const(BOOLEAN, 1)

    def make(
        self,
        op: Op,
        type: Type,
        args: Sequence[Node] = (),
        attr: Hashable = None,
        flags: Flag = NO_FLAGS,
    ) -> Node:
        node = self.graph.node(op, type, args, attr, flags)
        found = self._simplest.get(node)
        if found is None:
            is_input = op in (UNDEF, USE) or (op is READ and attr)
            if is_input or (op not in (PIN, READ) and not self.varying.isdisjoint(args)):
                self.varying.add(node)
            if self._is_defined(node):
                self.defined.add(node)
            found = self._simplest[node] = self._simplify(node) or node
        return found

    def remake(self, node: Node, args: Sequence[Node]) -> Node:
        return self.make(node.op, node.type, args, node.attr, node.flags)

    def substitute(self, roots: Sequence[Node], given: Mapping[Node, Node]) -> list[Node]:
        new = dict(given)
        for node in walk(roots, new):
            new[node] = self.remake(node, [new[arg] for arg in node.args])
        return [new[root] for root in roots]

    def const(self, type: Type, pattern: int) -> Node:
        return self.make(ops.CONST, type, (), pattern & type.mask)

    def poison(self, type: Type) -> Node:
        return self.make(ops.POISON, type)

    def undef(self, type: Type) -> Node:
        return self.make(UNDEF, type)

    def variable(self, type: Type, name: Hashable, may_be_poison: bool = False) -> Node:
        return self.make(ops.VARIABLE, type, (), Unknown(name, may_be_poison))

    def use(self, node: Node) -> Node:
        return self.make(USE, node.type, [node])

    def apply(self, op: Op, first: Node, *rest: Node | int, flags: Flag = NO_FLAGS) -> Node:
        args = [first, *(self.const(first.type, a) if isinstance(a, int) else a for a in rest)]
        return self.make(op, BOOLEAN if op in ops.COMPARISONS else first.type, args, None, flags)

    def select(self, condition: Node, yes: Node, no: Node) -> Node:
        return self.make(ops.SELECT, yes.type, [condition, yes, no])

    def guard(self, condition: Node, node: Node) -> Node:
        """Poison unless the condition holds."""
        return self.select(condition, node, self.poison(node.type))

    def negate(self, condition: Node) -> Node:
        return self.apply(ops.XOR, condition, 1)

    def all(self, conditions: Iterable[Node]) -> Node:
        """A condition counts only if those before it are true, so it may be poison otherwise."""
        return reduce(lambda a, b: self.select(a, b, self.false), conditions, self.true)

    def any(self, conditions: Iterable[Node]) -> Node:
        return reduce(lambda a, b: self.select(a, self.true, b), conditions, self.false)

    def holds(self, condition: Node) -> Node:
        """True and not poison. This alone is not monotone."""
        return self.make(ops.FREEZE, BOOLEAN, [condition])

    def is_undefined(self, node: Node) -> Node:
        """Can be true or poison just if `node` is poison or has more than one value."""
        return self.apply(ops.NE, self.bits(node), self.bits(node))

    def is_value(self, node: Node) -> Node:
        """Whether a node that does not vary is not poison."""
        return self.holds(self.negate(self.is_undefined(node)))

    def resize(self, node: Node, bits: int, signed: bool = False, flags: Flag = NO_FLAGS) -> Node:
        if bits < node.type.bits:
            return self.make(ops.TRUNC, Type(bits), [node], None, flags)
        op = ops.SEXT if signed else ops.ZEXT
        return node if bits == node.type.bits else self.make(op, Type(bits), [node])

    def bitcast(self, node: Node, type: Type) -> Node:
        return node if node.type == type else self.make(ops.BITCAST, type, [node])

    def bits(self, node: Node) -> Node:
        return self.bitcast(node, Type(node.type.bits))

    def taint(self, node: Node, others: Iterable[Node]) -> Node:
        # An input is poison for all its uses or for none.
        others = [each.args[0] if each.op is USE else each for each in others]
        if node.op is TAINT:
            node, *others = *node.args, *others
        unsure = sorted(set(others) - self.defined - {node}, key=lambda each: each.id)
        return self.make(TAINT, node.type, [node, *unsure]) if unsure else node

    def slice(self, node: Node, start: int, bits: int) -> Node:
        whole = self.bits(node)
        return whole if bits == node.type.bits else self.make(SLICE, Type(bits), [whole], start)

    def concat(self, parts: Sequence[Node]) -> Node:
        merged = [parts[0]]
        for part in parts[1:]:
            last = merged[-1]
            bits = last.type.bits + part.type.bits
            if last.op is part.op is UNDEF:
                merged[-1] = self.undef(Type(bits))
            elif (
                last.op is part.op is SLICE
                and last.args == part.args
                and last.attr + last.type.bits == part.attr
            ):
                merged[-1] = self.slice(last.args[0], last.attr, bits)
            else:
                merged.append(part)
        type = Type(sum(part.type.bits for part in merged))
        return self.make(CONCAT, type, merged) if len(merged) > 1 else merged[0]

    def parameter(self, type: Type, number: Hashable) -> Node:
        return self.variable(type, ("parameter", number), may_be_poison=True)

    def call(self, body: Body, args: Sequence[Node]) -> Node:
        """The body on these operands, each of which is used once."""
        key = body, tuple([arg if arg.op in (ops.CONST, ops.POISON) else None for arg in args])
        if key not in self._bodies:
            known = {p: arg for p, arg in zip(body.parameters, key[1], strict=True) if arg}
            self._bodies[key] = self._specialize(body, known)
        body, places, repeats = self._bodies[key]
        args = [args[place] for place in places]
        if repeats and not self.varying.isdisjoint(args):
            return self.make(LET, body.result.type, args, body)
        return self.substitute([body.result], dict(zip(body.parameters, args, strict=True)))[0]

    def _specialize(self, body: Body, known: dict[Node, Node]) -> tuple[Body, list[int], bool]:
        """A body with only the parameters that matter, their places, and whether one repeats."""
        (result,) = self.substitute([body.result], known)
        nodes = list(walk([result]))
        used = [node for node in nodes if node.op is ops.VARIABLE]
        renamed = {node: self.parameter(node.type, number) for number, node in enumerate(used)}
        uses = Counter(arg for node in nodes for arg in node.args if arg.args or arg in renamed)
        small = Body(self.substitute([result], renamed)[0], tuple(renamed.values()))
        return small, [body.parameters.index(node) for node in used], max([1, *uses.values()]) > 1

    def steady(self, root: Node) -> Node:
        """One value of `root`, for where it is undefined behaviour to have more than one."""
        if root not in self.varying:
            return root
        new = self._steady

        def children(node: Node) -> list[Node]:
            return [] if node.op is READ else [arg for arg in node.args if arg in self.varying]

        for node in walk([root], new, children):
            if node.op is READ:
                new[node] = self.make(READ, node.type, node.args, False)
            elif node.op is UNDEF:
                new[node] = self.const(node.type, 0)
            else:
                args = [new.get(arg, arg) for arg in node.args]
                new[node] = args[0] if node.op is USE else self.remake(node, args)
        return new[root]

    def _is_defined(self, node: Node) -> bool:
        if isinstance(node.attr, Unknown):
            return not node.attr.may_be_poison
        is_total = node.op in _TOTAL and not node.flags and self.defined.issuperset(node.args)
        return is_total or node.op in (PIN, EITHER, ops.FREEZE)

    def _simplify(self, node: Node) -> Node | None:
        """A simpler node with just the same values."""
        op, args, type = node.op, node.args, node.type
        if not args or op in (APPLY, USE):
            return None
        first = args[0]
        if op in (PIN, ops.FREEZE):
            if first in self.defined and first not in self.varying:
                return first
            return self.const(type, 0) if op is ops.FREEZE and first.op is ops.POISON else None
        if op is ops.SELECT:
            return self._simplify_select(node)
        if op is LET:
            return self.call(node.attr, args) if self.varying.isdisjoint(args) else None
        if op not in _PRIMITIVES and op not in (TAINT, SLICE, CONCAT):
            return None
        if any(arg.op is ops.POISON for arg in args):
            return self.poison(type)
        if op is TAINT:
            return first if self.defined.issuperset(args[1:]) else None
        if all(arg.op is ops.CONST for arg in args):
            return self._fold(node)
        if op in (ops.ADD, ops.SUB, ops.XOR) and not node.flags and UNDEF in (first.op, args[1].op):
            return self.taint(self.undef(type), args)
        if op in (SLICE, ops.BITCAST):
            return self._simplify_bits(node)
        if op in _IDENTITIES and args[1].constant == _IDENTITIES[op] & type.mask:
            return first
        if op is ops.ADD and first.op is ops.ADD and not (node.flags | first.flags):
            if args[1].op is first.args[1].op is ops.CONST:
                return self.apply(op, first.args[0], args[1].attr + first.args[1].attr)
        elif op in (ops.EQ, ops.NE) and first is args[1] and first not in self.varying:
            return self.const(BOOLEAN, op is ops.EQ) if first in self.defined else None
        return None

    def _simplify_select(self, node: Node) -> Node | None:
        condition, yes, no = node.args
        if condition.op is ops.POISON or yes.op is no.op is ops.POISON:
            return self.poison(node.type)
        if node.flags:
            return None
        if condition.op is ops.CONST:
            return yes if condition.attr else no
        if yes is no and condition in self.defined:
            return yes
        return condition if (yes, no) == (self.true, self.false) else None

    def _simplify_bits(self, node: Node) -> Node | None:
        (whole,), type = node.args, node.type
        if whole.op is UNDEF:
            return self.undef(type)
        if whole.op is TAINT:
            return self.taint(self.remake(node, whole.args[:1]), whole.args[1:])
        if node.op is ops.BITCAST:
            return self.bitcast(whole.args[0], type) if whole.op is ops.BITCAST else None
        if whole.op is SLICE:
            return self.slice(whole.args[0], whole.attr + node.attr, type.bits)
        if whole.op is not CONCAT:
            return None
        inside, outside, start = [], [], node.attr
        for part in whole.args:
            low, high = max(start, 0), min(start + type.bits, part.type.bits)
            if low < high:
                inside.append(self.slice(part, low, high - low))
            else:
                outside.append(part)
            start -= part.type.bits
        return self.taint(self.concat(inside), outside)

    def _fold(self, node: Node) -> Node | None:
        args = node.args
        if node.op is SLICE:
            return self.const(node.type, args[0].attr >> node.attr)
        if node.op is CONCAT:
            pattern = reduce(lambda high, low: high << low.type.bits | low.attr, reversed(args), 0)
            return self.const(node.type, pattern)
        if node.flags >= Flag.nsz:  # It may have any of several values, and so may a NaN.
            return None
        ((bits, poison),) = evaluate([node], {})
        if is_choice(node) and isnan(float_value(bits[0, 0], node.type.bits)):
            return None
        return self.poison(node.type) if poison.any() else self.const(node.type, int(bits[0, 0]))

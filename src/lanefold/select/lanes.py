"""Moves each operation to lanes that a packing target has for it.

An operation on narrower values becomes the truncation of a wider one. Its users read the wide value
where its range allows, so a chain of them is unpacked once, and packed once.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Sequence

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom
from lanefold.ir import ops
from lanefold.ir.definitions import lower, number_of, operation
from lanefold.ir.graph import Node, transform
from lanefold.ir.instruction import Instruction
from lanefold.ir.terms import Term, Value, widen
from lanefold.ir.types import Number
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.sums import resized
from lanefold.select.costs import TargetCosts, cost_key, lane_bits
from lanefold.select.stages import at_row
from lanefold.select.target import Target

_BITWISE = (ops.AND, ops.OR, ops.XOR)
_EXTREMES = (ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX)
_SIGNED = (ops.SMIN, ops.SMAX, ops.ASHR, ops.ABS, ops.SLT, ops.SLE, ops.SITOFP)
_UNSIGNED = (ops.UMIN, ops.UMAX, ops.LSHR, ops.ULT, ops.ULE, ops.EQ, ops.NE, ops.UITOFP)
# The low bits of these depend only on the low bits of their operands.
_MODULAR = (ops.ADD, ops.SUB, ops.MUL, ops.SHL, ops.SELECT, *_BITWISE)


@operation()
def raised(a: Term) -> Term:
    """A value at the top of a wider lane. A step leaves anything below it, which cannot change
    the top of a minimum or a maximum."""
    return widen(a) << number_of(a).bits


def is_carry_free(node: Node, facts: Facts, varies: Callable[[Node], bool]) -> bool:
    """Whether a whole register's operation does this one on each of its fields."""
    if node.op not in (ops.ADD, ops.SUB, ops.MUL, ops.SHL):
        return False
    (low, high), (least, most) = (facts.range(arg).unsigned for arg in node.args)
    if node.op is ops.ADD:
        return high + most <= node.type.mask
    if node.op is ops.SUB:
        return low >= most
    if node.op is ops.SHL:
        return least == most < node.type.bits and high << most <= node.type.mask
    return not all(map(varies, node.args)) and high * most <= node.type.mask


class Widths:
    """Nothing is computed in lanes of fewer than `least` bits. With `raises`, values are compared
    at the top of wider lanes, which spares clearing the rest."""

    def __init__(
        self,
        target: Target,
        facts: Facts,
        varies: Callable[[Node], bool],
        least: int = 8,
        raises: bool = False,
    ) -> None:
        self.target, self.facts, self.varies = target, facts, varies
        self.least, self.raises = least, raises

    def legal(self, roots: Sequence[Node], kept: Container[Node] = ()) -> list[Node]:
        """The same values. The `kept` operations are their users' to select."""
        assert self.target.packing
        costs, spelled = TargetCosts(self.target), self.target.packing.spelled

        def is_whole(node: Node) -> bool:
            if node in kept or node.op is raised or isinstance(node.op, Instruction):
                return True
            is_wide = lane_bits(node) >= max(self.least, 8 if cost_key(node) in spelled else 16)
            return not self.varies(node) or (is_wide and costs.listed(node) is not None)

        return transform(transform(lower(roots, keep=is_whole), self._total), self._moved)

    def _total(self, node: Node) -> Node:
        """A shift that gives no poison, which would spread to the other lanes of its register."""
        graph, bits = node.graph, node.type.bits
        if node.op not in ops.SHIFTS or self.facts.range(node.args[1]).unsigned[1] < bits:
            return node
        amount = graph.apply(ops.AND, node.args[1], graph.const(node.type, bits - 1))
        return graph.apply(node.op, node.args[0], amount)

    def _moved(self, node: Node) -> Node:
        op, graph = node.op, node.graph
        if not node.args or not self.varies(node):
            return node
        if op in (ops.ZEXT, ops.SEXT, ops.TRUNC) and 1 not in (node.type.bits, _bits(node)):
            bits = self._lane(op, node.type.bits) if op is ops.SEXT else node.type.bits
            return _cut(self._wide(node.args[0], bits, op is ops.SEXT), node.type.bits)
        if op in (ops.FPTOSI, ops.FPTOUI):
            wide = node.type._replace(bits=self._lane(op, node.type.bits))
            return _cut(graph.node(op, wide, node.args), node.type.bits)
        own = node.type.bits if op is ops.SEXT else _bits(node)
        is_known = op in (*_MODULAR, *_SIGNED, *_UNSIGNED, ops.SEXT)
        if not is_known or own == 1 or node.args[-1].type.is_float:
            return node
        bits = self._width(node, own)
        if bits == own:
            return node
        if op is ops.SEXT:
            return _cut(graph.resize(node.args[0], bits, True), own)
        if self.raises and op in _EXTREMES and bits == 2 * own:
            tops = (raised.make(Value(arg, Number("u", own))).node for arg in node.args)
            top = graph.apply(op, *map(fold_literals, tops))
            return _cut(graph.apply(ops.LSHR, top, graph.const(top.type, own)), own)
        choices = itertools.product(*(self._operands(node, arg, bits) for arg in node.args))
        if op in ops.CASTS:
            return graph.node(op, node.type, next(choices))
        # The narrowest result is likeliest to serve its users as it is.
        options = [graph.apply(op, *args) for args in choices]
        best = min(options, key=lambda each: self.facts.range(each).narrowest().bits)
        return _cut(best, node.type.bits)

    def _lane(self, op: ops.Op, bits: int) -> int:
        return self.target.narrowest_lane(op, max(bits, self.least))

    def _width(self, node: Node, own: int) -> int:
        """The lanes for an operation. One that any lanes would suit follows its operands."""
        op, word = node.op, 8 * self.target.register
        found = [_computed(arg).type.bits for arg in node.args if self.varies(arg)]
        bits = max(own, self.least, min(*found, word))
        is_field_shift = op is ops.LSHR and node.args[1].constant is not None
        in_fields = op in _BITWISE or is_field_shift or is_carry_free(node, self.facts, self.varies)
        return bits if in_fields else self._lane(op, bits)

    def _operands(self, node: Node, arg: Node, bits: int) -> list[Node]:
        """The wider values that would serve as an operand."""
        op, source = node.op, _computed(arg)
        if arg.type.bits == 1:
            return [arg]
        if op in ops.SHIFTS and arg is node.args[1]:  # No amount is negative.
            return [self._wide(arg, bits, False)]
        if op not in _MODULAR:
            return [self._wide(arg, bits, op in _SIGNED)]
        if source.type.bits >= bits:
            return [_cut(source, bits)]
        if source.op is ops.CONST:
            return [self._wide(arg, bits, signed) for signed in (False, True)]
        return [self._wide(arg, bits, self.facts.range(arg).low < 0 and source.op is not ops.LOAD)]

    def _wide(self, node: Node, bits: int, signed: bool) -> Node:
        """An extension, from the wide value that `node` was cut from if that is the same."""
        source = _computed(node)
        own = Number.integer(node.type.bits, signed)
        if bits > own.bits and not self.facts.range(source).fits(own):
            source = node
        if source.op is ops.CONST:
            return fold_literals(source.graph.resize(source, bits, signed))
        return resized(Atom(source, signed and not self.facts.range(source).is_nonnegative), bits)


def _bits(node: Node) -> int:
    return node.args[-1].type.bits


def _cut(node: Node, bits: int) -> Node:
    return resized(Atom(node, False), bits)


def _computed(node: Node) -> Node:
    """The value that `node` is the low part of."""
    row = 0
    while node.op in (ops.TRUNC, ops.ROW) and node.type.bits > 1:
        node, row = node.args[0], row + (node.attr or 0)
    return at_row(node, row)

"""Reduces the positions of a step to one register. Lane order is then of no account."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

from lanefold.analysis.linear import Atom
from lanefold.analysis.ranges import Bounds, corners
from lanefold.ir import ops
from lanefold.ir.fixed_point import absolute_difference
from lanefold.ir.graph import Node
from lanefold.ir.instruction import Instruction
from lanefold.ir.ops import Op
from lanefold.ir.types import Number, Type, float_pattern, u8
from lanefold.rewrite.sums import resized
from lanefold.select.abreast import terms_of
from lanefold.select.sums import SumSelector
from lanefold.select.tables import Dot
from lanefold.select.values import Values
from lanefold.select.widening import scalar_weights


def identity(combine: Op, type: Type) -> int:
    """The bit pattern that `combine` ignores."""
    sign = 1 << (type.bits - 1)
    patterns = {ops.UMIN: type.mask, ops.AND: type.mask, ops.SMIN: sign - 1, ops.SMAX: sign}
    return float_pattern(-0.0, type.bits) if combine is ops.FADD else patterns.get(combine, 0)


class _Partials(NamedTuple):
    """Registers whose lanes add up to the step's sum, each lane within `bounds`."""

    registers: Sequence[Node]
    bounds: Bounds


class Reducer:
    """Positions where the i1 `keep` is false, if it is given, are left out."""

    def __init__(self, values: Values, sums: SumSelector, keep: Node | None) -> None:
        self.values, self.sums, self.keep, self.machine = values, sums, keep, values.machine
        self.coverer = sums.coverer

    def core(self, value: Node) -> Atom:
        """What a value is an extension of. A step has no lanes for a narrow one that is uniform."""
        atom = self.sums.forms.atom(value)
        while (op := atom.node.op) in (ops.ZEXT, ops.SEXT) and self.values.varies(value):
            if op is ops.SEXT and not atom.signed and atom.node is not value:
                break
            atom = self.sums.forms.atom(atom.node.args[0], op is ops.SEXT)
        return atom

    def reduce(self, value: Node, combine: Op) -> Node:
        if combine is not ops.ADD:
            vector = self.values.vector(self._kept(value, identity(combine, value.type)))
            return reduce(partial(self.machine.apply, combine), vector.registers)
        return min(
            (self._folded(each, value.type) for each in self._partials(value)), key=self._cycles
        )

    def _cycles(self, register: Node) -> float:
        """Unpacking and multiplying the operands counts, since a dot product spares it."""
        machine, target = self.machine, self.machine.target
        if not target.goes_abreast:
            return machine.cycles(machine.usage([register]))
        terms = [term for term, _ in terms_of(register, target)]
        slots = machine.usage(terms)
        slots["any"] += sum(not isinstance(term.op, Instruction) for term in terms)
        return machine.cycles(slots)

    def _kept(self, value: Node, otherwise: int = 0) -> Node:
        if self.keep is None:
            return value
        graph = value.graph
        if self.machine.target.packing and not otherwise:
            (mask, _), bits = self.keep.args, value.type.bits  # Its lanes are all ones or zero.
            return graph.apply(ops.AND, value, self.values.legal(resized(Atom(mask, True), bits)))
        kept = graph.apply(ops.SELECT, self.keep, value, graph.const(value.type, otherwise))
        return self.values.legal(kept)

    def _partials(self, value: Node) -> Iterator[_Partials]:
        values, machine, fits = self.values, self.machine, self.coverer.fits
        core, bits = self.core(value), value.type.bits
        low, high = self.coverer.bounds(core)
        low, high = min(low, 0), max(high, 0)
        zero = machine.const(u8.type(), 0)

        differences = machine.target.differences
        if differences and core.node.type.bits == 8 and not core.signed:
            is_difference = core.node.op is absolute_difference and not core.node.attr[0].signed
            is_fused = is_difference and (machine.target.packing or not self.keep)
            operands = [self._kept(each) for each in (core.node.args if is_fused else [core.node])]
            lanes = values.lanes_for(1, operands)
            first, second, *_ = *(values.registers(each, lanes)[0] for each in operands), zero
            summed = machine.execute(
                differences, *(zero, first, second)[-len(differences.operands) :]
            )
            yield _Partials([summed], (0, differences.returns.bits // 8 * high))

        one = Atom(value.graph.const(u8.type(), 1), False)
        factors = self.sums.factors(core, bits)
        pairs = [pair for pair in (factors, [core, one]) if pair]
        for dot in machine.target.dots:
            number, result = dot.factors[0], dot.instruction.returns
            if dot.bias < 0:  # `_expanded` does the same.
                continue
            if dot.group == 1 or number.bits * values.positions < 8 * machine.size:
                continue
            if factors and not self.keep:
                yield from self._expanded(factors, dot)
            for a, b in (order for pair in pairs for order in (pair, pair[::-1])):
                least, most = self._bounds(a, b, dot)
                number_of_sum = result if dot.saturates else Number.integer(result.bits, least < 0)
                is_exact = number_of_sum.lowest <= least and most <= number_of_sum.highest
                wraps_alike = result.bits >= bits and not dot.saturates
                is_allowed = not (dot.has_scalar_weights and values.varies(b.node))
                is_allowed &= dot.is_weighted or b == one
                if (
                    is_allowed
                    and fits(a, number)
                    and fits(b, dot.factors[1])
                    and (is_exact or wraps_alike)
                ):
                    nodes = [self._kept(resized(a, number.bits)), resized(b, dot.factors[1].bits)]
                    lanes = values.lanes_for(number.bits // 8, nodes)
                    columns = [
                        values.registers(node, lanes)
                        for node in nodes[: 1 + dot.is_weighted - dot.has_scalar_weights]
                    ]
                    if dot.has_scalar_weights:
                        columns.append(
                            [scalar_weights([b] * dot.group, dot.factors[1], machine)] * len(lanes)
                        )
                    columns[:0] = [[zero] * len(lanes)] * dot.accumulates
                    if dot.flips:
                        columns[0] = [self._offset(dot, each) for each in columns[2]]
                        columns[1] = [machine.flipped(each) for each in columns[1]]
                    sums = [
                        machine.execute(dot.instruction, *r) for r in zip(*columns, strict=True)
                    ]
                    yield _Partials(sums, (least, most))

        if machine.target.packing:  # Only whole words add up well.
            core = core._replace(node=resized(core, max(core.node.type.bits, machine.word.bits)))
        yield _Partials(values.vector(self._kept(values.legal(core.node))).registers, (low, high))

    def _bounds(self, a: Atom, b: Atom, dot: Dot) -> Bounds:
        """Of a group of products, some of which may be left out."""
        least, most = corners(int.__mul__, self.coverer.bounds(a), self.coverer.bounds(b))
        return 0 if a == b else dot.group * min(least, 0), dot.group * max(most, 0)

    def _expanded(self, factors: Sequence[Atom], dot: Dot) -> Iterator[_Partials]:
        """`(a + j) * (b + k)` for bytes a and b, as the dot products that its terms are."""
        machine, values = self.machine, self.values
        atoms, biases = zip(*map(self.sums.unbiased, factors), strict=True)
        is_plain = dot.accumulates and not (dot.flips or dot.has_scalar_weights)
        if not is_plain or {*(a.node.type.bits for a in atoms), dot.factors[0].bits} != {8}:
            return
        lanes, bytes, shifts = values.lanes_for(1, [a.node for a in atoms]), [], []
        for atom, bias, number in zip(atoms, biases, dot.factors, strict=True):
            (register,) = values.registers(atom.node, lanes)
            flips = not self.coverer.fits(atom, number)
            bytes.append(machine.flipped(register) if flips else register)
            shifts.append(bias + flips * (128 if number.signed else -128))
        terms, constant = [bytes], math.prod(shifts)
        for side, number in enumerate(dot.factors):
            register, weight, other = bytes[side], shifts[1 - side], dot.factors[1 - side]
            if not self.coverer.fits(weight, other):  # The complement counts down.
                ones = machine.const(u8.type(), 255)
                register = machine.apply(ops.XOR, machine.cast(register, u8.type()), ones)
                weight, constant = -weight, constant + weight * (number.lowest + number.highest)
            if not self.coverer.fits(weight, other):
                return
            terms += [[register, machine.const(u8.type(), weight)][:: 1 - 2 * side]] * bool(weight)
        total = machine.const(dot.instruction.returns.type(), dot.group * constant)
        for operands in terms:
            total = machine.execute(dot.instruction, total, *operands)
        yield _Partials([total], self._bounds(factors[0], factors[1], dot))

    def _offset(self, dot: Dot, weights: Node) -> Node:
        """What flipping the other operand takes from a dot product."""
        machine, element = self.machine, dot.instruction.returns.type()
        zero, ones = machine.const(element, 0), machine.const(u8.type(), 1)
        total = machine.execute(dot.instruction, zero, ones, weights)
        return machine.apply(ops.SHL, total, machine.const(element, 7))

    def _folded(self, partials: _Partials, element: Type) -> Node:
        """Adds registers while their lanes have room, and else widens them, until one is left."""
        machine, (registers, (low, high)) = self.machine, partials
        while True:
            own = registers[0].type.element
            number = Number.integer(own.bits, low < 0)
            has_room = number.lowest <= 2 * low and 2 * high <= number.highest
            if len(registers) > 1 and (has_room or own.bits >= element.bits):
                pairs = zip(registers[::2], registers[1::2], strict=True)
                registers = [machine.apply(ops.ADD, *pair) for pair in pairs]
            elif own.bits < element.bits and registers[0].type.lanes == 1:
                extend = ops.SEXT if number.signed else ops.ZEXT
                registers = [machine.node(extend, element, [each]) for each in registers]
            elif own.bits < element.bits:
                registers = [self._widened(each, number) for each in registers]
            else:
                break
            low, high = 2 * low, 2 * high
        (total,) = registers
        if own.bits > element.bits and (low < 0 or high > element.mask):
            total = machine.apply(ops.AND, total, machine.const(own, element.mask))
        return machine.cast(total, element)

    def _widened(self, register: Node, number: Number) -> Node:
        """The sum of each two neighbouring lanes, at twice the width."""
        machine, wide = self.machine, Type(2 * number.bits)
        for dot in machine.target.dots:
            if not dot.is_weighted and dot.factors[0] == number:
                return machine.execute(dot.instruction, register)
        pairs, half = machine.cast(register, wide), machine.const(wide, number.bits)
        if number.signed:
            even = machine.apply(ops.ASHR, machine.apply(ops.SHL, pairs, half), half)
        else:
            even = machine.apply(ops.AND, pairs, machine.const(wide, number.highest))
        odd = machine.apply(ops.ASHR if number.signed else ops.LSHR, pairs, half)
        return machine.apply(ops.ADD, even, odd)

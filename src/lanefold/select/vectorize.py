"""Turns a step's scalar graph into registers, in each lane layout, and keeps the cheapest."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import add

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, LinearForms
from lanefold.ir import ops
from lanefold.ir.graph import Node, count_uses, walk
from lanefold.ir.journal import Trial, open_journal
from lanefold.ir.types import Type
from lanefold.rewrite.sums import resized
from lanefold.select.abreast import hoisted_registers
from lanefold.select.costs import is_in_registers, lane_bits
from lanefold.select.dots import Product
from lanefold.select.fields import FieldSums, in_words, shifted_fields
from lanefold.select.gather import ANY_BYTE, Line
from lanefold.select.lookups import select_lookup
from lanefold.select.machine import Machine
from lanefold.select.reductions import Reducer
from lanefold.select.step import (
    ACROSS,
    Cell,
    Output,
    Partial,
    Stream,
    Variance,
    VectorStep,
    Write,
    window_of,
)
from lanefold.select.sums import SumSelector, is_sum
from lanefold.select.tables import Layout
from lanefold.select.target import Target
from lanefold.select.values import Lanes, Strategy, Values, Vector, byte_shift, is_view
from lanefold.select.writes import select_writes

# Planning gathers is most of the selector's time. Once it has planned this many, which takes a
# step of hundreds of strided terms, it tries no further strategy.
_MOST_GATHERS = 2000


class Selection:
    """The cheapest `step` for some outputs, which takes `least` cycles."""

    def __init__(self, outputs: Sequence[Output], target: Target, facts: Facts) -> None:
        self.outputs, self.facts = outputs, facts
        roots = [output.value for output in outputs]
        self.machine = Machine(roots[0].graph, target, Variance())
        varying = [node for node in walk(roots) if self.machine.variance[node] & ACROSS]
        sizes = {node.type.bytes for node in [*varying, *roots] if node.type.bits > 1}
        sizes |= {1 for n in varying if n.op is ops.LOOKUP and is_in_registers(n, target)}
        self.narrowest = min(sizes)
        self.positions = max(target.register // self.narrowest, 1)

        # A permute of two registers narrows and orders at once, which no pack can better.
        has_packs = bool(target.packs) and not target.has_universal_permute
        truncates = has_packs and any(node.op is ops.TRUNC for node in varying)
        layouts = target.layouts if len(sizes) > 1 else target.layouts[:1]
        # Memory is in natural order, so that may serve up to the width of the widest stream.
        in_memory = max(n.type.bytes for n in [*varying, *roots] if n.op is ops.LOAD or n in roots)
        anchors = dict.fromkeys(
            [in_memory if in_memory < max(sizes) else self.narrowest, self.narrowest]
        )
        strategies = [
            Strategy(layout, anchor, packs)
            for anchor in anchors
            for layout in layouts
            for packs in {False, truncates}
            if layout is not Layout.NATURAL or anchor == self.narrowest
        ]
        if target.moves_bytes_in_blocks:
            streams = [n.attr.stream for n in varying if n.op is ops.LOAD]
            streams += [output.cell.stream for output in outputs]
            spread = max(each.pitch for each in streams) // self.narrowest
            if spread in (2, 4):
                strategies[:0] = [Strategy(Layout.BLOCKS, self.narrowest, truncates, spread)]
        self.least, gathers = math.inf, 0
        for strategy in strategies:
            vectorizer = _Vectorizer(self, strategy, None)
            step = vectorizer.step(give_up_at=self.least)
            if step and (cycles := self.cycles(step)) < self.least:
                self.least, self.strategy, self.step = cycles, strategy, step
            if journal := open_journal():
                vectors = vectorizer.values.computed
                journal.trials.append(Trial(self, strategy, cycles if step else None, vectors))
            gathers += len(vectorizer.values.gatherer.made)
            if gathers > _MOST_GATHERS:
                break
        self.step = self._finished(self.step)

    def _finished(self, step: VectorStep) -> VectorStep:
        packing = self.machine.target.packing
        return in_words(step, self.machine.word, packing.spelled) if packing else step

    def cycles(self, step: VectorStep) -> float:
        slots = self.machine.usage(step.roots)
        slots["store"] += len(step.writes)
        if spare := self.machine.target.spare_registers:  # The others are loaded each time.
            slots["load"] += max(len(hoisted_registers(step, self.machine.variance)) - spare, 0)
        return self.machine.cycles(slots)

    def masked(self, mask: Stream) -> VectorStep:
        """The step for a row's end, which leaves out the positions where `mask` holds zero."""
        graph, type = self.machine.graph, Type(8 * mask.size)
        loaded = graph.node(ops.LOAD, type, (), Cell(mask, 0, 0))
        keep = graph.apply(ops.SLT, loaded, graph.const(type, 0))
        step = _Vectorizer(self, self.strategy, keep).step()
        assert step
        return self._finished(step)


def _updated(
    output: Output, keep: Node | None, legal: Callable[[Node], Node] = lambda node: node
) -> Output:
    """Combining into a row of elements is a load, an operation and a store."""
    cell, value, combine = output
    if combine is None or not cell.stream.step:
        return output
    graph = value.graph
    old = graph.node(ops.LOAD, value.type, (), cell)
    new = graph.apply(combine, old, value)
    return Output(cell, legal(graph.apply(ops.SELECT, keep, new, old) if keep else new))


def one_position(outputs: Sequence[Output]) -> VectorStep:
    """The step for values that the target's vectors cannot hold."""
    step = VectorStep(1, [], [])
    for cell, value, combine in (_updated(output, None) for output in outputs):
        if combine:
            step.partials.append(Partial(cell, value, combine))
        else:
            step.writes.append(Write(window_of(cell), value))
    return step


class _Vectorizer:
    def __init__(self, selection: Selection, strategy: Strategy, keep: Node | None) -> None:
        self.machine, facts = selection.machine, selection.facts
        self.values = Values(self.machine, facts, selection.positions, strategy, self._compute)
        self.outputs = [_updated(output, keep, self.values.legal) for output in selection.outputs]
        self.roots = [output.value for output in self.outputs]

        # Regrouping chose which sums to share, and which to compute in narrower lanes.
        uses = count_uses(self.roots)
        resized_sums = {node.args[0] for node in uses if node.op in ops.CASTS}
        forms = LinearForms(facts.range, lambda node: uses[node] > 1 or node in resized_sums)
        selector = FieldSums if self.machine.target.packing else SumSelector
        self.sums = selector(self.values, forms, uses)
        self.reducer = Reducer(self.values, self.sums, keep)

    def step(self, give_up_at: float = math.inf) -> VectorStep | None:
        values = self.values
        # Operands first, so that nothing recurses further than a chain of views.
        for node in walk(self.roots, children=self._operands):
            if values.varies(node) and not (
                is_view(node) or node.op is ops.SEXT or byte_shift(node)
            ):
                values.gatherer.keep(values.vector(node).registers)
                if self.machine.cycles(values.gatherer.spent) >= give_up_at:
                    return None
        lines: dict[Line, list[Output]] = defaultdict(list)
        partials = []
        for output in self.outputs:
            cell, value, combine = output
            if combine:
                partials.append(Partial(cell, self.reducer.reduce(value, combine), combine))
            else:
                lines[Line(cell.stream, cell.row)].append(output)
        writes = [write for each in lines.items() for write in select_writes(values, *each)]
        return VectorStep(values.positions, writes, partials)

    def _operands(self, node: Node) -> Sequence[Node]:
        if not self.values.varies(node):
            return ()
        return self.sums.operands(node) if is_sum(node) else node.args

    def _compute(self, node: Node) -> Vector:
        values = self.values
        if is_sum(node):
            return self.sums.select(node)
        if node.op is ops.LOOKUP:
            return select_lookup(node, values)
        if packs := self.machine.target.packs_for(node) or values.packs_for(node):
            return values.packed(packs, values.vector(node.args[0]), node.args[1:])
        if node.op is ops.SEXT and node.args[0].type.bits > 1:
            return self._sign_extended(node)
        if node.op is ops.LSHR and (fields := shifted_fields(node, values)):
            return fields
        if len({each.type.bits for each in (node, *node.args)} - {1}) > 1:
            return self._converted(node)
        return self._lanewise(node)

    def _lanewise(self, node: Node) -> Vector:
        values, args = self.values, list(node.args)
        if all(each.type.bits == 1 for each in (node, *args)):
            lanes = values.vector(next(filter(values.varies, args))).lanes
        else:
            bits = lane_bits(node)
            if node.op is ops.SELECT:
                args[0] = _compared_at(args[0], bits)
            lanes = values.lanes_for(bits // 8, args)
        type = node.type.with_lanes(len(lanes[0]))
        operands = zip(*(values.registers(arg, lanes) for arg in args), strict=True)
        return Vector(
            [self.machine.node(node.op, type, each, node.attr) for each in operands], lanes
        )

    def _sign_extended(self, node: Node) -> Vector:
        """Either by an arithmetic shift down from the top of each lane, or by a conversion."""
        values, machine, source = self.values, self.machine, node.args[0]
        in_one = not machine.target.casts_by_doubling
        while in_one and source.op is ops.SEXT and source.args[0].type.bits > 1:
            source = source.args[0]
        converted = self._converted(node.graph.node(ops.SEXT, node.type, (source,)))
        gap = node.type.bytes - source.type.bytes
        planes = [[ANY_BYTE] * values.positions] * gap + values.planes(source, source.type.bytes)
        raised = values.gathered(planes, converted.lanes, node.type)
        shifted = [
            machine.apply(ops.ASHR, each, machine.const(node.type, 8 * gap)) for each in raised
        ]
        options = [converted.registers, shifted]
        if machine.target.packing and len(converted.lanes[0]) == 1:
            return converted  # LLVM extracts a signed field in one instruction, or in none.
        if gap == source.type.bytes:
            doubled = self._doubled(source, converted.lanes)
            options += sorted(doubled, key=lambda each: machine.usage(each).total())[:1]
        return Vector(values.gatherer.cheapest(options), converted.lanes)

    def _doubled(self, source: Node, lanes: Lanes) -> Iterator[list[Node]]:
        """A signed value in pairs of registers: even and odd lanes, or lower and upper ones."""
        machine, bits, count = self.machine, source.type.bits, len(lanes[0])
        if found := self.sums.widener.cover(
            None, [Product(Atom(source, True), 1)], 2 * bits, lanes
        ):
            yield found[0]
        for each in machine.target.sign_extensions:
            if each.operands[0].bits == bits:
                narrow = self.values.registers(source, tuple(map(add, lanes[::2], lanes[1::2])))
                pairs = [machine.execute(each, register) for register in narrow]
                yield [machine.part(pair, first, count) for pair in pairs for first in (0, count)]

    def _converted(self, node: Node) -> Vector:
        """A cast between widths, whose narrow side is the low part of a register."""
        values, machine, (source,) = self.values, self.machine, node.args
        if node.op in (ops.UITOFP, ops.SITOFP) and machine.target.casts_by_doubling:
            wide = resized(Atom(source, node.op is ops.SITOFP), lane_bits(node))
            if wide is not source:
                return self._lanewise(node.with_args([wide]))
        lanes = values.lanes_for(lane_bits(node) // 8, [source])
        count = len(lanes[0])
        if source.type.bits > node.type.bits:
            type = node.type.with_lanes(count)
            parts = [
                machine.node(node.op, type, [r], node.attr) for r in values.registers(source, lanes)
            ]
            per = machine.vector(node.type).lanes // count
            starts = range(0, len(parts), per)
            registers = [machine.concatenate(parts[first : first + per]) for first in starts]
            return Vector(registers, tuple(sum(lanes[first : first + per], ()) for first in starts))
        planes, registers = values.planes(source, source.type.bytes), []
        for positions in lanes:
            wanted = [plane[p] for p in positions for plane in planes]
            whole = values.gatherer.gather(
                wanted + [ANY_BYTE] * (machine.size - len(wanted)), source.type
            )
            low = machine.part(whole, 0, count)
            registers.append(machine.node(node.op, node.type.with_lanes(count), [low], node.attr))
        return Vector(registers, lanes)


def _compared_at(condition: Node, bits: int) -> Node:
    """A comparison of narrower integers, redone in its user's lanes, which spares moving it."""
    if condition.op not in ops.INTEGER_COMPARISONS or not 1 < condition.args[0].type.bits < bits:
        return condition
    signed = condition.op in (ops.SLT, ops.SLE)
    wide = [resized(Atom(arg, signed), bits) for arg in condition.args]
    op = {ops.ULT: ops.SLT, ops.ULE: ops.SLE}.get(condition.op, condition.op)
    return condition.graph.apply(op, *wide)

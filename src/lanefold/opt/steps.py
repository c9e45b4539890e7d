"""Selects a lane-wise region as one step of a kernel, whose streams are the region's inputs.

The selector then lays out the lanes. That is what instructions that widen into even and odd lanes
need, and nothing is interleaved between them and the narrow that follows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.graph import Node, transform, walk
from lanefold.ir.types import Type
from lanefold.opt.registers import register_of
from lanefold.rewrite.driver import Firing
from lanefold.select.passes import optimize
from lanefold.select.step import Cell, Output, Stream, VectorStep, Window
from lanefold.select.tables import Dot, Widening
from lanefold.select.target import Target
from lanefold.select.vectorize import Selection
from lanefold.vector import lanes
from lanefold.vector.fetch import folded
from lanefold.vector.loads import Outside

_EXTENSIONS = (ops.ZEXT, ops.SEXT)
_ARITHMETIC = (ops.ADD, ops.SUB, ops.MUL, ops.SHL)
_POISONOUS = (*ops.SHIFTS, *ops.DIVISIONS)  # By some second operands.
_WIDTHS = (1, 8, 16, 32, 64)
_LONGEST_STEP = 4  # No dot product sums more neighbours.


class _Slice(NamedTuple):
    """Position p reads the lane `first + p * step`."""

    first: int = 0
    step: int = 1

    def of(self, outer: _Slice) -> _Slice:
        return _Slice(outer.first + self.first * outer.step, self.step * outer.step)


def _slice(node: Node) -> _Slice | None:
    """The lanes that a shuffle takes, if they are evenly spaced."""
    if node.op is not ops.SHUFFLE:
        return None
    first, step = node.attr[0], node.attr[1] - node.attr[0]
    is_even = all(pick == first + i * step for i, pick in enumerate(node.attr))
    return _Slice(first, step) if is_even and first >= 0 and 0 <= step <= _LONGEST_STEP else None


def _operands(node: Node) -> Sequence[Node]:
    """Those through which a lane can be followed. A node that has none is an input."""
    if node.op is ops.SHUFFLE:
        is_of_one = max(node.attr) < node.args[0].type.lanes
        return node.args[:1] if is_of_one and _slice(node) else ()
    if node.op in _POISONOUS and not 0 < (node.args[1].constant or 0) < _limit(node):
        return ()
    return node.args if node.op.lanewise else ()


def _limit(node: Node) -> int:
    return node.type.mask if node.op in ops.DIVISIONS else node.type.bits


def _frozen(node: Node) -> Node:
    """Registers change their lane width, which would spread poison to the lanes beside it."""
    return node if node.op is ops.CONST else node.graph.apply(ops.FREEZE, node)


class _Scalars:
    """The region's `values` at one position. `inputs` has the vector that each stream reads."""

    def __init__(self, region: Sequence[Node]) -> None:
        self.inputs: dict[Stream, Node] = {}
        self._streams: dict[tuple[Node, int], Stream] = {}
        order = list(walk(region, children=_operands))
        wanted: dict[Node, dict[_Slice, Node]] = defaultdict(dict)
        for root in region:
            wanted[root][_Slice()] = root
        for node in reversed(order):
            for arg in _operands(node):
                wanted[arg] |= {each.of(_slice(node) or _Slice()): arg for each in wanted[node]}
        for node in order:
            for each in wanted[node]:
                inner = each.of(_slice(node) or _Slice())
                args = [wanted[arg][inner] for arg in _operands(node)]
                if not args:
                    wanted[node][each] = self._input(node, each)
                elif node.op is ops.SHUFFLE:
                    wanted[node][each] = args[0]
                else:  # Without its flags, it makes no poison.
                    wanted[node][each] = node.graph.node(
                        node.op, node.type.element, args, node.attr
                    )
        self.values = [wanted[root][_Slice()] for root in region]

    def _input(self, node: Node, part: _Slice) -> Node:
        graph, element = node.graph, node.type.element
        if node.constant is not None:
            return graph.const(element, node.constant)
        if isinstance(node.attr, Outside):
            own = lanes.identity(node.attr.node)
            lane, *others = set(lanes.traced(own if part.step else own[part.first :][:1]))
            if lane and not others and lane.source.type.lanes == 1:
                return _uniform(lane.source)
        if not part.step:
            return _frozen(graph.shuffle([node], [part.first]))
        if outer := _slice(node):
            node, part = (
                graph.shuffle(node.args, range(2 * node.args[0].type.lanes)),
                part.of(outer),
            )
        fresh = Stream(f"{len(self.inputs):04}", element.bytes, part.step, 0, part.step - 1)
        stream = self._streams.setdefault((node, part.step), fresh)
        stream.last, self.inputs[stream] = max(stream.last, part.first), node
        return graph.node(ops.LOAD, element, (), Cell(stream, 0, part.first))


def _uniform(scalar: Node) -> Node:
    """A scalar from outside the region, with the extension that tells its range."""
    graph = scalar.graph
    if scalar.op in _EXTENSIONS:
        return graph.node(scalar.op, scalar.type, [_uniform(scalar.args[0])])
    return (
        scalar if scalar.op is ops.CONST else _frozen(graph.variable(scalar.type, Outside(scalar)))
    )


def _suits(region: Sequence[Node]) -> bool:
    """Whether it computes on widened lanes, in vectors that divide into registers."""
    nodes = list(walk(region, children=_operands))
    edges = [*region, *(node for node in nodes if not _operands(node))]
    return (
        any(node.op in _EXTENSIONS for node in nodes)
        and any(node.op in _ARITHMETIC and _operands(node) for node in nodes)
        and len({root.type.lanes for root in region}) == 1
        and all(n.type.bits in _WIDTHS and n.type.lanes.bit_count() == 1 for n in nodes)
        and all(node.type.bits > 1 for node in edges)
    )


def _has_products(step: VectorStep, target: Target) -> bool:
    used = {node.op for node in walk(step.roots)}
    rows: list[Dot | Widening] = [*target.widening, *(d for d in target.dots if d.group > 1)]
    return any(row.instruction in used or row.adding in used for row in rows)


def _repeated(step: VectorStep, inputs: dict[Stream, Node], position: int) -> list[Node]:
    """The registers that a step writes when it starts at `position`."""

    def read(node: Node) -> Node:
        if not isinstance(node.attr, Window):
            return folded(node)
        stream, source = node.attr.stream, _frozen(inputs[node.attr.stream])
        start, size = node.attr.start + position * stream.step * stream.size, node.type.lanes
        whole = node.graph.bitcast(source, Type(8, source.type.lanes * stream.size))
        register = register_of(whole, 8 * start, 8 * size)
        return register if start + size <= whole.type.lanes else _frozen(register)

    return transform(step.roots, read)


def as_a_step(region: Sequence[Node], target: Target, log: list[Firing]) -> list[Node] | None:
    """The region in registers, if that takes one of the target's widening or dot products."""
    if not _suits(region):
        return None
    scalars, facts, graph = _Scalars(region), Facts(), region[0].graph
    values = optimize(scalars.values, target, facts, log)
    if any(node.op is ops.LOOKUP or not target.has_lanes(node.type) for node in walk(values)):
        return None
    results = [Stream("result", value.type.bytes, 1, 0) for value in values]
    outputs = [Output(Cell(s, 0, 0), value) for s, value in zip(results, values, strict=True)]
    step = Selection(outputs, target, facts).step
    if not _has_products(step, target):
        return None

    count = region[0].type.lanes
    found: dict[Stream, list[lanes.Lane | None]] = defaultdict(list)
    for position in range(0, count, step.positions):
        registers = _repeated(step, scalars.inputs, position)
        for ((stream, *_), _), register in zip(step.writes, registers, strict=True):
            type = Type(8 * stream.size, target.register // stream.size)
            found[stream] += lanes.identity(graph.bitcast(register, type))
    return [
        lanes.assemble(tuple(found[stream][:count]), root.type.element, graph)
        for stream, root in zip(results, region, strict=True)
    ]

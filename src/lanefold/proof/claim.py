"""Refinement as data: what must hold of some nodes, and on which inputs."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node, walk
from lanefold.ir.ops import Flag, Op, Table
from lanefold.ir.types import Type

# One input to a claim: the lanes (None is poison) of its inputs and perhaps of its freezes, and
# the entries of its run-time tables.
Case: TypeAlias = dict[Node | Table, Sequence[int | None]]


class Goal(NamedTuple):
    """In each lane, one of `sources` is poison or equals `target`. Any two NaNs are equal."""

    sources: tuple[Node, ...]
    target: Node


@dataclass(frozen=True)
class Claim:
    """The `goals` hold on every input that the rest allows, whatever each freeze picks.

    assumed    conditions that are true or poison in every lane
    excluded   conditions that are false, and not poison, in every lane
    constants  inputs that are never poison and have the same value in every lane
    poison     whether the other inputs may be poison
    """

    goals: tuple[Goal, ...]
    assumed: tuple[Node, ...] = ()
    excluded: tuple[Node, ...] = ()
    constants: frozenset[Node] = frozenset()
    poison: bool = True

    def may_be_poison(self, input: Node) -> bool:
        return self.poison and input not in self.constants

    def has(self, wanted: Container[Op]) -> bool:
        return any(node.op in wanted for node in self.nodes)

    @cached_property
    def roots(self) -> list[Node]:
        results = (node for goal in self.goals for node in (*goal.sources, goal.target))
        return [*results, *self.assumed, *self.excluded]

    @cached_property
    def nodes(self) -> list[Node]:
        return list(walk(self.roots))

    @cached_property
    def inputs(self) -> list[Node]:
        return [node for node in self.nodes if node.op in ops.INPUTS]

    @cached_property
    def tables(self) -> dict[Table, Type]:
        """The run-time tables, and the type of their entries."""
        lookups = (node for node in self.nodes if node.op is ops.LOOKUP)
        return {node.attr: node.type.element for node in lookups if node.attr.entries is None}

    def map(self, change: Callable[[Node], Any], constants: Iterable[Any] = ()) -> Claim:
        goals = (
            Goal(tuple(map(change, sources)), change(target)) for sources, target in self.goals
        )
        assumed, excluded = tuple(map(change, self.assumed)), tuple(map(change, self.excluded))
        return Claim(tuple(goals), assumed, excluded, frozenset(constants), self.poison)

    def pack(self) -> Packed:
        places = {node: place for place, node in enumerate(self.nodes)}
        rows = (
            (
                node.op.name,
                node.type,
                tuple([places[arg] for arg in node.args]),
                place if node.op in ops.INPUTS or node.op is ops.FREEZE else node.attr,
                node.flags,
            )
            for node, place in places.items()
        )
        constants = (places[node] for node in self.inputs if node in self.constants)
        return Packed(tuple(rows), self.map(places.__getitem__, constants))


class Packed(NamedTuple):
    """A claim with places in `Claim.nodes` for nodes. It pickles, and ignores inputs' names."""

    rows: tuple[tuple[str, Type, tuple[int, ...], Any, Flag], ...]
    places: Any

    def unpack(self) -> tuple[Claim, list[Node]]:
        """The claim in a graph of its own, and the node for each place."""
        graph = Graph()
        nodes: list[Node] = []
        for name, type, args, attr, flags in self.rows:
            nodes.append(graph.node(ops.BY_NAME[name], type, [nodes[a] for a in args], attr, flags))
        constants = (nodes[place] for place in self.places.constants)
        return self.places.map(nodes.__getitem__, constants), nodes


def traps(root: Node) -> Iterator[Node]:
    """Conditions that are true or poison, in some lane, when a division under `root` traps."""
    graph = root.graph

    def equals(node: Node, pattern: int) -> Node:
        return graph.apply(ops.EQ, node, graph.const(node.type, pattern))

    for node in walk([root]):
        if node.op in ops.DIVISIONS:
            dividend, divisor = node.args
            trap = equals(divisor, 0)
            if node.op in (ops.SDIV, ops.SREM):
                least = equals(dividend, 1 << (node.type.bits - 1))
                trap = graph.apply(ops.SELECT, equals(divisor, -1), least, trap)
            yield trap


def never(condition: Node) -> Goal:
    """The goal that a condition is false, and not poison."""
    return Goal((condition.graph.const(condition.type, 0),), condition)


def refines(
    source: Node,
    target: Node,
    assumed: Sequence[Node] = (),
    constants: Iterable[Node] = (),
    *,
    poison: bool = True,
    readings: Sequence[Node] = (),
) -> Claim:
    """The claim that `target` can stand for `source`, or for one of its other `readings`, and
    traps only if `source` does. All are in primitives.

    If `source` is a freeze, `target` may make its choice. A freeze further down may have other
    users, which would see a different value, so `target` must be right whatever that one picks.
    """
    goals, sources = [], tuple(dict.fromkeys([source, *readings]))
    if source.op is ops.FREEZE:
        bits = target.graph.bitcast(target, Type(target.type.bits, target.type.lanes))
        goals.append(never(bits.graph.apply(ops.NE, bits, bits)))  # The target is not poison.
        sources = tuple([each.args[0] for each in sources])
    excluded = tuple(dict.fromkeys(traps(source)))
    goals += [never(trap) for trap in dict.fromkeys(traps(target)) if trap not in excluded]
    goals.insert(0, Goal(sources, target))
    return Claim(tuple(goals), tuple(assumed), excluded, frozenset(constants), poison)

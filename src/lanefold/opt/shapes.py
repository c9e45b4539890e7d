"""Regions that differ only in their variables have one shape, and are rewritten once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node, walk
from lanefold.ir.ops import Flag, Op
from lanefold.ir.types import Type
from lanefold.rewrite.driver import Firing, Fold
from lanefold.rewrite.rule import BaseRule
from lanefold.vector.loads import is_load


def _by_age(roots: Sequence[Node], known: dict[Node, int]) -> list[Node]:
    """The other nodes under `roots`, numbered in `known`. Age orders commutative operands."""
    nodes = sorted(walk(roots, known), key=lambda node: node.id)
    known.update(zip(nodes, range(len(known), len(known) + len(nodes)), strict=True))
    return nodes


class Recipe(NamedTuple):
    """What a rewrite made of a shape. Numbers count the shape's nodes, and then the new ones."""

    nodes: list[tuple[Op, Type, list[int], Hashable, Flag]]
    roots: list[int]
    firings: list[tuple[BaseRule | Fold, int, int]]


class Shape:
    """`key` has all that a rewrite can see of a region, which is cut off at its variables."""

    def __init__(self, roots: Sequence[Node]) -> None:
        numbers = self._numbers = dict[Node, int]()
        parts: list[object] = [
            (node.type, is_load(node))
            if node.op is ops.VARIABLE
            else (node.op, node.type, node.attr, node.flags, *map(numbers.get, node.args))
            for node in _by_age(roots, numbers)
        ]
        self.roots, self.key = roots, (*parts, *map(numbers.get, roots))

    def alone(self) -> Shape:
        """A copy in a graph of its own. What becomes of that depends on the key alone."""
        graph, made = Graph(), dict[Node, Node]()
        for node in self._numbers:
            args = [made[arg] for arg in node.args]
            made[node] = graph.node(node.op, node.type, args, node.attr, node.flags)
        return Shape([made[root] for root in self.roots])

    def recipe(self, after: Sequence[Node], firings: Sequence[Firing]) -> Recipe:
        numbers = dict(self._numbers)
        new = _by_age([*after, *(node for _, *both in firings for node in both)], numbers)
        return Recipe(
            [(n.op, n.type, [numbers[arg] for arg in n.args], n.attr, n.flags) for n in new],
            [numbers[node] for node in after],
            [(rule, numbers[old], numbers[made]) for rule, old, made in firings],
        )

    def follow(self, recipe: Recipe) -> tuple[list[Node], list[Firing]]:
        nodes = list(self._numbers)
        for op, type, args, attr, flags in recipe.nodes:
            nodes.append(nodes[0].graph.node(op, type, [nodes[n] for n in args], attr, flags))
        firings = [Firing(rule, nodes[old], nodes[new]) for rule, old, new in recipe.firings]
        return [nodes[number] for number in recipe.roots], firings

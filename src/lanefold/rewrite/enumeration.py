"""Finds the parts of a graph that are functions of so few bits that every input can be tried."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lanefold.analysis.facts import Facts
from lanefold.analysis.ranges import Bounds
from lanefold.ir import ops
from lanefold.ir.evaluate import Array, evaluate
from lanefold.ir.graph import Node, walk
from lanefold.ir.types import to_signed

Sources = tuple[Node, ...]


def small_functions(
    roots: Sequence[Node], facts: Facts, most: int, cases: int, allowed: Callable[[Node], bool]
) -> dict[Node, Sources]:
    """The largest expressions of `allowed` operations on at `most` inputs, which take at most
    `cases` values between them, each with those inputs."""

    def count(sources: Sources) -> int:
        return math.prod(facts.range(source).span + 1 for source in sources)

    inputs: dict[Node, Sources] = {}
    largest: dict[Node, Sources] = {}

    def close(node: Node) -> None:
        if inputs.get(node) not in (None, (), (node,)):
            largest[node] = inputs[node]

    for node in walk(roots):
        if node.op is ops.CONST:
            inputs[node] = ()
            continue
        if node.args and allowed(node) and all(arg in inputs for arg in node.args):
            sources = tuple(dict.fromkeys(s for arg in node.args for s in inputs[arg]))
            if len(sources) <= most and count(sources) <= cases:
                inputs[node] = sources
                continue
        for arg in node.args:
            close(arg)
        if not node.type.is_float and 1 < node.type.bits <= 64 and count((node,)) <= cases:
            inputs[node] = (node,)
    for root in roots:
        close(root)
    return largest


def on_every_input(node: Node, bounds: Mapping[Node, Bounds]) -> tuple[list[Array], Array] | None:
    """The value of each source, and the node's bits, in every case; or None if any is poison."""
    axes = [np.arange(high - low + 1) for low, high in bounds.values()]
    steps = [grid.ravel() for grid in np.meshgrid(*axes, indexing="ij")]
    lows = [np.int64(to_signed(low, 64)) for low, _ in bounds.values()]
    values = [step + low for step, low in zip(steps, lows, strict=True)]
    (result,) = evaluate([node], dict(zip(bounds, values, strict=True)))
    return None if result.poison.any() else (values, result.bits[:, 0])

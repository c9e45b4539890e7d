"""The variables of a program, and their values for given arguments."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph, Node
from lanefold.ir.types import Number, Type
from lanefold.loops.program import Buffer, Extent, Scalar, Stride

INDEX = Type(64)


def extents(graph: Graph, buffer: Buffer) -> list[Node]:
    return [graph.variable(INDEX, Extent(buffer.name, axis)) for axis in range(len(buffer.shape))]


def strides(graph: Graph, buffer: Buffer) -> list[Node]:
    return [graph.variable(INDEX, Stride(buffer.name, axis)) for axis in range(len(buffer.shape))]


def scalar_type(scalar: Scalar) -> Type:
    return Number(scalar.dtype.kind, 8 * scalar.dtype.itemsize).type()


def scalar_variable(graph: Graph, scalar: Scalar) -> Node:
    return graph.variable(scalar_type(scalar), scalar)


def patterns_of(graph: Graph, values: Mapping[Any, Any]) -> dict[Node, int]:
    """The bits of each variable, given an array for each buffer and a number for each scalar."""
    patterns: dict[Node, int] = {}
    for key, value in values.items():
        if isinstance(key, Scalar):
            bits = np.asarray(value, key.dtype).view(f"u{key.dtype.itemsize}")
            patterns[scalar_variable(graph, key)] = int(bits)
        else:
            nodes = extents(graph, key) + strides(graph, key)
            numbers = value.shape + value.strides
            patterns |= {node: n & INDEX.mask for node, n in zip(nodes, numbers, strict=True)}
    return patterns


def values_of(nodes: Iterable[Node], patterns: Mapping[Node, int]) -> Sequence[int]:
    inputs = {node: np.array([bits], np.uint64) for node, bits in patterns.items()}
    return [int(value.bits[0, 0]) for value in evaluate(list(nodes), inputs)]

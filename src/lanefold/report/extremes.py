"""Searches for the inputs that make a value least and greatest.

Intervals alone would take `a - a // 2` to go below zero. What this finds really happens.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lanefold.analysis.ranges import Bounds
from lanefold.ir.evaluate import as_signed, evaluate, float_bits
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import INTEGER_COMPARISONS
from lanefold.ir.types import to_signed

Integers: TypeAlias = NDArray[Any]  # Python's, which do not wrap.
Cases: TypeAlias = NDArray[np.uint64]  # A row of patterns for each input.

_SAMPLES, _ROUNDS, _MOST_CLIMBED = 512, 4, 512


def _patterns(numbers: Sequence[int] | Integers) -> NDArray[np.uint64]:
    return np.array([number % 2**64 for number in numbers], np.uint64)


def _samples(
    node: Node, bounds: Bounds | None, constants: set[int], rng: np.random.Generator
) -> NDArray[np.uint64]:
    """At the ends, anywhere, where the sign changes, and near the `constants`, which a comparison
    may look for. The first two cases have every input at the same end."""
    if bounds is None:
        numbers = rng.uniform(-1, 1, _SAMPLES) * rng.choice([1, 256, 60_000], _SAMPLES)
        return float_bits(numbers, node.type.bits)
    low, high = bounds
    span = np.uint64(high - low)
    half = 1 << (node.type.bits - 1)
    near = [
        n - low for n in (low, *sorted(constants | {-1, 0, half - 1, half})) if low <= n <= high
    ]
    choices = [
        rng.integers(0, 2, _SAMPLES, np.uint64) * span,
        rng.integers(0, span, _SAMPLES, np.uint64, endpoint=True),
        rng.choice(_patterns(near), _SAMPLES),
    ]
    leaves_its_ends = rng.random(_SAMPLES) < np.linspace(0, 1, _SAMPLES)
    offsets = np.choose(leaves_its_ends * rng.integers(1, 3, _SAMPLES), choices)
    offsets[:2] = 0, span
    return np.asarray(offsets + np.uint64(low % 2**64))


class Search:
    """For `function` of some `operands`, which are nodes and whether they are signed, in the cases
    where the i1 `when` is true. `inputs` has the bounds of the leaves, and None for a float.
    `work` counts the nodes that have been evaluated."""

    def __init__(
        self,
        function: Callable[..., Integers],
        operands: Sequence[tuple[Node, bool]],
        when: Node,
        inputs: Mapping[Node, Bounds | None],
    ) -> None:
        self._function, self._operands = function, operands
        self._roots = [when, *(node for node, _ in operands)]
        nodes = list(walk(self._roots, children=lambda n: () if n in inputs else n.args))
        self.inputs = {node: inputs[node] for node in nodes if node in inputs}
        compared = (arg for node in nodes if node.op in INTEGER_COMPARISONS for arg in node.args)
        self._constants = {
            number + step
            for arg in compared
            if arg.constant is not None
            for number in (arg.constant, to_signed(arg.constant, arg.type.bits))
            for step in (-1, 0, 1)
        }
        self._size, self.work = len(nodes), 0

    def _values(self, cases: Cases) -> tuple[Integers, NDArray[np.intp]]:
        """The value in each case that counts, and the numbers of those cases."""
        self.work += self._size
        when, *lanes = evaluate(self._roots, dict(zip(self.inputs, cases, strict=True)))
        counts = when.bits[:, 0] != 0
        for each in lanes:
            counts = counts & ~each.poison[:, 0]
        counted = np.flatnonzero(counts)
        numbers = [
            (as_signed(bits, node.type.bits) if signed else bits)[counted, 0].astype(object)
            for (bits, _), (node, signed) in zip(lanes, self._operands, strict=True)
        ]
        return self._function(*numbers), counted

    def extremes(self, limits: Bounds) -> Bounds | None:
        """It stops at the `limits`, which no value passes. None if no case counts."""
        rng = np.random.default_rng(0)
        rows = [_samples(node, ends, self._constants, rng) for node, ends in self.inputs.items()]
        cases = np.array(rows, np.uint64).reshape(-1, _SAMPLES)
        values, counted = self._values(cases)
        if not len(counted):
            return None
        low, high = (
            sign * self._climbed(cases[:, counted[best]], sign * values[best], sign, sign * limit)
            for sign, best, limit in zip(
                (-1, 1), (values.argmin(), values.argmax()), limits, strict=True
            )
        )
        return low, high

    def _climbed(self, case: Cases, best: int, sign: int, limit: int) -> int:
        """Moves each input to each of its ends, and then tries the best of those moves together."""
        moves = [(row, end) for row, ends in enumerate(self.inputs.values()) for end in ends or ()]
        rows, ends = np.array([row for row, _ in moves]), _patterns([end for _, end in moves])
        for _ in range(_ROUNDS if 0 < len(moves) <= 2 * _MOST_CLIMBED else 0):
            if best >= limit:
                break
            alone = np.repeat(case[:, None], len(moves), axis=1)
            alone[rows, np.arange(len(moves))] = ends
            values, counted = self._values(alone)
            gains = sorted(zip(sign * values, counted, strict=True), reverse=True)
            helpful = [move for value, move in gains if value > best]
            if not helpful:
                break
            together = np.repeat(case[:, None], len(helpful), axis=1)
            for first, move in reversed(list(enumerate(helpful))):
                together[rows[move], first:] = ends[move]
            values, counted = self._values(together)
            top = (sign * values).argmax()
            best, case = sign * values[top], together[:, counted[top]]
        return best

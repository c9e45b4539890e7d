"""Collapses a chain of rescalings of one or two small integers into one multiply-add and shift.

Requantization rounds several times, in 64 bits. Often some `(A*a + B*b + C) >> s` in 32 bits
rounds every input the same way. This searches for it, and checks it on every input.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form, is_linear
from lanefold.ir import ops
from lanefold.ir.evaluate import Array, as_signed
from lanefold.ir.fixed_point import floor_divide
from lanefold.ir.graph import Node, rebuild, walk
from lanefold.ir.types import i32, to_signed
from lanefold.rewrite.enumeration import Sources, on_every_input, small_functions
from lanefold.rewrite.sums import WIDTHS, resized, sum_of_terms

_CASES = 1 << 16
_ROUNDINGS = (ops.LSHR, ops.ASHR, ops.UDIV, floor_divide)
_NEAR = 2  # How far a coefficient may lie from the true slope.
_WITNESSES = 256  # The cases closest to a rounding step, which rule out most candidates.


def _rounds(node: Node) -> bool:
    return node.op in _ROUNDINGS and bool(node.args[1].constant)


def collapse(roots: Sequence[Node], facts: Facts) -> list[Node]:
    def is_wide(node: Node) -> bool:
        return _rounds(node) and facts.range(node.args[0]).narrowest().bits > 32

    if not any(map(is_wide, walk(roots))):
        return list(roots)
    chains = small_functions(roots, facts, 2, _CASES, lambda n: is_linear(n) or _rounds(n))

    def replacement(node: Node, new: dict[Node, Node]) -> Node | None:
        sources = chains.get(node)
        if not sources or node.type.bits not in WIDTHS:
            return None
        chain = list(walk([node], sources))
        if not any(map(is_wide, chain)):
            return None
        extended = {each.args[0] for each in chain if each.op in (ops.SEXT, ops.ASHR)}
        signs = [source in extended or facts.range(source).low < 0 for source in sources]
        bounds = {s: facts.range(s).bounds(sign) for s, sign in zip(sources, signs, strict=True)}
        if any(
            high - low != facts.range(s).span or high >> 31 > 0 or low >> 31 < -1
            for s, (low, high) in bounds.items()
        ):
            return None
        cases = on_every_input(node, bounds)
        fit = cases and _fit(cases[0], as_signed(cases[1], node.type.bits), _slopes(node, sources))
        if not fit:
            return None
        weights, constant, shift = fit
        atoms = (Atom(new[source], sign) for source, sign in zip(sources, signs, strict=True))
        terms = dict(zip(atoms, weights, strict=True))
        graph, type = node.graph, i32.type(node.type.lanes)
        total = sum_of_terms(Form(terms, constant), node, type)
        shifted = graph.apply(ops.ASHR, total, graph.const(type, shift))
        return resized(Atom(shifted, True), node.type.bits)

    return rebuild(roots, replacement)


def _slopes(root: Node, sources: Sources) -> list[Fraction]:
    """The slope along each source if nothing rounded or wrapped. It only guides the search."""
    slopes = {s: [Fraction(s is each) for each in sources] for s in sources}
    for node in walk([root], sources):
        if not node.args:
            slopes[node] = [Fraction(0)] * len(sources)
            continue
        first, last = slopes[node.args[0]], slopes[node.args[-1]]
        if node.op in (ops.ADD, ops.SUB):
            sign = 1 if node.op is ops.ADD else -1
            slopes[node] = [a + sign * b for a, b in zip(first, last, strict=True)]
            continue
        factor = Fraction(1)
        if len(node.args) == 2:
            factor = Fraction(to_signed(node.args[1].attr, node.type.bits))
        if node.op in ops.SHIFTS:
            factor = Fraction(2) ** min(node.args[1].attr, node.type.bits)
        slopes[node] = [slope / factor if _rounds(node) else slope * factor for slope in first]
    return slopes[root]


def _fit(
    inputs: list[Array], wanted: Array, slopes: list[Fraction]
) -> tuple[tuple[int, ...], int, int] | None:
    """The weights, constant and least shift that give `wanted` without overflowing 32 bits."""
    size = max(int(wanted.max()) + 1, -int(wanted.min()))
    if size >> 31 or any(abs(slope) > size * 2 for slope in slopes):
        return None
    points = np.stack(inputs)
    order = np.argsort(wanted - np.array(slopes, float) @ points)
    witnesses = np.concatenate([order[:_WITNESSES], order[-_WITNESSES:]])
    for shift in range(32 - (size - 1).bit_length()):
        nearby = [
            range(round(s * 2**shift) - _NEAR, round(s * 2**shift) + _NEAR + 1) for s in slopes
        ]
        candidates = np.array(list(itertools.product(*nearby)))
        gaps = (wanted[witnesses] << shift) - candidates @ points[:, witnesses]
        for weights in candidates[np.ptp(gaps, axis=1) < 1 << shift]:
            total = weights @ points
            constant = int(((wanted << shift) - total).max())
            if np.array_equal((total + constant) >> shift, wanted):
                return tuple(weights.tolist()), constant, shift
    return None

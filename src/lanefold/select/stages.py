"""Rearranges stencils so that neighbouring rows of output share their work.

A *stage* is a value that is read at several rows: it is computed once for each row, and `ROW`
nodes read it. However a filter was written, its weights decide its stages.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from typing import TypeAlias

from lanefold.analysis.linear import Atom, Form, LinearForms
from lanefold.ir import ops
from lanefold.ir.graph import Node, count_uses, walk
from lanefold.rewrite.sums import SumBuilder
from lanefold.select.step import Cell, Stream

Taps: TypeAlias = tuple[int, ...]  # Weights at rows 0, 1, 2 and so on.

_ASSOCIATIVE = (ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX, ops.AND, ops.OR, ops.XOR)


def at_row(node: Node, row: int) -> Node:
    if node.op is ops.ROW:
        node, row = node.args[0], row + node.attr
    return node.graph.node(ops.ROW, node.type, (node,), row) if row else node


class Rows:
    """Tells which values are one value at different rows."""

    def __init__(self) -> None:
        self._tops: dict[Node, tuple[int, Cell] | None] = {}
        self._raised: dict[int, dict[Node, Node]] = defaultdict(dict)

    def top(self, root: Node) -> tuple[int, Cell] | None:
        """The first row that a value reads and a cell there, unless it is the same in all rows."""
        tops = self._tops
        for node in walk([root], tops):
            top = min(filter(None, map(tops.get, node.args)), key=lambda t: t[0], default=None)
            if isinstance(cell := node.attr, Cell) and cell.stream.row_step:
                top = cell.row // cell.stream.row_step, cell
            tops[node] = (top[0] + node.attr, top[1]) if top and node.op is ops.ROW else top
        return tops[root]

    def raised(self, root: Node, rows: int) -> Node:
        """The same value, that many rows further up."""
        new = self._raised[rows]
        for node in walk([root], new, lambda each: () if each.op is ops.ROW else each.args):
            if node.op is ops.ROW:
                new[node] = at_row(node, -rows)
            elif isinstance(cell := node.attr, Cell):
                moved = cell._replace(row=cell.row - rows * cell.stream.row_step)
                new[node] = node.graph.node(ops.LOAD, node.type, (), moved)
            else:
                new[node] = node.with_args([new[arg] for arg in node.args])
        return new[root]


def _operations(taps: Taps) -> int:
    return sum(map(bool, taps)) - 1 + len({abs(tap) for tap in taps} - {0, 1})


def _divided(taps: Taps, distance: int) -> Taps | None:
    """The taps over 1 + z**distance, if that leaves no remainder."""
    rest = list(taps)
    for row in range(len(taps) - distance):
        rest[row + distance] -= rest[row]
    return None if any(rest[-distance:]) else tuple(rest[:-distance])


def factor(taps: Taps) -> tuple[list[int], Taps]:
    """The distances d of the factors 1 + z**d that save operations, and the taps that remain.

    Each such factor is one addition, so a binomial filter becomes a chain of them.
    """
    best: tuple[list[int], Taps] = [], taps
    distances, least = list[int](), _operations(taps)
    for distance in (1, 2, 4, 8):
        while len(taps) > distance and (quotient := _divided(taps, distance)):
            taps, distances = quotient, [*distances, distance]
            if len(distances) + _operations(taps) < least:
                best, least = (distances, taps), len(distances) + _operations(taps)
    return best


def _primitive(weights: Sequence[int]) -> tuple[int, Taps]:
    """A scale and the weights over it, the same for all proportional weights."""
    scale = math.gcd(*weights) * (1 if next(filter(None, weights)) > 0 else -1)
    return scale, tuple(weight // scale for weight in weights)


def _make_proportional(lines: Sequence[dict[Atom, int]]) -> None:
    """Changes the one weight that keeps a line from being a multiple of the first, as where a blur
    is taken from its centre. What is left of that weight stays outside the stages."""
    model = lines[0]
    for line in (each for each in lines[1:-1] if len(each) > 3 and each.keys() == model.keys()):
        ratios = Counter(Fraction(line[atom], weight) for atom, weight in model.items())
        ((ratio, count),) = ratios.most_common(1)
        if count == len(line) - 1 and ratio.denominator == 1:
            wanted = {atom: int(ratio * weight) for atom, weight in model.items()}
            # Taking too much would hide the sign of the sum from analysis.
            if all((weight - wanted[atom]) * weight >= 0 for atom, weight in line.items()):
                line.update(wanted)


class StagedSums(SumBuilder):
    """Splits a sum over several rows into filters across, which are stages, and filters down.
    No stage only subtracts, which would take a negation or a bit more."""

    def __init__(self, forms: LinearForms) -> None:
        super().__init__(forms)
        self.rows = Rows()

    def arrange(self, form: Form, like: Node, bits: int) -> Form:
        form = super().arrange(form, like, bits)
        lines: dict[tuple[int, Stream, int], dict[Atom, int]] = defaultdict(dict)
        places: dict[tuple[Atom, int], Atom] = {}
        tops = {atom: top for atom in form.terms if (top := self.rows.top(atom.node))}
        if len({row for row, _ in tops.values()}) < 2 or any(a.node.op is ops.ROW for a in tops):
            return form
        for atom, (row, cell) in tops.items():
            base = Atom(self.rows.raised(atom.node, row), atom.signed)
            if (base, row) not in places:
                places[base, row] = atom
                lines[row, cell.stream, cell.row % cell.stream.row_step][base] = form.terms[atom]

        _make_proportional([lines[key] for key in sorted(lines, key=lambda key: key[0])])
        # Lines with proportional weights are one filter across, with a tap for each line.
        across: dict[tuple[tuple[Atom, ...], Taps], dict[int, int]] = defaultdict(dict)
        for (row, *_), line in lines.items():
            atoms = tuple(sorted(line, key=lambda atom: atom.node.id))
            scale, weights = _primitive([line[atom] for atom in atoms])
            across[atoms, weights][row] = scale
        # Filters across with proportional taps are added before they are filtered down.
        down: dict[tuple[int, Taps], dict[Atom, int]] = defaultdict(dict)
        for (atoms, weights), scales in across.items():
            rows = range(min(scales), max(scales) + 1)
            scale, taps = _primitive([scales.get(row, 0) for row in rows])
            for atom, weight in zip(atoms, weights, strict=True):
                down[rows[0], taps][atom] = down[rows[0], taps].get(atom, 0) + scale * weight

        parts = [(1, form)]
        for (first, taps), filter_across in down.items():
            # A box of odd height has no factors, but all its rows except the last do.
            last = (1,) * (len(taps) > 3 and len(taps) % 2 and set(taps) == {1})
            distances, rest = factor(taps[: len(taps) - len(last)])
            if len(taps) == 1 or (len(filter_across) == 1 and not distances):
                continue
            sign = -1 if max(filter_across.values()) < 0 else 1
            weights_across = {atom: sign * weight for atom, weight in filter_across.items()}
            rest, last = (tuple(sign * tap for tap in each) for each in (rest, last))
            stage = self._stage(Form(weights_across), like, bits)
            parts += [(tap, Form({_below(stage, first + len(taps) - 1): 1})) for tap in last]
            for distance in distances:
                stage = self._stage(Form({stage: 1, _below(stage, distance): 1}), like, bits)
            parts += [(tap, Form({_below(stage, first + row): 1})) for row, tap in enumerate(rest)]
            # What the stages stand for comes out again, so the two must cancel exactly.
            for row, tap in enumerate(reduce(_times_one_plus, distances, rest) + last):
                if tap:
                    terms = {places[a, first + row]: w for a, w in weights_across.items()}
                    parts.append((-tap, Form(terms)))
        return Form.sum(parts)

    def _stage(self, form: Form, like: Node, bits: int) -> Atom:
        return SumBuilder(self.forms).build(form, like, bits)


def _below(stage: Atom, rows: int) -> Atom:
    return Atom(at_row(stage.node, rows), stage.signed)


def _times_one_plus(taps: Taps, distance: int) -> Taps:
    padding = (0,) * distance
    return tuple(map(int.__add__, taps + padding, padding + taps))


def group_by_row(roots: Sequence[Node]) -> list[Node]:
    """Reassociates minima, maxima and bit operations so that each row is reduced first."""
    uses, rows = count_uses(roots), Rows()
    leaves: dict[Node, list[Node]] = {}

    def operands(root: Node) -> Sequence[Node]:
        if root.op not in _ASSOCIATIVE:
            return root.args

        def is_inner(node: Node) -> bool:
            return node is root or (node.op is root.op and uses[node] == 1)

        tree = walk([root], children=lambda node: node.args if is_inner(node) else ())
        leaves[root] = [
            arg for node in tree if is_inner(node) for arg in node.args if not is_inner(arg)
        ]
        return leaves[root]

    new: dict[Node, Node] = {}
    for node in walk(roots, children=operands):
        if node not in leaves:
            new[node] = node.with_args([new[arg] for arg in node.args])
            continue
        lines: dict[int | None, list[tuple[int, Node]]] = defaultdict(list)
        for leaf in map(new.__getitem__, leaves[node]):
            top = rows.top(leaf)
            lines[top and top[0]].append((rows.raised(leaf, top[0] if top else 0).id, leaf))

        def combine(a: Node, b: Node, op: ops.Op = node.op) -> Node:
            return a.graph.apply(op, a, b)

        in_order = sorted(lines, key=lambda row: math.inf if row is None else row)
        ordered = ([leaf for _, leaf in sorted(lines[r], key=lambda x: x[0])] for r in in_order)
        new[node] = reduce(combine, (reduce(combine, line) for line in ordered))
    return [new[root] for root in roots]

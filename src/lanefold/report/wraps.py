"""Finds the arithmetic and the casts that can wrap in the user's own dtypes.

Ranges clear most operations. Each of the rest is reported only if an input is found for which it
wraps and is used. Arrays may hold anything; numbers and sizes are taken as they were given.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lanefold.analysis.facts import Facts
from lanefold.analysis.ranges import Bounds, Range, hull
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.journal import Element, Journal
from lanefold.ir.types import Type
from lanefold.report.extremes import Integers, Search
from lanefold.report.model import Finding, Place
from lanefold.report.source import Source
from lanefold.trace.elements import convert
from lanefold.trace.fields import DType, Field, Lookup, Map, Reduction

Exact = Callable[..., Integers]

_EXACT: dict[ops.Op, Exact] = {
    ops.ADD: operator.add,
    ops.SUB: operator.sub,
    ops.MUL: operator.mul,
    ops.SHL: lambda x, n: x << np.clip(n, 0, 64),
    ops.ABS: abs,
}
_SATURATING = {ops.ADD: "saturating_add", ops.SUB: "saturating_sub", ops.MUL: "saturating_mul"}
_MOST_WORK = 60_000  # Nodes evaluated, which takes a second or two.
_INTEGERS = [np.dtype(f"{kind}{size}") for size in (1, 2, 4, 8) for kind in "ui"]


def _limits(dtype: DType) -> Bounds | None:
    if dtype.kind == "f":
        return None
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _holds(dtype: DType, bounds: Bounds) -> bool:
    return bool(np.iinfo(dtype).min <= bounds[0] and bounds[1] <= np.iinfo(dtype).max)


def _is_cast(field: Field) -> bool:
    return isinstance(field, Map) and getattr(field.function, "func", None) is convert


def _changes_sign_only(field: Field) -> bool:
    is_to_integer = _is_cast(field) and field.dtype.kind in "iu"
    return is_to_integer and field.dtype.itemsize == field.sources[0].dtype.itemsize


def _is_from_float(element: Element) -> bool:
    field = element.field
    is_to_integer = _is_cast(field) and field.dtype.kind in "iu" and not element.is_loaded
    return is_to_integer and field.sources[0].dtype.kind == "f"


def _same(x: Integers) -> Integers:
    return x


def _exact(element: Element) -> Exact | None:
    """What the element would be in integers without end, if it is one that can differ from that."""
    field, root, operands, is_loaded = element
    is_integer = all(each.dtype.kind in "iu" for each in (field, *field.sources))
    if is_loaded or not isinstance(field, Map) or not is_integer:
        return None
    if _is_cast(field):
        return _same
    if root.op is ops.SELECT and root.args[1].op is ops.SHL:
        root = root.args[1]  # NumPy's shift has a test for a large amount.
    body = list(walk([root], operands))
    if not body or not all(node.op in _EXACT or node.op is ops.CONST for node in body):
        return None

    def exact(*numbers: Integers) -> Integers:
        values = dict(zip(operands, numbers, strict=True))
        for node in body:
            args = [values[arg] for arg in node.args]
            values[node] = _EXACT[node.op](*args) if args else np.array([node.attr], object)
        return values[root]

    return exact


def _used_when(roots: Sequence[Node]) -> dict[Node, Node]:
    """For each node, an i1 that is false where a choice, or a product with zero, discards it."""
    graph = roots[0].graph
    always = graph.const(Type(1), 1)
    used = dict.fromkeys(roots, always)
    for node in reversed(list(walk(roots))):
        guards = [always] * len(node.args)
        if node.op is ops.SELECT:
            guards[1:] = node.args[0], graph.apply(ops.XOR, node.args[0], always)
        elif node.op in (ops.MUL, ops.AND):
            zero = graph.const(node.type, 0)
            guards = [graph.apply(ops.NE, other, zero) for other in reversed(node.args)]
            if node.type.bits == 1 or any(arg.op is ops.CONST for arg in node.args):
                guards = [always] * 2
        for arg, guard in zip(node.args, guards, strict=True):
            here = used[node] if guard is always else graph.apply(ops.AND, used[node], guard)
            other = used.setdefault(arg, here)
            if other is not here:
                used[arg] = always if always in (other, here) else graph.apply(ops.OR, other, here)
    return used


def _way_out(field: Field, op: ops.Op, bounds: Bounds) -> str:
    dtype = field.dtype
    if _is_cast(field):
        return f"To stop at the limits, use `lanefold.saturate(x, np.{dtype})`, or clip first."
    wider = next((d for d in _INTEGERS if d.itemsize >= dtype.itemsize and _holds(d, bounds)), None)
    if wider is None:
        return "No integer holds that: scale the operands down."
    if isinstance(field, Reduction):
        return f"Pass `dtype=np.{wider}`."
    other = (
        f" To stop at the limits, use `lanefold.{_SATURATING[op]}`." if op in _SATURATING else ""
    )
    return f"Convert an operand first, with `.astype(np.{wider})`.{other}"


def _values(found: Bounds, *, is_all: bool) -> str:
    low, high = found
    if low == high:
        return f"its true value is {low:,}"
    return f"its true values run {'' if is_all else 'at least '}from {low:,} to {high:,}"


def _finding(field: Field, op: ops.Op, place: Place, bounds: Bounds, values: str) -> Finding:
    code = f"`{place.expression}` on " if place.expression else ""
    how = "as it becomes" if _is_cast(field) else "in"
    what = f"{code}line {place.line} can wrap {how} {field.dtype}: {values}"
    return Finding(place, what, _way_out(field, op, bounds), is_wrap=True)


class _Piece:
    """A part of an array, whose nodes read `inputs`. Some of those are `stored` arrays."""

    def __init__(self, elements: Sequence[Element], finder: _Finder) -> None:
        self.field = elements[-1].field
        self.roots = [each.node for each in elements if each.field is self.field]
        self.inputs: dict[Node, Bounds | None] = {}
        self.stored: dict[Node, Field] = {}
        for field, node, _, is_loaded in elements:
            source = field if is_loaded else field.table if isinstance(field, Lookup) else None
            if source and (source in finder.pieces or source in finder.reductions):
                self.stored[node], self.inputs[node] = source, finder.bounds(source)
            elif isinstance(field, Lookup) and node.op is ops.LOOKUP and node.attr.source:
                self.inputs[node] = _limits(field.dtype)
        for node in walk(self.roots):
            if node not in self.inputs and not (node.args or node.op is ops.CONST):
                self.inputs[node] = finder.of_leaf(node)
            elif node.op is ops.LOOKUP and node.attr.source:
                self.inputs.setdefault(node, _limits(node.attr.source.start.buffer.dtype))
        known = {n: Range.of(*each, n.type.bits) for n, each in self.inputs.items() if each}
        self.facts = Facts(given=known)

    @functools.cached_property
    def used(self) -> dict[Node, Node]:
        return _used_when(self.roots)

    def bounds(self, node: Node, dtype: DType) -> Bounds:
        return self.facts.range(node).bounds(dtype.kind == "i")


class _Finder:
    def __init__(self, journal: Journal, source: Source) -> None:
        assert journal.context
        self._context, self._places, self.work = journal.context, source.fields, 0
        self.reductions = dict.fromkeys(f for f in journal.sites if isinstance(f, Reduction))
        self.pieces: dict[Field, list[_Piece]] = defaultdict(list)
        self.bounds = functools.cache(self._bounds)
        self.found: dict[Place, Finding] = {}

    def of_leaf(self, leaf: Node) -> Bounds | None:
        if leaf.op is ops.VARIABLE:
            return (self._context.examples[leaf],) * 2
        buffer = leaf.attr.buffer
        if buffer.contents and buffer.dtype.kind != "f":
            return hull(map(int, np.unique(np.frombuffer(buffer.contents, buffer.dtype))))
        return _limits(buffer.dtype)

    def _search(
        self,
        piece: _Piece,
        root: Node,
        exact: Exact,
        typed: Sequence[tuple[Node, DType]],
        limits: Bounds,
    ) -> Bounds | None:
        operands = [(node, dtype.kind == "i") for node, dtype in typed]
        search = Search(exact, operands, piece.used[root], piece.inputs)
        # A stored array follows from the others, in a way that no case here respects.
        origins = {piece.stored.get(n) for n in search.inputs if n.op is not ops.VARIABLE}
        if len(origins) > 1 or self.work > _MOST_WORK:
            return None
        found = search.extremes(limits)
        self.work += search.work
        return found

    def _bounds(self, field: Field) -> Bounds | None:
        """Values that an array in memory can hold."""
        dtype, limits = field.dtype, _limits(field.dtype)
        if dtype.kind not in "iu":
            return limits
        if isinstance(field, Reduction):
            total = self._total(field)
            return total if total and _holds(dtype, total) else limits
        found = [
            self._search(piece, root, _same, [(root, dtype)], piece.bounds(root, dtype))
            or piece.bounds(root, dtype)
            for piece in self.pieces[field]
            for root in piece.roots
        ]
        return hull(itertools.chain(*found)) if found else limits

    def _terms(self, field: Reduction) -> int:
        shape = enumerate(field.sources[0].shape)
        return math.prod(self._context.sizes.example(n) for at, n in shape if at not in field.kept)

    def _total(self, field: Reduction) -> Bounds | None:
        each = self.bounds(field.sources[0]) if field.sources[0] in self.pieces else None
        count = self._terms(field) if field.combine is ops.ADD else 1
        return each and (count * each[0], count * each[1])

    def _is_open(self, field: Field) -> Place | None:
        """Its place, unless that line has a finding already."""
        place = self._places.get(field)
        return place if place and place.whole_line not in self.found else None

    def add(self, elements: Sequence[Element]) -> None:
        piece, by_field = _Piece(elements, self), {each.field: each for each in elements}
        resigned = {each.sources[0]: each for each in by_field if _changes_sign_only(each)}
        mended: set[Field] = set()  # Casts that give back the true value of what has wrapped.
        for element in by_field.values():
            field, node, operands, _ = element
            place = None if field in mended else self._is_open(field)
            if place and _is_from_float(element):
                self._add_truncation(piece, element, place)
            if not place or not (exact := _exact(element)):
                continue
            typed = [(n, each.dtype) for n, each in zip(operands, field.sources, strict=True)]
            ranges = [piece.bounds(*each) for each in typed]
            limits = _exact_bounds(exact, ranges)
            if _holds(field.dtype, limits) or node not in piece.used or _is_anything(field, ranges):
                continue
            found = self._search(piece, node, exact, typed, limits)
            if not found or _holds(field.dtype, found):
                continue
            if field in resigned and _holds(resigned[field].dtype, found):
                mended.add(resigned[field])
            else:
                # `_EXACT` cuts long shifts short.
                is_all = found == limits and max(map(abs, found)) < 2**64
                values = _values(found, is_all=is_all and not self._goes_on(field, elements))
                self.found[place.whole_line] = _finding(field, node.op, place, found, values)
        if not elements[-1].is_loaded or piece.field not in self.pieces:
            self.pieces[piece.field].append(piece)

    def _goes_on(self, field: Field, elements: Sequence[Element]) -> bool:
        """Whether its expression computes more from it, as `a @ b` does from each product."""
        users = [each.field for each in elements if _exact(each) and not _is_cast(each.field)]
        return any(
            field in each.sources and self._places.get(each) == self._places[field]
            for each in (*users, *self.reductions)
        )

    def _add_truncation(self, piece: _Piece, element: Element, place: Place) -> None:
        """Only of a float that follows from integers: any float array may hold too much."""
        field, node, (real,), _ = element
        leaves = walk([real], children=lambda n: () if n in piece.inputs else n.args)
        if node not in piece.used or any(piece.inputs.get(n, ()) is None for n in leaves):
            return
        whole = real.graph.node(ops.FPTOSI, Type(64), (real,))
        found = self._search(piece, node, _same, [(whole, np.dtype(np.int64))], (-(2**63), 2**63))
        if found and not _holds(field.dtype, found):
            values = _values(found, is_all=False)
            self.found[place.whole_line] = _finding(field, node.op, place, found, values)

    def add_sum(self, field: Reduction) -> None:
        if field.combine is ops.ADD and (place := self._is_open(field)):
            total, each = self._total(field), self.bounds(field.sources[0])
            if total and each and not (_holds(field.dtype, total) or _is_anything(field, [each])):
                values = f"with {self._terms(field):,} terms, {_values(total, is_all=True)}"
                self.found[place.whole_line] = _finding(field, ops.ADD, place, total, values)


def _exact_bounds(exact: Exact, operands: Sequence[Bounds]) -> Bounds:
    """It is extreme at the operands' ends, or for a square or a magnitude, nearest to zero."""
    points = [(low, high, min(max(low, 0), high)) for low, high in operands]
    return hull(exact(*np.array(list(itertools.product(*points)), object).T))


def _is_anything(field: Field, operands: Sequence[Bounds]) -> bool:
    """Whether it is 64-bit arithmetic on values that may be anything. All of that can wrap."""
    return field.dtype.itemsize == 8 and any(high - low >= 2**63 for low, high in operands)


def wraps(journal: Journal, source: Source) -> Iterator[Finding]:
    """The first on each line."""
    finder = _Finder(journal, source)
    for elements in journal.pieces:
        finder.add(elements)
    for field in finder.reductions:
        finder.add_sum(field)
    yield from (finder.found[line] for line in sorted(finder.found))
    if finder.work > _MOST_WORK:
        what = "The kernel is so large that not all of it was searched for arithmetic that can wrap"
        yield Finding(None, what, "Explain its parts one by one.", True)

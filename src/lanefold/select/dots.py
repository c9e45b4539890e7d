"""Covers the products of a sum with the windows of a dot-product instruction."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form
from lanefold.analysis.ranges import Bounds
from lanefold.ir import ops
from lanefold.ir.definitions import expand
from lanefold.ir.fixed_point import mean, rounding_mean
from lanefold.ir.graph import Node, transform
from lanefold.ir.types import Number, i16
from lanefold.rewrite.sums import resized
from lanefold.select.step import Cell
from lanefold.select.tables import Dot, Positions

_MOST_PIECES = 2  # A constant that no lane holds is split, as 150 = 127 + 23.


class Product(NamedTuple):
    data: Atom
    weight: Atom | int


Group: TypeAlias = tuple[Product | None, ...]  # What one instruction sums; None weighs nothing.


class Cover(NamedTuple):
    """The sum of `low`, of `high` shifted up, and of the `rest`.

    `side` is the operand of `dot` that takes the data. With a `boost`, the data of `high` is
    shifted by that; otherwise its sum is, by the width of a weight.
    """

    dot: Dot
    side: int
    high: tuple[Group, ...]
    low: tuple[Group, ...]
    rest: tuple[Product, ...]
    boost: int

    @property
    def shift(self) -> int:
        return self.boost or self.dot.factors[1 - self.side].bits

    def products(self) -> Iterator[tuple[int, Product]]:
        for scale, groups in ((1 << self.shift, self.high), (1, (*self.low, self.rest))):
            yield from ((scale, product) for group in groups for product in group if product)

    def biased(self, uniform: Form) -> Form:
        """What to add to the products, given what a `dot` that flips takes from them."""
        weights = (
            (scale * self.dot.bias, Form({}, w) if isinstance(w, int) else Form({w: 1}))
            for scale, groups in ((1 << self.shift, self.high), (1, self.low))
            for group in groups
            for _, w in filter(None, group)
        )
        return Form.sum([(1, uniform), *weights])


def _totals(products: Iterator[tuple[int, Product]]) -> dict[Hashable, int]:
    totals: Counter[Hashable] = Counter()
    for scale, (data, weight) in products:
        if isinstance(weight, int):
            totals[data] += scale * weight
        else:
            totals[frozenset([data, weight])] += scale
    return {key: total for key, total in totals.items() if total}


class Coverer:
    """For a step of so many `positions`."""

    def __init__(self, facts: Facts, positions: int, varies: Callable[[Node], bool]) -> None:
        self.facts, self.positions, self.varies = facts, positions, varies

    def bounds(self, factor: Atom | int) -> Bounds:
        if isinstance(factor, int):
            return factor, factor
        return self.facts.range(factor.node).bounds(factor.signed)

    def fits(self, factor: Atom | int, number: Number) -> bool:
        low, high = self.bounds(factor)
        return number.lowest <= low and high <= number.highest

    def covers(
        self, products: Sequence[Product], dot: Dot, lanes: Sequence[Positions]
    ) -> Iterator[list[Cover]]:
        """The different ways to use `dot`, for each register. Each is checked to be the sum."""
        seen, wanted = list[list[Cover]](), _totals((1, each) for each in products)
        is_one_way = dot.has_scalar_weights or dot.flips or dot.factors[0] == dot.factors[1]
        for side in range(1 if is_one_way else 2):
            boost = self._boost(products, dot, side)
            high, low, rest = self._sorted(products, dot, side, boost)
            is_windowed = any(_is_windowed(product, dot, lanes[0]) for product in low)
            grids = [grid for grid in (4, 2, 1) if is_windowed and grid <= dot.group]
            for grid in [*grids, 0] if high or low else ():
                covers: list[Cover] = []
                for positions in lanes if grid else lanes[:1]:
                    upper, lower = (
                        self._groups(p, dot, side, grid, positions) for p in (high, low)
                    )
                    if upper is None or lower is None:
                        break
                    covers.append(Cover(dot, side, upper, lower, tuple(rest), boost))
                    assert _totals(covers[-1].products()) == wanted
                else:
                    covers *= len(lanes) // len(covers)
                    if covers not in seen:
                        seen.append(covers)
                        yield covers

    def _boost(self, products: Sequence[Product], dot: Dot, side: int) -> int:
        """A shift that large weights can leave to their data, so that the sum accumulates."""
        if not dot.accumulates or dot.factors[0] != dot.factors[1] or dot.has_scalar_weights:
            return 0
        number = dot.factors[side]
        large = [(a, w) for a, w in products if isinstance(w, int) and not self.fits(w, number)]
        boost = max((abs(weight) // number.highest for _, weight in large), default=0).bit_length()
        bounds = (bound for data, _ in large for bound in self.bounds(data))
        return boost if all(self.fits(bound << boost, number) for bound in bounds) else 0

    def _sorted(
        self, products: Sequence[Product], dot: Dot, side: int, boost: int
    ) -> tuple[list[Product], list[Product], list[Product]]:
        """The high and low parts of the products that `dot` should do, and the other products."""
        data_number, weight_number = dot.factors[side], dot.factors[1 - side]
        bits = dot.instruction.returns.bits
        high, low, rest = list[Product](), list[Product](), list[Product]()

        def holds(factor: Atom, number: Number) -> bool:
            return number.bits == bits or self.fits(factor, number)  # Whole lanes may wrap.

        for product in products:
            data, weight = product
            if not dot.is_weighted:
                is_narrow = data.node.type.bits < bits and self.fits(data, data_number)
                (low if weight == 1 and is_narrow else rest).append(product)
                continue
            if not isinstance(weight, int):
                for a, b in ((data, weight), (weight, data)):
                    is_allowed = not ((dot.has_scalar_weights or dot.flips) and self.varies(b.node))
                    if is_allowed and holds(a, data_number) and holds(b, weight_number):
                        low.append(Product(a, b))
                        break
                else:
                    rest.append(product)
                continue
            is_shift = abs(weight).bit_count() == 1 and (abs(weight) == 1 or not dot.adding)
            is_cheap = is_shift and (data.node.type.bits >= bits or dot.group == 1)
            lowest, highest = weight_number.lowest, weight_number.highest
            shift = boost or weight_number.bits
            upper = weight >> boost if boost else (weight - lowest) >> shift
            if is_cheap or not holds(data, data_number):
                rest.append(product)
            elif _MOST_PIECES * lowest <= weight <= _MOST_PIECES * highest:
                low.append(product)
            elif (
                _MOST_PIECES * lowest <= upper <= _MOST_PIECES * highest
                and not dot.saturates
                and weight_number.bits < bits
            ):
                high.append(Product(data, upper))
                if part := weight - (upper << shift):
                    low.append(Product(data, part))
            else:
                rest.append(product)
        return high, low, rest

    def _groups(
        self, products: Sequence[Product], dot: Dot, side: int, grid: int, positions: Positions
    ) -> tuple[Group, ...] | None:
        """With a `grid`, loads that are neighbours share a window, which starts on a multiple of
        it so that other registers of the sum can use it too. Other products pair up in order."""

        def has_window(product: Product) -> bool:
            return grid > 0 and _is_windowed(product, dot, positions)

        pending = sorted(products, key=lambda product: memory_order(product.data.node))
        groups: list[Group] = []
        while pending:
            group: list[Product | None] = [None] * dot.group
            window = None
            if has_window(pending[0]):
                window = self._window(pending[0].data.node.attr, dot, grid, positions)
            for slot in range(dot.group):
                for index, product in enumerate(pending):
                    cell = product.data.node.attr
                    if (cell == window[slot]) if window else not has_window(product):
                        self._take(pending, index, group, slot, dot, side)
                        break
            if not any(group):
                return None
            groups.append(tuple(group))
        return tuple(groups)

    def _window(self, cell: Cell, dot: Dot, grid: int, positions: Positions) -> list[Cell]:
        """The neighbours of a cell that one load within the stream's hull brings with it."""
        stream, travel = cell.stream, positions[0] * cell.stream.step
        low, high = (bound // stream.size for bound in stream.hull(self.positions))
        at = cell.column + travel
        start = min(at - (at - low) % grid, high - dot.group * len(positions))
        start = max(start, at - dot.group + 1) - travel
        return [cell._replace(column=start + slot) for slot in range(dot.group)]

    def _take(
        self,
        pending: list[Product],
        index: int,
        group: list[Product | None],
        slot: int,
        dot: Dot,
        side: int,
    ) -> None:
        """Moves as much of a pending product into a slot as the lanes can hold."""
        data, weight = product = pending[index]
        if isinstance(weight, int):
            number = dot.factors[1 - side]
            part = max(number.lowest, min(weight, number.highest))
            while part and not self._is_safe([*group, Product(data, part)], dot):
                part -= 1 if part > 0 else -1
            group[slot] = Product(data, part) if part else None
            pending[index : index + 1] = [Product(data, weight - part)] * (part != weight)
        elif self._is_safe([*group, product], dot):
            group[slot] = pending.pop(index)

    def _is_safe(self, group: Sequence[Product | None], dot: Dot) -> bool:
        """Whether the sum cannot saturate."""
        if not dot.saturates:
            return True
        products = [product for product in group if product]
        pairs = [(self.bounds(data), self.bounds(weight)) for data, weight in products]
        extremes = [[x * y for x in a for y in b] for a, b in pairs]
        result = dot.instruction.returns
        if result.lowest <= sum(map(min, extremes)) and sum(map(max, extremes)) <= result.highest:
            return True
        # Weights that are values may depend on each other, as in a blend.
        total = None
        for data, weight in products:
            if isinstance(weight, int):
                return False
            a, b = (resized(factor, 2 * result.bits) for factor in (data, weight))
            term = a.graph.apply(ops.MUL, a, b)
            total = a.graph.apply(ops.ADD, total, term) if total else term
        return total is not None and self.facts.range(total).fits(result)


def _is_windowed(product: Product, dot: Dot, positions: Positions) -> bool:
    """Whether a plain load puts the data, and its neighbours, where `dot` wants them."""
    cell = product.data.node.attr
    if not isinstance(cell, Cell) or dot.group == 1:
        return False
    stream, distance = cell.stream, positions[:2][-1] - positions[0]
    is_regular = positions[-1] - positions[0] == distance * (len(positions) - 1)
    is_dense = distance * stream.step == dot.group or (len(positions) == 1 and stream.step != 0)
    return is_regular and is_dense and 8 * stream.size * dot.group == dot.instruction.returns.bits


def paired_means(roots: Sequence[Node]) -> list[Node]:
    """Writes out the means of neighbouring signed halves, which a dot product adds in place."""

    def written_out(node: Node) -> Node:
        if node.op not in (mean, rounding_mean) or node.attr[0] != i16:
            return node
        a, b = (arg.attr for arg in node.args)
        is_loaded = isinstance(a, Cell) and isinstance(b, Cell) and a.stream.step == 2
        is_pair = is_loaded and b in (a._replace(column=a.column + side) for side in (-1, 1))
        return expand(node) if is_pair else node

    return transform(roots, written_out)


def memory_order(node: Node) -> tuple[str, int, int]:
    if isinstance(cell := node.attr, Cell):
        return cell.stream.name, cell.row, cell.column
    return "", 0, node.id

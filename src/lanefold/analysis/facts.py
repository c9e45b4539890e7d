"""The analyses of one graph, each computed once and only where it is asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lanefold.analysis import ranges
from lanefold.analysis.bits import KnownBits, known_bits
from lanefold.analysis.linear import LinearForms, is_linear
from lanefold.analysis.ranges import Range
from lanefold.ir import ops
from lanefold.ir.definitions import Operation, expand
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import Op

_SHORT_SUM, _SMALL_TREE = 8, 64


def _inputs(node: Node) -> Sequence[Node]:
    if isinstance(node.op, Operation) and node.op not in ranges.DEFINED_BOUNDS:
        return (expand(node),)
    return node.args


def _bounded_by(root: Node, extreme: Op) -> set[Node]:
    """Some values of which `root` is the unsigned maximum, or minimum."""
    found = [root]
    for node in found:
        if node.op in (extreme, ops.ZEXT) and len(found) < _SMALL_TREE:
            found += node.args
    return set(found)


class Facts:
    """What holds of a node in every lane that is not poison.

    Unless values are `stable`, each use of one may see another value, as with LLVM's `undef`.
    The ranges of some leaves may be `given`.
    """

    def __init__(self, *, stable: bool = True, given: Mapping[Node, Range] | None = None) -> None:
        self.stable = stable
        self._ranges: dict[Node, Range] = dict(given or {})
        self._known: dict[Node, KnownBits] = {}
        self._forms = LinearForms(self.range, limit=_SHORT_SUM)
        self._sums_of_products: set[Node] = set()

    def range(self, root: Node) -> Range:
        known = self._ranges
        if root not in known:
            if not isinstance(root.op, Operation) and all(arg in known for arg in root.args):
                known[root] = self._range(root)
            else:
                for node in walk([root], known, _inputs):
                    known[node] = self._range(node)
        return known[root]

    def _range(self, node: Node) -> Range:
        op, bits = node.op, node.type.bits
        args = [self._ranges[arg] for arg in _inputs(node)]
        if op in ranges.DEFINED_BOUNDS:
            return Range.of(*ranges.DEFINED_BOUNDS[op](node.attr[0].signed, *args), bits)
        if isinstance(op, Operation):
            return args[0]
        result = ranges.transfer(node, args)
        if not self.stable:
            return result
        if op is ops.SUB and _bounded_by(node.args[0], ops.UMAX) & _bounded_by(
            node.args[1], ops.UMIN
        ):
            result = ranges.tighter(result, Range.of(0, args[0].unsigned[1], bits))
        if op is ops.MUL and args[0].span and args[1].span:
            self._sums_of_products.add(node)
            if node.args[0] is node.args[1]:
                low, high = ranges.magnitude(args[0].signed)
                result = ranges.tighter(result, Range.of(low**2, high**2, bits))
        elif not self._sums_of_products.isdisjoint(node.args) and is_linear(node):
            self._sums_of_products.add(node)
            is_sum = op in (ops.ADD, ops.SUB) and args[0].span and args[1].span
            if is_sum and (bounds := self._forms.correlated_bounds(node)):
                result = ranges.tighter(result, Range.of(*bounds, bits))
        return result

    def known_bits(self, root: Node) -> KnownBits:
        known = self._known
        for node in walk([root], known):
            zeros, ones = known_bits(node, [known[arg] for arg in node.args])
            more = KnownBits.of_range(self.range(node))
            known[node] = KnownBits(zeros | more.zeros, ones | more.ones)
        return known[root]

    def holds(self, condition: Node) -> bool:
        """Whether an i1 is shown to be true or poison."""
        if condition.op is ops.AND:
            return all(map(self.holds, condition.args))
        decided = self.range(condition).constant
        if decided is not None or condition.op is not ops.EQ:
            return decided == 1
        a, b = condition.args
        if a is b or a.op is not ops.AND or b.constant is None:
            return a is b
        return self.known_bits(a) == (b.constant ^ b.type.mask, b.constant)

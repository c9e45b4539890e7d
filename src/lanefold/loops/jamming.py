"""Takes several rows at once where a reduction combines whole rows into one.

Row by row, each element of the result would be loaded, widened and stored for every term. Several
terms are instead combined first, in narrow lanes or as a dot product.
"""

from __future__ import annotations

from functools import partial, reduce

from lanefold.ir import ops
from lanefold.ir.graph import Node, transform, walk
from lanefold.loops.geometry import LONGEST_STEP, innermost
from lanefold.loops.indexing import Indexing
from lanefold.loops.program import Access, Check, Nest, Subscript

_ROWS = LONGEST_STEP
_MOST_NODES = 24  # A larger term outweighs the cost of combining it.


def jammed(step: Nest | Check) -> list[Nest | Check]:
    """A nest for whole groups of rows and one for the rest, or else the step as it is."""
    if isinstance(step, Check) or step.stores[0].combine in (None, ops.FADD):
        return [step]
    stores = [each.access for each in step.stores]
    nodes = list(walk(each.value for each in step.stores))
    loops, loads = range(len(step.extents)), [n.attr for n in nodes if n.op is ops.LOAD]
    kept = stores[0].loops
    combined = [loop for loop in loops if loop not in kept]
    is_along_rows = innermost(loops, [*loads, *stores]) not in kept
    if is_along_rows or not combined or len(nodes) > _MOST_NODES:
        return [step]
    loop, index = combined[-1], Indexing(nodes[0].graph)
    extent = step.extents[loop]

    def at(root: Node, scale: int, row: int, first: Node | None) -> Node:
        """With the loop's counter i replaced by `first + scale * i + row`."""

        def moved(each: Subscript) -> Subscript:
            if not (own := dict(each.steps).get(loop)):
                return each
            steps = tuple([(i, n * scale if i == loop else n) for i, n in each.steps])
            base = index.sum(each.base or 0, index.product(first, own)) if first else each.base
            return Subscript(each.offset + own * row, steps, base)

        def load(node: Node) -> Node:
            if node.op is not ops.LOAD:
                return node
            access = Access(node.attr.buffer, tuple(map(moved, node.attr.subscripts)))
            return node.graph.node(ops.LOAD, node.type, (), access)

        return transform([root], load)[0]

    def nest(count: Node, rows: int, first: Node | None) -> Nest:
        stores = []
        for each in step.stores:
            terms, combine = [at(each.value, rows, row, first) for row in range(rows)], each.combine
            assert combine
            stores.append(each._replace(value=reduce(partial(index.apply, combine), terms)))
        return Nest(tuple([count if i == loop else step.extents[i] for i in loops]), stores)

    rest = index.apply(ops.AND, extent, _ROWS - 1)
    whole = nest(index.apply(ops.UDIV, extent, _ROWS), _ROWS, None)
    return [whole, nest(rest, 1, index.apply(ops.SUB, extent, rest))]

"""The GPU kernel for any shape and any strides, whose work-items take one element at a time."""

from __future__ import annotations

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.loops.device import Launch, X, Y, Z
from lanefold.loops.device_kernel import DeviceKernel
from lanefold.loops.work import Totals, Work

GROUP_ITEMS = 256


def by_elements(kernel: DeviceKernel, work: Work, condition: Node) -> Launch:
    """A group is as wide as the rows call for. Where the grid is too small, it goes round again."""
    index, function, device = kernel.index, kernel.function, kernel.device
    loops = [work.across], [work.down], work.outer
    counts = [index.volume(work.ways[i] for i in each if i is not None) for each in loops]
    wide = index.node(1)
    for width in (4, 16, 64, GROUP_ITEMS):
        wide = index.apply(ops.SELECT, index.apply(ops.SLT, width // 4, counts[X]), width, wide)
    tall = index.apply(ops.SMIN, index.apply(ops.UDIV, GROUP_ITEMS, wide), counts[Y])
    block = wide, index.apply(ops.SMAX, tall, 1), index.node(1)
    grid = [
        index.apply(ops.SMIN, index.parts(count, items), most)
        for count, items, most in zip(counts, block, device.most_groups, strict=True)
    ]

    places: dict[int, Node] = {}
    for dimension in (Z, Y, X):
        if own := [loop for loop in loops[dimension] if loop is not None]:
            stop, _ = kernel.given(counts[dimension]), kernel.given(block[dimension])
            first = index.product(kernel.group(dimension), block[dimension])
            first = first if dimension == Z else index.sum(first, kernel.item(dimension))
            kernel.only_if(index.apply(ops.SLT, first, counts[dimension]))
            step = kernel.given(index.product(grid[dimension], block[dimension]))
            at = kernel.scopes.enter_context(function.loop(stop, step, start=function.value(first)))
            places |= kernel.count(own, work.ways, kernel.named(at))

    if work.nest.stores[0].combine:
        totals = Totals(kernel, work)
        with totals.over(places):
            totals.add_iteration()
        totals.deliver(places)
    else:
        for loop, place in places.items():
            kernel.set_counter(loop, place)
        for access, value, _ in work.nest.stores:
            kernel.store(value.type, kernel.compute(value), kernel.address(access))
    return kernel.finish(condition, grid, block)

"""A plan as GPU kernels, and the launches that a host makes of them.

A nest has a kernel for contiguous rows and one for any arrays, and the host picks. A reduction
leaves a total for each work-item in the workspace, and later launches reduce those. So work-items
never meet, and the order of a float sum depends on the shapes and strides alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.llvm.writer import Module
from lanefold.loops.device import Device, Launch
from lanefold.loops.device_kernel import DeviceKernel
from lanefold.loops.elements import by_elements
from lanefold.loops.indexing import Indexing
from lanefold.loops.plan import Plan
from lanefold.loops.program import Access, Buffer, Nest, Role, Store
from lanefold.loops.schedule import Schedule
from lanefold.loops.wave_grid import WaveGrid
from lanefold.loops.waves import Waves
from lanefold.loops.work import Work, whole
from lanefold.select.passes import optimize

ALIGNMENT = 256  # Of the buffers in the workspace.
TOO_LARGE = 1 << 56  # Sizes in bytes stop growing here.
_LEAST_SHARE = 16  # The iterations that are worth a work-item of their own.
_LONGEST_FOLD = 256  # The totals that the last work-item of a reduction takes.
_MOST_WAVES = 1 << 18  # Each costs a reduction a total for every work-item.


class Launches:
    """Writes kernels whose names start with `name` into `module`. `fixed` is as for a kernel.

    `in_order` are the launches. They need `size` bytes of workspace, where each temporary is at
    its one of `offsets`. If the plan has checks, the first byte ends as 1 if one has failed.
    """

    def __init__(
        self,
        name: str,
        plan: Plan,
        device: Device,
        module: Module,
        variables: Sequence[Node],
        fixed: Mapping[Any, str],
    ) -> None:
        program = plan.program
        self.plan, self.device, self.module = plan, device, module
        self.index = index = Indexing(program.graph)
        self.in_order: list[Launch] = []
        self.offsets: dict[Buffer, Node] = {}
        self.size = index.node(0)
        self._name, self._variables, self._fixed = name, variables, fixed
        self._arrays = [p for p in (*program.parameters, *program.results) if isinstance(p, Buffer)]
        self._may_have_failed = False
        for buffer in (*plan.own, *program.temporaries):
            if buffer is not plan.failed or plan.checks:
                self._allocate(buffer)
        if plan.checks:
            passed = Store(Access(plan.failed, ()), program.graph.const(plan.failed.element, 0))
            self._by_elements("start", Work(Nest((), [passed]), None, None, ()), index.true)
        for number, schedule in enumerate(plan.schedules):
            self._nest(str(number), schedule)
            self._may_have_failed |= schedule in plan.checks

    def _allocate(self, buffer: Buffer) -> None:
        index = self.index
        size = index.node(buffer.dtype.itemsize)
        for extent in buffer.shape:
            most = index.apply(ops.UDIV, TOO_LARGE, index.apply(ops.UMAX, extent, 1))
            is_large = index.apply(ops.ULT, most, size)
            size = index.apply(ops.SELECT, is_large, TOO_LARGE, index.product(size, extent))
        self.offsets[buffer] = self.size
        end = index.apply(ops.AND, index.sum(self.size, size, ALIGNMENT - 1), -ALIGNMENT)
        self.size = index.apply(ops.UMIN, end, TOO_LARGE)

    def _kernel(self, suffix: str, work: Work) -> DeviceKernel:
        index, name = self.index, f"{self._name}_{suffix}"
        buffers = [*self._arrays, *self.offsets]
        kernel = DeviceKernel(self.module, self.device, index, name, buffers, self._fixed)
        loads = (n.attr for n in walk(s.value for s in work.nest.stores) if n.op is ops.LOAD)
        touched = [*(access.buffer for access in loads), *work.partials]
        for node in (*self._variables, *(each for buffer in touched for each in buffer.strides)):
            kernel.given(node)
        if self._may_have_failed:
            failed = self.plan.failed
            flag = kernel.named(
                kernel.load(failed.element, kernel.pointers[failed]), failed.element
            )
            kernel.only_if(index.apply(ops.EQ, flag, index.graph.const(flag.type, 0)))
        return kernel

    def _by_elements(self, suffix: str, work: Work, condition: Node) -> None:
        self.in_order.append(by_elements(self._kernel(suffix, work), work, condition))

    def _nest(self, name: str, schedule: Schedule) -> None:
        index, geometry, nest = self.index, schedule.geometry, schedule.nest
        values = optimize([store.value for store in nest.stores], self.plan.target, Facts())
        stores = [each._replace(value=v) for each, v in zip(nest.stores, values, strict=True)]
        kept = stores[0].access.loops
        loops = [i for i in (geometry.across, geometry.down, *geometry.outer) if i is not None]
        reduced = [loop for loop in loops if stores[0].combine and loop not in kept]
        work = Work(Nest(nest.extents, stores), geometry.across, geometry.down, (), reduced)
        has_work = index.all(index.apply(ops.SLT, 0, extent) for extent in nest.extents)
        results = index.volume(nest.extents[loop] for loop in loops if loop not in reduced)
        spare = index.apply(ops.UDIV, self.device.busy_items, index.apply(ops.SMAX, results, 1))
        ways = self._ways(work, spare)

        grid, is_fast = WaveGrid.of(schedule, self.device, bool(reduced)), index.false
        if grid:
            if grid.is_along_rows:
                own = self._ways(work, spare, grid.reach)
                is_fast = index.all([grid.serves(own), index.apply(ops.SLE, results, _MOST_WAVES)])
            else:
                own = self._ways(work, index.product(spare, grid.shape.positions))
                is_fast = grid.serves(own)
            ways = [index.choice(is_fast, *each) for each in zip(own, ways, strict=True)]
        work = work._replace(ways=ways)
        if reduced:
            work = self._with_partials(work, has_work)
        if grid:
            condition = index.all([has_work, is_fast])
            self.in_order.append(Waves(grid).emit(self._kernel(name, work), work, condition))
        self._by_elements(f"{name}_any", work, index.choice(is_fast, index.false, has_work))
        if reduced:
            self._fold(name, work, has_work)

    def _ways(self, work: Work, spare: Node, reach: int | None = None) -> list[Node]:
        """About `spare` work-items share the reduced loops. With the `reach` of a wave, whole waves
        share the first."""
        index, extents = self.index, work.nest.extents
        worth = index.parts(index.volume(extents[loop] for loop in work.reduced), _LEAST_SHARE)
        ways, spare = [*extents], index.apply(ops.SMIN, spare, worth)
        for loop in work.reduced:
            items, each = (self.device.wave, reach) if reach and loop == work.across else (1, 1)
            most = index.parts(extents[loop], each)
            count = index.apply(ops.SMIN, index.apply(ops.UDIV, spare, items), most)
            ways[loop] = index.product(index.apply(ops.SMAX, count, 1), items)
            spare = index.apply(ops.UDIV, spare, ways[loop])
        return ways

    def _with_partials(self, work: Work, condition: Node) -> Work:
        """Totals lie in the order of their work-items. They take no room unless `condition`."""
        index, partials = self.index, []
        for store in work.nest.stores:
            dtype = store.access.buffer.dtype
            strides, stride = {}, index.node(dtype.itemsize)
            for loop in (work.across, work.down, *work.outer):
                if loop is not None:
                    strides[loop], stride = stride, index.product(stride, work.ways[loop])
            shape = tuple(index.choice(condition, each, 0) for each in work.ways)
            in_order = tuple(strides[loop] for loop in range(len(shape)))
            partials.append(Buffer("totals", Role.TEMPORARY, dtype, shape, in_order))
            self._allocate(partials[-1])
        return work._replace(partials=partials)

    def _fold(self, name: str, work: Work, condition: Node) -> None:
        """Reduces the totals of `work` into its stores, in two rounds if they are many."""
        index = self.index
        count = index.volume(work.ways[loop] for loop in work.reduced)
        is_long = index.all([condition, index.apply(ops.SLT, _LONGEST_FOLD, count)])
        first = self._of_totals(work, work.ways, work.partials)
        first = first._replace(ways=self._ways(first, index.node(_LONGEST_FOLD)))
        first = self._with_partials(first, is_long)
        self._by_elements(f"{name}_fold", first, is_long)

        def latest(late: Sequence[Node], early: Sequence[Node]) -> Iterator[Node]:
            return (index.choice(is_long, *each) for each in zip(late, early, strict=True))

        extents, sources = tuple(latest(first.ways, work.ways)), []
        for late, early in zip(first.partials, work.partials, strict=True):
            strides = tuple(latest(late.strides, early.strides))
            sources.append(Buffer("totals", Role.TEMPORARY, late.dtype, extents, strides))
            self.offsets[sources[-1]] = index.choice(
                is_long, self.offsets[late], self.offsets[early]
            )
        self._by_elements(f"{name}_end", self._of_totals(work, extents, sources), condition)

    def _of_totals(self, work: Work, extents: Sequence[Node], totals: Sequence[Buffer]) -> Work:
        """The same reduction of `totals`, by one work-item for each result."""
        graph, one = self.index.graph, self.index.node(1)
        stores = [
            store._replace(value=graph.node(ops.LOAD, buffer.element, (), whole(buffer)))
            for store, buffer in zip(work.nest.stores, totals, strict=True)
        ]
        ways = [one if loop in work.reduced else extent for loop, extent in enumerate(extents)]
        return work._replace(nest=Nest(tuple(extents), stores), ways=ways, partials=())

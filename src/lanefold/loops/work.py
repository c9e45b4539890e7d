"""How a GPU's work-items divide a nest, and the totals that each keeps of a reduction."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from lanefold.ir.graph import Node
from lanefold.llvm.spelling import spell_constant, spell_type
from lanefold.loops.device_kernel import DeviceKernel
from lanefold.loops.program import Access, Buffer, Nest, Store, Subscript
from lanefold.select.reductions import identity


class Work(NamedTuple):
    """A nest, and how work-items divide it.

    Along each loop there are `ways` of them. That is its extent, unless it is `reduced`: then each
    takes one in so many iterations. If there are `partials`, one for each store, a work-item
    leaves its total there, at its own place; otherwise it does the stores.
    """

    nest: Nest
    across: int | None
    down: int | None
    ways: Sequence[Node]
    reduced: Sequence[int] = ()
    partials: Sequence[Buffer] = ()

    @property
    def outer(self) -> list[int]:
        return [loop for loop in range(len(self.ways)) if loop not in (self.across, self.down)]


def whole(buffer: Buffer) -> Access:
    """The element whose indices are the loops' counters."""
    loops = range(len(buffer.shape))
    return Access(buffer, tuple(Subscript(steps=((loop, 1),)) for loop in loops))


def neutral(store: Store) -> Node:
    """The value that a store which combines ignores."""
    _, value, combine = store
    assert combine
    return value.graph.const(value.type, identity(combine, value.type))


class Totals:
    """What one work-item has made so far of each store's values, or of other `starts`."""

    def __init__(self, kernel: DeviceKernel, work: Work, starts: Sequence[Node] = ()) -> None:
        self.kernel, self.work, self.stores = kernel, work, work.nest.stores
        starts = starts or [*map(neutral, self.stores)]
        self.types = [spell_type(start.type) for start in starts]
        self.operands = [*map(spell_constant, starts)]

    def add(self, number: int, operand: str) -> None:
        _, value, combine = self.stores[number]
        assert combine
        self.operands[number] = self.kernel.combined(
            combine, value.type, self.operands[number], operand
        )

    def add_iteration(self) -> None:
        for number, store in enumerate(self.stores):
            self.add(number, self.kernel.compute(store.value))

    @contextmanager
    def only_if(self, condition: Node) -> Iterator[None]:
        function = self.kernel.function
        with function.when(function.value(condition), self.types, self.operands):
            yield

    @contextmanager
    def loop(self, start: Node, stop: Node, step: Node) -> Iterator[Node]:
        """It runs at least once."""
        kernel, function = self.kernel, self.kernel.function
        bounds = kernel.given(stop), kernel.given(step)
        with function.loop(*bounds, self.types, self.operands, start=function.value(start)) as at:
            yield kernel.named(at)

    @contextmanager
    def over(self, places: Mapping[int, Node]) -> Iterator[None]:
        """The iterations of some loops that are the share of the work-item at `places`."""
        work = self.work
        with self.kernel.function.scope(), ExitStack() as loops:
            for loop, place in places.items():
                share = self.loop(place, work.nest.extents[loop], work.ways[loop])
                self.kernel.set_counter(
                    loop, loops.enter_context(share) if loop in work.reduced else place
                )
            yield

    def deliver(self, places: Mapping[int, Node]) -> None:
        kernel = self.kernel
        for loop, place in places.items():
            kernel.set_counter(loop, place)
        for number, (access, value, combine) in enumerate(self.stores):
            total, partials = self.operands[number], self.work.partials
            address = kernel.address(whole(partials[number]) if partials else access)
            if combine and not partials:
                total = kernel.combined(
                    combine, value.type, kernel.load(value.type, address), total
                )
            kernel.store(value.type, total, address)

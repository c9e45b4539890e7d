"""From fields to loop nests: what is computed in place, and what goes through memory."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from heapq import heappop, heappush

import numpy as np

from lanefold.analysis.facts import Facts
from lanefold.ir.graph import Node
from lanefold.ir.journal import Element, open_journal
from lanefold.loops.program import Access, Buffer, Check, Nest, Role, Store
from lanefold.trace.addresses import access, contiguous, strided
from lanefold.trace.boxes import Box, Irregular, Split
from lanefold.trace.context import graph, refuse, sizes
from lanefold.trace.elements import convert, to_memory
from lanefold.trace.fields import (
    WHOLE_ARRAYS,
    DType,
    Field,
    Known,
    Load,
    Lookup,
    Map,
    Reads,
    Reduction,
    Reshape,
    UnwrittenError,
    View,
    broadcast,
)
from lanefold.trace.sizes import Index, Size

_MOST_BOXES, _MOST_POINTS = 300, 1024
# How many operations an element may recompute before a store and a load are cheaper.
_STENCIL_BUDGET, _ELEMENTWISE_BUDGET = 16, 32

Pieces = list[tuple[Box, list[Node]]]


def _overlap(indices: Collection[Index], loop: int) -> tuple[int, int]:
    """How many iterations of `loop` read one element through `indices`, and along which axis."""
    readers: Counter[tuple[int, Size]] = Counter()
    for axis, column in enumerate(zip(*indices, strict=True)):
        for offset, terms in set(column):
            if step := dict(terms).get((~loop,)):
                readers[axis, Size(offset % step, terms)] += 1
    return max(((count, axis) for (axis, _), count in readers.items()), default=(1, 0))


def _too_costly_to_repeat(field: Field, indices: Collection[Index], box: Box) -> bool:
    """Whether neighbouring columns would recompute too much of `field`.

    Loops share values between rows, and the selector regroups a filter that is only vertical.
    """
    columns, column_axis = _overlap(indices, len(box.extents) - 1)
    if columns < 3:
        return False
    inlined, stack = {field}, [field]
    starts: dict[tuple[Field, int], set[Size]] = defaultdict(set)
    while stack:
        each = stack.pop()
        if isinstance(each, View):
            for axis, ray in enumerate(each.window.rays):
                if ray.steps:
                    starts[each.sources[0], axis].add(ray.start)
        fresh = set() if each.memory else set(each.sources) - inlined
        inlined |= fresh
        stack += fresh
    shifted = {axis for (_, axis), offsets in starts.items() if len(offsets) > 1}
    repeated = (columns - 1) * sum(isinstance(each, Map) and bool(each.shape) for each in inlined)
    if shifted:
        return column_axis in shifted and repeated >= _STENCIL_BUDGET
    return repeated >= _ELEMENTWISE_BUDGET


def _narrowest(dtype: DType, pieces: Pieces) -> DType:
    """The smallest dtype that holds every value."""
    if dtype.kind not in "iu" or not pieces:
        return dtype
    facts = Facts()
    ranges = [facts.range(node) for _, nodes in pieces for node in nodes]
    bounds = [end for r in ranges for end in (r.signed if dtype.kind == "i" else r.unsigned)]
    for name in ("u1", "i1", "u2", "i2", "u4", "i4"):
        info = np.iinfo(name)
        if info.bits < 8 * dtype.itemsize and info.min <= min(bounds) and max(bounds) <= info.max:
            return np.dtype(name)
    return dtype


class Emitter:
    """Collects the steps and the temporaries of a program."""

    def __init__(self) -> None:
        self.steps: list[Nest | Check] = []
        self.temporaries: list[Buffer] = []
        self._incomplete: set[Field] = set()
        self._begun: set[Field] = set()

    def check(self, failed: Field, reason: str) -> None:
        for box, nodes in self.pieces(failed):
            self.steps += [Check(_extents(box), node, reason) for node in dict.fromkeys(nodes)]

    def results(self, fields: Sequence[Field]) -> list[Buffer]:
        names = [f"out.{i}" for i in range(len(fields))]  # No parameter can have such a name.
        buffers = [
            strided(name, Role.RESULT, field.dtype, field.shape)
            for name, field in zip(names, fields, strict=True)
        ]
        if len(fields) == 1 and isinstance(fields[0], Reduction) and not fields[0].memory:
            self._reduce(fields[0], buffers[0])
        else:
            self._write([(b, f, self.pieces(f)) for b, f in zip(buffers, fields, strict=True)])
        return buffers

    def pieces(self, field: Field) -> Pieces:
        """Boxes that cover the field, each with the nodes of its points."""
        pieces: Pieces = []
        pending = [Box.over(field.shape)]
        while pending:
            if box := pending.pop().tidied():
                if len(pieces) > _MOST_BOXES or len(box.points) > _MOST_POINTS:
                    refuse("an array is assigned in too many separate parts", WHOLE_ARRAYS)
                try:
                    pieces.append((box, self._evaluate(field, box)))
                except Split as split:
                    pending += reversed(split.boxes)
        return pieces

    def _evaluate(self, root: Field, box: Box) -> list[Node]:
        # Newest first, so all the indices at which a field is read are known when it is reached.
        wanted: dict[Field, dict[Index, None]] = {root: dict.fromkeys(box.points)}
        queue = [(-root.serial, root)]
        plan = []
        while queue:
            _, field = heappop(queue)
            reads = self._reads(field, wanted[field], box)
            plan.append((field, field.memory or field, reads))
            for each in reads.values():
                for source, index in each:
                    if source not in wanted:
                        wanted[source] = {}
                        heappush(queue, (-source.serial, source))
                    wanted[source][index] = None
        nodes: dict[tuple[Field, Index], Node] = {}
        for field, maker, reads in reversed(plan):
            for index, each in reads.items():
                nodes[field, index] = maker.value(index, box, [nodes[read] for read in each])
        if journal := open_journal():
            elements = (
                Element(field, nodes[field, index], [nodes[r] for r in each], maker is not field)
                for field, maker, reads in reversed(plan)
                for index, each in reads.items()
            )
            journal.pieces.append(list(elements))
        return [nodes[root, point] for point in box.points]

    def _reads(self, field: Field, indices: Collection[Index], box: Box) -> dict[Index, Reads]:
        if isinstance(field, Lookup) and not isinstance(field.table, Known | Load):
            self._store(field.table)
        may_be_costly = isinstance(field, Map) and len(indices) > 2 and not field.memory
        if may_be_costly and _too_costly_to_repeat(field, indices, box):
            self._try_to_store(field)
        if not field.memory:
            try:
                return {index: field.reads(index, box) for index in indices}
            except Irregular:
                self._store(field)
            except Split as split:
                # Under a stencil, each border would take a nest for each offset.
                if split.cut is not None and _overlap(indices, split.cut)[0] > 1:
                    self._try_to_store(field)
                if not field.memory:
                    raise
        return dict.fromkeys(indices, ())

    def _try_to_store(self, field: Field) -> None:
        """A field with unwritten elements, which may never be read, stays inline."""
        if field not in self._incomplete:
            try:
                self._store(field)
            except UnwrittenError:
                self._incomplete.add(field)

    def _store_reshapes(self, field: Field) -> None:
        seen, stack = {field}, [field]
        while stack:
            if isinstance(each := stack.pop(), Reshape):
                self._try_to_store(each)
            elif not each.memory:
                stack += [source for source in each.sources if source not in seen]
                seen.update(each.sources)

    def _store(self, field: Field) -> Load:
        if field.memory:
            return field.memory
        if isinstance(field, Reshape):
            base = self._store(field.sources[0]).buffer
            name, base = f"{base}_shape{field.serial}", base.base or base
            buffer = contiguous(name, Role.VIEW, base.dtype, field.shape, base=base)
        elif isinstance(field, Reduction):
            buffer = self._temporary(field, field.dtype)
            self._reduce(field, buffer)
        else:
            if field in self._begun:  # A reshape in it has made its own loops irregular.
                self._store_reshapes(field)
            self._begun.add(field)
            pieces = self.pieces(field)
            buffer = self._temporary(field, _narrowest(field.dtype, pieces))
            self._write([(buffer, field, pieces)])
        field.memory = Load(buffer, field.shape, field.dtype)
        return field.memory

    def _temporary(self, field: Field, dtype: DType) -> Buffer:
        name = f"temporary{len(self.temporaries)}"
        self.temporaries.append(contiguous(name, Role.TEMPORARY, dtype, field.shape))
        return self.temporaries[-1]

    def _write(self, writes: Sequence[tuple[Buffer, Field, Pieces]]) -> None:
        """Boxes of equal extents share a nest, and so their loads."""
        nests: dict[tuple[Node, ...], list[Store]] = defaultdict(list)
        for buffer, field, pieces in writes:
            for box, nodes in pieces:
                for point, node in sorted(zip(box.points, nodes, strict=True)):
                    value = to_memory(convert(node, field.dtype, buffer.dtype), buffer.dtype)
                    nests[_extents(box)].append(Store(access(buffer, point, box), value))
        self.steps += [Nest(extents, stores) for extents, stores in nests.items()]

    def _reduce(self, field: Reduction, buffer: Buffer) -> None:
        pieces = self.pieces(field.sources[0])
        self._write([(buffer, field, self.pieces(broadcast(field.initial, field.shape)))])
        for box, nodes in pieces:
            totals: dict[Access, Node] = {}
            for point, node in zip(box.points, nodes, strict=True):
                target = access(buffer, tuple([point[axis] for axis in field.kept]), box)
                value = to_memory(node, field.dtype)
                earlier = totals.get(target)
                totals[target] = graph().apply(field.combine, earlier, value) if earlier else value
            stores = [Store(target, value, field.combine) for target, value in totals.items()]
            self.steps.append(Nest(_extents(box), stores))


def _extents(box: Box) -> tuple[Node, ...]:
    return tuple(map(sizes().node, box.extents))

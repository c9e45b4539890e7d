"""A specialization on one GPU, and its launches for arguments of given sizes."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from cuda.core import LaunchConfig, ObjectCode, launch

from lanefold.ir.graph import Node
from lanefold.loops.launches import TOO_LARGE
from lanefold.loops.program import Buffer
from lanefold.runtime import variables
from lanefold.runtime.cuda import driver
from lanefold.runtime.cuda.formulas import Formulas
from lanefold.runtime.cuda.libraries import ANY
from lanefold.runtime.cuda.queue import BYTE, Queue
from lanefold.runtime.cuda.views import Layout, dense
from lanefold.runtime.export import Status
from lanefold.runtime.specialization import Arguments, Array, Specialization


class Batch(NamedTuple):
    """Launches that lack only addresses: those of `arrays`, by name, and then the results'.

    Each launch picks its arguments from those, the `offsets` into the workspace, and `numbers`.
    """

    arrays: Sequence[str]
    launches: Sequence[tuple[LaunchConfig, Any, Sequence[int]]]
    workspace: Layout | None
    offsets: Sequence[int]
    numbers: Sequence[int]
    has_checks: bool

    def run(self, queue: Queue, addresses: list[int]) -> Status:
        """If values are checked, it waits for the verdict."""
        if self.workspace:
            start = queue.empty(self.workspace).address
            addresses = addresses + [start + offset for offset in self.offsets]
        pick = [*addresses, *self.numbers].__getitem__
        stream = driver.stream_at(queue.gpu.ordinal, queue.stream)
        for config, kernel, picks in self.launches:
            launch(stream, config, kernel, *map(pick, picks))  # It passes an int in eight bytes.
        has_failed = self.has_checks and driver.download(start, 1, queue.stream)[0]
        return Status.BAD_VALUE if has_failed else Status.OK


class Loaded:
    """Here an argument that is an array may be anything with a shape and strides."""

    def __init__(self, code: Specialization, gpu: driver.Gpu) -> None:
        assert code.launches
        gpu.require(code.cpu)
        self.code, self.gpu, self._launches = code, gpu, code.launches
        self._kernel = functools.cache(ObjectCode.from_ptx(code.object).get_kernel)
        nodes = [*code.program.guards, code.launches.size, *code.launches.offsets.values()]
        nodes += [extent for result in code.program.results for extent in result.shape]
        for each in code.launches.in_order:
            nodes += [each.condition, *each.grid, *each.block]
            nodes += [node for node in each.arguments if isinstance(node, Node)]
        self._formulas = Formulas(nodes)

    def _patterns(self, arguments: Arguments) -> dict[Node, int]:
        return variables.patterns_of(self.code.program.graph, self.code.values(arguments))

    def results(self, arguments: Arguments) -> list[Layout] | None:
        """For arguments of the right types, or None if they fail a guard."""
        program, values = self.code.program, self._formulas(self._patterns(arguments))
        if not all(values[guard] for guard in program.guards):
            return None
        return [dense(r.dtype, tuple(values[n] for n in r.shape)) for r in program.results]

    def batch(self, arguments: Arguments, results: Sequence[Any]) -> Batch:
        program, launches = self.code.program, self._launches
        given = dict(zip(program.results, results, strict=True))
        patterns = self._patterns(arguments) | variables.patterns_of(program.graph, given)
        values = self._formulas(patterns)
        if (size := values[launches.size]) >= TOO_LARGE:
            raise MemoryError(f"{program.name}: no memory for intermediate arrays")
        due = [each for each in launches.in_order if values[each.condition]]
        used = dict.fromkeys(argument for each in due for argument in each.arguments)
        arrays = [each for each in program.parameters if isinstance(each, Buffer) and each in used]
        temporaries = [each for each in launches.offsets if each in used]
        numbers = [each for each in used if isinstance(each, Node)]
        pool = [*arrays, *program.results, *temporaries, *numbers]
        places = {each: place for place, each in enumerate(pool)}

        def config(grid: Sequence[Node], block: Sequence[Node]) -> LaunchConfig:
            at = values.__getitem__
            return LaunchConfig(grid=tuple(map(at, grid)), block=tuple(map(at, block)))

        return Batch(
            [each.name for each in arrays],
            [
                (config(e.grid, e.block), self._kernel(e.kernel), [places[a] for a in e.arguments])
                for e in due
            ],
            dense(BYTE, (size,)) if temporaries else None,
            [values[launches.offsets[each]] for each in temporaries],
            [values[each] for each in numbers],
            bool(self.code.plan.checks),
        )

    def execute(self, arguments: Arguments, results: Sequence[Array]) -> Status:
        """Runs on copies of arrays of the host's, which keep their strides and alignment."""
        named: Mapping[str, Any] = {**arguments, **self.code.trace.hidden}
        named = {
            name: np.require(each, requirements="A") if isinstance(each, np.ndarray) else each
            for name, each in named.items()
        }
        batch = self.batch(named, results)
        with Queue(ANY, self.gpu.ordinal) as queue:
            inputs = [queue.upload(named[name]) for name in batch.arrays]
            outputs = [*map(queue.upload, results)]
            status = batch.run(queue, [view.address for view in (*inputs, *outputs)])
            for result, view in zip(results, outputs, strict=True):
                result[...] = queue.download(view)
        return status

"""Counts the vector-ALU instructions of lanefold and of LLVM on a file of NumPy kernels.

It needs no GPU. The peer is scalar IR of the same traced program, in the same kernel: the same
rows and positions for a work-item, and the same addressing. LLVM's O3 pipeline and back end compile
it twice, with a load and a store for each element and with our wide ones, and the lower count
stands. Instructions are not cycles. The exit status is 1 if lanefold failed on any kernel.
"""

import copy
import dataclasses
import json
import math
import re
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from unittest import mock

import numpy as np
from llvmlite import binding

import command
import lanefold
from command import Case
from lanefold import targets
from lanefold.llvm.cpu import Cpu
from lanefold.loops import wave_grid, waves
from lanefold.loops.spans import Span, shape_of
from lanefold.runtime import variables
from lanefold.runtime.call import Call
from lanefold.runtime.launcher import device_code
from lanefold.runtime.specialization import Specialization
from lanefold.select.vectorize import one_position
from lanefold.targets.catalog import device_for
from results import cell, describe, geomean, one_line, print_table, require_same_bits

MEMORY = ("global_", "flat_", "buffer_", "scratch_")


class Count(NamedTuple):
    """Instructions for each output, or for each summed position, and a work-item's registers."""

    alu: float
    memory: float
    registers: int


class ScalarSpan(Span):
    """Loads and stores each element by itself, for LLVM to merge as it sees fit."""

    def fetch(self, row):
        pass

    def store(self, values, at):
        for (window, _), (operand, type) in values.items():
            self.kernel.store(type, operand, at(window))


def by_llvm(text: str, cpu: Cpu) -> str:
    """What `opt -O3` and `llc -O3` make of a module, with none of our options."""
    machine = binding.Target.from_triple(cpu.triple).create_target_machine(cpu=cpu.name, opt=3)
    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    tuning.slp_vectorization = True
    builder, module = binding.create_pass_builder(machine, tuning), binding.parse_assembly(text)
    builder.getModulePassManager().run(module, builder)
    return machine.emit_assembly(module)


def peer_assembly(code: Specialization, name: str, span: type[Span]) -> str:
    """The kernels of a specialization, with the traced arithmetic in place of its steps, and with
    nothing hidden from LLVM."""
    plan, shapes = copy.copy(code.plan), {}
    copies = {schedule: copy.copy(schedule) for schedule in plan.schedules}
    plan.schedules, plan.checks = [*copies.values()], {copies[each] for each in plan.checks}
    for schedule in plan.schedules:
        if schedule.step:
            shape = shape_of(schedule, code.launches.device)
            shapes[schedule] = shape._replace(steps=shape.positions)
            schedule.target = dataclasses.replace(schedule.target, pin=None)
            schedule.step = one_position(schedule.geometry.outputs)
    device = device_for(code.cpu)._replace(remedies={})
    with (
        mock.patch.object(waves, "Span", span),
        mock.patch.object(wave_grid, "shape_of", lambda each, _: shapes[each]),
    ):
        text = str(device_code(name, plan, code.cpu, device, code.fixed).module)
    text = re.sub(r"(?m)^define .*", lambda head: head[0].replace("%array", "noalias %array"), text)
    return by_llvm(text, code.cpu)


def executed(body: str, trips: float) -> Iterator[tuple[str, float]]:
    """Each instruction of an interior work-item, and how often it runs. Only a reduction has a
    loop, and its loads outside that are for a row's ragged end."""
    blocks = re.split(r"(?m)^(?=\.LBB)|(?<=s_cbranch_execz)", body)
    labels = {block.partition(":")[0]: number for number, block in enumerate(blocks)}
    looping = {
        inside
        for number, block in enumerate(blocks)
        for label in re.findall(r"\.LBB\w+(?!\w*:)", block)
        for inside in range(labels[label], number + 1)
    }
    for number, block in enumerate(blocks):
        if number in looping or not looping or "_load_" not in block.replace("s_load_", ""):
            times = trips if number in looping else 1
            yield from ((name, times) for name in re.findall(r"(?m)^\t([a-z]\w+)", block))


def count(assembly: str, kernel: str, trips: float, outputs: int) -> Count:
    body = assembly.partition(f"\n{kernel}:")[2].partition(".section")[0]
    runs = list(executed(body, trips))
    if not runs:
        raise ValueError("it has no kernel for contiguous rows")
    alu, memory = (
        sum(times for name, times in runs if name.startswith(kind)) / (trips * outputs)
        for kind in ("v_", MEMORY)
    )
    return Count(alu, memory, int(re.search(rf"{kernel}\.num_vgpr, (\d+)", assembly)[1]))


def trips_of(code: Specialization, case: Case, result: np.ndarray, kernel: str) -> int:
    """How many spans of a row each work-item of a reduction takes."""
    schedule, program = code.plan.schedules[-1], code.program
    (launch,) = (each for each in code.launches.in_order if each.kernel == kernel)
    arrays = code.values(Call(case.function, case.args, {}).arguments)
    known = variables.patterns_of(program.graph, arrays | {program.results[0]: result})
    extent = schedule.geometry.extents[schedule.geometry.across]
    width, groups, items = variables.values_of([extent, launch.grid[0], launch.block[0]], known)
    return math.ceil(width / (groups * items * shape_of(schedule, code.launches.device).positions))


def measure(case: Case, target: str) -> dict[str, Count]:
    """Of the last nest's kernel for contiguous rows, which makes the result."""
    kernel = lanefold.compile(case.function, *case.args, target=target)
    code, expected = kernel._code, np.asarray(case.function(*case.args))
    require_same_bits(kernel.run(*case.args), expected)
    schedule, name = code.plan.schedules[-1], f"{kernel.name}_{len(code.plan.schedules) - 1}"
    shape = shape_of(schedule, code.launches.device)
    trips = trips_of(code, case, expected, name) if schedule.last_step else 1
    outputs = shape.rows * shape.positions * len(schedule.outputs)
    peers = (peer_assembly(code, kernel.name, span) for span in (Span, ScalarSpan))
    return {
        "llvm": min(count(each, name, trips, outputs) for each in peers),
        "lanefold": count(kernel.asm, name, trips, outputs),
    }


def report(counts: Mapping[str, Mapping[str, Count]]) -> float | None:
    """Prints the table, and returns the geomean."""
    ratios = {name: each["llvm"].alu / each["lanefold"].alu for name, each in counts.items()}
    columns = [f"{who} {what}" for what in ("VALU", "memory", "VGPRs") for who in ("llvm", "ours")]
    table = [["kernel", *columns, "vs llvm", ""]]
    for name, each in counts.items():
        alu, memory, registers = zip(*each.values(), strict=True)
        numbers = [*map(cell, alu + memory), *map(str, registers), cell(ratios[name], "x")]
        table.append([name, *numbers, ""])
    print_table(table)
    return geomean([*ratios.values()])


def main() -> int:
    parser = command.parser(__doc__, size="1080x1920", least_height=16)
    gpus = [*targets.FAMILIES["amdgcn"].features]
    parser.add_argument("--target", default="gfx906", choices=gpus, metavar="GPU")
    options = parser.parse_args()
    counts, errors = {}, {}
    for case in command.chosen_cases(parser, options, needs_clang=False):
        try:
            counts[case.name] = measure(case, options.target)
        except Exception as error:
            errors[case.name] = one_line(describe(error))

    print(f"{options.target}, instructions for each output or summed position; not cycles")
    mean = report(counts)
    for name, reason in errors.items():
        print(f"failed: {name}: {reason}")
    print(f"summary: {cell(mean, 'x')} fewer on {len(counts)} kernels, {len(errors)} failed")
    if options.json:
        kernels = {name: {k: c._asdict() for k, c in each.items()} for name, each in counts.items()}
        record = {"target": options.target, "over_llvm": mean, "errors": errors, "kernels": kernels}
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    return int(bool(errors))


if __name__ == "__main__":
    sys.exit(main())

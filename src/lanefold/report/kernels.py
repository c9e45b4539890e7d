"""The report on a kernel."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.journal import Journal, Snapshot
from lanefold.llvm.cpu import Cpu
from lanefold.loops.geometry import Placement
from lanefold.loops.plan import Plan
from lanefold.loops.schedule import Schedule
from lanefold.report.assembly import located
from lanefold.report.lineage import Lineage, runs
from lanefold.report.model import MOST_UNITS, Code, Finding, Report, Unit
from lanefold.report.obstacles import Obstacles, line_of, subject
from lanefold.report.source import Source
from lanefold.report.wraps import wraps
from lanefold.select.costs import TargetCosts
from lanefold.select.machine import unwrapped
from lanefold.select.step import ACROSS
from lanefold.trace.fields import Reduction

_CONTEXT = 12  # Lines of assembly.


def kernel_report(journal: Journal, plan: Plan, target: str) -> Report:
    source, lineage = Source(journal), Lineage(journal)
    by_roots = {tuple(run[0].roots): run for run in runs(journal)[id(plan.log)]}
    findings, units = [*wraps(journal, source)], []
    # Borders, and what is done once for each row, take too little time to matter.
    depth = max((len(each.nest.extents) for each in plan.schedules), default=0)
    for schedule in plan.schedules:
        run = by_roots[tuple([output.value for output in schedule.geometry.outputs])]
        units.append(unit := _unit(schedule, run, journal, lineage, source))
        if len(schedule.nest.extents) == depth:
            findings += _obstacles(schedule, unit, schedule in plan.checks)
    findings += _temporaries(plan, source, max(min(depth, 2), 1))
    summary = [*map(str, plan.schedules)] or ["There is nothing to compute."]
    cost_unit = "additions of one byte, for each position"
    return Report(plan.program.name, target, summary, [*dict.fromkeys(findings)], units, cost_unit)


def add_code(report: Report, journal: Journal, assembly: str, llvm: str, cpu: Cpu) -> None:
    """Each nest gets the assembly from just before its first value to just after its last."""
    report.outputs = {"assembly": assembly, "LLVM IR": llvm}
    lineage, codes = Lineage(journal), located(assembly, llvm, cpu, journal.spelled)
    for unit in report.units[:MOST_UNITS]:
        shown = unit.last.nodes
        own = [
            Code(text, [old for node in nodes for old in lineage.origins(node, shown)])
            for text, nodes in codes
        ]
        # Constants are made long before, and nests may share them.
        linked = [n for n, code in enumerate(own) if any(map(unit.cost, code.nodes))]
        if linked:
            unit.assembly = own[max(linked[0] - _CONTEXT, 0) : linked[-1] + _CONTEXT]


def _unit(
    schedule: Schedule, run: list[Snapshot], journal: Journal, lineage: Lineage, source: Source
) -> Unit:
    costs, variance = TargetCosts(schedule.target), schedule.unroller.variance

    def cost(node: Node) -> float:
        return costs(node) if variance[node] or not schedule.step else 0

    stored = (each.value for each in schedule.nest.stores)
    lineage.add(zip(stored, run[0].roots, strict=False))  # Merged channels are fewer.
    unit = Unit(str(schedule), source.lines, *lineage.stages("traced", run, source.nodes), cost)
    if schedule.step and (selection := journal.selections.get(schedule)):
        unit.trials = [each for each in journal.trials if each.selection is selection]
        unit.chosen = next(each for each in unit.trials if each.strategy is selection.strategy)
        lineage.add(
            (scalar, unwrapped(register)[0])
            for scalar, vector in unit.chosen.vectors.items()
            for register in vector.registers
        )
        unit.registers = lineage.after(unit.stages[-1], "registers", schedule.step.roots)
    return unit


def _obstacles(schedule: Schedule, unit: Unit, is_check: bool) -> Iterator[Finding]:
    if schedule.step is None:
        return
    last, target, placements = unit.stages[-1], schedule.target, schedule.geometry.placements

    @functools.cache
    def in_lanes(node: Node) -> bool:
        return bool(schedule.unroller.variance[node] & ACROSS)

    if is_check:
        place = max((each.whole_line for each in unit.stages[0].places.values()), default=None)
        yield Finding(
            place,
            f"{subject(place)} takes a pass of its own, to look for values that make NumPy raise",
            "Clip or mask an index or an exponent, so that its range shows that there are none.",
        )
    if schedule.obstacle:
        lacking = (n for n in last.nodes if n.args and in_lanes(n) and not target.has_lanes(n.type))
        place = line_of(last, next(lacking, last.roots[0]))
        yield Finding(
            place,
            f"{subject(place)} runs in a scalar loop, since {schedule.obstacle}",
            "Compute in narrower integers, with fixed point in place of floats.",
        )
        return
    narrowest = min((8 * stream.size for stream in placements if stream.step), default=64)
    yield from Obstacles(unit, target, in_lanes, narrowest)
    for node in last.nodes:
        stream = getattr(node.attr, "stream", None) if node.op is ops.LOAD else None
        if stream and stream.step and _is_transposed(placements[stream], schedule.geometry.across):
            place, name = line_of(last, node), placements[stream].origin.buffer.name
            yield Finding(
                place,
                f"{subject(place)} does not read `{name}` along its last axis, so in C order its "
                "elements are not neighbours and must be fetched apart",
                "Lay the array out in the order in which the result is written.",
            )


def _is_transposed(placement: Placement, across: int | None) -> bool:
    """Whether the loop across walks an axis before the last that has more than one element."""
    buffer, subscripts = placement.origin
    axes = [each for each, n in zip(subscripts, buffer.shape, strict=True) if n.constant != 1]
    earlier = {loop for each in axes[:-1] for loop, _ in each.steps}
    return placement.channels == 1 and across in earlier


def _temporaries(plan: Plan, source: Source, least_rank: int) -> Iterator[Finding]:
    for field, place in source.fields.items():
        buffer = field.memory.buffer if field.memory else None
        if buffer and len(buffer.shape) >= least_rank and buffer in plan.program.temporaries:
            is_banded = buffer in plan.pipeline.temporaries
            yield Finding(
                place.whole_line,
                f"{subject(place)} goes through memory, as `{buffer.name}` of {buffer.dtype}"
                + (", a band of rows at a time" if is_banded else ""),
                "A reduction must be complete before anything can use it."
                if isinstance(field, Reduction)
                else "It is a table, is rearranged, or is read at so many offsets that computing "
                "it again would cost more. The narrower its values, the less this costs.",
            )

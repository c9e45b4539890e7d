"""The report on a module of LLVM IR."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from lanefold.ir.graph import Node, walk
from lanefold.ir.journal import Journal, Visit
from lanefold.llvm.tokens import NAME
from lanefold.report.assembly import by_mnemonic
from lanefold.report.lineage import Lineage, runs
from lanefold.report.model import MOST_UNITS, Finding, Place, Report, Unit
from lanefold.report.obstacles import Obstacles, subject
from lanefold.vector.costs import InstructionCounts

_NEEDLESS_QUOTES = re.compile(r'"([-a-zA-Z._][-\w.]*)"', re.ASCII)
_FUNCTION = re.compile(rf"\s*define\b[^@]*(@{NAME})")
_VALUE = re.compile(rf"(?:[^;]*?[{{:])??\s*(%{NAME})\s*=")
_GATHER = re.compile(r"[^;]*\bcall\b.*@llvm\.masked\.(gather|scatter)")
# The passes that `opt` runs as attempts with other names.
_PASSES = {"identities": "algebraic", "select": "fixed-point, late and select", "words": "select"}


def _as_printed(name: str) -> str:
    return _NEEDLESS_QUOTES.sub(r"\1", name)


def _functions(file: str, text: str) -> dict[str, dict[Place, str]]:
    """The lines of each definition."""
    functions: dict[str, dict[Place, str]] = defaultdict(dict)
    name = None
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        name = _as_printed(found[1]) if (found := _FUNCTION.match(line)) else name
        if name:
            functions[name][Place(file, number)] = line
        name = None if line.strip() == "}" else name
    return functions


def _places(visit: Visit, defined: Mapping[str, Place]) -> dict[Node, Place]:
    named = reversed(visit.view.named.items())  # Of equal values, the first counts.
    return {node: defined[name] for name, node in named if name in defined}


def _is_vector(node: Node) -> bool:
    return node.type.lanes > 1


def _gathers(lines: Mapping[Place, str]) -> Iterator[Finding]:
    for place, line in lines.items():
        if found := _GATHER.match(line):
            what = f"{subject(place)} is a {found[1]}, which goes to memory for each lane"
            yield Finding(place, what, "Lanes that are neighbours can share one access.")


def module_report(
    journal: Journal, file: str, text: str, target: str, notes: Sequence[str]
) -> Report:
    """`text` is the module as its author knows it. Blocks that gained most come first."""
    lineage, all_runs, functions = Lineage(journal), runs(journal), _functions(file, text)
    defined = {
        name: {_as_printed(m[1]): at for at, line in lines.items() if (m := _VALUE.match(line))}
        for name, lines in functions.items()
    }
    findings = [each for lines in functions.values() for each in _gathers(lines)]
    costs: dict[str, list[tuple[float, float]]] = defaultdict(list)
    units: list[tuple[float, Unit]] = []
    for visit in journal.visits:
        name, (run,) = visit.function.name, all_runs[id(visit.log)]
        run = [each._replace(name=_PASSES.get(each.name, each.name)) for each in run]
        cost = InstructionCounts(visit.target, branches=visit.view.ends_in_a_choice)
        stages = lineage.stages("as read", run, _places(visit, defined.get(name, {})))
        unit = Unit(
            f"{name}, block {visit.label}", functions.get(name, {}), *stages, cost, name[1:]
        )
        before, after = (sum(map(cost, walk(each.roots))) for each in (run[0], run[-1]))
        costs[name].append((before, after))
        units.append((after - before, unit))
        widths = (node.type.bits for node in unit.stages[0].nodes if _is_vector(node))
        narrowest = min((bits for bits in widths if bits > 1), default=64)
        findings += Obstacles(unit, visit.target, _is_vector, narrowest)

    summary = [
        f"{name}: about {sum(b for b, _ in own):.0f} instructions of arithmetic before, and "
        f"{sum(a for _, a in own):.0f} after"
        for name, own in costs.items()
    ]
    summary = [*(summary or ["No block computes anything."]), *(f"note: {n}" for n in notes)]
    is_for_a_gpu = any(each.name == "words" for each in journal.snapshots)
    has_vectors = any(_is_vector(node) for each in journal.snapshots for node in walk(each.roots))
    if units and not (has_vectors or is_for_a_gpu):
        way_out = (
            "lanefold does not vectorize loops in IR. Compile with -O3, or write vector types."
        )
        findings.insert(0, Finding(None, "All of the arithmetic is scalar", way_out))
    ordered = [unit for _, unit in sorted(units, key=lambda each: each[0])]
    return Report(file, target, summary, [*dict.fromkeys(findings)], ordered, "instructions")


def add_code(report: Report, assembly: str, llvm: str) -> None:
    """Each block gets the assembly of its function."""
    report.outputs, lines = {"assembly": assembly, "LLVM IR": llvm}, assembly.split("\n")
    for unit in report.units[:MOST_UNITS]:
        unit.assembly = list(by_mnemonic(lines, unit.symbol, list(unit.last.nodes)))

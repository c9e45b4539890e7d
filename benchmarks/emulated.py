"""Counts what lanefold, clang and Halide execute under QEMU on a file of NumPy kernels.

KERNELS.py and the peers are as for run.py. Every contender runs in the same harness, on
the same memory, and must match NumPy bit for bit. Only the kernel call is counted: packets on
Hexagon, instructions on AArch64. Packets are not cycles: stalls and cache misses go uncounted.
With --cycles, llvm-mca times the executed instructions on its model of an Arm core, with no cache.
The exit status is 1 if lanefold failed on any kernel.
"""

import functools
import json
import shutil
import sys
from collections.abc import Sequence

import numpy as np

import children
import command
import cross
import guest
from command import Case
from machines import MACHINES, NEOVERSE, Machine
from memory import Memory
from program import SMALL
from results import PEERS, Result, cell, geomean, lanefold_speedups, one_line, print_table
from tracer import trace

UNIT_BYTES = 128
SAME_TYPES = "same-types"  # The column of Halide's best without narrowing.


def units(inputs: Sequence[np.ndarray], output: np.ndarray) -> float:
    """The size of the output, or for a reduction that of all the inputs, in ``UNIT_BYTES``."""
    is_reduction = any(array.size > SMALL * output.size for array in inputs)
    return sum(array.nbytes for array in (inputs if is_reduction else [output])) / UNIT_BYTES


def measure(cases: Sequence[Case], machine: Machine, packed: bool) -> list[Result]:
    results, entries, jobs = [], [], []
    for case in cases:
        result, contenders = Result(case.name), {}
        inputs = [a for a in case.args if isinstance(a, np.ndarray)]
        expected = np.array(case.function(*case.args), order="C")
        memory = Memory(inputs, expected, packed)
        with result.attempt(*PEERS):
            contenders = cross.peer_jobs(trace(case.function, case.args), machine, memory)
        contenders["lanefold"] = functools.partial(cross.count_lanefold, case, machine, memory)
        results.append(result)
        entries += [(result, name, units(inputs, expected)) for name in contenders]
        jobs += contenders.values()
    for (result, name, size), outcome in zip(entries, children.run_all(jobs), strict=True):
        if isinstance(outcome, str):
            result.fail(name, outcome)
        else:
            result.costs[name] = outcome / size
    return results


def cost(result: Result, column: str) -> float | None:
    if column != SAME_TYPES:
        return result.cost(column)
    costs = {name: c for name, c in result.costs.items() if not name.endswith(cross.NARROWED)}
    return Result(result.name, costs).cost("halide")


def print_errors(result: Result) -> None:
    """One line for each distinct reason."""
    names_by_reason: dict[tuple[str, str], list[str]] = {}
    for name, error in result.errors.items():
        verdict = "failed" if name == "lanefold" else "left out"
        names_by_reason.setdefault((verdict, one_line(error)), []).append(name)
    for (verdict, reason), names in names_by_reason.items():
        print(f"{verdict}: {result.name}, {' '.join(names)}: {reason}")


def report(
    results: Sequence[Result], heading: str, failed: Sequence[str]
) -> dict[str, float | None]:
    """Prints the table, the failures and the summary line; returns the geomeans."""
    columns = ["clang", SAME_TYPES, "halide", "best", "lanefold"]
    baselines = [*PEERS, "best"]
    means = {column: geomean([cost(r, column) for r in results]) for column in columns}
    speedups = lanefold_speedups(results)
    mean_ratios = [cell(speedups[f"over_{b}"], "x") for b in baselines]

    table = [["kernel", *columns, *(f"vs {b}" for b in baselines), "halide schedule"]]
    for r in results:
        counts = [
            "FAILED" if c == "lanefold" and r.failed(c) else cell(cost(r, c)) for c in columns
        ]
        ratios = [cell(r.speedup("lanefold", b), "x") for b in baselines]
        table.append([r.name, *counts, *ratios, r.schedule])
    table.append(["geomean", *map(cell, means.values()), *mean_ratios, ""])
    print(f'{heading}; "vs" is their ratio to lanefold')
    print_table(table)
    for r in results:
        print_errors(r)

    def tally(column: str) -> str:
        return f"{column} ({sum(r.cost(column) is not None for r in results)}/{len(results)} exact)"

    gains = ", ".join(f"{ratio} {b}" for ratio, b in zip(mean_ratios, baselines, strict=True))
    parts = [
        f"{tally('lanefold')} {gains}",
        ", ".join(f"{tally(peer)} {cell(means[peer])}" for peer in (*PEERS, "best")),
        f"FAILED {' '.join(failed)}" if failed else "no failures",
    ]
    print("summary:", "; ".join(parts))
    return means


def main() -> int:
    parser = command.parser(__doc__, size="64x2048", least_height=16)
    parser.add_argument("--target", choices=list(MACHINES), default="hexagon-v66")
    parser.add_argument("--packed", action="store_true", help="do not pad rows to 128 bytes")
    parser.add_argument("--cycles", metavar="CORE", help="estimate an Arm core's, with llvm-mca")
    options = parser.parse_args()
    machine = MACHINES[options.target]
    if options.cycles:
        if machine is not NEOVERSE:
            parser.error(f"--cycles needs --target {NEOVERSE.name}")
        machine = machine._replace(model=options.cycles, unit=f"cycles of {options.cycles}")
    if missing := [t for t in (guest.LINKER, machine.qemu[0]) if not shutil.which(t)]:
        parser.error(f"not installed: {', '.join(missing)}")
    cases = command.chosen_cases(parser, options)

    guest.counter()  # Built once, before the jobs fork.
    results = measure(cases, machine, options.packed)

    size, rows = "{}x{}".format(*options.size), "packed" if options.packed else "aligned"
    unit = f"{machine.unit} per {UNIT_BYTES} output bytes (input bytes for reductions)"
    heading = f"{size}, target {machine.name}, {rows} rows; {unit}"
    failed = [r.name for r in results if r.failed("lanefold")]
    means = report(results, heading, failed)
    if options.json:
        record = {
            "size": size,
            "target": machine.name,
            "rows": rows,
            "unit": unit,
            **lanefold_speedups(results),
            "failed": failed,
            "geomeans": means,
            "kernels": {r.name: {"counts": r.costs, "errors": r.errors} for r in results},
        }
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())

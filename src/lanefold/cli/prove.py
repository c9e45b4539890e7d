"""`lanefold prove`: a proof or a counterexample for each rule."""

import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lanefold.cli.exits import REFUTED, UNDECIDED, reporting_errors
from lanefold.cli.output import write_files
from lanefold.errors import Error

if TYPE_CHECKING:
    from lanefold.audit.findings import Finding
    from lanefold.proof import Result
    from lanefold.rewrite.rule import BaseRule

_STATUSES = {
    "refuted": REFUTED,
    "undeclared": REFUTED,
    "tested": UNDECIDED,
    "unsupported": UNDECIDED,
}


@reporting_errors()
def prove(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[RULES.py]",
            help="A Python file of rules, in our syntax or Mesa's; it is run."
            " Without it: the built-in rules.",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a JSON list, and only that.")
    ] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHICH",
            help="A line, lines such as 10-40, a pass, or text in a rule. May be repeated.",
        ),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Processor time for a rule at one type."),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Accept the findings in it, and fail on any other."),
    ] = None,
    write_baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Accept all findings, and list them there.")
    ] = None,
) -> None:
    """Prove rewrite rules, or find inputs on which they are wrong."""
    from lanefold.audit import findings as audit

    if timeout is not None and not timeout > 0:
        raise Error(f"--timeout is {timeout:g}, but must be more than 0")
    if write_baseline and only:
        raise Error("--write-baseline lists the findings of every rule, so it takes no --only")
    if write_baseline and write_baseline.exists():
        audit.read_baseline(write_baseline)  # Any other file is not ours to replace.
    accepted = audit.read_baseline(baseline) if baseline else set()
    passes = _passes(file)
    chosen = _chosen(passes, only or [])
    results = _prove_with_progress(passes, list(chosen), timeout)
    findings = [each for result in results for each in audit.of_result(result)]
    for rules in passes.values() if file else ():
        findings += audit.of_pass(rules, chosen)

    entries = {each.entry for each in findings}
    if write_baseline:
        write_files({write_baseline: audit.baseline_text(findings).encode()})
        accepted = entries
    for entry in () if only else sorted(accepted - entries):
        typer.echo(f"{baseline}: note: no longer found: {entry}", err=True)
    new = [each for each in findings if each.entry not in accepted]
    if as_json:
        typer.echo(json.dumps(_as_json(results, chosen, findings, accepted), indent=2))
    else:
        _report(results, new, len(findings) - len(new))
    statuses = {_STATUSES.get(each.kind, REFUTED if baseline else 0) for each in new}
    raise typer.Exit(REFUTED if REFUTED in statuses else max(statuses, default=0))


def _passes(file: Path | None) -> Mapping[str, Sequence["BaseRule"]]:
    if file:
        from lanefold.rules.files import load_passes

        return load_passes(file)
    from lanefold.targets.catalog import builtin_rules

    return {"built-in": builtin_rules()}


def _chosen(
    passes: Mapping[str, Sequence["BaseRule"]], only: Sequence[str]
) -> dict["BaseRule", str]:
    """The rules that `only` asks for, in file order, each with its pass."""

    def is_asked(which: str, rule: "BaseRule", name: str) -> bool:
        if lines := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", which):
            return int(lines[1]) <= rule.line <= int(lines[2] or lines[1])
        return which == name if which in passes else which in str(rule)

    rules = {rule: name for name, own in passes.items() for rule in own}
    asked = {which: {r for r, name in rules.items() if is_asked(which, r, name)} for which in only}
    if unmet := [which for which, found in asked.items() if not found]:
        raise Error(f"--only {unmet[0]!r} picks no rule; the passes are {', '.join(passes)}")
    return {r: name for r, name in rules.items() if not only or any(r in s for s in asked.values())}


def _prove_with_progress(
    passes: Mapping[str, Sequence["BaseRule"]], chosen: list["BaseRule"], timeout: float | None
) -> list["Result"]:
    from rich.console import Console
    from rich.progress import Progress

    from lanefold.audit.order import prove_in_order
    from lanefold.proof.refinement import TIME_LIMIT

    hidden = not (sys.stderr and sys.stderr.isatty())
    console = Console(stderr=True, quiet=hidden)  # Rich 14.0's disabled bar prints a newline.
    with Progress(console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task("Proving", total=None)
        return prove_in_order(
            passes,
            chosen,
            time_limit=timeout or TIME_LIMIT,
            jobs=None,
            progress=lambda n, total: bar.update(task, completed=n, total=total),
        )


def _report(results: Sequence["Result"], findings: Sequence["Finding"], accepted: int) -> None:
    from lanefold.audit.findings import KINDS

    for result in results:
        if result.verdict == "inexact" and not result.missing:
            typer.echo(f"{result}\n")
    for kind, heading in KINDS.items():
        if texts := [each.text for each in findings if each.kind == kind]:
            typer.echo("\n\n".join([f"== {heading} ({len(texts)}) ==", *texts]) + "\n")
    if accepted:
        typer.echo(f"The baseline accepts {accepted} finding{'s' * (accepted > 1)}.")
    counts = Counter(result.verdict.value for result in results)
    undeclared = sum(result.is_undeclared for result in results)
    notes = {"inexact": f" ({undeclared} undeclared)" if undeclared else ""}
    typer.echo(", ".join(f"{n} {name}{notes.get(name, '')}" for name, n in counts.most_common()))


def _as_json(
    results: Sequence["Result"],
    passes: Mapping["BaseRule", str],
    findings: Sequence["Finding"],
    accepted: set[str],
) -> list[dict[str, object]]:
    of_rule = defaultdict(list)
    for each in findings:
        lines = [other.line for other in each.others]
        of_rule[each.rule].append(
            {"kind": each.kind, "lines": lines, "accepted": each.entry in accepted}
        )
    return [
        {
            "rule": str(result.rule),
            "file": result.rule.file,
            "line": result.rule.line,
            "pass": passes[result.rule],
            "verdict": result.verdict,
            "counterexample": result.counterexample and asdict(result.counterexample),
            "freedoms": [flag.name for flag in result.rule.freedoms],
            "missing": [flag.name for flag in result.missing],
            "reason": result.reason or None,
            "vacuous": result.vacuous,
            "findings": of_rule[result.rule],
        }
        for result in results
    ]

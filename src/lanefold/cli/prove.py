"""`lanefold prove`: a proof or a counterexample for each rule."""

import json
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lanefold.cli.exits import reporting_errors, status_of

if TYPE_CHECKING:
    from lanefold.proof import Result


def _as_json(result: "Result") -> dict[str, object]:
    rule, counterexample = result.rule, result.counterexample
    return {
        "rule": str(rule),
        "file": rule.file,
        "line": rule.line,
        "verdict": result.verdict,
        "counterexample": counterexample and asdict(counterexample),
        "freedoms": [flag.name for flag in rule.freedoms],
        "reason": result.reason or None,
        "vacuous": result.vacuous,
    }


def _prove_with_progress(rules: Path | None) -> list["Result"]:
    from rich.console import Console
    from rich.progress import Progress

    from lanefold import proof

    hidden = not sys.stderr.isatty()
    with Progress(console=Console(stderr=True), transient=True, disable=hidden) as bar:
        task = bar.add_task("Proving", total=None)
        return proof.prove(
            rules, progress=lambda n, total: bar.update(task, completed=n, total=total)
        )


def prove(
    rules: Annotated[
        Path | None,
        typer.Argument(
            metavar="[RULES.py]",
            help="A Python file that builds rule sets; it is run. Without it: the built-in rules.",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a JSON list, and only that.")
    ] = False,
) -> None:
    """Prove rewrite rules, or find inputs on which they are wrong."""
    with reporting_errors():
        results = _prove_with_progress(rules)
    counts = Counter(result.verdict.value for result in results)
    if as_json:
        typer.echo(json.dumps([_as_json(result) for result in results], indent=2))
    else:
        for result in results:
            if result.verdict != "proved" or result.vacuous:
                typer.echo(f"{result}\n")
        typer.echo(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    raise typer.Exit(status_of(counts))

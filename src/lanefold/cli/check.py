"""`lanefold check`: a proof or a counterexample for each pair of LLVM functions."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from lanefold.cli.exits import REFUTED, UNDECIDED, reporting_errors

if TYPE_CHECKING:
    from lanefold.checker import Result


def report(results: Iterable["Result"], *, err: bool = False) -> int:
    """Prints each result that is no proof, as it comes, and then the counts. Gives the status."""
    counts: Counter[str] = Counter()
    for result in results:
        counts[result.verdict.value] += 1
        if result.verdict != "proved":
            typer.echo(f"{result}\n", err=err)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    typer.echo(summary or "nothing was rewritten, so there is nothing to check", err=err)
    return REFUTED if counts["refuted"] else UNDECIDED * (counts["proved"] < counts.total())


def check(
    source: Annotated[
        str, typer.Argument(metavar="A.ll", help="LLVM IR or bitcode; - is standard input.")
    ],
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[B.ll]",
            help="The functions to check against those of the same name in A.ll."
            " Without it: @tgt against @src, and each @tgtN against @srcN.",
        ),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Processor time for each function.")
    ] = 20,
) -> None:
    """Prove that LLVM functions can stand for others, or find inputs on which they cannot."""
    from lanefold.checker import check_modules
    from lanefold.llvm.source import name_of, read_file

    with reporting_errors():
        modules = read_file(source), None if target is None else read_file(target)
        status = report(check_modules(*modules, name_of(source), timeout))
    raise typer.Exit(status)

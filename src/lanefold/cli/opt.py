"""`lanefold opt`: better LLVM IR, or its machine code."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lanefold.cli.exits import REFUTED, reporting_errors, status_of
from lanefold.cli.options import Emit, Options, emit_for
from lanefold.cli.output import write_files
from lanefold.errors import Error
from lanefold.garbage import collected_seldom

if TYPE_CHECKING:
    from lanefold.rewrite.rule import BaseRule


@reporting_errors()
@collected_seldom()
def opt(
    file: Annotated[
        str, typer.Argument(metavar="IN", help="LLVM IR as text or bitcode; - is standard input.")
    ],
    target: Annotated[
        str | None,
        typer.Option(
            metavar="CPU",
            help="One of `lanefold targets`.",
            show_default="the module's own, or else native",
        ),
    ] = None,
    passes: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="Some of algebraic, vector, fixed-point, late and select. They run in that order.",
            show_default="all",
        ),
    ] = None,
    rules: Annotated[
        Path | None,
        typer.Option(metavar="RULES.py", help="More rules. The file is run, and they are proved."),
    ] = None,
    options: Options = None,
    check: Annotated[
        bool, typer.Option("--check", help="Prove each rewritten block against what it was.")
    ] = False,
    stats: Annotated[
        bool, typer.Option("--stats", help="Count the rules that fired, on standard error.")
    ] = False,
    emit: Annotated[
        Emit | None,
        typer.Option(help="What to write.", show_default="llvm, or as OUT's suffix says"),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", show_default="standard output")
    ] = None,
) -> None:
    """Optimize LLVM IR, and write IR, assembly or an object file."""
    from lanefold.llvm import source
    from lanefold.opt.api import Optimized

    emit, name = emit or emit_for(output, Emit.llvm), source.name_of(file)
    output = None if output == Path("-") else output
    if emit is Emit.obj and not output and sys.stdout and sys.stdout.isatty():
        raise Error("an object file is not written to a terminal; name a file with -o")
    data, extra = source.load(file), _proved(rules) if rules else []
    result = Optimized(
        data, name, target, passes, extra, options, machine_code=emit is not Emit.llvm
    )
    for note in result.notes:
        typer.echo(f"{name}: note: {note}", err=True)
    if stats:
        for rule, count in result.outcome.fired.most_common():
            typer.echo(f"{count:7} {rule}", err=True)
        typer.echo(f"{result.outcome.fired.total():7} in all", err=True)
    status = 0
    if check:
        from lanefold.checker import check_regions
        from lanefold.cli.check import report

        status = report(check_regions(result.outcome.regions), err=True)
    if status == REFUTED:
        raise typer.Exit(status)

    is_object = emit is Emit.obj
    code = result.llvm().encode() if emit is Emit.llvm else result.machine_code(as_object=is_object)
    if output:
        write_files({output: code})
    else:
        typer.echo(code, nl=False)
    raise typer.Exit(status)


def _proved(path: Path) -> list["BaseRule"]:
    from lanefold.opt.own_rules import proofs, with_poison

    results = proofs(path)
    if bad := [each for each in results if not each.holds]:
        typer.echo("\n\n".join(map(str, bad)), err=True)
        typer.echo(f"{path}: {len(bad)} of {len(results)} rules not proved; none applied", err=True)
        raise typer.Exit(status_of("refuted" if r.is_undeclared else r.verdict for r in bad))
    return with_poison([each.rule for each in results])

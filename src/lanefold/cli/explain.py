"""`lanefold explain`: what the compiler did to a kernel or an IR file, and what held it back."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lanefold.cli import options
from lanefold.cli.exits import reporting_errors
from lanefold.cli.output import write_files
from lanefold.errors import Error, UnsupportedError
from lanefold.garbage import collected_seldom

if TYPE_CHECKING:
    from lanefold.report.explanation import Explanation


@reporting_errors()
@collected_seldom()
def explain(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="FILE.py:FUNC|IN",
            help="A NumPy function, or LLVM IR as text or bitcode; - is standard input.",
        ),
    ],
    arguments: options.Arguments = None,
    target: options.Target = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT.html",
            help="Write a page with every pass, rule and lane layout.",
            show_default="print the findings",
        ),
    ] = None,
    fastmath: options.Fastmath = False,
    overrides: options.Options = None,
) -> None:
    """Show what keeps code from going faster, what can wrap, and what each pass did."""
    if subject.endswith(".py") or (":" in subject and not Path(subject).exists()):
        explanation = _of_kernel(subject, arguments or [], target, fastmath, overrides)
    elif arguments or fastmath:
        raise Error(f"{subject}: --arg and --fastmath are for a function, given as FILE.py:FUNC")
    else:
        explanation = _of_module(subject, target, overrides)
    if output is None:
        typer.echo(explanation)
    elif output == Path("-"):
        typer.echo(explanation.html.encode())
    else:
        write_files({output: explanation.html.encode()})


def _of_kernel(
    function: str, specs: list[str], target: str | None, fastmath: bool, overrides: list[str] | None
) -> "Explanation":
    import numpy as np

    from lanefold.cli.example import load

    return load(function, specs, np.zeros, target, fastmath, overrides).compiled().explain()


def _of_module(file: str, target: str | None, overrides: list[str] | None) -> "Explanation":
    from lanefold.ir.journal import recording
    from lanefold.llvm import source
    from lanefold.opt.api import Optimized
    from lanefold.report.explanation import Explanation
    from lanefold.report.modules import add_code, module_report

    data, name = source.load(file), source.name_of(file)
    with recording() as journal:
        result = Optimized(data, name, target, options=overrides, machine_code=True)
    report = module_report(journal, name, source.as_text(data, name), result.cpu, result.notes)

    def html() -> str:
        from lanefold.report.page import page

        try:
            assembly = result.machine_code(as_object=False).decode(errors="replace")
        except UnsupportedError as error:  # The passes are still worth seeing.
            assembly = str(error)
        add_code(report, assembly, result.llvm())
        return page(report)

    return Explanation(str(report), html)

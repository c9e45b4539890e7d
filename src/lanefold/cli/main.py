"""The `lanefold` command."""

import io
import sys
from typing import Annotated

import typer

from lanefold import __version__
from lanefold.cli.bench import bench
from lanefold.cli.check import check
from lanefold.cli.compile import compile
from lanefold.cli.explain import explain
from lanefold.cli.generate import generate
from lanefold.cli.opt import opt
from lanefold.cli.prove import prove
from lanefold.cli.targets import targets

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Brackets in the help are array shapes.
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (bench, check, compile, explain, generate, opt, prove, targets):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from lanefold.llvm.codegen import LLVM_VERSION

        typer.echo(f"lanefold {__version__} (LLVM {LLVM_VERSION})")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version, and LLVM's."
        ),
    ] = False,
) -> None:
    """Compile NumPy functions and LLVM IR to SIMD code, with rewrite rules that are proved.

    Exit status: 0 done, 1 refuted, 2 bad input, 3 undecided.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may have letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")

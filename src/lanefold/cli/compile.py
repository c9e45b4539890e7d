"""`lanefold compile`: a NumPy function as assembly, LLVM IR, or an object and its header."""

from pathlib import Path
from typing import Annotated

import typer

from lanefold.cli import options
from lanefold.cli.exits import reporting_errors
from lanefold.cli.options import Emit, emit_for
from lanefold.cli.output import write_files
from lanefold.errors import Error


@reporting_errors()
def compile(
    function: options.Function,
    arguments: options.Arguments = None,
    target: options.Target = None,
    emit: Annotated[
        Emit | None,
        typer.Option(help="What to write.", show_default="asm, or as OUT's suffix says"),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="An object's header goes beside it, with the suffix .h.",
            show_default="standard output, or FUNC.o",
        ),
    ] = None,
    fastmath: options.Fastmath = False,
    overrides: options.Options = None,
) -> None:
    """Compile a function to assembly, LLVM IR or an object file."""
    import numpy as np

    from lanefold.cli.example import load

    emit = emit or emit_for(output, Emit.asm)
    to_terminal = output == Path("-")
    if emit is Emit.obj and output and (to_terminal or output.suffix == ".h" or not output.name):
        raise Error(f"-o {output}: an object needs a file name, with another for its header")

    kernel = load(function, arguments or [], np.zeros, target, fastmath, overrides).compiled()
    if emit is Emit.obj:
        output = output or Path(f"{kernel.name}.o")
        write_files({output: kernel.object, output.with_suffix(".h"): kernel.header.encode()})
        return
    text = kernel.asm if emit is Emit.asm else kernel.llvm
    if output and not to_terminal:
        write_files({output: text.encode()})
    else:
        typer.echo(text, nl=False)

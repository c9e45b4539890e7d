"""`lanefold generate`: rules as a matcher in C."""

from pathlib import Path
from typing import Annotated

import typer

from lanefold.cli.exits import reporting_errors
from lanefold.cli.output import write_files
from lanefold.errors import Error


@reporting_errors()
def generate(
    rules: Annotated[
        Path,
        typer.Argument(
            metavar="RULES.py", help="A Python file of rules, in our syntax or Mesa's; it is run."
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="The host's header goes beside it, with the suffix .h.",
            show_default="standard output",
        ),
    ] = None,
    prefix: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Name each pass's function NAME_PASS.",
            show_default="the rule file's, or none if Mesa's pass has an underscore",
        ),
    ] = None,
) -> None:
    """Write a C99 matcher for another compiler's IR. It does not prove the rules."""
    from lanefold.generate import generate
    from lanefold.generate.output import OPENING
    from lanefold.rules.files import load_passes

    if output == Path("-"):
        output = None
    if output and (output.suffix == ".h" or output.name in ("", "..")):
        raise Error(f"-o {output}: the C needs a file name, with another for its header")
    passes = load_passes(rules)
    source, header, notes = generate(passes, prefix)
    for note in notes:
        typer.echo(note, err=True)
    if not output:
        typer.echo(source, nl=False)
        return
    files = {output: source.encode()}
    if output.suffix:  # Nothing belongs beside /dev/stdout.
        files[output.with_suffix(".h")] = header.encode()
    for path in files:
        if path.exists() and path.samefile(rules):
            raise Error(f"-o {output}: that would overwrite {rules}")
        if path != output and path.is_file() and OPENING.encode() not in path.read_bytes():
            raise Error(f"-o {output}: its header would overwrite {path}, which is not generated")
    write_files(files)

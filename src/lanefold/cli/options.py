"""The options that commands share."""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer


class Emit(StrEnum):
    asm = auto()
    llvm = auto()
    obj = auto()


def emit_for(output: Path | None, default: Emit) -> Emit:
    suffixes = {".s": Emit.asm, ".ll": Emit.llvm, ".o": Emit.obj}
    return suffixes.get(output.suffix if output else "", default)


Function = Annotated[
    str,
    typer.Argument(metavar="FILE.py:FUNC", help="A NumPy function. Its file is run as a module."),
]
Arguments = Annotated[
    list[str] | None,
    typer.Option(
        "--arg",
        metavar="ARG",
        help="One for each argument: an array such as 'u8[1080,1920]', FILE.npy, "
        "or a Python literal such as 3 or 0.5. Any may start with NAME=.",
    ),
]
Target = Annotated[
    str | None,
    typer.Option(
        metavar="CPU",
        help="One of `lanefold targets`. An Arm CPU may name a system, as in apple-m2:ios.",
        show_default="native",
    ),
]
Options = Annotated[
    list[str] | None,
    typer.Option(
        "--option",
        metavar="[no-]NAME",
        help="Set or clear a lowering option of the target, such as lower_fdiv. May be repeated.",
    ),
]
Fastmath = Annotated[
    bool, typer.Option("--fastmath", help="Allow float results to differ from NumPy's.")
]

"""The options that both benchmarks take, and the loading of what they name."""

import argparse
import importlib.util
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from cache import CLANG, HERE

LEAST_WIDTH = 128


class Case(NamedTuple):
    name: str
    function: Callable[..., np.ndarray]
    args: Sequence[Any]


def parser(description: str, size: str | None, least_height: int) -> argparse.ArgumentParser:
    def parse_size(text: str) -> tuple[int, int]:
        height, width = map(int, text.split("x"))
        if height < least_height or width < LEAST_WIDTH or height % 2 or width % 2:
            least = f"{least_height}x{LEAST_WIDTH}"
            raise argparse.ArgumentTypeError(f"must be even, and at least {least}")
        return height, width

    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("kernels", type=Path, nargs="?", default=HERE / "kernels.py", metavar="KERNELS.py")
    add("--only", metavar="a,b", help="run only these kernels")
    add("--size", type=parse_size, default=size, metavar="HxW")
    add("--json", type=Path, metavar="OUT", help="also write every number here")
    return parser


def load_cases(path: Path) -> dict[str, Any]:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.CASES


def chosen_cases(
    parser: argparse.ArgumentParser, options: argparse.Namespace, *, needs_clang: bool = True
) -> list[Case]:
    """The kernels that the options name, each with arguments of the chosen size."""
    if not options.kernels.is_file():
        parser.error(f"no such file: {options.kernels}")
    if needs_clang and not shutil.which(CLANG):
        parser.exit(2, f"{CLANG} is not installed. Install it, or name another clang in $CLANG.\n")

    cases = load_cases(options.kernels)
    names = options.only.split(",") if options.only else list(cases)
    if unknown := [name for name in names if name not in cases]:
        parser.error(f"no such kernel: {', '.join(unknown)}")
    chosen = []
    for name in names:
        function, make_inputs = cases[name]
        chosen.append(Case(name, function, make_inputs(np.random.default_rng(1), *options.size)))
    return chosen


def with_numpy_as(library: ModuleType, function: FunctionType) -> FunctionType:
    """A copy of the function, and of its file's helpers, in which ``np`` is another library."""
    names = {**function.__globals__, "np": library}
    for name, value in names.items():
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            names[name] = FunctionType(value.__code__, names, name, value.__defaults__)
    return names[function.__name__]

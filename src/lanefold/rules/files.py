"""Reads a user's rules: a Python program in our syntax, or in Mesa's."""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType

from lanefold.errors import Error
from lanefold.rewrite.rule import BaseRule, RuleSet
from lanefold.scripts import read_script

_IMPORTS_LANEFOLD = re.compile(r"(?m)^\s*(from|import)\s+lanefold\b")
_MODULE_NAME = "__lanefold_rules__"


def describe_failure(error: BaseException) -> str:
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


@contextmanager
def _running(path: Path) -> Iterator[None]:
    """The file may import its neighbours, but leaves no trace there, nor in our output.

    Its arguments would say where to write and where Mesa is. Both are nowhere.
    """
    before = list(sys.path), sys.argv, sys.dont_write_bytecode
    sys.argv = [str(path), os.devnull, os.devnull]
    sys.path.append(str(path.parent))
    sys.dont_write_bytecode = True
    try:
        with redirect_stdout(sys.stderr):
            yield
    except SyntaxError as error:
        raise Error(f"{error.filename or path}:{error.lineno or 1}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)] or [1]
        raise Error(f"{path}:{lines[-1]}: {describe_failure(error)}") from error
    finally:
        sys.path[:], sys.argv, sys.dont_write_bytecode = before


def load_passes(path: Path) -> Mapping[str, Sequence[BaseRule]]:
    """Runs the file, and returns the rules of each `RuleSet` or `AlgebraicPass`, by its name."""
    text, mesa = read_script(path), None
    with _running(path):
        if _IMPORTS_LANEFOLD.search(text):
            module = sys.modules[_MODULE_NAME] = ModuleType(_MODULE_NAME)  # Dataclasses look there.
            module.__file__, names = str(path), vars(module)
            code = compile(text, str(path), "exec", dont_inherit=True)
        else:
            from lanefold.nir.loader import MesaProgram

            mesa = MesaProgram(text, str(path))
            code, names = mesa.code, mesa.names
        try:
            exec(code, names)
        except SystemExit as ending:
            if ending.code or not mesa:
                raise
    sets = {id(v): (name, v.rules) for name, v in names.items() if isinstance(v, RuleSet)}
    passes = dict(sets.values()) or (mesa.passes() if mesa else {})
    if not any(passes.values()):
        raise Error(
            f"{path}: no rules; write `rule = RuleSet()`, then `rule(a + 0, a)`,"
            " or give a list of Mesa's tuples to `nir_algebraic.AlgebraicPass`"
        )
    return passes


def rules_of(passes: Mapping[str, Sequence[BaseRule]]) -> list[BaseRule]:
    """Each once, though several passes may have it."""
    return list(dict.fromkeys(rule for rules in passes.values() for rule in rules))


def load_rules(path: Path) -> list[BaseRule]:
    return rules_of(load_passes(path))

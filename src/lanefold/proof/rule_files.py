"""Reads a user's rules: a Python program that builds `RuleSet`s at module level."""

import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path

from lanefold.errors import Error
from lanefold.rewrite.rule import Rule, RuleSet


def describe_failure(error: BaseException) -> str:
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def load_rules(path: Path) -> list[Rule]:
    """Runs the file, and returns its rules in the order of their sets."""
    try:
        text = path.read_bytes()
    except OSError as error:
        raise Error(f"{path}: {error.strerror}") from None
    names: dict[str, object] = {"__name__": path.stem, "__file__": str(path)}
    try:
        with redirect_stdout(sys.stderr):  # Our own output may be JSON.
            exec(compile(text, str(path), "exec", dont_inherit=True), names)
    except SyntaxError as error:
        raise Error(f"{error.filename or path}:{error.lineno or 1}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)] or [1]
        raise Error(f"{path}:{lines[-1]}: {describe_failure(error)}") from error
    sets = (value for value in names.values() if isinstance(value, RuleSet))
    rules = list(dict.fromkeys(rule for each in sets for rule in each.rules))
    if not rules:
        raise Error(f"{path}: no rules; write `rule = RuleSet()`, then `rule(a + 0, a)`")
    return rules

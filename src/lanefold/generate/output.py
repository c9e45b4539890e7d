"""Puts a file of C together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple, TypeAlias

from lanefold import __version__
from lanefold.errors import Error, UnsupportedError
from lanefold.generate import from_terms, text
from lanefold.generate.from_mesa import MesaRecipes
from lanefold.generate.recipe import Recipe
from lanefold.generate.tables import Tables
from lanefold.nir.rules import Transform
from lanefold.rewrite.rule import BaseRule, Rule
from lanefold.rules.files import describe_failure

Passes: TypeAlias = Mapping[str, Sequence[BaseRule]]
OPENING = "/* Written by lanefold"


class Generated(NamedTuple):
    """The `source` needs no other file. `notes` name the rules that are left out of it."""

    source: str
    header: str
    notes: list[str]


def _shipped(name: str) -> str:
    return (files(__package__) / "c" / name).read_text("ascii")


class _Translator:
    def __init__(self) -> None:
        self._mesa = MesaRecipes()
        self.notes: dict[str, None] = {}

    def recipes(self, rule: BaseRule) -> list[Recipe]:
        found, failures = [], dict[str, list[str]]()
        if isinstance(rule, Transform):
            try:
                return [self._mesa.recipe(rule.instances())]
            except UnsupportedError as error:
                self.notes[f"{rule.file}:{rule.line}: left out: {error}"] = None
                return []
        assert isinstance(rule, Rule)
        try:
            instances = rule.instances()
        except Error as error:
            raise Error(f"{rule.file}:{rule.line}: {error}") from None
        for instance in instances:
            try:
                found.append(from_terms.recipe(instance))
            except UnsupportedError as error:
                failures.setdefault(str(error), []).append(str(instance))
            except Exception as error:  # Building a rule runs its author's code.
                cause = describe_failure(error)
                raise Error(f"{rule.file}:{rule.line}: at {instance}: {cause}") from error
        for cause, types in failures.items():
            self.notes[f"{rule.file}:{rule.line}: left out at {', '.join(types)}: {cause}"] = None
        return found


def _vocabulary(tables: Tables) -> Iterator[str]:
    opcodes = [op.name for op in tables.opcodes]
    titles = {"Opcodes": opcodes, "Options": tables.options, "Questions": tables.questions}
    for title, names in titles.items():
        if used := sorted(filter(None, names)):
            yield text.comment(f"{title} that these passes use:")
            yield from (text.comment(f"    {name}") for name in used)


def _functions(passes: Passes, prefix: str | None) -> dict[str, str]:
    """The pass of each function. Mesa's passes have names that are meant for C."""
    found: dict[str, str] = {}
    first = next(rule for rules in passes.values() for rule in rules)
    for name in passes:
        is_kept = isinstance(first, Transform) and "_" in name and not prefix
        function = text.identifier(name if is_kept else f"{prefix or Path(first.file).stem}_{name}")
        if (other := found.setdefault(function, name)) != name:
            raise Error(f"{first.file}: the passes {other!r} and {name!r} are both {function} in C")
    return found


def generate(passes: Passes, prefix: str | None = None) -> Generated:
    """A function for each pass."""
    tables, translator = Tables(), _Translator()
    starts = {
        f"size_t {function}(const lanefold_host *host)": tables.add_pass(
            (rule, translator.recipes(rule)) for rule in passes[name]
        )
        for function, name in _functions(passes, prefix).items()
    }
    header = [
        f"{OPENING} {__version__}. Edit the rules, and generate it again. */\n",
        _shipped("interface.h"),
        '#ifdef __cplusplus\nextern "C" {\n#endif\n',
        "/* Each pass tries its rules, in order, on each value that `next` gives, until a\n"
        " * replacement is taken. It returns the number taken, and keeps no state. */",
        *(f"{signature};" for signature in starts),
        "\n#ifdef __cplusplus\n}\n#endif\n",
        *_vocabulary(tables),
        "",
    ]
    source = [
        *header,
        "#include <string.h>\n",
        tables.declarations(),
        _shipped("tables.h"),
        tables.definitions(),
        _shipped("evaluate.c"),
        _shipped("matcher.c"),
        *(f"{each} {{ return lf_pass(host, {start}); }}\n" for each, start in starts.items()),
    ]
    return Generated("\n".join(source), "\n".join(header), list(translator.notes))

"""Puts a file of C together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

from lanefold import __version__
from lanefold.errors import Error, UnsupportedError
from lanefold.generate import from_terms, text
from lanefold.generate.from_mesa import MesaRecipes
from lanefold.generate.recipe import Recipe
from lanefold.generate.tables import Tables
from lanefold.nir.rules import Transform
from lanefold.rewrite.rule import BaseRule, Rule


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
        for instance in rule.instances():
            try:
                found.append(from_terms.recipe(instance))
            except UnsupportedError as error:
                failures.setdefault(str(error), []).append(str(instance))
            except Error as error:
                raise Error(f"{rule.file}:{rule.line}: at {instance}: {error}") from None
        for cause, types in failures.items():
            self.notes[f"{rule.file}:{rule.line}: left out at {', '.join(types)}: {cause}"] = None
        return found


def _vocabulary(tables: Tables) -> Iterator[str]:
    opcodes = [op.name for op in tables.opcodes if op.name]
    titles = {"Opcodes": opcodes, "Options": tables.options, "Questions": tables.questions}
    for title, names in titles.items():
        if names:
            yield text.comment(f"{title} that these passes use:")
            yield from (text.comment(f"    {name}") for name in sorted(names))


def generate(passes: Mapping[str, Sequence[BaseRule]], prefix: str) -> Generated:
    """A function for each pass, with a name that starts with `prefix`."""
    names = text.function_names(passes, prefix)
    tables, translator = Tables(), _Translator()
    starts = {
        f"size_t {names[name]}(const lanefold_host *host)": tables.add_pass(
            (rule, translator.recipes(rule)) for rule in rules
        )
        for name, rules in passes.items()
    }
    header = [
        f"/* Written by lanefold {__version__}. Edit the rules, and generate it again. */\n",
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

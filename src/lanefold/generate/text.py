"""Spells users' text in C, so that it stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable

from lanefold.errors import Error

_LONGEST_LITERAL = 4095  # What C99 promises.
_LONGEST_COMMENT = 400
# Ours, those of C's library and of C++ that have an underscore, and what may be a macro or a type.
_RESERVED = re.compile(
    r"(?i:lf|lanefold|va|posix|pthread|atomic|co|std[cn]?)_\w*|[^a-z]*|\w*_(t|r|s|l|eq|cast|exit)"
    r"|aligned_alloc|static_assert|thread_local|typeof_unqual|math_errhandling|explicit_bzero"
    r"|\w*_unlocked"
)


def string(text: str) -> str:
    """UTF-8. An escaped `?` cannot start a trigraph."""
    data = text.encode(errors="backslashreplace")
    if len(data) > _LONGEST_LITERAL:
        return "(const char[]){" + "".join(f"'\\{byte:o}', " for byte in data) + "0}"
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda found: b"\\%03o" % found[0][0], data)
    return f'"{escaped.decode()}"'


def comment(text: str) -> str:
    """One line of ASCII, which neither opens nor ends a comment and has no trigraph."""
    if len(text) > _LONGEST_COMMENT:
        text = text[:_LONGEST_COMMENT] + "..."
    plain = text.encode("unicode_escape").decode()
    return "/* " + re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", plain) + " */"


def _word(text: str) -> str:
    return "_".join(re.findall(r"[A-Za-z0-9]+", text))


def function_names(passes: Iterable[str], prefix: str) -> dict[str, str]:
    """`PREFIX_PASS`, or the pass's own name if it starts so."""
    prefix = _word(prefix)
    if not prefix[:1].isalpha():
        prefix = f"rules_{prefix}".rstrip("_")
    owners: dict[str, str] = {}
    for each in passes:
        name = _word(each) or "pass"
        if "_" not in name or not f"{name}_".startswith(f"{prefix}_"):
            name = f"{prefix}_{name}"
        if _RESERVED.fullmatch(name):
            name = f"run_{name}_pass"
        if owners.setdefault(name, each) != each:
            raise Error(
                f"the passes {owners[name]!r} and {each!r} are both {name} in C: rename one"
            )
    return {each: name for name, each in owners.items()}

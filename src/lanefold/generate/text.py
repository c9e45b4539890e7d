"""Spells users' text in C, so that it stays text."""

from __future__ import annotations

import re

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


def identifier(text: str) -> str:
    """A function's name. It has an underscore, unlike C's keywords and most of its library."""
    name = "_".join(re.findall(r"[A-Za-z0-9]+", text.encode("ascii", "backslashreplace").decode()))
    is_safe = "_" in name and name[0].isalpha() and not _RESERVED.fullmatch(name)
    return name if is_safe else f"run_{name}_pass"

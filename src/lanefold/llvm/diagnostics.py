"""Turns what LLVM says of a bad module into an error that names the place and the cause."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable

from llvmlite import binding

from lanefold.errors import Error, UnsupportedError
from lanefold.llvm.syntax import Function, Module
from lanefold.llvm.tokens import NAME

_LLVM: int = binding.llvm_version_info[0]
_EXCERPT_WIDTH, _EXCERPT_LINES = 160, 6


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def excerpt(message: str) -> str:
    lines = message.strip().split("\n")[:_EXCERPT_LINES]
    return "\n    ".join(line.strip()[:_EXCERPT_WIDTH] for line in lines)


def syntax_error(message: str, name: str) -> Error:
    found = re.match(r"<string>:(\d+):(\d+): error: (.*)\n?(.*)\n?(.*)", message)
    if not found:
        return Error(f"{name}: {excerpt(message)}")
    line, column, cause, text, caret = found.groups()
    start = max(0, len(caret) - _EXCERPT_WIDTH // 2) if len(text) > _EXCERPT_WIDTH else 0
    shown = "".join(c if c.isprintable() else "?" for c in text[start : start + _EXCERPT_WIDTH])
    return Error(f"{name}:{line}:{column}: {cause}\n    {shown}\n    {caret[start:]}")


def bitcode_error(message: str, name: str) -> Error:
    producer = re.search(r"Producer: 'LLVM ?((\d+)[^']*)'", message)
    if producer and int(producer[2]) > _LLVM:
        return UnsupportedError(
            f"{name}: this bitcode is from LLVM {producer[1]}, which is newer than the LLVM {_LLVM}"
            " that lanefold reads\nText from that compiler (-S -emit-llvm) may still be readable."
        )
    return Error(f"{name}: corrupt bitcode: {excerpt(message)}")


def verifier_error(
    fault: str, module: Module, source: str, name: str, fault_of: Callable[[str], str]
) -> Error:
    """The verifier quotes instructions, but names neither their function nor their line.
    `fault_of` gives what it says of another module's text."""
    cause, *rest = fault.strip().split("\n")
    quoted = [line.strip() for line in rest]
    function = _culprit(module, cause, fault_of)
    named = re.search(rf"@{NAME}|^!\d+", "\n".join(quoted), re.MULTILINE)
    subject = function.name if function else named[0] if named else ""
    line = _line_of(source, subject, quoted if function else []) if subject else None
    place = f"{name}:{line}" if line else name
    within = f"in {function.name}: " if function else ""
    return Error(f"{place}: {within}{excerpt(fault)}")


def _culprit(module: Module, cause: str, fault_of: Callable[[str], str]) -> Function | None:
    """The first function whose body the verifier needs to see to give this cause."""
    defined = [function for function in module.functions if function.blocks]

    def fails_with(count: int) -> bool:
        stubs = {each: f"{each.heading}\nunreachable\n}}" for each in defined[count:]}
        items = (i if isinstance(i, str) else stubs.get(i) or str(i) for i in module.items)
        try:
            return fault_of("\n".join(items)).startswith(cause)
        except RuntimeError:  # A `blockaddress` names a block that is gone.
            return False

    count = bisect.bisect_left(range(len(defined) + 1), True, key=fails_with)
    return defined[count - 1] if 0 < count <= len(defined) else None


def _line_of(source: str, subject: str, instructions: list[str]) -> int | None:
    """Where the source defines `subject`, or the first of these instructions within it."""
    name = re.escape(subject)
    start = re.search(rf"(?m)^[ \t]*(?:(?:define|declare)\b[^@]*{name}\s*\(|{name}\s*=)", source)
    if not start:
        return None
    body = re.split(r"\n\s*define\b", source[start.end() :], maxsplit=1)[0]
    # The user is quoted after what it uses. Metadata and attributes may have been renumbered.
    quoted = [re.split(r"(?<= =) |, !| #\d", each)[0] for each in instructions[:2] if each]
    matches = (re.search(rf"(?m)^[ \t]*({re.escape(each)})", body) for each in reversed(quoted))
    offset = next((start.end() + found.start(1) for found in matches if found), start.start())
    return line_at(source, offset)

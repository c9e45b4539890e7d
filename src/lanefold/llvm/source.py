"""Reads a user's LLVM IR, as text or bitcode, and says where and why it is bad."""

from __future__ import annotations

import bisect
import codecs
import re
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from llvmlite import binding

from lanefold.errors import Error, UnsupportedError
from lanefold.llvm.child import CrashError, in_child
from lanefold.llvm.codegen import data_layout
from lanefold.llvm.syntax import Function, Module

MAX_BYTES = 64 << 20
MAX_LANES = 16384  # LLVM takes seconds over one instruction that is four times as wide.

_LLVM: int = binding.llvm_version_info[0]
_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")  # Bare, and in Apple's wrapper.
_WIDE_VECTOR = re.compile(r'"[^"]*"|;[^\r\n]*|<\s*(?:vscale\s+x\s+)?0*(\d{5,30})\s*x')
_LONG_COUNT = re.compile(r"<\s*(?:vscale\s+x\s+)?\d{5}")  # Far quicker to look for.
_LAYOUT = re.compile(r'("[^"]*"|;[^\r\n]*)|target\s+datalayout\s*=\s*"[^"]*"')
_RAW_BYTE = re.compile(r"\\\\|(\\?)([\0\ud800-\udfff])")
_EXCERPT_WIDTH, _EXCERPT_LINES = 160, 6


def read_file(path: str | Path) -> Module:
    return read(load(path), name_of(path))


def load(path: str | Path) -> bytes:
    """A file's bytes, or enough of them to refuse it. `-` is standard input."""
    if str(path) == "-" and not sys.stdin:
        raise Error("standard input is closed")
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Error(f"{name_of(path)}: {error.strerror}") from None


def name_of(path: str | Path) -> str:
    return "<stdin>" if str(path) == "-" else str(path)


def as_text(data: bytes, name: str) -> str:
    """A module as its author wrote it, or else as LLVM prints its bitcode."""
    return verified(data, name) if data.startswith(_BITCODE) else _text(data)


def read(data: str | bytes, name: str, triple: str = "") -> Module:
    return Module(verified(data, name, triple))


def verified(data: str | bytes, name: str, triple: str = "") -> str:
    """The module, verified and as LLVM prints it. `name` is for errors.

    A `triple` replaces the module's, and its data layout. As in LLVM's tools, a module with a
    triple and no layout has that triple's.
    """
    if not isinstance(data, str | bytes):
        raise Error(f"{name}: expected LLVM IR as str or bytes, not {type(data).__name__}")
    if len(data) > MAX_BYTES:
        raise UnsupportedError(f"{name}: it is over the limit of {MAX_BYTES >> 20} MiB")
    source = data if isinstance(data, bytes) and data.startswith(_BITCODE) else _text(data)
    if isinstance(source, str):
        _limit_lanes(source, name, has_lines=True)
    try:
        printed = in_child(lambda: _printed(source, name, triple))
    except CrashError:
        # Where there is debug info the parser itself verifies, and aborts. Ask again without that.
        try:
            printed = in_child(
                lambda: _printed(source, name, triple, "-disable-auto-upgrade-debug-info")
            )
        except CrashError as error:
            kind = "IR" if isinstance(source, str) else "bitcode, which may be corrupt"
            raise Error(f"{name}: LLVM cannot read this {kind}: {_excerpt(str(error))}") from None
    if isinstance(source, bytes):
        _limit_lanes(printed, name, has_lines=False)
    return printed


def _text(data: str | bytes) -> str:
    """Bytes that llvmlite cannot pass on become escapes, which mean the same to LLVM."""
    if isinstance(data, bytes):
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        data = (
            data.decode("utf-16", "replace") if is_wide else data.decode(errors="surrogateescape")
        )
    if data.isascii() and "\0" not in data:
        return data
    return _RAW_BYTE.sub(
        lambda raw: f"{raw[1] * 2}\\{ord(raw[2]) & 0xFF:02X}" if raw[2] else raw[0],
        data.removeprefix("\ufeff"),
    )


def _limit_lanes(text: str, name: str, *, has_lines: bool) -> None:
    for found in _WIDE_VECTOR.finditer(text) if _LONG_COUNT.search(text) else ():
        if found[1] and int(found[1]) > MAX_LANES:
            place = f"{name}:{_line_at(text, found.start())}" if has_lines else name
            raise UnsupportedError(
                f"{place}: a vector of {found[1]} lanes is over the limit of {MAX_LANES}"
            )


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _printed(source: str | bytes, name: str, triple: str, option: str = "") -> str:
    if option:
        binding.set_option("lanefold", option)
    try:
        parsed = _parse(source, triple)
        text, fault = str(parsed), _fault(parsed)
    except (RuntimeError, UnicodeError) as error:
        message = str(error).split("\n", 1)[-1].rstrip()
        explain = _syntax_error if isinstance(source, str) else _bitcode_error
        raise explain(message, name) from None
    if fault:
        raise _verifier_error(fault, Module(text), source if isinstance(source, str) else "", name)
    return text


def _parse(source: str | bytes, triple: str = "") -> Any:
    parse = binding.parse_assembly if isinstance(source, str) else binding.parse_bitcode
    parsed = parse(source, binding.create_context())
    if parsed.data_layout and not triple:
        return parsed
    triple = triple or parsed.triple
    layout = (triple and data_layout(triple)) or parsed.data_layout
    if isinstance(source, str) and layout != parsed.data_layout:
        # The parser takes unstated alignments from the layout, so it must read the text again.
        rest = _LAYOUT.sub(lambda found: found[1] or "", source)
        parsed = parse(f'target datalayout = "{layout}" {rest}', binding.create_context())
    parsed.triple, parsed.data_layout = triple, layout
    return parsed


def _fault(parsed: Any) -> str:
    try:
        parsed.verify()
    except RuntimeError as error:
        return str(error)
    return ""


def _excerpt(message: str) -> str:
    lines = message.strip().split("\n")[:_EXCERPT_LINES]
    return "\n    ".join(line.strip()[:_EXCERPT_WIDTH] for line in lines)


def _syntax_error(message: str, name: str) -> Error:
    found = re.match(r"<string>:(\d+):(\d+): error: (.*)\n?(.*)\n?(.*)", message)
    if not found:
        return Error(f"{name}: {_excerpt(message)}")
    line, column, cause, text, caret = found.groups()
    start = max(0, len(caret) - _EXCERPT_WIDTH // 2) if len(text) > _EXCERPT_WIDTH else 0
    shown = "".join(c if c.isprintable() else "?" for c in text[start : start + _EXCERPT_WIDTH])
    return Error(f"{name}:{line}:{column}: {cause}\n    {shown}\n    {caret[start:]}")


def _bitcode_error(message: str, name: str) -> Error:
    producer = re.search(r"Producer: 'LLVM ?((\d+)[^']*)'", message)
    if producer and int(producer[2]) > _LLVM:
        return UnsupportedError(
            f"{name}: this bitcode is from LLVM {producer[1]}, which is newer than the LLVM {_LLVM}"
            " that lanefold reads\nText from that compiler (-S -emit-llvm) may still be readable."
        )
    return Error(f"{name}: corrupt bitcode: {_excerpt(message)}")


def _verifier_error(fault: str, module: Module, source: str, name: str) -> Error:
    """The verifier quotes instructions, but names neither their function nor their line."""
    cause, *rest = fault.strip().split("\n")
    quoted = [line.strip() for line in rest]
    function = _culprit(module, cause)
    named = re.search(r'@(?:[-\w$.]+|"[^"]*")|^!\d+', "\n".join(quoted), re.MULTILINE)
    subject = function.name if function else named[0] if named else ""
    line = _line_of(source, subject, quoted if function else []) if subject else None
    place = f"{name}:{line}" if line else name
    within = f"in {function.name}: " if function else ""
    return Error(f"{place}: {within}{_excerpt(fault)}")


def _culprit(module: Module, cause: str) -> Function | None:
    """The first function whose body the verifier needs to see to give this cause."""
    defined = [function for function in module.functions if function.blocks]

    def fails_with(count: int) -> bool:
        stubs = {each: f"{each.heading}\nunreachable\n}}" for each in defined[count:]}
        items = (i if isinstance(i, str) else stubs.get(i) or str(i) for i in module.items)
        try:
            return _fault(_parse("\n".join(items))).startswith(cause)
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
    return _line_at(source, offset)

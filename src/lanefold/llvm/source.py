"""Reads a user's LLVM IR, as text or bitcode, and verifies it."""

from __future__ import annotations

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
from lanefold.llvm.diagnostics import bitcode_error, excerpt, line_at, syntax_error, verifier_error
from lanefold.llvm.syntax import Module

MAX_BYTES = 64 << 20
MAX_LANES = 16384  # LLVM takes seconds over one instruction that is four times as wide.

_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")  # Bare, and in Apple's wrapper.
_WIDE_VECTOR = re.compile(r'"[^"]*"|;[^\r\n]*|<\s*(?:vscale\s+x\s+)?0*(\d{5,30})\s*x')
_LONG_COUNT = re.compile(r"<\s*(?:vscale\s+x\s+)?\d{5}")  # Far quicker to look for.
_LAYOUT = re.compile(r'("[^"]*"|;[^\r\n]*)|target\s+datalayout\s*=\s*"[^"]*"')
_RAW_BYTE = re.compile(r"\\\\|(\\?)([\0\ud800-\udfff])")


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
            raise Error(f"{name}: LLVM cannot read this {kind}: {excerpt(str(error))}") from None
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
            place = f"{name}:{line_at(text, found.start())}" if has_lines else name
            raise UnsupportedError(
                f"{place}: a vector of {found[1]} lanes is over the limit of {MAX_LANES}"
            )


def _printed(source: str | bytes, name: str, triple: str, option: str = "") -> str:
    if option:
        binding.set_option("lanefold", option)
    try:
        parsed = _parse(source, triple)
        text, fault = str(parsed), _fault(parsed)
    except (RuntimeError, UnicodeError) as error:
        message = str(error).split("\n", 1)[-1].rstrip()
        explain = syntax_error if isinstance(source, str) else bitcode_error
        raise explain(message, name) from None
    if fault:
        own = source if isinstance(source, str) else ""
        raise verifier_error(fault, Module(text), own, name, lambda other: _fault(_parse(other)))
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

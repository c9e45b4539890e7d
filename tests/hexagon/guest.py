"""Links a Hexagon object with a small harness and nothing else, and runs it under QEMU."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from lanefold import targets
from lanefold.llvm import codegen

PAGE = 1 << 16  # QEMU's, for Hexagon.

# `make test` may have unpacked the tools beside the interpreter.
_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])


def _find(*names):
    return next(filter(None, (shutil.which(name, path=_PATH) for name in names)), None)


LINKER, QEMU = _find("ld.lld-22", "ld.lld"), _find("qemu-hexagon", "qemu-hexagon-static")
_MISSING = " and ".join(n for n, path in (("ld.lld", LINKER), ("qemu-hexagon", QEMU)) if not path)

needs_tools = pytest.mark.skipif(
    bool(_MISSING) and not os.environ.get("CI"), reason=f"{_MISSING} could not be found"
)

_HARNESS = """
target triple = "hexagon-unknown-linux-musl"
@memory = global [{size} x i8] zeroinitializer, align {page}

; r6 = r3; trap0(#1); jumpr r31. llvmlite cannot assemble for Hexagon.
@system_call = constant [3 x i32] [i32 u0x7063C006, i32 u0x5400C004, i32 u0x529FC000],
    section ".text.system_call", align 4

define void @transfer(i32 %call, i32 %file) {{
entry:
  br label %more
more:
  %done = phi i32 [0, %entry], [%total, %more]
  %place = getelementptr i8, ptr @memory, i32 %done
  %left = sub i32 {size}, %done
  %count = call i32 @system_call(i32 %file, ptr %place, i32 %left, i32 %call)
  %total = add i32 %done, %count
  %again = icmp sgt i32 %count, 0
  br i1 %again, label %more, label %end
end:
  ret void
}}

define void @protect(i32 %offset, i32 %access) {{
  %page = getelementptr i8, ptr @memory, i32 %offset
  call i32 @system_call(ptr %page, i32 {page}, i32 %access, i32 226)
  ret void
}}

declare void @{symbol}(ptr)

define void @_start() {{
  call void @transfer(i32 63, i32 0)
  {forbid}
  call void @{symbol}(ptr @memory)
  {allow}
  call void @transfer(i32 64, i32 1)
  call i32 @system_call(i32 0, i32 0, i32 0, i32 93)
  unreachable
}}
"""


class GuestError(Exception):
    """Linking failed, or the program did."""


def _output(*command, stdin=b""):
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=120)
    if done.returncode:
        cause = signal.strsignal(-done.returncode) if done.returncode < 0 else done.returncode
        raise GuestError(f"{command[0]}: {cause}\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def run(object, symbol, memory, *, libraries=(), guards=()):
    """The memory after `void symbol(ptr memory)`. It starts on a page, and any access to the pages
    at the offsets `guards` is an error. `libraries` are more objects to link."""
    if _MISSING:
        raise GuestError(f"{_MISSING} could not be found")
    forbid, allow = (
        "\n".join(f"call void @protect(i32 {offset}, i32 {access})" for offset in guards)
        for access in (0, 3)
    )
    text = _HARNESS.format(size=len(memory), page=PAGE, symbol=symbol, forbid=forbid, allow=allow)
    harness = codegen.object_code(text, targets.cpu("hexagon-v60"))
    with tempfile.TemporaryDirectory() as folder:
        paths, program = [], Path(folder, "program")
        for number, code in enumerate([harness, object, *libraries]):
            paths.append(Path(folder, f"{number}.o"))
            paths[-1].write_bytes(code)
        _output(LINKER, "-static", "--threads=1", *paths, "-o", program)
        after = _output(QEMU, program, stdin=bytes(memory))
    assert len(after) == len(memory)
    return after

"""Links a Hexagon or AArch64 object with only a small harness, and runs it under QEMU."""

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

ARM_TARGETS = "cortex-a53", "neoverse-n1", "neoverse-v1"  # One for each set of instructions.
PAGE = 1 << 16  # QEMU's for Hexagon, and the largest that AArch64 has.

# `make test` may have unpacked the tools beside the interpreter.
_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])


def find(*names):
    return next(filter(None, (shutil.which(name, path=_PATH) for name in names)), None)


_TOOLS = {
    "ld.lld": find("ld.lld-22", "ld.lld"),
    **{name: find(name, f"{name}-static") for name in ("qemu-hexagon", "qemu-aarch64")},
}
_MISSING = " and ".join(name for name, path in _TOOLS.items() if not path)

needs_tools = pytest.mark.skipif(
    bool(_MISSING) and not os.environ.get("CI"), reason=f"{_MISSING} could not be found"
)

# Machine code that makes the system call whose number is its fourth argument. Both architectures
# number them alike, and llvmlite can assemble for neither.
_SYSTEM_CALLS = {
    "hexagon": (0x7063C006, 0x5400C004, 0x529FC000),  # r6 = r3; trap0(#1); jumpr r31
    "aarch64": (0xAA0303E8, 0xD4000001, 0xD65F03C0),  # mov x8, x3; svc #0; ret
}
_MODELS = "cortex-a53", "neoverse-n1"  # Of QEMU's. They refuse the instructions of later CPUs.

_HARNESS = """
@memory = global [{size} x i8] zeroinitializer, align {page}
@system_call = constant [3 x i32] [{code}], section ".text.system_call", align 4

define void @transfer({word} %call, {word} %file) {{
entry:
  br label %more
more:
  %done = phi {word} [0, %entry], [%total, %more]
  %place = getelementptr i8, ptr @memory, {word} %done
  %left = sub {word} {size}, %done
  %count = call {word} @system_call({word} %file, ptr %place, {word} %left, {word} %call)
  %total = add {word} %done, %count
  %again = icmp sgt {word} %count, 0
  br i1 %again, label %more, label %end
end:
  ret void
}}

define void @protect({word} %offset, {word} %access) {{
  %page = getelementptr i8, ptr @memory, {word} %offset
  call {word} @system_call(ptr %page, {word} {page}, {word} %access, {word} 226)
  ret void
}}

declare void @{symbol}(ptr)

define void @_start() {{
  call void @transfer({word} 63, {word} 0)
  {forbid}
  call void @{symbol}(ptr @memory)
  {allow}
  call void @transfer({word} 64, {word} 1)
  call {word} @system_call({word} 0, {word} 0, {word} 0, {word} 93)
  unreachable
}}
"""


class GuestError(Exception):
    """Linking failed, or the program did."""


def output(*command, stdin=b""):
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=120)
    if done.returncode:
        cause = signal.strsignal(-done.returncode) if done.returncode < 0 else done.returncode
        raise GuestError(f"{command[0]}: {cause}\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def _harness(cpu, symbol, size, guards):
    module = codegen.new_module(cpu)
    word = module.word
    forbid, allow = (
        "\n".join(f"call void @protect({word} {offset}, {word} {access})" for offset in guards)
        for access in (0, 3)
    )
    code = ", ".join(f"i32 u{each:#x}" for each in _SYSTEM_CALLS[cpu.architecture])
    module.declare(
        _HARNESS.format(
            word=word, size=size, page=PAGE, code=code, symbol=symbol, forbid=forbid, allow=allow
        )
    )
    return codegen.object_code(module, cpu)


def _emulator(cpu, model):
    if model is None and cpu.architecture == "aarch64":
        fitting = (each for each in _MODELS if cpu.features <= targets.cpu(each).features)
        model = next(fitting, "max")
    return [_TOOLS[f"qemu-{cpu.architecture}"], *(["-cpu", model] if model else [])]


def run(target, object, symbol, memory, *, libraries=(), guards=(), model=None):
    """The memory after `void symbol(ptr memory)`. It starts on a page, and any access to the pages
    at the offsets `guards` is an error. `libraries` are more objects to link. `model` is QEMU's
    `-cpu`: by default, the oldest that has the target's features."""
    if _MISSING:
        raise GuestError(f"{_MISSING} could not be found")
    cpu = targets.cpu(target)
    harness = _harness(cpu, symbol, len(memory), guards)
    with tempfile.TemporaryDirectory() as folder:
        paths, program = [], Path(folder, "program")
        for number, code in enumerate([harness, object, *libraries]):
            paths.append(Path(folder, f"{number}.o"))
            paths[-1].write_bytes(code)
        output(_TOOLS["ld.lld"], "-static", "--threads=1", *paths, "-o", program)
        after = output(*_emulator(cpu, model), program, stdin=bytes(memory))
    assert len(after) == len(memory)
    return after

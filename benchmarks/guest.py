"""Links objects with the harness, runs them under QEMU and counts what they execute."""

import functools
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import c_peer
from cache import CLANG, HERE, cached
from machines import Machine
from memory import Memory

LINKER = os.environ.get("LLD", "ld.lld-22")
MCA = os.environ.get("LLVM_MCA", "llvm-mca-22")
OBJDUMP = os.environ.get("LLVM_OBJDUMP", "llvm-objdump-22")
RUN_SECONDS = 20
# The counted code lies below the harness's, and within reach of its call.
HARNESS_ADDRESS, DATA_ADDRESS = 0x400000, 0x500000


def run(*command: str | Path, stdin: bytes = b"", seconds: int = 120) -> tuple[bytes, str]:
    """The standard output and standard error of a command that must succeed."""
    tool = str(command[0])
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"{tool} did not finish in {seconds} s") from None
    messages = done.stderr.decode(errors="replace")
    if done.returncode:
        reason = signal.strsignal(-done.returncode) if done.returncode < 0 else messages
        raise RuntimeError(f"{tool}: {reason}")
    return done.stdout, messages


def compile_c(machine: Machine, text: str, path: Path, *flags: str) -> None:
    common = (*machine.clang, *c_peer.FLAGS, "-ffreestanding", "-fno-pic", "-ffunction-sections")
    run(CLANG, *common, *flags, "-c", "-x", "c", "-", "-o", path, stdin=text.encode())


def c_object(machine: Machine, text: str) -> Path:
    key = repr((machine, c_peer.FLAGS, text))
    return cached(key, machine.name, lambda f: compile_c(machine, text, f / "c.o")) / "c.o"


@functools.cache
def qemu_version(machine: Machine) -> bytes:
    return run(machine.qemu[0], "--version")[0]


@functools.cache
def counter() -> Path:
    text = f"#define HARNESS {HARNESS_ADDRESS}\n" + (HERE / "counter.c").read_text()

    def build(folder: Path) -> None:
        flags = "-O2", "-shared", "-fPIC", "-x", "c"
        run(CLANG, *flags, "-", "-o", folder / "counter.so", stdin=text.encode())

    return cached(text, "native", build) / "counter.so"


def link(machine: Machine, objects: Sequence[Path], call: str, folder: Path) -> Path:
    harness, executable = folder / "harness.o", folder / "guest"
    (folder / "call.h").write_text(call)
    compile_c(machine, (HERE / "harness.c").read_text(), harness, f"-I{folder}")
    (folder / "layout.ld").write_text(
        "SECTIONS { . = 0x10000; .text : { *(.text*) }"
        f" . = {HARNESS_ADDRESS}; .harness : {{ *(.harness) }}"
        f" . = {DATA_ADDRESS}; .data : {{ *(.rodata* .data*) }} }}"
    )
    flags = "-static", "--gc-sections", "-T", folder / "layout.ld"
    run(LINKER, *flags, harness, *objects, "-o", executable)
    return executable


def count(machine: Machine, objects: Sequence[Path], call: str, memory: Memory) -> int:
    """What one call executes, from its entry to its return. Raises unless it is correct."""
    with tempfile.TemporaryDirectory() as folder:
        executable = link(machine, objects, call, Path(folder))
        command = *machine.qemu, "-plugin", counter(), executable
        output, messages = run(*command, stdin=bytes(memory.before), seconds=RUN_SECONDS)
        if code := int.from_bytes(output[-4:], "little", signed=True):
            raise RuntimeError(f"returns {code}")
        memory.check(bytearray(output[:-4]))
        return cycles(machine, executable, memory) if machine.model else int(messages.split()[-1])


def cycles(machine: Machine, executable: Path, memory: Memory) -> int:
    """llvm-mca's estimate for the very instructions that the call executes, in their order."""
    listing, _ = run(OBJDUMP, "-d", "--no-show-raw-insn", "--mattr=+all", "-j.text", executable)
    instructions = {}
    for address, text in re.findall(r"(?m)^ *([0-9a-f]+): +\t(.*)$", listing.decode()):
        # It cannot follow a jump, and charges a hundred cycles for a call.
        text = re.sub(r"0x[0-9a-f]+ <.*", ".", text)
        instructions[int(address, 16)] = re.sub(r"^bl(r?)\t", r"b\1\t", text)
    tracing = *machine.qemu, "-singlestep", "-d", "exec,nochain", executable
    _, trace = run(*tracing, stdin=bytes(memory.before))
    addresses = (int(each, 16) for each in re.findall(r"\[[0-9a-f]+/([0-9a-f]+)/", trace))
    source = "\n".join(instructions[each] for each in addresses if each < HARNESS_ADDRESS)
    flags = "-mtriple=aarch64", f"-mcpu={machine.model}", "-iterations=1", "-all-views=false"
    report, _ = run(MCA, *flags, "-summary-view", stdin=source.encode())
    return int(re.search(rb"Total Cycles: +(\d+)", report)[1])

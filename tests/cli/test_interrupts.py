"""Ctrl-C ends each command quietly, and nothing outlives one, however it ends.

Each is interrupted at work that would take far longer than `GUARD`, which is there against hangs.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from lanefold.cli.output import write_files
from lanefold.llvm.child import in_child
from lanefold.processes import cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

GUARD = 60
WAITING = r"""
import sys, time
sys.stderr.write("working\n")
time.sleep(1000)
"""
FILES = {
    "hard.py": """
import sys
from lanefold.ir.types import u64
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b
rule = RuleSet()
for n in range(32):
    rule((a | b) * (a & b) + (a & ~b) * (~a & b) + n, a * b + n, types=[u64])
""",
    # Bitwuzla takes minutes to lay out these multipliers, and asks nobody meanwhile.
    "hard.ll": """
define i1024 @src(i1024 %a, i1024 %b) {
  %o = or i1024 %a, %b
  %n = and i1024 %a, %b
  %x = xor i1024 %o, %b
  %y = xor i1024 %o, %a
  %p = mul i1024 %o, %n
  %q = mul i1024 %x, %y
  %r = add i1024 %p, %q
  ret i1024 %r
}
define i1024 @tgt(i1024 %a, i1024 %b) {
  %r = mul i1024 %a, %b
  ret i1024 %r
}""",
    "wide.ll": """
define <16384 x i128> @f(<16384 x i128> %a, <16384 x i128> %b) {
  %r = mul <16384 x i128> %a, %b
  ret <16384 x i128> %r
}""",
    "waiting.py": WAITING,
    "swallowing.py": f"""
while True:
    try:
        exec({WAITING!r})
    except BaseException:
        pass
""",
}


def family(pid):
    """The process and its descendants, with the processor time of each."""
    found = {}
    with suppress(FileNotFoundError, ProcessLookupError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        if fields[0] != "Z":
            found[pid] = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            found |= family(int(child))
    return found


def wait_until(is_so):
    end = time.monotonic() + GUARD
    while not is_so():
        assert time.monotonic() < end
        time.sleep(0.02)


def busy(depth, seconds):
    """Waits until a process that many after the first has worked for so long."""

    def is_busy(process):
        assert process.poll() is None, process.stderr.read()
        return any(each > seconds for each in [*family(process.pid).values()][depth:])

    return lambda process: wait_until(lambda: is_busy(process))


def announced(process):
    assert process.stderr.readline() == b"working\n"


def to_group(process):
    os.killpg(process.pid, signal.SIGINT)
    return 130


def to_parent(process):
    process.send_signal(signal.SIGINT)
    return 130


def kill(process):
    process.kill()
    return -signal.SIGKILL


def terminate(process):
    process.terminate()
    return -signal.SIGTERM


PROVE = "prove hard.py --timeout 1000", busy(1 + (cores() > 1), 0.6)
OPT = "opt wide.ll --passes late --target x86-64 -o out.o", busy(2, 0.2)
CASES = [
    (*PROVE, to_group),
    (*PROVE, kill),
    (*OPT, to_group),
    (*OPT, to_parent),
    (*OPT, kill),
    ("check hard.ll --timeout 1000", busy(1, 1.2), to_parent),
    ("check hard.ll", busy(1, 0.05), to_group),  # Among the imports.
    ("compile waiting.py:f -o out.o", announced, to_group),
    ("compile waiting.py:f -o out.o", announced, terminate),
    ("bench waiting.py:f", announced, to_parent),
    ("generate waiting.py -o out.c", announced, to_group),
]


@pytest.mark.parametrize(("command", "wait", "stop"), CASES)
def test_a_command_stops_and_leaves_nothing(command, wait, stop, tmp_path):
    assert stopped(command, wait, stop, tmp_path) == b""


def test_a_file_cannot_swallow_the_interrupt(tmp_path):
    said = stopped("generate swallowing.py -o out.c", announced, to_parent, tmp_path)
    assert not said.replace(b"working\n", b"")


def stopped(command, wait, stop, folder):
    """What it says after it is stopped."""
    for name, text in FILES.items():
        (folder / name).write_text(text)
    with subprocess.Popen(
        [sys.executable, "-B", "-m", "lanefold", *command.split()],
        cwd=folder,
        env={**os.environ, "TMPDIR": str(folder)},
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            wait(process)
            members = family(process.pid)
            assert stop(process) == process.wait(GUARD)
            wait_until(lambda: not any(map(family, members)))
        finally:
            process.kill()
        assert {each.name for each in folder.iterdir()} == set(FILES)
        return process.stderr.read()


def test_an_interrupt_during_a_fork_leaves_no_child(monkeypatch):
    fork, children = os.fork, []

    def interrupted_fork():
        children.append(fork())
        signal.raise_signal(signal.SIGINT)
        return children[0]

    monkeypatch.setattr(os, "fork", interrupted_fork)
    with pytest.raises(KeyboardInterrupt):
        in_child(lambda: time.sleep(1000))
    assert not Path(f"/proc/{children[0]}").exists()


def test_an_object_and_its_header_are_replaced_together(tmp_path, monkeypatch):
    replace = Path.replace

    def interrupted_replace(*args):
        replace(*args)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Path, "replace", interrupted_replace)
    with pytest.raises(KeyboardInterrupt):
        write_files({tmp_path / "f.o": b"code", tmp_path / "f.h": b"header"})
    assert {each.name for each in tmp_path.iterdir()} == {"f.o", "f.h"}

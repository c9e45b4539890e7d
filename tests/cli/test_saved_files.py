"""Files as people save and name them, and the locales and pipes that they run commands in."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lanefold.cli.main import app

KERNEL = 'def f(x):\n    # Größe\n    return x + ord("é")\n'
RULES = """\
from lanefold.ir.terms import Variable
from lanefold.ir.types import u8
from lanefold.rewrite.rule import RuleSet

a, rule = Variable("a"), RuleSet(types=[u8])
for n in [ord("é")]:
    rule(a + n - 233, a)
"""
MESA = 'for n in [ord("é")]:\n    rules = [(("iadd", "a@8", n - 233), "a")]\n'
PAIR = "define i8 @src() { ; é\nret i8 0\n}\ndefine i8 @tgt() {\nret i8 0\n}\n"
COMPILE = "compile", "--emit", "llvm", "--target", "x86-64-v3", "--arg", "u16[64]"
# A file's text, a command that reads it, and what that says if it read the "é".
READERS = {
    "kernel": (KERNEL, (*COMPILE, "in.py:f"), "i16 233"),
    "rules": (RULES, ("prove", "in.py"), "1 proved"),
    "Mesa's rules": (MESA, ("prove", "in.py"), "1 proved"),
}
WAYS = {
    "Notepad": lambda text: text.replace("\n", "\r\n").rstrip().encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "Latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    "tabs and pages": lambda text: f"\f\n{text}".replace("    ", "\t").encode(),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])


def run(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False)


def in_a_process(*words, stdout=subprocess.PIPE, **environment):
    return subprocess.run(
        [sys.executable, "-m", "lanefold", *words],
        stdout=stdout,
        stderr=subprocess.PIPE,
        env=os.environ | environment,
    )


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("reader", READERS)
def test_what_python_reads(reader, way):
    text, words, expected = READERS[reader]
    Path("in.py").write_bytes(WAYS[way](text))
    assert expected in run(*words).stdout


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("reader", READERS)
def test_what_python_does_not_read(reader, encoding):
    text, words, _ = READERS[reader]
    Path("in.py").write_text(text, encoding)
    result = run(*words)
    assert result.exit_code == 2
    assert result.stderr.startswith("in.py: it is neither UTF-8 nor")


def test_a_comment_ends_at_a_carriage_return():
    Path("in.ll").write_bytes(
        f"{PAIR}@g = external global <99999 x i8>".replace("\n", "\r").encode()
    )
    assert "over the limit" in run("check", "in.ll").stderr


def test_names_beyond_ascii():
    folder = Path("C:\\Größe 图")
    folder.mkdir()
    (folder / "kernel_neighbour.py").write_text("GAIN = 3")
    (folder / "my kérnels.py").write_text(
        "from kernel_neighbour import GAIN\n"
        "def 模糊(图): return 图 * GAIN\n"
        "def 锐化(图): return 图 + GAIN\n"
        "def \N{MICRO SIGN}(é): return é\n"
        "assert __name__ != '__main__'",
        "utf-8",
    )
    for name, argument, symbol in [
        ("模糊", "图", "_u6a21_u7cca"),
        ("锐化", "图", "_u9510_u5316"),
        ("\N{MICRO SIGN}", "e\N{COMBINING ACUTE ACCENT}", "_u03bc"),
    ]:
        words = f"{folder}/my kérnels.py:{name}", "--arg", f"{argument}=u8[64]"
        assert run("compile", *words, "-o", f"{folder}/é.o").exit_code == 0
        assert f"int {symbol}(" in (folder / "é.h").read_text("ascii")
        assert f"{symbol}\0".encode() in (folder / "é.o").read_bytes()


def test_passes_with_names_beyond_ascii():
    more = "".join(f"{name} = RuleSet(types=[u8])\n{name}(a * 1, a)\n" for name in "甲乙")
    Path("règles.py").write_text(RULES + more, "utf-8")
    source = run("generate", "règles.py").stdout
    assert source.isascii()
    assert all(f"r_xe8gles_{name}(" in source for name in ("rule", "u7532", "u4e59"))


def test_a_rule_file_is_a_module():
    Path("in.py").write_text(
        "from __future__ import annotations\nimport dataclasses\n"
        f"@dataclasses.dataclass\nclass Row:\n    size: int\n{RULES}"
        "assert __name__ != '__main__'",
        "utf-8",
    )
    assert run("prove", "in.py").stdout == "1 proved\n"


def test_letters_that_the_locale_lacks():
    Path("in.py").write_text(RULES.replace('"a"', '"图"').replace("233", "1"), "utf-8")
    done = in_a_process("prove", "in.py", PYTHONIOENCODING="latin-1")
    assert (done.returncode, done.stderr) == (1, b"")
    assert b"\\u56fe = " in done.stdout


def test_a_closed_pipe_is_no_refutation():
    Path("in.ll").write_text(PAIR, "utf-8")
    reader, writer = os.pipe()
    os.close(reader)
    done = in_a_process("check", "in.ll", stdout=writer, PYTHONUNBUFFERED="")
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_no_refutation():
    with Path("/dev/full").open("wb") as full:
        done = in_a_process("targets", stdout=full, PYTHONUNBUFFERED="", LC_ALL="C")
    assert (done.returncode, done.stderr) == (2, b"cannot write: No space left on device\n")

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import lanefold
from lanefold.cli.main import app

SOURCE = """\
import numpy as np

print("loading")

def scale(x, gain, bias=0):
    return x * gain + bias

def lookup(x, table):
    return table[x]

def ranked(x):
    return np.unique(x)
"""
SCALE = "k.py:scale", "--arg", "u8[40,100]", "--arg", "3"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("k.py").write_text(SOURCE)
    Path("broken.py").write_text("x = 1\nraise RuntimeError('no luck')\n")
    Path("syntax.py").write_text("def f(:\n")
    Path("text.npy").write_text("not an array")


def run(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False)


def test_version():
    assert run("--version").stdout.startswith(f"lanefold {lanefold.__version__} (LLVM 22.")


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "lanefold", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(
        name in done.stdout for name in ("bench", "check", "compile", "opt", "prove", "targets")
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "lanefold.cli.main" in loaded
    assert not loaded & {"bitwuzla", "llvmlite", "numpy", "lanefold.targets"}


def test_targets():
    rows = {line.split()[0]: line.split()[1:] for line in run("targets").stdout.splitlines()}
    assert rows["native"][0] == "yes"
    assert rows["x86-64-v3"][-2:] == ["sse2", "avx2"]
    assert rows["cortex-a53"][1:3] == ["opt", "compile"]
    assert rows["hexagon-v66"] == ["no", "opt", "compile", "hvx-length128b"]


def test_bench():
    np.save("x.npy", np.arange(4000, dtype=np.int16).reshape(40, 100))
    result = run("bench", "k.py:scale", "--arg", "x.npy", "--arg", "bias=1", "--arg", "gain=0.5")
    assert result.exit_code == 0
    assert "exact" in result.stdout
    assert "speed-up" in result.stdout


def test_bench_reports_different_bits(monkeypatch):
    monkeypatch.setattr(lanefold, "jit", lambda f, **options: lambda *args: f(*args) ^ 1)
    result = run("bench", *SCALE)
    assert result.exit_code == 1
    assert "DIFFERS: element [0, 0]" in result.stdout
    assert "speed-up" not in result.stdout


def test_compile_prints_only_the_code():
    assembly = run("compile", *SCALE, "--target", "x86-64-v3").stdout
    assert "scale:" in assembly
    assert "ymm" in assembly
    assert "loading" not in assembly
    assert run("compile", *SCALE, "--emit", "llvm").stdout.startswith("target triple")


@pytest.mark.parametrize(
    ("words", "files"),
    [
        (("--emit", "obj"), {"scale.o", "scale.h"}),
        (("--emit", "obj", "-o", "fast"), {"fast", "fast.h"}),
        (("-o", "fast.o"), {"fast.o", "fast.h"}),
        (("-o", "fast.s"), {"fast.s"}),
        (("-o", os.devnull), set()),
    ],
)
def test_compile_writes_files(words, files):
    before = set(Path().iterdir())
    assert run("compile", *SCALE, *words).exit_code == 0
    assert {path.name for path in set(Path().iterdir()) - before} == files
    assert all(b"scale" in Path(name).read_bytes() for name in files)


def test_a_failed_write_replaces_nothing():
    Path("fast.o").write_text("old")
    Path("fast.h").mkdir()
    before = set(Path().iterdir())
    result = run("compile", *SCALE, "-o", "fast.o")
    assert result.exit_code == 2
    assert "cannot write fast.h" in result.stderr
    assert Path("fast.o").read_text() == "old"
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("command", ["bench", "compile"])
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("k.py", "expected FILE.py:FUNC"),
        ("none.py:f", "none.py: No such file"),
        ("k.py:scal", "it defines scale, lookup, ranked"),
        ("broken.py:f", "broken.py:2: RuntimeError: no luck"),
        ("syntax.py:f", "SyntaxError"),
        ("k.py:scale --arg u8[9]", "missing a required argument: 'gain'\nGive one --arg"),
        ("k.py:scale --arg u8[9] --arg u8[8]", "k.py:6: ValueError: operands could not"),
        ("k.py:scale --arg u7[9]", "the dtype must be one of u8"),
        ("k.py:scale --arg u8[9x9]", "extents must be whole numbers"),
        ("k.py:scale --arg u8[99999999999,99999999999]", "--arg 'u8[999"),
        ("k.py:scale --arg what", "--arg 'what': expected an array"),
        ("k.py:scale --arg none.npy", "No such file"),
        ("k.py:scale --arg text.npy", "--arg 'text.npy'"),
        ("k.py:scale --arg x=1 --arg x=2", "given twice"),
        ("k.py:scale --arg u8[9] --arg 1 --target haswel", "Did you mean haswell"),
        ("k.py:ranked --arg u8[99]", "k.py:12: np.unique"),
    ],
)
def test_bad_input(command, words, message):
    result = run(command, *words.split())
    assert result.exit_code == 2
    assert message in result.stderr
    assert result.stdout == ""


def test_bench_explains_its_random_values():
    result = run("bench", "k.py:lookup", "--arg", "u8[999]", "--arg", "u8[20]")
    assert result.exit_code == 2
    assert "IndexError" in result.stderr
    assert "--arg FILE.npy" in result.stderr

import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding
from typer.testing import CliRunner

import lanefold
from lanefold import targets
from lanefold.cli.main import app
from lanefold.llvm.source import read
from lanefold.rules.files import load_rules
from tests.tools import needs_c

LLC = shutil.which("llc-22")
X86 = 'target triple = "x86_64-unknown-linux-gnu"\n'
# A Q15 product, which x86 has an instruction for.
PRODUCT = """\
define <N x i16> @product(<N x i16> %a, <N x i16> %b) ATTRIBUTES {
  %x = sext <N x i16> %a to <N x i32>
  %y = sext <N x i16> %b to <N x i32>
  %m = mul <N x i32> %x, %y
  %r = add <N x i32> %m, splat (i32 16384)
  %s = ashr <N x i32> %r, splat (i32 15)
  %t = trunc <N x i32> %s to <N x i16>
  ret <N x i16> %t
}
"""
PLAIN = """\
define void @plain(ptr %p, ptr %q) ATTRIBUTES {
  %a = load <16 x i32>, ptr %p
  %b = load <16 x i32>, ptr %q
  %c = add <16 x i32> %a, %b
  store <16 x i32> %c, ptr %p
  ret void
}
"""
RULES = """\
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b

rule = RuleSet()
rule((a | b) - (a & b), a {} b)
"""
DIFFERENCE = """\
define i32 @f(i32 %a, i32 %b) {
  %o = or i32 %a, %b
  %n = and i32 %a, %b
  %d = sub i32 %o, %n
  ret i32 %d
}
"""


def product(attributes="", lanes=16):
    return PRODUCT.replace("ATTRIBUTES", attributes).replace("<N", f"<{lanes}")


def plain(attributes=""):
    return PLAIN.replace("ATTRIBUTES", attributes)


def cpu(name, features=""):
    return f'"target-cpu"="{name}" "target-features"="{features}"'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opt(text, *words):
    return CliRunner().invoke(app, ["opt", "-", *words], input=text, catch_exceptions=False)


def asm(text, *words):
    result = opt(text, "--emit", "asm", *words)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def instructions(assembly):
    return re.findall(r"(?m)^\s+([a-z][^;#/\n]*?)\s*(?:[;#/].*)?$", assembly)


def test_only_what_fires_changes():
    text = product() + plain()
    before, after = read(text, "in"), read(lanefold.optimize(text, "x86-64-v3"), "out")
    assert "pmul.hr.sw" in str(after.by_name["@product"])
    assert str(after.by_name["@plain"]) == str(before.by_name["@plain"])
    assert lanefold.optimize(text, "x86-64-v3", []) == str(before)
    assert "llvm.x86" not in lanefold.optimize(text, "x86-64-v3", "fixed-point,late")


def test_the_output_says_what_its_instructions_need():
    caller = "define void @caller(<16 x i16> %a) {\n"
    caller += "call <16 x i16> @product(<16 x i16> %a, <16 x i16> %a)\nret void }\n"
    result = lanefold.optimize(product() + caller, "x86-64-v3")
    assert "vpmulhrsw" in asm(result, "--passes", "")
    assert read(result, "out").by_name["@caller"].attributes["target-cpu"] == "x86-64-v3"


@pytest.mark.parametrize(
    ("attributes", "target", "register"),
    [
        ("", None, "xmm"),
        (cpu("haswell"), None, "ymm"),
        (cpu("x86-64", "+avx2"), None, "ymm"),
        (cpu("znver4"), None, "zmm"),
        (cpu("znver4", "-avx512f"), None, "ymm"),
        (cpu("znver4", "-avx"), None, "xmm"),
        (cpu("skx") + ' "min-legal-vector-width"="0"', None, "ymm"),
        (cpu("x86-64", "+sse2,-avx2"), "x86-64-v4", "zmm"),
        (cpu("znver4", "+avx512f,+avx512bf16"), "haswell", "ymm"),
        (cpu("neoverse-n1", "+neon"), "haswell", "ymm"),
    ],
)
def test_selection_and_code_generation_agree(attributes, target, register):
    triple = 'target triple = "aarch64"\n' if "neon" in attributes else X86
    assembly = asm(triple + product(attributes, 32), *["--target", target] * bool(target))
    assert max(re.findall("[xyz]mm", assembly)) == register
    assert ("vpmulhrsw" in assembly) == (register != "xmm")


def test_code_that_needs_more_than_the_target_keeps_it():
    wide = lanefold.optimize(product(lanes=32), "x86-64-v4")
    result = opt(wide, "--target", "haswell", "--emit", "asm")
    assert "zmm" in result.stdout
    assert "more than haswell has" in result.stderr


@pytest.mark.skipif(not LLC, reason="needs llc-22")
@pytest.mark.parametrize(
    "target", ["x86-64-v3", "cortex-a53", "apple-m1", "hexagon-v60", "gfx600", "gfx1100"]
)
def test_what_is_left_alone_compiles_as_with_llc(target):
    text = 'target datalayout = "E"\ntarget triple = "powerpc64"\n' + plain().replace(
        "ptr", "ptr addrspace(1)" if "gfx" in target else "ptr"
    )
    found = targets.cpu(target)
    flags = [f"-mtriple={found.triple}", f"-mcpu={found.name}", "-O3"]
    flags += ["-mattr=+hvxv60,+hvx-length128b"] * target.startswith("hexagon")
    theirs = subprocess.check_output([LLC, *flags], input=text, text=True)
    no_middle_end = ["--passes", "vector,select"] * ("gfx" in target)
    assert instructions(asm(text, "--target", target, *no_middle_end)) == instructions(theirs) != []


@pytest.mark.parametrize(
    ("target", "machine"),
    [("haswell", 62), ("neoverse-n1", 183), ("hexagon-v66", 164), ("gfx906", 224)],
)
def test_objects(target, machine):
    Path("in.bc").write_bytes(binding.parse_assembly(product()).as_bitcode())
    result = CliRunner().invoke(app, ["opt", "in.bc", "--target", target, "-o", "out.o"])
    assert (result.exit_code, result.stderr) == (0, "")
    assert Path("out.o").read_bytes()[18] == machine  # ELF's e_machine.


@needs_c
def test_constructors_run_in_order():
    text = """@n = global i32 1
    @llvm.global_ctors = appending global [2 x { i32, ptr, ptr }] [
      { i32, ptr, ptr } { i32 65535, ptr @last, ptr null },
      { i32, ptr, ptr } { i32 200, ptr @first, ptr null }]
    $last = comdat any
    define void @first() { atomicrmw xchg ptr @n, i32 5 monotonic  ret void }
    define void @last() comdat { atomicrmw add ptr @n, i32 2 monotonic  ret void }
    define i32 @main() { %n = load i32, ptr @n  ret i32 %n }
    !llvm.module.flags = !{!0}
    !0 = !{i32 8, !"PIC Level", i32 2}"""
    assert opt(text, "-o", "main.o").exit_code == 0
    assert b".ctors" not in Path("main.o").read_bytes()
    subprocess.run(["cc", "main.o"], check=True)
    assert subprocess.run(["./a.out"], check=False).returncode == 7


def test_an_unknown_machine_still_gives_ir_and_keeps_the_old_output():
    text = 'target triple = "abacus-unknown-none"\n' + product(cpu("beads"))
    assert "@product" in opt(text).stdout
    Path("out.s").write_text("old")
    result = opt(text, "-o", "out.s")
    assert (result.exit_code, Path("out.s").read_text()) == (2, "old")
    assert "cannot generate code for beads" in result.stderr


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("define", [], "<stdin>:1:7: expected type"),
        (plain(), ["--passes", "vektor"], "unknown pass 'vektor'"),
        (plain(), ["--target", "gfx9o6"], "Did you mean gfx906"),
        (plain(), ["--rules", "absent.py"], "absent.py: No such file"),
        (plain(), ["-o", "absent/out.ll"], "cannot write absent/out.ll"),
        (
            "define void @f() { call void @llvm.x86.sse2.pause() ret void }",
            ["--target", "cortex-a53", "--emit", "asm"],
            "<stdin>: LLVM cannot generate code for cortex-a53",
        ),
    ],
)
def test_bad_input(text, words, message):
    result = opt(text, *words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_no_object_goes_to_a_terminal():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "lanefold", "opt", "-", "--emit", "obj"]
    done = subprocess.run(command, input=b"", stdout=theirs, stderr=subprocess.PIPE, check=False)
    os.close(ours)
    os.close(theirs)
    assert done.returncode == 2
    assert b"terminal" in done.stderr


def test_optnone_gets_one_hint():
    result = opt(product("noinline optnone") + plain("noinline optnone"), "--target", "haswell")
    assert "%m = mul" in result.stdout
    assert result.stderr.count("\n") == 1
    assert "`optnone`: @product, @plain" in result.stderr


def test_stats():
    assert "vpmulhrsw" in opt(product(), "--target", "haswell", "--stats").stderr


def test_check_proves_what_was_rewritten():
    result = opt(product(), "--target", "haswell", "--check")
    assert (result.exit_code, result.stderr) == (0, "1 proved\n")
    assert [each.verdict for each in lanefold.check(product(), result.stdout)] == ["proved"]


def test_check_writes_nothing_when_a_rewrite_is_wrong(monkeypatch):
    Path("wrong.py").write_text(RULES.format("+"))
    monkeypatch.setattr("lanefold.cli.opt._proved", load_rules)
    result = opt(DIFFERENCE, "--rules", "wrong.py", "--check", "-o", "out.ll")
    assert (result.exit_code, Path("out.ll").exists()) == (1, False)
    assert "1 refuted" in result.stderr


def test_rules_are_proved_and_then_applied():
    Path("right.py").write_text(RULES.format("^"))
    Path("wrong.py").write_text(RULES.format("+"))
    assert "xor i32" in opt(DIFFERENCE, "--passes", "", "--rules", "right.py").stdout
    result = opt(DIFFERENCE, "--rules", "wrong.py")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "wrong.py:5: refuted" in result.stderr


@pytest.mark.parametrize("target", ["gfx600", "gfx906"])
def test_a_gpus_kernel_is_compiled_but_not_called(target):
    with pytest.raises(lanefold.Error, match=f"cannot run code for {target}"):
        lanefold.jit(lambda x: x + 1, target=target)(np.ones(8, np.uint8))
    kernel = lanefold.compile(lambda x: x + 1, np.ones(8, np.uint8), target=target)
    assert not kernel.native
    assert "s_endpgm" in kernel.asm

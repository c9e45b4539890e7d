import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from lanefold.llvm.source import read, read_file
from lanefold.llvm.syntax import Module
from lanefold.llvm.tokens import NAME, Cursor

INPUTS = Path(__file__).with_name("inputs")
CLANG = shutil.which("clang-22")
TERMINATORS = {"ret", "br", "switch", "indirectbr", "invoke", "callbr", "resume", "unreachable"}
TERMINATORS |= {"catchswitch", "catchret", "cleanupret"}


def tokens(text):
    cursor = Cursor(text)
    return set(iter(cursor.take, "")) - {*",[]()=", "to", "...", "tail", "musttail", "notail"}


def assert_understood(module):
    """Nothing is lost, each operand is one value, and each local name is defined."""
    text = str(module)
    assert str(Module(text)) == text
    # Bitcode orders each block's predecessors, which are only a comment, in its own way.
    first, again = (re.sub("; (preds|ModuleID).*", "", str(m)) for m in (text, read(text, "x")))
    assert first.strip() == again.strip()
    for function in module.functions:
        defined = {*module.definitions, *(each.text for each in function.signature.parameters)}
        defined |= {block.label for block in function.blocks}
        defined |= {each.name for each in function.instructions}
        for block in function.blocks:
            assert block.instructions[-1].opcode in TERMINATORS
        for each in function.instructions:
            assert set(each.uses) <= defined, each
            if each.opcode.startswith("#dbg") or each.text.startswith("  ret void"):
                continue
            parts = each.parts
            pieces = [each.name, each.opcode, *parts.words, parts.type, parts.callee, *parts.after]
            for operand in parts.operands:
                pieces += [operand, *operand.attributes]
                assert re.fullmatch(
                    rf"[%@]{NAME}|[-\w.+]+|.*[)\]>}}\"]|!\d+|.* %{NAME}", operand.text
                ), each
                assert parts.callee or not operand.attributes, each
            found = tokens(" ".join(str(piece) for piece in [*pieces, each.metadata] if piece))
            lost = tokens(each.text) - found
            assert not lost or (parts.callee and "..." in each.text), each  # A variadic signature.


@pytest.mark.skipif(not CLANG, reason="needs clang-22")
@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ("x86_64-linux-gnu -mavx2", "landingpad"),
        ("x86_64-windows-msvc", "catchswitch"),
        ("aarch64-linux-gnu -march=armv9-a", "vscale"),
        ("powerpc64-linux-gnu", 'datalayout = "E'),
    ],
)
def test_what_clang_emits(machine, expected, level):
    source = INPUTS / "everything.cpp"
    command = [CLANG, "-target", *machine.split(), level, "-g", "-w", "-c", "-emit-llvm", "-o-"]
    module = read(subprocess.run([*command, source], capture_output=True, check=True).stdout, "x")
    assert expected in str(module)
    opcodes = {each.opcode for function in module.functions for each in function.instructions}
    assert opcodes >= {"invoke", "callbr", "cmpxchg", "atomicrmw", "fence", "indirectbr"}
    assert_understood(module)


def test_rare_forms():
    module = read_file(INPUTS / "rare.ll")
    assert_understood(module)
    function = module.by_name["@unnamed"]
    assert [block.label for block in function.blocks] == ["%2", '%"to label"', "%pad"]
    parts = {each.opcode: each.parts for each in function.instructions}
    assert (parts["va_arg"].type.text, parts["invoke"].callee) == ("i32", '@"%callee"')
    assert parts["landingpad"].after == ("cleanup", "catch", "filter", "filter")
    assert parts["switch"].operands[0].text == 'ptrtoint (ptr @"a, b" to i32)'


def test_an_ordering_is_not_part_of_an_address():
    text = "define i8 @f(ptr %p) {\n %v = load atomic i8, ptr %p acquire, align 1\n ret i8 %v }"
    parts = next(read(text, "x").functions[0].instructions).parts
    assert (parts.words, parts.after) == (("atomic",), ("acquire", "align 1"))
    assert parts.operands[0].text == "%p"


@pytest.mark.skipif("LANEFOLD_CORPUS" not in os.environ, reason="needs LANEFOLD_CORPUS")
def test_the_corpus():
    paths = sorted(Path(os.environ["LANEFOLD_CORPUS"], "vectorcombine").rglob("*.ll"))
    assert paths
    for path in paths:
        assert_understood(read_file(path))

import os
import random
import signal
import string

import pytest
from llvmlite import binding

import lanefold
from lanefold.llvm.child import CrashError, in_child
from lanefold.llvm.source import MAX_BYTES, MAX_LANES, read

GOOD = """\
; A café.
define i32 @"größe"(i32 %x) nounwind {
  %a = add i32 %x, 1
  %b = add i32 %a, 1
  ret i32 %b
}
"""
# Its instructions are those of GOOD, so only the verifier can tell where the fault is.
BAD = "define i32 @bad(i32 %x) {\n  %b = add i32 %a, 1\n  %a = add i32 %x, 1\n  ret i32 %b\n}\n"
DEBUG = '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}\n'
BITCODE = binding.parse_assembly(GOOD).as_bitcode()


def error_of(data):
    with pytest.raises(lanefold.Error) as caught:
        read(data, "in.ll")
    return str(caught.value)


@pytest.mark.parametrize(
    "data",
    [
        GOOD.encode(),
        GOOD.replace("\n", "\r\n"),
        "\ufeff" + GOOD,
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.encode().replace("é".encode(), b"\xe9\0"),
        BITCODE,
    ],
)
def test_every_way_of_saving_reads_alike(data):
    (function,) = read(data, "in").functions
    assert function.name == r'@"gr\C3\B6\C3\9Fe"'
    assert str(function) == str(read(GOOD, "in").functions[0])


def test_raw_bytes_in_a_string_are_kept():
    module = read(b'@s = constant [6 x i8] c"\xe9\0\\\xff\\\\\xfe"', "in")
    assert module.definitions["@s"].endswith(r'c"\E9\00\\\FF\\\FE"')


def test_a_triple_gives_the_layout_and_the_alignments():
    load = "define ptr @f(ptr %p) {\n %v = load ptr, ptr %p\n ret ptr %v }"
    assert read('target triple = "powerpc64"\n' + load, "in").datalayout.startswith("E")
    assert "align 8" in str(read(load, "in"))
    assert "align 4" in str(read('target datalayout = "e"\n' + load, "in", "hexagon"))


@pytest.mark.parametrize(
    ("data", "start"),
    [
        (GOOD.replace("%b = add", "%b = ad"), "in.ll:4:8: expected instruction opcode"),
        (GOOD + BAD + GOOD.replace("größe", "last"), "in.ll:8: in @bad: Instruction does not dom"),
        (GOOD + BAD + DEBUG, "in.ll:8: in @bad: Instruction does not dominate"),
        (GOOD + "@g = common global i32 1", "in.ll:7: 'common' global must have a zero"),
        (b"\x7fELF\0\0\xff", "in.ll:1:1: expected top-level entity"),
        (BITCODE[:100], "in.ll: corrupt bitcode"),
        (f"\n@g = global <{1 << 31} x i8> splat (i8 1)", "in.ll:2: a vector of 2147483648 lanes"),
        (None, "in.ll: expected LLVM IR as str or bytes"),
    ],
)
def test_bad_input_names_the_place_and_the_cause(data, start):
    assert error_of(data).startswith(start)


def test_limits():
    assert "64 MiB" in error_of(b";" * (MAX_BYTES + 1))
    wide = f"@g = global <{MAX_LANES + 1} x i8> poison"
    assert "lanes is over the limit" in error_of(binding.parse_assembly(wide).as_bitcode())
    assert "@g" in read(f"; {wide}\n@g = global <{MAX_LANES} x i8> poison", "in").definitions


def test_broken_debug_info_is_dropped_with_a_warning(capsys):
    assert "!dbg" not in str(read(GOOD.replace("%x, 1", "%x, 1, !dbg !0") + DEBUG, "in"))
    assert "ignoring invalid debug info" in capsys.readouterr().err


def from_llvm_29(bitcode):
    def bits(text):
        codes = (f"{(string.ascii_letters + string.digits).index(c):06b}" for c in text)
        return "".join(code[::-1] for code in codes)

    stream = "".join(f"{byte:08b}"[::-1] for byte in bitcode)
    assert bits("LLVM22") in stream
    stream = stream.replace(bits("LLVM22"), bits("LLVM29"), 1)
    return int(stream[::-1], 2).to_bytes(len(bitcode), "little")


def test_bitcode_that_cannot_be_read_is_an_error_that_names_a_newer_producer():
    newer, generator, errors = from_llvm_29(BITCODE), random.Random(0), []
    assert read(newer, "in").functions
    for _ in range(40):
        damaged = bytearray(newer)
        damaged[generator.randrange(40, len(newer))] ^= 1 << generator.randrange(8)
        try:
            read(bytes(damaged), "in.bc")
        except lanefold.Error as error:
            errors.append(str(error))
    assert all(each.startswith("in.bc: ") for each in errors)
    assert any("from LLVM 29.1" in each and "newer" in each for each in errors)


def test_a_crash_of_the_child_is_an_error():
    with pytest.raises(CrashError, match="Segmentation fault"):
        in_child(lambda: os.kill(os.getpid(), signal.SIGSEGV))

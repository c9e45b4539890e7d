"""Objects for each operating system on Arm link with a C compiler's, and agree on the calls."""

import re

import numpy as np
import pytest
from typer.testing import CliRunner

import lanefold
from lanefold import targets
from lanefold.cli.main import app
from lanefold.llvm import codegen
from lanefold.llvm.writer import quote
from tests.qemu import guest

CLANG, READER, LISTER, ELF_LINKER, MACH_O_LINKER = TOOLS = [
    guest.find(f"{name}-22", name)
    for name in ("clang", "llvm-readobj", "llvm-nm", "ld.lld", "ld64.lld")
]
needs_llvm = pytest.mark.skipif(not all(TOOLS), reason="needs clang, lld and LLVM's tools")
ELF, MACH_O = b"\x7fELF", b"\xcf\xfa\xed\xfe"
IMAGE = np.random.default_rng(0).integers(0, 256, (20, 70), np.uint8)
TABLE = np.arange(256, dtype=np.uint8) ** 3


def demanding(x, y):
    """It has constants, a large frame, the heap, and arithmetic that no instruction does."""
    return TABLE[x - x.min(axis=1)[:, None]], y % np.float32(0.3), y.astype(np.float16)


def many(x, a, b, c, d, e, f, g, small, flag, half, short, real, whole):
    """The last of these go on the stack."""
    total = x.astype(np.int64) * small + short + whole + flag + (a + b + c + d + e + f + g)
    return total * real + half


def text_of(*command):
    return guest.output(*command).decode()


def objects(folder, kernel, source, triple):
    """The kernel's, and that of some C that uses its header."""
    ours, theirs = folder / "kernel.o", folder / "main.o"
    ours.write_bytes(kernel.object)
    (folder / "kernel.h").write_text(kernel.header)
    (folder / "main.c").write_text(f'#include "kernel.h"\n{source}\n')
    flags = ["-ffreestanding", "-O2", "-fPIC", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    flags += ["-fno-stack-protector", *["-mbranch-protection=standard"] * ("linux" in triple)]
    guest.output(CLANG, f"--target={triple}", *flags, "-c", folder / "main.c", "-o", theirs)
    return ours, theirs


def link_for_apple(paths, platform, library):
    versions = "-platform_version", platform, "14.0", "14.0"
    flags = "-arch", "arm64", "-dylib", "-fatal_warnings", "-U", "_malloc", "-U", "_free"
    guest.output(MACH_O_LINKER, *versions, *flags, *paths, "-o", library)


@pytest.mark.parametrize(
    ("target", "system", "magic"),
    [
        ("armv8-a", "linux", ELF),
        ("cortex-a55:android", "android", ELF),
        ("apple-m1:linux", "linux", ELF),
        ("apple-m1", "macos", MACH_O),
        ("apple-a15", "ios", MACH_O),
        ("aarch64:ios-simulator", "ios-simulator", MACH_O),
    ],
)
def test_the_target_says_which_system(target, system, magic):
    assert targets.cpu(target).system == system
    assert lanefold.compile(lambda x: ~x, IMAGE, target=target).object.startswith(magic)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("apple-m1:windows", "unknown system 'windows' .*\napple-m1 takes linux, android, macos"),
        ("apple-m1:", "unknown system ''"),
        ("haswell:macos", "haswell takes none"),
        ("neoverse-n:linux", "unknown target 'neoverse-n:linux'\nDid you mean neoverse-"),
    ],
)
def test_a_bad_system_is_named(target, message):
    with pytest.raises(lanefold.Error, match=message):
        targets.cpu(target)


@needs_llvm
@pytest.mark.parametrize(
    ("target", "triple"),
    [
        ("cortex-a53", "aarch64-linux-gnu"),
        ("cortex-a53", "aarch64-linux-android24"),
        ("apple-m1", "arm64-apple-macos14"),
        ("apple-a12", "arm64-apple-ios14"),
        ("apple-m2:ios-simulator", "arm64-apple-ios14-simulator"),
    ],
)
def test_it_links_into_a_shared_library(tmp_path, target, triple):
    kernel = lanefold.compile(demanding, IMAGE, IMAGE.astype(np.float32), target=target)
    source = "int use(lanefold_array *a) { return demanding(a, a + 1, a + 2, a + 3, a + 4); }"
    paths, library = objects(tmp_path, kernel, source, triple), tmp_path / "library"
    prefix = "_" * ("apple" in triple)
    symbols = text_of(LISTER, "--extern-only", "--just-symbol-name", paths[0]).split()
    assert symbols == [prefix + name for name in ("demanding", "free", "malloc")]
    assert not re.search(r"\b[wx]18\b", kernel.asm)
    if prefix:
        link_for_apple(paths, targets.cpu(target).system, library)
    else:
        guest.output(ELF_LINKER, "-shared", "--fatal-warnings", *paths, "-o", library)
        assert "aarch64 feature: BTI, PAC" in text_of(READER, "--notes", library)


@pytest.mark.parametrize("target", ["neoverse-n1", "apple-m1"])
def test_a_large_frame_is_probed(target):
    kernel = lanefold.compile(demanding, IMAGE, IMAGE.astype(np.float32), target=target)
    assert re.search(
        r"sub\s+sp, sp, #1, lsl #12.*\n(.*\n){,3}\s*(str|ldr)\s+[xw]zr, \[sp\]", kernel.asm
    )


@needs_llvm
@guest.needs_tools
def test_mach_o_code_takes_arguments_as_apple_passes_them(tmp_path):
    """Apple packs them on the stack. The linked library runs as plain bytes in a Linux program."""
    row = IMAGE[0]
    args = row, *range(7), np.int8(-3), np.True_, np.float16(1.5), np.int16(-300), 0.25, 1 << 40
    source = """
        void call(char *memory) {
            ptrdiff_t shape = 70, narrow = 1, wide = 8;
            lanefold_array x = {memory + 560, &shape, &narrow}, out = {memory, &shape, &wide};
            many(&x, 0, 1, 2, 3, 4, 5, 6, -3, true, 0x3E00, -300, 0.25, 1LL << 40, &out);
        }"""
    kernel, library = lanefold.compile(many, *args, target="apple-m1"), tmp_path / "library"
    link_for_apple(objects(tmp_path, kernel, source, "arm64-apple-macos14"), "macos", library)
    [start] = re.findall(r"(\w+) T _call", text_of(LISTER, library))
    code, cpu = library.read_bytes(), targets.cpu("apple-m1:linux")
    module = codegen.new_module(cpu)
    module.declare(
        f'@code = constant [{len(code)} x i8] c{quote(code)}, section ".text.code", align 16384\n'
        f"@call = alias void (ptr), getelementptr (i8, ptr @code, i64 u0x{start})"
    )
    memory = bytes(8 * row.size) + row.tobytes()
    after = guest.run("apple-m1:linux", codegen.object_code(module, cpu), "call", memory)
    np.testing.assert_array_equal(np.frombuffer(after, np.float64, row.size), many(*args))


@pytest.mark.parametrize(
    ("triple", "target", "magic"),
    [
        ("", "apple-m1", MACH_O),
        ("arm64-apple-ios15", None, MACH_O),
        ("arm64-apple-ios15", "apple-m1", MACH_O),
        ("arm64-apple-ios15", "apple-m1:linux", ELF),
        ("aarch64-linux-gnu", "apple-m1", ELF),
        ("aarch64-linux-gnu", "apple-m1:macos", MACH_O),
        ("aarch64-linux-android24", "armv8-a", ELF),
    ],
)
def test_opt_keeps_the_system_of_a_module_unless_another_is_named(tmp_path, triple, target, magic):
    text = f"""target triple = "{triple}"
        define <8 x i16> @twice(<8 x i16> %x) {{
          %sum = add <8 x i16> %x, %x
          ret <8 x i16> %sum
        }}"""
    options = ["-o", str(tmp_path / "out.o"), *["--target", target] * bool(target)]
    assert CliRunner().invoke(app, ["opt", "-", *options], input=text).exit_code == 0
    assert (tmp_path / "out.o").read_bytes().startswith(magic)

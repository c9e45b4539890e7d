import platform
import shutil
import subprocess

import numpy as np
import pytest

import lanefold
from lanefold import targets
from lanefold.llvm.cpu import Cpu
from lanefold.runtime.header import identifier
from tests.tools import needs_c

needs_nm = pytest.mark.skipif(not shutil.which("nm"), reason="needs nm")


def shade(rgb, table, gain, bias=7):
    return table[rgb[:, 1:, 0]] * gain + bias, rgb[..., 2].sum(axis=1, dtype=np.int32)


def center(x):
    return x - x.min(axis=1)[:, None]


def run_c(folder, kernel, body, *flags):
    (folder / "kernel.o").write_bytes(kernel.object)
    (folder / "kernel.h").write_text(kernel.header)
    (folder / "main.c").write_text(f'#include "kernel.h"\n#include "kernel.h"\n{body}')
    command = ["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", *flags]
    subprocess.run([*command, "main.c", "kernel.o", "-o", "main"], cwd=folder, check=True)
    return subprocess.run([folder / "main"], check=True, capture_output=True).stdout


def symbols(folder, kernel):
    (folder / "kernel.o").write_bytes(kernel.object)
    listing = subprocess.check_output(["nm", "-g", folder / "kernel.o"], text=True)
    return {line.split()[-1]: line.split()[-2] for line in listing.splitlines()}


@needs_c
def test_a_c_program_calls_the_object(tmp_path, image):
    kernel = lanefold.compile(shade, image(50, 60, 3) % 200, image(200), 2)
    assert "uint8[?, ?, 3]" in kernel.header
    output = run_c(
        tmp_path,
        kernel,
        """
        #include <assert.h>
        #include <stdio.h>
        #define DIMS(...) (ptrdiff_t[]){__VA_ARGS__}
        static uint8_t rgb[21][131][3], table[200], shaded[21][130];
        static int32_t sums[21];
        int main(void) {
            for (size_t i = 0; i < sizeof rgb; i++) ((uint8_t *)rgb)[i] = (uint8_t)(i * 7 % 200);
            for (int i = 0; i < 200; i++) table[i] = (uint8_t)(255 - i);
            lanefold_array a = {rgb, DIMS(21, 131, 3), DIMS(393, 3, 1)};
            lanefold_array t = {table, DIMS(200), DIMS(1)};
            ptrdiff_t first[2], second[1];
            assert(shade_shapes(&a, &t, 3, first, second) == LANEFOLD_OK);
            assert(first[0] == 21 && first[1] == 130 && second[0] == 21);
            lanefold_array x = {shaded, first, DIMS(130, 1)}, y = {sums, second, DIMS(4)};
            assert(shade(&a, &t, 3, &x, &y) == LANEFOLD_OK);

            rgb[20][130][0] = 200;
            assert(shade(&a, &t, 5, &x, &y) == LANEFOLD_BAD_VALUE);
            second[0] = 20;
            assert(shade(&a, &t, 5, &x, &y) == LANEFOLD_BAD_SHAPE);
            a.shape = DIMS(21, 131, 2);
            assert(shade_shapes(&a, &t, 5, first, second) == LANEFOLD_BAD_SHAPE);
            fwrite(shaded, sizeof shaded, 1, stdout);
            fwrite(sums, sizeof sums, 1, stdout);
        }
        """,
    )
    rgb = (np.arange(21 * 131 * 3) * 7 % 200).astype(np.uint8).reshape(21, 131, 3)
    expected = shade(rgb, np.arange(256, dtype=np.uint8)[::-1][:200], 3)
    assert output == b"".join(part.tobytes() for part in expected)


@needs_c
@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="syscall"
)
def test_temporaries_need_no_c_library_until_they_are_large(tmp_path, image):
    kernel = lanefold.compile(center, image(50, 60))
    body = """
        static uint8_t in[20000][20], out[20000][20];
        static int call(ptrdiff_t rows) {
            ptrdiff_t shape[] = {rows, 20}, strides[] = {20, 1};
            return center(&(lanefold_array){in, shape, strides},
                          &(lanefold_array){out, shape, strides});
        }
        __attribute__((force_align_arg_pointer)) void _start(void) {
            long wrong = call(100) != LANEFOLD_OK || call(20000) != LANEFOLD_NO_MEMORY;
            __asm__ volatile("syscall" : : "a"(60), "D"(wrong));
        }
    """
    assert run_c(tmp_path, kernel, body, "-nostdlib", "-static", "-fno-stack-protector") == b""


def test_large_temporaries(image, same):
    x = image(20000, 20)
    same(lanefold.compile(center, x).run(x), center(x))


@needs_nm
@pytest.mark.skipif(platform.system() != "Linux", reason="ELF symbols")
def test_an_object_has_one_symbol(tmp_path, image):
    table = image(70000)

    def lookup(x):
        return table[x]

    assert symbols(tmp_path, lanefold.compile(lookup, image(99, dtype=np.uint16))) == {
        "lookup": "T"
    }


@pytest.mark.parametrize("native", [True, False])
def test_captures_and_defaults_are_compiled_in(monkeypatch, image, same, native):
    if not native:
        monkeypatch.setattr(Cpu, "runs_here", False)
    table, weights, x = image(140000)[::-2], image(3), image(300, dtype=np.uint16)

    def function(x, gain=3, weights=weights):
        return table[x] * gain + weights[1]

    kernel, expected = lanefold.compile(function, x), function(x)
    table += 1
    weights += 1
    assert kernel.native == native
    assert "int function(const lanefold_array *x, const lanefold_array *out);" in kernel.header
    same(kernel.run(x), expected)


@pytest.mark.parametrize("native", [True, False])
def test_run(monkeypatch, image, same, native):
    if not native:
        monkeypatch.setattr(Cpu, "runs_here", False)
    kernel = lanefold.compile(shade, image(50, 60, 3) % 200, image(200), gain=2)
    rgb, table = image(19, 70, 3) % 200, image(200)
    expected = shade(rgb, table, 9)
    same(kernel.run(rgb, table, 9), expected)
    outs = tuple(map(np.zeros_like, expected))
    kernel.run(rgb, table, gain=9, out=outs)
    same(outs, expected)
    with pytest.raises(IndexError):
        kernel.run(rgb + 50, table, 9)
    for misfit in [(image(19, 70, 4) % 200, table, 9), (rgb, table, 0.5), (rgb, table, 9, 1)]:
        with pytest.raises(lanefold.Error, match=r"(?s)do not fit.*rgb: uint8\[\?, \?, 3\]"):
            kernel.run(*misfit)


def test_text_for_another_cpu(image):
    kernel = lanefold.compile(lambda a, b: a + b, image(999), image(999), target="x86-64-v4")
    assert kernel.name == "lambda"
    assert kernel.native == targets.cpu("x86-64-v4").runs_here
    assert "<64 x i8>" in kernel.llvm
    assert "zmm" in kernel.asm


def test_the_options_of_a_jitted_function_carry_over():
    total = lanefold.jit(lambda x: x.sum(), fastmath=True)
    assert lanefold.compile(total, np.ones(100)).run(np.ones(50)) == 50
    with pytest.raises(lanefold.UnsupportedError):
        lanefold.compile(total, np.ones(100), fastmath=False)


@needs_c
def test_names_that_c_does_not_allow(tmp_path):
    def function(int, größe, out, uint8_t, lanefold_array):
        return int + größe + out + uint8_t + lanefold_array

    function.__name__ = 'a "name" */ \\\n'
    kernel = lanefold.compile(function, np.ones(99), 1, 2.0, True, np.float16(1))
    assert run_c(tmp_path, kernel, "int main(void) { return 0; }") == b""


@pytest.mark.parametrize(
    ("text", "name"),
    [("blur", "blur"), ("_blur", "_blur"), ("double", "double_"), ("free", "free_"), ("3d", "k3d")],
)
def test_identifiers(text, name):
    assert identifier(text) == name

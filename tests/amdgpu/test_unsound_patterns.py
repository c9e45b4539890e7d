"""Three patterns of SIInstructions.td are wrong as written, and LLVM 22 gets others wrong."""

import itertools
import re

import pytest

import lanefold
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph
from lanefold.ir.ops import Flag
from lanefold.ir.terms import Value, Variable, build, cast, floor, select, widen
from lanefold.ir.types import Number, boolean, f16, f32, f64, float_pattern, i32, u32, u64
from lanefold.llvm import codegen, source
from lanefold.opt.amdgpu_faults import mended
from lanefold.proof import prove
from lanefold.rewrite.rule import Rule
from lanefold.rules.variables import a as x
from lanefold.targets.amdgpu.floats import v_fract
from tests.amdgpu.spelled import GENERATIONS, assembly, function, has
from tests.amdgpu.test_patterns import a, b, w


@pytest.mark.parametrize(
    ("pattern", "replacement", "number", "counterexample"),
    [
        (floor(x), x - v_fract[f64](x), f64, -1e-20),
        (cast(boolean, x), x == 1, f32, 1.5),
        (x - floor(x), v_fract[f32](x), f32, -1e-10),
    ],
)
def test_as_written(pattern, replacement, number, counterexample):
    given = {
        x: Value(Graph().const(number.type(), float_pattern(counterexample, number.bits)), number)
    }
    old, new = evaluate([build(each, given).node for each in (pattern, replacement)], {})
    assert not old.poison.any()
    assert old.bits.item() != new.bits.item()
    (result,) = prove([Rule(pattern, replacement, types=[number])])
    assert result.verdict == "refuted"


def keeps_24_bits(lines):
    """A multiply of 32 bits must follow the masks."""
    masks = sum(bool(re.match("v_(and_b32|bfe_u32)", line)) for line in lines)
    return masks >= 2 if has(lines, "v_mad_u64_u32") else has(lines, "v_mul_hi_u32_u24")


MASKED = widen(a & 0xFFFFFF) * widen(b & 0xFFFFF)
HIDDEN = """
define i64 @intrinsic(i32 %a, i32 %b, i64 %c) {
  %m = call i64 @llvm.amdgcn.mul.u24.i64(i32 %a, i32 %b)
  %r = add i64 %m, %c
  ret i64 %r
}
define i48 @odd(i48 %a, i48 %b, i48 %c) {
  %x = and i48 %a, 16777215
  %y = and i48 %b, 16777215
  %m = mul i48 %x, %y
  %r = add i48 %m, %c
  ret i48 %r
}
define ptr @address(i64 %a, i64 %b, ptr %p) {
  %x = and i64 %a, 16777215
  %y = and i64 %b, 16777215
  %m = mul i64 %x, %y
  %r = getelementptr i8, ptr %p, i64 %m
  ret ptr %r
}
"""


@pytest.mark.parametrize(("target", "passes"), [*itertools.product(GENERATIONS[2:], [None, ""])])
def test_wide_products_keep_their_masks(target, passes):
    code = assembly(function("plain", MASKED + w) + HIDDEN, target, passes)
    assert len(code) == 4
    assert all(map(keeps_24_bits, code.values())), code


def test_the_ir_keeps_them_for_another_llc_too():
    assert "llvm.amdgcn.ubfe" in lanefold.optimize(function("f", MASKED + w), "gfx906")


def test_a_kernels_code_keeps_them():
    cpu = lanefold.targets.cpu("gfx906")
    text = f'target triple = "{cpu.triple}"\n{function("f", MASKED + w)}'
    assert keeps_24_bits(re.findall(r"(?m)^\t(v_.*)", codegen.assembly(text, cpu)))


def test_vectors_of_odd_lanes_pass_in_whole_registers():
    text = """
    declare TYPE @g(TYPE, i32)
    define TYPE @f(TYPE %0) {
      %2 = call TYPE @g(TYPE %0, i32 1)
      %3 = shufflevector TYPE %2, TYPE poison, <2 x i32> <i32 1, i32 0>
      ret TYPE %3
    }
    define TYPE @second(TYPE %x) {
      %r = shufflevector TYPE %x, TYPE poison, <2 x i32> <i32 1, i32 1>
      ret TYPE %r
    }"""
    code = assembly(text.replace("TYPE", "<2 x i33>"), "gfx906")
    assert has(code["f"], "s_swappc")
    assert has(code["second"], "v_mov_b32_e32 v0, v2")


@pytest.mark.parametrize("passes", [None, ""])
def test_a_sum_of_products_of_bytes_compiles(passes):
    text = """define i8 @f(<4 x i8> %a, <4 x i8> %b) {
      %m = mul <4 x i8> %a, %b
      %r = call i8 @llvm.vector.reduce.add.v4i8(<4 x i8> %m)
      ret i8 %r
    }"""
    assert has(assembly(text, "gfx906", passes)["f"], "v_(mad|mul|dot4)")


def division(opcode, type, before, parameters="TYPE %x, TYPE %y"):
    text = f"""define TYPE @f({parameters}) {{
      {before}
      %r = {opcode} TYPE %a, %b
      ret TYPE %r
    }}"""
    return text.replace("TYPE", type)


def shifted(opcode, amount):
    return "\n".join(f"%{new} = {opcode} TYPE %{old}, {amount}" for new, old in ("ax", "by"))


SWAPPED = """%a = lshr i32 %x, 8
  %high = and i32 %y, -256
  %b = call i32 @llvm.bswap.i32(i32 %high)"""
ASSUMED = "\n".join(
    f"%small.{v} = icmp ult i32 %{v}, 16777216\ncall void @llvm.assume(i1 %small.{v})" for v in "ab"
)


@pytest.mark.parametrize("passes", [None, ""])
@pytest.mark.parametrize(
    ("text", "is_safe"),
    [
        (division("udiv", "i32", shifted("lshr", 8)), False),
        (division("srem", "i32", shifted("ashr", 8)), False),
        (division("urem", "i64", shifted("lshr", 40)), False),
        (division("sdiv", "<2 x i64>", shifted("ashr", "splat (i64 40)")), False),
        (division("udiv", "<3 x i24>", "", "TYPE %a, TYPE %b"), False),
        (division("udiv", "i32", shifted("lshr", 8) + "\nbr label %next\nnext:"), False),
        (division("udiv", "i32", ASSUMED, "i32 %a, i32 %b"), False),
        (
            division("udiv", "i32", "", "i32 range(i32 0, 9999999) %a, i32 range(i32 1, 9) %b"),
            False,
        ),
        (division("udiv", "i32", SWAPPED), False),
        (division("udiv", "i32", shifted("lshr", 10)), True),
    ],
)
def test_only_small_numbers_are_divided_in_floats(text, is_safe, passes):
    assert has(assembly(text, "gfx906", passes)["f"], "v_trunc_f32") == is_safe


@pytest.mark.parametrize("number", [u32, i32, u64, Number("u", 24), Number("i", 24)])
def test_a_mended_division_keeps_its_value(number):
    s, t = Variable("s", number, lanes=2), Variable("t", number, lanes=2)
    old = function("f", (s >> number.bits - 24) / (t >> number.bits - 24))
    new = str(mended(source.read(old, "test"), lambda _: lanefold.targets.cpu("gfx906")))
    new, hidden = re.subn(r"call i32 asm .*", "add i32 0, 0", new)
    assert hidden == 1
    assert lanefold.check(old, new, time_limit=0.3)[0].verdict in ("proved", "tested")


def test_a_division_of_whole_words_is_left_alone():
    module = source.read(function("f", (a >> 8) / (b + 1)), "test")
    assert "asm" not in str(mended(module, lambda _: lanefold.targets.cpu("gfx906")))


def test_a_uniform_division_stays_uniform():
    text = function("f", (a >> 8) / (b >> 8), uniform=True)
    assert has(assembly(text, "gfx906")["f"], "s_mul_hi_u32")


y, z, d = Variable("y", f32), Variable("z", f32), Variable("d", f64)


@pytest.mark.parametrize(
    ("term", "target", "unsound"),
    [
        (cast(f16, y * z), "gfx906", "mix"),
        (cast(f16, -(y * z)), "gfx1100", "mix"),
        (cast(f16, Variable("u", f32, lanes=2) * Variable("v", f32, lanes=2)), "gfx906", "mix"),
        (floor(d), "gfx600", "fract"),
        (select(y <= z, y, z), "gfx600", "legacy"),
    ],
)
def test_floats_keep_their_zeros(term, target, unsound):
    text = function("f", term)
    cpu = lanefold.targets.cpu(target)
    assert unsound in codegen.assembly(f'target triple = "{cpu.triple}"\n{text}', cpu)
    assert not has(assembly(text, target)["f"], unsound)


def test_a_product_whose_zero_has_no_sign_is_still_fused():
    assert has(assembly(function("f", cast(f16, y * z), Flag.nsz), "gfx906")["f"], "mix")

"""What is kept of a module whose functions change."""

import re

import lanefold
from lanefold.llvm import source

REVERSE = "<4 x i32> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>"


def optimized(text, target="x86-64-v3", passes=None):
    return lanefold.optimize(text, target, passes)


def body(text):
    return [each.text.strip() for each in source.read(text, "test").functions[0].instructions]


def test_code_that_only_has_another_canonical_form_is_left_alone():
    text = """define <8 x i32> @f(<8 x i8> %a, <8 x i32> %b, <8 x i1> %c) {
      %wide = zext nneg <8 x i8> %a to <8 x i32>
      %flag = zext <8 x i1> %c to <8 x i32>
      %less = sub nsw <8 x i32> %b, splat (i32 3)
      %sum = add nuw <8 x i32> %less, %wide
      %dead = add <8 x i32> %sum, %sum
      %r = xor <8 x i32> %flag, %sum
      ret <8 x i32> %r
    }"""
    assert body(optimized(text)) == body(text)


def test_names_flags_and_metadata_survive_around_a_change():
    text = f"""define <4 x i32> @f(<4 x i32> %a, ptr %p) {{
      %kept = load <4 x i32>, ptr %p, align 16, !noundef !0
      %there = shufflevector <4 x i32> %a, {REVERSE}
      %back = shufflevector <4 x i32> %there, {REVERSE}
      %"a sum" = add nsw <4 x i32> %back, %kept
      call void @effect()
      %product = mul nuw <4 x i32> %"a sum", %kept
      ret <4 x i32> %product
    }}
    declare void @effect()
    !0 = !{{}}"""
    assert body(optimized(text)) == [
        "%kept = load <4 x i32>, ptr %p, align 16, !noundef !0",
        '%"a sum" = add nsw <4 x i32> %a, %kept',
        "call void @effect()",
        '%product = mul nuw <4 x i32> %"a sum", %kept',
        "ret <4 x i32> %product",
    ]


def test_a_value_that_vanishes_is_replaced_in_phis_and_other_blocks():
    text = f"""define <4 x i32> @f(<4 x i32> %0, i1 %1) {{
      br label %3
    3:
      %4 = phi <4 x i32> [ %0, %2 ], [ %7, %3 ]
      %5 = add <4 x i32> %4, %0
      %6 = shufflevector <4 x i32> %5, {REVERSE}
      %7 = shufflevector <4 x i32> %6, {REVERSE}
      br i1 %1, label %3, label %8
    8:
      %9 = xor <4 x i32> %7, zeroinitializer
      ret <4 x i32> %9
    }}"""
    assert body(optimized(text))[1:] == [
        "%4 = phi <4 x i32> [ %0, %2 ], [ %5, %3 ]",
        "%5 = add <4 x i32> %4, %0",
        "br i1 %1, label %3, label %6",
        "ret <4 x i32> %5",
    ]


def test_a_division_does_not_move_above_a_call_that_may_not_return():
    text = """define i32 @f(<4 x i32> %a, <4 x i32> %b) {
      call void @may_exit()
      %q = sdiv <4 x i32> %a, %b
      %r = extractelement <4 x i32> %q, i64 1
      ret i32 %r
    }
    declare void @may_exit()"""
    lines = body(optimized(text))
    assert lines[0] == "call void @may_exit()"
    assert lines[-2].startswith("%r = sdiv i32")


def test_a_value_that_may_be_undef_is_frozen_before_it_is_used_twice():
    text = """define <8 x i32> @f(<8 x i32> {} %a, <8 x i32> {} %b) {{
      %x = zext <8 x i32> %a to <8 x i64>
      %y = zext <8 x i32> %b to <8 x i64>
      %sum = add <8 x i64> %x, %y
      %half = lshr <8 x i64> %sum, splat (i64 1)
      %r = trunc <8 x i64> %half to <8 x i32>
      ret <8 x i32> %r
    }}"""
    output = optimized(text.format("", "noundef"))
    assert "i64" not in "".join(body(output))
    assert re.findall(r"freeze <8 x i32> (%\w+)", output) == ["%a"]


def test_a_rewrite_that_counts_on_a_constant_also_defines_its_undef_lanes():
    text = """define <2 x i32> @f(<2 x i32> %x) {
      %masked = and <2 x i32> %x, <i32 255, i32 undef>
      %r = call <2 x i32> @llvm.umin(<2 x i32> %masked, <2 x i32> splat (i32 300))
      ret <2 x i32> %r
    }"""
    assert body(optimized(text)) == [
        "%masked = and <2 x i32> %x, splat (i32 255)",
        "ret <2 x i32> %masked",
    ]


def test_an_instruction_with_more_poison_does_not_stand_in_for_its_twin():
    text = """define i32 @f(i32 %x, ptr %p) {
      %strict = call i32 @llvm.abs(i32 %x, i1 true)
      store i32 %strict, ptr %p
      %total = call i32 @llvm.abs(i32 %x, i1 false)
      %same = add i32 %total, 0
      ret i32 %same
    }"""
    assert "i1 true" not in optimized(text)


def test_lanes_are_not_recut_on_a_big_endian_machine():
    text = """target datalayout = "{}"
    define <4 x i8> @f(ptr %p) {{
      %word = load i32, ptr %p
      %bytes = bitcast i32 %word to <4 x i8>
      ret <4 x i8> %bytes
    }}"""
    assert len(body(optimized(text.format("e"), None))) == 2
    assert len(body(optimized(text.format("E"), None))) == 3


def test_unreachable_code_may_use_itself():
    text = """define i32 @f() {
      ret i32 0
    dead:
      %a = add i32 %a, 0
      %b = add i32 %c, 0
      br label %more
    more:
      %c = add i32 %b, 0
      br label %dead
    }"""
    assert body(optimized(text))[0] == "ret i32 0"


def test_only_select_emits_target_intrinsics():
    text = """define <16 x i16> @f(<16 x i16> %x, <16 x i16> %y) {
      %a = sext <16 x i16> %x to <16 x i64>
      %b = sext <16 x i16> %y to <16 x i64>
      %m = mul <16 x i64> %a, %b
      %s = ashr <16 x i64> %m, splat (i64 16)
      %r = trunc <16 x i64> %s to <16 x i16>
      ret <16 x i16> %r
    }"""
    portable = optimized(text, passes=["algebraic", "vector", "fixed-point", "late"])
    assert "llvm.x86" not in portable
    assert "i64" not in "".join(body(portable))
    assert "llvm.x86.avx2.pmulh.w" in optimized(text)


def test_a_label_of_another_function_is_not_renamed():
    text = """define i32 @f(i32 %x, ptr %p) {
      %same = add i32 %x, 0
      store ptr blockaddress(@g, %same), ptr %p
      ret i32 %same
    }
    define void @g() {
      br label %same
    same:
      ret void
    }"""
    assert body(optimized(text)) == [
        "store ptr blockaddress(@g, %same), ptr %p, align 8",
        "ret i32 %x",
    ]


def test_an_inexact_division_does_not_stand_in_for_an_exact_one():
    text = """define float @f(float %a, float %b, ptr %p) {
      %rough = fdiv float %a, %b, !fpmath !0
      store float %rough, ptr %p
      %exact = fdiv float %a, %b
      %v = insertelement <2 x float> poison, float %exact, i32 1
      %r = extractelement <2 x float> %v, i32 1
      ret float %r
    }
    !0 = !{float 2.5}"""
    lines = body(optimized(text))
    assert lines[0].endswith("!fpmath !0")
    assert lines[-1] == "ret float %exact"


def test_hints_survive_a_change_of_operands():
    text = """define i32 @f(i32 %x, i1 %c) {
      %same = add i32 %x, 0
      %r = select i1 %c, i32 %same, i32 4, !prof !0
      ret i32 %r
    }
    !0 = !{!"branch_weights", i32 1, i32 9}"""
    assert body(optimized(text))[0] == "%r = select i1 %c, i32 %x, i32 4, !prof !0"

"""Each pair is checked in both directions, so each feature has a right and a wrong use."""

import pytest

from tests.checker.pairs import BOTH_WAYS, NEITHER, ONE_WAY, verdicts

X, XY = "i8 @(i8 %x)", "i8 @(i8 %x, i8 %y)"
F, FG = "float @(float %x)", "float @(float %x, float %y)"
V = "<2 x i8> @(<2 x i8> %v, i8 %x, i8 %i)"
BIG = 'target datalayout = "E"'


def returning(type, *instructions):
    """The last instruction is the result."""
    return ";".join([*instructions[:-1], f"%r = {instructions[-1]}", f"ret {type} %r"])


def i8(*instructions):
    return returning("i8", *instructions)


def i1(*instructions):
    return returning("i1", *instructions)


def f32(*instructions):
    return returning("float", *instructions)


def v2(*instructions):
    return returning("<2 x i8>", *instructions)


CASES = {
    **{
        f"{op} {flag}": (ONE_WAY, XY, i8(f"{op} {flag} i8 %x, %y"), i8(f"{op} i8 %x, %y"))
        for op, flag in map(
            str.split,
            [
                "add nsw",
                "add nuw",
                "sub nsw",
                "mul nuw",
                "shl nsw",
                "lshr exact",
                "sdiv exact",
                "or disjoint",
            ],
        )
    },
    "nneg": (ONE_WAY, "i8 @(i4 %x)", i8("zext nneg i4 %x to i8"), i8("sext i4 %x to i8")),
    "trunc nuw": (ONE_WAY, X, i8("%t = trunc nuw i8 %x to i4", "zext i4 %t to i8"), "ret i8 %x"),
    "samesign": (
        ONE_WAY,
        "i1 @(i8 %x, i8 %y)",
        i1("icmp samesign ult i8 %x, %y"),
        i1("icmp slt i8 %x, %y"),
    ),
    "select stops poison": (
        ONE_WAY,
        "i1 @(i1 %a, i1 %b)",
        i1("and i1 %a, %b"),
        i1("select i1 %a, i1 %b, i1 false"),
    ),
    "division traps": (ONE_WAY, XY, "%q = udiv i8 %x, %y; ret i8 0", "ret i8 0"),
    "signed division overflows": (ONE_WAY, X, i8("sdiv i8 %x, -1"), i8("sub i8 0, %x")),
    "a poison lane in a divisor": (
        ONE_WAY,
        V,
        v2("udiv <2 x i8> %v, <i8 3, i8 poison>"),
        v2("udiv <2 x i8> %v, splat (i8 3)"),
    ),
    "undef is not poison": (ONE_WAY, X, "ret i8 poison", "ret i8 undef"),
    "undef is any value": (ONE_WAY, X, "ret i8 undef", i8("freeze i8 %x")),
    "some values are not any": (ONE_WAY, X, "ret i8 undef", i8("or i8 undef, 1")),
    "each use chooses": (ONE_WAY, X, i8("add i8 %x, %x"), i8("shl i8 %x, 1")),
    "noundef": (BOTH_WAYS, "i8 @(i8 noundef %x)", i8("add i8 %x, %x"), i8("shl i8 %x, 1")),
    "freeze allows reuse": (
        ONE_WAY,
        X,
        i8("shl i8 %x, 1"),
        i8("%f = freeze i8 %x", "add i8 %f, %f"),
    ),
    "an intrinsic uses its operand once": (
        ONE_WAY,
        X,
        i8("%c = icmp ult i8 %x, 9", "select i1 %c, i8 %x, i8 9"),
        i8("call i8 @llvm.umin.i8(i8 %x, i8 9)"),
    ),
    "frozen is not undef": (ONE_WAY, X, "ret i8 undef", i8("freeze i8 undef")),
    "two freezes differ": (
        ONE_WAY,
        X,
        i8("%a = freeze i8 %x", "%b = freeze i8 %x", "sub i8 %a, %b"),
        "ret i8 0",
    ),
    "one freeze serves all lanes": (
        ONE_WAY,
        V,
        v2("freeze <2 x i8> poison"),
        v2(
            "%f = freeze i8 poison",
            "%a = insertelement <2 x i8> poison, i8 %f, i8 0",
            "insertelement <2 x i8> %a, i8 %f, i8 1",
        ),
    ),
    "range": (ONE_WAY, ("i8 @(i8 range(i8 0, 9) %x)", X), "ret i8 %x", "ret i8 %x"),
    "range is used": (BOTH_WAYS, "i8 @(i8 range(i8 0, 9) %x)", i8("and i8 %x, 15"), "ret i8 %x"),
    "noundef result": (ONE_WAY, ("noundef i8 @(i8 %x)", X), "ret i8 %x", "ret i8 %x"),
    "range on a call": (
        ONE_WAY,
        X,
        i8("call range(i8 0, 4) i8 @llvm.ctpop.i8(i8 %x)"),
        i8("call i8 @llvm.ctpop.i8(i8 %x)"),
    ),
    **{
        name: (
            ONE_WAY,
            X,
            i8(f"call i8 @llvm.{name}.i8(i8 %x, i1 true)"),
            i8(f"call i8 @llvm.{name}.i8(i8 %x, i1 false)"),
        )
        for name in ("abs", "ctlz", "cttz")
    },
    "overflow": (
        BOTH_WAYS,
        "i1 @(i8 %x)",
        i1("icmp ugt i8 %x, 85"),
        i1(
            "%p = call {i8, i1} @llvm.umul.with.overflow.i8(i8 %x, i8 3)",
            "extractvalue {i8, i1} %p, 1",
        ),
    ),
    "three-way comparison": (
        BOTH_WAYS,
        X,
        i8("call i8 @llvm.scmp.i8.i8(i8 %x, i8 0)"),
        i8("%a = call i8 @llvm.smin.i8(i8 %x, i8 1)", "call i8 @llvm.smax.i8(i8 %a, i8 -1)"),
    ),
    "saturating shift": (
        BOTH_WAYS,
        "i8 @(i8 noundef %x)",
        i8("call i8 @llvm.sshl.sat.i8(i8 %x, i8 1)"),
        i8("call i8 @llvm.sadd.sat.i8(i8 %x, i8 %x)"),
    ),
    "saturating conversion": (
        ONE_WAY,
        "i8 @(half %x)",
        i8("fptosi half %x to i8"),
        i8("call i8 @llvm.fptosi.sat.i8.f16(half %x)"),
    ),
    "signed zero": (NEITHER, F, f32("fadd float %x, 0.0"), "ret float %x"),
    "nsz": (ONE_WAY, F, f32("fadd nsz float %x, 0.0"), "ret float %x"),
    "a NaN may change": (ONE_WAY, F, f32("fmul float %x, 1.0"), "ret float %x"),
    "fneg keeps a NaN": (ONE_WAY, F, f32("fsub float -0.0, %x"), f32("fneg float %x")),
    "a NaN has no payload from nowhere": (
        NEITHER,
        F,
        f32("fdiv float 0.0, 0.0"),
        "ret float 0x7FFC000000000000",
    ),
    "a NaN may have either sign": (
        ONE_WAY,
        F,
        f32("fdiv float 0.0, 0.0"),
        "ret float 0xFFF8000000000000",
    ),
    "fadd commutes": (BOTH_WAYS, FG, f32("fadd float %x, %y"), f32("fadd float %y, %x")),
    "nnan": (ONE_WAY, FG, f32("fadd nnan float %x, %y"), f32("fadd float %x, %y")),
    "ninf in a comparison": (
        ONE_WAY,
        "i1 @(float %x)",
        i1("fcmp ninf ueq float %x, 0x7FF0000000000000"),
        i1("fcmp uno float %x, 0.0"),
    ),
    "nofpclass": (
        ONE_WAY,
        ("float @(float nofpclass(nan ninf nnorm nsub nzero) %x)", F),
        f32("call float @llvm.fabs.f32(float %x)"),
        "ret float %x",
    ),
    "is.fpclass": (
        BOTH_WAYS,
        "i1 @(float %x)",
        i1("call i1 @llvm.is.fpclass.f32(float %x, i32 96)"),
        i1("fcmp oeq float %x, 0.0"),
    ),
    "minnum is not minimum": (
        NEITHER,
        FG,
        f32("call float @llvm.minnum.f32(float %x, float %y)"),
        f32("call float @llvm.minimum.f32(float %x, float %y)"),
    ),
    "fmuladd may fuse": (
        ONE_WAY,
        "half @(half noundef %x, half noundef %y)",
        returning("half", "call nnan half @llvm.fmuladd.f16(half %x, half %y, half 1.0)"),
        returning("half", "call nnan half @llvm.fma.f16(half %x, half %y, half 1.0)"),
    ),
    "a poison lane of a mask": (
        ONE_WAY,
        V,
        v2("shufflevector <2 x i8> %v, <2 x i8> undef, <2 x i32> <i32 0, i32 poison>"),
        v2("shufflevector <2 x i8> %v, <2 x i8> undef, <2 x i32> <i32 0, i32 2>"),
    ),
    "a variable lane": (
        ONE_WAY,
        "i8 @(<2 x i8> %v, i8 %x, i8 noundef %i)",
        i8("%w = insertelement <2 x i8> %v, i8 %x, i8 %i", "extractelement <2 x i8> %w, i8 %i"),
        "ret i8 %x",
    ),
    "one lane": (
        BOTH_WAYS,
        "i8 @(<1 x i8> %v)",
        i8("extractelement <1 x i8> %v, i8 0"),
        i8("bitcast <1 x i8> %v to i8"),
    ),
    "merging spreads poison": (
        ONE_WAY,
        V,
        v2("%w = bitcast <2 x i8> %v to i16", "bitcast i16 %w to <2 x i8>"),
        "ret <2 x i8> %v",
    ),
    **{
        f"lane {lane} is the low byte, {layout or 'little-endian'}": (
            expected,
            "i8 @(<2 x i8> %v)",
            i8("%w = bitcast <2 x i8> %v to i16", "trunc i16 %w to i8"),
            i8(f"extractelement <2 x i8> %v, i8 {lane}"),
            layout,
        )
        for expected, lane, layout in [(ONE_WAY, 0, ""), (ONE_WAY, 1, BIG), (NEITHER, 0, BIG)]
    },
    "a reduction has no order": (
        BOTH_WAYS,
        "i32 @(<8 x i32> %v)",
        returning("i32", "call i32 @llvm.vector.reduce.add.v8i32(<8 x i32> %v)"),
        returning(
            "i32",
            "%w = shufflevector <8 x i32> %v, <8 x i32> poison,"
            " <8 x i32> <i32 3, i32 0, i32 6, i32 1, i32 7, i32 4, i32 2, i32 5>",
            "call i32 @llvm.vector.reduce.add.v8i32(<8 x i32> %w)",
        ),
    ),
    "aggregates": (
        ONE_WAY,
        "{i8, [2 x i8]} @(i8 %x)",
        returning("{i8, [2 x i8]}", "insertvalue {i8, [2 x i8]} poison, i8 %x, 1, 1"),
        returning("{i8, [2 x i8]}", "insertvalue {i8, [2 x i8]} zeroinitializer, i8 %x, 1, 1"),
    ),
    "a machine instruction": (
        BOTH_WAYS,
        "<8 x i16> @(<8 x i16> %a, <8 x i16> %b)",
        returning(
            "<8 x i16>",
            "call <8 x i16> @llvm.x86.sse2.pmulhu.w(<8 x i16> %a, <8 x i16> splat (i16 256))",
        ),
        returning("<8 x i16>", "lshr <8 x i16> %a, splat (i16 8)"),
    ),
    "a machine shift takes any amount": (
        ONE_WAY,
        "<4 x i32> @(<4 x i32> %a, <4 x i32> %n)",
        returning("<4 x i32>", "lshr <4 x i32> %a, %n"),
        returning("<4 x i32>", "call <4 x i32> @llvm.x86.avx2.psrlv.d(<4 x i32> %a, <4 x i32> %n)"),
    ),
    "a branch needs a value": (
        ONE_WAY,
        "i8 @(i1 %c, i8 %x)",
        "br i1 %c, label %a, label %b; a: br label %b; b: %r = phi i8 [%x, %a], [1, %0]; ret i8 %r",
        i8("select i1 %c, i8 %x, i8 1"),
    ),
    "switch": (
        ONE_WAY,
        X,
        "switch i8 %x, label %no [i8 1, label %a i8 2, label %a]; a: ret i8 %x; no: unreachable",
        i8("and i8 %x, 3"),
    ),
    "assume": (
        ONE_WAY,
        X,
        "%c = icmp ult i8 %x, 4; call void @llvm.assume(i1 %c); ret i8 %x",
        i8("and i8 %x, 3"),
    ),
    "a trap is not undefined": (
        ONE_WAY,
        X,
        "unreachable",
        "call void @llvm.trap(); unreachable",
    ),
    "a trap is not a return": (
        NEITHER,
        X,
        "ret i8 poison",
        "call void @llvm.trap(); ret i8 poison",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_refinement(name):
    expected, *parts = CASES[name]
    assert verdicts(*parts) == expected

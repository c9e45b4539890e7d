import pytest

from tests.checker.pairs import BOTH_WAYS, NEITHER, ONE_WAY, PROVED, UNSUPPORTED, verdicts

P, PQ = "i8 @(ptr %p)", "i8 @(ptr %p, ptr %q)"
LOAD = "%r = load i8, ptr %p; ret i8 %r"
WIDE = "%v = load <4 x i8>, ptr %p, align 1; %r = extractelement <4 x i8> %v, i8 0; ret i8 %r"
TWO_STORES = "store i8 1, ptr %p; store i8 2, ptr %q;"
TABLE = '@t = constant [4 x i8] c"\\00\\02\\04\\06"'
START = "call void @llvm.lifetime.start.p0(ptr %p);"
TYPED = "store i8 1, ptr %p, !tbaa !3; store i8 2, ptr %q, !tbaa !4;"
TBAA = """
!0 = !{!"root"}
!1 = !{!"a", !0, i64 0}
!2 = !{!"b", !0, i64 0}
!3 = !{!1, !1, i64 0}
!4 = !{!2, !2, i64 0}
"""
GEP = "%r = getelementptr {} i8, ptr %p, i64 %i; ret ptr %r"

CASES = {
    "a load may fail": (ONE_WAY, P, "%v = load i8, ptr %p; ret i8 0", "ret i8 0"),
    "widening": (ONE_WAY, P, WIDE, LOAD),
    "dereferenceable": (BOTH_WAYS, "i8 @(ptr dereferenceable(4) %p)", WIDE, LOAD),
    "one byte short": (ONE_WAY, "i8 @(ptr dereferenceable(3) %p)", WIDE, LOAD),
    "or null": (
        ONE_WAY,
        "i8 @(ptr dereferenceable_or_null(4) %p)",
        "%v = load i8, ptr %p; ret i8 0",
        "ret i8 0",
    ),
    "alignment": (ONE_WAY, P, "%r = load i8, ptr %p, align 4; ret i8 %r", LOAD),
    "align": (BOTH_WAYS, "i8 @(ptr align 4 %p)", "%r = load i8, ptr %p, align 4; ret i8 %r", LOAD),
    "nonnull": (
        ONE_WAY,
        "i1 @(ptr nonnull %p)",
        "%r = icmp eq ptr %p, null; ret i1 %r",
        "ret i1 false",
    ),
    "arguments may alias": (NEITHER, PQ, TWO_STORES + LOAD, TWO_STORES + "ret i8 1"),
    "noalias": (
        BOTH_WAYS,
        "i8 @(ptr noalias %p, ptr %q)",
        TWO_STORES + LOAD,
        TWO_STORES + "ret i8 1",
    ),
    "the order of stores": (
        NEITHER,
        PQ,
        TWO_STORES + "ret i8 0",
        "store i8 2, ptr %q; store i8 1, ptr %p; ret i8 0",
    ),
    "a dead store": (
        BOTH_WAYS,
        P,
        "store i8 1, ptr %p; store i8 2, ptr %p; ret i8 0",
        "store i8 2, ptr %p; ret i8 0",
    ),
    "storing what is there": (
        ONE_WAY,
        P,
        "%r = load i8, ptr %p; store i8 %r, ptr %p; ret i8 %r",
        LOAD,
    ),
    "memory may be undef": (
        ONE_WAY,
        P,
        "%v = load i8, ptr %p; %r = add i8 %v, %v; ret i8 %r",
        "%v = load i8, ptr %p; %r = shl i8 %v, 1; ret i8 %r",
    ),
    "a store on one path": (
        ONE_WAY,
        "void @(ptr dereferenceable(1) %p, i1 noundef %c)",
        "%v = load i8, ptr %p; %s = select i1 %c, i8 7, i8 %v; store i8 %s, ptr %p; ret void",
        "br i1 %c, label %a, label %b; a: store i8 7, ptr %p; br label %b; b: ret void",
    ),
    "one lane of a vector": (
        ONE_WAY,
        "void @(ptr %p, i8 %x, i64 noundef %i)",
        "%v = load <4 x i8>, ptr %p; %j = and i64 %i, 3;"
        "%w = insertelement <4 x i8> %v, i8 %x, i64 %j;"
        "store <4 x i8> %w, ptr %p; ret void",
        "%j = and i64 %i, 3; %q = getelementptr inbounds i8, ptr %p, i64 %j;"
        "store i8 %x, ptr %q; ret void",
    ),
    "a frozen value is stored twice": (
        ONE_WAY,
        "void @(ptr %p)",
        "store <2 x i8> undef, ptr %p; ret void",
        "%f = freeze <2 x i8> poison; store <2 x i8> %f, ptr %p; ret void",
    ),
    **{
        f"byte order {order}": (
            expected,
            P,
            "store i16 258, ptr %p;" + LOAD,
            "store i16 258, ptr %p; ret i8 1",
            f'target datalayout = "{order}"',
        )
        for order, expected in (("e", NEITHER), ("E", BOTH_WAYS))
    },
    "an alloca is private": (
        BOTH_WAYS,
        "i8 @(ptr %q)",
        "%p = alloca i8;" + TWO_STORES + LOAD,
        "store i8 2, ptr %q; ret i8 1",
    ),
    "an alloca starts undef": (ONE_WAY, "i8 @()", "%p = alloca i8;" + LOAD, "ret i8 5"),
    "an alloca has a size": (
        ONE_WAY,
        "i8 @()",
        "%p = alloca i16; store i32 0, ptr %p, align 1; ret i8 0",
        "ret i8 0",
    ),
    "a lifetime starts afresh": (
        (PROVED, UNSUPPORTED),
        "i8 @()",
        f"%p = alloca i8; {START} store i8 1, ptr %p; {START}" + LOAD,
        "ret i8 5",
    ),
    "a dead alloca takes no store": (
        (PROVED, UNSUPPORTED),
        "i8 @()",
        f"%p = alloca i8; store i8 1, ptr %p; {START} ret i8 0",
        "ret i8 5",
    ),
    "a live alloca keeps its value": (
        BOTH_WAYS,
        "i8 @()",
        f"%p = alloca i8; {START} store i8 1, ptr %p;" + LOAD,
        "ret i8 1",
    ),
    "a stored pointer may be poison": (
        ONE_WAY,
        "void @(ptr %p, ptr %q)",
        "store ptr poison, ptr %p; ret void",
        "store ptr %q, ptr %p; ret void",
    ),
    "null is zeros": (
        BOTH_WAYS,
        "void @(ptr %p)",
        "store ptr null, ptr %p; ret void",
        "store i64 0, ptr %p, align 8; ret void",
    ),
    "a pointer that the caller left": (
        NEITHER,
        "ptr @(ptr %p)",
        "%q = load ptr, ptr %p; ret ptr %q",
        "%q = load ptr, ptr %p; ret ptr %p",
    ),
    "part of a byte is read only as it was stored": (
        NEITHER,
        "void @(ptr %p)",
        "store i4 1, ptr %p; ret void",
        "store i8 1, ptr %p; ret void",
    ),
    "!tbaa may rule out aliasing": (
        (UNSUPPORTED, UNSUPPORTED),
        PQ,
        TYPED + LOAD,
        TYPED + "ret i8 1",
        TBAA,
    ),
    "but it hides no other fault": (NEITHER, PQ, TYPED + LOAD, TYPED + "ret i8 3", TBAA),
    "a global can change": (
        NEITHER,
        "i8 @()",
        "%r = load i8, ptr @g; ret i8 %r",
        "ret i8 3",
        "@g = global i8 3",
    ),
    "a constant table": (
        ONE_WAY,
        "i8 @(i8 %i)",
        "%p = getelementptr i8, ptr @t, i8 %i;" + LOAD,
        "%r = shl i8 %i, 1; ret i8 %r",
        TABLE,
    ),
    "a constant cannot change": (
        ONE_WAY,
        "i8 @()",
        "store i8 0, ptr @t; ret i8 0",
        "ret i8 1",
        TABLE,
    ),
    **{
        f"getelementptr {flag}": (
            ONE_WAY,
            "ptr @(ptr %p, i64 %i)",
            GEP.format(flag),
            GEP.format(""),
        )
        for flag in ("inbounds", "nusw", "nuw")
    },
    "inbounds implies nusw": (
        ONE_WAY,
        "ptr @(ptr %p, i64 noundef %i)",
        GEP.format("inbounds"),
        GEP.format("nusw"),
    ),
    "equal addresses are not equal pointers": (
        NEITHER,
        "ptr @(ptr noundef %p, ptr noundef %q)",
        "%c = icmp eq ptr %p, %q; %r = select i1 %c, ptr %p, ptr %q; ret ptr %r",
        "ret ptr %q",
    ),
    "a pointer through memory": (
        BOTH_WAYS,
        P,
        "%a = alloca ptr; store ptr %p, ptr %a; %q = load ptr, ptr %a;"
        "%r = load i8, ptr %q; ret i8 %r",
        LOAD,
    ),
    **{
        f"!{name}": (
            ONE_WAY,
            P,
            f"%r = load i8, ptr %p, !{name} !0; ret i8 %r",
            LOAD,
            f"!0 = !{{{node}}}",
        )
        for name, node in (("range", "i8 0, i8 2, i8 5, i8 7"), ("noundef", ""))
    },
    "readonly": (ONE_WAY, ("i8 @(ptr readonly %p)", P), *["store i8 0, ptr %p; ret i8 0"] * 2),
    "memory(argmem)": (
        ONE_WAY,
        ("i8 @() memory(argmem: read)", "i8 @()"),
        *["%r = load i8, ptr @g; ret i8 %r"] * 2,
        "@g = global i8 3",
    ),
    "memcpy": (
        ONE_WAY,
        "void @(ptr %p, ptr %q)",
        *(
            f"call void @llvm.{name}.p0.p0.i64(ptr %p, ptr %q, i64 2, i1 false); ret void"
            for name in ("memcpy", "memmove")
        ),
    ),
    "memset": (
        BOTH_WAYS,
        "void @(ptr %p)",
        "call void @llvm.memset.p0.i64(ptr %p, i8 1, i64 2, i1 false); ret void",
        "store i16 257, ptr %p, align 1; ret void",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_refinement(name):
    expected, *parts = CASES[name]
    assert verdicts(*parts) == expected

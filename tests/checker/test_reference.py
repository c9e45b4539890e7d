"""Corners of LLVM's language reference, at each of which a careless model gives a false proof."""

import pytest

import lanefold
from tests.checker.pairs import (
    BOTH_WAYS,
    ONE_WAY,
    PROVED,
    REFUTED,
    UNSUPPORTED,
    function,
    result,
    verdicts,
)

EXTREMES = {"fmin": "minnum", "fmax": "maxnum", "fminimum": "minimum", "fmaximum": "maximum"}


def call(type, text):
    return f"%r = call {type} @llvm.{text}; ret {type.removeprefix('nnan ')} %r"


@pytest.mark.parametrize("reduction", EXTREMES)
def test_a_float_reduction_treats_nans_as_its_own_operation_does(reduction):
    def verdict(name):
        lanes = "%a = extractelement <2 x half> %v, i8 0; %b = extractelement <2 x half> %v, i8 1;"
        return result(
            "half @(<2 x half> noundef %v)",
            lanes + call("half", f"{name}(half %a, half %b)"),
            call("half", f"vector.reduce.{reduction}(<2 x half> %v)"),
        ).verdict

    assert verdict(EXTREMES[reduction]) == PROVED
    assert verdict(f"{reduction[1:4]}imumnum") == REFUTED


@pytest.mark.parametrize(
    ("returns", "takes", "name"),
    [
        ("float", "<1 x float>", "vector.reduce.fmax"),
        ("<2 x float>", "<2 x float>", "vector.reverse"),
        ("float", "float", "amdgcn.fract"),
    ],
)
def test_every_call_has_its_fast_math_flags(returns, takes, name):
    sides = (call(flag + returns, f"{name}({takes} %v)") for flag in ("nnan ", ""))
    assert verdicts(f"{returns} @({takes} noundef %v)", *sides) == ONE_WAY


@pytest.mark.parametrize(
    ("sign", "extend", "shift", "highest"), [("s", "sext", "ashr", 7), ("u", "zext", "lshr", 15)]
)
def test_a_fixed_point_product_may_round_either_way(sign, extend, shift, highest):
    def rounded(bias):
        lowest = -8 * (sign == "s")
        return (
            f"%a = {extend} i4 %x to i12; %b = {extend} i4 %y to i12; %p = mul i12 %a, %b;"
            f"%q = add i12 %p, {bias}; %s = {shift} i12 %q, 2;"
            f"%h = call i12 @llvm.smin(i12 %s, i12 {highest});"
            f"%l = call i12 @llvm.smax(i12 %h, i12 {lowest}); %r = trunc i12 %l to i4; ret i4 %r"
        )

    signature = "i4 @(i4 noundef %x, i4 noundef %y)"
    product = call("i4", f"{sign}mul.fix.sat(i4 %x, i4 %y, i32 2)")
    for bias in (0, 2, 3):
        assert verdicts(signature, product, rounded(bias)) == ONE_WAY
    assert result(signature, product, rounded(4)).verdict == REFUTED


def test_two_fixed_point_products_need_not_agree():
    product = "call i4 @llvm.smul.fix.sat(i4 %x, i4 %x, i32 2)"
    twice = f"%a = {product}; %b = {product}; %r = xor i4 %a, %b; ret i4 %r"
    assert verdicts("i4 @(i4 noundef %x)", twice, "ret i4 0") == ONE_WAY


def test_a_tail_call_leaves_allocas_alone():
    body = "%a = alloca i8; {0} call void @llvm.memset(ptr {1}, i8 1, i64 1, i1 0); ret void"
    for pointer, expected in (("%a", ONE_WAY), ("%p", BOTH_WAYS)):
        sides = (body.format(mark, pointer) for mark in ("tail", ""))
        assert verdicts("void @(ptr %p)", *sides) == expected


def test_a_trap_does_not_return():
    sides = (f"call void @llvm.trap() {word}; unreachable" for word in ("willreturn", ""))
    assert verdicts("void @()", *sides) == ONE_WAY


@pytest.mark.parametrize(
    ("returns", "value", "enough", "too_little"),
    [
        ("ptr", "getelementptr i8, ptr %p, i8 1", "ret: address, provenance", "address"),
        ("i64", "ptrtoaddr ptr %p to i64", "address", "ret: address, provenance"),
        ("i1", "icmp eq ptr %p, null", "address_is_null", "provenance"),
        ("i1", "icmp eq ptr %p, %q", "address", "address_is_null"),
    ],
)
def test_captures_names_what_may_escape(returns, value, enough, too_little):
    def verdict(parts):
        signatures = [f"{returns} @(ptr {word} %p, ptr %q)" for word in ("", f"captures({parts})")]
        return result(signatures, *[f"%r = {value}; ret {returns} %r"] * 2).verdict

    assert (verdict(enough), verdict(too_little)) == (PROVED, UNSUPPORTED)


def test_the_type_of_a_returned_structure_is_part_of_the_convention():
    signatures = [f"void @(ptr sret({type}) %p)" for type in ("i8", "i64")]
    assert result(signatures, "ret void", "ret void").verdict == UNSUPPORTED


@pytest.mark.parametrize(
    ("variable", "expected"), [("global i8 0", PROVED), ("external global i8", UNSUPPORTED)]
)
def test_only_a_definition_can_gain_alignment(variable, expected):
    old, new = (
        f"@g = {variable}, align {n}\n"
        + function("f", "i8 @()", f"%r = load i8, ptr @g, align {n}; ret i8 %r")
        for n in (1, 16)
    )
    assert lanefold.check(old, new)[0].verdict == expected


def test_a_numbered_type_is_no_value():
    sides = (f"%p = alloca %0; ret i8 {name}" for name in ("%0", "%y"))
    assert result("i8 @(i8 %0, i8 %y)", *sides, "%0 = type { i8 }").verdict == REFUTED


JUMP = "%p = load ptr, ptr @t; indirectbr ptr %p, [label %{0}, label %{1}];"
ASSEMBLY = 'call void asm sideeffect "nop{}", ""(); ret i8 0'


@pytest.mark.parametrize(
    ("prelude", "bodies"),
    [
        (
            "@t = constant ptr blockaddress(@f, %a)",
            [(JUMP + "{0}: ret i8 0; {1}: ret i8 1").format(*order) for order in ("ab", "ba")],
        ),
        ("", [ASSEMBLY.format(""), ASSEMBLY.format(" !dbg !1")]),
        ("", [ASSEMBLY.format(""), ASSEMBLY.format(" ''")]),
    ],
)
def test_addresses_of_labels_and_strings_tell_functions_apart(prelude, bodies):
    old, new = (f"{prelude}\n{function('f', 'i8 @()', body)}" for body in bodies)
    assert lanefold.check(old, old)[0].verdict == PROVED
    assert lanefold.check(old, new)[0].verdict == UNSUPPORTED


EQUAL = "%r = icmp eq ptr @a, @b; ret i1 %r"
IS_NULL = "%r = icmp eq ptr addrspace(3) @a, null; ret i1 %r"
SMALL = 'target datalayout = "p:16:16"'
READ_BACK = "store i1 0, ptr %p; %r = load i1, ptr %p; ret i1 %r"
# A signature, a source, a target that cannot stand for it, and what the module has besides.
WRONG = {
    "too large an alloca": ("i1 @()", "ret i1 0", "%p = alloca i8, i64 -1; ret i1 1"),
    "too large a global": (
        *("i1 @()", "ret i1 0", "%v = load i8, ptr @g; ret i1 1"),
        f"{SMALL}\n@g = global [40000 x i8] zeroinitializer",
    ),
    "an alloca does not bound its size": (
        *("i1 @(i64 noundef %n)", "ret i1 0"),
        "%p = alloca i8, i64 %n; %r = icmp slt i64 %n, 0; ret i1 %r",
    ),
    "weak globals": ("i1 @()", "ret i1 0", EQUAL, "@a = weak global i8 0\n@b = weak global i8 0"),
    "a global at null": ("i1 @()", "ret i1 0", IS_NULL, "@a = addrspace(3) global i8 0"),
    "allocas that take turns": (
        *("i1 @()", "ret i1 0"),
        "%p = alloca i8; %q = alloca i8; call void @llvm.lifetime.start(ptr %p);"
        "call void @llvm.lifetime.end(ptr %p); call void @llvm.lifetime.start(ptr %q);"
        "%r = icmp eq ptr %p, %q; ret i1 %r",
    ),
    "a bit of a byte": (
        "i1 @(ptr %p)",
        "%v = load i8, ptr %p; %r = trunc i8 %v to i1; ret i1 %r",
        "%r = load i1, ptr %p; ret i1 %r",
    ),
    "writeonly may read back": ("i1 @(ptr writeonly %p)", READ_BACK, "ret i1 1"),
    "memory(write) may read back": ("i1 @(ptr %p) memory(write)", READ_BACK, "ret i1 1"),
    "errno": ("i1 @(ptr %p) memory(errnomem: write)", "store i32 1, ptr %p; ret i1 0", "ret i1 0"),
    "a pointer in a structure is no argument": (
        ("i8 @({ptr} %s)", "i8 @({ptr} %s) memory(argmem: read)"),
        *["%p = extractvalue {ptr} %s, 0; %r = load i8, ptr %p; ret i8 %r"] * 2,
    ),
    "a non-integral pointer may move": (
        *("i1 @(ptr addrspace(1) noundef %p)", "ret i1 0"),
        "%a = ptrtoint ptr addrspace(1) %p to i1; %b = ptrtoint ptr addrspace(1) %p to i1;"
        "%r = xor i1 %a, %b; ret i1 %r",
        'target datalayout = "ni:1"',
    ),
    "volatile, with a quoted name": (
        *("i1 @(ptr %p)", '%"é" = load volatile i8, ptr %p; ret i1 0', "ret i1 0"),
    ),
    "a name is no trap": (
        "i1 @()",
        *(f'%"call void @llvm.trap(" = call i8 @llvm.ctpop(i8 1); ret i1 {n}' for n in (0, 1)),
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_there_is_no_proof(name):
    assert result(*WRONG[name]).verdict in (REFUTED, UNSUPPORTED)


def test_plain_globals_are_apart():
    assert verdicts("i1 @()", EQUAL, "ret i1 0", "@a = global i8 0\n@b = global i8 0") == BOTH_WAYS

"""NEON instructions in LLVM IR: they are selected at any lane count that pays, and are right."""

import re

import numpy as np
import pytest

import lanefold
from lanefold import targets
from lanefold.llvm import codegen
from tests.opt.random_ir import RandomFunction
from tests.opt.running import assert_computes, edgy_bytes, under_qemu
from tests.opt.test_reports import report
from tests.qemu.guest import needs_tools

TARGET = "neoverse-n1"
CPU = targets.cpu(TARGET)
CASES = 32


def mnemonics(text, target=TARGET):
    found = re.findall(r"(?m)^\t([a-z]\w*)", codegen.assembly(text, targets.cpu(target)))
    return [each for each in found if each not in ("ret", "hint")]


REPORTS = {
    "load-ext-ext": ("ldr ushll ushll", lambda a, b: a.view(np.uint8)[:, :4]),
    "sqshrun": ("sqshrun", lambda a, b: np.clip(a >> 3, 0, 255)),
    "sqdmulh-fixsat": ("sqdmulh", lambda a, b: np.minimum(a * np.int32(b) >> 15, 32767) & 0xFFFF),
    "div255-rounding": (
        "umull urshr raddhn",
        lambda a, b: (a.view(np.uint8) * np.int32(b.view(np.uint8)) + 127)[:, :8] // 255,
    ),
}


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_takes_the_fewest_instructions_known(name):
    assert mnemonics(lanefold.optimize(report(name))) == REPORTS[name][0].split()


@needs_tools
@pytest.mark.parametrize("name", REPORTS)
def test_a_report_computes_the_right_values(name):
    arguments = edgy_bytes(np.random.default_rng(0), 8 * CASES, 2)
    arguments[0, :, :2] = 0, 0x80  # The one product that saturates.
    a, b = (arguments[:, place, :16].copy().view(np.int16) for place in (0, 1))
    found = under_qemu(lanefold.optimize(report(name)), TARGET, arguments)
    np.testing.assert_array_equal(found, REPORTS[name][1](a, b))


def steps(*operations, first=0):
    """Each takes the line before it, and a constant."""
    return [
        f"call W @llvm.{op}(W %{at}, W splat (w {n}))"
        if op in ("smin", "smax")
        else f"{op} W %{at}, splat (w {n})"
        for at, (op, n) in enumerate(operations, first)
    ]


def narrowed(start, *operations):
    return [start, *steps(*operations), f"trunc W %{len(operations)} to N"]


def clamp(bits):
    return ("smax", -(1 << bits - 1)), ("smin", (1 << bits - 1) - 1)


# N and W are narrow and wide vectors. The inputs are %a and %b, with their sign extensions %x and
# %y and their zero extensions %p and %q. Each line's result is %0, %1 and so on.
PRODUCT = "mul W %x, %y"
IDIOMS = {
    "shsub": (16, narrowed("sub W %x, %y", ("lshr", 1))),
    "usqadd": (8, narrowed("add W %p, %y", ("smax", 0), ("smin", 255))),
    "suqadd": (16, narrowed("add W %x, %q", *clamp(16))),
    "sqneg": (16, narrowed("sub W zeroinitializer, %x", *clamp(16))),
    "sqshl": (16, narrowed("shl W %x, splat (w 3)", *clamp(16))),
    "sqshlu": (8, narrowed("shl W %x, splat (w 2)", ("smax", 0), ("smin", 255))),
    "srshr": (32, narrowed("add W %x, splat (w 64)", ("ashr", 7))),
    "sqrdmulh": (16, narrowed(PRODUCT, ("add", 1 << 14), ("ashr", 15), *clamp(16))),
    "sqrdmulh 32": (32, narrowed(PRODUCT, ("add", 1 << 30), ("ashr", 31), *clamp(32))),
    "sqdmulh": (32, narrowed("mul W %x, splat (w 1518500250)", ("add", 1 << 37), ("ashr", 38))),
    "sqrshrun": (8, narrowed("sub W %x, %q", ("add", 2), ("ashr", 2), ("smax", 0), ("smin", 255))),
    "raddhn": (8, narrowed("mul W %p, %q", ("add", 127), ("udiv", 255))),
    "cls": (
        16,
        [
            "xor N %a, splat (n -1)",
            "call N @llvm.ctlz(N %a, i1 0)",
            "call N @llvm.ctlz(N %0, i1 0)",
            "call N @llvm.smax(N %1, N %2)",
        ],
    ),
}


def idiom(name, size):
    bits, lines = IDIOMS[name]
    body = "\n".join(f"%{number} = {line}" for number, line in enumerate(lines))
    text = f"""define N @f(N %a, N %b) {{
    start:
      %x = sext N %a to W
      %y = sext N %b to W
      %p = zext N %a to W
      %q = zext N %b to W
      {body}
      ret N %{len(lines) - 1}
    }}"""
    types = {"n": f"i{bits}", "w": f"i{2 * bits}"}
    types |= {key.upper(): f"<{size // bits} x {type}>" for key, type in types.items()}
    return re.sub(r"\b[NWnw]\b", lambda found: types[found[0]], text)


def dot(extend, lanes, group, bits, *, weighted=True):
    """The sum of each `group` of neighbouring products, or with none, of all."""
    narrow, count = f"<{lanes} x i8>", lanes // (group or 1)
    part, wide = f"<{count} x i8>", f"<{count} x i{bits}>"
    lines, total = [], "zeroinitializer"
    for i in reversed(range(group or 1)):
        picks = ", ".join(f"i32 {lane}" for lane in range(i, lanes, group or 1))
        for v in "ab":
            lines.append(
                f"%{v}{i} = shufflevector {narrow} %{v}, {narrow} poison, <{count} x i32> <{picks}>"
            )
            lines.append(f"%{v}w{i} = {extend} {part} %{v}{i} to {wide}")
        lines.append(f"%m{i} = mul {wide} %aw{i}, %bw{i}")
        lines.append(f"%s{i} = add {wide} %{'m' if weighted else 'aw'}{i}, {total}")
        total = f"%s{i}"
    if not group:
        lines.append(f"%r = call i{bits} @llvm.vector.reduce.add({wide} {total})")
        wide, total = f"i{bits}", "%r"
    header = f"define {wide} @f({narrow} %a, {narrow} %b) {{"
    return "\n".join([header, *lines, f"ret {wide} {total}", "}"])


def butterflies():
    """Two shuffles each take half of a sum and of a difference, and a second stage follows."""
    order, type = [5, 2, 7, 0, 3, 6, 1, 4], "<8 x i32>"
    lines, x, y = [], "%a", "%b"
    for stage in (1, 2):
        lines += [f"%p{stage} = add {type} {x}, {y}", f"%m{stage} = sub {type} {x}, {y}"]
        x, y = f"%x{stage}", f"%y{stage}"
        for name, flip in ((x, 0), (y, stage)):
            picks = ", ".join(f"i32 {(i ^ flip) + 8 * bool((i ^ flip) & stage)}" for i in order)
            lines.append(
                f"{name} = shufflevector {type} %p{stage}, {type} %m{stage}, {type} <{picks}>"
            )
    lines += [f"%r = xor {type} {x}, {y}", f"ret {type} %r"]
    return "\n".join([f"define {type} @f({type} %a, {type} %b) {{", *lines, "}"])


FUNCTIONS = {
    "sub of butterflies": butterflies(),
    **{f"{name} {size}": idiom(name, size) for name in IDIOMS for size in (64, 128, 256)},
    **{f"udot {lanes}": dot("zext", lanes, 4, 32) for lanes in (16, 64)},
    **{f"sdot {lanes}": dot("sext", lanes, 4, 32) for lanes in (16, 64)},
    **{f"udot of all {lanes}": dot("zext", lanes, 0, 32) for lanes in (8, 16, 64)},
    "uaddlp": dot("zext", 32, 2, 16, weighted=False),
    "saddlp": dot("sext", 16, 2, 16, weighted=False),
    "uaddlp of all": dot("zext", 16, 0, 32, weighted=False),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_instruction_is_selected_and_the_code_is_no_longer(name):
    before, after = map(mnemonics, (FUNCTIONS[name], lanefold.optimize(FUNCTIONS[name], TARGET)))
    assert name.split()[0] in after
    assert len(after) <= len(before)


@needs_tools
@pytest.mark.parametrize("name", FUNCTIONS)
def test_qemu_computes_what_the_original_means(name):
    assert_computes(lanefold.optimize(FUNCTIONS[name], TARGET), FUNCTIONS[name], TARGET)


@needs_tools
@pytest.mark.parametrize("seed", range(40))
def test_qemu_computes_what_a_random_function_means(seed):
    text = RandomFunction(seed, 3 + seed % 2, True).text
    assert_computes(lanefold.optimize(text, TARGET), text, TARGET)


def test_butterflies_compute_only_the_lanes_that_they_use():
    texts = butterflies(), lanefold.optimize(butterflies(), TARGET)
    before, after = (sum(map(mnemonics(text).count, ("add", "sub"))) for text in texts)
    assert after < before == 8


def test_a_cpu_without_dot_products_gets_none():
    after = lanefold.optimize(FUNCTIONS["udot 16"], "cortex-a53")
    assert "udot" not in mnemonics(after, "cortex-a53")


@pytest.mark.parametrize("name", ["sqrshrun 64", "srshr 64", "sqshlu 64", "saddlp"])
def test_the_checker_proves_the_instructions(name):
    (result,) = lanefold.check(FUNCTIONS[name], lanefold.optimize(FUNCTIONS[name], TARGET))
    assert result.verdict == "proved"


def test_the_checker_refutes_a_wrong_shift():
    before = FUNCTIONS["sqrshrun 64"]
    after = lanefold.optimize(before, TARGET).replace("i32 2)", "i32 3)")
    assert lanefold.check(before, after)[0].verdict == "refuted"


def test_a_partial_reduction_keeps_its_dot_product():
    text = """define <4 x i32> @f(<4 x i32> %total, <16 x i8> %a, <16 x i8> %b) {
      %x = zext <16 x i8> %a to <16 x i32>
      %y = zext <16 x i8> %b to <16 x i32>
      %m = mul <16 x i32> %x, %y
      %r = call <4 x i32> @llvm.vector.partial.reduce.add(<4 x i32> %total, <16 x i32> %m)
      ret <4 x i32> %r
    }"""
    assert mnemonics(lanefold.optimize(text, TARGET)) == ["udot"]


def test_a_name_makes_no_partial_reduction():
    text = """declare i32 @partial.reduce.start()
    define i32 @f() {
      %a = call i32 @partial.reduce.start()
      %b = add i32 %a, 0
      ret i32 %b
    }"""
    assert "ret i32 %a" in lanefold.optimize(text, TARGET)


@pytest.mark.parametrize(
    ("limit", "is_first", "is_bounded"), [(225, True, False), (226, True, True), (9, False, True)]
)
def test_an_index_is_bounded_unless_that_was_assumed_before(limit, is_first, is_bounded):
    lines = ["call void @llvm.assume(i1 %below)", "%v = load <225 x i32>, ptr %p"]
    text = f"""declare void @stop() memory(none)
    define i32 @f(ptr %p, i64 %i) {{
      %below = icmp ult i64 %i, {limit}
      {" call void @stop() ".join(lines if is_first else lines[::-1])}
      %r = extractelement <225 x i32> %v, i64 %i
      ret i32 %r
    }}"""
    after = lanefold.optimize(text, TARGET)
    assert "load i32" in after
    assert ("umin" in after) == is_bounded
    assert "freeze i64 %i" in after

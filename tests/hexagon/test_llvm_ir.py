"""HVX instructions in LLVM IR: they are selected at any lane count that pays, and are right."""

import re

import numpy as np
import pytest

import lanefold
from lanefold import targets
from lanefold.llvm import codegen
from tests.qemu.guest import needs_tools, run

ROOM = 1024  # Bytes for each operand, and for the result.
CPU = targets.cpu("hexagon-v66")

# N and W are narrow and wide vectors. The inputs are %a and %b, their extensions %x and %y, and a
# wide %v. Each line's result is %0, %1 and so on.
TRUNCATE = "trunc W %{} to N".format


def clamped(value, low, high):
    return [
        f"call W @llvm.smax(W %{value}, W splat (w {low}))",
        f"call W @llvm.smin(W %{value + 1}, W splat (w {high}))",
        TRUNCATE(value + 2),
    ]


SIGNS = [
    "xor N %a, splat (n -1)",
    "call N @llvm.ctlz(N %a, i1 0)",
    "call N @llvm.ctlz(N %0, i1 0)",
    "call N @llvm.smax(N %1, N %2)",
]
ROUNDED_PRODUCT = ["mul W %x, %y", "add W %0, splat (w 16384)", "ashr W %1, splat (w 15)"]
ROUNDED = ["ashr W %v, splat (w 1)", "add W %0, splat (w 4)", "ashr W %1, splat (w 3)"]
IDIOMS = {
    "vavgh": (16, ["add W %x, %y", "lshr W %0, splat (w 1)", TRUNCATE(1)]),
    "vavgwrnd": (
        32,
        ["add W %x, %y", "add W %0, splat (w 1)", "lshr W %1, splat (w 1)", TRUNCATE(2)],
    ),
    "vnavgh": (16, ["sub W %x, %y", "lshr W %0, splat (w 1)", TRUNCATE(1)]),
    "vaddbsat": (8, ["add W %x, %y", *clamped(0, -128, 127)]),
    "vsubwsat": (32, ["sub W %x, %y", *clamped(0, -(2**31), 2**31 - 1)]),
    "vabsdiffh": (16, ["sub W %x, %y", "call W @llvm.abs(W %0, i1 0)", TRUNCATE(1)]),
    "vnormamth": (16, SIGNS),
    "vnormamtw": (32, SIGNS),
    "vmpyhvsrs": (16, [*ROUNDED_PRODUCT, *clamped(2, -32768, 32767)]),
    "vmpyowh.sacc": (
        32,
        ["mul W %x, %y", "ashr W %0, splat (w 31)", *clamped(1, -(2**31), 2**31 - 1)],
    ),
    "vpackhub.sat": (8, ["xor W %v, %x", *clamped(0, 0, 255)]),
    "vasrwuhsat": (16, ["ashr W %v, splat (w 9)", *clamped(0, 0, 65535)]),
    "vasrhbrndsat": (8, [*ROUNDED, *clamped(2, -128, 127)]),
    "vasrwh": (16, ["lshr W %v, splat (w 5)", TRUNCATE(0)]),
}


def weighted(a, b, first=0):
    return [
        f"mul W {a[0]}, splat (w {a[1]})",
        f"mul W {b[0]}, splat (w {b[1]})",
        f"add W %{first}, %{first + 1}",
    ]


# Here %p and %q are the zero extensions, %k and %l splats of extended scalars, and EVEN and ODD
# pick those lanes of two vectors.
NEIGHBOURS = ["shufflevector N %a, N %b, EVEN", "shufflevector N %a, N %b, ODD"]
PRODUCTS = {
    "vmpabus": (8, [*weighted(("%p", 3), ("%q", 5)), "lshr W %2, splat (w 3)", TRUNCATE(3)]),
    "vmpahb": (
        16,
        [*weighted(("%x", 7), ("%y", -9)), "ashr W %2, splat (w 4)", *clamped(3, -32768, 32767)],
    ),
    "vmpabuu": (
        8,
        ["mul W %p, %k", "mul W %q, %l", "add W %0, %1", "lshr W %2, splat (w 8)", TRUNCATE(3)],
    ),
    "vmpyh.acc": (
        16,
        [*weighted(("%x", 1000), ("%y", -3000)), "ashr W %2, splat (w 12)", TRUNCATE(3)],
    ),
    "vmpyubv": (
        8,
        ["mul W %p, %q", "add W %0, splat (w 128)", "lshr W %1, splat (w 8)", TRUNCATE(2)],
    ),
    "vmpybusv": (8, ["mul W %p, %y", "ashr W %0, splat (w 6)", *clamped(1, -128, 127)]),
    "vsububh": (8, ["sub W %p, %q", "mul W %0, %0", "lshr W %1, splat (w 8)", TRUNCATE(2)]),
    "vdmpybus": (
        8,
        [*NEIGHBOURS, "zext N %0 to W", "zext N %1 to W", *weighted(("%2", 11), ("%3", -5), 4)],
    ),
    "vdmpyhb": (
        16,
        [*NEIGHBOURS, "sext N %0 to W", "sext N %1 to W", *weighted(("%2", 11), ("%3", -5), 4)],
    ),
}
IDIOMS |= PRODUCTS


def picks(lanes):
    return f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"


def function(name, size):
    """It works on `size` bits of narrow lanes."""
    bits, lines = IDIOMS[name]
    count = size // bits
    splats = "".join(
        f"""%{k}.0 = load n, ptr {pointer}
        %{k}.1 = zext n %{k}.0 to w
        %{k}.2 = insertelement W poison, w %{k}.1, i64 0
        %{k} = shufflevector W %{k}.2, W poison, {picks([0] * count)}
        """
        for k, pointer in (("k", "%result"), ("l", "%second"))
    )
    stored = "W" if "W" in lines[-1].split(" to ")[-1] else "N"
    body = "\n".join(f"%{number} = {line}" for number, line in enumerate(lines))
    text = f"""define void @f(ptr %memory) {{
    entry:
      %second = getelementptr i8, ptr %memory, i32 {ROOM}
      %result = getelementptr i8, ptr %memory, i32 {2 * ROOM}
      %a = load N, ptr %memory, align 128
      %b = load N, ptr %second, align 128
      %v = load W, ptr %second, align 128
      %x = sext N %a to W
      %y = sext N %b to W
      %p = zext N %a to W
      %q = zext N %b to W
      {splats}
      {body}
      store {stored} %{len(lines) - 1}, ptr %result, align 128
      ret void
    }}"""
    types = {"n": f"i{bits}", "w": f"i{2 * bits}"}
    types |= {key.upper(): f"<{size // bits} x {type}>" for key, type in types.items()}
    types |= {"EVEN": picks(range(0, 2 * count, 2)), "ODD": picks(range(1, 2 * count, 2))}
    return re.sub(r"\b([NWnw]|EVEN|ODD)\b", lambda found: types[found[0]], text)


def length(text):
    """How many vector instructions it has, but for constants, which a loop would hoist."""
    return len(re.findall(r"= v(?!splat)[a-z]", codegen.assembly(text, CPU)))


@pytest.mark.parametrize("name", IDIOMS)
@pytest.mark.parametrize("size", [1024, 2048])
def test_the_instruction_is_selected_and_shortens_the_code(name, size):
    before = function(name, size)
    after = lanefold.optimize(before, "hexagon-v66")
    assert f"V6.{name}.128B" in after
    assert length(after) < length(before)


@pytest.mark.parametrize("name", IDIOMS)
def test_vectors_in_scalar_registers_are_left_there(name):
    assert "llvm.hexagon" not in lanefold.optimize(function(name, 64), "hexagon-v66")


@needs_tools
@pytest.mark.parametrize("name", IDIOMS)
@pytest.mark.parametrize("size", [512, 2048])
def test_qemu_gives_the_same_values(name, size):
    rng, extremes = np.random.default_rng(0), np.array([0, 0, 0x7F, 0x80, 0xFF, 0xFF], np.uint8)
    noise = rng.integers(0, 256, 3 * ROOM, np.uint8)
    memory = np.where(rng.random(3 * ROOM) < 0.6, rng.choice(extremes, 3 * ROOM), noise).tobytes()
    before = function(name, size)
    old, new = (
        run("hexagon-v66", codegen.object_code(text, CPU), "f", memory)
        for text in (before, lanefold.optimize(before, "hexagon-v66"))
    )
    assert new == old != memory


@pytest.mark.parametrize("name", ["vmpabus", "vmpyubv"])
def test_nothing_is_interleaved_between_a_widening_and_its_narrow(name):
    after = lanefold.optimize(function(name, 1024), "hexagon-v66")
    assert len(re.findall(r"= v[a-z]+(?<!vmem)\(", codegen.assembly(after, CPU))) == 2


@pytest.mark.parametrize("name", ["vdmpybus", "vmpabus"])
def test_the_checker_proves_instructions_that_take_pairs_and_scalars(name):
    before = function(name, 1024)
    (result,) = lanefold.check(before, lanefold.optimize(before, "hexagon-v66"))
    assert result.verdict == "proved"


@pytest.mark.parametrize("name", ["vavgh", "vaddbsat", "vasrwh"])
def test_poison_in_a_lane_does_not_spread_through_its_word(name):
    before = function(name, 1024)
    (result,) = lanefold.check(before, lanefold.optimize(before, "hexagon-v66"))
    assert result.verdict == "proved"


def test_the_checker_refutes_a_wrong_weight():
    before = function("vmpabus", 1024)
    after = lanefold.optimize(before.replace("i16 5)", "i16 6)"), "hexagon-v66")
    (result,) = lanefold.check(before, after)
    assert result.verdict == "refuted"


def test_a_load_with_no_address_takes_its_users_with_it():
    text = """define <8 x i8> @f(<8 x i8> %a) {
      %b = load <8 x i8>, ptr undef
      %product = mul <8 x i8> %a, %b
      ret <8 x i8> %product
    }"""
    assert "ret <8 x i8> zeroinitializer" in lanefold.optimize(text, "hexagon-v66")


@needs_tools
@pytest.mark.parametrize("passes", [False, True])
def test_a_shifted_product_keeps_its_upper_bits(passes):
    text = """define void @f(ptr %m) {
      %a = load <128 x i8>, ptr %m, align 128
      %x = zext <128 x i8> %a to <128 x i32>
      %product = mul <128 x i32> %x, splat (i32 -1198)
      %shifted = lshr <128 x i32> %product, splat (i32 10)
      %low = call <128 x i32> @llvm.smax(<128 x i32> %shifted, <128 x i32> splat (i32 0))
      %high = call <128 x i32> @llvm.smin(<128 x i32> %low, <128 x i32> splat (i32 255))
      %bytes = trunc <128 x i32> %high to <128 x i8>
      store <128 x i8> %bytes, ptr %m, align 128
      ret void
    }"""
    text = lanefold.optimize(text, "hexagon-v66") if passes else text
    found = run("hexagon-v66", codegen.object_code(text, CPU), "f", bytes(range(128)))
    assert found == b"\0" + b"\xff" * 127

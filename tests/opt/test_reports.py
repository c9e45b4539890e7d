"""Publicly reported missed optimizations and miscompiles, and others of their kinds."""

import itertools
import re
from pathlib import Path

import pytest

import lanefold
from lanefold import targets
from lanefold.llvm import codegen
from tests.opt.running import assert_computes

TARGET = "x86-64-v3"
# The fewest instructions that are known to do each.
BEST_KNOWN = {
    "pmaddubsw-wrapping": 5,
    "pmulhrsw-q15": 1,
    "pavg-from-halves": 1,
    "pmaddwd-reassociated": 2,
    "pmulhuw-extra-shift": 2,
    "psadbw-max-min": 4,
    "rounding-shift-u8": 3,
    "double-saturating-narrow": 4,
    "shuffle-of-fma": 1,
    "wrong-pmulhw-i64": 2,
}


def report(name):
    return (Path(__file__).with_name("reports") / f"{name}.ll").read_text()


def function(type, *lines, parameters=None):
    parameters = parameters or f"{type} %x, {type} %y"
    return "\n".join([f"define {type} @f({parameters}) {{", *lines, f"ret {type} %r", "}"])


def kinds():
    """Other widths, constants and operand orders, each with its instruction count."""
    for lanes, bits in itertools.product((4, 8, 16), (32, 64)):
        short, wide = f"<{lanes} x i16>", f"<{lanes} x i{bits}>"

        def narrowed(extend, *steps, short=short, wide=wide, bits=bits):
            lines = [f"%{v}w = {extend} {short} %{v} to {wide}" for v in "xy"]
            lines.append(f"%t0 = mul {wide} %yw, %xw")
            for i, (op, n) in enumerate(steps):
                lines.append(f"%t{i + 1} = {op} {wide} %t{i}, splat (i{bits} {n})")
            return function(short, *lines, f"%r = trunc {wide} %t{len(steps)} to {short}")

        yield narrowed("sext", ("ashr", 17 + lanes // 2)), 2
        yield narrowed("zext", ("lshr", 17 + lanes // 2)), 2
        yield narrowed("sext", ("add", 1 << 14), ("lshr", 15)), 1
        yield narrowed("sext", ("ashr", 14), ("add", 1), ("ashr", 1)), 1
        yield narrowed("sext", ("shl", 1), ("add", 1 << 15), ("ashr", 16)), 1
    for lanes, bits in ((16, 8), (8, 16), (16, 16)):
        type, one = f"<{lanes} x i{bits}>", f"splat (i{bits} 1)"
        parts = [f"%a = lshr {type} %x, {one}", f"%b = lshr {type} %y, {one}"]
        parts += [f"%o = or {type} %y, %x", f"%c = and {type} {one}, %o"]
        for p, q, r in itertools.permutations("abc"):
            yield (
                function(type, *parts, f"%t = add {type} %{p}, %{q}", f"%r = add {type} %{r}, %t"),
                1,
            )
        for wide_bits, shift in ((32, 2), (32, 7), (64, 6)):
            wide = f"<{lanes} x i{wide_bits}>"
            yield (
                function(
                    type,
                    f"%w = zext {type} %x to {wide}",
                    f"%h = add {wide} %w, splat (i{wide_bits} {1 << shift - 1})",
                    f"%s = lshr {wide} %h, splat (i{wide_bits} {shift})",
                    f"%r = trunc {wide} %s to {type}",
                ),
                3 if bits == 8 else 2,
            )


CASES = [(report(name), count) for name, count in BEST_KNOWN.items()] + list(kinds())


@pytest.mark.parametrize(("text", "count"), CASES, ids=range(len(CASES)))
def test_takes_the_fewest_instructions(text, count):
    assembly = codegen.assembly(lanefold.optimize(text, TARGET), targets.cpu(TARGET))
    instructions = re.findall(r"^\t(?!ret|vzeroupper)[a-z]\w+", assembly, re.MULTILINE)
    assert 0 < len(instructions) <= count, assembly


@pytest.mark.skipif(not targets.cpu(TARGET).runs_here, reason=f"this CPU is not {TARGET}")
@pytest.mark.parametrize("text", [text for text, _ in CASES], ids=range(len(CASES)))
def test_computes_the_right_values(text):
    assert_computes(lanefold.optimize(text, TARGET), text, TARGET)


def test_a_poison_lane_does_not_reach_a_divisor():
    text = report("wrong-rem-poison-lane")
    (result,) = lanefold.check(text, lanefold.optimize(text, TARGET))
    assert result.verdict == "proved"

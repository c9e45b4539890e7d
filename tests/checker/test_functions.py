"""Pairing, what stays undecided, counterexamples and the command."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

import lanefold
from lanefold.cli.main import app
from tests.checker.pairs import PROVED, REFUTED, TESTED, UNSUPPORTED, function, pair, result

X = "i8 @(i8 %x)"
LOOP = (
    "br label %l; l: %{0} = phi i8 [0, %0], [%n, %l]; %n = add i8 %{0}, {1};"
    "%c = icmp eq i8 %n, %x; br i1 %c, label %e, label %l; e: ret i8 %{0}"
)
CALL = "%{0} = call i8 @f(i8 {1}); ret i8 %{0}"
SCALABLE = "<vscale x 2 x i8>"
FLOATS = "float @(float %x, float %y)"

UNDECIDED = {
    "loop": (X, LOOP.format("i", 1), LOOP.format("i", 3)),
    "@f": (X, CALL.format("r", 1), CALL.format("r", 2), "declare i8 @f(i8)"),
    "scalable": (f"{SCALABLE} @({SCALABLE} %x)", f"ret {SCALABLE} %x", f"ret {SCALABLE} undef"),
    "fast-math": (
        FLOATS,
        "%r = fdiv arcp float %x, 3.0; ret float %r",
        "%r = fmul float %x, 0x3FD5555560000000; ret float %r",
    ),
    "approximate": (
        FLOATS,
        "%r = fadd float %x, %y; ret float %r",
        "%r = fadd reassoc float %x, %y; ret float %r",
    ),
    "volatile": ("void @(ptr %p)", "load volatile i8, ptr %p; ret void", "ret void"),
    "byval": ("void @(ptr byval(i8) %p)", "store i8 0, ptr %p; ret void", "ret void"),
    "inttoptr": ("ptr @(i64 %x)", "%p = inttoptr i64 %x to ptr; ret ptr %p", "ret ptr null"),
    "different ways": (("zeroext i8 @(i8 %x)", X), "ret i8 %x", "ret i8 %x"),
    "types differ": ((X, "i8 @(i16 %x)"), "ret i8 0", "ret i8 0"),
    "llvm.sin": (
        "float @(float %x)",
        "%r = call float @llvm.sin.f32(float 0.0); ret float %r",
        "ret float 0.0",
    ),
    "invariant.load": (
        "i8 @(ptr %p)",
        "%r = load i8, ptr %p; ret i8 %r",
        "%r = load i8, ptr %p, !invariant.load !0; ret i8 %r",
        "!0 = !{}",
    ),
    "floating-point modes": (
        (FLOATS, FLOATS + ' "denormal-fp-math"="preserve-sign"'),
        *["%r = fadd float %x, %y; ret float %r"] * 2,
    ),
}


@pytest.mark.parametrize("reason", UNDECIDED)
def test_what_is_not_modelled_is_undecided_with_the_reason(reason):
    found = result(*UNDECIDED[reason])
    assert found.verdict == UNSUPPORTED
    assert reason in found.reason


def test_a_timeout_is_no_proof():
    found = result(
        "i64 @(i64 noundef %x, i64 noundef %y, i64 noundef %z)",
        "%a = udiv i64 %x, %y; %r = udiv i64 %a, %z; ret i64 %r",
        "%a = udiv i64 %x, %z; %r = udiv i64 %a, %y; ret i64 %r",
        time_limit=0.3,
    )
    assert (found.verdict, found.reason) == (TESTED, "no proof within 0.3 s")


def test_the_same_text_but_for_names_is_proved():
    assert result(X, LOOP.format("i", 1), LOOP.format("j", 1)).verdict == PROVED


@pytest.mark.parametrize(
    ("body", "old", "new"),
    [
        (CALL.format("r", 1), "declare i8 @f(i8)", "declare i8 @f(i8 noundef) noreturn"),
        ("%r = load i8, ptr @g; ret i8 %r", "@g = constant i8 1", "@g = constant i8 2"),
        (LOOP.format("i", 1), "", 'target datalayout = "E"'),
        (
            "%r = load volatile i8, ptr null, !range !0; ret i8 %r",
            "!0 = !{i8 0, i8 9}",
            "!0 = !{i8 0, i8 2}",
        ),
    ],
)
def test_the_same_text_needs_the_same_surroundings(body, old, new):
    text = function("h", X, body)
    assert lanefold.check(f"{old}\n{text}", f"{old}\n{text}")[0].verdict == PROVED
    assert lanefold.check(f"{old}\n{text}", f"{new}\n{text}")[0].verdict == UNSUPPORTED


def test_functions_pair_by_name_and_one_without_a_partner_is_undecided():
    same, zero = "ret i8 %x", "ret i8 0"
    old = function("a", X, same) + function("b", X, same) + function("c", X, same)
    new = function("d", X, same) + function("b", X, zero) + function("a", X, same)
    found = {each.name: each.verdict for each in lanefold.check(old, new)}
    assert found == {"@a": PROVED, "@b": REFUTED, "@c": UNSUPPORTED, "@d": UNSUPPORTED}

    bodies = {"src1": same, "tgt2": zero, "src2": same, "tgt1": same, "tgt3": same, "helper": same}
    found = lanefold.check("".join(function(name, X, body) for name, body in bodies.items()))
    assert {each.name: each.verdict for each in found} == {
        "@src1": PROVED,
        "@src2": REFUTED,
        "@tgt3": UNSUPPORTED,
    }


def test_a_counterexample_has_the_inputs_and_both_results():
    found = result(
        "<2 x i32> @(<2 x i32> noundef %v)",
        "%c = icmp eq <2 x i32> %v, <i32 123456, i32 -7>; %b = bitcast <2 x i1> %c to i2;"
        "%all = icmp eq i2 %b, -1; %r = select i1 %all, <2 x i32> splat (i32 9), <2 x i32> %v;"
        "ret <2 x i32> %r",
        "ret <2 x i32> %v",
    ).counterexample
    assert found.inputs == {"%v": "<123456, -7>"}
    assert (found.source, found.target) == ("<9, 9>", "<123456, -7>")


def test_a_counterexample_has_the_initial_memory():
    found = result(
        "i1 @()",
        "%v = load i16, ptr @g; %r = icmp eq i16 %v, 4660; ret i1 %r",
        "ret i1 false",
        "@g = global i16 0",
    ).counterexample
    assert (found.memory, found.source, found.target) == ({"@g": "34 12"}, "true", "false")


def test_a_counterexample_says_when_an_input_is_undef():
    found = result(X, "%r = shl i8 %x, 1; ret i8 %r", "%r = add i8 %x, %x; ret i8 %r")
    assert found.counterexample.inputs == {"%x": "undef"}
    assert int(found.counterexample.target) % 2 == 1


def test_a_counterexample_names_the_instruction_that_is_undefined():
    found = result(X, "ret i8 0", "%q = udiv i8 1, %x; ret i8 0").counterexample
    assert found.target == "a division that traps in `%q = udiv i8 1, %x`"
    assert found.inputs["%x"] in ("0", "poison")


def test_a_long_chain_with_one_change_is_proved():
    def chain(first):
        steps = (f"%v{i + 1} = {('mul', 'xor')[i % 2]} i32 %v{i}, %v{i // 2}" for i in range(3000))
        return f"%v0 = {first};{';'.join(steps)}; ret i32 %v3000"

    assert result("i32 @(i32 %x)", chain("mul i32 %x, 8"), chain("shl i32 %x, 3")).verdict == PROVED


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (pair(X, "ret i8 undef", "ret i8 0"), 0, "1 proved"),
        (pair(X, "ret i8 %x", "ret i8 0"), 1, "@src: refuted: the result differs\n  %x = "),
        (pair(*UNDECIDED["loop"]), 3, "@src: unsupported: it has a loop"),
        (pair(X, "ret i8 0", "ret i8 0") + function("src2", X, "ret i8 0"), 3, "has no target"),
        (function("f", X, "ret i8 0"), 2, "a.ll: there is nothing to check"),
        (pair(X, "ret i8 %y", "ret i8 0"), 2, "a.ll:3"),
    ],
    ids=["proved", "refuted", "undecided", "no partner", "no pairs", "bad input"],
)
def test_the_command(tmp_path, monkeypatch, text, status, words):
    monkeypatch.chdir(tmp_path)
    Path("a.ll").write_text(text)
    outcome = CliRunner().invoke(app, ["check", "a.ll"])
    assert outcome.exit_code == status
    assert words in outcome.output

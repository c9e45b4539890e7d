"""The prover accepts sound rules, and refutes each of them once it is damaged."""

import pytest

from lanefold import Error
from lanefold.ir.fixed_point import dot2, floor_divide, rounding_mean, saturate, saturating_add
from lanefold.ir.ops import Flag
from lanefold.ir.terms import (
    Variable,
    cast,
    copysign,
    count_ones,
    fits,
    freeze,
    half,
    lane_numbers,
    like,
    minimum,
    narrow,
    permute,
    phase,
    reinterpret,
    select,
    signed,
    trailing_zeros,
    twice,
    unsigned,
    widen,
    width,
)
from lanefold.ir.types import FLOATS, SIGNED, UNSIGNED, f16, f32, i8, i16, i32, u8, u16, u32, u64
from lanefold.proof import Verdict, prove, refinement
from lanefold.proof.cases import Trial
from lanefold.rewrite.rule import RuleSet

a, b = Variable("a"), Variable("b")
x, y = Variable("x", twice), Variable("y", twice)
k = Variable("k", constant=True)
NARROW = [u8, i16, u32]


def stated(*args, **options):
    rule = RuleSet()
    rule(*args, **options)
    return rule


def result(*args, **options):
    (only,) = prove(stated(*args, **options))
    return only


def pair(pattern, replacement, options, /, **damage):
    sound = {"pattern": pattern, "replacement": replacement, **options}
    return sound, {**sound, **damage}


mean = narrow((widen(a) + widen(b) + 1) >> 1)
small = fits(half, x) & fits(half, y)
MUTANTS = {
    "dropped guard": pair(
        a >> 1, cast(unsigned, a) >> 1, {"when": a >= 0, "types": SIGNED}, when=None
    ),
    "dropped half of a guard": pair(
        minimum(x, y),
        widen(minimum(narrow(x), narrow(y))),
        {"when": small, "types": NARROW},
        when=fits(half, x),
    ),
    "guard off by one": pair(
        widen(a) >> widen(k),
        widen(a >> k),
        {"when": k < width(k), "types": [u8, u32]},
        when=k <= width(k),
    ),
    "changed constant": pair(
        mean, rounding_mean(a, b), {"types": NARROW}, pattern=narrow((widen(a) + widen(b) + 2) >> 1)
    ),
    "changed reciprocal": pair(
        a / 3,
        narrow(widen(a) * 43691 >> 17),
        {"types": [u16]},
        replacement=narrow(widen(a) * 43690 >> 17),
    ),
    "swapped sign of the types": pair(
        a / k, a >> trailing_zeros(k), {"when": count_ones(k) == 1, "types": UNSIGNED}, types=[i32]
    ),
    "swapped sign of an operation": pair(
        saturate(half, widen(a) + widen(b)),
        saturating_add(a, b),
        {"types": [u32]},
        replacement=saturating_add(cast(signed, a), cast(signed, b)),
    ),
    "quotient that overflows": pair(
        x / y, widen(narrow(x) / narrow(y)), {"when": small, "types": [u16]}, types=[i16]
    ),
    "new poison": pair(a * 0, a & 0, {"types": [u32]}, replacement=like(a, 0) << a),
    "poison from an unchosen arm": pair(
        select(a == 0, 0, a & b), select(a == 0, a, a & b), {"types": [u8]}, replacement=a & b
    ),
    "new trap": pair(
        floor_divide(a, k),
        a / k,
        {"when": k > 0, "types": [u32]},
        when=None,
        replacement=select(k == 0, 0, a / k),
    ),
    "dropped freeze": pair(freeze(a + 1), freeze(a) + 1, {"types": [u32]}, replacement=a + 1),
    "sign of zero": pair(a + -0.0, a, {"types": FLOATS}, pattern=a + 0.0),
    "wrong lanes": pair(
        phase(widen(a) * widen(b), 1, 2) + phase(widen(b) * widen(a), 0, 2),
        dot2(a, b),
        {"types": [i16], "bits": [128, 512]},
        replacement=dot2(a, permute(b, lane_numbers(b) ^ 1)),
    ),
    "dropped guard across lanes": pair(
        phase(saturate(half, x), 1, 2),
        phase(narrow(x), 1, 2),
        {"when": fits(half, x), "types": [i16], "bits": [256]},
        when=fits(half, x + 1),
    ),
}


@pytest.mark.parametrize("name", MUTANTS)
def test_a_sound_rule_is_proved(name):
    found = result(**MUTANTS[name][0])
    assert (found.verdict, found.vacuous) == (Verdict.PROVED, False)


@pytest.mark.parametrize("sampling", [True, False], ids=["sampling", "no sampling"])
@pytest.mark.parametrize("name", MUTANTS)
def test_a_damaged_rule_is_refuted(name, sampling, monkeypatch):
    if not sampling:
        try_cases, skipped = refinement.try_cases, {}
        monkeypatch.setattr(refinement, "sample", lambda claim: skipped)
        monkeypatch.setattr(
            refinement,
            "try_cases",
            lambda claim, batch: Trial(None, True) if batch is skipped else try_cases(claim, batch),
        )
    found = result(**MUTANTS[name][1])
    assert found.verdict is Verdict.REFUTED
    assert repr(found.counterexample.source) != repr(found.counterexample.target)


@pytest.mark.parametrize(("number", "needle"), [(u16, 0x9E37), (u64, 0x9E3779B97F4A7C15)])
def test_one_wrong_input_is_found(number, needle):
    found = result(select(a * 3 == 3 * needle, 0, a), a, types=[number]).counterexample
    assert (found.type, found.inputs, found.source, found.target) == (
        str(number),
        {"a": needle},
        0,
        needle,
    )


def test_one_wrong_lane_is_found():
    wrong = select((lane_numbers(a) == 5) & (a == 123456789), 0, a)
    found = result(wrong, a, when=a > 1000, types=[u32], bits=[256]).counterexample
    assert found.inputs["a"][5] == 123456789
    assert all(lane == "poison" or lane > 1000 for lane in found.inputs["a"])


def test_a_counterexample_reads_as_values():
    lines = str(result(a >> 1, a / 2, types=[u8, i8])).splitlines()
    assert lines[0].startswith(f"{__file__}:")
    assert lines[0].endswith("refuted: a >> 1 -> a / 2")
    assert [line.strip() for line in lines[1:]] == [
        "at i8:",
        "a = -1",
        "pattern = -1",
        "replacement = 0",
    ]


def test_a_trap_in_an_unchosen_arm_counts():
    found = result(a + b * 0, select(b == b, a, a / b), types=[u8])
    assert found.counterexample.target == "trap"


def test_a_trap_in_the_pattern_excuses_the_replacement():
    assert result(select(b == 0, 1, a / b), a / b, types=[u32]).verdict is Verdict.PROVED


def test_a_constant_is_never_poison_but_a_variable_may_be():
    assert result(freeze(k), k).verdict is Verdict.PROVED
    assert result(freeze(a), a).counterexample.inputs == {"a": "poison"}


def test_a_condition_may_be_poison():
    found = result(select(a == 0, b, 0), 0, when=(1 << a) == 2, types=[u8])
    assert found.verdict is Verdict.PROVED
    found = result(a + 0, 1, when=(1 << a) == 2, types=[u8])
    assert found.counterexample.inputs["a"] >= 8


def test_each_conjunct_is_assumed_apart():
    assert result(a + 0, 1, when=((1 << a) == 2) & (a < 8), types=[u8]).verdict is Verdict.PROVED


def test_a_replacement_cannot_choose_for_a_freeze_that_others_may_see():
    assert result(freeze(a) - freeze(a), 0).verdict is Verdict.PROVED
    found = result(freeze(a << 1) & 1, 0, types=[u32]).counterexample
    assert (found.inputs["a"], found.source) == ("poison", 1)


@pytest.mark.parametrize(
    ("pattern", "replacement", "enough", "too_few"),
    [
        (a + 0.0, a, Flag.nsz, Flag.nnan),
        (a - a, 0.0, Flag.nnan, Flag.ninf),
        (a * 0.0, 0.0, Flag.nnan | Flag.nsz, Flag.nnan | Flag.ninf),
        (abs(a) < float("inf"), a == a, Flag.ninf, Flag.nsz),
        (1.0 / (a + 0.0), 1.0 / a, Flag.nsz, Flag.nnan),
    ],
    ids=str,
)
def test_a_rule_is_inexact_under_the_freedoms_that_it_needs(pattern, replacement, enough, too_few):
    assert result(pattern, replacement, types=[f16], freedoms=enough).verdict is Verdict.INEXACT
    assert result(pattern, replacement, types=[f16], freedoms=too_few).verdict is Verdict.REFUTED


def test_any_nan_will_do_but_its_bits_prove_nothing():
    assert result(a * 1.0, a, types=FLOATS).verdict is Verdict.PROVED
    assert result(a * 2.0, a + a, types=[f16, f32]).verdict is Verdict.PROVED
    assert result(copysign(b, a * 1.0), copysign(b, a), types=[f32]).verdict is Verdict.TESTED
    assert (
        result(reinterpret(u16, a * 1.0), reinterpret(u16, a), types=[f16]).verdict
        is Verdict.TESTED
    )


def test_a_timeout_is_no_proof():
    rule = stated((a | b) * (a & b) + (a & ~b) * (~a & b), a * b, types=[u8, u64])
    (found,) = prove(rule, time_limit=0.3)
    assert (found.verdict, found.reason) == (Verdict.TESTED, "at u64: no proof within 0.3 s")


def test_a_rule_that_never_applies_is_vacuous():
    assert result(a + 1, a, when=a < a).vacuous
    assert not result(abs(a), -a, when=a < 0).vacuous
    assert not result(a + 0, 123456789, when=a == 123456789, types=[u32]).vacuous


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((a + 0, widen(a)), {}, "at u8: the pattern has type i8, but the replacement i16"),
        ((a + 0, b), {}, "`b` is used, but the pattern does not bind it"),
        ((a + 0, a), {"when": b == 0}, "`b` is used"),
        ((a + 0, a), {"when": a}, "must be a comparison"),
        ((a + 0, a), {"when": True}, "must be an expression"),
        ((a & b, a), {"types": [u8, f32]}, "at f32: no and of f32 and f32"),
        ((a + 0, "a"), {}, "ValueError"),
        ((a + 0, a), {"types": [8]}, "`types=` takes"),
        ((a + 0, a), {"freedoms": "nsz"}, "`freedoms=` takes"),
        ((a + 0, a), {"bits": [-8]}, "`bits=` takes"),
        ((a + 0, a), {"needs": [8]}, "`needs=` takes"),
        ((a + lane_numbers(a), a), {}, "must give its vector sizes"),
        ((phase(a, 0, 2) + 0, phase(a, 0, 3)), {}, "must give its vector sizes"),
    ],
)
def test_a_rule_that_does_not_build_is_an_error(args, options, message):
    rule = stated(*args, **options)
    with pytest.raises(Error, match=rf"test_rules.py:{rule.rules[0].line}: .*{message}"):
        prove(rule)


def test_workers_give_the_results_that_one_process_does():
    rules = [each for _, damaged in MUTANTS.values() for each in stated(**damaged).rules]
    rules += stated(a + 0, a).rules
    steps = []
    assert prove(rules, jobs=2, progress=lambda *step: steps.append(step)) == prove(rules, jobs=1)
    assert steps == [(done + 1, len(steps)) for done in range(len(steps))]

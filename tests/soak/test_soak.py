"""A little of each kind, and proof that the soak notices a wrong rule, a crash and a hang."""

import os
import random
import signal
from collections import Counter

import pytest

from lanefold.rewrite.matcher import RuleIndex
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b
from tests.gpu.launching import needs_cc
from tests.qemu.guest import needs_tools
from tests.soak import __main__ as command
from tests.soak.kinds import KINDS, Seeded
from tests.soak.turns import FAILED, Case, take_turn

EACH_WAY_TO_RUN = [
    "native",
    pytest.param("neoverse-v1", marks=needs_tools),
    pytest.param("hexagon-v66", marks=needs_tools),
    pytest.param("gfx906", marks=needs_cc),
    pytest.param("sm_90", marks=needs_cc),
]


@pytest.mark.parametrize("target", EACH_WAY_TO_RUN)
@pytest.mark.parametrize(
    ("kind", "count"), [("fixed-point", 1), ("random-ir", 2), ("mutated-ir", 2)]
)
def test_seeded_cases(kind, count, target):
    words = [Case(kind, target, seed).run() for seed in range(count)]
    assert any(word.startswith(("passed", "proved", "unchanged")) for word in words)


@needs_cc
def test_loads_that_llvm_could_not_join_on_gfx803():
    assert Case("fixed-point", "gfx803", 500053).run().startswith("passed")


@pytest.mark.parametrize(
    ("kind", "count", "expected"),
    [("reader", 40, {"read", "refused"}), ("rules", 300, {"loaded", "judged", "refused"})],
)
def test_cases_of_bytes_without_a_fuzzer(kind, count, expected):
    rng = random.Random(0)
    assert {Case(kind, "", KINDS[kind].example(rng)).run() for _ in range(count)} == expected


def test_atheris_drives_a_kind():
    pytest.importorskip("atheris")
    outcomes = take_turn("rules", 0, seconds=600, cases=50)
    assert Counter(each.word != FAILED for each in outcomes) == {True: 50}


@needs_cc
@pytest.mark.parametrize(
    ("kind", "target", "sign"),
    [("fixed-point", "gfx906", "in assert_same"), ("random-ir", "native", ": refuted: ")],
)
def test_a_wrong_rule_is_noticed(kind, target, sign, monkeypatch):
    rule = RuleSet(always=True)
    rule(a * b, a)
    planted, matches = RuleIndex(rule.rules), RuleIndex.matches

    def with_planted(index, *args, **options):
        for each in planted, index:
            yield from matches(each, *args, **options)

    monkeypatch.setattr(RuleIndex, "matches", with_planted)
    monkeypatch.setitem(KINDS, kind, KINDS[kind]._replace(targets=[target]))
    outcomes = (take_turn(kind, seed, seconds=600, cases=1)[0] for seed in range(30))
    assert sign in next(each.details for each in outcomes if each.word == FAILED)


def misbehave(rng, target):
    if target == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if target == "hang" and signal.alarm(0):  # Its time runs out early.
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        signal.pause()
    assert target != "fail"
    return "passed"


def test_each_failure_is_counted_with_a_way_to_repeat_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(KINDS, "odd", Seeded(misbehave, ["pass", "crash", "hang", "fail"]))
    assert command.main(["odd", "--cases=5", "--seed=0", f"--failures={tmp_path}"]) == 1
    assert capsys.readouterr().out.endswith("5 cases, 3 failed\n")
    repeats = [path.read_text().split("\n")[0] for path in sorted(tmp_path.iterdir())]
    assert [each.split()[-1] for each in repeats] == ["odd:crash:1", "odd:hang:2", "odd:fail:3"]
    with pytest.raises(AssertionError):
        command.main(repeats[-1].split()[-2:])

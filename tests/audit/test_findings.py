"""Duplicates, shadowed rules, cycles, and the options of `lanefold prove` for a project's CI."""

import json

import pytest
from typer.testing import CliRunner

from lanefold.audit.findings import of_pass
from lanefold.cli.main import app
from lanefold.ir.ops import Flag
from lanefold.ir.types import FLOATS, u8, u16
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b, k
from tests.nir.mesa_files import FIRST_LINE, load, write


def found(rules):
    """Each finding's kind, and the places of its rules."""
    return [
        (each.kind, *map(rules.index, [each.rule, *each.others]))
        for each in of_pass(rules, set(rules))
    ]


ZERO = "(('iadd', a, 0), a)"
SUBTRACT = "(('isub', a, b), ('iadd', a, ('ineg', b)), '{}')"
NEGATE = "(('ineg', a), ('isub', 0, a), '{}')"
GATHER = "(('iadd', '#a', ('iadd', '{}', '#c')), ('iadd', ('iadd', a, c), b))"


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([ZERO, "(('iadd', 0, b), b)"], [("duplicate", 1, 0)]),
        ([ZERO, "(('iadd@8', ('ineg', a), 0), ('isub', 0, a))"], [("shadowed", 1, 0)]),
        (["(('iadd@8', a, 0), a)", ZERO], []),
        (["(('iadd', a, 0), a, 'options->x')", ZERO], []),
        (["(('iadd', a, 0), a, 'x || y')", "(('iadd', a, 0), a, 'y && z')"], [("duplicate", 1, 0)]),
        (["(('iadd(is_used_once)', a, 0), a)", ZERO], []),
        (["(('iadd(is_used_once)', a, 0), a)"] * 2, [("duplicate", 1, 0)]),
        (["(('ior', '#a(is_odd)', 1), a)", "(('ior', '#a', 1), ('ior', 1, 1))"], []),
        (["(('ior', a, '#b(is_odd)'), b)", "(('ior', a, 3), a)"], [("shadowed", 1, 0)]),
        (["(('~fmul', a, 1.0), a)", "(('fmul', a, 1.0), a)"], []),
        (["(('fmul', a, 1.0), a)", "(('~fmul', a, 1.0), a)"], [("duplicate", 1, 0)]),
        (
            [f"(('fmul@{bits}', a, 1.0), a)" for bits in (16, 32, 64)] + ["(('fmul', a, 1.0), a)"],
            [("duplicate", 3, 0, 1, 2)],
        ),
        ([SUBTRACT.format("options->s"), NEGATE.format("options->n")], [("cycle", 0, 1)]),
        ([SUBTRACT.format("options->s"), NEGATE.format("!options->s")], []),
        (["(('iadd', a, b), ('iadd', b, a))"], [("cycle", 0)]),
        (["(('imul', a, '#b'), ('iadd', ('imul', a, ('isub', b, 0)), 0))"], [("cycle", 0)]),
        ([GATHER.format("b(is_not_const)")], []),
    ],
)
def test_how_mesas_rules_get_on(tmp_path, rules, expected):
    assert found(load(tmp_path, *rules)) == expected


def test_how_our_own_rules_get_on():
    rule = RuleSet(types=[u8, u16])
    rule(a - b, a + -b)  # It may not pay, so it hides nothing.
    rule(a - a, 0)
    rule(a - a, 0, types=[u8])
    rule(a * k, k * (a + 0), when=k > 2, always=True)
    rule(a * 3, a + a + a)
    rule(a + 0.0, a, types=FLOATS, freedoms=Flag.nsz, always=True)
    rule(a + 0.0, a, types=FLOATS, freedoms=Flag.nsz | Flag.nnan)
    assert found(rule.rules) == [
        ("duplicate", 2, 1),
        ("cycle", 3),
        ("shadowed", 4, 3),
        ("duplicate", 6, 5),
    ]


def run(*args):
    return CliRunner().invoke(app, ["prove", *map(str, args)])


MIXED = [ZERO, "(('iadd', 0, a), a)", "(('ishl', a, -32), a)", "(('fadd', a, 0.0), a)"]


def test_the_report_lists_each_kind_apart(tmp_path):
    result = run(write(tmp_path, *MIXED))
    assert result.exit_code == 1
    assert [line for line in result.stdout.splitlines() if line.startswith("==")] == [
        "== Refuted (1) ==",
        "== Inexact, by freedoms that they do not declare (1) ==",
        "== Duplicates (1) ==",
    ]
    assert result.stdout.splitlines()[-1] == "2 proved, 1 refuted, 1 inexact (1 undeclared)"


def test_json_is_in_file_order(tmp_path):
    rows = json.loads(run(write(tmp_path, *MIXED), "--json").stdout)
    assert [(row["line"] - FIRST_LINE, row["verdict"], row["missing"]) for row in rows] == [
        (0, "proved", []),
        (1, "proved", []),
        (2, "refuted", []),
        (3, "inexact", ["nsz"]),
    ]
    assert rows[1]["findings"] == [{"kind": "duplicate", "lines": [FIRST_LINE], "accepted": False}]
    assert rows[3]["counterexample"]


@pytest.mark.parametrize(
    ("only", "count", "status"),
    [
        (["iadd"], 2, 0),
        ([FIRST_LINE + 3], 1, 1),
        ([f"{FIRST_LINE}-{FIRST_LINE + 1}", "ishl"], 3, 1),
        (["mine"], 4, 1),
    ],
)
def test_only(tmp_path, only, count, status):
    result = run(write(tmp_path, *MIXED), "--json", *(f"--only={each}" for each in only))
    assert (len(json.loads(result.stdout)), result.exit_code) == (count, status)


def test_a_baseline_accepts_old_findings_wherever_they_move(tmp_path):
    baseline = tmp_path / "accepted.txt"
    assert run(write(tmp_path, *MIXED), "--write-baseline", baseline).exit_code == 0
    baseline.write_bytes(baseline.read_text().replace("\n", "\r\n").encode("utf-8-sig"))

    moved = run(write(tmp_path, "(('imul', a, 1), a)", *MIXED[:-1]), "--baseline", baseline)
    assert (moved.exit_code, moved.stdout.splitlines()[0]) == (
        0,
        "The baseline accepts 2 findings.",
    )
    assert "no longer found: undeclared: fadd(a, 0.0) -> a" in moved.stderr
    for new in ("(('imul', a, 2), a)", "(('iadd@8', a, 0), a)"):
        assert run(write(tmp_path, *MIXED, new), "--baseline", baseline).exit_code == 1


LOW_BIT = "(('find_lsb', 'a{}'), ('ufind_msb', {}('iand', a, ('ineg', a)){}), '{}')"
WIDE, NARROW = LOW_BIT.format("@64", "", "", "{}"), LOW_BIT.format("", "('u2u32', ", ")", "x")
BY_ZERO, SIGN = "(('umod', a, 0), 0)", "(('umod', 1, '#b(is_ult_2)'), ('isub', 1, b))"


@pytest.mark.parametrize(
    ("rules", "verdict"),
    [
        ([WIDE.format("x"), NARROW], "proved"),
        ([WIDE.format("x && y"), NARROW], "refuted"),
        ([BY_ZERO, SIGN], "proved"),
        ([BY_ZERO.replace("umod", "umod(is_used_once)"), SIGN], "refuted"),
        ([ZERO, "(('iadd', a, 0), 0)"], "refuted"),  # Wholly hidden, so it is judged as written.
    ],
)
def test_a_rule_need_not_hold_where_an_earlier_one_always_fires(tmp_path, rules, verdict):
    assert json.loads(run(write(tmp_path, *rules), "--json").stdout)[1]["verdict"] == verdict
    assert (
        json.loads(run(write(tmp_path, *rules[::-1]), "--json").stdout)[0]["verdict"] == "refuted"
    )


def test_a_timeout_is_no_proof(tmp_path):
    both, either = "('iand', a, b)", "('ior', a, b)"
    rest = "('imul', ('iand', a, ('inot', b)), ('iand', ('inot', a), b))"
    rule = f"(('iadd@64', ('imul', {both}, {either}), {rest}), ('imul', a, b))"
    result = run(write(tmp_path, rule), "--timeout", "0.05")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (3, "1 tested")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "fsin"], "picks no rule; the passes are mine"),
        (["--timeout", "0"], "must be more than 0"),
        (["--baseline", "absent.txt"], "absent.txt: No such file"),
        (["--baseline", "rules.py"], "rules.py:1: a line starts with one of refuted"),
        (["--write-baseline", "rules.py"], "rules.py:1: a line starts with one of refuted"),
        (["--write-baseline", "new.txt", "--only", "iadd"], "takes no --only"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_lost(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    path = write(tmp_path, ZERO)
    before = path.read_text()
    result = run(path, *arguments)
    assert (result.exit_code, path.read_text()) == (2, before)
    assert message in result.stderr

"""What each freedom allows and what it does not, and the verdicts on rules in Mesa's syntax."""

import math

import pytest

from lanefold.ir.definitions import operation
from lanefold.ir.floating import clamp_unit, maximum_number
from lanefold.ir.ops import FAST, NO_FLAGS, Flag
from lanefold.ir.terms import Variable, cast, exp2, floor, fma, log2, power, select, sin, sqrt
from lanefold.ir.types import FLOATS, f16, f32
from lanefold.proof import Verdict, prove
from lanefold.rewrite.rule import RuleSet

a, b, c = map(Variable, "abc")
k = Variable("k", constant=True)
PROVED, INEXACT, TESTED, REFUTED = Verdict.PROVED, Verdict.INEXACT, Verdict.TESTED, Verdict.REFUTED


@operation()
def rsqrt_of_square(x):
    return 1 / sqrt(x * x)


def flags(names):
    return Flag(sum(Flag[name] for name in names.split()))


def result(pattern, replacement, freedoms=NO_FLAGS, types=(f32,), **options):
    rule = RuleSet()
    rule(pattern, replacement, freedoms=freedoms, types=types, **options)
    return prove(rule)[0]


NEEDS = [
    (a * b + c, fma(a, b, c), "contract"),
    (fma(a, b, c), b * a + c, "contract"),
    (a / b, a * (1 / b), "arcp"),
    (a / (b / c), a * (c / b), "arcp"),
    ((a * b) * c, a * (b * c), "reassoc"),
    ((a + b) - b, a, "reassoc nsz nnan"),
    (a * b + a * c, a * (b + c), "reassoc nsz ninf"),
    (a + k < b, a < b - k, "reassoc"),
    (exp2(a) * exp2(b), exp2(a + b), "reassoc"),
    (log2(exp2(a)), a, "afn nsz"),
    (power(a + b, 2), (a + b) * (a + b), "afn"),
    (power(abs(power(a, 2.2)), 0.454545), abs(a), "afn nnan"),
    (sin(-a), -sin(a), "afn nsz"),
    (cast(f32, cast(f16, a)), a, "reassoc"),
    (a + b >= 0, a >= -b, "ninf"),
]


@pytest.mark.parametrize(("pattern", "replacement", "names"), NEEDS, ids=str)
def test_a_rule_needs_each_of_its_freedoms(pattern, replacement, names):
    assert result(pattern, replacement, flags(names)).verdict is INEXACT
    for flag in flags(names):
        found = result(pattern, replacement, flags(names) & ~flag)
        assert found.verdict in (REFUTED, TESTED)
        assert found.missing


@pytest.mark.parametrize(
    ("pattern", "replacement", "names"),
    [
        ((a + b) + c, a + (b + c), "contract arcp afn nsz nnan ninf"),
        (fma(a, b, c) + a, fma(a, b, c + a), "contract nsz nnan ninf"),
        (a / b / c, a / (b * c), "arcp nsz nnan ninf"),
        (sqrt((a + b) + c), sqrt(a + (b + c)), "afn nsz nnan ninf"),
        (log2(1 / a), -log2(a), "afn nsz nnan ninf"),
        (a * 0, 0.0, "reassoc contract arcp afn nsz"),
        (a * 0, 0.0, "reassoc contract arcp afn nnan ninf"),
    ],
    ids=str,
)
def test_a_freedom_allows_no_more_than_it_says(pattern, replacement, names):
    found = result(pattern, replacement, flags(names))
    assert found.verdict in (REFUTED, TESTED)
    assert found.missing


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (a * b + a * c, a * (b - c)),
        (a * 2, a * 2.001),
        (a + b < a, b <= 0),
        (sqrt(a * a), a),
        (sqrt(a * b), sqrt(a) * sqrt(b)),
        (exp2(a) + exp2(b), exp2(a * b)),
        (log2(a * b), log2(a) * log2(b)),
        (power(power(a, 2), 0.5), a),
        (power(power(a, 2.2), 0.5), a),
        (floor(a + b), floor(a) + floor(b)),
        (sin(a + b), sin(a) + sin(b)),
        (select(a * 4 == b * 0 + 4938, 0, a), a),
        (clamp_unit(a * b), clamp_unit(a) * clamp_unit(b)),
    ],
    ids=str,
)
def test_no_freedom_excuses_what_is_false_over_the_reals(pattern, replacement):
    found = result(pattern, replacement, FAST)
    assert (found.verdict, found.missing) == (REFUTED, NO_FLAGS)
    assert found.counterexample.source != found.counterexample.target


def test_a_condition_is_computed_with_rounding():
    assert result(a + k, 0.0, FAST, when=k + 1 == k).verdict is REFUTED
    assert result(a * k, a, FAST, when=(k + 1 == k) & (k < 0)).verdict is REFUTED


def test_a_freedom_does_not_reach_inside_a_definition():
    # The square root inside is infinite, but nothing that the rule's author wrote is.
    found = result(rsqrt_of_square(a), a, Flag.ninf, when=a == 2.0**100)
    assert (found.verdict, found.counterexample.source) == (REFUTED, 0)
    assert result(maximum_number(a, b), select(a > b, a, b), flags("nnan nsz")).verdict is INEXACT


def test_a_transcendental_has_its_special_values_and_no_others():
    assert result(power(a, 0), 1.0, types=FLOATS).verdict is PROVED
    assert result(exp2(a) < 0, a < a, types=FLOATS).verdict is PROVED
    assert result(sin(a + b), sin(b + a * 1), types=FLOATS).verdict is PROVED
    assert result(exp2(a * 0), 1.0).counterexample.source == "nan"
    # At 16 bits every input could be tried, but another library may round otherwise.
    found = result(power(a, 1), a, types=[f16])
    assert (found.verdict, found.counterexample, found.missing) == (TESTED, None, Flag.afn)


def test_a_near_approximation_is_neither_proved_nor_refuted(mesa):
    (found,) = mesa("(('~fsin', ('fsat', a)), ('fsin', ('fmul', ('fsat', a), 1.001953125)))")
    assert found.verdict is TESTED


def test_a_wide_remainder_does_not_hang():
    assert result(a % b % b, a % b, types=[FLOATS[-1]]).verdict is TESTED


@pytest.fixture
def mesa(tmp_path):
    def results(*rules):
        path = tmp_path / "rules.py"
        path.write_text(
            "import nir_algebraic\na, b, c = 'abc'\n"
            f"nir_algebraic.AlgebraicPass('pass', [{', '.join(rules)}])"
        )
        return prove(path)

    return results


def test_a_missing_freedom_is_named_and_shown(mesa):
    lacking, declared, needless = mesa(
        "(('fadd', a, 0.0), a)", "(('~fadd', a, 0.0), a)", "(('~fneg', ('fneg', a)), a)"
    )
    assert (lacking.verdict, lacking.missing) == (INEXACT, Flag.nsz)
    assert math.copysign(1, lacking.counterexample.inputs["a"]) == -1
    assert (declared.verdict, declared.missing, declared.counterexample) == (INEXACT, 0, None)
    assert needless.verdict is PROVED


def test_the_counterexample_is_under_the_declared_freedoms(mesa):
    (found,) = mesa("(('fmul(nsz)', a, 0.0), 0.0)")
    assert (found.missing, found.counterexample.source) == (Flag.nnan, "nan")


def test_a_rule_is_tried_at_every_size(mesa):
    (found,) = mesa("(('ishl', a, -32), a)")
    assert (found.verdict, found.counterexample.type) == (REFUTED, "64 bits")


def test_an_unsupported_rule_leaves_the_others_alone(mesa):
    found = mesa("(('iadd', 'a(is_unheard_of)', 0), a)", "(('iadd', a, 0), a)")
    assert [each.verdict for each in found] == [Verdict.UNSUPPORTED, PROVED]

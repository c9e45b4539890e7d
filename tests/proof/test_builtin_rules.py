"""Proves every built-in rule. The few that no solver finishes are in `tested_rules.txt`."""

from pathlib import Path

from lanefold.proof import Verdict, prove
from lanefold.targets.catalog import builtin_rules

LINES = Path(__file__).with_name("tested_rules.txt").read_text().splitlines()
TESTED = {line for line in LINES if line and not line.startswith("#")}


def test_every_other_rule_is_proved_and_can_apply():
    results = prove([rule for rule in builtin_rules() if str(rule) not in TESTED], time_limit=60)
    proved = (Verdict.PROVED, Verdict.INEXACT)
    failures = [str(each) for each in results if each.verdict not in proved or each.vacuous]
    assert not failures, "\n".join(failures)


def test_the_listed_rules_are_few_and_have_no_counterexample():
    rules = builtin_rules()
    listed = [rule for rule in rules if str(rule) in TESTED]
    assert {str(rule) for rule in listed} == TESTED
    assert len(listed) <= 0.02 * len(rules)
    assert {each.verdict for each in prove(listed, time_limit=1)} <= {Verdict.TESTED}

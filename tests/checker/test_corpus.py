"""Outside files, in the folder that LANEFOLD_CORPUS names."""

import csv
import os
from pathlib import Path

import pytest

import lanefold
from lanefold.checker import check_regions
from lanefold.opt.api import Optimized

pytestmark = pytest.mark.skipif("LANEFOLD_CORPUS" not in os.environ, reason="needs LANEFOLD_CORPUS")


def corpus(name):
    return Path(os.environ["LANEFOLD_CORPUS"], name)


def answer(path):
    partner = path.with_name(path.name.replace(".src.ll", ".tgt.ll"))
    results = lanefold.check(path.read_bytes(), None if partner == path else partner.read_bytes())
    found = {each.verdict for each in results}
    return "incorrect" if "refuted" in found else "correct" if found == {"proved"} else None


def test_no_verdict_on_alive2s_pairs_is_wrong_and_most_are_decided():
    rows = csv.DictReader(corpus("alive/verdicts.tsv").read_text().splitlines(), delimiter="\t")
    expected = {row["file"]: row["verdict"] for row in rows}
    decided = {name: found for name in expected if (found := answer(corpus("alive") / name))}
    assert decided == {name: expected[name] for name in decided}
    assert len(decided) >= 0.95 * len(expected)


def test_what_opt_makes_of_llvms_tests_is_never_refuted_and_nearly_all_proved():
    paths = sorted(corpus("vectorcombine").rglob("*.ll"))
    modules = (
        Optimized(p.read_bytes(), p.name, "x86-64-v3" if "X86" in p.parts else None) for p in paths
    )
    results = [each for module in modules for each in check_regions(module.outcome.regions, 6)]
    assert [str(each) for each in results if each.verdict == "refuted"] == []
    assert sum(each.verdict == "proved" for each in results) >= 0.98 * len(results) > 0

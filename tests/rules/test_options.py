"""Options are read as given, and every combination of them ends."""

import graphlib
import itertools
import random
from pathlib import Path

import pytest

from lanefold import Error, targets
from lanefold.ir import ops
from lanefold.ir.graph import Graph, walk
from lanefold.rules import extended
from lanefold.rules.options import OPTIONS, parse
from lanefold.targets.catalog import target_for
from tests.rules.rewriting import flagged, rewritten

CONDITIONAL = [rule for rule in extended.RULES if rule.needs]
RNG = random.Random(0)
SETS = [
    *itertools.combinations(OPTIONS, 2),
    *(RNG.sample(list(OPTIONS), RNG.randint(3, len(OPTIONS))) for _ in range(20)),
    list(OPTIONS),
]


@pytest.mark.parametrize(
    "given",
    [
        ["lower_sub", "no-lower_fdiv"],
        "lower_sub=1, lower_fdiv=False",
        {"lower_sub": True, "lower_fdiv": 0},
        ("lower_fdiv", "no-lower_sub", "lower_sub=true", "lower_fdiv=0"),
    ],
)
def test_spellings(given):
    assert dict(parse(given)) == {"lower_sub": True, "lower_fdiv": False}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("lower_div", "unknown option 'lower_div'\nDid you mean lower_fdiv"),
        ("no-avx2", "unknown option 'avx2'"),
        ("lower_sub=yes", "is true, false, 1 or 0"),
        ([3], "not 3"),
        (True, "not True"),
    ],
)
def test_bad_options(given, message):
    with pytest.raises(Error, match=message):
        parse(given)


def test_the_table_has_just_what_rules_need_and_is_in_the_manual():
    assert {need.lstrip("!") for rule in CONDITIONAL for need in rule.needs} == set(OPTIONS)
    manual = (Path(__file__).parents[2] / "docs" / "rules.md").read_text()
    assert [name for name in OPTIONS if f"`{name}`" not in manual] == []


def test_a_target_sets_its_own_and_a_user_overrides_them():
    def fuses(cpu, options=None):
        return "lower_ffma" not in target_for(targets.cpu(cpu), parse(options)).options

    assert [*map(fuses, ["x86-64-v3", "neoverse-n1", "gfx906"])] == [True] * 3
    assert [*map(fuses, ["x86-64-v2", "hexagon-v66"])] == [False] * 2
    assert fuses("x86-64-v2", "no-lower_ffma")
    assert not fuses("x86-64-v3", "lower_ffma")


@pytest.mark.parametrize("group", [extended.EXPANSIONS, extended.REPLICATING, extended.SIGNS])
def test_lowerings_lead_down_one_order(group):
    """So they end on any program. Only the signs depend on which options are set."""
    steps = []
    for rule in group:
        source, target, *_ = rule.instances()[0].statement()
        steps.append((rule, source.node.op, {node.op for node in walk([target])}))
    others = set(OPTIONS) - {"lower_sub"}
    for options in (others, set(OPTIONS)):
        order = graphlib.TopologicalSorter()
        for rule, old, new in steps:
            order.add(old, *(new if rule.is_enabled(options) else ()))
        order.prepare()


def test_every_combination_ends_long_before_the_driver_would_give_up():
    graph = Graph()
    instances = [rule.instances()[-1] for rule in CONDITIONAL]
    program = flagged([each.pattern(each.inputs(graph)).node for each in instances])
    size = len([*walk(program)])
    for options in SETS:
        log = []
        left = {node.op for node in walk(rewritten(program, options, log, late=True))}
        assert len(log) < size, options
        assert "lower_sub" not in options or not left & {ops.SUB, ops.FSUB}
        assert "lower_negate" not in options or ops.FNEG not in left
        assert "lower_ffma" not in options or ops.FMA not in left
        unpacks = any("unpack" in name for name in options)  # Its quotient has no `arcp`.
        assert "lower_fdiv" not in options or unpacks or ops.FDIV not in left

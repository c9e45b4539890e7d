"""Random vector functions keep their meaning. LANEFOLD_EXAMPLES raises their number."""

import os

import pytest

import lanefold
from lanefold import targets
from lanefold.llvm import source
from lanefold.opt.module import optimize_module
from lanefold.opt.passes import PASSES
from lanefold.targets.catalog import target_for
from tests.opt.random_ir import RandomFunction
from tests.opt.running import assert_computes

COUNT = int(os.environ.get("LANEFOLD_EXAMPLES", "150"))


def changed(target, tidy):
    """Pairs of a function and what it became."""
    tables = target_for(targets.cpu(target))
    texts = [RandomFunction(seed, 3 + seed % 2, tidy).text for seed in range(COUNT)]
    module = source.read("\n".join(texts), "random")
    after = source.read(optimize_module(module, lambda _: tables, PASSES).text, "optimized")
    pairs = [(str(f), str(after.by_name[f.name])) for f in module.functions if f.blocks]
    pairs = [(old, new) for old, new in pairs if old != new]
    assert len(pairs) > COUNT // 5
    return pairs


@pytest.mark.parametrize("target", ["x86-64", "x86-64-v3", "x86-64-v4"])
def test_machine_code_gives_the_same_values(target):
    if not targets.cpu(target).runs_here:
        pytest.skip(f"this CPU is not {target}")
    for old, new in changed(target, tidy=True):
        assert_computes(new, old, target)


@pytest.mark.parametrize("target", ["x86-64-v3", "neoverse-n1", "gfx906", "hexagon-v66"])
def test_poison_and_undef_are_respected(target):
    for old, new in changed(target, tidy=False)[: COUNT // 6]:
        (result,) = lanefold.check(old, new)
        assert result.verdict != "refuted", f"{old}\n{new}\n{result}"

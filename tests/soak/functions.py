"""LLVM functions through `opt`: `check` must not refute the result, and its code must agree."""

import re

import lanefold
from lanefold.llvm import source
from lanefold.opt.api import Optimized
from tests.opt.random_ir import RandomFunction
from tests.opt.running import ROOM, assert_computes
from tests.soak import kernels, mutation

TIME_LIMIT = 0.3

# The evaluator runs one block of pure instructions. It has one value for each result, and does not
# model these sources of poison and traps.
_BEYOND_THE_EVALUATOR = re.compile(
    r"\b(undef|freeze|store|getelementptr|br|alloca|volatile|atomic|samesign|noundef|range|vscale"
    r"|fast|nsz|reassoc|contract|arcp|afn|fmuladd|powi|[su](div|rem)|i1 true|addrspace|void)\b"
    r"|bitcast .*(float|double|half).* to |define .*\bi1\b|!"
)


def check_random(rng, target):
    is_tidy = rng.random() < 0.6
    text = RandomFunction(rng.getrandbits(32), rng.choice([3, 4]), is_tidy).text
    return _check(text, target, can_run=is_tidy)


def check_mutated(rng, target):
    text = mutation.mutated(rng, mutation.some_function(rng))
    try:
        module = source.read(text, "mutant")
    except lanefold.Error:
        return "refused"
    sizes = re.findall(r"<(\d+) x (?:i(\d+))?", module.functions[0].heading)
    fits = all(int(lanes) * int(bits or 64) <= 8 * ROOM for lanes, bits in sizes)
    can_run = fits and not _BEYOND_THE_EVALUATOR.search(str(module.functions[0]))
    return _check(text, target, can_run)


def _check(old, target, can_run):
    print(old)
    optimized = Optimized(old, "f", target)
    new = optimized.llvm()
    print(new)
    (result,) = lanefold.check(old, new, time_limit=TIME_LIMIT)
    assert result.verdict != "refuted", result
    if not optimized.outcome.regions:
        return "unchanged"
    can_run &= target not in kernels.GPUS

    def try_out(text):
        if can_run:
            assert_computes(text, old, target)
        else:
            Optimized(text, "f", target, passes=[], machine_code=True).machine_code(as_object=False)

    # LLVM lacks some instructions, library routines and address spaces, and has faults of its own.
    try:
        try_out(new)
    except Exception:
        try:
            try_out(old)
        except Exception:
            return f"{result.verdict} (the original fails too)"
        raise
    return f"{result.verdict} and run" if can_run else str(result.verdict)

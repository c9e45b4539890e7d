"""The solvers alone must not prove a random float rule that evaluation shows to be wrong."""

import operator
import random

import pytest

from lanefold.ir import terms
from lanefold.ir.floating import clamp_unit, maximum_number
from lanefold.ir.ops import FAST, Flag
from lanefold.ir.terms import Variable, like, select
from lanefold.ir.types import f16, f32
from lanefold.proof import Verdict, prove, refinement, verdicts
from lanefold.proof.cases import sample, take
from lanefold.rewrite.rule import Rule

a, b = Variable("a"), Variable("b")
LEAVES = [a, a, a, b, b, *(like(a, value) for value in (0.0, -0.0, 1.0, -1.0, 2.0, 0.5))]
UNARY = [operator.neg, abs, terms.sqrt, terms.floor, terms.exp2, terms.log2, clamp_unit]
BINARY = [
    *(operator.add, operator.sub, operator.mul, operator.truediv, terms.power, maximum_number),
    lambda x, y: select(x < y, x, y),
    lambda x, y: terms.fma(x, y, a),
]
FREEDOMS = [Flag(0), Flag.nsz, Flag.nnan | Flag.contract | Flag.arcp, Flag.reassoc, Flag.afn, FAST]


def expression(shape, details, depth):
    """Two that share a `shape` differ only where their `details` say so."""
    kind = shape.choice([LEAVES, UNARY, BINARY, BINARY]) if depth else LEAVES
    made = shape.choice(kind)
    if details.random() < 0.25:
        made = details.choice(kind)
    if kind is LEAVES:
        return made
    return made(*(expression(shape, details, depth - 1) for _ in range(1 + (kind is BINARY))))


def mutant(seed):
    old, new = (expression(random.Random(seed), random.Random(2 * seed + n), 2) for n in (0, 1))
    both = (a == a) | (a != a) | (b == b)  # It binds both variables.
    freedoms, types = FREEDOMS[seed % len(FREEDOMS)], [random.Random(seed).choice([f16, f32])]
    return Rule(select(both, old, 0), select(both, new, 0), types=types, freedoms=freedoms)


@pytest.mark.parametrize("seed", range(120))
def test_sampling_and_solving_never_disagree(seed, monkeypatch):
    monkeypatch.setattr(verdicts._Instance, "least", lambda *args: None)
    (sampled,) = prove([mutant(seed)], time_limit=0.2)
    for module in (verdicts, refinement):
        monkeypatch.setattr(module, "sample", lambda claim: take(sample(claim), [0]))
    (solved,) = prove([mutant(seed)], time_limit=0.2)
    assert not (sampled.counterexample and solved.verdict in (Verdict.PROVED, Verdict.INEXACT))

"""A rule asks for no freedom that it could do without."""

import dataclasses

from lanefold.proof import Verdict, prove
from lanefold.rules import extended

# To the prover all NaNs are alike. LLVM's negation, unlike its subtraction, keeps their bits.
FOR_THE_BITS_OF_A_NAN = "-a -> -0.0 - a"


def test_no_freedom_can_be_dropped():
    weaker = [
        dataclasses.replace(rule, freedoms=rule.freedoms & ~flag, types=[min(rule.types)])
        for rule in extended.RULES
        for flag in rule.freedoms
    ]
    holding = (Verdict.PROVED, Verdict.INEXACT)
    results = prove(weaker, time_limit=0.5, jobs=1)
    needless = [str(r.rule) for r in results if r.verdict in holding and not r.missing]
    assert needless == [FOR_THE_BITS_OF_A_NAN]

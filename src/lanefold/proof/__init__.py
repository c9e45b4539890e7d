"""Proofs that a replacement refines what it replaces.

rules, rule_files   what a rule claims, and its verdict
workers             decides claims on all cores
refinement          decides one claim: by sampling, lane by lane, by enumeration, by SMT
cases, solver       look for an input that breaks a claim, with the evaluator and with Bitwuzla
satisfy             looks for an input that makes any condition true, for `checker`
claim, lanes        refinement as data, and vectors as scalars
encoding            each primitive in SMT
arithmetic          the same, with products and quotients known only by their laws
"""

from lanefold.proof.counterexample import Counterexample
from lanefold.proof.refinement import Verdict
from lanefold.proof.rules import Result, prove

__all__ = ["Counterexample", "Result", "Verdict", "prove"]

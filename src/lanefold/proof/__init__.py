"""Proofs that a replacement refines what it replaces.

rules, statements   what a rule claims, in primitives, and its result
workers             judges rules on all cores
verdicts, freedoms  which fast-math freedoms a rule needs, and what each allows
refinement          decides one claim: by sampling, lane by lane, by enumeration, by SMT
cases, solver       look for an input that breaks a claim, with the evaluator and with Bitwuzla
rounding            whether such an input only shows how something rounds
counterexample      such an input, for people
satisfy             looks for an input that makes any condition true, for `checker`
claim, lanes        refinement as data, and vectors as scalars
polynomials, twins  find what the two sides have in common, before a solver sees them
encoding            each primitive in SMT
arithmetic          the same, with products and quotients known only by their laws
float_laws          the laws that stand in for float operations
reals               decides one claim with no rounding, by Z3, in `real_numbers`
"""

from lanefold.proof.counterexample import Counterexample
from lanefold.proof.refinement import Verdict
from lanefold.proof.rules import Result, prove

__all__ = ["Counterexample", "Result", "Verdict", "prove"]

"""A user's rules, in either syntax, made ready for LLVM IR."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from lanefold import proof
from lanefold.nir.lifting import LiftedIndex, for_llvm, matches_a_power, may_expose_poison
from lanefold.nir.rules import Transform
from lanefold.rewrite.matcher import RuleIndex
from lanefold.rewrite.rule import BaseRule


def proofs(path: Path) -> list[proof.Result]:
    """For each rule of a file. Unlike a shader's power, LLVM's is defined for a negative base."""
    results = {each.rule: each for each in proof.prove(path)}
    held = (rule for rule, result in results.items() if result.holds)
    powers = [each for each in held if isinstance(each, Transform) and matches_a_power(each)]
    for rule, result in zip(powers, proof.prove(list(map(for_llvm, powers))), strict=True):
        if not result.holds:
            results[rule] = dataclasses.replace(result, reason="LLVM's pow is defined for any base")
    return list(results.values())


def with_poison(rules: Sequence[BaseRule]) -> list[BaseRule]:
    """From rules that are proved. Those of Mesa's were so for inputs that are never poison.

    If one fails for poison, it freezes its inputs, and its first proof covers whatever they pick.
    """
    adapted = [for_llvm(each) for each in rules if isinstance(each, Transform)]
    results = proof.prove([each for each in adapted if may_expose_poison(each)])
    broken = {each.rule for each in results if not each.holds}
    return [dataclasses.replace(each, freezes=each in broken) for each in adapted] or list(rules)


def index_of(rules: Sequence[BaseRule], options: frozenset[str]) -> RuleIndex:
    of_mesa = [each for each in rules if isinstance(each, Transform)]
    return LiftedIndex(of_mesa, options) if of_mesa else RuleIndex(rules, options)

"""What the selector assumes of the instructions in a target's tables, as rules to be proved."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from lanefold.ir.evaluate import evaluate
from lanefold.ir.fixed_point import absolute_difference, saturate, sum_of_groups
from lanefold.ir.graph import Graph
from lanefold.ir.instruction import Instruction
from lanefold.ir.terms import Term, Variable, cast, shuffle, twice
from lanefold.rewrite.rule import Rule, RuleSet
from lanefold.select.target import Dot


@functools.cache
def pack_order(pack: Instruction, bits: int) -> list[int]:
    """Which lane of its two operands, laid end to end, each lane of a pack's result is."""
    graph, lanes = Graph(), bits // pack.operands[0].bits
    operands = [graph.variable(pack.operands[0].type(lanes), number) for number in (0, 1)]
    numbered = {node: [range(i * lanes, (i + 1) * lanes)] for i, node in enumerate(operands)}
    return list(evaluate([pack.node(*operands)], numbered)[0].bits[0].tolist())


def _variables(instruction: Instruction) -> list[Variable]:
    names = ("total", "a", "b")[-len(instruction.operands) :]
    return [Variable(*pair) for pair in zip(names, instruction.operands, strict=True)]


def promises(
    dots: Iterable[Dot], packs: Iterable[Instruction], differences: Instruction
) -> list[Rule]:
    rule = RuleSet()

    def promise(pattern: Term, instruction: Instruction, variables: list[Variable]) -> None:
        sizes = list(instruction.encodings)
        rule(pattern, instruction(*variables), types=[instruction.returns], bits=sizes)

    for dot in dots:
        *total, a, b = variables = _variables(dot.instruction)
        result = dot.instruction.returns
        exact = twice(result) if dot.saturates else result
        x, y = (cast(exact, cast(number, v)) for number, v in zip(dot.factors, (a, b), strict=True))
        products = sum_of_groups(x * y, dot.group)
        products = saturate(result, products) if dot.saturates else products
        promise(total[0] + products if total else products, dot.instruction, variables)

    for pack in packs:

        def in_order(lanes: int, pack: Instruction = pack) -> list[int]:
            return pack_order(pack, lanes * pack.operands[0].bits)

        variables = _variables(pack)
        saturated = [saturate(pack.returns, each) for each in variables]
        promise(shuffle(in_order, *saturated), pack, variables)

    variables = _variables(differences)
    wide = cast(differences.returns, absolute_difference(*variables))
    promise(sum_of_groups(wide, differences.returns.bits // 8), differences, variables)
    return rule.rules

"""What the selector assumes of the instructions in a target's tables, as rules to be proved."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable

from lanefold.ir.evaluate import evaluate
from lanefold.ir.fixed_point import absolute_difference, saturate, sum_of_groups
from lanefold.ir.graph import Graph
from lanefold.ir.instruction import Instruction
from lanefold.ir.terms import Term, Variable, cast, repeat, shuffle, twice
from lanefold.rewrite.rule import Rule, RuleSet
from lanefold.select.target import Dot, Pack


@functools.cache
def pack_order(pack: Pack, bits: int) -> list[int]:
    """Which lane of its two operands, laid end to end, each lane of a pack's result is."""
    instruction, graph = pack.instruction, Graph()
    type = instruction.operands[0].type(bits // instruction.operands[0].bits)
    shift = pack.shifts[0]
    operands = [
        graph.const(type, [i * type.lanes + n << shift for n in range(type.lanes)]) for i in (0, 1)
    ]
    operands += [graph.const(type, shift)] * (len(instruction.operands) - 2)
    return list(evaluate([instruction.node(*operands)], {})[0].bits[0].tolist())


def _variables(instruction: Instruction, *names: str) -> list[Variable]:
    """For these operands, after any total."""
    return list(
        map(Variable, ("total", *names)[-len(instruction.operands) :], instruction.operands)
    )


def _of_dot(dot: Dot, instruction: Instruction) -> tuple[Term, Term]:
    count, result = 1 + dot.is_weighted, instruction.returns
    variables = _variables(instruction, *"ab"[:count])
    total, factors = variables[:-count], list[Term](variables[-count:])
    exact = twice(result) if dot.saturates else result
    if dot.has_scalar_weights:
        factors[1] = repeat(factors[1], dot.group, factors[0])
    wide = (cast(exact, cast(number, v)) for number, v in zip(dot.factors, factors, strict=False))
    products = sum_of_groups(functools.reduce(operator.mul, wide), dot.group)
    products = saturate(result, products) if dot.saturates else products
    return total[0] + products if total else products, instruction(*variables)


def _of_pack(pack: Pack) -> tuple[Term, Term, Term | None]:
    instruction, (result, source) = pack.instruction, pack.signature

    def in_order(lanes: int) -> list[int]:
        return pack_order(pack, lanes * source.bits)

    a, b, n = Variable("a", source), Variable("b", source), Variable("n", source, constant=True)
    has_operand = len(instruction.operands) == 3
    shift = [n] if has_operand else [pack.shifts[0]] * (pack.op is not saturate)
    pattern = shuffle(in_order, *(pack.op(result, each, *shift) for each in (a, b)))
    if not has_operand:
        return pattern, instruction(a, b), None
    return pattern, instruction(a, b, n), (n >= pack.shifts[0]) & (n <= pack.shifts[-1])


def promises(
    dots: Iterable[Dot], packs: Iterable[Pack], differences: Instruction | None = None
) -> list[Rule]:
    rule = RuleSet()

    def promise(
        instruction: Instruction, pattern: Term, use: Term, when: Term | None = None
    ) -> None:
        rule(pattern, use, when=when, types=[instruction.returns], bits=list(instruction.encodings))

    for dot in (each for each in dots if not each.flips):  # Those use another row's promise.
        for instruction in filter(None, (dot.instruction, dot.adding)):
            promise(instruction, *_of_dot(dot, instruction))
    for pack in packs:
        promise(pack.instruction, *_of_pack(pack))
    if differences:
        *total, a, b = variables = _variables(differences, "a", "b")
        wide = cast(differences.returns, absolute_difference(a, b))
        summed = sum_of_groups(wide, differences.returns.bits // 8)
        promise(differences, total[0] + summed if total else summed, differences(*variables))
    return rule.rules

"""What the selector assumes of the instructions in a target's tables, as rules to be proved."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable

from lanefold.ir import ops
from lanefold.ir.definitions import Operation
from lanefold.ir.evaluate import evaluate
from lanefold.ir.fixed_point import absolute_difference, saturate, sum_of_groups
from lanefold.ir.graph import Graph
from lanefold.ir.instruction import Instruction
from lanefold.ir.terms import Term, Value, Variable, cast, joined, repeat, shuffle, twice
from lanefold.rewrite.rule import Rule, RuleSet
from lanefold.select.tables import CostKey, Dot, Pack


@functools.cache
def pack_order(pack: Pack, bits: int) -> list[int]:
    """Which lane of its operands, laid end to end, each lane of a pack's result is."""
    instruction, graph = pack.instruction, Graph()
    type = instruction.operands[0].type(bits // instruction.operands[0].bits)
    shift = pack.shifts[0]
    operands = [
        graph.const(type, [i * type.lanes + n << shift for n in range(type.lanes)])
        for i in range(pack.ways)
    ]
    operands += [graph.const(type, shift)] * (len(instruction.operands) - pack.ways)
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
        return pack_order(pack, lanes * source.bits * 2 // pack.ways)

    wide = [Variable(name, source) for name in "abcd"[: pack.ways]]
    n, has_operand = Variable("n", source, constant=True), len(instruction.operands) > pack.ways
    shift = [n] if has_operand else [pack.shifts[0]] * (pack.op is not saturate)
    parts = [pack.op(result, each, *shift) for each in wide]
    if pack.ways == 4:
        parts = [shuffle(joined, *parts[:2]), shuffle(joined, *parts[2:])]
    pattern = shuffle(in_order, *parts)
    if not has_operand:
        return pattern, instruction(*wide), None
    return pattern, instruction(*wide, n), (n >= pack.shifts[0]) & (n <= pack.shifts[-1])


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


def spelled_as(rows: Iterable[tuple[CostKey, Instruction]]) -> list[Rule]:
    """That each instruction does its operation, on a whole register."""
    rule = RuleSet()
    for (op, _), instruction in rows:
        args = [*map(Variable, "abc", instruction.operands)]
        plain = op(*args) if isinstance(op, Operation) else _primitive(op, *args)
        rule(plain, instruction(*args), types=[instruction.returns], bits=[*instruction.encodings])
    return rule.rules


def _primitive(op: ops.Op, *args: Term) -> Term:
    def make(a: Value, b: Value) -> Value:
        return Value(a.node.graph.apply(op, a.node, b.node), a.number)

    return Term(f"{op}({{}}, {{}})", make, *args, roots=[op])

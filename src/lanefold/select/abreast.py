"""Puts selected steps side by side, for a target whose registers are short and many."""

from __future__ import annotations

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.instruction import Instruction
from lanefold.select.step import Partial, Variance, VectorStep
from lanefold.select.target import Target

_MOST_TOTALS = 4  # For one sum.


def hoisted_registers(step: VectorStep, variance: Variance) -> set[Node]:
    """What a step reads that does not vary, but for the amounts that its shifts encode."""

    def is_encoded(user: Node, place: int) -> bool:
        is_shift = user.op.cost.resource == "shift" if isinstance(user.op, Instruction) else False
        return (is_shift or user.op in ops.SHIFTS) and user.args[place].op is ops.CONST

    return {
        arg
        for node in walk(step.roots)
        for place, arg in enumerate(node.args)
        if variance[node] and not variance[arg] and not is_encoded(node, place)
    }


def side_by_side(step: VectorStep, count: int) -> VectorStep:
    """So many steps as one, which share what they would each load. Each has its own totals."""
    steps = [step.further(number * step.positions) for number in range(count)]
    writes = [write for each in steps for write in each.writes]
    return VectorStep(count * step.positions, writes, [p for each in steps for p in each.partials])


def terms_of(whole: Node, target: Target) -> list[tuple[Node, int]]:
    """Registers that add up to this one, each shifted up by so much. A sum that is met again stays
    whole, since the paths through shared sums are beyond counting."""
    accumulating = {dot.instruction for dot in target.dots if dot.accumulates}
    terms, pending, opened = list[tuple[Node, int]](), [(whole, 0)], set[Node]()
    while pending:
        register, shift = pending.pop()
        op, args = None if register in opened else register.op, register.args
        opened.add(register)
        if op is ops.ADD:
            pending += [(arg, shift) for arg in args]
        elif op is ops.SHL and args[1].constant and shift + args[1].constant < whole.type.bits:
            pending.append((args[0], shift + args[1].constant))
        elif op in accumulating:
            products = register.with_args([whole.graph.const(register.type, 0), *args[1:]])
            terms.append((products, shift))
            pending.append((args[0], shift))
        elif register.constant != 0:
            terms.append((register, shift))
    return terms[::-1]


def separated(step: VectorStep, last: VectorStep, target: Target) -> tuple[VectorStep, VectorStep]:
    """Gives each term of a sum a total of its own, into which its instruction accumulates. The
    `last` step of a row must have the same totals, and adds all to one of them."""
    partials, ends = list[Partial](), list[Partial]()
    for whole, end in zip(step.partials, last.partials, strict=True):
        terms = sorted(terms_of(whole.register, target), key=lambda term: term[1])
        if whole.combine is not ops.ADD or not 0 < len(terms) <= _MOST_TOTALS or terms[0][1]:
            terms = [(whole.register, 0)]
        zero = end.register.graph.const(end.register.type, 0)
        for number, (register, shift) in enumerate(terms):
            partials.append(whole._replace(register=register, shift=shift))
            ends.append(end._replace(register=zero, shift=shift) if number else end)
    return step._replace(partials=partials), last._replace(partials=ends)

"""Spells a kernel's operations so that LLVM's back end for these GPUs keeps their meaning."""

from collections.abc import Sequence
from typing import NamedTuple

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.ops import Op
from lanefold.llvm.spelling import Speller, select_bits, spell, spell_type
from lanefold.llvm.writer import Function


def _hidden(function: Function, node: Node, operand: str) -> str:
    """A value of which LLVM knows nothing."""
    type = spell_type(node.type)
    return function.emit(f'call {type} asm "", "=v,0"({type} {operand})')


def _narrowed(function: Function, node: Node, operands: Sequence[str]) -> str:
    """LLVM narrows a product by a mixed multiply-add of +0, which loses the sign of a zero."""
    return spell(function, node, [_hidden(function, node.args[0], operands[0])])


def _divided(function: Function, node: Node, operands: Sequence[str]) -> str:
    """LLVM divides numbers of up to 24 bits in floats, and may then give one too much."""
    if node.args[1].op is ops.CONST:
        return spell(function, node, operands)
    return spell(function, node, [_hidden(function, node, operands[0]), operands[1]])


def _rounded(function: Function, node: Node, operands: Sequence[str]) -> str:
    """Without these instructions, LLVM rounds small negative numbers to +0."""
    signed = node.graph.apply(ops.COPYSIGN, node, node.args[0])
    return spell(function, signed, [spell(function, node, operands), operands[0]])


def _floor(function: Function, node: Node, operands: Sequence[str]) -> str:
    """Without the instruction, LLVM takes away a fraction that stops short of 1."""
    negated, ceiling = (node.graph.apply(op, node) for op in (ops.FNEG, ops.CEIL))
    rounded = _rounded(function, ceiling, [spell(function, negated, operands)])
    return spell(function, negated, [rounded])


class Remedy(NamedTuple):
    """For operations with results of these `bits`, on a GPU that lacks the feature `unless`."""

    ops: Sequence[Op]
    bits: Sequence[int]
    spell: Speller
    unless: str = ""


_REMEDIES = [
    Remedy([ops.FPTRUNC], [16], _narrowed),
    Remedy(ops.DIVISIONS, [32, 64], _divided),
    Remedy([ops.CEIL, ops.RINT], [64], _rounded, unless="ci-insts"),
    Remedy([ops.FLOOR], [64], _floor, unless="ci-insts"),
    # The legacy minimum and maximum that LLVM finds in a choice may give the other zero.
    Remedy([ops.SELECT], [32], select_bits, unless="gfx8-insts"),
]


def remedies(features: frozenset[str]) -> dict[tuple[Op, int], Speller]:
    needed = (remedy for remedy in _REMEDIES if remedy.unless not in features)
    return {(op, bits): each.spell for each in needed for op in each.ops for bits in each.bits}

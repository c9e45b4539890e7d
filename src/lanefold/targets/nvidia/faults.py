"""Spells operations so that LLVM's back end for PTX keeps their meaning."""

from collections.abc import Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.ops import Op
from lanefold.llvm import routines
from lanefold.llvm.spelling import Speller, spell
from lanefold.llvm.writer import Function


def _remainder(function: Function, node: Node, operands: Sequence[str]) -> str:
    """LLVM takes away a multiple of a rounded quotient, which is not exact. A step has one float
    in each register, and NumPy takes the remainder of halves in single precision."""
    return routines.call(function, "fmod" if node.type.bits == 64 else "fmodf", operands)


def _long_shift(function: Function, node: Node, operands: Sequence[str]) -> str:
    """LLVM drops a test for an amount beyond 63, since PTX clamps it, but passes only 32 bits."""
    value, amount = operands
    if node.args[1].constant is None:
        amount = function.emit(f"and i64 {amount}, 63")
    return spell(function, node, [value, amount])


SPELLERS: dict[tuple[Op, int], Speller] = {
    **{(ops.FREM, bits): _remainder for bits in (32, 64)},
    **{(op, 64): _long_shift for op in (ops.SHL, ops.LSHR)},
}

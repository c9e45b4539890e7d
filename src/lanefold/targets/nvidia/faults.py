"""Spells operations so that LLVM's back end for PTX keeps their meaning."""

from collections.abc import Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.ops import Op
from lanefold.llvm import routines
from lanefold.llvm.spelling import Speller
from lanefold.llvm.writer import Function


def _remainder(function: Function, node: Node, operands: Sequence[str]) -> str:
    """LLVM takes away a multiple of a rounded quotient, which is not exact. A step has one float
    in each register, and NumPy takes the remainder of halves in single precision."""
    return routines.call(function, "fmod" if node.type.bits == 64 else "fmodf", operands)


SPELLERS: dict[tuple[Op, int], Speller] = {(ops.FREM, bits): _remainder for bits in (32, 64)}

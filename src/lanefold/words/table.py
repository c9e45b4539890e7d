"""What a GPU tells the selector of words."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lanefold.ir.graph import Node
from lanefold.ir.instruction import Instruction
from lanefold.ir.ops import Op
from lanefold.rewrite.rule import Rule
from lanefold.select.tables import CostKey

WORD = 32
SCALAR = "scalar"  # The resource of an instruction of the scalar unit.

# Where a value is, for a rule's `needs`. A uniform value is the same for all work-items, and is in
# the scalar unit. It is also `STORED` if all that its users do is take it to the vector unit.
DIVERGENT, UNIFORM, STORED = "divergent", "uniform", "stored"
# A function's modes, by the bits of a float. Neither holds where the mode is set at run time.
KEEPS_DENORMALS = {bits: f"f{bits}-denormals" for bits in (16, 32, 64)}
FLUSHES = {bits: f"f{bits}-flushes" for bits in (16, 32, 64)}


def takes_one_lane(op: Op) -> bool:
    """Whether it is done once for each lane, and not on all the lanes of a word."""
    return op.lanewise and (not isinstance(op, Instruction) or op.operands[0].bits in op.encodings)


class BytePermute(NamedTuple):
    """An instruction that picks any bytes of a low and a high word by a third. The indices from
    `signs` on spread the sign of a half, and two more give a byte of zeros or of ones."""

    instruction: Instruction
    signs: int
    zeros: int
    ones: int


class Sources(NamedTuple):
    """Where work-items start to differ.

    kernels   calling conventions whose arguments are all uniform; elsewhere only `inreg` ones are
    uniform   matches the target's intrinsics whose result always is
    plain     matches those whose result is uniform if their operands are
    private   address spaces in which one address may be another place for each work-item
    """

    kernels: Container[str]
    uniform: str
    plain: str
    private: Container[int]


@dataclass(frozen=True, eq=False)
class Words:
    """
    found        the rules that LLVM applies by itself, given the pattern
    missed       those that it does not; an `always` one keeps it from a wrong choice
    lifting      rules that find an `absolute_difference`
    dots         instructions that add the products of the lanes of two words to a third
    differences  the same for absolute differences
    vector       issue slots of an operation on the vector unit, if not one for each word
    scalar       instructions for it on the scalar unit, likewise
    paired       the operations that work on two halves at once
    piecewise    those that can read a byte or a half of a word in place
    operands     how many uniform operands and literals a vector instruction can read
    is_inline    whether a constant fits in an instruction that has three operands
    """

    features: frozenset[str]
    found: Sequence[Rule]
    missed: Sequence[Rule]
    lifting: Sequence[Rule]
    dots: Sequence[Instruction]
    differences: Sequence[Instruction]
    permute: BytePermute | None
    vector: Mapping[CostKey, float]
    scalar: Mapping[CostKey, float]
    paired: Container[object]
    piecewise: Container[object]
    operands: int
    is_inline: Callable[[Node], bool]
    sources: Sources

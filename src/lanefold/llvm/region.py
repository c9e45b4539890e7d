"""What `opt` changed, for `check` to validate."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from lanefold.llvm.syntax import Function, Instruction
from lanefold.llvm.tokens import Operand


class Region(NamedTuple):
    """One block of `function`, which is as it was read, `before` and `after` it was rewritten.

    Instructions with effects are the same in both, and in the same order, but for their operands
    and for simple loads and stores. `outputs` pairs each value that a phi or another block uses
    with what stands for it afterwards. `ranges` are what the rewriting took from other blocks, each
    as the argument of a `range` attribute.
    """

    function: Function
    label: str
    before: list[Instruction]
    after: list[Instruction]
    outputs: list[tuple[Operand, Operand]]
    ranges: Mapping[str, str] = MappingProxyType({})

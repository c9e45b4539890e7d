"""New instructions for a user's function."""

from __future__ import annotations

import math

from lanefold.llvm.syntax import Instruction
from lanefold.llvm.writer import Function, Module
from lanefold.opt.values import FunctionValues


def alignment_at(alignment: int, offset: int) -> int:
    return math.gcd(alignment, offset)


class Lines(Function):
    """Collects new instructions, with names after `stem` and with `metadata` attached."""

    def __init__(self, values: FunctionValues) -> None:
        # LLVM declares the intrinsics that a module calls, so this one's declarations are not used.
        super().__init__(Module(""), "", "", [], exported=False)
        self.names = values
        self.instructions: list[Instruction] = []
        self.stem: str | None = None
        self.metadata = ""

    def do(self, instruction: str) -> None:
        self.instructions.append(Instruction(f"  {instruction}{self.metadata}"))

    def emit(self, instruction: str) -> str:
        name = self.names.fresh(self.stem)
        self.do(f"{name} = {instruction}")
        return name

    def name_last_after(self, old: Instruction) -> None:
        """The same kind of instruction also keeps hints, such as a select's weights. On calls and
        loads, metadata makes promises of the old value."""
        last = self.instructions[-1]
        text = last.text.replace(last.name or "", old.name or "", 1)
        if last.opcode == old.opcode and old.opcode not in ("call", "load"):
            text = text.removesuffix(self.metadata) + old.metadata
        self.instructions[-1] = Instruction(text)

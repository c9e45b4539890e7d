"""What an opcode of NIR is: a signature, and a definition in terms."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lanefold.ir.definitions import Operation, Signature, number_of
from lanefold.ir.graph import Node
from lanefold.ir.terms import Term, Value, cast, signed
from lanefold.ir.types import Number, Type, boolean

_SLOT = re.compile(r"([iufb])(\d*|\*)(?:x(\d+))?")


class Slot(NamedTuple):
    """A result or an operand: "i", "u", "f" or "b", then its bits and lanes, as in `f32x2`.

    Slots without `bits` share one size, but for one marked `*`, which is `free` to have its own.
    Those without `lanes` have as many as the instruction.
    """

    kind: str
    bits: int
    lanes: int
    free: bool

    @staticmethod
    def parse(text: str) -> Slot:
        found = _SLOT.fullmatch(text)
        assert found, text
        kind, bits, lanes = found.groups("0")
        return Slot(kind, int(bits) if bits.isdigit() else 0, int(lanes), bits == "*")

    def number(self, bits: int) -> Number:
        return Number("u" if self.kind == "b" else self.kind, bits)


class Opcode(Operation):
    """`signature` reads "b1 <- f f". The definition takes a term for each operand, after the
    result's number if that is `free`. It sees a boolean as one bit, however wide NIR's is.

    NIR's values have no type, so a node may hold a float as an integer of its size, or the
    reverse. Its attribute has the number of its result and of each operand.
    """

    def __init__(
        self, name: str, signature: str, meaning: Callable[..., Term], *, commutative: bool = False
    ) -> None:
        self.output, *self.operands = map(Slot.parse, signature.replace("<-", "").split())
        self._meaning = meaning
        lanewise = not any(slot.lanes for slot in (self.output, *self.operands))
        super().__init__(self._define, static=1, commutative=commutative, lanewise=lanewise)
        self.name = name

    @property
    def has_floats(self) -> bool:
        return any(slot.kind == "f" for slot in (self.output, *self.operands))

    def lanes(self, read: int) -> int:
        """Those of its result, where its user would `read` so many."""
        return self.output.lanes or (1 if all(slot.lanes for slot in self.operands) else read)

    def _define(self, result: Number, *operands: Term) -> Term:
        seen = [
            each != 0 if slot.kind == "b" and number_of(each) != boolean else each
            for slot, each in zip(self.operands, operands, strict=True)
        ]
        if self.output.kind != "b":
            return self._meaning(*[result] * self.output.free, *seen)
        truth = self._meaning(*[boolean] * self.output.free, *seen)
        return cast(result, cast(signed, truth))

    def body(self, signature: Signature, args: Sequence[Node]) -> Value:
        read = zip(args, signature[1:], strict=True)
        return super().body(signature, [a.graph.bitcast(a, n.type(a.type.lanes)) for a, n in read])

    def node(self, result: Type, args: Sequence[Node]) -> Node:
        """An instruction on untyped values."""
        types = zip((self.output, *self.operands), (result, *[a.type for a in args]), strict=True)
        signature = tuple([slot.number(type.bits) for slot, type in types])
        return args[0].graph.node(self, result, args, signature)

"""Machine instructions: defined operations with a cost, a spelling and fixed operand numbers."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Annotated, Any, NamedTuple

from lanefold.errors import Error
from lanefold.ir.definitions import Operation
from lanefold.ir.graph import Node
from lanefold.ir.terms import Term, Value, coerce
from lanefold.ir.types import Number, f32, i8, i16, i32, i64, u8, u16, u32, u64

U8 = Annotated[Term, u8]
U16 = Annotated[Term, u16]
U32 = Annotated[Term, u32]
U64 = Annotated[Term, u64]
I8 = Annotated[Term, i8]
I16 = Annotated[Term, i16]
I32 = Annotated[Term, i32]
I64 = Annotated[Term, i64]
F32 = Annotated[Term, f32]


class Cost(NamedTuple):
    """How many issue slots of which execution resource."""

    resource: str
    slots: float = 1
    also: str | None = None  # Another resource, of which it takes as many.


class Encoding(NamedTuple):
    """An instruction at one register size, any feature that it needs, and LLVM's name for it.
    With no name, LLVM finds the instruction in its definition.

    form       how the intrinsic takes the operands, if not each as it is: `v` is one register, `w`
               two that are a pair, and a digit that many low bytes, repeated to fill a scalar word.
               LLVM must see that these are constants: `k`, which is written as it is, `n`, which is
               negated, and `i`, which is one i32
    constants  further scalar words, which come last
    word       the width of the lanes that the intrinsic has for all vectors, if it has only one
    order      the operand in each place of the intrinsic, if they are not in order
    switches   its last operands, of type i1
    """

    bits: int
    feature: str
    intrinsic: str | None = None
    form: str = ""
    constants: tuple[int, ...] = ()
    word: int | None = None
    order: tuple[int, ...] = ()
    switches: tuple[bool, ...] = ()


class Instruction(Operation):
    def __init__(
        self,
        definition: Callable[..., Term],
        encodings: Iterable[Encoding],
        cost: Cost,
        lanewise: bool,
    ) -> None:
        super().__init__(definition, lanewise=lanewise)
        self.encodings = {encoding.bits: encoding for encoding in encodings}
        self.cost = cost
        *operands, result = (hint.__metadata__[0] for hint in definition.__annotations__.values())
        self.operands: tuple[Number, ...] = tuple(operands)
        self.returns: Number = result

    def is_available(self, bits: int, features: Container[str]) -> bool:
        encoding = self.encodings.get(bits)
        return encoding is not None and (not encoding.feature or encoding.feature in features)

    @property
    def is_named(self) -> bool:
        """If not, it is written as its definition."""
        return any(encoding.intrinsic for encoding in self.encodings.values())

    def must_see(self, operand: int) -> bool:
        """Whether a constant there goes into the instruction itself."""
        forms = (encoding.form.replace("w", "vv") for encoding in self.encodings.values())
        return any(form[operand : operand + 1] in ("k", "n", "i") for form in forms)

    def make(self, *args: Any) -> Value:
        nodes = [value.node for value in coerce(args)]
        if [node.type.element for node in nodes] != [number.type() for number in self.operands]:
            raise Error(f"{self.name} takes {', '.join(map(str, self.operands))}")
        return Value(self.node(*nodes), self.returns)

    def node(self, *args: Node) -> Node:
        type, _ = self.result(self.operands, [arg.type for arg in args])
        return args[0].graph.node(self, type, args, self.operands)


def instruction(
    *encodings: Encoding, cost: Cost, lanewise: bool = True
) -> Callable[[Callable[..., Term]], Instruction]:
    """Declares an instruction. The annotations of its definition give its operands' numbers."""
    return lambda definition: Instruction(definition, encodings, cost, lanewise)


def declare(
    name: str,
    definition: Callable[..., Term],
    operands: Sequence[Number],
    result: Number,
    encodings: Encoding | Iterable[Encoding],
    cost: Cost,
    *,
    lanewise: bool = False,
) -> Instruction:
    """Declares one of a family of instructions, whose definition is not annotated."""

    def named(*args: Term) -> Term:
        return definition(*args)

    named.__name__ = name
    named.__annotations__ = {str(i): Annotated[Term, n] for i, n in enumerate([*operands, result])}
    return Instruction(
        named, [encodings] if isinstance(encodings, Encoding) else encodings, cost, lanewise
    )

"""What all NEON instructions have in common: their size, their spelling and their resources."""

from lanefold.ir.instruction import Cost, Encoding
from lanefold.ir.types import Type
from lanefold.llvm.spelling import overload

BITS = 128

SIMPLE, MULTIPLY, SHIFT, SHUFFLE = map(Cost, ("any", "multiply", "shift", "shuffle"))


def neon(
    name: str, *overloads: Type, bits: int = BITS, feature: str = "neon", form: str = ""
) -> Encoding:
    """An intrinsic at the types that LLVM's name for it lists. `bits` is the size of the first
    operand, and `form` is as for `Encoding`."""
    return Encoding(
        bits, feature, ".".join(["llvm.aarch64.neon", name, *map(overload, overloads)]), form
    )

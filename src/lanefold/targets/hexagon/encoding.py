"""What all HVX instructions have in common: their size, their spelling and their resources."""

from lanefold.ir.instruction import Cost, Encoding

BITS = 1024

# A packet has two multipliers, one shifter and one permute unit; any unit can do simple work.
# An instruction on a pair of registers takes two units.
SIMPLE, MULTIPLY, SHIFT, PERMUTE = map(Cost, ("any", "multiply", "shift", "shuffle"))
TWO_SIMPLE, TWO_MULTIPLY = Cost("any", 2), Cost("multiply", 2)
PERMUTE_AND_SHIFT = Cost("shuffle", 1, also="shift")


def hvx(name: str, form: str = "", version: int = 60, constants: tuple[int, ...] = ()) -> Encoding:
    """`form` is as for `Encoding`; by default every operand is one register."""
    intrinsic = f"llvm.hexagon.V6.{name.replace('_', '.')}.128B"
    return Encoding(BITS, f"hvxv{version}", intrinsic, form, constants, word=32)


def name_of(encoding: Encoding) -> str:
    """The name that `hvx` was given, and its constants."""
    assert encoding.intrinsic
    return "_".join([*encoding.intrinsic.split(".")[3:-1], *map(str, encoding.constants)])

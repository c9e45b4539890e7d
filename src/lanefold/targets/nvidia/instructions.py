"""PTX's integer instructions on one 32-bit register, each with its meaning.

An accumulator comes first and a low register before a high one, as on the other targets. Each is
inline PTX, which LLVM leaves as it is.
"""

from lanefold.ir.fixed_point import dot4
from lanefold.ir.instruction import U8, U32, Cost, Encoding, instruction

ALU, FMA = Cost("alu"), Cost("fma")
EVERY, HOPPER = "", "sm_90"


def ptx(text: str, feature: str = EVERY) -> Encoding:
    """`$0` is the result, and `$1` the first operand."""
    operands = max(number for number in range(5) if f"${number}" in text)
    return Encoding(32, feature, f'asm "{text};", "=r{",r" * operands}"', word=32)


@instruction(ptx("dp4a.u32.u32 $0, $2, $3, $1"), cost=FMA, lanewise=False)
def dp4a_u32_u32(total: U32, a: U8, b: U8) -> U32:
    return total + dot4(a, b)

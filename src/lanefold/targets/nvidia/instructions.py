"""PTX's instructions on one 32-bit register, each with its meaning.

An accumulator comes first and a low register before a high one, as on the other targets. Each is
inline PTX, which LLVM leaves as it is, and of which ptxas makes one machine instruction.
"""

import itertools
from collections.abc import Callable

from lanefold.ir.bitfields import only_if
from lanefold.ir.fixed_point import (
    absolute_difference,
    saturate,
    saturating_sub,
    sum_of_groups,
)
from lanefold.ir.instruction import (
    F32,
    I16,
    I32,
    U8,
    U16,
    U32,
    Cost,
    Encoding,
    Instruction,
    declare,
    instruction,
)
from lanefold.ir.packing import lane, vector
from lanefold.ir.terms import (
    Term,
    cast,
    fits,
    joined,
    maximum,
    minimum,
    permute,
    repeat,
    select,
    shuffle,
    truncate,
)
from lanefold.ir.types import Number, i8, i16, i32, u8, u16, u32
from lanefold.targets.rules import saturating_conversion

# The pipes. ptxas gives an addition to either of the first two.
ALU, FMA, EITHER, CONVERSION = Cost("alu"), Cost("fma"), Cost("any"), Cost("conversion")
EVERY, AMPERE, HOPPER = "", "sm_80", "sm_90"


def ptx(text: str, feature: str = EVERY) -> Encoding:
    """`$0` is the result, and `$1` the first operand."""
    operands = max(number for number in range(5) if f"${number}" in text)
    return Encoding(32, feature, f'asm "{text};", "=r{",r" * operands}"', word=32)


def _suffix(number: Number, bits: str = "32") -> str:
    return f"{'s' if number.signed else 'u'}{bits}"


def _declared(
    text: str,
    definition: Callable[..., Term],
    operands: list[Number],
    result: Number,
    cost: Cost = ALU,
    feature: str = EVERY,
    *,
    lanewise: bool = False,
) -> Instruction:
    name = text.split()[0].replace(".", "_")
    return declare(name, definition, operands, result, ptx(text, feature), cost, lanewise=lanewise)


@instruction(ptx("prmt.b32 $0, $1, $2, $3"), cost=ALU, lanewise=False)
def prmt(low: U8, high: U8, selectors: U32) -> U8:
    """Each of the four low nibbles picks a byte, or with its top bit that byte's sign."""
    nibbles = cast(u8, vector(*(selectors >> 4 * place & 15 for place in range(4))))
    picked = permute(shuffle(joined, low, high), nibbles & 7)
    return select(nibbles < 8, picked, cast(u8, cast(i8, picked) >> 7))


@instruction(ptx("prmt.b32 $0, $1, 0, 0xBB99"), cost=ALU)
def prmt_signs(a: I16) -> I16:
    return a >> 15


@instruction(ptx("prmt.b32 $0, $1, 0, 0xB391"), cost=ALU)
def prmt_high_bytes(a: I16) -> I16:
    return a >> 8


def _dot(first: Number, second: Number) -> Instruction:
    """With halves for its first factors, it takes the two low bytes of the second."""
    total, group = i32 if first.signed or second.signed else u32, 32 // first.bits

    def definition(start: Term, a: Term, b: Term) -> Term:
        return start + sum_of_groups(cast(total, a) * cast(total, repeat(b, group, a)), group)

    name = f"{'dp4a' if group == 4 else 'dp2a.lo'}.{_suffix(first)}.{_suffix(second)}"
    return _declared(f"{name} $0, $2, $3, $1", definition, [total, first, second], total, FMA)


# By the numbers of their factors.
dp4a = {pair: _dot(*pair) for pair in ((u8, u8), (i8, i8), (u8, i8))}
dp2a = {pair: _dot(*pair) for pair in itertools.product((u16, i16), (u8, i8))}


@instruction(ptx("vabsdiff4.u32.u32.u32.add $0, $2, $3, $1"), cost=ALU, lanewise=False)
def vabsdiff4_add(total: U32, a: U8, b: U8) -> U32:
    return total + sum_of_groups(cast(u32, absolute_difference(a, b)), 4)


def _distance(text: str, number: Number) -> Instruction:
    result = Number("u", number.bits)
    return _declared(text, absolute_difference, [number] * 2, result, lanewise=True)


# By the number of their operands. The last operand of `vabsdiff4` is for lanes that a mask spares.
DISTANCES = {
    **{
        n: _distance(f"vabsdiff4.u32.{_suffix(n)}.{_suffix(n)} $0, $1, $2, $1", n) for n in (u8, i8)
    },
    **{n: _distance(f"sad.{_suffix(n)} $0, $1, $2, 0", n) for n in (u32, i32)},
}


def _pack_halves(number: Number) -> Instruction:
    def definition(low: Term, high: Term) -> Term:
        return saturate(number, shuffle(joined, low, high))

    text = f"cvt.pack.sat.{_suffix(number, '16')}.s32 $0, $2, $1"
    return _declared(text, definition, [i32] * 2, number)


def _pack_bytes(number: Number) -> Instruction:
    def definition(first: Term, second: Term, rest: Term) -> Term:
        return vector(*(saturate(number, x) for x in (first, second)), lane(rest, 0), lane(rest, 1))

    text = f"cvt.pack.sat.{_suffix(number, '8')}.s32.b32 $0, $2, $1, $3"
    return _declared(text, definition, [i32, i32, number], number)


# By the number of their results.
cvt_pack_halves = {number: _pack_halves(number) for number in (u16, i16)}
cvt_pack_bytes = {number: _pack_bytes(number) for number in (u8, i8)}


@instruction(ptx("cvt.rzi.s32.f32 $0, $1"), cost=CONVERSION)
def cvt_rzi_s32_f32(a: F32) -> I32:
    return saturating_conversion(truncate(a))


def _on_halves(name: str, definition: Callable[..., Term], number: Number) -> Instruction:
    text = f"{name}.{_suffix(number, '16x2')} $0, $1, $2"
    return _declared(text, definition, [number] * 2, number, ALU, HOPPER, lanewise=True)


# ptxas joins an addition or the same extreme to the extreme that follows it.
add_u16x2 = _on_halves("add", lambda a, b: a + b, u16)
min_16x2 = {number: _on_halves("min", minimum, number) for number in (u16, i16)}
max_16x2 = {number: _on_halves("max", maximum, number) for number in (u16, i16)}


@instruction(ptx("min.relu.s16x2 $0, $1, $2", HOPPER), cost=ALU)
def min_relu_s16x2(a: I16, b: I16) -> I16:
    return maximum(minimum(a, b), 0)


@instruction(ptx("min.relu.s32 $0, $1, $2", HOPPER), cost=ALU)
def min_relu_s32(a: I32, b: I32) -> I32:
    return maximum(minimum(a, b), 0)


# The rest are for float16, and are defined only where that serves for integers. Floats from zero
# to infinity are in the order of their bits, and those of 11 bits are evenly spaced.


def is_ordered(x: Term) -> Term:
    return cast(u16, x) <= 0x7C00


def is_small(x: Term) -> Term:
    return fits(Number("u", 11), x)


def is_below_nans(x: Term) -> Term:
    """A negative integer is a negative float or a NaN, and a maximum passes over both."""
    return x <= 0x7C00


@instruction(ptx("min.f16x2 $0, $1, $2", AMPERE), cost=ALU)
def min_f16x2(a: U16, b: U16) -> U16:
    return only_if(is_ordered(a) & is_ordered(b), minimum(a, b))


@instruction(ptx("max.f16x2 $0, $1, $2", AMPERE), cost=ALU)
def max_f16x2(a: I16, b: I16) -> I16:
    return only_if(is_below_nans(a) & is_ordered(b), maximum(a, b))


@instruction(ptx("add.rn.f16x2 $0, $1, $2"), cost=FMA)
def add_f16x2(a: U16, b: U16) -> U16:
    return only_if(is_small(a) & is_small(b) & is_small(a + b), a + b)


@instruction(ptx("sub.rn.sat.f16x2 $0, $1, $2"), cost=FMA)
def sub_sat_f16x2(a: U16, b: U16) -> U16:
    return only_if(is_small(a) & is_small(b), saturating_sub(a, b))


@instruction(ptx("sub.rn.f16x2 $0, $1, $2"), cost=FMA)
def sub_f16x2(a: U16, b: U16) -> U16:
    signed = absolute_difference(a, b) | cast(u16, a < b) << 15
    return only_if(is_small(a) & is_small(b), signed)

"""What PTX has no one instruction for, written in operations on whole words.

Left to itself, LLVM would move each half to a register of its own and back.
"""

import operator
from collections.abc import Callable

from lanefold.ir import ops
from lanefold.ir.bitfields import only_if
from lanefold.ir.definitions import operation
from lanefold.ir.instruction import (
    I8,
    I16,
    U8,
    U16,
    Cost,
    Encoding,
    Instruction,
    declare,
    instruction,
)
from lanefold.ir.packing import lane, vector
from lanefold.ir.terms import Term, cast, fits, freeze, like, maximum, minimum, reinterpret
from lanefold.ir.types import Number, i16, i32, u8, u16, u32
from lanefold.targets.nvidia import instructions as ptx
from lanefold.targets.nvidia.instructions import ALU, EITHER, EVERY, HOPPER
from lanefold.targets.rules import medians

_DEFINED = Encoding(32, EVERY)
_UPPER = -1 << 16


def _bytes_of(low: Term, high: Term, selectors: int) -> Term:
    constant = like(reinterpret(u32, low), selectors)
    return ptx.prmt(reinterpret(u8, low), reinterpret(u8, high), constant)


@instruction(_DEFINED, cost=ALU, lanewise=False)
def permute_two(low: U8, high: U8, index: U8) -> U8:
    """With an index in each byte. It is a constant, which LLVM makes the selectors of."""
    nibbles = (cast(u32, lane(index, place) & 7) << 4 * place for place in range(4))
    return ptx.prmt(low, high, sum(nibbles, next(nibbles)))


ZERO_INDEX = 4


@instruction(_DEFINED, cost=ALU, lanewise=False)
def permute_one(a: U8, index: U8) -> U8:
    return permute_two(a, like(a, 0), index)


@instruction(_DEFINED, cost=Cost("alu", 2), lanewise=False)
def extend_bytes(a: I8) -> I16:
    words = (reinterpret(u32, _bytes_of(a, a, selectors)) for selectors in (0x9180, 0xB3A2))
    return reinterpret(i16, vector(*words))


def _pack_four(number: Number) -> Instruction:
    pack = ptx.cvt_pack_bytes[number]

    def definition(a: Term, b: Term, c: Term, d: Term) -> Term:
        return pack(a, b, pack(c, d, reinterpret(number, like(a, 0))))

    return declare(f"pack_four_{number}", definition, [i32] * 4, number, _DEFINED, Cost("alu", 2))


pack_four = {number: _pack_four(number) for number in ptx.cvt_pack_bytes}


def _by_halves(
    name: str, number: Number, slots: int, both: Callable[[Term, Term], tuple[Term, Term, int]]
) -> Instruction:
    """`both` gives two words, and the selectors that take the result from them."""
    word = Number(number.kind, 32)

    def definition(a: Term, b: Term) -> Term:
        words = (reinterpret(word, freeze(each)) for each in (a, b))  # Or poison would spread.
        return reinterpret(number, _bytes_of(*both(*words)))

    cost = EITHER._replace(slots=slots)
    return declare(f"{name}_{number}_apart", definition, [number] * 2, number, _DEFINED, cost)


def _additive(name: str, combine: Callable[[Term, Term], Term]) -> Instruction:
    return _by_halves(name, u16, 4, lambda a, b: (combine(a, b), combine(a, b & _UPPER), 0x7610))


def _extreme(name: str, choose: Callable[[Term, Term], Term], number: Number) -> Instruction:
    return _by_halves(
        name, number, 6, lambda a, b: (choose(a << 16, b << 16), choose(a, b), 0x7632)
    )


def _shift(name: str, number: Number, shift: Callable[[Term, Term], Term]) -> Instruction:
    def both(a: Term, n: Term) -> tuple[Term, Term, int]:
        return shift(a << 16, n & 15), shift(a & _UPPER, n >> 16 & 15), 0x7632

    return _by_halves(name, number, 5, both)


# Each does an operation on two halves.
ON_HALVES = {
    ops.ADD: _additive("add", operator.add),
    ops.SUB: _additive("sub", operator.sub),
    ops.MUL: _by_halves("mul", u16, 5, lambda a, b: (a * b, (a >> 16) * (b >> 16), 0x5410)),
    ops.SHL: _shift("shl", u16, operator.lshift),
    ops.ASHR: _shift("shr", i16, operator.rshift),
    ops.UMIN: _extreme("min", minimum, u16),
    ops.UMAX: _extreme("max", maximum, u16),
    ops.SMIN: _extreme("min", minimum, i16),
    ops.SMAX: _extreme("max", maximum, i16),
}


@operation()
def median_of_bytes(a: Term, b: Term, c: Term) -> Term:
    return only_if(fits(u8, a) & fits(u8, b) & fits(u8, c), medians(a, b, c)[0])


@instruction(Encoding(32, HOPPER), cost=Cost("alu", 2, also="fma"))
def median_by_sums(a: U16, b: U16, c: U16) -> U16:
    """The sum less both extremes. Each extreme is one instruction, which a sort needs anyway, and
    floats add in the other pipe."""
    least, most = (each(each(a, b), c) for each in (minimum, maximum))
    return ptx.sub_f16x2(ptx.sub_f16x2(ptx.add_f16x2(ptx.add_f16x2(a, b), c), least), most)

"""Logic, shifts, bit counts and bit fields."""

from operator import and_, invert, lshift, or_, rshift, xor

from lanefold.ir import bitfields
from lanefold.ir.bitfields import only_if, shift_count
from lanefold.ir.definitions import number_of
from lanefold.ir.intrinsics import LANEWISE
from lanefold.ir.terms import (
    Term,
    cast,
    cast_like,
    count_ones,
    leading_zeros,
    select,
    trailing_zeros,
)
from lanefold.ir.types import Number, i32, u32
from lanefold.nir.opcodes.table import Meaning, commutative, table

_INTRINSICS = {each.name: each for each in LANEWISE}
funnel_right = _INTRINSICS["fshr"]


def masked(move: Meaning) -> Meaning:
    """A shift whose count is modulo the width. Mesa moves a single bit as it would a byte."""

    def meaning(x: Term, n: Term) -> Term:
        kind, bits = number_of(x)
        held = Number(kind, max(bits, 8))
        return cast_like(x, move(cast(held, x), cast(held, n) & (held.bits - 1)))

    return meaning


shift_left, shift_right = masked(lshift), masked(rshift)
rotate_left = masked(lambda x, n: _INTRINSICS["fshl"](x, x, n))
rotate_right = masked(lambda x, n: funnel_right(x, x, n))


def _highest_one(x: Term, bits: int) -> Term:
    """Its position, or -1."""
    return bits - 1 - cast(i32, cast(u32, leading_zeros(x)))


def _count_if_found(count: Term, bits: int) -> Term:
    return select(cast(u32, count) < bits, cast(u32, count), -1)


def _unlike_sign(x: Term) -> Term:
    return x ^ x >> 31


def _bit(x: Term, n: Term) -> Term:
    return x >> shift_count(x, n) & 1


OPCODES = [
    *table("i <- i", {"inot": invert}),
    *commutative("u <- u u", {"iand": and_, "ior": or_, "ixor": xor}),
    *table("i <- i u32", {"ishl": shift_left, "ishr": shift_right}),
    *table("u <- u u32", {"ushr": shift_right, "urol": rotate_left, "uror": rotate_right}),
    *table("u32 <- u32 u32 u32", {"shfr": funnel_right, "bfi": bitfields.insert_at_mask}),
    *table(
        "u <- u",
        {
            "bitfield_reverse": _INTRINSICS["bitreverse"],
            "udiv_aligned_4": lambda x: only_if(x & 3 == 0, shift_right(x, x & 0 | 2)),
        },
    ),
    *(
        opcode
        for bits, suffix in ((1, ""), (8, "8"), (16, "16"), (32, "32"))
        for opcode in table(
            f"b{bits} <- u u32",
            {
                f"bitz{suffix}": lambda x, n: _bit(x, n) == 0,
                f"bitnz{suffix}": lambda x, n: _bit(x, n) != 0,
            },
        )
    ),
    *table("u32 <- u", {"bit_count": lambda x: cast(u32, count_ones(x))}),
    *table("u32 <- u32", {"uclz": leading_zeros}),
    *table("i32 <- i", {"find_lsb": lambda x: select(x == 0, -1, cast(u32, trailing_zeros(x)))}),
    *table(
        "i32 <- u",
        {
            "ufind_msb": lambda x: _highest_one(x, number_of(x).bits),
            # It counts down from bit 31 whatever the width, for as many bits as there are.
            "ufind_msb_rev": lambda x: _count_if_found(
                leading_zeros(cast(u32, x)), min(number_of(x).bits, 32)
            ),
        },
    ),
    *table(
        "i32 <- i32",
        {
            "ifind_msb": lambda x: _highest_one(_unlike_sign(x), 32),
            "ifind_msb_rev": lambda x: _count_if_found(leading_zeros(_unlike_sign(x)), 32),
        },
    ),
    *table("u <- u u u", {"bitfield_select": bitfields.select_bits}),
    *table("u32 <- i32 i32", {"bfm": bitfields.field_mask}),
    *table("u32 <- u32 u32 u32", {"ubfe": bitfields.extract_wrapped_field}),
    *table("i32 <- i32 u32 u32", {"ibfe": bitfields.extract_wrapped_field}),
    *table("u <- u i32 i32", {"ubitfield_extract": bitfields.extract_field}),
    *table("i <- i i32 i32", {"ibitfield_extract": bitfields.extract_field}),
    *table("u <- u u i32 i32", {"bitfield_insert": bitfields.insert_field}),
    *table(
        "u <- u u",
        {
            "extract_u8": bitfields.extract_byte,
            "extract_u16": bitfields.extract_word,
            "insert_u8": bitfields.place_byte,
            "insert_u16": bitfields.place_word,
        },
    ),
    *table(
        "i <- i i", {"extract_i8": bitfields.extract_byte, "extract_i16": bitfields.extract_word}
    ),
]

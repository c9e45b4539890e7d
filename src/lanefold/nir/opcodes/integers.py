"""Integer arithmetic. A signed integer of one bit is 0 or -1."""

from operator import add, mul, neg, sub

from lanefold.ir.bitfields import borrow, carry, only_if
from lanefold.ir.definitions import number_of
from lanefold.ir.fixed_point import (
    absolute_difference,
    mean,
    mul_high,
    rounding_mean,
    saturating_add,
    saturating_sub,
    widening_mul,
)
from lanefold.ir.packing import vector
from lanefold.ir.terms import (
    Term,
    cast,
    cast_like,
    fits,
    like,
    maximum,
    minimum,
    select,
    signed,
    unsigned,
    widen,
)
from lanefold.ir.types import Number, i16, u16
from lanefold.nir.opcodes.table import Meaning, Meanings, commutative, table

i24, u24 = Number("i", 24), Number("u", 24)


def _divisor(b: Term) -> Term:
    """`b`, or 1 where a division by it might trap."""
    return select((b == 0) | (b == -1) if number_of(b).signed else b == 0, 1, b)


def _quotient(a: Term, b: Term) -> Term:
    if number_of(a).bits == 1:
        return a & b
    quotient = a / _divisor(b)
    return select(b == 0, 0, select(b == -1, -a, quotient) if number_of(a).signed else quotient)


def _remainder(a: Term, b: Term) -> Term:
    return a & b & 0 if number_of(a).bits == 1 else a % _divisor(b)


def _modulo(a: Term, b: Term) -> Term:
    """It has the sign of the divisor."""
    rest = _remainder(a, b)
    return select((rest != 0) & ((a ^ b) < 0), rest + b, rest)


def low(number: Number, x: Term) -> Term:
    """The low bits of `x`, read as `number` and extended again."""
    return cast_like(x, cast(number, x))


def _relaxed_product(number: Number, a: Term, b: Term) -> Term:
    return only_if(fits(number, a) & fits(number, b), a * b)


def _address_product(a: Term, b: Term) -> Term:
    """It is undefined if it overflows, with a sign or without."""
    readings = [(cast(sign, a), cast(sign, b)) for sign in (signed, unsigned)]
    with_sign, without = (widening_mul(x, y) == widen(x * y) for x, y in readings)
    return only_if(with_sign & without, a * b)


def of_three(kind: str, least: Meaning, greatest: Meaning) -> Meanings:
    return {
        f"{kind}min3": lambda a, b, c: least(a, least(b, c)),
        f"{kind}max3": lambda a, b, c: greatest(a, greatest(b, c)),
        f"{kind}med3": lambda a, b, c: greatest(least(greatest(a, b), c), least(a, b)),
    }


def _of_either_sign(k: str) -> Meanings:
    return {
        f"{k}min": minimum,
        f"{k}max": maximum,
        f"{k}add_sat": saturating_add,
        f"{k}hadd": mean,
        f"{k}rhadd": rounding_mean,
        f"{k}mul_high": mul_high,
    }


OPCODES = [
    *table(
        "i <- i",
        {
            "ineg": neg,
            "iabs": abs,
            "isign": lambda x: select(x > 0, 1, select(x < 0, like(x, -1), 0)),
        },
    ),
    *commutative(
        "i <- i i", {"iadd": add, "imul": mul, "amul": _address_product, **_of_either_sign("i")}
    ),
    *commutative("u <- u u", {"uadd_carry": carry, **_of_either_sign("u")}),
    # A division by zero gives zero.
    *table(
        "i <- i i",
        {
            "isub": sub,
            "isub_sat": saturating_sub,
            "idiv": _quotient,
            "irem": _remainder,
            "imod": _modulo,
        },
    ),
    *table(
        "u <- u u",
        {
            "usub_sat": saturating_sub,
            "usub_borrow": borrow,
            "uabs_usub": absolute_difference,
            "udiv": _quotient,
            "umod": _remainder,
        },
    ),
    *table("u <- i i", {"uabs_isub": absolute_difference}),
    *commutative(
        "i <- i i i", {"iadd3": lambda a, b, c: a + b + c, "imad": lambda a, b, c: a * b + c}
    ),
    *table("i <- i i i", of_three("i", minimum, maximum)),
    *table("u <- u u u", of_three("u", minimum, maximum)),
    *commutative(
        "ux2 <- ux1 ux1", {"uadd_with_carry_out": lambda a, b: vector(a + b, carry(a, b))}
    ),
    *table("ux2 <- ux1 ux1", {"usub_with_borrow_out": lambda a, b: vector(a - b, borrow(a, b))}),
    # Products that are wider or narrower than their operands.
    *commutative("i64 <- i32 i32", {"imul_2x32_64": widening_mul}),
    *commutative("u64 <- u32 u32", {"umul_2x32_64": widening_mul}),
    *commutative("u64 <- u32 u32 u64", {"umad_2x32_64": lambda a, b, c: widening_mul(a, b) + c}),
    *table("i32 <- i32 i32", {"imul_32x16": lambda a, b: a * low(i16, b)}),
    *table("u32 <- u32 u32", {"umul_32x16": lambda a, b: a * low(u16, b)}),
    *commutative(
        "i32 <- i32 i32",
        {
            "imul24": lambda a, b: low(i24, a) * low(i24, b),
            "umul24": lambda a, b: low(u24, a) * low(u24, b),
            "imul24_relaxed": lambda a, b: _relaxed_product(i24, a, b),
        },
    ),
    *commutative(
        "u32 <- u32 u32",
        {
            "umul_low umul_16x16": lambda a, b: low(u16, a) * low(u16, b),
            "umul24_relaxed": lambda a, b: _relaxed_product(u24, a, b),
        },
    ),
    *commutative(
        "u32 <- u32 u32 u32",
        {
            "umad24": lambda a, b, c: low(u24, a) * low(u24, b) + c,
            "umad24_relaxed": lambda a, b, c: _relaxed_product(u24, a, b) + c,
        },
    ),
]

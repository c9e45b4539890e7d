"""Moves, short vectors and their dot products."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import add

from lanefold.ir.bitfields import only_if
from lanefold.ir.fixed_point import absolute_difference, saturate
from lanefold.ir.packing import dot, homogeneous_dot, lane, vector
from lanefold.ir.terms import Term, cast, cast_like, fits, fma, select
from lanefold.ir.types import Number, f32, i8, i16, i32, i64, u8, u16, u32
from lanefold.nir.opcode import Opcode
from lanefold.nir.opcodes.table import commutative, opaque, table, unchanged

LENGTHS = (2, 3, 4, 5, 8, 16)


def _of_length(n: int) -> Iterator[Opcode]:
    yield Opcode(f"vec{n}", f"ux{n} <- {'ux1 ' * n}", vector)
    # A replicated result has whatever lanes are asked of it, and in a rule that is one.
    names = f"fdot{n} fdot{n}_replicated fdot_replicated{n}"
    yield from commutative(f"fx1 <- fx{n} fx{n}", {names: dot})
    yield from commutative(f"u16x1 <- u16x{n} u16x{n}", opaque(f"bfdot{n}"))


def _sum_of_lanes(count: int, x: Term) -> Term:
    return reduce(add, (lane(x, index) for index in range(count)))


def fields(field: Number, x: Term) -> list[Term]:
    """The pieces of 32 bits, from the lowest."""
    return [cast(field, x >> at) for at in range(0, 32, field.bits)]


def _packed_dot(left: Number, right: Number, total: Number, a: Term, b: Term) -> Term:
    pairs = zip(fields(left, a), fields(right, b), strict=True)
    return reduce(add, (cast(total, x) * cast(total, y) for x, y in pairs))


def _packed_dots(name: str, left: Number, right: Number, result: Number) -> list[Opcode]:
    products = partial(_packed_dot, left, right)

    def wrapping(a: Term, b: Term, c: Term) -> Term:
        return products(result, a, b) + c

    def saturating(a: Term, b: Term, c: Term) -> Term:
        # Only products of 16 bits can overflow before the accumulator comes in.
        exact = cast(i64, products(result if left.bits == 8 else i64, a, b))
        total = saturate(result, exact + cast(i64, c))
        return total if result.signed else only_if(fits(result, exact), total)

    meanings = {name: wrapping, f"{name}_sat": saturating}
    return table(f"{result} <- u32 u32 {result}", meanings, commutative=left == right)


def _differences(a: Term, b: Term, total: Term, *, skips_zeros: bool) -> Term:
    for x, y in zip(fields(u8, a), fields(u8, b), strict=True):
        distance = cast(u32, absolute_difference(x, y))
        total += select(x == 0, 0, distance) if skips_zeros else distance
    return total


def _sliding_differences(a: Term, pair: Term, totals: Term) -> Term:
    low, high = lane(pair, 0), lane(pair, 1)
    windows = [low, *(low >> at | high << (32 - at) for at in (8, 16, 24))]
    return vector(
        *(_differences(a, b, lane(totals, i), skips_zeros=True) for i, b in enumerate(windows))
    )


def fused_pairs(a: Term, b: Term, total: Term) -> Term:
    """Two products, added in turn to an f32."""
    return fma(lane(a, 1), lane(b, 1), fma(lane(a, 0), lane(b, 0), total))


OPCODES = [
    *table("u <- u", {"mov": unchanged}),
    *table("i <- i", {"imov": unchanged}),
    *(opcode for n in LENGTHS for opcode in _of_length(n)),
    *(Opcode(f"fsum{n}", f"fx1 <- fx{n}", partial(_sum_of_lanes, n)) for n in (2, 3, 4)),
    *table("fx1 <- fx3 fx4", {"fdph fdph_replicated": homogeneous_dot}),
    *commutative(
        "fx1 <- f16x2 f16x2 fx1",
        {
            "f16dot2_fadd": lambda a, b, c: cast_like(
                c, fused_pairs(*(cast(f32, x) for x in (a, b, c)))
            )
        },
    ),
    *_packed_dots("sdot_4x8_iadd", i8, i8, i32),
    *_packed_dots("udot_4x8_uadd", u8, u8, u32),
    *_packed_dots("sudot_4x8_iadd", i8, u8, i32),
    *_packed_dots("sdot_2x16_iadd", i16, i16, i32),
    *_packed_dots("udot_2x16_uadd", u16, u16, u32),
    Opcode("msad_4x8", "u32 <- u32 u32 u32", partial(_differences, skips_zeros=True)),
    Opcode("sad_u8x4", "u32x1 <- u32x1 u32x1 u32x1", partial(_differences, skips_zeros=False)),
    Opcode("mqsad_4x8", "u32x4 <- u32x1 u32x2 u32x4", _sliding_differences),
]

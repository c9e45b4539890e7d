"""Conversions. Where a result's size is free, a name may end with it: `i2f32` is `i2f@32`."""

from collections.abc import Iterator
from functools import partial

from lanefold.ir.floating import one_if
from lanefold.ir.terms import (
    Term,
    cast,
    cast_like,
    copysign,
    fma,
    like,
    reinterpret,
    rint,
    select,
    unordered,
)
from lanefold.ir.types import Number, f16, f32, f64, i16, i32, i64, u16, u32, u64
from lanefold.nir.opcode import Opcode
from lanefold.nir.opcodes.floats import least_normal
from lanefold.nir.opcodes.table import Meaning, commutative, opaque, table
from lanefold.nir.opcodes.vectors import fused_pairs


def _nonzero(to: Number, x: Term) -> Term:
    return x != 0


def _directed(x: Term, *, positive_up: bool, negative_up: bool) -> Term:
    """The f16 beside `x`, of greater magnitude or of less as its sign says."""
    nearest = cast(f16, x)
    size, pattern = abs(cast_like(x, nearest)), reinterpret(u16, nearest)
    moved = {
        True: select(size < abs(x), pattern + 1, pattern),
        False: select(size > abs(x), pattern - 1, pattern),
    }
    return reinterpret(f16, select(x < 0, moved[negative_up], moved[positive_up]))


half_towards_zero = partial(_directed, positive_up=False, negative_up=False)


def flushed_half(x: Term, result: Term) -> Term:
    """`result`, or zero where `x` is too small for a normal f16."""
    return select(abs(x) < least_normal(16), copysign(like(x, 0), x), result)


def _saturating(to: Number, x: Term) -> Term:
    wide = cast(f64, x)
    clamped = select(wide < to.lowest, to.lowest, select(wide > to.highest, to.highest, wide))
    return select(unordered(x, x), 0, cast(to, clamped))


def _fixed(**numbers: tuple[Number, Number]) -> Iterator[Opcode]:
    for name, (new, old) in numbers.items():
        yield Opcode(name, f"{new} <- {old}", partial(cast, new))


def _from_bfloat(x: Term) -> Term:
    return reinterpret(f32, cast(u32, x) << 16)


def _to_bfloat(x: Term) -> Term:
    bits = reinterpret(u32, x)
    rounded = bits + 0x7FFF + (bits >> 16 & 1)
    return cast(u16, select(unordered(x, x), bits | 1 << 22, rounded) >> 16)


def _on_bfloats(meaning: Meaning) -> Meaning:
    return lambda *operands: _to_bfloat(meaning(*map(_from_bfloat, operands)))


OPCODES = [
    # A float that its integer cannot hold is undefined.
    *(
        Opcode(f"{old}2{new}", f"{new}* <- {old}", cast)
        for old, new in ("ff", "fi", "fu", "if", "ii", "iu", "uf", "ui", "uu")
    ),
    Opcode("b2i", "i* <- b", cast),
    Opcode("b2f", "f* <- b", lambda to, x: one_if(x, cast(to, x))),
    Opcode("b2b", "b* <- b", lambda to, x: x),
    Opcode("i2b", "b* <- i", _nonzero),
    Opcode("f2b", "b* <- f", _nonzero),
    *table(
        "f16 <- f",
        {
            "f2f16_rtne f2f16_undef": partial(cast, f16),
            "f2f16_rtz": half_towards_zero,
            "f2f16_ru": partial(_directed, positive_up=True, negative_up=False),
            "f2f16_rd": partial(_directed, positive_up=False, negative_up=True),
        },
    ),
    Opcode("fquantize2f16", "f <- f", lambda x: flushed_half(x, cast_like(x, cast(f16, x)))),
    Opcode("f2i32_rtne", "i32 <- f32", lambda x: cast(i32, rint(x))),
    Opcode("f2u32_rtne", "u32 <- f32", lambda x: cast(u32, rint(x))),
    *(
        Opcode(f"f2{to}_sat", f"{to} <- f", partial(_saturating, to))
        for to in (Number(kind, bits) for kind in "iu" for bits in (8, 16, 32))
    ),
    # To medium precision.
    *_fixed(f2fmp=(f16, f32), f2imp=(i16, f32), f2ump=(u16, f32), i2imp=(i16, i32)),
    *_fixed(i2fmp=(f16, i32), u2fmp=(f16, u32), u2ump=(u16, u32)),
    # Values of 64 bits once had opcodes of their own.
    *_fixed(i642f=(f32, i64), i642d=(f64, i64), u642f=(f32, u64), u642d=(f64, u64)),
    *_fixed(d2f=(f32, f64), d2i=(i32, f64), d2u=(u32, f64)),
    *_fixed(f2d=(f64, f32), i2d=(f64, i32), u2d=(f64, u32)),
    Opcode("d2b", "b1 <- f64", lambda x: x != 0),
    # Bfloats and the floats of 8 bits are held as integers.
    Opcode("bf2f", "f32 <- u16", _from_bfloat),
    Opcode("f2bf", "u16 <- f32", _to_bfloat),
    *commutative("u16 <- u16 u16", {"bfmul": _on_bfloats(Term.__mul__)}),
    *commutative("u16 <- u16 u16 u16", {"bffma": _on_bfloats(fma)}),
    Opcode("bfmul_mixed_intel", "u16 <- u16 f32", lambda a, b: _to_bfloat(_from_bfloat(a) * b)),
    Opcode(
        "bffma_mixed_intel",
        "u16 <- f32 u16 u16",
        lambda a, b, c: _to_bfloat(fma(a, _from_bfloat(b), _from_bfloat(c))),
    ),
    *commutative("i16x1 <- i16x2 i16x2 i16x1", {"bfdot2_bfadd": _on_bfloats(fused_pairs)}),
    *commutative(
        "f32x1 <- i16x2 i16x2 f32x1",
        {"bfdot2_fadd": lambda a, b, c: fused_pairs(_from_bfloat(a), _from_bfloat(b), c)},
    ),
    *table("f32 <- u8", opaque("e4m3fn2f e5m22f")),
    *table("u8 <- f32", opaque("f2e4m3fn f2e4m3fn_sat f2e4m3fn_satfn f2e5m2 f2e5m2_sat")),
    *commutative("f32x1 <- u32x1 u32x1 f32x1", opaque("e4m3fn_dot4_fadd e5m2_dot4_fadd")),
    *table("f32x1 <- u32x1 u32x1 f32x1", opaque("e4m3fn_e5m2_dot4_fadd")),
]

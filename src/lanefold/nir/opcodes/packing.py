"""Packing several values into one integer, the first lowest, and unpacking them."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import or_

from lanefold.ir.definitions import number_of
from lanefold.ir.fixed_point import saturate
from lanefold.ir.packing import pack_fields, pack_normalized, unpack_normalized
from lanefold.ir.terms import Term, cast, narrow, reinterpret
from lanefold.ir.types import Number, f16, f32, i8, i16, u8, u16, u32, u64
from lanefold.nir.opcode import Opcode
from lanefold.nir.opcodes.conversions import flushed_half, half_towards_zero
from lanefold.nir.opcodes.table import Meaning, table


def joined(whole: Number, piece: Number, *pieces: Term) -> Term:
    moved = (cast(whole, cast(piece, x)) << i * piece.bits for i, x in enumerate(pieces))
    return reduce(or_, moved)


def _upper_half(x: Term) -> Term:
    return narrow(x >> number_of(x).bits // 2)


def _bit_patterns(name: str, whole: Number, piece: Number) -> Iterator[Opcode]:
    n = whole.bits // piece.bits
    yield Opcode(f"pack_{name}", f"{whole}x1 <- {piece}x{n}", partial(reinterpret, whole))
    yield Opcode(f"unpack_{name}", f"{piece}x{n} <- {whole}x1", partial(reinterpret, piece))
    yield Opcode(
        f"pack_{name}_split", f"{whole} <-{f' {piece}' * n}", partial(joined, whole, piece)
    )
    if n == 2:
        halves = {f"unpack_{name}_split_x": narrow, f"unpack_{name}_split_y": _upper_half}
        yield from table(f"{piece} <- {whole}", halves)


def _normalized(name: str, field: Number, source: str) -> Iterator[Opcode]:
    n = 32 // field.bits
    yield Opcode(f"pack_{name}", f"u32x1 <- {source}x{n}", partial(pack_normalized, field))
    yield Opcode(f"unpack_{name}", f"f32x{n} <- u32x1", partial(unpack_normalized, field))


def _packed_halves(convert: Meaning) -> Meaning:
    return lambda *pair: joined(u32, u16, *(reinterpret(u16, convert(x)) for x in pair))


def _unpacked_halves(name: str, signature: str, pick: Meaning) -> Iterator[Opcode]:
    def exact(x: Term) -> Term:
        return cast(f32, reinterpret(f16, pick(x)))

    yield Opcode(name, signature, exact)
    yield Opcode(f"{name}_flush_to_zero", signature, lambda x: flushed_half(exact(x), exact(x)))


OPCODES = [
    *_bit_patterns("32_4x8", u32, u8),
    *_bit_patterns("32_2x16", u32, u16),
    *_bit_patterns("64_4x16", u64, u16),
    *_bit_patterns("64_2x32", u64, u32),
    *_bit_patterns("double_2x32", u64, u32),
    *_bit_patterns("int_2x32", u64, u32),
    *_normalized("unorm_4x8", u8, "f32"),
    *_normalized("snorm_4x8", i8, "f32"),
    *_normalized("unorm_2x16", u16, "f"),
    *_normalized("snorm_2x16", i16, "f"),
    Opcode("pack_uvec2_to_uint", "u32x1 <- u32x2", partial(pack_fields, u16)),
    Opcode("pack_uvec4_to_uint", "u32x1 <- u32x4", partial(pack_fields, u8)),
    Opcode("pack_uint_2x16", "u32x1 <- u32x2", lambda x: reinterpret(u32, saturate(u16, x))),
    Opcode("pack_sint_2x16", "i32x1 <- i32x2", lambda x: reinterpret(u32, saturate(i16, x))),
    Opcode("pack_half_2x16", "u32x1 <- f32x2", lambda x: reinterpret(u32, cast(f16, x))),
    *table(
        "u32x1 <- f32x1 f32x1",
        {
            "pack_half_2x16_split": _packed_halves(partial(cast, f16)),
            "pack_half_2x16_rtz_split": _packed_halves(half_towards_zero),
        },
    ),
    *_unpacked_halves("unpack_half_2x16", "f32x2 <- u32x1", partial(reinterpret, u16)),
    *_unpacked_halves("unpack_half_2x16_split_x", "f32 <- u32", narrow),
    *_unpacked_halves("unpack_half_2x16_split_y", "f32 <- u32", _upper_half),
]

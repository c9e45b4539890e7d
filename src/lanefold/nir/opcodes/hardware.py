"""The opcodes of single drivers."""

from collections.abc import Iterator
from functools import partial, reduce
from math import pi, tau
from operator import and_, or_, xor

from lanefold.ir import packing
from lanefold.ir.bitfields import only_if, shift_count
from lanefold.ir.definitions import number_of
from lanefold.ir.fixed_point import saturating_sub, widening_mul
from lanefold.ir.packing import on_bytes
from lanefold.ir.terms import (
    Term,
    cast,
    cast_like,
    copysign,
    cos,
    maximum,
    minimum,
    reinterpret,
    select,
    sin,
    unordered,
    unsigned,
)
from lanefold.ir.types import f16, f32, f64, i8, i16, u8, u16, u32, u64
from lanefold.nir.opcode import Opcode
from lanefold.nir.opcodes.bits import (
    funnel_right,
    rotate_left,
    rotate_right,
    shift_left,
    shift_right,
)
from lanefold.nir.opcodes.floats import bounded_ldexp
from lanefold.nir.opcodes.integers import i24, low
from lanefold.nir.opcodes.packing import joined
from lanefold.nir.opcodes.table import Meaning, commutative, opaque, table
from lanefold.nir.opcodes.vectors import fields


def _then(shift: Meaning, combine: Meaning) -> Meaning:
    return lambda x, n, y: combine(shift(x, n), y)


def _byte_of_pair(lower: Term, upper: Term, index: Term) -> Term:
    return cast(u8, joined(u64, u32, lower, upper) >> cast(u64, index & 7) * 8)


def _sign_of_byte(x: Term) -> Term:
    return cast(u8, cast(i8, x) >> 7)


def _permute_nv(control: Term, lower: Term, upper: Term) -> Term:
    def pick(code: Term) -> Term:
        byte = _byte_of_pair(lower, upper, code)
        return select(code & 8 == 0, byte, _sign_of_byte(byte))

    return joined(u32, u8, *(pick(control >> at) for at in (0, 4, 8, 12)))


def _permute_amd(upper: Term, lower: Term, control: Term) -> Term:
    def pick(code: Term) -> Term:
        sign = _sign_of_byte(_byte_of_pair(lower, upper, code * 2 + 1))
        special = select(code < 12, sign, select(code == 12, 0, code | 0xFF))
        return select(code < 8, _byte_of_pair(lower, upper, code), special)

    return joined(u32, u8, *map(pick, fields(u8, control)))


def _extract_agx(lower: Term, upper: Term, offset: Term, count: Term) -> Term:
    offset &= 127
    moved = select(offset < 64, cast(u32, joined(u64, u32, lower, upper) >> cast(u64, offset)), 0)
    return select(count == 0, moved, moved & ((1 << count) - 1))


def _interleave(a: Term, b: Term) -> Term:
    def spread(x: Term) -> Term:
        return reduce(or_, ((cast(u32, x) & 1 << bit) << bit for bit in range(16)))

    return spread(a) | spread(b) << 1


def _scaled(x: Term, n: Term) -> Term:
    """A shift whose count must be in range."""
    return only_if(cast(unsigned, n) <= number_of(x).bits - 1, x << shift_count(x, n))


def _added(lower: Term, upper: Term, x: Term) -> Term:
    return reinterpret(u32, joined(u64, u32, lower, upper) + x)


def _sine(function: Meaning, period: float) -> Meaning:
    return lambda x: cast_like(x, function(cast(f64, x) * period))


def _mali_shifts() -> Iterator[Opcode]:
    shifts = {"arshift": shift_right, "rshift": shift_right, "lshift": shift_left}
    for name, shift in {**shifts, "lrot": rotate_left, "rrot": rotate_right}.items():
        k = "i" if name == "arshift" else "u"
        for suffix, combine in {"and": and_, "or": or_, "xor": xor}.items():
            yield Opcode(f"{name}_{suffix}_pan", f"{k} <- {k} u8 u", _then(shift, combine))


_AMD = [
    *table(
        "u32 <- u32 u32 u32",
        {
            "alignbyte_amd": lambda upper, lower, n: funnel_right(upper, lower, n * 8),
            "byte_perm_amd": _permute_amd,
        },
    ),
    *table(
        "f <- f",
        {
            "fsin_amd fsin_r600 fsin_normalized_2_pi": _sine(sin, tau),
            "fcos_amd fcos_r600 fcos_normalized_2_pi": _sine(cos, tau),
        },
    ),
    *table("f32x4 <- f32x3", opaque("cube_amd cube_r600")),
    *table("f32x2 <- f32x3", opaque("cube_face_coord cube_face_coord_amd")),
    *table("f32x1 <- f32x3", opaque("cube_face_index cube_face_index_amd")),
]

_APPLE = [
    Opcode("fsin_agx", "f <- f", _sine(sin, pi / 2)),
    Opcode("extr_agx", "u32 <- u32 u32 u32 u32", _extract_agx),
    *table(
        "i <- i i i i",
        {
            "imadshl_agx": lambda a, b, c, n: a * b + _scaled(c, n),
            "imsubshl_agx": lambda a, b, c, n: a * b - _scaled(c, n),
        },
    ),
    *(
        Opcode(
            f"{k}lea_agx",
            f"u64 <- u64 {k}32 u32",
            lambda a, b, n: a + (cast(u64, b) << cast(u64, n)),
        )
        for k in "iu"
    ),
    Opcode("bounds_agx", "i <- i i i", lambda x, end, limit: select(end <= limit, x, 0)),
    Opcode("interleave_agx", "u32 <- u16 u16", _interleave),
    Opcode("interleave", "u32 <- u u", _interleave),
    *commutative(
        "u32 <- f32 f32",
        {
            "fmin_agx": lambda a, b: select((a < b) | unordered(b, b), a, b),
            "fmax_agx": lambda a, b: select((a > b) | unordered(b, b), a, b),
        },
    ),
]

_ARM = [
    *table("f <- f", {"fsin_mdg": _sine(sin, pi), "fcos_mdg": _sine(cos, pi)}),
    *table("f <- f", opaque("fddx_must_abs_mali fddy_must_abs_mali")),
    Opcode("b32fcsel_mdg", "u <- b32 f f", select),
    Opcode("bcsel_pan", "u <- u u u", lambda x, yes, no: select(x != 0, yes, no)),
    Opcode("ldexp16_pan", "f16 <- f16 i16", bounded_ldexp),
    *commutative("f32 <- f32 f32 f32 i32", opaque("fma_rscale_pan")),
    *_mali_shifts(),
]

_BROADCOM = [
    *commutative(
        "i32 <- i32 i32",
        {
            "usadd_4x8 usadd_4x8_vc4": packing.saturating_add_bytes,
            "umin_4x8 umin_4x8_vc4": partial(on_bytes, minimum),
            "umax_4x8 umax_4x8_vc4": partial(on_bytes, maximum),
        },
    ),
    *commutative(
        "u32 <- u32 u32", {"umul_unorm_4x8 umul_unorm_4x8_vc4": packing.normalized_mul_bytes}
    ),
    *table("i32 <- i32 i32", {"ussub_4x8 ussub_4x8_vc4": packing.saturating_sub_bytes}),
    Opcode("pack_2x32_to_2x16_v3d", "u32x1 <- u32x1 u32x1", partial(joined, u32, u16)),
    *table(
        "u32 <- u32 u32",
        {
            "pack_4x16_to_4x8_v3d": lambda a, b: joined(u32, u8, *fields(u16, a), *fields(u16, b)),
            **opaque("pack_32_to_r11g11b10_v3d pack_uint_32_to_r10g10b10a2_v3d"),
        },
    ),
    *table(
        "u32 <- u32",
        {
            "f2unorm_16_v3d": lambda x: packing.normalized(u16, reinterpret(f32, x)),
            "f2snorm_16_v3d": lambda x: low(u16, packing.normalized(i16, reinterpret(f32, x))),
            **opaque("unorm2f_16_v3d snorm2f_16_v3d"),
            **opaque("pack_2x16_to_unorm_2x8_v3d pack_2x16_to_snorm_2x8_v3d"),
            **opaque("pack_2x16_to_unorm_2x10_v3d pack_2x16_to_unorm_10_2_v3d"),
        },
    ),
]

_QUALCOMM = [
    Opcode("imadsh_mix16", "i32 <- i32 i32 i32", lambda a, b, c: a * (b & 0xFFFF0000) + c),
    *commutative(
        "i32 <- i32 i32 i32", {"imad24_ir3": lambda a, b, c: low(i24, a) * low(i24, b) + c}
    ),
    *table(
        "u <- u u32 u",
        {
            "shrm_ir3": _then(shift_right, and_),
            "shlm_ir3": _then(shift_left, and_),
            "shrg_ir3": _then(shift_right, or_),
            "shlg_ir3": _then(shift_left, or_),
        },
    ),
    *commutative("u <- u u u", {"andg_ir3": lambda a, b, c: a & b | c}),
]

_OTHERS = [
    Opcode("prmt_nv", "u32 <- u32 u32 u32", _permute_nv),
    Opcode("lea_nv", "u <- u u u32", lambda a, b, n: a + (b << shift_count(b, n))),
    Opcode("fcopysign_pco", "f <- f f", copysign),
    Opcode("uadd64_32", f"u32x2 <-{' u32x1' * 3}", lambda a, b, c: _added(a, b, cast(u64, c))),
    Opcode(
        "umad64_32", f"u32x2 <-{' u32x1' * 4}", lambda a, b, c, d: _added(c, d, widening_mul(a, b))
    ),
    Opcode("imad_32x16_intel", "i32 <- i32 i32 i32", lambda a, b, c: a * low(i16, b) + c),
    Opcode("umad_32x16_intel", "u32 <- u32 u32 u32", lambda a, b, c: a * low(u16, b) + c),
    Opcode(
        "isub_sat_intel",
        "i <- i i",
        lambda a, b: only_if(b != number_of(b).lowest, saturating_sub(a, b)),
    ),
    Opcode("pack_double_2x32_dxil", "u64x1 <- u32x2", partial(reinterpret, u64)),
    Opcode("unpack_double_2x32_dxil", "u32x2 <- u64x1", partial(reinterpret, u32)),
    Opcode("unpack_half_x_dxil", "f32 <- u32", lambda x: cast(f32, reinterpret(f16, cast(u16, x)))),
]

OPCODES = [*_AMD, *_APPLE, *_ARM, *_BROADCOM, *_QUALCOMM, *_OTHERS]

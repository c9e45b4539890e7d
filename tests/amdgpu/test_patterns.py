"""Each instruction is in the final assembly of every generation that has it, and of no other."""

import functools

import pytest

import lanefold
from lanefold.ir.fixed_point import saturating_add, sum_of_groups
from lanefold.ir.intrinsics import bswap, fshl, fshr, maxnum, minnum
from lanefold.ir.ops import Flag
from lanefold.ir.packing import lane, vector
from lanefold.ir.terms import (
    Variable,
    cast,
    copysign,
    count_ones,
    floor,
    fma,
    maximum,
    minimum,
    narrow,
    permute,
    power,
    reinterpret,
    select,
    signed,
    sqrt,
    widen,
)
from lanefold.ir.types import Number, f16, f32, f64, i8, i16, i32, u8, u16, u32, u64
from tests.amdgpu.spelled import GENERATIONS, assembly, function, has

a, b, c = (Variable(name, u32) for name in "abc")
i, j, k = (Variable(name, i32) for name in "ijk")
r, s, t = (Variable(name, i16) for name in "rst")
x, y, z = (Variable(name, f32) for name in "xyz")
h, w = reinterpret(f16, r), Variable("w", u64)
ALL, FROM_8, FROM_9, FROM_906 = (GENERATIONS[n:] for n in range(4))
DOT2, RDNA = ["gfx906", "gfx942"], ["gfx1100"]
FLUSHING = {"attributes": '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'}
UNIFORM, AFN = {"uniform": True}, {"flags": Flag.afn | Flag.contract}


def pieces(word, number):
    """As scalar code takes them out of a word."""
    wide = Number(number.kind, 32)
    return [cast(wide, cast(number, word >> at)) for at in range(0, 32, number.bits)]


def total(terms):
    return functools.reduce(lambda first, second: second + first, terms)


def dot(number):
    return total(map(lambda p, q: p * q, pieces(a, number), pieces(b, number)))


def differences(number):
    pairs = zip(pieces(a, number), pieces(b, number), strict=True)
    return total(abs(cast(signed, p - q)) for p, q in pairs)


def median(first, second, third, low=minimum, high=maximum):
    return high(low(high(second, first), third), low(first, second))


def clamped(value):
    return minimum(maximum(value, -32768), 32767)


p, q = (cast(u16, reinterpret(u8, each)) for each in (a, b))
shuffled = vector(*(lane(reinterpret(u8, word), n) for word, n in ((a, 3), (b, 1), (a, 0), (b, 0))))
u4, i4 = Number("u", 4), Number("i", 4)
# An expression for the instruction, where it must be found, a term, and how that is written.
CASES = [
    ("v_mul_u32_u24", ALL, (a >> 8) * (b >> 9)),
    ("v_mul_i32_i24", ALL, (i >> 8) * (j >> 9)),
    ("v_mad_u32_u24", ALL, (a >> 8) * (b >> 9) + c),
    ("v_mad_i32_i24", ALL, (i >> 8) * (j >> 9) + k),
    ("v_mul_hi_u32_u24", ALL, widen(a >> 8) * widen(b >> 9)),
    ("v_mul_u32_u24", ALL, (a & 0xFFFFFF) * (b & 0xFFFFFF), UNIFORM),
    ("v_mul_hi_i32_i24", ALL, widen(i << 8 >> 8) * widen(j << 8 >> 8), UNIFORM),
    ("v_mad_u64_u32", FROM_8, widen(a) * widen(b) + w),
    ("v_bfe_u32", ALL, a >> 3 & 31),
    ("v_bfe_u32 v., v., v., v.", ALL, a >> b & ((1 << c) - 1)),
    ("v_bfe_i32", ALL, i << 3 >> 20),
    ("v_bfe_i32", ALL, cast(i32, cast(i8, i))),
    ("s_bfe_u32", ALL, a >> 3 & 31, UNIFORM),
    ("s_bfe_i32", ALL, i << 3 >> 20, UNIFORM),
    ("s_bfm_b32", ALL, ((1 << a) - 1) << b, UNIFORM),
    ("s_and(n2|_not1)_b32", ALL, a & ~b, UNIFORM),
    ("s_or(n2|_not1)_b32", ALL, a | ~b, UNIFORM),
    ("s_pack_ll_b32_b16", FROM_9, vector(r, s), UNIFORM),
    ("v_bfi_b32", ALL, c ^ (a & (b ^ c))),
    ("v_bfi_b32", ALL, a & b ^ a & c ^ b & c),
    ("v_bfi_b32", ALL, copysign(x, y)),
    ("v_alignbit_b32", ALL, fshr(a, b, c)),
    ("v_alignbit_b32", ALL, narrow(w >> 7)),
    ("v_alignbit_b32", ALL, fshl(a, a, c), UNIFORM),
    ("v_perm_b32", FROM_8, bswap(a)),
    ("v_perm_b32", FROM_8, a >> 24 | b << 8 & 0xFF00 | a << 8 & 0xFF0000 | b << 16 & 0xFF000000),
    ("v_perm_b32", FROM_8, shuffled >> 1 | 0x80),
    ("v_bcnt_u32_b32", ALL, count_ones(a) + b),
    ("v_cndmask_b32", ALL, select(a < b, a + c, b)),
    ("v_cndmask_b32", ALL, permute(Variable("v", u32, lanes=4), a)),
    ("v_sad_u32", ALL, maximum(a, b) - minimum(a, b) + c),
    ("v_sad_u32", ALL, abs(cast(signed, (a >> 1) - (b >> 2))) + i),
    ("v_sad_u16", ALL, differences(u16) + i),
    ("v_sad_u8", ALL, differences(u8) + i),
    ("v_lerp_u8", ALL, cast(u8, (p + q + 1) >> 1)),
    ("v_lerp_u8", ALL, (a & b) + ((a ^ b) >> 1 & 0x7F7F7F7F)),
    ("v_dot4_u32_u8", FROM_906, dot(u8) + c),
    (
        "v_dot4_u32_u8",
        FROM_906,
        total(n * v for n, v in zip((77, 150, 29), pieces(a, u8), strict=False)),
    ),
    ("v_dot4_u32_u8", FROM_906, sum_of_groups(p * q, 4)),
    ("v_dot4c?_i32_iu?8", FROM_906, dot(i8) + i),
    ("v_dot8_u32_u4", FROM_906, dot(u4) + c),
    ("v_dot8c?_i32_iu?4", FROM_906, dot(i4) + i),
    ("v_dot2_u32_u16", DOT2, dot(u16) + c),
    ("v_dot2c?_i32_i16", DOT2, dot(i16) + i),
    ("v_dot4_u32_u8.*clamp", FROM_906, saturating_add(dot(u8), c)),
    ("v_dot4_i32_iu?8.*clamp", FROM_906, saturating_add(dot(i8), i)),
    ("v_dot8_u32_u4.*clamp", FROM_906, saturating_add(dot(u4), c)),
    ("v_cvt_pk_u16_u32", ALL, minimum(a, 65535) | minimum(b, 65535) << 16),
    ("v_cvt_pk_i16_i32", ALL, clamped(i) & 0xFFFF | clamped(j) << 16),
    ("v_min3_u32", ALL, minimum(a, minimum(b, c))),
    ("v_max3_i32", ALL, maximum(i, maximum(j, k))),
    ("v_med3_u32", ALL, median(a, b, c)),
    ("v_med3_i32", ALL, median(i, j, k, maximum, minimum)),
    ("v_med3_i16", FROM_9, median(r, s, t)),
    ("v_med3_f32", ALL, median(x, y, z, minnum, maxnum), {"flags": Flag.nnan | Flag.nsz}),
    ("v_add3_u32", FROM_9, a + b + c),
    ("v_lshl_add_u32", FROM_9, (a << b) + c),
    ("v_add_lshl_u32", FROM_9, a + b << c),
    ("v_lshl_or_b32", FROM_9, a << b | c),
    ("v_and_or_b32", FROM_9, a & b | c),
    ("v_or3_b32", FROM_9, a | b | c),
    ("v_xad_u32", FROM_9, (a ^ b) + c),
    ("v_xor3_b32", RDNA, a ^ b ^ c),
    ("v_subrev_.*, 40,", ALL, a + -40),
    (
        "v_pk_add_u16",
        FROM_9,
        vector(lane(reinterpret(u16, a), 1), lane(reinterpret(u16, a), 0)) + reinterpret(u16, b),
    ),
    (r"v_mul_f32.*-\|v", ALL, -abs(x) * y),
    ("v_add_f32.*clamp", ALL, minnum(maxnum(x + y, 0), 1)),
    ("v_fract_f32", FROM_8, abs(x) - floor(abs(x))),
    ("v_floor_f64", FROM_8, floor(Variable("d", f64))),
    ("v_rcp_f32", ALL, 1 / x, AFN),
    ("v_rsq_f32", ALL, 1 / sqrt(x), AFN),
    ("v_rcp_iflag_f32", ALL, a / b),
    ("v_exp_f32", ALL, power(abs(x), y), AFN),
    ("v_ma[cd]_f32", GENERATIONS[:4], x * y + z, FLUSHING),
    ("v_ma[cd]_f32", [], x * y + z),
    ("v_fmac_f32", FROM_906, fma(x, y, z)),
    ("v_cvt_f32_f16", ALL, cast(f64, h)),
    ("v_cvt_f16_f32", ALL, cast(f16, i)),
]


def module():
    return "\n".join(
        function(f"f{n}", term, **(how[0] if how else {}))
        for n, (_, _, term, *how) in enumerate(CASES)
    )


@pytest.mark.parametrize("passes", [None, "select"])
@pytest.mark.parametrize("target", GENERATIONS)
def test_instructions_are_where_they_belong(target, passes):
    code = assembly(module(), target, passes)
    wrong = {
        instruction: code[f"f{n}"]
        for n, (instruction, generations, *_) in enumerate(CASES)
        if has(code[f"f{n}"], instruction) != (target in generations)
    }
    assert not wrong


def test_the_checker_knows_what_is_selected():
    before = module()
    results = lanefold.check(before, lanefold.optimize(before, "gfx906", "select"), time_limit=0.5)
    verdicts = [str(each.verdict) for each in results]
    assert {*verdicts} <= {"proved", "tested"}, [str(r) for r in results if r.verdict != "proved"]
    assert verdicts.count("proved") >= 0.8 * len(verdicts)


def test_the_checker_tells_a_clamp():
    def call(name, clamp):
        body = f"%r = call i32 @llvm.amdgcn.udot4(i32 %a, i32 %b, i32 %c, i1 {clamp})\nret i32 %r"
        return f"define i32 @{name}(i32 %a, i32 %b, i32 %c) {{\n{body}\n}}\n"

    (result,) = lanefold.check(call("src", "false") + call("tgt", "true"))
    assert result.verdict == "refuted"


def test_a_uniform_value_stays_in_the_scalar_unit_if_it_is_wanted_there():
    text = function("f", fshl(a, a, c) + b, **UNIFORM)
    assert not has(assembly(text, "gfx906")["f"], "v_alignbit")


@pytest.mark.parametrize("mode", ["ieee", "preserve-sign"])
@pytest.mark.parametrize("target", GENERATIONS)
def test_canonicalize_is_one_instruction(target, mode):
    text = f"""define float @f(float %x) "denormal-fp-math-f32"="{mode}" {{
      %r = call float @llvm.canonicalize.f32(float %x)
      ret float %r
    }}"""
    (only,) = (line for line in assembly(text, target)["f"] if line.startswith("v_"))
    assert has([only], "v_m(ul|ax)_f32")


@pytest.mark.parametrize(
    ("first", "again", "is_narrow"),
    [("7", "%masked", True), ("undef", "%masked", False), ("7", "%m", False), ("%a", "7", False)],
)
def test_ranges_pass_through_a_loop_only_if_they_hold(first, again, is_narrow):
    text = f"""define i32 @f(i32 %a, i32 %b) {{
    entry:
      %y = and i32 %b, 255
      br label %loop
    loop:
      %x = phi i32 [ {first}, %entry ], [ {again}, %loop ]
      %m = mul i32 %x, %y
      %masked = and i32 %m, 65535
      %more = icmp ult i32 %m, %a
      br i1 %more, label %loop, label %end
    end:
      ret i32 %m
    }}"""
    assert ("mul.u24" in lanefold.optimize(text, "gfx906")) == is_narrow

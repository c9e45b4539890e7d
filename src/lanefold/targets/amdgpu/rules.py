"""GCN's integer patterns in LLVM IR: those that LLVM has `found`, and those it has `missed`."""

from collections.abc import Iterable

from lanefold.ir.fixed_point import absolute_difference, saturating_add
from lanefold.ir.instruction import Instruction
from lanefold.ir.intrinsics import bswap, fshl, fshr
from lanefold.ir.packing import lane, vector
from lanefold.ir.terms import (
    Operand,
    Term,
    Variable,
    cast,
    count_ones,
    fits,
    freeze,
    like,
    maximum,
    minimum,
    narrow,
    reinterpret,
    select,
    signed,
    unsigned,
    widen,
)
from lanefold.ir.types import (
    INTEGERS,
    SIGNED,
    Number,
    boolean,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
)
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b, c, j, k, p, x
from lanefold.targets.amdgpu import instructions as gcn
from lanefold.targets.amdgpu import scalar
from lanefold.targets.amdgpu.instructions import i24, u24
from lanefold.words.table import DIVERGENT, STORED, UNIFORM

found, missed, lifting = RuleSet(types=[u32]), RuleSet(types=[u32]), RuleSet(types=INTEGERS)
first, second = Variable("a", lanes=1), Variable("b", lanes=1)  # Scalars, in any rule.


def having(instruction: Instruction, *more: str) -> list[str]:
    """The `needs` of a rule that selects an instruction."""
    return [*(each.feature for each in instruction.encodings.values() if each.feature), *more]


def selects(
    rules: RuleSet,
    pattern: Term,
    instruction: Instruction,
    *operands: Operand,
    when: Term | None = None,
    unit: Iterable[str] = (DIVERGENT,),
) -> None:
    """A rule that makes one instruction, at the type of its first operand."""
    needs, types = having(instruction, *unit), instruction.operands[:1]
    rules(pattern, instruction(*operands), when=when, needs=needs, types=types, depth=2)


def ones(count: Term) -> list[Term]:
    """The ways to write a mask of the low `count` bits."""
    return [(1 << count) + -1, (1 << count) - 1, ~(-1 << count)]


# Products of 24 bits are four times as quick as those of 32. LLVM sees one block's ranges only.
for number, multiply, multiply_add in (
    (u24, gcn.v_mul_u32_u24, gcn.v_mad_u32_u24),
    (i24, gcn.v_mul_i32_i24, gcn.v_mad_i32_i24),
):
    are_narrow = fits(number, a) & fits(number, b)
    for rules in (found, missed):
        selects(rules, a * b, multiply, a, b, when=are_narrow)
    selects(found, a * b + c, multiply_add, a, b, c, when=are_narrow)
    selects(found, multiply(a, b) + c, multiply_add, a, b, c)
selects(found, widen(a) * widen(b) + x, gcn.v_mad_u64_u32, a, b, x)

# The scalar unit has no such product, and must first cut its factors to 24 bits. So a uniform one
# that is bound for the vector unit is made there.
for number, double, low_half, high_half in (
    (u24, u64, gcn.v_mul_u32_u24, gcn.v_mul_hi_u32_u24),
    (i24, i64, gcn.v_mul_i32_i24, gcn.v_mul_hi_i32_i24),
):
    word = low_half.returns
    for source in (word, double):
        spare_bits = source.bits - 24
        s, t = (
            each << spare_bits >> spare_bits if source.signed else each & 0xFFFFFF
            for each in (first, second)
        )
        halves = [each(cast(word, first), cast(word, second)) for each in (low_half, high_half)]
        for factor in (t, second):
            whole = cast(double, s) * cast(double, factor)
            for pattern, made in (
                (cast(word, s * factor), halves[0]),
                (cast(word, cast(unsigned, whole) >> 32), halves[1]),
                (whole, reinterpret(double, vector(*halves))),
            ):
                missed(pattern, made, when=fits(number, factor), types=[source], needs=[STORED])

# LLVM 22 drops the masks from a wide product of 24-bit factors, and if that is added to, multiplies
# all 32 bits. So it is never shown one: it takes a `bfe` for any value until it is too late.
low_a, low_b = narrow(a), narrow(b)
high_product, low_product = gcn.v_mul_hi_u32_u24(low_a, low_b), gcn.v_mul_u32_u24(low_a, low_b)
for pattern, safe in (
    (a * b + c, gcn.v_mad_u64_u32(gcn.v_bfe_u32(low_a, 0, 24), low_b, c)),
    (a * b, widen(high_product) << 32 | widen(low_product)),
):
    are_narrow = fits(u24, a) & fits(u24, b)
    missed(pattern, safe, when=are_narrow, types=[u64], needs=[DIVERGENT, gcn.GFX9], always=True)
high_product, low_product = gcn.v_mul_hi_i32_i24(low_a, low_b), gcn.v_mul_i32_i24(low_a, low_b)
signed_product = widen(high_product) << 32 | widen(cast(u32, low_product))
missed(a * b, signed_product, when=fits(i24, a) & fits(i24, b), types=[i64], needs=[DIVERGENT])

# Fields. A count of 32 would mean 0, but a shift by 32 is poison.
is_mask = (k & (k + 1) == 0) & (k != -1)
for unit, unsigned_field, signed_field in (
    ([DIVERGENT], gcn.v_bfe_u32, gcn.v_bfe_i32),
    ([UNIFORM], scalar.s_bfe_u32, scalar.s_bfe_i32),
):
    selects(found, a >> j & k, unsigned_field, a, j, count_ones(k), when=is_mask, unit=unit)
    for field in (unsigned_field, signed_field):
        selects(found, a << j >> k, field, a, k - j, 32 - k, when=(j <= k) & (k > 0), unit=unit)
for mask in ones(c):
    selects(found, a & mask, gcn.v_bfe_u32, a, 0, c)
    selects(missed, a >> b & mask, gcn.v_bfe_u32, a, b, c)
for rules, mask in zip((found, found, missed), ones(c), strict=True):
    selects(rules, mask, scalar.s_bfm_b32, c, 0, unit=[UNIFORM])
    selects(rules, mask << b, scalar.s_bfm_b32, c, b, unit=[UNIFORM])
is_short = cast(unsigned, c) < 32
for field in (gcn.v_bfe_u32, gcn.v_bfe_i32):
    selects(missed, a << (32 - c) >> (32 - c), field, a, 0, c, when=is_short)
selects(missed, a & (-1 >> (32 - c)), gcn.v_bfe_u32, a, 0, c, when=is_short)

# Sign extension in a register.
for bits in (1, 8, 16):
    selects(found, cast(i32, cast(Number("i", bits), a)), gcn.v_bfe_i32, a, 0, bits)

# A choice of bits, and SHA-256's majority.
for choice in (a & b | ~a & c, c ^ (a & (b ^ c))):
    selects(found, choice, gcn.v_bfi_b32, a, b, c)
selects(found, a & c | b & (a | c), gcn.v_bfi_b32, a ^ b, c, b)
selects(missed, a & b ^ ~a & c, gcn.v_bfi_b32, a, b, c)
for majority in (a & b ^ a & c ^ b & c, a & b | a & c | b & c, a & b ^ c & (a ^ b)):
    selects(missed, majority, gcn.v_bfi_b32, a ^ b, c, b)
selects(found, a & ~b, scalar.s_andn2_b32, a, b, unit=[UNIFORM])
selects(found, a | ~b, scalar.s_orn2_b32, a, b, unit=[UNIFORM])

# Two words, shifted as one.
selects(found, fshr(a, b, c), gcn.v_alignbit_b32, a, b, c)
selects(found, fshl(a, a, c), gcn.v_alignbit_b32, a, a, -c)
selects(found, fshl(a, b, k), gcn.v_alignbit_b32, a, b, -k, when=k & 31 != 0)
selects(found, a << j | b >> k, gcn.v_alignbit_b32, a, b, k, when=j + k == 32)
for amount, bits_down in ((widen(a & 31), a), (widen(k), k)):
    pair = narrow(x >> 32), narrow(x)
    selects(found, narrow(x >> amount), gcn.v_alignbit_b32, *pair, bits_down, when=amount < 32)
selects(found, bswap(a), gcn.v_bfi_b32, like(a, 0xFF00FF), fshr(a, a, 24), fshr(a, a, 8))

# The scalar unit shifts a pair of registers, which must first be filled. So a value that is bound
# for the vector unit goes there before it is shifted, and not after.
moved = gcn.v_mov_b32(a)
for pattern, lower, amount in (
    (fshr(a, a, c), moved, c),
    (fshl(a, a, c), moved, -c),
    (a >> c | a << (32 - c), moved, c),
    (a << c | a >> (32 - c), moved, -c),
    (fshr(a, b, c), b, c),
):
    selects(missed, pattern, gcn.v_alignbit_b32, moved, lower, amount, unit=[STORED])
selects(missed, fshl(a, b, k), gcn.v_alignbit_b32, moved, b, -k, when=k & 31 != 0, unit=[STORED])
count, fixed = Variable("c", lanes=1), Variable("k", constant=True, lanes=1)
both = reinterpret(u64, vector(second, first))
found(fshr(first, second, count), narrow(both >> widen(count & 31)), needs=[UNIFORM])
found(fshl(first, second, fixed), narrow(both >> widen(32 - (fixed & 31))), needs=[UNIFORM])
missed(fshl(a, b, c), narrow((widen(a) << 32 | widen(b)) << widen(c & 31) >> 32), needs=[UNIFORM])

# Counts and differences add a third operand.
selects(found, count_ones(a) + b, gcn.v_bcnt_u32_b32, a, b)
for difference in (maximum(a, b) - minimum(a, b), select(a > b, a - b, b - a)):
    selects(found, difference + c, gcn.v_sad_u32, c, a, b)
are_natural = (cast(signed, a) >= 0) & (cast(signed, b) >= 0)
distance = cast(unsigned, abs(cast(signed, a - b)))
selects(missed, distance + c, gcn.v_sad_u32, c, a, b, when=are_natural)
selects(missed, distance, gcn.v_sad_u32, like(a, 0), a, b, when=are_natural)

# The least, the greatest and the middle of three, in any order.
for number, median in gcn.v_med3.items():
    selects(found, minimum(minimum(a, b), c), gcn.v_min3[number], a, b, c)
    selects(found, maximum(maximum(a, b), c), gcn.v_max3[number], a, b, c)
    for outer, inner in ((maximum, minimum), (minimum, maximum)):
        selects(found, outer(inner(a, b), inner(outer(a, b), c)), median, a, b, c)
    for rules, low, high in ((found, j, k), (missed, b, c)):
        for clamp in (minimum(maximum(a, low), high), maximum(minimum(a, high), low)):
            selects(rules, clamp, median, low, high, a, when=low <= high)

# Two operations in one instruction.
for pattern, fused in (
    (a + b + c, gcn.v_add3_u32),
    ((a << b) + c, gcn.v_lshl_add_u32),
    (a + b << c, gcn.v_add_lshl_u32),
    (a << b | c, gcn.v_lshl_or_b32),
    (a & b | c, gcn.v_and_or_b32),
    (a | b | c, gcn.v_or3_b32),
    ((a ^ b) + c, gcn.v_xad_u32),
    (a ^ b ^ c, gcn.v_xor3_b32),
):
    selects(found, pattern, fused, a, b, c)

# A truth becomes a number by a choice, and a number a truth by its lowest bit.
for value, number in ((1, boolean), (-1, Number("i", 1))):
    extended = cast(u32, cast(number, p))
    selects(found, extended, gcn.v_cndmask_b32, like(extended, 0), value, p)
selects(found, select(p, a, b), gcn.v_cndmask_b32, b, a, p)
found(cast(boolean, a), a & 1 == 1, types=[u16, u32, u64])

# A wide value is a pair of registers.
found(widen(first), reinterpret(u64, vector(first, like(first, 0))))
found(widen(first), reinterpret(i64, vector(first, first >> 31)), types=[i32])
found(widen(first) | widen(second) << 32, reinterpret(u64, vector(first, second)))
found(narrow(first), lane(reinterpret(u32, first), 0), types=[u64])
found(narrow(first >> 32), lane(reinterpret(u32, first), 1), types=[u64])

# A constant from -16 to 64 takes no room, so a sum with a lesser one is a difference.
found(a + k, a - -k, when=cast(unsigned, -k - 17) < 48)

# Two halves make a word.
for pattern, pack in (
    (a & 0xFFFF | b << 16, scalar.s_pack_ll_b32_b16),
    (a & 0xFFFF | b & 0xFFFF0000, scalar.s_pack_lh_b32_b16),
    (a >> 16 | b & 0xFFFF0000, scalar.s_pack_hh_b32_b16),
):
    selects(found, pattern, pack, a, b, unit=[UNIFORM])

# The same with each half clamped.
packed = reinterpret(u32, gcn.v_cvt_pk_u16_u32(first, second))
missed(minimum(first, 0xFFFF) | minimum(second, 0xFFFF) << 16, packed, needs=[DIVERGENT])
packed = reinterpret(i32, gcn.v_cvt_pk_i16_i32(first, second))
for lower, upper in (
    [minimum(maximum(each, i16.lowest), i16.highest) for each in (first, second)],
    [maximum(minimum(each, i16.highest), i16.lowest) for each in (first, second)],
):
    missed(lower & 0xFFFF | upper << 16, packed, types=[i32], needs=[DIVERGENT])

# Means of bytes: as a vector, and by the bit tricks that keep carries within a word's bytes.
left, right = Variable("a", u8, lanes=4), Variable("b", u8, lanes=4)
for wide in (u16, u32):
    s, t = cast(wide, left), cast(wide, right)
    for total, up in ((s + t, 0), (s + t + 1, 1), (s + 1 + t, 1)):
        mean = gcn.v_lerp_u8(freeze(left), freeze(right), up)
        missed(cast(u8, total >> 1), mean, needs=having(gcn.v_lerp_u8))
spare = (left ^ right) >> 1
for pattern, up in (((left & right) + spare, 0), ((left | right) - spare, 1)):
    missed(pattern, gcn.v_lerp_u8(freeze(left), freeze(right), up), needs=having(gcn.v_lerp_u8))
half_difference = (first ^ second) >> 1 & 0x7F7F7F7F
for pattern, up in (
    ((first & second) + half_difference, 0),
    ((first | second) - half_difference, 1),
):
    mean = gcn.v_lerp_u8(reinterpret(u8, first), reinterpret(u8, second), up)
    missed(pattern, reinterpret(u32, mean), needs=having(gcn.v_lerp_u8))

# A dot product's own sum saturates, if the products alone cannot overflow.
for dot, clamped in gcn.CLAMPED.items():
    number, lanes = dot.operands[1], 32 // dot.operands[1].bits
    left, right = (Variable(name, number, lanes=lanes) for name in "ab")
    are_small = {u16: right <= i16.highest, i16: right > i16.lowest}.get(number)
    missed(
        saturating_add(dot(like(c, 0), left, right), c),
        clamped(c, left, right),
        when=are_small,
        types=[dot.returns],
        needs=having(clamped),
    )

# The ways to write a term of a sum of absolute differences.
lifting(maximum(a, b) - minimum(a, b), absolute_difference(a, b))
lifting(select(a > b, a - b, b - a), absolute_difference(a, b))
lifting(abs(a - b), absolute_difference(a, b), when=(a >= 0) & (b >= 0), types=SIGNED)

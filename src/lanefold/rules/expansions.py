"""The lowerings that options ask for. None leads back to an operation that it started from."""

from lanefold.ir import bitfields, floating, packing
from lanefold.ir.floating import clamp_unit, one_if, power_of_two, reciprocal, rsqrt
from lanefold.ir.intrinsics import fmuladd
from lanefold.ir.terms import (
    Term,
    Variable,
    cast,
    cast_like,
    copysign,
    exp2,
    floor,
    fma,
    like,
    log2,
    lowest,
    maximum,
    minimum,
    narrow,
    power,
    reinterpret,
    rint,
    same,
    select,
    signed,
    sqrt,
    truncate,
    twice,
    widen,
)
from lanefold.ir.types import (
    FLOATS,
    UNSIGNED,
    Number,
    boolean,
    f16,
    f32,
    i8,
    i16,
    i32,
    u8,
    u16,
    u32,
)
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.spellings import AFN, ARCP, CONTRACT, NINF, NNAN, NSZ, REASSOC
from lanefold.rules.variables import a, b, c

t, e = Variable("t"), Variable("e", i32)
offset, count, index = Variable("offset"), Variable("count"), Variable("index")
real = RuleSet(types=FLOATS, always=True)
integer = RuleSet(types=[u32], always=True)
# Any definition may subtract or negate, so these come last of all.
signs = RuleSet(types=FLOATS, always=True)

# A root is the reciprocal of the reciprocal root. To divide by it is to multiply by that.
real(sqrt(a), reciprocal(rsqrt(a)), needs="lower_fsqrt", freedoms=ARCP)
real(1 / reciprocal(b), b, needs="lower_fsqrt", freedoms=ARCP)
real(a / reciprocal(b), a * b, needs="lower_fsqrt", freedoms=ARCP)

# A quotient is a product, but the reciprocal itself has to stay.
real(1 / a, reciprocal(a), needs="lower_fdiv")
real(a / b, a * reciprocal(b), needs="lower_fdiv", freedoms=ARCP)

# The logarithm is of no help with a zero exponent, or with the sign of an odd power.
size = select(b == 0, 1, exp2(log2(abs(a)) * b))
is_odd = b * 0.5 - floor(b * 0.5) == 0.5
real(
    power(a, b),
    select(is_odd, copysign(size, a), size),
    needs="lower_fpow",
    freedoms=AFN | NNAN | NINF,
)

# What is left after the whole quotient. Only `%` takes it without rounding.
real(floating.floored_remainder(a, b), a - b * floor(a / b), needs="lower_fmod")
real(floating.truncated_remainder(a, b), a - b * truncate(a / b), needs="lower_fmod")
real(a % b, a - b * truncate(a / b), needs="lower_fmod", freedoms=REASSOC | NSZ | NINF)
real(floating.fract(a), a - floor(a), needs="lower_ffract")

# Apart, the product is rounded. `fmuladd` allows either.
real(fma(a, b, c), a * b + c, needs="lower_ffma", freedoms=CONTRACT)
real(fmuladd(a, b, c), a * b + c, needs="lower_fmuladd")

# A step from one end takes one product, where the weights take two.
real(floating.lerp(a, b, t), a + t * (b - a), needs="lower_flrp", freedoms=REASSOC | NSZ | NINF)
real(floating.lerp(a, b, t), a * (1 - t) + b * t, needs="lower_flrp")

# The lower bound comes first, so that a NaN becomes 0.
real(clamp_unit(a), floating.minimum_number(floating.maximum_number(a, 0), 1), needs="lower_fsat")

# A comparison that gives a float is a choice between one and zero.
real(floating.set_less(a, b), one_if(a < b, a), needs="lower_scmp")
real(floating.set_at_least(a, b), one_if(a >= b, a), needs="lower_scmp")
real(floating.set_equal(a, b), one_if(a == b, a), needs="lower_scmp")
real(floating.set_unequal(a, b), one_if(a != b, a), needs="lower_scmp")

# In twice the width, every power of two that matters is normal and the product is exact.
for number in (f16, f32):
    reach = 3 * floating.EXPONENT_BIAS[number.bits]
    scale = power_of_two(twice(number), minimum(maximum(e, -reach), reach))
    real(floating.ldexp(a, e), narrow(widen(a) * scale), needs="lower_ldexp", types=[number])

# A sum that wrapped is less than its operands.
integer(bitfields.carry(a, b), cast_like(a, a + b < a), needs="lower_uadd_carry", types=UNSIGNED)
integer(bitfields.borrow(a, b), cast_like(a, a < b), needs="lower_usub_borrow", types=UNSIGNED)

# A GPU takes a count modulo 32, so a field that is the whole word is a case of its own.
mask = bitfields.field_mask(count, offset)
integer(
    bitfields.insert_field(a, b, offset, count),
    select(count > 31, b, select(count == 0, a, bitfields.insert_at_mask(mask, b, a))),
    needs="lower_bitfield_insert",
)
integer(
    bitfields.extract_field(a, offset, count),
    select(count == 0, 0, select(count > 31, a, bitfields.extract_wrapped_field(a, offset, count))),
    needs="lower_bitfield_extract",
    types=[u32, i32],
)

# An unsigned piece is moved down and masked. A signed one goes to the top first, for its sign.
for extract, bits, option in (
    (bitfields.extract_byte, 8, "lower_extract_byte"),
    (bitfields.extract_word, 16, "lower_extract_word"),
):
    integer(extract(a, index), a >> index * bits & (1 << bits) - 1, needs=option)
    top = a << (32 // bits - 1 - index) * bits
    integer(extract(a, index), top >> 32 - bits, needs=option, types=[i32])


def within_unit(x: Term, field: Number) -> Term:
    """What a field of this sign can stand for."""
    if field.signed:
        return floating.minimum_number(floating.maximum_number(x, -1), 1)
    return clamp_unit(x)


for field in (u16, u8, i16, i8):
    lanes, word = 32 // field.bits, Number(field.kind, 32)
    format = f"{'s' if field.signed else 'u'}norm_{lanes}x{field.bits}"
    v, packed = Variable("v", lanes=lanes), Variable("packed", u32, lanes=1)
    # A field's greatest value stands for 1.
    rounded = cast(word, rint(within_unit(v, field) * field.highest))
    real(
        packing.pack_normalized(field, v),
        packing.pack_fields(field, rounded),
        needs=f"lower_pack_{format}",
        types=[f32],
    )
    # A signed field's least value would be just below -1.
    piece = bitfields.extract_byte if field.bits == 8 else bitfields.extract_word
    pieces = packing.vector(*(piece(cast(word, packed), lane) for lane in range(lanes)))
    scaled = cast(f32, pieces) / field.highest
    real(
        packing.unpack_normalized(field, packed),
        within_unit(scaled, field) if field.signed else scaled,
        needs=f"lower_unpack_{format}",
        types=[f32],
    )

# An integer's negative is itself a subtraction, so the complement stands in for it.
EVERY_INTEGER = (boolean, *UNSIGNED, Number("u", 128))
signs(like(a, 0) - a, ~a + 1, needs="lower_sub", types=EVERY_INTEGER)
signs(a - b, a + (~b + 1), needs="lower_sub", types=EVERY_INTEGER)
signs(a - b, a + -b, needs="lower_sub")

# A subtraction does not say which NaN it gives, and may itself be lowered. A bit flip is exact.
signs(-a, -0.0 - a, needs=["lower_negate", "!lower_sub"], freedoms=NNAN)
bits_of_a = reinterpret(signed, a)
for number in FLOATS:
    flipped = reinterpret(number, bits_of_a ^ lowest(same, bits_of_a))
    signs(-a, flipped, needs="lower_negate", types=[number])

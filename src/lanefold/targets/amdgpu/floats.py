"""GCN's float instructions and patterns in LLVM IR. LLVM finds all but those that are `missed`.

Arithmetic in a definition is that of the function's mode, so it flushes denormals if that does.
"""

from collections.abc import Callable

from lanefold.ir.definitions import number_of
from lanefold.ir.floating import clamp_unit, fract
from lanefold.ir.instruction import Cost, Encoding, Instruction, declare
from lanefold.ir.intrinsics import maxnum, minnum
from lanefold.ir.ops import Flag
from lanefold.ir.terms import (
    Term,
    Variable,
    cast,
    copysign,
    exp2,
    floor,
    fma,
    like,
    log2,
    power,
    reinterpret,
    select,
    sqrt,
    unordered,
)
from lanefold.ir.types import FLOATS, Number, boolean, f16, f32, f64, i32, u16, u32
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b, c
from lanefold.targets.amdgpu import instructions as gcn
from lanefold.targets.amdgpu.instructions import (
    FULL_RATE,
    GFX6,
    GFX7,
    GFX8,
    GFX9,
    QUARTER_RATE,
)
from lanefold.targets.amdgpu.rules import having
from lanefold.words.table import FLUSHES, KEEPS_DENORMALS

found, missed = RuleSet(types=[f32]), RuleSet(types=[f32])
BELOW_ONE = {f16: 1 - 2.0**-11, f32: 1 - 2.0**-24, f64: 1 - 2.0**-53}
_FREE = Cost("any", 0)
_SIGN = 1 << 31


def _each(
    name: str,
    definition: Callable[..., Term],
    features: dict[Number, str],
    cost: Cost = FULL_RATE,
    intrinsic: str = "",
) -> dict[Number, Instruction]:
    """An instruction for each float type, by the feature that brings it."""
    count = definition.__code__.co_argcount
    return {
        n: declare(
            f"{name}_{n}",
            definition,
            [n] * count,
            n,
            Encoding(n.bits, feature, f"llvm.amdgcn.{intrinsic}.{n}" if intrinsic else None),
            cost,
            lanewise=True,
        )
        for n, feature in features.items()
    }


def _fraction(x: Term) -> Term:
    """It stays below 1, which `x - floor(x)` does not."""
    limit = BELOW_ONE[number_of(x)]
    return select(fract(x) > limit, limit, fract(x))


def _median(a: Term, b: Term, c: Term) -> Term:
    """The greater of those that are not the greatest. With a NaN, it is the least."""
    most, has_nan = maxnum(maxnum(a, b), c), unordered(a, b) | unordered(c, c)
    middle = select(most == a, maxnum(b, c), select(most == b, maxnum(a, c), maxnum(a, b)))
    return select(has_nan, minnum(minnum(a, b), c), middle)


_ALL = {f16: GFX8, f32: GFX6, f64: GFX6}
# The first generation's is faulty.
v_fract = _each("v_fract", _fraction, {f16: GFX8, f32: GFX7, f64: GFX7}, intrinsic="fract")
v_rcp = _each("v_rcp", lambda x: 1 / x, {f16: GFX8, f32: GFX6}, QUARTER_RATE)
v_rsq = _each("v_rsq", lambda x: 1 / sqrt(x), {f16: GFX8, f32: GFX6}, QUARTER_RATE, "rsq")
v_mad = _each("v_mad", lambda a, b, c: a * b + c, {f32: "mad-mac-f32-insts"})
v_fmac = _each("v_fmac", lambda a, b, c: fma(a, b, c), {f32: "dl-insts"})
v_med3 = _each("v_med3", _median, {f16: GFX9, f32: GFX6})
v_min3 = _each("v_min3", lambda a, b, c: minnum(minnum(a, b), c), {f16: GFX9, f32: GFX6})
v_max3 = _each("v_max3", lambda a, b, c: maxnum(maxnum(a, b), c), {f16: GFX9, f32: GFX6})
# Modifiers, which are bits in the instruction that reads or makes a value.
neg = _each("neg", lambda x: -x, _ALL, _FREE)
absolute = _each("abs", lambda x: abs(x), _ALL, _FREE)
clamp = _each("clamp", lambda x: clamp_unit(x), _ALL, _FREE)

for number in FLOATS:
    found(-a, neg[number](a), types=[number], needs=having(neg[number]))
    found(abs(a), absolute[number](a), types=[number], needs=having(neg[number]))
    found(minnum(maxnum(a, 0), 1), clamp[number](a), types=[number], needs=having(neg[number]))

    # The difference rounds up to 1 only for a negative operand.
    exact, needs = v_fract[number], having(v_fract[number], KEEPS_DENORMALS[number.bits])
    for difference in (a - floor(a), a + -floor(a)):
        capped = minnum(difference, BELOW_ONE[number])
        missed(capped, exact(a), types=[number], needs=needs, freedoms=Flag.nnan)
    missed(abs(a) - floor(abs(a)), exact(abs(a)), types=[number], needs=needs)

for number, inverse in v_rcp.items():
    found(1 / a, inverse(a), types=[number], needs=having(inverse), freedoms=Flag.afn)
    both = Flag.afn | Flag.contract
    missed(1 / sqrt(a), v_rsq[number](a), types=[number], needs=having(inverse), freedoms=both)

# A negative base has no logarithm.
found(
    power(abs(a), b),
    select(b == 0, 1, exp2(log2(abs(a)) * b)),
    freedoms=Flag.afn | Flag.nnan | Flag.ninf,
)

found(a * b + c, v_mad[f32](a, b, c), needs=having(v_mad[f32], FLUSHES[32]))
found(fma(a, b, c), v_fmac[f32](a, b, c), needs=having(v_fmac[f32]))

for number, median in v_med3.items():
    needs = having(median)
    found(minnum(minnum(a, b), c), v_min3[number](a, b, c), types=[number], needs=needs)
    found(maxnum(maxnum(a, b), c), v_max3[number](a, b, c), types=[number], needs=needs)
    for outer, inner in ((maxnum, minnum), (minnum, maxnum)):
        pattern = outer(inner(a, b), inner(outer(a, b), c))
        found(pattern, median(a, b, c), types=[number], needs=needs, freedoms=Flag.nnan | Flag.nsz)

# Where no instruction takes a modifier, a sign is a bit.
word = reinterpret(u32, a)
found(-a, reinterpret(f32, word ^ _SIGN))
found(abs(a), reinterpret(f32, word & _SIGN - 1))
found(-abs(a), reinterpret(f32, word | _SIGN))
found(
    copysign(a, b),
    reinterpret(f32, gcn.v_bfi_b32(like(word, _SIGN - 1), word, reinterpret(u32, b))),
)

# And the other way round, for a half that is about to be converted.
h = Variable("h", u16)
half = reinterpret(f16, h)
for changed, modified in ((h & 0x7FFF, abs(half)), (h | 0x8000, -abs(half)), (h ^ 0x8000, -half)):
    found(cast(f32, reinterpret(f16, changed)), cast(f32, modified))

# Halves convert by way of floats. Two roundings do no harm: an integer that a float cannot hold is
# far beyond a half.
found(cast(f64, a), cast(f64, cast(f32, a)), types=[f16])
for number in (u32, i32):
    found(cast(number, a), cast(number, cast(f32, a)), types=[f16])
    found(cast(f16, a), cast(f16, cast(f32, a)), types=[number])

# Truths. A float converts to one by its integer part, so 1.5 is true as well.
for number, value in ((boolean, 1), (Number("i", 1), -1)):
    truth = Variable("p", number)
    found(cast(f32, truth), select(cast(boolean, truth), like(cast(f32, truth), value), 0))
    found(cast(number, a), abs(a) >= 1, types=[f32, f64])

"""The lane-wise HVX instructions that LLVM does not find by itself."""

from collections.abc import Callable

from lanefold.ir import fixed_point
from lanefold.ir.fixed_point import saturate, saturating_rounding_mul_high, widening_sub
from lanefold.ir.instruction import Cost, Encoding, Instruction, declare
from lanefold.ir.terms import (
    Term,
    cast,
    half,
    maximum,
    minimum,
    narrow,
    same,
    signed,
    unsigned,
    widen,
)
from lanefold.ir.types import Number, i8, i16, i32, i64, u8, u16, u32
from lanefold.targets.hexagon.encoding import BITS, MULTIPLY, SHIFT, SIMPLE, TWO_MULTIPLY, hvx

INSTRUCTIONS: list[Instruction] = []

_SUFFIXES = {u8: "ub", i8: "b", u16: "uh", i16: "h", u32: "uw", i32: "w"}


def _lanewise(
    name: str,
    definition: Callable[..., Term],
    operands: tuple[Number, ...],
    result: Number,
    cost: Cost,
    form: str = "",
    version: int = 60,
) -> Instruction:
    """An operand that `form` makes a scalar must be the same in all lanes."""
    encoding = hvx(name, form, version)
    INSTRUCTIONS.append(declare(name, definition, operands, result, encoding, cost, lanewise=True))
    return INSTRUCTIONS[-1]


def _family(
    name: str,
    definition: Callable[..., Term],
    versions: dict[Number, int],
    result: Callable[[Number], Number] = same,
    *,
    arity: int = 2,
    cost: Cost = SIMPLE,
) -> dict[Number, Instruction]:
    """An instruction for each number of `versions`, which says when HVX gained it."""
    return {
        n: _lanewise(name.format(_SUFFIXES[n]), definition, (n,) * arity, result(n), cost, "", v)
        for n, v in versions.items()
    }


def _negative_mean(a: Term, b: Term) -> Term:
    return narrow(widening_sub(a, b) >> 1)


def _saturated_magnitude(a: Term) -> Term:
    return saturate(half, abs(widen(a)))


_FIRST = {u8: 60, u16: 60, i16: 60, i32: 60}
_SINCE_62, _SINCE_65 = ({**_FIRST, i8: version, u32: version} for version in (62, 65))

vavg = _family("vavg{}", fixed_point.mean, _SINCE_65)
vavg_rnd = _family("vavg{}rnd", fixed_point.rounding_mean, _SINCE_65)
vnavg = _family("vnavg{}", _negative_mean, {u8: 60, i16: 60, i32: 60, i8: 65}, signed)
vadd_sat = _family("vadd{}sat", fixed_point.saturating_add, _SINCE_62)
vsub_sat = _family("vsub{}sat", fixed_point.saturating_sub, _SINCE_62)
vabsdiff = _family("vabsdiff{}", fixed_point.absolute_difference, _FIRST, unsigned, cost=MULTIPLY)
vabs_sat = _family("vabs{}_sat", _saturated_magnitude, {i16: 60, i32: 60}, arity=1)
vnormamt = _family(
    "vnormamt{}", fixed_point.redundant_signs, {i16: 60, i32: 60}, arity=1, cost=SHIFT
)

vmin = _family("vmin{}", minimum, {u8: 60, i32: 60, i8: 62})
vmax = _family("vmax{}", maximum, {u8: 60, i32: 60, i8: 62})
vabs = _family("vabs{}", abs, {i8: 65}, arity=1)

vlsrb = _lanewise("vlsrb", lambda a, n: a >> (n & 7), (u8, u8), u8, SHIFT, "v1", 62)


def _fraction(a: Term, b: Term) -> Term:
    return saturate(half, (widen(a) * widen(b)) >> 15)


_Q15 = (i16, i16), i16, TWO_MULTIPLY
vmpyhss = _lanewise("vmpyhss", _fraction, *_Q15, "v2")
vmpyhsrs = _lanewise("vmpyhsrs", saturating_rounding_mul_high, *_Q15, "v2")
vmpyhvsrs = _lanewise("vmpyhvsrs", saturating_rounding_mul_high, *_Q15)


# Words are multiplied in two steps: by the even (low) half of the other, then by its odd half.
def _even(a: Term, b: Term) -> Term:
    return narrow((widen(a) * cast(i64, cast(u16, b))) >> 16)


def _odd(rounding: int) -> Callable[..., Term]:
    def definition(even: Term, a: Term, b: Term) -> Term:
        return saturate(half, (widen(even) + widen(a) * widen(b >> 16) + rounding) >> 15)

    return definition


vmpyewuh = _lanewise("vmpyewuh", _even, (i32, i32), i32, TWO_MULTIPLY)
vmpyowh_sacc = _lanewise("vmpyowh_sacc", _odd(0), (i32,) * 3, i32, TWO_MULTIPLY)
vmpyowh_rnd_sacc = _lanewise("vmpyowh_rnd_sacc", _odd(1 << 14), (i32,) * 3, i32, TWO_MULTIPLY)


def _high_words(number: Number, version: int, multiplies: int) -> Instruction:
    """LLVM finds the few instructions for this in its definition."""
    encoding, cost = Encoding(BITS, f"hvxv{version}"), Cost("multiply", 2 * multiplies)
    name, operands = f"mul_high_{number}", (number, number)
    return declare(name, fixed_point.mul_high, operands, number, encoding, cost, lanewise=True)


MUL_HIGH = [_high_words(i32, 62, multiplies=2), _high_words(u32, 60, multiplies=3)]

"""The lane-wise NEON instructions that LLVM does not reliably find by itself."""

from collections.abc import Callable, Iterable

from lanefold.ir import fixed_point
from lanefold.ir.definitions import Operation, number_of
from lanefold.ir.fixed_point import (
    rounding_shift,
    saturate,
    saturate_rounded,
    saturate_shifted,
    truncate_rounded,
    truncate_shifted,
    widening_sub,
)
from lanefold.ir.instruction import Cost, Encoding, Instruction, declare
from lanefold.ir.terms import (
    Term,
    cast,
    cast_like,
    ceil,
    floor,
    half,
    like,
    minimum,
    narrow,
    rint,
    same,
    select,
    signed,
    truncate,
    unsigned,
    widen,
)
from lanefold.ir.types import INTEGERS, SIGNED, UNSIGNED, Number, f32, i8, i16, i32
from lanefold.rules.variables import NARROW, NARROW_SIGNED
from lanefold.select.tables import Pack
from lanefold.targets.aarch64.encoding import BITS, MULTIPLY, SHIFT, SIMPLE, neon
from lanefold.targets.rules import saturating_conversion

INSTRUCTIONS: list[Instruction] = []

Definition = Callable[..., Term]
Reading = Callable[[Number], Number]


def _sizes(number: Number) -> list[int]:
    """A node of one lane is a scalar, so half a register must hold two."""
    return [bits for bits in (BITS // 2, BITS) if bits > number.bits]


def _family(
    name: str,
    definition: Definition,
    numbers: Iterable[Number],
    operands: tuple[Reading, ...] = (same, same),
    result: Reading = same,
    *,
    cost: Cost = SIMPLE,
    form: str = "",
    intrinsic: str = "",
    feature: str = "neon",
) -> dict[Number, Instruction]:
    """An instruction for each number. Its sign, `s` or `u`, fills a `{}` in the names."""
    family = {}
    for number in numbers:
        sign = "s" if number.signed else "u"
        spelling = (intrinsic or name).format(sign)
        encodings = [
            neon(spelling, number.type(bits // number.bits), bits=bits, feature=feature, form=form)
            for bits in _sizes(number)
        ]
        family[number] = declare(
            f"{name.format(sign)}_{number.bits}",
            definition,
            [reading(number) for reading in operands],
            result(number),
            encodings,
            cost,
            lanewise=True,
        )
    INSTRUCTIONS.extend(family.values())
    return family


hadd = _family("{}hadd", fixed_point.mean, NARROW)
rhadd = _family("{}rhadd", fixed_point.rounding_mean, NARROW)
hsub = _family("{}hsub", lambda a, b: narrow(widening_sub(a, b) >> 1), NARROW, result=signed)
abd = _family("{}abd", fixed_point.absolute_difference, NARROW, result=unsigned)
cls = _family("cls", fixed_point.redundant_signs, NARROW_SIGNED, (same,))


def _mixed_sum(a: Term, b: Term) -> Term:
    return saturate(number_of(a), cast(signed, widen(a)) + cast(signed, widen(b)))


sqabs = _family("sqabs", lambda a: saturate(half, abs(widen(a))), NARROW_SIGNED, (same,))
sqneg = _family("sqneg", lambda a: saturate(half, -widen(a)), NARROW_SIGNED, (same,))
suqadd = _family("suqadd", _mixed_sum, NARROW_SIGNED, (same, unsigned))
usqadd = _family("usqadd", _mixed_sum, UNSIGNED[:-1], (same, signed))


def _left(a: Term, n: Term) -> Term:
    return select(n < number_of(a).bits, a << n, 0)


def _right(a: Term, n: Term) -> Term:
    number = number_of(a)
    return a >> minimum(n, number.bits - 1) if number.signed else select(n < number.bits, a >> n, 0)


def _saturating_left(a: Term, n: Term) -> Term:
    number, shifted = number_of(a), _left(a, n)
    is_exact = select(n < number.bits, shifted >> n == a, a == 0)
    limit = select(a < 0, like(a, number.lowest), number.highest)
    return select(is_exact, shifted, limit)


def _rounding_right(a: Term, n: Term) -> Term:
    return rounding_shift(_right(a, n - 1), 1)


def _either_way(left: Definition, right: Definition) -> Definition:
    """The low byte of the amount is signed, and a negative one shifts right."""

    def definition(a: Term, amount: Term) -> Term:
        n = cast(i8, amount)
        distance = cast(unsigned, cast_like(a, cast(unsigned, abs(n))))
        return select(n < 0, right(a, distance), left(a, distance))

    return definition


shl, rshl, qshl, qrshl = (
    _family(name, _either_way(left, right), INTEGERS, cost=SHIFT, form="vk")
    for name, left, right in (
        ("{}shl", _left, _right),
        ("{}rshl", _left, _rounding_right),
        ("{}qshl", _saturating_left, _right),
        ("{}qrshl", _saturating_left, _rounding_right),
    )
)
rshr = _family("{}rshr", rounding_shift, INTEGERS, cost=SHIFT, form="vn", intrinsic="{}rshl")


def _unsigned_left(a: Term, n: Term) -> Term:
    return saturate(unsigned(number_of(a)), widen(a) << widen(n))


sqshlu = _family("sqshlu", _unsigned_left, NARROW_SIGNED, result=unsigned, cost=SHIFT, form="vk")


def _accumulated_fraction(total: Term, a: Term, b: Term) -> Term:
    point = number_of(a).bits - 1
    return saturate(half, widen(total) + ((widen(a) * widen(b) + (1 << point - 1)) >> point))


def _fraction(a: Term, b: Term) -> Term:
    return saturate(half, (widen(a) * widen(b)) >> number_of(a).bits - 1)


FRACTIONS = [i16, i32]
sqdmulh = _family("sqdmulh", _fraction, FRACTIONS, cost=MULTIPLY)
sqrdmulh = _family("sqrdmulh", fixed_point.saturating_rounding_mul_high, FRACTIONS, cost=MULTIPLY)
sqrdmlah = _family(
    "sqrdmlah", _accumulated_fraction, FRACTIONS, (same,) * 3, cost=MULTIPLY, feature="rdm"
)

# LLVM makes two long multiplies of this definition, and picks the upper halves.
MUL_HIGH = {
    number: declare(
        f"mul_high_{number}",
        fixed_point.mul_high,
        (number, number),
        number,
        [Encoding(bits, "neon") for bits in _sizes(number)],
        Cost("multiply", 3),
        lanewise=True,
    )
    for number in NARROW
}


def _narrowing(
    name: str, definition: Definition, operands: tuple[Number, ...], result: Number, form: str = ""
) -> Instruction:
    """From a register to half of one. LLVM has no name for a plain `shrn`."""
    encoding = neon(name, result.type(BITS // operands[0].bits), form=form)
    encoding = Encoding(BITS, "neon", form=form) if name == "shrn" else encoding
    cost = SHIFT if form else SIMPLE
    name = f"{name}_{operands[0].kind}{operands[0].bits}"
    INSTRUCTIONS.append(declare(name, definition, operands, result, encoding, cost, lanewise=True))
    return INSTRUCTIONS[-1]


def _narrow(name: str, op: Operation, source: Number, result: Number) -> Pack:
    def definition(*operands: Term) -> Term:
        return op(result, *operands)

    if op is saturate:
        return Pack(_narrowing(name, definition, (source,), result))
    instruction = _narrowing(name, definition, (source, source), result, "vi")
    # A whole upper half is only a move.
    return Pack(instruction, op, range(1, result.bits + (op is not truncate_shifted)))


# Each narrows one register into half of one.
NARROWS: list[Pack] = [
    _narrow(name, op, reading(wide), result(half(wide)))
    for wide in SIGNED[1:]
    for name, op, reading, result in (
        ("sqxtn", saturate, signed, signed),
        ("uqxtn", saturate, unsigned, unsigned),
        ("sqxtun", saturate, signed, unsigned),
        ("sqshrn", saturate_shifted, signed, signed),
        ("uqshrn", saturate_shifted, unsigned, unsigned),
        ("sqshrun", saturate_shifted, signed, unsigned),
        ("sqrshrn", saturate_rounded, signed, signed),
        ("uqrshrn", saturate_rounded, unsigned, unsigned),
        ("sqrshrun", saturate_rounded, signed, unsigned),
        ("shrn", truncate_shifted, unsigned, unsigned),
        ("rshrn", truncate_rounded, unsigned, unsigned),
    )
]


def _rounded_upper_half(name: str, combine: Definition) -> dict[Number, Instruction]:
    def definition(a: Term, b: Term) -> Term:
        bits = number_of(a).bits // 2
        return narrow(rounding_shift(combine(a, b), bits))

    return {half(n): _narrowing(name, definition, (n, n), half(n)) for n in UNSIGNED[1:]}


raddhn = _rounded_upper_half("raddhn", Term.__add__)
rsubhn = _rounded_upper_half("rsubhn", Term.__sub__)


def _conversion(letter: str, rounding: Definition) -> Instruction:
    def definition(x: Term) -> Term:
        return saturating_conversion(rounding(x))

    name, counts = f"fcvt{letter}s", {bits: bits // 32 for bits in _sizes(f32)}
    encodings = [neon(name, i32.type(n), f32.type(n), bits=bits) for bits, n in counts.items()]
    INSTRUCTIONS.append(declare(name, definition, [f32], i32, encodings, SIMPLE, lanewise=True))
    return INSTRUCTIONS[-1]


# They saturate, and give zero for a NaN.
fcvtzs = _conversion("z", truncate)
ROUNDING_CONVERSIONS = {
    rounding: _conversion(letter, rounding)
    for letter, rounding in (("n", rint), ("m", floor), ("p", ceil))
}

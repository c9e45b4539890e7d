"""Rules that suit more than one target. Each function adds its rules to a target's set."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from lanefold.ir.fixed_point import (
    mul_high,
    rounding_shift,
    saturate,
    saturate_rounded,
    saturate_shifted,
    truncate_rounded,
    truncate_shifted,
)
from lanefold.ir.instruction import Instruction
from lanefold.ir.terms import (
    Term,
    cast,
    fits,
    half,
    leading_zeros,
    lowest,
    maximum,
    minimum,
    narrow,
    same,
    select,
    signed,
    twice,
    unordered,
    unsigned,
    widen,
)
from lanefold.ir.types import Number, i32, u16
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import K, N, a, b, x
from lanefold.select.tables import Pack

Family = Mapping[Number, Instruction]  # By the number of the operands.
# What a rounding shift of some number has become by the time that its user is matched.
Rounding = Callable[[Number], Callable[[Term, Term], Term]]


def _portable(number: Number) -> Callable[[Term, Term], Term]:
    return rounding_shift


def features_of(instruction: Instruction) -> set[str]:
    return {encoding.feature for encoding in instruction.encodings.values()}


def saturating_conversion(whole: Term) -> Term:
    """A whole float as the nearest i32, or zero for a NaN."""
    limit = 2.0**31
    inside = select(whole < -limit, i32.lowest, cast(i32, whole))
    return select(unordered(whole, whole), 0, select(whole >= limit, i32.highest, inside))


def medians(a: Term, b: Term, c: Term) -> list[Term]:
    """The two ways to write the middle one of three."""
    orders = ((maximum, minimum), (minimum, maximum))
    return [outer(inner(a, b), inner(outer(a, b), c)) for outer, inner in orders]


def is_not_lowest(factor: Term) -> Term:
    """Then the product of two fractions cannot overflow."""
    return factor != lowest(same, factor)


def halve_differences(rule: RuleSet, family: Family) -> None:
    """Half a difference cannot overflow. Its low half does not show which kind of shift made it."""
    difference = widen(a) - widen(b)
    for number, each in family.items():
        halved, needs = each(a, b), features_of(each)
        rule(cast(signed, difference) >> 1, widen(halved), types=[number], needs=needs)
        rule(narrow(cast(unsigned, difference) >> 1), halved, types=[number], needs=needs)


def saturate_magnitudes(rule: RuleSet, family: Family) -> None:
    for number, each in family.items():
        magnitude = minimum(cast(unsigned, abs(a)), number.highest)
        rule(magnitude, each(a), types=[number], needs=features_of(each))


def count_signs(rule: RuleSet, family: Family) -> None:
    for number, each in family.items():
        for inverse in (~a, -1 - a):
            rule(maximum(leading_zeros(a), leading_zeros(inverse)), each(a) + 1, types=[number])


def requantize(rule: RuleSet) -> None:
    """It adds to the product only where its high half is, and so needs no 64-bit lanes."""
    rule(
        (widen(a) * widen(b) + K) >> N,
        widen((mul_high(a, b) + narrow(K >> 32)) >> narrow(N - 32)),
        when=(N >= 32) & (N < 64) & (narrow(K) == 0),
        types=[i32],
    )


def fold_shifts(rule: RuleSet, packs: Sequence[Pack], rounding: Rounding = _portable) -> None:
    """A narrow takes in the shift before it, but only for the amounts that its instruction can
    encode."""
    for pack in (each for each in packs if each.op is not saturate):
        result, source = pack.signature
        encodable = (pack.shifts[0] <= N) & (pack.shifts[-1] >= N)
        needs = features_of(pack.instruction)
        packed = pack.op(result, cast(source, x), cast(source, N))
        for number in (signed(result), unsigned(result)):
            rounds = pack.op in (saturate_rounded, truncate_rounded)
            shifted = rounding(twice(number))(x, N) if rounds else x >> N
            if pack.op not in (saturate_shifted, saturate_rounded):
                rule(narrow(shifted), packed, when=encodable, types=[number], needs=needs)
                continue
            # A value that is not negative may use the instruction of either sign.
            usable = encodable if number.kind == source.kind else encodable & fits(source, x)
            rule(saturate(result, shifted), packed, when=usable, types=[number], needs=needs)
            if not number.signed:
                as_signed = saturate(result, cast(signed, shifted))
                is_same = usable & fits(signed, shifted)
                rule(as_signed, packed, when=is_same, types=[number], needs=needs)
            if not _truncates_too(pack, packs):
                fitting = usable & fits(result, shifted)
                rule(narrow(shifted), packed, when=fitting, types=[number], needs=needs)


def _truncates_too(pack: Pack, packs: Iterable[Pack]) -> bool:
    """Whether another pack does the same shift without saturating."""
    twin = truncate_rounded if pack.op is saturate_rounded else truncate_shifted
    return any(
        each.op is twin and each.signature[0].bits == pack.signature[0].bits for each in packs
    )


def split_long_shifts(
    rule: RuleSet, numbers: Iterable[Number], rounding: Rounding = _portable
) -> None:
    """A shift by more bits than the result has starts by taking the upper half, which is a move."""
    for number in numbers:
        bits, wide = number.bits, twice(number)
        upper, rest, is_long = narrow(x >> bits), narrow(N - bits), (N > bits) & (N < 2 * bits)
        for long, short in (
            (x >> N, upper >> rest),
            (rounding(wide)(x, N), rounding_shift(upper, rest)),
        ):
            for narrowed in (narrow(long), saturate(half, long)):
                rule(narrowed, short, when=is_long, types=[number])
        rule(saturate(half, x >> bits), upper, types=[number])


def divide_by_255(rule: RuleSet) -> None:
    """That is multiplying by 257 / 65536: a sum with the upper byte."""
    rule(mul_high(a, 257), (a + (a >> 8)) >> 8, when=a <= 0xFF00, types=[u16])
    rule(mul_high(a, 0x8081) >> 7, mul_high(a + 1, 257), when=a < 0xFF00, types=[u16])

"""The NEON multiplies, and the long and pairwise additions that are multiplies by one."""

from collections.abc import Callable, Sequence

from lanefold.ir.fixed_point import sum_of_groups
from lanefold.ir.instruction import Cost, Encoding, Instruction, declare
from lanefold.ir.terms import Term, cast, twice, widen
from lanefold.ir.types import Number, i8, i16, i32, u8, u16, u32
from lanefold.select.tables import Dot, Layout, Tap, Weights, Widening
from lanefold.select.widening import definition_of
from lanefold.targets.aarch64.encoding import BITS, MULTIPLY, SIMPLE, neon

_FOUND = Encoding(BITS, "neon")  # LLVM finds the instruction in its definition.
_NARROW = (u8, i8, u16, i16, u32, i32)


def _named(name: str, number: Number) -> str:
    return f"{'s' if number.signed else 'u'}{name}_{number.bits}"


def _dot(name: str, feature: str, factors: tuple[Number, Number], result: Number) -> Dot:
    def definition(total: Term, a: Term, b: Term) -> Term:
        return total + sum_of_groups(cast(result, a) * cast(result, b), 4)

    encoding = neon(name, result.type(4), u8.type(16), feature=feature)
    return Dot(declare(name, definition, (result, *factors), result, encoding, SIMPLE), 4, factors)


def _pairwise(number: Number) -> Dot:
    result, name = twice(number), _named("addlp", number)
    encoding = neon(name.partition("_")[0], *(n.type(BITS // n.bits) for n in (result, number)))
    plain = declare(name, lambda a: sum_of_groups(widen(a), 2), [number], result, encoding, SIMPLE)
    name, operands = _named("adalp", number), [result, number]
    adding = declare(name, lambda total, a: total + plain(a), operands, result, _FOUND, SIMPLE)
    return Dot(plain, 2, (number, u8), adding=adding, is_weighted=False)


def _multiply(number: Number) -> Dot:
    def declared(name: str, count: int, definition: Callable[..., Term]) -> Instruction:
        return declare(
            f"{name}_{number.bits}", definition, [number] * count, number, _FOUND, MULTIPLY
        )

    plain = declared("mul", 2, lambda a, b: a * b)
    adding = declared("mla", 3, lambda total, a, b: total + a * b)
    return Dot(plain, 1, (number, number), adding=adding)


udot = _dot("udot", "dotprod", (u8, u8), u32)
sdot = _dot("sdot", "dotprod", (i8, i8), i32)
usdot = _dot("usdot", "i8mm", (u8, i8), i32)
DOTS = [
    *map(_pairwise, _NARROW),
    udot,
    sdot,
    usdot,
    sdot._replace(factors=(u8, i8), flips=True),
    *map(_multiply, (i8, i16, i32)),
]

# Each product reads the lower half of a register, and its twin (`umull2`) the upper half.
_FIRST, _SECOND = Tap((0, 0), (0, 1)), Tap((1, 0), (1, 1))
ONE = [_FIRST._replace(weight=1)]
SUM, DIFFERENCE = ([*ONE, _SECOND._replace(weight=weight)] for weight in (1, -1))


def _long(
    plain: str | None, adding: str | None, data: Number, taps: Sequence[Tap], cost: Cost
) -> Widening:
    """An instruction and its twin for the upper half, as one that makes two registers."""
    weight = data if taps[0].weight is None else None
    subtracts = adding in ("subw", "mlsl")
    row = Widening(data, tuple(taps), weight, Weights.VECTOR, None, None, Layout.NATURAL, subtracts)
    result, operands = twice(data), [data] * (row.registers + bool(weight))

    def declared(name: str, adds: bool) -> Instruction:
        definition, both = definition_of(row, adds=adds), cost._replace(slots=2)
        numbers = [result] * (2 * adds) + operands
        return declare(_named(name, data), definition, numbers, result, _FOUND, both)

    return row._replace(
        instruction=declared(plain, False) if plain else None,
        adding=declared(adding, True) if adding else None,
    )


# Among equals, an earlier one is preferred.
WIDENING = [
    _long(plain, adding, data, taps, cost)
    for plain, adding, taps, cost in (
        ("addl", None, SUM, SIMPLE),
        ("subl", None, DIFFERENCE, SIMPLE),
        ("xtl", "addw", ONE, SIMPLE),
        (None, "subw", ONE, SIMPLE),
        ("mull", "mlal", [_FIRST], MULTIPLY),
        (None, "mlsl", [_FIRST], MULTIPLY),
    )
    for data in _NARROW
]

_ROWS: list[Dot | Widening] = [*DOTS, *WIDENING]
INSTRUCTIONS: list[Instruction] = list(
    dict.fromkeys(each for row in _ROWS for each in (row.instruction, row.adding) if each)
)

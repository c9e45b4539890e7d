"""The HVX multiplies, and the widening sums that are multiplies by one."""

from collections.abc import Sequence

from lanefold.ir.fixed_point import saturate, sum_of_groups
from lanefold.ir.instruction import Cost, Instruction, declare
from lanefold.ir.terms import Term, cast, repeat, twice
from lanefold.ir.types import Number, i8, i16, i32, u8, u16, u32
from lanefold.select.tables import Dot, Tap, Weights, Widening
from lanefold.select.widening import definition_of
from lanefold.targets.hexagon.encoding import MULTIPLY, TWO_MULTIPLY, TWO_SIMPLE, hvx

NEVER = None
SCALAR, VECTOR = Weights.SCALAR, Weights.VECTOR


def _dot(
    name: str,
    group: int,
    factors: tuple[Number, Number],
    result: Number,
    weights: Weights,
    cost: Cost = MULTIPLY,
    *,
    saturates: bool = False,
) -> Dot:
    """Neighbouring products summed into one register. Scalar weights repeat in every group, and
    a vector's are in the low bits of lanes that are as wide as the data's."""
    data, weight = factors
    is_scalar = weights is SCALAR
    operands = data, weight if is_scalar else Number(weight.kind, data.bits)
    form = f"v{group * weight.bits // 8}" if is_scalar else "vv"
    exact = twice(result) if saturates else result

    def products(a: Term, b: Term) -> Term:
        b = repeat(b, group, a) if is_scalar else cast(weight, b)
        total = sum_of_groups(cast(exact, a) * cast(exact, b), group)
        return saturate(result, total) if saturates else total

    def added(total: Term, a: Term, b: Term) -> Term:
        return total + products(a, b)

    plain = declare(name, products, operands, result, hvx(name, form), cost)
    if saturates:  # Its accumulating form would clamp where a sum wraps.
        return Dot(plain, group, factors, saturates, None, is_scalar)
    name, cost = f"{name}_acc", cost if is_scalar else TWO_MULTIPLY
    adding = declare(name, added, (result, *operands), result, hvx(name, f"v{form}"), cost)
    return Dot(plain, group, factors, saturates, adding, is_scalar)


def _only_adding(dot: Dot) -> Dot:
    assert dot.adding
    return dot._replace(instruction=dot.adding, adding=None)


DOTS = [
    _dot("vdmpybus", 2, (u8, i8), i16, SCALAR),
    _dot("vdmpyhb", 2, (i16, i8), i32, SCALAR),
    _dot("vdmpyhsat", 2, (i16, i16), i32, SCALAR, TWO_MULTIPLY, saturates=True),
    _dot("vdmpyhvsat", 2, (i16, i16), i32, VECTOR, TWO_MULTIPLY, saturates=True),
    _dot("vrmpyub", 4, (u8, u8), u32, SCALAR),
    _dot("vrmpybus", 4, (u8, i8), i32, SCALAR),
    _dot("vrmpyubv", 4, (u8, u8), u32, VECTOR),
    _dot("vrmpybusv", 4, (u8, i8), i32, VECTOR),
    _dot("vrmpybv", 4, (i8, i8), i32, VECTOR),
    _dot("vmpyihb", 1, (i16, i8), i16, SCALAR),
    _dot("vmpyih", 1, (i16, i16), i16, VECTOR, TWO_MULTIPLY),
    _dot("vmpyiwb", 1, (i32, i8), i32, SCALAR),
    _dot("vmpyiwh", 1, (i32, i16), i32, SCALAR, TWO_MULTIPLY),
    _dot("vmpyiewuh", 1, (i32, u16), i32, VECTOR, TWO_MULTIPLY),
    _only_adding(_dot("vmpyiewh", 1, (i32, i16), i32, VECTOR, TWO_MULTIPLY)),
]

# Which register, and which lane of a pair in it, each product of the even and odd results reads.
ONE = [Tap((0, 0), (0, 1))]
TWO = [*ONE, Tap((1, 0), (1, 1))]
SLIDING = [*ONE, Tap((0, 1), (1, 0))]  # The second register goes on two lanes after the first.
THREE = [*SLIDING, Tap((1, 0), (1, 1), weight=1)]
SUM, DIFFERENCE = ([ONE[0]._replace(weight=1), TWO[1]._replace(weight=w)] for w in (1, -1))
EXTENSION = SUM[:1]


def _widening(
    name: str,
    data: Number,
    taps: Sequence[Tap],
    weight: Number | None = None,
    weights: Weights = SCALAR,
    *,
    version: int = 60,
    adds: int | None = 60,
) -> Widening:
    """Products into a pair of registers: the even results, and the odd. `adds` is the version
    that has the accumulating form."""
    row = Widening(data, tuple(taps), weight, weights)
    operands, form = [data] * row.registers, "v" * row.registers
    if weight:  # Then two registers of data are a pair.
        scalar_bytes = sum(tap.weight is None for tap in taps) * weight.bits // 8
        operands.append(weight)
        form = form.replace("vv", "w") + (str(scalar_bytes) if weights is SCALAR else "v")
    result, cost = twice(data), TWO_SIMPLE if taps is EXTENSION else TWO_MULTIPLY

    definition, encoding = definition_of(row, adds=False), hvx(name, form, version)
    row = row._replace(instruction=declare(name, definition, operands, result, encoding, cost))
    if adds is NEVER:
        return row
    name, operands = f"{name}_acc", [result, result, *operands]
    definition, encoding = definition_of(row, adds=True), hvx(name, f"w{form}", max(adds, version))
    return row._replace(adding=declare(name, definition, operands, result, encoding, cost))


# Among equals, an earlier one is preferred.
WIDENING = [
    _widening("vtmpybus", u8, THREE, i8),
    _widening("vtmpyb", i8, THREE, i8),
    _widening("vtmpyhb", i16, THREE, i8),
    _widening("vaddubh", u8, SUM, adds=62),
    _widening("vadduhw", u16, SUM, adds=62),
    _widening("vaddhw", i16, SUM, adds=62),
    _widening("vsububh", u8, DIFFERENCE, adds=NEVER),
    _widening("vsubuhw", u16, DIFFERENCE, adds=NEVER),
    _widening("vsubhw", i16, DIFFERENCE, adds=NEVER),
    _widening("vdmpybus_dv", u8, SLIDING, i8),
    _widening("vdmpyhb_dv", i16, SLIDING, i8),
    _widening("vmpabus", u8, TWO, i8),
    _widening("vmpabuu", u8, TWO, u8, version=65),
    _widening("vmpahb", i16, TWO, i8),
    _widening("vmpauhb", u16, TWO, i8, version=62),
    _widening("vzb", u8, EXTENSION, adds=NEVER),
    _widening("vsb", i8, EXTENSION, adds=NEVER),
    _widening("vzh", u16, EXTENSION, adds=NEVER),
    _widening("vsh", i16, EXTENSION, adds=NEVER),
    _widening("vmpyub", u8, ONE, u8),
    _widening("vmpybus", u8, ONE, i8),
    _widening("vmpyuh", u16, ONE, u16),
    _widening("vmpyh", i16, ONE, i16, adds=65),
    _widening("vmpyubv", u8, ONE, u8, VECTOR),
    _widening("vmpybusv", u8, ONE, i8, VECTOR),
    _widening("vmpybv", i8, ONE, i8, VECTOR),
    _widening("vmpyuhv", u16, ONE, u16, VECTOR),
    _widening("vmpyhv", i16, ONE, i16, VECTOR),
    _widening("vmpyhus", i16, ONE, u16, VECTOR),
]

_ROWS: list[Dot | Widening] = [*DOTS, *WIDENING]
INSTRUCTIONS: list[Instruction] = [
    each for row in _ROWS for each in (row.instruction, row.adding) if each
]

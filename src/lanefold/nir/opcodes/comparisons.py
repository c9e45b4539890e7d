"""Comparisons and selects."""

from collections.abc import Iterator
from operator import and_, eq, ge, lt, ne, or_

from lanefold.ir import floating
from lanefold.ir.definitions import number_of
from lanefold.ir.floating import is_finite, one_if
from lanefold.ir.intrinsics import PREDICATES
from lanefold.ir.packing import fold_lanes, lane
from lanefold.ir.terms import Term, cast, select, signed, unordered
from lanefold.nir.opcode import Opcode
from lanefold.nir.opcodes.floats import least_normal
from lanefold.nir.opcodes.table import Meaning, Meanings, commutative, table
from lanefold.nir.opcodes.vectors import LENGTHS

# By their operands' kind, and whether those commute.
_COMPARISONS: dict[tuple[str, bool], Meanings] = {
    ("f", False): {"flt": lt, "fge": ge, "fltu": PREDICATES["ult"], "fgeu": PREDICATES["uge"]},
    ("f", True): {
        "feq": eq,
        "fneu": ne,
        "fne": ne,
        "fequ": PREDICATES["ueq"],
        "fneo": PREDICATES["one"],
        "funord": unordered,
        "ford": PREDICATES["ord"],
    },
    ("i", False): {"ilt": lt, "ige": ge},
    ("i", True): {"ieq": eq, "ine": ne},
    ("u", False): {"ult": lt, "uge": ge},
}


def _all_equal(a: Term, b: Term) -> Term:
    return fold_lanes(and_, a == b)


def _any_unequal(a: Term, b: Term) -> Term:
    return fold_lanes(or_, a != b)


def _as_float(test: Meaning) -> Meaning:
    return lambda a, b: one_if(test(a, b), lane(a, 0))


def _with_booleans(bits: int) -> Iterator[Opcode]:
    """A name spells out the size of its boolean, unless that is one bit."""
    size = str(bits) * (bits > 1)
    for (k, commutes), meanings in _COMPARISONS.items():
        sized = {name + size: meaning for name, meaning in meanings.items()}
        yield from table(f"b{bits} <- {k} {k}", sized, commutative=commutes)
    for k in "fi":
        for n in LENGTHS:
            yield from commutative(
                f"b{bits}x1 <- {k}x{n} {k}x{n}",
                {f"b{size}all_{k}equal{n}": _all_equal, f"b{size}any_{k}nequal{n}": _any_unequal},
            )
    yield Opcode(f"b{size}csel", f"u <- b{bits} u u", select)


def _with_masks() -> Iterator[Opcode]:
    """Mali's comparisons give 0 or ~0, as wide as their operands."""

    def as_mask(test: Meaning) -> Meaning:
        return lambda a, b: cast(signed(number_of(a)), cast(signed, test(a, b)))

    for (k, commutes), meanings in _COMPARISONS.items():
        masks = {f"{name}_pan": as_mask(test) for name, test in meanings.items()}
        yield from table(f"u <- {k} {k}", masks, commutative=commutes)


def _is_normal(x: Term) -> Term:
    return is_finite(x) & (abs(x) >= least_normal(number_of(x).bits))


def _if_positive(x: Term, yes: Term, no: Term) -> Term:
    return select(x > 0, yes, no)


def _unless_negative(x: Term, yes: Term, no: Term) -> Term:
    return select(x >= 0, yes, no)


OPCODES = [
    *(opcode for bits in (1, 8, 16, 32) for opcode in _with_booleans(bits)),
    *_with_masks(),
    *table("b1 <- f", {"fisfinite": is_finite, "fisnormal": _is_normal}),
    *table("b32 <- f", {"fisfinite32": is_finite}),
    *table("i <- i i i", {"icsel_eqz": lambda x, yes, no: select(x == 0, yes, no)}),
    *table("i32 <- i32 i32 i32", {"i32csel_gt": _if_positive, "i32csel_ge": _unless_negative}),
    # Booleans as 1.0 and 0.0.
    *table(
        "f32 <- f32 f32 f32",
        {"fcsel": floating.select_nonzero, "fcsel_gt": _if_positive, "fcsel_ge": _unless_negative},
    ),
    *table("f <- f", {"fnot": lambda x: floating.set_equal(x, 0)}),
    *table("f <- f f", {"slt": floating.set_less, "sge": floating.set_at_least}),
    *commutative("f <- f f", {"seq": floating.set_equal, "sne": floating.set_unequal}),
    *commutative(
        "f32 <- f32 f32",
        {"fand": floating.logical_and, "for": floating.logical_or, "fxor": floating.logical_xor},
    ),
    *(
        opcode
        for n in LENGTHS
        for opcode in commutative(
            f"f32x1 <- f32x{n} f32x{n}",
            {f"fall_equal{n}": _as_float(_all_equal), f"fany_nequal{n}": _as_float(_any_unequal)},
        )
    ),
]

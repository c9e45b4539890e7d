"""What the conditions on variables and expressions mean.

A helper restricts values, or says that only some of a result is used, or judges profit. The last
kind cannot make a rule right or wrong.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from lanefold.errors import UnsupportedError
from lanefold.ir.floating import is_finite
from lanefold.ir.terms import (
    Term,
    cast,
    cast_like,
    copysign,
    count_ones,
    floor,
    like,
    lowest,
    same,
    signed,
    trailing_zeros,
    unordered,
    unsigned,
    widen,
    width,
)
from lanefold.ir.types import f16, i64, u64
from lanefold.nir.opcodes import OPCODES


class Restriction(NamedTuple):
    """`test` holds of a value, read as a `kind` of number, or else as its user reads it.

    A test that is for `constants` fails on all else.
    """

    test: Callable[[Term], Term]
    kind: str = ""
    constants: bool = True


def _fits_16_bits(scale: int) -> Restriction:
    def test(x: Term) -> Term:
        scaled = cast(i64, x) * scale
        return (-0x8000 <= scaled) & (scaled <= 0xFFFF)

    return Restriction(test, "i")


def _lower_half(x: Term) -> Term:
    return x << width(x) / 2


def _is_run_of_ones(x: Term) -> Term:
    lowered = x >> (trailing_zeros(x) & (width(x) - 1))
    return lowered & (lowered + 1) == 0


_OF_CONSTANTS = {
    "is_pos_power_of_two": Restriction(lambda x: (x > 0) & (count_ones(x) == 1)),
    "is_neg_power_of_two": Restriction(
        lambda x: (x < 0) & (x != lowest(same, x)) & (count_ones(-x) == 1), "i"
    ),
    "is_bitcount2": Restriction(lambda x: count_ones(x) == 2, "u"),
    "is_odd": Restriction(lambda x: x & 1 == 1, "u"),
    "is_const_bitmask": Restriction(lambda x: (x & (x + 1) == 0) & (x != -1), "u"),
    "is_const_bfm": Restriction(lambda x: _is_run_of_ones(x) & (x != -1) & (x != 0), "u"),
    "is_not_uint_max": Restriction(lambda x: x != -1, "u"),
    "is_not_uint_zero": Restriction(lambda x: x != 0, "u"),
    "is_not_int_min": Restriction(lambda x: x != lowest(same, x), "i"),
    "is_5lsb_not_zero": Restriction(lambda x: x & 31 != 0, "u"),
    "is_first_5_bits_uge_2": Restriction(lambda x: x & 31 >= 2, "u"),
    "is_upper_half_zero": Restriction(lambda x: x >> width(x) / 2 == 0, "u"),
    "is_lower_half_zero": Restriction(lambda x: _lower_half(x) == 0, "u"),
    "is_upper_half_negative_one": Restriction(lambda x: ~x >> width(x) / 2 == 0, "u"),
    "is_lower_half_negative_one": Restriction(lambda x: _lower_half(~x) == 0, "u"),
    "is_16_bits": _fits_16_bits(1),
    "is_2x_16_bits": _fits_16_bits(2),
    "is_neg2x_16_bits": _fits_16_bits(-2),
    "is_nan": Restriction(lambda x: unordered(x, x), "f"),
    "is_any_comp_nan": Restriction(lambda x: unordered(x, x), "f"),
    "is_negative_zero": Restriction(lambda x: x == lowest(same, x), "i"),
    "is_representable_as_f16": Restriction(lambda x: cast_like(x, cast(f16, x)) == x, "f"),
}

# What Mesa's range analysis reports. But for the first two, each allows NaN.
_RANGES: dict[str, Callable[[Term], Term]] = {
    "a_number": lambda x: ~unordered(x, x),
    "finite": is_finite,
    "integral": lambda x: ~(floor(x) < x),
    "lt_zero": lambda x: ~(x >= 0),
    "gt_zero": lambda x: ~(x <= 0),
    "le_zero": lambda x: ~(x > 0),
    "ge_zero": lambda x: ~(x < 0),
    "not_positive": lambda x: ~(x > 0),
    "not_negative": lambda x: ~(x < 0),
    "ne_zero": lambda x: x != 0,
    "not_zero": lambda x: x != 0,
    "not_negative_or_negative_zero": lambda x: unordered(x, x) | (copysign(like(x, 1), x) > 0),
    "zero_to_one": lambda x: ~((x < 0) | (x > 1)),
    "gt_0_and_lt_1": lambda x: ~((x <= 0) | (x >= 1)),
    "le_pos_one": lambda x: ~(x > 1),
    "ge_pos_one": lambda x: ~(x < 1),
}
# Until Mesa 26 these were for constants, and refused NaN.
_ONCE_FOR_CONSTANTS = ("is_zero_to_one", "is_gt_0_and_lt_1")
_RANGE = re.compile(rf"is(?:_(a_number|finite|integral))?(?:_({'|'.join(_RANGES)}))?")
_BOUND = re.compile(r"is_(ult|uge|unsigned_multiple_of)_([1-9]\d*|0x[\da-f]+)")
_BOUNDS: dict[str, Callable[[Term, int], Term]] = {
    "ult": lambda x, n: x < n,
    "uge": lambda x, n: x >= n,
    "unsigned_multiple_of": lambda x, n: x % n == 0,
}

IS_BOOLEAN = Restriction(lambda x: (x == 0) | (x == -1), "u", constants=False)

ONLY_AS_FLOAT = re.compile(r"(\w+_)?is_only_used_as_float(?P<nsz>_nsz)?")
ONLY_LOW_BITS = re.compile(r"only_lower_(\d+)_bits_used")
_PROFIT = re.compile(
    r"is_(not_)?(const|fmul|fsign|float|int|ubo_or_input|created_as_float)"
    r"|is_not_const_and_not_fsign|has_multiple_uses|needs_vs_trig_input_fixup"
    r"|is_(not_)?used_(once|more_than_once|(by|in)_\w+)"
)
# A user that is no opcode, such as a load that rounds its index, may not need the whole value.
_ONLY_USER = re.compile(r"is_(?:not_)?only_used_by_(\w+)")


def restriction(name: str, *, is_constant: bool) -> Restriction | None:
    """What a helper says of a variable's value. One that says nothing gives None."""
    if is_constant and name in _ONCE_FOR_CONSTANTS:
        name = name.replace("is_", "is_a_number_")
    if name in _OF_CONSTANTS:
        return _OF_CONSTANTS[name]
    if name == "is_bool":
        return IS_BOOLEAN
    if name == "is_not_const_zero":  # It lets through whatever is not a constant.
        return Restriction(lambda x: x != 0) if is_constant else None
    if bound := _BOUND.fullmatch(name):
        test, limit = _BOUNDS[bound[1]], int(bound[2], 0)
        return Restriction(lambda x: test(cast(u64, x), limit), "u", constants=False)
    if (found := _RANGE.fullmatch(name)) and any(found.groups()):
        first, last = (_RANGES[each] for each in (found[1] or found[2], found[2] or found[1]))
        return Restriction(lambda x: first(x) & last(x), "f" if found[1] else "", constants=False)
    if is_about_profit(name):
        return None
    raise UnsupportedError(f"the condition {name} is unknown")


_EXACT: dict[str, Callable[..., Term]] = {
    "iadd": lambda a, b: widen(a) + widen(b) == widen(a + b),
    "isub": lambda a, b: widen(a) - widen(b) == widen(a - b),
    "imul": lambda a, b: widen(a) * widen(b) == widen(a * b),
    "ineg": lambda a: -widen(a) == widen(-a),
    "ishl": lambda a, n: a << (m := _count(a, n)) >> m == a,
}
_WRAPS = {"no_signed_wrap": signed, "no_unsigned_wrap": unsigned}


def _count(a: Term, count: Term) -> Term:
    return cast_like(a, count) & (width(a) - 1)


def promise(name: str, opcode: str) -> Callable[..., Term] | None:
    """What a helper on an expression says of the values of its sources, if anything."""
    if name in _WRAPS and opcode in _EXACT:
        return lambda *sources: _EXACT[opcode](*(cast(_WRAPS[name], x) for x in sources))
    if is_about_profit(name) or is_about_demand(name):
        return None
    raise UnsupportedError(f"the condition {name} is unknown on {opcode}")


def is_about_profit(name: str) -> bool:
    if user := _ONLY_USER.fullmatch(name):
        return user[1] == "if" or user[1] in OPCODES
    return bool(_PROFIT.fullmatch(name))


def is_about_demand(name: str) -> bool:
    return bool(ONLY_AS_FLOAT.fullmatch(name) or ONLY_LOW_BITS.fullmatch(name))

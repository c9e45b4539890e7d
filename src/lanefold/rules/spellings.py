"""What float rules share: the freedoms, and the ways in which code writes one thing."""

from lanefold.ir.floating import clamp_unit, maximum_number, minimum_number
from lanefold.ir.intrinsics import maxnum, minnum
from lanefold.ir.ops import Flag
from lanefold.ir.terms import Operand, Term, cast, like, select
from lanefold.ir.types import Number

NSZ, NNAN, NINF = Flag.nsz, Flag.nnan, Flag.ninf
ARCP, CONTRACT, AFN, REASSOC = Flag.arcp, Flag.contract, Flag.afn, Flag.reassoc

EXTREMES = [(minimum_number, maximum_number), (minnum, maxnum)]


def differences(left: Operand, right: Term) -> list[Term]:
    return [left - right, left + -right]


def clamps(x: Term) -> list[Term]:
    """To [0, 1]."""
    return [clamp_unit(x), *(least(greatest(x, 0), 1) for least, greatest in EXTREMES)]


def indicators(number: Number, condition: Term) -> list[Term]:
    """1 or 0, as a `number`."""
    return [cast(number, condition), select(condition, cast(number, like(condition, 1)), 0)]

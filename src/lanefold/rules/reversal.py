"""The reversal of a word's bits, as code writes it out."""

import functools

from lanefold.ir.intrinsics import bitreverse
from lanefold.ir.terms import Term
from lanefold.ir.types import UNSIGNED
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a

integer = RuleSet()
whole: Term = a


def swapped(x: Term, size: int, *, bits: int, masks_first: bool) -> Term:
    """Each piece of `size` bits changes places with its neighbour."""
    if 2 * size == bits:
        return x << size | x >> size
    lower = ((1 << bits) - 1) // ((1 << size) + 1)
    return (x & lower) << size | ((x & lower << size) >> size if masks_first else x >> size & lower)


# Swapping the pieces of every size, upwards or downwards, flips each bit of a bit's position.
for number in UNSIGNED:
    sizes = [1 << step for step in range(number.bits.bit_length() - 1)]
    for masks_first in (True, False):
        swap = functools.partial(swapped, bits=number.bits, masks_first=masks_first)
        for order in (sizes, sizes[::-1]):
            integer(functools.reduce(swap, order, whole), bitreverse(a), types=[number])

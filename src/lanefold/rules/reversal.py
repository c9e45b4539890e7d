"""The reversal of a word's bits, as code writes it out."""

import functools
from collections.abc import Callable, Sequence

from lanefold.ir.intrinsics import bitreverse, bswap
from lanefold.ir.terms import Term
from lanefold.ir.types import UNSIGNED
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a

integer = RuleSet()

# A piece is masked before it moves or after. `low` has the lower piece of each pair.
Exchange = Callable[[Term, int, int], Term]
_EXCHANGES: list[Exchange] = [
    lambda x, size, low: (x & low) << size | (x & low << size) >> size,
    lambda x, size, low: (x & low) << size | x >> size & low,
    lambda x, size, low: x << size & low << size | x >> size & low,
]


def swapped(exchange: Exchange, bits: int, x: Term, sizes: Sequence[int]) -> Term:
    """For each size in turn, each piece of that many bits changes places with its neighbour."""
    for size in sizes:
        low = ((1 << bits) - 1) // ((1 << size) + 1)
        x = x << size | x >> size if 2 * size == bits else exchange(x, size, low)
    return x


# Swapping the pieces of every size, upwards or downwards, flips each bit of a bit's position.
for number in UNSIGNED:
    sizes = [1 << step for step in range(number.bits.bit_length() - 1)]
    for exchange in _EXCHANGES:
        swap = functools.partial(swapped, exchange, number.bits)
        spellings = [swap(a, sizes), swap(a, sizes[::-1])]
        if number.bits > 8:
            spellings += [bswap(swap(a, [1, 2, 4])), swap(bswap(a), [4, 2, 1])]
        for spelling in spellings:
            integer(spelling, bitreverse(a), types=[number])

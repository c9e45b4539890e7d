"""Fixed moves that many instruction sets have, as terms over vectors of bytes."""

from collections.abc import Callable, Iterator

from lanefold.ir.terms import Term, cast, reinterpret, shuffle
from lanefold.ir.types import Number

Move = Callable[..., Term]


def interleave(number: Number, block_bits: int, upper: bool) -> Move:
    """Alternate lanes of two registers, from the lower or upper half of each block."""
    run = block_bits // number.bits

    def interleaved(lanes: int) -> Iterator[int]:
        for start in range(upper * run // 2, lanes, run):
            for lane in range(start, start + run // 2):
                yield from (lane, lanes + lane)

    return lambda a, b: shuffle(interleaved, reinterpret(number, a), reinterpret(number, b))


def shift(number: Number, bits: int) -> Move:
    """Up for a positive number of bits, and down for a negative one."""
    return lambda a: reinterpret(number, a) << bits if bits > 0 else reinterpret(number, a) >> -bits


def extend(narrow: Number, wide: Number) -> Move:
    """The low lanes, widened with zeros."""

    def low(lanes: int) -> range:
        return range(lanes * narrow.bits // wide.bits)

    return lambda a: cast(wide, shuffle(low, reinterpret(narrow, a)))


def halves(number: Number, first: int, second: int) -> Move:
    """The lower (0) or upper (1) half of one register, and then such a half of another."""

    def chosen(lanes: int) -> Iterator[int]:
        for start in (first * lanes // 2, lanes + second * lanes // 2):
            yield from range(start, start + lanes // 2)

    return lambda a, b: shuffle(chosen, reinterpret(number, a), reinterpret(number, b))

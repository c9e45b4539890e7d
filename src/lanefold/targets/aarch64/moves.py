"""The NEON instructions that move lanes, narrow two registers into one, or read a table."""

from collections.abc import Callable, Iterable, Iterator

from lanefold.ir.instruction import Encoding, Instruction, declare
from lanefold.ir.terms import Term, joined, like, permute, reinterpret, select, shuffle
from lanefold.ir.types import UNSIGNED, Number, u8
from lanefold.select.tables import Fixed, Pack, Permute
from lanefold.targets import moves
from lanefold.targets.aarch64.encoding import BITS, SHIFT, SHUFFLE, neon
from lanefold.targets.aarch64.instructions import NARROWS

_BYTES = BITS // 8


def _of_two(number: Number, mask: Callable[[int], Iterable[int]]) -> Fixed:
    return Fixed(
        lambda a, b: shuffle(mask, reinterpret(number, a), reinterpret(number, b)), 2, SHUFFLE
    )


def _uzp(number: Number, first: int) -> Fixed:
    return _of_two(number, lambda lanes: range(first, 2 * lanes, 2))


def _trn(number: Number, first: int) -> Fixed:
    def transposed(lanes: int) -> Iterator[int]:
        for lane in range(first, lanes, 2):
            yield from (lane, lanes + lane)

    return _of_two(number, transposed)


def _ext(start: int) -> Fixed:
    return _of_two(u8, lambda lanes: range(start, start + lanes))


MOVES = [
    *(
        Fixed(moves.interleave(n, BITS, upper), 2, SHUFFLE)
        for n in UNSIGNED
        for upper in (False, True)
    ),
    *(move(number, first) for move in (_uzp, _trn) for number in UNSIGNED[:3] for first in (0, 1)),
    *map(_ext, range(1, _BYTES)),
    *(
        Fixed(moves.shift(number, sign * bits), 1, SHIFT)
        for number in UNSIGNED[1:]
        for bits in range(8, number.bits, 8)
        for sign in (-1, 1)
    ),
]


def _table(sources: int, slots: float) -> Permute:
    """`tbl` gives zero for an index beyond its registers, and `tbx` leaves the lane alone."""

    def looked_up(otherwise: Term, *operands: Term) -> Term:
        *tables, index = operands
        for number, table in enumerate(tables):
            otherwise = select(index >> 4 == number, permute(table, index & _BYTES - 1), otherwise)
        return otherwise

    def declared(name: str, definition: Callable[..., Term], count: int) -> Instruction:
        encoding = neon(name, u8.type(_BYTES))
        return declare(name, definition, [u8] * count, u8, encoding, SHUFFLE._replace(slots=slots))

    tbl = declared(f"tbl{sources}", lambda *each: looked_up(like(each[0], 0), *each), sources + 1)
    tbx = declared(f"tbx{sources}", looked_up, sources + 2)
    return Permute(tbl, sources, zero=0xFF, index_operand=sources, keeping=tbx)


# Longer tables take more cycles, though fewer than the moves that they replace.
PERMUTES = [_table(1, 1.1), _table(2, 1.25), _table(3, 1.75), _table(4, 2.25)]


def _both(narrow: Pack) -> Pack:
    """A narrow into the lower half, and its twin (`sqxtn2`) into the upper."""
    single = narrow.instruction

    def definition(a: Term, b: Term, *shift: Term) -> Term:
        return shuffle(joined, single(a, *shift), single(b, *shift))

    operands, cost = (single.operands[0], *single.operands), single.cost._replace(slots=2)
    name, encoding = f"{single.name}_twice", Encoding(BITS, "neon")
    return narrow._replace(
        instruction=declare(name, definition, operands, single.returns, encoding, cost)
    )


PACKS = [_both(each) for each in NARROWS]

INSTRUCTIONS: list[Instruction] = [
    *(each for row in PERMUTES for each in (row.instruction, row.keeping) if each),
    *(pack.instruction for pack in PACKS),
]

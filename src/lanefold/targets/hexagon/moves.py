"""The HVX instructions that move lanes, narrow them, or look them up in a table."""

from collections.abc import Callable, Iterator

from lanefold.ir.definitions import Operation
from lanefold.ir.fixed_point import saturate, saturate_rounded, saturate_shifted, truncate_shifted
from lanefold.ir.instruction import Cost, Instruction, declare
from lanefold.ir.terms import (
    Term,
    cast,
    lane_count,
    lane_numbers,
    permute,
    reinterpret,
    repeat,
    select,
    shuffle,
    twice,
)
from lanefold.ir.types import Number, i8, i16, i32, u8, u16, u32
from lanefold.select.target import Fixed, Pack, Segments
from lanefold.targets.hexagon.encoding import PERMUTE, PERMUTE_AND_SHIFT, SHIFT, SIMPLE, hvx

Mask = Callable[[int], Iterator[int] | range]
INSTRUCTIONS: list[Instruction] = []


def _declare(name: str, definition: Callable[..., Term], operands: tuple[Number, ...], result: Number, cost: Cost, form: str = "", version: int = 60, constants: tuple[int, ...] = ()) -> Instruction:
    encoding = hvx(name.partition(".")[0], form, version, constants)
    INSTRUCTIONS.append(declare(name, definition, operands, result, encoding, cost))
    return INSTRUCTIONS[-1]


# The lanes of an instruction's *second* operand come first in its result.
def _joined(lanes: int) -> range:
    return range(2 * lanes)


def _interleaved(lanes: int) -> Iterator[int]:
    for lane in range(lanes):
        yield from (lane, lanes + lane)


def _every_other(first: int) -> Mask:
    def picked(lanes: int) -> range:
        return range(first, 2 * lanes, 2)

    return picked


def _alternating(first: int) -> Mask:
    def alternated(lanes: int) -> Iterator[int]:
        for lane in range(first, lanes, 2):
            yield from (lane, lanes + lane)

    return alternated


def _dealt(lanes: int) -> Iterator[int]:
    yield from (*range(0, lanes, 2), *range(1, lanes, 2))


def _shuffled(lanes: int) -> Iterator[int]:
    return _interleaved(lanes // 2)


def _halves(instruction: Instruction, sources: int) -> list[Fixed]:
    """Each register of a pair result, as a move. Both together cost what one does."""

    def half(upper: int) -> Fixed:
        def register(lanes: int) -> range:
            return range(upper * lanes // 2, (upper + 1) * lanes // 2)

        def term(*registers: Term) -> Term:
            return shuffle(register, instruction(*(reinterpret(n, r) for n, r in zip(instruction.operands, registers, strict=True))))

        return Fixed(term, sources, instruction.cost)

    return [half(0), half(1)]


def _move(name: str, number: Number, mask: Mask, cost: Cost, sources: int = 2) -> Fixed:
    def definition(*registers: Term) -> Term:
        return shuffle(mask, *registers[::-1])

    instruction = _declare(name, definition, (number,) * sources, number, cost)
    return Fixed(lambda *registers: instruction(*(reinterpret(number, r) for r in registers)), sources, cost)


def _pair_moves(number: Number) -> list[Fixed]:
    """Interleaves two registers. The scalar says how wide the lanes are."""
    size = number.bits // 8
    interleave = _declare(f"vshuffvdd.{size}", lambda u, v: shuffle(_interleaved, v, u), (number,) * 2, number, PERMUTE_AND_SHIFT, constants=(-size,))
    deal = _declare(f"vdealvdd.{size}", lambda u, v: shuffle(_dealt, shuffle(_joined, v, u)), (number,) * 2, number, PERMUTE_AND_SHIFT, constants=(-size,))
    return [*_halves(interleave, 2), *_halves(deal, 2)]


def _unpack(name: str, number: Number) -> list[Fixed]:
    return _halves(_declare(name, lambda a: cast(twice, a), (number,), twice(number), PERMUTE_AND_SHIFT), 1)


MOVES = [
    _move("vshuffeb", u8, _alternating(0), SIMPLE),
    _move("vshuffob", u8, _alternating(1), SIMPLE),
    _move("vshufeh", u16, _alternating(0), SIMPLE),
    _move("vshufoh", u16, _alternating(1), SIMPLE),
    _move("vpackeb", u8, _every_other(0), PERMUTE),
    _move("vpackob", u8, _every_other(1), PERMUTE),
    _move("vpackeh", u16, _every_other(0), PERMUTE),
    _move("vpackoh", u16, _every_other(1), PERMUTE),
    *(_move(f"vdeal{s}", n, _dealt, PERMUTE, sources=1) for s, n in (("b", u8), ("h", u16))),
    *(_move(f"vshuff{s}", n, _shuffled, PERMUTE, sources=1) for s, n in (("b", u8), ("h", u16))),
    *(move for number in (u8, u16, u32) for move in _pair_moves(number)),
    *_unpack("vunpackub", u8),
    *_unpack("vunpackuh", u16),
]


def _align(upper: Term, lower: Term, distance: Term) -> Term:
    start = repeat(distance, 1, lower) & (lane_count(lower) - 1)
    return permute(shuffle(_joined, lower, upper), lane_numbers(lower) + start)


valign = _declare("valignb", _align, (u8, u8, u8), u8, PERMUTE, "vv1")


def _pack(name: str, source: Number, result: Number, order: Mask, cost: Cost, version: int = 60) -> Pack:
    def definition(u: Term, v: Term) -> Term:
        return saturate(result, shuffle(order, v, u))

    return Pack(_declare(name, definition, (source, source), result, cost, version=version))


def _shifting(name: str, source: Number, result: Number, op: Operation, version: int = 60) -> Pack:
    """The instruction uses only as many low bits of its amount as a result's lane needs."""

    def definition(u: Term, v: Term, n: Term) -> Term:
        both = shuffle(_interleaved, v, u)
        return op(result, both, repeat(n, 1, both) & (result.bits - 1))

    form = f"vv{source.bits // 8}"
    return Pack(_declare(name, definition, (source,) * 3, result, SHIFT, form, version), op, range(1, result.bits))


def _rounding(name: str, source: Number, result: Number, version: int = 60) -> Pack:
    def definition(u: Term, v: Term) -> Term:
        return saturate_rounded(result, shuffle(_interleaved, v, u), result.bits)

    shifts = range(result.bits, result.bits + 1)
    return Pack(_declare(name, definition, (source, source), result, SHIFT, version=version), saturate_rounded, shifts)


PACKS = [
    _pack("vsathub", i16, u8, _interleaved, SIMPLE),
    _pack("vsatwh", i32, i16, _interleaved, SIMPLE),
    _pack("vsatuwuh", u32, u16, _interleaved, SIMPLE, 62),
    _pack("vpackhub_sat", i16, u8, _joined, PERMUTE),
    _pack("vpackhb_sat", i16, i8, _joined, PERMUTE),
    _pack("vpackwh_sat", i32, i16, _joined, PERMUTE),
    _pack("vpackwuh_sat", i32, u16, _joined, PERMUTE),
    _shifting("vasrhubsat", i16, u8, saturate_shifted),
    _shifting("vasrhbsat", i16, i8, saturate_shifted, 62),
    _shifting("vasruhubsat", u16, u8, saturate_shifted, 65),
    _shifting("vasrwhsat", i32, i16, saturate_shifted),
    _shifting("vasrwuhsat", i32, u16, saturate_shifted),
    _shifting("vasruwuhsat", u32, u16, saturate_shifted, 65),
    _shifting("vasrwh", i32, i16, truncate_shifted),
    _shifting("vasrhubrndsat", i16, u8, saturate_rounded),
    _shifting("vasrhbrndsat", i16, i8, saturate_rounded),
    _shifting("vasruhubrndsat", u16, u8, saturate_rounded, 65),
    _shifting("vasrwhrndsat", i32, i16, saturate_rounded),
    _shifting("vasrwuhrndsat", i32, u16, saturate_rounded, 62),
    _shifting("vasruwuhrndsat", u32, u16, saturate_rounded, 62),
    _rounding("vroundhub", i16, u8),
    _rounding("vroundhb", i16, i8),
    _rounding("vrounduhub", u16, u8, 62),
    _rounding("vroundwh", i32, i16),
    _rounding("vroundwuh", i32, u16),
    _rounding("vrounduwuh", u32, u16, 62),
]


def _look_up(index: Term, table: Term, segment: Term) -> Term:
    """The entries whose top three bits are `segment`, and else zero. A register holds 128 of them,
    the first 64 in its even bytes."""
    wanted = repeat(segment, 1, index)
    return select(index >> 5 == wanted & 7, permute(table, (index & 63) * 2 + (wanted >> 1 & 1)), 0)


LOOKUP = Segments(
    _declare("vlutvvb", _look_up, (u8,) * 3, u8, PERMUTE, "vv1"),
    _declare("vlutvvb_oracc", lambda found, *rest: found | _look_up(*rest), (u8,) * 4, u8, PERMUTE_AND_SHIFT, "vvv1"),
    entries=32,
    order=tuple(_shuffled(128)),
)

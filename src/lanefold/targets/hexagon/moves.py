"""The HVX instructions that move lanes, narrow them, or look them up in a table."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from lanefold.ir.definitions import Operation
from lanefold.ir.fixed_point import saturate, saturate_rounded, saturate_shifted, truncate_shifted
from lanefold.ir.instruction import Cost, Encoding, Instruction, declare
from lanefold.ir.terms import (
    Term,
    joined,
    lane_count,
    lane_numbers,
    permute,
    reinterpret,
    repeat,
    select,
    shuffle,
    twice,
    widen,
)
from lanefold.ir.types import Number, i8, i16, i32, u8, u16, u32
from lanefold.select.tables import Fixed, Networks, Pack, Segments
from lanefold.targets.hexagon.encoding import (
    PERMUTE,
    PERMUTE_AND_SHIFT,
    SHIFT,
    SIMPLE,
    hvx,
    name_of,
)

Mask = Callable[[int], Iterable[int]]
INSTRUCTIONS: list[Instruction] = []


def _declare(
    encoding: Encoding,
    definition: Callable[..., Term],
    operands: Sequence[Number],
    result: Number,
    cost: Cost,
) -> Instruction:
    INSTRUCTIONS.append(declare(name_of(encoding), definition, operands, result, encoding, cost))
    return INSTRUCTIONS[-1]


# Orders of lanes. Those of an instruction's *second* operand are numbered first.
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


def _both_dealt(lanes: int) -> Iterator[int]:
    return _dealt(2 * lanes)


def _shuffled(lanes: int) -> Iterator[int]:
    return _interleaved(lanes // 2)


def _on_bytes(instruction: Instruction) -> Callable[..., Term]:
    return lambda *registers: instruction(*map(reinterpret, instruction.operands, registers))


def _halves(instruction: Instruction) -> list[Fixed]:
    """Each register of a pair result, as a move. It costs over half, as the other may be idle."""
    pair, sources = _on_bytes(instruction), len(instruction.operands)
    share = instruction.cost._replace(slots=instruction.cost.slots * 0.6)

    def half(upper: int) -> Fixed:
        def register(lanes: int) -> range:
            return range(upper * lanes // 2, (upper + 1) * lanes // 2)

        return Fixed(lambda *each: shuffle(register, pair(*each)), sources, share)

    return [half(0), half(1)]


def _moving(
    encoding: Encoding, number: Number, mask: Mask, cost: Cost, sources: int
) -> Instruction:
    def definition(*registers: Term) -> Term:
        return shuffle(mask, *registers[::-1])

    return _declare(encoding, definition, (number,) * sources, number, cost)


def _move(name: str, number: Number, mask: Mask, cost: Cost, sources: int = 2) -> Fixed:
    return Fixed(_on_bytes(_moving(hvx(name), number, mask, cost, sources)), sources, cost)


def _pair_move(name: str, number: Number, mask: Mask) -> list[Fixed]:
    """Two registers to two. A scalar says how wide the lanes are."""
    encoding = hvx(name, constants=(-number.bits // 8,))
    return _halves(_moving(encoding, number, mask, PERMUTE_AND_SHIFT, 2))


def _unpack(name: str, number: Number) -> Instruction:
    return _declare(hvx(name), widen, (number,), twice(number), PERMUTE_AND_SHIFT)


SIGN_EXTENSIONS = [_unpack("vunpackb", i8), _unpack("vunpackh", i16)]


def _byte_of_each_word(place: int) -> Fixed:
    return Fixed(lambda a: reinterpret(u32, a) >> 8 * place & 255, 1, Cost("any", 2))


MOVES = [
    *map(_byte_of_each_word, (1, 2, 3)),
    _move("vshuffeb", u8, _alternating(0), SIMPLE),
    _move("vshuffob", u8, _alternating(1), SIMPLE),
    _move("vshufeh", u16, _alternating(0), SIMPLE),
    _move("vshufoh", u16, _alternating(1), SIMPLE),
    _move("vpackeb", u8, _every_other(0), PERMUTE),
    _move("vpackob", u8, _every_other(1), PERMUTE),
    _move("vpackeh", u16, _every_other(0), PERMUTE),
    _move("vpackoh", u16, _every_other(1), PERMUTE),
    _move("vdealb", u8, _dealt, PERMUTE, sources=1),
    _move("vdealh", u16, _dealt, PERMUTE, sources=1),
    _move("vshuffb", u8, _shuffled, PERMUTE, sources=1),
    _move("vshuffh", u16, _shuffled, PERMUTE, sources=1),
    *_halves(_unpack("vunpackub", u8)),
    *_halves(_unpack("vunpackuh", u16)),
    *_pair_move("vshuffvdd", u8, _interleaved),
    *_pair_move("vdealvdd", u8, _both_dealt),
    *_pair_move("vshuffvdd", u16, _interleaved),
    *_pair_move("vdealvdd", u16, _both_dealt),
    *_pair_move("vshuffvdd", u32, _interleaved),
    *_pair_move("vdealvdd", u32, _both_dealt),
]


def _exchanged(bit: int) -> Mask:
    def exchanged(lanes: int) -> Iterator[int]:
        return (lane ^ bit for lane in range(lanes))

    return exchanged


def _network(name: str, bits: Iterable[int]) -> Instruction:
    stages = {1 << bit: _exchanged(1 << bit) for bit in bits}

    def definition(bytes: Term, controls: Term) -> Term:
        for bit, mask in stages.items():
            bytes = select(controls & bit != 0, shuffle(mask, bytes), bytes)
        return bytes

    return _declare(hvx(name), definition, (u8, u8), u8, PERMUTE)


NETWORKS = Networks(_network("vdelta", range(6, -1, -1)), _network("vrdelta", range(7)))


def _align(upper: Term, lower: Term, distance: Term) -> Term:
    start = repeat(distance, 1, lower) & (lane_count(lower) - 1)
    return permute(shuffle(joined, lower, upper), lane_numbers(lower) + start)


valign = _declare(hvx("valignb", "vv1"), _align, (u8, u8, u8), u8, PERMUTE)


def _pack(
    name: str,
    source: Number,
    result: Number,
    order: Mask,
    cost: Cost,
    version: int = 60,
    constants: tuple[int, ...] = (),
) -> Pack:
    def definition(u: Term, v: Term) -> Term:
        return saturate(result, shuffle(order, v, u))

    return Pack(
        _declare(hvx(name, "", version, constants), definition, (source, source), result, cost)
    )


def _unshifted(name: str, source: Number, result: Number, version: int = 60) -> Pack:
    """A shift by nothing, for the signs that `vsat` lacks."""
    return _pack(name, source, result, _interleaved, SHIFT, version, constants=(0,))


def _shifting(name: str, source: Number, result: Number, op: Operation, version: int = 60) -> Pack:
    """The instruction uses only as many low bits of its amount as a result's lane needs."""

    def definition(u: Term, v: Term, n: Term) -> Term:
        both = shuffle(_interleaved, v, u)
        return op(result, both, repeat(n, 1, both) & (result.bits - 1))

    encoding = hvx(name, f"vv{source.bits // 8}", version)
    instruction = _declare(encoding, definition, (source,) * 3, result, SHIFT)
    return Pack(instruction, op, range(1, result.bits))


def _rounding(name: str, source: Number, result: Number, version: int = 60) -> Pack:
    def definition(u: Term, v: Term) -> Term:
        return saturate_rounded(result, shuffle(_interleaved, v, u), result.bits)

    instruction = _declare(hvx(name, "", version), definition, (source, source), result, SHIFT)
    return Pack(instruction, saturate_rounded, range(result.bits, result.bits + 1))


PACKS = [
    _pack("vsathub", i16, u8, _interleaved, SIMPLE),
    _pack("vsatwh", i32, i16, _interleaved, SIMPLE),
    _pack("vsatuwuh", u32, u16, _interleaved, SIMPLE, 62),
    _unshifted("vasrhbsat", i16, i8, 62),
    _unshifted("vasruhubsat", u16, u8, 65),
    _unshifted("vasrwuhsat", i32, u16),
    _pack("vpackhub_sat", i16, u8, joined, PERMUTE),
    _pack("vpackhb_sat", i16, i8, joined, PERMUTE),
    _pack("vpackwh_sat", i32, i16, joined, PERMUTE),
    _pack("vpackwuh_sat", i32, u16, joined, PERMUTE),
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


def _look_up_more(found: Term, index: Term, table: Term, segment: Term) -> Term:
    return found | _look_up(index, table, segment)


LOOKUP = Segments(
    _declare(hvx("vlutvvb", "vv1"), _look_up, (u8,) * 3, u8, PERMUTE),
    _declare(hvx("vlutvvb_oracc", "vvv1"), _look_up_more, (u8,) * 4, u8, PERMUTE_AND_SHIFT),
    entries=32,
    order=tuple(_shuffled(128)),
)

"""Routes any bytes of one register through butterfly networks.

A network has a stage for each bit of a place. At each, a place keeps its byte or takes that of the
place that differs in this bit, as the same bit of its control byte says. The *falling* network has
the stage for the highest bit first, and the *rising* one has it last.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Pass(NamedTuple):
    is_falling: bool
    controls: list[int]


def _bits(size: int) -> list[int]:
    return [1 << bit for bit in range(size.bit_length() - 1)]


def _in_one(wanted: Sequence[int], is_falling: bool) -> Pass | None:
    """Each byte has one path, which this follows back from its place."""
    controls, held = [0] * len(wanted), {i: byte for i, byte in enumerate(wanted) if byte >= 0}
    for bit in _bits(len(wanted))[:: 1 if is_falling else -1]:
        earlier: dict[int, int] = {}
        for place, byte in held.items():
            crossing = (place ^ byte) & bit
            controls[place] |= crossing
            if earlier.setdefault(place ^ crossing, byte) != byte:
                return None
        held = earlier
    return Pass(is_falling, controls)


def _middle(wanted: Sequence[int]) -> dict[int, int]:
    """Where each byte of a permutation may stand between a falling network and a rising one.

    This is the looping algorithm for a Beneš network. Each bit is chosen so that two bytes differ
    in it if they would otherwise meet, on the way in or on the way out.
    """
    ends = {byte: place for place, byte in enumerate(wanted) if byte >= 0}
    middle = dict.fromkeys(ends, 0)
    for bit in _bits(len(wanted))[::-1]:
        meetings: dict[tuple[int, int], list[int]] = {}
        keys = {b: [*enumerate(middle[b] | at % bit for at in (b, end))] for b, end in ends.items()}
        for byte, own in keys.items():
            for key in own:
                meetings.setdefault(key, []).append(byte)
        sides: dict[int, int] = {}
        for first in ends:
            pending = [(first, 0)]
            while pending:
                byte, side = pending.pop()
                if byte not in sides:
                    sides[byte] = side
                    pending += [
                        (other, side ^ bit) for key in keys[byte] for other in meetings[key]
                    ]
        middle = {byte: place | sides[byte] for byte, place in middle.items()}
    return middle


def route(wanted: Sequence[int]) -> list[Pass]:
    """At most four passes that bring byte `wanted[i]` to place i. A negative one may be any."""
    size = len(wanted)
    if all(byte < 0 or byte == place for place, byte in enumerate(wanted)):
        return []
    if single := _in_one(wanted, True) or _in_one(wanted, False):
        return [single]

    def padded(bytes: Sequence[int]) -> list[int]:
        return [*bytes, *[-1] * (size - len(bytes))]

    copies = sorted(byte for byte in wanted if byte >= 0)
    distinct = sorted(set(copies))
    if len(distinct) == len(copies):
        middle = _middle(wanted)
        inward = {place: byte for byte, place in middle.items()}
        first = [inward.get(place, -1) for place in range(size)]
        return route(first) + route([middle.get(byte, -1) for byte in wanted])

    # Packing the bytes in order takes one pass, and so does copying them in order.
    copying = route(padded(copies)) if _in_one(padded(copies), True) else None
    if copying is None:
        ranks = {byte: rank for rank, byte in enumerate(distinct)}
        copying = route(padded(distinct)) + route(padded([ranks[byte] for byte in copies]))
    places = sorted((place for place in range(size) if wanted[place] >= 0), key=wanted.__getitem__)
    origins = {place: origin for origin, place in enumerate(places)}
    return copying + route([origins.get(place, -1) for place in range(size)])

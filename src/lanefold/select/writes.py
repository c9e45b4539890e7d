"""Selects the stores of a step: whole registers, their blocks, or interleaved channels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lanefold.ir.graph import Node
from lanefold.ir.types import Type
from lanefold.select.gather import ANY_BYTE, BYTE, Byte, Line
from lanefold.select.step import Output, Window, Write
from lanefold.select.values import Values


def select_writes(values: Values, line: Line, outputs: Sequence[Output]) -> list[Write]:
    """The outputs of one row fill it without gaps."""
    stream, row = line
    found: dict[int, Byte] = {}
    for cell, value, _ in outputs:
        for byte, plane in enumerate(values.planes(value, stream.size)):
            first, step = cell.column * stream.size + byte, stream.pitch
            found.update(zip(range(first, first + step * len(plane), step), plane, strict=True))
    start = min(found)
    wanted = [found[start + i] for i in range(len(found))]
    machine, paid = values.machine, values.gatherer.paid
    size = min(stream.size, machine.size) if machine.target.takes_elements else machine.size
    options = [
        [*_interleaving(values, wanted, *each)] for each in values.gatherer.structures(stream)
    ]
    options += [[*_whole_writes(values, wanted, size)], *_block_writes(values, wanted)]

    def cycles(option: list[tuple[int, Node]]) -> float:
        slots = machine.usage([register for _, register in option], paid)
        slots["store"] += len(option)
        return machine.cycles(slots)

    best = min(options, key=cycles)
    return [Write(Window(stream, row, start + at), register) for at, register in best]


def _whole_writes(values: Values, wanted: list[Byte], size: int) -> Iterator[tuple[int, Node]]:
    machine, spare = values.machine, [ANY_BYTE] * (values.machine.size - size)
    for at in range(0, len(wanted), size):
        register = values.gatherer.gather(wanted[at : at + size] + spare, BYTE)
        yield at, machine.low(register, size)


def _interleaving(
    values: Values, wanted: list[Byte], ways: int, unit: int
) -> Iterator[tuple[int, Node]]:
    """Stores that take a register for each channel."""
    size, gather = ways * values.machine.size, values.gatherer.gather
    for at in range(0, len(wanted), size):
        lanes = [wanted[start : start + unit] for start in range(at, at + size, unit)]
        channels = ([byte for lane in lanes[way::ways] for byte in lane] for way in range(ways))
        yield at, values.machine.interleaved([gather(each, Type(8 * unit)) for each in channels])


def _block_writes(values: Values, wanted: list[Byte]) -> Iterator[list[tuple[int, Node]]]:
    """Where bytes leave their block only at a cost, each block can be stored by itself."""
    machine = values.machine
    size, block = machine.size, machine.target.block
    count, blocks = len(wanted) // size, size // block
    if count == 1 or not machine.target.moves_bytes_in_blocks:
        return
    writes = []
    for register in range(count):
        starts = [(number * count + register) * block for number in range(blocks)]
        bytes = [byte for start in starts for byte in wanted[start : start + block]]
        whole = values.gatherer.gather(bytes, BYTE)
        writes += [(start, machine.part(whole, i * block, block)) for i, start in enumerate(starts)]
    yield sorted(writes, key=lambda write: write[0])

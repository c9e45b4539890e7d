"""Selects a table lookup: by permutes where the table fits in registers, else through memory."""

from __future__ import annotations

from typing import NamedTuple

from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.ops import Table
from lanefold.ir.types import Type
from lanefold.rewrite.fold import fold
from lanefold.rewrite.sums import WIDTHS, resized
from lanefold.select.costs import is_in_registers
from lanefold.select.gather import BYTE
from lanefold.select.machine import Machine
from lanefold.select.moves import apply_permute
from lanefold.select.stages import at_row
from lanefold.select.values import Values, Vector


class TablePart(NamedTuple):
    """The attribute of a load: byte `plane` of a run-time table's entries, from `start` on.
    Past the table's end it holds anything."""

    table: Table
    plane: int
    start: int

    def __str__(self) -> str:
        return f"{self.table}.byte{self.plane}+{self.start}"


def select_lookup(node: Node, values: Values) -> Vector:
    machine = values.machine
    if not is_in_registers(node, machine.target):
        return _through_memory(node, values)
    index = values.vector(resized(Atom(node.args[0], False), 8))
    planes, permute = [], machine.target.lookup
    look_up = _by_segments if not permute else _extended if permute.keeping else _permuted
    for plane in range(node.type.bytes):
        found = [look_up(node, plane, each, machine) for each in index.registers]
        planes += values.planes_of(Vector(found, index.lanes), 1)
    lanes = index.lanes if node.type.bytes == 1 else values.lanes_for(node.type.bytes)
    return Vector(values.gathered(planes, lanes, node.type), lanes)


def _table_register(lookup: Node, plane: int, start: int, size: int, machine: Machine) -> Node:
    """`size` entries, repeated to fill a register."""
    table: Table = lookup.attr
    repeats = machine.size // size
    if table.entries is not None:
        entries = table.entries[plane :: lookup.type.bytes][start : start + size]
        return machine.const(BYTE, [*entries.ljust(size, b"\0")] * repeats)
    part = machine.graph.node(ops.LOAD, Type(8, size), (), TablePart(table, plane, start))
    return machine.graph.shuffle([part], [*range(size)] * repeats) if repeats > 1 else part


def _by_segments(lookup: Node, plane: int, index: Node, machine: Machine) -> Node:
    """Each segment of the table gives its entries, and zeros for the other indices."""
    segments, found = machine.target.segments, None
    assert segments
    for number, first in enumerate(range(0, lookup.attr.length, segments.entries)):
        part = _table_register(lookup, plane, first - first % machine.size, machine.size, machine)
        table = fold(machine.graph.shuffle([part], segments.order), Facts())
        operands = index, table, machine.const(BYTE, number)
        found = (
            machine.execute(segments.adding, found, *operands)
            if found
            else machine.execute(segments.instruction, *operands)
        )
    assert found
    return found


def _extended(lookup: Node, plane: int, index: Node, machine: Machine) -> Node:
    """Each part of the table replaces what was found, where the index falls into it."""
    ((index,), row), target, size = machine.lifted([index]), machine.target, machine.size
    first, found = 0, None
    while first < lookup.attr.length:
        permute = target.lookup_for(lookup.attr.length - first)
        assert permute.keeping
        starts = range(first, first + target.entries(permute), size)
        tables = [_table_register(lookup, plane, start, size, machine) for start in starts]
        if found:
            own = machine.graph.apply(ops.SUB, index, machine.const(BYTE, first))
            found = permute.keeping.node(found, *tables, own)
        else:
            found = apply_permute(permute, index, *tables)
        first = starts.stop
    assert found
    return at_row(found, row)


def _permuted(lookup: Node, plane: int, index: Node, machine: Machine) -> Node:
    """Looks up in each part of the table, and lets the index's upper bits choose among them."""
    ((index,), row), permute = machine.lifted([index]), machine.target.lookup
    assert permute
    graph, size = machine.graph, permute.block or machine.size
    entries = machine.target.entries(permute)
    low = index
    if permute.zero is not None and lookup.attr.length > permute.zero:
        low = graph.apply(ops.AND, index, machine.const(BYTE, entries - 1))
    found = []
    for first in range(0, lookup.attr.length, entries):
        starts = range(first, first + entries, size)
        tables = [_table_register(lookup, plane, start, size, machine) for start in starts]
        found.append(apply_permute(permute, low, *tables))
    bit = entries.bit_length() - 1
    while len(found) > 1:
        # A shift of wider lanes brings the bit to the top of each byte just as well.
        pairs = machine.cast(index, Type(16))
        top = graph.apply(ops.SHL, pairs, machine.const(Type(16), 7 - bit)) if bit < 7 else index
        is_set = graph.apply(ops.SLT, machine.cast(top, BYTE), machine.const(BYTE, 0))
        both = zip(found[::2], found[1::2], strict=False)
        chosen = [graph.apply(ops.SELECT, is_set, upper, lower) for lower, upper in both]
        found, bit = chosen + found[2 * len(chosen) :], bit + 1
    return at_row(found[0], row)


def _one_by_one(node: Node, values: Values) -> Vector:
    """Each entry is loaded into a register of its own."""
    machine, size = values.machine, node.type.bytes
    index = values.vector(resized(Atom(node.args[0], False), machine.word.bits))
    found = [machine.node(ops.LOOKUP, node.type, [each], node.attr) for each in index.registers]
    if size >= machine.size:
        return Vector(found, index.lanes)
    whole = [machine.extended(each) for each in found]
    planes, lanes = values.planes_of(Vector(whole, index.lanes), size), values.lanes_for(size)
    return Vector(values.gathered(planes, lanes, node.type), lanes)


def _through_memory(node: Node, values: Values) -> Vector:
    machine = values.machine
    if machine.target.packing:
        return _one_by_one(node, values)
    least = next(width for width in WIDTHS if node.attr.length <= 1 << width)
    index = values.vector(resized(Atom(node.args[0], False), max(least, node.type.bits)))
    count = len(index.registers) * machine.size // (values.positions * node.type.bytes)
    registers, lanes = [], []
    for first in range(0, len(index.registers), count):
        joined = machine.concatenate(index.registers[first : first + count])
        registers.append(machine.node(ops.LOOKUP, machine.vector(node.type), [joined], node.attr))
        lanes.append(sum(index.lanes[first : first + count], ()))
    return Vector(registers, tuple(lanes))

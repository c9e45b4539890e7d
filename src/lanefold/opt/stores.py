"""Storing a loaded vector back with one lane changed is storing that lane."""

from __future__ import annotations

from collections.abc import Sequence

from lanefold.ir.graph import Graph
from lanefold.llvm.meaning import node_type
from lanefold.llvm.syntax import Instruction
from lanefold.llvm.tokens import Operand
from lanefold.opt.lines import Lines, alignment_at
from lanefold.opt.values import FunctionValues, is_simple
from lanefold.opt.view import modelled_type
from lanefold.vector.loads import is_addressable, safe_index


def store_single_lanes(
    instructions: Sequence[Instruction], values: FunctionValues
) -> tuple[list[Instruction], int]:
    """The new instructions, and how many stores changed. It keeps the counts of uses true."""
    if all(each.opcode != "insertelement" for each in instructions):
        return list(instructions), 0
    current: set[str | None] = set()  # The loads whose memory has not changed since.
    result: list[Instruction] = []
    dropped: set[str | None] = set()
    here: set[str | None] = set()
    limits: dict[Operand, int] = {}
    for instruction in instructions:
        insert = (
            _insertion_into_load(instruction, values, current)
            if instruction.opcode == "store"
            else None
        )
        if insert and insert.name in here:
            lines = _single_store(instruction, insert, values, limits)
            values.uses.subtract([*instruction.uses, *insert.uses])
            values.uses.update(name for line in lines for name in line.uses)
            dropped.add(insert.name)
            result += lines
        else:
            result.append(instruction)
        here.add(instruction.name)
        limits |= values.assumed_limit(instruction)
        if instruction.opcode == "load" and is_simple(instruction):
            current.add(instruction.name)
        elif current and values.may_write(instruction):
            current.clear()
    return [each for each in result if each.name not in dropped], len(dropped)


def _insertion_into_load(
    store: Instruction, values: FunctionValues, current: set[str | None]
) -> Instruction | None:
    insert = values.definitions.get(next(iter(store.uses), ""))
    if not insert or insert.opcode != "insertelement" or not is_simple(store):
        return None
    (stored, pointer), (vector, _, index) = store.parts.operands, insert.parts.operands
    type = modelled_type(vector.type)
    if stored.text != insert.name or values.uses[stored.text] > 1 or vector.text not in current:
        return None
    is_same_place = values.definitions[vector.text].parts.operands[0] == pointer
    is_known = index.text[0] == "%" or index.text.isdigit()
    return insert if is_same_place and is_known and type and is_addressable(type) else None


def _single_store(
    store: Instruction, insert: Instruction, values: FunctionValues, limits: dict[Operand, int]
) -> list[Instruction]:
    pointer, (vector, scalar, index) = store.parts.operands[1], insert.parts.operands
    type, index_type = node_type(vector.type), node_type(index.type)
    assert type and index_type
    lines, offset = Lines(values), type.bytes
    lines.stem, lines.metadata = insert.name, store.debug_location
    # A lane past the end makes the whole vector poison, which any store refines.
    if index.text.isdigit():
        lane = str(min(int(index.text), type.lanes - 1))
        offset *= int(lane)
    else:
        variable = Graph().variable(index_type, index.text)
        lines.values[variable] = index.text
        # A mask is at most one instruction, and without it `check` cannot prove the store in time.
        limit = None if type.lanes.bit_count() == 1 else limits.get(index)
        lane = lines.value(safe_index(variable, type.lanes, limit))
    address = lines.emit(f"getelementptr inbounds {scalar.type}, {pointer}, i64 {lane}")
    alignment = alignment_at(store.parts.alignment, offset)
    lines.do(f"store {scalar}, {Operand(pointer.type, address)}, align {alignment}")
    return lines.instructions

"""Writes a rewritten graph back into its block.

What did not change keeps its text and its place. A changed value keeps its name and place where it
can; other new nodes go just before the value that needs them, and a new load where the old one was.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Node, swapped, walk
from lanefold.llvm.spelling import spell, spell_type
from lanefold.llvm.syntax import Instruction
from lanefold.opt.lines import Lines, alignment_at
from lanefold.opt.view import View, is_less_defined
from lanefold.vector.lanes import inserted


def _spelled_operands(node: Node) -> Sequence[Node]:
    """An insertion and a choice by one condition each take a scalar, and not its shuffle."""
    if insertion := inserted(node):
        return insertion[:2]
    if node.op is ops.SELECT and _is_splat(node.args[0]):
        return (node.args[0].args[0], *node.args[1:])
    return node.args


def _is_splat(node: Node) -> bool:
    return node.op is ops.SHUFFLE and node.args[0].type.lanes == 1 and set(node.attr) == {0}


def _successors(old: Sequence[Node], new: Sequence[Node], kept: set[Node]) -> dict[Node, Node]:
    """What each old node has become, as far as both graphs have the same shape."""
    found: dict[Node, Node] = {}
    pending = list(zip(old, new, strict=True))
    while pending:
        before, after = pending.pop()
        if before in found or before in kept or before.type != after.type:
            continue
        found[before] = after
        if before.op is after.op and len(before.args) == len(after.args):
            orders = (after.args, swapped(after.args)) if before.op.commutative else (after.args,)
            pairs = (list(zip(before.args, order, strict=True)) for order in orders)
            pending += max(pairs, key=lambda each: sum((a is b) + (a.op is b.op) for a, b in each))
    return found


class Rewriter:
    """`instructions` is the new block. `aliases` has the operand that stands for each name that
    is still used but no longer defined, and `lost` the names that no longer mean what they did."""

    def __init__(self, view: View, roots: Mapping[str, Node]) -> None:
        self.view, self.lines = view, Lines(view.values)
        self.aliases: dict[str, str] = {}
        self.lost: list[str] = []
        live = list(walk(roots.values(), children=_spelled_operands))
        self._kept = {node for node in live if node in view.positions}
        self._successors = _successors(list(view.roots.values()), list(roots.values()), self._kept)
        self._under_changes = set(
            walk(new for name, new in roots.items() if new is not view.roots[name])
        )
        self._earliest: dict[Node, float] = {}
        self._swapped: set[Node] = set()
        loads: dict[int, list[Node]] = defaultdict(list)
        for node in live:
            self._earliest[node] = self._first_place(node)
            if node.op is ops.LOAD and node not in self._kept:
                loads[int(self._earliest[node])].append(node)

        for position, instruction in enumerate(view.instructions):
            old, name = view.nodes.get(position), instruction.name or ""
            self.lines.stem, self.lines.metadata = name, instruction.debug_location
            if old is None:
                self.lines.instructions.append(instruction)
            elif old in self._kept and roots.get(name, old) is old:
                self._keep(instruction, old)
            elif name in roots:
                self._define(instruction, roots[name])
            else:
                if (new := self._successors.get(old)) and self._is_due(new, position):
                    self._define(instruction, new)
                self.lost.append(name)
            for load in loads[position]:
                self._value(load)
        self.instructions = self.lines.instructions

    def _is_due(self, node: Node, position: int) -> bool:
        is_waiting = node not in self._kept and node not in self.lines.values
        return is_waiting and self._earliest.get(node, math.inf) <= position

    def _first_place(self, node: Node) -> float:
        """After which position a node can be computed. A new division may trap, so it waits for
        the value that needs it."""
        if node in self.view.positions:
            return self.view.positions[node]
        if node.op is ops.LOAD:
            load = node.attr.load
            indices = (self.view.positions.get(each, -1) for each in walk(node.args))
            return int(max([load.position, *indices]))
        if node.op in ops.DIVISIONS:
            return math.inf
        return max((self._earliest[arg] for arg in _spelled_operands(node)), default=-1)

    def _keep(self, instruction: Instruction, node: Node) -> None:
        """A rewrite may have counted on the node where the text is less defined than it."""
        operands = (self.view.named[name] for name in instruction.uses if name in self.view.named)
        is_looser = node in self._under_changes and is_less_defined(instruction)
        if is_looser or not self._kept.issuperset(operands):
            self._define(instruction, node)
        else:
            self.lines.instructions.append(instruction)
            self.lines.values.setdefault(node, instruction.name or "")

    def _define(self, instruction: Instruction, node: Node) -> None:
        """Gives a node the name of an instruction, and its order of commutative operands."""
        name, count = instruction.name or "", len(self.lines.instructions)
        if node.op.commutative and (first := self.view.operand(instruction.parts.operands[0])):
            self._swapped |= {node} if self._successors.get(first, first) is node.args[1] else set()
        operand = self._value(node)
        if len(self.lines.instructions) > count and self.lines.instructions[-1].name == operand:
            self.lines.name_last_after(instruction)
            self.lines.values[node] = name
        else:
            self.aliases[name] = operand

    def _value(self, root: Node) -> str:
        values = self.lines.values
        for node in walk([root], values, _spelled_operands):
            values[node] = self._spell(node, [values[arg] for arg in _spelled_operands(node)])
        return values[root]

    def _spell(self, node: Node, operands: list[str]) -> str:
        lines, type = self.lines, spell_type(node.type)
        if node.op is ops.VARIABLE:
            return str(node.attr)
        if node.op is ops.LOAD:
            return self._load(node, operands)
        if insertion := inserted(node):
            scalar = f"{spell_type(node.type.element)} {operands[1]}"
            return lines.emit(f"insertelement {type} {operands[0]}, {scalar}, i64 {insertion[2]}")
        if node in self._swapped:
            operands[:2] = operands[1::-1]
        return spell(lines, node.with_args(_spelled_operands(node)), operands)

    def _load(self, node: Node, indices: Sequence[str]) -> str:
        lines, type, (load, offset) = self.lines, spell_type(node.type), node.attr
        pointer = self.view.instructions[load.position].parts.operands[0]
        address, alignment = pointer.text, alignment_at(load.alignment, offset)
        if offset:
            address = lines.emit(f"getelementptr i8, {pointer}, i64 {offset}")
        for index in indices:
            address = lines.emit(f"getelementptr {type}, {pointer.type} {address}, i64 {index}")
            alignment = alignment_at(alignment, node.type.bytes)
        return lines.emit(f"load {type}, {pointer.type} {address}, align {alignment}")

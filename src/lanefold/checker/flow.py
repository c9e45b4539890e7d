"""Runs a whole function that has no loops, along all its paths at once."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from lanefold.checker.execution import Execution, is_debug
from lanefold.checker.memory import Memory
from lanefold.checker.values import Value, choose
from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.llvm.meaning import flags_of
from lanefold.llvm.syntax import Block, Instruction
from lanefold.llvm.tokens import NAME

_TRAPS = ("@llvm.trap", "@llvm.ubsantrap")


class Edge(NamedTuple):
    """A way into a block, or out of the function with a `value`."""

    path: Node
    memory: Memory
    origin: str
    value: Value


class Flow:
    """`exit` is how the function returns, and `traps` is when it traps instead."""

    def __init__(self, execution: Execution) -> None:
        self._execution, self._state, self._f = execution, execution.state, execution.f
        self._edges: dict[str, list[Edge]] = defaultdict(list)
        self.returns: list[Edge] = []
        self.traps = self._f.false

    def run(self) -> Edge:
        state, blocks = self._state, self._state.function.blocks
        self._edges[blocks[0].label].append(Edge(self._f.true, state.memory, "", []))
        for block in _in_order(blocks):
            if edges := self._edges[block.label]:
                state.path, state.memory, _, _ = self._joined(edges)
                self._block(block, edges)
        nothing = state.values.filled(state.function.signature.returns, self._f.poison)
        return self._joined(self.returns or [Edge(self._f.false, state.memory, "", nothing)])

    def _joined(self, edges: Sequence[Edge]) -> Edge:
        f, (_, memory, _, value) = self._f, edges[-1]
        for edge in reversed(edges[:-1]):
            planes = zip(edge.memory, memory, strict=True)
            memory = Memory(*(a if a is b else f.select(edge.path, a, b) for a, b in planes))
            value = [choose(f, edge.path, a, b) for a, b in zip(edge.value, value, strict=True)]
        return Edge(f.any(edge.path for edge in edges), memory, "", value)

    def _block(self, block: Block, edges: Sequence[Edge]) -> None:
        execution, state, f = self._execution, self._state, self._f
        for instruction in block.instructions:
            state.begin(f"`{instruction!r}`")
            if instruction.opcode == "phi":
                execution.named[instruction.name or ""] = self._phi(instruction, edges)
            elif instruction.opcode == "unreachable":
                state.forbid(f.true, "arriving")
            elif instruction.opcode in ("br", "switch"):
                self._branch(instruction, block.label)
            elif instruction.opcode == "ret":
                operands = [each for each in instruction.parts.operands if each.text]
                value = execution.value(operands[0]) if operands else []
                self.returns.append(Edge(state.path, state.memory, block.label, value))
            elif instruction.opcode == "call" and instruction.parts.callee in _TRAPS:
                if "willreturn" in state.function.module.attributes(instruction.text):
                    state.forbid(f.true, "a trap despite `willreturn`")
                self.traps = f.any([self.traps, state.path])
                return
            elif not is_debug(instruction):
                execution.run(instruction)

    def _phi(self, phi: Instruction, edges: Sequence[Edge]) -> Value:
        execution, (words, _, operands, _, _) = self._execution, phi.parts
        incoming = {
            label.text: each for each, label in zip(operands[::2], operands[1::2], strict=True)
        }
        ways = [edge._replace(value=execution.value(incoming[edge.origin])) for edge in edges]
        return [
            execution.operations.with_freedoms(s, flags_of(words)) for s in self._joined(ways).value
        ]

    def _branch(self, instruction: Instruction, origin: str) -> None:
        f, state, operands = self._f, self._state, instruction.parts.operands
        ways = [(f.true, operands[0])]
        if len(operands) > 1:
            tested = state.defined(self._execution.value(operands[0])[0].bits, "condition")
            ways = [(tested, operands[1]), (f.negate(tested), operands[-1])]
            if instruction.opcode == "switch":
                cases = (self._execution.value(each)[0].bits for each in operands[2::2])
                hits = [f.apply(ops.EQ, tested, case) for case in cases]
                ways = [
                    *zip(hits, operands[3::2], strict=True),
                    (f.negate(f.any(hits)), operands[1]),
                ]
        for condition, label in ways:
            if condition is not f.false:
                edge = Edge(f.all([state.path, condition]), state.memory, origin, [])
                self._edges[label.text].append(edge)


def _in_order(blocks: Sequence[Block]) -> list[Block]:
    """Those that can be reached, each after all that lead to it."""
    by_label, reached = {block.label: block for block in blocks}, [blocks[0].label]
    before: dict[str, list[str]] = {blocks[0].label: []}
    for label in reached:
        for successor in re.findall(rf"label (%{NAME})", by_label[label].instructions[-1].text):
            if successor not in before:
                reached.append(successor)
            before.setdefault(successor, []).append(label)
    try:
        return [by_label[label] for label in TopologicalSorter(before).static_order()]
    except CycleError:
        raise UnsupportedError("it has a loop") from None

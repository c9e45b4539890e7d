"""What a whole function says of the values around a block of a GPU's code."""

from __future__ import annotations

import functools
import re
from collections import defaultdict

from lanefold.analysis.facts import Facts
from lanefold.analysis.ranges import Range, tighter, union
from lanefold.ir.graph import Graph, Node
from lanefold.ir.types import Type
from lanefold.llvm.meaning import constant_lanes, meaning
from lanefold.llvm.syntax import Instruction
from lanefold.llvm.tokens import Operand
from lanefold.opt.values import FunctionValues, is_debug
from lanefold.opt.view import PURE, modelled_type
from lanefold.words.selection import Demand
from lanefold.words.table import FLUSHES, KEEPS_DENORMALS, Sources

_MOST_STEPS = 6
_RANGE = re.compile(r"range\(i\d+ (-?\d+), (-?\d+)\)")
_RANGE_NODE = re.compile(r"!\{i\d+ (-?\d+), i\d+ (-?\d+)\}")
_ATOMIC = ("atomicrmw", "cmpxchg", "invoke", "callbr", "va_arg")
_MODES = {"ieee": KEEPS_DENORMALS, "preserve-sign": FLUSHES}


def _numbers(operand: Operand, type: Type) -> list[int]:
    """The lanes of a constant, if all are defined."""
    lanes = (operand.text[0] != "%" and constant_lanes(operand.text, type)) or []
    numbers = [each for each in lanes if isinstance(each, int)]
    return numbers if len(numbers) == len(lanes) else []


class Surroundings:
    def __init__(self, values: FunctionValues, sources: Sources) -> None:
        self._values, self._function, self._sources = values, values.function, sources
        self._users: dict[str, list[Instruction]] = defaultdict(list)
        for instruction in self._function.instructions:
            for name in () if is_debug(instruction) else instruction.uses:
                self._users[name].append(instruction)
        self._ranges: dict[tuple[str, int], Range] = {}

    @functools.cached_property
    def modes(self) -> frozenset[str]:
        """The mode of each float type, if its inputs and results have the same."""
        attributes, found = self._function.attributes, set()
        for bits in () if "strictfp" in attributes else FLUSHES:
            mode = attributes.get("denormal-fp-math", "ieee")
            mode = attributes.get("denormal-fp-math-f32", mode) if bits == 32 else mode
            first, *second = mode.split(",")
            found |= {_MODES[first][bits]} if first in _MODES and {first} >= {*second} else set()
        return frozenset(found)

    @functools.cached_property
    def divergent(self) -> set[str]:
        """The values that may differ between work-items. Only costs depend on it, so it simply
        takes every phi after a divergent branch for one."""
        signature = self._function.signature
        is_kernel = any(word in self._sources.kernels for word in signature.words)
        pending = [
            p.text for p in signature.parameters if not (is_kernel or "inreg" in p.attributes)
        ]
        pending += [n for n, each in self._values.definitions.items() if self._is_source(each)]
        blocks = {block.label: block for block in self._function.blocks}
        found: set[str] = set()
        while pending:
            name = pending.pop()
            if name in found:
                continue
            found.add(name)
            if block := blocks.get(name):
                pending += [each.name or "" for each in block.instructions if each.opcode == "phi"]
                pending += [each for each in block.instructions[-1].uses if each in blocks]
                continue
            for user in self._users[name]:
                if user.opcode in ("br", "switch"):
                    pending += [each for each in user.uses if each in blocks]
                elif user.name and not self._is_uniform(user):
                    pending.append(user.name)
        return found - blocks.keys()

    def _is_uniform(self, each: Instruction) -> bool:
        return each.opcode == "call" and bool(re.match(self._sources.uniform, each.parts.callee))

    def _is_source(self, each: Instruction) -> bool:
        if each.opcode == "load":
            return each.parts.operands[0].type.size in self._sources.private
        if each.opcode == "call":
            return not (self._is_uniform(each) or re.match(self._sources.plain, each.parts.callee))
        return each.opcode in _ATOMIC

    def demand(self, name: str, inside: set[str]) -> Demand:
        """Where the instructions that are not `inside` a graph want one of its values."""
        users = (user for user in self._users[name] if user.name not in inside)
        return max((self._demand_of(user) for user in users), default=Demand.EITHER)

    def _demand_of(self, user: Instruction) -> Demand:
        if user.opcode == "store":
            return Demand.VECTOR
        return (
            Demand.EITHER if user.opcode == "ret" or user.name in self.divergent else Demand.SCALAR
        )

    def range(self, operand: Operand, steps: int = _MOST_STEPS) -> Range:
        """Of an integer, from its promises and from how any block makes it."""
        key = operand.text, steps
        if operand.text[0] != "%" or key not in self._ranges:
            self._ranges[key] = self._range(operand, steps)
        return self._ranges[key]

    def _range(self, operand: Operand, steps: int) -> Range:
        type, name = modelled_type(operand.type), operand.text
        assert type
        if numbers := _numbers(operand, type):
            return union(Range.of(each, each, type.bits) for each in numbers)
        found, made = Range.full(type.bits), self._values.definitions.get(name)
        if made and steps and made.opcode == "phi":
            found = union(self.range(each, steps - 1) for each in made.parts.operands[::2])
        elif made and steps and made.opcode in PURE:
            found = self._computed(made, steps) or found
        if promise := self._promise(name, made):
            low, end = map(int, promise.groups())
            found = tighter(
                found, Range.of(low, low + (end - 1 - low) % (1 << type.bits), type.bits)
            )
        return found

    def _promise(self, name: str, made: Instruction | None) -> re.Match[str] | None:
        if made and (node := re.search(r"!range (!\d+)", made.metadata)):
            return _RANGE_NODE.fullmatch(self._function.module.definitions[node[1]])
        parameter = self._values.parameters.get(name)
        words = parameter.attributes if parameter else made.parts.words if made else ()
        return _RANGE.search(" ".join(words))

    def _computed(self, made: Instruction, steps: int) -> Range | None:
        graph, given = Graph(), dict[Node, Range]()

        def value(operand: Operand) -> Node | None:
            if not (type := modelled_type(operand.type)) or type.is_float:
                return None
            if numbers := _numbers(operand, type):
                return graph.const(type, numbers)
            node = graph.variable(type, operand.text)
            given[node] = self.range(operand, steps - 1)
            return node

        node = meaning(made.opcode, made.parts, value)
        return Facts(stable=False, given=given).range(node) if node else None

"""Checks each block that `opt` rewrote by itself, so loops and calls around it do not matter.

What comes from other blocks is an input. An instruction that is not modelled must be there on both
sides, with operands and a memory that refine the source's. Then its result is an input too.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from lanefold.checker import attributes, memory
from lanefold.checker.decide import TIME_LIMIT, Comparison
from lanefold.checker.execution import Execution, is_debug
from lanefold.checker.formulas import Unknown
from lanefold.checker.objects import Objects
from lanefold.checker.result import Result
from lanefold.checker.state import Context, State
from lanefold.checker.values import Value
from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.types import Type
from lanefold.llvm.layout import Layout
from lanefold.llvm.region import Region
from lanefold.llvm.spelling import spell_type
from lanefold.llvm.syntax import LOCAL_OR_STRING, Function, Instruction
from lanefold.llvm.tokens import NAME, Cursor, Operand, Ty
from lanefold.proof.refinement import Verdict

# Of the instructions that may not be modelled, these can change memory or never return.
_WITH_EFFECTS = frozenset(
    ["call", "invoke", "callbr", "load", "store", "atomicrmw", "cmpxchg", "fence", "va_arg"]
)
_MOST_STEPS_BACK = 32
_INACCESSIBLE = re.compile(r"inaccessiblemem: \w+")
_VALUE = rf"(%{NAME}|splat \([^)]*\)|<[^>]*>|[-+.\w]+)"


def check_regions(regions: Iterable[Region], time_limit: float = TIME_LIMIT) -> list[Result]:
    """`time_limit` is in seconds for each block."""
    results = []
    for region in regions:
        name = f"{region.function.name}, block {region.label}"
        try:
            results.append(_compare(region).decide(name, time_limit))
        except UnsupportedError as error:
            results.append(Result(name, Verdict.UNSUPPORTED, str(error)))
    return results


@lru_cache(maxsize=1)
def _definitions(function: Function) -> dict[str, Instruction]:
    return {each.name: each for each in function.instructions if each.name}


class _Outside(Execution):
    """The values that both sides are given, with all that is sure of them as facts."""

    def __init__(self, context: Context, region: Region) -> None:
        state = State(context, region.function, Layout(region.function.module))
        super().__init__(state, Objects(state, in_region=True))
        self.inputs: dict[str, tuple[Ty, Value]] = {}
        self._parameters = {each.text: each for each in region.function.signature.parameters}
        self._own = {each.name for each in region.before}
        self._ranges, self._depth = region.ranges, 0

    def outer(self, operand: Operand) -> Value:
        name, state = operand.text, self.state
        made = _definitions(state.function).get(name)
        if made and name not in self._own and made.opcode in ("alloca", "getelementptr"):
            self._follow(made)
        if name not in self.named:
            self.named[name] = self._input(operand, made)
        state.context.facts |= dict.fromkeys(state.undefined)
        return self.named[name]

    def _follow(self, made: Instruction) -> None:
        """An address has the same value wherever it is computed."""
        is_static = (
            made.opcode != "alloca"
            or not made.parts.operands
            or not made.parts.operands[0].text.startswith("%")
        )
        self._depth += 1
        try:
            if is_static and self._depth < _MOST_STEPS_BACK:
                self.run(made)
        except UnsupportedError:
            pass
        self._depth -= 1

    def _input(self, operand: Operand, made: Instruction | None) -> Value:
        type, name, _ = operand
        promised = attributes.named(
            self._parameters[name].attributes if name in self._parameters else ()
        )
        if made and made.opcode == "call":
            promised = attributes.named(made.parts.words)
        elif made:
            promised = attributes.from_metadata(
                made.metadata, self.state.function.module.definitions
            )
        is_defined = attributes.is_noundef(promised) or bool(made and made.opcode == "freeze")
        value = self.values.unknown(type, name, is_defined=is_defined)
        self.inputs[name] = type, value
        if "dereferenceable" in promised and value[0].object:
            self.state.lasting.add(value[0].object)
        if name in self._ranges:
            value = attributes.constrain(self.state, type, value, {"range": self._ranges[name]})
        # What a load or a call promises holds only once it has run.
        if name in self._own:
            return value
        return attributes.constrain(self.state, type, value, promised)


class _Side(Execution):
    def __init__(self, outside: _Outside) -> None:
        state = State(outside.state.context, outside.state.function, outside.state.layout)
        super().__init__(state, Objects(state, in_region=True))
        self._outside, state.lasting = outside, outside.state.lasting

    def outer(self, operand: Operand) -> Value:
        return self._outside.value(operand)

    def unmodelled(self, instructions: Sequence[Instruction]) -> Iterator[Instruction]:
        """Runs the others, as far as the next of these."""
        for instruction in instructions:
            if not is_debug(instruction) and instruction.opcode != "phi":
                try:
                    self.run(instruction)
                except UnsupportedError:
                    yield instruction


def _compare(region: Region) -> Comparison:
    context = Context()
    f, outside = context.f, _Outside(context, region)
    source, target = _Side(outside), _Side(outside)
    comparison = Comparison(source.state, target.state)
    comparison.inputs = outside.inputs
    theirs, returned = target.unmodelled(region.after), f.variable(Type(32), "calls that return")
    for count, old in enumerate(source.unmodelled(region.before), 1):
        _pair_operands(comparison, source, target, old, next(theirs, None))
        if old.opcode in _WITH_EFFECTS:
            when, path = f"`{old!r}`", source.state.path
            effects = _memory_effects(source.state, old)
            if "read" in effects or "write" in effects:
                comparison.memories(f"at {when}", source.state.memory, target.state.memory, path)
            for state in (source.state, target.state):
                state.path = f.apply(ops.ULE, f.const(returned.type, count), returned)
                if "write" in effects:
                    state.memory = memory.unknown_memory(f, f"after {when} ({count})")
                    state.alive = Unknown(("alive", count))
    if extra := next(theirs, None):
        raise UnsupportedError(f"`{extra!r}` is new, and is not modelled")
    path = source.state.path
    for before, after in region.outputs:
        if before.text in source.named or before.text != after.text:
            comparison.values(
                before.text, before.type, source.value(before), target.value(after), path
            )
    comparison.memories("at the end", source.state.memory, target.state.memory, path)
    return comparison


def _memory_effects(state: State, instruction: Instruction) -> str:
    if instruction.opcode != "call" or any(word[0] == "[" for word in instruction.parts.after):
        return "readwrite"
    parts = instruction.parts
    said = state.function.module.attributes(" ".join(w for w in parts.after if w[0] == "#"))
    declared = state.declarations.get(parts.callee, {})
    effects = (_INACCESSIBLE.sub("", each.get("memory", "readwrite")) for each in (said, declared))
    return min(effects, key=lambda each: ("write" in each, "read" in each))


def _pair_operands(
    comparison: Comparison, source: _Side, target: _Side, old: Instruction, new: Instruction | None
) -> None:
    """The two must read alike, but for the values that the block computes."""
    names, pattern, end = [], "", 0
    text, start = old.text.strip(), len(old.name or "")
    for found in LOCAL_OR_STRING.finditer(text, start):
        if found[0] in source.named:
            names.append(found[0])
            pattern += re.escape(text[end : found.start()]) + _VALUE
            end = found.end()
    match = new and re.fullmatch(pattern + re.escape(text[end:]), new.text.strip(), re.DOTALL)
    if not match:
        raise UnsupportedError(f"`{old!r}` is not modelled, and has changed")
    for name, replacement in zip(names, match.groups(), strict=True):
        value = source.named[name]
        type = _type_of(value)
        other = target.value(Operand(type, replacement))
        comparison.values(f"{name} in `{old!r}`", type, value, other, source.state.path)
    if any(name in target.named for name in set(old.uses) - set(names)):
        raise UnsupportedError(f"`{old!r}` is not modelled, and has changed")


def _type_of(value: Value) -> Ty:
    """A type with these scalars."""
    texts = ["ptr" if each.object else spell_type(each.bits.type) for each in value]
    if len(set(texts)) != 1:
        return Cursor(f"{{{', '.join(texts)}}}").type()
    return Cursor(texts[0] if len(texts) == 1 else f"<{len(texts)} x {texts[0]}>").type()

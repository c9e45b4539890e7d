"""A failure in the words of the two functions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from lanefold.checker import memory
from lanefold.checker.formulas import APPLY, USE
from lanefold.checker.instances import Inputs, Run, is_undef
from lanefold.checker.memory import Scalar
from lanefold.checker.result import Counterexample
from lanefold.checker.search import Failure
from lanefold.checker.state import State
from lanefold.checker.values import Value
from lanefold.ir.graph import Node, walk
from lanefold.ir.types import Type, float_value, to_signed
from lanefold.llvm.tokens import Ty

_MOST_RUNS = 16


class Observation(NamedTuple):
    """Two values of a type; or with no type, the pointer to a byte of memory."""

    type: Ty | None
    source: Value
    target: Value


def _number(pattern: int | None, type: Type) -> str:
    if pattern is None:
        return "poison"
    if type.bits == 1:
        return ("false", "true")[pattern]
    if not type.is_float:
        return str(to_signed(pattern, type.bits))
    value = float_value(pattern, type.bits)
    return f"nan({pattern:#x})" if math.isnan(value) else repr(value)


class _Words:
    def __init__(self, state: State, failure: Failure) -> None:
        self._state, self._f, self._failure = state, state.f, failure
        self._values = failure.model.values
        self.objects: dict[int, str] = {o.attr: name for o, name in state.context.names.items()}
        self._is_whole = failure.target.world.inputs is Inputs.WHOLE

    def _is_undef(self, input: Node) -> bool:
        return self._is_whole and self._values([is_undef(self._f, input, input.args)]) == [1]

    def pointer(self, object: Node, address: Node) -> str:
        base = memory.base_of(self._f, object, address.type)
        number, start, at = self._values([object, base, address])
        if at is None or start is None or number is None:
            return "poison"
        name = (
            self.objects.setdefault(number, f"object{len(self.objects) + 1}") if number else "null"
        )
        offset = to_signed(at - start, address.type.bits)
        return f"{name} {'-' if offset < 0 else '+'} {abs(offset)}" if offset else name

    def _spelled(self, run: Run, node: Node) -> Node:
        if node in (goal := self._failure.goal)[:2]:
            side = run is self._failure.target
            if node is goal[side]:
                return self._failure.spelled.target if side else self._failure.spelled.source
        spelled = run.of(node)
        return (
            spelled
            if run is self._failure.target
            else self._f.substitute([spelled], run.choices)[0]
        )

    def _scalar(self, run: Run, scalar: Scalar) -> str:
        bits = self._spelled(run, scalar.bits)
        if scalar.object:
            return self.pointer(self._spelled(run, scalar.object), bits)
        return _number(self._values([bits])[0], bits.type)

    def value(self, type: Ty, value: Value, run: Run, *, is_input: bool = False) -> str:
        def lane(scalar: Scalar) -> str:
            inputs = (node.args[0] for node in walk([scalar.bits]) if node.op is USE)
            return (
                "undef"
                if is_input and any(map(self._is_undef, inputs))
                else self._scalar(run, scalar)
            )

        return self._nested(type, map(lane, value))

    def _nested(self, type: Ty, lanes: Iterator[str]) -> str:
        members = self._state.values.members(type)
        if members is None:
            return next(lanes)
        form = {"vector": "<{}>", "array": "[{}]"}.get(type.kind, "{{{}}}")
        return form.format(", ".join([self._nested(each, lanes) for each in members]))

    def initial_memory(self) -> dict[str, str]:
        """Each run of bytes that the failure reads."""
        reads = [
            node
            for node in walk([self._failure.condition])
            if node.op is APPLY and node.type == memory.BYTE and isinstance(node.attr.name, Node)
        ]
        values = iter(self._values([each for node in reads for each in (*node.args, node)]))
        found: dict[tuple[int, int, int], tuple[Node, str]] = {}
        for node, object, address, byte in zip(reads, values, values, values, strict=False):
            if object is not None and address is not None and object < memory.PRIVATE:
                text = (
                    "undef" if self._is_undef(node) else "poison" if byte is None else f"{byte:02x}"
                )
                found[node.attr.name.id, object, address] = node, text
        runs = groupby(enumerate(sorted(found)), lambda each: (each[1][:2], each[1][2] - each[0]))
        result = {}
        for _, run in [(key, list(run)) for key, run in runs][:_MOST_RUNS]:
            first = found[run[0][1]][0]
            plane, width = first.attr.name, self._state.layout.pointer_bits()
            when = "" if plane.op is memory.ENTRY else f" {plane.attr.name}"
            place = self.pointer(first.args[0], self._f.resize(first.args[1], width))
            result[place + when] = " ".join(found[key][1] for _, key in run)
        return result


def describe(
    state: State, failure: Failure, inputs: Mapping[str, tuple[Ty, Value]], seen: Observation | None
) -> tuple[str, Counterexample]:
    """What differs, and on which inputs. With nothing `seen`, the target is undefined."""
    words, label = _Words(state, failure), failure.goal.label
    shown = {
        name: words.value(*each, failure.target, is_input=True) for name, each in inputs.items()
    }
    before = words.initial_memory()
    if seen is None:
        results = ["defined behaviour", label]
        reason = "the target has undefined behaviour"
    elif seen.type is None:
        ((address, object, _),) = seen.source
        assert object
        place = words.pointer(failure.target.of(object), failure.target.of(address))
        values = failure.model.values(failure.spelled[:2])
        if failure.spelled.source.type == memory.BYTE:
            texts = ["poison" if each is None else f"{each:02x}" for each in values]
        else:
            texts = [
                f"a pointer into {words.objects.get(each or 0, 'another object')}"
                for each in values
            ]
        results = [f"{text} at {place}" for text in texts]
        reason = f"{label.rpartition(' (')[0]} differs"
    else:
        sides = (seen.source, failure.source), (seen.target, failure.target)
        results = [words.value(seen.type, value, run) for value, run in sides]
        reason = f"{label} differs"
    if seen and failure.goal.target in state.f.varying and results[0] == results[1]:
        reason += ": each use of the target's can see another value"
    return reason, Counterexample(shown, before, *results)

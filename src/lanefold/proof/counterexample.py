"""A case that breaks a rule, as values that a person can check."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from lanefold.ir import ops
from lanefold.ir.definitions import lower
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Node
from lanefold.ir.types import Number, float_value, to_signed
from lanefold.proof.cases import as_batch, row
from lanefold.proof.claim import Case, traps
from lanefold.rewrite.rule import Statement

# What JSON has no number for is a word: "poison", "trap", "nan", "inf" or "-inf".
Scalar: TypeAlias = int | float | str
Shown: TypeAlias = Scalar | list[Scalar]


@dataclass(frozen=True)
class Counterexample:
    """At `type` and on `inputs`, the pattern gives `source` but the replacement gives `target`."""

    type: str
    inputs: dict[str, Shown]
    source: Shown
    target: Shown

    def __str__(self) -> str:
        rows = [*self.inputs.items(), ("pattern", self.source), ("replacement", self.target)]
        width = max(len(name) for name, _ in rows)
        lines = [f"  {name:>{width}} = {_text(value)}" for name, value in rows]
        return "\n".join([f"at {self.type}:", *lines])


def _text(value: Shown) -> str:
    if isinstance(value, list):
        return f"<{' '.join(map(str, value))}>"
    return f"{value} ({value:#x})" if isinstance(value, int) and abs(value) > 255 else str(value)


def _scalar(pattern: int | None, number: Number) -> Scalar:
    if pattern is None:
        return "poison"
    if number.kind != "f":
        return to_signed(pattern, number.bits) if number.signed else pattern
    value = float_value(pattern, number.bits)
    return value if math.isfinite(value) else str(value)


def _show(lanes: Sequence[int | None], number: Number) -> Shown:
    values = [_scalar(lane, number) for lane in lanes]
    return values if len(values) > 1 else values[0]


def describe(type: str, statement: Statement, case: Case) -> Counterexample:
    """`case` is in the statement's own nodes. An input that it leaves out does not matter."""
    source, values = statement.source, statement.inputs
    case = {**{node: [0] * node.type.lanes for node, _ in values.values()}, **case}
    batch = as_batch(case)

    def result(root: Node) -> Shown:
        value, *conditions = evaluate([root, *traps(*lower([root]))], batch)
        if any(lane != 0 for condition in conditions for lane in row(condition)):
            return "trap"
        return _show(row(value), source.number)

    named = {value.node: (variable.name, value.number) for variable, value in values.items()}
    for node in case:
        if isinstance(node, Node) and node.op is ops.FREEZE:
            unsigned = Number("f" if node.type.is_float else "u", node.type.bits)
            name, number = named.get(node.args[0], (f"%{node.args[0].id}", unsigned))
            named[node] = f"freeze({name})", number
    shown = {name: _show(case[node], number) for node, (name, number) in named.items()}
    return Counterexample(type, shown, result(source.node), result(statement.target))

"""Finds where a program's results may depend on what NumPy leaves unspecified."""

from __future__ import annotations

from dataclasses import replace

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.types import Number, float_pattern
from lanefold.loops.program import Check, Nest, Program


def _nodes(step: Nest | Check) -> list[Node]:
    return [*walk([s.value for s in step.stores] if isinstance(step, Nest) else [step.failed])]


def _casts(step: Nest | Check) -> list[Node]:
    return [node for node in _nodes(step) if node.op in (ops.FPTOSI, ops.FPTOUI)]


def shows_nan_bits(program: Program) -> bool:
    """Whether a NaN's sign or payload may reach a result that is not a NaN."""
    return any(
        node.op in (ops.COPYSIGN, ops.BITCAST) and node.args[0].type.is_float
        for step in program.steps
        for node in _nodes(step)
    )


def casts_floats(program: Program) -> bool:
    return any(map(_casts, program.steps))


def with_casts_checked(program: Program) -> Program:
    """The program, but stopping where a float does not fit the integer that it is cast to."""
    steps: list[Nest | Check] = []
    for step in program.steps:
        steps += [Check(step.extents, _overflows(cast), "overflow") for cast in _casts(step)]
        steps.append(step)
    return replace(program, steps=steps)


def _overflows(cast: Node) -> Node:
    graph, (value,) = cast.graph, cast.args
    integer = Number.integer(cast.type.bits, signed=cast.op is ops.FPTOSI)
    low, high = (
        graph.const(value.type, float_pattern(float(bound), value.type.bits))
        for bound in (integer.lowest, integer.highest + 1)
    )
    fits = graph.apply(ops.AND, graph.apply(ops.OLE, low, value), graph.apply(ops.OLT, value, high))
    return graph.apply(ops.XOR, fits, graph.const(fits.type, 1))

"""Spells operations so that LLVM's back end for these GPUs keeps their meaning."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.evaluate import as_signed, evaluate
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import Flag, Op
from lanefold.ir.types import Type
from lanefold.llvm.spelling import Speller, select_bits, spell, spell_type
from lanefold.llvm.writer import Function
from lanefold.targets.amdgpu.instructions import i24, u24
from lanefold.words.scalars import joined

_SIGNED = (ops.SDIV, ops.SREM)
_MOVES = (ops.FNEG, ops.FABS, ops.SHUFFLE, ops.BITCAST, ops.FREEZE)
_SAMPLES, _SHIFTS = 64, np.array([0, 0, 40, 60], np.uint64)  # Large values, and small ones.
_SAFE_DIVIDEND = 1 << 22  # The errors of a reciprocal and a product cannot move its quotient.


# Whether a leaf of a block's graph may hold any value, for all that LLVM can tell.
IsFree: TypeAlias = Callable[[Node], bool]


def _narrowed(function: Function, node: Node, operands: Sequence[str]) -> str:
    """LLVM narrows a product by a mixed multiply-add of +0, which loses the sign of a zero.
    Its own fence cannot hide the product, as it fails to compile for some uniform values."""
    wide, value = node.args[0].type, operands[0]
    type, element = spell_type(wide), spell_type(wide.element)

    def hidden(lane: str) -> str:
        return function.emit(f'call {element} asm "", "=v,0"({element} {lane}) memory(none)')

    if wide.lanes == 1:
        return spell(function, node, [hidden(value)])
    for number in range(wide.lanes):
        lane = hidden(function.emit(f"extractelement {type} {value}, i32 {number}"))
        value = function.emit(f"insertelement {type} {value}, {element} {lane}, i32 {number}")
    return spell(function, node, [value])


def _narrows_a_product(node: Node, _: IsFree) -> bool:
    sources = walk(node.args, children=lambda each: each.args if each.op in _MOVES else ())
    return any(each.op is ops.FMUL and Flag.nsz not in each.flags for each in sources)


def _divided(function: Function, node: Node, operands: Sequence[str]) -> str:
    """LLVM divides numbers of up to 24 bits in floats, and may then give one too much. So the
    dividend meets a zero word that it cannot see, and that leaves a uniform value uniform."""
    if node.args[1].op is ops.CONST:
        return spell(function, node, operands)
    graph, type = node.graph, node.type
    inputs = [graph.variable(each, (__name__, i)) for i, each in enumerate((type, type, Type(32)))]
    hidden = function.emit('call i32 asm "", "=s,0"(i32 0) nounwind memory(none)')
    values = dict(zip(inputs, (*operands, hidden), strict=True))

    def in_lane(number: int) -> Node:
        picked = [
            graph.shuffle([each], [number]) if each.type.lanes > 1 else each for each in inputs
        ]
        dividend, divisor, zero = (
            graph.resize(each, max(type.bits, 32), signed=node.op in _SIGNED) for each in picked
        )
        quotient = graph.apply(node.op, graph.apply(ops.XOR, dividend, zero), divisor)
        return graph.resize(quotient, type.bits)

    result = joined([*map(in_lane, range(type.lanes))])
    for each in walk([result], values):
        values[each] = spell(function, each, [values[arg] for arg in each.args])
    return values[result]


def _is_seen_wide(operand: Node, is_signed: bool, is_free: IsFree) -> bool:
    """Whether each lane has a value beyond 24 bits, so that no analysis can find it narrower."""
    rng, samples = np.random.default_rng(0), {}
    for node in walk([operand]):
        is_leaf = node.op in ops.INPUTS
        if node.op is ops.CALL or (is_leaf and not is_free(node)):
            return False
        if is_leaf:
            words = rng.integers(0, 1 << 64, (_SAMPLES, node.type.lanes), np.uint64)
            samples[node] = words >> rng.choice(_SHIFTS, words.shape)
    ((bits, poison),) = evaluate([operand], samples)
    values = as_signed(bits, operand.type.bits) if is_signed else bits
    is_wide = (values < i24.lowest) | (values > u24.highest)
    return bool((is_wide & ~poison).any(axis=0).all())


def _divides_in_floats(node: Node, is_free: IsFree) -> bool:
    (dividend, divisor), is_signed = node.args, node.op in _SIGNED
    largest = max(map(abs, Facts(stable=False).range(dividend).bounds(is_signed)))
    if largest <= _SAFE_DIVIDEND or divisor.op is ops.CONST:
        return False
    return not any(_is_seen_wide(each, is_signed, is_free) for each in (divisor, dividend))


def _rounded(function: Function, node: Node, operands: Sequence[str]) -> str:
    """Without these instructions, LLVM rounds small negative numbers to +0."""
    signed = node.graph.apply(ops.COPYSIGN, node, node.args[0])
    return spell(function, signed, [spell(function, node, operands), operands[0]])


def _floor(function: Function, node: Node, operands: Sequence[str]) -> str:
    """Without the instruction, LLVM takes away a fraction that stops short of 1."""
    negated, ceiling = (node.graph.apply(op, node) for op in (ops.FNEG, ops.CEIL))
    rounded = _rounded(function, ceiling, [spell(function, negated, operands)])
    return spell(function, negated, [rounded])


def _may_choose_between_zeros(node: Node, _: IsFree) -> bool:
    """The legacy minimum and maximum that LLVM finds in such a choice may give the other zero."""
    condition, *arms = node.args
    has_number = any((arm.constant or 0) & node.type.mask >> 1 for arm in arms)
    is_extreme = condition.op is not ops.SHUFFLE and not set(condition.args).isdisjoint(arms)
    return node.type.is_float and is_extreme and not has_number and Flag.nsz not in node.flags


class Remedy(NamedTuple):
    """For operations with results of these `bits`, on a GPU that lacks the feature `unless`.
    A kernel always gets it, and LLVM IR where it `is_needed`."""

    ops: Sequence[Op]
    bits: Sequence[int]
    spell: Speller
    is_needed: Callable[[Node, IsFree], bool] = lambda *_: True
    unless: str = ""


_REMEDIES = [
    Remedy([ops.FPTRUNC], [16], _narrowed, _narrows_a_product),
    Remedy(ops.DIVISIONS, range(23, 65), _divided, _divides_in_floats),
    Remedy([ops.CEIL, ops.RINT], [64], _rounded, unless="ci-insts"),
    Remedy([ops.FLOOR], [64], _floor, unless="ci-insts"),
    Remedy([ops.SELECT], [32], select_bits, _may_choose_between_zeros, unless="gfx8-insts"),
]


def remedies(features: frozenset[str]) -> dict[tuple[Op, int], Remedy]:
    needed = (remedy for remedy in _REMEDIES if remedy.unless not in features)
    return {(op, bits): each for each in needed for op in each.ops for bits in each.bits}


def spellers(features: frozenset[str]) -> dict[tuple[Op, int], Speller]:
    return {key: remedy.spell for key, remedy in remedies(features).items()}

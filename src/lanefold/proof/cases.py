"""Looks for an input that breaks a claim by evaluating it: on a sample, or on every input."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lanefold.ir import ops
from lanefold.ir.evaluate import Array, Lanes, as_float, evaluate, float_bits, patterns
from lanefold.ir.graph import Node
from lanefold.ir.types import Type
from lanefold.proof.claim import Case, Claim
from lanefold.proof.lanes import INPUTS

# The `inputs` of `evaluate`: many cases at once.
Batch: TypeAlias = dict[Any, Any]

_SAMPLED_LANES = 512
_FEWEST_SAMPLES = 32
_POISON_RATE = 0.03
_BATCH = 1 << 14
# These give a float the very bits of an operand, or all of them but the sign.
_KEEP_NANS = {*INPUTS, ops.CONST, ops.POISON, ops.LOOKUP, ops.BITCAST, ops.SELECT, ops.FREEZE}
_KEEP_NANS |= {ops.FNEG, ops.FABS, ops.COPYSIGN, ops.SHUFFLE, ops.PERMUTE}


@functools.cache
def edge_values(type: Type) -> Array:
    """The patterns at which operations on an element change their behaviour."""
    bits = type.bits
    if type.is_float:
        info = np.finfo(f"f{bits // 8}")
        sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, 255, 256, 2**15, 2**31, 2**32, 2**63, 2**64, 1e-20]
        sizes += map(float, [info.smallest_subnormal, info.tiny, info.eps, 1 / info.eps, info.max])
        with np.errstate(over="ignore"):
            centres = float_bits(np.array([*sizes, np.inf, np.nan], np.float64), bits).tolist()
        values = [
            centre + step + sign
            for centre in centres
            for step in (0, -1, 1)
            for sign in (0, 1 << (bits - 1))
        ]
    else:
        places = {0, 1, 7, 8, 15, 16, 31, 32, bits // 2, max(bits // 2 - 1, 0), bits - 1}
        centres = [0, bits, bits // 2, *(1 << place for place in sorted(places) if place < bits)]
        values = [sign * c + step for c in centres for sign in (1, -1) for step in (0, -1, 1)]
    return patterns(np.array(list(dict.fromkeys(v & type.mask for v in values)), object), bits)


def random_values(type: Type, count: int, rng: np.random.Generator) -> Array:
    """Patterns of an element: edge values, small ones, powers of two, and ones of every size."""
    bits = type.bits
    uniform = patterns(rng.integers(0, 1 << 64, count, np.uint64), bits)
    for _ in range(64, bits, 64):
        uniform = patterns(
            uniform << 64 | patterns(rng.integers(0, 1 << 64, count, np.uint64), bits), bits
        )
    places = patterns(rng.integers(0, bits, count), max(bits, 64))
    if type.is_float:
        moderate = rng.standard_normal(count) * 2.0 ** rng.integers(-4, 12, count)
        kinds = [float_bits(moderate, bits), float_bits(np.rint(moderate) / 2, bits)]
    else:
        kinds = [places, np.ones_like(places) << places, uniform >> places, ~(uniform >> places)]
    edges = rng.choice(edge_values(type.element), count)
    return patterns(
        np.choose(rng.integers(0, len(kinds) + 3, count), [edges, edges, uniform, *kinds]), bits
    )


def sample(claim: Claim) -> Batch:
    rng = np.random.default_rng(0)
    count = max(_SAMPLED_LANES // max(node.type.lanes for node in claim.nodes), _FEWEST_SAMPLES)
    batch: Batch = {
        table: random_values(type, table.length, rng) for table, type in claim.tables.items()
    }
    for node in claim.inputs:
        constant = node in claim.constants
        lanes = 1 if constant else node.type.lanes
        bits = random_values(node.type, count * lanes, rng).reshape(count, lanes)
        bits[::2] = bits[::2, :1]  # A condition seldom holds in every lane unless they agree.
        batch[node] = Lanes(bits, rng.random((count, lanes)) < (0 if constant else _POISON_RATE))
    return batch


def _read_nans(claim: Claim) -> list[Node]:
    """The floats whose bits are read although, as computed NaNs, they may be unspecified."""
    computed: set[Node] = set()
    for node in claim.nodes:
        if node.type.is_float and (node.op not in _KEEP_NANS or computed.intersection(node.args)):
            computed.add(node)
    readers = (node for node in claim.nodes if node.op in (ops.BITCAST, ops.COPYSIGN))
    return [node.args[-1] for node in readers if node.args[-1] in computed]


def _choices(claim: Claim, node: Node) -> int:
    return (1 << node.type.bits) + (node not in claim.constants)


def count_cases(claim: Claim) -> float:
    """How many cases settle a scalar claim: infinitely many if more than its inputs can vary."""
    if claim.tables or _read_nans(claim) or any(node.op is ops.FREEZE for node in claim.nodes):
        return math.inf
    return count_inputs(claim)


def count_inputs(claim: Claim) -> int:
    return math.prod(_choices(claim, node) for node in claim.inputs)


def every_case(claim: Claim) -> Iterator[Batch]:
    total = count_inputs(claim)
    for start in range(0, total, _BATCH):
        rest = np.arange(start, min(start + _BATCH, total), dtype=np.uint64)[:, None]
        batch: Batch = {}
        for node in claim.inputs:
            rest, digit = np.divmod(rest, _choices(claim, node))
            batch[node] = Lanes(patterns(digit, node.type.bits), digit > node.type.mask)
        yield batch


def as_batch(case: Case) -> Batch:
    batch: Batch = {}
    for key, values in case.items():
        bits = np.array([value or 0 for value in values], object)
        if isinstance(key, Node):
            poison = np.array([[value is None for value in values]])
            batch[key] = Lanes(patterns(bits[None], key.type.bits), poison)
        else:
            batch[key] = bits
    return batch


def row(value: Lanes, number: int = 0) -> list[int | None]:
    """The lanes of one case; None is poison."""
    lanes = zip(value.bits[number], value.poison[number], strict=True)
    return [None if poison else int(bits) for bits, poison in lanes]


class Trial(NamedTuple):
    """`applied` says that in some case the conditions were true and the source was a value."""

    counterexample: Case | None
    applied: bool


def try_cases(claim: Claim, batch: Batch) -> Trial:
    read_nans = _read_nans(claim)
    roots = [*claim.roots, *read_nans]
    values = dict(zip(roots, evaluate(roots, batch), strict=True))

    def is_nan(node: Node) -> Array:
        return np.asarray(np.isnan(as_float(values[node].bits, node.type.bits)))

    def differs(source: Node, target: Node) -> Array:
        unequal = values[source].bits != values[target].bits
        if source.type.is_float:
            unequal &= ~(is_nan(source) & is_nan(target))
        return np.asarray(~values[source].poison & (values[target].poison | unequal))

    def in_any_lane(conditions: list[Array]) -> Array:
        none = np.zeros(len(values[roots[0]].bits), bool)
        return np.asarray(
            functools.reduce(np.logical_or, [c.any(axis=1) for c in conditions], none)
        )

    assumed, excluded = ([values[n] for n in part] for part in (claim.assumed, claim.excluded))
    allowed = ~in_any_lane(
        [(bits == 0) & ~poison for bits, poison in assumed]
        + [(bits != 0) | poison for bits, poison in excluded]
        + [is_nan(node) for node in read_nans]
    )
    wrong = [
        np.all([differs(s, target) for s in sources], axis=0) for sources, target in claim.goals
    ]
    defined = ~in_any_lane([poison for _, poison in assumed]) & in_any_lane(
        [~values[roots[0]].poison]
    )
    failures = np.flatnonzero(allowed & in_any_lane(wrong))
    return Trial(
        simplest(batch, failures) if len(failures) else None, bool((allowed & defined).any())
    )


def simplest(batch: Batch, failures: Array) -> Case:
    """The failing case that is easiest to read: with little poison, and with small numbers."""
    inputs = {node: value for node, value in batch.items() if isinstance(node, Node)}

    def size(number: int) -> int:
        return sum(
            2 * node.type.bits
            if lane is None
            else min(lane, node.type.mask + 1 - lane).bit_length()
            for node, value in inputs.items()
            for lane in row(value, number)
        )

    best = min(failures[:_SAMPLED_LANES], key=size)
    return {
        key: row(value, best) if key in inputs else value.tolist() for key, value in batch.items()
    }

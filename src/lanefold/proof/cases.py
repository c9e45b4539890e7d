"""Looks for an input that breaks a claim by evaluating it: on a sample, or on every input."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lanefold.ir import ops
from lanefold.ir.evaluate import Array, Lanes, as_float, evaluate, float_bits, patterns
from lanefold.ir.floating import FRACTION_BITS
from lanefold.ir.graph import Node
from lanefold.ir.types import Type
from lanefold.proof.claim import Case, Claim
from lanefold.proof.rounding import persists

# The `inputs` of `evaluate`: many cases at once.
Batch: TypeAlias = dict[Any, Any]

FEW_CASES = 1 << 17  # So many are quicker to evaluate than to solve.
_SAMPLED_LANES = 512
_FEWEST_SAMPLES = 32
_POISON_RATE = 0.03
_BATCH = 1 << 14
_MOST_NUDGED = 192
# These give a float the very bits of an operand, or all of them but the sign.
_KEEP_NANS = {*ops.INPUTS, ops.CONST, ops.POISON, ops.LOOKUP, ops.BITCAST, ops.SELECT, ops.FREEZE}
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


def random_cases(claim: Claim) -> Batch:
    rng = np.random.default_rng(0)
    count = max(_SAMPLED_LANES // max(node.type.lanes for node in claim.nodes), _FEWEST_SAMPLES)
    batch: Batch = {
        table: random_values(type, table.length, rng) for table, type in claim.tables.items()
    }
    for node in claim.inputs:
        lanes = 1 if node in claim.constants else node.type.lanes
        bits = random_values(node.type, count * lanes, rng).reshape(count, lanes)
        bits[::2] = bits[::2, :1]  # A condition seldom holds in every lane unless they agree.
        rate = _POISON_RATE if claim.may_be_poison(node) else 0
        batch[node] = Lanes(bits, rng.random((count, lanes)) < rate)
    return batch


def _themes(claim: Claim, node: Node, rng: np.random.Generator) -> list[Array]:
    """Sets of values for an input. In most cases, all inputs draw on the same theme."""
    bits, sign = node.type.bits, 1 << (node.type.bits - 1)
    own = {n.constant for n in claim.nodes if n.constant is not None} | {0}
    near = [value for c in sorted(own) for value in (c, c, c + 1, c - 1, -c, c ^ sign)]
    casts = (n for n in claim.nodes if n.op is ops.BITCAST and n.args[0] is node)
    if any(each.type.is_float and each.type.bits == bits for each in (node, *casts)):
        special = np.array([0, -0.0, 1, -1, 0.5, -2, np.inf, -np.inf, np.nan])
        floats = special, np.arange(-16, 17) / 4, np.arange(-40, 41) / 10, rng.uniform(0, 9, 64)
        themes = [float_bits(each, bits) for each in floats]
    else:
        integers = [0, 1, -1, sign, sign - 1], range(-4, 9), range(-2, 67), range(-160, 161)
        themes = [patterns(np.array(each, object), bits) for each in integers]
    return [*themes, patterns(near, bits)]


def sample(claim: Claim) -> Batch:
    """Random cases, then ones of tame values, of the claim's constants, and of related inputs."""
    batch, rng = random_cases(claim), np.random.default_rng(1)
    earlier: dict[Type, list[Array]] = {}
    for node in claim.inputs:
        bits, poison = batch[node]
        count, lanes = bits.shape
        themed = [rng.choice(each, (count // 4, lanes)) for each in _themes(claim, node, rng)]
        mixed = rng.permutation(np.concatenate([*themed, themed[-1], bits[: count // 2]]))
        more = np.concatenate([*themed, mixed[:count]])
        peers = earlier.setdefault(node.type.with_lanes(lanes), [])
        for peer in peers:
            sign = 1 << (node.type.bits - 1)
            negated = peer ^ sign if node.type.is_float else patterns(~peer + 1, node.type.bits)
            dice = rng.integers(0, 4 + 4 * len(peers), (len(more), 1))
            more = np.where(dice == 0, peer, np.where(dice == 1, negated, more))
        peers.append(more)
        never = np.zeros(more.shape, bool)
        batch[node] = Lanes(np.concatenate([bits, more]), np.concatenate([poison, never]))
    return batch


def _nan_readers(claim: Claim) -> set[Node]:
    """The nodes that read the bits of a float which, as a computed NaN, may have any."""
    computed: set[Node] = set()
    for node in claim.nodes:
        if node.type.is_float and (node.op not in _KEEP_NANS or computed.intersection(node.args)):
            computed.add(node)
    readers = (node for node in claim.nodes if node.op in (ops.BITCAST, ops.COPYSIGN))
    return {node for node in readers if node.args[-1] in computed}


def _with_other_nans(claim: Claim) -> list[Node]:
    """The claim's roots, had each computed NaN whose bits are read another sign and payload."""
    if not (readers := _nan_readers(claim)):
        return claim.roots
    new: dict[Node, Node] = {}
    for node in claim.nodes:
        args, graph = [new[arg] for arg in node.args], node.graph
        if node in readers:
            read = args[-1]
            word = read.type._replace(is_float=False)
            payload = (1 << (FRACTION_BITS[word.bits] - 1)) - 1
            flips = graph.const(word, 1 << (word.bits - 1) | payload)
            other = graph.bitcast(graph.apply(ops.XOR, graph.bitcast(read, word), flips), read.type)
            args[-1] = graph.apply(ops.SELECT, graph.apply(ops.UNO, read, read), other, read)
        new[node] = node.with_args(args)
    return [new[root] for root in claim.roots]


def _choices(claim: Claim, node: Node) -> int:
    return (1 << node.type.bits) + claim.may_be_poison(node)


def count_cases(claim: Claim) -> float:
    """How many cases settle a scalar claim: infinitely many if more than its inputs can vary."""
    if claim.tables or _nan_readers(claim) or claim.has([ops.FREEZE, *ops.TRANSCENDENTALS]):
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


def take(batch: Batch, numbers: Array) -> Batch:
    """Some of the cases."""
    return {
        key: Lanes(*(part[numbers] for part in value)) if isinstance(key, Node) else value
        for key, value in batch.items()
    }


def failures(claim: Claim, batch: Batch) -> tuple[Array, bool]:
    """The numbers of the cases that break a claim, and whether any case `applied`."""
    others = _with_other_nans(claim)
    roots = [*claim.roots, *others]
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
    twins = (pair for pair in zip(claim.roots, others, strict=True) if pair[0] is not pair[1])
    allowed = ~in_any_lane(
        [(bits == 0) & ~poison for bits, poison in assumed]
        + [(bits != 0) | poison for bits, poison in excluded]
        + [differs(root, twin) | differs(twin, root) for root, twin in twins]
    )
    wrong = [
        np.all([differs(s, target) for s in sources], axis=0) for sources, target in claim.goals
    ]
    defined = ~in_any_lane([poison for _, poison in assumed]) & in_any_lane(
        [~values[roots[0]].poison]
    )
    return np.flatnonzero(allowed & in_any_lane(wrong)), bool((allowed & defined).any())


def beyond_rounding(claim: Claim, batch: Batch, failed: Array, reals: bool = False) -> Array:
    """Failures that no way to round a transcendental explains; over the `reals`, no rounding."""
    if not len(failed) or not (reals or claim.has(ops.TRANSCENDENTALS)):
        return failed
    if len(failed) > _MOST_NUDGED:  # The simplest, and a few of every kind.
        simple = failed[np.argsort(_sizes(take(batch, failed)), kind="stable")[: _MOST_NUDGED // 2]]
        failed = np.union1d(simple, failed[:: -2 * len(failed) // _MOST_NUDGED])
    return np.asarray(failed[persists(claim, take(batch, failed), reals)])


def try_cases(claim: Claim, batch: Batch) -> Trial:
    failed, applied = failures(claim, batch)
    failed = beyond_rounding(claim, batch, failed)
    return Trial(simplest(batch, failed) if len(failed) else None, applied)


def _sizes(batch: Batch) -> Array:
    """About how many bits it takes to write each case down."""
    total = np.zeros(1)
    for node, value in batch.items():
        if not isinstance(node, Node):
            continue
        (bits, poison), type = value, node.type
        if type.is_float:
            with np.errstate(invalid="ignore"):
                floats = as_float(bits, type.bits).astype(np.float64)
                fraction, exponent = np.frexp(np.where(np.isfinite(floats), floats, 7))
            digits = sum(fraction * 2.0**place % 1 != 0 for place in (0, 1, 2, 3, 5, 8, 12, 24))
            size = digits + np.sqrt(abs(exponent - 1) * (floats != 0)) + np.signbit(floats)
        else:
            nearest = np.minimum(bits, patterns(~bits + 1, type.bits))
            size = np.frexp(np.minimum(nearest, min(type.mask, 1 << 999)).astype(np.float64))[1]
        total = total + np.where(poison, 2 * type.bits, size).sum(axis=1)
    return total


def simplest(batch: Batch, failed: Array) -> Case:
    """The failing case that is easiest to read: with little poison, and with small numbers."""
    best = failed[np.argmin(_sizes(take(batch, failed)))]
    return {
        key: row(value, best) if isinstance(key, Node) else value.tolist()
        for key, value in batch.items()
    }

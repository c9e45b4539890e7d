"""The 209 rules that Mesa's algebraic pass had in early 2016, in its order: each fires here."""

import functools
import operator

import numpy as np
import pytest

from lanefold.ir import bitfields as fields
from lanefold.ir import floating as gpu
from lanefold.ir import ops, packing
from lanefold.ir.evaluate import evaluate
from lanefold.ir.floating import clamp_unit, lerp, reciprocal, rsqrt
from lanefold.ir.floating import maximum_number as fmax
from lanefold.ir.floating import minimum_number as fmin
from lanefold.ir.graph import Graph, walk
from lanefold.ir.intrinsics import bitreverse, maxnum, minnum
from lanefold.ir.terms import (
    Term,
    Value,
    Variable,
    build,
    cast,
    exp2,
    floor,
    fma,
    like,
    log2,
    maximum,
    minimum,
    power,
    reinterpret,
    select,
    signed,
    sqrt,
    truncate,
    variables_of,
)
from lanefold.ir.types import boolean, f32, i8, i16, i32, u8, u16, u32
from lanefold.proof import Verdict, prove
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.rule import RuleSet
from tests.rules.rewriting import flagged, rewritten

a, b, c, d = (Variable(name, f32) for name in "abcd")
i, j, k = (Variable(name, i32) for name in "ijk")
u, v, w, x = (Variable(name, u32) for name in "uvwx")
p, q = Variable("p", boolean), Variable("q", boolean)
true, one_p, one_q = like(p, 1), cast(f32, p), cast(f32, q)
GONE = object()  # The result has no operation like the root's.
add_bytes, sub_bytes = packing.saturating_add_bytes, packing.saturating_sub_bytes
mul_bytes = packing.normalized_mul_bytes


def vec(name, lanes):
    return Variable(name, f32, lanes=lanes)


def clamp(value):
    return fmin(fmax(value, 0), 1)


def swap(value, step):
    size, mask = step
    return (value & mask) << size | (value & mask << size) >> size


def folded_comparisons():
    """Of a choice between 1 and 3 with 1, on either side."""
    lt, ge, eq, ne = operator.lt, operator.ge, operator.eq, operator.ne
    for number, compares in ((f32, [lt, ge, eq, ne]), (i32, [lt, ge, eq, ne]), (u32, [lt, ge])):
        one = cast(number, true)
        for compare in compares:
            for turn in (1, -1):
                yes, no = (compare(*(arm, 1)[::turn]) for arm in (1, 3))
                result = int(yes) if yes == no else p if yes else ~p
                yield compare(*(select(p, one, 3), one)[::turn]), result


FORMATS = {"unorm_2x16": u16, "unorm_4x8": u8, "snorm_2x16": i16, "snorm_4x8": i8}
STEPS = (8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)
# The left-hand side, what it becomes, and the options that are set.
MAIN = [
    *[(-(-a), a), (-(-i), i), (abs(abs(a)), abs(a)), (abs(-a), abs(a))],  # noqa: B002
    *[(abs(abs(i)), abs(i)), (abs(-i), abs(i)), (a + 0, a), (i + 0, i)],
    *[(add_bytes(u, 0), u), (add_bytes(u, -1), -1)],
    *[(a * b + a * c, a * (b + c)), (i * j + i * k, i * (j + k)), (-a + a, 0), (-i + i, 0)],
    *[(-i + (i + j), j), (i + (-i + j), j), (-a + (a + b), b), (a + (-a + b), b)],
    *[(a * 0, 0), (i * 0, 0), (mul_bytes(u, 0), 0), (mul_bytes(u, -1), u)],
    *[(a * 1, a), (i * 1, i), (a * -1, -a), (i * -1, -i)],
    (a / b, a * reciprocal(b), "lower_fdiv"),
    *[(fma(0, a, b), b), (fma(a, 0, b), b), (fma(a, b, 0), a * b)],
    *[(fma(a, 1, b), a + b), (fma(1, a, b), a + b)],
    *[(lerp(a, b, 0), a), (lerp(a, b, 1), b), (lerp(a, a, b), a), (lerp(0, a, b), a * b)],
    (lerp(a, b, c), c * (b - a) + a, "lower_flrp", "lower_ffma"),
    (gpu.fract(a), a - floor(a), "lower_ffract"),
    *[(a * (1 + -c) + b * c, lerp(a, b, c)), (a + c * (b + -a), lerp(a, b, c))],
    *[(fma(a, b, c), a * b + c, "lower_ffma"), (a * b + c, fma(a, b, c))],
    # Comparisons.
    *[(~(a < b), a >= b), (~(a >= b), a < b), (~(a == b), a != b), (~(a != b), a == b)],
    *[(~(i < j), i >= j), (~(i >= j), i < j), (~(i == j), i != j), (~(i != j), i == j)],
    (-abs(a) >= 0, a == 0),
    *[(select(a < b, a, b), minnum(a, b)), (select(a < b, b, a), maxnum(a, b))],
    *[(select(~p, a, b), select(p, b, a)), (select(p, select(p, a, b), c), select(p, a, c))],
    *[(fmin(a, a), a), (fmax(a, a), a)],
    *[(minimum(i, i), i), (maximum(i, i), i), (minimum(u, u), u), (maximum(u, u), u)],
    *[(clamp(a), clamp_unit(a)), (fmax(fmin(a, 1), 0), clamp_unit(a))],
    *[(clamp_unit(a), clamp(a), "lower_fsat"), (clamp_unit(clamp_unit(a)), clamp_unit(a))],
    (clamp(clamp(a)), clamp(a), "lower_fsat"),
    *[((a < b) | (a < c), a < fmax(b, c)), ((a < c) | (b < c), fmin(a, b) < c)],
    *[((a >= b) | (a >= c), a >= fmin(b, c)), ((a >= c) | (b >= c), fmax(a, b) >= c)],
    (gpu.set_less(a, b), gpu.one_if(a < b, a), "lower_scmp"),
    (gpu.set_at_least(a, b), gpu.one_if(a >= b, a), "lower_scmp"),
    (gpu.set_equal(a, b), gpu.one_if(a == b, a), "lower_scmp"),
    (gpu.set_unequal(a, b), gpu.one_if(a != b, a), "lower_scmp"),
    *[(-a != a, a != 0), (-a == a, a == 0)],
    # Numbers as booleans.
    *[(cast(i32, p) * cast(i32, q), cast(i32, p & q)), (one_p * one_q, cast(f32, p & q))],
    (clamp_unit(one_p + one_q), cast(f32, p | q)),
    (cast(u32, cast(signed, p)) & 0x3F800000, select(p, cast(u32, true) * 0x3F800000, 0)),
    *[(-one_p < 0, p), (0 - one_p < 0, p)],
    *[(i < i, 0), (i >= i, 1), (i == i, 1), (i != i, 0), (u < u, 0), (u >= u, 1)],
    # Bits.
    *[(gpu.logical_and(a, 0), 0), (i & i, i), (i & -1, i), (i & 0, 0), (i | i, i), (i | 0, i)],
    *[(gpu.logical_xor(a, a), 0), (i ^ i, 0), (gpu.logical_xor(a, 0), gpu.set_unequal(a, 0))],
    *[(i ^ 0, i), (~~i, i), (~i & ~j, ~(i | j)), (~i | ~j, ~(i & j))],
    *[(0 << i, 0), (i << 0, i), (0 >> i, 0), (i >> 0, i), (0 >> u, 0), (u >> 0, u)],
    # Exponentials.
    *[(exp2(log2(a)), a), (log2(exp2(a)), a), (power(a, b), GONE, "lower_fpow")],
    (exp2(log2(a) * b), power(a, b)),
    (exp2(log2(a) * b + log2(c) * d), power(a, b) * power(c, d)),
    *[(power(a, 1), a), (power(a, 2), a * a), (power(a, 4), (a * a) * (a * a))],
    *[(power(2, a), exp2(a)), (power(power(a, 2.2), 0.454545), a)],
    *[(power(abs(power(a, 2.2)), 0.454545), abs(a)), (sqrt(exp2(a)), exp2(0.5 * a))],
    *[(reciprocal(exp2(a)), exp2(-a)), (rsqrt(exp2(a)), exp2(-0.5 * a))],
    *[(log2(sqrt(a)), 0.5 * log2(a)), (log2(reciprocal(a)), -log2(a))],
    (log2(rsqrt(a)), -0.5 * log2(a)),
    (log2(power(a, b)), select(b == 0, 0, b * log2(abs(a)))),
    *[(log2(a) + log2(b), log2(a * b)), (log2(a) + -log2(b), log2(a / b))],
    (exp2(a) * exp2(b), exp2(a + b)),
    # Reciprocals.
    *[(1 / a, reciprocal(a)), (a / b, a * reciprocal(b), "lower_fdiv")],
    *[(reciprocal(reciprocal(a)), a), (reciprocal(sqrt(a)), rsqrt(a))],
    *[(sqrt(a), reciprocal(rsqrt(a)), "lower_fsqrt"), (reciprocal(rsqrt(a)), sqrt(a))],
    # Booleans.
    *[(p == 1, p), (p != 1, ~p), (p != 0, p), (p == 0, ~p)],
    *[(select(p, true, 0), p), (select(p, 0, true), ~p)],
    *[(select(true, a, b), a), (select(~true, a, b), b), (select(like(i, 7) != 0, a, b), a)],
    *[(select(p, a, a), a), (gpu.select_nonzero(a, b, b), b)],
    # Conversions.
    *[(cast(i32, p) != 0, p), *((cast(n, truncate(a)), cast(n, a)) for n in (i32, u32))],
    # Subtractions. An integer's negation is a subtraction from the start.
    *[(a - (0 - b), a + b), (i - (0 - j), i + j), (sub_bytes(u, 0), u), (sub_bytes(u, -1), 0)],
    *[(a - b, a + -b, "lower_sub"), (i - j, i + (~j + 1), "lower_sub")],
    *[(-a, -0.0 - a, "lower_negate"), (i * -1, 0 - i, "lower_negate")],
    *[(a + (0 - b), a - b), (i + (0 - j), i - j), (abs(0 - a), abs(a)), (abs(0 - i), abs(i))],
    # Lowerings.
    (gpu.floored_remainder(a, b), a - b * floor(a / b), "lower_fmod", "lower_ffma"),
    (a % b, a - b * truncate(a / b), "lower_fmod", "lower_ffma"),
    (fields.carry(u, v), cast(u32, u + v < u), "lower_uadd_carry"),
    (fields.borrow(u, v), cast(u32, u < v), "lower_usub_borrow"),
    (gpu.ldexp(a, i & 63), a * reinterpret(f32, (i & 63) + 127 << 23)),
    (fields.insert_field(u, v, w, x), GONE, "lower_bitfield_insert"),
    (fields.extract_field(i, j, k), GONE, "lower_bitfield_extract"),
    (fields.extract_field(u, v, w), GONE, "lower_bitfield_extract"),
    (fields.extract_byte(i, j), i << (3 - j) * 8 >> 24, "lower_extract_byte"),
    (fields.extract_byte(u, v), u >> v * 8 & 0xFF, "lower_extract_byte"),
    (fields.extract_word(i, j), i << (1 - j) * 16 >> 16, "lower_extract_word"),
    (fields.extract_word(u, v), u >> v * 16 & 0xFFFF, "lower_extract_word"),
    *(
        (packing.pack_normalized(field, vec("v", 32 // field.bits)), GONE, f"lower_pack_{name}")
        for name, field in FORMATS.items()
    ),
    *((packing.unpack_normalized(n, u), GONE, f"lower_unpack_{s}") for s, n in FORMATS.items()),
    (functools.reduce(swap, STEPS, u << 16 | u >> 16), bitreverse(u)),
    *folded_comparisons(),
]
LATE = [
    *[(a + b < 0, a < -b), (a + b >= 0, a >= -b), (a + b == 0, a == -b), (a + b != 0, a != -b)],
    *((packing.dot(vec("a", n), vec("b", n)), GONE, "fdot_replicates") for n in (2, 3, 4)),
    (packing.homogeneous_dot(vec("a", 3), vec("b", 4)), GONE, "fdot_replicates"),
]


def test_all_are_here():
    assert len(MAIN) + len(LATE) == 209


@pytest.mark.parametrize(
    ("case", "late"),
    [(case, cases is LATE) for cases in (MAIN, LATE) for case in cases],
    ids=lambda each: str(each[0])[:50] if isinstance(each, tuple) else "",
)
def test_it_becomes_what_it_should(case, late):
    (pattern, result, *options), graph, log = case, Graph(), []
    names = [*variables_of(pattern), p]
    inputs = {n: Value(graph.variable(n.spec.type(n.lanes or 1), n), n.spec) for n in names}
    before = build(pattern, inputs, fold_literals)
    (after,) = flagged(rewritten(flagged([before.node]), options, log, late), ops.NO_FLAGS)
    assert log
    if result is GONE:
        assert before.node.op not in {node.op for node in walk([after])}
    elif isinstance(result, Term):
        assert after is build(result, inputs, fold_literals).node
    else:
        assert after is before.literal(result).node


def values(terms, inputs):
    graph = Graph()
    given = {
        name: Value(graph.const(name.spec.type(), 0), name.spec).literal(value)
        for name, value in inputs.items()
    }
    results = evaluate([build(term, given).node for term in terms], {})
    return [each.bits.astype(np.uint32).view(np.float32).item() for each in results]


@pytest.mark.parametrize(
    ("pattern", "replacement", "inputs", "results"),
    [
        (gpu.logical_xor(a, 0), a, {a: 2.0}, [1.0, 2.0]),
        (
            gpu.ldexp(a, i),
            a * reinterpret(f32, minimum(maximum(i + 127, 0), 255) << 23),
            {a: 0.25, i: 128},
            [2.0**126, np.inf],
        ),
    ],
)
def test_two_were_wrong_as_written(pattern, replacement, inputs, results):
    assert values([pattern, replacement], inputs) == results
    rule = RuleSet(types=[f32])
    rule(pattern, replacement)
    assert [each.verdict for each in prove(rule, jobs=1)] == [Verdict.REFUTED]

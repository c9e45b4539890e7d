"""The rewrites that are algorithms and not rules, against the evaluator."""

import random

import numpy as np
import pytest

from lanefold import targets
from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.fixed_point import floor_divide, floor_modulo
from lanefold.ir.graph import Graph, walk
from lanefold.ir.terms import Value, Variable, build, cast, minimum, sqrt
from lanefold.ir.types import f32, i8, i16, i32, i64, u8, u16, u32
from lanefold.rewrite.collapse import collapse
from lanefold.rewrite.multipliers import reciprocal
from lanefold.rewrite.regroup import regroup
from lanefold.rewrite.rescale import Multiplies, rescale
from lanefold.rewrite.tabulate import tabulate
from lanefold.select.costs import TargetCosts
from lanefold.select.passes import optimize
from lanefold.targets.catalog import target_for
from tests.analysis.random_graphs import ARITHMETIC, EVERY, RandomGraph

a, b = Variable("a"), Variable("b")
WITH_DIVISION = [*ARITHMETIC, ops.LSHR, ops.ASHR, ops.UDIV, ops.UREM, floor_divide, floor_modulo]


def assert_refines(new, old, inputs):
    for got, wanted in zip(evaluate(new, inputs), evaluate(old, inputs), strict=True):
        assert not (~wanted.poison & (got.poison | (got.bits != wanted.bits))).any()


def on_all_inputs(term, *numbers):
    """The term's node, and every combination of values for its variables."""
    graph = Graph()
    nodes = [graph.variable(number.type(), i) for i, number in enumerate(numbers)]
    grids = np.meshgrid(*(np.arange(1 << number.bits) for number in numbers))
    root = build(term, dict(zip((a, b), map(Value, nodes, numbers), strict=False))).node
    return root, {node: grid.ravel() for node, grid in zip(nodes, grids, strict=True)}


def widest(root):
    casts = (ops.ZEXT, ops.SEXT, ops.TRUNC, ops.CONST)
    return max(node.type.bits for node in walk([root]) if node.op not in casts)


def names(root):
    return {node.op.name for node in walk([root])}


@pytest.mark.parametrize("algorithm", [regroup, rescale, collapse])
def test_random_graphs_keep_their_values(algorithm):
    for seed in range(400):
        example = RandomGraph(seed, WITH_DIVISION)
        roots = example.pool[-2:]
        assert_refines(algorithm(roots, Facts()), roots, example.inputs)


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v3", "znver5"])
def test_all_passes_together_keep_values(cpu):
    integer = [op for op in EVERY if op.lanewise and op.name[0] != "f" and "fp" not in op.name]
    integer = [op for op in integer if op not in (ops.BITCAST, ops.POISON, ops.SQRT, ops.CEIL)]
    for seed in range(300):
        example = RandomGraph(seed, integer + WITH_DIVISION * 3)
        roots = [root for root in example.pool[-3:] if not root.type.is_float]
        optimized = optimize(roots, target_for(targets.cpu(cpu)), Facts())
        assert_refines(optimized, roots, example.inputs)


def test_a_sum_narrows_to_its_range_through_values_that_wrap():
    x, y = cast(i64, a), cast(i64, b)
    root, inputs = on_all_inputs((x * 100_000 + y * 7) - x * 99_990 - 2_000, u8, u8)
    (new,) = regroup([root], Facts())
    assert widest(new) == 16
    assert_refines([new], [root], inputs)


def test_a_sum_narrows_to_the_bits_that_are_used():
    root, inputs = on_all_inputs(cast(u8, cast(i32, a) * 70_001 + cast(i32, b) * 90_007), u8, u8)
    (new,) = regroup([root], Facts())
    assert widest(new) == 8
    assert_refines([new], [root], inputs)


def test_whole_multiples_move_outside_a_shift():
    rng = random.Random(1)
    for _ in range(30):
        p, q = (256 * rng.randint(-3, 3) + rng.randint(-100, 100) for _ in range(2))
        total = cast(i32, a) * (p + 1024) + cast(i32, b) * q + rng.randint(-70_000, 70_000)
        root, inputs = on_all_inputs(total >> 8, u8, i8)
        (new,) = rescale([root], Facts())
        assert widest(new) == 16
        assert_refines([new], [root], inputs)


@pytest.mark.parametrize("multiplies", [Multiplies.FLOATS, Multiplies.FRACTIONS])
def test_scalings_of_16_bits_are_exact(multiplies):
    rng = random.Random(2)
    for _ in range(150):
        number, limit = rng.choice([u8, i8, u16, i16]), rng.choice([100, 2295, 30_000, 70_000])
        x = minimum(cast(i32, a), limit) * rng.choice([1, 1, 3, -7, 255, 7282])
        divide = rng.choice([floor_divide, floor_modulo])
        divisor = rng.choice([3, 9, 10, 255, 1000, 65_535, 100_000, rng.randint(2, 5000)])
        root, inputs = on_all_inputs(divide(x + rng.randint(-300, 300), divisor), number)
        assert_refines(rescale([root], Facts(), multiplies), [root], inputs)


def test_quotients_of_wide_sums_by_fractions_are_exact():
    rng, used = random.Random(3), set()
    for _ in range(120):
        divisor = rng.choice([3, 10, 273, 1000, 65_535, rng.randint(3, 5000)])
        p, q = (rng.randint(-100, 1 << rng.choice([9, 14, 20])) for _ in range(2))
        total = cast(i32, a) * p + cast(i32, b) * q + rng.choice([divisor // 2, 0])
        root, inputs = on_all_inputs(floor_divide(total, divisor), u8, rng.choice([u8, i8]))
        (new,) = rescale([root], Facts(), Multiplies.FRACTIONS)
        used |= names(new)
        assert_refines([new], [root], inputs)
    assert used >= {"rounding_mul_high", "doubling_mul_high"}


def test_a_rounded_ninth_is_one_multiply():
    root, _ = on_all_inputs(floor_divide(minimum(a, 9 * 255) + 4, 9), u16)
    (new,) = rescale([root], Facts())
    assert names(new) - {"zext", "trunc"} == {"variable", "const", "umin", "rounding_mul_high"}


def test_reciprocals_are_exact_up_to_their_bound():
    for divisor, largest in [(3, 100), (7, 65_535), (273, 69_615), (641, 1_000_000)]:
        multiplier, shift = reciprocal(divisor, largest)
        x = np.arange(largest + 1)
        assert np.array_equal(x * multiplier >> shift, x // divisor)


def test_requantizing_chains_collapse_to_32_bits_or_stay():
    rng, collapsed = random.Random(3), 0
    for _ in range(12):
        m, n, p = (rng.randint(1 << 30, 1 << 31) for _ in range(3))
        x = (((cast(i64, a) - 120) << 20) * m + (1 << 30)) >> 31
        y = (((cast(i64, b) + 3) << 20) * n + (1 << 31)) >> 32
        root, inputs = on_all_inputs(((x + y) * p + (1 << 49)) >> 50, u8, i8)
        (new,) = collapse([root], Facts())
        collapsed += widest(new) == 32
        assert_refines([new], [root], inputs)
    assert collapsed >= 6


def test_only_a_dear_function_of_a_byte_becomes_a_table():
    costs = TargetCosts(target_for(targets.cpu("znver5")))
    dear = cast(u8, cast(u32, sqrt(cast(f32, cast(i32, a) + 128) * 255.0)))
    for term, is_table in ((dear, True), (a + 1, False)):
        root, inputs = on_all_inputs(term, i8)
        (new,) = tabulate([root], Facts(), costs, lambda node: False)
        assert ("lookup" in names(new)) == is_table
        assert_refines([new], [root], inputs)

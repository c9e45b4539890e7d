"""Each definition against a statement of it in Python's integers."""

import inspect

import numpy as np
import pytest

from lanefold.ir import fixed_point
from lanefold.ir.definitions import Operation, lower
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph
from lanefold.ir.terms import Value
from lanefold.ir.types import INTEGERS, UNSIGNED, Number, to_signed
from lanefold.proof.cases import random_values
from lanefold.proof.claim import traps

COUNT = 1500


def clamp(value, number):
    return min(max(value, number.lowest), number.highest)


def wrap(value, number):
    return to_signed(value, number.bits) if number.signed else value % (1 << number.bits)


def fraction_product(a, b, number):
    return (2 * a * b + (1 << (number.bits - 1))) >> number.bits


# Each takes the operands' values and number, and gives the exact result, or None for poison.
STATEMENTS = {
    "widening_add": lambda a, b, n: a + b,
    "widening_sub": lambda a, b, n: a - b,
    "widening_mul": lambda a, b, n: a * b,
    "widening_shl": lambda a, b, n: (
        wrap(a << b, Number(n.kind, 2 * n.bits)) if 0 <= b < 2 * n.bits else None
    ),
    "saturating_add": lambda a, b, n: clamp(a + b, n),
    "saturating_sub": lambda a, b, n: clamp(a - b, n),
    "mean": lambda a, b, n: (a + b) // 2,
    "rounding_mean": lambda a, b, n: -((-a - b) // 2),
    "rounding_shift": lambda a, b, n: (2 * a + 2**b) // 2 ** (b + 1) if 0 <= b < n.bits else None,
    "absolute_difference": lambda a, b, n: abs(a - b),
    "mul_high": lambda a, b, n: a * b // 2**n.bits,
    "doubling_mul_high": lambda a, b, n: wrap(2 * a * b // 2**n.bits, n),
    "rounding_mul_high": lambda a, b, n: wrap(fraction_product(a, b, n), n),
    "saturating_rounding_mul_high": lambda a, b, n: clamp(fraction_product(a, b, n), n),
    "floor_divide": lambda a, b, n: wrap(a // b, n) if b else 0,
    "floor_modulo": lambda a, b, n: a % b if b else 0,
}

NARROWS = {
    "saturate_shifted": lambda x, n, new: clamp(x // 2**n, new),
    "saturate_rounded": lambda x, n, new: clamp((2 * x + 2**n) // 2 ** (n + 1), new),
    "truncate_shifted": lambda x, n, new: wrap(x // 2**n, new),
    "truncate_rounded": lambda x, n, new: wrap((2 * x + 2**n) // 2 ** (n + 1), new),
}


def run(operation, statics, numbers, lanes=1):
    """The operands and the result of each random case, as lists of lanes."""
    graph, rng = Graph(), np.random.default_rng(0)
    args = [Value(graph.variable(n.type(lanes), i), n) for i, n in enumerate(numbers)]
    inputs = {a.node: random_values(a.node.type, COUNT, rng).reshape(-1, lanes) for a in args}
    values = [*args, operation.make(*statics, *args)]
    columns = [
        np.where(found.poison, None, np.frompyfunc(lambda v, n=n: wrap(v, n), 1, 1)(found.bits))
        for (_, n), found in zip(values, evaluate([v.node for v in values], inputs), strict=True)
    ]
    for trap in evaluate(list(traps(*lower([values[-1].node]))), inputs):
        assert not trap.bits.any()
    return zip(*(column.tolist() for column in columns), strict=True)


def test_every_operation_has_a_statement():
    defined = inspect.getmembers(fixed_point, lambda member: isinstance(member, Operation))
    others = "saturate", "long_division", "dot2", "dot4"
    assert {name for name, _ in defined} == {*STATEMENTS, *NARROWS, *others}


@pytest.mark.parametrize("name", STATEMENTS)
def test_binary_operation(name):
    operation = getattr(fixed_point, name)
    for number in INTEGERS:
        for (a,), (b,), (result,) in run(operation, [], [number, number]):
            assert result == STATEMENTS[name](a, b, number), (number, a, b)
            if operation.commutative:
                assert result == STATEMENTS[name](b, a, number), (number, a, b)


@pytest.mark.parametrize("new", INTEGERS, ids=str)
def test_saturate(new):
    for old in INTEGERS:
        for (x,), (result,) in run(fixed_point.saturate, [new], [old]):
            assert result == clamp(x, new), (old, x)


@pytest.mark.parametrize("name", NARROWS)
def test_a_narrow_with_a_shift(name):
    for new in INTEGERS:
        for old in (each for each in INTEGERS if each.bits == 2 * new.bits):
            for (x,), (n,), (result,) in run(getattr(fixed_point, name), [new], [old, old]):
                assert result == (NARROWS[name](x, n, new) if 0 <= n < old.bits else None)


@pytest.mark.parametrize("number", UNSIGNED, ids=str)
def test_long_division(number):
    for (a,), (b,), (result,) in run(fixed_point.long_division, [], [number, number]):
        assert result == (a // b if b else number.highest), (a, b)


@pytest.mark.parametrize("kinds", ["uu", "ui", "iu", "ii"])
@pytest.mark.parametrize(("operation", "size"), [(fixed_point.dot2, 2), (fixed_point.dot4, 4)])
def test_dot_product(operation, size, kinds):
    for bits in (8, 16):
        wide = Number(kinds[0], size * bits)
        for a, b, result in run(operation, [], [Number(kind, bits) for kind in kinds], lanes=12):
            products = [x * y for x, y in zip(a, b, strict=True)]
            assert result == [wrap(sum(products[i : i + size]), wide) for i in range(0, 12, size)]

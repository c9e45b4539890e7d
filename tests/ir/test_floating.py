"""What NIR's opcodes, in tests/nir, leave untested of the float operations."""

import numpy as np
import pytest

from lanefold.ir.evaluate import as_float, evaluate, float_bits
from lanefold.ir.floating import ldexp, maximum_number, minimum_number
from lanefold.ir.graph import Graph
from lanefold.ir.terms import Value
from lanefold.ir.types import FLOATS, i32
from lanefold.proof.cases import edge_values


def run(operation, numbers, patterns):
    graph = Graph()
    args = [Value(graph.variable(number.type(), i), number) for i, number in enumerate(numbers)]
    inputs = {arg.node: each for arg, each in zip(args, patterns, strict=True)}
    (found,) = evaluate([operation.make(*args).node], inputs)
    assert not found.poison.any()
    return found.bits.ravel()


@pytest.mark.parametrize("number", FLOATS, ids=str)
def test_ldexp_rounds_once_at_any_exponent(number):
    bits, edges = number.bits, edge_values(number.type())
    reach = 3 * np.finfo(f"f{bits // 8}").maxexp
    exponents = np.array([*range(-reach, reach), i32.lowest, i32.highest], np.int32)
    x, n = map(np.ravel, np.meshgrid(edges[~np.isnan(as_float(edges, bits))], exponents))
    with np.errstate(all="ignore"):
        expected = float_bits(np.ldexp(as_float(x, bits), n), bits)
    assert (run(ldexp, [number, i32], [x, n]) == expected).all()


@pytest.mark.parametrize("number", FLOATS, ids=str)
def test_negative_zero_is_the_lesser(number):
    negative = 1 << (number.bits - 1)
    zeros = [[0, negative], [negative, 0]]
    assert run(minimum_number, [number] * 2, zeros).tolist() == [negative] * 2
    assert run(maximum_number, [number] * 2, zeros).tolist() == [0] * 2

import numpy as np
import pytest

from lanefold.ir import fixed_point, ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph
from lanefold.ir.ops import Table
from lanefold.ir.terms import Value
from lanefold.ir.types import Type, float_pattern, u8


def test_one_case_and_one_lane_broadcast():
    graph, type = Graph(), Type(8, 2)
    x, y = graph.variable(type, "x"), graph.variable(type, "y")
    total, constant = evaluate(
        [graph.apply(ops.ADD, x, y), graph.const(type, 7)], {x: [1, 2, -1], y: [[10, 20]]}
    )
    assert total.bits.tolist() == [[11, 21], [12, 22], [9, 19]]
    assert constant.bits.tolist() == [[7, 7]] * 3


def test_a_list_may_mix_negative_and_huge_integers():
    x = Graph().variable(Type(64), "x")
    (value,) = evaluate([x], {x: [-1, 2**64 - 3, 2**63 + 1]})
    assert value.bits[:, 0].tolist() == [2**64 - 1, 2**64 - 3, 2**63 + 1]


def test_a_value_may_be_given_for_an_inner_node():
    graph = Graph()
    x = Value(graph.variable(Type(8), "x"), u8)
    inner = fixed_point.mean.make(x, 3)
    (value,) = evaluate([fixed_point.saturating_add.make(inner, 200).node], {inner.node: [5, 99]})
    assert value.bits[:, 0].tolist() == [205, 255]


def test_an_input_without_a_value_is_named():
    with pytest.raises(KeyError, match="pixel"):
        evaluate([Graph().variable(Type(8), "pixel")], {})


def test_a_run_time_table_is_read_as_patterns():
    graph, table = Graph(), Table(3, source="gamma")
    index = graph.variable(Type(8), "index")
    lookup = graph.node(ops.LOOKUP, Type(16), [index], table)
    (value,) = evaluate([lookup], {index: [2, 0, 3], table: np.array([5, 6, -1], np.int16)})
    assert value.bits[:2, 0].tolist() == [0xFFFF, 5]
    assert value.poison[:, 0].tolist() == [False, False, True]


def test_fma_rounds_once():
    graph, type = Graph(), Type(32, 1, True)
    # The product is half way between two floats, and the addend is too small for a double to see.
    args = [graph.const(type, float_pattern(v, 32)) for v in (1 + 2**-12, 1 + 2**-12, 2**-80)]
    (value,) = evaluate([graph.apply(ops.FMA, *args)], {})
    assert value.bits.item() == float_pattern(1 + 2**-11 + 2**-23, 32)


@pytest.mark.parametrize("bits", [64, 128])
def test_an_integer_rounds_once_to_a_float(bits):
    graph = Graph()
    just_above_half = graph.const(Type(bits), 2**63 + 2**39 + 1)
    (value,) = evaluate([graph.node(ops.UITOFP, Type(32, 1, True), [just_above_half])], {})
    assert value.bits.item() == float_pattern(2**63 + 2**40, 32)

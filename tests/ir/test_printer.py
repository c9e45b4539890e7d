from lanefold.ir import ops
from lanefold.ir.fixed_point import saturate
from lanefold.ir.graph import Graph
from lanefold.ir.ops import Flag
from lanefold.ir.printer import format_graph
from lanefold.ir.terms import Value
from lanefold.ir.types import Type, float_pattern, i16, u8


def test_a_graph_prints_a_line_for_each_operation():
    graph, type = Graph(), Type(16, 2)
    args = graph.variable(type, "x"), graph.const(type, [1, -2])
    total = graph.node(ops.ADD, type, args, None, Flag.nuw | Flag.nsw)
    packed = saturate.make(u8, Value(total, i16)).node
    assert format_graph([graph.shuffle([packed], [1, -1, 0]), total]).splitlines() == [
        "%0: i16x2 = add nuw nsw x, <1 -2>",
        "%1: i8x2 = saturate.u8.i16 %0",
        "%2: i8x3 = shuffle <1 _ 0> %1",
        "return %2, %0",
    ]


def test_leaves_print_as_values():
    graph, half = Graph(), Type(16, 1, True)
    zero, true = graph.const(half, float_pattern(-0.0, 16)), graph.const(Type(1), 1)
    assert format_graph([zero, true, graph.node(ops.POISON, half)]) == "return -0.0, true, poison"

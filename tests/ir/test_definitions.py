from lanefold.ir import ops
from lanefold.ir.definitions import expand, lower
from lanefold.ir.fixed_point import saturate, saturating_add, widening_sub
from lanefold.ir.graph import Graph, walk
from lanefold.ir.terms import Value
from lanefold.ir.types import Type, i8, i16, u8


def operands(number):
    graph = Graph()
    return [Value(graph.variable(number.type(4), name), number) for name in "ab"]


def test_the_definition_gives_the_type_of_the_result():
    node, number = widening_sub.make(*operands(u8))
    assert (node.type, number) == (Type(16, 4), i16)


def test_the_same_operands_with_another_sign_make_another_node():
    a, b = operands(u8)
    signed = saturating_add.make(Value(a.node, i8), Value(b.node, i8))
    assert signed.node is not saturating_add.make(a, b).node


def test_expanding_takes_one_step_and_lowering_takes_all():
    node = saturating_add.make(*operands(u8)).node
    assert expand(node).op is saturate
    assert {each.op for each in walk(lower([node]))} <= set(ops.PRIMITIVES)


def test_lowering_leaves_what_it_is_told_to_keep():
    node = saturating_add.make(*operands(u8)).node
    assert lower([node], keep=lambda each: each.op is saturate) == [expand(node)]

from lanefold.ir import ops
from lanefold.ir.graph import Graph, count_uses, transform, walk
from lanefold.ir.ops import Flag
from lanefold.ir.types import Type, float_pattern

I8 = Type(8)


def variables(type=I8):
    graph = Graph()
    return graph, graph.variable(type, "x"), graph.variable(type, "y")


def test_equal_nodes_are_one_object():
    graph, x, y = variables()
    assert graph.apply(ops.ADD, x, y) is graph.apply(ops.ADD, y, x)
    assert graph.apply(ops.SUB, x, y) is not graph.apply(ops.SUB, y, x)
    assert graph.apply(ops.ADD, x, y) is not graph.node(ops.ADD, I8, [x, y], None, Flag.nuw)


def test_a_constant_goes_on_the_right():
    graph = Graph()
    three, x = graph.const(I8, 3), graph.variable(I8, "x")
    assert graph.apply(ops.MUL, three, x).args == (x, three)


def test_constants_are_interned_by_their_bits():
    graph, vector, single = Graph(), Type(8, 2), Type(32, 1, True)
    assert graph.const(vector, -1) is graph.const(vector, [255, -1])
    assert graph.const(vector, [1, 2]).constant is None
    assert graph.const(single, float_pattern(-0.0, 32)) is not graph.const(single, 0)


def test_a_bitcast_that_spreads_poison_is_kept():
    graph, x, _ = variables(Type(16, 2))
    assert graph.bitcast(graph.bitcast(x, Type(32)), x.type) is not x
    assert graph.bitcast(graph.bitcast(x, Type(16, 2, True)), x.type) is x


def test_a_walk_gives_each_node_once_and_after_its_operands():
    graph, x, y = variables()
    shared = graph.apply(ops.SUB, x, y)
    root = graph.apply(ops.SUB, shared, shared)
    assert list(walk([root, x])) == [x, y, shared, root]
    assert list(walk([root], known={shared})) == [root]
    assert count_uses([root, x]) == {x: 2, y: 1, shared: 2, root: 1}


def test_a_long_chain_needs_no_recursion():
    graph, x, y = variables()
    old, new = x, y
    for _ in range(5000):
        old, new = graph.apply(ops.SUB, old, old), graph.apply(ops.SUB, new, new)
    assert transform([old], lambda node: y if node is x else node) == [new]

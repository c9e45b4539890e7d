from lanefold.ir.graph import Graph
from lanefold.ir.types import Type
from lanefold.report.drawings import shuffles
from lanefold.targets.x86 import instructions


def labels(drawing):
    return {row.label: [cell.label for cell in row.cells] for row in drawing.rows}


def test_a_shuffle_is_drawn_with_the_origin_of_each_lane():
    graph = Graph()
    a, b = (graph.variable(Type(32, 4), name) for name in "ab")
    (drawing,) = shuffles([graph.shuffle([a, b], [7, 0, -1, 2]), graph.shuffle([a], [2, 3])])
    assert labels(drawing)["result"] == ["7", "0", "·", "2"]
    assert [cell.origin for cell in drawing.rows[1].cells] == [(2, 3), (0, 0), None, (0, 2)]


def test_an_instruction_is_drawn_from_its_definition():
    graph = Graph()
    bytes_ = graph.variable(Type(8, 32), "bytes")
    controls = graph.const(bytes_.type, [1, 0x80] * 16)
    (drawing,) = shuffles([instructions.vpshufb.node(bytes_, controls)])
    assert labels(drawing)["result"] == ["1", "·"] * 8 + ["17", "·"] * 8


def test_arithmetic_across_lanes_is_no_shuffle():
    graph = Graph()
    a, b = (graph.variable(Type(16, 16), name) for name in "ab")
    assert not list(shuffles([instructions.vpmaddwd.node(a, b)]))

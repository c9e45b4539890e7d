"""Claims that the rule language cannot state."""

from lanefold.ir import ops
from lanefold.ir.graph import Graph
from lanefold.ir.ops import Flag, Table
from lanefold.ir.types import Type
from lanefold.proof.claim import refines
from lanefold.proof.refinement import Verdict, decide


def verdict(source, target):
    return decide(refines(source, target)).verdict


def test_a_flag_may_be_dropped_but_not_added():
    graph = Graph()
    args = [graph.variable(Type(33, 3), name) for name in "ab"]
    plain, flagged = (
        graph.apply(ops.ADD, *args),
        graph.node(ops.ADD, args[0].type, args, None, Flag.nsw),
    )
    assert (verdict(flagged, plain), verdict(plain, flagged)) == (Verdict.PROVED, Verdict.REFUTED)


def test_a_trap_in_a_dropped_lane_counts():
    graph, type = Graph(), Type(32, 2)
    a = graph.variable(type, "a")
    for unused, expected in ((1, Verdict.PROVED), (0, Verdict.REFUTED)):
        quotient = graph.apply(ops.UDIV, a, graph.const(type, [1, unused]))
        assert verdict(graph.shuffle([a], [0]), graph.shuffle([quotient], [0])) is expected


def test_a_known_table_is_its_entries():
    graph = Graph()
    index = graph.variable(Type(32), "index")
    doubles = graph.node(ops.LOOKUP, Type(8), [index], Table(100, bytes(range(0, 200, 2))))
    doubled = graph.resize(graph.apply(ops.ADD, index, index), 8)
    assert (verdict(doubles, doubled), verdict(doubled, doubles)) == (
        Verdict.PROVED,
        Verdict.REFUTED,
    )


def test_a_run_time_table_may_hold_anything():
    graph, table, word = Graph(), Table(16, source="table"), Type(32)
    index = graph.variable(Type(8), "index")

    def entry(at):
        return graph.node(ops.LOOKUP, word, [at], table)

    masked = graph.apply(ops.AND, index, graph.const(index.type, 15))
    assert verdict(entry(index), entry(masked)) is Verdict.PROVED
    is_needle = graph.apply(ops.EQ, entry(index), graph.const(word, 123456789))
    case = decide(refines(is_needle, graph.const(Type(1), 0))).case
    assert case[table][case[index][0]] == 123456789


def test_what_has_no_encoding_is_unsupported():
    graph = Graph()
    a = graph.variable(Type(32, 1, True), "a")
    assert verdict(graph.node(ops.ROW, a.type, [a], 1), a) is Verdict.UNSUPPORTED
    loose = graph.node(ops.FADD, a.type, [a, a], None, Flag.afn)
    assert verdict(graph.apply(ops.FADD, a, a), loose) is Verdict.UNSUPPORTED

import logging

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.graph import Graph, walk
from lanefold.ir.ops import Flag
from lanefold.ir.printer import format_graph
from lanefold.ir.terms import Variable, minimum, widen
from lanefold.ir.types import Type, f32, i8, i32, u8, u32
from lanefold.rewrite.driver import rewrite
from lanefold.rewrite.matcher import RuleIndex
from lanefold.rewrite.rule import RuleSet

a, b, c = Variable("a"), Variable("b"), Variable("c")
k = Variable("k", constant=True)


def run(rule, roots, features=frozenset(), log=None):
    return rewrite(roots, RuleIndex(rule.rules, features), lambda node: 1, Facts(), log)


def variables(names, type=Type(32)):  # noqa: B008
    graph = Graph()
    return graph, *(graph.variable(type, name) for name in names)


def test_commutative_operands_match_in_either_order():
    rule = RuleSet([u32])
    rule((a + b) - b, a)
    graph, x, y = variables("xy")
    total = graph.apply(ops.ADD, x, y)
    roots = [graph.apply(ops.SUB, total, x), graph.apply(ops.SUB, total, y)]
    assert run(rule, roots) == [y, x]


def test_a_lanewise_rule_fires_at_any_lane_count():
    rule = RuleSet([u32])
    rule(a + 0, a)
    graph, x = variables("x", Type(32, 5))
    assert run(rule, [graph.apply(ops.ADD, x, graph.const(x.type, 0))]) == [x]


def test_a_rule_fires_only_if_enough_nodes_die():
    rule = RuleSet([u32])
    rule(a * b + a * c, a * (b + c))
    graph, x, y, z = variables("xyz")
    first, second = graph.apply(ops.MUL, x, y), graph.apply(ops.MUL, x, z)
    total = graph.apply(ops.ADD, first, second)
    assert run(rule, [total]) == [graph.apply(ops.MUL, x, graph.apply(ops.ADD, y, z))]
    assert run(rule, [total, first, second]) == [total, first, second]


def test_a_condition_is_shown_by_analysis():
    rule = RuleSet([u32])
    rule(minimum(a, k), a, when=a <= k)
    graph, x = variables("x", Type(8))
    wide = graph.resize(x, 32)
    loose, tight = (graph.apply(ops.UMIN, wide, graph.const(wide.type, n)) for n in (255, 254))
    assert run(rule, [loose, tight]) == [wide, tight]


def test_needs_and_freedoms_gate_a_rule():
    rule = RuleSet([f32])
    rule(a + 0.0, a, freedoms=Flag.nsz, needs="feature")
    graph, x = variables("x", f32.type())
    zero = graph.const(x.type, 0)
    strict = graph.apply(ops.FADD, x, zero)
    free = graph.node(ops.FADD, x.type, (x, zero), flags=Flag.nsz)
    assert run(rule, [strict, free], frozenset(["feature"])) == [strict, x]
    assert run(rule, [free]) == [free]


def test_an_extension_matches_only_values_that_it_could_have_made():
    rule = RuleSet([i8], always=True)
    rule(minimum(widen(a), widen(b)), widen(minimum(a, b)))
    graph, x = variables("x", Type(8))
    wide = graph.resize(x, 16, signed=True)
    fitting, beyond = (graph.apply(ops.SMIN, wide, graph.const(wide.type, n)) for n in (-5, 200))
    unsigned = graph.apply(ops.SMIN, wide, graph.resize(x, 16))
    narrowed, *others = run(rule, [fitting, unsigned])
    assert format_graph([narrowed]) == "%0: i8 = smin x, -5\n%1: i16 = sext %0\nreturn %1"
    assert others == [unsigned]
    assert run(rule, [beyond]) == [beyond]


def test_rules_that_undo_each_other_or_grow_for_ever_stop():
    for pairs in ([(a - b, a + -b), (a + -b, a - b)], [(a - b, (a + 1) - (b + 1))]):
        rule = RuleSet([u32], always=True)
        for pattern, replacement in pairs:
            rule(pattern, replacement)
        graph, x, y = variables("xy")
        (result,) = run(rule, [graph.apply(ops.SUB, x, y)])
        assert {x, y} <= set(walk([result]))


def test_a_replacement_that_contains_its_root_is_refused():
    rule = RuleSet([u8], always=True)
    rule(a + b, (a + b) ^ 0)
    graph, x, y = variables("xy", Type(8))
    total = graph.apply(ops.ADD, x, y)
    assert run(rule, [total]) == [total]


def test_a_long_chain_needs_no_recursion():
    rule = RuleSet([i32])
    rule((a ^ b) ^ b, a)
    graph, x, y = variables("xy")
    chain = x
    for _ in range(20_000):
        chain = graph.apply(ops.XOR, chain, y)
    assert run(rule, [chain]) == [x]


def test_firings_are_logged_with_their_place(caplog):
    rule = RuleSet([u32])
    rule(a - a, 0)
    graph, x = variables("x")
    root, log = graph.apply(ops.SUB, x, x), []
    with caplog.at_level(logging.DEBUG, "lanefold.rewrite"):
        (zero,) = run(rule, [root], log=log)
    assert log == [(rule.rules[0], root, zero)]
    assert f"test_driver.py:{rule.rules[0].line}: a - a -> 0" in caplog.text

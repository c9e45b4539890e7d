"""What each analysis says of a random graph is true on every case that the evaluator tries."""

import itertools
import random

import numpy as np
import pytest

from lanefold.analysis.bits import demanded_bits
from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import LinearForms
from lanefold.ir import ops
from lanefold.ir.evaluate import Lanes, evaluate, patterns
from lanefold.ir.graph import Graph, transform
from lanefold.ir.printer import format_graph
from lanefold.ir.types import Type, to_signed
from lanefold.proof.cases import random_values
from tests.analysis.random_graphs import ARITHMETIC, EVERY, RandomGraph

SEEDS = range(300)
MIXED = [*EVERY, ops.ADD, ops.SUB]  # Sums would else grow rare as operations are added.


@pytest.fixture(scope="module", params=[MIXED, ARITHMETIC], ids=["every operation", "arithmetic"])
def graphs(request):
    return [RandomGraph(seed, request.param) for seed in SEEDS]


def explain(node, claim):
    return f"{claim} is wrong for\n{format_graph([node])}"


def test_the_graphs_have_every_operation():
    assert {node.op for seed in range(80) for node in RandomGraph(seed).nodes} >= set(EVERY)


def test_ranges(graphs):
    telling = 0
    for graph in graphs:
        facts = Facts()
        for node in graph.nodes:
            range, (values, defined) = facts.range(node), graph.integers(node)
            values = values[defined]
            assert ((values - range.low) % 2**range.bits <= range.span).all(), explain(node, range)
            for signed in (False, True):
                low, high = range.bounds(signed)
                read = to_signed(values, range.bits) if signed else values
                assert ((low <= read) & (read <= high)).all(), explain(node, (low, high))
            telling += 0 < range.span < node.type.mask
    assert telling > 5 * len(graphs)


def test_known_bits(graphs):
    telling = 0
    for graph in graphs:
        facts = Facts()
        for node in graph.nodes:
            known, (values, defined) = facts.known_bits(node), graph.integers(node)
            mask = known.zeros | known.ones
            assert (values[defined] & known.zeros == 0).all(), explain(node, known)
            assert (values[defined] & known.ones == known.ones).all(), explain(node, known)
            telling += 0 < mask < node.type.mask
    assert telling > 3 * len(graphs)


def test_a_condition_that_holds_is_never_false(graphs):
    telling = 0
    for graph in graphs:
        facts, make = Facts(), graph.graph
        conditions = [node for node in graph.nodes if node.type.bits == 1]
        for node in (node for node in graph.pool if not node.type.is_float):
            mask = graph.random.choice([1, 3, 6, 1 << (node.type.bits - 1)])
            masked = make.apply(ops.AND, node, make.const(node.type, mask))
            conditions += [make.apply(ops.EQ, masked, make.const(node.type, c)) for c in (0, mask)]
        shown = [condition for condition in conditions if facts.holds(condition)]
        for condition, (bits, poison) in zip(shown, evaluate(shown, graph.inputs), strict=True):
            assert (poison | (bits == 1)).all(), explain(condition, True)
        telling += len(shown)
    assert telling > len(graphs)


def with_variable(root, old):
    new = root.graph.variable(old.type, "changed")
    return transform([root], lambda node: new if node is old else node)[0]


def test_bits_that_are_not_demanded_do_not_matter(graphs):
    telling = 0
    for graph in graphs:
        for root in graph.pool[-3:]:
            expected = graph.values[root]
            for node, demanded in demanded_bits([root]).items():
                if demanded == node.type.mask or node.op is ops.CONST:
                    continue
                bits, poison = graph.values[node]
                noise = random_values(node.type, bits.size, graph.rng).reshape(bits.shape)
                changed = Lanes(
                    bits ^ patterns(noise.astype(object) & ~demanded, node.type.bits), poison
                )
                (found,) = evaluate(
                    [with_variable(root, node)],
                    {**graph.inputs, graph.graph.variable(node.type, "changed"): changed},
                )
                same = (found.poison == expected.poison) & (
                    found.poison | (found.bits == expected.bits)
                )
                assert same.all(), explain(root, f"{demanded:#x} of {node}")
                telling += 1
    assert telling > len(graphs)


@pytest.mark.parametrize("limit", [2, 256])
def test_a_linear_form_is_congruent_to_its_node(graphs, limit):
    telling = 0
    for graph in graphs:
        forms = LinearForms(Facts().range, limit=limit)
        for node in graph.nodes:
            form, (values, defined) = forms[node], graph.integers(node)
            total = np.full(values.shape, form.constant, object)
            for (atom, signed), coefficient in form.terms.items():
                lanes, atom_defined = graph.integers(atom)
                assert (atom_defined | ~defined).all(), explain(node, form)
                total += coefficient * (to_signed(lanes, atom.type.bits) if signed else lanes)
            assert ((total - values)[defined] & node.type.mask == 0).all(), explain(node, form)
            low, high = forms.bounds(form)
            assert ((low <= total) & (total <= high))[defined].all(), explain(node, (low, high))
            telling += len(form.terms) > 1
    assert telling > len(graphs) / 4


def test_the_range_of_a_blend_holds_for_every_input():
    """Sums of products that share a factor are bounded at corners, not term by term."""
    rng, tightened = random.Random(0), 0
    cases = np.array(list(itertools.product(range(8), repeat=3)))
    for _ in range(400):
        graph = Graph()
        inputs = {graph.variable(Type(3), name): cases[:, name] for name in range(3)}
        root = blend(rng, list(inputs))
        facts, (found,) = Facts(), evaluate([root], inputs)
        bounds = facts.range(root)
        offsets = (found.bits.astype(object) - bounds.low) % 2**bounds.bits
        assert (offsets <= bounds.span).all(), explain(root, bounds)
        tightened += bounds.span < min(sum(facts.range(a).span for a in root.args), root.type.mask)
    assert tightened > 40


def blend(rng, variables):
    graph, bits = variables[0].graph, rng.choice([8, 12, 16])
    signed = {variable: rng.random() < 0.3 for variable in variables}

    def resized(node, width):
        return graph.resize(node, width, signed.get(node, rng.random() < 0.5))

    def factor(width):
        own = rng.choice([4, width, width])
        args = [resized(rng.choice(variables), own), graph.const(Type(own), rng.randint(-8, 8))]
        return resized(graph.apply(rng.choice([ops.ADD, ops.SUB]), *rng.sample(args, 2)), width)

    def product():
        width = rng.choice([6, bits, bits])
        return resized(graph.apply(ops.MUL, factor(width), factor(width)), bits)

    return graph.apply(rng.choice([ops.ADD, ops.SUB]), product(), product())

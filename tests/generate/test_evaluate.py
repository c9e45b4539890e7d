"""The C's primitives against the evaluator's."""

import numpy as np

from lanefold.generate.recipe import EVALUATED
from lanefold.ir import ops
from lanefold.ir.evaluate import as_float, evaluate, float_bits, patterns
from lanefold.ir.graph import Graph
from lanefold.ir.types import Type
from lanefold.proof.cases import edge_values, random_values
from lanefold.rules.files import load_rules
from tests.generate.hosts import EXAMPLE, HERE, compile_c, needs_c, run, write_pass

INTEGERS = [Type(bits) for bits in (1, 8, 24, 32, 64)]
FLOATS = [Type(bits, 1, True) for bits in (16, 32, 64)]
CASES = 400
ON_FLOATS = dict.fromkeys(
    (ops.FADD, ops.FSUB, ops.FMUL, ops.FDIV, ops.COPYSIGN), 2
) | dict.fromkeys((ops.FNEG, ops.FABS, ops.FLOOR, ops.CEIL, ops.FTRUNC, ops.RINT), 1)


def conversions(olds, news, is_valid=lambda old, new: True):
    return [(new, [old]) for old in olds for new in news if is_valid(old.bits, new.bits)]


def signatures(op):
    casts = {
        (ops.TRUNC,): conversions(INTEGERS, INTEGERS, int.__gt__),
        (ops.ZEXT, ops.SEXT): conversions(INTEGERS, INTEGERS, int.__lt__),
        (ops.FPEXT,): conversions(FLOATS, FLOATS, int.__lt__),
        (ops.FPTRUNC,): conversions(FLOATS, FLOATS, int.__gt__),
        (ops.FPTOSI, ops.FPTOUI): conversions(FLOATS, INTEGERS),
        (ops.SITOFP, ops.UITOFP): conversions(INTEGERS, FLOATS),
        (ops.BITCAST,): conversions(FLOATS, INTEGERS, int.__eq__),
        (ops.SELECT,): [(type, [Type(1), type, type]) for type in INTEGERS],
        ops.INTEGER_COMPARISONS: [(Type(1), [type] * 2) for type in INTEGERS],
        ops.FLOAT_COMPARISONS: [(Type(1), [type] * 2) for type in FLOATS],
        (ops.ABS, ops.CTPOP, ops.CTLZ, ops.CTTZ): [(type, [type]) for type in INTEGERS],
        tuple(ON_FLOATS): [(type, [type] * ON_FLOATS.get(op, 0)) for type in FLOATS],
    }
    others = [(type, [type] * 2) for type in INTEGERS]
    return next((found for group, found in casts.items() if op in group), others)


def values(type, rng):
    """With numbers that are a tie, or just beside one, for some precision."""
    shifts = rng.integers(0, type.bits, CASES).astype(np.uint64)
    random = patterns(rng.integers(0, 2**64, CASES, np.uint64), type.bits)
    ties = (random >> shifts | 1) << shifts | rng.integers(0, 2, CASES, np.uint64)
    pools = [edge_values(type), random_values(type, CASES, rng), patterns(ties, type.bits)]
    if type.is_float:
        halves = rng.integers(-99, 99, CASES) / 2
        scaled = rng.integers(1, 4096, CASES) * 2.0 ** rng.choice([-160, -150, -36, -26, 4], CASES)
        pools += [float_bits(each, type.bits) for each in (halves, scaled)]
    return rng.permutation(np.concatenate([rng.choice(each.ravel(), CASES) for each in pools]))[
        :CASES
    ]


@needs_c
def test_each_primitive_has_the_evaluators_bits(tmp_path):
    write_pass(load_rules(EXAMPLE / "rules.py"), tmp_path)
    program, rng = (
        compile_c(tmp_path, "primitives", HERE / "primitives.c"),
        np.random.default_rng(0),
    )
    rows, expected = [], []
    for number, op in enumerate(EVALUATED.values()):
        for result, types in signatures(op):
            graph = Graph()
            with np.errstate(all="ignore"):
                inputs = {graph.variable(t, i): values(t, rng) for i, t in enumerate(types)}
            node = graph.node(op, result, list(inputs))
            expected.append((node, evaluate([node], inputs)[0]))
            for case in zip(*inputs.values(), strict=True):
                words = [number, types[0].bits, result.bits, *case, 0, 0][:6]
                rows.append(" ".join(f"{word:x}" for word in words))
    printed = run(program, input="\n".join(rows)).stdout.split()
    results = np.array([int(word, 16) for word in printed], np.uint64).reshape(-1, CASES, 1)
    for (node, (bits, poison)), found in zip(expected, results, strict=True):
        agrees = poison | (found == bits)
        if node.type.is_float:
            agrees |= np.isnan(as_float(np.stack([found, bits]), node.type.bits)).all(axis=0)
        assert agrees.all(), (node, node.args, found[~agrees][0], bits[~agrees][0])

"""Three statements of each primitive must agree: the evaluator, the SMT encoding and LLVM."""

import re
from itertools import product

import numpy as np
import pytest
from bitwuzla import Bitwuzla, Option, Options, Result
from llvmlite import binding

from lanefold.ir import ops
from lanefold.ir.evaluate import Lanes, as_float, evaluate
from lanefold.ir.graph import Graph, transform, walk
from lanefold.ir.ops import NO_FLAGS, Flag, Table
from lanefold.ir.types import Type
from lanefold.llvm import codegen
from lanefold.llvm.cpu import host
from lanefold.llvm.spelling import spell_type
from lanefold.proof.cases import random_values, row
from lanefold.proof.encoding import Encoder
from lanefold.proof.float_laws import LAWFUL
from lanefold.proof.lanes import scalarize

INTEGERS = [Type(bits) for bits in (1, 7, 8, 33, 64, 65, 128)]
FLOATS = [Type(bits, 1, True) for bits in (16, 32, 64)]
BOOLEAN = Type(1)
WRAPS = [Flag.nuw, Flag.nsw, Flag.nuw | Flag.nsw]
FINITE = [Flag.nnan, Flag.ninf]


def named(names):
    return [getattr(ops, name.upper()) for name in names.split()]


FLAGS = {
    **dict.fromkeys(named("add sub mul shl trunc"), WRAPS),
    **{op: [Flag.exact] for op in named("lshr ashr udiv sdiv")},
    **{op: [Flag.nneg] for op in named("zext uitofp")},
    ops.OR: [Flag.disjoint],
    **dict.fromkeys(named("fadd fsub fmul fdiv frem fma copysign fneg fabs sqrt"), FINITE),
    **dict.fromkeys(named("floor ceil ftrunc rint fpext fptrunc oeq une uno olt ole"), FINITE),
}


def alike(types, arity, result=None):
    return [(result or type, [type] * arity, None) for type in types]


def casts(olds, news, keep=lambda old, new: True):
    return [(new, [old], None) for old, new in product(olds, news) if keep(old.bits, new.bits)]


def table(length, type):
    entries = random_values(type, length, np.random.default_rng(length))
    return Table(length, entries.astype(f"<u{type.bytes}").tobytes())


# For each operation: (result type, operand types, attribute).
SHAPES = {
    **dict.fromkeys(named("add sub mul and or xor umin umax smin smax"), alike(INTEGERS, 2)),
    **dict.fromkeys(named("shl lshr ashr udiv sdiv urem srem"), alike(INTEGERS, 2)),
    **dict.fromkeys(named("abs ctpop ctlz cttz"), alike(INTEGERS, 1)),
    **dict.fromkeys(ops.INTEGER_COMPARISONS, alike(INTEGERS, 2, BOOLEAN)),
    **dict.fromkeys(ops.FLOAT_COMPARISONS, alike(FLOATS, 2, BOOLEAN)),
    **dict.fromkeys(named("fadd fsub fmul fdiv frem copysign"), alike(FLOATS, 2)),
    **dict.fromkeys(named("fneg fabs sqrt floor ceil ftrunc rint"), alike(FLOATS, 1)),
    ops.FMA: alike(FLOATS, 3),
    ops.FREEZE: alike(INTEGERS + FLOATS, 1),
    ops.SELECT: [(type, [BOOLEAN, type, type], None) for type in INTEGERS + FLOATS]
    + [(Type(7, 3), [BOOLEAN, Type(7, 3), Type(7, 3)], None)],
    ops.TRUNC: casts(INTEGERS, INTEGERS, int.__gt__),
    **dict.fromkeys(named("zext sext"), casts(INTEGERS, INTEGERS, int.__lt__)),
    ops.FPEXT: casts(FLOATS, FLOATS, int.__lt__),
    ops.FPTRUNC: casts(FLOATS, FLOATS, int.__gt__),
    **dict.fromkeys(named("fptosi fptoui"), casts(FLOATS, [*INTEGERS, Type(1100)])),
    **dict.fromkeys(named("sitofp uitofp"), casts([*INTEGERS, Type(1100)], FLOATS)),
    ops.BITCAST: [
        (new, [old], None)
        for pair in [
            (Type(32), Type(32, 1, True)),
            (Type(16, 4, True), Type(64, 1, True)),
            (Type(1, 7), Type(7)),
            (Type(6, 4), Type(8, 3)),
            (Type(64, 2), Type(128)),
            (Type(65, 2), Type(26, 5)),
            (Type(128, 3), Type(96, 4)),
        ]
        for old, new in (pair, pair[::-1])
    ],
    ops.SHUFFLE: [
        (Type(7, 5), [Type(7, 3)] * 2, (5, 0, -1, 3, 3)),
        (Type(65, 2), [Type(65)], (0, 0)),
        (Type(32, 1, True), [Type(32, 4, True)], (2,)),
    ],
    ops.PERMUTE: [
        (Type(bits, 3), [Type(bits, 5), Type(index, 3)], None)
        for bits, index in [(8, 1), (7, 3), (128, 8), (33, 65)]
    ],
    ops.LOOKUP: [
        (Type(bits), [Type(index)], table(length, Type(bits)))
        for bits, index, length in [(8, 8, 256), (16, 7, 5), (64, 65, 33), (32, 1, 3), (8, 8, 1)]
    ],
}
# LLVM IR has a lookup only as a load.
FOLDED = [op for op in SHAPES if op is not ops.LOOKUP]


def trials(op, count, flags):
    """A node of variables, and `count` cases for them, for each shape of `op`."""
    rng = np.random.default_rng(0)
    for (type, operands, attr), flag in product(SHAPES[op], flags):
        graph = Graph()
        args = [graph.variable(operand, number) for number, operand in enumerate(operands)]
        inputs = {}
        for arg in args:
            shape = count, arg.type.lanes
            bits = random_values(arg.type, count * arg.type.lanes, rng).reshape(shape)
            inputs[arg] = Lanes(bits, rng.random(shape) < 0.05)
        if op is ops.FMA:  # Cancellation shows whether the product was rounded.
            (product_,) = evaluate(
                [graph.apply(ops.FNEG, graph.apply(ops.FMUL, *args[:2]))], inputs
            )
            inputs[args[2]].bits[::3] = product_.bits[::3]
        yield graph.node(op, type, args, attr, flag), inputs


def canonical(lanes, node):
    """Computed NaNs are all alike."""
    if not node.type.is_float or node.op in named("fneg fabs copysign bitcast select shuffle"):
        return lanes
    is_nan = np.isnan(as_float(np.array([lane or 0 for lane in lanes], np.uint64), node.type.bits))
    return ["nan" if nan else lane for lane, nan in zip(lanes, is_nan, strict=True)]


def with_constants(root, values):
    return transform([root], lambda node: values.get(node, node))[0]


def solve(roots):
    """The value that the encoding gives each closed scalar node."""
    smt = Encoder()
    encoded = [smt.encode(root) for root in roots]
    options = Options()
    options.set(Option.PRODUCE_MODELS, True)
    solver = Bitwuzla(smt.manager, options)
    solver.assert_formula(smt.all(*smt.laws()))
    assert solver.check_sat() == Result.SAT
    return [
        None if solver.get_value(poison).value() else int(solver.get_value(bits).value(2), 2)
        for bits, poison in encoded
    ]


def test_every_primitive_is_covered():
    """The transcendentals are encoded by their laws, which have their own tests."""
    covered = {*SHAPES, *LAWFUL}
    assert set(ops.PRIMITIVES) - covered == {ops.CONST, ops.POISON, ops.VARIABLE, ops.LOAD}


@pytest.mark.parametrize("op", SHAPES, ids=str)
def test_the_encoding_agrees_with_the_evaluator(op):
    count = 48 if op in ops.CASTS or op in named("ctpop ctlz cttz lookup") else 120
    flags = [NO_FLAGS, *FLAGS.get(op, FINITE if op is ops.SELECT else [])]
    for node, inputs in trials(op, count, flags):
        (expected,) = evaluate([node], inputs)
        graph, lanes = node.graph, scalarize([node])
        roots = []
        for case in range(count):
            values = {
                lane: graph.node(ops.POISON, lane.type) if v is None else graph.const(lane.type, v)
                for arg in node.args
                for lane, v in zip(lanes[arg], row(inputs[arg], case), strict=True)
            }
            roots += [with_constants(lane, values) for lane in lanes[node]]
        found = solve(roots)
        wanted = [lane for case in range(count) for lane in row(expected, case)]
        if op is ops.FREEZE:  # Any value will do for poison, and the evaluator's is zero.
            assert None not in found
            found = np.where(inputs[node.args[0]].poison[:, 0], 0, np.array(found, object)).tolist()
        assert canonical(found, node) == canonical(wanted, node), (node, node.args, node.flags)


def fold(roots):
    """The lanes that LLVM folds each closed node to, or None where it does not."""
    module = codegen.new_module(host())
    for root in roots:
        bits = root.graph.bitcast(root, Type(root.type.bits, root.type.lanes))
        function = module.function(
            f"f{len(module.functions)}", spell_type(bits.type), [], exported=True
        )
        function.do(f"ret {function.typed(bits)}")
    parsed = binding.parse_assembly(str(module))
    machine = binding.Target.from_triple(host().triple).create_target_machine()
    builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options())
    passes = binding.create_new_module_pass_manager()
    passes.add_instruction_combine_pass()
    passes.run(parsed, builder)
    words = {"poison": None, "undef": None, "true": 1, "false": 0, "zeroinitializer": 0}
    for root, text in zip(roots, re.findall(r"  ret (.*)", str(parsed)), strict=True):
        found = re.findall(rf"-?\b\d+\b(?! x)|{'|'.join(words)}", text)
        lanes = [words[word] if word in words else int(word) & root.type.mask for word in found]
        yield None if "%" in text else lanes * (root.type.lanes // len(lanes))


@pytest.mark.parametrize("op", FOLDED, ids=str)
def test_llvm_folds_constants_as_the_evaluator_does(op):
    count = 40 if op in ops.CASTS else 100
    for node, inputs in trials(op, count, [NO_FLAGS]):
        widths = sorted([node.type.bits, node.args[0].type.bits])
        if op is ops.BITCAST and widths[1] % widths[0]:
            continue  # LLVM 22 folds <4 x i6> to <3 x i8> as if lanes mapped one to one.
        inputs = {arg: value.bits for arg, value in inputs.items()}
        (expected,) = evaluate([node], inputs)
        roots = [
            with_constants(
                node, {a: a.graph.const(a.type, v[case].tolist()) for a, v in inputs.items()}
            )
            for case in range(count)
        ]
        folded = [(case, lanes) for case, lanes in enumerate(fold(roots)) if lanes]
        assert len(folded) > count / 3
        for case, lanes in folded:
            if op in ops.DIVISIONS and expected.poison[case].any():
                continue  # It traps, so LLVM may fold it to anything.
            operands = [each.attr for each in walk([roots[case]])]
            assert canonical(lanes, node) == canonical(row(expected, case), node), (node, operands)


@pytest.mark.parametrize(
    ("op", "flag", "kept", "broken"),
    [
        (ops.ADD, Flag.nuw, (200, 55), (200, 56)),
        (ops.ADD, Flag.nsw, (-1, -127), (-2, -127)),
        (ops.SUB, Flag.nuw, (3, 3), (3, 4)),
        (ops.SUB, Flag.nsw, (-1, -128), (0, -128)),
        (ops.MUL, Flag.nuw, (15, 17), (16, 16)),
        (ops.MUL, Flag.nsw, (-64, 2), (-128, -1)),
        (ops.SHL, Flag.nuw, (1, 7), (2, 7)),
        (ops.SHL, Flag.nsw, (-1, 7), (1, 7)),
        (ops.ASHR, Flag.exact, (-8, 3), (-8, 4)),
        (ops.SDIV, Flag.exact, (-9, 3), (-9, 2)),
        (ops.OR, Flag.disjoint, (5, 10), (5, 12)),
    ],
)
def test_a_flag_makes_poison_just_past_its_promise(op, flag, kept, broken):
    graph, type = Graph(), Type(8, 2)
    args = [graph.const(type, lanes) for lanes in zip(kept, broken, strict=True)]
    (value,) = evaluate([graph.node(op, type, args, None, flag)], {})
    assert value.poison.tolist() == [[False, True]]

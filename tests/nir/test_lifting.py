"""Mesa's rules on LLVM IR."""

import pytest
from typer.testing import CliRunner

from lanefold.cli.main import app
from lanefold.ir import intrinsics, ops
from lanefold.ir.fixed_point import saturating_add, saturating_sub
from lanefold.ir.graph import Graph, transform
from lanefold.ir.terms import Value
from lanefold.ir.types import FLOATS, INTEGERS, UNSIGNED, Type, float_pattern
from lanefold.nir.lifting import OPCODE_OF, Lifting
from lanefold.nir.sizing import retyped
from lanefold.proof.cases import sample, try_cases
from lanefold.proof.claim import refines
from tests.ir.test_primitives import SHAPES
from tests.nir.mesa_files import write

EXTREMES = [intrinsics.FLOATING[a + b] for b in ("imumnum", "num") for a in ("min", "max")]


def examples():
    graph = Graph()
    for op in filter(ops.PRIMITIVES.__contains__, OPCODE_OF):
        floats = [Type(bits, 1, True) for bits in (16, 32, 64)]
        shapes = SHAPES.get(op) or [(t, [t] * (1 + (op is ops.POW)), None) for t in floats]
        for result, operands, _ in shapes:
            yield graph.node(op, result, [graph.variable(t, i) for i, t in enumerate(operands)])
    for number in INTEGERS:
        a, b = (graph.variable(number.type(), name) for name in "ab")
        yield from (
            op.make(Value(a, number), Value(b, number)).node
            for op in (saturating_add, saturating_sub)
        )
        yield graph.apply(ops.XOR, a, graph.const(a.type, -1))
        yield graph.apply(ops.SUB, graph.const(a.type, 0), a)
        yield graph.node(ops.SEXT, a.type, [graph.variable(Type(1), "p")])
    for number in UNSIGNED:
        x, n = (Value(graph.variable(number.type(), name), number) for name in "xn")
        yield intrinsics.bitreverse.make(x).node
        yield from (graph.apply(op, x.node) for op in (ops.CTPOP, ops.CTLZ))
        yield from (op.make(x, x, n).node for op in (intrinsics.fshl, intrinsics.fshr))
    for number in FLOATS:
        x, y = (Value(graph.variable(number.type(), name), number) for name in "xy")
        yield graph.apply(ops.FDIV, graph.const(x.node.type, float_pattern(1, number.bits)), x.node)
        yield from (op.make(x, y).node for op in (*EXTREMES, *intrinsics.PREDICATES.values()))


def test_each_opcode_refines_the_operation_that_it_stands_for():
    lifted_ops = set()
    for node in examples():
        if node.type.lanes > 1 or (lifted := Lifting()(node)).op is ops.VARIABLE:
            continue
        (target,) = transform(
            [lifted], lambda n: retyped(n.attr, n.type) if n.op is ops.VARIABLE else n
        )
        claim = refines(node, retyped(target, node.type))
        assert try_cases(claim, sample(claim)).counterexample is None, node
        lifted_ops.add(node.op)
    unordered = (intrinsics.PREDICATES[name] for name in ("ult", "ule", "ugt", "uge"))
    on_bits = ops.CTPOP, ops.CTLZ, intrinsics.fshl, intrinsics.fshr
    assert lifted_ops == {*OPCODE_OF, *unordered, *on_bits, saturating_add, saturating_sub}


def opt(folder, rule, signature, body, *options):
    lines = [line.strip() for line in body.split(";")]
    type = signature.split(" @")[0]
    (folder / "in.ll").write_text(
        "\n".join([f"define {signature} {{", *lines, f"ret {type} %r", "}"])
    )
    arguments = [str(folder / "in.ll"), "--rules", str(write(folder, rule)), "--passes", "vector"]
    return CliRunner().invoke(app, ["opt", *arguments, "--target", "x86-64-v3", *options])


FACTOR = "(('~fadd', ('fmul', a, b), ('fmul', a, c)), ('fmul', a, ('fadd', b, c)))"
PRODUCTS = "%a = fmul {} float %x, %y; %b = fmul fast float %z, %x; %r = fadd fast float %a, %b"
THREE_FLOATS = "float @f(float %x, float %y, float %z)"
LEAST = "(('bcsel', ('flt(nnan,nsz)', a, b), a, b), ('fmin', a, b))"
CHOICE = "%p = fcmp nnan nsz olt float %x, %y; %r = select {} i1 %p, float %x, float %y"
TIMES_ONE = "(('fmul', a, 1.0), a)"
FLUSHING = ' "denormal-fp-math"="preserve-sign"'
DOUBLING = "(('iadd', a, a), ('ishl', a, 1), 'options->likes_shifts')"


@pytest.mark.parametrize(
    ("rule", "signature", "body", "options", "expected"),
    [
        (
            "(('imul', a, '#b(is_pos_power_of_two)'), ('ishl', a, ('find_lsb', b)))",
            "<4 x i64> @f(<4 x i64> %x)",
            "%r = mul <4 x i64> %x, splat (i64 8)",
            ["--check"],
            "%r = shl <4 x i64> %x, splat (i64 3)",
        ),
        (
            "(('ishl', ('ushr', a, '#b'), b), ('iand', a, ('ishl', -1, b)))",
            "i16 @f(i16 %x)",
            "%a = lshr i16 %x, 3; %r = shl nuw i16 %a, 3",
            ["--check"],
            "%r = and i16 %x, -8",
        ),
        (
            "(('bcsel', ('inot', a), b, c), ('bcsel', a, c, b))",
            "float @f(i1 %p, float %x, float %y)",
            "%q = xor i1 %p, true; %r = select i1 %q, float %x, float %y",
            ["--check"],
            "%r = select i1 %p, float %y, float %x",
        ),
        (
            "(('bcsel', a, b, False), ('iand', a, b))",
            "i1 @f(i1 %x, i1 %y)",
            "%r = select i1 %x, i1 %y, i1 false",
            ["--check"],
            "freeze i1 %y",
        ),
        (FACTOR, THREE_FLOATS, PRODUCTS.format("fast"), [], "%r = fmul fast float %x"),
        (FACTOR, THREE_FLOATS, PRODUCTS.format("nsz"), [], "%r = fadd fast float %a, %b"),
        (DOUBLING, "i8 @f(i8 %x)", "%r = add i8 %x, %x", ["--option", "likes_shifts"], "shl i8"),
        (LEAST, THREE_FLOATS, CHOICE.format(""), ["--check"], "%r = select"),
        (LEAST, THREE_FLOATS, CHOICE.format("nnan nsz"), ["--check"], "@llvm.minnum"),
        (TIMES_ONE, THREE_FLOATS, "%r = fmul float %x, 1.0", [], "ret float %x"),
        (TIMES_ONE, THREE_FLOATS + " strictfp", "%r = fmul float %x, 1.0", [], "ret float %r"),
        (TIMES_ONE, THREE_FLOATS + FLUSHING, "%r = fmul float %x, 1.0", [], "ret float %r"),
        (
            "(('~fpow', 2.0, a), ('fexp2', a))",
            THREE_FLOATS,
            "%r = call fast float @llvm.pow(float 2.0, float %x)",
            [],
            "@llvm.exp2",
        ),
        (
            "(('fmax', a, a), a)",
            THREE_FLOATS,
            "%r = call float @llvm.maxnum(float %x, float %x)",
            ["--check"],
            "ret float %x",
        ),
        (
            "(('~frcp', ('frcp', a)), a)",
            THREE_FLOATS,
            "%a = fdiv fast float 1.0, %x; %r = fdiv fast float 1.0, %a",
            [],
            "ret float %x",
        ),
        (
            "(('inot', ('flt(nnan)', a, b)), ('fge', a, b))",
            "i1 @f(float %x, float %y)",
            "%r = fcmp nnan uge float %x, %y",
            ["--check"],
            "ole float %y, %x",
        ),
        (DOUBLING, "i8 @f(i8 %x)", "%r = add i8 %x, %x", [], "%r = add i8 %x, %x"),
        (
            "(('iand@32(only_lower_8_bits_used)', a, 0xff), a)",
            "i32 @f(i32 %x)",
            "%r = and i32 %x, 255",
            [],
            "%r = and i32 %x, 255",
        ),
    ],
)
def test_opt_applies_a_rule_just_where_it_may(tmp_path, rule, signature, body, options, expected):
    result = opt(tmp_path, rule, signature, body, *options)
    assert result.exit_code == 0, result.stderr
    assert expected in result.stdout


@pytest.mark.parametrize(
    "rule",
    [
        "(('iadd', a, 1), a)",
        "(('fadd', a, 0.0), a)",
        "(('~fpow', a, b), ('fexp2', ('fmul', ('flog2', a), b)))",  # A square of -2 is no NaN.
    ],
)
def test_opt_applies_no_rule_that_is_wrong_as_written(tmp_path, rule):
    result = opt(tmp_path, rule, "i8 @f(i8 %x)", "%r = add i8 %x, 1")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "none applied" in result.stderr

"""The float rules and the lowering options, on LLVM IR."""

import re

import pytest

import lanefold
from lanefold.ir import intrinsics, ops
from lanefold.ir.definitions import Operation
from lanefold.ir.graph import Graph, transform, walk
from lanefold.ir.terms import Value
from lanefold.ir.types import f32, float_pattern
from lanefold.llvm.spelling import spell_type
from lanefold.llvm.writer import Function, Module
from lanefold.opt.api import Optimized
from lanefold.rewrite.flags import takes_flags
from lanefold.rewrite.fold import fold_literals
from lanefold.rules import extended
from tests.opt.running import assert_computes

TARGET = "x86-64-v3"


def function(body, attributes="", type="float"):
    lines = "\n".join(body.split(";")).replace("$", type)
    parameters = ", ".join(f"{type} noundef %{name}" for name in "abc")
    return f"define {type} @f({parameters}) {attributes} {{\n{lines}\nret {type} %r\n}}"


def body_of(text):
    return [line.strip() for line in re.search(r"(?s)\{\n(.*?)\n\}", text)[1].splitlines()]


def optimized(text, target=TARGET, **keywords):
    return body_of(lanefold.optimize(text, target, **keywords))


def unchanged(text, **keywords):
    return optimized(text, **keywords) == optimized(text, passes=[])


def pattern_as_ir(rule, lanes, flags):
    """None if LLVM has no instruction for a part of it."""
    (instance,) = [each for each in rule.instances() if each.number == f32] or [None]
    if instance is None or instance.has_fixed_lanes or rule.when is not None:
        return None
    graph, inputs = Graph(), {}
    for count, (name, (node, number)) in enumerate(instance.inputs(graph).items()):
        type = node.type.with_lanes(lanes)
        constant = graph.const(type, float_pattern(count + 1, 32))
        inputs[name] = Value(constant if name.constant else graph.variable(type, name), number)
    (root,) = transform(
        [instance.pattern(inputs, fold_literals).node],
        lambda n: graph.node(n.op, n.type, n.args, n.attr, flags if takes_flags(n) else n.flags),
    )
    if any(isinstance(n.op, Operation) and n.op not in intrinsics.NATIVE for n in walk([root])):
        return None
    variables = [value.node for value in inputs.values() if value.node.op is ops.VARIABLE]
    module = Module("")
    types = [spell_type(node.type) for node in variables]
    made = Function(module, "@f", spell_type(root.type), types, exported=True)
    made.values.update(zip(variables, made.parameters, strict=True))
    made.do(f"ret {made.typed(root)}")
    module.functions.append(made)
    return str(module)


# These only give a name to what LLVM spells in the same way.
NAMING = re.compile(r"-> (reciprocal\(a\)|clamp_unit\(a\)|lerp\(.*)$")
WRITABLE = [
    rule
    for rule in [*extended.FLOAT, *extended.EXPANSIONS, *extended.COMPARING, *extended.FUSING]
    if pattern_as_ir(rule, 1, rule.freedoms) and not NAMING.search(str(rule))
]


@pytest.mark.parametrize("rule", WRITABLE, ids=lambda rule: str(rule)[:60])
def test_a_rule_fires_by_its_flags_and_is_not_refuted(rule):
    options = [need.replace("!", "no-") for need in rule.needs]
    for lanes in (1, 4):
        # A minimum pays only where it need not mind NaNs.
        text = pattern_as_ir(rule, lanes, rule.freedoms | ops.Flag.nnan)
        assert Optimized(text, "test", TARGET, "algebraic,late", options=options).outcome.fired
    text = pattern_as_ir(rule, 1, rule.freedoms)
    result = lanefold.optimize(text, TARGET, options=options)
    assert lanefold.check(text, result, time_limit=0.1)[0].verdict != "refuted"
    for flag in rule.freedoms:
        text = pattern_as_ir(rule, 1, ops.FAST & ~flag)
        assert str(rule) not in Optimized(text, "test", TARGET, options=options).outcome.fired


def test_a_chain_of_rules_leaves_fast_code():
    body = "%m = fmul fast $ %a, %b; %n = fmul fast $ %a, %c; %s = fadd fast $ %m, %n;"
    body += "%e = call fast $ @llvm.exp2($ %s); %r = call fast $ @llvm.log2($ %e)"
    assert optimized(function(body)) == [
        "%r.1 = fadd fast float %b, %c",
        "%r = fmul fast float %a, %r.1",
        "ret float %r",
    ]


@pytest.mark.parametrize("target", [TARGET, "x86-64", "gfx906", "neoverse-n1"])
@pytest.mark.parametrize(
    "body",
    [
        "%r = fadd $ %a, 0.0",
        "%r = fdiv fast $ 1.0, %a",
        "%m = fmul $ %a, %b; %r = fadd $ %m, %c",
        "%r = call $ @llvm.fmuladd($ %a, $ %b, $ %c)",
        "%r = call $ @llvm.fma($ %a, $ %b, $ %c)",
        "%r = call $ @llvm.log2($ 3.0)",
        "%r = call $ @llvm.ldexp($ %a, i32 128)",
        "%r = call $ @llvm.ldexp($ %a, i64 3)",
        "%m = call $ @llvm.maxnum($ %a, $ 0.0); %r = call $ @llvm.minnum($ %m, $ 1.0)",
        "%p = fcmp olt $ %a, %b; %r = select i1 %p, $ %a, $ %b",
    ],
)
def test_what_gains_nothing_or_lacks_leave_stays(body, target):
    text = function(body)
    assert optimized(text, target) == optimized(text, target, passes=[])


def test_a_reciprocal_root_changes_only_where_it_is_an_instruction():
    text = function("%s = call fast $ @llvm.sqrt($ %a); %r = fdiv fast $ 1.0, %s")
    for target in (TARGET, "x86-64", "neoverse-n1"):
        assert optimized(text, target) == optimized(text, target, passes=[])
    assert "llvm.amdgcn.rsq" in optimized(text, "gfx906")[0]


def test_afn_allows_folding_a_transcendental():
    assert optimized(function("%r = call afn $ @llvm.exp2($ 3.0)")) == ["ret float 8.000000e+00"]


def test_other_floating_point_environments():
    times_one, flushing = "%r = fmul $ %a, 1.0", '"denormal-fp-math"="preserve-sign"'
    assert optimized(function(times_one)) == ["ret float %a"]
    assert unchanged(function(times_one, flushing))
    assert unchanged(function("%r = fsub $ %a, %b", "strictfp"), options="lower_sub")
    assert optimized(function("%r = fmul fast $ %a, 1.0", flushing)) == ["ret float %a"]


def test_a_value_that_gains_a_use_is_frozen():
    text = function("%r = call afn $ @llvm.pow($ %a, $ 2.0)").replace("noundef", "")
    assert optimized(text)[:2] == ["%r.1 = freeze float %a", "%r = fmul afn float %r.1, %r.1"]


def test_an_exponent_in_range_makes_ldexp_a_product():
    body = "%i = bitcast $ %b to i32; %e = and i32 %i, 127; %r = call $ @llvm.ldexp($ %a, i32 %e)"
    text = function(body)
    assert "ldexp" not in str(optimized(text))
    assert_computes(lanefold.optimize(text, TARGET), text, TARGET)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%x = sext i1 %p to i32; %r = icmp ne i32 %x, 0", "ret i1 %p"),
        ("%x = zext i1 %p to i32; %y = sitofp i32 %x to $; %r = fcmp une $ %y, 0.0", "ret i1 %p"),
        ("%x = select i1 %p, $ 1.0, $ 5.0; %r = fcmp ult $ %x, 3.0", "ret i1 %p"),
        ("%x = fcmp uge $ %a, %b; %r = xor i1 %x, true", "%r = fcmp olt float %a, %b"),
    ],
)
def test_truths_as_llvm_spells_them(body, expected):
    text = function(body).replace("float @f(", "i1 @f(i1 %p, ").replace("ret float", "ret i1")
    assert optimized(text)[0] == expected


def test_a_gamma_with_a_computed_inverse_cancels():
    body = f"%g = call fast $ @llvm.pow($ %a, $ 2.2); %r = call fast $ @llvm.pow($ %g, $ {1 / 2.2})"
    assert optimized(function(body, type="double")) == ["ret double %a"]


@pytest.mark.parametrize("options", ["lower_fsqrt", "lower_fsqrt,lower_fdiv"])
def test_a_reciprocal_root_is_not_lowered_to_more_reciprocals(options):
    text = function("%s = call fast $ @llvm.sqrt($ %a); %r = fdiv fast $ 1.0, %s")
    assert str(optimized(text, options=options)).count("fdiv") == 1


def test_a_reversal_that_ends_by_swapping_bytes_is_found():
    body, x = "", "%a"
    for size, mask in ((1, 0x5555), (2, 0x3333), (4, 0x0F0F)):
        body += f"%u{size} = shl $ {x}, {size}; %h{size} = and $ %u{size}, {~mask};"
        body += f"%d{size} = lshr $ {x}, {size}; %l{size} = and $ %d{size}, {mask};"
        body += f"{(x := f'%s{size}')} = or $ %h{size}, %l{size};"
    text = function(body + f"%r = call $ @llvm.bswap($ {x})", type="i16")
    assert optimized(text)[0] == "%r = call i16 @llvm.bitreverse.i16(i16 %a)"


def test_a_reversal_of_bits_is_found():
    body = "%h = shl $ %a, 4; %l = lshr $ %a, 4; %s4 = or $ %h, %l;"
    for size, mask, name in ((2, 0x33, "%s2"), (1, 0x55, "%r")):
        body += f"%m{size} = and $ %s{2 * size}, {mask}; %h{size} = shl $ %m{size}, {size};"
        body += f"%d{size} = lshr $ %s{2 * size}, {size}; %l{size} = and $ %d{size}, {mask};"
        body += f"{name} = or $ %h{size}, %l{size};"
    assert optimized(function(body, type="i8"))[0] == "%r = call i8 @llvm.bitreverse.i8(i8 %a)"


@pytest.mark.parametrize("options", ["lower_sub", "lower_negate", "lower_sub,lower_negate"])
@pytest.mark.parametrize(
    ("body", "type"),
    [
        ("%s = fsub $ %a, %b; %n = fneg $ %s; %r = fsub $ %c, %n", "<4 x float>"),
        ("%s = fsub $ %a, %b; %r = fneg $ %s", "double"),
        ("%s = sub $ %a, %b; %r = sub $ 0, %s", "i32"),
        (
            "%x = call $ @llvm.umax($ %a, $ %b); %n = call $ @llvm.umin($ %a, $ %b);"
            "%r = sub $ %x, %n",
            "<32 x i8>",
        ),
    ],
)
def test_lowered_signs_are_gone_and_exact(body, type, options):
    text = function(body, type=type)
    result = lanefold.optimize(text, TARGET, options=options)
    assert "lower_sub" not in options or not re.search(r"= f?sub ", result)
    assert "lower_negate" not in options or "fneg" not in result
    assert_computes(result, text, TARGET)


def test_a_lowered_power_keeps_the_sign_of_an_odd_one():
    text = function("%r = call fast $ @llvm.pow($ -2.0, $ 5.0)")
    result = optimized(text, passes="late", options="lower_fpow")
    assert result == ["ret float -3.200000e+01"]


@pytest.mark.parametrize(("flags", "callee"), [("nnan", "minimumnum"), ("nnan nsz", "minnum")])
def test_zeros_that_must_be_ordered_do_not_go_to_minnum(flags, callee):
    """LLVM makes a bare `minss` of `minnum nnan`, which gives 0.0 for (-0.0, 0.0)."""
    text = function(f"%n = fmul $ %a, 1.0; %r = call {flags} $ @llvm.minimumnum($ %n, $ %b)")
    assert optimized(text)[0] == f"%r = call {flags} float @llvm.{callee}.f32(float %a, float %b)"

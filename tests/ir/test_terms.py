import numpy as np
import pytest

from lanefold import Error
from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph
from lanefold.ir.terms import (
    Value,
    Variable,
    build,
    cast,
    fits,
    half,
    narrow,
    select,
    variables_of,
    widen,
)
from lanefold.ir.types import INTEGERS, f32, i8, i16, to_signed, u8, u16

a, b = Variable("a"), Variable("b")


def built(term, *numbers):
    graph = Graph()
    pairs = zip((a, b), numbers, strict=False)
    return build(term, {v: Value(graph.variable(n.type(), v.name), n) for v, n in pairs})


@pytest.mark.parametrize(
    ("term", "number", "op"),
    [
        (a >> 1, u8, ops.LSHR),
        (a >> 1, i8, ops.ASHR),
        (a / b, u8, ops.UDIV),
        (a / b, i8, ops.SDIV),
        (a / b, f32, ops.FDIV),
        (a >= b, i8, ops.SLE),
        (a != b, f32, ops.UNE),
        (-a, f32, ops.FNEG),
        (widen(a), u8, ops.ZEXT),
        (widen(a), i8, ops.SEXT),
        (narrow(a), i16, ops.TRUNC),
        (cast(f32, a), u8, ops.UITOFP),
        (cast(i8, a), f32, ops.FPTOSI),
    ],
    ids=str,
)
def test_the_number_picks_the_primitive(term, number, op):
    assert built(term, number, number).node.op is op


@pytest.mark.parametrize(
    ("term", "first"), [(a > b, "b"), (a < b, "a"), (3 - a, 3), (1 << a, 1)], ids=str
)
def test_operands_keep_their_order(term, first):
    assert built(term, u8, u8).node.args[0].attr == first


@pytest.mark.parametrize(
    ("term", "numbers", "message"),
    [
        (a + b, (u8, u16), "no add of u8 and u16"),
        (a < b, (u8, i8), "no ult of u8 and i8"),
        (a & b, (f32, f32), "no and of f32 and f32"),
        (select(a, a, b), (u8, u8), "no select of u8"),
        (a + b, (u8,), "`b` is used, but the pattern does not bind it"),
    ],
    ids=str,
)
def test_an_ill_typed_term_is_an_error(term, numbers, message):
    with pytest.raises(Error, match=message):
        built(term, *numbers)


def test_a_chained_comparison_is_an_error():
    with pytest.raises(Error, match="no truth value"):
        _ = 0 <= a < b


@pytest.mark.parametrize("old", [u16, i16], ids=str)
@pytest.mark.parametrize("new", INTEGERS, ids=str)
def test_fits(old, new):
    node, every = built(fits(new, a), old).node, np.arange(1 << 16)
    (found,) = evaluate([node], {node.graph.variable(old.type(), "a"): every})
    values = to_signed(every, 16) if old.signed else every
    assert (found.bits[:, 0] == ((new.lowest <= values) & (values <= new.highest))).all()


def test_a_term_prints_as_it_was_written():
    assert str(narrow((widen(b) + 1) >> cast(half, a))) == "narrow((widen(b) + 1) >> cast(half, a))"


def test_variables_come_in_order_of_first_use():
    assert [variable.name for variable in variables_of(b * a + b)] == ["b", "a"]

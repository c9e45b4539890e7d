"""Four patterns of Halide's Hexagon optimizer are wrong as written. The provers must say so."""

import pytest

import lanefold
from lanefold.ir.fixed_point import saturating_add
from lanefold.ir.terms import cast, widen
from lanefold.ir.types import i16, i32, u8
from lanefold.proof import Verdict, prove
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b, x
from lanefold.select.promises import promises
from lanefold.targets.hexagon.moves import PACKS


def verdict(pattern, replacement, number):
    rule = RuleSet(types=[number])
    rule(pattern, replacement)
    (result,) = prove(rule, jobs=1)
    return result.verdict


@pytest.mark.parametrize("name", ["vasrhubsat", "vasrwhsat", "vasrwuhsat", "vasrwh"])
def test_a_narrowing_shift_masks_its_amount(name):
    (pack,) = (each for each in PACKS if each.instruction.name == name)
    one_further = pack._replace(shifts=range(1, pack.shifts.stop + 1))
    results = prove(promises([], [pack, one_further]), jobs=1)
    assert [each.verdict for each in results] == [Verdict.PROVED, Verdict.REFUTED]


def test_a_product_that_wrapped_is_not_the_wider_product():
    wrapped = widen(cast(i16, a) * cast(i16, b))
    assert verdict(wrapped, cast(i32, a) * cast(i32, b), u8) is Verdict.REFUTED


def test_a_sum_that_wraps_is_not_a_saturating_one():
    product = widen(a) * widen(b)
    assert verdict(x + product, saturating_add(x, product), i16) is Verdict.REFUTED


@pytest.mark.parametrize(("loaded", "expected"), [(100, "proved"), (256, "refuted")])
def test_a_table_may_not_be_loaded_past_its_end(loaded, expected):
    head = "define i8 @f(ptr noundef dereferenceable(100) %table) {"
    before = f"{head}\n%entry = load i8, ptr %table\nret i8 %entry\n}}"
    after = f"""{head}
      %all = load <{loaded} x i8>, ptr %table, align 1
      %entry = extractelement <{loaded} x i8> %all, i32 0
      ret i8 %entry
    }}"""
    (result,) = lanefold.check(before, after)
    assert result.verdict == expected

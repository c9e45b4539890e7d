"""What compilers make of ordinary loops must not get longer."""

import re

import pytest

import lanefold
from lanefold import targets
from lanefold.llvm import codegen

CASES = {
    "squared difference of loads": """define <8 x i32> @f(ptr %p, ptr %q) {
      %a = load <8 x i8>, ptr %p
      %b = load <8 x i8>, ptr %q
      %x = zext <8 x i8> %a to <8 x i32>
      %y = zext <8 x i8> %b to <8 x i32>
      %d = sub nsw <8 x i32> %x, %y
      %r = mul nsw <8 x i32> %d, %d
      ret <8 x i32> %r
    }""",
    "sum of three lanes": """define i32 @f(<4 x i32> %a) {
      %second = shufflevector <4 x i32> %a, <4 x i32> poison, <4 x i32> splat (i32 1)
      %third = shufflevector <4 x i32> %a, <4 x i32> poison, <4 x i32> splat (i32 2)
      %two = add <4 x i32> %a, %second
      %three = add <4 x i32> %two, %third
      %r = extractelement <4 x i32> %three, i64 0
      ret i32 %r
    }""",
    "half of a long choice": """define <4 x double> @f(<8 x double> %a, <8 x double> %b, ptr %p) {
      %less = fcmp olt <8 x double> %a, %b
      %c = load <8 x double>, ptr %p
      %chosen = select <8 x i1> %less, <8 x double> %a, <8 x double> %c
      %r = shufflevector <8 x double> %chosen, <8 x double> poison,
                         <4 x i32> <i32 4, i32 5, i32 6, i32 7>
      ret <4 x double> %r
    }""",
}


def length(text, target):
    return len(re.findall(r"^\t[a-z]", codegen.assembly(text, targets.cpu(target)), re.MULTILINE))


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize("name", CASES)
def test_is_no_longer_than_without_lanefold(name, target):
    assert length(lanefold.optimize(CASES[name], target), target) <= length(CASES[name], target)

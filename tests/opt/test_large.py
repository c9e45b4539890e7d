"""What makes large modules quick changes nothing in the result."""

import os
import threading

import pytest

from lanefold.checker import check_regions
from lanefold.errors import Error
from lanefold.llvm import source
from lanefold.opt import regions, workers
from lanefold.opt.api import Optimized

TARGET = "x86-64-v3"
FUNCTION = """
define <16 x i8> @f{number}(<16 x i8> {promise} %a, <16 x i8> noundef %b, ptr %p, i32 %n) {{
  %wa = zext <16 x i8> %a to <16 x i32>
  %wb = zext <16 x i8> %b to <16 x i32>
  %s = add <16 x i32> %wa, %wb
  %r = add <16 x i32> %s, splat (i32 1)
  %h = lshr <16 x i32> %r, splat (i32 {shift})
  %t = trunc <16 x i32> %h to <16 x i8>
  %i = add i32 %n, 0
  store i32 %i, ptr %p
  ret <16 x i8> %t
}}
"""
FUNCTIONS = [
    FUNCTION.format(number=n, shift=1 + n % 2, promise="noundef" * (n < 3)) for n in range(6)
]


@pytest.fixture
def three_processes(monkeypatch):
    monkeypatch.setattr(workers, "_LEAST_SHARE", 1)
    monkeypatch.setattr(workers, "_processes", lambda: 3)


def optimized(functions):
    return Optimized("".join(functions), "test", TARGET)


def test_each_shape_is_rewritten_once_and_as_if_alone(monkeypatch):
    runs, improved = [], regions._improved
    monkeypatch.setattr(regions, "_improved", lambda *args: runs.append(1) or improved(*args))
    optimized(FUNCTIONS[:2])
    for_two = len(runs)
    together = optimized(FUNCTIONS).outcome
    assert len(runs) == 2 * for_two

    alone = [optimized([each]).outcome for each in FUNCTIONS]
    assert len(together.regions) == len(FUNCTIONS)
    assert [repr(each.after) for each in together.regions] == [
        repr(each.regions[0].after) for each in alone
    ]
    assert together.fired.total() == sum(each.fired.total() for each in alone)


def test_processes_give_the_same_module_and_regions_that_check(request):
    one = optimized(FUNCTIONS)
    request.getfixturevalue("three_processes")
    three = optimized(FUNCTIONS)
    assert three.llvm() == one.llvm()
    assert three.outcome.fired == one.outcome.fired
    assert [each.verdict for each in check_regions(three.outcome.regions)] == ["proved"] * 6


def test_children_do_their_shares_and_their_errors_arrive(three_processes):
    functions, parent = source.read("".join(FUNCTIONS), "test").functions, os.getpid()
    assert len(set(workers.for_each(functions, lambda _: os.getpid()).values())) == 3

    def fail(function):
        if os.getpid() != parent:
            raise Error("from a child")

    with pytest.raises(Error, match="from a child"):
        workers.for_each(functions, fail)


def test_no_process_is_forked_beside_other_threads():
    found = []
    thread = threading.Thread(target=lambda: found.append(workers._processes()))
    thread.start()
    thread.join()
    assert found == [1]

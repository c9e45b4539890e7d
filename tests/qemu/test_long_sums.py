"""A sum that is taken in narrow lanes must leave them before they overflow."""

import numpy as np
import pytest

import lanefold
from tests.qemu.calling import Caller, Layout
from tests.qemu.guest import needs_tools

SHAPES = [(5, 7936), (5, 7937), (9, 16385)]


@needs_tools
@pytest.mark.parametrize("target", ["cortex-a53", "neoverse-n1", "hexagon-v66"])
def test_rows_that_are_summed_side_by_side_stay_apart(target):
    def total(a):
        return (a.astype(np.int64) * 8).sum()

    arrays = [np.full(shape, value, np.int16) for shape in SHAPES for value in (-32768, 32767)]
    caller = Caller(lanefold.compile(total, arrays[0], target=target))
    for each in arrays:
        caller.add([each], [np.asarray(total(each))], Layout(pad=True))
    assert [(status, int(r)) for status, [r] in caller.run()] == [(0, total(a)) for a in arrays]


@needs_tools
def test_a_sum_of_shared_sums_is_not_taken_apart_path_by_path():
    def total(a, b):
        mixed = a
        for _ in range(60):
            a, b = b, a + b
            mixed = mixed ^ b
        return (b + mixed).sum(axis=1, dtype=np.uint32)

    a, b = np.random.default_rng(0).integers(0, 1 << 32, (2, 5, 101), np.uint32)
    caller = Caller(lanefold.compile(total, a, b, target="neoverse-n1"))
    caller.add([a, b], [total(a, b)], Layout(at_end=True))
    [(status, [found])] = caller.run()
    assert status == 0
    np.testing.assert_array_equal(found, total(a, b), strict=True)

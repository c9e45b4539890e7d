import numpy as np
import pytest

import lanefold
from tests.report.test_wraps import PLANE, blurred_twice

LARGE = np.arange(70_000).astype(np.uint8)
SMALL = LARGE[255::-1].copy() * 7


def explain(function, target="x86-64-v3", **options):
    return lanefold.compile(function, PLANE, PLANE, target=target, **options).explain()


@pytest.mark.parametrize(
    ("function", "target", "wanted"),
    [
        (lambda a, b: a * np.int32(200) + b * np.int32(75), "x86-64-v3", "values reach 70,125"),
        (lambda a, b: a.astype(np.int64) * b * b * b * a >> 33, "x86-64-v4", "needs 64-bit lanes"),
        (lambda a, b: a // b, "neoverse-n1", "divides by a variable"),
        (lambda a, b: LARGE[a * np.int32(256) + b], "x86-64-v3", "gathers through memory"),
        (lambda a, b: a / (b + 0.5), "sm_90", "computes in float64"),
        (lambda a, b: a * np.float32(0.3), "hexagon-v66", "runs in a scalar loop"),
        (lambda a, b: LARGE[:100][a], "gfx906", "takes a pass of its own"),
        (lambda a, b: np.maximum(a[:, :40].T, b[:, :40]), "x86-64-v3", "along its last axis"),
    ],
)
def test_an_obstacle_is_named_with_its_line(function, target, wanted):
    explanation = explain(function, target)
    (finding,) = [each for each in explanation.split("\n\n") if wanted in each]
    assert f": line {function.__code__.co_firstlineno} " in finding
    assert wanted in explanation.html


def test_a_temporary_is_named():
    line = blurred_twice.__code__.co_firstlineno + 4
    assert f"line {line} goes through memory, as `temporary0` of uint8" in explain(blurred_twice)


@pytest.mark.parametrize(
    ("function", "array"),
    [
        (lambda a: a // 2, PLANE[..., None]),
        (lambda a: a[:, ::16] // 2, PLANE),
        (lambda a: np.pad(a, 2, mode="edge") // 2, PLANE),
    ],
)
def test_what_is_read_along_its_rows_is_not_called_transposed(function, array):
    explanation = lanefold.compile(function, array, target="x86-64-v3").explain()
    assert "last axis" not in explanation
    assert "'" not in explanation  # A nest is named for its arrays, and not for its streams.


def test_an_empty_result_is_explained():
    assert explain(lambda a, b: a[:0] + 1) == "There is nothing to compute."


def test_lines_survive_fast_math():
    def ratio(a, b):
        x = a.astype(np.float32)
        return x / b.astype(np.float64)

    line = ratio.__code__.co_firstlineno + 2
    assert f"line {line} computes in float64" in explain(ratio, fastmath=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: ((a.astype(np.int64) + b + 1) >> 1).astype(np.uint8),
        lambda a, b: a // 7,
        lambda a, b: SMALL[a],
    ],
)
def test_what_the_passes_removed_is_no_obstacle(function):
    assert explain(function, "x86-64-v4") == "out.0: in vectors, 1 x 64 positions a step"

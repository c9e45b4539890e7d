import re

import numpy as np
import pytest

import lanefold

PLANE = np.zeros((40, 300), np.uint8)


def wraps(function, *args):
    text = lanefold.compile(function, *(args or (PLANE, PLANE)), target="x86-64-v3").explain()
    return [finding for finding in text.split("\n\n") if "can wrap" in finding]


def true_range(finding):
    found = re.search(r"from (\S+) to (\S+)", finding)
    return tuple(int(each.replace(",", "")) for each in found.groups())


@pytest.mark.parametrize(
    ("function", "dtype", "bounds", "way_out"),
    [
        (lambda a, b: (a + b) // 2, "uint8", (0, 510), "np.uint16"),
        (lambda a, b: a - b, "uint8", (-255, 255), "np.int16"),
        (lambda a, b: -a, "uint8", (-255, 0), "np.int16"),
        (lambda a, b: a << 3, "uint8", (0, 2040), "np.uint16"),
        (lambda a, b: a**3, "uint8", (0, 255**3), "np.uint32"),
        (lambda a, b: a.astype(np.int16) * b, "int16", (0, 65025), "np.uint16"),
        (lambda a, b: np.abs(a.view(np.int8)), "int8", (0, 128), "np.uint8"),
        (lambda a, b: (a.astype(np.int16) - b).astype(np.uint8), "uint8", (-255, 255), "saturate"),
        (lambda a, b: a.sum(axis=1, dtype=np.uint16), "uint16", (0, 76500), "dtype=np.uint32"),
        # Intervals would say from 0 to 355.
        (lambda a, b: np.where(a < 200, a + 100, b), "uint8", (100, 299), "np.uint16"),
    ],
)
def test_a_wrap_has_its_line_its_range_and_a_way_out(function, dtype, bounds, way_out):
    (finding,) = wraps(function)
    assert finding.startswith(f"{__file__}:{function.__code__.co_firstlineno}: ")
    assert f" {dtype}: " in finding
    assert true_range(finding) == bounds
    assert way_out in finding.splitlines()[1]


def test_a_float_made_from_integers_can_wrap_as_it_is_cast():
    (finding,) = wraps(lambda a, b: (a * 1.5).astype(np.uint8))
    assert true_range(finding) == (0, 382)
    assert not wraps(lambda a, b: (a * 0.25 + b * 0.75).astype(np.uint8))
    assert not wraps(lambda a, b: np.clip(a * 1.5 - b, 0, 255).astype(np.uint8))
    assert not wraps(lambda a, b: (a / b).astype(np.uint8))
    assert not wraps(lambda x: (x * 255).astype(np.uint8), PLANE.astype(np.float32))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a @ b.T,
        lambda a, b: np.dstack([a, b, a]).sum(axis=2, dtype=np.uint8),
        lambda a, b: a << b,
    ],
)
def test_a_range_that_falls_short_says_so(function):
    (finding,) = wraps(function)
    assert "at least" in finding


def test_the_search_reaches_a_corner_that_chance_would_not():
    def alternating(a, b):
        p = a.astype(np.int16)
        total = sum((-1) ** k * p[:, k : k - 40] for k in range(40))
        return total * 7

    (finding,) = wraps(alternating)
    assert "`total * 7`" in finding
    assert true_range(finding) == (-35700, 35700)


def test_a_value_that_only_a_comparison_names_is_tried():
    words = PLANE.astype(np.uint16)
    (finding,) = wraps(lambda a: np.where(a == 40_123, a + 30_000, a), words)
    assert "its true value is 70,123" in finding


def test_a_number_counts_as_it_was_given():
    def scaled(a, gain):
        return a.astype(np.uint16) * gain

    assert not wraps(scaled, PLANE, 257)
    assert true_range(*wraps(scaled, PLANE, 258)) == (0, 65790)


def masked(a, b):
    c = a.copy()
    c[c < 200] += 50
    return c


def blurred_twice(a, b, shift=4):
    def blurred(p):
        return p[:, :-4] + 4 * p[:, 1:-3] + 6 * p[:, 2:-2] + 4 * p[:, 3:-1] + p[:, 4:]

    edges = np.abs(blurred(a.astype(np.int32)) - 2040) >> 3
    return (blurred(edges) >> shift).astype(np.uint8)


def test_a_temporary_keeps_its_range():
    assert true_range(*wraps(blurred_twice, PLANE, PLANE, 3)) == (0, 510)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: 255 - a,
        lambda a, b: a // 2 + b // 2,
        lambda a, b: a - a // 2,
        lambda a, b: (a & 15) << 4,
        lambda a, b: a + np.minimum(b, 255 - a),
        lambda a, b: np.maximum(a, b) - np.minimum(a, b),
        lambda a, b: np.where(a > b, a - b, b - a),
        lambda a, b: (a - b) * (a > b),
        lambda a, b: a - a.min(),
        lambda a, b: (a.sum(axis=1) // a.shape[1]).astype(np.uint8),
        lambda a, b: a.view(np.int8),
        lambda a, b: np.clip(a * 1.5, 0, 255).astype(np.int32).astype(np.uint8),
        lambda a, b: lanefold.absolute_difference(a.view(np.int8), b.view(np.int8)),
        masked,
        blurred_twice,
    ],
)
def test_what_fits_raises_no_alarm(function):
    assert not wraps(function)

"""Compares a function for an NVIDIA GPU with NumPy, with its arrays at any alignment."""

import numpy as np

from tests.nvidia.running import placed, span
from tests.test_random_kernels import random_array, random_layout
from tests.trace.interpreter import assert_same


def as_arrays(result):
    """CuPy has no scalars."""
    return tuple(map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result)


def check(jitted, function, args, place_out=None):
    """With `place_out`, the bytes between the elements of `out` must stay as they are."""
    expected = as_arrays(function(*args))
    if place_out is None or isinstance(expected, tuple):
        assert_same(as_arrays(jitted(*args)), expected)
        return
    out = place_out(np.full_like(expected, 90))
    before, elements = span(out).copy(), out.copy()
    jitted(*args, out=out)
    assert_same(out, expected)
    out[...] = elements
    np.testing.assert_array_equal(span(out), before)


def each_array(change, args):
    return [change(each) if isinstance(each, np.ndarray) else each for each in args]


def check_placed(jitted, function, args, rng, offset):
    """The first array and `out` each meet every alignment as `offset` goes from 0 to 15."""

    def place(array, offset=None):
        return placed(array, rng.randrange(16) if offset is None else offset, rng.choice([0, 0, 5]))

    args = [place(args[0], offset), *each_array(place, args[1:])]
    check(jitted, function, args, lambda out: place(out, (7 * offset + 3) % 16))


def check_calls(calls, rng, jit):
    jitted = None
    for function, args in calls:
        jitted = jitted or jit(function)
        check(jitted, function, args)
        check(jitted, function, args, lambda out: random_layout(rng, out.shape, out.dtype))
    wide = [random_array(rng, (19, 601, *each.shape[2:]), each.dtype.name) for each in args[:2]]
    check_placed(jitted, function, [*wide, args[2]], rng, rng.randrange(16))

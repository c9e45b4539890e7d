"""NumPy's corner cases give its result or its exception, or are refused.

Each is traced and interpreted, and every tenth compiled. LANEFOLD_ALL_CORNERS=1 compiles them all.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lanefold
from lanefold.trace import short_axes
from tests.trace.interpreter import Interpreted, assert_same

pytestmark = pytest.mark.filterwarnings("ignore")

LINES = Path(__file__).with_name("corner_cases.txt").read_text().splitlines()
CASES = [line for line in LINES if line and not line.startswith("#")]
RANDOM = np.random.default_rng(0)


def integers(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = [
        0,
        1,
        2,
        3,
        7,
        8,
        9,
        high,
        high - 1,
        low,
        low + 1,
        high // 2 + 1,
        -1 if low else 64,
        31,
    ]
    edges = np.array(edges, dtype)
    return np.concatenate([edges, RANDOM.permutation(edges), RANDOM.integers(low, high, 20, dtype)])


def floats(dtype):
    ends = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
    edges = np.array(
        [0, -0.0, np.nan, np.inf, -np.inf, 1, -1, 0.5, 1.5, 2.5, -0.4, 0.1, *ends], dtype
    )
    others = RANDOM.normal(0, 100, 20).astype(dtype)
    return np.concatenate([edges, RANDOM.permutation(edges), others])


def noise(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


VALUES = {
    **{f"{kind}{n}": integers(f"{kind}{n // 8}") for kind in "ui" for n in (8, 16, 32, 64)},
    **{f"f{n}": floats(f"f{n // 8}") for n in (16, 32, 64)},
    "n": 3,
    "big": 1000,
    "neg": -2,
    "zero": 0,
    "r": 1.7,
    "s8": np.uint8(200),
    "sf": np.float32(0.3),
    "v8": np.roll(integers("u1"), 3),
    "j8": np.roll(integers("i1"), -3),
    "g32": -floats("f4"),
    "b": noise(48) > 99,
    "k": noise(3, 3).astype(np.int16),
    "img": noise(20, 24),
    "rgb": noise(20, 24, 3),
    "rgba": noise(20, 24, 4),
    "frgb": RANDOM.choice(floats("f4"), (20, 24, 3)),
    "fortran": noise(24, 20).T,
    "backward": noise(96)[::-2],
    "repeated": np.broadcast_to(noise(24), (20, 24)),
    "unaligned": noise(193)[1:].view(np.uint32),
    "overlapping": sliding_window_view(noise(60), 5),
    "field": noise(48 * 3).view("u1,u2")["f1"],
    "oddbool": (noise(48) % 4).view(bool),
    "empty": noise(0, 5),
    "point": np.array(7, np.uint8),
}


def function_of(case):
    body = case if "return" in case else f"return {case}"
    scope = {"np": np, "lanefold": lanefold, "sliding_window_view": sliding_window_view}
    exec(f"def f(): {body}", scope)
    used = {*scope["f"].__code__.co_names, *scope["f"].__code__.co_varnames}
    used |= {
        name for code in scope["f"].__code__.co_consts for name in getattr(code, "co_names", ())
    }
    names = [name for name in VALUES if name in used]
    exec(f"def f({', '.join(names)}): {body}", scope)
    return scope["f"], [VALUES[name] for name in names]


@pytest.mark.parametrize("number", range(len(CASES)), ids=CASES)
def test_corner_case(number):
    function, arguments = function_of(CASES[number].removeprefix("! "))
    if CASES[number].startswith("!"):
        with pytest.raises(lanefold.UnsupportedError):
            lanefold.jit(function)(*arguments)
        return
    try:
        expected = function(*arguments)
    except Exception as error:
        with pytest.raises(type(error)) as raised:
            lanefold.jit(function)(*arguments)
        assert type(raised.value) is type(error)
        return
    reads_strides = ".view(" in CASES[number]  # The interpreter has strides of its own.
    compiles = reads_strides or number % 10 == 0 or os.environ.get("LANEFOLD_ALL_CORNERS")
    run = lanefold.jit(function) if compiles else Interpreted(function, *arguments)
    assert_same(run(*arguments), expected)


def test_few_are_refused():
    assert sum(case.startswith("!") for case in CASES) <= len(CASES) // 10


def test_sorting_networks_sort():
    for count in range(1, 33):
        planes = list(RANDOM.integers(0, 2, (count, 20_000), np.uint8))
        assert_same(np.stack(short_axes.in_order(planes.copy())), np.sort(planes, axis=0))

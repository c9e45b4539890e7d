"""The lane-wise instructions that kernels get, as they stand in the final assembly."""

import re

import numpy as np
import pytest

import lanefold
from tests.hexagon.patterns import add, b, fraction, h, halved, sat, shifted, sub, ub, uh, w


def lerp(x, y, t):
    return (x * (255 - t) + y * t + 127) // 255


def requantized(x):
    return ((x * 1518500250 + (1 << 37)) >> 38) - 3


def compiled(function, args, target="neoverse-n1"):
    """The mnemonics of the vector instructions in a kernel, which must be exact too."""
    kernel = lanefold.compile(function, *args, target=target)
    np.testing.assert_array_equal(kernel.run(*args), function(*args), strict=True)
    return set(re.findall(r"(?m)^\t([a-z]+)[12]?\tv", kernel.asm))


def selected(types, result, function, target="neoverse-n1"):
    """`function` takes arrays of these types, widened to 64 bits."""
    rng, args = np.random.default_rng(0), []
    for i in map(np.iinfo, types):
        args.append(rng.integers(i.min, i.max, (2, 256), i.dtype, endpoint=True))
        args[-1][0] = rng.choice([i.min, i.max, 0, 1], 256)

    def kernel(*arrays):
        return function(*(each.astype(np.int64) for each in arrays)).astype(result)

    return compiled(kernel, args, target)


# These only copy or set a register.
MOVES = {"mov", "movi", "mvni", "dup", "fmov"}

# ruff: noqa: E501
# fmt: off
PATTERNS = {
    "mean":               ((b, b),       b,  halved(add),                                "shadd"),
    "rounded mean":       ((uh, uh),     uh, halved(add, 1),                             "urhadd"),
    "half difference":    ((h, h),       h,  halved(sub),                                "shsub"),
    "saturating sum":     ((w, w),       *sat(w, add),                                   "sqadd"),
    "unsigned and signed": ((ub, b),     *sat(ub, add),                                  "usqadd"),
    "signed and unsigned": ((h, uh),     *sat(h, add),                                   "suqadd"),
    "magnitude":          ((h,),         *sat(h, abs),                                   "sqabs"),
    "negation":           ((b,),         *sat(b, np.negative),                           "sqneg"),
    "distance":           ((h, h),       uh, lambda x, y: abs(x - y),                    "sabd"),
    "narrow distance":    ((uh, uh),     uh, lambda x, y: abs((x >> 2) - (y >> 3)),      "ushr uabd"),
    "squared distance":   ((ub, ub),     uh, lambda x, y: (x - y) ** 2,                  "uabd umull"),
    "squared offset":     ((ub,),        uh, lambda x: (x - 77) ** 2,                    "uabd umull"),
    "summed distance":    ((uh, uh, uh), uh, lambda x, y, t: t + abs(x - y),             "uaba"),
    "rounding shift":     ((w,),         w,  shifted(7, 1),                              "srshr"),
    "shift and add":      ((uh, uh),     uh, lambda x, t: t + shifted(3, 1)(x),          "ursra"),
    "left shift":         ((ub,),        *sat(ub, lambda x: x << 3),                     "uqshl"),
    "left to unsigned":   ((h,),         *sat(uh, lambda x: x << 3),                     "sqshlu"),
    "left by a variable": ((h, uh),      *sat(h, lambda x, n: x << (n & 7)),             "and sqshl"),
    "narrow":             ((h,),         *sat(ub, shifted(4)),                           "sqshrun"),
    "rounding narrow":    ((w,),         *sat(h, shifted(9, 1)),                         "sqrshrn"),
    "wrapping narrow":    ((uh,),        ub, shifted(5, 1),                              "rshrn"),
    "long shift":         ((w,),         *sat(ub, shifted(20, 1)),                       "uzp sqrshrun"),
    "q15":                ((h, h),       *sat(h, fraction(15)),                          "sqdmulh"),
    "rounded q31":        ((w, w),       *sat(w, fraction(31, 1)),                       "sqrdmulh"),
    "q24":                ((w,),         w,  lambda x: fraction(24, 1)(x, 1234567),      "sqrdmulh"),
    "q15 and add":        ((h, h),       *sat(h, lambda x, t: t + fraction(15, 1)(x, 12345)), "sqrdmlah"),
    "requantize":         ((w,),         *sat(b, requantized),                           "sqdmulh srsra sqxtn"),
    "rounded 25th":       ((uh,),        ub, lambda x: (np.minimum(x, 6375) + 12) // 25, "umin sqdmulh rshrn"),
    "rounded 1000th":     ((w,),         w,  lambda x: ((x & 0x3FFFF) + 500) // 1000,    "and sqrdmulh"),
    "lerp":               ((ub, ub, ub), ub, lerp,                                       "mvn umull umlal ursra raddhn"),
    "bit count":          ((ub,),        ub, lambda x: np.bitwise_count(x.astype(ub)),   "cnt"),
}
# fmt: on


@pytest.mark.parametrize("name", PATTERNS)
def test_the_kernel_has_the_instructions_and_no_other_work(name):
    *pattern, work = PATTERNS[name]
    assert selected(*pattern) - MOVES == set(work.split())


def test_a_cpu_without_the_accumulating_fraction_adds_apart():
    found = selected(*PATTERNS["q15 and add"][:3], target="cortex-a53")
    assert found - MOVES == {"sqrdmulh", "sqadd"}


@pytest.mark.parametrize("shift", [np.left_shift, np.right_shift])
def test_a_shift_by_any_amount_needs_no_comparison(shift):
    amounts = np.arange(256, dtype=ub)
    found = compiled(lambda x, n: shift(x, n), [amounts[::-1].copy(), amounts])
    assert found - MOVES - {"neg"} == {"umin", "ushl"}


# fmt: off
CONVERSIONS = {
    "unorm":    (lambda x: (np.clip(x, 0, 1) * np.float32(255) + np.float32(0.5)).astype(ub), "fmul fadd fcvtzs sqxtn sqxtun"),
    "rounded":  (lambda x: np.clip(np.rint(x * np.float32(255)), 0, 255).astype(ub),          "fmul fcvtns sqxtn sqxtun"),
    "floored":  (lambda x: np.floor(np.clip(x, -2.5, 1000.5)).astype(w),                      "fcvtms smax smin"),
}
# fmt: on


@pytest.mark.parametrize("name", CONVERSIONS)
def test_a_clamp_moves_after_a_conversion_that_keeps_order(name):
    function, work = CONVERSIONS[name]
    values = np.random.default_rng(0).uniform(-3, 3, 256).astype(np.float32)
    values[:8] = np.inf, -np.inf, 1e30, -1e30, 3e9, -0.0, 1, 2000
    found = compiled(function, [values]) - MOVES
    assert found == set(work.split())


def test_a_clamp_stays_before_a_product_that_reverses_order():
    values = np.linspace(-3, 3, 256, dtype=np.float32)
    found = compiled(lambda x: (np.clip(x, 0, 1) * np.float32(-9)).astype(w), [values])
    assert "fcmgt" in found

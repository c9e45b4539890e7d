"""Kernels under fastmath: the errors that docs/numpy.md states, and what must stay as it is."""

import re

import numpy as np
import pytest

import lanefold

ULPS = {"exp": 1.5, "exp2": 1.5, "log": 1.5, "log1p": 1.5, "power": 2}
ULPS |= {"log2": 2.5, "log10": 2.5, "expm1": 3, "tanh": 3}
SPECIAL = [0, np.inf, np.nan, 1, 2, 3, 0.5]
X = np.array([-np.inf, -2, -0.0, 0, 0.25, 3, np.inf, np.nan], np.float32)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def operands(ufunc, dtype, count):
    """Special values, any bits, and the ranges in which results are neither zero nor infinite."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    limits = [info.max, info.smallest_subnormal, 2.0**info.nmant + 1, 2.0 ** (info.nmant + 1) + 2]
    special = np.outer([1, -1], [*SPECIAL, *limits]).ravel()
    reach = 1.6 * np.log(float(info.max))
    bits = rng.integers(0, 256, count * info.bits // 8, np.uint8).view(dtype)
    x = np.concatenate([bits, rng.uniform(-reach, reach, count), rng.uniform(-2, 2, count)])
    y = rng.uniform(-reach, reach, len(x)) / np.log(abs(x))
    y[::3] = np.rint(y[::3])
    pairs = zip((x, y), np.meshgrid(special, special), strict=True)
    return [np.concatenate([some, grid.ravel()]).astype(dtype) for some, grid in pairs][: ufunc.nin]


def assert_within_bound(name, run, dtype, count):
    ufunc, info = getattr(np, name), np.finfo(dtype)
    args = operands(ufunc, dtype, count)
    function = (lambda x: ufunc(x)) if ufunc.nin == 1 else (lambda x, y: ufunc(x, y))
    result = run(function, args)
    exact = ufunc(*(each.astype(np.longdouble) for each in args))
    rounded = exact.astype(dtype)
    is_special = ~np.isfinite(rounded) | (exact == 0)
    assert result.dtype == dtype
    np.testing.assert_array_equal(result[is_special], rounded[is_special])
    assert (np.signbit(result) == np.signbit(rounded))[~np.isnan(rounded)].all()
    unit = np.ldexp(np.longdouble(1), np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant)
    assert (abs(result - exact) / unit)[~is_special].max() <= ULPS[name]


@pytest.mark.parametrize("name", ULPS)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("options", [None, "lower_ffma"])
def test_error_bounds_and_special_values(name, dtype, options):
    def run(function, args):
        return lanefold.jit(function, fastmath=True, options=options)(*args)

    assert_within_bound(name, run, dtype, 20_000)


@pytest.mark.parametrize("target", ["x86-64", "x86-64-v3", "neoverse-n1", "hexagon-v66"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_target_needs_no_library(target, dtype):
    def run(function, args):
        kernel = lanefold.compile(function, *args, target=target, fastmath=True, options=options)
        assert not re.search(r"\b(exp2|log2|pow|fma)f?\b", kernel.asm)
        return kernel.run(*args)

    options = "no-lower_ffma"
    assert_within_bound("power", run, dtype, 20)


@pytest.mark.parametrize("function", [lambda x: np.exp(x), lambda x: x**2.2, lambda x: 2**x])
def test_they_need_fastmath(function):
    with pytest.raises(lanefold.UnsupportedError, match=r"(?s)np\.\w+ of floats.*fastmath=True"):
        lanefold.jit(function)(X)


@pytest.mark.parametrize("number", [0.3, 5, np.float32(2)])
def test_numpy_still_computes_them_of_a_number(number):
    def function(x, t):
        return x * np.exp(-t) + np.power(2.5, t) + np.log2(np.float32(t) + 1)

    np.testing.assert_array_equal(lanefold.jit(function)(X, number), function(X, number))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.isnan(x - x),
        lambda x: np.isfinite(x * 0),
        lambda x: np.where(np.isnan(y := np.exp2(np.log2(x))), -1, np.rint(y)),
        lambda x: np.where(x > 0, np.log2(x), 0) > 1,
        lambda x: ~(x < 1),
        lambda x: x + 1 == np.inf,
        lambda x: np.signbit(np.where(np.isnan(x), 1, x) + 0.0),
        lambda x: np.maximum(x * 0, 1),
        lambda x: np.isnan((x[:, None] * 0 + np.zeros(40, np.float32)).sum(axis=1)),
    ],
)
def test_tests_for_special_values_keep_working(function):
    np.testing.assert_array_equal(lanefold.jit(function, fastmath=True)(X), function(X))


def float_instructions(function, **keywords):
    kernel = lanefold.compile(function, *[np.ones(99, "f4")] * 3, target="x86-64-v3", **keywords)
    assert not re.search(r" (fast|nnan|ninf|nsz|reassoc|contract) ", kernel.llvm)
    return set(re.findall(r"(?:= |@llvm\.)(fadd|fsub|fmul|fdiv|fneg|fma|sqrt)\b", kernel.llvm))


@pytest.mark.parametrize(
    ("function", "instructions"),
    [
        (lambda a, b, c: np.exp2(np.log2(a)) + 0.0, set()),
        (lambda a, b, c: a * 0 + (b + c - c), set()),
        (lambda a, b, c: a * b + c, {"fma"}),
        (lambda a, b, c: a * b + a * c, {"fadd", "fmul"}),
        (lambda a, b, c: a**4, {"fmul"}),
        (lambda a, b, c: 1 / (1 / np.sqrt(a)), {"sqrt"}),
    ],
)
def test_rules_fire(function, instructions):
    assert float_instructions(function, fastmath=True) == instructions


def test_options_reach_kernels_but_grant_no_freedom():
    def function(a, b, c):
        return a * b - c

    assert float_instructions(function) == {"fmul", "fsub"}
    assert float_instructions(function, options="lower_sub") == {"fmul", "fadd", "fneg"}
    assert float_instructions(function, fastmath=True, options="lower_ffma") == {"fmul", "fsub"}
    jitted = lanefold.jit(fastmath=True, options=["lower_ffma", "lower_sub"])(function)
    assert float_instructions(jitted, options="lower_negate") == {"fmul", "fadd"}


def test_an_integer_kernel_without_subtractions_has_the_same_bits():
    def edges(x):
        return np.abs(x[2:, 1:].astype(np.int16) - x[:-2, :-1] * 3).clip(0, 255).astype(np.uint8)

    image = np.random.default_rng(0).integers(0, 256, (20, 200), np.uint8)
    kernel = lanefold.compile(edges, image, options="lower_sub")
    assert not re.search(r"= sub <\d+ x i16>", kernel.llvm)
    np.testing.assert_array_equal(kernel.run(image), edges(image))


def test_a_float_exponent_is_not_compiled_in():
    gamma = lanefold.jit(lambda x, g: x**g, fastmath=True)
    for exponent in (2.2, 0.4, 2.0):
        np.testing.assert_allclose(gamma(abs(X), exponent), abs(X) ** exponent, rtol=3e-7)
    assert len(gamma.compiler.entries) == 1

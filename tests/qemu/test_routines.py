"""Objects need no runtime library, and the arithmetic that replaces it has NumPy's bits."""

import struct

import numpy as np
import pytest

import lanefold
from lanefold import targets
from lanefold.llvm import codegen, routines
from lanefold.trace.elements import APPROXIMATE, FORMULAS
from tests.qemu import guest
from tests.qemu.calling import Caller, Layout

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "ui" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(f"f{size}") for size in (2, 4, 8)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]


def undefined_symbols(code):
    """Those of a little-endian ELF object."""
    is_wide = code[4] == 2
    start, size, count = struct.unpack_from("<40xQ10xHH" if is_wide else "<32xI10xHH", code)
    header, symbol = ("<4xI16xQQI", "<I2xH16x") if is_wide else ("<4xI8xIII", "<I10xH")
    sections = [struct.unpack_from(header, code, start + size * i) for i in range(count)]
    ((_, offset, length, link),) = (section for section in sections if section[0] == 2)
    names = code[sections[link][1] :]
    symbols = struct.iter_unpack(symbol, code[offset : offset + length])
    return {names[at : names.index(0, at)].decode() for at, place in symbols if at and not place}


def edges(dtype):
    if dtype.kind != "f":
        powers = [(1 << n) + d for n in range(0, 8 * dtype.itemsize, 7) for d in (-1, 0, 1)]
        top = 1 << 8 * dtype.itemsize - 1
        values = np.array([*powers, top - 1, top, top + 1], np.uint64).astype(dtype)
        return np.concatenate([values, ~values])
    info = np.finfo(dtype)
    whole = 2.0**info.nmant
    values = [0, 0.5, 1, 1.5, 2.5, 3, whole / 2, whole, 2 * whole, info.eps / 2, np.inf, np.nan]
    values = np.array([*values, info.max, info.tiny, np.sqrt(info.tiny), info.max / 2], dtype)
    values = np.concatenate([values, *(np.nextafter(values, dtype.type(to)) for to in (0, np.inf))])
    return np.concatenate([values, -values])


def operands(dtype):
    """All pairs of edge values, and then random bits, short numbers and near neighbours."""
    rng, count, bits = np.random.default_rng(1), 8000, 8 * dtype.itemsize
    if dtype.kind == "b":
        return [*rng.integers(0, 2, (2, 300), dtype)]
    word = np.dtype(f"u{dtype.itemsize}")
    random = rng.integers(0, 1 << bits, (2, count), word)
    shifts = rng.integers(0, bits, (2, count), word)
    near = random[0] ^ (random >> shifts)
    fractions = rng.integers(-9999, 9999, (2, count)) / rng.choice([1, 2, 8, 1000], (2, count))
    groups = [random, random >> shifts, random >> shifts << shifts, near]
    groups = [
        np.reshape(np.meshgrid(*[edges(dtype)] * 2), (2, -1)),
        *(g.view(dtype) for g in groups),
    ]
    return [
        *np.concatenate(
            [*groups, fractions.astype(dtype if dtype.kind == "f" else int).astype(dtype)], axis=1
        )
    ]


def ufuncs_of(dtype):
    """A function that applies every exact ufunc that NumPy has for this dtype."""
    code, ufuncs = dtype.char, [getattr(np, name) for name in FORMULAS if name not in APPROXIMATE]
    ufuncs = [
        ufunc
        for ufunc in ufuncs
        if any(loop.startswith(f"{code * ufunc.nin}->") for loop in ufunc.types)
        and dtype.kind in "".join(FORMULAS[ufunc.__name__])
    ]

    def everything(a, b):
        return tuple(ufunc(*(a, b)[: ufunc.nin]) for ufunc in ufuncs)

    return everything, [ufunc.__name__ for ufunc in ufuncs]


def casts(x):
    return tuple(x.astype(dtype) for dtype in DTYPES)


def results_of(kernel, args, expected):
    if kernel.target.startswith("x86"):
        return kernel.run(*args)
    caller = Caller(kernel)
    caller.add(args, expected, Layout())
    ((status, results),) = caller.run()
    assert status == 0
    return results


def assert_same_bits(found, expected, args, name):
    word = f"u{expected.itemsize}"
    differs = (found.view(word) != expected.view(word)) & ~(np.isnan(found) & np.isnan(expected))
    assert not differs.any(), (name, *(each[differs][:3] for each in (*args, found, expected)))


# The first HVX lacks the most. Version 66 differs in its float64 unit, and later Arms in float16.
everywhere = pytest.mark.parametrize(
    ("dtype", "target"),
    [
        *((dtype, "x86-64") for dtype in FLOATS),
        *(pytest.param(dtype, "hexagon-v60", marks=guest.needs_tools) for dtype in DTYPES),
        *(pytest.param(dtype, "hexagon-v66", marks=guest.needs_tools) for dtype in FLOATS),
        *(pytest.param(dtype, "cortex-a53", marks=guest.needs_tools) for dtype in DTYPES),
        pytest.param(FLOATS[0], "neoverse-n1", marks=guest.needs_tools),
    ],
    ids=str,
)


@everywhere
@np.errstate(all="ignore")
def test_ufuncs(dtype, target):
    (function, names), args = ufuncs_of(dtype), operands(dtype)
    kernel, expected = lanefold.compile(function, *args, target=target), function(*args)
    assert not undefined_symbols(kernel.object)
    for name, found, wanted in zip(
        names, results_of(kernel, args, expected), expected, strict=True
    ):
        if name in ("fmin", "fmax") and dtype.kind == "f":
            # Of 0.0 and -0.0, NumPy gives either, by their place in the array.
            differ = (args[0] == args[1]) & (np.signbit(args[0]) != np.signbit(args[1]))
            found, wanted = (np.where(differ, np.abs(each), each) for each in (found, wanted))
        assert_same_bits(found, wanted, args, name)


@pytest.mark.parametrize("target", ["x86-64", "cortex-a53", "hexagon-v66"])
def test_approximations_need_no_library_either(target):
    def everything(a, b):
        ufuncs = [getattr(np, name) for name in APPROXIMATE]
        return tuple(ufunc(*(a, b)[: ufunc.nin]) for ufunc in ufuncs)

    x = np.ones(100, np.float32)
    kernel = lanefold.compile(everything, x, x, target=target, fastmath=True)
    assert not undefined_symbols(kernel.object)


@everywhere
@np.errstate(all="ignore")
def test_casts(dtype, target):
    x, _ = operands(dtype)
    kernel, expected = lanefold.compile(casts, x, target=target), casts(x)
    assert not undefined_symbols(kernel.object)
    for found, wanted in zip(results_of(kernel, [x], expected), expected, strict=True):
        has_answer = np.full(x.shape, True)
        if dtype.kind == "f" and wanted.dtype.kind in "ui":
            info, wide = np.iinfo(wanted.dtype), x.astype(np.float64)
            has_answer = (info.min - 1.0 < wide) & (wide < info.max + 1.0)
        assert_same_bits(found[has_answer], wanted[has_answer], [x[has_answer]], wanted.dtype)


@pytest.mark.parametrize("target", ["x86-64", "cortex-a53", "hexagon-v60"])
def test_no_routine_needs_another(target):
    cpu = targets.cpu(target)
    for name in routines.ROUTINES:
        module = codegen.new_module(cpu)
        routines.define(module, name)
        assert not undefined_symbols(codegen.object_code(module, cpu)), name


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fastmath_needs_no_library(dtype):
    def norm(a, b):
        return np.sqrt((a * b + a / b).sum(axis=1))

    x = np.ones((50, 300), dtype)
    kernel = lanefold.compile(norm, x, x, target="hexagon-v60", fastmath=True)
    assert undefined_symbols(kernel.object) <= {"malloc", "free"}


@guest.needs_tools
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("target", ["hexagon-v66", "neoverse-n1"])
@np.errstate(all="ignore")
def test_extremes_keep_nans_and_signed_zeros(dtype, target):
    def extremes(a, b):
        chosen = (np.where(wins, a, b) for wins in (a < b, a <= b, a > b, a >= b))
        return *chosen, np.minimum(a, b), np.maximum(a, b), a.clip(1, 127), np.where(a < 0, 0, a)

    args = operands(dtype)
    kernel, expected = lanefold.compile(extremes, *args, target=target), extremes(*args)
    for number, found in enumerate(results_of(kernel, args, expected)):
        assert_same_bits(found, expected[number], args, number)


def test_temporaries_need_only_malloc_and_free():
    def center(x):
        return x - x.min(axis=1)[:, None]

    kernel = lanefold.compile(center, np.zeros((50, 300), np.uint8), target="hexagon-v66")
    assert undefined_symbols(kernel.object) == {"malloc", "free"}

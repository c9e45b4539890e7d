"""Each idiom becomes the instruction that suits it, and gives NumPy's bits."""

import random
import re

import numpy as np
import pytest

import lanefold
from benchmarks import kernels
from tests.nvidia.assembling import assemble
from tests.nvidia.running import Interpreted, needs_cc
from tests.test_random_kernels import random_array
from tests.trace.interpreter import assert_same

pytestmark = needs_cc
TURING, AMPERE, HOPPER = "sm_75", "sm_80", "sm_90"


def wide(x):
    return x.astype(np.int32)


def taps(*weights):
    return lambda a, b: sum(w * wide(a[:, i : i + 64]) for i, w in enumerate(weights))


def pairs(first, second):
    return lambda a, b: first * wide(a) + second * wide(b)


def clipped(dtype):
    return lambda a, b: np.clip(a, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def median(a, b):
    return kernels._mid3(a[:-1], a[1:], b[1:])


# The function, its operands' dtype, the oldest GPU, and what its PTX must and must not hold.
IDIOMS = [
    (taps(3, 200, 7, 9), "u1", TURING, "dp4a.u32.u32", ""),
    (taps(3, -20, 7, 9), "u1", TURING, "dp4a.u32.s32", ""),
    (taps(3, -20, 7, 9), "i1", TURING, "dp4a.s32.s32", ""),
    (pairs(200, 7), "u2", TURING, "dp2a.lo.u32.u32", ""),
    (pairs(100, -7), "u2", TURING, "dp2a.lo.u32.s32", ""),
    (pairs(200, 7), "i2", TURING, "dp2a.lo.s32.u32", ""),
    (pairs(100, -7), "i2", TURING, "dp2a.lo.s32.s32", ""),
    *(
        (clipped(code), "i4", TURING, f"cvt.pack.sat.{name}.s32", "max.s32")
        for code, name in {"u1": "u8", "i1": "s8", "u2": "u16", "i2": "s16"}.items()
    ),
    (lambda a, b: abs(wide(a) - b).astype("u1"), "u1", TURING, "vabsdiff4.u32.u32.u32 ", ""),
    (lambda a, b: abs(wide(a) - b).astype("u1"), "i1", TURING, "vabsdiff4.u32.s32.s32 ", ""),
    (lambda a, b: abs(wide(a) - b).sum(1), "u1", TURING, "vabsdiff4.u32.u32.u32.add", ""),
    (lambda a, b: np.maximum(a, b) - np.minimum(a, b), "u4", TURING, "sad.u32", "max.u32"),
    (lambda a, b: np.maximum(wide(a) - b, 0).astype("u1"), "u1", TURING, "sub.rn.sat.f16x2", ""),
    (lambda a, b: a.astype("i2"), "i1", TURING, "prmt.b32", "cvt.s16.s8"),
    (lambda a, b: a >> 15, "i2", TURING, "0xBB99", ""),
    (lambda a, b: a - b, "u2", TURING, "sub.s32", "mad.lo.s16"),
    (lambda a, b: a << 7 | a >> 25, "u4", TURING, "shf.l.wrap.b32", ""),
    (lambda a, b: a // 1000, "u4", TURING, "mul.hi.u32", "div.u32"),
    (lambda a, b: np.minimum(a, b), "u1", AMPERE, "min.f16x2", "min.u32"),
    (lambda a, b: np.maximum(a, b), "u1", AMPERE, "max.f16x2", "max.u32"),
    (lambda a, b: np.maximum(a, b), "u2", AMPERE, "max.u32", "f16x2"),  # Some would be NaNs.
    (lambda a, b: np.maximum(a, b), "u2", HOPPER, "max.u16x2", ""),
    (lambda a, b: np.minimum(a, b), "i2", HOPPER, "min.s16x2", ""),
    (lambda a, b: a + b, "i2", HOPPER, "add.u16x2", ""),
    (lambda a, b: np.clip(a, 0, 1000), "i2", HOPPER, "min.relu.s16x2", "max.s16x2"),
    (lambda a, b: np.clip(a, 0, 1000), "i4", HOPPER, "min.relu.s32", "max.s32"),
    (median, "u1", HOPPER, "add.rn.f16x2", ""),
    (median, "u2", HOPPER, "max.u16x2", "f16x2"),
]


def compiled(function, dtype, target, **options):
    rng = random.Random(0)
    args = [random_array(rng, (9, 90), np.dtype(dtype)).copy() for _ in range(2)]
    return lanefold.compile(function, *args, target=target, **options), args


def contiguous(kernel):
    """The PTX of the last nest's kernel for contiguous rows."""
    nests = kernel.explain().partition("\n\n")[0].splitlines()
    name = f"{kernel.name}_{len(nests) - 1}"
    return kernel.asm.partition(f".entry {name}(")[2].partition(".entry ")[0]


@pytest.mark.parametrize(
    ("function", "dtype", "target", "wanted", "unwanted"),
    IDIOMS,
    ids=[f"{wanted} of {dtype}" for _, dtype, _, wanted, _ in IDIOMS],
)
def test_an_idiom_takes_its_instruction(function, dtype, target, wanted, unwanted):
    kernel, args = compiled(function, dtype, target)
    assert wanted in contiguous(kernel)
    assert not unwanted or unwanted not in contiguous(kernel)
    assert_same(kernel.run(*args), function(*args))
    assert_same(Interpreted(kernel)(*args), function(*args))


@pytest.mark.parametrize("target", [TURING, AMPERE, HOPPER])
@pytest.mark.parametrize("weights", [(1, -1, 0), (-3, 7, 100), (127, -128, 0), (200, -55, -9)])
def test_a_sum_of_either_sign_stays_in_its_fields(target, weights):
    def function(a, b):
        difference = a.astype(np.int16) * weights[0] + b.astype(np.int16) * weights[1] + weights[2]
        return np.maximum(difference[1:] - difference[:-1], difference[1:])

    kernel, args = compiled(function, "u1", target)
    assert_same(kernel.run(*args), function(*args))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floats_round_each_operation(dtype):
    kernel, _ = compiled(lambda a, b: np.sqrt(a * b + a) / b - a, dtype, HOPPER)
    arithmetic = re.findall(r"\t((?:add|sub|mul|div|sqrt|fma|mad|rcp)\S*\.f\d+)", kernel.asm)
    assert {each.rpartition(".")[0] for each in arithmetic} == {
        f"{name}.rn" for name in ("add", "sub", "mul", "div", "sqrt")
    }


def test_fast_math_fuses():
    kernel, _ = compiled(lambda a, b: a * b + a, "f4", HOPPER, fastmath=True)
    assert "fma.rn.f32" in kernel.asm


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "f2", "f4", "f8"])
def test_no_instruction_is_left_that_ptxas_would_get_wrong(dtype):
    def function(a, b):
        return abs(a) < b, (-a).astype(np.float64), (b - a) // b, np.signbit(-b)

    kernel, _ = compiled(function, dtype, HOPPER)
    assert not re.findall(r"\t(?:abs\.|neg\.f|neg\.s16|sub\.s16)\S*", kernel.asm)
    assert "registers" in assemble(kernel.asm, HOPPER)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@np.errstate(all="ignore")
def test_a_remainder_of_floats_is_exact(dtype):
    kernel, args = compiled(lambda a, b: np.fmod(a, b), dtype, TURING)
    args[0][0, :3], args[1][0, :3] = np.finfo(dtype).max, [3, 0.1, np.finfo(dtype).tiny]
    assert_same(Interpreted(kernel)(*args), np.fmod(*args))
    assert "registers" in assemble(kernel.asm, TURING)

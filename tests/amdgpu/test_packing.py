"""Kernels pack bytes and halves into 32-bit registers, exactly, on each generation."""

import collections
import functools
import itertools
import random
import re

import numpy as np
import pytest

import lanefold
from benchmarks import kernels, more_kernels
from lanefold.ir import ops
from lanefold.ir.graph import walk
from lanefold.ir.instruction import Instruction
from lanefold.llvm import codegen
from lanefold.select.costs import TargetCosts
from lanefold.select.step import ACROSS, Window
from tests import test_random_kernels as random_kernels
from tests.trace.interpreter import assert_same

CASES = kernels.CASES | more_kernels.CASES
GENERATIONS = ["gfx600", "gfx803", "gfx900", "gfx906", "gfx942", "gfx1100"]


@pytest.fixture
def only_selecting(monkeypatch):
    """LLVM takes most of the time, and the evaluator does not need it."""
    monkeypatch.setattr(codegen, "standalone", lambda *args, **kwargs: b"")


def varying(kernel):
    schedule = kernel._code.plan.schedules[-1]
    nodes = walk(schedule.step.roots)
    return schedule.target, [n for n in nodes if schedule.unroller.variance[n] & ACROSS]


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *itertools.product(kernels.CASES, GENERATIONS),
        *itertools.product(more_kernels.CASES, ["gfx600", "gfx803", "gfx906"]),
    ],
)
def test_a_step_is_exact_and_leaves_llvm_no_lanes_to_take_apart(only_selecting, name, target):
    function, make_inputs = CASES[name]
    args = make_inputs(np.random.default_rng(0), 18, 70)
    kernel = lanefold.compile(function, *args, target=target)
    np.testing.assert_array_equal(kernel.run(*args), function(*args), strict=True)

    tables, nodes = varying(kernel)
    for node in nodes:
        # No lanes have a division, and LLVM's is shorter where it sees that they are narrow.
        is_exempt = node.op in (ops.BITCAST, ops.ROW, ops.SHUFFLE, *ops.DIVISIONS)
        if node.type.lanes > 1 and not is_exempt and not isinstance(node.op, Instruction):
            assert node.type.bits == 16, node
            assert TargetCosts(tables).listed(node), node


@pytest.mark.parametrize("seed", range(60))
@np.errstate(all="ignore")
def test_random_kernels_are_exact(only_selecting, seed):
    rng = random.Random(seed)
    dtypes = rng.choices(random_kernels.DTYPES, k=2)
    function, _ = random_kernels.random_kernel(rng, dtypes)
    args = [*(random_kernels.random_array(rng, (19, 67), each) for each in dtypes), seed]
    kernel = lanefold.compile(function, *args, target=GENERATIONS[seed % len(GENERATIONS)])
    assert_same(kernel.run(*args), function(*args))


def wide(x):
    return x.astype(np.int32)


def as_bytes(x):
    return x.astype(np.uint8)


def shift_by_itself(a, b):
    return np.float32((a << a) - b)


def signed_window(a, b):
    p = wide(a)
    return np.clip((p[:, :-3] * -7 + p[:, 1:-2] * 90 + p[:, 2:-1] * 51 - p[:, 3:] * 6) >> 7, 0, 255)


def unit_interval(a, b):
    return as_bytes(np.clip(a * b, 0, 1) * np.float32(255))


FUNCTIONS = {
    "mean": (lambda a, b: as_bytes((wide(a) + b + 1) >> 1), "uint8"),
    "product": (lambda a, b: as_bytes((wide(a) * b + 128) >> 8), "uint8"),
    "maximum": (lambda a, b: np.maximum(np.maximum(a, b), 17), "uint8"),
    "choice": (lambda a, b: np.where(a > 100, a, 7), "uint8"),
    "saturating": (lambda a, b: np.clip(wide(a) + b, -32768, 32767).astype(np.int16), "int16"),
    "narrowing": (lambda a, b: np.clip(a + b, -32768, 32767).astype(np.int16), "int32"),
    "fields": (lambda a, b: (a >> 2) + (b >> 2) * 3, "uint8"),
    "window": (signed_window, "uint8"),
    "taps": (lambda a, b: wide(a)[:, 1:] * 1000 + wide(a)[:, :-1] * 333, "int16"),
    "differences": (lambda a, b: np.abs(wide(a) - b).sum(axis=1, dtype=np.int32), "uint8"),
    "dot": (lambda a, b: (wide(a) * b).sum(axis=1, dtype=np.int32), "uint8"),
    "three": (lambda a, b: np.minimum(np.minimum(a[:, 1:], a[:, :-1]), b[:, 1:]), "int32"),
    "bounds": (lambda a, b: np.clip(a - b, -1000, 70000), "int32"),
    "scaled": (lambda a, b: wide(a) * 100_000 + b, "uint16"),
    "pairs": (lambda a, b: as_bytes((a + b) >> 40), "int64"),
    "sliding": (lambda a, b: sum(wide(a)[:, k : k + 112] * (999 + k) for k in range(16)), "int16"),
    "shifts": (shift_by_itself, "uint8"),
    "unit": (unit_interval, "float32"),
}


@functools.cache
def instructions(name, target):
    """Those of the kernel for contiguous rows, once it has shown to be exact."""
    function, dtype = FUNCTIONS[name]
    rng = np.random.default_rng(0)
    if dtype == "float32":
        args = rng.uniform(-2, 2, (2, 20, 128)).astype(dtype)
    else:
        args = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (2, 20, 128), dtype, True)
    kernel = lanefold.compile(function, *args, target=target)
    np.testing.assert_array_equal(kernel.run(*args), function(*args), strict=True)
    start = f"\n{kernel.name}_{len(kernel._code.plan.schedules) - 1}:"
    return kernel.asm.partition(start)[2].partition("s_endpgm")[0]


@pytest.mark.parametrize(
    ("name", "target", "wanted"),
    [
        ("mean", "gfx803", "v_lerp_u8"),
        ("product", "gfx900", "v_pk_mad_u16"),
        ("product", "gfx900", "v_perm_b32"),
        ("product", "gfx803", "v_mad_u32_u24|v_mul_u32_u24_sdwa"),
        ("maximum", "gfx906", "v_pk_max_u16"),
        ("choice", "gfx906", "v_bfi_b32"),
        ("saturating", "gfx906", "v_pk_add_i16 .* clamp"),
        ("narrowing", "gfx803", "v_cvt_pk_i16_i32"),
        ("window", "gfx906", "v_dot4_i32_i8"),
        ("window", "gfx1100", "v_dot4_i32_iu8"),
        ("taps", "gfx906", "v_dot2_i32_i16"),
        ("differences", "gfx803", "v_sad_u8"),
        ("dot", "gfx942", "v_dot4_u32_u8"),
        ("three", "gfx600", "v_min3_i32"),
        ("bounds", "gfx906", "v_med3_i32"),
        ("scaled", "gfx600", "v_mad_u32_u24"),
        ("sliding", "gfx906", "v_alignbit_b32"),
        ("pairs", "gfx906", "v_addc_co_u32"),
        ("shifts", "gfx1100", "v_pk_lshlrev_b16|v_lshlrev_b32"),
        ("unit", "gfx906", "v_mul_f32_e64 .* clamp"),
    ],
)
def test_the_assembly_has_the_instruction(name, target, wanted):
    assert re.search(wanted, instructions(name, target))


def test_fields_that_cannot_carry_share_a_plain_instruction():
    counts = collections.Counter(re.findall(r"\tv_(\w+)", instructions("fields", "gfx803")))
    assert counts["lshrrev_b32_e32"] == 8  # For two loads of 16 bytes.
    assert not [name for name in counts if re.search("perm|bfe|sdwa", name)]


def test_a_float_bound_keeps_its_nan_where_that_can_be_seen(only_selecting):
    def both(x):
        bounded = np.clip(x, 0, 1)
        return bounded, as_bytes(np.where(x == x, bounded, 0) * np.float32(9))

    x = np.resize(np.float32([np.nan, -0.0, 0.5, -3, 7]), (4, 64))
    assert_same(lanefold.compile(both, x, target="gfx906").run(x), both(x))


@pytest.mark.parametrize("name", ["rgb_to_gray", "pack_rgb565", "pyramid_down"])
def test_interleaved_bytes_are_loaded_once(only_selecting, name):
    function, make_inputs = CASES[name]
    args = make_inputs(np.random.default_rng(0), 18, 70)
    _, nodes = varying(lanefold.compile(function, *args, target="gfx906"))
    assert len({node.attr.start for node in nodes if isinstance(node.attr, Window)}) == 3


@pytest.mark.parametrize("divisor", [3, 9, 25, 255, 1000, 1023])
@pytest.mark.parametrize("dtype", ["uint16", "int16", "uint8"])
def test_division_by_a_constant_on_every_value(only_selecting, divisor, dtype):
    def divide(x):
        return ((wide(x) + divisor // 2) // divisor).astype(dtype)

    x = np.arange(1 << 16).astype(dtype).reshape(256, 256)
    np.testing.assert_array_equal(lanefold.compile(divide, x, target="gfx906").run(x), divide(x))

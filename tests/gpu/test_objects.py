"""The objects for AMD's GPUs, as far as they can be checked without one."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import lanefold
from lanefold.cli.main import app
from lanefold.targets.amdgpu.cpus import FAMILY
from lanefold.targets.amdgpu.faults import spellers
from tests.gpu.launching import CC, ON_THE_CPU, needs_cc, on_the_cpu
from tests.loops.test_plan import KERNELS
from tests.qemu.guest import find
from tests.trace.interpreter import assert_same

LINKER = find("ld.lld-22", "ld.lld")
GENERATIONS = ["gfx600", "gfx803", "gfx900", "gfx906", "gfx942", "gfx1100", "gfx1201"]
EXAMPLES = Path(__file__).parents[2] / "examples"
HIP = Path(os.environ.get("HIP_PATH", "/opt/rocm")) / "include"
IMAGE = np.random.default_rng(0).integers(0, 256, (40, 100), np.uint8)


def instructions(kernel, name):
    code = re.search(rf"(?ms)^{name}:$(.*?)^\s*\.section", kernel.asm)[1]
    return re.findall(r"(?m)^\t([a-z]\w+)", code)


@pytest.mark.skipif(not LINKER and not os.environ.get("CI"), reason="ld.lld could not be found")
@pytest.mark.parametrize("target", GENERATIONS)
def test_the_object_links_alone_and_has_each_kernel_that_the_header_launches(target, tmp_path):
    def mixed(a):
        return KERNELS["stencil"](a), KERNELS["large table"](a).sum(axis=1) % a[:, 0] / 3

    kernel = lanefold.compile(mixed, IMAGE | 1, target=target)
    assert not kernel.native
    assert_same(kernel.run(IMAGE | 1), mixed(IMAGE | 1))
    (tmp_path / "k.o").write_bytes(kernel.object)
    subprocess.run([LINKER, "-shared", "-z", "defs", "k.o", "-o", "k.so"], cwd=tmp_path, check=True)
    linked = (tmp_path / "k.so").read_bytes()
    assert (linked[7], linked[16], linked[18]) == (64, 3, 224)  # HSA, shared, AMD GPU.
    assert f"amdgcn-amd-amdhsa--{target}".encode() in linked

    launched = re.findall(r'(?s)= \{"(\w+)",.*?lanefold_arguments, (\d+)\}', kernel.header)
    described = re.findall(r"(?s)amdhsa_kernel (\w+).*?kernarg_size (\d+)", kernel.asm)
    assert [(name, str(8 * int(count))) for name, count in launched] == described
    assert all(f"{name}.kd\0".encode() in linked for name, _ in launched)
    assert set(re.findall(r"private_segment_fixed_size (\d+)", kernel.asm)) == {"0"}
    assert set(re.findall(r"float_denorm_mode_\w+ (\d)", kernel.asm)) == {"3"}


def test_every_kind_of_listed_gpu_takes_a_kernel():
    for target in {features: name for name, features in FAMILY.features.items()}.values():
        kernel = lanefold.compile(lambda a: a ^ 1, IMAGE[0], target=target)
        assert f"amdhsa--{target}".encode() in kernel.object


@pytest.mark.parametrize("target", ["gfx906", "gfx942", "gfx1100"])
def test_addresses_cost_a_work_item_next_to_nothing(target):
    def rows(a):
        return a[:-1] ^ a[1:]

    found = instructions(lanefold.compile(rows, IMAGE, target=target), "rows_0")
    accesses = [name for name in found if name.startswith("global_")]
    assert len(accesses) == 9 + 8
    assert all(name.endswith(("dwordx4", "b128")) for name in accesses)
    assert len([name for name in found if name.startswith("v_") and "xor" not in name]) <= 3
    assert not any("branch" in name for name in found)


@pytest.mark.parametrize(
    ("function", "dtype", "target", "unsound"),
    [
        (lambda a, b: (a * b).astype(np.float16), "f4", "gfx906", "mix"),
        (lambda a, b: a * b + a, "f4", "gfx906", "fma|mad_f|mac"),
        (lambda a, b: (a & 0xFFFFFF) // (b & 255), "u4", "gfx906", "trunc_f32"),
        (lambda a, b: np.floor(a) + b, "f8", "gfx600", "fract"),
        (lambda a, b: np.where(a >= b, b, a), "f4", "gfx600", "legacy"),
    ],
)
def test_llvm_is_kept_from_instructions_that_change_results(function, dtype, target, unsound):
    a = np.ones(100, dtype)
    kernel = lanefold.compile(function, a, a, target=target)
    assert not re.search(rf"\tv_\w*({unsound})", kernel.asm)


@needs_cc
def test_rounding_keeps_its_meaning_where_it_is_respelled():
    def rounded(a):
        return np.floor(a), np.ceil(a), np.rint(a), np.where(a > 0, a, -a).astype(np.float32)

    a = np.resize([-1e-20, -0.3, -0.0, 0.0, 0.5, -2.5, 3.7, 2.0**53, -np.inf], 50)
    kernel = lanefold.compile(rounded, a, target="gfx600")
    device = ON_THE_CPU._replace(remedies=spellers(FAMILY.features["gfx600"]))
    assert_same(on_the_cpu(kernel, device)(a), rounded(a))


@needs_cc
@pytest.mark.parametrize(
    "host",
    [
        "blend.h",
        pytest.param(
            EXAMPLES / "blend_hip.cpp",
            marks=pytest.mark.skipif(not (HIP / "hip").is_dir(), reason="HIP_PATH has no headers"),
        ),
    ],
)
def test_a_cpp_host_compiles_with_what_the_command_writes(host, tmp_path):
    command = ["compile", f"{EXAMPLES}/blend.py:blend", "--target", "gfx906"]
    command += [*["--arg", "u8[1080,1920]"] * 3, "-o", str(tmp_path / "blend.o")]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert b"blend_0.kd" in (tmp_path / "blend.o").read_bytes()
    options = "-x c++ -fsyntax-only -Wall -Werror -Wno-unused-function -D__HIP_PLATFORM_AMD__ -I."
    subprocess.run([CC, *options.split(), "-isystem", HIP, host], cwd=tmp_path, check=True)


@pytest.mark.parametrize("target", ["gfx803", "gfx906"])
def test_a_half_that_all_work_items_share_can_be_narrowed(target):
    def shared(a):
        clipped = np.where(np.isnan(a[:1]), 0, a[:1].clip(0, 127))
        return clipped.astype(np.int32).astype(np.uint8).max(initial=0)

    halves = np.full(100, 3.5, np.float16)
    kernel = lanefold.compile(shared, halves, target=target)
    assert "v_cvt_f16_f32" in kernel.asm
    assert kernel.run(halves) == 3

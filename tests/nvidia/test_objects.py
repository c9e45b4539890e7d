"""What is generated for an NVIDIA GPU is PTX that a driver takes."""

import numpy as np
import pytest
from typer.testing import CliRunner

import lanefold
from lanefold import targets
from lanefold.cli.main import app
from tests.nvidia.assembling import assemble

VERSIONS = {"sm_75": 6.5, "sm_80": 7.0, "sm_86": 7.1, "sm_87": 7.4, "sm_89": 7.8, "sm_90": 8.0}
IMAGE, TABLE = np.zeros((9, 90), np.uint8), np.arange(256, dtype=np.float32) ** 0.5

MODULE = """
target triple = "nvptx64-nvidia-cuda"

define ptx_kernel void @scale(ptr addrspace(1) %p) #0 {
  %i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %at = getelementptr <4 x i8>, ptr addrspace(1) %p, i32 %i
  %x = load <4 x i8>, ptr addrspace(1) %at
  %wide = zext <4 x i8> %x to <4 x i16>
  %tripled = mul <4 x i16> %wide, splat (i16 3)
  %bounded = call <4 x i16> @llvm.umin(<4 x i16> %tripled, <4 x i16> splat (i16 255))
  %y = trunc <4 x i16> %bounded to <4 x i8>
  store <4 x i8> %y, ptr addrspace(1) %at
  ret void
}

attributes #0 = { "target-cpu"="sm_80" "target-features"="+ptx70,+sm_80" }
"""


def varied(a):
    scaled = np.clip(a.astype(np.int32) * 300 - 9000 >> 7, 0, 255).astype(np.uint8)
    return np.maximum(scaled[1:], a[:-1]), TABLE[a]


@pytest.mark.parametrize("target", targets.FAMILIES["nvptx64"].features)
def test_an_object_is_a_c_string_of_old_ptx(target):
    kernel = lanefold.compile(varied, IMAGE, target=target)
    assert kernel.object == kernel.asm.encode() + b"\0"
    assert f".version {VERSIONS[target]}\n.target {target}\n" in kernel.asm
    assert ".extern" not in kernel.asm
    assert f"for '{target}'" in assemble(kernel.asm, target)


@pytest.mark.parametrize("name", ["<lambda>", "_", "größe", "WARP_SZ", "fmodf", "a.b", "3d"])
def test_a_function_may_have_any_name(name):
    def function(a):
        return np.fmod(a, 3)

    function.__name__ = name
    kernel = lanefold.compile(function, TABLE, target="sm_75")
    assert f"entry function '{kernel.name}_0'" in assemble(kernel.asm, "sm_75")


@pytest.mark.parametrize("target", [None, "sm_90"])
@pytest.mark.parametrize(("emit", "end"), [("asm", ""), ("obj", "\0")])
def test_llvm_ir_becomes_ptx(tmp_path, target, emit, end):
    (source := tmp_path / "scale.ll").write_text(MODULE)
    options = ["--emit", emit, "-o", tmp_path / "out", *["--target", target] * bool(target)]
    result = CliRunner().invoke(app, ["opt", *map(str, [source, *options])])
    assert result.exit_code == 0, result.output
    text, target = (tmp_path / "out").read_text(), target or "sm_80"
    assert text.endswith(f"\n{end}")
    assert f".target {target}\n" in text
    assert "entry function 'scale'" in assemble(text.removesuffix(end), target)

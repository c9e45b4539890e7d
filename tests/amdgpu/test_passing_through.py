"""What needs LLVM's pseudo-instructions compiles, with the arithmetic inside it selected."""

import pytest

import lanefold
from lanefold.checker import check_regions
from lanefold.opt.api import Optimized
from tests.amdgpu.spelled import GENERATIONS, assembly, has

# LLVM alone makes no `v_sad_u8` of this, from %a and %b to %d.
WORK = """
  %p = bitcast i32 %a to <4 x i8>
  %q = bitcast i32 %b to <4 x i8>
  %pw = zext <4 x i8> %p to <4 x i32>
  %qw = zext <4 x i8> %q to <4 x i32>
  %e = sub <4 x i32> %pw, %qw
  %m = call <4 x i32> @llvm.abs.v4i32(<4 x i32> %e, i1 false)
  %d = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %m)
"""
SHADER = """
target triple = "amdgcn-mesa-mesa3d"
define amdgpu_ps void @f(i32 inreg %m0, float %i, float %j, i32 %b) #0 {
  %p1 = call float @llvm.amdgcn.interp.p1(float %i, i32 0, i32 0, i32 %m0)
  %p2 = call float @llvm.amdgcn.interp.p2(float %p1, float %j, i32 0, i32 0, i32 %m0)
  %quad = call float @llvm.amdgcn.wqm.f32(float %p2)
  %a = bitcast float %quad to i32
  WORK
  %lives = icmp ult i32 %d, 100
  call void @llvm.amdgcn.kill(i1 %lives)
  %c = uitofp i32 %d to float
  call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %c, float %c, float %c, float %c,
                                 i1 true, i1 true)
  ret void
}
attributes #0 = { "target-cpu"="CPU" }
"""
COMPUTE = """
@shared = addrspace(3) global [64 x i32] poison
declare i32 @other(i32)
define amdgpu_kernel void @synchronizing(ptr addrspace(1) %out, i32 %b) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %mine = getelementptr i32, ptr addrspace(3) @shared, i32 %id
  store i32 %id, ptr addrspace(3) %mine
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %next = getelementptr i32, ptr addrspace(3) %mine, i32 1
  %a = load i32, ptr addrspace(3) %next
  WORK
  %size = call i32 @llvm.amdgcn.groupstaticsize()
  %bad = icmp ugt i32 %d, %size
  br i1 %bad, label %stop, label %go
stop:
  call void @llvm.trap()
  unreachable
go:
  store i32 %d, ptr addrspace(1) %out
  ret void
}
define i32 @whole_wave(i32 %x, i32 %b) {
  %a = call i32 @llvm.amdgcn.set.inactive.i32(i32 %x, i32 0)
  WORK
  %r = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %d)
  ret i32 %r
}
define i32 @looping(ptr addrspace(1) %in, i32 %b) {
entry:
  br label %loop
loop:
  %at = phi i32 [ %b, %entry ], [ %d, %loop ]
  %place = getelementptr i32, ptr addrspace(1) %in, i32 %at
  %a = load i32, ptr addrspace(1) %place
  WORK
  %more = icmp ugt i32 %d, 9
  br i1 %more, label %loop, label %done
done:
  ret i32 %d
}
define i32 @calling(i32 %x, i32 %b) {
  %a = call i32 @other(i32 %x)
  WORK
  ret i32 %d
}
define amdgpu_kernel void @spilling(ptr addrspace(1) %in, i32 %b) #0 {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %at = getelementptr <64 x i32>, ptr addrspace(1) %in, i32 %id
  %many = load volatile <64 x i32>, ptr addrspace(1) %at
  %a = load volatile i32, ptr addrspace(1) %at
  WORK
  store volatile i32 %d, ptr addrspace(1) %at
  store volatile <64 x i32> %many, ptr addrspace(1) %at
  ret void
}
attributes #0 = { "amdgpu-num-vgpr"="24" }
"""
NEEDED = {
    "synchronizing": ["s_barrier", "s_trap", "ds_(read|load)"],
    "whole_wave": ["s_x?or_saveexec"],
    "looping": ["s_cbranch_execnz"],
    "calling": ["s_swappc"],
    "spilling": ["(buffer|scratch)_store|v_accvgpr_write"],
}


@pytest.mark.parametrize("target", GENERATIONS[:4])  # The others interpolate otherwise, or not.
def test_a_pixel_shader(target):
    lines = assembly(SHADER.replace("WORK", WORK).replace("CPU", target), None)["f"]
    for each in (
        "v_interp_p2",
        "s_wqm",
        "s_andn2_b64 exec|s_and_b64 exec",
        "^exp mrt0",
        "v_sad_u8",
    ):
        assert has(lines, each), each


@pytest.mark.parametrize("target", GENERATIONS[1:])
def test_compute_functions(target):
    code = assembly(COMPUTE.replace("WORK", WORK), target)
    for name, needed in NEEDED.items():
        assert all(has(code[name], each) for each in [*needed, "v_sad_u8"]), code[name]


def test_ranges_reach_into_loops():
    text = """define i32 @f(i32 %a, i32 range(i32 0, 1000) %b, i32 %n) {
    entry:
      %x = lshr i32 %a, 9
      br label %loop
    loop:
      %y = phi i32 [ %b, %entry ], [ %next, %loop ]
      %m = mul i32 %x, %y
      %next = lshr i32 %m, SHIFT
      %more = icmp ult i32 %m, %n
      br i1 %more, label %loop, label %done
    done:
      ret i32 %m
    }"""
    narrow = Optimized(text.replace("SHIFT", "8"), "test", "gfx906")
    assert "llvm.amdgcn.mul.u24" in narrow.llvm()
    assert {each.verdict for each in check_regions(narrow.outcome.regions)} == {"proved"}
    assert "llvm.amdgcn" not in lanefold.optimize(text.replace("SHIFT", "7"), "gfx906")


@pytest.mark.parametrize("linkage", ["internal", "linkonce_odr", "weak_odr", "protected"])
def test_the_middle_end_keeps_every_kernel_and_its_linkage(linkage):
    text = f"define {linkage} amdgpu_kernel void @k() {{\nret void\n}}"
    assert (
        f"define {linkage} amdgpu_kernel"
        in Optimized(text, "test", "gfx906", machine_code=True).llvm()
    )


def test_a_kernel_goes_with_its_unused_handle():
    text = """@handle = internal addrspace(1) constant i64 0
    define internal amdgpu_kernel void @k() !associated !0 { ret void }
    !0 = !{ptr addrspace(1) @handle}"""
    assert "k" not in assembly(text, "gfx906")

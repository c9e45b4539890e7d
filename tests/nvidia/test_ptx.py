"""The interpreter of PTX notices what a GPU would not forgive, and computes as the ISA says."""

import numpy as np
import pytest

from tests.nvidia.ptx import Counts, Fault, Module

# Thread `%r0` finds its own word of the input at `%rd0`, and of the result at `%rd1`.
KERNEL = """
.global .align 4 .b8 table[8] = {1, 0, 0, 0, 2};
.func (.param .b32 result) twice(.param .b32 x) {
    .reg .b32 %r<1>;
    ld.param.b32 %r0, [x]; add.s32 %r0, %r0, %r0; st.param.b32 [result], %r0; ret;
}
.visible .entry kernel(.param .u64 .ptr .global .align 1 input, .param .u64 output) .maxntid 64 {
    .reg .pred %p<2>; .reg .b16 %rs<2>; .reg .b32 %r<6>; .reg .b64 %rd<3>;
    ld.param.b64 %rd0, [input]; ld.param.b64 %rd1, [output]; mov.u32 %r0, %tid.x;
    mad.wide.u32 %rd0, %r0, 4, %rd0; mad.wide.u32 %rd1, %r0, 4, %rd1;
    BODY
    st.global.b32 [%rd1], %r1;
    ret;
}
"""
LANES = np.arange(32)


def run(body, threads=32, **options):
    room = np.zeros(128, np.uint32)
    words = room[-room.ctypes.data % 128 // 4 :]
    source, result = words[:32], words[64:96]
    source[:] = 100 + LANES
    regions = [(x.ctypes.data, x.ctypes.data + 128, x is result) for x in (source, result)]
    module, arguments = Module(KERNEL.replace("BODY", body)), [each[0] for each in regions]
    return result, module.launch("kernel", [1], [threads], arguments, regions, **options)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("ld.global.b32 %r1, [%rd0+2];", "misaligned"),
        ("ld.global.v2.b32 {%r1, %r2}, [%rd0];", "misaligned"),
        ("ld.global.b8 %r1, [%rd0+4];", "outside"),
        ("ld.global.b8 %r1, [%rd0+-1];", "outside"),
        ("ld.global.b8 %r1, [table+8];", "outside"),
        ("st.global.b32 [%rd0], 0;", "read-only"),
        ("ld.global.nc.b32 %r1, [%rd1];", "nc reads"),
        ("st.global.b32 [%rd1], 0; ld.global.nc.b32 %r1, [%rd1];", "nc of"),
        ("ld.param.b64 %rd1, [output]; mov.b32 %r1, %r0;", "different values"),
        ("xor.b64 %rd2, %rd1, 4; st.global.b32 [%rd2], 1; mov.b32 %r1, 2;", "different values"),
        ("xor.b64 %rd2, %rd1, 4; st.global.b32 [%rd2], 1; ld.b32 %r1, [%rd1];", "another thread"),
        ("setp.eq.u32 %p0, %r0, 9; @%p0 ret; shfl.sync.up.b32 %r1, %r0, 1, 0, -1;", "not there"),
        ("shfl.sync.up.b32 %r1, %r0, 1, 0, 0xffff;", "leaves out"),
        ("setp.ne.u32 %p0, %r0, 9; @%p0 mov.b32 %r1, 0;", "undefined value reaches a store"),
        ("mov.b32 %r1, 0; @%p1 ret;", "undefined value reaches a jump"),
        ("div.u32 %r1, 5, %r0;", "undefined"),
        ("mul.f32 %r1, %r0, %r0;", "inexact"),
        ("add.rn.ftz.f32 %r1, %r0, %r0;", "inexact"),
        ("sqrt.approx.f32 %r1, %r0;", "inexact"),
        ("frobnicate.b32 %r1, %r0;", "unknown instruction"),
    ],
)
def test_faults(body, cause):
    with pytest.raises(Fault, match=cause):
        run(body)


def test_a_block_beyond_the_kernels_limit_is_refused():
    with pytest.raises(Fault, match="cannot be launched"):
        run("mov.b32 %r1, 0;", threads=65)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shfl.sync.up.b32 %r1, %r0, 2, 0, -1;", np.where(LANES < 2, LANES, LANES - 2)),
        ("shfl.sync.down.b32 %r1, %r0, 1, 0x181f, -1;", LANES + (LANES % 8 < 7)),
        ("shfl.sync.bfly.b32 %r1, %r0, 5, 31, -1;", LANES ^ 5),
        (
            """setp.lt.u32 %p0, %r0, 4; @%p0 bra LATE;
            JOIN: shfl.sync.idx.b32 %r1, %r0, 3, 31, -1; bra END;
            LATE: add.s32 %r0, %r0, 50; bra JOIN; END:""",
            53,
        ),
        (
            """mov.b32 %r1, 0; AGAIN: add.s32 %r1, %r1, %r0; sub.s32 %r0, %r0, 1;
            setp.gt.s32 %p0, %r0, 0; @%p0 bra AGAIN;""",
            LANES.cumsum(),
        ),
        (
            """{ .param .b32 p; .param .b32 q; st.param.b32 [p], %r0;
            call.uni (q), twice, (p); ld.param.b32 %r1, [q]; }""",
            2 * LANES,
        ),
        ("ld.global.b32 %r1, [table+4];", 2),
        ("prmt.b32 %r1, 0x80017f02, %r5, 0xb903U;", 0xFF000280),
        ("lop3.b32 %r1, 0xf0, 0xcc, 0xaa, 0x1e;", 0x1E),
        ("shf.r.clamp.b32 %r1, 1, 2, 40;", 2),
        ("shf.l.wrap.b32 %r1, 0x80000000, 2, 33;", 5),
        ("shr.s32 %r1, -8, 256;", 0xFFFFFFFF),
        ("bfe.s32 %r1, 0xa50, 4, 8;", 0xFFFFFFA5),
        ("dp4a.u32.s32 %r1, 0xff000002, 0xff000003, 1000;", 751),
        ("dp2a.hi.s32.u32 %r1, 0xffff0002, 0x05ff0000, 0;", 505),
        ("cvt.pack.sat.u8.s32.b32 %r1, 300, -4, 0xabcd1234;", 0x1234FF00),
        ("min.relu.s16x2 %r1, 0xffff0007, 0x00030009;", 7),
        ("vabsdiff4.u32.u32.u32.add %r1, 0x01ff, 0x0301, 10;", 266),
        ("cvt.rzi.u8.f32 %r1, 0f43960000;", 255),
        ("cvt.rz.f32.u32 %r1, 0xffffffff;", 0x4F7FFFFF),
        ("cvt.rm.f32.f64 %r1, 0dBFF0000000000001;", 0xBF800001),
        # Rounded to a double first, the sum would lie halfway between two floats.
        ("fma.rn.f32 %r1, 0f3F800800, 0f3F800800, 0f00800000;", 0x3F801001),
    ],
)
def test_results(body, expected):
    np.testing.assert_array_equal(run(body)[0], expected)


def test_inexact_instructions_run_where_they_are_allowed():
    assert not run("add.ftz.f32 %r1, %r0, %r0;", inexact=True)[0].any()


def test_counts():
    _, counts = run("ld.global.b32 %r1, [%rd0]; ld.global.b32 %r2, [table];")
    assert counts == Counts(warps=1, instructions=9, loaded_sectors=5, stored_sectors=4)

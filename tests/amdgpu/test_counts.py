"""The comparison with LLVM counts what a work-item executes."""

import importlib
from pathlib import Path

import numpy as np
import pytest

from benchmarks import kernels


@pytest.fixture
def gcn(monkeypatch):
    monkeypatch.syspath_prepend(Path(kernels.__file__).parent)
    return importlib.import_module("gcn")


def test_a_loop_counts_by_its_trips_and_a_ragged_end_not_at_all(gcn):
    body = """
\tv_mov_b32 v0, 0
.LBB0_1:
\tglobal_load_dword v1, v2, off
\tv_sad_u8 v0, v1, v1, v0
\ts_cbranch_vccnz .LBB0_1
.LBB0_2:
\ts_cbranch_execz .LBB0_3
\tglobal_load_ubyte v1, v2, off
\tv_add_u32 v0, v0, v1
.LBB0_3:
\tglobal_store_dword v2, v0, off
"""
    runs = {name: times for name, times in gcn.executed(body, 5) if not name.startswith("s_")}
    assert runs == {"v_mov_b32": 1, "global_load_dword": 5, "v_sad_u8": 5, "global_store_dword": 1}


@pytest.mark.parametrize(
    ("name", "most"), [("gaussian3x3", 4), ("alpha_blend", 4.75), ("row_sad", 2)]
)
def test_packing_takes_fewer_instructions_than_llvm(gcn, name, most):
    function, make_inputs = kernels.CASES[name]
    case = gcn.Case(name, function, make_inputs(np.random.default_rng(0), 24, 2048))
    counts = gcn.measure(case, "gfx906")
    assert counts["lanefold"].alu <= most
    assert counts["llvm"].alu >= 1.5 * counts["lanefold"].alu
    assert counts["lanefold"].memory <= counts["llvm"].memory

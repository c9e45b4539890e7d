import numpy as np
import pytest

import lanefold
from lanefold.ir import ops
from lanefold.report.assembly import located


@pytest.mark.parametrize(
    ("target", "mnemonic"),
    [
        ("x86-64-v3", "vxorps"),
        ("apple-m2:macos", "eor.16b"),
        ("hexagon-v66", "vxor"),
        ("gfx906", "v_xor_b32"),
        ("sm_90", "xor.b32"),
    ],
)
def test_an_instruction_is_linked_to_its_value(target, mnemonic):
    plane = np.zeros((40, 300), np.uint8)
    kernel = lanefold.compile(lambda a, b: a ^ b, plane, plane, target=target)
    codes = located(kernel.asm, kernel.llvm, kernel._code.cpu, kernel._journal.spelled)
    assert "\n".join(code.text for code in codes) == kernel.asm
    assert any(node.op is ops.XOR for text, nodes in codes if mnemonic in text for node in nodes)

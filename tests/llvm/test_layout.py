import pytest
from llvmlite import binding

from lanefold.llvm.layout import Layout
from lanefold.llvm.syntax import Instruction, Module
from lanefold.llvm.tokens import Cursor

TYPES = [
    *["i1", "i24", "i64", "i129", "half", "double", "x86_fp80", "ptr", "ptr addrspace(1)"],
    *["<3 x i32>", "<5 x i1>", "<2 x ptr>", "[3 x i24]", "[0 x i64]", "{}", "%pair"],
    *["{ i8, i64, i8 }", "<{ i8, i64 }>", "{ i8, { i16, i8 }, <2 x half> }"],
]
LAYOUTS = ["", "E-p:32:32-p1:16:16-i64:64-v128:64-a:32", "e-i64:64-i128:128-f80:128-n8:16-S128"]


def header(datalayout):
    return f'target datalayout = "{datalayout}"\n%pair = type {{ i8, i32 }}\n'


@pytest.mark.parametrize("datalayout", LAYOUTS)
def test_sizes_and_alignments_are_llvms(datalayout):
    variables = "".join(f"@g{i} = external global {type}\n" for i, type in enumerate(TYPES))
    module = binding.parse_assembly(header(datalayout) + variables, binding.create_context())
    theirs, ours = binding.create_target_data(datalayout), Layout(Module(header(datalayout)))
    for text, variable in zip(TYPES, module.global_variables, strict=True):
        type, other = Cursor(text).type(), variable.global_value_type
        expected = theirs.get_abi_size(other), theirs.get_abi_alignment(other)
        assert (ours.alloc_size(type), ours.alignment(type)) == expected, text


def test_getelementptr_is_a_constant_and_scaled_indices():
    layout = Layout(Module(header("")))
    parts = Instruction("%q = getelementptr [4 x %pair], ptr %p, i64 -1, i32 %i, i32 1").parts
    assert layout.gep(parts) == (-28, [(parts.operands[2], 8)])
    scalable = Instruction("%q = getelementptr <vscale x 2 x i8>, ptr %p, i64 1").parts
    assert layout.gep(scalable) is None

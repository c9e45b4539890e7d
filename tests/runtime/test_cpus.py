import ctypes

import numpy as np
import pytest

import lanefold
from lanefold import targets
from lanefold.llvm import codegen
from lanefold.runtime.compare import difference


def test_llvm_knows_every_cpu_and_feature(capfd):
    for name in targets.names():
        cpu = targets.cpu(name)
        module = codegen.new_module(cpu)
        module.function("nothing", "void", [], exported=True).do("ret void")
        assert "nothing" in codegen.assembly(module, cpu)
    assert capfd.readouterr().err == ""  # LLVM only warns of those that it does not know.


@pytest.mark.parametrize(
    ("name", "register"), [("x86-64", "xmm"), ("haswell", "ymm"), ("skylake-avx512", "zmm")]
)
def test_the_widest_registers_are_used(name, register):
    module = codegen.new_module(targets.cpu(name))
    function = module.function("twice", "void", ["ptr"], exported=True)
    value = function.emit("load <64 x i8>, ptr %p0")
    function.do(f"store <64 x i8> {function.emit(f'add <64 x i8> {value}, {value}')}, ptr %p0")
    function.do("ret void")
    assembly = codegen.assembly(module, targets.cpu(name))
    assert [each for each in ("xmm", "ymm", "zmm") if each in assembly] == [register]


def test_loading_resolves_imports_and_reports_missing_ones():
    cpu = targets.cpu("native")
    module = codegen.new_module(cpu)
    function = module.function("relay", "i32", [], exported=True)
    function.do(f"ret i32 {function.external('lanefold_test_answer', 'i32', [])}")
    code, prototype = codegen.object_code(module, cpu), ctypes.CFUNCTYPE(ctypes.c_int)
    answer = prototype(lambda: 42)
    imports = {"lanefold_test_answer": ctypes.cast(answer, ctypes.c_void_p).value}
    loaded = codegen.Loaded(code, "relay", imports)
    assert prototype(loaded.address)() == 42
    with pytest.raises(lanefold.Error, match="cannot be loaded"):
        codegen.Loaded(code, "relay")


def test_float16_without_f16c():
    if not targets.cpu("x86-64").runs_here:
        pytest.skip("needs an x86 machine")
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    widen = lanefold.jit(lambda x: x.astype(np.float32), target="x86-64")
    narrow = lanefold.jit(lambda x: x.astype(np.float16), target="x86-64")
    with np.errstate(all="ignore"):
        exact = halves.astype(np.float32)
        assert difference(widen(halves), exact) is None
        # Every tie, its neighbours, and every exponent.
        ties = ((exact[:-1] + exact[1:]) / 2).view(np.uint32)
        spread = np.arange(0, 1 << 32, 1 << 12, dtype=np.uint32)
        floats = np.concatenate([ties - 1, ties, ties + 1, spread, spread - 1]).view(np.float32)
        assert difference(narrow(floats), floats.astype(np.float16)) is None

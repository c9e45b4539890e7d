"""The definitions that only `check` reads, against the CPU."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest

from lanefold import targets
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph
from lanefold.llvm import codegen
from lanefold.llvm.spelling import spell_type
from lanefold.proof.cases import random_values
from lanefold.targets.x86.unselected import INSTRUCTIONS

CASES = 500


def operands(instruction, bits):
    """Nodes, and the types that LLVM gives them: an amount may be a scalar, or 128 bits."""
    graph, (first, second), name = Graph(), instruction.operands, instruction.name
    is_shift = name[:5] in ("vpsll", "vpsrl", "vpsra")
    size = {"i": 32, "v": bits}.get(name[5], 128) if is_shift else bits
    a = graph.variable(first.type(bits // first.bits), 0)
    b = graph.variable(second.type(size // second.bits), 1)
    return (a, b), (a.type, b.type if size == 32 else first.type(size // first.bits))


@pytest.mark.parametrize(
    ("instruction", "encoding"),
    [pytest.param(i, e, id=e.intrinsic) for i in INSTRUCTIONS for e in i.encodings.values()],
)
def test_the_cpu_computes_the_definition(instruction, encoding):
    cpu = targets.cpu("x86-64-v4" if "512" in encoding.feature else "x86-64-v3")
    cpu = replace(cpu, features=cpu.features | {encoding.feature})
    if not cpu.runs_here:
        pytest.skip(f"this CPU lacks {encoding.feature}")
    (args, types), rng = operands(instruction, encoding.bits), np.random.default_rng(0)
    arrays = [
        random_values(arg.type, CASES * arg.type.lanes, rng)
        .reshape(CASES, -1)
        .astype(f"u{arg.type.bytes}")
        for arg in args
    ]
    (expected,) = evaluate([instruction.node(*args)], dict(zip(args, arrays, strict=True)))

    module, (a, b) = codegen.new_module(cpu), map(spell_type, types)
    function = module.function("run", "void", ["ptr"] * 3, exported=True)
    out, *places = function.parameters
    loaded = [
        (t, function.emit(f"load {t}, ptr {p}, align 1"))
        for t, p in zip((a, b), places, strict=True)
    ]
    function.do(f"store {a} {function.external(encoding.intrinsic, a, loaded)}, ptr {out}, align 1")
    function.do("ret void")
    code = codegen.Loaded(codegen.object_code(module, cpu), "run")
    run, found = (
        ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(code.address),
        np.zeros_like(arrays[0]),
    )
    for rows in zip(found, *arrays, strict=True):
        run(*(row.ctypes.data for row in rows))

    assert not expected.poison.any()
    np.testing.assert_array_equal(found, expected.bits)

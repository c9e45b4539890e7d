"""A proof about an instruction is only as good as its definition, so ask the CPU."""

import ctypes
import re
from dataclasses import replace

import numpy as np
import pytest

from lanefold import targets
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph
from lanefold.ir.instruction import Instruction
from lanefold.llvm import codegen
from lanefold.llvm.cpu import host
from lanefold.llvm.spelling import spell_type
from lanefold.proof.cases import edge_values, random_values
from lanefold.targets.x86 import instructions

RANDOM_CASES = 1000
LEAST_CPUS = {128: "x86-64-v3", 256: "x86-64-v3", 512: "x86-64-v4"}
# LLVM picks between these by which register it may overwrite, or by the neighbours' unit.
SYNONYMS = {"vpermt2": "vperm[ti]2", "2d": "2(d|ps)", "vpermd": "vperm(d|ps)"}

each_encoding = pytest.mark.parametrize(
    ("instruction", "encoding"),
    [
        pytest.param(each, encoding, id=f"{each}-{bits}")
        for each in vars(instructions).values()
        if isinstance(each, Instruction)
        for bits, encoding in each.encodings.items()
    ],
)


def least_cpu(encoding):
    cpu = targets.cpu(LEAST_CPUS[encoding.bits])
    return replace(cpu, features=cpu.features | {encoding.feature})


def applied(instruction, bits):
    """The instruction's node, and its operands."""
    graph, numbers = Graph(), instruction.operands
    args = [graph.variable(n.type(bits // n.bits), place) for place, n in enumerate(numbers)]
    return instruction.node(*args), args


def module_for(node, args, cpu):
    """`run(count, out, *operands)` applies the node to arrays of registers."""
    module = codegen.new_module(cpu)
    function = module.function("run", "void", ["i64"] + ["ptr"] * (1 + len(args)), exported=True)
    count, out, *operands = function.parameters
    with function.loop(count) as number:
        offset = function.emit(f"mul i64 {number}, {node.type.lanes * node.type.bytes}")
        for arg, array in zip(args, operands, strict=True):
            place = function.offset(array, offset)
            function.values[arg] = function.emit(
                f"load {spell_type(arg.type)}, ptr {place}, align 1"
            )
        function.do(f"store {function.typed(node)}, ptr {function.offset(out, offset)}, align 1")
    function.do("ret void")
    return module


def cases_for(args):
    """Random lanes, then each pair of edge values in all lanes, which makes sums saturate."""
    rng = np.random.default_rng(0)
    pairs = np.meshgrid(*(edge_values(arg.type.element) for arg in args[-2:]))
    edges = dict(zip(args[-2:], (values.ravel() for values in pairs), strict=True))
    for arg in args:
        lanes = arg.type.lanes
        values = random_values(arg.type, (RANDOM_CASES + pairs[0].size) * lanes, rng).reshape(
            -1, lanes
        )
        if arg in edges:
            values[RANDOM_CASES:] = edges[arg][:, None]
        yield values.astype(f"u{arg.type.bytes}")


@each_encoding
def test_the_cpu_computes_the_definition(instruction, encoding):
    cpu = least_cpu(encoding)
    if not cpu.runs_here:
        pytest.skip(f"this CPU lacks {', '.join(sorted(cpu.features - host().features))}")
    node, args = applied(instruction, encoding.bits)
    operands = list(cases_for(args))
    (expected,) = evaluate([node], dict(zip(args, operands, strict=True)))
    found = np.zeros(expected.bits.shape, f"u{node.type.bytes}")

    code = codegen.Loaded(codegen.object_code(module_for(node, args, cpu), cpu), "run")
    pointers = [array.ctypes.data for array in (found, *operands)]
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(pointers))
    signature(code.address)(len(found), *pointers)

    assert not expected.poison.any()
    np.testing.assert_array_equal(found, expected.bits)


@each_encoding
def test_the_assembly_has_the_instruction_once_and_no_other_work(instruction, encoding):
    cpu = least_cpu(encoding)
    assembly = codegen.assembly(module_for(*applied(instruction, encoding.bits), cpu), cpu)
    mnemonic = re.sub("|".join(SYNONYMS), lambda found: SYNONYMS[found[0]], instruction.name)
    work = re.findall(r"\b(v(?!mov)\w+)\s.*%([xyz])mm", assembly)
    assert len(work) == 1, assembly
    assert re.fullmatch(mnemonic, work[0][0])
    assert work[0][1] == {128: "x", 256: "y", 512: "z"}[encoding.bits]

"""Each instruction gives what its definition does: in the PTX interpreter, and on a real GPU."""

import itertools

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds

from lanefold import targets
from lanefold.ir.evaluate import evaluate
from lanefold.ir.floating import maximum_number, minimum_number
from lanefold.ir.graph import Graph
from lanefold.ir.instruction import Instruction
from lanefold.ir.terms import reinterpret, select
from lanefold.ir.types import f16
from lanefold.llvm import codegen
from lanefold.llvm.spelling import spell_type
from lanefold.proof import Verdict, prove
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b
from lanefold.targets.nvidia import instructions as ptx
from lanefold.targets.nvidia import sequences
from tests.nvidia.assembling import assemble
from tests.nvidia.ptx import Module

BLOCK, COUNT = 256, 4096
EDGES = [0, 1, 2, 0x7F, 0x80, 0xFF, 0x100, 0x3FF, 0x400, 0x7FF, 0x7C00, 0x7C01, 0x7E00, 0x7FFF]
EDGES += [0x8000, 0xFFFF, 0x4F00_0000, 0x7F80_0000, 0x7FC0_0000, 0x7FFF_FFFF]


def declared():
    values = [*vars(ptx).values(), *vars(sequences).values()]
    found = (each for v in values for each in (v.values() if isinstance(v, dict) else [v]))
    return {each.name: each for each in found if isinstance(each, Instruction)}


INSTRUCTIONS = declared()
each_instruction = pytest.mark.parametrize("instruction", INSTRUCTIONS.values(), ids=INSTRUCTIONS)


def oldest_target(instruction):
    return instruction.encodings[32].feature or "sm_75"


def kernel_for(instruction):
    """Its node, and PTX in which each thread applies it to one word of each array."""
    graph, cpu = Graph(), targets.cpu(oldest_target(instruction))
    types = [number.type(32 // number.bits) for number in instruction.operands]
    node = instruction.node(*(graph.variable(type, i) for i, type in enumerate(types)))
    module = codegen.new_module(cpu, "", space=1)
    function = module.function("run", "void", [module.pointer] * (len(types) + 1), exported=True)
    function.definition = "ptx_kernel"
    group, item = (
        function.external(f"llvm.nvvm.read.ptx.sreg.{name}.x", "i32", [])
        for name in ("ctaid", "tid")
    )
    number = function.emit(f"add i32 {function.emit(f'mul i32 {group}, {BLOCK}')}, {item}")

    def place(array, type):
        at = f"getelementptr {spell_type(type)}, {module.pointer} {array}, i32 {number}"
        return f"{module.pointer} {function.emit(at)}"

    *inputs, output = function.parameters
    for arg, array in zip(node.args, inputs, strict=True):
        function.values[arg] = function.emit(
            f"load {spell_type(arg.type)}, {place(array, arg.type)}"
        )
    function.do(f"store {function.typed(node)}, {place(output, node.type)}")
    function.do("ret void")
    return node, codegen.assembly(module, cpu)


def operands_for(instruction):
    """Each pair of edge values, and then random lanes of each magnitude."""
    rng, operands = np.random.default_rng(0), []
    for place, number in enumerate(instruction.operands):
        shape, mask = (COUNT, 32 // number.bits), (1 << number.bits) - 1
        lanes = rng.integers(0, mask + 1, shape) >> np.arange(COUNT)[:, None] % number.bits
        edges = [*EDGES, *(~each for each in EDGES)]
        pairs = np.array([*itertools.product(edges, repeat=2)])
        lanes[: len(pairs), place // 2 % shape[1]] = pairs[:, place % 2] & mask
        operands.append(lanes.astype(f"u{number.bits // 8}"))
    return operands


def in_the_interpreter(text, target, arrays, folder):
    regions = [(*byte_bounds(each), each is arrays[-1]) for each in arrays]
    addresses = [each.ctypes.data for each in arrays]
    Module(text).launch("run", [COUNT // BLOCK], [BLOCK], addresses, regions)
    return arrays[-1]


def on_the_gpu(text, target, arrays, folder):
    import cupy

    if int(cupy.cuda.Device().compute_capability) < int(target.removeprefix("sm_")):
        pytest.skip(f"it needs {target}")
    (path := folder / "run.ptx").write_text(text)
    arrays = tuple(map(cupy.asarray, arrays))
    cupy.RawModule(path=str(path)).get_function("run")((COUNT // BLOCK,), (BLOCK,), arrays)
    return arrays[-1].get()


@each_instruction
@pytest.mark.parametrize(
    "run", [in_the_interpreter, pytest.param(on_the_gpu, marks=pytest.mark.gpu)]
)
def test_an_instruction_does_as_it_is_defined(instruction, run, tmp_path):
    (node, text), operands = kernel_for(instruction), operands_for(instruction)
    ((bits, poison),) = evaluate([node], dict(zip(node.args, operands, strict=True)))
    result = np.zeros(bits.shape, f"u{node.type.bytes}")
    result = run(text, oldest_target(instruction), [*operands, result], tmp_path)
    assert (~poison).sum() > COUNT // 4
    np.testing.assert_array_equal(result[~poison], bits[~poison])


@each_instruction
def test_an_instruction_assembles_for_the_oldest_gpu_that_claims_it(instruction):
    assert "'run'" in assemble(kernel_for(instruction)[1], oldest_target(instruction))


def test_float16_arithmetic_gives_the_integers_that_the_definitions_claim():
    """Where the definition is not poison, that is, since the float form refines it."""
    rule, x, y = RuleSet(), reinterpret(f16, a), reinterpret(f16, b)
    floats = {
        ptx.min_f16x2: minimum_number(x, y),
        ptx.max_f16x2: maximum_number(x, y),
        ptx.add_f16x2: x + y,
        ptx.sub_f16x2: x - y,
        ptx.sub_sat_f16x2: select(x - y > 0, select(x - y > 1, 1, x - y), 0),
    }
    assert {*floats} == {each for name, each in INSTRUCTIONS.items() if name.endswith("f16x2")}
    for instruction, real in floats.items():
        rule(instruction(a, b), reinterpret(instruction.returns, real), types=[instruction.returns])
    assert [each.verdict for each in prove(rule.rules)] == [Verdict.PROVED] * len(floats)

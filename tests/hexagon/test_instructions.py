"""A proof about an instruction is only as good as its definition, so ask QEMU and LLVM."""

import functools
import re

import numpy as np
import pytest

from lanefold import targets
from lanefold.errors import UnsupportedError
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph
from lanefold.llvm import codegen
from lanefold.llvm.spelling import spell_type
from lanefold.proof.cases import edge_values, random_values
from lanefold.targets.hexagon import instructions, moves, products
from lanefold.targets.hexagon.encoding import BITS
from tests.qemu.guest import needs_tools, run

INSTRUCTIONS = [*instructions.INSTRUCTIONS, *moves.INSTRUCTIONS, *products.INSTRUCTIONS]
DEFINED = [*INSTRUCTIONS, *instructions.MUL_HIGH]
VERSIONS = [60, 62, 65, 66]
CASES = 96
REGISTER = BITS // 8
SLOT = 8 * REGISTER  # A case: up to two registers of result, then the operands.
# How an intrinsic's name starts, where that is not with its mnemonic.
STEMS = {"vzxt": "vz", "vsxt": "vs", "vlut32": "vlutvvb", "vshuffe": "vshuf", "vshuffo": "vshuf"}


def version_of(instruction):
    return int(instruction.encodings[BITS].feature.removeprefix("hvxv"))


@functools.cache
def applied(instruction):
    graph, numbers = Graph(), instruction.operands
    args = [graph.variable(n.type(BITS // n.bits), place) for place, n in enumerate(numbers)]
    return instruction.node(*args)


def function_for(instruction, module):
    """A function that does one case."""
    node = applied(instruction)
    function = module.function(instruction.name, "void", ["ptr"], exported=True)
    (case,) = function.parameters
    for number, arg in enumerate(node.args):
        place = function.offset(case, (2 + number) * REGISTER)
        function.values[arg] = function.emit(f"load {spell_type(arg.type)}, ptr {place}, align 128")
    function.do(f"store {function.typed(node)}, ptr {case}, align 128")
    function.do("ret void")
    return function


@functools.cache
def operands_for(instruction):
    """Random lanes, edge values, and the extremes that make whole sums overflow."""
    rng, third = np.random.default_rng(0), CASES // 3
    form = instruction.encodings[BITS].form.replace("w", "vv")
    operands = {}
    for number, arg in enumerate(applied(instruction).args):
        type, shape = arg.type, (third, arg.type.lanes)
        top = 1 << type.bits - 1
        extremes = np.array([top, top - 1, type.mask], np.uint64)
        values = np.concatenate(
            [
                random_values(type, third * type.lanes, rng).reshape(shape),
                rng.choice(edge_values(type.element), shape),
                rng.choice(extremes, shape),
            ]
        ).astype(f"u{type.bytes}")
        if form[number : number + 1].isdigit():
            values[:16] = np.arange(16)[:, None]  # Every shift and segment.
            if instruction.lanewise:
                values[:] = values[:, :1]
        operands[arg] = values
    return operands


@pytest.fixture(scope="module")
def memory_after():
    """Runs all instructions in one program."""
    cpu = targets.cpu("hexagon-v66")
    module = codegen.new_module(cpu)
    main = module.function("run", "void", ["ptr"], exported=True)
    memory = np.zeros((len(DEFINED), CASES, SLOT // REGISTER, REGISTER), np.uint8)
    for number, instruction in enumerate(DEFINED):
        for place, values in enumerate(operands_for(instruction).values()):
            memory[number, :, 2 + place] = values.view(np.uint8)
        cases = main.offset(main.parameters[0], number * CASES * SLOT)
        with main.loop(str(CASES * SLOT), SLOT) as offset:
            main.call(function_for(instruction, module), [main.offset(cases, offset)])
    main.do("ret void")
    after = run("hexagon-v66", codegen.object_code(module, cpu), "run", memory.tobytes())
    cases = np.frombuffer(after, np.uint8).reshape(-1, CASES, SLOT)
    return dict(zip(DEFINED, cases, strict=True))


@needs_tools
@pytest.mark.parametrize("instruction", DEFINED, ids=str)
def test_qemu_computes_the_definition(instruction, memory_after):
    node = applied(instruction)
    (expected,) = evaluate([node], operands_for(instruction))
    found = memory_after[instruction].view(f"u{node.type.bytes}")[:, : node.type.lanes]
    assert not expected.poison.any()
    np.testing.assert_array_equal(found, expected.bits)


def assembly(instruction, version):
    cpu = targets.cpu(f"hexagon-v{version}")
    module = codegen.new_module(cpu)
    function_for(instruction, module)
    return codegen.assembly(module, cpu)


@pytest.mark.parametrize("instruction", INSTRUCTIONS, ids=str)
def test_the_assembly_has_the_instruction_once_and_no_other_work(instruction):
    text = assembly(instruction, version_of(instruction))
    work = re.findall(r"\bv[\d:]+\S* .?= (v(?!mem)[a-z]\w*)\(", text)
    assert len(work) == 1, text
    assert instruction.name.startswith(STEMS.get(work[0], work[0]))
    assert "call" not in text


@pytest.mark.parametrize("instruction", [i for i in INSTRUCTIONS if version_of(i) > 60], ids=str)
def test_the_version_before_lacks_it(instruction):
    earlier = VERSIONS[VERSIONS.index(version_of(instruction)) - 1]
    with pytest.raises(UnsupportedError, match=r"Cannot select|predicate\(s\) are not met"):
        assembly(instruction, earlier)

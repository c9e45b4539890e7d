"""A proof about an instruction is only as good as its definition, so ask QEMU and LLVM."""

import functools
import re

import numpy as np
import pytest

from lanefold import targets
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph
from lanefold.llvm import codegen
from lanefold.llvm.spelling import spell_type
from lanefold.proof.cases import edge_values, random_values
from lanefold.targets.aarch64 import instructions, moves, products
from lanefold.targets.aarch64.encoding import BITS
from tests.qemu.guest import needs_tools, run

TARGET = "neoverse-n2"
INSTRUCTIONS = [*instructions.INSTRUCTIONS, *moves.INSTRUCTIONS, *products.INSTRUCTIONS]
SHIFTS = {pack.instruction: pack.shifts for pack in (*instructions.NARROWS, *moves.PACKS)}
CASES = 96
REGISTER = BITS // 8
SLOT = 8 * REGISTER  # A case: up to two registers of result, then the operands.


def amounts(instruction):
    """Those to try as its last operand, if that is part of the instruction."""
    if len(SHIFTS.get(instruction, ())) > 1:
        return SHIFTS[instruction][0], 3, SHIFTS[instruction][-1]
    is_immediate = instruction in (*instructions.rshr.values(), *instructions.sqshlu.values())
    return (1, 3, instruction.returns.bits - 1) if is_immediate else (None,)


FORMS = [
    (each, bits, amount)
    for each in (*INSTRUCTIONS, *instructions.MUL_HIGH.values())
    for bits in each.encodings
    for amount in amounts(each)
]


def name_of(form):
    return "_".join(map(str, filter(None, form)))


@functools.cache
def applied(form):
    (instruction, bits, amount), graph = form, Graph()
    numbers = enumerate(instruction.operands)
    args = [graph.variable(n.type(bits // n.bits), place) for place, n in numbers]
    if amount:
        args[-1] = graph.const(args[-1].type, amount)
    return instruction.node(*args)


def inputs_of(form):
    return [arg for arg in applied(form).args if arg.constant is None]


@functools.cache
def operands_for(form):
    """Random lanes, edge values, extremes, and small numbers for amounts and indices."""
    rng, operands = np.random.default_rng(0), {}
    for arg in inputs_of(form):
        type, shape = arg.type, (CASES // 4, arg.type.lanes)
        top, small = 1 << type.bits - 1, rng.integers(-70, 70, shape)
        kinds = [
            random_values(type, CASES // 4 * type.lanes, rng).reshape(shape),
            rng.choice(edge_values(type.element), shape),
            rng.choice(np.array([top, top - 1, type.mask], np.uint64), shape),
            (small / 2).astype(np.float32).view(np.uint32) if type.is_float else small,
        ]
        values = np.concatenate([each.astype(f"u{type.bytes}") for each in kinds])
        values[::2] = rng.permutation(values[::2])  # Each kind meets the others too.
        operands[arg] = values
    return operands


@pytest.fixture(scope="module")
def module():
    """`run` does all the cases of every form."""
    module = codegen.new_module(targets.cpu(TARGET))
    main = module.function("run", "void", ["ptr"], exported=True)
    for number, form in enumerate(FORMS):
        function = module.function(name_of(form), "void", ["ptr"], exported=True)
        (case,) = function.parameters
        for place, arg in enumerate(inputs_of(form)):
            address = function.offset(case, (2 + place) * REGISTER)
            function.values[arg] = function.emit(f"load {spell_type(arg.type)}, ptr {address}")
        function.do(f"store {function.typed(applied(form))}, ptr {case}")
        function.do("ret void")
        cases = main.offset(main.parameters[0], number * CASES * SLOT)
        with main.loop(str(CASES * SLOT), SLOT) as offset:
            main.call(function, [main.offset(cases, offset)])
    main.do("ret void")
    return module


@pytest.fixture(scope="module")
def memory_after(module):
    memory = np.zeros((len(FORMS), CASES, SLOT // REGISTER, REGISTER), np.uint8)
    for number, form in enumerate(FORMS):
        for place, values in enumerate(operands_for(form).values()):
            memory[number, :, 2 + place, : form[1] // 8] = values.view(np.uint8)
    after = run(TARGET, codegen.object_code(module, targets.cpu(TARGET)), "run", memory.tobytes())
    return dict(zip(FORMS, np.frombuffer(after, np.uint8).reshape(-1, CASES, SLOT), strict=True))


@needs_tools
@pytest.mark.parametrize("form", FORMS, ids=name_of)
def test_qemu_computes_the_definition(form, memory_after):
    node = applied(form)
    (expected,) = evaluate([node], operands_for(form))
    found = memory_after[form].view(f"u{node.type.bytes}")[:, : node.type.lanes]
    assert not expected.poison.any()
    np.testing.assert_array_equal(found, expected.bits)


@pytest.fixture(scope="module")
def work(module):
    """The mnemonics in each function, but for those that only move data."""
    text = codegen.assembly(module, targets.cpu(TARGET))
    return {
        name: re.findall(r"(?m)^\t(?!hint|ld|st|mov|ret|add\tx)([a-z]\w*)", body)
        for name, body in re.findall(r"(?ms)^(\w+):(.*?)^\.Lfunc_end", text)
    }


@pytest.mark.parametrize("form", [f for f in FORMS if f[0] in INSTRUCTIONS], ids=name_of)
def test_the_assembly_has_the_instruction_and_no_other_work(form, work):
    instruction, _, amount = form
    mnemonic = re.match("[a-z]+", instruction.name)[0].replace("xtl", "shll")
    if mnemonic == "rshrn" and amount == instruction.returns.bits:
        mnemonic = "raddhn"  # With zero, which LLVM knows to be quicker.
    is_pair = instruction.cost.slots == 2
    assert sorted(work[name_of(form)]) == [mnemonic, f"{mnemonic}2"][: 1 + is_pair]

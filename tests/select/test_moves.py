"""The planner's moves, run on the evaluator, put each byte where it was wanted."""

import random

import numpy as np
import pytest

from lanefold import targets
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph, walk
from lanefold.ir.instruction import Instruction
from lanefold.select.gather import ANY_BYTE, BYTE, ZERO_BYTE, Gatherer
from lanefold.select.machine import Machine
from lanefold.select.step import Variance
from lanefold.targets.catalog import kernel_target_for

CPUS = ["x86-64", "x86-64-v3", "x86-64-v4", "znver5", "neoverse-n1"]


def gatherer_for(cpu, count):
    machine = Machine(Graph(), kernel_target_for(targets.cpu(cpu), frozenset()), Variance())
    sources = [machine.graph.variable(machine.vector(BYTE), n) for n in range(count)]
    return Gatherer(machine, machine.size), sources


def random_bytes(rng, sources, size):
    """Strided, interleaved or shuffled lanes, with some zeros and some that do not matter."""
    unit, stride, first = rng.choice([1, 1, 2, 4]), rng.randint(1, 5), rng.randrange(size)
    total = len(sources) * size // unit
    lanes = rng.choice(
        [
            [first + stride * i for i in range(size)],
            [i % len(sources) * size // unit + i // len(sources) for i in range(size)],
            [rng.randrange(total) for _ in range(size)],
        ]
    )
    places = [lane % total * unit + byte for lane in lanes for byte in range(unit)][:size]
    wanted = [(sources[place // size], place % size) for place in places]
    for filler in rng.sample([ZERO_BYTE, ANY_BYTE], rng.randint(0, 2)):
        period = rng.choice([2, 3, 4, 7])
        wanted = [filler if i % period == 1 else byte for i, byte in enumerate(wanted)]
    return wanted


@pytest.mark.parametrize("cpu", CPUS)
def test_any_bytes_can_be_gathered(cpu):
    rng = random.Random(cpu)
    for _ in range(120):
        gatherer, sources = gatherer_for(cpu, rng.randint(1, 5 if cpu == "neoverse-n1" else 3))
        size = gatherer.size
        wanted = random_bytes(rng, sources, size)
        numbered = {node: np.arange(size)[None] + 1 + n * size for n, node in enumerate(sources)}
        (result,) = evaluate([gatherer.gather(wanted, BYTE)], numbered)
        assert not result.poison.any()
        for got, byte in zip(result.bits[0], wanted, strict=True):
            if byte != ANY_BYTE:
                assert got == (0 if byte == ZERO_BYTE else numbered[byte[0]][0, byte[1]])


def instructions(register):
    return [node.op.name for node in walk([register]) if isinstance(node.op, Instruction)]


def test_bytes_in_place_need_no_move():
    gatherer, (source,) = gatherer_for("znver5", 1)
    assert gatherer.gather([(source, i) for i in range(64)], BYTE) is source


def test_two_registers_narrow_and_interleave_in_one_permute():
    gatherer, sources = gatherer_for("znver5", 2)
    high_bytes = [(sources[i % 2], i | 1) for i in range(64)]
    assert instructions(gatherer.gather(high_bytes, BYTE)) == ["vpermt2b"]


def test_a_reversal_crosses_blocks_by_wider_lanes():
    gatherer, (source,) = gatherer_for("x86-64-v3", 1)
    reversed_bytes = [(source, 31 - i) for i in range(32)]
    assert sorted(instructions(gatherer.gather(reversed_bytes, BYTE))) == ["vpermd", "vpshufb"]

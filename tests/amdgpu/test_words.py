"""Random sums and gathers of the pieces of words keep their values."""

import functools
import os
import random

import numpy as np
import pytest

import lanefold
from lanefold import targets
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph
from lanefold.ir.packing import lane, vector
from lanefold.ir.terms import Value, Variable, build, cast, maximum, minimum, reinterpret, signed
from lanefold.ir.types import Number, i8, i16, i32, u8, u16, u32
from lanefold.targets.catalog import words_for
from lanefold.words.selection import Context, Demand, select
from tests.opt.random_ir import RandomFunction

COUNT = int(os.environ.get("LANEFOLD_EXAMPLES", "60"))
WORDS = [Variable(name, u32) for name in "abc"]
PIECES = [u8, u8, i8, u16, i16, Number("u", 4), Number("i", 4)]


def piece(rng, word, number, index):
    index %= 32 // number.bits
    if rng.random() < 0.5:
        return lane(reinterpret(number, word), index)
    return cast(number, word >> index * number.bits)


def random_sum(rng):
    usual, total = rng.choice(PIECES), rng.choice([u32, i32, u32, u16, u8])
    kind, turn, terms = rng.randrange(4), rng.choice([0, 0, 1]), [cast(total, WORDS[2])]
    for index in range(rng.choice([2, 3, 4, 4, 8, 9])):
        number = usual if rng.random() < 0.9 else rng.choice(PIECES)
        wide = Number(number.kind, rng.choice([32, 32, 32, 2 * number.bits]))
        x, y = (cast(wide, piece(rng, WORDS[n], number, index + n * turn)) for n in (0, 1))
        weighted = x * rng.choice([1, 3, -2, 127, 128, 255, 256])
        term = [x * y, weighted, abs(cast(signed, x - y)), maximum(x, y) - minimum(x, y)][kind]
        terms.append(cast(total, term) * rng.choice([1] * 8 + [2, -1]))
    rng.shuffle(terms)
    return functools.reduce(lambda s, t: s - t if rng.random() < 0.05 else s + t, terms)


def random_gather(rng):
    def byte():
        word = rng.choice(WORDS)
        signs = cast(u8, piece(rng, word, i16, rng.randrange(2)) >> 15)
        plain = piece(rng, word, u8, rng.randrange(4))
        return rng.choice([plain] * 5 + [signs, plain & 0, plain | 255, plain & 15])

    if rng.random() < 0.3:
        return vector(*(byte() for _ in range(4))) ^ reinterpret(u8, WORDS[0])
    if rng.random() < 0.3:
        moved, n = vector(*(byte() for _ in range(4))), rng.randrange(8)
        return rng.choice([moved >> n, moved << n]) & rng.randrange(256) | rng.choice([0, 0x11])
    parts = [cast(u32, byte()) << 8 * at for at in rng.sample(range(4), rng.choice([3, 4]))]
    return functools.reduce(lambda s, t: rng.choice([s | t, s + t, s ^ t]), parts)


@pytest.mark.parametrize("target", ["gfx600", "gfx906", "gfx1100"])
@pytest.mark.parametrize("make", [random_sum, random_gather])
def test_values_stay(make, target):
    words, changed = words_for(targets.cpu(target)), 0
    edges = np.array([0, 1, 127, 128, 255, 0x88, 0x77, 0x5A], np.uint8)
    samples = np.random.default_rng(0).choice(edges, (3, 4 * 256)).view(np.uint32)
    for seed in range(COUNT):
        graph = Graph()
        inputs = {each: Value(graph.variable(u32.type(), each.name), u32) for each in WORDS}
        old = build(make(random.Random(seed)), inputs).node
        context = Context(lambda _: True, {}, [Demand.VECTOR], frozenset())
        (new,) = select([old], words, context, [])
        given = {value.node: each for value, each in zip(inputs.values(), samples, strict=True)}
        before, after = evaluate([old, new], given)
        assert (before.bits == after.bits).all(), seed
        assert not after.poison.any(), seed
        changed += new is not old
    assert changed > COUNT // 20


def test_poison_and_undef_are_respected():
    changed = 0
    for seed in range(COUNT):
        old = RandomFunction(seed, 3, tidy=False).text
        new = lanefold.optimize(old, "gfx906", "select")
        if "freeze" in new or "amdgcn." in new:
            changed += 1
            assert all(
                each.verdict != "refuted" for each in lanefold.check(old, new, time_limit=1)
            ), seed
    assert changed

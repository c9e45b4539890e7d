"""Random pairs on two-bit integers, against an interpreter that lists every behaviour."""

import operator
import random
from itertools import product

import pytest

from tests.checker.pairs import PROVED, REFUTED, result

POISON, UNDEFINED = "poison", "undefined"
ANY = frozenset(range(4))
WHOLE = [*({value} for value in ANY), {POISON}, ANY]
LITERALS = {"undef": ANY, "poison": {POISON}, **{str(value): {value} for value in ANY}}
OPERATIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "add nuw": lambda a, b: a + b if a + b < 4 else POISON,
    "shl": lambda a, b: a << b if b < 2 else POISON,
    "udiv": operator.floordiv,
    "umin": min,
    "freeze": None,
    "select": None,
    "memory": None,
}


def spell(number, op, a, b):
    name = f"%v{number}"
    return {
        "freeze": f"{name} = freeze i2 {a}",
        "umin": f"{name} = call i2 @llvm.umin.i2(i2 {a}, i2 {b})",
        "select": f"{name}c = icmp ult i2 {a}, 2; {name} = select i1 {name}c, i2 {b}, i2 1",
        "memory": f"{name}p = alloca i2; store i2 {a}, ptr {name}p; {name} = load i2, ptr {name}p",
    }.get(op, f"{name} = {op} i2 {a}, {b}")


def outcomes(op, first, second):
    """The sets of values that an instruction may come to stand for."""
    if op == "freeze":
        return [{value} for value in (ANY if POISON in first else first)]
    if op == "udiv" and second & {0, POISON}:
        return [UNDEFINED]
    if op == "memory" or POISON in first:
        return [first]
    if op == "select":
        return [{value for a in first for value in (second if a < 2 else {1})}]
    values = {POISON} if POISON in second else {OPERATIONS[op](*p) for p in product(first, second)}
    return [{POISON} if POISON in values else {value % 4 for value in values}]


def behaviours(program, x, y):
    runs = [{**LITERALS, "%x": x, "%y": y}]
    for number, (op, a, b) in enumerate(program):
        runs = [
            {**run, f"%v{number}": each} for run in runs for each in outcomes(op, run[a], run[b])
        ]
        if any(run[f"%v{number}"] is UNDEFINED for run in runs):
            return UNDEFINED
    return [run[f"%v{len(program) - 1}"] for run in runs]


def refines(source, target):
    for inputs in product(WHOLE, WHOLE):
        old, new = behaviours(source, *inputs), behaviours(target, *inputs)
        if old is not UNDEFINED and (
            new is UNDEFINED or not all(any(POISON in a or b <= a for a in old) for b in new)
        ):
            return False
    return True


def instruction(rng, number):
    names = ["%x", "%y", *[f"%v{i}" for i in range(number)] * 2] * 2 + list(LITERALS)
    first = f"%v{number - 1}" if number and rng.random() < 0.6 else rng.choice(names)
    return rng.choice([*OPERATIONS, "freeze"]), first, rng.choice(names)


def text(program):
    lines = [spell(number, *each) for number, each in enumerate(program)]
    return ";".join([*lines, f"ret i2 %v{len(program) - 1}"])


@pytest.mark.parametrize("seed", range(4))
def test_verdicts_agree_with_listing_every_behaviour(seed):
    rng, decided = random.Random(seed), []
    for _ in range(50):
        source = [instruction(rng, number) for number in range(rng.randint(1, 4))]
        target, changed = list(source), rng.randrange(len(source))
        target[changed] = instruction(rng, changed)
        found = result("i2 @(i2 %x, i2 %y)", text(source), text(target))
        if found.verdict in (PROVED, REFUTED):
            assert (found.verdict == PROVED) == refines(source, target), (source, target)
            decided.append(found.verdict)
    assert len(decided) >= 46
    assert set(decided) == {PROVED, REFUTED}

"""Tails, row blocks and copies, in machine code and on the evaluator."""

import numpy as np
import pytest

import lanefold
from lanefold.runtime.specialization import Specialization

RNG = np.random.default_rng(0)
TABLE = RNG.integers(0, 1 << 15, 1000).astype(np.int16)


def stencil(a):
    p = a.astype(np.int32)
    across = p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:]
    return ((across[:-2] + 2 * across[1:-1] + across[2:]) >> 4).astype(np.uint8)


def interleaved(a):
    return np.stack([a, a[:, ::-1], a[::-1] // 3], axis=-1)


KERNELS = {
    "stencil": stencil,
    "interleaved": interleaved,
    "decimated": lambda a: a[::2, 1::3] + 1,
    "far apart": lambda a: a[:, ::20] ^ a[:1, ::20],
    "row sums": lambda a: (a.astype(np.int16) - 200).sum(axis=1),
    "column minima": lambda a: a.min(axis=0),
    "total": lambda a: (a.astype(np.int32) * a).sum(),
    "by row": lambda a: a - a[:, :1],
    "large table": lambda a: TABLE[a.astype(np.int32) * 3],
    "table at a base": lambda a: TABLE[
        a.astype(np.int32) + 5 * a[0, 0].astype(np.int32) // 2 - 300
    ],
    "table by two rows": lambda a: TABLE[a[1:].astype(np.int32) + a[:-1]],
    "row products": lambda a: a.astype(np.int32) @ a[0].astype(np.int32),
}
SHAPES = [(3, 17), (17, 63), (18, 64), (19, 66), (35, 131), (20, 300), (40, 777)]
VIEWS = [lambda a: a, lambda a: a[::-1, ::-1], np.asfortranarray, lambda a: a.repeat(2, 1)[:, ::2]]


@pytest.mark.parametrize("engine", ["machine code", "evaluator"])
@pytest.mark.parametrize("target", ["x86-64", "x86-64-v3", "znver5"])
@pytest.mark.parametrize("name", KERNELS)
def test_one_compilation_serves_every_shape_and_stride(name, target, engine, monkeypatch):
    function = KERNELS[name]
    kernel = lanefold.compile(function, np.zeros((100, 400), np.uint8), target=target)
    if engine == "evaluator":
        monkeypatch.setattr(Specialization, "execute", Specialization.interpret)
    elif not kernel.native:
        pytest.skip(f"this CPU cannot run code for {target}")
    for shape in SHAPES:
        for view in VIEWS:
            a = view(RNG.integers(0, 256, shape, np.uint8))
            np.testing.assert_array_equal(kernel.run(a), function(a), strict=True)


@pytest.mark.parametrize("base", [-1024, -100, 0, 300, 768])
@pytest.mark.parametrize("target", ["x86-64-v3", "hexagon-v66"])
def test_a_byte_at_any_base_of_a_large_table_is_looked_up_in_registers(base, target):
    def function(a, table, base):
        return table[a.astype(np.int32) + base]

    a, table = RNG.integers(0, 256, (9, 300), np.uint8), RNG.integers(0, 256, 1024, np.uint8)
    kernel = lanefold.compile(function, a, table, base, target=target)
    assert "vpshufb" in kernel.asm or "vlut32" in kernel.asm
    np.testing.assert_array_equal(kernel.run(a, table, base), function(a, table, base), strict=True)
    a[:] = 9  # The other cases now lie outside the table.
    np.testing.assert_array_equal(kernel.run(a, table, 1014), function(a, table, 1014))
    with pytest.raises(IndexError):
        kernel.run(a, table, 1015)

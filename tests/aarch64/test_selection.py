"""What the selector chooses for NEON, as it stands in the final assembly."""

import re

import numpy as np
import pytest

import lanefold

RNG = np.random.default_rng(0)


def array(dtype, *shape):
    info = np.iinfo(dtype)
    return RNG.integers(info.min, info.max, shape or (20, 150), dtype, endpoint=True)


def wide(x):
    return x.astype(np.int64)


def u8(x):
    return np.clip(x, 0, 255).astype(np.uint8)


def selected(function, *args, target="neoverse-n1"):
    """The mnemonics, without the 2 of an upper half. The kernel must be exact too."""
    kernel = lanefold.compile(function, *args, target=target)
    np.testing.assert_array_equal(kernel.run(*args), function(*args), strict=True)
    names = re.findall(r"^\t(\w+)\t.*\bv\d", kernel.asm, re.MULTILINE)
    return {re.sub(r"(?<!ld)(?<!st)2$", "", name) for name in names}


A, B, SAMPLES = array(np.uint8), array(np.uint8), array(np.int16)
SIGNED, TAPS = array(np.int8), array(np.int8, 4)
RGB, RGBA = array(np.uint8, 9, 70, 3), array(np.uint8, 9, 70, 4)


def filtered(x, taps):
    total = sum(wide(taps)[k] * x[:, k : k + x.shape[1] - 3] for k in range(4))
    return total.astype(np.int32)


def halved(x):
    return u8((wide(x)[::2, ::2] + x[::2, 1::2] + x[1::2, ::2] + x[1::2, 1::2] + 2) >> 2)


CHOICES = [
    ("uaddl umlal", lambda a: (wide(a)[:, :-2] + a[:, 2:] + 6 * wide(a)[:, 1:-1]).astype("u2"), A),
    ("usubl", lambda a, b: (wide(a) - b).astype(np.int16), A, B),
    ("umull umlsl sqrshrun", lambda a, b: u8((20 * wide(a) - 5 * wide(b) + 8) >> 4), A, B),
    ("umull usubw", lambda a, b: (5 * wide(a) - b).astype(np.int16), A, B),
    ("smull smlal", lambda x: (300 * wide(x)[:, 1:] - 77 * wide(x)[:, :-1]).astype("i4"), SAMPLES),
    ("uaddlp uadalp rshrn", halved, A),
    ("udot", lambda a: a.sum(axis=1, dtype=np.int32), A),
    ("uabd udot", lambda a, b: np.abs(wide(a) - b).sum(axis=1), A, B),
    ("sdot", filtered, SIGNED, TAPS),
    ("sdot eor", filtered, A, TAPS),
    ("sdot", lambda w, x: w.astype(np.int32) @ x.astype(np.int32), SIGNED, A[0]),
    ("umaxv", lambda a: a.max(axis=1), A),
    ("ld2", lambda x: np.maximum(x[:, ::2], x[:, 1::2]), SAMPLES),
    ("ld3", lambda p: p.max(axis=2), RGB),
    ("ld4", lambda p: p.max(axis=2), RGBA),
    ("st2", lambda a, b: np.stack([a, b], -1), A, B),
    ("st3", lambda a, b: np.stack([a, b, a ^ b], -1), A, B),
    ("st4", lambda a, b: np.stack([a, b, a ^ b, a & b], -1), A, B),
    ("tbl tbx", lambda a, table: table[a], A, array(np.uint8, 256)),
    ("cnt", lambda a: sum(a >> bit & 1 for bit in range(8)), A),
]


@pytest.mark.parametrize("case", CHOICES, ids=[case[0] for case in CHOICES])
def test_instructions_are_chosen(case):
    wanted, function, *args = case
    assert set(wanted.split()) <= selected(function, *args)


def test_dot_products_follow_the_features():
    dots = {"udot", "sdot", "usdot"}
    assert selected(filtered, A, TAPS, target="neoverse-v2") & dots == {"usdot"}
    assert not selected(filtered, A, TAPS, target="cortex-a53") & dots
    assert "uadalp" in selected(lambda a: a.sum(axis=1), A, target="cortex-a53")


@pytest.mark.parametrize("entries", [16, 17, 48, 64, 65, 200])
def test_a_table_takes_no_more_parts_than_it_has(entries):
    found = selected(lambda a, table: table[a % entries], A, array(np.uint8, entries))
    assert ("tbx" in found) == (entries > 64)


def test_bytes_are_summed_in_halves_before_words():
    def blurred(a):
        weights = (91, 70, 61, 83, 50, 77)
        return sum(w * wide(a)[:, k : k + 140] for k, w in enumerate(weights)).astype(np.int32)

    found = selected(blurred, A, target="cortex-a53")
    assert {"umlal", "uaddl"} <= found
    assert not found & {"zip1", "zip", "ushll", "tbl"}


@pytest.mark.parametrize("width", [1, 15, 16, 63, 64, 65, 129, 300])
def test_each_term_of_a_sum_has_its_own_total(width):
    def dense(weights, x):
        return ((wide(weights) - 131) * (wide(x) - 119)).sum(axis=1).astype(np.int32)

    def product(weights, x):
        return weights.astype(np.int32) @ x.astype(np.int32)

    assert "sdot" in selected(product, array(np.int8, 7, width + 32), array(np.uint8, width + 32))
    selected(dense, array(np.uint8, 7, width), array(np.uint8, width))


def hot_loop(function, *args):
    """The mnemonics of the longest block that jumps back to its own start."""
    text = lanefold.compile(function, *args, target="neoverse-n1").asm
    loops = re.findall(r"(?m)^(\.LBB\w+):\n((?:\t.*\n)*?)\tb\.\w+\t\1$", text)
    return max((body for _, body in loops), key=lambda body: body.count("\tv"))


def test_llvm_pairs_the_stores_and_steps_through_structures():
    paired = hot_loop(lambda a, b: np.maximum(a, b), A, B)
    assert "\tstp\t" in paired
    assert not re.search(r"\tstu?r\t|\[sp", paired)
    parted = hot_loop(lambda p: p.max(axis=2), RGB)
    assert parted.count("\tld3\t") >= 8
    assert parted.count("\tadd\tx") <= 4

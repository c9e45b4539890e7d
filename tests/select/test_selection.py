"""What the selector chooses, as it stands in the final assembly."""

import functools
import re
from collections import Counter
from unittest import mock

import numpy as np
import pytest

import lanefold
from lanefold.loops import schedule
from lanefold.select import vectorize

RNG = np.random.default_rng(0)


def u8(*shape):
    return RNG.integers(0, 256, shape or (20, 200), np.uint8)


def i16(*shape):
    return RNG.integers(-(2**15), 2**15, shape or (20, 200), np.int16)


def wide(x):
    return x.astype(np.int64)


def selected(function, *args, target="znver5"):
    """How often each vector instruction appears. The kernel must be exact too."""
    kernel = lanefold.compile(function, *args, target=target)
    np.testing.assert_array_equal(kernel.run(*args), function(*args), strict=True)
    return Counter(re.findall(r"^\t(v\w+)\t", kernel.asm, re.MULTILINE))


@pytest.fixture(autouse=True)
def one_step_a_turn(monkeypatch):
    """So that the counts are those of one step."""
    monkeypatch.setattr(schedule, "_REPEATS", 1)


def to_u8(x):
    return np.clip(x, 0, 255).astype(np.uint8)


def to_i16(x):
    return np.clip(x, -32768, 32767).astype(np.int16)


IDIOMS = [
    ("vpaddusb", lambda a, b: to_u8(wide(a) + b), u8),
    ("vpsubusb", lambda a, b: to_u8(wide(a) - b), u8),
    ("vpsubusb", lambda a, b: to_u8(wide(a) - 17), u8),
    ("vpsubusb", lambda a, b: np.where(a > b, wide(a) - b, 0).astype(np.uint8), u8),
    ("vpaddsw", lambda a, b: to_i16(wide(a) + b), i16),
    ("vpavgb", lambda a, b: ((wide(a) + b + 1) // 2).astype(np.uint8), u8),
    ("vpmulhw", lambda a, b: (wide(a) * b >> 18).astype(np.int16), i16),
    ("vpmulhrsw", lambda a, b: to_i16((wide(a) * b + 16384) >> 15), i16),
    ("vpmulhuw", lambda a, b: (wide(a) * b // 255).astype(np.uint8), u8),
    ("vpmaddubsw", lambda a, b: ((wide(a) * 5 + wide(b) * 11) >> 4).astype(np.uint8), u8),
    ("vpackuswb", lambda a, b: to_u8(a), i16),
    ("vpsadbw", lambda a, b: abs(wide(a) - b).sum(axis=1), u8),
    ("vpavgb", lambda a, b: ((wide(to_u8(wide(a) * 3 - b)) + b + 1) >> 1).astype(np.uint8), u8),
    ("vpaddusb", lambda a, b: to_u8(wide(a) + wide(a) * b // 255), u8),
    ("vpaddusb", lambda a, b: wide(a) > wide(b) + 20, u8),
    ("vpsubusb", lambda a, b: wide(a) - b > 20, u8),
    ("vpaddsw", lambda a, b: to_u8((wide(a) + b + 64) >> 7), i16),
    ("vpmulhrsw", lambda a, b: to_i16((wide(a & 4095) * (b & 511) + 128) >> 8), i16),
    ("vpmulhw", lambda a, b: (wide(a) * b >> 15).astype(np.int16), i16),
    ("vpmulhuw", lambda a, b: to_u8((wide(a & 255) * b.astype(np.uint16) + 2048) >> 12), i16),
    ("vpaddusb", lambda a, b: wide(a) + b > 99, u8),
    ("vpmaddwd", lambda a, b: (wide(a[:, ::2]) + a[:, 1::2] >> 1).astype(np.int16), i16),
    ("vdivps", lambda a, b: a // (b | 1), u8),
]


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "znver5"])
@pytest.mark.parametrize(("instruction", "function", "make"), IDIOMS)
def test_an_idiom_in_int64_becomes_its_instruction(instruction, function, make, target):
    found = selected(function, make(), make(), target=target)
    assert found[instruction]
    assert not found["vpmullq"] + found["vpmuludq"] + found["vpmuldq"]


def test_run_time_weights_become_dot_products_where_the_cpu_has_them():
    def correlate(row, taps):
        return sum(taps[k].astype(np.int32) * row[:, k : k - 4] for k in range(4))

    args = u8(), np.array([3, -100, 127, -128], np.int8)
    assert selected(correlate, *args)["vpdpbusd"] == 4
    assert selected(correlate, *args, target="x86-64-v3")["vpmaddwd"]


def test_a_table_of_bytes_stays_in_registers():
    found = selected(lambda img, table: table[img], u8(), u8(256))
    assert found["vpermi2b"] + found["vpermt2b"] == 2


def test_a_filter_is_separated_however_it_was_written():
    taps = (1, 5, 10, 10, 5, 1)

    def window(p, i, j):
        return p[i : p.shape[0] - 5 + i, j : p.shape[1] - 5 + j]

    def flat(img):
        terms = (
            s * t * window(wide(img), i, j) for i, s in enumerate(taps) for j, t in enumerate(taps)
        )
        return (sum(terms) >> 10).astype(np.uint8)

    def down_first(img):
        p = wide(img)
        v = sum(t * p[i : p.shape[0] - 5 + i] for i, t in enumerate(taps))
        return (sum(t * v[:, j : v.shape[1] - 5 + j] for j, t in enumerate(taps)) >> 10).astype(
            np.uint8
        )

    one, other = selected(flat, u8()), selected(down_first, u8())
    assert one == other
    assert not one["vpmulld"] + one["vpmullw"]  # Binomial taps down are additions.


def test_a_filter_is_separated_but_for_its_centre():
    taps = np.array([1, 4, 6, 4, 1])

    def detail(img):
        weights = -np.outer(taps, taps)
        weights[2, 2] += 256
        h, w = img.shape[0] - 4, img.shape[1] - 4
        terms = (int(k) * wide(img[i : i + h, j : j + w]) for (i, j), k in np.ndenumerate(weights))
        return to_u8(sum(terms) >> 7)

    assert not selected(detail, u8())["vpdpbusd"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("height", [5, 7, 9])
def test_a_box_of_odd_height_is_exact(height, sign):
    def box(img):
        rows = sum(wide(img[k : len(img) - height + 1 + k]) for k in range(height))
        return (sign * (rows[:, 1:] + rows[:, :-1])).astype(np.int16)

    selected(box, u8(40, 200))


def test_channels_that_are_treated_alike_are_not_pulled_apart():
    found = selected(lambda img: np.maximum(img[:, 1:], img[:, :-1]), u8(20, 200, 3))
    assert not [name for name in found if "perm" in name or "shuf" in name]


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "znver5"])
@pytest.mark.parametrize("channels", [2, 3, 4])
@pytest.mark.parametrize(
    "function",
    [
        lambda p, q, a: to_u8(wide(p) * np.array([310, 256, 420, 99][: p.shape[2]]) >> 8),
        lambda p, q, a: to_u8((p * wide(a[..., None]) + q * (255 - wide(a[..., None]))) // 255),
        lambda p, q, a: np.where(a[..., None] > 99, p, q),
        lambda p, q, a: (wide(p[2:]) + p[:-2] - q[1:-1, :, -1:]).astype(np.int16),
        lambda p, q, a: np.concatenate([p[..., :-1] // (p[..., -1:] | 1), p[..., -1:]], axis=2),
        lambda p, q, a: p * a[..., None].astype(np.float32),
    ],
)
def test_channels_with_operands_of_their_own_are_exact(function, channels, target):
    selected(function, u8(6, 200, channels), u8(6, 200, channels), u8(6, 200), target=target)


def test_a_gain_for_each_channel_leaves_the_channels_in_place():
    def balance(img, gains):
        return to_u8(wide(img) * gains >> 6)

    kernel = lanefold.compile(balance, u8(20, 200, 3), u8(3), target="x86-64-v3")
    loop = max(re.split(r"\n\.LBB", kernel.asm), key=lambda block: block.count("vpackuswb"))
    assert loop.count("vpackuswb") == 3
    assert "vperm" not in loop


@pytest.mark.parametrize(
    ("kinds", "j", "k"),
    [
        ("BB", 0, 0),
        ("bb", 0, 0),
        ("BB", -131, -119),
        ("Bb", -128, 7),
        ("bB", 3, -100),
        ("bb", 128, -9),
    ],
)
def test_zero_points_leave_a_dot_product_of_bytes(kinds, j, k):
    def dense(a, b):
        return ((wide(a) + j) * (wide(b) + k)).sum(axis=1)

    found = selected(dense, u8().view(kinds[0]), u8().view(kinds[1]))
    assert found["vpdpbusd"]


def test_signed_bytes_with_a_zero_point_are_convolved_by_dot_products():
    def correlate(row, taps):
        return sum(taps[k] * (row[:, k : k - 4].astype(np.int32) + 3) for k in range(4))

    assert selected(correlate, u8().view(np.int8), u8(4).view(np.int8))["vpdpbusd"] == 4


@pytest.mark.parametrize("combine", [np.add, np.bitwise_xor])
def test_a_function_of_each_nibble_takes_two_small_tables(combine):
    def mixed(x):
        terms = [(x >> bit & 1) * np.uint8(37 * bit + 1 & 255) for bit in range(8)]
        return functools.reduce(combine, terms)

    assert selected(mixed, u8(), target="x86-64-v3")["vpshufb"] == 2


@pytest.mark.parametrize("target", ["x86-64-v3", "znver5"])
def test_a_sum_of_one_narrow_value(target):
    def totals(x, n):
        return np.full(x.shape, n).sum() + np.full(x.shape, n > 3).sum(axis=1, dtype=np.uint8)

    for value in (np.uint8(200), np.int16(-7)):
        selected(totals, u8(), value, target=target)


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])
def test_factors_may_be_narrower_than_any_value_of_the_step(target):
    def weigh(a, b):
        return ((a & 15) * 75 + (b & 15) * 29).astype(np.uint32)

    selected(weigh, wide(i16()), wide(i16()), target=target)


@pytest.mark.parametrize("target", ["x86-64", "x86-64-v3", "znver5"])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: np.where(a > b, a - b, 0),
        lambda a, b: (a | b) - ((a ^ b) >> 1),
        lambda a, b: (a & b) + ((a ^ b) >> 1),
        lambda a, b: ((a >> 1) + 8) >> 4,
    ],
)
def test_an_idiom_of_64_bits_needs_no_wider_lanes(function, target):
    for dtype in (np.uint64, np.int64):
        selected(function, u8(20, 800).view(dtype), u8(20, 800).view(dtype), target=target)


def test_the_search_for_a_layout_stops_when_its_budget_is_spent(monkeypatch):
    def energy(x):
        return (wide(x) ** 2 >> 3).reshape(10, 2, -1, 2).sum(axis=(1, 3)).astype(np.uint8)

    def layouts_tried():
        with mock.patch.object(vectorize, "_Vectorizer", wraps=vectorize._Vectorizer) as spy:
            selected(energy, i16())
        return spy.call_count

    assert layouts_tried() > 1
    monkeypatch.setattr(vectorize, "_MOST_GATHERS", 10)
    assert layouts_tried() == 1


def test_a_cpu_with_no_table_gets_portable_vectors():
    def blur(img):
        return ((wide(img[:, 1:]) * 3 + img[:, :-1]) >> 2).astype(np.uint8)

    kernel = lanefold.compile(blur, u8(), target="x86-64")
    assert "<8 x i16>" in kernel.llvm
    assert "llvm.x86" not in kernel.llvm

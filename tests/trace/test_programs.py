"""One trace gives NumPy's results at other sizes too, in as few nests as it should."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lanefold
from benchmarks import kernels
from tests.trace.interpreter import Interpreted, assert_same

MATRIX = np.array([[66, 129, 25], [-38, -74, 112], [112, -94, -18]])
PALETTE = np.random.default_rng(1).integers(0, 256, (256, 3), np.uint8)
LARGE = np.random.default_rng(2).integers(0, 256, 65536, np.uint8)


def blur(x):
    rows = x[:, :-2] + 2 * x[:, 1:-1].astype(int) + x[:, 2:]
    return (rows[:-2] + 2 * rows[1:-1] + rows[2:]) // 16


def border(x):
    out = x.astype(np.int32)
    out[1:-1, 1:-1] = blur(x)
    out[0] = out[-1] = 0
    return out.clip(3, 200).astype(np.uint8)


def zero_padded(x):
    h, w = x.shape
    padded = np.zeros((h + 2, w + 2), np.int32)
    padded[1:-1, 1:-1] = x
    return blur(padded)


def bayer(x):
    out = np.empty_like(x)
    for row in (0, 1):
        for column in (0, 1):
            out[row::2, column::2] = x[row::2, column::2] >> (row + column)
    return out


def views(x):
    y = x.astype(np.int16)
    left, flipped = y[:, :-1], y[::-1].T
    left += y[:, 1:]
    np.multiply(flipped[1:], 3, out=flipped[1:])
    y[:, 0] **= 2
    return y, left


def through_reshape(x):
    h, w = x.shape
    out = np.zeros((2 * h, 2 * w), np.uint8)
    out.reshape(h, 2, w, 2)[:, 1, :, 0] = x
    return out


def masks(x):
    y, bright = x.copy(), x > 100
    y[y < 9] = 9
    y[bright] = x[bright] // 2
    y[y == 60] += 1
    y[y > 70] = y[y > 70] - 5
    return y, x[bright].sum()


def masked_functions(x):
    y, bright = x.astype(int), x > 100
    y[bright] = np.clip(y[bright] ** 2 // 99, 0, 255) + np.round(x[bright] / 7).clip(max=30)
    y[~bright] = np.where(x[~bright] > 50, x[~bright], 3)
    return y


def outputs(x):
    pairs, rows = np.empty((*x.shape, 2), np.int16), np.empty((2 * len(x), x.shape[1]), np.uint8)
    np.stack([x, x > 9], -1, out=pairs)
    np.take(LARGE, x, out=rows[::2])
    np.clip(pairs[..., 0] * 2, 5, 300, out=rows[1::2], casting="unsafe")
    return pairs, rows, np.concatenate([x, ~x], 1, dtype=np.int8, casting="unsafe"), x.sum().max(0)


def built_table(x):
    table = np.empty(256, np.uint8)
    for i in range(256):
        table[i] = table[i - 1] ^ i if i else 0
    return table[x], np.rint(np.exp(np.arange(256) / 50)).astype(np.uint8).take(x)


def channels(x):
    r, g, b = np.moveaxis(np.asarray(x, int), -1, 0)
    out = np.empty((len(x), x.shape[1], 4), np.uint8)
    out[..., [2, 0]], out[..., 1], out[..., 3] = np.dstack([r, b]), abs(g - b), 255
    return out


def pooled(x):
    return x.reshape(len(x) // 2, 2, x.shape[1] // 2, 2)


# Each function, with its numbers of nests and temporaries.
PLANES = {
    "border": (border, 3, 0),
    "zero_padded": (zero_padded, 4, 1),
    "bayer": (bayer, 1, 0),
    "views": (views, None, None),
    "through_reshape": (through_reshape, 1, 0),
    "masks": (masks, 4, 1),
    "masked_functions": (masked_functions, 1, 0),
    "outputs": (outputs, None, None),
    "built_table": (built_table, 1, 0),
    "pipeline": (lambda x: blur(blur(blur(x))), 3, 2),
    "pool": (lambda x: (pooled(x).sum(axis=(1, 3)), pooled(x).mean((1, 3))), 1, 0),
    "stacked": (lambda x: np.stack([x[:-2], x[1:-1], x[2:]]).max(0), 1, 0),
    "listed": (lambda x: np.sum([x, x], axis=0) - np.maximum.reduce([x, x[::-1]]), 1, 0),
    "float_planes": (lambda x: np.stack([x / k for k in range(1, 26)]).sum(0), 1, 0),
    "normalized": (lambda x: (x - x.min()) * 255 // x.max(axis=1, keepdims=True), 5, 2),
    "columns": (lambda x: x.sum(0, dtype=np.uint16), 2, 0),
    "any": (lambda x: ((x > 250).any(1), x.all(), np.count_nonzero(x, axis=0)), None, 3),
    "gram": (lambda x: x.astype(int) @ x.T, 2, 0),
    "flat": (lambda x: x.T.ravel()[::-1] + 1, 1, 0),
    "flat_shifted": (lambda x: np.diff(x.ravel()), 2, 1),
    "repeat": (lambda x: x.repeat(2, 0).repeat(3, axis=1), 1, 0),
    "tile": (lambda x: np.tile(x, (2, 2)), 1, 0),
    "joined": (lambda x: np.hstack([x, np.rot90(x, 2)[:, 1:]]), 2, 0),
    "roll": (lambda x: np.roll(x, (1, -2), (0, 1)) - x, 4, 0),
    "pad": (lambda x: tuple(np.pad(x, (1, 2), m) for m in ("edge", "reflect", "wrap")), None, 0),
    "pad_constant": (lambda x: blur(np.pad(x, 1, constant_values=7)), None, 1),
    "windows": (lambda x: np.einsum("ijkl,kl", sliding_window_view(x, (3, 3)), MATRIX), 1, 0),
    "palette": (lambda x: PALETTE[x], 1, 0),
    "hidden": (lambda x: LARGE[x.astype(np.uint16) * 257], 1, 0),
    "two_indices": (lambda x: PALETTE[x, x % 3] + MATRIX[x.astype(int) % 3 - 3, 1], None, 0),
    "root": (lambda x: (x.astype(int) ** 2 + 5) ** 0.5, 1, 0),
    "convolve": (
        lambda x: tuple(
            function(x[0], taps, mode)
            for function in (np.convolve, np.correlate)
            for taps in ([1, -2, 5], x[1, :4])
            for mode in ("valid", "same", "full")
        ),
        None,
        None,
    ),
    "sizes": (lambda x: x[: len(x) // 2, -3:] * (x.size / 7) + x[-1, 2], 1, 0),
}
PIXELS = {
    "channels": (channels, 1, 0),
    "matrix": (lambda x: (x.reshape(-1, 3) @ MATRIX.T >> 8).reshape(x.shape), 1, 0),
    "dot": (lambda x: np.dot(x, [77, 150, 29]) + np.tensordot(x, MATRIX, 1)[..., 0], 1, 0),
    "swap": (lambda x: x[..., ::-1] - x[..., [1, 2, 0]] * np.array([1, 2, 3], "u1"), 1, 0),
    "floats": (lambda x: ((x / 3).sum(-1), (x / -7).max(axis=2), x.mean(axis=-1)), 1, 0),
    "interleaved": (lambda x: x.reshape(len(x), -1), 1, 0),
    "planar": (lambda x: x.transpose(2, 0, 1), 1, 0),
    "totals": (lambda x: x.sum(axis=(0, 1)), 2, 0),
}
CASES = PLANES | PIXELS


def images(name):
    rng = np.random.default_rng(0)
    for size in ((34, 40), (8, 10), (20, 70)):
        yield rng.integers(0, 256, size + (3,) * (name in PIXELS), np.uint8)


@pytest.mark.parametrize("name", CASES)
def test_one_trace_serves_other_sizes(name):
    function, nests, temporaries = CASES[name]
    interpreted = Interpreted(function, next(images(name)))
    for image in images(name):
        assert_same(interpreted(image), function(image))
    assert nests in (None, len(interpreted.program.steps))
    assert temporaries in (None, len(interpreted.program.temporaries))


@pytest.mark.parametrize("name", CASES)
def test_machine_code(name):
    function = CASES[name][0]
    jitted = lanefold.jit(function)
    for image in images(name):
        assert_same(jitted(image), function(image))
        assert_same(jitted(image[::-1, ::-1]), function(image[::-1, ::-1]))


@pytest.mark.parametrize("name", kernels.CASES)
def test_benchmark_kernels_are_fused(name):
    function, make_inputs = kernels.CASES[name]
    rng = np.random.default_rng(0)
    interpreted = Interpreted(function, *make_inputs(rng, 32, 40))
    assert not interpreted.program.temporaries
    for size in ((32, 40), (6, 18), (2, 2)):
        args = make_inputs(rng, *size)
        assert_same(interpreted(*args), function(*args))


def test_a_lattice_traced_at_odd_sizes_serves_even_ones():
    interpreted = Interpreted(bayer, np.zeros((21, 23), np.uint8))
    for size in ((8, 8), (7, 8), (8, 9), (1, 1)):
        image = np.random.default_rng(0).integers(0, 256, size, np.uint8)
        assert_same(interpreted(image), bayer(image))


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "wrap"])
def test_padding_may_be_wider_than_the_array(mode):
    def padded(x):
        return np.pad(x, (2, 7), mode)

    for size in ((1, 1), (2, 30), (30, 3), (7, 8)):
        image = np.random.default_rng(0).integers(0, 256, size, np.uint8)
        assert_same(Interpreted(padded, image)(image), padded(image))


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", ["valid", "same", "full"])
def test_a_signal_may_be_shorter_than_its_taps(function, mode):
    def filtered(signal, taps):
        return function(signal, taps, mode)

    for lengths in ((1, 3), (2, 5), (3, 4), (4, 4), (4, 300)):
        args = [np.random.default_rng(n).integers(-99, 99, n) for n in lengths]
        assert_same(Interpreted(filtered, *args)(*args), filtered(*args))


def test_temporaries_are_as_narrow_as_their_values():
    program = Interpreted(zero_padded, np.zeros((34, 40), np.uint8)).program
    assert [temporary.dtype for temporary in program.temporaries] == [np.uint8]

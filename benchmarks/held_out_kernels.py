"""Kernels that nothing was tuned to. Whoever tunes to one should move it to another file.

``CASES`` has the same form as in ``kernels.py``.
"""

import numpy as np

from inputs import arrays, full_range


def vp8_six_tap(ref):
    p = ref.astype(np.int32)
    w = ref.shape[1] - 5
    acc = 64
    for k, tap in enumerate([2, -11, 108, 36, -8, 1]):
        acc = acc + tap * p[:, k : k + w]
    return np.clip(acc >> 7, 0, 255).astype(np.uint8)


def mpeg_half_pel_average(ref, pred):
    r = ref.astype(int)
    mc = (r[:-1, :-1] + r[:-1, 1:] + r[1:, :-1] + r[1:, 1:] + 2) // 4
    return ((mc + pred[:-1, :-1] + 1) // 2).astype(np.uint8)


def obmc_blend(a, b, mask):
    m = mask.astype(np.int32) >> 2
    return ((m * a + (64 - m) * b + 32) >> 6).astype(np.uint8)


def median_predictor(img):
    p = img.astype(np.int16)
    left, top, corner = p[1:, :-1], p[:-1, 1:], p[:-1, :-1]
    low, high = np.minimum(left, top), np.maximum(left, top)
    guess = np.where(corner >= high, low, np.where(corner <= low, high, left + top - corner))
    return ((p[1:, 1:] - guess) & 0xFF).astype(np.uint8)


def dequantize_coefficients(levels):
    scaled = (levels.astype(np.int64) * 45 * 16 + 32) >> 6
    return np.clip(scaled, -32768, 32767).astype(np.int16)


def ten_to_eight_bits(plane):
    return np.minimum((plane.astype(np.uint32) + 2) // 4, 255).astype(np.uint8)


def limited_to_full_range(luma):
    y = luma.astype(np.int32) - 16
    return np.clip((y * 255 + 109) // 219, 0, 255).astype(np.uint8)


def green_at_red(raw):
    p = raw.astype(np.int32)
    cross = p[1:-3, 2:-2] + p[3:-1, 2:-2] + p[2:-2, 1:-3] + p[2:-2, 3:-1]
    far = p[:-4, 2:-2] + p[4:, 2:-2] + p[2:-2, :-4] + p[2:-2, 4:]
    return np.clip((4 * p[2:-2, 2:-2] + 2 * cross - far + 4) // 8, 0, 255).astype(np.uint8)


def deinterlace(field):
    f = field.astype(np.int32)
    line = -f[:-4] + 4 * f[1:-3] + 2 * f[2:-2] + 4 * f[3:-1] - f[4:]
    return ((line + 4) >> 3).clip(0, 255).astype(np.uint8)


def laplacian_magnitude(img):
    p = img.astype(int)
    ring = p[:-2, :-2] + p[:-2, 1:-1] + p[:-2, 2:] + p[1:-1, :-2]
    ring += p[1:-1, 2:] + p[2:, :-2] + p[2:, 1:-1] + p[2:, 2:]
    return np.minimum(abs(ring - 8 * p[1:-1, 1:-1]), 255).astype(np.uint8)


def roberts_edges(img):
    p = img.astype(np.int32)
    strength = np.abs(p[:-1, :-1] - p[1:, 1:]) + np.abs(p[1:, :-1] - p[:-1, 1:])
    return (strength > 48).astype(np.uint8) * 255


def local_maxima(score):
    centre = score[1:-1, 1:-1]
    beats = (centre > score[:-2, 1:-1]) & (centre >= score[2:, 1:-1])
    beats &= (centre > score[1:-1, :-2]) & (centre >= score[1:-1, 2:])
    return np.where(beats, centre, 0).astype(np.uint8)


def running_background(background, frame):
    b = background.astype(np.int32)
    return ((b * 15 + frame.astype(np.int32) + 8) // 16).astype(np.uint8)


def posterize(img):
    return (img.astype(np.int32) * 5 // 256 * 255 // 4).astype(np.uint8)


def soft_light(a, b):
    x, y = a.astype(np.int32), b.astype(np.int32)
    product = x * y // 255
    screen = 255 - (255 - x) * (255 - y) // 255
    return (((255 - x) * product + x * screen) // 255).astype(np.uint8)


def bgra_to_luma709(pixels):
    b, g, r = (pixels[..., c].astype(np.uint32) for c in range(3))
    return ((13933 * r + 46871 * g + 4732 * b + 32768) >> 16).astype(np.uint8)


def rgb_to_ycocg(rgb):
    r, g, b = (rgb[:, :, c].astype(np.int16) for c in range(3))
    planes = (r + 2 * g + b) >> 2, ((r - b) >> 1) + 128, ((2 * g - r - b) >> 2) + 128
    return np.stack(planes, axis=-1).astype(np.uint8)


def skin_mask(rgb):
    r, g, b = (rgb[..., c].astype(int) for c in range(3))
    spread = np.maximum(np.maximum(r, g), b) - np.minimum(np.minimum(r, g), b)
    is_skin = (r > 95) & (g > 40) & (b > 20) & (spread > 15) & (r - g > 15) & (r > b)
    return is_skin.astype(np.uint8)


def crossfade(a, b):
    mixed = a.astype(np.int64) * 23170 + b.astype(np.int64) * 9598
    return ((mixed + 16384) >> 15).astype(np.int16)


def noise_gate(samples):
    x = samples.astype(np.int32)
    return np.where(np.abs(x) < 600, x // 4, x).astype(np.int16)


def zero_crossings(frames):
    is_negative = frames < 0
    return (is_negative[:, 1:] != is_negative[:, :-1]).sum(axis=1)


def frame_energy(frames):
    x = frames.astype(np.int32) >> 4
    return (x * x).sum(axis=1)


def relu6_requantize(x):
    real = (x.astype(np.int32) + 3) * 1518
    return (np.clip((real + 512) >> 10, 0, 153) - 128).astype(np.int8)


def depthwise_row(x, weights):
    w, p = weights.astype(np.int32), x.astype(np.int32)
    acc = w[0] * p[:, :-2] + w[1] * p[:, 1:-1] + w[2] * p[:, 2:]
    return np.clip((acc + 64) >> 7, -128, 127).astype(np.int8)


def average_pool_int8(x):
    p = x.astype(np.int32)
    return ((p[::2, ::2] + p[::2, 1::2] + p[1::2, ::2] + p[1::2, 1::2] + 2) >> 2).astype(np.int8)


def hex_digits(data):
    nibbles = (data >> 4).astype(int), (data & 15).astype(int)
    digits = [np.where(each < 10, each + 48, each + 87) for each in nibbles]
    return np.stack(digits, axis=-1).astype(np.uint8)


def _with_three_weights(rng, h, w):
    return full_range(rng, np.int8, (h, w + 2)), full_range(rng, np.int8, 3)


CASES = {
    function.__name__: (function, make_inputs)
    for function, make_inputs in [
        (vp8_six_tap, arrays(columns=5)),
        (mpeg_half_pel_average, arrays(2, rows=1, columns=1)),
        (obmc_blend, arrays(3)),
        (median_predictor, arrays(rows=1, columns=1)),
        (dequantize_coefficients, arrays(dtype=np.int16)),
        (ten_to_eight_bits, arrays(dtype=np.uint16)),
        (limited_to_full_range, arrays()),
        (green_at_red, arrays(rows=4, columns=4)),
        (deinterlace, arrays(rows=4)),
        (laplacian_magnitude, arrays(rows=2, columns=2)),
        (roberts_edges, arrays(rows=1, columns=1)),
        (local_maxima, arrays(rows=2, columns=2)),
        (running_background, arrays(2)),
        (posterize, arrays()),
        (soft_light, arrays(2)),
        (bgra_to_luma709, arrays(channels=[4])),
        (rgb_to_ycocg, arrays(channels=[3])),
        (skin_mask, arrays(channels=[3])),
        (crossfade, arrays(2, np.int16)),
        (noise_gate, arrays(dtype=np.int16)),
        (zero_crossings, arrays(dtype=np.int16, columns=1)),
        (frame_energy, arrays(dtype=np.int16)),
        (relu6_requantize, arrays(dtype=np.int8)),
        (depthwise_row, _with_three_weights),
        (average_pool_int8, arrays(dtype=np.int8, scale=2)),
        (hex_digits, arrays()),
    ]
}

"""Thirty more kernels, written in the untidy ways in which people write NumPy.

``CASES`` has the same form as in ``kernels.py``.
"""

import numpy as np

from inputs import arrays


def brightness_contrast(img):
    return np.clip((img.astype(int) - 128) * 333 // 256 + 140, 0, 255).astype(np.uint8)


def threshold(img):
    return np.where(img > 100, 255, 0).astype(np.uint8)


def frame_difference(a, b):
    d = np.abs(a.astype(np.int16) - b)
    return np.where(d > 12, d, 0).astype(np.uint8)


def screen_blend(a, b):
    x, y = a.astype(np.int64), b.astype(np.int64)
    return (255 - (255 - x) * (255 - y) // 255).astype(np.uint8)


def overlay_blend(a, b):
    x, y = a.astype(np.int32), b.astype(np.int32)
    dark = 2 * x * y // 255
    light = 255 - 2 * (255 - x) * (255 - y) // 255
    return np.where(x < 128, dark, light).astype(np.uint8)


def sharpen(img):
    p = img.astype(int)
    s = 5 * p[1:-1, 1:-1]
    s -= p[:-2, 1:-1]
    s -= p[2:, 1:-1]
    s -= p[1:-1, :-2] + p[1:-1, 2:]
    return s.clip(0, 255).astype(np.uint8)


def scharr_x(img):
    p = img.astype(np.int32)
    d = p[:, 2:] - p[:, :-2]
    return (3 * d[:-2] + 10 * d[1:-1] + 3 * d[2:]).astype(np.int16)


def _window(p, size, i, j):
    return p[i : p.shape[0] - size + 1 + i, j : p.shape[1] - size + 1 + j]


def box_blur5x5(img):
    p = img.astype(np.int64)
    total = sum(_window(p, 5, i, j) for i in range(5) for j in range(5))
    return ((total + 12) // 25).astype(np.uint8)


def gaussian273(img):
    weights = [[1, 4, 7, 4, 1], [4, 16, 26, 16, 4], [7, 26, 41, 26, 7]]
    weights += weights[1::-1]
    p = img.astype(np.int32)
    total = sum(weights[i][j] * _window(p, 5, i, j) for i in range(5) for j in range(5))
    return (total // 273).astype(np.uint8)


def unsharp_mask(img):
    p = img.astype(np.int32)
    v = p[:-2] + 2 * p[1:-1] + p[2:]
    blur = (v[:, :-2] + 2 * v[:, 1:-1] + v[:, 2:] + 8) // 16
    centre = p[1:-1, 1:-1]
    return np.clip(centre + (centre - blur) * 3 // 2, 0, 255).astype(np.uint8)


def erode5x5(img):
    out = _window(img, 5, 0, 0)
    for i in range(5):
        for j in range(5):
            out = np.minimum(out, _window(img, 5, i, j))
    return out


def local_binary_pattern(img):
    centre = img[1:-1, 1:-1]
    ring = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)]
    code = sum((_window(img, 3, i, j) >= centre) * (1 << bit) for bit, (i, j) in enumerate(ring))
    return code.astype(np.uint8)


def h264_half_pel(img):
    p = img.astype(np.int32)
    s = p[:, :-5] - 5 * p[:, 1:-4] + 20 * p[:, 2:-3] + 20 * p[:, 3:-2] - 5 * p[:, 4:-1] + p[:, 5:]
    return np.clip((s + 16) >> 5, 0, 255).astype(np.uint8)


def hevc_vertical(img):
    taps = (-1, 4, -10, 58, 17, -5, 1)
    h = img.shape[0] - 6
    s = sum(t * img[k : k + h].astype(np.int64) for k, t in enumerate(taps))
    return np.clip((s + 32) // 64, 0, 255).astype(np.uint8)


def pyramid_down(img):
    p = img.astype(np.int32)
    r = p[:, :-2:2] + 2 * p[:, 1:-1:2] + p[:, 2::2]
    return ((r[:-2:2] + 2 * r[1:-1:2] + r[2::2] + 8) // 16).astype(np.uint8)


def max_pool2x2(img):
    return np.maximum(
        np.maximum(img[0::2, 0::2], img[0::2, 1::2]), np.maximum(img[1::2, 0::2], img[1::2, 1::2])
    )


def luma_per_mille(rgb):
    r, g, b = (rgb[..., c].astype(int) for c in range(3))
    return ((299 * r + 587 * g + 114 * b + 500) // 1000).astype(np.uint8)


def rgb_to_ycbcr(rgb):
    r, g, b = (rgb[..., c].astype(np.int32) for c in range(3))
    y = (19595 * r + 38470 * g + 7471 * b + 32768) >> 16
    cb = ((-11059 * r - 21709 * g + 32768 * b + 32767) >> 16) + 128
    cr = ((32768 * r - 27439 * g - 5329 * b + 32767) >> 16) + 128
    return np.stack([y, cb, cr], axis=-1).astype(np.uint8)


def premultiply(rgba):
    p = rgba.astype(np.int32)
    colours = [(p[..., c] * p[..., 3] + 127) // 255 for c in range(3)]
    return np.stack([*colours, p[..., 3]], axis=-1).astype(np.uint8)


def pack_rgb565(rgb):
    p = rgb.astype(np.uint16)
    return (p[..., 0] >> 3) << 11 | (p[..., 1] >> 2) << 5 | p[..., 2] >> 3


def saturation(rgb):
    p = rgb.astype(np.int32)
    high = np.maximum(np.maximum(p[..., 0], p[..., 1]), p[..., 2])
    low = np.minimum(np.minimum(p[..., 0], p[..., 1]), p[..., 2])
    return ((high - low) * 255 // np.maximum(high, 1)).astype(np.uint8)


def black_level_gain(raw):
    p = np.maximum((raw & 4095).astype(np.int64) - 256, 0)
    return np.minimum((p * 1707 + 512) >> 10, 4095).astype(np.uint16)


def mix_audio(a, b):
    return np.clip((a.astype(int) * 3 + b.astype(int) * 5) // 4, -32768, 32767).astype(np.int16)


def pre_emphasis(x):
    s = x.astype(np.int32)
    return np.clip(s[:, 1:] - ((s[:, :-1] * 31785 + 16384) >> 15), -32768, 32767).astype(np.int16)


def requantize(acc):
    scaled = (acc.astype(np.int64) * 1518500250 + (1 << 37)) >> 38
    return np.clip(scaled - 3, -128, 127).astype(np.int8)


def quantized_multiply(a, b):
    product = (a.astype(int) + 5) * (b.astype(int) - 7)
    return np.clip(((product * 337 + (1 << 14)) >> 15) + 2, -128, 127).astype(np.int8)


def leaky_relu(x):
    wide = x.astype(np.int32)
    return np.where(wide >= 0, wide, (wide * 13 + 64) >> 7).astype(np.int8)


def row_squared_error(a, b):
    d = a.astype(np.int64) - b
    return (d * d).sum(axis=1)


def row_count_bright(img):
    return (img > 200).sum(axis=1)


def normalize(img):
    return (img.astype(np.float32) / np.float32(255) - np.float32(0.45)) / np.float32(0.225)


def _accumulators(rng, h, w):
    return (rng.integers(-40000, 40000, (h, w), np.int32),)


CASES = {
    function.__name__: (function, make_inputs)
    for function, make_inputs in [
        (brightness_contrast, arrays()),
        (threshold, arrays()),
        (frame_difference, arrays(2)),
        (screen_blend, arrays(2)),
        (overlay_blend, arrays(2)),
        (sharpen, arrays(rows=2, columns=2)),
        (scharr_x, arrays(rows=2, columns=2)),
        (box_blur5x5, arrays(rows=4, columns=4)),
        (gaussian273, arrays(rows=4, columns=4)),
        (unsharp_mask, arrays(rows=2, columns=2)),
        (erode5x5, arrays(rows=4, columns=4)),
        (local_binary_pattern, arrays(rows=2, columns=2)),
        (h264_half_pel, arrays(columns=5)),
        (hevc_vertical, arrays(rows=6)),
        (pyramid_down, arrays(rows=1, columns=1, scale=2)),
        (max_pool2x2, arrays(scale=2)),
        (luma_per_mille, arrays(channels=[3])),
        (rgb_to_ycbcr, arrays(channels=[3])),
        (premultiply, arrays(channels=[4])),
        (pack_rgb565, arrays(channels=[3])),
        (saturation, arrays(channels=[3])),
        (black_level_gain, arrays(dtype=np.uint16)),
        (mix_audio, arrays(2, np.int16)),
        (pre_emphasis, arrays(dtype=np.int16, columns=1)),
        (requantize, _accumulators),
        (quantized_multiply, arrays(2, np.int8)),
        (leaky_relu, arrays(dtype=np.int8)),
        (row_squared_error, arrays(2)),
        (row_count_bright, arrays()),
        (normalize, arrays()),
    ]
}

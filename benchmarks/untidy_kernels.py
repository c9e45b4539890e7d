"""Kernels from codecs, cameras, colour, morphology, audio, quantized layers and checksums.

``CASES`` has the same form as in ``kernels.py``.
"""

import numpy as np

from inputs import arrays, with_vector


def h264_quarter_pel(ref):
    p = ref.astype(int)
    half = p[:-5] + p[5:] - 5 * (p[1:-4] + p[4:-1]) + 20 * (p[2:-3] + p[3:-2])
    half = np.clip((half + 16) // 32, 0, 255)
    return ((half + p[2:-3] + 1) // 2).astype("uint8")


def h264_chroma_mc(ref):
    dx, dy = 3, 5
    r = ref.astype(np.int32)
    total = (8 - dx) * (8 - dy) * r[:-1, :-1] + dx * (8 - dy) * r[:-1, 1:]
    total += (8 - dx) * dy * r[1:, :-1] + dx * dy * r[1:, 1:]
    return ((total + 32) >> 6).astype(np.uint8)


def weighted_bipred(a, b):
    return np.clip(((a.astype(int) * 41 + b.astype(int) * 23 + 32) >> 6) + 3, 0, 255).astype("u1")


def deblock_edge(img):
    p1, p0, q0, q1 = (img[k : img.shape[0] - 3 + k].astype(np.int32) for k in range(4))
    delta = np.clip(((q0 - p0) * 4 + (p1 - q1) + 4) >> 3, -5, 5)
    on = (abs(p0 - q0) < 40) & (abs(p1 - p0) < 11) & (abs(q1 - q0) < 11)
    return np.where(on, np.clip(p0 + delta, 0, 255), p0).astype(np.uint8)


def png_paeth(img):
    x = img.astype(int)
    a, b, c = x[1:, :-1], x[:-1, 1:], x[:-1, :-1]
    p = a + b - c
    pa, pb, pc = np.abs(p - a), np.abs(p - b), np.abs(p - c)
    guess = np.where((pa <= pb) & (pa <= pc), a, np.where(pb <= pc, b, c))
    return ((x[1:, 1:] - guess) % 256).astype(np.uint8)


def add_residual(pred, residual):
    return (pred + ((residual.astype(np.int32) + 32) >> 6)).clip(0, 255).astype(np.uint8)


def dead_zone_quantize(coef):
    c = coef.astype(np.int64)
    level = (np.abs(c) * 5243 + 21845) >> 17
    return np.where(c < 0, -level, level).astype(np.int16)


def lifting_53_high(x):
    s = x.astype(np.int32)
    return (s[:, 1:-1:2] - (s[:, :-2:2] + s[:, 2::2]) // 2).astype(np.int16)


def bayer_to_half_rgb(raw):
    v = (raw & 1023).astype(np.int32)
    r, g, b = v[0::2, 0::2], (v[0::2, 1::2] + v[1::2, 0::2] + 1) // 2, v[1::2, 1::2]
    gained = [np.minimum(c * gain >> 10, 255) for c, gain in ((r, 470), (g, 256), (b, 395))]
    return np.stack(gained, -1).astype(np.uint8)


def hot_pixel(raw):
    c = raw[2:-2, 2:-2]
    top = np.maximum(
        np.maximum(raw[:-4, 2:-2], raw[4:, 2:-2]), np.maximum(raw[2:-2, :-4], raw[2:-2, 4:])
    )
    return np.minimum(c, top)


def colour_matrix(rgb):
    m = [[410, -120, -34], [-62, 370, -52], [8, -141, 389]]
    p = rgb.astype(int)
    rows = [(sum(k * p[..., j] for j, k in enumerate(row)) + 128) // 256 for row in m]
    return np.stack(rows, axis=2).clip(0, 255).astype(np.uint8)


def lens_shading(raw, gain):
    lifted = (raw >> 4).astype(np.uint32) * (gain.astype(np.uint32) + 256)
    return np.minimum((lifted + 128) // 256, 4095).astype(np.uint16)


def temporal_denoise(now, before):
    d = now.astype(np.int32) - before
    weight = np.clip(abs(d) * 8 + 64, 0, 256)
    return (before + ((d * weight + 128) >> 8)).astype(np.uint8)


def sepia(img):
    r, g, b = (img[:, :, i].astype(np.int64) for i in range(3))
    out = np.empty(img.shape, np.uint8)
    out[:, :, 0] = np.minimum((393 * r + 769 * g + 189 * b) // 1000, 255)
    out[:, :, 1] = np.minimum((349 * r + 686 * g + 168 * b) // 1000, 255)
    out[:, :, 2] = np.minimum((272 * r + 534 * g + 131 * b) // 1000, 255)
    return out


def chroma_420(rgb):
    p = rgb.astype(np.int32)
    mean = (p[::2, ::2] + p[::2, 1::2] + p[1::2, ::2] + p[1::2, 1::2] + 2) >> 2
    u = (-38 * mean[..., 0] - 74 * mean[..., 1] + 112 * mean[..., 2] + 128) >> 8
    return (u + 128).astype(np.uint8)


def unpack_rgb565(pixels):
    v = pixels.astype(int)
    r, g, b = v >> 11, (v >> 5) & 63, v & 31
    return np.stack([r * 255 // 31, g * 255 // 63, b * 255 // 31], -1).astype(np.uint8)


def source_over(top, bottom):
    t, b = top.astype(np.int32), bottom.astype(np.int32)
    return np.minimum(t + (b * (255 - t[..., 3:]) + 127) // 255, 255).astype(np.uint8)


def chroma_key(rgb):
    p = rgb.astype(np.int32)
    far = (p[..., 0] - 20) ** 2 + (p[..., 1] - 200) ** 2 + (p[..., 2] - 60) ** 2
    return ((far > 6000) * 255).astype(np.uint8)


def morphological_gradient(img):
    h, w = img.shape[0] - 2, img.shape[1] - 2
    high = low = img[1:-1, 1:-1]
    for i, j in ((0, 1), (1, 0), (1, 2), (2, 1)):
        high = np.maximum(high, img[i : i + h, j : j + w])
        low = np.minimum(low, img[i : i + h, j : j + w])
    return high - low


def opening3x3(img):
    def each(pick, x):
        x = pick(pick(x[:-2], x[1:-1]), x[2:])
        return pick(pick(x[:, :-2], x[:, 1:-1]), x[:, 2:])

    return each(np.maximum, each(np.minimum, img))


def game_of_life(board):
    z = (board & 1).astype(int)
    h, w = z.shape[0] - 2, z.shape[1] - 2
    n = sum(z[i : i + h, j : j + w] for i in range(3) for j in range(3)) - z[1:-1, 1:-1]
    return ((n == 3) | ((z[1:-1, 1:-1] == 1) & (n == 2))).astype(np.uint8)


def adaptive_threshold(img):
    p = img.astype(np.int64)
    rows = sum(p[k : len(p) - 6 + k] for k in range(7))
    total = sum(rows[:, k : p.shape[1] - 6 + k] for k in range(7))
    return np.where(p[3:-3, 3:-3] * 49 > total - 5 * 49, 255, 0).astype(np.uint8)


def stereo_to_mono(samples):
    return ((samples[:, 0::2].astype(int) + samples[:, 1::2]) // 2).astype(np.int16)


def soft_clip(samples):
    x = samples.astype(np.int64)
    cube = ((x * x >> 15) * x) >> 15
    return np.clip((3 * x - cube) // 2, -32768, 32767).astype(np.int16)


def half_band_decimate(samples):
    x, n = samples.astype(np.int32), samples.shape[1] - 6
    taps = {0: -1024, 2: 9216, 3: 16384, 4: 9216, 6: -1024}
    total = sum(t * x[:, k : k + n : 2] for k, t in taps.items())
    return np.clip((total + 16384) >> 15, -32768, 32767).astype(np.int16)


def hard_swish(x):
    v = x.astype(np.int32)
    return np.clip((v * np.clip(v + 48, 0, 96) + 48) // 96, -128, 127).astype(np.int8)


def per_channel_scale(x, scale):
    wide = (x.astype(np.int64) + 11) * scale
    return np.clip(((wide + 32) >> 6) - 9, -128, 127).astype(np.int8)


def unpack_int4(packed):
    v = packed.astype(np.int32)
    out = np.empty((v.shape[0], 2 * v.shape[1]), np.int8)
    out[:, 0::2] = ((v & 15) - 8) * 13
    out[:, 1::2] = ((v >> 4) - 8) * 13
    return out


def dense_with_zero_points(weights, x):
    acc = ((weights.astype(np.int32) - 131) * (x.astype(np.int32) - 119)).sum(1, dtype=np.int32)
    return np.clip(acc >> 12, -128, 127).astype(np.int8)


def internet_checksum(packets):
    total = packets.astype(np.uint32).sum(axis=1, dtype=np.uint32)
    total = (total & 0xFFFF) + (total >> 16)
    return (~(total + (total >> 16))).astype(np.uint16)


def hamming_distance(codes, query):
    x = (codes ^ query).astype(np.int32)
    return sum((x >> bit) & 1 for bit in range(8)).sum(axis=1)


def ascii_upper(text):
    return np.where((text >= 97) & (text <= 122), text.astype(int) - 32, text).astype(np.uint8)


def _plane_and(dtype, other):
    return lambda rng, h, w: arrays(dtype=dtype)(rng, h, w) + arrays(dtype=other)(rng, h, w)


def _wide(dtype, columns):
    return lambda rng, h, w: arrays(dtype=dtype)(rng, h, 2 * w + columns)


CASES = {
    function.__name__: (function, make_inputs)
    for function, make_inputs in [
        (h264_quarter_pel, arrays(rows=5)),
        (h264_chroma_mc, arrays(rows=1, columns=1)),
        (weighted_bipred, arrays(2)),
        (deblock_edge, arrays(rows=3)),
        (png_paeth, arrays(rows=1, columns=1)),
        (add_residual, _plane_and(np.uint8, np.int16)),
        (dead_zone_quantize, arrays(dtype=np.int16)),
        (lifting_53_high, _wide(np.int16, 1)),
        (bayer_to_half_rgb, arrays(dtype=np.uint16, scale=2)),
        (hot_pixel, arrays(dtype=np.uint16, rows=4, columns=4)),
        (colour_matrix, arrays(channels=[3])),
        (lens_shading, _plane_and(np.uint16, np.uint8)),
        (temporal_denoise, arrays(2)),
        (sepia, arrays(channels=[3])),
        (chroma_420, arrays(scale=2, channels=[3])),
        (unpack_rgb565, arrays(dtype=np.uint16)),
        (source_over, arrays(2, channels=[4])),
        (chroma_key, arrays(channels=[3])),
        (morphological_gradient, arrays(rows=2, columns=2)),
        (opening3x3, arrays(rows=4, columns=4)),
        (game_of_life, arrays(rows=2, columns=2)),
        (adaptive_threshold, arrays(rows=6, columns=6)),
        (stereo_to_mono, _wide(np.int16, 0)),
        (soft_clip, arrays(dtype=np.int16)),
        (half_band_decimate, _wide(np.int16, 6)),
        (hard_swish, arrays(dtype=np.int8)),
        (per_channel_scale, with_vector(np.int8, np.int8)),
        (unpack_int4, arrays()),
        (dense_with_zero_points, with_vector(np.uint8, np.uint8)),
        (internet_checksum, arrays(dtype=np.uint16)),
        (hamming_distance, with_vector(np.uint8, np.uint8)),
        (ascii_upper, arrays()),
    ]
}

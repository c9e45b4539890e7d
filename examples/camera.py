"""A camera pipeline, from a raw Bayer mosaic to sRGB, in plain NumPy. It needs Pillow.

    python examples/camera.py [PICTURE] [-o camera.png]

It photographs a scene that it draws, or your picture, with a simulated 12-bit sensor. It develops
that with lanefold, checks the bits against NumPy's, and writes the mosaic beside the result.
"""

import argparse

import numpy as np
from PIL import Image

import lanefold

BLACK, WHITE = 256, 4095
# Gains and the colour matrix have 8 fractional bits. Its rows sum to 1, so grey stays grey.
RED_GAIN, BLUE_GAIN = 500, 410
TO_SRGB = ((420, -130, -34), (-56, 384, -72), (6, -134, 384))
TOP = 1023  # The tone curve takes 10 bits.


def encode(light):
    """sRGB's transfer function."""
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


TONE_CURVE = np.rint(255 * encode(np.linspace(0, 1, TOP + 1))).astype(np.uint8)


@lanefold.jit
def balance(raw, red_gain, blue_gain):
    """Takes away the black level, and scales each site of the RGGB pattern to balance white.
    The gains are run-time values: new ones cause no compilation."""
    light = np.clip(raw.astype(np.int32) - BLACK, 0, WHITE - BLACK)
    light[0::2, 0::2] = (light[0::2, 0::2] * red_gain + 128) >> 8
    light[1::2, 1::2] = (light[1::2, 1::2] * blue_gain + 128) >> 8
    return np.clip(light, 0, WHITE - BLACK).astype(np.uint16)


def demosaic(mosaic):
    """Red, green and blue planes. A missing sample is the mean of its nearest neighbours."""
    x = np.pad(mosaic, 1, mode="reflect")  # A reflection keeps the pattern's phase.
    across = (x[1:-1, :-2] + x[1:-1, 2:] + 1) >> 1
    down = (x[:-2, 1:-1] + x[2:, 1:-1] + 1) >> 1
    cross = (across + down + 1) >> 1
    corners = (x[:-2, :-2] + x[:-2, 2:] + x[2:, :-2] + x[2:, 2:] + 2) >> 2

    def weave(*at_sites):
        plane = np.empty_like(mosaic)
        for (row, column), values in zip(np.ndindex(2, 2), at_sites, strict=True):
            plane[row::2, column::2] = values[row::2, column::2]
        return plane

    red = weave(mosaic, across, down, corners)
    green = weave(cross, mosaic, mosaic, cross)
    blue = weave(corners, down, across, mosaic)
    return red, green, blue


@lanefold.jit
def colour(mosaic):
    """Planes of sRGB: the demosaic, the colour matrix and the tone curve, in one pass."""
    red, green, blue = demosaic(mosaic.astype(np.int32))
    linear = np.stack([(r * red + g * green + b * blue + 128) >> 8 for r, g, b in TO_SRGB])
    return TONE_CURVE[np.clip(linear * TOP // (WHITE - BLACK), 0, TOP)]


def sharpen_plane(plane):
    """Adds half of what a 3x3 blur would take away."""
    x = np.pad(plane, 1, mode="edge").astype(np.int32)
    rows = x[:-2] + 2 * x[1:-1] + x[2:]
    blurred = rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]
    return lanefold.saturate((48 * x[1:-1, 1:-1] - blurred + 16) >> 5, np.uint8)


@lanefold.jit
def sharpen(red, green, blue):
    return np.dstack([sharpen_plane(plane) for plane in (red, green, blue)])


def checked(kernel, *arguments):
    """The compiled result, once it has been compared with that of the undecorated function."""
    result = kernel(*arguments)
    np.testing.assert_array_equal(result, kernel.__wrapped__(*arguments), strict=True)
    return result


def draw_scene(height=480, width=640):
    """Linear light: glossy balls on a chequered floor, under a blue sky."""
    y, x = np.mgrid[:height, :width]
    rays = np.dstack([x - width / 2, 0.36 * height - y - 0.5, np.full(x.shape, float(width))])
    rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    sun = np.array([-2, 2, -1]) / 3
    balls = [((-1.35, -0.4, 4.6), (0.75, 0.04, 0.03)), ((0.05, -0.4, 5.4), (0.05, 0.5, 0.08))]
    balls += [((1.25, -0.4, 4.2), (0.85, 0.55, 0.02))]

    def distance(origins, directions, centre):
        offset = centre - origins
        along = (offset * directions).sum(-1)
        inside = along**2 - (offset**2).sum(-1) + 0.6**2
        return np.where((inside > 0) & (along > 0), along - np.sqrt(np.abs(inside)), np.inf)

    up = rays[..., 1:2]
    sky = np.array([0.62, 0.72, 0.85]) - np.maximum(up, 0) * np.array([1.9, 1.6, 0.4])
    floor = rays / np.abs(up)
    tiles = 0.12 + 0.55 * (np.floor(1.5 * floor[..., ::2]).sum(-1, keepdims=True) % 2)
    for centre, _ in balls:
        tiles[np.isfinite(distance(floor, sun, np.array(centre)))] *= 0.3
    clear = np.exp(-((floor[..., 2:] / 14) ** 2))
    scene = np.where(up < 0, clear * tiles + (1 - clear) * sky, sky)

    nearest = np.full(x.shape, np.inf)
    for centre, colour in balls:
        depth = distance(0, rays, np.array(centre))
        hit, nearest = depth < nearest, np.minimum(depth, nearest)
        normals = (rays[hit] * depth[hit, None] - centre) / 0.6
        lit = normals @ sun
        gloss = np.maximum((rays[hit] * (sun - 2 * lit[:, None] * normals)).sum(-1), 0) ** 40
        scene[hit] = np.outer(0.15 + np.maximum(lit, 0), colour) + 0.7 * gloss[:, None]
    return np.clip(scene, 0, 1)


def read_scene(path):
    with Image.open(path) as picture:
        codes = np.asarray(picture.convert("RGB")) / 255
    return np.where(codes <= 0.04045, codes / 12.92, ((codes + 0.055) / 1.055) ** 2.4)


def photograph(scene):
    """What the sensor reads: one colour at each site, with a colour cast, noise and an offset."""
    for _ in range(2):  # A camera blurs a little, or sharp edges would get coloured fringes.
        scene = np.pad(scene, [(1, 1), (0, 0), (0, 0)], mode="edge")
        scene = ((scene[:-2] + 2 * scene[1:-1] + scene[2:]) / 4).swapaxes(0, 1)
    colours = scene @ np.linalg.inv(np.array(TO_SRGB) / 256).T
    colours *= (256 / RED_GAIN, 1, 256 / BLUE_GAIN)
    y, x = np.indices(scene.shape[:2])
    light = colours[y, x, y % 2 + x % 2] * (WHITE - BLACK)
    noise = np.random.default_rng(0).normal(0, 3, light.shape)
    return np.clip(np.rint(light + noise) + BLACK, 0, WHITE).astype(np.uint16)


def main():
    parser = argparse.ArgumentParser(description="Develops a simulated raw photograph.")
    parser.add_argument("picture", nargs="?", help="by default, a drawn scene")
    parser.add_argument("-o", "--output", default="camera.png")
    options = parser.parse_args()

    raw = photograph(read_scene(options.picture) if options.picture else draw_scene())
    planes = checked(colour, checked(balance, raw, RED_GAIN, BLUE_GAIN))
    picture = checked(sharpen, *planes)

    mosaic = np.dstack([(raw >> 4).astype(np.uint8)] * 3)
    Image.fromarray(np.hstack([mosaic, picture])).save(options.output)
    print(f"{options.output}: {raw.shape[1]}x{raw.shape[0]} pixels, with NumPy's bits")


if __name__ == "__main__":
    main()

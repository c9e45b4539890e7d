"""Times awkward shapes, layouts and programs, each against the plain case of the same work.

"slowdown" is the time for each element, over that of the plain case. All is on one thread.
"""

import argparse
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import lanefold
from inputs import full_range
from interfaces import least
from kernels import alpha_blend, conv3x3, gaussian3x3, row_sad
from results import cell, print_table, require_same_bits
from run import aligned, keep_freed_memory

HEIGHT, WIDTH = 256, 1280
RNG = np.random.default_rng(1)


class Call(NamedTuple):
    """It does so much `work`; by default, as much as its first argument has elements."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    work: float = 0


def image(*shape: int, dtype: type = np.uint8) -> np.ndarray:
    return aligned(full_range(RNG, dtype, shape))


def blur_batch(images):
    p = images.astype(np.int32)
    r = p[..., :-2] + 2 * p[..., 1:-1] + p[..., 2:]
    return ((r[:, :-2] + 2 * r[:, 1:-1] + r[:, 2:] + 8) >> 4).astype(np.uint8)


def gain(img, factor, offset):
    return np.clip((img.astype(np.int32) * factor + offset) >> 8, 0, 255).astype(np.uint8)


def channel_gains(img, factors):
    return np.minimum(img.astype(np.int32) * factors >> 7, 255).astype(np.uint8)


def blurs(count):
    def pipeline(img):
        for _ in range(count):
            img = gaussian3x3(img)
        return img

    return pipeline


def padded_blurs(img):
    for _ in range(5):
        img = gaussian3x3(np.pad(img, 1, mode="edge"))
    return img


def product(a, b):
    return a.astype(np.int32) @ b.astype(np.int32)


def cases() -> Iterator[tuple[str, Call, Call]]:
    """A name, the awkward call and the plain one."""
    plane = image(HEIGHT, WIDTH)
    views: dict[str, Callable[[], np.ndarray]] = {
        **{f"width {w}": lambda w=w: image(HEIGHT * WIDTH // w, w) for w in (3, 17, 65)},
        **{f"{w} of 80 columns": lambda w=w: image(4096, 80)[:, :w] for w in (3, 17, 65)},
        "cropped": lambda: image(HEIGHT + 9, WIDTH + 21)[3:-6, 5:-16],
        "transposed": lambda: image(WIDTH, HEIGHT).T,
        "upside down": lambda: image(HEIGHT, WIDTH)[::-1],
        "mirrored": lambda: image(HEIGHT, WIDTH)[:, ::-1],
        "every second column": lambda: image(HEIGHT, 2 * WIDTH)[:, ::2],
        "one channel of 3": lambda: image(HEIGHT, WIDTH, 3)[..., 1],
    }
    for function, count in ((alpha_blend, 3), (gaussian3x3, 1), (row_sad, 2)):
        plain = Call(function, tuple(image(HEIGHT, WIDTH) for _ in range(count)))
        for name, view in views.items():
            yield (
                f"{function.__name__}: {name}",
                Call(function, tuple(view() for _ in range(count))),
                plain,
            )
    blend, blurred = (
        Call(alpha_blend, (plane, plane.copy(), plane.copy())),
        Call(gaussian3x3, (plane,)),
    )
    yield (
        "alpha_blend: one transposed",
        Call(alpha_blend, (plane, views["transposed"](), plane)),
        blend,
    )
    for channels in (3, 4):
        colour = image(HEIGHT, WIDTH // channels, channels)
        alpha = image(*colour.shape[:2], 1)
        yield f"gaussian3x3: HxWx{channels}", Call(gaussian3x3, (colour,)), blurred
        yield (
            f"alpha_blend: HxWx{channels}",
            Call(alpha_blend, (colour, colour.copy(), alpha)),
            blend,
        )
        yield (
            f"a gain for each of {channels} channels",
            Call(channel_gains, (colour, image(channels))),
            Call(channel_gains, (plane, image(1))),
        )
    yield "gaussian3x3: BGR view", Call(gaussian3x3, (image(HEIGHT, 426, 3)[..., ::-1],)), blurred
    yield "gaussian3x3: RGB of RGBA", Call(gaussian3x3, (image(HEIGHT, 426, 4)[..., :3],)), blurred
    tensor = image(13, 512, 7, 7)
    yield "alpha_blend: NxCx7x7", Call(alpha_blend, (tensor, tensor.copy(), tensor.copy())), blend
    table = image(8, 8)
    yield (
        "a table for each 8x8 block",
        Call(lambda x: x * table, (image(5120, 8, 8),)),
        Call(lambda x: x * 3, (plane,)),
    )
    for batch in ((4, 64, WIDTH), (320, 32, 32)):
        yield f"gaussian3x3: batch {batch}", Call(blur_batch, (image(*batch),)), blurred

    along_rows = Call(lambda x: x.sum(axis=1), (plane,))
    for name, reduce in {
        "sum down columns": lambda x: x.sum(axis=0),
        "sum of all": lambda x: x.sum(),
        "max along rows": lambda x: x.max(axis=1),
        "max down columns": lambda x: x.max(axis=0),
        "max of all": lambda x: x.max(),
    }.items():
        yield name, Call(reduce, (plane,)), along_rows
    yield (
        "sum of each channel",
        Call(lambda x: x.sum(axis=(0, 1)), (image(HEIGHT, 426, 3),)),
        along_rows,
    )
    yield "sum over a batch", Call(lambda x: x.sum(axis=0), (image(20, 128, 128),)), along_rows

    matvec = Call(product, (image(HEIGHT, WIDTH, dtype=np.int8), image(WIDTH)))
    for dtype in (np.int8, np.int16):
        a, b = (
            image(128, 256, dtype=np.uint8 if dtype is np.int8 else dtype),
            image(256, 192, dtype=dtype),
        )
        yield f"a @ b, {dtype.__name__}", Call(product, (a, b), a.size * 192), matvec
        rows = np.ascontiguousarray(b.T)
        yield (
            f"a @ b.T, {dtype.__name__}",
            Call(lambda a, b: product(a, b.T), (a, rows), a.size * 192),
            matvec,
        )

    fixed = Call(lambda img: gain(img, 300, 128), (plane,))
    yield "run-time ints", Call(gain, (plane, 300, 128)), fixed
    yield "run-time int16s", Call(gain, (plane, np.int16(300), np.int16(128))), fixed
    weights = RNG.integers(-24, 40, (3, 3))
    for dtype in (np.int8, np.int64):
        known = Call(lambda img: conv3x3(img, weights), (plane,))
        yield (
            f"run-time weights, {dtype.__name__}",
            Call(conv3x3, (plane, weights.astype(dtype))),
            known,
        )

    for count in (2, 5, 8):
        yield f"{count} blurs, for each", Call(blurs(count), (plane,), count * plane.size), blurred
    yield "5 padded blurs, for each", Call(padded_blurs, (plane,), 5 * plane.size), blurred
    large = image(4320, 7680)
    for name, function in (("5 blurs", blurs(5)), ("5 padded blurs", padded_blurs)):
        yield f"8K: {name}", Call(function, (large,)), Call(function, (plane,))


def timed(call: Call) -> tuple[Callable[[], object], Callable[[], object]]:
    """Ours, with its result allocated by the call as a user's would be, and NumPy's."""
    fast = lanefold.jit(call.function, threads=1)
    require_same_bits(np.asarray(fast(*call.args)), np.asarray(call.function(*call.args)))
    return lambda: fast(*call.args), lambda: call.function(*call.args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="TEXT", default="", help="just the cases with this text")
    only = parser.parse_args().only
    keep_freed_memory()
    table = [["case", "us", "slowdown", "vs numpy", ""]]
    for name, awkward, plain in cases():
        if only in name:
            (ours, numpy), (usual, _) = timed(awkward), timed(plain)
            times, (slowest,) = least([ours, usual], 3, rounds=15), least([numpy], 1, rounds=2)
            each = [
                t / (c.work or c.args[0].size) for t, c in zip(times, (awkward, plain), strict=True)
            ]
            ratios = cell(each[0] / each[1], "x"), cell(slowest / times[0], "x")
            table.append([name, cell(1e6 * times[0]), *ratios, ""])
    print_table(table)


if __name__ == "__main__":
    main()

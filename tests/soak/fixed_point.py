"""Random kernels in the idioms of image code: taps, rounding shifts, means, clamps and tables."""

import numpy as np

from tests.test_random_kernels import random_layout

SAMPLES = ["uint8"] * 5 + ["int8", "int8", "int16", "int16", "uint16", "int32", "uint32"]
WORKING = ["int32", "int32", "int64", "uint32", "int16", "uint16"]
OUTPUTS = ["uint8"] * 3 + ["int8", "int16", "uint16", "int32"]
REACHES = [(0, 0), (0, 0), (0, 2), (2, 2), (4, 0), (0, 7), (1, 1), (2, 4)]
CLAMPS = [(0, 255), (16, 235), (0, 65535), *((-(2**n), 2**n - 1) for n in (7, 15, 31))]

# Each use of a field is drawn anew, but for `{s}` and `{half}`, which agree.
LEAVES = ["{tap}", "{tap}", "{tap} * {weight}", "{taps}"]
FORMS = [
    *["{e} + {e}", "{e} - {e}", "{tap} * {tap}", "{e} * {weight}", "{e} * n"],
    *["({tap} * {tap} + {half}) >> {s}", "({e} * {e}) >> {s}", "({e} + {half}) >> {s}"],
    *["{e} >> {s}", "{e} << ({s} % 8)", "{e} >> (n & 7)", "{e} << ({tap} & 7)"],
    *["({e} + {e}) >> 1", "({e} + {e} + 1) >> 1", "({e} - {e}) >> 1", "abs({e} - {e})"],
    *["np.clip({e}, {clamp})", "np.minimum({e}, {e})", "np.maximum({e}, {e})"],
    "({e} + abs({weight})) // {divisor}",
    "({e} + ((1 << (n & 7)) >> 1)) >> (n & 7)",
    "np.where({e} > {e}, {e}, {e})",
    "TABLE[{e} & {mask}].astype(a.dtype)",
]
SOURCE = """
import numpy as np
TABLE = (np.arange(256) ** 3 // 7).astype("{table}")
def kernel(x, y, n):
    a, b = x.astype("{working}"), y.astype("{working}")
    return {result}
"""


class _Fields(dict):
    """For `format_map`: a field that is a function is called at each use."""

    def __getitem__(self, name):
        field = super().__getitem__(name)
        return field() if callable(field) else field


class FixedPointKernel:
    """`source` defines `kernel` on two images of `dtypes`, whose last axes are `channels`."""

    def __init__(self, rng):
        self.rng, self.working = rng, np.iinfo(rng.choice(WORKING))
        self.dtypes = rng.choices(SAMPLES, k=2) if rng.random() < 0.4 else [rng.choice(SAMPLES)] * 2
        self.channels = rng.choice([(), (), (), (2,), (3,), (4,)])
        self.reach = rng.choice(REACHES)
        self.step = 1 if self.channels else rng.choice([1, 1, 1, 2, 2, 3, 4])
        self.source = SOURCE.format(
            table=rng.choice(["uint8", "uint8", "int16"]),
            working=self.working.dtype,
            result=self.result(),
        )

    def tap(self, image=None):
        starts = [(self.rng.randint(0, reach), reach) for reach in self.reach]
        index = [f"{start}:{start - reach or ''}" for start, reach in starts]
        index[1] += f":{self.step}"
        index += [str(self.rng.randrange(count)) for count in self.channels]
        return f"{image or self.rng.choice('aab')}[{', '.join(index)}]"

    def taps(self):
        image, count = self.rng.choice(["a", None]), self.rng.randint(2, 9)
        return " + ".join(f"{self.tap(image)} * {self.weight()}" for _ in range(count))

    def weight(self):
        rng = self.rng
        size = rng.choice([1, 1, 2, 3, 4, 6, *map(rng.getrandbits, (7, 8, rng.randrange(1, 15)))])
        return -size if self.working.min and rng.random() < 0.3 else size

    def bounds(self, low, high):
        return f"{max(low, self.working.min)}, {min(high, self.working.max)}"

    def expression(self, depth):
        rng, is_long = self.rng, self.working.bits == 64
        shifts = [1, 2, 4, 7, 8, 8, 14, 15, 15, rng.randrange(1, 16)]
        shift = rng.choice(shifts + [16, 31, rng.randrange(16, 32)] * is_long)
        fields = _Fields(
            e=lambda: self.expression(rng.randrange(depth)),
            tap=self.tap,
            taps=self.taps,
            weight=self.weight,
            s=shift,
            half=1 << shift - 1,
            clamp=self.bounds(*rng.choice(CLAMPS)),
            divisor=rng.choice([3, 9, 25, 255, 1000]),
            mask=rng.choice([15, 31, 63, 127, 255]),
        )
        return f"({rng.choice(FORMS if depth else LEAVES).format_map(fields)})"

    def plane(self, output):
        value = self.expression(self.rng.randint(0, 3))
        if self.rng.random() < 0.6:
            value = f"np.clip({value}, {self.bounds(output.min, output.max)})"
        return f"{value}.astype('{output.dtype}')"

    def result(self):
        rng = self.rng
        output, roll = np.iinfo(rng.choice(OUTPUTS)), rng.random()
        if roll < 0.55:
            return self.plane(output)
        if roll < 0.75:
            planes = [self.plane(output) for _ in range(rng.randint(2, 4))]
            return f"np.stack([{', '.join(planes)}], axis=-1)"
        method, axis = rng.choice(["sum", "sum", "max", "min"]), rng.choice([None, 1, 1, 0])
        ending = rng.choice(["", ".astype('int32')"])
        return f"{self.expression(rng.randint(0, 2))}.{method}(axis={axis}){ending}"


def _image(rng, shape, dtype):
    """Up to nearly all of it is extreme, so that a sum of many taps reaches its bound."""
    image, limits = random_layout(rng, shape, dtype), np.iinfo(dtype)
    values = np.random.default_rng(rng.getrandbits(32))
    edges = values.choice(np.array([limits.min, limits.max, limits.max, 0, 1], dtype), shape)
    usual = values.integers(limits.min, limits.max, shape, dtype, True)
    image[...] = np.where(values.random(shape) < rng.choice([0.1, 0.5, 0.95]), edges, usual)
    return image


def fixed_point_calls(rng):
    kernel, scope = FixedPointKernel(rng), {"__name__": __name__}
    print(kernel.source)
    exec(kernel.source, scope)
    for height, widths in (24, (200, 300)), (19, (64, 140)), (11, (12, 64)):
        shape = height, rng.randrange(*widths), *kernel.channels
        images = [_image(rng, shape, dtype) for dtype in kernel.dtypes]
        print([(each.dtype, each.shape, each.strides) for each in images])
        yield scope["kernel"], [*images, rng.randrange(128)]

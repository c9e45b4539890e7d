"""Makers of random arguments, for a result of a given height and width."""

import numpy as np


def full_range(rng, dtype, shape):
    info = np.iinfo(dtype)
    return rng.integers(info.min, info.max, shape, dtype, True)


def arrays(count=1, dtype=np.uint8, rows=0, columns=0, scale=1, channels=()):
    def make(rng, h, w):
        shape = scale * h + rows, scale * w + columns, *channels
        return tuple(full_range(rng, dtype, shape) for _ in range(count))

    return make


def with_vector(matrix, vector):
    return lambda rng, h, w: (full_range(rng, matrix, (h, w)), full_range(rng, vector, w))

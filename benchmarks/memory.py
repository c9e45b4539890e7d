"""Lays a kernel's arrays out in one block of guest memory, and checks the block afterwards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from program import as_matrix
from results import require_same_bits

ALIGNMENT = 128
GAP = 8 * ALIGNMENT  # Around each array, since Halide reads whole vectors past the ends.
FILLER = 0xA5


def round_up(size: int) -> int:
    return size + -size % ALIGNMENT


class Placed(NamedTuple):
    """An array in the block. ``strides`` are in bytes; ``row_stride`` is in elements, between
    the rows of the matrix that the peers see."""

    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    row_stride: int

    def view(self, block: bytearray) -> np.ndarray:
        return np.ndarray(self.shape, self.dtype, block, self.offset, self.strides)


class Memory:
    """``before`` has the inputs and a wholly wrong output; ``after`` is what a call must leave."""

    def __init__(self, inputs: Sequence[np.ndarray], expected: np.ndarray, packed: bool) -> None:
        self.alignment = 1 if packed else ALIGNMENT  # Of every row.
        self.arrays: list[Placed] = []
        end = GAP
        for array in [*inputs, expected]:
            rows, columns = as_matrix(array.shape)
            row_bytes = columns * array.itemsize if packed else round_up(columns * array.itemsize)
            strides = np.empty(array.shape, array.dtype).strides
            if rows > 1:
                strides = (row_bytes, *strides[1:])
            row_stride = row_bytes // array.itemsize
            self.arrays.append(Placed(end, array.dtype, array.shape, strides, row_stride))
            end += round_up(rows * row_bytes) + GAP
        *self.inputs, self.output = self.arrays

        self.after = bytearray([FILLER]) * end
        for placed, array in zip(self.arrays, [*inputs, expected], strict=True):
            placed.view(self.after)[...] = array
        self.before = self.after.copy()
        bits = self.output.view(self.before).view(f"u{expected.itemsize}")
        np.invert(bits, out=bits)

    def check(self, block: bytearray) -> None:
        require_same_bits(self.output.view(block), self.output.view(self.after))
        if block != self.after:
            raise ValueError("writes outside its result")

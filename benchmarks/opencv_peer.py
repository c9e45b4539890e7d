"""OpenCV's routine for each kernel of ``kernels.py`` that it has.

It rounds in its own way, so it need only come within 1 of NumPy. It also computes a border, which
is cut off as a view.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

cv2.setNumThreads(1)

BINOMIAL7 = np.array([1, 6, 15, 20, 15, 6, 1], np.float32) / 64
SQUARE = np.ones((3, 3), np.uint8)


def _sobel(img, out):
    across, down = (cv2.convertScaleAbs(each) for each in cv2.spatialGradient(img))
    return cv2.add(across, down, out)


def _resized(factor, how):
    return lambda img, out: cv2.resize(img, None, out, factor, factor, how)


# The routine, which takes the arguments and a result to reuse, and the width of its border.
ROUTINES = {
    "sobel3x3": (_sobel, 1),
    "gaussian3x3": (lambda img, out: cv2.GaussianBlur(img, (3, 3), 0, out), 1),
    "gaussian5x5": (lambda img, out: cv2.GaussianBlur(img, (5, 5), 0, out), 2),
    "gaussian7x7": (lambda img, out: cv2.sepFilter2D(img, -1, BINOMIAL7, BINOMIAL7, out), 3),
    "box_blur3x3": (lambda img, out: cv2.blur(img, (3, 3), out), 1),
    "conv3x3": (lambda img, weights, out: cv2.filter2D(img, -1, weights / 64, out), 1),
    "dilate3x3": (lambda img, out: cv2.dilate(img, SQUARE, out), 1),
    "median3x3": (lambda img, out: cv2.medianBlur(img, 3, out), 1),
    "avg_pool2x2": (_resized(0.5, cv2.INTER_AREA), 0),
    "upsample2x": (_resized(2, cv2.INTER_LINEAR), 1),
    "rgb_to_gray": (lambda rgb, out: cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY, out), 0),
    "gamma_lut": (lambda img, table, out: cv2.LUT(img, table, out), 0),
}


def call(
    name: str, args: Sequence[np.ndarray], expected: np.ndarray
) -> Callable[[], object] | None:
    if name not in ROUTINES:
        return None
    routine, border = ROUTINES[name]
    out = routine(*args, None)
    inner = out[border : out.shape[0] - border, border : out.shape[1] - border]
    if (worst := np.abs(inner.astype(int) - expected).max()) > 1:
        raise ValueError(f"differs from NumPy by {worst}")
    return lambda: routine(*args, out)

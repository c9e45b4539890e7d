"""`mypy` checks this file and nothing runs it. Each ignored error must really be one."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import lanefold

Image = NDArray[np.uint8]


@lanefold.jit
def brighten(x: Image, amount: int = 1) -> Image:
    return lanefold.saturating_add(x, amount)


class Filter:
    @lanefold.jit(threads=1)
    def apply(self, x: Image) -> Image:
        return x

    @staticmethod
    @lanefold.jit
    def static(x: Image) -> Image:
        return x

    @classmethod
    @lanefold.jit
    def of_class(cls, x: Image) -> Image:
        return x


def calls(x: Image) -> None:
    assert_type(brighten(x, amount=3), Image)
    assert_type(brighten(x, 3, out=x), Image)
    assert_type(brighten.__wrapped__(x), Image)
    assert_type(Filter().apply(x), Image)
    assert_type(Filter().apply(x, out=x), Image)
    assert_type(Filter.static(x), Image)
    assert_type(Filter().static(x), Image)
    assert_type(Filter.of_class(x), Image)
    assert_type(Filter().of_class(x), Image)
    brighten(x, "3")  # type: ignore[call-overload]
    brighten(x, amont=3)  # type: ignore[call-overload]
    Filter().apply(x, x)  # type: ignore[call-overload]

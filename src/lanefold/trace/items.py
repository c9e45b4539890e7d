"""What stands in for `int(x)`, `float(x)` or `x.item()`, where `x` is an element of an array."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partialmethod
from typing import Any

import numpy as np

from lanefold.trace.arrays import Array, Operand, implements
from lanefold.trace.elements import COMPARISONS
from lanefold.trace.numbers import Integer, Real
from lanefold.trace.operands import FLOAT64, INT64, as_array, check, is_weak

_LARGEST = 1 << 53  # A float64 holds every integer up to this.


class Item(Operand):
    """A Python number that only arithmetic may use. An int's magnitude is at most `bound`."""

    def __init__(self, scalar: Any, bound: int = 0) -> None:
        self.scalar, self.bound = scalar, bound

    @staticmethod
    def of(array: Array, kind: type) -> Item | None:
        """None where Python's conversion may raise, or may not fit."""
        if kind is float:
            return Item(array.astype(FLOAT64))
        if kind is not int or array.dtype.kind == "f" or array.dtype == np.uint64:
            return None
        return Item(array.astype(INT64), 1 << 8 * array.itemsize)

    def reveal(self) -> None:
        return None

    def real_type(self) -> type:
        return int if self.bound else float

    def __eq__(self, other: object) -> Any:
        return NotImplemented if isinstance(other, Array | np.generic) else self.forced()

    __hash__ = Operand.__hash__

    def __neg__(self) -> Any:
        return self._operate(np.multiply, False, -1)

    def _operate(self, ufunc: np.ufunc, reflected: bool, other: Any) -> Any:
        if type(other) in (int, Integer):
            other = Item(as_array(other, INT64), abs(int(other)) + 1)
        elif type(other) in (float, Real):
            other = Item(as_array(other))
        elif not isinstance(other, Item):
            return NotImplemented
        a, b = (other, self) if reflected else (self, other)
        bound = a.bound * b.bound if ufunc is np.multiply else a.bound + b.bound
        if bound > _LARGEST:
            self.forced()
        if ufunc in (np.divide, np.floor_divide):
            check(b.scalar == 0, "a Python number is divided by zero")
        result = ufunc(a.scalar, b.scalar)
        return Item(result, bound if result.dtype == INT64 else 0)


for _name, _ufunc in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
}.items():
    setattr(Item, f"__{_name}__", partialmethod(Item._operate, _ufunc, False))
    setattr(Item, f"__r{_name}__", partialmethod(Item._operate, _ufunc, True))


@implements(".item")
def _item(a: Array) -> Any:
    item = None if a.ndim or a.can_be_revealed else Item.of(a[()], type(a.dtype.type().item()))
    return NotImplemented if item is None else item


def without_items(ufunc: np.ufunc, inputs: Sequence[Any]) -> Sequence[Any]:
    """An item beside an array takes the dtype that NumPy gives a Python number there."""
    items = [each for each in inputs if isinstance(each, Item)]
    if not items:
        return inputs
    (item, *_), others = items, [each for each in inputs if not isinstance(each, Item)]
    if len(others) != 1 or is_weak(others[0]) or ufunc is np.power:
        item.forced()
    side, other = int(inputs[1] is item), as_array(others[0]).dtype
    given = (other, item.real_type()) if side else (item.real_type(), other)
    dtype, scalar = ufunc.resolve_dtypes((*given, None))[side], item.scalar
    if dtype.kind == "f":
        scalar = scalar.astype(FLOAT64).astype(dtype)
    elif dtype.kind != "b" and ufunc.__name__ not in COMPARISONS:
        info = np.iinfo(dtype)
        check((scalar < info.min) | (scalar > info.max), f"an int is out of bounds for {dtype}")
        scalar = scalar.astype(dtype)
    return [scalar if each is item else each for each in inputs]

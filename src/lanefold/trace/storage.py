"""The mutable memory that an array shares with its views."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lanefold.trace.boxes import Span
from lanefold.trace.context import refuse, refuse_to_write, sizes
from lanefold.trace.fields import DType, Field, Known, Overwrite, view
from lanefold.trace.sizes import ONE, ZERO, Shape, Size
from lanefold.trace.windows import Ray, Window, same_shape


class Owner(NamedTuple):
    name: str
    is_argument: bool

    def __str__(self) -> str:
        return f"the {'argument' if self.is_argument else 'captured array'} `{self.name}`"


class Storage:
    """Its contents are `known` while NumPy itself computes them, and a field from then on.

    `owner` describes the caller's array that this is. `contiguous` is set where NumPy's memory is
    surely in C order. NumPy might share memory among a `family`, in a way that we do not follow.
    """

    def __init__(
        self,
        contents: Field | NDArray[Any],
        owner: Owner | None = None,
        *,
        contiguous: bool = False,
    ) -> None:
        self.dtype: DType = contents.dtype
        self.owner, self.contiguous = owner, contiguous or len(contents.shape) < 2
        self.shape: Shape = tuple([Size(n) if isinstance(n, int) else n for n in contents.shape])
        self.family = [self]
        self.stacked = False  # Whether it is a few whole arrays, one after another.
        # The values and the written elements of a small empty array that constants are filling.
        self.draft: tuple[NDArray[Any], NDArray[np.bool]] | None = None
        self._contents = contents
        self._in_doubt = False

    @property
    def known(self) -> NDArray[Any] | None:
        return None if self._in_doubt or isinstance(self._contents, Field) else self._contents

    def join(self, relative: Storage) -> None:
        self.owner, self.family = relative.owner, relative.family
        self.family.append(self)

    def read(self) -> Field:
        if self._in_doubt:
            refuse(
                "this array may or may not share memory with one that has been written since",
                "Call .copy() on the result of reshape, ravel or view before writing to either.",
            )
        return self._contents if isinstance(self._contents, Field) else Known(self._contents)

    def check_writable(self) -> None:
        if self.owner:
            refuse_to_write(str(self.owner), self.owner.name if self.owner.is_argument else None)

    def replace(self, contents: Field | NDArray[Any]) -> None:
        for relative in self.family:
            relative._in_doubt = relative is not self
        self._contents, self.draft = contents, None

    def write(self, window: Window, value: Field) -> None:
        """`value` has the shape of the window, in which each axis moves along at most one ray."""
        self.check_writable()
        spans, rays = {}, [Ray(ZERO)] * len(window.shape)
        for axis, (start, steps) in enumerate(window.rays):
            span = Span(start, 1, ONE)
            for own, step in steps:
                last = window.shape[own] - 1
                span = Span(start if step > 0 else start + last * step, abs(step), last + 1)
                rays[own] = Ray.along(axis) if step > 0 else Ray(last, ((axis, -1),))
            spans[axis] = span
        moving = {own for ray in window.rays for own, _ in ray.steps}
        if not all(sizes().force(n) for own, n in enumerate(window.shape) if own not in moving):
            return
        value = view(value, Window(tuple([span.length for span in spans.values()]), tuple(rays)))
        partial = {
            axis: span
            for axis, span in spans.items()
            if span.step > 1 or not same_shape((span.length,), (self.shape[axis],))
        }
        self.replace(Overwrite(self.read(), partial, value) if partial else value)


class Derived(Storage):
    """What NumPy surely makes as a view: a window onto `base` in another shape or dtype.

    `there` makes its contents from those of the window, and `back` is the inverse.
    """

    def __init__(
        self,
        base: Storage,
        window: Window,
        there: Callable[[Field], Field],
        back: Callable[[Field], Field],
    ) -> None:
        self._base, self._window, self._there, self._back = base, window, there, back
        self._seen = base.read()
        contiguous = base.contiguous and window.is_whole(base.shape)
        super().__init__(there(view(self._seen, window)), base.owner)
        self.family, self.contiguous = base.family, contiguous

    def read(self) -> Field:
        if (now := self._base.read()) is not self._seen:
            self._seen, self._contents = now, self._there(view(now, self._window))
        return super().read()

    def replace(self, contents: Any) -> None:
        self._base.write(self._window, self._back(contents))
        self._seen, self._contents = self._base.read(), contents

"""Affine maps between index spaces: slices, transpositions and broadcasts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from lanefold.trace.context import sizes
from lanefold.trace.sizes import ONE, ZERO, Index, Shape, Size


class Ray(NamedTuple):
    """An index along one axis of a source: `start + sum(step * index[axis])` over `steps`."""

    start: Size
    steps: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def along(axis: int) -> Ray:
        return Ray(ZERO, ((axis, 1),))

    def at(self, index: Index) -> Size:
        position = self.start
        for axis, step in self.steps:
            position += index[axis] * step
        return position


class Window(NamedTuple):
    """An array of `shape` whose elements are a source's, with a ray for each source axis."""

    shape: Shape
    rays: tuple[Ray, ...]

    @staticmethod
    def whole(shape: Shape) -> Window:
        return Window(shape, tuple(map(Ray.along, range(len(shape)))))

    def at(self, index: Index) -> Index:
        return tuple([ray.at(index) for ray in self.rays])

    def then(self, outer: Window) -> Window:
        """The window `outer` onto this one."""
        starts = tuple([ray.start for ray in outer.rays])
        rays = []
        for ray in self.rays:
            steps = [(a, step * s) for axis, step in ray.steps for a, s in outer.rays[axis].steps]
            rays.append(Ray(ray.at(starts), tuple(steps)))
        return Window(outer.shape, tuple(rays))

    def is_whole(self, source: Shape) -> bool:
        return self.rays == Window.whole(source).rays and same_shape(self.shape, source)


def same_shape(left: Shape, right: Shape) -> bool:
    """Whether they are equal without a further guard."""
    return left == right or resolved(left) == resolved(right)


def resolved(shape: Shape) -> Shape:
    return tuple(map(sizes().resolve, shape))


def _is_one(extent: Size) -> bool:
    return sizes().example(extent) == 1 and sizes().equal(extent, ONE)


def common_shape(shapes: Iterable[Shape]) -> Shape:
    """The shape to which all broadcast."""
    result: Shape = ()
    for shape in map(resolved, shapes):
        padding = len(shape) - len(result)
        merged = []
        for a, b in zip((ONE,) * padding + result, (ONE,) * -padding + shape, strict=True):
            if ONE in (a, b) or sizes().example(a - b):
                if not (b == ONE or _is_one(a) or _is_one(b)):
                    raise ValueError("operands could not be broadcast together")
                merged.append(a if b == ONE or sizes().example(a) != 1 else b)
            else:
                sizes().equal(a, b)
                merged.append(a)
        result = resolved(tuple(merged))
    return result


def broadcasting(source: Shape, shape: Shape) -> Window:
    """Leading axes of `source` beyond those of `shape` must be 1, as in an assignment."""
    rays = []
    for axis, extent in enumerate(resolved(source), len(shape) - len(source)):
        fits = axis >= 0 and extent != ONE and not sizes().example(extent - shape[axis])
        if not (sizes().equal(extent, shape[axis]) if fits else _is_one(extent)):
            raise ValueError("an operand could not be broadcast to the shape of the result")
        rays.append(Ray.along(axis) if fits else Ray(ZERO))
    return Window(shape, tuple(rays))


def permuting(source: Shape, order: Iterable[int | None]) -> Window:
    """The axes in this order. None is a new axis, and an axis left out is taken at 0."""
    axes = list(order)
    rays = [Ray.along(axes.index(a)) if a in axes else Ray(ZERO) for a in range(len(source))]
    return Window(tuple([ONE if axis is None else source[axis] for axis in axes]), tuple(rays))


def picking(source: Shape, positions: dict[int, int]) -> Window:
    """Without the axes that are taken at these positions."""
    shape, rays = permuting(source, [a for a in range(len(source)) if a not in positions])
    fixed = {axis: Ray(Size(position)) for axis, position in positions.items()}
    return Window(shape, tuple([fixed.get(axis, ray) for axis, ray in enumerate(rays)]))

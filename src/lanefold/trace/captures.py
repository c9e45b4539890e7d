"""What a function read besides its arguments, and whether that has changed since."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from types import CellType
from typing import Any, TypeAlias

from numpy.typing import NDArray

ABSENT = object()  # The value of a name that must stay undefined.
ArrayState: TypeAlias = tuple[Any, tuple[int, ...], bytes]  # Dtype, shape and contents.


@dataclass
class Captures:
    """Compiled code is current while all of these hold.

    `entries`: `mapping[key] is value`, for globals and the attributes of modules.
    `cells`: `cell.cell_contents is value`, for closures.
    `attributes`: `getattr(owner, name) is value`, for classes, instances and functions.
    `arrays`: `state_of(array) == state`, for arrays whose contents were compiled in.
    `containers`: a list, set or dict still has these very `items_of`.
    """

    entries: list[tuple[dict[str, Any], str, Any]] = field(default_factory=list)
    cells: list[tuple[CellType, Any]] = field(default_factory=list)
    attributes: list[tuple[Any, str, Any]] = field(default_factory=list)
    arrays: list[tuple[NDArray[Any], ArrayState]] = field(default_factory=list)
    containers: list[tuple[Any, tuple[Any, ...]]] = field(default_factory=list)

    def current(self) -> bool:
        return (
            all(mapping.get(key, ABSENT) is value for mapping, key, value in self.entries)
            and all(is_filled(cell) and cell.cell_contents is value for cell, value in self.cells)
            and all(getattr(owner, key, ABSENT) is value for owner, key, value in self.attributes)
            and all(state_of(array) == state for array, state in self.arrays)
            and all(_identical(items_of(each), items) for each, items in self.containers)
        )


def state_of(array: NDArray[Any]) -> ArrayState:
    return array.dtype, array.shape, array.tobytes()


def items_of(container: Any) -> tuple[Any, ...]:
    """The elements of a list or set; the keys and then the values of a dict."""
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


def is_filled(cell: CellType) -> bool:
    return cell != CellType()  # Cells compare their contents only if both have some.


def _identical(now: tuple[Any, ...], then: tuple[Any, ...]) -> bool:
    return len(now) == len(then) and all(map(operator.is_, now, then))

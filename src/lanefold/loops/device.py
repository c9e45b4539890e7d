"""What the loops need to know of a GPU, and what they tell the host that launches its kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lanefold.ir.graph import Node
from lanefold.ir.ops import Op
from lanefold.llvm.spelling import Speller
from lanefold.loops.program import Buffer

X, Y, Z = range(3)


class Device(NamedTuple):
    """Work-items come in groups, and groups in a grid. Only those of a wave talk to each other.

    definition    what stands between `define` and the result type of a kernel
    attributes    those of a kernel, whose groups have at most `{items}` work-items
    declarations  top-level lines of the module
    space         the address space of arrays
    item, group   for x, y and z, the instruction that gives the i32 number of a work-item in its
                  group, and of that group in the grid
    shared        the instruction that hands on a `{pointer}` which a whole wave shares. It hides
                  the pointer's origin, from which LLVM would derive it for each work-item
    wave          the work-items that run in step, and share scalar registers
    most_groups   in a grid, along x, y and z
    remedies      how to write what LLVM would miscompile, by its operation and its result's bits
    waves         in a group of the kernel for contiguous rows
    most_nodes    in a span
    most_carried  the registers that one row of a span may leave for the next
    busy_items    how many work-items keep a large GPU busy
    from_left     if every access must be aligned, the instruction that gives the i32 `{word}` of
                  the work-item before this one in its wave
    """

    definition: str
    attributes: str
    declarations: Sequence[str]
    space: int
    item: Sequence[str]
    group: Sequence[str]
    shared: str
    wave: int
    most_groups: tuple[int, int, int]
    remedies: Mapping[tuple[Op, int], Speller]
    waves: int = 1
    most_nodes: int = 1600
    most_carried: int = 56
    busy_items: int = 1 << 17
    from_left: str = ""

    @property
    def needs_alignment(self) -> bool:
        """Whether a misaligned access faults."""
        return bool(self.from_left)


class Launch(NamedTuple):
    """The host runs `kernel` if `condition`. All its nodes are of the program's variables.

    Each argument takes eight bytes: a buffer's address, or a node's bits, zero-extended.
    """

    kernel: str
    condition: Node
    grid: Sequence[Node]
    block: Sequence[Node]
    arguments: Sequence[Buffer | Node]

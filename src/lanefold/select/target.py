"""What a target tells the selector. A target is tables of these, and nothing else."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, TypeAlias

from lanefold.ir.instruction import Cost, Instruction
from lanefold.ir.ops import Op
from lanefold.ir.terms import Term
from lanefold.ir.types import Number
from lanefold.rewrite.rule import Rule

Positions: TypeAlias = tuple[int, ...]  # The position that each lane of a register holds.


class Layout(Enum):
    """How the positions of one register divide between two registers of twice as wide lanes."""

    PHASES = "even and odd lanes"
    BLOCKS = "the lower and upper half of each block"
    NATURAL = "the lower and upper half"

    def split(self, positions: Positions, blocks: int) -> tuple[Positions, Positions]:
        run = {self.PHASES: 1, self.BLOCKS: len(positions) // (2 * blocks)}.get(self)
        run = run or len(positions) // 2
        first, second = (
            tuple(p for lane, p in enumerate(positions) if lane // run % 2 == half)
            for half in (0, 1)
        )
        return first, second


class Fixed(NamedTuple):
    """A move of bytes that is always the same. `term` makes it from one or two byte vectors."""

    term: Callable[..., Term]
    sources: int
    cost: Cost


class Permute(NamedTuple):
    """An instruction whose index operand picks any lanes of its other, `sources`, operands.

    With a `block`, lanes stay within that many bytes. The index `zero`, if any, gives zero.
    """

    instruction: Instruction
    sources: int = 1
    block: int | None = None
    zero: int | None = None
    index_operand: int = 1

    @property
    def unit(self) -> int:
        return self.instruction.returns.bits // 8


class Dot(NamedTuple):
    """An instruction that sums the products of `group` neighbouring lanes of two operands, and
    adds an accumulator if it has one. Each operand is a `factors` number, in the low bits of its
    lane. If it `saturates`, it is right only for sums that fit its result."""

    instruction: Instruction
    group: int
    factors: tuple[Number, Number]
    saturates: bool = False

    @property
    def accumulates(self) -> bool:
        return len(self.instruction.operands) == 3


class LaneCosts(NamedTuple):
    """About how many instructions LLVM needs to move lanes in IR that we did not lay out."""

    permute: float = 1  # Any order of one register's lanes, within blocks.
    permute_two: float = 2  # The same for two registers.
    cross_block: float = 0  # More, where lanes of 32 bits or more leave their block.
    cross_block_narrow: float = 0  # The same for narrower lanes.
    blend: float = 1
    insert: float = 1
    extract: float = 1
    transfer: float = 1  # Between an integer register and a vector register.
    narrow: float = 1  # For each register of a truncation's source.
    widen_again: float = 0.25  # For each doubling of an extension after the first.
    widening_load: float = 0  # What an extension saves by reading memory itself.
    reduction_step: float = 2  # For each halving of a register's lanes.
    narrowest_variable_shift: int = 8  # In bits; narrower lanes take a long sequence.


CostKey: TypeAlias = tuple[Op, Hashable]  # An op and its width, or its signature if it has one.


def costs(
    ops: Iterable[Op], widths: Iterable[Hashable], cost: Cost
) -> Iterator[tuple[CostKey, Cost]]:
    """Rows for `Target.costs`."""
    return (((op, width), cost) for width in widths for op in ops)


@dataclass(frozen=True, eq=False)
class Target:
    """
    register, block  bytes in a vector register, and in the blocks that cheap moves stay within
    throughput       issue slots per cycle of each resource; "any" limits all but "load" and "store"
    costs            the lane-wise operations that LLVM makes well from portable IR, per register
    blends           the cost of choosing between two registers, by the bytes in a lane
    packs            saturating narrows of two registers into one
    differences      an instruction that sums absolute differences of bytes into wide lanes
    pin              the inline-assembly constraint that keeps LLVM from undoing a choice
    """

    name: str
    register: int
    block: int
    throughput: Mapping[str, float]
    costs: Mapping[CostKey, Cost]
    layouts: Sequence[Layout]
    blends: Mapping[int, Cost]
    features: frozenset[str] = frozenset()
    rules: Sequence[Rule] = ()
    moves: Sequence[Fixed] = ()
    permutes: Sequence[Permute] = ()
    any_shuffle: Cost | None = None
    dots: Sequence[Dot] = ()
    packs: Sequence[Instruction] = ()
    differences: Instruction | None = None
    pin: str | None = None
    lane_costs: LaneCosts = LaneCosts()  # noqa: RUF009

    def weight(self, cost: Cost) -> float:
        """A cost as one number, for choices that see too little code to know what is busiest."""
        return cost.slots * (1 / self.throughput[cost.resource] + 1 / self.throughput["any"])

    @functools.cached_property
    def lookup(self) -> Permute | None:
        """The byte permute that holds the most table entries."""
        bytewise = [permute for permute in self.permutes if permute.unit == 1]
        return max(bytewise, key=self.entries, default=None)

    @property
    def has_universal_permute(self) -> bool:
        """Whether one instruction takes any bytes of two registers."""
        return self.lookup is not None and self.entries(self.lookup) == 2 * self.register

    def entries(self, permute: Permute) -> int:
        return permute.sources * (permute.block or self.register)

    def pack(self, signature: Hashable) -> Instruction | None:
        """The pack for a `saturate` of this signature."""
        return next((p for p in self.packs if (p.returns, p.operands[0]) == signature), None)

"""The kinds of row in a target's tables: its moves, products, packs and costs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple, TypeAlias

from lanefold.ir.definitions import Operation
from lanefold.ir.fixed_point import saturate
from lanefold.ir.instruction import Cost, Instruction
from lanefold.ir.ops import Op
from lanefold.ir.terms import Term
from lanefold.ir.types import Number
from lanefold.rewrite.rule import Rule

Positions: TypeAlias = tuple[int, ...]  # The position that each lane of a register holds.
Pick: TypeAlias = tuple[int, int, int]  # A place in a shuffle's result, a register and its lane.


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
    `keeping` is a twin with a first operand, whose lane stays where the index is out of range.
    """

    instruction: Instruction
    sources: int = 1
    block: int | None = None
    zero: int | None = None
    index_operand: int = 1
    keeping: Instruction | None = None

    @property
    def unit(self) -> int:
        return self.instruction.returns.bits // 8


class Dot(NamedTuple):
    """An instruction that sums the products of `group` neighbouring lanes of two operands, and
    adds an accumulator if it has one. Each operand is a `factors` number, in the low bits of its
    lane. If it `saturates`, it is right only for sums that fit its result. `adding` is its twin
    with an accumulator. Scalar weights are one group's, in the low bytes of their operand.

    With `flips`, the instruction wants a first factor of the other sign, and takes it with its top
    bit flipped. That is `bias` less, so the selector adds as many times each second factor.
    Unless it `is_weighted`, it has no second factor, and only adds its lanes.
    """

    instruction: Instruction
    group: int
    factors: tuple[Number, Number]
    saturates: bool = False
    adding: Instruction | None = None
    has_scalar_weights: bool = False
    flips: bool = False
    is_weighted: bool = True

    @property
    def bias(self) -> int:
        return self.flips * (-128 if self.factors[0].signed else 128)

    @property
    def accumulates(self) -> bool:
        return len(self.instruction.operands) == 2 + self.is_weighted


class Weights(Enum):
    SCALAR = "one for each tap, in the first lanes of their operand"
    VECTOR = "one for each lane of the data"


class Tap(NamedTuple):
    """One product of a `Widening`. For the first and the second result, it reads a register of the
    data, and one of the two parts that the layout makes of it. It may have a fixed `weight`."""

    first: tuple[int, int]
    second: tuple[int, int]
    weight: int | None = None


class Widening(NamedTuple):
    """An instruction that sums products of `data` and `weight` numbers into two registers of twice
    as wide lanes, and its twin that is `adding` them to two others. It may have only the twin.
    If it `subtracts`, the products count against the sum."""

    data: Number
    taps: tuple[Tap, ...]
    weight: Number | None
    weights: Weights
    instruction: Instruction | None = None
    adding: Instruction | None = None
    layout: Layout = Layout.PHASES
    subtracts: bool = False

    @property
    def registers(self) -> int:
        return 1 + max(register for tap in self.taps for register, _ in (tap.first, tap.second))


class Pack(NamedTuple):
    """An instruction that does a narrowing `op` on the registers that then fill one, for these
    `shifts` if the op has one. A further operand, if it has one, is the shift."""

    instruction: Instruction
    op: Operation = saturate
    shifts: range = range(1)

    @property
    def signature(self) -> tuple[Number, Number]:
        return self.instruction.returns, self.instruction.operands[0]

    @property
    def ways(self) -> int:
        return self.instruction.operands[0].bits // self.instruction.returns.bits


class Segments(NamedTuple):
    """Looks up the bytes whose index is in one segment of `entries`, and gives zero for the rest.
    `adding` ors them into a register. Byte i of a table's register is its entry `order[i]`."""

    instruction: Instruction
    adding: Instruction
    entries: int
    order: tuple[int, ...]


class Networks(NamedTuple):
    """The instructions for the two networks of `select/networks.py`, of bytes and controls."""

    falling: Instruction
    rising: Instruction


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
    short_load: float = 0  # More for a load of less than 32 bits, or of a lane chosen at run time.
    reduction_step: float = 2  # For each halving of a register's lanes.
    narrowest_variable_shift: int = 8  # In bits; narrower lanes take a long sequence.
    shortest_vector: int = 0  # In bits; LLVM keeps shorter ones in scalar registers.
    finds_packs: bool = True  # Whether it makes a pack of a clamp and a truncation.
    constant: float = 0.5  # A vector whose lanes are alike.
    table: float = 0.5  # Any other constant vector.
    across_lanes: frozenset[Op] = frozenset()  # The operations that reduce in one instruction.
    # Whether a cast takes a step for each doubling, one of which its user may do: an addition, a
    # multiply, a shift or a sum of lanes. Then a lane is extended for free on its way out.
    has_long_forms: bool = False
    promotes_to: int = 0  # In bits; LLVM widens the lanes of shorter integer vectors to fill it.
    shuffle: Callable[[Sequence[Pick], int], float] | None = None  # In place of the first five.


class Fusion(NamedTuple):
    """An operation, in lanes of so many bits, that does the `inner` one of an operand too."""

    outer: Op
    inner: Op
    bits: int


def fusions(outer: Iterable[Op], inner: Iterable[Op], widths: Iterable[int]) -> list[Fusion]:
    return list(itertools.starmap(Fusion, itertools.product(outer, inner, widths)))


CostKey: TypeAlias = tuple[Op, Hashable]  # An op and its width, or its signature if it has one.


class Packing(NamedTuple):
    """What a target adds whose register is one word. It has an operation only in the lanes that
    its costs list, and a value of two words takes a pair of registers.

    unaligned   whether a word may lie at any address; if not, memory is reached by elements
    fused       pairs of operations that LLVM makes one instruction of
    readers     the operations on words that can take a field of a register as an operand
    multiplies  those that are cheaper than a word's, for narrower factors
    rules       those that apply once each operation is in lanes that the target has
    masks       rules that compare without a comparison, tried before that
    trials      sets of rules that apply where the whole step is then cheaper
    spelled     the instruction for each operation of the costs that LLVM would make badly
    """

    unaligned: bool
    fused: frozenset[Fusion]
    readers: frozenset[Op]
    multiplies: Sequence[Dot]
    rules: Sequence[Rule]
    masks: Sequence[Rule]
    trials: Sequence[Sequence[Rule]]
    spelled: Mapping[CostKey, Instruction] = {}


def costs(
    ops: Iterable[Op], widths: Iterable[Hashable], cost: Cost
) -> Iterator[tuple[CostKey, Cost]]:
    """Rows for `Target.costs`."""
    return (((op, width), cost) for width in widths for op in ops)

"""What a target tells the selector. It is tables, whose kinds of row are in `tables.py`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from lanefold.ir import ops
from lanefold.ir.fixed_point import saturate
from lanefold.ir.graph import Node
from lanefold.ir.instruction import Cost, Instruction
from lanefold.ir.ops import Op
from lanefold.ir.types import Number, Type
from lanefold.rewrite.rescale import Multiplies
from lanefold.rewrite.rule import Rule
from lanefold.rules.options import FOR_CPUS
from lanefold.select.tables import (
    CostKey,
    Dot,
    Fixed,
    LaneCosts,
    Layout,
    Networks,
    Pack,
    Packing,
    Permute,
    Segments,
    Widening,
)


@dataclass(frozen=True, eq=False)
class Target:
    """
    name             of the instruction set
    register, block  bytes in a vector register, and in the blocks that cheap moves stay within
    throughput       issue slots per cycle of each resource; "any" limits all but "load" and "store"
    costs            the lane-wise operations that LLVM makes well from portable IR, per register
    layouts          those to try for values wider than the narrowest; the first wins a tie
    blends           the cost of choosing between two registers, by the bytes in a lane
    features         the CPU's, which a rule's `needs` can name
    options          those of `rules.options` that are set
    rules            those that select its lane-wise instructions
    moves, permutes  its moves of bytes: those that are always the same, and those by an index
    structures       the numbers of channels that one load can part, and one store can interleave
    any_shuffle      the cost of a shuffle of one register that is left to LLVM
    networks         its butterfly networks, which stand in for a permute
    dots, widening   its sums of products: into one register, and into a pair
    means_by_dots    whether a dot product is the quickest mean of neighbouring 16-bit samples
    packs            narrows of two or four registers into one
    sign_extensions  instructions that extend one register into two, in the same order
    segments         its lookups in a table, where no permute does them
    align            cuts a window from two registers, where only aligned loads are fast
    unreduced        the reductions that LLVM cannot make in vectors
    widest_lane      in bits; a kernel with wider values computes one position at a time
    has_float_lanes  if not, so does a kernel with floats
    differences      an instruction that sums absolute differences of bytes into wide lanes
    has_fractions    whether its high multiplies are of signed fractions
    conversion       an instruction that truncates floats to integers, and saturates
    pin              the inline-assembly constraint that keeps LLVM from undoing a choice
    mask_pin         the same for a mask, where one lets a permute clear lanes at no cost
    lane_costs       what moving lanes costs in LLVM IR
    packing          the further tables of a target whose register is one word
    spare_registers  if steps go side by side, those for constants, totals and earlier rows
    sums_in_halves   whether to try summing narrow terms at half the width, and widening the sum
    fences_steps     whether LLVM, if it mixed steps, would spill and leave stores unpaired
    for_kernels      makes the tables for kernels, if those for LLVM IR do not serve
    """

    name: str
    register: int
    block: int
    throughput: Mapping[str, float]
    costs: Mapping[CostKey, Cost]
    layouts: Sequence[Layout]
    blends: Mapping[int, Cost]
    features: frozenset[str] = frozenset()
    options: frozenset[str] = FOR_CPUS
    rules: Sequence[Rule] = ()
    moves: Sequence[Fixed] = ()
    permutes: Sequence[Permute] = ()
    structures: Sequence[int] = ()
    any_shuffle: Cost | None = None
    networks: Networks | None = None
    dots: Sequence[Dot] = ()
    widening: Sequence[Widening] = ()
    means_by_dots: bool = False
    packs: Sequence[Pack] = ()
    sign_extensions: Sequence[Instruction] = ()
    segments: Segments | None = None
    align: Instruction | None = None
    unreduced: Sequence[CostKey] = ()
    widest_lane: int = 64
    has_float_lanes: bool = True
    differences: Instruction | None = None
    has_fractions: bool = False
    conversion: Instruction | None = None
    pin: str | None = None
    mask_pin: str | None = None
    lane_costs: LaneCosts = LaneCosts()  # noqa: RUF009
    packing: Packing | None = None
    spare_registers: int = 0
    sums_in_halves: bool = False
    fences_steps: bool = False
    for_kernels: Callable[[Target], Target] | None = None

    @property
    def addition(self) -> Cost:
        return self.costs[ops.ADD, 8 * self.register if self.packing else 8]

    @property
    def multiplies(self) -> Multiplies:
        if self.packing:
            return Multiplies.WORDS
        if self.has_fractions:
            return Multiplies.FRACTIONS
        return Multiplies.FLOATS if self.has_float_lanes else Multiplies.HIGH

    @property
    def takes_elements(self) -> bool:
        """Whether each element is loaded and stored by itself."""
        return self.packing is not None and not self.packing.unaligned

    @property
    def goes_abreast(self) -> bool:
        """Whether steps go side by side, with a total of its own for each term of a sum."""
        return self.spare_registers > 0

    @property
    def casts_by_doubling(self) -> bool:
        """Whether an extension takes a step for each doubling, and a conversion to floats keeps
        the width of its lanes. So it is wherever results widen into a pair of registers."""
        return bool(self.widening)

    def narrowest_lane(self, op: Op, bits: int) -> int:
        """The bits of the lanes in which an operation on values of so many is done."""
        while self.packing and bits < 8 * self.register and (op, bits) not in self.costs:
            bits *= 2
        return bits

    def weight(self, cost: Cost) -> float:
        """A cost as one number, for choices that see too little code to know what is busiest."""
        resources = ("any", cost.resource, *filter(None, [cost.also]))
        return cost.slots * sum(1 / self.throughput[each] for each in resources)

    @functools.cached_property
    def lookup(self) -> Permute | None:
        """The byte permute that holds the most table entries. Those of a word hold too few."""
        bytewise = [each for each in self.permutes if each.unit == 1 and not self.packing]
        return max(bytewise, key=self.entries, default=None)

    def lookup_for(self, entries: int) -> Permute:
        """The one for a table, or for its first part if none holds it all."""
        assert self.lookup
        holding = (p for p in self.permutes if p.keeping and self.entries(p) >= entries)
        return min(holding, key=self.entries, default=self.lookup)

    @property
    def has_universal_permute(self) -> bool:
        """Whether one instruction takes any bytes of two registers."""
        return any(p.unit == 1 and self.entries(p) == 2 * self.register for p in self.permutes)

    @property
    def moves_bytes_in_blocks(self) -> bool:
        """Whether the best permute of bytes keeps them within parts of a register."""
        return self.lookup is not None and (self.lookup.block or self.register) < self.register

    def entries(self, permute: Permute) -> int:
        return permute.sources * (permute.block or self.register)

    def packs_for(self, node: Node) -> list[Pack]:
        """Those that do a node's operation, with its shift."""
        shift = node.args[1].constant if len(node.args) == 2 else 0
        return [
            pack
            for pack in self.packs
            if pack.op is node.op and pack.signature == node.attr[:2] and shift in pack.shifts
        ]

    def signed_packs(self, bits: int) -> list[Pack]:
        """Those that saturate signed lanes of so many bits to signed ones."""
        signature = Number("i", bits // 2), Number("i", bits)
        return [p for p in self.packs if p.op is saturate and p.signature == signature]

    def has_lanes(self, type: Type) -> bool:
        return type.bits <= self.widest_lane and (self.has_float_lanes or not type.is_float)

"""About how many instructions LLVM makes of a node of any type, on one target."""

from __future__ import annotations

from collections.abc import Sequence

from lanefold.ir import floating, intrinsics, ops
from lanefold.ir.definitions import Operation, expand
from lanefold.ir.fixed_point import saturate
from lanefold.ir.graph import Node, walk
from lanefold.ir.instruction import Instruction
from lanefold.ir.intrinsics import COMBINES
from lanefold.select.costs import TargetCosts
from lanefold.select.target import Target
from lanefold.vector.loads import is_load
from lanefold.vector.shuffle_costs import FOLDED, shuffle_costs

_COMPARISONS = frozenset([*ops.COMPARISONS, *intrinsics.PREDICATES.values()])
_IN_LIBRARY = (ops.FREM, *ops.TRANSCENDENTALS, floating.ldexp)
_EXTENSIONS = (ops.ZEXT, ops.SEXT)
_SUM = intrinsics.REDUCTIONS[ops.ADD]
_DIVISION, _EXPANDED, _LIBRARY_CALL = 4, 8, 10
_FROM_FLAGS = 0.75  # Making a value of a scalar comparison, unless a select reads it.
_SPREADING = 1  # Copying the one bit of each boolean across its lane.
_CONTROLS = 2  # The address and the load of the constant that steers a network.
_SLIGHTLY = 0.125  # Settles what would be a tie.


def _sets_flags(node: Node) -> bool:
    return node.type.lanes == 1 and node.op in _COMPARISONS


def _is_bare_mask(node: Node) -> bool:
    """Whether booleans come from outside the block, and not from a comparison's whole lanes."""
    source = node.args[0] if node.op is ops.SHUFFLE else node
    return source.op is ops.VARIABLE and source.type.lanes > 1


def _clamps(trunc: Node) -> Sequence[Node]:
    """The minimum and maximum that make a truncation saturate, which LLVM merges into it."""
    (outer,), mask = trunc.args, trunc.type.mask
    pair = [outer, *outer.args[:1]]
    limits = {each.op: each.args[1].constant for each in pair if len(each.args) == 2}
    low, high = limits.get(ops.SMAX), limits.get(ops.SMIN, limits.get(ops.UMIN))
    is_full = (low, high) in ((0, mask), (outer.type.mask - mask // 2, mask // 2))
    return pair if is_full else ()


class InstructionCounts:
    """For one block. If it `branches`, its comparisons are taken to stay in the flags."""

    def __init__(self, target: Target, *, branches: bool = False) -> None:
        self._from_flags = 0 if branches else _FROM_FLAGS
        self.moves, self._listed = target.lane_costs, TargetCosts(target).listed
        self.register, self.block = 8 * target.register, 8 * target.block
        self._saturates = bool(target.packs) and target.lane_costs.finds_packs
        self._sums_bytes = target.differences is not None
        self._networks = target.networks or ()
        self._shuffles = shuffle_costs(target)
        self._known: dict[Node, float] = {}
        self._of_some: dict[tuple[Node, int], float] = {}

    def __call__(self, node: Node) -> float:
        if (cost := self._known.get(node)) is None:
            cost = self._cost(node)
            # Of two equally short ways, that in shorter registers is better.
            if cost and node.args and node.op.lanewise:
                cost += _SLIGHTLY * (self.lane_bits(node) * node.type.lanes > self.block)
            self._known[node] = cost
        return cost

    def of_lanes(self, node: Node, wanted: int) -> float:
        """What a node costs if only the lanes in a bit set are used. LLVM drops whole registers
        by itself, but it is still a little better not to ask for them."""
        if (known := self._of_some.get((node, wanted))) is not None:
            return known
        numbers = {lane for lane in range(node.type.lanes) if wanted >> lane & 1}
        if node.op is ops.SHUFFLE and len(numbers) < node.type.lanes:
            mask = [pick if lane in numbers else -1 for lane, pick in enumerate(node.attr)]
            needed = min(self(node.graph.shuffle(node.args, mask)), self(node))
        else:
            bits = max(map(self.lane_bits, (node, *node.args[-1:])))
            used = {number * bits // self.register for number in numbers}
            needed = self(node) * len(used) / -(-node.type.lanes * bits // self.register)
        return self._of_some.setdefault((node, wanted), needed + (self(node) - needed) * _SLIGHTLY)

    def lane_bits(self, node: Node) -> int:
        """Booleans take the lanes of the comparison that made them, if that is near."""
        bits, lanes, _ = node.type
        if bits == 1:
            for _ in range(4):
                if node.type.bits == 1 and node.args:
                    node = node.args[0]
            bits = node.type.bits if node.type.bits > 1 else min(self.block // lanes, 64)
        return 8 if bits <= 8 else 1 << (bits - 1).bit_length()

    def registers(self, node: Node) -> int:
        return -(-self.lane_bits(node) * node.type.lanes // self.register)

    def _cost(self, node: Node) -> float:
        op, type = node.op, node.type
        if op is ops.CONST:
            is_free = node.attr in (0, type.mask) or (type.lanes == 1 and not type.is_float)
            if is_free or type.lanes == 1:
                return 0 if is_free else FOLDED
            if node.constant is None:
                return self.moves.table
            return FOLDED if node.constant < type.bits else self.moves.constant  # A shift has it.
        if op is ops.LOAD:
            is_ragged = (type.lanes * type.bits).bit_count() > 1
            is_short = type.lanes * type.bits < 32 or bool(node.args)
            extra = is_ragged + is_short * self.moves.short_load
            return self.registers(node) + extra - _SLIGHTLY * (type.lanes == 1 and not is_ragged)
        if not node.args or op is ops.FREEZE:
            return 0
        if op is ops.SHUFFLE:
            is_late = (
                self.moves.has_long_forms and type.lanes == 1 and node.args[0].op in _EXTENSIONS
            )
            return self._shuffles(node, self.lane_bits(node)) + 2 * _SLIGHTLY * is_late
        if op is ops.PERMUTE:  # Through the stack.
            return self.registers(node.args[0]) + 3 * type.lanes
        if op is ops.BITCAST:
            return self._bitcast(node)
        if op in COMBINES:
            return self._reduction(node)
        if op in ops.DIVISIONS:
            return self._division(node)
        if op in ops.CASTS or op is saturate:
            return self._cast(node)
        if op is ops.SELECT and type.lanes > 1 and _is_bare_mask(node.args[0]):
            return self._lanewise(node) + _SPREADING * self.registers(node)
        if self.moves.has_long_forms and type.lanes > 1 and (saved := self._merged(node)):
            return self._lanewise(node) - saved
        reads_flags = op is ops.SELECT and _sets_flags(node.args[0])
        return self._lanewise(node) + self._from_flags * (_sets_flags(node) - reads_flags)

    def _merged(self, node: Node) -> float:
        """What a long instruction saves. Its operand's last doubling may have other users."""
        extended = [arg for arg in dict.fromkeys(node.args) if arg.op in _EXTENSIONS]
        extended = [arg for arg in extended if arg.args[0].type.bits > 1]
        if node.type.bits * node.type.lanes < self.register:
            return 0
        if node.op in (ops.ADD, ops.SUB) and ops.MUL in (node.args[0].op, node.args[1].op):
            return self.registers(node) * (node.op is ops.ADD or node.args[1].op is ops.MUL)
        kinds, by_constant = {arg.op for arg in extended}, node.args[-1].op is ops.CONST
        if node.op is ops.MUL and len(kinds) == 1 and (by_constant or {*node.args} == {*extended}):
            is_slow = node.type.bits == 64  # Only the long multiply has such lanes.
            return self.registers(node) * len(extended) + is_slow * (
                self._lanewise(node) - self.registers(node)
            )
        if node.op in (ops.ADD, ops.SUB) or (node.op is ops.SHL and by_constant):
            return self.registers(node) * (len(extended) if len(kinds) == 1 else len(kinds) // 2)
        return 0

    def _by_definition(self, node: Node) -> float:
        return sum(map(self, walk([expand(node)], node.args)))

    def _lanewise(self, node: Node) -> float:
        op, lanes, last = node.op, node.type.lanes, node.args[-1]
        # An instruction that makes a pair of registers is still one.
        registers = max(map(self.registers, (last if isinstance(op, Instruction) else node, last)))
        if op is intrinsics.saturating_fixed_product:
            return lanes * _EXPANDED
        if op in _IN_LIBRARY or (op is ops.CALL and not node.attr.is_instruction):
            return lanes * _LIBRARY_CALL
        if op is ops.CALL or op in intrinsics.FLOATING.values():
            return 2 * registers
        if op in self._networks:
            return registers * (1 + _CONTROLS)
        in_vector_unit = isinstance(op, Instruction) or lanes > 1 or last.type.is_float
        if in_vector_unit and (listed := self._listed(node)):
            is_per_lane = op in ops.SHIFTS and last.constant is None
            is_missing = is_per_lane and node.type.bits < self.moves.narrowest_variable_shift
            return registers * (_EXPANDED if is_missing else listed.slots)
        if isinstance(op, Operation) and op not in intrinsics.NATIVE:
            return self._by_definition(node)
        return registers * (1 if lanes == 1 or node.type.bits == 1 else _EXPANDED)

    def _division(self, node: Node) -> float:
        lanes = node.type.lanes
        if node.args[1].op is ops.CONST and lanes > 1 and node.type.bits < 64:
            return _EXPANDED * self.registers(node)
        return _DIVISION * lanes + 2 * (lanes - 1)  # Each lane comes out and goes back.

    def _reduction(self, node: Node) -> float:
        (vector,) = node.args
        registers = self.registers(vector)
        each = self._lanewise(node.graph.apply(COMBINES[node.op], vector, vector)) / registers
        within = min(vector.type.lanes, self.register // self.lane_bits(vector))
        steps = 1 if node.type.bits == 1 else (max(within, 1) - 1).bit_length()
        if node.op is _SUM and node.type.bits == 8 and self._sums_bytes:
            steps = max(steps - 2, 1)  # One instruction adds each eight.
        if COMBINES[node.op] in self.moves.across_lanes and 1 < node.type.bits < 64:
            if node.op is _SUM and vector.op in _EXTENSIONS and self.moves.has_long_forms:
                further = 2 * (vector.type.bits > 2 * vector.args[0].type.bits)
                return self.registers(vector.args[0]) + 1 + further - self(vector)
            return (registers - 1) * each + 2 + 2 * (vector.type.lanes.bit_count() > 1)
        padding = 2 * (vector.type.lanes.bit_count() > 1)
        return (
            padding
            + (registers - 1) * each
            + steps * (self.moves.reduction_step + each - 1)
            + FOLDED
        )

    def _bitcast(self, node: Node) -> float:
        old, new = node.args[0].type, node.type
        if 1 in (old.bits, new.bits):
            return 2 * self.registers(node.args[0]) - 1 if old.bits == 1 else 4
        in_vector_file = [each.is_float or each.lanes > 1 for each in (old, new)]
        return self.moves.transfer * (in_vector_file[0] != in_vector_file[1])

    def _in_steps(self, node: Node, doublings: int) -> float:
        """Each step takes an instruction for each register that it makes."""
        is_trunc = node.op is ops.TRUNC
        sizes: list[int] = [
            self.lane_bits(node) * node.type.lanes * 2 ** (n if is_trunc else -n)
            for n in range(doublings)
        ]
        steps = sum(-(-size // self.register) for size in sizes)
        if is_trunc and (clamps := _clamps(node)):  # A saturating narrow takes one register.
            return (
                steps
                + (sizes[0] >= self.register) * steps
                - sum(self(each) + self(each.args[1]) for each in clamps)
            )
        (source,) = node.args
        if not is_trunc and self._shuffles.is_promoted(source) and not is_load(source):
            return steps + 1.0 + (node.op is ops.SEXT)  # The spare bits hold anything.
        return float(steps)

    def _cast(self, node: Node) -> float:
        op, (source,), moves = node.op, node.args, self.moves
        if node.type.lanes == 1:
            if moves.has_long_forms and op in _EXTENSIONS and source.op in (ops.SHUFFLE, ops.LOAD):
                return 0
            return FOLDED / 2 if op is ops.TRUNC else 1
        if op is saturate and not self._listed(node):
            return self._by_definition(node)
        wide = max(self.registers(node), self.registers(source))
        doublings = abs(self.lane_bits(node).bit_length() - self.lane_bits(source).bit_length())
        further = max(doublings - 1, 0)
        if source.type.bits == 1:
            return wide * (doublings + (op is not ops.SEXT))
        if moves.has_long_forms and op in (ops.TRUNC, *_EXTENSIONS):
            return self._in_steps(node, doublings)
        if (
            op is ops.TRUNC
            and self._saturates
            and (clamps := _clamps(node))
            and self._listed(source)
        ):
            merged = sum(self(each) + self(each.args[1]) for each in clamps)
            return wide * moves.narrow * doublings - merged
        if op in (ops.TRUNC, saturate):
            return wide * moves.narrow + FOLDED * (further + (op is ops.TRUNC))
        # A load of less than a register takes an instruction, unless an extension can do it.
        is_merged = is_load(source) and source.type.bits * source.type.lanes < self.block
        return (
            wide
            + FOLDED * (wide - 1)
            + further * moves.widen_again
            - is_merged * moves.widening_load
        )

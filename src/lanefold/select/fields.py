"""Arithmetic on the fields of a word, and the sums of a target that packs them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

from lanefold.analysis.linear import Atom
from lanefold.analysis.ranges import Bounds, corners
from lanefold.ir import ops
from lanefold.ir.definitions import Operation, expand
from lanefold.ir.graph import Node, transform
from lanefold.ir.instruction import Instruction
from lanefold.ir.types import Number, Type
from lanefold.rewrite.fold import recast
from lanefold.rewrite.sums import resized, sum_of_terms
from lanefold.rules.packing import blend
from lanefold.select.costs import cost_key
from lanefold.select.dots import Product
from lanefold.select.machine import Machine, unwrapped
from lanefold.select.step import VectorStep
from lanefold.select.sums import Registers, Sum, SumSelector
from lanefold.select.tables import CostKey
from lanefold.select.values import Lanes, Values, Vector


def shifted_fields(node: Node, values: Values) -> Vector | None:
    """A right shift in lanes that the target lacks: of the word, less what crossed a field."""
    machine, amount, bits = values.machine, node.args[1].constant, node.type.bits
    if amount is None or machine.target.narrowest_lane(node.op, bits) == bits:
        return None
    registers, lanes = values.vector(node.args[0])
    by = machine.const(machine.word, amount)
    mask = machine.const(node.type, node.type.mask >> amount)
    words = [machine.apply(ops.LSHR, machine.cast(each, machine.word), by) for each in registers]
    return Vector([machine.apply(ops.AND, machine.cast(w, node.type), mask) for w in words], lanes)


def _exclusive_or(machine: Machine, register: Node, bits: int) -> Node:
    """Doing it twice does nothing."""
    (plain, row), mask = unwrapped(register), machine.const(machine.word, bits)
    if plain.op is ops.XOR and plain.args[1] is mask:
        return machine.row(plain.args[0], row)
    return machine.apply(ops.XOR, register, mask)


class _Term(NamedTuple):
    """Registers, and the bounds of the integers that their lanes are congruent to."""

    registers: Registers
    bounds: Bounds


class FieldSums(SumSelector):
    """A sum is a chain of instructions that each scale and add: in its own lanes, in whole words
    if no field can carry into the next, or as dot products."""

    def select(self, root: Node) -> Vector:
        values, machine, total = self.values, self.machine, self.read(root)
        lanes = values.lanes_for(root.type.bytes, self.operands(root))
        element, word = root.type, machine.word
        start = self._start(total, root, lanes)
        options = [*self._in_fields(total, root, lanes)] if element.bits < word.bits else []
        if not options or machine.target.narrowest_lane(ops.ADD, element.bits) == element.bits:
            options.append(self._plain(start, total.products, element, lanes))
        if element.bits <= word.bits:
            single = values.lanes_for(word.bytes)
            for wide in self._dotted(total, root, single):
                planes = values.planes_of(Vector(wide, single), word.bytes)[: element.bytes]
                options.append(values.gathered(planes, lanes, element))
        return Vector(values.gatherer.cheapest(options), lanes)

    def _dotted(self, total: Sum, root: Node, lanes: Lanes) -> Iterator[Registers]:
        """The sum in words, by each cover of each dot product."""
        for dot in self.machine.target.dots:
            for covers in self.coverer.covers(total.products, dot, lanes):
                uniform = sum_of_terms(covers[0].biased(total.uniform), root, self.machine.word)
                start = None if uniform.constant == 0 else self.values.registers(uniform, lanes)
                yield self._covered(start, covers, lanes)

    def _in_fields(self, total: Sum, root: Node, lanes: Lanes) -> Iterator[Registers]:
        """The sum of whole words. It is linear, so only its result need stay within each field.
        A value of either sign does if its top bit is flipped."""
        machine, element, word = self.machine, root.type, self.machine.word
        ones, top = word.mask // element.mask, 1 << element.bits - 1

        def flipped(words: Registers) -> Registers:
            return [_exclusive_or(machine, each, top * ones) for each in words]

        def unsigned(atom: Atom) -> tuple[Node, Bounds]:
            node = resized(atom, element.bits)
            return node, self.facts.range(node).unsigned

        products = [*total.products, *map(Product._make, total.uniform.terms.items())]
        weights = [weight.node for _, weight in products if isinstance(weight, Atom)]
        if not products or any(map(self.values.varies, weights)):
            return
        terms: list[tuple[_Term, _Term | int]] = []
        low, high, constant = 0, 0, total.uniform.constant
        for data, weight in products:
            node, bounds = unsigned(data)
            words: Registers = [machine.cast(r, word) for r in self.values.registers(node, lanes)]
            factor: _Term | int
            if isinstance(weight, int):
                factor, scales = weight, (weight, weight)
                least, most = self.facts.range(node).signed
                if most - least < bounds[1] - bounds[0]:
                    words, bounds = flipped(words), (least + top, most + top)
                    constant -= weight * top
            else:
                scalar, scales = unsigned(weight)
                factor = _Term([resized(Atom(scalar, False), word.bits)] * len(lanes), scales)
            least, most = corners(int.__mul__, bounds, scales)
            low, high = low + least, high + most
            terms.append((_Term(words, (bounds[0] * ones, bounds[1] * ones)), factor))
        known = self.facts.range(root)
        for bias, (least, most) in ((0, known.unsigned), (top, known.signed)):
            # The multiples of the modulus by which the sum may differ from its result.
            first = -((most - low - constant) // (2 * top))
            if first == (high + constant - least) // (2 * top):
                addend = (constant + bias - first * 2 * top) * ones
                start = [machine.const(word, addend)] * len(lanes) if addend else None
                words = self._chain(start, terms, word)
                yield [machine.cast(each, element) for each in (flipped(words) if bias else words)]
                return

    def _plain(
        self, total: Registers | None, products: Sequence[Product], element: Type, lanes: Lanes
    ) -> Registers:
        def term(atom: Atom) -> _Term:
            node = resized(atom, element.bits)
            return _Term(self.values.registers(node, lanes), self.facts.range(node).signed)

        terms = [(term(a), b if isinstance(b, int) else term(b)) for a, b in products]
        return self._chain(total, terms, element) if total or terms else self._zeros(element, lanes)

    def _zeros(self, element: Type, lanes: Lanes | Registers) -> Registers:
        return [self.machine.const(element, 0)] * len(lanes)

    def _chain(
        self, total: Registers | None, terms: Sequence[tuple[_Term, _Term | int]], element: Type
    ) -> Registers:
        """Terms of equal weight are added first, and then each product joins the total in turn."""
        alike: dict[int, list[_Term]] = defaultdict(list)
        added, subtracted = list[Registers](), list[Registers]()
        for term, weight in terms:
            if isinstance(weight, int):
                alike[weight].append(term)
        for group in alike.values():
            # LLVM would share the sum of two neighbouring rows, and then not add three at once.
            group.sort(key=lambda term: unwrapped(term.registers[0])[1] % 2)
        added += [term.registers for term in alike.pop(1, ())]
        for weight, group in alike.items():
            term = group[0]
            for registers, (low, high) in group[1:]:
                bounds = term.bounds[0] + low, term.bounds[1] + high
                term = _Term(self._each(ops.ADD, term.registers, registers), bounds)
            options = [(added, self._times(term, weight, element))]
            if weight < 0:
                options.insert(weight != -1, (subtracted, self._times(term, -weight, element)))
            side, scaled = min(options, key=lambda option: self._slots(option[1], term))
            side.append(scaled)
        added += [self._product(a, b) for a, b in terms if isinstance(b, _Term)]
        if total is None:
            total = added.pop(0) if added else self._zeros(element, subtracted[0])
        for op, side in ((ops.ADD, added), (ops.SUB, subtracted)):
            for registers in side:
                total = self._each(op, total, registers)
        return total

    def _slots(self, registers: Registers, operand: _Term) -> int:
        """What it takes to make one of the registers from `operand`, and to add it."""
        machine, first = self.machine, registers[0]
        total = machine.apply(ops.ADD, first, first.graph.variable(first.type, "total"))
        return machine.usage([total], operand.registers).total()

    def _times(self, term: _Term, weight: int, element: Type) -> Registers:
        """By shifts, unless a multiply is cheaper or is all that can fuse with its addition."""
        machine, count = self.machine, len(term.registers)

        def shifted(amount: int) -> Registers:
            by = [machine.const(element, amount)] * count
            return self._each(ops.SHL, term.registers, by) if amount else term.registers

        constant = _Term([machine.const(element, weight)] * count, (weight, weight))
        options = [self._product(term, constant)]
        if weight > 0 and weight.bit_count() <= 2:
            parts = [shifted(bit) for bit in range(weight.bit_length()) if weight >> bit & 1]
            options.insert(0, reduce(partial(self._each, ops.ADD), parts))
        return min(options, key=lambda option: self._slots(option, term))

    def _product(self, first: _Term, second: _Term) -> Registers:
        machine, packing = self.machine, self.machine.target.packing
        assert packing

        def holds(number: Number, term: _Term) -> bool:
            return number.lowest <= term.bounds[0] and term.bounds[1] <= number.highest

        for multiply, _, factors, *_ in packing.multiplies:
            is_right = multiply.returns.bits == first.registers[0].type.bits
            if is_right and all(map(holds, factors, (first, second))):
                pairs = zip(first.registers, second.registers, strict=True)
                return [machine.execute(multiply, *pair) for pair in pairs]
        return self._each(ops.MUL, first.registers, second.registers)


def in_words(step: VectorStep, word: Type, spelled: Mapping[CostKey, Instruction]) -> VectorStep:
    """The step with whole registers wherever lanes do not matter, which is in bit operations,
    and with the instructions that are `spelled`. LLVM would take those apart lane by lane."""

    def change(node: Node) -> Node:
        graph, type = node.graph, node.type
        if node.op is ops.BITCAST:
            return recast(node, type)
        if type.bits * type.lanes != word.bits:
            return node
        if instruction := spelled.get(cost_key(node)):
            return instruction.node(*node.args)
        if type.lanes == 1 or node.op not in (ops.FREEZE, ops.AND, ops.OR, ops.XOR, blend):
            return node
        signature = node.attr and (Number("u", word.bits),) * len(node.attr)
        args = [recast(arg, word) for arg in node.args]
        return recast(graph.node(node.op, word, args, signature), type)

    def opened(node: Node) -> Node:
        """The parts of what does a defined operation may be computed anyway."""
        is_defined = isinstance(node.op, Operation) and cost_key(node) in spelled
        made = change(node) if is_defined else node
        return expand(made) if made is not node and not spelled[cost_key(node)].is_named else node

    roots = transform(transform(step.roots, opened), change)
    return step.replacing(dict(zip(step.roots, roots, strict=True)))

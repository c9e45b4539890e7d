"""Selects a sum of products: as dot products, as multiplies and adds, or as some of each."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lanefold.analysis.linear import Atom, Form, LinearForms, is_linear
from lanefold.analysis.ranges import Range
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.types import Number, Type
from lanefold.rewrite.sums import WIDTHS, resized, sum_of_terms
from lanefold.select.dots import Cover, Coverer, Group, Product, memory_order
from lanefold.select.gather import ANY_BYTE
from lanefold.select.tables import Positions
from lanefold.select.values import Lanes, Plane, Values, Vector
from lanefold.select.widening import Widener, scalar_weights

Registers = Sequence[Node]


class Sum(NamedTuple):
    """The `products`, and a `uniform` part that is the same at every position."""

    products: list[Product]
    uniform: Form


def is_sum(node: Node) -> bool:
    is_arithmetic = node.op is ops.MUL or (node.op not in ops.CASTS and is_linear(node))
    return is_arithmetic and node.type.bits in WIDTHS


class SumSelector:
    def __init__(self, values: Values, forms: LinearForms, uses: Mapping[Node, int]) -> None:
        self.values, self.forms, self.uses = values, forms, uses
        self.machine, self.facts = values.machine, values.facts
        self.coverer = Coverer(values.facts, values.positions, values.varies)
        self.widener = Widener(values, self.coverer)

    def factors(self, atom: Atom, bits: int) -> list[Atom]:
        """The two narrowest atoms whose product is `atom`, with the one that varies first."""
        found = []
        for factor in self.forms.factors(atom, bits):
            node = factor.node
            while node.op in (ops.ZEXT, ops.SEXT) and factor.signed >= (node.op is ops.SEXT):
                factor = self.forms.atom(node.args[0], node.op is ops.SEXT)
                node = factor.node
            found.append(factor)
        return sorted(found, key=lambda factor: not self.values.varies(factor.node))

    def unbiased(self, factor: Atom) -> tuple[Atom, int]:
        """A narrower atom and a constant that add up to `factor`, or else it and zero."""
        bits = factor.node.type.bits
        form = self.forms.exact(self.forms[factor.node], Number.integer(bits, factor.signed))
        if form and [*form.terms.values()] == [1]:
            (atom,) = form.terms
            if atom.node.type.bits < bits:
                return atom, form.constant
        return factor, 0

    def read(self, root: Node) -> Sum:
        (terms, constant), bits = self.forms[root], root.type.bits
        total, hoisted = Sum([], Form({}, constant)), list[tuple[int, Form]]()
        for atom, coefficient in terms.items():
            is_own = atom.node is root or self.uses.get(atom.node, 0) <= 1
            if not self.values.varies(atom.node):
                total.uniform.terms[atom] = coefficient
            elif is_own and coefficient == 1 and (factors := self.factors(atom, bits)):
                data, weight = factors
                if not self.values.varies(weight.node):  # A zero point is then hoisted.
                    data, bias = self.unbiased(data)
                    hoisted.append((bias, Form({weight: 1})))
                total.products.append(Product(data, weight))
            else:
                total.products.append(Product(atom, coefficient))
        return total._replace(uniform=Form.sum([(1, total.uniform), *hoisted]))

    def operands(self, root: Node) -> list[Node]:
        products = self.read(root).products
        return [each.node for product in products for each in product if isinstance(each, Atom)]

    def select(self, root: Node) -> Vector:
        values, total = self.values, self.read(root)
        lanes = values.lanes_for(root.type.bytes, self.operands(root))
        bits, start = root.type.bits, self._start(total, root, lanes)
        ways: list[tuple[Registers | None, Sequence[Product]]] = [(start, total.products)]
        ways += filter(None, [self.widener.cover(start, total.products, bits, lanes)])
        if self.machine.target.sums_in_halves and (halved := self._in_halves(total.products, root)):
            ways += filter(None, [self.widener.cover(start, halved, bits, lanes)])
        ways += self._accumulating(start, total.products, root.type, lanes)
        options = [self._plain(*way, root.type, lanes) for way in ways]
        ways += [
            (self._start(each, root, lanes), each.products) for each in self._centred(total, bits)
        ]
        dots = [dot for dot in self.machine.target.dots if dot.instruction.returns.bits == bits]
        for start, products in ways:
            for dot in (each for each in dots if not each.flips):
                for covers in self.coverer.covers(products, dot, lanes):
                    options.append(self._covered(start, covers, lanes))
        for dot in (each for each in dots if each.flips):
            for covers in self.coverer.covers(total.products, dot, lanes):
                biased = total._replace(uniform=covers[0].biased(total.uniform))
                options.append(self._covered(self._start(biased, root, lanes), covers, lanes))
        return Vector(values.gatherer.cheapest(options), lanes)

    def _in_halves(self, products: Sequence[Product], root: Node) -> list[Product] | None:
        """Terms of much narrower data are summed at half the width, for as long as that fits."""
        half, rest, groups = root.type.bits // 2, list[Product](), [Form({})]

        def number(form: Form) -> Number:
            return Range.of(*self.forms.bounds(form), 64).narrowest()

        for data, weight in sorted(products, key=lambda product: memory_order(product.data.node)):
            term = Form({data: weight}) if isinstance(weight, int) else None
            if not term or data.node.type.bits >= half or number(term).bits > half:
                rest.append(Product(data, weight))
            elif number(joined := Form.sum([(1, groups[-1]), (1, term)])).bits <= half:
                groups[-1] = joined
            else:
                groups.append(term)
        if not groups[0].terms:
            return None
        sums = (Atom(sum_of_terms(g, root, Type(half)), number(g).signed) for g in groups)
        return rest + [Product(each, 1) for each in sums]

    def _accumulating(
        self, start: Registers | None, products: Sequence[Product], element: Type, lanes: Lanes
    ) -> Iterator[tuple[Registers | None, Sequence[Product]]]:
        """The terms that only need adding come first, for multiplies to accumulate into."""
        wide = [p for p in products if p.weight == 1 and p.data.node.type.bits >= element.bits]
        rest = [product for product in products if product not in wide]
        is_shifts = all(
            isinstance(weight, int)
            and weight.bit_count() == 1
            and data.node.type.bits >= element.bits
            for data, weight in rest
        )
        if wide and not is_shifts and any(dot.adding for dot in self.machine.target.dots):
            total = self._plain(start, wide, element, lanes)
            # To accumulate into a value that others read takes a copy, and spares no product.
            if start or len(wide) > 1 or self.uses.get(wide[0].data.node, 0) <= 1:
                yield total, rest
            yield from filter(
                None, [self.widener.cover(total, rest, element.bits, lanes, into=True)]
            )

    def _start(self, total: Sum, root: Node, lanes: Lanes) -> Registers | None:
        uniform = sum_of_terms(total.uniform, root, root.type)
        return None if uniform.constant == 0 else self.values.registers(uniform, lanes)

    def _centred(self, total: Sum, bits: int) -> Iterator[Sum]:
        """The sum with its bytes made signed, for an instruction that takes only one unsigned
        operand. That adds 128 times the weights, which is free where their total is uniform."""
        pairs = [
            (a, b) for a, b in total.products if isinstance(b, Atom) and not a.signed | b.signed
        ]
        if not pairs or any(each.node.type.bits != 8 for pair in pairs for each in pair):
            return
        byte = Number("u", 8)
        linear = {w: self.forms.exact(self.forms[w.node], byte) for pair in pairs for w in pair}
        forms = {w: form or Form({w: 1}) for w, form in linear.items()}
        mentions = Counter(atom for pair in pairs for w in pair for atom in forms[w].terms)

        def is_weight(w: Atom) -> bool:
            return all(mentions[a] > 1 or not self.values.varies(a.node) for a in forms[w].terms)

        products = [each for each in total.products if each not in pairs]
        parts = [(1, total.uniform)]
        for pair in pairs:
            data, weight = sorted(pair, key=is_weight)
            graph = data.node.graph
            centred = graph.apply(ops.ADD, data.node, graph.const(data.node.type, 128))
            products.append(Product(Atom(centred, True), weight))
            parts.append((128, forms[weight]))
        uniform = Form.sum(parts).modulo(bits)
        if not any(self.values.varies(atom.node) for atom in uniform.terms):
            yield Sum(products, uniform)

    def _each(self, op: ops.Op, first: Registers, second: Registers) -> Registers:
        return [self.machine.apply(op, a, b) for a, b in zip(first, second, strict=True)]

    def _scaled(self, registers: Registers, scale: int, element: Type) -> Registers:
        if scale in (1, 2):
            return registers if scale == 1 else self._each(ops.ADD, registers, registers)
        op, operand = (
            (ops.SHL, scale.bit_length() - 1) if scale.bit_count() == 1 else (ops.MUL, scale)
        )
        return self._each(op, registers, [self.machine.const(element, operand)] * len(registers))

    def _plain(
        self, total: Registers | None, products: Sequence[Product], element: Type, lanes: Lanes
    ) -> Registers:
        """Adds `products` to `total`. Terms of equal weight are added before they are scaled."""

        def wide(atom: Atom) -> Registers:
            return self.values.registers(resized(atom, element.bits), lanes)

        def accumulate(terms: Sequence[tuple[bool, Registers]]) -> tuple[bool, Registers]:
            (negated, sum), *rest = sorted(terms, key=lambda term: term[0])
            for negative, registers in rest:
                sum = self._each(ops.ADD if negative == negated else ops.SUB, sum, registers)
            return negated, sum

        by_scale: dict[int, list[tuple[bool, Registers]]] = defaultdict(list)
        for data, weight in products:
            if isinstance(weight, int):
                by_scale[abs(weight)].append((weight < 0, wide(data)))
            else:
                by_scale[1].append((False, self._each(ops.MUL, wide(data), wide(weight))))
        terms = by_scale.pop(1, [])
        for scale, alike in by_scale.items():
            negative, registers = accumulate(alike)
            terms.append((negative, self._scaled(registers, scale, element)))
        if total:
            terms.append((False, total))
        elif all(negative for negative, _ in terms):
            terms.append((False, [self.machine.const(element, 0)] * len(lanes)))
        return accumulate(terms)[1]

    def _covered(self, start: Registers | None, covers: Sequence[Cover], lanes: Lanes) -> Registers:
        machine, element, totals = self.machine, covers[0].dot.instruction.returns.type(), []
        for number, (cover, positions) in enumerate(zip(covers, lanes, strict=True)):
            total = start[number] if start else None
            if cover.boost:
                total = self._dots(total, cover, cover.high, positions, cover.boost)
            elif upper := self._dots(None, cover, cover.high, positions):
                upper = machine.apply(ops.SHL, upper, machine.const(element, cover.shift))
                total = machine.apply(ops.ADD, upper, total) if total else upper
            total = self._dots(total, cover, cover.low, positions)
            assert total
            totals.append(total)
        return self._plain(totals, covers[0].rest, element, lanes)

    def _dots(
        self,
        total: Node | None,
        cover: Cover,
        groups: Sequence[Group],
        positions: Positions,
        boost: int = 0,
    ) -> Node | None:
        machine, dot, side = self.machine, cover.dot, cover.side
        element = dot.instruction.returns.type()
        for group in groups:
            unused = None if dot.is_weighted else 0
            data: list[Atom | int | None] = [each.data if each else unused for each in group]
            weights: list[Atom | int | None] = [each.weight if each else 0 for each in group]
            operands = [self._operand(data, dot.factors[side], element, positions)]
            if boost:
                lane = dot.factors[side].type()
                shifted = machine.cast(operands[0], lane), machine.const(lane, boost)
                operands[0] = machine.apply(ops.SHL, *shifted)
            if dot.flips:
                operands[0] = machine.flipped(operands[0])
            if dot.has_scalar_weights:
                operands.append(scalar_weights(weights, dot.factors[1], machine))
            elif dot.is_weighted:
                operands.insert(
                    1 - side, self._operand(weights, dot.factors[1 - side], element, positions)
                )
            if dot.accumulates or (total and dot.adding):
                start = total or machine.const(element, 0)
                total = machine.execute(dot.adding or dot.instruction, start, *operands)
            else:
                products = machine.execute(dot.instruction, *operands)
                total = machine.apply(ops.ADD, total, products) if total else products
        return total

    def _operand(
        self,
        factors: Sequence[Atom | int | None],
        number: Number,
        element: Type,
        positions: Positions,
    ) -> Node:
        """A register with `factors` side by side in each lane. None may be anything."""
        values, graph = self.values, self.machine.graph
        slot = element.bits // len(factors)
        nodes = [
            graph.const(number.type(), f) if isinstance(f, int) else f and resized(f, number.bits)
            for f in factors
        ]
        is_known = all(node.op is ops.CONST for node in nodes if node)
        is_uniform = not any(node and values.varies(node) for node in nodes)
        if is_known or (is_uniform and not self.machine.target.packing):
            packed = Form.sum(
                (
                    1 << slot * i,
                    Form({}, n.attr) if n.op is ops.CONST else Form({Atom(n, False): 1}),
                )
                for i, n in enumerate(nodes)
                if n
            )
            scalar = sum_of_terms(packed, next(filter(None, nodes)), element)
            return self.machine.splat(scalar, len(positions))
        planes: list[Plane] = []
        is_signed_bytes = all(n.op is ops.SEXT and n.args[0].type.bits == 8 for n in nodes if n)
        if is_signed_bytes and slot == 16 and self.machine.target.lookup:
            # They are extended after they are paired, so that no pair waits for two extensions.
            spare = [ANY_BYTE] * values.positions
            for node in nodes:
                planes += [spare, values.planes(node.args[0], 1)[0] if node else spare]
            raised = values.gathered(planes, (positions,), Type(16))[0]
            return self.machine.apply(ops.ASHR, raised, self.machine.const(Type(16), 8))
        for node in nodes:
            own = values.planes(node, number.bits // 8) if node else []
            planes += own + [[ANY_BYTE] * values.positions] * (slot // 8 - len(own))
        return values.gathered(planes, (positions,), element)[0]

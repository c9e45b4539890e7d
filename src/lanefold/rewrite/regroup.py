"""Rebuilds every sum from its linear form, as narrow as its range and its users allow."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from lanefold.analysis.bits import operand_demands, up_to
from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form, LinearForms, is_linear
from lanefold.ir import ops
from lanefold.ir.graph import Node, count_uses, walk
from lanefold.ir.types import Number
from lanefold.rewrite.sums import WIDTHS, SumBuilder, resized


def regroup(
    roots: Sequence[Node], facts: Facts, builder: Callable[[LinearForms], SumBuilder] = SumBuilder
) -> list[Node]:
    uses = count_uses(roots)
    forms = LinearForms(facts.range, lambda node: uses[node] > 1)
    sums = builder(forms)

    def is_sum(node: Node) -> bool:
        return is_linear(node) and node.type.bits in WIDTHS

    def parts(node: Node) -> Sequence[Node]:
        return [atom.node for atom in forms[node].terms] if is_sum(node) else node.args

    order = list(walk(roots, children=parts))
    # Demand follows the forms, since an atom may end up in wider arithmetic than it began in.
    demanded = {root: root.type.mask for root in roots}
    for node in reversed(order):
        if is_sum(node):
            masks = [up_to(demanded[node]) & part.type.mask for part in parts(node)]
        else:
            masks = operand_demands(node, demanded[node])
        for part, mask in zip(parts(node), masks, strict=True):
            demanded[part] = demanded.get(part, 0) | mask

    new: dict[Node, Node] = {}
    rebuilt: dict[Node, Form] = {}
    for node in order:
        bits = node.type.bits
        if is_sum(node):
            terms, constant = forms[node]
            renamed = ((c, Form({Atom(new[a.node], a.signed): 1})) for a, c in terms.items())
            form = rebuilt[node] = Form.sum([*renamed, (1, Form({}, constant))])
            needed = next(width for width in WIDTHS if not demanded[node] >> width)
            new[node] = resized(sums.build(form, node, needed, facts.range(node)), bits)
            continue
        new[node] = node.with_args([new[arg] for arg in node.args])
        if node.op in (ops.LSHR, ops.ASHR) and (operand := node.args[0]) in rebuilt:
            is_wide = demanded[operand] >> 16 and uses[operand] == 1
            if is_wide and (shifted := _shift(node, rebuilt[operand], sums)):
                new[node] = resized(shifted, bits)
    return [new[root] for root in roots]


def _shift(node: Node, form: Form, sums: SumBuilder) -> Atom | None:
    """`form >> n` in narrower lanes than `form` needs, if multiples of 2**n can move outside."""
    bits, amount = node.type.bits, node.args[1].constant
    exact = sums.forms.exact(form, Number.integer(bits, node.op is ops.ASHR))
    if amount is None or amount >= bits or exact is None:
        return None
    wide = sums.number(exact, bits).bits
    # Low bits that only the constant has cannot carry.
    common = math.gcd(1 << amount, *exact.terms.values())
    step = (1 << amount) // common
    terms, constant = {a: c // common for a, c in exact.terms.items()}, exact.constant // common

    whole = Form({})
    if sums.number(Form(terms, constant), bits).bits == wide and len(terms) > 1:
        whole = Form({a: w for a, c in terms.items() if (w := (c + step // 2) // step)})
    fraction = Form.sum([(1, Form(terms, constant)), (-step, whole)])
    low, high = sums.forms.bounds(fraction)
    if whole.terms:  # Centre the fraction, so that it fits signed lanes.
        carried = (low + high + step) // (2 * step)
        whole, fraction = (
            Form(whole.terms, carried),
            Form(fraction.terms, constant - carried * step),
        )
    number = sums.number(fraction, bits)
    if number.bits >= wide or step >> number.bits:
        return None
    low, high = sums.forms.bounds(fraction)
    if low < number.lowest or high > number.highest:
        return None
    assert Form.sum([(step, whole), (1, fraction)]) == (terms, constant)

    graph, inner = node.graph, resized(sums.build(fraction, node, bits), number.bits)
    distance = graph.const(inner.type, step.bit_length() - 1)
    shifted = graph.apply(ops.ASHR if number.signed else ops.LSHR, inner, distance)
    total = Form.sum([(1, whole), (1, Form({sums.forms.atom(shifted, number.signed): 1}))])
    return sums.build(total, node, bits) if sums.number(total, bits).bits < wide else None

"""Rebuilds every sum from its linear form, as narrow as its range and its users allow."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from lanefold.analysis.bits import operand_demands, up_to
from lanefold.analysis.facts import Facts
from lanefold.analysis.linear import Atom, Form, LinearForms, is_linear
from lanefold.ir.graph import Node, count_uses, walk
from lanefold.rewrite.sums import WIDTHS, SumBuilder, resized

_SHORT_SUM = 8


def regroup(
    roots: Sequence[Node], facts: Facts, builder: Callable[[LinearForms], SumBuilder] = SumBuilder
) -> list[Node]:
    uses = count_uses(roots)
    forms = LinearForms(facts.range, lambda node: uses[node] > 1)
    unshared, sums = LinearForms(facts.range, limit=_SHORT_SUM), builder(forms)

    @functools.cache
    def form_of(node: Node) -> Form:
        """It looks into shared sums where their terms cancel, as in `(a + b - c) - a`."""
        form = forms[node]
        if len(form.terms) > 1 and any(is_linear(atom.node) for atom in form.terms):
            whole = unshared[node]
            if len(whole.terms) <= len(form.terms) and {*map(abs, whole.terms.values())} == {1}:
                return whole
        return form

    def is_sum(node: Node) -> bool:
        return is_linear(node) and node.type.bits in WIDTHS

    def parts(node: Node) -> Sequence[Node]:
        return [atom.node for atom in form_of(node).terms] if is_sum(node) else node.args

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
    for node in order:
        if is_sum(node):
            terms, constant = form_of(node)
            renamed = ((c, Form({Atom(new[a.node], a.signed): 1})) for a, c in terms.items())
            form = Form.sum([*renamed, (1, Form({}, constant))])
            needed = next(width for width in WIDTHS if not demanded[node] >> width)
            new[node] = resized(sums.build(form, node, needed, facts.range(node)), node.type.bits)
        else:
            new[node] = node.with_args([new[arg] for arg in node.args])
    return [new[root] for root in roots]

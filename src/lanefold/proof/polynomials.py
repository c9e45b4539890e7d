"""Integer sums and products in a normal form, which shows ring identities at any width."""

from collections import Counter
from typing import TypeAlias

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk

# The coefficient of each product of atoms, which are given by their ids, in order.
_Polynomial: TypeAlias = dict[tuple[int, ...], int]

_RING = (ops.ADD, ops.SUB, ops.MUL, ops.SHL)
_MOST_TERMS = 64


def _operands(node: Node) -> tuple[Node, ...]:
    """What a node is a polynomial in; nothing, if it is an atom. `x << n` is `x * (1 << n)`."""
    if node.flags or node.op not in _RING:
        return ()
    if node.op is not ops.SHL:
        return node.args
    graph, (value, amount) = node.graph, node.args
    if amount.constant is not None and amount.constant < node.type.bits:
        return value, graph.const(node.type, 1 << amount.constant)
    one = graph.const(node.type, 1)
    return () if value is one else (value, graph.apply(ops.SHL, one, amount))


def _combine(node: Node, a: _Polynomial, b: _Polynomial) -> _Polynomial:
    total: Counter[tuple[int, ...]] = Counter()
    if node.op in (ops.ADD, ops.SUB):
        total.update(a)
        (total.update if node.op is ops.ADD else total.subtract)(b)
    else:
        for left, m in a.items():
            for right, n in b.items():
                total[tuple(sorted(left + right))] += m * n
    return {term: n & node.type.mask for term, n in total.items() if n & node.type.mask}


def are_equal_polynomials(source: Node, target: Node) -> bool:
    """If so, `target` refines `source`: it has no atom, which might be poison, of its own."""
    forms: dict[Node, _Polynomial] = {}
    for node in walk([source, target], children=_operands):
        if parts := _operands(node):
            forms[node] = _combine(node, *(forms[part] for part in parts))
        elif node.constant is None:
            forms[node] = {(node.id,): 1}
        else:
            forms[node] = {(): node.constant} if node.constant else {}
        if len(forms[node]) > _MOST_TERMS:
            return False
    old, new = (
        {n for n in walk([root], children=_operands) if not _operands(n) and n.constant is None}
        for root in (source, target)
    )
    return forms[source] == forms[target] and new <= old

"""Integer sums and products in a normal form, which shows ring identities at any width."""

from collections import Counter
from functools import partial
from typing import TypeAlias

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk

# The coefficient of each product of atoms, which are given by their ids, in order.
_Polynomial: TypeAlias = dict[tuple[int, ...], int]

_MOST_TERMS = 64


def _operands(mask: int, node: Node) -> tuple[Node, ...]:
    """What the low bits in `mask` of a node are a polynomial in; nothing, if it is an atom."""
    graph, args = node.graph, node.args
    match node.op:
        case _ if node.flags:
            return ()
        case ops.ADD | ops.SUB | ops.MUL | ops.TRUNC:
            return args
        case ops.ZEXT | ops.SEXT if args[0].type.mask >= mask:
            return args
        case ops.AND if (args[1].constant or 0) & mask == mask:
            return args[:1]
        case ops.LSHR | ops.ASHR if args[1].constant == 0:
            return args[:1]
        case ops.SHL if args[1].constant is not None and args[1].constant < node.type.bits:
            return args[0], graph.const(node.type, 1 << args[1].constant)
        case ops.SHL if args[0].constant != 1:
            return args[0], graph.apply(ops.SHL, graph.const(node.type, 1), args[1])
    return ()


def _combine(node: Node, a: _Polynomial, b: _Polynomial) -> _Polynomial:
    total: Counter[tuple[int, ...]] = Counter()
    if node.op in (ops.ADD, ops.SUB):
        total.update(a)
        (total.update if node.op is ops.ADD else total.subtract)(b)
    else:
        for left, m in a.items():
            for right, n in b.items():
                total[tuple(sorted(left + right))] += m * n
    return total


def _live_bits(node: Node) -> int:
    """A mask of low bits, above which the node is zero."""
    mask = node.args[1].constant if node.op is ops.AND else None
    return node.type.mask if mask is None else (1 << mask.bit_length()) - 1


def are_equal_polynomials(source: Node, target: Node) -> bool:
    """If so, `target` refines `source`: it has no atom, which might be poison, of its own."""
    mask = _live_bits(source) | _live_bits(target)
    operands = partial(_operands, mask)
    forms: dict[Node, _Polynomial] = {}
    for node in walk([source, target], children=operands):
        if parts := [forms[part] for part in operands(node)]:
            form = _combine(node, *parts) if len(parts) == 2 else parts[0]
        else:
            form = {(node.id,): 1} if node.constant is None else {(): node.constant}
        forms[node] = {term: n & mask for term, n in form.items() if n & mask}
        if len(forms[node]) > _MOST_TERMS:
            return False
    old, new = (
        {n for n in walk([root], children=operands) if not operands(n) and n.constant is None}
        for root in (source, target)
    )
    return forms[source] == forms[target] and new <= old

"""The operations of LLVM IR that are neither primitives nor in the fixed-point layer."""

from collections.abc import Callable

from lanefold.ir import floating, ops
from lanefold.ir.definitions import Operation, number_of
from lanefold.ir.fixed_point import saturate, saturating_add, saturating_sub
from lanefold.ir.ops import Flag, Op
from lanefold.ir.terms import Term, Value, half, select, unordered, widen, width


def _named(
    name: str, definition: Callable[..., Term], *, lanewise: bool = True, commutative: bool = False
) -> Operation:
    definition.__name__ = name
    return Operation(definition, lanewise=lanewise, commutative=commutative)


def _funnel(high: Term, low: Term, n: Term, *, left: bool) -> Term:
    n = n % width(n)
    up, down = (n, width(n) - n) if left else (width(n) - n, n)
    return select(n == 0, high | low & 0 if left else low | high & 0, high << up | low >> down)


def _reversed(x: Term, piece: int) -> Term:
    bits, mask = number_of(x).bits, (1 << piece) - 1
    pieces = [(x >> at & mask) << (bits - piece - at) for at in range(0, bits, piece)]
    while len(pieces) > 1:
        pieces = [*pieces[2:], pieces[0] | pieces[1]]
    return pieces[0]


# Each has the name of its intrinsic.
LANEWISE = [
    fshl := _named("fshl", lambda a, b, n: _funnel(a, b, n, left=True)),
    fshr := _named("fshr", lambda a, b, n: _funnel(a, b, n, left=False)),
    bswap := _named("bswap", lambda x: _reversed(x, 8)),
    bitreverse := _named("bitreverse", lambda x: _reversed(x, 1)),
]

# LLVM leaves these a choice: to give a NaN for a signalling NaN, and to round only once. Their
# definitions are one way to choose, so a rule may match them, but may make them only where the
# choice cannot show or its pattern had it too.
minnum = _named("minnum", lambda a, b: floating.minimum_number(a, b), commutative=True)
maxnum = _named("maxnum", lambda a, b: floating.maximum_number(a, b), commutative=True)
fmuladd = _named("fmuladd", lambda a, b, c: a * b + c)
_QUICKER: dict[Op, Op] = {floating.minimum_number: minnum, floating.maximum_number: maxnum}
FLOATING = {
    **{op.name: op for op in (minnum, maxnum, fmuladd, floating.ldexp)},
    "minimumnum": floating.minimum_number,
    "maximumnum": floating.maximum_number,
}


def quickest(op: Op, flags: Flag) -> Op:
    """An operation that these flags make as good as `op`.

    LLVM's `minnum` is to order the two zeros, but its code for x86 does not.
    """
    return _QUICKER.get(op, op) if (Flag.nnan | Flag.nsz) in flags else op


# LLVM may round `smul.fix.sat` either way. It rounds down, and does so one lane at a time.
saturating_fixed_product = _named(
    "saturating_fixed_product",
    lambda a, b, point: saturate(half, widen(a) * widen(b) >> widen(point)),
)

_FLOAT_PREDICATES: dict[str, Callable[[Term, Term], Term]] = {
    "false": lambda a, b: unordered(a, b) & 0,
    "true": lambda a, b: unordered(a, b) | 1,
    "ord": lambda a, b: ~unordered(a, b),
    "one": lambda a, b: (a < b) | (a > b),
    "ueq": lambda a, b: ~((a < b) | (a > b)),
    "ult": lambda a, b: ~(a >= b),
    "ule": lambda a, b: ~(a > b),
    "ugt": lambda a, b: ~(a <= b),
    "uge": lambda a, b: ~(a < b),
}
# The predicates of `fcmp` that are not primitives.
PREDICATES = {name: _named(f"fcmp {name}", each) for name, each in _FLOAT_PREDICATES.items()}


# LLVM does better with these than with their definitions.
NATIVE = frozenset(
    [*LANEWISE, *PREDICATES.values(), *FLOATING.values(), saturating_add, saturating_sub]
)


def _reduction(op: Op) -> Operation:
    def reduce(value: Value) -> Value:
        """Folds the upper half onto the lower, and an odd lane in last."""
        node, graph = value.node, value.node.graph
        odd_lanes = []
        while (lanes := node.type.lanes) > 1:
            odd_lanes += [graph.shuffle([node], [lanes - 1])] * (lanes % 2)
            halves = (range(start, start + lanes // 2) for start in (0, lanes // 2))
            node = graph.apply(op, *(graph.shuffle([node], half) for half in halves))
        for lane in odd_lanes:
            node = graph.apply(op, node, lane)
        return Value(node, value.number)

    return _named(f"reduce_{op}", lambda x: Term(f"reduce_{op}({{}})", reduce, x), lanewise=False)


# By the operation that combines the lanes. Their operands count as unsigned.
REDUCTIONS = {
    op: _reduction(op)
    for op in (ops.ADD, ops.MUL, ops.AND, ops.OR, ops.XOR, ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX)
}
COMBINES: dict[Op, Op] = {reduction: op for op, reduction in REDUCTIONS.items()}

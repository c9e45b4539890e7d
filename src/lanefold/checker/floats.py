"""What LLVM leaves open about floats: which NaN comes out, and under `nsz` which zero."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanefold.checker.formulas import BOOLEAN, Formulas
from lanefold.ir import ops
from lanefold.ir.floating import FRACTION_BITS
from lanefold.ir.graph import Node
from lanefold.ir.ops import Flag, Op
from lanefold.ir.types import Type

# These let a result differ by more than can be said exactly.
APPROXIMATE = Flag.arcp | Flag.contract | Flag.afn | Flag.reassoc

# Each has the name of its intrinsic.
EXTREMES = [Op(a + b, commutative=True) for a in ("min", "max") for b in ("num", "imum", "imumnum")]
CANONICALIZE, FMULADD = Op("canonicalize"), Op("fmuladd")
PASS = Op("pass")  # Its operand, for the sake of its flags.
ARITHMETIC = {ops.FADD, ops.FSUB, ops.FMUL, ops.FDIV, ops.FREM, ops.FMA, ops.SQRT, ops.FPEXT}
ARITHMETIC |= {ops.FPTRUNC, *ops.TO_WHOLE, *EXTREMES, CANONICALIZE, FMULADD}

# The operand whose sign, when it is zero, changes more than the sign of a zero result.
_SIGN_READERS = {ops.FDIV: 1, ops.COPYSIGN: 1}


def _infinity(type: Type) -> int:
    return type.mask >> 1 >> FRACTION_BITS[type.bits] << FRACTION_BITS[type.bits]


def _quiet_bit(type: Type) -> int:
    return 1 << FRACTION_BITS[type.bits] - 1


def is_class(f: Formulas, value: Node, classes: int) -> Node:
    """`classes` is a mask, as `llvm.is.fpclass` takes."""
    type, bits = value.type, f.bits(value)
    sign, infinity, quiet = 1 << type.bits - 1, _infinity(type), _quiet_bit(type)
    sizes = [(0, 0), (1, 2 * quiet - 1), (2 * quiet, infinity - 1), (infinity, infinity)]
    magnitude = f.apply(ops.AND, bits, sign - 1)
    ranges = [
        (magnitude, infinity + 1, infinity + quiet - 1),
        (magnitude, infinity + quiet, sign - 1),
        *((bits, sign + low, sign + high) for low, high in reversed(sizes)),
        *((bits, low, high) for low, high in sizes),
    ]
    found = f.taint(f.false, [bits])
    for place, (tested, low, high) in enumerate(ranges):
        if classes >> place & 1:
            inside = f.apply(ops.ULE, f.apply(ops.SUB, tested, low), high - low)
            found = f.apply(ops.OR, found, inside)
    return found


class Floats:
    """Spells out float operations in primitives, with a variable for each choice."""

    def __init__(self, formulas: Formulas) -> None:
        self._f = formulas
        self._values: dict[Node, Node] = {}

    def value(self, node: Node) -> Node:
        """An equal float, but perhaps another NaN: all that arithmetic needs."""
        return self._values.get(node, node)

    def spell(self, node: Node, args: Sequence[Node], choose: Callable[[Type], Node]) -> Node:
        f, op, args = self._f, node.op, list(args)
        if Flag.nsz in node.flags and op in _SIGN_READERS:
            args[_SIGN_READERS[op]] = self._either_zero(args[_SIGN_READERS[op]], choose)
        flags = node.flags & (Flag.nnan | Flag.ninf)
        values = list(map(self.value, args)) if op in ARITHMETIC else args
        if op in EXTREMES:
            result = self._promising(flags, self._extreme(op.name, args, choose), values)
        elif op is FMULADD:
            product = f.apply(ops.FMUL, *values[:2])
            apart, fused = f.apply(ops.FADD, product, values[2]), f.apply(ops.FMA, *values)
            result = self._promising(flags, f.select(choose(BOOLEAN), apart, fused), values)
        elif op in (CANONICALIZE, PASS):
            result = self._promising(flags, values[0], [])
        else:
            result = f.make(op, node.type, values, None, flags)
        if Flag.nsz in node.flags:
            result = self._either_zero(result, choose)
        is_nan = f.apply(ops.UNO, result, result)
        if op not in ARITHMETIC or Flag.nnan in flags or is_nan is f.false:
            return result
        chosen = f.select(is_nan, self._nan(node, args, choose), result)
        self._values[chosen] = result
        return chosen

    def _promising(self, flags: Flag, result: Node, operands: Sequence[Node]) -> Node:
        f = self._f
        promises = (f.apply(ops.FABS, each, flags=flags) for each in (result, *operands))
        return f.taint(result, promises if flags else operands)

    def _either_zero(self, node: Node, choose: Callable[[Type], Node]) -> Node:
        f = self._f
        is_zero = f.apply(ops.OEQ, self.value(node), 0)
        zero = f.select(
            choose(BOOLEAN), *(f.const(node.type, s << node.type.bits - 1) for s in (1, 0))
        )
        return f.select(is_zero, zero, node)

    def _extreme(self, name: str, args: Sequence[Node], choose: Callable[[Type], Node]) -> Node:
        """-0.0 is less than 0.0. Only `minimum` and `maximum` always give NaN for one NaN."""
        f, (a, b) = self._f, map(self.value, args)
        is_negative = f.apply(ops.SLT, f.bits(a), 0)
        is_less = f.select(f.apply(ops.OEQ, a, b), is_negative, f.apply(ops.OLT, a, b))
        result = f.select(is_less, *((a, b) if name.startswith("min") else (b, a)))
        for exact, one, other in ((args[0], a, b), (args[1], b, a)):
            instead = one if name.endswith("imum") else other
            if name in ("minnum", "maxnum"):  # A signalling NaN may count as a quiet one, or not.
                instead = f.select(f.all([is_class(f, exact, 1), choose(BOOLEAN)]), one, other)
            result = f.select(f.apply(ops.UNO, one, one), instead, result)
        return result

    def _nan(self, node: Node, args: Sequence[Node], choose: Callable[[Type], Node]) -> Node:
        """Either sign; and no payload, or that of a NaN operand, made quiet or left as it is."""
        f, type = self._f, Type(node.type.bits)
        width, quiet = FRACTION_BITS[type.bits], _quiet_bit(type)
        fraction = f.const(Type(width), 0)
        for arg in args:
            old = FRACTION_BITS[arg.type.bits]
            kept = f.slice(arg, max(old - width, 0), min(old, width))
            kept = f.apply(ops.SHL, f.resize(kept, width), max(width - old, 0))
            is_nan = f.apply(ops.UNO, self.value(arg), self.value(arg))
            fraction = f.select(f.all([choose(BOOLEAN), is_nan]), kept, fraction)
        is_quiet = f.true if node.op is CANONICALIZE else f.apply(ops.EQ, fraction, 0)
        is_quiet = f.any([is_quiet, choose(BOOLEAN)])
        fraction = f.select(is_quiet, f.apply(ops.OR, fraction, quiet), fraction)
        exponent = f.const(Type(type.bits - width - 1), -1)
        return f.bitcast(f.concat([fraction, exponent, choose(BOOLEAN)]), node.type)

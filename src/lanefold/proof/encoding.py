"""The meaning of each scalar primitive, in Bitwuzla's bit-vectors and floats.

Shuffles, permutes and the bitcasts that regroup lanes get theirs from `lanes.scalarize`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from bitwuzla import Kind, RoundingMode, TermManager

from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.evaluate import table_entries
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import Flag, Op, Table
from lanefold.proof.float_laws import law

Formula: TypeAlias = Any  # A Bitwuzla term.


class Lane(NamedTuple):
    """A bit-vector, and whether it is poison. A division that traps is poison here."""

    bits: Formula
    poison: Formula


# Exponent and significand bits.
_FORMATS = {16: [5, 11], 32: [8, 24], 64: [11, 53]}
_INTEGER = {
    ops.ADD: Kind.BV_ADD,
    ops.SUB: Kind.BV_SUB,
    ops.MUL: Kind.BV_MUL,
    ops.AND: Kind.BV_AND,
    ops.OR: Kind.BV_OR,
    ops.XOR: Kind.BV_XOR,
    ops.SHL: Kind.BV_SHL,
    ops.LSHR: Kind.BV_SHR,
    ops.ASHR: Kind.BV_ASHR,
    ops.UDIV: Kind.BV_UDIV,
    ops.SDIV: Kind.BV_SDIV,
    ops.UREM: Kind.BV_UREM,
    ops.SREM: Kind.BV_SREM,
}
_COMPARISONS = {
    ops.EQ: Kind.EQUAL,
    ops.NE: Kind.DISTINCT,
    ops.ULT: Kind.BV_ULT,
    ops.ULE: Kind.BV_ULE,
    ops.SLT: Kind.BV_SLT,
    ops.SLE: Kind.BV_SLE,
}
# When the first operand is the result.
_EXTREMES = {
    ops.UMIN: Kind.BV_ULT,
    ops.UMAX: Kind.BV_UGT,
    ops.SMIN: Kind.BV_SLT,
    ops.SMAX: Kind.BV_SGT,
}
_ROUNDED = {
    ops.FADD: (Kind.FP_ADD, RoundingMode.RNE),
    ops.FSUB: (Kind.FP_SUB, RoundingMode.RNE),
    ops.FMUL: (Kind.FP_MUL, RoundingMode.RNE),
    ops.FDIV: (Kind.FP_DIV, RoundingMode.RNE),
    ops.FMA: (Kind.FP_FMA, RoundingMode.RNE),
    ops.SQRT: (Kind.FP_SQRT, RoundingMode.RNE),
    ops.FLOOR: (Kind.FP_RTI, RoundingMode.RTN),
    ops.CEIL: (Kind.FP_RTI, RoundingMode.RTP),
    ops.FTRUNC: (Kind.FP_RTI, RoundingMode.RTZ),
    ops.RINT: (Kind.FP_RTI, RoundingMode.RNE),
}
# On floats, and on their ranks as integers.
_FLOAT_ORDERS = {
    ops.OEQ: (Kind.FP_EQUAL, Kind.EQUAL),
    ops.OLT: (Kind.FP_LT, Kind.BV_SLT),
    ops.OLE: (Kind.FP_LEQ, Kind.BV_SLE),
}
_OVERFLOWS = {
    (ops.ADD, Flag.nuw): Kind.BV_UADD_OVERFLOW,
    (ops.ADD, Flag.nsw): Kind.BV_SADD_OVERFLOW,
    (ops.SUB, Flag.nuw): Kind.BV_USUB_OVERFLOW,
    (ops.SUB, Flag.nsw): Kind.BV_SSUB_OVERFLOW,
    (ops.MUL, Flag.nuw): Kind.BV_UMUL_OVERFLOW,
    (ops.MUL, Flag.nsw): Kind.BV_SMUL_OVERFLOW,
}
# A flag that promises that no bits are lost, and the operation that gets the operand back.
_INVERSES = {
    (ops.SHL, Flag.nuw): Kind.BV_SHR,
    (ops.SHL, Flag.nsw): Kind.BV_ASHR,
    (ops.LSHR, Flag.exact): Kind.BV_SHL,
    (ops.ASHR, Flag.exact): Kind.BV_SHL,
    (ops.UDIV, Flag.exact): Kind.BV_MUL,
    (ops.SDIV, Flag.exact): Kind.BV_MUL,
}
# The test of a float, and of its magnitude against that of infinity.
_FLOAT_CLASSES = {
    Flag.nnan: (Kind.FP_IS_NAN, Kind.BV_UGT),
    Flag.ninf: (Kind.FP_IS_INF, Kind.EQUAL),
}


def width_of(bits: Formula) -> int:
    return int(bits.sort().bv_size())


class Encoder:
    """Encodes scalar nodes. The formulas have their meaning only under its `laws`.

    Inputs, what a freeze picks and the bits of a computed NaN are all free constants. So a formula
    that cannot be satisfied is false whichever way those choices go.
    """

    # The float operations of which the solver is told only the laws.
    unknown_floats: frozenset[Op] = frozenset(ops.TRANSCENDENTALS)

    def __init__(self) -> None:
        self.manager = TermManager()
        self.lanes: dict[Node, Lane] = {}
        self._definitions: list[Formula] = []
        self._floats: dict[Formula, Formula] = {}
        self._computed: dict[Hashable, Formula] = {}
        self._lawful: list[Node] = []
        self._tables: dict[Table, Formula] = {}

    def __call__(self, kind: Any, *args: Formula, indices: Sequence[int] = ()) -> Formula:
        return self.manager.mk_term(kind, list(args), list(indices))

    def any(self, *formulas: Formula) -> Formula:
        if len(formulas) > 1:
            return self(Kind.OR, *formulas)
        return formulas[0] if formulas else self.manager.mk_false()

    def all(self, *formulas: Formula) -> Formula:
        if len(formulas) > 1:
            return self(Kind.AND, *formulas)
        return formulas[0] if formulas else self.manager.mk_true()

    def laws(self) -> Iterable[Formula]:
        """What holds of the free constants that stand for computed values."""
        laws = []
        for number, node in enumerate(self._lawful):  # A law may add to the list.
            twins = (n for n in self._lawful[:number] if (n.op, n.type) == (node.op, node.type))
            laws += [self.encode(law(node, twin)).bits for twin in (None, *twins)]
        return [*self._definitions, *(self.equals(each, 1) for each in laws)]

    def number(self, value: int, width: int) -> Formula:
        sort = self.manager.mk_bv_sort(width)
        return self.manager.mk_bv_value(sort, f"{value % (1 << width):x}", 16)

    def equals(self, bits: Formula, value: int) -> Formula:
        return self(Kind.EQUAL, bits, self.number(value, width_of(bits)))

    def resize(self, bits: Formula, width: int, signed: bool = False) -> Formula:
        if width <= width_of(bits):
            return self(Kind.BV_EXTRACT, bits, indices=[width - 1, 0])
        extend = Kind.BV_SIGN_EXTEND if signed else Kind.BV_ZERO_EXTEND
        return self(extend, bits, indices=[width - width_of(bits)])

    def as_float(self, bits: Formula) -> Formula:
        if bits in self._floats:
            return self._floats[bits]
        return self(Kind.FP_TO_FP_FROM_BV, bits, indices=_FORMATS[width_of(bits)])

    def same_float(self, a: Formula, b: Formula) -> Formula:
        """Any two NaNs are the same."""
        if a in self._floats or b in self._floats:
            return self(Kind.EQUAL, self.as_float(a), self.as_float(b))
        nans = (self._is_class(Flag.nnan, each) for each in (a, b))
        return self.any(self(Kind.EQUAL, a, b), self.all(*nans))

    def encode(self, root: Node) -> Lane:
        for node in walk([root], self.lanes):
            args = [self.lanes[arg] for arg in node.args]
            bits, poison = self._lane(node, args)
            broken = (self._breaks(flag, node, bits, args) for flag in node.flags)
            self.lanes[node] = Lane(bits, self.any(poison, *broken))
        return self.lanes[root]

    def thawed(self, width: int) -> Formula:
        """What a freeze makes of poison."""
        return self._fresh(width)

    def _fresh(self, width: int) -> Formula:
        return self.manager.mk_const(self.manager.mk_bv_sort(width))

    def _bit(self, bits: Formula, place: int) -> Formula:
        return self(Kind.BV_EXTRACT, bits, indices=[place, place])

    def _is_set(self, bits: Formula, place: int) -> Formula:
        return self.equals(self._bit(bits, place), 1)

    def _truth(self, formula: Formula) -> Formula:
        return self(Kind.ITE, formula, self.number(1, 1), self.number(0, 1))

    def _mode(self, mode: Any = RoundingMode.RNE) -> Formula:
        return self.manager.mk_rm_value(mode)

    def _float_bits(self, value: Formula, width: int) -> Formula:
        """SMT has one NaN, so this leaves the sign and payload of a NaN open."""
        if value not in self._computed:
            bits = self._computed[value] = self._fresh(width)
            self._definitions.append(self(Kind.EQUAL, self.as_float(bits), value))
            self._floats[bits] = value
        return self._computed[value]

    def _unknown_float(self, node: Node, args: Sequence[Formula]) -> Formula:
        key = node.op, frozenset(args) if node.op.commutative else tuple(args)
        if key not in self._computed:
            self._computed[key] = self._fresh(node.type.bits)
            self._lawful.append(node)
        return self._computed[key]

    def _magnitude(self, bits: Formula) -> Formula:
        return self.resize(self.resize(bits, width_of(bits) - 1), width_of(bits))

    def _is_class(self, flag: Flag, bits: Formula) -> Formula:
        """Whether a float is what `flag` rules out."""
        (of_float, of_magnitude), width = _FLOAT_CLASSES[flag], width_of(bits)
        if bits in self._floats:
            return self(of_float, self._floats[bits])
        exponent, significand = _FORMATS[width]
        infinity = self.number(((1 << exponent) - 1) << (significand - 1), width)
        return self(of_magnitude, self._magnitude(bits), infinity)

    def _compare(self, op: Op, a: Formula, b: Formula) -> Formula:
        """Floats that the solver has only as bits are compared as integers, which is cheaper."""
        if op is ops.UNE:
            return self(Kind.NOT, self._compare(ops.OEQ, a, b))
        unordered = self.any(self._is_class(Flag.nnan, a), self._is_class(Flag.nnan, b))
        if op is ops.UNO:
            return unordered
        of_floats, of_ranks = _FLOAT_ORDERS[op]
        if a in self._floats or b in self._floats:
            return self(of_floats, self.as_float(a), self.as_float(b))
        return self.all(self(Kind.NOT, unordered), self(of_ranks, self._rank(a), self._rank(b)))

    def _rank(self, bits: Formula) -> Formula:
        size, width = self._magnitude(bits), width_of(bits)
        negative = self.all(self._is_set(bits, width - 1), self(Kind.NOT, self.equals(size, 0)))
        return self(Kind.ITE, negative, self(Kind.BV_NOT, size), size)

    def _lane(self, node: Node, args: Sequence[Lane]) -> Lane:
        op, width = node.op, node.type.bits
        if op in ops.INPUTS:
            return Lane(self._fresh(width), self.manager.mk_const(self.manager.mk_bool_sort()))
        if op is ops.POISON:
            return Lane(self.number(0, width), self.manager.mk_true())
        if op is ops.FREEZE:
            ((bits, poison),) = args
            return Lane(self(Kind.ITE, poison, self.thawed(width), bits), self.any())
        if op is ops.SELECT:
            condition, yes, no = args
            chosen = self.equals(condition.bits, 1)
            poison = self.any(condition.poison, self(Kind.ITE, chosen, yes.poison, no.poison))
            either = yes.bits if yes is no else self(Kind.ITE, chosen, yes.bits, no.bits)
            return Lane(either, poison)
        operands = [arg.bits for arg in args]
        poison = self.any(*(arg.poison for arg in args), *self._out_of_domain(node, operands))
        return Lane(self._bits(node, operands), poison)

    def _bits(self, node: Node, args: Sequence[Formula]) -> Formula:
        op, width = node.op, node.type.bits
        sign = 1 << (width - 1)
        match op:
            case ops.CONST:
                return self.number(node.attr, width)
            case _ if op in _INTEGER:
                return self(_INTEGER[op], *args)
            case _ if op in _COMPARISONS:
                return self._truth(self(_COMPARISONS[op], *args))
            case _ if op in _EXTREMES:
                return self(Kind.ITE, self(_EXTREMES[op], *args), *args)
            case ops.TRUNC | ops.ZEXT | ops.SEXT | ops.BITCAST:
                return self.resize(args[0], width, op is ops.SEXT)
            case ops.ABS:
                negated = self(Kind.BV_NEG, *args)
                return self(Kind.ITE, self._is_set(args[0], width - 1), negated, *args)
            case ops.CTPOP:
                short = width.bit_length()
                ones = (self.resize(self._bit(args[0], place), short) for place in range(width))
                return self.resize(self(Kind.BV_ADD, self.number(0, short), *ones), width)
            case ops.CTLZ | ops.CTTZ:
                count = self.number(width, width)
                for zeros in reversed(range(width)):
                    found = self._is_set(args[0], zeros if op is ops.CTTZ else width - 1 - zeros)
                    count = self(Kind.ITE, found, self.number(zeros, width), count)
                return count
            case ops.LOOKUP:
                return self._lookup(node, args[0])
            case ops.FNEG:
                return self(Kind.BV_XOR, args[0], self.number(sign, width))
            case ops.FABS:
                return self._magnitude(args[0])
            case ops.COPYSIGN:
                magnitude = self.resize(args[0], width - 1)
                return self(Kind.BV_CONCAT, self._bit(args[1], width - 1), magnitude)
            case _ if op in ops.FLOAT_COMPARISONS:
                return self._truth(self._compare(op, *args))
            case _ if op in self.unknown_floats:
                return self._unknown_float(node, args)
            case ops.FPTOSI | ops.FPTOUI:
                rounding, value = self._mode(RoundingMode.RTZ), self.as_float(args[0])
                whole = self(Kind.FP_TO_SBV, rounding, value, indices=[width + 1])
                return self.resize(whole, width)
        return self._float_bits(self._float(node, args), width)

    def _float(self, node: Node, args: Sequence[Formula]) -> Formula:
        op = node.op
        if op in _ROUNDED:
            kind, mode = _ROUNDED[op]
            return self(kind, self._mode(mode), *map(self.as_float, args))
        if op in (ops.FPEXT, ops.FPTRUNC):
            return self._convert(Kind.FP_TO_FP_FROM_FP, self.as_float(args[0]), node.type.bits)
        if op in (ops.SITOFP, ops.UITOFP):
            signed = self.resize(args[0], width_of(args[0]) + 1, op is ops.SITOFP)
            return self._convert(Kind.FP_TO_FP_FROM_SBV, signed, node.type.bits)
        if op is ops.FREM:
            return self._fmod(*map(self.as_float, args))
        raise UnsupportedError(f"{op} has no SMT encoding")

    def _convert(self, kind: Any, value: Formula, width: int) -> Formula:
        return self(kind, self._mode(), value, indices=_FORMATS[width])

    def _fmod(self, a: Formula, b: Formula) -> Formula:
        """SMT's remainder rounds the quotient to nearest, and C's towards zero."""
        modulus = self(Kind.FP_ABS, b)
        nearest = self(Kind.FP_REM, self(Kind.FP_ABS, a), modulus)
        raised = self(Kind.FP_ADD, self._mode(), nearest, modulus)
        size = self(Kind.ITE, self(Kind.FP_IS_NEG, nearest), raised, nearest)
        return self(Kind.ITE, self(Kind.FP_IS_NEG, a), self(Kind.FP_NEG, size), size)

    def _lookup(self, node: Node, index: Formula) -> Formula:
        table, width = node.attr, node.type.bits
        places = max(1, (table.length - 1).bit_length())
        index = self.resize(index, places)
        if table.entries is None:
            if table not in self._tables:
                sort = self.manager.mk_array_sort(index.sort(), self.manager.mk_bv_sort(width))
                self._tables[table] = self.manager.mk_const(sort)
            return self(Kind.ARRAY_SELECT, self._tables[table], index)
        level = [self.number(int(entry), width) for entry in table_entries(table, node.type)]
        level += [self.number(0, width)] * ((1 << places) - len(level))
        for place in range(places):
            odd, pairs = self._is_set(index, place), zip(level[::2], level[1::2], strict=True)
            level = [self(Kind.ITE, odd, high, low) for low, high in pairs]
        return level[0]

    def _out_of_domain(self, node: Node, args: Sequence[Formula]) -> Iterator[Formula]:
        """When the result is poison although no operand is."""
        op, width = node.op, node.type.bits
        if op in ops.SHIFTS:
            yield self(Kind.BV_UGE, args[1], self.number(width, width))
        elif op in ops.DIVISIONS:
            yield self.equals(args[1], 0)
            if op in (ops.SDIV, ops.SREM):
                yield self(Kind.BV_SDIV_OVERFLOW, *args)
        elif op is ops.LOOKUP and node.attr.length <= node.args[0].type.mask:
            yield self(Kind.BV_UGE, args[0], self.number(node.attr.length, width_of(args[0])))
        elif op in (ops.FPTOSI, ops.FPTOUI):
            value = self._convert(Kind.FP_TO_FP_FROM_FP, self.as_float(args[0]), 64)
            whole = self(Kind.FP_RTI, self._mode(RoundingMode.RTZ), value)
            low = -(1 << (width - 1)) if op is ops.FPTOSI else 0
            least, beyond = (
                self._convert(Kind.FP_TO_FP_FROM_SBV, self.number(bound, width + 2), 64)
                for bound in (low, low + (1 << width))
            )
            yield self(Kind.FP_IS_INF, whole)
            yield self(Kind.FP_LT, whole, least)
            yield self(Kind.NOT, self(Kind.FP_LT, whole, beyond))

    def _breaks(self, flag: Flag, node: Node, result: Formula, lanes: Sequence[Lane]) -> Formula:
        """When `flag` makes the result poison."""
        op, args = node.op, [lane.bits for lane in lanes]
        if (op, flag) in _OVERFLOWS:
            return self(_OVERFLOWS[op, flag], *args)
        if (op, flag) in _INVERSES:
            return self(Kind.DISTINCT, self(_INVERSES[op, flag], result, args[1]), args[0])
        if op is ops.TRUNC:
            return self(
                Kind.DISTINCT, self.resize(result, width_of(*args), flag is Flag.nsw), *args
            )
        if flag is Flag.disjoint:
            return self(Kind.NOT, self.equals(self(Kind.BV_AND, *args), 0))
        if flag is Flag.nneg:
            return self._is_set(args[0], width_of(args[0]) - 1)
        if flag in _FLOAT_CLASSES:
            seen = [
                (node, result),
                *([] if op is ops.SELECT else zip(node.args, args, strict=True)),
            ]
            return self.any(*(self._is_class(flag, b) for each, b in seen if each.type.is_float))
        raise UnsupportedError(f"{op} {flag.name} has no SMT encoding")

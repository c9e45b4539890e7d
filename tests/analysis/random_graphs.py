"""Seeded random graphs of every operation, with the value of each node on many cases."""

import inspect
import random

import numpy as np

from lanefold.ir import fixed_point, ops
from lanefold.ir.definitions import Operation
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph, walk
from lanefold.ir.ops import NO_FLAGS, Flag, Table
from lanefold.ir.terms import Value
from lanefold.ir.types import Number, Type
from lanefold.proof.cases import random_values

LANES, CASES = 4, 96
WIDTHS = (1, 3, 8, 8, 16, 16, 32, 33, 64, 65)
DEFINED = [op for _, op in inspect.getmembers(fixed_point, lambda op: isinstance(op, Operation))]
EVERY = [*(op for op in ops.PRIMITIVES if op not in (ops.VARIABLE, ops.LOAD)), *DEFINED]
# Sums of products, in which analysis has the most to say.
ARITHMETIC = [ops.ADD, ops.SUB, ops.MUL] * 3 + [ops.SHL, ops.XOR, ops.TRUNC, ops.ZEXT, ops.SEXT]

_UNARY = (ops.ABS, ops.CTPOP, ops.CTLZ, ops.CTTZ, ops.FREEZE)
_FLOAT_ARITY = {
    **dict.fromkeys([ops.FNEG, ops.FABS, ops.SQRT, ops.FLOOR, ops.CEIL, ops.FTRUNC, ops.RINT], 1),
    **dict.fromkeys([ops.FADD, ops.FSUB, ops.FMUL, ops.FDIV, ops.FREM, ops.COPYSIGN], 2),
    **dict.fromkeys(ops.FLOAT_COMPARISONS, 2),
    **dict.fromkeys(ops.TRANSCENDENTALS, 1),
    ops.POW: 2,
    ops.FMA: 3,
}
_FLAGS = {
    **{op: [Flag.nuw, Flag.nsw] for op in (ops.ADD, ops.SUB, ops.MUL, ops.SHL)},
    **{op: [Flag.exact] for op in (ops.LSHR, ops.ASHR, ops.UDIV, ops.SDIV)},
    ops.OR: [Flag.disjoint],
}


class RandomGraph:
    """`nodes` has operands first, and `values` has each on `inputs`."""

    def __init__(self, seed, operations=EVERY, size=14):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.graph = Graph()
        self.bits = self.random.choice(WIDTHS)
        self.pool = [self._variable(name) for name in "abc"]
        for _ in range(size):
            self.pool.append(self._make(self.random.choice(operations)))
        self.nodes = list(walk(self.pool))
        self.inputs = {
            node: random_values(node.type, CASES * LANES, self.rng).reshape(CASES, LANES)
            for node in self.nodes
            if node.op is ops.VARIABLE
        }
        self.values = dict(zip(self.nodes, evaluate(self.nodes, self.inputs), strict=True))

    def _variable(self, name):
        """Most have few bits that vary, or analysis would know nothing of them."""
        bits = self.random.choice([1, 2, 3, 4, 8, max(self.bits // 2, 1), self.bits])
        node = self.graph.resize(
            self.graph.variable(Type(bits, LANES), name), self.bits, self._coin()
        )
        return (
            self.graph.apply(ops.ADD, node, self._constant(self.bits)) if self._coin(0.3) else node
        )

    def _coin(self, chance=0.5):
        return self.random.random() < chance

    def _constant(self, bits):
        lanes = random_values(Type(bits), LANES, self.rng).tolist()
        return self.graph.const(Type(bits, LANES), lanes if self._coin(0.15) else lanes[0])

    def _integer(self, bits):
        if self._coin(0.25):
            return self._constant(bits)
        node = self.random.choice(self.pool[-3:] if self._coin() else self.pool)
        return self.graph.resize(
            self.graph.bitcast(node, Type(node.type.bits, LANES)), bits, self._coin()
        )

    def _float(self, bits=32):
        return self._cast(ops.SITOFP, Type(bits, LANES, True), self._integer(self.bits))

    def _cast(self, op, type, node):
        return self.graph.node(op, type, [node])

    def _refit(self, node):
        return self.graph.shuffle([node], [lane % node.type.lanes for lane in range(LANES)])

    def _defined(self, op, bits):
        number = Number.integer(max(bits, 2), self._coin())
        statics = [Number.integer(self.random.choice(WIDTHS), self._coin())] * op.static
        count = 1 if op is fixed_point.saturate else 2
        args = [Value(self._integer(number.bits), number) for _ in range(count)]
        node = op.make(*statics, *args).node
        return node if op.lanewise else self._refit(node)

    def _make(self, op):
        graph, choice = self.graph, self.random.choice
        bits = self.bits if self._coin(0.75) else choice(WIDTHS)
        type, a, b = Type(bits, LANES), self._integer(bits), self._integer(bits)
        match op:
            case Operation():
                return self._defined(op, bits)
            case ops.CONST:
                return self._constant(bits)
            case ops.POISON:
                return graph.apply(ops.SELECT, self._integer(1), a, graph.node(op, type))
            case ops.SELECT:
                return graph.apply(op, self._integer(1), a, b)
            case ops.TRUNC:
                return graph.resize(a, self.random.randint(1, bits))
            case ops.ZEXT | ops.SEXT:
                return graph.resize(a, choice([bits + 1, 2 * bits]), op is ops.SEXT)
            case ops.FPEXT | ops.FPTRUNC:
                return self._cast(
                    op, Type(64 if op is ops.FPEXT else 16, LANES, True), self._float()
                )
            case ops.FPTOSI | ops.FPTOUI:
                return self._cast(op, type, self._float())
            case ops.SITOFP | ops.UITOFP:
                return self._cast(op, Type(32, LANES, True), a)
            case ops.BITCAST:
                return self._refit(graph.bitcast(a, Type(2 * bits, LANES // 2)))
            case ops.SHUFFLE:
                return graph.shuffle([a, b], self.random.choices(range(-1, 2 * LANES), k=LANES))
            case ops.PERMUTE:
                return graph.node(op, type, [a, self._integer(3)])
            case ops.LOOKUP:
                entries = self.rng.integers(0, 40, 6) + choice([0, -20, 120, 32750])
                table = Table(6, entries.astype("<u2").tobytes())
                return graph.node(op, Type(16, LANES), [self._integer(3)], table)
            case _ if op in _FLOAT_ARITY:
                return graph.apply(op, *(self._float() for _ in range(_FLOAT_ARITY[op])))
            case _ if op in _UNARY:
                return graph.apply(op, a)
            case ops.SHL | ops.LSHR | ops.ASHR if self._coin(0.7):
                b = graph.const(type, self.random.randrange(bits))
        flags = choice(_FLAGS[op]) if op in _FLAGS and self._coin(0.15) else NO_FLAGS
        return graph.node(op, graph.apply(op, a, b).type, [a, b], None, flags)

    def integers(self, node):
        """The lanes as Python integers, and where they are not poison."""
        bits, poison = self.values[node]
        return bits.astype(object), ~poison

"""Asks Z3 whether a claim on scalars holds when no operation rounds, overflows or underflows.

Integers are here only as far as such claims need them. An operation that has no meaning below is
an unknown function of its operands, so a counterexample means nothing until it is evaluated.
"""

from __future__ import annotations

import operator
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from fractions import Fraction
from itertools import combinations, count
from typing import Any

import z3

from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.ops import Flag, Op
from lanefold.ir.types import float_pattern, float_value, to_signed
from lanefold.proof import real_numbers as real
from lanefold.proof.claim import Case, Claim
from lanefold.proof.real_numbers import (
    FALSE,
    TRUE,
    Formula,
    Real,
    choice,
    every,
    negation,
    some,
)
from lanefold.proof.rounding import ARITHMETIC, CONSTANT_ERROR, FUNCTIONS, epsilon, is_round
from lanefold.proof.solver import OutOfTimeError, clock

# A constant may stand for a fraction whose two parts have a product no greater than this.
_SIMPLE = 1024
_POLLING = 0.02
_FIRST_TRY = 0.2  # Seconds.


_TO_WHOLE = {
    ops.FLOOR: real.Arithmetic.floor,
    ops.CEIL: real.Arithmetic.ceil,
    ops.FTRUNC: real.Arithmetic.truncate,
    ops.RINT: real.Arithmetic.nearest,
}
_FLOAT: dict[Op, Callable[..., Any]] = {
    ops.FADD: real.Arithmetic.add,
    ops.FSUB: lambda r, x, y: r.add(x, real.negate(y)),
    ops.FMUL: lambda r, x, y: real.multiply(x, y),
    ops.FDIV: lambda r, x, y: real.multiply(x, r.invert(y)),
    ops.FREM: real.Arithmetic.remainder,
    ops.FMA: lambda r, x, y, z: r.add(real.multiply(x, y), z),
    ops.FNEG: lambda r, x: real.negate(x),
    ops.FABS: lambda r, x: real.with_sign(x, FALSE),
    ops.COPYSIGN: lambda r, x, y: real.with_sign(x, choice(y.nan, r.fresh(z3.BoolSort()), y.minus)),
    ops.SQRT: real.Arithmetic.root,
    ops.EXP2: real.Arithmetic.exp2,
    ops.LOG2: real.Arithmetic.log2,
    ops.POW: real.Arithmetic.power,
    ops.SIN: lambda r, x: r.wave("sine", x),
    ops.COS: lambda r, x: r.wave("cosine", x),
    ops.FPEXT: lambda r, x: x,
    ops.FPTRUNC: lambda r, x: x,
    ops.OEQ: lambda r, x, y: real.equal(x, y),
    ops.UNE: lambda r, x, y: negation(real.equal(x, y)),
    ops.OLT: lambda r, x, y: real.less(x, y),
    ops.OLE: lambda r, x, y: some(real.less(x, y), real.equal(x, y)),
    ops.UNO: lambda r, x, y: some(x.nan, y.nan),
}
_LOGIC = {ops.AND: every, ops.OR: some, ops.XOR: operator.ne}
# For each: whether it reads its operands as signed, and its value before that wraps.
_INTEGER: dict[Op, tuple[bool, Callable[..., Formula]]] = {
    ops.EQ: (True, operator.eq),
    ops.NE: (True, operator.ne),
    ops.SLT: (True, operator.lt),
    ops.SLE: (True, operator.le),
    ops.ULT: (False, operator.lt),
    ops.ULE: (False, operator.le),
    ops.ADD: (True, operator.add),
    ops.SUB: (True, operator.sub),
    ops.SMIN: (True, lambda a, b: z3.If(a < b, a, b)),
    ops.SMAX: (True, lambda a, b: z3.If(a < b, b, a)),
    ops.UMIN: (False, lambda a, b: z3.If(a < b, a, b)),
    ops.UMAX: (False, lambda a, b: z3.If(a < b, b, a)),
    ops.ABS: (True, lambda a: z3.If(a < 0, -a, a)),
    ops.SEXT: (True, lambda a: a),
    ops.ZEXT: (False, lambda a: a),
}
# The operand that is the result whatever the other is, and the one that leaves the other as it is.
_EXTREME_MASKS = {ops.AND: (0, -1), ops.OR: (-1, 0)}


def _meant(node: Node) -> Fraction | None:
    """The simple fraction that a constant stands for, if it is not as simple itself."""
    value = float_value(node.attr, node.type.bits)
    if is_round(value):
        return None
    error = abs(value) * max(CONSTANT_ERROR, epsilon(node.type.bits) / 2)
    for below in range(2, _SIMPLE):
        above = round(value * below)
        if abs(above * below) > _SIMPLE:
            break
        if above % below and abs(above / below - value) <= error:
            return Fraction(above, below)
    return None


class _Encoder:
    """A float is a `Real`, a boolean a truth value, and any other integer its signed value."""

    def __init__(self, claim: Claim, approximate: bool) -> None:
        self.arithmetic = real.Arithmetic()
        self.facts = self.arithmetic.facts
        self.values: dict[Node, Any] = {}
        self.poison: dict[Node, Formula] = {}
        self._approximate = approximate
        self._casts: list[Node] = []
        for node in claim.nodes:
            self._encode(node, claim)
        self.facts += self._cast_laws()
        if claim.has([ops.EXP2, ops.LOG2, ops.POW]):
            self.facts += self.arithmetic.orders(self._logged(claim))

    def _logged(self, claim: Claim) -> list[Real]:
        """The numbers whose logarithms can matter: near a function, compared, or a result."""
        nodes = [node for goal in claim.goals for node in (goal.sources[0], goal.target)]
        for node in claim.nodes:
            if node.op in (ops.EXP2, ops.POW):
                nodes.append(node)
            if node.op in (ops.LOG2, ops.POW):
                nodes.append(node.args[0])
        return [self.values[node] for node in dict.fromkeys(nodes) if node.type.is_float]

    def _encode(self, node: Node, claim: Claim) -> None:
        poisons = [self.poison[arg] for arg in node.args]
        if node.op is ops.SELECT:
            condition, yes, no = (self.values[arg] for arg in node.args)
            poisons = [poisons[0], choice(condition, *poisons[1:])]
            if isinstance(yes, Real):
                value = Real(*(choice(condition, *pair) for pair in zip(yes, no, strict=True)))
            else:
                value = choice(condition, yes, no)
        else:
            value = self._value(node)
            poisons += self._out_of_domain(node)
            if node.op is ops.VARIABLE and claim.may_be_poison(node):
                poisons.append(self.arithmetic.fresh(z3.BoolSort()))
        if node.flags and (node.op is not ops.SELECT or node.flags & ~(Flag.nnan | Flag.ninf)):
            raise UnsupportedError(f"{node.op} {node.flags.name} has no meaning over the reals")
        # Where a promise is broken the value does not matter, so it may as well be kept.
        if Flag.ninf in node.flags:
            poisons.append(every(value.infinite, negation(value.nan)))
            value = value._replace(infinite=FALSE)
        if Flag.nnan in node.flags:
            poisons.append(value.nan)
            value = value._replace(nan=FALSE)
        self.values[node], self.poison[node] = value, some(*poisons)

    def _integer(self, node: Node, signed: bool = True) -> Formula:
        value = self.values[node]
        if node.type.bits == 1:
            return z3.If(value, -1 if signed else 1, 0)
        return value if signed else z3.If(value < 0, value + (1 << node.type.bits), value)

    def _wrapped(self, node: Node, value: Formula) -> Formula:
        """`value` is at most one turn outside the type."""
        if z3.is_bool(value):
            return value
        turn = 1 << node.type.bits
        value = z3.If(
            value >= turn // 2, value - turn, z3.If(value < -turn // 2, value + turn, value)
        )
        return value != 0 if turn == 2 else value

    def _unknown(self, node: Node) -> Any:
        if node.type.is_float:
            return self.arithmetic.variable()
        sort = z3.BoolSort() if node.type.bits == 1 else z3.IntSort()
        if node.args and not node.args[0].type.is_float:
            args = [self.values[arg] for arg in node.args]
            name = f"{node.op} {node.type} {node.args[0].type}"
            value = z3.Function(name, *(arg.sort() for arg in args), sort)(*args)
        else:
            value = self.arithmetic.fresh(sort)
        if node.type.bits > 1:
            self.facts += [value >= -(1 << (node.type.bits - 1)), value < 1 << (node.type.bits - 1)]
        return value

    def _operand(self, user: Node, node: Node) -> Any:
        if self._approximate and node.op is ops.CONST and user.op in ARITHMETIC | FUNCTIONS:
            return self.arithmetic.constant(float_value(node.attr, node.type.bits), _meant(node))
        return self.values[node]

    def _value(self, node: Node) -> Any:
        op, bits, args = node.op, node.type.bits, [self._operand(node, arg) for arg in node.args]
        match op:
            case ops.CONST if node.type.is_float:
                return self.arithmetic.constant(float_value(node.attr, bits))
            case ops.CONST:
                truth = TRUE if node.attr else FALSE
                return truth if bits == 1 else z3.IntVal(to_signed(node.attr, bits))
            case ops.FREEZE | ops.LOOKUP:
                raise UnsupportedError(f"{op} has no meaning over the reals")
            case _ if op in _FLOAT:
                return _FLOAT[op](self.arithmetic, *args)
            case _ if op in _TO_WHOLE:
                return self.arithmetic.whole(args[0], _TO_WHOLE[op](self.arithmetic, args[0].value))
            case ops.SITOFP | ops.UITOFP:
                whole = self._integer(node.args[0], op is ops.SITOFP)
                return self.arithmetic.number(z3.ToReal(whole))
            case ops.FPTOSI | ops.FPTOUI:
                return self._wrapped(node, self.arithmetic.truncate(args[0].value))
            case _ if op in _LOGIC and bits == 1:
                return _LOGIC[op](*args)
            case _ if op in _INTEGER:
                signed, compute = _INTEGER[op]
                return self._wrapped(node, compute(*(self._integer(a, signed) for a in node.args)))
        value = self._unknown(node)
        if op is ops.BITCAST:
            self._casts.append(node)
        elif op is ops.TRUNC and bits > 1:
            fits = z3.And(args[0] >= -(1 << (bits - 1)), args[0] < 1 << bits)
            self.facts.append(z3.Implies(fits, value == self._wrapped(node, args[0])))
        elif op in _EXTREME_MASKS:
            absorbing, neutral = _EXTREME_MASKS[op]
            for a, b in (args, args[::-1]):
                value = z3.If(a == absorbing, a, z3.If(z3.Or(a == neutral, a == b), b, value))
        return value

    def _out_of_domain(self, node: Node) -> Iterator[Formula]:
        op, bits = node.op, node.type.bits
        if op is ops.POISON:
            yield TRUE
        elif op in ops.SHIFTS:
            yield self._integer(node.args[1], signed=False) >= bits
        elif op in ops.DIVISIONS:
            dividend, divisor = map(self._integer, node.args)
            yield divisor == 0
            if op in (ops.SDIV, ops.SREM):
                yield z3.And(dividend == -(1 << (bits - 1)), divisor == -1)
        elif op in (ops.FPTOSI, ops.FPTOUI):
            x, low = self.values[node.args[0]], -(1 << (bits - 1)) if op is ops.FPTOSI else 0
            yield some(negation(x.finite), x.value <= low - 1, x.value >= low + (1 << bits))

    def _cast_laws(self) -> Iterator[Formula]:
        """The bits of a float give its sign and tell it from others."""
        casts = []
        for node in self._casts:
            word, x = (
                self.values[n] for n in sorted((node, *node.args), key=lambda n: n.type.is_float)
            )
            is_zero = z3.Or(word == 0, word == -(1 << (node.type.bits - 1)))
            signed = some(x.nan, (word < 0) == x.minus)
            yield some(self.poison[node], z3.And(signed, is_zero == x.zero))
            casts.append((node, word, x))
        for (first, a, x), (second, b, y) in combinations(casts, 2):
            if first.type.bits == second.type.bits:
                agree = z3.If(a == b, real.same(x, y), some(x.nan, negation(real.same(x, y))))
                yield some(self.poison[first], self.poison[second], agree)

    def refines(self, source: Node, target: Node) -> Formula:
        a, b = self.values[source], self.values[target]
        equal = real.same(a, b) if source.type.is_float else a == b
        return some(self.poison[source], every(negation(self.poison[target]), equal))

    def lane(self, model: z3.ModelRef, node: Node) -> int | None:
        def value_of(formula: Formula) -> Any:
            return model.eval(formula, model_completion=True)

        x = self.values[node]
        if value_of(self.poison[node]):
            return None
        if not node.type.is_float:
            return int(value_of(self._integer(node)).as_long()) & node.type.mask
        exact = value_of(x.size)
        exact = exact.approx(20) if z3.is_algebraic_value(exact) else exact
        size = "nan" if value_of(x.nan) else "inf" if value_of(x.infinite) else exact.as_decimal(60)
        return float_pattern(
            float("-" * bool(value_of(x.minus)) + size.rstrip("?")), node.type.bits
        )


def _check(solver: z3.Solver, deadline: float) -> z3.CheckSatResult:
    """Z3's own limit is in wall-clock time, so a thread watches the processor's."""
    finished, end = threading.Event(), time.process_time() + deadline - clock()

    def watch() -> None:
        while not finished.wait(_POLLING):
            if time.process_time() > end:
                solver.interrupt()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        result = solver.check()
    finally:
        finished.set()
        watcher.join()
    if result == z3.unknown and "keyboard" in solver.reason_unknown():
        raise KeyboardInterrupt
    return result


def _model(formula: Formula, deadline: float) -> z3.ModelRef | None:
    """Z3 is quick or lost by luck, so each try has another seed and twice the time.

    It also has a context of its own, so that its luck does not depend on earlier rules.
    """
    for seed in count():
        if clock() > deadline:
            break
        solver = z3.Solver(ctx=z3.Context())
        solver.set(random_seed=seed)
        solver.add(formula.translate(solver.ctx))
        result = _check(solver, min(deadline, clock() + _FIRST_TRY * 2 ** min(seed, 16)))
        if result != z3.unknown:
            return solver.model().translate(formula.ctx) if result == z3.sat else None
    raise OutOfTimeError


def _shape(claim: Claim, approximate: bool) -> Hashable:
    """What is left of a claim when floats have no size, so that all sizes share one proof."""
    rows, places = claim.pack()

    def row(node: Node, name: str, type: Any, args: Any, attr: Any, flags: Flag) -> Hashable:
        if node.op is ops.CONST and type.is_float:
            attr = repr(float_value(attr, type.bits)), approximate and _meant(node)
        return name, type.is_float or type, args, attr, flags

    return tuple([row(node, *each) for node, each in zip(claim.nodes, rows, strict=True)]), places


def search(claim: Claim, deadline: float, approximate: bool, proved: set[Hashable]) -> Case | None:
    """A case that may break the claim, or None for a proof, which `proved` remembers.

    If constants may be `approximate`, they stand for simple fractions.
    """
    if (shape := _shape(claim, approximate)) in proved:
        return None
    encoder = _Encoder(claim, approximate)
    assumed = (some(encoder.poison[node], encoder.values[node]) for node in claim.assumed)
    held = (some(*(encoder.refines(s, target) for s in sources)) for sources, target in claim.goals)
    model = _model(every(*encoder.facts, *assumed, negation(every(*held))), deadline)
    if model is not None:
        return {node: [encoder.lane(model, node)] for node in claim.inputs}
    proved.add(shape)
    return None

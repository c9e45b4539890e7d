"""Terms: the algebra in which rules, instructions and defined operations are written.

A term is generic in type and lane count, and its integers have a sign. Building it with nodes
for its variables picks the signless primitives: `a >> 1` is `lshr` for a u8 and `ashr` for an i8.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from lanefold.errors import Error
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.ops import Op
from lanefold.ir.types import Number, boolean, float_pattern

Operand: TypeAlias = "Term | int | float"
# A number, or the way to get one from another: `twice`, `half`, `signed`.
NumberSpec: TypeAlias = Number | Callable[[Number], Number]

_EXTENSIONS, _TRUNCATIONS = (ops.ZEXT, ops.SEXT, ops.FPEXT), (ops.TRUNC, ops.FPTRUNC)


class Value(NamedTuple):
    """A node, and how to read its bits."""

    node: Node
    number: Number

    def literal(self, value: int | float) -> Value:
        """A constant of this value's type."""
        type = self.node.type
        pattern = float_pattern(value, type.bits) if type.is_float else int(value)
        return Value(self.node.graph.const(type, pattern), self.number)


def same(number: Number) -> Number:
    return number


def twice(number: Number) -> Number:
    return Number(number.kind, 2 * number.bits)


def half(number: Number) -> Number:
    return Number(number.kind, number.bits // 2)


def signed(number: Number) -> Number:
    return Number("i", number.bits)


def unsigned(number: Number) -> Number:
    return Number("u", number.bits)


def resolve(spec: NumberSpec, number: Number) -> Number:
    return spec if isinstance(spec, Number) else spec(number)


def _operator(
    form: str, *choices: Op | None, swap: bool = False, reflected: bool = False
) -> Callable[[Term, Operand], Term]:
    make = _by_kind(*choices, swap=swap)
    if reflected:
        return lambda right, left: Term(form, make, left, right, roots=choices)
    return lambda left, right: Term(form, make, left, right, roots=choices)


def _by_kind(*choices: Op | None, swap: bool = False) -> Callable[..., Value]:
    """Builds the first, second or third primitive for unsigned, signed or float operands."""
    by_kind = dict(zip("uif", choices, strict=False))
    sign_matters = choices[0] is not choices[1] and ops.LSHR not in choices

    def make(*operands: Value | int | float) -> Value:
        values = coerce(operands)
        number = values[0].number
        op = by_kind.get(number.kind)
        for value in values:
            mixed = sign_matters and value.number != number
            if op is None or mixed or value.node.type != values[0].node.type:
                name = next(filter(None, choices))
                raise Error(f"no {name} of {' and '.join(str(v.number) for v in values)}")
        assert op
        nodes = [value.node for value in (values[::-1] if swap else values)]
        return Value(nodes[0].graph.apply(op, *nodes), boolean if op in ops.COMPARISONS else number)

    return make


def coerce(operands: Sequence[Value | int | float]) -> list[Value]:
    """Gives each literal the type of the first operand that has one."""
    for typed in operands:
        if isinstance(typed, Value):
            return [each if isinstance(each, Value) else typed.literal(each) for each in operands]
    raise Error("an operation needs an operand that is not a literal")


class Term:
    """`make` turns the built `args` into a value; `form` prints them.

    If there are `roots`, the value is one of those operations, on the terms among `args`.
    """

    __slots__ = ("args", "form", "make", "roots")

    def __init__(
        self, form: str, make: Callable[..., Value], *args: Any, roots: Sequence[Op | None] = ()
    ) -> None:
        self.form, self.make, self.args, self.roots = form, make, args, roots

    __add__ = _operator("{} + {}", ops.ADD, ops.ADD, ops.FADD)
    __radd__ = _operator("{} + {}", ops.ADD, ops.ADD, ops.FADD, reflected=True)
    __sub__ = _operator("{} - {}", ops.SUB, ops.SUB, ops.FSUB)
    __rsub__ = _operator("{} - {}", ops.SUB, ops.SUB, ops.FSUB, reflected=True)
    __mul__ = _operator("{} * {}", ops.MUL, ops.MUL, ops.FMUL)
    __rmul__ = _operator("{} * {}", ops.MUL, ops.MUL, ops.FMUL, reflected=True)
    # Integers divide as in C, towards zero. `floor_divide` is NumPy's division.
    __truediv__ = _operator("{} / {}", ops.UDIV, ops.SDIV, ops.FDIV)
    __rtruediv__ = _operator("{} / {}", ops.UDIV, ops.SDIV, ops.FDIV, reflected=True)
    __mod__ = _operator("{} % {}", ops.UREM, ops.SREM, ops.FREM)
    __lshift__ = _operator("{} << {}", ops.SHL, ops.SHL)
    __rlshift__ = _operator("{} << {}", ops.SHL, ops.SHL, reflected=True)
    __rshift__ = _operator("{} >> {}", ops.LSHR, ops.ASHR)
    __rrshift__ = _operator("{} >> {}", ops.LSHR, ops.ASHR, reflected=True)
    __and__ = __rand__ = _operator("{} & {}", ops.AND, ops.AND)
    __or__ = __ror__ = _operator("{} | {}", ops.OR, ops.OR)
    __xor__ = __rxor__ = _operator("{} ^ {}", ops.XOR, ops.XOR)
    __lt__ = _operator("{} < {}", ops.ULT, ops.SLT, ops.OLT)
    __le__ = _operator("{} <= {}", ops.ULE, ops.SLE, ops.OLE)
    __gt__ = _operator("{} > {}", ops.ULT, ops.SLT, ops.OLT, swap=True)
    __ge__ = _operator("{} >= {}", ops.ULE, ops.SLE, ops.OLE, swap=True)
    __eq__ = _operator("{} == {}", ops.EQ, ops.EQ, ops.OEQ)  # type: ignore[assignment]
    __ne__ = _operator("{} != {}", ops.NE, ops.NE, ops.UNE)  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __invert__(self) -> Term:
        return Term("~{}", lambda value: _xor(value, -1), self, roots=[ops.XOR])

    def __neg__(self) -> Term:
        return Term("-{}", _negate, self, roots=[ops.SUB, ops.FNEG])

    def __abs__(self) -> Term:
        return Term("abs({})", _absolute, self)

    def __bool__(self) -> bool:
        raise Error(f"`{self}` has no truth value: write (a < b) & (b < c), not a < b < c or `and`")

    def __str__(self) -> str:
        def show(arg: Any) -> str:
            if isinstance(arg, Term) and arg.form.startswith("{}") and self.form.endswith("}"):
                return f"({arg})"
            return getattr(arg, "__name__", None) or str(arg)

        return self.form.format(*map(show, self.args))


class Variable(Term):
    """In a rule it matches any node, or only a `constant`. `spec` gives its type.

    Where one variable of a rule gives its `lanes`, the others are scalars unless they give theirs.
    """

    __slots__ = ("constant", "lanes", "name", "spec")

    def __init__(
        self, name: str, spec: NumberSpec = same, *, constant: bool = False, lanes: int = 0
    ) -> None:
        super().__init__(name, self._unbound)
        self.name, self.spec, self.constant, self.lanes = name, spec, constant, lanes

    def _unbound(self) -> Value:
        raise Error(f"`{self.name}` is used, but the pattern does not bind it")


def build(
    term: Term, bindings: Mapping[Any, Value], finish: Callable[[Node], Node] | None = None
) -> Value:
    """The nodes of `term`, given its variables. `finish` may replace each as it is made."""
    return _built(term, dict(bindings), finish)


def _built(term: Term, built: dict[Term, Value], finish: Callable[[Node], Node] | None) -> Value:
    value = built.get(term)
    if value is None:
        args = [_built(arg, built, finish) if isinstance(arg, Term) else arg for arg in term.args]
        value = term.make(*args)
        if finish:
            value = Value(finish(value.node), value.number)
        built[term] = value
    return value


def variables_of(term: Term) -> list[Variable]:
    """In order of first use."""
    if isinstance(term, Variable):
        return [term]
    nested = (variables_of(arg) for arg in term.args if isinstance(arg, Term))
    return list(dict.fromkeys(variable for each in nested for variable in each))


_xor = _by_kind(ops.XOR, ops.XOR)
_subtract = _by_kind(ops.SUB, ops.SUB)


def _negate(value: Value) -> Value:
    if value.number.kind == "f":
        return Value(value.node.graph.apply(ops.FNEG, value.node), value.number)
    return _subtract(0, value)


def _absolute(value: Value) -> Value:
    if value.number.kind == "u":
        return value
    op = ops.ABS if value.number.signed else ops.FABS
    return Value(value.node.graph.apply(op, value.node), value.number)


def _function(name: str, *choices: Op | None) -> Callable[..., Term]:
    make = _by_kind(*choices)
    return lambda *args: Term(call_form(name, len(args)), make, *args, roots=choices)


def call_form(name: str, count: int) -> str:
    return f"{name}({', '.join(['{}'] * count)})"


minimum = _function("minimum", ops.UMIN, ops.SMIN)
maximum = _function("maximum", ops.UMAX, ops.SMAX)
count_ones = _function("count_ones", ops.CTPOP, ops.CTPOP)
leading_zeros = _function("leading_zeros", ops.CTLZ, ops.CTLZ)
trailing_zeros = _function("trailing_zeros", ops.CTTZ, ops.CTTZ)
freeze = _function("freeze", ops.FREEZE, ops.FREEZE, ops.FREEZE)
unordered = _function("unordered", None, None, ops.UNO)
sqrt = _function("sqrt", None, None, ops.SQRT)
floor = _function("floor", None, None, ops.FLOOR)
ceil = _function("ceil", None, None, ops.CEIL)
truncate = _function("truncate", None, None, ops.FTRUNC)
rint = _function("rint", None, None, ops.RINT)
exp2 = _function("exp2", None, None, ops.EXP2)
log2 = _function("log2", None, None, ops.LOG2)
power = _function("power", None, None, ops.POW)
sin = _function("sin", None, None, ops.SIN)
cos = _function("cos", None, None, ops.COS)
fma = _function("fma", None, None, ops.FMA)
copysign = _function("copysign", None, None, ops.COPYSIGN)


def _select(condition: Value, *arms: Value | int | float) -> Value:
    yes, no = coerce(arms)
    if condition.number != boolean or yes.node.type != no.node.type:
        raise Error(f"no select of {condition.number}, {yes.number} and {no.number}")
    return Value(yes.node.graph.apply(ops.SELECT, condition.node, yes.node, no.node), yes.number)


def select(condition: Term, yes: Operand, no: Operand) -> Term:
    return Term("select({}, {}, {})", _select, condition, yes, no, roots=[ops.SELECT])


def convert(spec: NumberSpec, value: Value) -> Value:
    """The one cast from `value`'s number to another."""
    node, old = value
    new, graph = resolve(spec, old), node.graph
    if "f" not in (old.kind, new.kind):
        return Value(graph.resize(node, new.bits, old.signed), new)
    if old == new:
        return value
    op = {
        "ff": ops.FPEXT if new.bits > old.bits else ops.FPTRUNC,
        "fi": ops.FPTOSI,
        "fu": ops.FPTOUI,
        "if": ops.SITOFP,
        "uf": ops.UITOFP,
    }[old.kind + new.kind]
    return Value(graph.node(op, new.type(node.type.lanes), (node,)), new)


def cast(spec: NumberSpec, x: Term) -> Term:
    return Term("cast({}, {})", convert, spec, x)


def cast_like(model: Term, x: Term) -> Term:
    return Term("cast_like({}, {})", lambda m, value: convert(m.number, value), model, x)


def widen(x: Term) -> Term:
    return Term("widen({})", lambda value: convert(twice, value), x, roots=_EXTENSIONS)


def narrow(x: Term) -> Term:
    return Term("narrow({})", lambda value: convert(half, value), x, roots=_TRUNCATIONS)


def _reinterpret(spec: NumberSpec, value: Value) -> Value:
    node, number = value.node, resolve(spec, value.number)
    lanes = node.type.lanes * node.type.bits // number.bits
    return Value(node.graph.bitcast(node, number.type(lanes)), number)


def reinterpret(spec: NumberSpec, x: Term) -> Term:
    """The same bits, as lanes of another number."""
    return Term("reinterpret({}, {})", _reinterpret, spec, x)


def like(x: Term, literal: int | float) -> Term:
    """A literal of the type of `x`."""
    return Term("like({}, {})", Value.literal, x, literal)


def width(x: Term) -> Term:
    return Term("width({})", lambda value: value.literal(value.number.bits), x)


def lowest(spec: NumberSpec, x: Term) -> Term:
    """The least value of a number, in the type of `x`."""
    return Term("lowest({}, {})", lambda s, v: v.literal(resolve(s, v.number).lowest), spec, x)


def highest(spec: NumberSpec, x: Term) -> Term:
    """The greatest value of a number, in the type of `x`."""
    return Term("highest({}, {})", lambda s, v: v.literal(resolve(s, v.number).highest), spec, x)


def _fits(spec: NumberSpec, value: Value) -> Value:
    node, old = value
    new, graph = resolve(spec, old), node.graph
    low, high = max(old.lowest, new.lowest), min(old.highest, new.highest)
    if low:
        node = graph.apply(ops.SUB, node, graph.const(node.type, low))
    return Value(graph.apply(ops.ULE, node, graph.const(node.type, high - low)), boolean)


def fits(spec: NumberSpec, x: Term) -> Term:
    """Whether the integer `x` is a value of another number too."""
    return Term("fits({}, {})", _fits, spec, x)


def shuffle(mask: Callable[[int], Iterable[int]], *sources: Term) -> Term:
    """Lanes of one or two sources. `mask` gives their numbers from a source's lane count."""

    def make(*values: Value) -> Value:
        nodes = [value.node for value in values]
        return Value(nodes[0].graph.shuffle(nodes, mask(nodes[0].type.lanes)), values[0].number)

    return Term(call_form(mask.__name__.strip("_"), len(sources)), make, *sources)


def joined(lanes: int) -> range:
    """The mask of a `shuffle` that puts two sources end to end."""
    return range(2 * lanes)


def phase(x: Term, first: int, step: int) -> Term:
    """Lanes `first::step`."""

    def make(value: Value, first: int, step: int) -> Value:
        mask = range(first, value.node.type.lanes, step)
        return Value(value.node.graph.shuffle([value.node], mask), value.number)

    return Term("phase({}, {}, {})", make, x, first, step)


def _spread(x: Value, first: int, count: int, model: Value) -> Value:
    mask = (first + lane % count for lane in range(model.node.type.lanes))
    return Value(x.node.graph.shuffle([x.node], mask), x.number)


def repeat(x: Term, count: int, model: Term) -> Term:
    """The first `count` lanes of `x`, again and again, to as many lanes as `model` has."""
    return Term("repeat({}, {}, {})", lambda v, n, m: _spread(v, 0, n, m), x, count, model)


def repeat_lane(x: Term, lane: int, model: Term) -> Term:
    return Term("repeat_lane({}, {}, {})", lambda v, n, m: _spread(v, n, 1, m), x, lane, model)


def lane_count(x: Term) -> Term:
    return Term("lane_count({})", lambda value: value.literal(value.node.type.lanes), x)


def lane_numbers(x: Term) -> Term:
    """0, 1, 2 and so on, in the type of `x`."""

    def make(value: Value) -> Value:
        type = value.node.type
        return Value(value.node.graph.const(type, range(type.lanes)), value.number)

    return Term("lane_numbers({})", make, x)


def permute(table: Term, indices: Term) -> Term:
    def make(table: Value, indices: Value) -> Value:
        type = table.node.type.with_lanes(indices.node.type.lanes)
        graph = table.node.graph
        return Value(graph.node(ops.PERMUTE, type, (table.node, indices.node)), table.number)

    return Term("permute({}, {})", make, table, indices)

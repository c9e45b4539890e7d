"""What stands in for a Python int or float that is known only at run time."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.types import f64, float_pattern
from lanefold.trace.arrays import Operand, Traced, call, pin
from lanefold.trace.context import graph, sizes
from lanefold.trace.elements import COMPARISONS, ufunc_element
from lanefold.trace.sizes import I64, Size

# No array that can be looped over has more elements, and a float64 holds every integer up to it.
_LARGEST_SIZE = 1 << 53
_SAFE = 1 << 62

_OPERATORS: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "add": ("add", operator.add),
    "sub": ("subtract", operator.sub),
    "mul": ("multiply", operator.mul),
    "truediv": ("divide", operator.truediv),
    "floordiv": ("floor_divide", operator.floordiv),
    "mod": ("remainder", operator.mod),
    "divmod": ("divmod", divmod),
    "pow": ("power", operator.pow),
    "lshift": ("left_shift", operator.lshift),
    "rshift": ("right_shift", operator.rshift),
    "and": ("bitwise_and", operator.and_),
    "or": ("bitwise_or", operator.or_),
    "xor": ("bitwise_xor", operator.xor),
    **{compare.__name__: (name, compare) for name, compare in COMPARISONS.items()},
}


class Symbol(Operand):
    """Arithmetic that we cannot follow exactly compiles the operands in."""

    def __neg__(self) -> Any:
        return _operate("mul", self, -1)

    def __pos__(self) -> Symbol:
        return self

    def __invert__(self) -> Any:
        return ~self.forced()

    def __abs__(self) -> Any:
        return abs(self.forced())

    def __bool__(self) -> bool:
        return bool(_operate("ne", self, 0))

    def __floor__(self) -> Any:
        return math.floor(self.forced())

    def __ceil__(self) -> Any:
        return math.ceil(self.forced())

    def __trunc__(self) -> Any:
        return math.trunc(self.forced())

    def __repr__(self) -> str:
        return str(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.real_type(), name):
            raise AttributeError(f"'{self.real_type().__name__}' object has no attribute '{name}'")
        return getattr(self.forced(), name)


class Integer(Symbol):
    """Its magnitude is at most `bound`. Guards keep it in an i64, as Python's own never wraps."""

    def __init__(self, value: Size, bound: int = _LARGEST_SIZE) -> None:
        self.value, self.bound = value, bound

    def reveal(self) -> int:
        return sizes().force(self.value)

    def real_type(self) -> type:
        return int

    def limit(self, bound: int) -> bool:
        """Tries to guard a smaller magnitude."""
        if self.bound > bound and sizes().within(self.value, -bound, bound):
            self.bound = bound
        return self.bound <= bound

    def __abs__(self) -> Any:
        return self if sizes().at_least(self.value, 0) else -self

    def __floor__(self) -> Integer:
        return self

    __ceil__ = __trunc__ = __floor__


class Real(Symbol):
    def __init__(self, node: Node, example: float) -> None:
        self.node, self.example = node, example

    def reveal(self) -> float:
        pin(self.node)
        return self.example

    def real_type(self) -> type:
        return float

    def __neg__(self) -> Real:
        return Real(graph().apply(ops.FNEG, self.node), -self.example)

    def __abs__(self) -> Real:
        return Real(graph().apply(ops.FABS, self.node), abs(self.example))

    def _whole(self, op: ops.Op, rounding: Callable[[float], int]) -> Any:
        if not _operate("lt", abs(self), float(_LARGEST_SIZE)):
            return rounding(self.reveal())
        node = graph().node(ops.FPTOSI, I64, (graph().apply(op, self.node),))
        value = sizes().symbol(
            graph().apply(ops.FREEZE, node), rounding(self.example), natural=False
        )
        return integer(value)

    def __floor__(self) -> Any:
        return self._whole(ops.FLOOR, math.floor)

    def __ceil__(self) -> Any:
        return self._whole(ops.CEIL, math.ceil)

    def __trunc__(self) -> Any:
        return self._whole(ops.FTRUNC, math.trunc)

    def __round__(self, digits: int | None = None) -> Any:
        return self._whole(ops.RINT, round) if digits is None else round(self.reveal(), digits)


def integer(value: Size, bound: int = _LARGEST_SIZE) -> Any:
    """A plain int where it is a constant."""
    value = sizes().resolve(value)
    return Integer(value, bound) if value.terms else value.offset


def size_of(value: Any) -> Size:
    """An integer that is used as an extent or an index."""
    if isinstance(value, Integer) and value.limit(_LARGEST_SIZE):
        return sizes().resolve(value.value)
    return Size(operator.index(value))


def as_real(value: Any) -> Real | None:
    """The float that equals a Python number, if there is one."""
    if isinstance(value, Real):
        return value
    if isinstance(value, Integer):
        if not value.limit(_LARGEST_SIZE):
            return None
        node = graph().node(ops.SITOFP, f64.type(), (sizes().node(value.value),))
        return Real(node, float(sizes().example(value.value)))
    if isinstance(value, int) and abs(value) > _LARGEST_SIZE:
        return None
    return Real(graph().const(f64.type(), float_pattern(value, 64)), float(value))


def _real_arithmetic(name: str, left: Any, right: Any) -> Any:
    ufunc, function = _OPERATORS[name]
    if name not in ("add", "sub", "mul", "truediv") and ufunc not in COMPARISONS:
        return NotImplemented
    a, b = as_real(left), as_real(right)
    if a is None or b is None or (name == "truediv" and not right):
        return NotImplemented
    element = ufunc_element(ufunc, f64, f64, f64)
    assert element
    node, example = element(a.node, b.node), function(a.example, b.example)
    if ufunc not in COMPARISONS:
        return Real(node, example)
    pin(node)
    return example


def _compare(name: str, a: Integer, b: Integer) -> bool:
    if name in ("eq", "ne"):
        return sizes().equal(a.value, b.value) == (name == "eq")
    if name in ("le", "gt"):
        a, b = b, a
    return sizes().at_least(a.value, b.value) == (name in ("ge", "le"))


def _product(a: Integer, b: Integer) -> Any:
    if a.bound * b.bound > _SAFE:
        a, b = sorted((a, b), key=lambda each: abs(sizes().example(each.value)))
        if a.value.terms:  # Leave the two as much room to grow as each other.
            small, large = (abs(sizes().example(x.value)).bit_length() for x in (a, b))
            a.limit(1 << max((62 + small - large) // 2, 0))
        if not b.limit(_SAFE // a.bound):
            return NotImplemented
    return integer(a.value * b.value, a.bound * b.bound)


def _integer_arithmetic(name: str, left: Any, right: Any) -> Any:
    a, b = (x if isinstance(x, Integer) else Integer(Size(+x), abs(x)) for x in (left, right))
    constant = None if isinstance(right, Integer) else right
    if name == "mul":
        return _product(a, b)
    if name in ("lshift", "rshift") and constant is not None and 0 <= constant < 62:
        return _operate("mul" if name == "lshift" else "floordiv", a, 1 << constant)
    if name == "and" and constant is not None and constant.bit_length() < 62:
        low_bits = constant if constant >= 0 else ~constant
        if not low_bits & (low_bits + 1):
            rest = _operate("mod", a, low_bits + 1)
            return rest if constant >= 0 else _operate("sub", a, rest)
    is_far = constant is not None and abs(constant) > _SAFE // 4
    if is_far and _OPERATORS[name][0] in COMPARISONS and a.limit(_SAFE // 16):
        return _OPERATORS[name][1](0, constant)
    if not all(x.bound <= _SAFE // 4 or x.limit(_SAFE // 16) for x in (a, b)):
        return NotImplemented
    if _OPERATORS[name][0] in COMPARISONS:
        return _compare(name, a, b)
    if name in ("add", "sub"):
        return integer(_OPERATORS[name][1](a.value, b.value), a.bound + b.bound)
    if name not in ("floordiv", "mod", "divmod") or not sizes().at_least(b.value, 1):
        return NotImplemented
    quotient, rest = sizes().resolve(a.value).divide(sizes().resolve(b.value))
    if rest != Size(0):
        divisor = sizes().force(b.value)
        quotient = sizes().floor_divide(a.value, divisor)
        rest = a.value - quotient * divisor
    both = integer(quotient, a.bound), integer(rest, b.bound)
    return both if name == "divmod" else both[name == "mod"]


def _operate(name: str, left: Any, right: Any) -> Any:
    ufunc, function = _OPERATORS[name]
    operands = left, right
    if any(isinstance(x, np.generic | np.ndarray) for x in operands):
        return call(ufunc, function, operands, {})
    if not all(isinstance(x, Symbol | int | float) for x in operands):
        return NotImplemented
    left, right = (integer(x.value, x.bound) if isinstance(x, Integer) else x for x in operands)
    result = NotImplemented
    if isinstance(left, Symbol) or isinstance(right, Symbol):
        whole = name != "truediv" and all(isinstance(x, Integer | int) for x in operands)
        result = (_integer_arithmetic if whole else _real_arithmetic)(name, left, right)
    if result is NotImplemented:
        return function(*[x.reveal() if isinstance(x, Traced) else x for x in operands])
    return result


def _define(name: str) -> None:
    setattr(Symbol, f"__{name}__", lambda left, right: _operate(name, left, right))
    if _OPERATORS[name][0] not in COMPARISONS:
        setattr(Symbol, f"__r{name}__", lambda right, left: _operate(name, left, right))


for _name in _OPERATORS:
    _define(_name)

"""Short vectors: building them, their dot products, and packing them into 32 bits."""

from collections.abc import Callable
from functools import reduce

from lanefold.ir.definitions import number_of, operation
from lanefold.ir.fixed_point import saturating_add, saturating_sub
from lanefold.ir.floating import clamp_signed_unit, clamp_unit
from lanefold.ir.terms import (
    Term,
    Value,
    build,
    call_form,
    cast,
    narrow,
    reinterpret,
    rint,
    shuffle,
    widen,
)
from lanefold.ir.types import Number, f32, u8, u32


def lane(x: Term, index: int) -> Term:
    def make(value: Value, index: int) -> Value:
        return Value(value.node.graph.shuffle([value.node], [index]), value.number)

    return Term("lane({}, {})", make, x, index)


def vector(*scalars: Term) -> Term:
    def make(first: Value, *rest: Value) -> Value:
        node, graph = first.node, first.node.graph
        for count, value in enumerate(rest, 1):
            last = graph.bitcast(value.node, first.node.type)
            node = graph.shuffle([node, graph.shuffle([last], [0] * count)], range(count + 1))
        return Value(node, first.number)

    return Term(call_form("vector", len(scalars)), make, *scalars)


def fold_lanes(combine: Callable[[Term, Term], Term], x: Term) -> Term:
    """Combines the lanes one by one, from the last to the first."""

    def make(value: Value) -> Value:
        lanes = [lane(x, index) for index in reversed(range(value.node.type.lanes))]
        return build(reduce(combine, lanes), {x: value})

    return Term("fold_lanes({})", make, x)


@operation(commutative=True, lanewise=False)
def dot(a: Term, b: Term) -> Term:
    """The sum of the products of all lanes, as a scalar."""
    return fold_lanes(Term.__add__, a * b)


@operation(lanewise=False)
def homogeneous_dot(a: Term, b: Term) -> Term:
    """`a` has three lanes and `b` four. The missing one counts as 1."""
    x, y, z = (lane(a, index) * lane(b, index) for index in range(3))
    return x + y + z + lane(b, 3)


def _four_times(lanes: int) -> list[int]:
    return [0] * 4


@operation(commutative=True, lanewise=False)
def replicated_dot(a: Term, b: Term) -> Term:
    """The `dot`, in each of four lanes."""
    return shuffle(_four_times, dot(a, b))


@operation(lanewise=False)
def replicated_homogeneous_dot(a: Term, b: Term) -> Term:
    return shuffle(_four_times, homogeneous_dot(a, b))


@operation(static=1, lanewise=False)
def pack_fields(field: Number, x: Term) -> Term:
    """Each integer lane cut down to a `field` of a u32, the first lowest."""
    return reinterpret(u32, cast(field, x))


def normalized(field: Number, x: Term) -> Term:
    """A float, in 32 bits, as a `field` whose greatest value means 1: an unorm or an snorm."""
    clamped = (clamp_signed_unit if field.signed else clamp_unit)(cast(f32, x))
    return cast(Number(field.kind, 32), rint(clamped * field.highest))


@operation(static=1, lanewise=False)
def pack_normalized(field: Number, x: Term) -> Term:
    return pack_fields(field, normalized(field, x))


@operation(static=1, lanewise=False)
def unpack_normalized(field: Number, packed: Term) -> Term:
    scaled = cast(f32, cast(Number(field.kind, 32), reinterpret(field, packed))) / field.highest
    return clamp_signed_unit(scaled) if field.signed else scaled


def on_bytes(function: Callable[[Term, Term], Term], a: Term, b: Term) -> Term:
    """A function of each unsigned byte of two parameters."""
    return reinterpret(number_of(a), function(reinterpret(u8, a), reinterpret(u8, b)))


@operation(commutative=True)
def saturating_add_bytes(a: Term, b: Term) -> Term:
    return on_bytes(saturating_add, a, b)


@operation()
def saturating_sub_bytes(a: Term, b: Term) -> Term:
    return on_bytes(saturating_sub, a, b)


@operation(commutative=True)
def normalized_mul_bytes(a: Term, b: Term) -> Term:
    """The product of bytes in which 255 means 1, rounded down."""
    return on_bytes(lambda x, y: narrow(widen(x) * widen(y) / 255), a, b)

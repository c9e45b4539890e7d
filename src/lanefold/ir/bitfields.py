"""Fields of an integer, and the bits that leave a sum. A signed integer has signed fields."""

from lanefold.ir import ops
from lanefold.ir.definitions import number_of, operation
from lanefold.ir.terms import (
    Term,
    Value,
    cast,
    cast_like,
    like,
    minimum,
    select,
    trailing_zeros,
    unsigned,
)
from lanefold.ir.types import Number


def only_if(condition: Term, x: Term) -> Term:
    """`x`, or poison where the condition fails."""

    def poison(value: Value) -> Value:
        return Value(value.node.graph.node(ops.POISON, value.node.type), value.number)

    return select(condition, x, Term("poison({})", poison, x))


def shift_count(x: Term, n: Term) -> Term:
    """`n` modulo the width of the parameter `x`, in its type."""
    return cast_like(x, n) & (number_of(x).bits - 1)


@operation(commutative=True)
def carry(a: Term, b: Term) -> Term:
    """1 if the unsigned sum wraps, or else 0."""
    return cast_like(a, cast(unsigned, a + b) < cast(unsigned, a))


@operation()
def borrow(a: Term, b: Term) -> Term:
    return cast_like(a, cast(unsigned, a) < cast(unsigned, b))


@operation()
def select_bits(mask: Term, ones: Term, zeros: Term) -> Term:
    return mask & ones | ~mask & zeros


def _lies_within(bits: int, offset: Term, count: Term) -> Term:
    offset, count = cast(unsigned, offset), cast(unsigned, count)
    return (count <= bits) & (offset <= bits - count)


def _field(x: Term, offset: Term, count: Term) -> Term:
    spare = number_of(x).bits - cast_like(x, count)
    return x << (spare - cast_like(x, offset)) >> spare


@operation()
def extract_field(x: Term, offset: Term, count: Term) -> Term:
    """`count` bits from `offset` up. It is poison if they are not all within `x`."""
    within = _lies_within(number_of(x).bits, offset, count)
    return select(count == 0, 0, only_if(within, _field(x, offset, count)))


@operation()
def insert_field(base: Term, field: Term, offset: Term, count: Term) -> Term:
    """`base` with `count` bits from `offset` up replaced. It is poison if it lacks any."""
    bits = number_of(base).bits
    ones = like(cast(unsigned, base), -1)
    mask = cast_like(base, ones >> (bits - cast_like(ones, count))) << cast_like(base, offset)
    merged = select_bits(mask, field << cast_like(base, offset), base)
    return select(count == 0, base, only_if(_lies_within(bits, offset, count), merged))


@operation()
def extract_wrapped_field(x: Term, offset: Term, count: Term) -> Term:
    """A GPU's `bfe`: `offset` and `count` are modulo the width, and the field ends with `x`."""
    offset, count = shift_count(x, offset), shift_count(x, count)
    within = offset + count < number_of(x).bits
    return select(count == 0, 0, select(within, _field(x, offset, count), x >> offset))


@operation()
def field_mask(count: Term, offset: Term) -> Term:
    """A GPU's `bfm`: `count` ones from `offset` up, both modulo the width."""
    return ((1 << shift_count(count, count)) - 1) << shift_count(count, offset)


@operation()
def insert_at_mask(mask: Term, field: Term, base: Term) -> Term:
    """A GPU's `bfi`: `field` moves up to the lowest bit of `mask`, and fills its ones."""
    offset = minimum(trailing_zeros(mask), number_of(mask).bits - 1)
    return select_bits(mask, field << offset, base)


def _place(x: Term, index: Term, bits: int) -> Term:
    """Where a piece of `x` starts, or poison if it has no such piece."""
    last = (number_of(x).bits - 1) // bits
    return only_if(cast(unsigned, index) <= last, cast_like(x, index) * bits)


def _piece(x: Term, index: Term, bits: int) -> Term:
    return cast_like(x, cast(Number(number_of(x).kind, bits), x >> _place(x, index, bits)))


@operation()
def extract_byte(x: Term, index: Term) -> Term:
    return _piece(x, index, 8)


@operation()
def extract_word(x: Term, index: Term) -> Term:
    """A word has 16 bits."""
    return _piece(x, index, 16)


@operation()
def place_byte(x: Term, index: Term) -> Term:
    """The low byte of `x` as byte `index`, among zeros."""
    return (x & 0xFF) << _place(x, index, 8)


@operation()
def place_word(x: Term, index: Term) -> Term:
    return (x & 0xFFFF) << _place(x, index, 16)

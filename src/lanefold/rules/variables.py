"""The variables of the built-in rules, and the conditions that several files share.

Each rule is tried with T as each of its `types`.
"""

from lanefold.ir.terms import Term, Variable, count_ones, half, twice, unsigned, width
from lanefold.ir.types import INTEGERS, SIGNED, UNSIGNED, Number, boolean

a, b, c = Variable("a"), Variable("b"), Variable("c")  # Any values of type T.
x, y = Variable("x", twice), Variable("y", twice)  # Any values of twice its width.
p, q = Variable("p", boolean), Variable("q", boolean)
j, k, n = (Variable(name, constant=True) for name in "jkn")  # Constants of type T.
K, N = (Variable(name, twice, constant=True) for name in "KN")  # Constants of twice its width.

# The types that have a wider one.
NARROW = [number for number in INTEGERS if number.bits < 64]
NARROW_SIGNED, NARROW_UNSIGNED = SIGNED[:-1], UNSIGNED[:-1]


def is_power_of_two(constant: Term) -> Term:
    return count_ones(constant) == 1


def unsigned_half(number: Number) -> Number:
    return unsigned(half(number))


def is_half_of_step(constant: Term, shift: Term) -> Term:
    """Whether adding `constant` makes `>> shift` round to nearest."""
    return (shift > 0) & (shift < width(shift)) & (constant == 1 << (shift - 1)) & (constant > 0)

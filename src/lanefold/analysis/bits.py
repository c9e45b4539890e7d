"""Known bits, which flow from operands to results, and demanded bits, which flow back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lanefold.analysis.ranges import Range
from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.types import to_signed


class KnownBits(NamedTuple):
    """The bits that are 0, and those that are 1, in every lane that is not poison."""

    zeros: int
    ones: int

    @staticmethod
    def of_range(range: Range) -> KnownBits:
        low, high = range.unsigned
        shared = ((1 << range.bits) - 1) & -(1 << (low ^ high).bit_length())
        return KnownBits(shared & ~low, shared & low)

    @property
    def trailing_zeros(self) -> int:
        return (~self.zeros & (self.zeros + 1)).bit_length() - 1


def known_bits(node: Node, args: Sequence[KnownBits]) -> KnownBits:
    """What the operands' known bits say of a primitive. Its range may say more."""
    op, mask = node.op, node.type.mask
    zeros = ones = 0
    amount = node.args[-1].constant if node.args else None
    if op is ops.AND:
        zeros, ones = args[0].zeros | args[1].zeros, args[0].ones & args[1].ones
    elif op is ops.OR:
        zeros, ones = args[0].zeros & args[1].zeros, args[0].ones | args[1].ones
    elif op is ops.XOR:
        known = (args[0].zeros | args[0].ones) & (args[1].zeros | args[1].ones)
        ones = (args[0].ones ^ args[1].ones) & known
        zeros = known & ~ones
    elif op in (ops.SELECT, ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX):
        zeros, ones = args[-2].zeros & args[-1].zeros, args[-2].ones & args[-1].ones
    elif op in (ops.ADD, ops.SUB):
        zeros = (1 << min(arg.trailing_zeros for arg in args)) - 1
    elif op is ops.MUL:
        zeros = (1 << sum(arg.trailing_zeros for arg in args)) - 1
    elif op in (ops.TRUNC, ops.ZEXT, ops.ROW):
        zeros, ones = args[0]
    elif op is ops.SEXT:
        zeros, ones = (to_signed(each, node.args[0].type.bits) for each in args[0])
    elif amount is not None and amount < node.type.bits:
        if op is ops.SHL:
            zeros, ones = ~(~args[0].zeros << amount), args[0].ones << amount
        elif op is ops.LSHR:
            zeros, ones = (each >> amount for each in args[0])
        elif op is ops.ASHR:
            zeros, ones = (to_signed(each, node.type.bits) >> amount for each in args[0])
    return KnownBits(zeros & mask, ones & mask)


def up_to(demanded: int) -> int:
    """The demanded bits and all below them, since carries travel up."""
    return (1 << demanded.bit_length()) - 1


def operand_demands(node: Node, demanded: int) -> list[int]:
    """The bits of each operand on which the `demanded` bits of `node`, and its poison, depend."""
    op, args = node.op, node.args
    every = [arg.type.mask for arg in args]
    if node.flags or not args:
        return every
    constant, sign = args[-1].constant, 1 << (args[0].type.bits - 1)
    if op in (ops.ADD, ops.SUB, ops.MUL):
        return [up_to(demanded)] * 2
    if op in (ops.AND, ops.OR) and constant is not None:
        return [demanded & (constant if op is ops.AND else ~constant), every[1]]
    if op in (ops.AND, ops.OR, ops.XOR, ops.TRUNC, ops.ZEXT, ops.ROW):
        return [demanded & mask for mask in every]
    if op is ops.SEXT:
        return [demanded & every[0] | (sign if demanded > every[0] else 0)]
    if op is ops.SELECT:
        return [every[0], demanded, demanded]
    if op is ops.SHL:
        return [up_to(demanded) if constant is None else demanded >> constant, every[1]]
    if op in (ops.LSHR, ops.ASHR) and constant is not None and constant < node.type.bits:
        moved = demanded << constant
        return [moved & every[0] | (sign if op is ops.ASHR and moved > every[0] else 0), every[1]]
    return every


def demanded_bits(roots: Sequence[Node]) -> dict[Node, int]:
    """The bits of each node that can reach a root."""
    demanded = {root: root.type.mask for root in roots}
    for node in reversed(list(walk(roots))):
        for arg, mask in zip(node.args, operand_demands(node, demanded[node]), strict=True):
            demanded[arg] = demanded.get(arg, 0) | mask
    return demanded

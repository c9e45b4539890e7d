"""The address that a getelementptr gives, and when it gives poison instead."""

from __future__ import annotations

from collections.abc import Sequence

from lanefold.checker import memory
from lanefold.checker.memory import Scalar
from lanefold.checker.state import State
from lanefold.checker.values import Value
from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.ops import NO_FLAGS, Flag
from lanefold.llvm.syntax import Parts


def advance(state: State, parts: Parts, args: Sequence[Value]) -> Value:
    steps, result = state.layout.steps(parts), []
    if steps is None:
        raise UnsupportedError("scalable vectors are not modelled")
    type = parts.operands[0].type
    space = (type.parts[0] if type.parts else type).size
    for number in range(max(map(len, args))):
        pointer, *indices = (arg[number % len(arg)] for arg in args)
        scaled = [
            (i.bits, size, index is None) for i, (index, size) in zip(indices, steps, strict=True)
        ]
        result.append(_lane(state, parts.words, space, pointer, scaled))
    return result


def _lane(
    state: State,
    words: Sequence[str],
    address_space: int,
    pointer: Scalar,
    steps: Sequence[tuple[Node, int, bool]],
) -> Scalar:
    """A step is an index, and so many bytes for each unit of it, or for a field in all."""
    assert pointer.object
    f, type = state.f, pointer.bits.type
    is_signed = "inbounds" in words or "nusw" in words
    flags = (Flag.nsw if is_signed else NO_FLAGS) | (Flag.nuw if "nuw" in words else NO_FLAGS)
    address, conditions = state.unguarded(pointer.bits)
    addresses, total, promises = [address], f.const(type, 0), []
    for index, size, is_field in steps:
        units = f.const(type, 1) if is_field else f.resize(index, type.bits, True, flags)
        offset = f.apply(ops.MUL, units, size, flags=flags)
        total = offset if total.constant == 0 else f.apply(ops.ADD, total, offset, flags=flags)
        if "nuw" in words:
            promises.append(f.apply(ops.ADD, address, offset, flags=Flag.nuw))
        if "nusw" in words:
            centred = f.apply(ops.XOR, address, 1 << type.bits - 1)
            promises.append(f.apply(ops.ADD, centred, offset, flags=Flag.nsw))
        addresses.append(address := _plus(state, address, offset))
    if flags:
        conditions.append(f.taint(f.true, [total, *promises]))
    if "inbounds" in words:
        stays = f.all(f.apply(ops.EQ, index, 0) for index, _, _ in steps)
        inside = (
            state.is_inside(a, pointer.object, 0, address_space) for a in dict.fromkeys(addresses)
        )
        conditions.append(f.any([stays, f.all(inside)]))
    for condition in conditions:
        address = f.guard(condition, address)
    return pointer._replace(bits=address)


def _plus(state: State, address: Node, offset: Node) -> Node:
    """With the constant outermost, where `memory.split` finds it."""
    f, (varying, constant) = state.f, memory.split(address)
    if offset.op is ops.CONST or varying is None:
        return f.apply(ops.ADD, address, offset)
    return f.apply(ops.ADD, f.apply(ops.ADD, varying, offset), constant)

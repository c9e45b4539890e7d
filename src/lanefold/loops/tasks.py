"""Emits work as a function of its own, whose parts the threads of a pool can call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.types import Type
from lanefold.llvm.spelling import spell_type
from lanefold.loops.bands import Interval
from lanefold.loops.memory import Memory
from lanefold.loops.program import Buffer
from lanefold.select.reductions import identity

# void share(ptr task, ptr context, i64 total, i64 grain, i64 threads) calls
# task(context, first, stop) for parts of 0 to `total` that start on multiples of `grain`.
SHARE = "lanefold_share"

# With less work for each, waking a thread that sleeps costs more than it gains.
INSTRUCTIONS_PER_THREAD = 250_000
_SLOT = 8
_ATOMIC_NAMES = {ops.SMIN: "min", ops.SMAX: "max"}  # The others have their own.


@contextmanager
def shared(
    memory: Memory,
    total: Node,
    grain: Node,
    instructions: Node,
    most_threads: int,
    totals: Mapping[Buffer, ops.Op],
) -> Iterator[tuple[Memory, Interval]]:
    """The body is emitted for a part of 0 to `total`, in a function that sees the same variables
    and buffers. It takes `instructions` in all.

    Each part combines `totals` of its own, and then those with the others'.
    """
    caller, index = memory.function, memory.index
    if most_threads == 1:
        yield memory, Interval(index.node(0), total)
        return
    task = caller.module.function("task", "void", ["ptr", "i64", "i64"])
    variables = [node for node in caller.values if node.op is ops.VARIABLE]
    context = caller.stack(_SLOT * (len(variables) + len(memory.pointers)))
    slots = iter(range(0, _SLOT * (len(variables) + len(memory.pointers)), _SLOT))

    def passed(type: str, operand: str) -> str:
        slot = next(slots)
        caller.do(f"store {type} {operand}, ptr {caller.offset(context, slot)}")
        return task.emit(f"load {type}, ptr {task.offset(task.parameters[0], slot)}")

    task.values = {node: passed(spell_type(node.type), caller.values[node]) for node in variables}
    # An atomic must be aligned, and a result need not be.
    types = {buffer: Type(buffer.element.bits) for buffer in totals}
    common = {buffer: caller.stack(_SLOT) for buffer in totals}
    pointers = {b: passed("ptr", pointer) for b, pointer in {**memory.pointers, **common}.items()}
    own = {buffer: task.stack(_SLOT) for buffer in totals}
    inner = memory.inside(task, pointers | own)
    for buffer, type in types.items():
        memory.store(type, memory.load(type, memory.pointers[buffer]), common[buffer])
        nothing = index.graph.const(type, identity(totals[buffer], type))
        inner.store(type, task.value(nothing), own[buffer])
    yield inner, Interval(*map(inner.known, task.parameters[1:]))
    for buffer, type in types.items():
        name, value = (
            _ATOMIC_NAMES.get(totals[buffer], totals[buffer].name),
            inner.load(type, own[buffer]),
        )
        task.emit(f"atomicrmw {name} ptr {pointers[buffer]}, {spell_type(type)} {value} monotonic")
    task.do("ret void")

    worthwhile = index.apply(ops.UDIV, instructions, INSTRUCTIONS_PER_THREAD)
    threads, stop = (
        caller.value(index.apply(ops.UMIN, worthwhile, most_threads)),
        caller.value(total),
    )
    is_small = caller.emit(f"icmp ult i64 {threads}, 2")
    with caller.when(is_small):
        caller.call(task, [context, "0", stop])
    with caller.when(caller.emit(f"xor i1 {is_small}, true")):
        numbers = [("i64", each) for each in (stop, caller.value(grain), threads)]
        caller.external(SHARE, "void", [("ptr", task.name), ("ptr", context), *numbers])
    for buffer, type in types.items():
        memory.store(type, memory.load(type, common[buffer]), memory.pointers[buffer])

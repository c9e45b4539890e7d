"""Emits the allocation of temporaries."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from lanefold.ir.graph import Node
from lanefold.llvm.writer import Function
from lanefold.loops.program import Buffer

STACK_BYTES = 16384  # Temporaries that total more come from malloc.


@contextmanager
def allocated(
    function: Function, shapes: Mapping[Buffer, Sequence[Node]], on_failure: str
) -> Iterator[dict[Buffer, str]]:
    """A pointer to room for each shape. If there is none, the instruction `on_failure` runs in
    place of the body."""
    if not shapes:
        yield {}
        return
    offsets, total = _laid_out(function, shapes)
    word, alignment = function.module.word, function.module.alignment
    # Weak, so that the object links where there is no C library. Their addresses are data of our
    # own, since a linker script for such a place may have no room for a table of global offsets.
    function.module.declare(f"declare extern_weak ptr @malloc({word})")
    function.module.declare("declare extern_weak void @free(ptr)")
    for name in ("malloc", "free"):
        function.module.declare(f"@.{name} = private constant ptr @{name}")
    stack, failed, done = function.stack(STACK_BYTES), *map(function.fresh, ("failed", "done"))
    large, where = function.emit(f"icmp ugt i64 {total}, {STACK_BYTES}"), ["null", stack]
    with function.when(large, ["ptr", "ptr"], where):
        malloc, free = (function.emit(f"load ptr, ptr @.{name}") for name in ("malloc", "free"))
        for each in (malloc, free):
            function.branch(function.emit(f"icmp ne ptr {each}, null"), failed)
        most = 2**function.module.convention.word - 1
        operands = [("i64", _add(function, total, alignment - 1)), ("i64", str(most))]
        size = function.to_word(function.external("llvm.umin.i64", "i64", operands))
        block = function.emit(f"call ptr {malloc}({word} {size})")
        function.branch(function.emit(f"icmp ne ptr {block}, null"), failed)
        operands = [("ptr", function.offset(block, alignment - 1)), (word, str(-alignment))]
        where[:] = block, function.external(f"llvm.ptrmask.p0.{word}", "ptr", operands)
    heap, base = where
    with function.scope():
        yield {buffer: function.offset(base, offset) for buffer, offset in offsets.items()}
    with function.when(large):
        function.do(f"call void {function.emit('load ptr, ptr @.free')}(ptr {heap})")
    function.do(f"br label %{done}")
    function.start(failed)
    function.do(on_failure)
    function.join(done)


def _add(function: Function, a: str, b: int | str) -> str:
    return function.external("llvm.uadd.sat.i64", "i64", [("i64", a), ("i64", str(b))])


def _laid_out(
    function: Function, shapes: Mapping[Buffer, Sequence[Node]]
) -> tuple[dict[Buffer, str], str]:
    """Where each starts, and the total. Sizes saturate, so that one too large to represent is too
    large for malloc."""
    offsets, total, alignment = {}, "0", function.module.alignment
    for buffer, shape in shapes.items():
        offsets[buffer], size = total, str(buffer.dtype.itemsize)
        for extent in shape:
            operands = [("i64", size), ("i64", function.value(extent)), ("i32", "0")]
            size = function.external("llvm.umul.fix.sat.i64", "i64", operands)
        beyond = _add(function, _add(function, total, size), alignment - 1)
        total = function.emit(f"and i64 {beyond}, {-alignment}")
    return offsets, total

"""Calls a compiled kernel under QEMU, with its arrays placed so that a stray access shows."""

from typing import NamedTuple

import numpy as np

from lanefold import targets
from lanefold.llvm import codegen
from tests.qemu import guest

VECTOR = 128  # The widest.

# Nothing is freed, so the heap only has to outlast one run.
HEAP = """
@heap = internal global [67108864 x i8] zeroinitializer, align 8
@used = internal global {word} 8
define ptr @malloc({word} %size) {{
  %used = load {word}, ptr @used
  %padded = add {word} %size, 7
  %taken = and {word} %padded, -8
  %after = add {word} %used, %taken
  store {word} %after, ptr @used
  %block = getelementptr i8, ptr @heap, {word} %used
  ret ptr %block
}}
define void @free(ptr %block) {{
  ret void
}}"""


class Layout(NamedTuple):
    """`pad` rounds rows up to whole vectors. Elements are `step` apart along every axis. An array
    lies `skew` elements after a forbidden page, or with `at_end` it ends where one starts."""

    pad: bool = False
    step: int = 1
    skew: int = 0
    at_end: bool = False

    def strides(self, array):
        strides, size = [], array.itemsize
        for axis in reversed(range(array.ndim)):
            if self.pad and axis == 0 and array.ndim > 1:
                size += -size % VECTOR
            strides.insert(0, size * self.step)
            size *= abs(self.step) * array.shape[axis]
        return strides


class Placed(NamedTuple):
    like: np.ndarray
    offset: int
    strides: list[int]

    def view(self, memory):
        return np.ndarray(self.like.shape, self.like.dtype, memory, self.offset, self.strides)


class Caller:
    """Gathers calls of one kernel, to make them all in one run."""

    def __init__(self, kernel):
        self.kernel, self.cpu = kernel, targets.cpu(kernel.target)
        self.module = codegen.new_module(self.cpu)
        self.module.declare(HEAP.format(word=self.module.word))
        self.function = self.module.function("calls", "void", ["ptr"], exported=True)
        # The first page has each call's status.
        self.size, self.guards = 2 * guest.PAGE, [guest.PAGE]
        self.inputs, self.results = [], []

    def add(self, args, results, layout):
        """`results` give only their shapes and dtypes."""
        operands = []
        for arg in args:
            if isinstance(arg, np.ndarray):
                self.inputs.append(self._place(arg, layout))
                operands.append(self._descriptor(self.inputs[-1]))
            else:
                operands.append(_number(np.asarray(arg)))
        placed = [self._place(np.asarray(result), layout) for result in results]
        operands += map(self._descriptor, placed)
        status = self.function.external(self.kernel.name, "i32", operands)
        self.function.do(f"store i32 {status}, ptr {self._at(4 * len(self.results))}")
        self.results.append(placed)

    def run(self):
        """Each call's status and results. Nothing else may change."""
        self.function.do("ret void")
        before = bytearray(np.random.default_rng(0).bytes(self.size))
        for each in self.inputs:
            each.view(before)[...] = each.like
        driver, kernel = codegen.object_code(self.module, self.cpu), self.kernel.object
        after = guest.run(
            self.kernel.target, driver, "calls", before, libraries=[kernel], guards=self.guards
        )
        for each in (each for results in self.results for each in results):
            bits = each._replace(like=each.like.view(f"u{each.like.itemsize}"))
            bits.view(before)[...] = bits.view(after)
        is_kept = before[guest.PAGE :] == after[guest.PAGE :]
        assert is_kept, "the kernel wrote outside its results"
        statuses = np.frombuffer(after, np.int32, len(self.results))
        return [
            (status, [each.view(after) for each in results])
            for status, results in zip(statuses, self.results, strict=True)
        ]

    def _at(self, offset):
        return self.function.offset(self.function.parameters[0], offset)

    def _place(self, array, layout):
        strides = layout.strides(array)
        reaches = [max(n - 1, 0) * stride for n, stride in zip(array.shape, strides, strict=True)]
        span = sum(map(abs, reaches)) + array.itemsize
        start = self.size + layout.skew * array.itemsize
        end = start + span + -(start + span) % guest.PAGE
        self.guards.append(end)
        self.size = end + guest.PAGE
        low = end - span if layout.at_end else start
        return Placed(array, low - sum(reach for reach in reaches if reach < 0), strides)

    def _descriptor(self, placed):
        function, word = self.function, self.cpu.convention.word // 8
        lists = placed.like.shape, placed.strides
        words = (np.array(each, f"i{word}").tobytes() for each in lists)
        descriptor = function.stack(3 * word)
        for number, field in enumerate(
            [self._at(placed.offset), *map(self.module.constant, words)]
        ):
            function.do(f"store ptr {field}, ptr {function.offset(descriptor, word * number)}")
        return "ptr", descriptor


def _number(value):
    integer, bits = f"i{8 * value.itemsize}", str(value.view(f"i{value.itemsize}"))
    if value.dtype.kind != "f" or value.itemsize == 2:  # C gets a half as its bits.
        return integer, bits
    real = "float" if value.itemsize == 4 else "double"
    return real, f"bitcast ({integer} {bits} to {real})"

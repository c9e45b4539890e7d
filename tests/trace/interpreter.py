"""A reference interpreter of programs, which also checks what a program promises."""

import inspect

import numpy as np

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import walk
from lanefold.loops.program import Buffer, Check, Extent, Role, Stride
from lanefold.trace import trace

COMBINE = {
    ops.ADD: (np.add, "u"),
    ops.FADD: (np.add, "f"),
    ops.AND: (np.bitwise_and, "u"),
    ops.OR: (np.bitwise_or, "u"),
    ops.XOR: (np.bitwise_xor, "u"),
    ops.UMIN: (np.minimum, "u"),
    ops.UMAX: (np.maximum, "u"),
    ops.SMIN: (np.minimum, "i"),
    ops.SMAX: (np.maximum, "i"),
}


class GuardError(Exception):
    pass


class CheckError(Exception):
    pass


def bits(array):
    return np.asarray(array).view(f"u{array.dtype.itemsize}")


class Machine:
    """Every buffer is a flat C-contiguous array, with a record of which elements are written."""

    def __init__(self, program, values):
        self.variables, self.memory, self.written = {}, {}, {}
        for parameter in program.parameters:
            value = np.asarray(values[parameter.name])
            assert value.dtype == parameter.dtype
            if isinstance(parameter, Buffer):
                self.place(parameter, value, written=True)
            else:
                self.variables[parameter] = int(bits(value))
        if not all(map(self.number, program.guards)):
            raise GuardError
        for buffer in program.parameters:
            if isinstance(buffer, Buffer):
                assert self.shape(buffer) == values[buffer.name].shape
        for buffer in program.results + program.temporaries:
            self.place(buffer, np.zeros(self.shape(buffer), buffer.dtype), written=False)

    def place(self, buffer, array, written):
        self.memory[buffer] = bits(array).flatten()
        self.written[buffer] = np.full(array.size, written)
        for axis, extent in enumerate(array.shape):
            self.variables[Extent(buffer.name, axis)] = extent
            stride = array.itemsize * int(np.prod(array.shape[axis + 1 :]))
            self.variables[Stride(buffer.name, axis)] = stride

    def number(self, node):
        if node.constant is not None:
            return node.constant
        if node.op is ops.VARIABLE:
            return self.variables[node.attr]
        return int(self.values([node], ())[0].view(np.int64)[0])

    def shape(self, buffer):
        return tuple(map(self.number, buffer.shape))

    def locate(self, access, counters):
        """The buffer that owns the memory, and the elements of it."""
        buffer, offset = access.buffer, np.zeros(1, np.int64)
        for subscript, extent, stride in zip(
            access.subscripts, buffer.shape, buffer.strides, strict=True
        ):
            at = subscript.offset + (self.number(subscript.base) if subscript.base else 0)
            at = at + sum(step * counters[loop] for loop, step in subscript.steps)
            assert buffer.role is Role.VIEW or np.all((at >= 0) & (at < self.number(extent)))
            offset = offset + at * self.number(stride)
        owner = buffer.base or buffer
        if owner.role is Role.CONSTANT and owner not in self.memory:
            self.place(owner, np.frombuffer(owner.contents, owner.dtype), written=True)
        assert (offset >= 0).all()
        return owner, offset // owner.dtype.itemsize

    def load(self, access, counters):
        owner, elements = self.locate(access, counters)
        assert self.written[owner][elements].all()
        return self.memory[owner][elements]

    def values(self, roots, counters):
        inputs = {}
        for node in walk(roots):
            if node.op is ops.VARIABLE:
                inputs[node] = np.array([self.variables[node.attr]], np.uint64)
            elif node.op is ops.LOAD:
                inputs[node] = self.load(node.attr, counters)
            elif node.op is ops.LOOKUP and node.attr.source:
                start, axis = node.attr.source
                index = list(start.subscripts)
                assert not any(subscript.steps for subscript in index)
                index[axis] = index[axis]._replace(steps=((0, 1),))
                line = start._replace(subscripts=tuple(index))
                inputs[node.attr] = self.load(line, [np.arange(node.attr.length)])
        results = evaluate(roots, inputs)
        assert not any(result.poison.any() for result in results)
        return [np.array(result.bits[:, 0]) for result in results]

    def run(self, step):
        extents = list(map(self.number, step.extents))
        assert min(extents, default=0) >= 0
        count = int(np.prod(extents))
        if not count:
            return
        counters = np.indices(extents).reshape(len(extents), count)
        if isinstance(step, Check):
            if self.values([step.failed], counters)[0].any():
                raise CheckError(step.reason)
            return
        values = self.values([store.value for store in step.stores], counters)
        for store, value in zip(step.stores, values, strict=True):
            assert store.value.type == store.access.buffer.element
            owner, elements = self.locate(store.access, counters)
            memory, elements = self.memory[owner], np.broadcast_to(elements, count)
            value = np.broadcast_to(value, count).astype(memory.dtype)
            if store.combine:
                assert self.written[owner][elements].all()
                ufunc, kind = COMBINE[store.combine]
                dtype = f"{kind}{memory.itemsize}"
                ufunc.at(memory.view(dtype), elements, value.view(dtype))
            else:
                assert not self.written[owner][elements].any()
                assert len(np.unique(elements)) == count
                memory[elements], self.written[owner][elements] = value, True


class Interpreted:
    """A function, traced once on example arguments. A call runs the program."""

    def __init__(self, function, *args, fastmath=False, **kwargs):
        self.function = function
        self.trace = trace(function, self.bind(args, kwargs), fastmath=fastmath)
        self.program = self.trace.program

    def bind(self, args, kwargs):
        bound = inspect.signature(self.function).bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments

    def __call__(self, *args, **kwargs):
        machine = Machine(self.program, self.bind(args, kwargs) | self.trace.hidden)
        for step in self.program.steps:
            machine.run(step)
        results = []
        for buffer, scalar in zip(self.program.results, self.trace.scalar_results, strict=True):
            assert machine.written[buffer].all()
            result = machine.memory[buffer].view(buffer.dtype).reshape(machine.shape(buffer))
            results.append(result[()] if scalar else result)
        return tuple(results) if self.trace.returns_tuple else results[0]


def assert_same(got, expected):
    """In type, dtype, shape and bits, but for the payloads of NaNs."""
    assert type(got) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
        return
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    differ = (bits(got) != bits(expected)) & ~((got != got) & (expected != expected))
    assert not differ.any(), f"{np.asarray(got)[differ]} for {np.asarray(expected)[differ]}"

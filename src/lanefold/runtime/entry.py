"""Generates the fast way from Python into one specialization, for one way of writing the call.

An entry only has to be right when it accepts: whatever it misses, Python handles or explains.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from lanefold.llvm import codegen
from lanefold.llvm.cpu import host
from lanefold.loops.program import Buffer, Scalar
from lanefold.runtime import cpython, export
from lanefold.runtime.call import Call
from lanefold.runtime.cpython import WORD
from lanefold.runtime.dispatch import ENTRY_PARAMETERS, MISS
from lanefold.runtime.export import load, load_words, store
from lanefold.runtime.fingerprints import can_change, fingerprint
from lanefold.runtime.specialization import Specialization
from lanefold.trace.captures import ABSENT, Captures

# Below this many elements in all, a kernel is over before another thread could use the GIL.
_RELEASE_GIL_FROM = 1 << 19
_NAME, _KERNEL = "entry", "kernel"
# These give borrowed references, in a fraction of the time of a lookup by name.
_FUNCTION_GETTERS = {"__code__": "PyFunction_GetCode", "__defaults__": "PyFunction_GetDefaults"}


class Entry:
    """Code at `address` that follows the convention of `runtime.dispatch`."""

    def __init__(self, code: Specialization, call: Call) -> None:
        assert code.loaded
        writer = _Writer(code, call)
        imports = {**cpython.NUMPY_API, _KERNEL: code.loaded.address}
        # Quick code generation saves milliseconds at the first call, and costs nanoseconds later.
        machine_code = codegen.object_code(writer.function.module, host(), quick=True)
        loaded = codegen.Loaded(machine_code, _NAME, imports)
        self.address = loaded.address
        self._alive = loaded, code.loaded, writer.mentioned


class _Array(NamedTuple):
    """The operands for an ndarray that has passed its checks."""

    data: str
    shape: str
    strides: str
    buffer: Buffer


class _Writer:
    def __init__(self, code: Specialization, call: Call) -> None:
        self.code, self.mentioned = code, list[Any]()
        module = codegen.new_module(host())
        self.function = f = module.function(_NAME, "ptr", ENTRY_PARAMETERS, exported=True)
        self.operands: list[tuple[str, str]] = []
        self.arrays: list[_Array] = []
        # We own a reference to each result in these slots.
        self.slots = [f.stack(WORD) for _ in code.program.results]
        for slot in self.slots:
            store(f, "ptr null", slot)

        self.read_arguments(call)
        self.check_captures(code.trace.captures)
        out = f.parameters[-1]
        allocating = f.emit(f"icmp eq ptr {out}, {self.constant(None)}")
        with f.when(allocating):
            self.allocate_results()
        with f.when(f.emit(f"xor i1 {allocating}, true")):
            self.read_out(out)
        self.run()
        self.return_results(allocating)

        for label, value in (("miss", MISS), ("error", "null")):
            f.start(label)
            self.release_results()
            f.do(f"ret ptr {value}")

    def constant(self, value: Any) -> str:
        self.mentioned.append(value)
        return "null" if value is ABSENT else f"inttoptr (i64 {id(value)} to ptr)"

    def require(self, comparison: str, otherwise: str = "miss") -> None:
        self.function.branch(self.function.emit(f"icmp {comparison}"), otherwise)

    def require_field(self, type: str, pointer: str, offset: int | str, value: int | str) -> None:
        self.require(f"eq {type} {load(self.function, type, pointer, offset)}, {value}")

    def require_flag(self, array: str, flag: int) -> None:
        flags = load(self.function, "i32", array, cpython.ARRAY_FLAGS)
        self.require(f"ne i32 {self.function.emit(f'and i32 {flags}, {flag}')}, 0")

    def require_bytes(self, first: str, second: str, size: int) -> None:
        operands = [("ptr", first), ("ptr", second), ("i64", str(size))]
        self.require(f"eq i32 {self.function.external('memcmp', 'i32', operands)}, 0")

    def require_true(self, predicate: Callable[..., bool], *operands: str) -> None:
        name = "PyObject_CallOneArg" if operands else "PyObject_CallNoArgs"
        answer = self.python(name, "ptr", self.constant(predicate), *operands)
        self.require(f"ne ptr {answer}, null", "error")
        self.python("Py_DecRef", "void", answer)
        self.require(f"eq ptr {answer}, {self.constant(True)}")

    def python(self, name: str, result: str, *pointers: str) -> str:
        return self.function.external(name, result, [("ptr", pointer) for pointer in pointers])

    def read_arguments(self, call: Call) -> None:
        f, code = self.function, self.code
        values, positional, names, keywords, out_index, _ = f.parameters
        self.require(f"eq i64 {positional}, {call.positional}")
        self.require(f"eq i64 {keywords}, {len(call.keywords)}")
        given = [load(f, "ptr", values, WORD * slot) for slot in range(call.positional)]
        for index, keyword in enumerate(call.keywords):
            after_out = f.emit(f"icmp ule i64 {out_index}, {index}")
            offset = f.emit(f"select i1 {after_out}, i64 {WORD * (index + 1)}, i64 {WORD * index}")
            self.require_field("ptr", names, offset, self.constant(sys.intern(keyword)))
            given.append(load(f, "ptr", f.offset(values, WORD * call.positional), offset))

        examples = {**call.arguments, **code.trace.hidden}
        objects = {
            name: given[call.slots[name]] if name in call.slots else self.constant(value)
            for name, value in examples.items()
        }
        for name in code.statics:
            self.check_static(objects[name], examples[name])
        for name, parameter in code.parameters.items():
            if isinstance(parameter, Scalar):
                number = self.read_scalar(objects[name], parameter, code.types[name])
                self.operands.append((export.parameter_type(parameter), number))
            else:
                self.check_array(objects[name], parameter, type(examples[name]))
                self.arrays.append(array := self.read_array(objects[name], parameter))
                self.operands.append(self.descriptor(array))

    def check_static(self, operand: str, example: Any) -> None:
        known = fingerprint(example)
        other = self.function.emit(f"icmp ne ptr {operand}, {self.constant(example)}")
        with self.function.when("true" if can_change(example) else other):
            self.require_true(lambda value: fingerprint(value) == known, operand)

    def read_scalar(self, operand: str, scalar: Scalar, kind: type) -> str:
        f = self.function
        self.require_field("ptr", operand, cpython.TYPE, self.constant(kind))
        if kind is bool:
            return f.emit(
                f"zext i1 {f.emit(f'icmp eq ptr {operand}, {self.constant(True)}')} to i8"
            )
        if issubclass(kind, int):
            overflow = f.stack(WORD)
            number = self.python("PyLong_AsLongLongAndOverflow", "i64", operand, overflow)
            self.require_field("i32", overflow, 0, 0)
            return number
        return load(f, export.parameter_type(scalar), operand, cpython.CONTENTS)

    def check_array(self, operand: str, buffer: Buffer, kind: type = np.ndarray) -> None:
        f = self.function
        self.require_field("ptr", operand, cpython.TYPE, self.constant(kind))
        self.require_field("i32", operand, cpython.ARRAY_RANK, len(buffer.shape))
        dtype = load(f, "ptr", operand, cpython.ARRAY_DTYPE)
        self.require(f"ne i8 {load(f, 'i8', dtype, cpython.DTYPE_BYTE_ORDER)}, {cpython.SWAPPED}")
        number, same = load(f, "i32", dtype, cpython.DTYPE_NUMBER), "false"
        # One dtype may have two numbers, as long and long long.
        for alias in {np.dtype(c).num for c in np.typecodes["All"] if np.dtype(c) == buffer.dtype}:
            same = f.emit(f"or i1 {f.emit(f'icmp eq i32 {number}, {alias}')}, {same}")
        f.branch(same, "miss")

    def read_array(self, operand: str, buffer: Buffer) -> _Array:
        fields = cpython.ARRAY_DATA, cpython.ARRAY_SHAPE, cpython.ARRAY_STRIDES
        data, shape, strides = (load(self.function, "ptr", operand, field) for field in fields)
        return _Array(data, shape, strides, buffer)

    def descriptor(self, array: _Array) -> tuple[str, str]:
        descriptor = self.function.stack(3 * WORD)
        store(self.function, f"ptr {array.data}", descriptor, WORD * export.DATA)
        store(self.function, f"ptr {array.shape}", descriptor, WORD * export.SHAPE)
        store(self.function, f"ptr {array.strides}", descriptor, WORD * export.STRIDES)
        return "ptr", descriptor

    def attribute(self, owner: Any, name: str) -> str:
        """A pointer that is only good for comparing, or null."""
        if isinstance(owner, FunctionType) and name in _FUNCTION_GETTERS:
            return self.python(_FUNCTION_GETTERS[name], "ptr", self.constant(owner))
        found = self.python("PyObject_GetAttr", "ptr", self.constant(owner), self.constant(name))
        with self.function.when(self.function.emit(f"icmp eq ptr {found}, null")):
            self.python("PyErr_Clear", "void")
        self.python("Py_DecRef", "void", found)
        return found

    def check_captures(self, captures: Captures) -> None:
        f, constant = self.function, self.constant
        for mapping, key, value in captures.entries:
            found = self.python("PyDict_GetItem", "ptr", constant(mapping), constant(key))
            self.require(f"eq ptr {found}, {constant(value)}")
        for cell, value in captures.cells:
            self.require_field("ptr", constant(cell), cpython.CONTENTS, constant(value))
        for owner, name, value in captures.attributes:
            self.require(f"eq ptr {self.attribute(owner, name)}, {constant(value)}")

        rare = Captures()
        for array, state in captures.arrays:
            if not array.flags.c_contiguous:
                rare.arrays.append((array, state))
                continue
            *_, snapshot = state
            self.require_flag(constant(array), cpython.C_CONTIGUOUS)
            self.require_field("ptr", constant(array), cpython.ARRAY_DTYPE, constant(array.dtype))
            self.require_field("i32", constant(array), cpython.ARRAY_RANK, array.ndim)
            shape = load(f, "ptr", constant(array), cpython.ARRAY_SHAPE)
            for axis, extent in enumerate(array.shape):
                self.require_field("i64", shape, WORD * axis, extent)
            data = load(f, "ptr", constant(array), cpython.ARRAY_DATA)
            self.require_bytes(data, f.offset(constant(snapshot), cpython.BYTES), len(snapshot))
        for container, items in captures.containers:
            if type(container) is not list:
                rare.containers.append((container, items))
                continue
            self.require_field("i64", constant(container), cpython.LENGTH, len(items))
            now = load(f, "ptr", constant(container), cpython.LIST_ITEMS)
            self.require_bytes(
                now, f.offset(constant(items), cpython.TUPLE_ITEMS), WORD * len(items)
            )
        if rare.arrays or rare.containers:
            self.require_true(rare.current)

    def call_kernel(self, results: Sequence[_Array]) -> str:
        operands = [*self.operands, *map(self.descriptor, results)]
        return self.function.external(_KERNEL, "i32", operands)

    def allocate_results(self) -> None:
        f, results = self.function, self.code.program.results
        queries = [_Array("null", f.stack(WORD * len(r.shape)), "null", r) for r in results]
        self.require(f"eq i32 {self.call_kernel(queries)}, 0")
        for query, slot in zip(queries, self.slots, strict=True):
            operands = [
                ("ptr", self.constant(np.ndarray)),
                ("i32", str(len(query.buffer.shape))),
                ("ptr", query.shape),
                ("i32", str(query.buffer.dtype.num)),
                *[(type, "zeroinitializer") for type in ("ptr", "ptr", "i32", "i32", "ptr")],
            ]
            array = f.external("PyArray_New", "ptr", operands)
            self.require(f"ne ptr {array}, null", "error")
            store(f, f"ptr {array}", slot)

    def read_out(self, out: str) -> None:
        """The kernel checks the shapes."""
        f, results, outs = self.function, self.code.program.results, [out]
        if self.code.trace.returns_tuple:
            self.require_field("ptr", out, cpython.TYPE, self.constant(tuple))
            self.require_field("i64", out, cpython.LENGTH, len(results))
            outs = [
                load(f, "ptr", out, cpython.TUPLE_ITEMS + WORD * i) for i in range(len(results))
            ]
        taken = [*map(self.bounds, self.arrays)]
        for operand, result, slot in zip(outs, results, self.slots, strict=True):
            self.check_array(operand, result)
            self.require_flag(operand, cpython.WRITEABLE)
            low, high = self.bounds(self.read_array(operand, result))
            for other_low, other_high in taken:
                below = f.emit(f"icmp ule ptr {high}, {other_low}")
                above = f.emit(f"icmp ule ptr {other_high}, {low}")
                f.branch(f.emit(f"or i1 {below}, {above}"), "miss")
            taken.append((low, high))
            self.python("Py_IncRef", "void", operand)
            store(f, f"ptr {operand}", slot)

    def bounds(self, array: _Array) -> tuple[str, str]:
        """The first byte of an array, and the one after its last."""
        f, rank = self.function, len(array.buffer.shape)
        low, high = array.data, f.offset(array.data, array.buffer.dtype.itemsize)
        axes = load_words(f, array.shape, rank), load_words(f, array.strides, rank)
        for extent, stride in zip(*axes, strict=True):
            reach = f.emit(f"mul i64 {f.emit(f'sub i64 {extent}, 1')}, {stride}")
            down = f.emit(f"and i64 {f.emit(f'ashr i64 {reach}, 63')}, {reach}")
            low, high = f.offset(low, down), f.offset(high, f.emit(f"sub i64 {reach}, {down}"))
        return low, high

    def run(self) -> None:
        f, buffers = self.function, self.code.program.results
        objects = [load(f, "ptr", slot) for slot in self.slots]
        results = [*map(self.read_array, objects, buffers)]
        total = "0"
        for array in [*self.arrays, *results]:
            size = "1"
            for extent in load_words(f, array.shape, len(array.buffer.shape)):
                size = f.emit(f"mul i64 {extent}, {size}")
            total = f.emit(f"add i64 {size}, {total}")
        large, thread = f.emit(f"icmp uge i64 {total}, {_RELEASE_GIL_FROM}"), f.stack(WORD)
        with f.when(large):
            store(f, f"ptr {self.python('PyEval_SaveThread', 'ptr')}", thread)
        status = self.call_kernel(results)
        with f.when(large):
            self.python("PyEval_RestoreThread", "void", load(f, "ptr", thread))
        self.require(f"eq i32 {status}, 0")

    def return_results(self, allocated: str) -> None:
        f, trace = self.function, self.code.trace
        for slot, is_scalar in zip(self.slots, trace.scalar_results, strict=True):
            if is_scalar:
                with f.when(allocated):
                    scalar = self.python("PyArray_Return", "ptr", load(f, "ptr", slot))
                    store(f, f"ptr {scalar}", slot)
                    self.require(f"ne ptr {scalar}, null", "error")
        objects = [load(f, "ptr", slot) for slot in self.slots]
        if not trace.returns_tuple:
            f.do(f"ret ptr {objects[0]}")
            return
        packed = f.external("PyTuple_New", "ptr", [("i64", str(len(objects)))])
        self.require(f"ne ptr {packed}, null", "error")
        for index, each in enumerate(objects):
            f.external(
                "PyTuple_SetItem", "i32", [("ptr", packed), ("i64", str(index)), ("ptr", each)]
            )
        f.do(f"ret ptr {packed}")

    def release_results(self) -> None:
        for slot in self.slots:
            self.python("Py_DecRef", "void", load(self.function, "ptr", slot))

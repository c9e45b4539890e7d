"""Runs a function of LLVM IR on this CPU, under QEMU, and on the evaluator."""

import ctypes
import re

import numpy as np
import pytest

from lanefold import targets
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph
from lanefold.ir.ops import POISON
from lanefold.llvm import codegen, source
from lanefold.llvm.meaning import constant_lanes, meaning, node_type
from tests.qemu import guest

ROOM = 256  # Bytes for each argument.


def edgy_bytes(rng, cases, count):
    """Bytes for `count` arguments, many of them extreme."""
    shape = cases, count, ROOM
    extremes = rng.choice(np.array([0, 0, 1, 0x7F, 0x80, 0xFF, 0xFF], np.uint8), shape)
    return np.where(
        rng.random((cases, count, 1)) < 0.5, extremes, rng.integers(0, 256, shape, np.uint8)
    )


def on_cpu(text, target, arguments):
    """The bytes of the module's first function's result, for each row of `arguments`."""
    if not targets.cpu(target).runs_here:
        pytest.skip(f"this machine cannot run {target}")
    name, _, returns, parameters, _ = source.read(text, "test").functions[0].signature
    lines, operands = [], []
    for number, (type, *_) in enumerate(parameters):
        lines.append(f"%p{number} = getelementptr i8, ptr %in, i64 {number * ROOM}")
        lines.append(f"%a{number} = load {type}, ptr %p{number}, align 1")
        operands.append(f"{type} %{'p' if type.kind == 'ptr' else 'a'}{number}")
    lines += [
        f"%r = call {returns} {name}({', '.join(operands)})",
        f"store {returns} %r, ptr %out, align 1",
    ]
    # Caller and callee must agree on the features, which decide how vectors are passed.
    text = re.sub(r'"target-cpu"="[^"]*"', '"plain"', text)
    body = "\n".join(lines)
    text += f"\ndefine void @run(ptr %in, ptr %out) {{\n{body}\nret void\n}}\n"
    loaded = codegen.Loaded(codegen.object_code(text, targets.cpu(target)), "run")
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(loaded.address)
    type = node_type(returns)
    results = np.zeros((len(arguments), type.lanes), f"u{type.bytes}")
    for row, result in zip(arguments, results, strict=True):
        run(row.ctypes.data, result.ctypes.data)
    return results


def under_qemu(text, target, arguments):
    """The same for an Arm or Hexagon CPU."""
    name, _, returns, parameters, _ = source.read(text, "test").functions[0].signature
    lines, operands, size = [], [], arguments[0].size
    for number, (type, *_) in enumerate(parameters):
        lines.append(f"%p{number} = getelementptr i8, ptr %case, i64 {number * ROOM}")
        lines.append(f"%a{number} = load {type}, ptr %p{number}, align 1")
        operands.append(f"{type} %{'p' if type.kind == 'ptr' else 'a'}{number}")
    text += f"""
    define void @run(ptr %memory) {{
      br label %next
    next:
      %at = phi i64 [0, %0], [%then, %next]
      %case = getelementptr i8, ptr %memory, i64 %at
      {" ".join(lines)}
      %r = call {returns} {name}({", ".join(operands)})
      store {returns} %r, ptr %case, align 1
      %then = add i64 %at, {size}
      %more = icmp ne i64 %then, {arguments.size}
      br i1 %more, label %next, label %end
    end:
      ret void
    }}"""
    code = codegen.object_code(text, targets.cpu(target))
    after = guest.run(target, code, "run", arguments.tobytes())
    type = node_type(returns)
    return np.frombuffer(after, f"u{type.bytes}").reshape(len(arguments), -1)[:, : type.lanes]


def on_evaluator(text, arguments):
    """The same for one block of pure instructions and loads from arguments, with its poison."""
    function, graph = source.read(text, "test").functions[0], Graph()
    places = {each.text: number for number, each in enumerate(function.signature.parameters)}
    named, inputs = {}, {}

    def from_memory(name, type):
        node = graph.variable(type, name)
        inputs[node] = arguments[:, places[name]].view(f"u{type.bytes}")[:, : type.lanes]
        return node

    def value(operand):
        type = node_type(operand.type)
        if operand.text in places:
            return from_memory(operand.text, type)
        if operand.text == "poison":
            return graph.node(POISON, type)
        return named.get(operand.text) or graph.const(type, constant_lanes(operand.text, type))

    *body, last = function.instructions
    for each in body:
        is_load = each.opcode == "load"
        named[each.name] = (
            from_memory(each.parts.operands[0].text, node_type(each.parts.type))
            if is_load
            else meaning(each.opcode, each.parts, value)
        )
    result = value(last.parts.operands[0])
    return result.type, evaluate([result], inputs)[0]


def assert_computes(optimized, original, target, seed=0):
    """The machine code for `optimized` gives what `original` means, wherever that is not poison."""
    count = len(source.read(original, "test").functions[0].signature.parameters)
    arguments = edgy_bytes(np.random.default_rng(seed), 64, max(count, 1))
    type, expected = on_evaluator(original, arguments)
    is_emulated = targets.cpu(target).architecture in ("aarch64", "hexagon")
    actual = (under_qemu if is_emulated else on_cpu)(optimized, target, arguments)
    differs = (actual != expected.bits) & ~expected.poison
    if type.is_float:
        floats = [
            each.astype(actual.dtype).view(f"f{type.bytes}") for each in (actual, expected.bits)
        ]
        differs &= ~(np.isnan(floats[0]) & np.isnan(floats[1]))
    assert not differs.any(), f"{original}\n{optimized}"

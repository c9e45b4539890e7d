"""Scalar nodes as machine code for the host, since evaluating a graph takes milliseconds."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping

from lanefold.ir import ops
from lanefold.ir.definitions import lower
from lanefold.ir.graph import Node, transform, walk
from lanefold.ir.types import Type
from lanefold.llvm import codegen
from lanefold.llvm.cpu import host
from lanefold.llvm.spelling import spell_type
from lanefold.runtime.export import load, store

_NAME = "formulas"
_PROTOTYPE = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


def _without_traps(node: Node) -> Node:
    """All is worked out, even what a guard or a condition then rules out."""
    graph, type = node.graph, node.type
    if node.op not in ops.DIVISIONS:
        return node
    a, b = (graph.apply(ops.FREEZE, each) for each in node.args)
    traps = graph.apply(ops.EQ, b, graph.const(type, 0))
    if node.op in (ops.SDIV, ops.SREM):
        is_lowest = graph.apply(ops.EQ, a, graph.const(type, 1 << type.bits - 1))
        is_minus_one = graph.apply(ops.EQ, b, graph.const(type, type.mask))
        traps = graph.apply(ops.OR, traps, graph.apply(ops.AND, is_lowest, is_minus_one))
    return graph.apply(node.op, a, graph.apply(ops.SELECT, traps, graph.const(type, 1), b))


class Formulas:
    """Gives the bits of each node, zero-extended to 64 and read as a signed number."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes = [*dict.fromkeys(nodes)]
        roots = transform(lower(self._nodes), _without_traps)
        self._variables = [node for node in walk(roots) if node.op is ops.VARIABLE]
        module = codegen.new_module(host())
        function = module.function(_NAME, "void", ["ptr", "ptr"], exported=True)
        inputs, outputs = function.parameters
        for number, node in enumerate(self._variables):
            bits = f"i{node.type.bits}"
            word = load(function, "i64", inputs, 8 * number)
            word = word if bits == "i64" else function.emit(f"trunc i64 {word} to {bits}")
            function.values[node] = function.emit(
                f"bitcast {bits} {word} to {spell_type(node.type)}"
            )
        for number, node in enumerate(roots):
            widened = node.graph.resize(node.graph.bitcast(node, Type(node.type.bits)), 64)
            store(function, function.typed(widened), outputs, 8 * number)
        function.do("ret void")
        self._loaded = codegen.Loaded(codegen.standalone(module, host()), _NAME)
        self._function = _PROTOTYPE(self._loaded.address)
        self._inputs = ctypes.c_uint64 * len(self._variables)
        self._outputs = ctypes.c_int64 * len(roots)

    def __call__(self, patterns: Mapping[Node, int]) -> dict[Node, int]:
        """A variable that is not given is 0."""
        outputs = self._outputs()
        self._function(self._inputs(*[patterns.get(n, 0) for n in self._variables]), outputs)
        return dict(zip(self._nodes, outputs[:], strict=True))

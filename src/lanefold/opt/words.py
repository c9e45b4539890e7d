"""The `select` pass for a GPU: the selector of words, on one block's graph."""

from __future__ import annotations

from collections.abc import Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.types import to_signed
from lanefold.llvm.tokens import Operand
from lanefold.opt.regions import with_stable_values
from lanefold.opt.surroundings import Surroundings
from lanefold.opt.values import FunctionValues
from lanefold.opt.view import View, leaf_name, llvm_type
from lanefold.rewrite.driver import Firing
from lanefold.words.selection import Context, select
from lanefold.words.table import Words


class WordSelection:
    """For the blocks of one function."""

    def __init__(self, values: FunctionValues, words: Words) -> None:
        self._words, self._around = words, Surroundings(values, words.sources)
        self.ranges: dict[str, str] = {}  # Those that selection was given, as LLVM writes them.

    def run(self, graph: Sequence[Node], view: View, log: list[Firing]) -> list[Node]:
        around = self._around

        def is_divergent(leaf: Node) -> bool:
            return leaf_name(leaf) in around.divergent

        ranges = {
            node: around.range(Operand(llvm_type(node.type), node.attr))
            for node in walk(graph)
            if node.op is ops.VARIABLE and not node.type.is_float
        }
        for node, (low, high, bits) in ranges.items():
            if high - low < node.type.mask:
                self.ranges[node.attr] = (
                    f"i{bits} {to_signed(low, bits)}, {to_signed(high + 1, bits)}"
                )
        inside = {name for name, node in view.named.items() if node.op is not ops.LOAD}
        demands = [around.demand(name, inside) for name in view.roots]
        context = Context(is_divergent, ranges, demands, around.modes)
        return with_stable_values(graph, select(graph, self._words, context, log), view.is_defined)

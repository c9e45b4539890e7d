"""Optimizes each block of a module, and leaves all else as it is."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from lanefold.ir.journal import Visit, open_journal
from lanefold.llvm.layout import Layout
from lanefold.llvm.meaning import POISON
from lanefold.llvm.region import Region
from lanefold.llvm.syntax import Block, Function, Instruction, Module
from lanefold.llvm.tokens import Operand
from lanefold.opt.emit import Rewriter
from lanefold.opt.passes import Pipeline
from lanefold.opt.stores import store_single_lanes
from lanefold.opt.values import FunctionValues, is_debug
from lanefold.opt.view import View, llvm_type
from lanefold.opt.workers import for_each
from lanefold.rewrite.driver import Firing
from lanefold.rewrite.rule import BaseRule
from lanefold.rules.options import NO_OVERRIDES, Overrides
from lanefold.select.target import Target

if TYPE_CHECKING:
    from lanefold.words.table import Words


class Outcome(NamedTuple):
    """The new module, what changed, how often each rule fired, and the `optnone` functions."""

    text: str
    regions: list[Region]
    fired: Counter[str]
    skipped: list[str]


class _Changes(NamedTuple):
    """A function's new text and its part of the `Outcome`, with nothing that holds its module.

    For each changed block, by number, `blocks` has its region's `after`, `outputs` and `ranges`.
    """

    text: str
    blocks: dict[int, tuple[list[Instruction], list[tuple[Operand, Operand]], Mapping[str, str]]]
    fired: Counter[str]


def optimize_module(
    module: Module,
    target_of: Callable[[Function], Target],
    passes: Sequence[str],
    rules: Sequence[BaseRule] = (),
    overrides: Overrides = NO_OVERRIDES,
    words_of: Callable[[Function], Words | None] = lambda _: None,
) -> Outcome:
    layout = Layout(module)
    pipeline_for = functools.cache(lambda target: Pipeline(target, passes, rules, overrides))

    def optimize(function: Function) -> _Changes:
        words = words_of(function) if "select" in passes else None
        return _FunctionOptimizer(function, layout, pipeline_for(target_of(function)), words).run()

    defined = [each for each in module.functions if each.blocks]
    changes = for_each([each for each in defined if "optnone" not in each.attributes], optimize)
    regions, fired = list[Region](), Counter[str]()
    for function, (_, blocks, its_rules) in changes.items():
        fired.update(its_rules)
        for number, change in blocks.items():
            block = function.blocks[number]
            regions.append(Region(function, block.label, block.instructions, *change))
    texts = (
        changes[item].text if isinstance(item, Function) and item in changes else str(item)
        for item in module.items
    )
    skipped = [each.name for each in defined if each not in changes]
    return Outcome("\n".join(texts), regions, fired, skipped)


def _resolved(aliases: Mapping[str, str]) -> dict[str, str]:
    """An alias may name a value that has one too; in unreachable code, without end."""
    final: dict[str, str] = {}
    for name in aliases:
        chain = []
        while name in aliases and name not in final:
            chain.append(name)
            final[name], name = POISON, aliases[name]
        final |= dict.fromkeys(chain, final.get(name, name))
    return final


class _FunctionOptimizer:
    def __init__(
        self,
        function: Function,
        layout: Layout,
        pipeline: Pipeline,
        words: Words | None,
    ) -> None:
        self.function, self.pipeline = function, pipeline
        self.changes = _Changes("", {}, Counter())
        self.values = FunctionValues(function, layout)
        self.words = None
        if words:
            from lanefold.opt.words import WordSelection  # Only a GPU needs it.

            self.words = WordSelection(self.values, words)
        self.aliases: dict[str, str] = {}
        self.lost: list[str] = []

    def run(self) -> _Changes:
        blocks = [
            Block(block.label, block.heading, self._block(number, block))
            for number, block in enumerate(self.function.blocks)
        ]
        new = self._with_blocks(blocks) if self.changes.blocks else self.function
        return self.changes._replace(text=str(new))

    def _with_blocks(self, blocks: list[Block]) -> Function:
        aliases = _resolved(self.aliases)
        # A debugger must not be shown a value that is gone, or that now means something else.
        defined = {each.name for block in blocks for each in block.instructions}
        gone = [name for name in self.values.definitions if name not in defined]
        for_debugging = dict.fromkeys(gone, POISON) | aliases | dict.fromkeys(self.lost, POISON)
        for block in blocks:
            block.instructions = [
                each.renamed(for_debugging if is_debug(each) else aliases)
                for each in block.instructions
            ]
        return Function(self.function.module, self.function.heading, blocks)

    def _block(self, number: int, block: Block) -> list[Instruction]:
        instructions, stores = block.instructions, 0
        if "vector" in self.pipeline.passes:
            instructions, stores = store_single_lanes(instructions, self.values)
        view, log = View(instructions, self.values), list[Firing]()
        old = list(view.roots.values())
        computes = view.is_ordered and any(root.args for root in old)
        if computes and (journal := open_journal()):
            journal.visits.append(
                Visit(self.function, block.label, view, self.pipeline.target, log)
            )
        new = self.pipeline.run(view, log, self.words) if computes else old
        if new == old and not stores:
            return block.instructions

        aliases: dict[str, str] = {}
        if view.is_ordered:
            rewriter = Rewriter(view, dict(zip(view.roots, new, strict=True)))
            instructions, aliases = rewriter.instructions, rewriter.aliases
            self.aliases |= aliases
            self.lost += rewriter.lost
        outputs = []
        for name in view.exported:
            type = llvm_type(view.roots[name].type)
            outputs.append((Operand(type, name), Operand(type, aliases.get(name, name))))
        after = [each if each.opcode == "phi" else each.renamed(aliases) for each in instructions]
        ranges = self.words.ranges if self.words else {}
        self.changes.blocks[number] = after, outputs, ranges
        self.changes.fired.update([str(each.rule) for each in log] + ["store one lane"] * stores)
        return instructions

"""Optimizes each block of a module, and leaves all else as it is."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from lanefold.llvm.layout import Layout
from lanefold.llvm.meaning import POISON
from lanefold.llvm.region import Region
from lanefold.llvm.spelling import spell_type
from lanefold.llvm.syntax import LOCAL_OR_STRING, Block, Function, Instruction, Module
from lanefold.llvm.tokens import Cursor, Operand
from lanefold.opt.emit import Rewriter
from lanefold.opt.passes import PASSES, Pipeline
from lanefold.opt.stores import store_single_lanes
from lanefold.opt.values import FunctionValues, is_debug
from lanefold.opt.view import View
from lanefold.rewrite.driver import Firing
from lanefold.rewrite.rule import BaseRule
from lanefold.rules.options import NO_OVERRIDES, Overrides
from lanefold.select.target import Target

if TYPE_CHECKING:
    from lanefold.words.table import Words

__all__ = ["PASSES", "Outcome", "optimize_module"]


class Outcome(NamedTuple):
    """The new module, what changed, how often each rule fired, and the `optnone` functions."""

    text: str
    regions: list[Region]
    fired: Counter[str]
    skipped: list[str]


def optimize_module(
    module: Module,
    target_of: Callable[[Function], Target],
    passes: Sequence[str],
    rules: Sequence[BaseRule] = (),
    overrides: Overrides = NO_OVERRIDES,
    words_of: Callable[[Function], Words | None] = lambda _: None,
) -> Outcome:
    outcome, layout = Outcome("", [], Counter(), []), Layout(module)
    pipeline_for = functools.cache(lambda target: Pipeline(target, passes, rules, overrides))
    items = list(module.items)
    for number, function in enumerate(items):
        if isinstance(function, Function) and function.blocks:
            if "optnone" in function.attributes:
                outcome.skipped.append(function.name)
            else:
                pipeline = pipeline_for(target_of(function))
                words = words_of(function) if "select" in passes else None
                items[number] = _FunctionOptimizer(function, layout, pipeline, words, outcome).run()
    return outcome._replace(text="\n".join(map(str, items)))


def renamed(instruction: Instruction, names: Mapping[str, str]) -> Instruction:
    if names.keys().isdisjoint(instruction.uses):
        return instruction
    start = len(instruction.text.partition(" = ")[0]) if instruction.name else 0
    rest = LOCAL_OR_STRING.sub(
        lambda found: names.get(found[0], found[0]), instruction.text[start:]
    )
    return Instruction(instruction.text[:start] + rest)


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
        outcome: Outcome,
    ) -> None:
        self.function, self.pipeline, self.outcome = function, pipeline, outcome
        self.values = FunctionValues(function, layout)
        self.words = None
        if words:
            from lanefold.opt.words import WordSelection  # Only a GPU needs it.

            self.words = WordSelection(self.values, words)
        self.aliases: dict[str, str] = {}
        self.lost: list[str] = []

    def run(self) -> Function:
        blocks = [Block(b.label, b.heading, self._block(b)) for b in self.function.blocks]
        if all(
            new.instructions is old.instructions
            for new, old in zip(blocks, self.function.blocks, strict=True)
        ):
            return self.function
        aliases = _resolved(self.aliases)
        # A debugger must not be shown a value that is gone, or that now means something else.
        defined = {each.name for block in blocks for each in block.instructions}
        gone = [name for name in self.values.definitions if name not in defined]
        for_debugging = dict.fromkeys(gone, POISON) | aliases | dict.fromkeys(self.lost, POISON)
        for block in blocks:
            block.instructions = [
                renamed(each, for_debugging if is_debug(each) else aliases)
                for each in block.instructions
            ]
        return Function(self.function.module, self.function.heading, blocks)

    def _block(self, block: Block) -> list[Instruction]:
        instructions, stores = block.instructions, 0
        if "vector" in self.pipeline.passes:
            instructions, stores = store_single_lanes(instructions, self.values)
        view, log = View(instructions, self.values), list[Firing]()
        old = list(view.roots.values())
        new = self.pipeline.run(view, log, self.words) if old and view.is_ordered else old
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
            type = Cursor(spell_type(view.roots[name].type)).type()
            outputs.append((Operand(type, name), Operand(type, aliases.get(name, name))))
        after = [each if each.opcode == "phi" else renamed(each, aliases) for each in instructions]
        ranges = self.words.ranges if self.words else {}
        self.outcome.regions.append(
            Region(self.function, block.label, block.instructions, after, outputs, ranges)
        )
        self.outcome.fired.update(
            [str(firing.rule) for firing in log] + ["store one lane"] * stores
        )
        return instructions

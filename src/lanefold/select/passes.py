"""The passes that take a step's scalar graph to operations that the target has, in order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from lanefold.analysis.facts import Facts
from lanefold.ir.definitions import lower
from lanefold.ir.graph import Node, walk
from lanefold.ir.intrinsics import minnum
from lanefold.ir.journal import noted
from lanefold.ir.ops import Flag
from lanefold.ir.types import f32
from lanefold.rewrite.bounds import as_extremes, bound_after_converting
from lanefold.rewrite.collapse import collapse
from lanefold.rewrite.driver import CostModel, Firing, rewrite
from lanefold.rewrite.matcher import RuleIndex
from lanefold.rewrite.regroup import regroup
from lanefold.rewrite.rescale import rescale
from lanefold.rewrite.tabulate import tabulate
from lanefold.rules.catalog import ALGEBRAIC, FIXED_POINT, LOWERING
from lanefold.select.costs import TargetCosts, portable_cost
from lanefold.select.dots import paired_means
from lanefold.select.stages import StagedSums, group_by_row
from lanefold.select.step import ACROSS, Variance
from lanefold.select.target import Target

Pass = Callable[[Sequence[Node]], list[Node]]


@functools.cache
def _indexes(target: Target) -> tuple[RuleIndex, ...]:
    algebraic = RuleIndex(ALGEBRAIC, target.features | target.options)
    fixed_point = algebraic.extended(FIXED_POINT)
    instructions = algebraic.extended(target.rules)
    return algebraic, fixed_point, instructions, instructions.extended(LOWERING)


def optimize(
    roots: Sequence[Node], target: Target, facts: Facts, log: list[Firing] | None = None
) -> list[Node]:
    algebraic, fixed_point, instructions, selection = _indexes(target)
    costs, variance, packs = TargetCosts(target), Variance(), bool(target.packing)
    firings = [] if log is None else log

    def rules(index: RuleIndex, cost: CostModel) -> Pass:
        return lambda graph: rewrite(graph, index, cost, facts, firings)

    def fast_math(graph: Sequence[Node]) -> list[Node]:
        if not any(node.flags and Flag.afn in node.flags for node in walk(graph)):
            return list(graph)
        from lanefold.select.fastmath import relaxed  # Other kernels need not load its rules.

        return relaxed(graph, target, facts, firings)

    def is_fixed(node: Node) -> bool:
        return not variance[node] & ACROSS

    passes: dict[str, Pass] = {
        "fast math": fast_math,
        "bounds after conversions": lambda graph: bound_after_converting(graph, target.conversion),
        "algebraic": rules(algebraic, portable_cost),
        "collapse": lambda graph: collapse(graph, facts),
        "regroup": lambda graph: regroup(graph, facts, StagedSums),
        "rescale": lambda graph: rescale(graph, facts, target.multiplies),
        "fixed-point": rules(fixed_point, portable_cost),
        "group by row": group_by_row,
        "paired means": paired_means if target.means_by_dots else list,
        "bounds": as_extremes if packs or (minnum, (f32, f32)) in target.costs else list,
        # Alone at first, since a lowered operand would hide a pattern from its user.
        "instructions": rules(instructions, costs),
        "selection": rules(selection, costs),
        "tabulate": lambda graph: tabulate(graph, facts, costs, is_fixed),
        "lower": lambda graph: lower(graph, keep=lambda node: costs.listed(node) is not None),
        "selection again": rules(selection, costs),
    }
    graph = noted("", list(roots), firings)
    for name, run in passes.items():
        graph = noted(name, run(graph), firings)
    return graph

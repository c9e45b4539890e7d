"""The passes over a block's graph, in order."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lanefold.analysis.facts import Facts
from lanefold.ir import intrinsics, ops
from lanefold.ir.definitions import lower
from lanefold.ir.graph import Node, transform, walk
from lanefold.ir.journal import noted
from lanefold.opt.floats import FloatPasses, has_floats
from lanefold.opt.regions import Attempt, Recipes, attempt
from lanefold.opt.registers import fitted
from lanefold.opt.view import View
from lanefold.rewrite.driver import CostModel, Firing, rewrite
from lanefold.rewrite.matcher import RuleIndex
from lanefold.rewrite.regroup import regroup
from lanefold.rewrite.rescale import rescale
from lanefold.rewrite.rule import BaseRule
from lanefold.rules import extended
from lanefold.rules.catalog import ALGEBRAIC, FIXED_POINT, IDENTITIES, LOWERING, RESPELLING
from lanefold.rules.options import NO_OVERRIDES, SIGNS, Overrides, overridden
from lanefold.select.algebra import operation_cost
from lanefold.select.costs import TargetCosts, portable_cost
from lanefold.select.target import Target
from lanefold.vector.compaction import compacted
from lanefold.vector.costs import InstructionCounts
from lanefold.vector.folds import rounds
from lanefold.vector.products import group_neighbours, pair_products

if TYPE_CHECKING:
    from lanefold.opt.words import WordSelection

PASSES = ("algebraic", "vector", "fixed-point", "late", "select")
_SELECTING = frozenset(["fixed-point", "late", "select"])

_RULES = {
    "identities": [*IDENTITIES, *extended.INTEGER, *extended.REVERSAL],
    "algebraic": ALGEBRAIC,
    "fixed-point": FIXED_POINT,
    "late": LOWERING,
    "respelling": RESPELLING,
}
_SUM = intrinsics.REDUCTIONS[ops.ADD]
_KEPT = intrinsics.NATIVE | {_SUM}
_A_GAIN = 0.75  # Most of an instruction.
_DOUBT = 0.1  # LLVM has idioms of its own, so a region may be this much cheaper than it seems.


@functools.cache
def _index(target: Target, *names: str) -> RuleIndex:
    if len(names) > 1 and names[0] == "algebraic":
        rules = (rule for name in names[1:] for rule in _RULES.get(name, target.rules))
        return _index(target, "algebraic").extended(rules)
    return RuleIndex(
        [rule for name in names for rule in _RULES[name]], target.features | target.options
    )


def _is_integer(node: Node) -> bool:
    """Whether the integer rules know the operation. A division that may trap stays as it is."""
    is_known = node.op not in (ops.CALL, ops.LOAD, ops.FREEZE, ops.BITCAST, *ops.DIVISIONS) or (
        node.op in ops.DIVISIONS and node.args[1].op is ops.CONST
    )
    return is_known and not has_floats(node)


def _is_lanewise_integer(node: Node) -> bool:
    return node.op.lanewise and _is_integer(node)


def _is_integer_vector(node: Node) -> bool:
    is_vector = all(each.type.lanes > 1 for each in (node, *node.args))
    return is_vector and _is_integer(node) and node.op is not ops.PERMUTE


def _is_shorter(before: float, after: float) -> bool:
    return before - after >= _A_GAIN


def _is_clearly_shorter(before: float, after: float) -> bool:
    return before - after >= max(_A_GAIN, _DOUBT * before)


def _by_rules(
    rules: RuleIndex, cost: CostModel, region: Sequence[Node], log: list[Firing]
) -> list[Node]:
    return rewrite(region, rules, cost, Facts(stable=False), log)


class Pipeline:
    """The chosen `passes` for one target, with a user's `rules` first."""

    def __init__(
        self,
        target: Target,
        passes: Sequence[str],
        rules: Sequence[BaseRule],
        overrides: Overrides = NO_OVERRIDES,
    ) -> None:
        self.target, self.passes = target, passes
        options = overridden(target.features | target.options, overrides)
        self.own_rules = None
        if rules:
            from lanefold.opt.own_rules import index_of  # It loads the prover and NIR's opcodes.

            self.own_rules = index_of(rules, options)
        self.selection_costs = TargetCosts(target)
        self._recipes: dict[tuple[str, bool], Recipes] = defaultdict(dict)

    def run(self, view: View, log: list[Firing], words: WordSelection | None = None) -> list[Node]:
        """What becomes of the view's roots. A GPU selects by its `words`."""
        graph, branches = noted("", list(view.roots.values()), log), view.ends_in_a_choice
        cost = InstructionCounts(self.target, branches=branches)
        floats = FloatPasses(self.target, self.passes, view.values)
        with_floats = any(map(has_floats, walk(graph)))

        def tried(name: str, how: Attempt, cost: CostModel = cost) -> list[Node]:
            # Widening products look beyond their region, for scalars.
            is_closed = not (name == "select" and self.target.widening)
            recipes = self._recipes[name, branches] if is_closed else None
            return noted(name, attempt(graph, how, cost, view.is_defined, log, recipes), log)

        if self.own_rules:
            own = functools.partial(_by_rules, self.own_rules, cost)
            graph = tried("own", Attempt(floats.may_rewrite, own, lambda *_: True, stable=True))
        if "algebraic" in self.passes:
            identities = functools.partial(_by_rules, _index(self.target, "identities"), cost)
            how = Attempt(_is_lanewise_integer, identities, _is_shorter, stable=False)
            graph = tried("identities", how)
            if with_floats:
                graph = tried("floats", floats.simplifying(graph), operation_cost)
        with_vectors = any(node.type.lanes > 1 for node in walk(graph))
        if with_vectors and "vector" in self.passes:
            graph = noted("vector", self._move_lanes(cost, graph, log), log)
        # Narrower lanes gain a GPU nothing: it has a register for each byte.
        if with_vectors and _SELECTING.intersection(self.passes) and not words:
            select = functools.partial(self._select, cost)
            how = Attempt(self._is_selected, select, _is_clearly_shorter, stable=True)
            graph = tried("select", how)
        may_lower = with_floats or self.own_rules or self.target.options & SIGNS
        if may_lower and {"algebraic", "late"}.intersection(self.passes):
            for number, how in enumerate(floats.finishing()):
                graph = tried(f"finishing {number}", how, operation_cost)
        return noted("words", words.run(graph, view, log), log) if words else graph

    def _move_lanes(
        self, cost: InstructionCounts, roots: Sequence[Node], log: list[Firing]
    ) -> list[Node]:
        def folded(graph: Sequence[Node]) -> tuple[float, list[Node], list[Firing]]:
            firings: list[Firing] = []
            for folds in rounds(graph, cost):
                graph = rewrite(
                    graph, _index(self.target), cost, Facts(stable=False), firings, folds
                )
            return sum(map(cost, walk(graph))), list(graph), firings

        best = folded(roots)
        for other in map(folded, compacted(roots, cost)):
            best = other if _is_shorter(best[0], other[0]) else best
        log += best[2]
        return best[1]

    def _is_selected(self, node: Node) -> bool:
        """Where a sum of lanes can take in what is summed, the two are judged together."""
        is_sum = node.op is _SUM and self.target.lane_costs.has_long_forms
        return is_sum or _is_integer_vector(node)

    def _is_in_vector_registers(self, region: Sequence[Node]) -> bool:
        sizes = (node.type.bits * node.type.lanes for node in walk(region) if node.type.bits > 1)
        return min(sizes, default=0) >= self.target.lane_costs.shortest_vector

    def _select(self, cost: CostModel, region: Sequence[Node], log: list[Firing]) -> list[Node]:
        """These passes are tried as one, since what is lifted pays only once it is selected."""
        region = lower(region, keep=lambda node: node.op is not intrinsics.saturating_fixed_product)
        if sum(node.op.lanewise for node in walk(region) if node.args) < 2:
            return list(region)
        if not self._is_in_vector_registers(region):
            return list(region)
        firings, others = list[Firing](), list[Firing]()
        graph = self._in_order(cost, region, firings)
        if self.target.widening and _SELECTING.issubset(self.passes):
            from lanefold.opt.steps import as_a_step  # Other targets need not load the selector.

            step = as_a_step(region, self.target, others)
            if step and sum(map(cost, walk(step))) < sum(map(cost, walk(graph))):
                graph, firings = step, others
        log += firings
        return graph

    def _in_order(self, cost: CostModel, region: Sequence[Node], log: list[Firing]) -> list[Node]:
        """Selects instructions that leave every lane where it is."""
        target, costs, facts, graph = self.target, self.selection_costs, Facts(), list(region)
        graph = rewrite(graph, _index(target, "algebraic"), portable_cost, facts, log)
        if "fixed-point" in self.passes:
            graph = rescale(regroup(graph, facts), facts, target.multiplies)
            graph = rewrite(
                graph, _index(target, "algebraic", "fixed-point"), portable_cost, facts, log
            )
        if "select" in self.passes:
            # Alone at first, since a lowered operand would hide a pattern from its user.
            graph = rewrite(graph, _index(target, "algebraic", "select"), costs, facts, log)
            graph = group_neighbours(graph, target.dots, facts)
            graph = pair_products(graph, target.dots, facts, cost)
        lowering = [name for name in ("select", "late") if name in self.passes]
        index = _index(target, "algebraic", *lowering)
        graph = rewrite(graph, index, costs, facts, log)
        graph = lower(graph, keep=lambda node: node.op in _KEPT or costs.listed(node) is not None)
        graph = rewrite(graph, index, costs, facts, log)
        graph = rewrite(graph, _index(target, "respelling"), cost, facts)
        return transform(graph, lambda node: fitted(node, target))

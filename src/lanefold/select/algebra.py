"""Runs the rules of `rules.extended`, for LLVM IR and for fast-math kernels.

Every run ends. A rule that simplifies lowers the cost of the graph. The lowerings run afterwards,
apart from their inverses, and each only leads to operations further down a fixed order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from lanefold.analysis.facts import Facts
from lanefold.ir import floating, intrinsics, ops
from lanefold.ir.definitions import expand, lower
from lanefold.ir.graph import Node, transform
from lanefold.ir.instruction import Instruction
from lanefold.ir.ops import Op
from lanefold.rewrite.driver import CostModel, Firing, rewrite
from lanefold.rewrite.flags import replacement, with_flags
from lanefold.rewrite.fold import fold
from lanefold.rewrite.matcher import RuleIndex
from lanefold.rewrite.rule import Rule
from lanefold.rules import extended
from lanefold.rules.catalog import IDENTITIES
from lanefold.rules.options import named
from lanefold.select.target import Target

# In additions. A named operation costs a little less than its parts, so that it is found.
_WEIGHTS: dict[Op, float] = {
    **dict.fromkeys([ops.FNEG, ops.FABS], 0.5),
    **dict.fromkeys([ops.FMUL, ops.MUL], 1.25),
    **dict.fromkeys([ops.FMA, intrinsics.fmuladd], 1.5),
    **dict.fromkeys([ops.FDIV, ops.SQRT], 4),
    **dict.fromkeys([floating.minimum_number, floating.maximum_number], 4),
    **dict.fromkeys([*ops.TRANSCENDENTALS, ops.FREM, floating.ldexp], 16),
    ops.POW: 17,
    floating.reciprocal: 3.75,
    floating.rsqrt: 7.5,
    floating.lerp: 2.75,
    floating.clamp_unit: 1.75,
    floating.logical_xor: 2,
}
# What the built-in rules find, though neither LLVM nor a CPU has it.
_NAMED = (floating.reciprocal, floating.rsqrt, floating.lerp, floating.clamp_unit)

_GROUPS = {
    "simplifying": [*IDENTITIES, *extended.INTEGER, *extended.FLOAT],
    "expansions": extended.EXPANSIONS,
    "fusing": extended.FUSING,
    "comparing": extended.COMPARING,
    "replicating": extended.REPLICATING,
    "signs": extended.SIGNS,
}


def operation_cost(node: Node) -> float:
    """For any machine. Each transcendental is a call to a library."""
    op = intrinsics.quickest(node.op, node.flags)
    return _WEIGHTS.get(op, 1) if node.args else 0


@functools.cache
def _index_of(rules: tuple[Rule, ...]) -> RuleIndex:
    return RuleIndex(rules, None)


@functools.cache
def _index(group: str, options: frozenset[str]) -> RuleIndex:
    """Most options leave a group as it is, so they share its index."""
    return _index_of(tuple([rule for rule in _GROUPS[group] if rule.is_enabled(options)]))


def _is_constant(node: Node) -> bool:
    return all(arg.op is ops.CONST for arg in node.args)


def _is_one_instruction(node: Node) -> bool:
    if isinstance(node.op, Instruction):
        return all(encoding.intrinsic for encoding in node.op.encodings.values())
    return node.op in intrinsics.NATIVE or node.op in intrinsics.COMBINES


class Algebra:
    """Each method is a pass, from roots to roots."""

    def __init__(
        self, target: Target, facts: Facts, log: list[Firing], cost: CostModel = operation_cost
    ) -> None:
        self._options, self._facts, self._log, self._cost = target.options, facts, log, cost

    def where_it_pays(self, group: str, roots: Sequence[Node]) -> list[Node]:
        return rewrite(roots, _index(group, self._options), self._cost, self._facts, self._log)

    def _everywhere(self, index: RuleIndex) -> Callable[[Node], Node]:
        """Lowers a node, and then what that makes. Nothing else changes, whatever it would save."""

        def finish(node: Node) -> Node:
            if node.op is ops.SELECT and node.args[0].constant is not None:
                return node.args[2 - node.args[0].constant]
            return lowered(fold(node, self._facts) if _is_constant(node) else node)

        def lowered(node: Node) -> Node:
            for match in index.matches(node, self._facts):
                new = replacement(match, node, finish)
                self._log.append(Firing(match.instance.rule, node, new))
                return new
            return node

        return lowered

    def lowered(self, group: str, roots: Sequence[Node]) -> list[Node]:
        return transform(roots, self._everywhere(_index(group, self._options)))

    def written_out(self, roots: Sequence[Node]) -> list[Node]:
        """Without the operations that only the rules know."""

        def write(node: Node) -> Node:
            if node.op not in _NAMED:
                return node
            new = self._everywhere(_index("expansions", named("lower_flrp lower_fsat")))(node)
            return with_flags(node, node.args, expand(node)) if new is node else new

        return transform(roots, write)

    def without_signs(self, roots: Sequence[Node]) -> list[Node]:
        """Without subtractions or negations, as the options say: even within definitions."""
        return self.lowered("signs", lower(roots, keep=_is_one_instruction))

"""Builds terms with fast-math flags, and runs the algebraic passes on them."""

import dataclasses

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.graph import transform
from lanefold.rewrite.driver import rewrite
from lanefold.rewrite.flags import takes_flags
from lanefold.rewrite.matcher import RuleIndex
from lanefold.rules import extended
from lanefold.select.algebra import Algebra, operation_cost
from lanefold.targets.portable import PORTABLE

REVERSAL = RuleIndex(extended.REVERSAL)


def flagged(roots, flags=ops.FAST):
    def grant(node):
        own = flags if takes_flags(node) else ops.NO_FLAGS
        return node.graph.node(node.op, node.type, node.args, node.attr, own)

    return transform(roots, grant)


def rewritten(roots, options, log, late=False):
    """With just these options. The operations that only the rules know are left in."""
    algebra = Algebra(dataclasses.replace(PORTABLE, options=frozenset(options)), Facts(), log)
    roots = rewrite(roots, REVERSAL, operation_cost, Facts(), log)
    roots = algebra.lowered("expansions", algebra.where_it_pays("simplifying", roots))
    if late:
        roots = algebra.where_it_pays("comparing", algebra.lowered("replicating", roots))
    return algebra.lowered("signs", algebra.where_it_pays("fusing", roots))

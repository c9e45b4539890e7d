"""A rule's pattern as a program, on which the rules of its pass are tried."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from lanefold.analysis.facts import Facts
from lanefold.errors import Error
from lanefold.ir import ops
from lanefold.ir.graph import Node, transform
from lanefold.ir.ops import NO_FLAGS
from lanefold.nir.sizing import ASK
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.matcher import RuleIndex, is_constant
from lanefold.rewrite.rule import BaseInstance, BaseRule, Inputs, conjuncts


def instances_of(rule: BaseRule) -> Sequence[BaseInstance]:
    """None, of a rule that cannot be stated. The prover reports those."""
    with suppress(Error):
        return rule.instances()
    return ()


def index_of(rules: Sequence[BaseRule]) -> RuleIndex:
    return RuleIndex(filter(instances_of, rules), None)


def subject(instance: BaseInstance, inputs: Inputs) -> Node:
    """The pattern, with the flags that its rule asks for."""
    freedoms = instance.rule.freedoms

    def granted(node: Node) -> Node:
        if not (node.args and node.args[-1].type.is_float):
            return node
        return node.graph.node(node.op, node.type, node.args, node.attr, freedoms)

    return transform([instance.pattern(inputs, fold_literals).node], granted)[0]


def _without_flags(root: Node) -> Node:
    return transform([root], lambda n: n.graph.node(n.op, n.type, n.args, n.attr, NO_FLAGS))[0]


def requirements(instance: BaseInstance, inputs: Inputs) -> Iterator[Node]:
    condition = instance.condition(inputs)
    return map(_without_flags, conjuncts(condition) if condition else ())


class Assuming(Facts):
    """What analysis shows, and what has been `assumed`."""

    def __init__(self) -> None:
        super().__init__()
        self.assumed: set[Node] = set()

    def holds(self, condition: Node) -> bool:
        if self.assumed and _without_flags(condition) in self.assumed:
            return True
        return (
            self.answer(condition.attr, *condition.args)
            if condition.op is ASK
            else super().holds(condition)
        )

    def answer(self, helper: str, node: Node) -> bool:
        """Whether a helper of Mesa's is sure to accept the node."""
        return helper == "is_not_const" and node.op is not ops.VARIABLE and not is_constant(node)

"""Operations whose meaning is an expression in other operations.

Folding, evaluation, analysis, proofs and the portable lowering all read that one definition.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lanefold.ir.graph import Graph, Node, walk
from lanefold.ir.ops import Op
from lanefold.ir.terms import Term, Value, Variable, build, call_form, coerce, resolve
from lanefold.ir.types import Number, Type

Signature = tuple[Number, ...]


class Operation(Op):
    """A defined operation; calling it makes a term.

    Its first `static` parameters are numbers, not operands: `saturate(u8, x)`. The attribute of
    its nodes is their signature: those numbers, then the number of each operand.
    """

    def __init__(
        self,
        definition: Callable[..., Term],
        *,
        static: int = 0,
        commutative: bool = False,
        lanewise: bool = True,
    ) -> None:
        super().__init__(definition.__name__, commutative=commutative, lanewise=lanewise)
        self.definition = definition
        self.static = static
        self._bodies: dict[Signature, tuple[Term, list[Variable]]] = {}
        self._results: dict[tuple[Signature, int], tuple[Type, Number]] = {}

    def __call__(self, *args: Any) -> Term:
        return Term(call_form(self.name, len(args)), self.make, *args, roots=[self])

    def make(self, *args: Any) -> Value:
        """The node for static numbers and values; a literal takes the first operand's type."""
        values = coerce(args[self.static :])
        numbers = [resolve(spec, values[0].number) for spec in args[: self.static]]
        signature = (*numbers, *(value.number for value in values))
        nodes = [value.node for value in values]
        type, number = self.result(signature, [node.type for node in nodes])
        return Value(nodes[0].graph.node(self, type, nodes, signature), number)

    def result(self, signature: Signature, types: Sequence[Type]) -> tuple[Type, Number]:
        key = signature, types[0].lanes
        if key not in self._results:
            graph = Graph()
            value = self.body(signature, [graph.variable(t, i) for i, t in enumerate(types)])
            self._results[key] = value.node.type, value.number
        return self._results[key]

    def body(self, signature: Signature, args: Sequence[Node]) -> Value:
        if signature not in self._bodies:
            parameters = [Variable(f"x{i}", n) for i, n in enumerate(signature[self.static :])]
            term = self.definition(*signature[: self.static], *parameters)
            self._bodies[signature] = term, parameters
        term, parameters = self._bodies[signature]
        values = map(Value, args, signature[self.static :])
        return build(term, dict(zip(parameters, values, strict=True)))


def operation(
    *, static: int = 0, commutative: bool = False, lanewise: bool = True
) -> Callable[[Callable[..., Term]], Operation]:
    return lambda definition: Operation(
        definition, static=static, commutative=commutative, lanewise=lanewise
    )


def number_of(parameter: Term) -> Number:
    """The number of a definition's parameter, for a definition that depends on it."""
    assert isinstance(parameter, Variable)
    assert isinstance(parameter.spec, Number)
    return parameter.spec


def expand(node: Node) -> Node:
    """One step of the definition of a defined operation's node."""
    assert isinstance(node.op, Operation)
    return node.graph.bitcast(node.op.body(node.attr, node.args).node, node.type)


def lower(roots: Sequence[Node], keep: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """Replaces the defined operations, but for those to `keep`, by their definitions."""
    bodies: dict[Node, Node] = {}

    def meaning(node: Node) -> Sequence[Node]:
        if not isinstance(node.op, Operation) or keep(node):
            return node.args
        bodies[node] = expand(node)
        return (bodies[node],)

    lowered: dict[Node, Node] = {}
    for node in walk(roots, children=meaning):
        if node in bodies:
            lowered[node] = lowered[bodies[node]]
        else:
            lowered[node] = node.with_args([lowered[arg] for arg in node.args])
    return [lowered[root] for root in roots]

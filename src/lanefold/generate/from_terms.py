"""Makes a recipe of a rule in our own syntax, at one of its types."""

from __future__ import annotations

from lanefold.errors import UnsupportedError
from lanefold.generate.recipe import (
    CONST,
    MOST,
    SHUFFLES,
    Check,
    HostOp,
    Kind,
    Recipe,
    Shape,
    Step,
    Typing,
    are_constants,
    as_tests,
)
from lanefold.ir import ops
from lanefold.ir.definitions import Operation
from lanefold.ir.graph import Graph, Node, walk
from lanefold.ir.terms import build, variables_of
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.rule import Instance

_EXTENSIONS = {ops.ZEXT: Kind.ZERO_EXTENSION, ops.SEXT: Kind.SIGN_EXTENSION}


def host_op(node: Node) -> HostOp:
    """A defined operation's name goes on with its signature: `saturate.u8.i16`."""
    if node.op is ops.SHUFFLE:
        return SHUFFLES[len(node.args)]
    signature = node.attr if isinstance(node.op, Operation) else ()
    name = ".".join(map(str, [node.op.name.replace(" ", "_"), *signature]))
    return HostOp(name, len(node.args), node.op.commutative, node.op)


class _Steps:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.steps: list[Step] = []
        self.places: dict[Node, int] = {}

    def match(self, node: Node) -> int:
        place, shape = len(self.steps), self._shape(node)
        self.steps.append(Step(Kind.VARIABLE, shape))
        if node.op is not ops.VARIABLE:
            step = self._step(node, tuple([self.match(arg) for arg in node.args]))
            if node.args and node.args[-1].type.is_float:
                step = step._replace(flags=self._instance.rule.freedoms)
            self.steps[place] = step._replace(kind=_EXTENSIONS.get(node.op, step.kind))
        elif self.places.setdefault(node, place) != place:
            self.steps[place] = Step(Kind.REPEAT, shape, sources=(self.places[node],))
        elif node.attr.constant:
            self.steps[place] = Step(Kind.CONSTANT, shape)
        return place

    def build(self, root: Node) -> int:
        for node in list(walk([root], self.places)):
            self.places[node] = len(self.steps)
            self.steps.append(self._step(node, tuple([self.places[arg] for arg in node.args])))
        return self.places[root]

    def _shape(self, node: Node) -> Shape:
        type, is_fixed = node.type, self._instance.has_fixed_lanes
        if not is_fixed and (type.lanes > 1 or not node.op.lanewise):
            raise UnsupportedError("it looks across lanes, but does not say how many there are")
        typing = Typing.FLOAT if type.is_float else Typing.INTEGER
        return Shape(type.bits, lanes=type.lanes * is_fixed, typing=typing)

    def _step(self, node: Node, sources: tuple[int, ...]) -> Step:
        shape = self._shape(node)
        if node.op is ops.CONST:
            if node.constant is None or node.type.bits > 64:
                raise UnsupportedError("a constant has more than 64 bits, or lanes that differ")
            return Step(Kind.LITERAL, shape, CONST, data=(node.constant,))
        mask = node.attr if node.op is ops.SHUFFLE else ()
        if len(mask) > MOST or not all(0 <= lane < 256 for lane in mask):
            raise UnsupportedError(f"a shuffle has more than {MOST} lanes, or a poison one")
        is_plain = node.attr is None or mask or isinstance(node.op, Operation)
        if not is_plain or not 0 < len(sources) <= MOST:
            raise UnsupportedError(f"a host cannot describe {node.op}")
        return Step(Kind.OPERATION, shape, host_op(node), sources, mask)


def recipe(instance: Instance) -> Recipe:
    inputs, found = instance.inputs(Graph()), _Steps(instance)
    pattern = instance.pattern(inputs, fold_literals).node
    if not pattern.args:
        raise UnsupportedError("its pattern has no operation")
    found.match(pattern)
    matched, checks = len(found.steps), []
    for term in instance.rule.conjuncts:
        condition = build(term, inputs).node
        variables = variables_of(term)
        nodes = [inputs[each].node for each in variables]
        if len(nodes) > MOST:
            raise UnsupportedError(f"a condition has more than {MOST} variables")
        places, tests = tuple([found.places[node] for node in nodes]), as_tests(condition, nodes)
        numbers = ", ".join(f"{each.name}: {inputs[each].number}" for each in variables)
        question = "" if tests and are_constants(found.steps, places) else f"{term} for {numbers}"
        checks.append(Check(question, instance.number.kind, places, tests, places))
    result = found.build(instance.replacement(pattern, inputs, fold_literals))
    return Recipe(found.steps[:matched], checks, found.steps[matched:], result)

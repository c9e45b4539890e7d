"""Spells formulas out, with a variable for each thing that a run is free to choose."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from enum import Enum, auto
from functools import cache, partial
from itertools import count

from lanefold.checker import memory
from lanefold.checker.floats import Floats
from lanefold.checker.formulas import (
    APPLY,
    BOOLEAN,
    EITHER,
    LET,
    PIN,
    READ,
    UNDEF,
    USE,
    Formulas,
    Unknown,
    is_choice,
)
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.types import Type

# Undef makes a tree of a graph, which can be exponentially larger.
_MOST_STEPS = 150_000


class TooLargeError(Exception):
    """There are too many uses of undef to spell out."""


class Inputs(Enum):
    """What an input that may be undef is taken to be."""

    VALUES = auto()  # One value, or poison.
    WHOLE = auto()  # That, or undef in every bit.
    SETS = auto()  # Any set of values. The source picks only among those that the target picked.


def beside(f: Formulas, input: Node, args: Sequence[Node], type: Type, name: Hashable) -> Node:
    """Another unknown that goes with a variable, or with a byte of memory."""
    return f.make(APPLY, type, args, Unknown((input.attr, input.type, name)))


def is_undef(f: Formulas, input: Node, args: Sequence[Node]) -> Node:
    return beside(f, input, args, BOOLEAN, "is undef")


class World:
    """What both runs share."""

    def __init__(self, formulas: Formulas, inputs: Inputs) -> None:
        self.f, self.inputs, self.floats = formulas, inputs, Floats(formulas)
        self.steps = 0
        self.unfolded = cache(partial(memory.unfold, formulas))


class Run:
    """The target's run, or given that, the source's. `choices` has each variable's likeliest value.

    The source's best guess is to choose as the target did.
    """

    def __init__(self, world: World, target: Run | None = None) -> None:
        self.world, self.f, self._target = world, world.f, target
        self.choices: dict[Node, Node] = {}
        self.values: list[Node] = []  # The choices that are values, not alternatives.
        self.uses: Counter[Hashable] = Counter()
        self._named: dict[Hashable, Node] = {}
        self._known: dict[Node, Node] = {}
        self._floats: dict[Hashable, Node] = {}
        self._kinds: dict[Hashable, list[Node]] = defaultdict(list)

    def _choose(self, kind: Hashable, name: Hashable, type: Type) -> Node:
        f, target, alike = self.f, self._target, self._kinds[kind, type]
        variable = f.variable(type, ("choice", target is None, len(self.choices)))
        guess = f.const(type, 0)
        if target and (theirs := target._kinds[kind, type]):
            guess = target._named.get(name) or theirs[min(len(alike), len(theirs) - 1)]
        alike.append(variable)
        self.values += [variable] * (kind not in (USE, EITHER, "float"))
        self.choices[variable] = guess
        self._named[name] = variable
        return variable

    def of(self, root: Node) -> Node:
        """One use of a formula."""
        known, done = self._known, list[Node]()
        stack = [(root, False)]
        while stack:
            node, is_ready = stack.pop()
            if node in known:
                done.append(known[node])
                continue
            children = node.args[0].args if node.op is USE else node.args
            if node.op is READ:
                children = (self.world.unfolded(node),)
            if not is_ready:
                stack += [(node, True), *((child, False) for child in reversed(children))]
                continue
            self.world.steps += 1
            if self.world.steps > _MOST_STEPS:
                raise TooLargeError
            start = len(done) - len(children)
            done[start:] = [result := self._spell(node, done[start:])]
            if node not in self.f.varying or not self._varies(node, children):
                known[node] = result
        return done[0]

    def _varies(self, node: Node, children: Sequence[Node]) -> bool:
        if node.op is USE:
            return self.world.inputs is not Inputs.VALUES
        return node.op is UNDEF or any(child not in self._known for child in children)

    def _spell(self, node: Node, args: list[Node]) -> Node:
        f, op = self.f, node.op
        if op is UNDEF:
            return self._choose(UNDEF, object(), node.type)
        if op is USE:
            return self._use(node.args[0], args)
        if op is READ:
            return args[0]
        if op is APPLY:
            return f.make(op, node.type, args, node.attr)
        if op is LET:
            given = dict(zip(node.attr.parameters, args, strict=True))
            return f.substitute([node.attr.result], given)[0]
        if op is PIN:
            is_value, value = f.is_value(args[0]), f.make(ops.FREEZE, node.type, args)
            return f.select(is_value, value, self._choose(PIN, node, node.type))
        if op is EITHER:
            key = f.remake(node, args)
            return self._named.get(key) or self._choose(EITHER, key, BOOLEAN)
        if is_choice(node):
            key, numbers = f.remake(node, args), count()
            if key not in self._floats:
                self._floats[key] = self.world.floats.spell(
                    node, args, lambda type: self._choose("float", (key, next(numbers)), type)
                )
            return self._floats[key]
        if op in ops.FLOAT_COMPARISONS or op in (ops.FPTOSI, ops.FPTOUI):
            args = list(map(self.world.floats.value, args))
        return f.remake(node, args)

    def _use(self, input: Node, args: list[Node]) -> Node:
        f, world = self.f, self.world
        first = self._spell(input, args)
        if world.inputs is Inputs.VALUES:
            return first
        if world.inputs is Inputs.WHOLE:
            anything = self._choose(input, object(), input.type)
            return f.select(is_undef(f, input, args), anything, first)

        def value(number: int) -> Node:
            return f.taint(beside(f, input, args, input.type, number), [first])

        number = self.uses[input]
        self.uses[input] += 1
        if self._target is None:
            self.uses[input.attr] = max(self.uses[input.attr], number + 1)
            return value(number) if number else first
        values = [first, *map(value, range(1, self._target.uses[input.attr]))]
        if len(values) == 1:
            return first
        which = self._choose(USE, object(), Type((len(values) - 1).bit_length()))
        self.choices[which] = f.const(which.type, min(number, len(values) - 1))
        return memory.pick(f, values, which)

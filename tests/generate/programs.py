"""Random programs made from rules' own patterns, and what the Python matcher makes of them."""

import random
from collections import defaultdict
from dataclasses import replace

import numpy as np

from lanefold.analysis.facts import Facts
from lanefold.analysis.ranges import Range
from lanefold.ir import ops
from lanefold.ir.evaluate import as_float, evaluate
from lanefold.ir.graph import Graph, walk
from lanefold.ir.ops import FAST, NO_FLAGS
from lanefold.ir.terms import Value
from lanefold.ir.types import float_pattern
from lanefold.nir.opcode import Opcode
from lanefold.nir.rules import Transform
from lanefold.nir.sizing import ASK
from lanefold.rewrite.driver import rewrite
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.matcher import RuleIndex
from lanefold.rewrite.rule import conjuncts
from tests.generate.hosts import Text, remake, run

FLOATS = 0.0, -0.0, 0.25, 1.0, -1.0, 1.5, -3.0, 1e-7, float("inf"), float("nan")


def numbered(rules):
    """The line is all that a host learns of a rule, and a loop puts several on one."""
    return [replace(rule, line=line) for line, rule in enumerate(rules)]


def random_constant(type, rng):
    bits = type.bits
    one, other = 1 << rng.randrange(bits), 1 << rng.randrange(bits)
    half = rng.getrandbits(bits) >> bits // 2
    number = rng.choice(
        [0, 1, 2, rng.randrange(70), one, one | other, one - 1, half, half << bits // 2]
    )
    if bits in (16, 32, 64) and rng.random() < (0.9 if type.is_float else 0.3):
        return float_pattern(rng.choice(FLOATS), bits)
    return rng.choice([number, number, -number, ~number])


class _Exact(Range):
    is_nonnegative = False  # The C never lets an unsigned operation stand in for a signed one.


class Structure(Facts):
    """Knows of no range but a constant's, as the C does not, and leaves conditions for later."""

    def range(self, node):
        return Range.full(node.type.bits) if node.constant is None else _Exact(*super().range(node))

    def holds(self, condition):
        return True


def is_met(instance, inputs, answer):
    """What constants of at most 64 bits decide; all else gets one `answer`."""

    def opaque(variable, node):
        return node if node.op is ops.CONST else node.graph.variable(node.type, variable)

    def holds(condition):
        for node in walk([condition]):
            if (
                node.op in (ASK, ops.VARIABLE)
                or (isinstance(node.op, Opcode) and isinstance(instance.rule, Transform))
                or node.type.bits > 64
            ):
                return answer
        return evaluate([condition], {})[0].bits.all()

    condition = instance.condition({v: Value(opaque(v, x), n) for v, (x, n) in inputs.items()})
    return condition is None or all(map(holds, conjuncts(condition)))


class Programs:
    def __init__(self, rules, seed, *, flags=True):
        self.rules, self.rng, self.graph, self.flags = rules, random.Random(seed), Graph(), flags
        self.untyped = isinstance(rules[0], Transform)
        self.text = Text(self.graph, untyped=self.untyped)
        self.made = defaultdict(list)
        self._plain = {}
        for instance in () if self.untyped else (i for rule in rules for i in rule.instances()):
            for node in walk([instance.statement().target]):
                self.text.name(node)

    def _input(self, type, variable):
        rng = self.rng
        if variable.constant or rng.random() < 0.15:
            return self.graph.const(type, random_constant(type, rng))
        if self.made[type] and rng.random() < 0.2:
            return rng.choice(self.made[type])
        return self.graph.variable(type, f"{type}.{rng.randrange(6)}")

    def example(self, rule):
        """The pattern, with constants that meet its condition if a few tries find any."""
        instance = self.rng.choice(rule.instances())
        lanes = 1 if instance.has_fixed_lanes else self.rng.choice([1, 1, 3])
        variables = instance.inputs(Graph()).items()
        for _ in range(30):
            inputs = {
                v: Value(self._input(node.type.with_lanes(node.type.lanes * lanes), v), number)
                for v, (node, number) in variables
            }
            if is_met(instance, inputs, True):
                break
        flags = self.rng.choice([rule.freedoms, FAST]) if self.flags else NO_FLAGS
        root = instance.pattern(inputs, lambda node: self._literal(node, inputs)).node
        bound = {value.node for value in inputs.values() if value.node.graph is root.graph}
        root = self._rebuilt(root, lambda n: {"flags": flags} if self._has_flags(n) else {}, bound)
        if len(list(walk([root]))) < 12:
            self.made[root.type].append(root)
        return root

    @staticmethod
    def _literal(node, inputs):
        bound = {value.node for value in inputs.values()}
        return fold_literals(node) if bound.isdisjoint(node.args) else node

    @staticmethod
    def _has_flags(node):
        return isinstance(node.op, Opcode) or (node.args and node.args[-1].type.is_float)

    def _rebuilt(self, root, changes, kept=()):
        done = {node: node for node in kept}
        for node in walk([root], kept):
            args = [done[arg] for arg in node.args]
            fields = {key: getattr(node, key) for key in ("op", "type", "attr", "flags")}
            fields = {**fields, "args": args, **changes(node)}
            done[node] = remake(self.graph, **fields, untyped=self.untyped)
        return done[root]

    def near_miss(self, root):
        """With one flag, source, constant or lane changed, or else one bit size."""
        rng = self.rng
        victim = rng.choice(list(walk([root])))
        if self.untyped and rng.random() < 0.3:
            old, new = victim.type.bits, rng.choice([1, 8, 16, 32, 64])
            return self._rebuilt(
                root, lambda n: {"type": n.type._replace(bits=new)} if n.type.bits == old else {}
            )
        if victim.op is ops.CONST:
            change = {"attr": victim.attr ^ 1 << rng.randrange(min(victim.type.bits, 64))}
        elif victim.op is ops.SHUFFLE:
            change = {"attr": (*victim.attr[:-1], int(not victim.attr[-1]))}
        elif victim.flags and rng.random() < 0.7:
            change = {"flags": victim.flags & ~rng.choice(list(victim.flags))}
        else:
            args = [
                self.graph.variable(a.type, "odd") if rng.random() < 0.5 else a for a in victim.args
            ]
            change = {"args": args}
        return self._rebuilt(root, lambda node: change if node is victim else {})

    def roots(self, rounds, *, near_misses=True):
        found = [self.example(rule) for _ in range(rounds) for rule in self.rules]
        found += [self.near_miss(root) for root in found if near_misses]
        return [root for root in found if all(map(_can_be_written, walk([root])))]

    def options(self):
        needs = {n for rule in self.rules for each in rule.alternatives for n in each}
        names = sorted({need.removeprefix("!") for need in needs})
        return frozenset(name for name in names if self.rng.random() < 0.5)

    def plain(self, root):
        """Without flags, which only the C passes on, and with our own literals folded."""
        for node in walk([root], self._plain):
            args = [self._plain[arg] for arg in node.args]
            made = self.graph.node(node.op, node.type, args, node.attr)
            if node.op is ops.BITCAST:
                made = self.graph.bitcast(*args, node.type)
            self._plain[node] = made if self.untyped else fold_literals(made)
        return self._plain[root]

    def compare_values(self, host, roots, options):
        """The host's result, the driver's and the program must agree. Returns both results."""
        text, nodes = self.text.write(roots, self.rng)
        from_c = [new for (new,) in self.text.read(run(host, *options, input=text).stdout, nodes)]
        from_python = rewrite(roots, RuleIndex(self.rules, options), lambda node: 1, Facts())
        inputs = {
            node: [
                [
                    random_constant(node.type, self.rng) & node.type.mask
                    for _ in range(node.type.lanes)
                ]
                for _ in range(32)
            ]
            for node in nodes
            if node.op is ops.VARIABLE
        }
        expected = evaluate(roots, inputs)
        for results in (from_c, from_python):
            for root, new, old, got in zip(
                roots, results, expected, evaluate(results, inputs), strict=True
            ):
                is_same = (old.bits == got.bits) | (_is_nan(root, old) & _is_nan(root, got))
                assert (old.poison | (is_same & ~got.poison)).all(), self.text.write(
                    [root, new], self.rng
                )[0]
        return from_c, from_python

    def compare_offers(self, host, roots, options, answer):
        """Both matchers must offer the same replacements at each node. Returns the rules' lines."""
        text, nodes = self.text.write(roots, self.rng)
        index, facts = RuleIndex(self.rules, options), Structure()
        expected, found = defaultdict(list), defaultdict(list)
        for node in dict.fromkeys(nodes):
            for instance, inputs in index.matches(node, facts):
                if is_met(instance, inputs, answer):
                    new = self.plain(instance.replacement(node, inputs))
                    expected[node].append((instance.rule.line, new))
        printed = run(host, "yes" if answer else "no", *options, input=text).stdout
        for value, root, line in self.text.read(printed, nodes)[len(roots) :]:
            found[nodes[root]].append((line, self.plain(value)))
        for node in dict.fromkeys(nodes):
            lines = [line for line, _ in found[node]]
            assert lines == sorted(lines)
            differences = set(found[node]) ^ set(expected[node])
            assert not differences, "\n".join(
                [self.text.write([node], self.rng)[0]]
                + [
                    f"{'C' if d in found[node] else 'Python'}: {self.rules[d[0]]}"
                    for d in differences
                ]
            )
        return {line for offers in found.values() for line, _ in offers}


def _is_nan(node, value):
    is_float = node.type.is_float or (isinstance(node.op, Opcode) and node.op.output.kind == "f")
    return is_float and np.isnan(as_float(value.bits, node.type.bits))


def _can_be_written(node):
    return node.op is not ops.CONST or (node.constant is not None and node.type.bits <= 64)

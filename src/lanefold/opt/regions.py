"""Rewrites the connected regions of a graph apart, and keeps only those that come out cheaper.

Passes put a graph into canonical forms on their way, which is no gain in itself. This is what
lets code in which they find nothing come back as it was.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from lanefold.ir import ops
from lanefold.ir.definitions import lower
from lanefold.ir.graph import Node, count_uses, transform, walk
from lanefold.ir.instruction import Instruction
from lanefold.ir.intrinsics import NATIVE
from lanefold.ir.ops import Op
from lanefold.llvm.meaning import INTRINSICS
from lanefold.opt.shapes import Recipe, Shape
from lanefold.rewrite.driver import CostModel, Firing
from lanefold.vector.loads import Outside

Recipes: TypeAlias = dict[Hashable, Recipe | None]  # For each shape that one attempt has met.

_SINGLE_USE = {op for op, _ in INTRINSICS.values()} | NATIVE
_MOST_RECIPES = 4096


class Attempt(NamedTuple):
    """`run` rewrites the nodes that are `inside`, logging to the list that it is given.

    A region is kept if the change `is_worth` it, by the costs before and after. Each use of `undef`
    may see another value. So what may be `undef` is frozen where it gains a use, or wherever it is
    used twice if the run takes values to be `stable`.
    """

    inside: Callable[[Node], bool]
    run: Callable[[Sequence[Node], list[Firing]], list[Node]]
    is_worth: Callable[[float, float], bool]
    stable: bool


def _components(nodes: Sequence[Node]) -> dict[Node, Node]:
    """A representative of the connected region of each node; operands come first in `nodes`."""
    leader = {node: node for node in nodes}

    def find(node: Node) -> Node:
        while leader[node] is not node:
            leader[node] = node = leader[leader[node]]
        return node

    for node in nodes:
        for arg in node.args:
            if arg in leader:
                leader[find(arg)] = find(node)
    return {node: find(node) for node in nodes}


def _as_spelled(roots: Sequence[Node]) -> list[Node]:
    return lower(roots, keep=lambda n: n.op in _SINGLE_USE or isinstance(n.op, Instruction))


def _paths(roots: Sequence[Node], stop: Op | None = None) -> Counter[Node]:
    """In how many ways each variable and load reaches a root, other than through a `stop`."""
    roots = _as_spelled(roots)
    paths = Counter(roots)
    for node in reversed(list(walk(roots))):
        count = paths[node] if node.op in ops.INPUTS else paths.pop(node, 0)
        for arg in () if node.op is stop else node.args:
            paths[arg] += count
    return paths


def _parts(roots: Sequence[Node]) -> set[Node]:
    """The shuffles that share out a variable's lanes, if nothing else uses it and no lane twice."""
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in walk(roots):
        for arg in node.args:
            if arg.op is ops.VARIABLE and arg not in roots:
                users[arg].append(node)
    found: set[Node] = set()
    for group in users.values():
        if all(each.op is ops.SHUFFLE and len(each.args) == 1 for each in group):
            picks = [pick for each in group for pick in each.attr if pick >= 0]
            found.update(group if len(picks) == len(set(picks)) else ())
    return found


def _used_twice(roots: Sequence[Node]) -> set[Node]:
    """The variables, or their parts, that reach some root along two paths."""
    variables: list[Node] = []
    reached: dict[Node, int] = {}
    twice = 0
    roots = _as_spelled(roots)
    waiting, parts = count_uses(roots), _parts(roots)
    for node in walk(roots):
        reached[node] = 0
        if node.op is ops.VARIABLE or node in parts:
            reached[node] = 1 << len(variables)
            variables.append(node)
        for arg in () if node in parts else node.args:
            twice |= reached[node] & reached[arg]
            waiting[arg] -= 1  # A set has a bit for each variable, so none is kept for long.
            reached[node] |= reached[arg] if waiting[arg] else reached.pop(arg)
    return {variable for number, variable in enumerate(variables) if twice >> number & 1}


def _frozen(roots: Sequence[Node], variables: set[Node]) -> list[Node]:
    def once(node: Node) -> Node:
        if node.op is ops.FREEZE and node.args[0].op is ops.FREEZE:
            return node.args[0]
        return node.graph.apply(ops.FREEZE, node) if node in variables else node

    return transform(roots, once)


def with_stable_values(
    before: Sequence[Node], after: Sequence[Node], is_defined: Callable[[Node], bool]
) -> list[Node]:
    """`after`, in which each leaf that may be `undef` is frozen if some root gained a use of it."""
    gained: set[Node] = set()
    for old, new in zip(before, after, strict=True):
        if new is not old:
            paths = _paths([new], stop=ops.FREEZE)
            gained |= {node for node in paths - _paths([old]) if paths[node] > 1}
    return _frozen(after, {leaf for leaf in gained if not is_defined(leaf)})


def _improved(
    before: list[Node], how: Attempt, cost: CostModel
) -> tuple[list[Node], list[Firing]] | None:
    firings: list[Firing] = []
    after = how.run(before, firings)
    if after == before:
        return None
    old, new = (sum(map(cost, walk(each))) for each in (before, after))
    return (after, firings) if how.is_worth(old, new) else None


def _improved_once(
    before: list[Node], how: Attempt, cost: CostModel, recipes: Recipes | None
) -> tuple[list[Node], list[Firing]] | None:
    if recipes is None:
        return _improved(before, how, cost)
    shape = Shape(before)
    if shape.key not in recipes:
        if len(recipes) == _MOST_RECIPES:
            recipes.clear()
        copy = shape.alone()
        found = _improved(list(copy.roots), how, cost)
        recipes[shape.key] = found and copy.recipe(*found)
    recipe = recipes[shape.key]
    return recipe and shape.follow(recipe)


def _defined(order: Sequence[Node], is_defined: Callable[[Node], bool]) -> set[Node]:
    """The nodes that cannot be `undef`."""
    defined: set[Node] = set()
    for node in order:
        from_operands = node.args and node.op is not ops.LOAD
        if node.op is ops.FREEZE or (
            defined.issuperset(node.args) if from_operands else is_defined(node)
        ):
            defined.add(node)
    return defined


def attempt(
    roots: Sequence[Node],
    how: Attempt,
    cost: CostModel,
    is_defined: Callable[[Node], bool],
    log: list[Firing],
    recipes: Recipes | None,
) -> list[Node]:
    """`recipes` suit a run and costs that see no more of a region than its shape."""
    order = list(walk(roots))
    region = _components([node for node in order if node.args and how.inside(node)])
    if not region:
        return list(roots)
    cut: dict[Node, Node] = {}
    exits: dict[Node, None] = {root: None for root in roots if root in region}
    inputs = {arg for node in region for arg in node.args}
    for node in order:
        if node in region:
            cut[node] = node.with_args([cut[arg] for arg in node.args])
            continue
        if node in inputs:
            cut[node] = (
                node if node.op is ops.CONST else node.graph.variable(node.type, Outside(node))
            )
        for arg in node.args:
            if arg in region:
                exits[arg] = None
    by_region: dict[Node, list[Node]] = defaultdict(list)
    for node in exits:
        by_region[region[node]].append(node)

    defined: set[Node] | None = None
    replaced: dict[Node, Node] = {}
    for outputs in by_region.values():
        before = [cut[node] for node in outputs]
        if not (found := _improved_once(before, how, cost, recipes)):
            continue
        after, firings = found
        defined = _defined(order, is_defined) if defined is None else defined
        unstable = {v for v in _used_twice(after) if (*v.args, v)[0].attr.node not in defined}
        if unstable and not how.stable:
            unstable.intersection_update(_paths(after) - _paths(before))
        after = _frozen(after, unstable)
        replaced |= zip(outputs, after, strict=True)
        log += firings
    return _joined(roots, order, replaced)


def _joined(roots: Sequence[Node], order: Sequence[Node], replaced: dict[Node, Node]) -> list[Node]:
    """Puts the regions back. What is outside an output's region comes before it in `order`."""
    if not replaced:
        return list(roots)
    new: dict[Node, Node] = {}
    restored: dict[Node, Node] = {}
    for node in order:
        if node not in replaced:
            new[node] = node.with_args([new[arg] for arg in node.args])
            continue
        for each in walk([replaced[node]], restored):
            is_cut = isinstance(each.attr, Outside)
            restored[each] = (
                new[each.attr.node] if is_cut else each.with_args([restored[a] for a in each.args])
            )
        new[node] = restored[replaced[node]]
    return [new[root] for root in roots]

"""Follows values from pass to pass, and so back to the source."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import pairwise

from lanefold.ir import ops
from lanefold.ir.graph import Node, walk
from lanefold.ir.journal import Journal, Snapshot
from lanefold.report.model import Place, Stage
from lanefold.rewrite.driver import Firing

_MOST_VISITS, _MOST_ORIGINS = 256, 8


def is_literal(node: Node) -> bool:
    """Whether it is shown where it is used, and not as a value of its own."""
    return node.op in (ops.CONST, ops.POISON)


def runs(journal: Journal) -> dict[int, list[list[Snapshot]]]:
    """The snapshots of each run of the passes, by the identity of its log."""
    found: dict[int, list[list[Snapshot]]] = defaultdict(list)
    for snapshot in journal.snapshots:
        own = found[id(snapshot.log)]
        if not snapshot.name:
            own.append([])
        own[-1].append(snapshot)
    return found


def _absorbed(before: Stage, origins: Mapping[Node, Sequence[Node]]) -> dict[Node, list[Node]]:
    """A value with no successor of its own has gone into those of a user. This lists such values
    for each of their heirs."""
    heirs: dict[Node, list[Node]] = defaultdict(list)
    for node, olds in origins.items():
        for old in olds:
            heirs[old].append(node)
    absorbed: dict[Node, list[Node]] = defaultdict(list)
    for user in reversed(list(before.nodes)):
        for arg in user.args:
            if arg in before.nodes and not heirs[arg]:
                heirs[arg] = heirs[user][:_MOST_ORIGINS]
                for heir in heirs[arg]:
                    absorbed[heir].append(arg)
    return absorbed


class Lineage:
    """A rule says what it replaced. An algorithm need not: the users of what it replaced were
    rebuilt, which pairs their old operands with their new ones."""

    def __init__(self, journal: Journal) -> None:
        self._earlier: dict[Node, dict[Node, None]] = defaultdict(dict)
        for old, args, new in journal.rebuilt:
            self.add([(old, new), *zip(old.args, args, strict=False)])

    def add(self, pairs: Iterable[tuple[Node, Node]]) -> None:
        """Each pair is a value and what it became."""
        for old, new in pairs:
            if old is not new and not is_literal(new):
                self._earlier[new][old] = None

    def origins(self, node: Node, among: Container[Node], kept: Container[Node] = ()) -> list[Node]:
        """The nearest that are `among` some nodes. One that is `kept` is its own successor."""
        found, queue = [node] if node in among else [], [node]
        for each in queue:
            for old in self._earlier.get(each, ()):
                if old in among:
                    found += [] if old in found or old in kept else [old]
                elif old not in queue and len(queue) < _MOST_VISITS:
                    queue.append(old)
        return found[:_MOST_ORIGINS]

    def first(self, name: str, roots: Sequence[Node], places: Mapping[Node, Place]) -> Stage:
        """`places` are of the nodes as they were made, of which these may be copies."""
        made = self.after(Stage("", (), dict.fromkeys(places, ()), places), name, roots)
        return made._replace(nodes=dict.fromkeys(made.nodes, ()))

    def after(
        self, before: Stage, name: str, roots: Sequence[Node], firings: Sequence[Firing] = ()
    ) -> Stage:
        """A value with no origin of its own is a part of its user, and shares that one's."""
        self.add((each.before, each.after) for each in firings)
        nodes: dict[Node, Sequence[Node]] = {n: () for n in walk(roots) if not is_literal(n)}
        nodes = {node: self.origins(node, before.nodes, nodes) for node in nodes}
        olds = [each for each in before.roots if each in before.nodes]
        for number, root in enumerate(roots):
            if root in nodes and not nodes[root]:
                nodes[root] = [olds[number]] if len(olds) == len(roots) else olds[:_MOST_ORIGINS]
        absorbed = _absorbed(before, nodes)
        for node in reversed(nodes):
            for arg in node.args:
                if arg in nodes and not nodes[arg]:
                    nodes[arg] = nodes[node]
        places = {
            node: before.places[old]
            for node, origins in nodes.items()
            for old in reversed(origins)
            if old in before.places
        }
        nodes |= {heir: [*nodes[heir], *olds] for heir, olds in absorbed.items()}
        return Stage(name, roots, nodes, places, firings)

    def stages(
        self, name: str, run: Sequence[Snapshot], places: Mapping[Node, Place]
    ) -> tuple[list[Stage], list[str]]:
        """Those of a run, and the names of the passes that changed nothing."""
        stages, idle = [self.first(name, run[0].roots, places)], []
        for before, after in pairwise(run):
            if after.roots == before.roots:
                idle.append(after.name)
            else:
                firings = after.log[before.fired : after.fired]
                stages.append(self.after(stages[-1], after.name, after.roots, firings))
        return stages, idle

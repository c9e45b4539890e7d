"""The decision tree of a pass: a trie of its patterns' opcodes, from the root and left to right.

The matcher follows it through each order of commutative sources, and so finds the few rules that
are worth trying in full.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from lanefold.generate.recipe import CONST, CONSTANTS, HostOp, Kind, Step

# This bounds the orders that the matcher follows, and the depth of its recursion.
_MOST_DECISIONS = 12


@dataclass
class State:
    """The edge `None` passes over a value, whatever it is."""

    edges: dict[HostOp | None, State] = field(default_factory=dict)
    rules: list[int] = field(default_factory=list)

    def add(self, pattern: Sequence[Step], rule: int) -> None:
        state = self
        for op in _decisions(pattern):
            if op not in state.edges:
                state.edges[op] = State()
            state = state.edges[op]
        state.rules.append(rule)


def _decisions(pattern: Sequence[Step]) -> list[HostOp | None]:
    found: list[HostOp | None] = [pattern[0].op]
    pending = list(pattern[0].sources[::-1])
    while pending and len(found) < _MOST_DECISIONS:
        step = pattern[pending.pop()]
        if step.kind is Kind.OPERATION:
            found.append(step.op)
            pending += step.sources[::-1]
        else:
            found.append(CONST if step.kind in CONSTANTS else None)
    while found[-1] is None:
        found.pop()
    return found

"""Shares the functions of a large module among the cores."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar

from lanefold.ir.journal import open_journal
from lanefold.llvm.child import started
from lanefold.llvm.syntax import Function
from lanefold.processes import cores

T = TypeVar("T")

_LEAST_SHARE = 2000  # Instructions. A process first builds the patterns that it needs, for itself.
_MOST_PROCESSES = 16


def _processes() -> int:
    if threading.active_count() > 1:  # A child would inherit the locks that they hold.
        return 1
    if open_journal():  # A child's notes would be lost.
        return 1
    return min(cores(), _MOST_PROCESSES)


def _shares(functions: Sequence[Function]) -> list[list[Function]]:
    """The largest function goes first, and each to the share that is then the smallest."""
    sizes = {each: sum(len(block.instructions) for block in each.blocks) for each in functions}
    count = max(1, min(_processes(), len(sizes), sum(sizes.values()) // _LEAST_SHARE))
    shares, totals = [list[Function]() for _ in range(count)], [0] * count
    for function in sorted(sizes, key=sizes.__getitem__, reverse=True):
        smallest = totals.index(min(totals))
        shares[smallest].append(function)
        totals[smallest] += sizes[function]
    return shares


def for_each(functions: Sequence[Function], work: Callable[[Function], T]) -> dict[Function, T]:
    """The result for each, in order. It may be made in a child process, and pickled."""

    def do(share: Sequence[Function]) -> list[T]:
        return [*map(work, share)]

    own, *others = _shares(functions)
    with ExitStack() as children:
        waits = [children.enter_context(started(functools.partial(do, each))) for each in others]
        results = dict(zip(own, do(own), strict=True))
        for share, wait in zip(others, waits, strict=True):
            results.update(zip(share, wait(), strict=True))
    return {function: results[function] for function in functions}

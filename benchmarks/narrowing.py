"""Retypes a ``Program`` as a DSP programmer would: widen only when a value's range needs it."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from program import COMPARISONS, Expr, Program, Stage, walk
from tracer import cast

Range = tuple[int, int]

TYPES = [np.dtype(code) for code in ("u1", "i1", "u2", "i2", "i4", "u4", "i8", "u8")]
MULTILINEAR = {"const", "load", "cast", "add", "subtract", "multiply"}
MOST_CORNER_LOADS = 4


def holds(dtype: np.dtype, ranges: Sequence[Range]) -> bool:
    info = np.iinfo(dtype)
    return all(info.min <= low and high <= info.max for low, high in ranges)


def loads(expr: Expr) -> set[Expr]:
    return {e for e in walk([expr]) if e.op == "load"}


def spanning(dtype: np.dtype, extremes: Range) -> Expr:
    """An expression whose ``bounds`` are these."""
    low, high = (Expr("const", dtype, value=value) for value in extremes)
    return Expr("where", dtype, (Expr("load", np.dtype(bool)), low, high))


def corner_range(expr: Expr) -> Range | None:
    """The exact range of a blend or the like. If ``expr`` is linear in each of a few loads and
    never wraps, its extremes are where each load is at one of its own."""
    nodes, leaves = list(walk([expr])), list(loads(expr))
    if len(leaves) > MOST_CORNER_LOADS or any(e.op not in MULTILINEAR for e in nodes):
        return None
    if any(e.dtype.kind not in "iu" for e in nodes):
        return None
    if any(e.op == "multiply" and loads(e.args[0]) & loads(e.args[1]) for e in nodes):
        return None

    def at(e: Expr, corner: dict[Expr, int]) -> Expr:
        if e in corner:
            return Expr("const", e.dtype, value=corner[e])
        return replace(e, args=tuple(at(arg, corner) for arg in e.args))

    corners = itertools.product(*(leaf.bounds for leaf in leaves))
    points = [at(expr, dict(zip(leaves, corner, strict=True))) for corner in corners]
    if any(e.bounds[0] != e.bounds[1] for e in walk(points)):  # Something wrapped.
        return None
    return min(p.bounds[0] for p in points), max(p.bounds[1] for p in points)


class Narrower:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._ranges: dict[Expr, Range] = {}
        self._narrowed: dict[Expr, Expr] = {}

    def range(self, expr: Expr) -> Range:
        if expr not in self._ranges:
            self._ranges[expr] = self._range(expr)
        return self._ranges[expr]

    def _range(self, expr: Expr) -> Range:
        if expr.op == "stage":
            return self.range(self.program.stages[expr.value].value)
        if any(arg.dtype.kind == "f" for arg in expr.args):
            return expr.bounds
        if expr.op == "sum":
            low, high = (self.program.extents["r"] * end for end in self.range(expr.args[0]))
            return spanning(expr.dtype, (min(low, 0), max(high, 0))).bounds
        args = tuple(spanning(arg.dtype, self.range(arg)) for arg in expr.args)
        return corner_range(expr) or replace(expr, args=args).bounds

    def narrow(self, expr: Expr) -> Expr:
        """An expression with the same value, perhaps in a narrower type."""
        if expr not in self._narrowed:
            self._narrowed[expr] = self._narrow(expr)
        return self._narrowed[expr]

    def restored(self, expr: Expr) -> Expr:
        return cast(self.narrow(expr), expr.dtype)

    def _narrow(self, expr: Expr) -> Expr:
        if expr.op == "stage":
            return replace(expr, dtype=self.narrow(self.program.stages[expr.value].value).dtype)
        skipped = 1 if expr.op == "where" else 0
        conditions, operands = expr.args[:skipped], expr.args[skipped:]
        if not operands or expr.op == "lookup" or any(a.dtype.kind not in "iu" for a in operands):
            return replace(expr, args=tuple(map(self.restored, expr.args)))
        if expr.op == "cast":
            value = self.narrow(operands[0])
            widens = expr.dtype.kind in "iu" and value.dtype.itemsize < expr.dtype.itemsize
            needless = widens and holds(expr.dtype, [self.range(operands[0])])
            return value if needless else cast(value, expr.dtype)
        dtype = self._type(expr, operands)
        args = *map(self.restored, conditions), *(cast(self.narrow(a), dtype) for a in operands)
        return replace(expr, dtype=expr.dtype if expr.op in COMPARISONS else dtype, args=args)

    def _type(self, expr: Expr, operands: Sequence[Expr]) -> np.dtype:
        """The first type that holds the operands and the result, from the operands' own up."""
        ranges = [self.range(e) for e in (expr, *operands)]
        if expr.op.endswith("_shift"):
            ranges.append((0, 2 ** min(max(ranges[-1][1], 0), 64)))
        declared = operands[0].dtype
        current = [self.narrow(a).dtype for a in operands if a.op != "const"]
        least = max((dtype.itemsize for dtype in current), default=1)
        usable = (t for t in [*current, *TYPES] if least <= t.itemsize <= declared.itemsize)
        return next((dtype for dtype in usable if holds(dtype, ranges)), declared)


def narrowed(program: Program) -> Program:
    """A program that gives the same bits for every input."""
    narrower = Narrower(program)
    block, staged_block = (
        [[narrower.restored(expr) for expr in row] for row in rows]
        for rows in (program.block, program.staged_block)
    )
    stages = [Stage(narrower.narrow(stage.value), stage.spans_rows) for stage in program.stages]
    return replace(program, block=block, staged_block=staged_block, stages=stages)

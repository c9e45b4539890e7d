"""Compiles a ``Program`` with Halide under several schedules, with strict floats."""

import operator
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import halide as hl
import numpy as np

from program import Affine, Expr, Program

OPERATIONS: dict[str, Callable[..., hl.Expr]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "divide": operator.truediv, "negative": operator.neg, "invert": operator.invert,
    "floor_divide": operator.floordiv, "remainder": operator.mod,
    "left_shift": operator.lshift, "right_shift": operator.rshift,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt,
    "greater_equal": operator.ge, "equal": operator.eq, "not_equal": operator.ne,
    "minimum": hl.min, "maximum": hl.max, "absolute": hl.abs, "where": hl.select,
    "rint": hl.round, "floor": hl.floor, "sqrt": hl.sqrt,
}  # fmt: skip


class Schedule(NamedTuple):
    """``kind`` is one of:

    fused    everything inlined, vectorized along the row
    tiled    the same, four rows at a time so that they share loads
    sliding  intermediate stages computed once per row, in a sliding window
    atomic   each vector of a long sum is reduced at once
    partial  a vector of partial sums, each taking ``group`` neighbouring terms
    """

    kind: str
    lanes: int
    group: int = 1

    @property
    def name(self) -> str:
        return f"{self.kind}{self.lanes}" + (f"by{self.group}" if self.group > 1 else "")


def halide_target(target: str) -> hl.Target:
    v3 = "x86-64-linux-sse41-avx-avx2-f16c-fma"
    base = hl.get_host_target() if target == "native" else hl.Target(v3)
    return base.with_feature(hl.TargetFeature.StrictFloat)


def halide_type(dtype: np.dtype) -> hl.Type:
    if dtype.kind == "b":
        return hl.Bool()
    return {"i": hl.Int, "u": hl.UInt, "f": hl.Float}[dtype.kind](8 * dtype.itemsize)


def constant(expr: Expr) -> hl.Expr:
    if expr.dtype.kind == "f":
        bits = np.array(expr.value, expr.dtype).view(f"i{expr.dtype.itemsize}")
        if expr.dtype == np.float32 or np.float32(expr.value).item() == expr.value:
            return hl.f32(float(expr.value))
        return hl.reinterpret(hl.Float(64), constant(Expr("const", bits.dtype, value=bits.item())))
    value = int(expr.value)
    if -(2**31) <= value < 2**31:
        return hl.i32(value)
    wide = hl.u64(0)  # The bindings take only 32-bit literals; Halide folds this.
    for shift in (48, 32, 16, 0):
        wide = wide | (hl.u64(value >> shift & 0xFFFF) << shift)
    return wide


class Pipeline:
    """The algorithm. ``output[dx, x, dy, y]`` is element (dy, dx) of the block at (y, x)."""

    def __init__(self, program: Program, staged: bool) -> None:
        self.program = program
        self.inputs = [
            hl.ImageParam(halide_type(t), 2, f"p{i}") for i, t in enumerate(program.inputs)
        ]
        self.sum_length = hl.Param(hl.Int(32), "sum_length")
        self.x, self.y, self.dx, self.dy = (hl.Var(name) for name in ("x", "y", "dx", "dy"))
        multiple = program.sum_multiple
        self.r = hl.RDom([(0, hl.Expr(self.sum_length) // multiple * multiple)])
        self.sums: list[hl.Func] = []
        self.stages: dict[int, hl.Func] = {}
        self._known: dict[Expr, hl.Expr] = {}

        block = program.staged_block if staged else program.block
        rows = [hl.mux(self.dx, [self._emit(expr) for expr in row]) for row in block]
        self.output = hl.Func("output")
        self.output[self.dx, self.x, self.dy, self.y] = hl.mux(self.dy, rows)

        for image in self.inputs:
            image.dim(0).set_min(0).dim(1).set_min(0)
        height, width, buffer = len(block), len(block[0]), self.output.output_buffer()
        buffer.dim(0).set_bounds(0, width).dim(1).set_min(0).set_stride(width)
        buffer.dim(2).set_bounds(0, height).dim(3).set_min(0)
        self.output.bound(self.dx, 0, width).bound(self.dy, 0, height)
        self.output.reorder(self.dx, self.dy, self.x, self.y).unroll(self.dx).unroll(self.dy)

    def _index(self, index: Affine) -> hl.Expr:
        variables = {"x": self.x, "y": self.y, "r": self.r.x}
        return sum((variables[v] * k for v, k in index.terms), hl.i32(index.offset))

    def _emit(self, expr: Expr) -> hl.Expr:
        if expr not in self._known:
            self._known[expr] = hl.cast(halide_type(expr.dtype), self._value(expr))
        return self._known[expr]

    def _value(self, expr: Expr) -> hl.Expr:
        args = [self._emit(arg) for arg in expr.args]
        place = [self._index(i) for i in reversed(expr.index)]
        match expr.op:
            case "const":
                return constant(expr)
            case "load":
                return self.inputs[expr.value][place]
            case "lookup":
                return self.inputs[expr.value][hl.i32(args[0]), 0]
            case "stage":
                if expr.value not in self.stages:
                    stage = hl.Func()
                    stage[self.x, self.y] = self._emit(self.program.stages[expr.value].value)
                    self.stages[expr.value] = stage
                return self.stages[expr.value][place]
            case "sum":
                total = hl.Func()
                total[self.x, self.y] = hl.cast(halide_type(expr.dtype), 0)
                total[self.x, self.y] += args[0]
                self.sums.append(total)
                return total[self.x, self.y]
            case "cast":
                narrow_integer = expr.dtype.kind in "iu" and expr.dtype.itemsize < 4
                return hl.i32(args[0]) if narrow_integer and args[0].type().is_float() else args[0]
        return OPERATIONS[expr.op](*args)

    def compile(self, path: Path, name: str, target: hl.Target) -> None:
        """Writes an object with ``int name(inputs..., sum_length, output)`` and no runtime."""
        arguments = [*self.inputs, self.sum_length]
        target = target.with_feature(hl.TargetFeature.NoRuntime)
        self.output.compile_to_object(str(path), arguments, name, target)

    def apply(self, schedule: Schedule) -> None:
        output, x, y, lanes = self.output, self.x, self.y, schedule.lanes
        row = hl.Var("row")
        for total in self.sums:
            self._schedule_sum(total, schedule)
        if not self.sums:
            output.vectorize(x, lanes)
        if schedule.kind == "tiled":
            output.split(y, y, row, 4).reorder(row, x, y).unroll(row)
        if schedule.kind == "sliding":
            output.split(y, y, row, 64, hl.TailStrategy.GuardWithIf)
            for number, stage in self.stages.items():
                stage.compute_at(output, row).store_in(hl.MemoryType.Stack)
                stage.vectorize(x, lanes)
                if self.program.stages[number].spans_rows:
                    stage.store_at(output, y)

    def _schedule_sum(self, total: hl.Func, schedule: Schedule) -> None:
        update = total.compute_at(self.output, self.x).update()
        if schedule.kind == "atomic":
            update.atomic().vectorize(self.r.x, schedule.lanes)
            return
        step, lane, member, u = hl.RVar("step"), hl.RVar("lane"), hl.RVar("member"), hl.Var("u")
        update.split(self.r.x, step, lane, schedule.lanes).split(lane, lane, member, schedule.group)
        partial = update.rfactor(lane, u).compute_at(self.output, self.x).vectorize(u)
        partial.update().reorder(member, u, step).atomic().vectorize(member).vectorize(u)
        total.update().atomic().vectorize(lane)


def schedules(program: Program, vector_bytes: int) -> list[Schedule]:
    full, half, nodes = vector_bytes, vector_bytes // 2, program.nodes
    if any(e.op == "sum" for e in nodes):
        partial = [Schedule("partial", *p) for p in ((full, 2), (full, 4), (2 * full, 4))]
        return [Schedule("atomic", full), *partial]
    chosen = [Schedule("fused", full), Schedule("fused", half)]
    if any(e.dtype.itemsize == 8 for e in nodes):
        chosen.append(Schedule("fused", full // 4))
    loads = [e for e in nodes if e.op == "load" and e.index[0].terms == (("y", 1),)]
    if len({e.index[0] for e in loads}) > 1 and len(loads) <= 12:
        chosen.append(Schedule("tiled", full))
    if program.stages:
        chosen += [Schedule("sliding", full), Schedule("sliding", half)]
    return chosen


def compile_objects(program: Program, target: str, folder: Path) -> dict[str, str]:
    """Writes NAME.o for each schedule. Maps each name to Halide's error, or to ""."""
    machine, errors = halide_target(target), {}
    for schedule in schedules(program, machine.natural_vector_size(hl.UInt(8))):
        try:
            pipeline = Pipeline(program, staged=schedule.kind == "sliding")
            pipeline.apply(schedule)
            pipeline.compile(folder / f"{schedule.name}.o", schedule.name, machine)
            errors[schedule.name] = ""
        except hl.HalideError as error:
            errors[schedule.name] = " ".join(str(error).split())[:200]
    return errors


def compile_runtime(target: str, path: Path) -> None:
    """The runtime that the pipelines link against, carried by a trivial pipeline."""
    x, carrier = hl.Var("x"), hl.Func("carrier")
    carrier[x] = x
    carrier.compile_to_object(str(path), [], "carrier", halide_target(target))

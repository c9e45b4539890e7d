"""Emits the functions that copy a tile of elements, from any strides to any others."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lanefold.llvm.writer import Function, Module

_PIECES = (16, 4)  # The bytes that move at once in a dense row.
_BLOCK = 16  # The bytes in each row of a block that is transposed.


class Tile(NamedTuple):
    """A pointer, and the bytes from one row, pixel and channel to the next; all are operands."""

    pointer: str
    row: str
    pixel: str
    channel: str


def advance(function: Function, pointer: str, count: str | int, stride: str | int) -> str:
    if 0 in (count, stride):
        return pointer
    if 1 in (count, stride):
        return function.offset(pointer, stride if count == 1 else count)
    return function.offset(pointer, function.emit(f"mul i64 {count}, {stride}"))


def copier(module: Module, size: int, *, is_strict: bool, transposes: bool) -> Function:
    """`void (to, source, rows, pixels, channels)`, for elements of `size` bytes.

    A CPU that `is_strict` about alignment moves them one by one. One copier that `transposes` is
    also quick where the elements of a column are neighbours on one side, and of a row on the other.
    """
    tile = ["ptr", "i64", "i64", "i64"]
    copy = _Copier(module.function("copy", "void", [*tile, *tile, *tile[1:]]), size)
    if not is_strict:
        for piece in _PIECES:
            copy.dense_rows(piece)
        if transposes:
            copy.transposed()
    copy.elements(size if is_strict else 1)
    return copy.function


class _Copier:
    """Each way of copying returns from the function if it applies."""

    def __init__(self, function: Function, size: int) -> None:
        self.function, self.size = function, size
        self.to, self.source = Tile(*function.parameters[:4]), Tile(*function.parameters[4:8])
        self.rows, self.pixels, self.channels = function.parameters[8:]

    @contextmanager
    def _only_if(self, *comparisons: str) -> Iterator[None]:
        function, otherwise = self.function, self.function.fresh("otherwise")
        for each in comparisons:
            function.branch(function.emit(f"icmp {each}"), otherwise)
        yield
        function.do("ret void")
        function.start(otherwise)

    @contextmanager
    def _covering(self, total: str, piece: int) -> Iterator[str]:
        """Where each piece starts. The last overlaps the one before."""
        function, last = self.function, self.function.emit(f"sub i64 {total}, {piece}")
        with function.loop(total, piece) as at:
            yield function.external("llvm.smin.i64", "i64", [("i64", at), ("i64", last)])

    def _move(self, type: str, to: str, source: str, alignment: int = 1) -> None:
        value = self.function.emit(f"load {type}, ptr {source}, align {alignment}")
        self.function.do(f"store {type} {value}, ptr {to}, align {alignment}")

    def dense_rows(self, piece: int) -> None:
        f, tiles = self.function, (self.to, self.source)
        pixel = f.emit(f"mul i64 {self.channels}, {self.size}")
        length = f.emit(f"mul i64 {self.pixels}, {pixel}")
        dense = [f"eq i64 {each.pixel}, {pixel}" for each in tiles]
        dense += [f"eq i64 {each.channel}, {self.size}" for each in tiles]
        with self._only_if(f"sge i64 {length}, {piece}", *dense), f.loop(self.rows) as row:
            starts = [advance(f, each.pointer, row, each.row) for each in tiles]
            with self._covering(length, piece) as at:
                to, source = (f.offset(start, at) for start in starts)
                self._move("i32" if piece == 4 else f"<{piece} x i8>", to, source)

    def transposed(self) -> None:
        """Seen so that the source is dense along its rows, and the target down its columns."""
        f, size, lanes = self.function, self.size, _BLOCK // self.size
        is_turned = f.emit(f"icmp ne i64 {self.source.pixel}, {size}")

        def turned(a: str, b: str) -> list[str]:
            return [f.emit(f"select i1 {is_turned}, i64 {y}, i64 {x}") for x, y in ((a, b), (b, a))]

        height, width = turned(self.rows, self.pixels)
        (to_down, to_across), (down, across) = (
            turned(t.row, t.pixel) for t in (self.to, self.source)
        )
        # Columns that lie backwards are taken from their other end.
        backwards = f.emit(f"icmp slt i64 {across}, 0")
        skipped = f.emit(f"select i1 {backwards}, i64 {f.emit(f'sub i64 {width}, 1')}, i64 0")
        to = advance(f, self.to.pointer, skipped, to_across)
        source = advance(f, self.source.pointer, skipped, across)
        sign = f.emit(f"select i1 {backwards}, i64 -1, i64 1")
        to_across, across = (f.emit(f"mul i64 {each}, {sign}") for each in (to_across, across))

        fits = [f"sge i64 {extent}, {lanes}" for extent in (height, width)]
        dense = [f"eq i64 {stride}, {size}" for stride in (across, to_down)]
        with (
            self._only_if(f"eq i64 {self.channels}, 1", *fits, *dense),
            self._covering(height, lanes) as y,
            self._covering(width, lanes) as x,
        ):
            self._block(
                advance(f, advance(f, to, x, to_across), y, size),
                to_across,
                advance(f, advance(f, source, y, down), x, size),
                down,
            )

    def _block(self, to: str, to_stride: str, source: str, stride: str) -> None:
        """Interleaving the first half of the rows with the second, log2(n) times, transposes."""
        f, lanes = self.function, _BLOCK // self.size
        type, half = f"<{lanes} x i{8 * self.size}>", lanes // 2
        pairs = [f"i32 {lane}, i32 {lane + lanes}" for lane in range(lanes)]
        masks = [f"<{lanes} x i32> <{', '.join(pairs[at : at + half])}>" for at in (0, half)]
        rows = [
            f.emit(f"load {type}, ptr {advance(f, source, i, stride)}, align 1")
            for i in range(lanes)
        ]
        for _ in range(half.bit_length()):
            rows = [
                f.emit(f"shufflevector {type} {a}, {type} {b}, {mask}")
                for a, b in zip(rows[:half], rows[half:], strict=True)
                for mask in masks
            ]
        for i, row in enumerate(rows):
            f.do(f"store {type} {row}, ptr {advance(f, to, i, to_stride)}, align 1")

    def elements(self, alignment: int) -> None:
        f = self.function
        with f.loop(self.rows) as row, f.loop(self.channels) as channel:
            starts = [
                advance(f, advance(f, each.pointer, row, each.row), channel, each.channel)
                for each in (self.to, self.source)
            ]
            with f.loop(self.pixels, hot=True) as pixel:
                to = advance(f, starts[0], pixel, self.to.pixel)
                source = advance(f, starts[1], pixel, self.source.pixel)
                self._move(f"i{8 * self.size}", to, source, alignment)
        f.do("ret void")

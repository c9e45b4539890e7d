"""Emits reads and writes of a run of bytes as 32-bit words, where every access must be aligned."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lanefold.ir.types import Type
from lanefold.loops.device_kernel import DeviceKernel

WORD = Type(32)


def _pieces(bytes: range, alignment: int) -> Iterator[tuple[int, int]]:
    """The start and the size of each access, if byte 0 has this alignment."""
    at = bytes.start
    while at < bytes.stop:
        size = min(alignment, at & -at or alignment, 1 << (bytes.stop - at).bit_length() - 1)
        yield at, size
        at += size


def _type_of(size: int) -> Type:
    return WORD.with_lanes(size // 4) if size >= 4 else Type(8 * size)


class ByteRuns:
    """Each list of operands holds bytes in order, four to a word."""

    def __init__(self, kernel: DeviceKernel) -> None:
        self.kernel, self.function = kernel, kernel.function

    def low_bits(self, pointer: str, alignment: int) -> str:
        """By how many bytes an address is past an aligned one, as an i32."""
        bits = self.function.emit(f"ptrtoint {self.function.module.pointer} {pointer} to i32")
        return self.function.emit(f"and i32 {bits}, {alignment - 1}")

    def back(self, pointer: str, distance: str) -> str:
        wide = self.function.emit(f"zext i32 {distance} to i64")
        return self.function.offset(pointer, self.function.emit(f"sub i64 0, {wide}"))

    def read(self, pointer: str, bytes: range, alignment: int) -> list[str]:
        """Just these bytes after a pointer of this alignment. They start on a word."""
        kernel, function, words = self.kernel, self.function, list[str]()
        for at, size in _pieces(bytes, alignment):
            value = kernel.read(_type_of(size), function.offset(pointer, at), size)
            if size >= 4:
                words += kernel.lanes(_type_of(size), value)
            else:
                self.append(words, at, value, size)
        return words

    def append(self, words: list[str], at: int, value: str, size: int) -> None:
        """Adds an integer of `size` bytes, which is at byte `at` and crosses no word."""
        function = self.function
        if size >= 4:
            type = _type_of(size)
            words += self.kernel.lanes(type, self.kernel.cast(value, Type(8 * size), type))
            return
        value = function.emit(f"zext i{8 * size} {value} to i32")
        if at % 4:
            moved = function.emit(f"shl i32 {value}, {8 * (at % 4)}")
            value = function.emit(f"or i32 {words.pop()}, {moved}")
        words.append(value)

    def read_around(self, pointer: str, length: int, width: int, element: int) -> list[str]:
        """The same from any address of an `element`, by loads of `width` bytes. They may read up to
        that many bytes before, and twice as many after."""
        lead, most = self.low_bits(pointer, width), width - min(element, width)
        around = range(-(-(length + most) // width) * width)
        words = self.read(self.back(pointer, lead), around, width)
        return self.dropping(words, lead, -(-length // 4), width, element)

    def dropping(
        self, words: Sequence[str], lead: str, count: int, width: int, element: int
    ) -> list[str]:
        """`count` words from byte `lead` on, which is a multiple of `element` below `width`."""
        function, words = self.function, [*words, *["0"] * 4]
        for distance in (each for each in (8, 4) if element <= each < width):
            bit = function.emit(f"and i32 {lead}, {distance}")
            is_set, step = function.emit(f"icmp ne i32 {bit}, 0"), distance // 4
            pairs = list(zip(words[step:], words, strict=False))[: count + step]
            words = [function.emit(f"select i1 {is_set}, i32 {a}, i32 {b}") for a, b in pairs]
        if element >= 4:
            return words[:count]
        bits = function.emit(f"shl i32 {lead}, 3")
        return [self._funnel(words[i], words[i + 1], bits) for i in range(count)]

    def _funnel(self, low: str, high: str, bits: str) -> str:
        """The amount counts modulo 32."""
        operands = [("i32", each) for each in (high, low, bits)]
        return self.function.external("llvm.fshr.i32", "i32", operands)

    def cut(self, words: Sequence[str], at: int, size: int) -> str:
        """The integer of `size` bytes from byte `at` on."""
        function, parts = self.function, []
        for first in range(at // 4, at // 4 + -(-size // 4)):
            high = words[first + 1] if at % 4 + size > 4 and at % 4 else "0"
            parts.append(
                self._funnel(words[first], high, str(8 * (at % 4))) if at % 4 else words[first]
            )
        if size < 4:
            return function.emit(f"trunc i32 {parts[0]} to i{8 * size}")
        return self.kernel.cast(
            self.kernel.vector(_type_of(size), parts), _type_of(size), Type(8 * size)
        )

    def write(self, pointer: str, words: Sequence[str], length: int, alignment: int) -> None:
        for at, size in _pieces(range(length), alignment):
            type = _type_of(size)
            value = (
                self.kernel.vector(type, words[at // 4 : (at + size) // 4])
                if size >= 4
                else self.cut(words, at, size)
            )
            self.kernel.store(type, value, self.function.offset(pointer, at), size)
